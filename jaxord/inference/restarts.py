"""Looks for every mode of a likelihood that need not be concave, by climbing from many starts.

The cauchit link can give up on outlying rows, and scale terms can turn a group's answers into noise. Each such choice
may be a mode. The search leaves out random effects, and takes a sample of large data; its results are only starts.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.priors import StudentT
from jaxord.core.problem import Problem
from jaxord.distributions.links import LINKS
from jaxord.inference.banded import spread_evenly
from jaxord.inference.derivatives import Expansion, expand_likelihood
from jaxord.inference.newton import Ascent, maximize
from jaxord.inference.ordering import expand_barrier
from jaxord.runtime.tracing import evolve

MOST_MODES = 4
_PAIRS, _MOST_ITERATIONS, _SAMPLE_ROWS = 8, 40, 2048
_MERGED_CUTS = 15
_SIZES = (2.0, 6.0)
"""Of the slopes at a start, as the SD that they give eta, on the logit scale."""
_WIDE_SD, _WIDE_SCALE_SD = 100.0, 5.0
"""Of the normal that keeps a climb finite where the data do not."""
_SPIKE_LOG_SCALE = 3.0
"""Per SD of the scale terms: a factor of 20, and of 400 between two equal groups."""


class Starts(NamedTuple):
    positions: Array
    """(MOST_MODES, free fixed parameters), the best first."""
    count: Array  # type: ignore[assignment]


def likelihood_is_concave(problem: Problem) -> bool:
    """In the thresholds and slopes, which it is for a log-concave noise (Pratt, 1981).

    Outside the cumulative family a range can bend it the other way, in how the range's own levels divide their
    probability. Newton's method allows for that, and no restarts are made for it.
    """
    plain_odds = problem.family != "adjacent" or LINKS[problem.link].logistic
    return problem.link != "cauchit" and plain_odds and not problem.num_scales


def has_heavy_priors(problem: Problem) -> bool:
    """A t that conflicts with the data gives a second mode too."""
    priors = problem.priors
    stated = (priors.coef, priors.thresholds, *priors.single, *(contrast.prior for contrast in priors.contrasts))
    return any(isinstance(prior, StudentT) for prior in stated)


def may_have_modes(problem: Problem) -> bool:
    return not likelihood_is_concave(problem) or has_heavy_priors(problem)


def is_spike(problem: Problem, free: Array) -> Array:
    """Like a normal mixture, a scale model can fit a few rows exactly by shrinking their scale. That is no mode."""
    return jnp.square(problem.unpack(free)[0].scale).sum() > _SPIKE_LOG_SCALE**2


def find_starts(problem: Problem, null: Array, log_prior: Callable[[Array], Array], banded: bool = False) -> Starts:
    """For a standard problem with `typical` rows. `null` is the usual start, whose mode is always among those kept."""
    if banded:
        return _with_merged_levels(problem, null, log_prior)
    problem = _sample(problem.with_factors(()))
    assert problem.rows.typical is not None
    core_weights = problem.weights * problem.rows.typical**2
    # Weights that are small only in their unit must not let the wide normal decide.
    unit = jnp.minimum(problem.weights.sum() / (problem.weights > 0).sum(), 1)
    sds = np.full(null.size, _WIDE_SD, null.dtype)
    sds[problem.free_layout.slices["scale"]] = _WIDE_SCALE_SD

    def climb(start: Array, weights: Array) -> Ascent:
        def expand(free: Array) -> Expansion:
            prior = Expansion.of(lambda free: log_prior(free) - unit * jnp.square(free / sds).sum() / 2, free)
            total = expand_likelihood(problem.with_rows(weights=weights), free).plus(prior)
            return total.plus(expand_barrier(problem, problem.unpack(free)[0]), unit / 10) if problem.ordered else total

        return maximize(expand, start, weights.sum(), _MOST_ITERATIONS, exact=False, unit=unit)

    def trial(
        carry: tuple[Array, Array, Array], plan: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array, Array], Ascent]:
        """Number 1 climbs on the typical rows alone, and 2 goes on from there. Later ones start at random."""
        (last, best, highest), (number, move) = carry, plan
        start = jnp.where(number == 2, last, jnp.where(number % 8 >= 4, best, null) + move)
        end = climb(start, jnp.where(number == 1, core_weights, problem.weights))
        unfit = (number == 1) | jnp.isnan(end.expansion.value) | is_spike(problem, end.position)
        value = jnp.where(unfit, -jnp.inf, end.expansion.value)
        best, highest = jnp.where(value > highest, end.position, best), jnp.maximum(value, highest)
        return (end.position, best, highest), end._replace(expansion=Expansion(value, value, value))

    moves = _moves(problem).astype(null.dtype)
    first = (null, null, jnp.full((), -jnp.inf, null.dtype))
    ends = jax.lax.scan(trial, first, (jnp.arange(len(moves)), jnp.asarray(moves)))[1]
    kept, count = distinct_modes(ends.position, ends.root, ends.expansion.value.at[0].set(jnp.inf))
    return Starts(ends.position[kept], count)


def _with_merged_levels(problem: Problem, null: Array, log_prior: Callable[[Array], Array]) -> Starts:
    """A model with many levels is searched with a few of its thresholds, and the others are interpolated."""
    thresholds, rest = jnp.split(null, [problem.num_levels - 1])
    count = min(_MERGED_CUTS, thresholds.size)
    kept = spread_evenly(problem.level_counts(), count + 2)[1:-1] - 1
    rows = problem.rows.recoded(lambda codes: (kept < codes[:, None]).sum(1, codes.dtype))
    merged = evolve(problem, rows=rows, num_levels=count + 1)
    few = thresholds[kept]
    starts = find_starts(merged, jnp.append(few, rest), lambda free: log_prior(jnp.append(thresholds, free[count:])))

    def widen(free: Array) -> Array:
        return jnp.append(thresholds + jnp.interp(thresholds, few, free[:count] - few), free[count:])

    return starts._replace(positions=jax.vmap(widen)(starts.positions))


def distinct_modes(positions: Array, roots: Array, heights: Array) -> tuple[Array, Array]:
    """The indices of the highest few that lie over half a standard error apart, and how many there are."""

    def pick(heights: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        top = heights.argmax()
        apart = jnp.linalg.norm((positions - positions[top]) @ roots[top], axis=1) > 0.5
        return jnp.where(apart, heights, -jnp.inf), (top, heights[top] > -jnp.inf)

    indices, found = jax.lax.scan(pick, heights, None, MOST_MODES)[1]
    return indices, jnp.maximum(found.sum(), 1)


def from_each[T](climb: Callable[[Array], T], starts: Starts) -> T:
    """The results on a first axis. Those past the count are zeros."""
    climb = jax.jit(climb)  # traced once, for its shape and for the loop
    shapes = jax.eval_shape(climb, starts.positions[0])
    blank = jax.tree.map(lambda a: jnp.zeros((MOST_MODES, *a.shape), a.dtype), shapes)

    def visit(k: Array, results: T) -> T:
        filled: T = jax.tree.map(lambda every, one: every.at[k].set(one), results, climb(starts.positions[k]))
        return filled

    results: T = jax.lax.fori_loop(0, starts.count, visit, blank)
    return results


def _moves(problem: Problem) -> np.ndarray:
    """Three of zero, then opposite pairs of fixed random ones. They keep every row's gaps, and so its cuts in order."""
    rng, width = np.random.default_rng(0), LINKS[problem.link].width
    cuts, p, q = problem.num_levels - 1, problem.X.shape[1], problem.rows.num_nonparallel

    def direction(size: int) -> np.ndarray:
        values = rng.normal(size=size)
        return values / max(float(np.linalg.norm(values)), 1e-9)

    moves = [np.zeros(problem.num_free)] * 3
    for pair in range(_PAIRS):
        size = width * _SIZES[pair % len(_SIZES)]
        slopes, shift = size * direction(p + q), np.full(cuts, size * rng.normal() / 3)
        scale = direction(problem.num_scales) * math.sqrt(min(problem.num_scales, 3))
        move, parts = np.zeros(problem.num_params), problem.layout.slices
        move[parts["thresholds"]], move[parts["coef"]], move[parts["scale"]] = shift, slopes[:p], scale
        move[parts["nonparallel"]] = np.repeat(slopes[p:], cuts)
        moves += [sign * np.asarray(problem.narrow(move)) for sign in (1, -1)]  # type: ignore[arg-type]
    return np.array(moves)


