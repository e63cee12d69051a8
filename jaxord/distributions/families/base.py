"""How a family turns thresholds and a linear predictor into the probability of a level.

Throughout, `cuts` has the K - 1 thresholds on its last axis: one vector for all rows, or one per
row when nonparallel terms have moved them. The link sees t_k = (cuts_k - eta) / scale.
With `highest`, a row's level is known only to lie from `y` to that, both included.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.distributions.links import Link
from jaxord.distributions.numerics import vectorized

Moves = tuple[Array, Array]
"""Changes in eta and in the cuts, for each of some directions on a first axis."""


class RowDerivatives(NamedTuple):
    """Derivatives of each row's log-probability in the m values t_k that it depends on."""

    cut: Array | None
    """(rows, m): which k each column is. None means that the columns are all K - 1, in order."""
    gradient: Array
    curvature: Array
    """(rows, m): the second derivative in each t_k."""
    coupling: Array | None
    """(rows,): the mixed second derivative, for a family whose rows see two cuts."""
    factors: tuple[tuple[Array, Array], ...] = ()
    """Pairs (left, right), if rows see all cuts: the mixed derivative for k < l is the sum of left_k right_l."""

    def hessian_times(self, v: Array) -> Array:
        """Each row's (m, m) Hessian times its row of `v`."""
        product = self.curvature * v
        if self.coupling is not None:
            product += self.coupling[:, None] * v[:, ::-1]
        for left, right in self.factors:
            product += left * running_sums(right * v, reverse=True)[:, 1:] + right * running_sums(left * v)[:, :-1]
        return product

    def rescaled(self, first: Array, second: Array) -> "RowDerivatives":
        """With each row's first and second derivatives multiplied by these."""
        return RowDerivatives(
            self.cut,
            self.gradient * first[:, None],
            self.curvature * second[:, None],
            None if self.coupling is None else self.coupling * second,
            tuple((left * second[:, None], right) for left, right in self.factors),
        )


class Family(Protocol):
    ordered: bool
    """Whether the cuts must increase."""

    def log_prob(
        self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0, highest: Array | None = None
    ) -> Array:
        """log P(Y = y), or log P(y <= Y <= highest)."""

    def log_probs(self, link: Link, eta: Array, cuts: Array, scale: Array | float = 1.0) -> Array:
        """log P(Y = k) for every level, on a new last axis."""

    def tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        """P(Y <= k) and P(Y > k) for every cut, on a new last axis."""

    def log_tails(self, link: Link, eta: Array, cuts: Array) -> tuple[Array, Array]:
        """The logs of `tails`, also where those underflow."""

    def derivatives(
        self, link: Link, y: Array, eta: Array, cuts: Array, scale: Array | float = 1.0, highest: Array | None = None
    ) -> tuple[Array, Array, RowDerivatives]:
        """`log_prob`, the (rows, m) values t_k that it depends on, and its first two derivatives in them."""

    def roughness(
        self, link: Link, y: Array, eta: Array, cuts: Array, moves: Moves, radius: float, highest: Array | None = None
    ) -> Array:
        """A bound on the third derivative of `log_prob` along any unit mix of the moves, up to `radius` away."""

    def latent_bounds(self, y: Array, cuts: Array) -> tuple[Array, Array]:
        """The interval in which observing `y` places each latent value, on a new last axis."""

    def thresholds_for(self, link: Link, shares: Array) -> Array:
        """The thresholds that give the levels these probabilities when eta is zero."""

    def log_jacobian(self, link: Link, thresholds: Array) -> Array:
        """log |d(level probabilities) / d(thresholds)| when eta is zero."""


def both_sides(link: Link, t: Array) -> tuple[Array, Array]:
    """F(t) and 1 - F(t), from whichever of them can be small."""
    return from_outer_tail(t, vectorized(link.outer_tail, t))


def from_outer_tail(t: Array, outer: Array) -> tuple[Array, Array]:
    return jnp.where(t > 0, 1 - outer, outer), jnp.where(t > 0, outer, 1 - outer)


def both_log_sides(link: Link, t: Array) -> tuple[Array, Array]:
    return vectorized(lambda t: (link.log_side(t, jnp.asarray(True)), link.log_side(t, jnp.asarray(False))), t)


def speeds(moves: Moves) -> Array:
    """(rows, cuts): how fast each t_k can move along a unit mix of the directions."""
    return jnp.sqrt(jnp.square(jax.vmap(lambda eta, cuts: cuts - eta[..., None])(*moves)).sum(0))


def quantile_between(link: Link, below: Array, above: Array) -> Array:
    """The t at which the noise's mass is split in this proportion, from the smaller part."""
    smaller = jnp.minimum(below, above) / (below + above)
    return jnp.where(below < above, link.quantile(smaller), link.upper_quantile(smaller))


def row_sums(values: Array) -> Array:
    # XLA's CPU reductions do not vectorise what feeds them; a product with ones does.
    return values @ jnp.ones(values.shape[-1], values.dtype)


def end_derivatives(link: Link, t: Array, log_prob: Array, sign: Array | int) -> tuple[Array, Array]:
    """First and second derivatives of an interval's log-probability in its upper (+1) or lower (-1) end."""
    finite = jnp.isfinite(t)
    t = jnp.where(finite, t, 0)
    slope = sign * jnp.exp(jnp.where(finite, link.log_pdf(t) - log_prob, -jnp.inf))
    return slope, slope * (link.score(t) - slope)


def running_sums(values: Array, reverse: bool = False) -> Array:
    """For j from 0 to m, the sum of the values before position j, or of those from j on."""
    count = values.shape[-1]
    if count <= 32:  # as a product it is several times faster
        before = np.arange(count)[:, None] < np.arange(count + 1)
        return jnp.matmul(values, (before ^ reverse).astype(values.dtype), precision="highest")
    padded = jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, 1) if reverse else (1, 0)])
    return jax.lax.cumsum(padded, values.ndim - 1, reverse)


def log_tails_of(log_probs: Array) -> tuple[Array, Array]:
    def add(total: Array, term: Array) -> tuple[Array, Array]:
        return (jnp.logaddexp(total, term),) * 2

    # `lax.cumlogsumexp` takes thirty times as long on a CPU.
    levels = jnp.moveaxis(log_probs, -1, 0)
    up = jnp.concatenate([levels[:1], jax.lax.scan(add, levels[0], levels[1:-1])[1]])
    down = jnp.concatenate([jax.lax.scan(add, levels[-1], levels[1:-1], reverse=True)[1], levels[-1:]])
    return jnp.moveaxis(up, 0, -1), jnp.moveaxis(down, 0, -1)
