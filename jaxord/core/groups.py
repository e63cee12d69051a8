"""Grouping factors: which rows share a random effect, and which of its terms may correlate."""

from collections.abc import Sequence
from itertools import combinations, pairwise, permutations
from typing import Any, Literal, NamedTuple

import numpy as np
from jax.typing import ArrayLike
from numpy.typing import NDArray

from jaxord.runtime.tracing import is_concrete, namespace, to_host

_FEW_HELD = 100
"""With 30 groups to a site and a rare outcome, Laplace for the sites still put the log-likelihood 0.16 too low."""
_LARGE_GROUP = 50
"""Units for each term."""
_FEW_COUPLED, _QUICK_DENSE_WORK = 32, 3e8
"""A dense matrix serves this many effects at any size of data; and more, while it takes this few multiplications."""

Nesting = tuple[tuple[int, int], ...]
"""Pairs of factors: each group of the first lies within one of the second."""
Solver = Literal["nested", "dense", "iterative"]


class Groups(NamedTuple):
    """One grouping factor of a `Problem`. Row i gets design[i] @ effects[codes[i]] added to eta.

    Attributes:
        codes: (rows,) from 0 to `num_groups` - 1.
        num_groups: how many groups there are.
        design: (rows, q); by default a column of ones, for a random intercept.
        blocks: the sizes of runs of columns that correlate among themselves; by default all q do.
        scale_design: (rows, r): terms whose effects are added to the log scale. They come last, as a block of their
            own.
    """

    codes: ArrayLike
    num_groups: int
    design: ArrayLike | None = None
    blocks: tuple[int, ...] | None = None
    scale_design: ArrayLike | None = None


class Factor(NamedTuple):
    """The part of `Groups` that is fixed in compiled code."""

    size: int
    blocks: tuple[int, ...]
    intercept: bool
    """Whether the design's first column is known to be all ones."""
    large: bool = False
    """Whether nearly all groups are known to be so large that their effects' posteriors are close to normal."""

    @property
    def terms(self) -> int:
        return sum(self.blocks)

    @property
    def same_block(self) -> NDArray[np.bool_]:
        block = np.repeat(np.arange(len(self.blocks)), self.blocks)
        return np.asarray(block[:, None] == block)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The terms that have a correlation, in the order of `Params.corr`."""
        linked = self.same_block
        return [pair for pair in combinations(range(self.terms), 2) if linked[pair]]


def are_large(codes: Any, weights: Any, terms: int) -> bool:
    """`Factor.large`."""
    if not is_concrete(codes, weights):
        return False
    units = np.bincount(*to_host((codes, weights)))
    return bool(np.quantile(units[units > 0], 0.1) >= _LARGE_GROUP * terms)


def nesting_of(factors: Sequence[Factor], codes: Sequence[Any]) -> Nesting:
    """Only codes that are known can show one factor to hold another."""
    if not is_concrete(codes):
        return ()
    pairs = [(a, b) for a, b in permutations(range(len(factors)), 2) if (factors[a].size, b) > (factors[b].size, a)]
    return tuple((a, b) for a, b in pairs if lies_within(*to_host((codes[a], codes[b]))))


def inner_factors(factors: Sequence[Factor], nesting: Nesting) -> tuple[int, ...]:
    """`Problem.inner`."""
    if not factors:
        return ()
    lowest = [f for f in range(len(factors)) if all(f != outer for _, outer in nesting)]
    first = max(lowest, key=lambda f: factors[f].size * factors[f].terms)
    holders = [f for a, f in nesting if a == first and factors[first].size < _FEW_HELD * factors[f].size]
    return (first, max(holders, key=lambda f: factors[f].size)) if holders else (first,)


def ladders(nesting: Nesting, which: Sequence[int]) -> list[list[int]]:
    """These factors, in runs where each lies within the next."""
    found: list[list[int]] = []
    for f in sorted(which, key=lambda f: sum(outer == f for _, outer in nesting)):
        if ladder := next((each for each in found if (each[-1], f) in nesting), None):
            ladder.append(f)
        else:
            found.append([f])
    return found


def solver_for(factors: Sequence[Factor], nesting: Nesting) -> Solver:
    """`Problem.solver`."""
    if len(ladders(nesting, range(len(factors)))) <= 1:
        return "nested"
    effects = [factor.size * factor.terms for factor in factors]
    inner = effects.pop(inner_factors(factors, nesting)[0])
    coupled = sum(effects)
    return "dense" if coupled <= _FEW_COUPLED or (inner + coupled) * coupled**2 <= _QUICK_DENSE_WORK else "iterative"


def lies_within(inner: Any, outer: Any) -> bool:
    """Whether each `inner` group belongs to a single `outer` one."""
    parent = np.zeros(np.max(inner) + 1, np.intp)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())


def split(values: Any, sizes: list[int]) -> list[Any]:
    """Consecutive runs of the last axis; one that starts past its end is empty."""
    ends, xp = np.minimum(np.cumsum([0, *sizes]), values.shape[-1]).tolist(), namespace(values)
    # An empty run is made afresh: on one core, XLA fails to compile an empty slice of a concatenation.
    empty = xp.zeros((*values.shape[:-1], 0), values.dtype)
    return [values[..., start:end] if end > start else empty for start, end in pairwise(ends)]
