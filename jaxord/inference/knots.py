"""A posterior with many thresholds, in two parts that hardly depend on each other.

A few thresholds are knots. They and the coefficients are a sampler's position, whose posterior is nearly normal. The
other thresholds are fractions of the way from one knot to the next (`spans.py`).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.likelihood import newton_cost, row_log_probs
from jaxord.core.many_levels import MAX_DENSE_LEVELS, is_banded, is_double, known_counts, require_few_levels
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.banded import expand_banded, expand_banded_likelihood, level_beside_cuts, log_gaps, spread_evenly
from jaxord.inference.basis import Basis, standardize
from jaxord.inference.bordered import Bordered
from jaxord.inference.coordinates import Coordinates, Widening
from jaxord.inference.derivatives import Expansion
from jaxord.inference.newton import Ascent, factor_information, maximize
from jaxord.inference.posterior import Gaussian, coordinates_at, normal_at, starting_point
from jaxord.inference.prior_density import default_thresholds, log_prior_by_level, log_prior_parts
from jaxord.inference.restarts import find_starts, from_each, may_have_modes
from jaxord.inference.spans import Spans
from jaxord.inference.sparse_design import SparseDesign
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.rehearsal import end_rehearsal
from jaxord.runtime.tracing import computed_once, evolve, is_concrete, to_host

_SPAN, _WIDEST_SPAN = 0.6, 1.5
"""Between knots, in a unit over which the log density bends when neighbouring thresholds move together."""
_SPAN_UNITS = 12
"""The fewest that a span should hold, or its width is far from normal. For that it may grow to `_WIDEST_SPAN`."""
_HEAVY_TAIL_KNOTS = 4
"""No tilt follows a Cauchy's tail, so there this many knots stand wherever the share beyond falls by e."""
_KNOTS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_LEAST_SHAPE = 0.05


class Point(NamedTuple):
    params: Params
    """In the user's units."""
    fractions: Array
    by_span: Array
    """The terms of the log density that change with each span's fractions."""


class KnotPosterior(NamedTuple):
    problem: Problem
    """In standard predictors."""
    basis: Basis
    coordinates: Coordinates | Widening
    """Of the knots."""
    spans: Spans
    sparse: SparseDesign | None = None

    @property
    def of_knots(self) -> Problem:
        """For its layout alone: the problem whose only thresholds are the knots."""
        return evolve(self.problem, num_levels=self.spans.knots.size + 1)

    def given(self, fractions: Array | None = None) -> "GivenFractions":
        """By default, those at the mode."""
        spans = self.spans
        return GivenFractions(self, spans.filled_by(spans.shapes / spans.rates) if fractions is None else fractions)

    def locate(self, user: Params) -> tuple[Array, Array]:
        """The position, and the fractions."""
        params = self.basis.to_standard(user)
        knots = _with_thresholds(params, params.thresholds[self.spans.knots])
        return self.coordinates.to_position(self.of_knots, knots), self.spans.fractions(params.thresholds)


class GivenFractions(NamedTuple):
    """The density of a position, with the fractions held still."""

    posterior: KnotPosterior
    fractions: Array

    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Point]:
        problem, basis, _, spans, sparse = self.posterior
        knots, log_jacobian = computed_once(self.posterior.coordinates.to_params(self.posterior.of_knots, position))
        params = _with_thresholds(knots, spans.thresholds(knots.thresholds, self.fractions))
        by_level = _log_likelihoods(*(problem, params) if sparse is None else sparse.as_offset(problem, basis, params))
        stretches = spans.log_jacobians(params.thresholds)
        by_span = stretches + spans.sums((by_level + log_prior_by_level(problem, basis, params))[1:-1])
        total = log_jacobian + stretches.sum() + by_level.sum() + jnp.add(*log_prior_parts(problem, basis, params))
        distinct = (jnp.diff(params.thresholds) > 0).all()
        return jnp.where(distinct, total, -jnp.inf), Point(basis.to_user(params), self.fractions, by_span)


def _log_likelihoods(problem: Problem, params: Params) -> Array:
    """Of each level's rows."""
    by_row = computed_once(row_log_probs(problem, params) * problem.weights)
    return jax.ops.segment_sum(by_row, level_beside_cuts(problem.rows), problem.num_levels)


def _with_thresholds(params: Params, thresholds: Array) -> Params:
    """With another number of them, which the empty nonparallel block must follow."""
    return params._replace(thresholds=thresholds, nonparallel=jnp.zeros((0, thresholds.size), thresholds.dtype))


