"""The one route to uncertainty: a function of the parameters, mapped over draws or differentiated.

A quantity is a JAX function of (problem, params) whose first axis follows the problem's rows. It is
propagated for a few rows at a time; `rowwise.py` takes it through many.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import jax
import numpy as np
from jax import Array
from scipy.special import logit, ndtr

from jaxord.core.likelihood import block_size
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.runtime.devices import on_cpu
from jaxord.runtime.tracing import as_data, sum_by_scan
from jaxord.uncertainty.blocks import Floats, needed_for
from jaxord.uncertainty.intervals import standard_cdf, standard_quantile, tail_shares
from jaxord.uncertainty.quantiles import median_ratio, quantiles

Quantity = Callable[[Problem, Params], Array]
Scale = Literal["identity", "log", "logit"]


@dataclass(frozen=True, eq=False)
class Draws:
    """A posterior sample. A quantity propagates to its value at each draw, on a last axis."""

    flat: Floats
    """(chains, draws, parameters), with any random effects after the parameters."""

    @cached_property
    def points(self) -> Floats:
        return self.flat.reshape(-1, self.flat.shape[-1])

    @cached_property
    def resident(self) -> Any:
        """`points`, sent to an accelerator once and not with every block."""
        return self.points if on_cpu() else jax.device_put(self.points)

    @property
    def joint(self) -> "Draws":
        """The draws that have their random effects."""
        return self

    def propagate(self, quantity: Quantity, problem: Problem) -> Floats:
        return np.asarray(_at_draws(as_data(quantity), *needed_for(problem, self.resident), mean=False))

    def estimate(self, quantity: Quantity, problem: Problem) -> Floats:
        return np.asarray(_at_draws(as_data(quantity), *needed_for(problem, self.resident), mean=True))

    def apply(self, function: Callable[..., Array], *inputs: Floats) -> Floats:
        """Propagates a function of quantities that were propagated already.

        It must take NumPy arrays too, with the draws on a first axis, so that nothing is compiled.
        """
        with np.errstate(all="ignore"):
            return np.moveaxis(np.asarray(function(*(np.moveaxis(each, -1, 0) for each in inputs))), 0, -1)

    def head(self, count: int) -> Self:
        """Only the first parameters: most quantities have no use for the many random effects."""
        return replace(self, flat=self.flat[..., :count])

    def extremes(self, problem: Problem) -> "Draws":
        """One ordinary draw, those with the largest of each SD, and those with the extremes of each scale term."""
        points = self.points[:, : problem.num_params]
        params = problem.unflatten(points)
        columns = np.hstack([params.scale, -params.scale, *([] if params.sd is None else [params.sd])])
        return Draws(points[None, [0, *columns.argmax(0)]])

    def summarize(self, propagated: Floats, scale: Scale, prob: float) -> Floats:
        """On the log scale the estimate is the median, so that a ratio's is the reciprocal of its inverse's."""
        with np.errstate(invalid="ignore", over="ignore"):
            mean = propagated.mean(-1)
            deviations = propagated - mean[..., None]
            sd = np.sqrt(np.vecdot(deviations, deviations) / max(propagated.shape[-1] - 1, 1))
            estimate = median_ratio(propagated) if scale == "log" else mean
            return np.stack([estimate, sd, *quantiles(propagated, tail_shares(prob))], -1)

    def degrees_of_freedom(self, propagated: Floats) -> Any:
        return None

    def thinned(self, count: int) -> Self:
        return replace(self, flat=self.points[None, :: -(-len(self.points) // count)])

    def chance_above(self, propagated: Floats, level: float) -> Floats:
        """How probable it is that a probability is `level` or more."""
        return np.asarray(np.where(np.isnan(propagated).any(-1), np.nan, (propagated >= level).mean(-1)))

    def for_simulation(self, count: int) -> Floats:
        """That many parameter vectors, spread evenly over the draws."""
        return self.points[np.arange(count) * len(self.points) // count]

    def tangent(self) -> "Asymptotic":
        """The most central draw, and directions about it. A mean need not be a sensible set of parameters."""
        centered = self.points - self.points.mean(0)
        units = centered.std(0) + np.finfo(float).tiny
        whitened, sizes, directions = np.linalg.svd(centered / units, full_matrices=False)
        kept = sizes > 1e-12 * sizes[0]
        root = units[:, None] * directions[kept].T * sizes[kept] / len(centered) ** 0.5
        return Asymptotic(self.points[np.square(whitened[:, kept]).sum(1).argmin()], root)


@dataclass(frozen=True, eq=False)
class Thinned(Draws):
    """Every draw of the parameters, but the random effects only of the first of each `every`."""

    effects: Floats
    every: int
    moments: Floats | None = None
    """(2, effects): their means and SDs over all draws, where those are known."""

    @cached_property
    def joint(self) -> Draws:
        return Draws(np.concatenate([self.flat[:, :: self.every], self.effects], -1))

    def head(self, count: int) -> Any:
        return Draws(self.flat[..., :count])


def draws_of(params: Params, thin_effects: int, moments: Floats | None = None) -> Draws:
    if thin_effects == 1 or not params.effects:
        return Draws(np.asarray(params.flatten(effects=True)))
    return Thinned(np.asarray(params.flatten()), flat_effects(params.effects), thin_effects, moments)


def flat_effects(effects: Sequence[Any]) -> Floats:
    """(chains, draws, effects)"""
    return np.concatenate([part.reshape(*part.shape[:2], math.prod(part.shape[2:])) for part in effects], -1)


def params_of(problem: Problem, uncertainty: "Uncertainty") -> Params:
    """Undoes `draws_of`, with copies."""
    params = problem.unflatten(uncertainty.flat.copy())
    if isinstance(uncertainty, Thinned):
        return params._replace(effects=problem.unflatten(uncertainty.joint.flat.copy()).effects)
    return params


@dataclass(frozen=True, eq=False)
class Resampled(Draws):
    """An estimate, in the place of the first draw, and then its bootstrap replicates."""

    df: float | None = None
    """Of the replicates' spread, which comes from that few clusters. Without it, intervals are plain percentiles."""

    def estimate(self, quantity: Quantity, problem: Problem) -> Floats:
        return Draws(self.flat[:, :1]).estimate(quantity, problem)

    def summarize(self, propagated: Floats, scale: Scale, prob: float) -> Floats:
        if self.df is not None:
            prob = 1 - 2 * self._tail_share(tail_shares(prob)[0])
        return np.concatenate([propagated[..., :1], super().summarize(propagated[..., 1:], scale, prob)[..., 1:]], -1)

    def for_simulation(self, count: int) -> Floats:
        return np.repeat(self.points[:1], count, axis=0)

    def degrees_of_freedom(self, propagated: Floats) -> Any:
        return self.df

    def _tail_share(self, share: float) -> float:
        """The expanded percentile (Hesterberg, 2015): it lies as far out as a t's quantile does beside a normal's.

        The k-th of B replicates has k / (B + 1) of their distribution below it, which plain interpolation overstates.
        """
        replicates = len(self.points) - 1
        rank = ndtr(standard_quantile(share, self.df)) * (replicates + 1)
        return float(max(rank - 1, 1e-9) / (replicates - 1))


