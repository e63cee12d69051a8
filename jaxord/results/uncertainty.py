"""The one route to uncertainty: a function of the parameters, mapped over draws or differentiated.

A quantity is a JAX function of (problem, params) whose first axis follows the problem's rows. It is
computed for a block of rows at a time, so no draws x rows array is ever held.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal

import jax
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from jaxord.core.problem import Params, Problem, pad_rows
from jaxord.core.tracing import compiled, evolve
from jaxord.errors import InputError

Floats = NDArray[np.float64]
Quantity = Callable[[Problem, Params], Array]
Scale = Literal["identity", "log", "logit"]
COLUMNS = ["estimate", "sd", "lower", "upper"]

_BLOCK_CELLS = 1 << 21


def tails(prob: float) -> tuple[float, float]:
    if isinstance(prob, bool) or not isinstance(prob, float | int) or not 0 < prob < 1:
        raise InputError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2


@dataclass(frozen=True, eq=False)
class Draws:
    """A posterior sample. Its `spread` of a quantity is the value at each draw, on a last axis."""

    flat: Floats
    """(chains, draws, parameters)."""

    @property
    def points(self) -> Floats:
        return self.flat.reshape(-1, self.flat.shape[-1])

    def spread(self, quantity: Quantity, problem: Problem) -> Floats:
        return np.asarray(_at_draws(quantity, problem, self.points))

    def estimate(self, quantity: Quantity, problem: Problem) -> Floats:
        return np.asarray(self.spread(quantity, problem).mean(-1))

    def summarize(self, spread: Floats, scale: Scale, prob: float) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            sd = spread.std(-1, ddof=min(1, spread.shape[-1] - 1))
            return np.stack([spread.mean(-1), sd, *np.quantile(spread, tails(prob), axis=-1)], -1)

    def thinned(self, count: int) -> "Draws":
        return Draws(self.points[None, :: -(-len(self.points) // count)])


@dataclass(frozen=True, eq=False)
class Asymptotic:
    """An estimate with a normal error, carried through functions by the delta method.

    Its `spread` of a quantity is the value and then the derivatives along the columns of `root`.
    Like draws, that can be added up over rows.
    """

    flat: Floats
    root: Floats

    @property
    def points(self) -> Floats:
        return np.vstack([self.flat, self.root.T])

    def spread(self, quantity: Quantity, problem: Problem) -> Floats:
        return np.asarray(_with_derivatives(quantity, problem, self.flat, self.root))

    def estimate(self, quantity: Quantity, problem: Problem) -> Floats:
        return np.asarray(_at_draws(quantity, problem, self.flat[None]))[..., 0]

    def summarize(self, spread: Floats, scale: Scale, prob: float) -> Floats:
        """The interval is symmetric on `scale`, which keeps it within the quantity's range."""
        value, sd = spread[..., 0], np.linalg.norm(spread[..., 1:], axis=-1)
        reach = np.multiply.outer([NormalDist().inv_cdf(tail) for tail in tails(prob)], sd)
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

    def thinned(self, count: int) -> "Asymptotic":
        return self


Uncertainty = Draws | Asymptotic


@compiled("quantity")
def _at_draws(quantity: Quantity, problem: Problem, points: Any) -> Array:
    return jax.vmap(lambda flat: quantity(problem, problem.unflatten(flat)), out_axes=-1)(points)


@compiled("quantity")
def _with_derivatives(quantity: Quantity, problem: Problem, flat: Any, root: Any) -> Array:
    value, along = jax.linearize(lambda flat: quantity(problem, problem.unflatten(flat)), flat)
    return jax.numpy.concatenate([value[..., None], jax.vmap(along, 1, -1)(root)], -1)


def row_blocks(problem: Problem, cells_per_row: int) -> Iterator[tuple[Problem, int]]:
    """Blocks of one size, a power of two so that it rarely compiles, and the real rows in each."""
    size = 1 << min(max(_BLOCK_CELLS // cells_per_row, 1).bit_length() - 1, max(problem.num_rows - 1, 15).bit_length())
    for start in range(0, problem.num_rows, size):
        rows = jax.tree.map(lambda a, start=start: a[start : start + size], problem.rows)
        yield evolve(problem, rows=pad_rows(rows, size), weighted=True), len(rows.y)


def by_row(compute: Callable[[Problem], Floats], problem: Problem, cells_per_row: int) -> Floats:
    return np.concatenate([compute(block)[:count] for block, count in row_blocks(problem, cells_per_row)])


def row_average(uncertainty: Uncertainty, quantity: Quantity, problem: Problem) -> Floats:
    """The spread of a quantity's weighted mean over the rows."""
    blocks = row_blocks(problem, len(uncertainty.points) * problem.num_levels)
    total = sum(uncertainty.spread(_weighted_sum(quantity), block) for block, _ in blocks)
    return np.asarray(total / np.sum(problem.weights))


@functools.cache
def _weighted_sum(quantity: Quantity) -> Quantity:
    return lambda problem, params: jax.numpy.tensordot(problem.weights, quantity(problem, params), 1)


def as_table(summary: Floats, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(summary.reshape(-1, len(COLUMNS)), index=index, columns=COLUMNS)


def crossed_index(rows: pd.Index, name: str, labels: Any) -> pd.MultiIndex:
    """Each row with each label, the labels staying in their own order."""
    outer = (
        rows.to_frame(index=False) if rows.names == ["row", "level"] else pd.DataFrame({"row": rows.to_flat_index()})
    )
    codes, uniques = zip(*(pd.factorize(outer[column], use_na_sentinel=False) for column in outer), strict=True)
    return pd.MultiIndex(
        [*uniques, pd.Index(labels)],
        [*(np.repeat(code, len(labels)) for code in codes), np.tile(np.arange(len(labels)), len(rows))],
        names=[*outer.columns, name],
    )