def _sample(problem: Problem) -> Problem:
    """A systematic sample, reweighted. Remote rows, rare dummies and rare levels are the likeliest to be in it."""
    rows, size = problem.rows, max(_SAMPLE_ROWS, 4 * problem.num_free)
    if problem.num_rows <= 2 * size:
        return problem
    distance = sum(jnp.square(part).sum(1) for part in (rows.X, rows.Z, rows.W))
    assert rows.typical is not None
    claims = (jnp.ones_like(rows.weights), distance * rows.typical ** (2 / 3), 1 / problem.level_counts()[rows.y])
    shares = [jnp.where(rows.weights > 0, rows.weights * claim, 0) for claim in claims]
    chance = size * jnp.stack([share / jnp.maximum(share.sum(), 1e-30) for share in shares]).mean(0)
    reached = jnp.cumsum(chance)
    marks = (jnp.arange(size, dtype=reached.dtype) + 0.5) * reached[-1] / size
    chosen = jnp.minimum(jnp.searchsorted(reached, marks), problem.num_rows - 1)
    sample = jax.tree.map(lambda a: a[chosen], rows)
    weights = jnp.where(chance[chosen] > 0, sample.weights * reached[-1] / size / chance[chosen], 0)
    return evolve(problem, rows=sample._replace(weights=weights), mesh=None)
