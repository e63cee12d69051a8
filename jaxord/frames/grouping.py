"""A grouping factor of a frame: its groups as labels, and the terms that vary between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.core.groups import Factor, Groups
from jaxord.errors import InputError
from jaxord.frames.data.columns import codes_in, observed_labels, reject_near_duplicates, tidy
from jaxord.frames.data.table import require_columns, rows_of
from jaxord.frames.design import Design, Matrix
from jaxord.frames.formulas.expressions import Reading
from jaxord.frames.formulas.parsing import RandomTerm
from jaxord.frames.validation.limits import MAX_RANDOM_TERMS

_AS_TYPED = Reading()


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
    def build(
        columns: tuple[str, ...], frame: pd.DataFrame, terms: Sequence[RandomTerm] = (), reading: Reading = _AS_TYPED
    ) -> "Grouping":
        labels = tuple(observed_labels(frame[name]) for name in columns)
        for name, values in zip(columns, labels, strict=True):
            reject_near_duplicates(name, (value for value in values if isinstance(value, str)))
        cells = _positions(columns, labels, frame).unique().sort_values()
        # The intercept goes first, wherever it was written.
        terms = sorted(terms, key=lambda term: not term.intercept)
        designs = tuple(Design.build(term.terms, frame, reading, term.intercept)[0] for term in terms)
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

    def matrix(self, frame: pd.DataFrame, columns: Callable[[Design], Matrix] | None = None, one: float = 1) -> Matrix:
        """`columns` and `one` stand in for each design's matrix and for the intercept, as their derivatives do."""
        parts = [columns(design) if columns else design.matrix(frame) for design in self.designs]
        ones = [np.full((len(frame), int(design.intercept)), one, float) for design in self.designs]
        return np.hstack([part for pair in zip(ones, parts, strict=True) for part in pair])

    def at(self, frame: pd.DataFrame, row: NDArray[np.intp]) -> Groups:
        """For the observations at these rows."""
        return Groups(self.codes(frame)[row], len(self.cells), self.matrix(frame)[row], self.blocks)


def build_groupings(terms: Sequence[RandomTerm], frame: pd.DataFrame, reading: Reading) -> tuple[Grouping, ...]:
    """One for each factor, however many brackets mention it."""
    by_factor: dict[frozenset[str], list[RandomTerm]] = {}
    for term in terms:
        by_factor.setdefault(frozenset(term.group), []).append(term)
    return tuple(Grouping.build(mine[0].group, frame, mine, reading) for mine in by_factor.values())


def _positions(columns: Sequence[str], labels: Sequence[list[Any]], frame: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays(
        [codes_in(values, frame[name]) for name, values in zip(columns, labels, strict=True)]
    )
