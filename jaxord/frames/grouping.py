"""A grouping factor of a frame: its groups as labels, and the terms that vary between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.core.groups import Factor, Groups
from jaxord.errors import InputError, listing
from jaxord.frames.columns import codes_in, observed_labels, reject_near_duplicates, tidy
from jaxord.frames.design import Design, Matrix
from jaxord.frames.formula import RandomTerm
from jaxord.frames.identifiability import check_columns
from jaxord.frames.limits import MAX_COUPLED_EFFECTS, MAX_DESIGN_CELLS, MAX_RANDOM_TERMS
from jaxord.frames.table import require_columns, rows_of


@dataclass(frozen=True, eq=False)
class Grouping:
    columns: tuple[str, ...]
    labels: tuple[list[Any], ...]
    """Each column's distinct values."""
    cells: pd.MultiIndex
    """The combinations of those that occur, by position: one per group."""
    designs: tuple[Design, ...]
    blocks: tuple[int, ...]

    @staticmethod
    def build(columns: tuple[str, ...], frame: pd.DataFrame, terms: Sequence[RandomTerm] = ()) -> "Grouping":
        labels = tuple(observed_labels(frame[name]) for name in columns)
        for name, values in zip(columns, labels, strict=True):
            reject_near_duplicates(name, (value for value in values if isinstance(value, str)))
        cells = _positions(columns, labels, frame).unique().sort_values()
        # The intercept goes first, wherever it was written.
        terms = sorted(terms, key=lambda term: not term.intercept)
        designs = tuple(Design.build(term.terms, frame, term.intercept)[0] for term in terms)
        widths = [design.intercept + len(design.names) for design in designs]
        if sum(widths) > MAX_RANDOM_TERMS:
            raise InputError(
                f"'{':'.join(columns)}' has {sum(widths):,} random terms, and the limit is {MAX_RANDOM_TERMS}. "
                "For a factor of many levels, write (1 | group:factor)."
            )
        blocks = [size for term, n in zip(terms, widths, strict=True) for size in ([n] if term.correlated else [1] * n)]
        return Grouping(columns, labels, cells, designs, tuple(blocks))

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def terms(self) -> list[str]:
        return [name for design in self.designs for name in ["Intercept"] * design.intercept + list(design.names)]

    @property
    def groups(self) -> list[Any]:
        parts = [[values[i] for i in self.cells.get_level_values(j)] for j, values in enumerate(self.labels)]
        return parts[0] if len(parts) == 1 else [":".join(map(str, cell)) for cell in zip(*parts, strict=True)]

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({term}|{self.name})" for term in self.terms]

    @property
    def corr_names(self) -> list[str]:
        return [f"corr({self.terms[i]},{self.terms[j]}|{self.name})" for i, j in Factor(0, self.blocks, False).pairs]

    def codes(self, frame: pd.DataFrame) -> NDArray[np.int32]:
        require_columns(frame, self.columns)
        codes = self.cells.get_indexer(_positions(self.columns, self.labels, frame))
        if (unseen := codes < 0).any():
            first = ":".join(str(tidy(frame[name][unseen].iloc[0])) for name in self.columns)
            raise InputError(
                f"The model has not seen the {self.name} '{first}' ({rows_of(frame, unseen)}), so it has no fitted "
                "effect. For a new group, use effects='average'."
            )
        return np.asarray(codes, np.int32)

    def matrix(self, frame: pd.DataFrame) -> Matrix:
        return np.hstack(
            [part for d in self.designs for part in (np.ones((len(frame), int(d.intercept))), d.matrix(frame))]
        )

    def checked(self, frame: pd.DataFrame, row: NDArray[np.intp], weights: Matrix, fixed: Matrix) -> Groups:
        """For the observations at `row`, unless the data cannot tell this factor's variance from something else."""
        codes, design, used = self.codes(frame)[row], self.matrix(frame)[row], weights > 0
        units = np.bincount(codes, weights)
        if (count := np.count_nonzero(units)) < 2:
            raise InputError(f"'{self.name}' has 1 group, and a variance between groups needs at least 2.")
        if units.max() <= 1 and np.bincount(codes[used]).max() == 1:
            raise InputError(f"'{self.name}' has one observation per group, so its variance cannot be told from noise.")
        if len(set(self.terms)) < len(self.terms):
            raise InputError(f"The formula gives '{self.name}' the same random term twice: {listing(self.terms)}.")
        if self.designs[0].intercept:
            check_columns(design[:, 1:], weights, [f"{term}|{self.name}" for term in self.terms[1:]])
            if count <= fixed.shape[1] + 1 and _explains(fixed[used], codes[used]):
                raise InputError(
                    f"'{self.name}' is a fixed effect too, which leaves nothing for its variance. Keep one."
                )
        return Groups(codes, len(self.cells), design, self.blocks)


def build_groupings(terms: Sequence[RandomTerm], frame: pd.DataFrame) -> tuple[Grouping, ...]:
    """One for each factor, however many brackets mention it."""
    by_factor: dict[frozenset[str], list[RandomTerm]] = {}
    for term in terms:
        by_factor.setdefault(frozenset(term.group), []).append(term)
    groupings = tuple(Grouping.build(mine[0].group, frame, mine) for mine in by_factor.values())
    *rest, largest = sorted([0, *(len(each.cells) * len(each.terms) for each in groupings)])
    if sum(rest) > MAX_COUPLED_EFFECTS or sum(rest) * largest > MAX_DESIGN_CELLS // 4:
        raise InputError(
            f"The largest grouping factor has {largest:,} effects and the others {sum(rest):,}. The limits are "
            f"{MAX_COUPLED_EFFECTS:,} for the others, and {MAX_DESIGN_CELLS // 4:,} for the product."
        )
    return groupings


def lies_within(inner: Any, outer: Any) -> bool:
    """Whether each `inner` group belongs to a single `outer` one."""
    parent = np.zeros(np.max(inner) + 1, np.intp)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())


def _positions(columns: Sequence[str], labels: Sequence[list[Any]], frame: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays(
        [codes_in(values, frame[name]) for name, values in zip(columns, labels, strict=True)]
    )


def _explains(fixed: Matrix, codes: NDArray[np.int32]) -> bool:
    indicators = (codes[:, None] == np.unique(codes)).astype(float)
    indicators, basis = indicators - indicators.mean(0), np.linalg.qr(fixed - fixed.mean(0))[0]
    return bool(np.abs(indicators - basis @ (basis.T @ indicators)).max() < 1e-6)