@dataclass(frozen=True, eq=False)
class Simulated(Resampled):
    """Replicates of a quantity that is far from normal, so that a test counts them and does not use their SD."""

    @staticmethod
    def of(replicates: int, df: float | None = None) -> "Simulated":
        """For quantities that are propagated already, so with no parameters behind it."""
        return Simulated(np.zeros((1, 1 + replicates, 1)), df)


@dataclass(frozen=True, eq=False)
class Asymptotic:
    """An estimate with a normal error, carried through functions by the delta method.

    A quantity propagates to its value, and then its derivatives along the columns of `root`.
    Like draws, that can be added up over rows.
    """

    flat: Floats
    root: Floats
    df: float | None = None
    """If the errors are estimated from few clusters, intervals and tests use the t with these degrees of freedom."""

    @cached_property
    def points(self) -> Floats:
        return np.vstack([self.flat, self.root.T])

    @property
    def joint(self) -> "Asymptotic":
        return self

    def propagate(self, quantity: Quantity, problem: Problem) -> Floats:
        problem, points = needed_for(problem, self.points)
        return np.asarray(_differentiate(jax.tree_util.Partial(_of_flat, as_data(quantity), problem), (points.T,)))

    def estimate(self, quantity: Quantity, problem: Problem) -> Floats:
        return Draws(self.flat[None, None]).estimate(quantity, problem)

    def apply(self, function: Callable[..., Array], *inputs: Floats) -> Floats:
        with sized_for(sum(propagated.size for propagated in inputs)):
            return np.asarray(_differentiate(as_data(function), inputs))

    def head(self, count: int) -> "Asymptotic":
        return Asymptotic(self.flat[:count], self.root[:count, :count], self.df)

    def extremes(self, problem: Problem) -> Draws:
        return Draws(self.flat[None, None, : problem.num_params])

    def summarize(self, propagated: Floats, scale: Scale, prob: float) -> Floats:
        """The interval is symmetric on `scale`, which keeps it within the quantity's range."""
        value, sd = propagated[..., 0], np.linalg.norm(propagated[..., 1:], axis=-1)
        df = self.degrees_of_freedom(propagated)
        reach = np.stack([standard_quantile(share, df) * sd for share in tail_shares(prob)])
        with np.errstate(all="ignore"):
            if scale == "log":
                ends = value * np.exp(reach / value)
            elif scale == "logit":
                ends = 1 / (1 + (1 - value) / value * np.exp(-reach / (value * (1 - value))))
            else:
                ends = value + reach
        # A value that has rounded onto the edge of its range has no width on that scale.
        return np.stack(
            [value, sd, *np.where(np.isfinite(ends) & (value != 1 if scale == "logit" else True), ends, value)], -1
        )

    def degrees_of_freedom(self, propagated: Floats) -> Any:
        """Of each quantity's t, or None for the normal."""
        return self.df

    def simulated_errors(self, propagated: Floats, count: int) -> Floats:
        """(..., count): random errors of these quantities, from the same seeded errors of the estimate every time."""
        generator = np.random.default_rng(0)
        stretch = 1 if self.df is None else np.sqrt(self.df / generator.chisquare(self.df, count))
        return np.asarray(propagated[..., 1:] @ generator.standard_normal((propagated.shape[-1] - 1, count)) * stretch)

    def thinned(self, count: int) -> "Asymptotic":
        return self

    def chance_above(self, propagated: Floats, level: float) -> Floats:
        """The confidence that a probability is `level` or more, on the logit scale."""
        value, sd = propagated[..., 0], np.linalg.norm(propagated[..., 1:], axis=-1)
        with np.errstate(all="ignore"):
            z = (logit(value) - logit(level)) * value * (1 - value) / sd
        df = self.degrees_of_freedom(propagated)
        return np.asarray(np.where(np.isnan(z), np.heaviside(value - level, 1), standard_cdf(z, df)))

    def for_simulation(self, count: int) -> Floats:
        return np.tile(self.flat, (count, 1))

    def tangent(self) -> "Asymptotic":
        return self


