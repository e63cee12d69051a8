"""A posterior with many thresholds, in two parts that hardly depend on each other.

A few thresholds are knots. They and the coefficients are a sampler's position, whose posterior is nearly normal. The
other thresholds are fractions of the way from one knot to the next. Over so short a span the likelihood is nearly a
product of powers of the gaps, so the gaps are nearly independent gamma variables, given their sum.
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
from jaxord.inference.banded import expand_banded, expand_banded_likelihood, log_gaps, spread_evenly
from jaxord.inference.basis import Basis, standardize
from jaxord.inference.bordered import Bordered
from jaxord.inference.coordinates import Coordinates
from jaxord.inference.derivatives import Expansion, sampling_likelihood
from jaxord.inference.newton import Ascent, factor_information, maximize
from jaxord.inference.posterior import Gaussian, coordinates_at, normal_at, starting_point
from jaxord.inference.prior_density import default_thresholds, log_prior_by_level, log_prior_parts
from jaxord.inference.restarts import find_starts, from_each, has_heavy_priors, likelihood_is_concave
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.rehearsal import end_rehearsal
from jaxord.runtime.tracing import evolve, is_concrete, to_host

_SPAN = 1.0
"""The longest between knots, in the units of `_Mode.lengths`. The gammas' log density is off by its square over 12."""
_KNOTS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
_LEAST_SHAPE = 0.05


class Spans(NamedTuple):
    """Which thresholds are knots, and a gamma distribution for each gap."""

    knots: Array
    """Their indices. The first and the last threshold are among them."""
    span: Array
    """For each threshold, and so for the gap above it: the last knot that is not higher."""
    shapes: Array
    rates: Array

    def sums(self, by_gap: Array) -> Array:
        return jax.ops.segment_sum(by_gap, self.span[:-1], self.knots.size - 1, indices_are_sorted=True)

    def thresholds(self, knots: Array, fractions: Array) -> Array:
        return knots[self.span] + jnp.diff(knots, append=knots[-1:])[self.span] * fractions

    def fractions(self, gaps: Array) -> Array:
        """Of gaps that are stretched to fill their spans."""
        reached = jnp.pad(jnp.cumsum(gaps / self.sums(gaps)[self.span[:-1]]), (1, 0))
        return reached - reached[self.knots][self.span]


class Point(NamedTuple):
    params: Params
    """In the user's units."""
    fractions: Array


class KnotPosterior(NamedTuple):
    problem: Problem
    """In standard predictors."""
    basis: Basis
    coordinates: Coordinates
    """Of the knots."""
    spans: Spans

    @property
    def of_knots(self) -> Problem:
        """For its layout alone: the problem whose only thresholds are the knots."""
        return evolve(self.problem, num_levels=self.spans.knots.size + 1)

    def given(self, fractions: Array | None = None) -> "GivenFractions":
        """By default, those at the mode."""
        spans = self.spans
        return GivenFractions(self, spans.fractions(spans.shapes / spans.rates) if fractions is None else fractions)

    def locate(self, user: Params) -> tuple[Array, Array]:
        """The position, and the fractions."""
        params = self.basis.to_standard(user)
        knots = params._replace(thresholds=params.thresholds[self.spans.knots])
        return self.coordinates.to_position(self.of_knots, knots), self.spans.fractions(jnp.diff(params.thresholds))

    def by_span(self, standard: Params) -> Array:
        """The terms of the log density that change with each span's fractions."""
        problem = self.problem
        terms = jax.ops.segment_sum(row_log_probs(problem, standard) * problem.weights, problem.y, problem.num_levels)
        return self.spans.sums((terms + log_prior_by_level(problem, self.basis, standard))[1:-1])


class GivenFractions(NamedTuple):
    """The density of a position, with the fractions held still."""

    posterior: KnotPosterior
    fractions: Array

    def standard_params(self, position: Array) -> tuple[Params, Array]:
        """With the log-Jacobian. A span's width stretches each of its gaps."""
        posterior, spans = self.posterior, self.posterior.spans
        params, log_jacobian = posterior.coordinates.to_params(posterior.of_knots, position)
        log_jacobian += jnp.log(jnp.diff(params.thresholds)) @ (jnp.diff(spans.knots) - 1)
        return params._replace(thresholds=spans.thresholds(params.thresholds, self.fractions)), log_jacobian

    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Point]:
        problem, basis = self.posterior.problem, self.posterior.basis
        params, log_jacobian = self.standard_params(position)
        log_prior = jnp.add(*log_prior_parts(problem, basis, params))
        total = log_jacobian + log_prior + sampling_likelihood(problem, params, batch)
        distinct = (jnp.diff(params.thresholds) > 0).all()
        return jnp.where(distinct, total, -jnp.inf), Point(basis.to_user(params), self.fractions)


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
        """The gaps, in a unit that the log density bends over when neighbouring thresholds move together."""
        together = jnp.abs(self.hessian.diagonal + self.hessian.below + jnp.roll(self.hessian.below, -1))
        return self.gaps * jnp.sqrt((together[1:] + together[:-1]) / self.shapes / 2)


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
    return must or bool(counts.all() and is_double(problem) and not _may_have_modes(problem))


def _may_have_modes(problem: Problem) -> bool:
    return not likelihood_is_concave(problem) or has_heavy_priors(problem)


def approximate_by_knots(problem: Problem, count: int | None = None) -> tuple[KnotPosterior, Gaussian]:
    """The posterior, and the normal that matches its position at the highest mode. `count` is that of the knots."""
    if problem.priors.thresholds is None:
        prior = default_thresholds(problem.family, problem.link, known_counts(problem))  # type: ignore[arg-type]
        problem = evolve(problem, priors=evolve(problem.priors, thresholds=prior))
    search = _may_have_modes(problem)
    with sized_for(newton_cost(problem, 1, search)):
        mode, length = _find_mode(problem, search)
        end_rehearsal()
        if count is None:
            wanted = to_host(length) / _SPAN if is_concrete(length) else np.median(_KNOTS)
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
    span = (knots[1:] <= jnp.arange(cuts)[:, None]).sum(1)
    spans = Spans(knots, span, mode.shapes, mode.shapes / mode.gaps)
    fractions = spans.fractions(mode.gaps)

    def widen(short: Array) -> Array:
        return jnp.append(spans.thresholds(short[:count], fractions), short[count:])

    start = jnp.append(mode.position[knots], mode.position[cuts:])
    narrow = jax.linear_transpose(widen, start)
    hessian = jax.lax.map(lambda unit: narrow(mode.hessian.times(widen(unit)))[0], jnp.eye(start.size))
    root, of_knots = factor_information(-hessian)[0], evolve(problem, num_levels=count + 1)
    counts = jnp.pad(spans.sums(spans.shapes), 1)
    coordinates = coordinates_at(of_knots, counts, start, root)
    return KnotPosterior(problem, mode.basis, coordinates, spans), normal_at(of_knots, coordinates, start, root)
