"""A Metropolis step whose proposal ignores the current state: the independence sampler (Tierney, 1994).

A proposal y replaces x with probability min(1, w(y) / w(x)), where w is the posterior over the proposal's density.

So a whole batch of proposals can be evaluated as one matrix product; only the accept step is
sequential. The proposal is a normal mixed with a wider t, which bounds the importance weights
wherever the posterior's tails are exponential or lighter.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jaxord.distributions.numerics import open_uniform
from jaxord.gibbs.collapsed.subsampling import Subsample
from jaxord.gibbs.state import Info, State, Target, metropolis
from jaxord.inference.mixed.posterior import GivenEffects
from jaxord.inference.mixed.warp import Warped
from jaxord.inference.posterior import Gaussian, Posterior
from jaxord.runtime.sharding import distribute
from jaxord.runtime.tracing import namespace

_T_SCALE = 1.25


class Steps(NamedTuple):
    """A run of steps, with leading axes (steps + 1, chains) for `points` and (steps, chains) for the rest."""

    points: State
    """The incoming state, then each proposal."""
    held: Array
    """Which of them the chain holds after each step."""
    log_ratio: Array

    def pick(self, values: Array, held: Array) -> Array:
        return values[held, jnp.arange(values.shape[1])]

    def last(self) -> "Held":
        return Held(*(self.pick(part, self.held[-1]) for part in (self.points.position, self.points.log_density)))


def log_mixture(z: Array, heavy_share: Array) -> Array:
    """The proposal's log density at whitened points, less (d / 2) log(2 pi)."""
    xp, d, squared = namespace(z, heavy_share), z.shape[-1], (z * z).sum(-1)
    t4 = math.lgamma(2 + d / 2) - d / 2 * math.log(2 * _T_SCALE**2)
    t4 -= (2 + d / 2) * xp.log1p(squared / (4 * _T_SCALE**2))
    density: Array = xp.logaddexp(xp.log1p(-heavy_share) - squared / 2, xp.log(heavy_share) + t4)
    return density


def draw_mixture(key: Array, shape: tuple[int, ...], heavy_share: Array) -> tuple[Array, Array]:
    """Whitened proposals of this shape, and a uniform for each one's accept step."""
    # One call for all the random numbers: each further one adds to the compilation.
    u = open_uniform(jax.random.uniform(key, (*shape[:-1], shape[-1] + 4), heavy_share.dtype))
    chi_squared = -2 * jnp.log(u[..., :1] * u[..., 1:2])
    return ndtri(u[..., 4:]) * jnp.where(u[..., 2:3] < heavy_share, _T_SCALE * jnp.sqrt(4 / chi_squared), 1), u[..., 3]


def independence_step(
    key: Array, target: Target, gaussian: Gaussian, heavy_share: Array, state: State
) -> tuple[State, Info]:
    """One step by itself. Out in the tails, where it would stick, up to half of its proposals are a random walk's."""
    here, d = gaussian.whiten(state.position), state.position.size
    stride = min(2.38 / d**0.5, 1)

    def walk_share(z: Array) -> Array:
        """Half the chance that the proposal's t, and not its normal, gave this point."""
        return -jnp.expm1(jnp.minimum(jnp.log1p(-heavy_share) - z @ z / 2 - log_mixture(z, heavy_share), 0)) / 2

    def log_proposal(start: Array, end: Array) -> Array:
        share, walk = walk_share(start), -jnp.square((end - start) / stride).sum() / 2 - d * math.log(stride)
        return jnp.logaddexp(jnp.log1p(-share) + log_mixture(end, heavy_share), jnp.log(share) + walk)

    (fresh, noise), (u, choice) = draw_mixture(key, (2, d), jnp.stack([heavy_share, 0 * heavy_share])[:, None])
    z = jnp.where(choice < walk_share(here), here + stride * noise, fresh)
    proposed = State.at(target, gaussian.color(z))
    forward, back = jax.vmap(log_proposal)(jnp.stack([here, z]), jnp.stack([z, here]))
    log_ratio = proposed.log_density - state.log_density + back - forward
    return metropolis(u, log_ratio, proposed, state), Info.of(log_ratio)


def _log_weight(gaussian: Gaussian, heavy_share: Array, state: State) -> Array:
    return state.log_density - log_mixture(gaussian.whiten(state.position), heavy_share)


class Held(NamedTuple):
    """Where each chain stands between batches."""

    position: Array
    log_density: Array
    """NaN until it is known. An estimate from a subsample must be kept, and never made afresh."""


def independence_steps(
    keys: Array,
    posterior: Posterior | GivenEffects | Warped,
    subsample: Subsample | None,
    gaussian: Gaussian,
    heavy_share: Array,
    start: Held,
    length: int,
) -> Steps:
    """`length` steps of every chain as one batch."""
    chains, d = start.position.shape
    z, u = jax.vmap(lambda key: draw_mixture(key, (length, d), heavy_share), out_axes=1)(keys)
    positions = jnp.concatenate([start.position[None], gaussian.color(z)]).reshape(-1, d)
    positions = distribute(posterior.problem.mesh, "chains", positions)
    if subsample is None:
        points = jax.vmap(lambda position: State.at(posterior, position, len(positions)))(positions)
    else:
        assert isinstance(posterior, Posterior)
        log_prior, params = jax.vmap(posterior.log_prior)(positions)
        estimates = subsample.log_likelihoods(jax.random.fold_in(keys[0], 1), posterior.problem, params)
        log_density, params = jax.vmap(posterior.combine)(log_prior, params, estimates)
        first = jnp.where(jnp.isnan(start.log_density), log_density[:chains], start.log_density)
        points = State(params, positions, log_density.at[:chains].set(first))
    log_weight = _log_weight(gaussian, heavy_share, points).reshape(-1, chains)

    def accept(carry: tuple[Array, Array], step: tuple[Array, Array, Array]) -> Any:
        log_ratio = step[1] - carry[1]
        carry = metropolis(step[2], log_ratio, step[:2], carry)
        return carry, (carry[0], log_ratio)

    index = jnp.broadcast_to(jnp.arange(length + 1, dtype=jnp.int32)[:, None], log_weight.shape)
    held, log_ratio = jax.lax.scan(accept, (index[0], log_weight[0]), (index[1:], log_weight[1:], u))[1]
    return Steps(jax.tree.map(lambda a: a.reshape(length + 1, chains, *a.shape[1:]), points), held, log_ratio)