class _Mode(NamedTuple):
    problem: Problem
    basis: Basis
    position: Array
    hessian: Bordered

    @property
    def gaps(self) -> Array:
        return jnp.diff(self.position[: self.problem.num_levels - 1])

    @property
    def shapes(self) -> Array:
        """Of the gammas that match the mode and the curvature of the log gaps: about the units at each level."""
        return jnp.maximum(self.gaps * self.gaps * self.hessian.below[1:], _LEAST_SHAPE)

    @property
    def lengths(self) -> Array:
        """The gaps, in spans."""
        together = jnp.abs(self.hessian.diagonal + self.hessian.below + jnp.roll(self.hessian.below, -1))
        bends = self.gaps * jnp.sqrt((together[1:] + together[:-1]) / self.shapes / 2)
        lengths = jnp.clip(self.shapes / _SPAN_UNITS, bends / _WIDEST_SPAN, bends / _SPAN)
        if self.problem.link == "cauchit":
            beyond = jnp.minimum(jnp.cumsum(self.shapes), jax.lax.cumsum(self.shapes, reverse=True))
            lengths = jnp.maximum(lengths, _HEAVY_TAIL_KNOTS * self.shapes / beyond)
        return jnp.minimum(lengths, 1)


def suits_knots(problem: Problem) -> bool:
    """Knots follow one mode, and need the levels to be filled. A dense model is left to do without them, if it can."""
    if problem.prior_only:
        require_few_levels(problem, "A sample of the prior")
    if problem.prior_only or not is_banded(problem):
        return False
    if (counts := known_counts(problem)) is None:
        require_few_levels(problem, "A sampler of traced data", "Build the kernel outside `jit`.")
        return False
    must = problem.num_levels > MAX_DENSE_LEVELS
    return must or bool(counts.all() and is_double(problem) and not may_have_modes(problem))


def approximate_by_knots(problem: Problem, count: int | None = None) -> tuple[KnotPosterior, Gaussian]:
    """The posterior, and the normal that matches its position at the highest mode. `count` is that of the knots."""
    if problem.priors.thresholds is None:
        prior = default_thresholds(problem.family, problem.link, known_counts(problem))  # type: ignore[arg-type]
        problem = evolve(problem, priors=evolve(problem.priors, thresholds=prior))
    search = may_have_modes(problem)
    with sized_for(newton_cost(problem, 1, search)):
        mode, length = _find_mode(problem, search)
        end_rehearsal()
        if count is None:
            wanted = to_host(length) if is_concrete(length) else np.median(_KNOTS)
            count = min(next((n for n in _KNOTS if not n < wanted), _KNOTS[-1]), problem.num_levels - 1)
        return _place_knots(mode, count)


@compiled("search")
def _find_mode(problem: Problem, search: bool) -> tuple[_Mode, Array]:
    """In the logs of the gaps. Also returns the sum of its `lengths`."""
    problem, basis = standardize(problem)
    size, null, cuts = problem.weights.sum(), starting_point(problem), problem.num_levels - 1

    def log_prior(free: Array) -> Array:
        return jnp.add(*log_prior_parts(problem, basis, problem.unflatten(free))) + log_gaps(free[:cuts])

    def expand(free: Array) -> Expansion:
        return expand_banded_likelihood(problem, free).plus(expand_banded(log_prior, free, cuts))

    def climb(start: Array) -> Ascent:
        return maximize(expand, start, size, exact=False, band=cuts)

    if search:
        starts = find_starts(problem, null, log_prior, banded=True)
        ends = from_each(climb, starts)
        heights = jnp.where(jnp.arange(len(starts.positions)) < starts.count, ends.expansion.value, -jnp.inf)
        end = jax.tree.map(lambda a: a[jnp.nanargmax(heights)], ends)
    else:
        end = climb(null)
    mode = _Mode(problem, basis, end.position, end.expansion.hessian)
    return mode, mode.lengths.sum()


@compiled("count")
def _place_knots(mode: _Mode, count: int) -> tuple[KnotPosterior, Gaussian]:
    problem, cuts = mode.problem, mode.problem.num_levels - 1
    knots = spread_evenly(mode.lengths, count)
    spans = Spans.at_mode(knots, mode.position[:cuts], mode.shapes)
    fractions, start = spans.fractions(mode.position[:cuts]), jnp.append(mode.position[knots], mode.position[cuts:])
    widen = jax.linearize(lambda short: jnp.append(spans.thresholds(short[:count], fractions), short[count:]), start)[1]
    narrow = jax.linear_transpose(widen, start)
    hessian = jax.lax.map(lambda unit: narrow(mode.hessian.times(widen(unit)))[0], jnp.eye(start.size))
    root, of_knots = factor_information(-hessian)[0], evolve(problem, num_levels=count + 1)
    counts = jnp.pad(spans.sums(spans.shapes), 1)
    coordinates = coordinates_at(of_knots, counts, start, root)
    return KnotPosterior(problem, mode.basis, coordinates, spans), normal_at(of_knots, coordinates, start, root)
