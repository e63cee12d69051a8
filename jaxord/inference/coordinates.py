"""Unconstrained coordinates for samplers: a position is one flat vector of real numbers.

Ordered thresholds become the threshold nearest the median and the logs of the free gaps. Starting
from the middle keeps a rare end level from dragging every other threshold along with it.
Where a pattern leaves no gap free by itself, all the gaps are widened together instead.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.groups import split
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.structure import rising, ties
from jaxord.inference.ordering import least_gaps

# Where the cube root's log curves as the parabola does, so that the two join smoothly.
_KNEE_SLOPE = math.sqrt(3)
_KNEE, _KNEE_HEIGHT = _KNEE_SLOPE - 3, -3 * math.log(_KNEE_SLOPE)


class Coordinates(NamedTuple):
    anchor: Array
    """Which threshold is kept as it is."""
    sharpness: Array
    """Per gap, one over the posterior SD of its log.

    With nonparallel terms a gap must exceed a least value m. Coordinate u gives the gap
    (m**a + exp(u)**a) ** (1 / a): plain exp(u) a few SDs clear of m, and never below m.
    """
    center: Array
    """Per gap, the coordinate at the mode. Around it the log is bent, to take the skew out of a gap's posterior."""

    def to_params(self, problem: Problem, position: Array) -> tuple[Params, Array]:
        """The parameters, and the log-Jacobian: -inf where rounding has merged two thresholds."""
        params = problem.unpack(position)[0]
        if not problem.ordered:
            return params, jnp.zeros((), position.dtype)
        bent, slope = _bend(split(position, [1, problem.num_free_cuts - 1])[1] - self.center)
        log_gaps, log_jacobian = self.center + bent, jnp.log(slope)
        if problem.can_cross:
            log_share = jax.nn.log_sigmoid(self.sharpness * (log_gaps - _log_least_gaps(problem, params)))
            log_gaps, log_jacobian = log_gaps - log_share / self.sharpness, log_jacobian + log_share
        gaps = jnp.exp(log_gaps)
        if problem.num_tied:
            gaps = gaps[ties(problem.structure, problem.num_levels - 1)]
        thresholds = position[0] + self._from_anchor(gaps)
        distinct = (jnp.diff(thresholds) > 0).all() & jnp.isfinite(thresholds).all()
        return params._replace(thresholds=thresholds), jnp.where(distinct, (log_gaps + log_jacobian).sum(), -jnp.inf)

    def to_position(self, problem: Problem, params: Params) -> Array:
        """Undoes `to_params`."""
        free, cuts = problem.narrow(params.fixed.flatten()), problem.num_free_cuts
        if not problem.ordered:
            return free
        x = _unbend(self.log_gaps(problem, params) - self.center)
        return jnp.concatenate(
            [params.thresholds[self.anchor, None], self.center + x, split(free, [cuts, free.size])[1]]
        )

    def log_gaps(self, problem: Problem, params: Params) -> Array:
        """The gaps' coordinates before the bend."""
        log_gaps = jnp.log(jnp.diff(params.thresholds[: problem.num_free_cuts]))
        if not problem.can_cross:
            return log_gaps
        closeness = self.sharpness * (_log_least_gaps(problem, params) - log_gaps)
        return log_gaps + jnp.log(-jnp.expm1(closeness)) / self.sharpness

    def _from_anchor(self, gaps: Array) -> Array:
        """Sums outwards in both directions, so that a huge end gap costs the middle no digits."""
        above = jnp.arange(gaps.size) >= self.anchor
        rising = jnp.cumsum(jnp.where(above, gaps, 0))
        falling = jax.lax.cumsum(jnp.where(above, 0, gaps), reverse=True)
        return jnp.pad(rising, (1, 0)) - jnp.pad(falling, (0, 1))


class Widening(NamedTuple):
    """Coordinates for ordered thresholds without free gaps: the free parameters, bent away from where cuts meet.

    The slack is how far all the gaps could narrow along `rising` before the first one closes. A position's slack may
    be negative, and the parameters have its softplus. Some way inside, that changes nothing.
    """

    sharpness: Array
    """Of the softplus: about one over the slack's posterior SD."""

    def to_params(self, problem: Problem, position: Array) -> tuple[Params, Array]:
        """The parameters, and the log-Jacobian: -inf where rounding has merged two thresholds."""
        params = problem.unpack(position)[0]
        slack = self.sharpness * slacks(problem, params).min()
        params = widened(problem, params, jax.nn.softplus(-slack) / self.sharpness)
        return params, jnp.where(slacks(problem, params).min() > 0, jax.nn.log_sigmoid(slack), -jnp.inf)

    def to_position(self, problem: Problem, params: Params) -> Array:
        """Undoes `to_params`."""
        slack = self.sharpness * slacks(problem, params).min()
        return problem.narrow(widened(problem, params.fixed, jnp.log(-jnp.expm1(-slack)) / self.sharpness).flatten())


def slacks(problem: Problem, params: Params) -> Array:
    """How far each gap could narrow, in units of `rising`. The thresholds themselves stay in order too."""
    room = jnp.diff(params.thresholds) - jnp.maximum(least_gaps(problem, params), 0)
    return room / np.diff(rising(problem.structure, problem.num_levels - 1)).astype(room.dtype)


def widened(problem: Problem, params: Params, amount: Array) -> Params:
    """With this much more slack in every gap."""
    direction = rising(problem.structure, problem.num_levels - 1).astype(params.thresholds.dtype)
    return params._replace(thresholds=params.thresholds + amount * direction)


def _bend(x: Array) -> tuple[Array, Array]:
    """The log of a gap over its mode, and the derivative. If the gap has a gamma distribution, x is nearly normal.

    Near the mode, x is the gap's cube root (Wilson and Hilferty, 1931). Far below, a parabola turns the log's
    exponential tail into a normal one. Above, it straightens out, since a gap's tail can be as heavy as a power.
    """
    above, middle, below = jnp.where(x > 0, x, 0), jnp.clip(jnp.where(x > 0, 0, x), _KNEE), jnp.minimum(x - _KNEE, 0)
    curve = jnp.sqrt(2.25 + above * above)
    bent = above - (curve - 1.5) / 2 + 3 * jnp.log1p(middle / 3) + (_KNEE_SLOPE - below / 2) * below
    return bent, 1 / (1 + middle / 3) - above / curve / 2 - below


def _unbend(v: Array) -> Array:
    above, middle, below = v - 0.75, jnp.clip(v, _KNEE_HEIGHT, 1), jnp.minimum(v - _KNEE_HEIGHT, 0)
    lower = 3 * jnp.expm1(middle / 3) + _KNEE_SLOPE - jnp.sqrt(_KNEE_SLOPE**2 - 2 * below)
    return jnp.where(v > 0, (4 * above + jnp.sqrt(4 * above * above + 6.75)) / 3, lower)


def _log_least_gaps(problem: Problem, params: Params) -> Array:
    # Centred predictors never give a negative value, but equal slopes give zero.
    return jnp.log(jnp.maximum(least_gaps(problem, params, problem.num_free_cuts), 1e-18))
