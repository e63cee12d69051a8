"""The rival for mixed models: sparse NUTS (Monnahan and others, arXiv 2603.02437), on the model of `numpyro_peer`.

NumPyro's NUTS moves all parameters and effects, whitened by their joint precision at the mode of the Laplace marginal.
The first factor's block of that precision is diagonal. Eliminating it leaves a small dense block, so whitening adds
only a product with a groups x (second factor + parameters) matrix to each pass over the rows.

The effects are centred, which suits these workloads: a group's rows say more about its effect than the prior does.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from numpyro import infer
from scipy import optimize

from benchmarks import numpyro_peer, workloads

_WARMUP, _NEWTON_STEPS, _DIFFERENCE = 150, 8, 1e-4


class MixedModel:
    """`theta` is the first cut, the log gaps, the slopes and the log SDs. `u` is each factor's effects in turn."""

    def __init__(self, data):
        self.x, self.y = jnp.array(data[workloads.predictors(data)].to_numpy()), data.y.to_numpy()
        self.codes = [data[name].to_numpy() for name in workloads.factors(data)]
        self.sizes = [codes.max() + 1 for codes in self.codes]

    def start(self):
        cuts = numpyro_peer.starting_cuts(self.y)
        return np.concatenate([cuts[:1], np.log(np.diff(cuts)), np.zeros(self.x.shape[1] + len(self.codes))])

    def natural(self, theta):
        """The cuts, slopes and SDs."""
        first, log_gaps, coef, log_sd = jnp.split(theta, np.cumsum([1, self.y.max() - 1, self.x.shape[1]]))
        return jnp.cumsum(jnp.append(first, jnp.exp(log_gaps))), coef, jnp.exp(log_sd)

    def by_factor(self, u):
        return jnp.split(u, np.cumsum(self.sizes)[:-1])

    def log_likelihood(self, theta, u, shift=0.0):
        cuts, coef, _ = self.natural(theta)
        random = sum(effects[codes] for effects, codes in zip(self.by_factor(u), self.codes, strict=True))
        return numpyro_peer.log_likelihood(cuts, self.x @ coef + random + shift, self.y)

    def energy(self, theta, u):
        """Minus the log posterior, with the Jacobians of the gaps and the SDs."""
        _, coef, sds = self.natural(theta)
        total = jnp.square(coef / numpyro_peer.COEF_SD).sum() / 2 - theta[1 : self.y.max()].sum()
        for sd, effects in zip(sds, self.by_factor(u), strict=True):
            total += (sd / numpyro_peer.SD_SCALE) ** 2 / 2 + effects @ effects / (2 * sd**2)
            total += (len(effects) - 1) * jnp.log(sd)
        return total - self.log_likelihood(theta, u)

    def precision(self, theta, u):
        """Of the effects, given `theta`."""
        score = jax.grad(lambda shift: self.log_likelihood(theta, u, shift))
        curvature = -jax.jvp(score, [jnp.zeros(len(self.y))], [jnp.ones(len(self.y))])[1]
        factors = zip(self.codes, self.sizes, self.natural(theta)[2], strict=True)
        first, *second = (jax.ops.segment_sum(curvature, codes, size) + sd**-2 for codes, size, sd in factors)
        if not second:
            return Precision(first, jnp.zeros((len(first), 0)), jnp.zeros((0, 0)))
        cross = jnp.zeros(self.sizes).at[tuple(self.codes)].add(curvature)
        coupling = cross / first[:, None]
        return Precision(first, coupling, jnp.linalg.cholesky(jnp.diag(*second) - cross.T @ coupling))

    def mode(self, theta):
        """Of the effects. At the mode, one more Newton step has the mode's own derivative in `theta`."""
        held = jax.lax.stop_gradient(theta)

        def step(u, theta):
            return u - self.precision(held, u).solve(jax.grad(self.energy, 1)(theta, u))

        return step(jax.lax.fori_loop(0, _NEWTON_STEPS, lambda _, u: step(u, held), jnp.zeros(sum(self.sizes))), theta)

    def laplace_energy(self, theta):
        u = self.mode(theta)
        precision = self.precision(theta, u)
        return self.energy(theta, u) + jnp.log(precision.diagonal).sum() / 2 + jnp.log(jnp.diag(precision.root)).sum()


class Precision(NamedTuple):
    """[[D, C], [C', E]] for diagonal D and E: as D, C / D, and the Cholesky factor of E - C' C / D."""

    diagonal: jax.Array
    coupling: jax.Array
    root: jax.Array

    def solve(self, vector):
        first, second = jnp.split(vector, [len(self.diagonal)])
        second = cho_solve((self.root, True), second - first @ self.coupling)
        return jnp.append(first / self.diagonal - self.coupling @ second, second)


def _covariance_root(root):
    return solve_triangular(root, jnp.eye(len(root)), lower=True).T


def whitening(model):
    """Maps from standard normal coordinates to `theta`, and to `u`."""
    objective = jax.jit(jax.value_and_grad(model.laplace_energy))
    center = optimize.minimize(objective, model.start(), jac=True, method="L-BFGS-B").x
    steps = _DIFFERENCE * np.eye(len(center))
    hessian = np.array([objective(center + step)[1] - objective(center - step)[1] for step in steps]) / 2 / _DIFFERENCE
    theta_root = _covariance_root(jnp.linalg.cholesky(hessian))

    @jax.jit
    def given_theta(theta):
        mode, along = jax.linearize(model.mode, theta)
        return mode, jax.vmap(along, 1, 1)(theta_root), model.precision(theta, mode)

    mode, with_theta, (diagonal, coupling, root) = given_theta(center)
    with_second = jnp.vstack([-coupling, jnp.eye(len(root))]) @ _covariance_root(root)
    shared, own = jnp.hstack([with_theta, with_second]), diagonal**-0.5

    def theta_of(z):
        return center + theta_root @ z[: len(center)]

    def u_of(z):
        return mode + shared @ z[: -len(own)] + jnp.pad(own * z[-len(own) :], (0, len(root)))

    return theta_of, u_of


def warmed_up(data, chains):
    """The sampler, and the map from its positions to the cuts, slopes and SDs. Only the step size adapts."""
    model = MixedModel(data)
    theta_of, u_of = whitening(model)
    kernel = infer.NUTS(potential_fn=lambda z: model.energy(theta_of(z), u_of(z)), adapt_mass_matrix=False)
    starts = np.random.default_rng(0).standard_normal((chains, len(model.start()) + sum(model.sizes)))
    mcmc = numpyro_peer.run(kernel, _WARMUP, 1, chains, jnp.array(starts))
    return mcmc, jnp.vectorize(lambda z: jnp.concatenate(model.natural(theta_of(z))), signature="(n)->(p)")


def sampling_alone(data, chains):
    return numpyro_peer.time_draws(*warmed_up(data, numpyro_peer.timed_chains(chains)), draws=1000)