Uncertainty = Draws | Asymptotic


def is_posterior(uncertainty: Uncertainty) -> bool:
    return not isinstance(uncertainty, Asymptotic | Resampled)


def _of_flat(quantity: Quantity, problem: Problem, flat: Array) -> Array:
    return quantity(problem, problem.unflatten(flat))


@compiled("mean")
def _at_draws(quantity: Quantity, problem: Problem, points: Any, mean: bool) -> Array:
    """A few draws at a time, so that temporaries stay in cache."""
    count = len(points)
    batches = -(-count // max(block_size(1) // (2 * problem.num_rows * problem.num_levels), 1))
    size = -(-count // batches)
    padded = jax.numpy.pad(points, [(0, batches * size - count), (0, 0)], mode="edge").reshape(batches, size, -1)
    of_batch: Callable[[Array], Array] = jax.vmap(lambda flat: _of_flat(quantity, problem, flat))
    if mean:
        shares = ((np.arange(batches * size) < count) / count).reshape(batches, size)
        return sum_by_scan(lambda batch: jax.numpy.tensordot(batch[0], of_batch(batch[1]), 1), (shares, padded))
    values = jax.lax.map(of_batch, padded)
    return jax.numpy.moveaxis(values.reshape(batches * size, *values.shape[2:])[:count], 0, -1)


@compiled()
def _differentiate(function: Callable[..., Array], inputs: tuple[Any, ...]) -> Array:
    value, along = jax.linearize(function, *(propagated[..., 0] for propagated in inputs))
    slopes = jax.vmap(along, -1, -1)(*(propagated[..., 1:] for propagated in inputs))
    return jax.numpy.concatenate([value[..., None], slopes], -1)
