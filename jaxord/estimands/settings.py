"""The rows that an average is taken over, and the values that their predictors are set to."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxord.errors import InputError, listing, require_choice
from jaxord.frames import ModelFrame
from jaxord.frames.data.columns import observed_labels, tidy
from jaxord.frames.data.table import column_names, is_blank, require_columns
from jaxord.runtime.progress import tracked
from jaxord.uncertainty.blocks import Floats, Indices

_MOST_BLOCKS, _MOST_CELLS = 10_000, 1_000_000


class Block(NamedTuple):
    """One average to take."""

    key: tuple[Any, ...]
    """Its values of `Settings.names`."""
    data: pd.DataFrame
    weights: Floats
    """They add up to one."""
    rows: Indices
    """Where the rows stand in the data, or in the grid."""


@dataclass(frozen=True, eq=False)
class Settings:
    data: pd.DataFrame
    weights: Floats
    by: list[Any]
    at: dict[str, list[Any]]
    listed: list[str]
    """Those of `at` that label the table's rows."""
    over: str

    @staticmethod
    def of(frame: ModelFrame, varied: str | None, at: Any, by: Any, over: str = "data") -> "Settings":
        require_choice("over", over, ("data", "grid"))
        values = _values_at(frame, varied, at)
        require_columns(frame.data, names := column_names("by", by))
        listed = [name for name in values if _is_list(at[name])]
        if twice := [name for name in names if name in listed]:
            raise InputError(f"{listing(twice)} cannot both divide the rows, in `by`, and be set to several values.")
        if gaps := [name for name in names if is_blank(frame.data[name][frame.row_weights > 0]).any()]:
            raise InputError(
                f"Column {listing(gaps)} has missing values, so it cannot divide the rows. Give them a label."
            )
        if (count := math.prod(map(len, values.values()))) > _MOST_BLOCKS:
            raise InputError(f"That asks for {count:,} combinations of values, and the limit is {_MOST_BLOCKS:,}.")
        if over == "data":
            return Settings(frame.data, frame.row_weights, names, values, listed, over)
        grid = _balanced_grid(frame, names, [varied, *values])
        return Settings(grid, np.ones(len(grid)), names, values, listed, over)

    @property
    def names(self) -> list[Any]:
        return [*self.by, *self.listed]

    @property
    def in_words(self) -> str:
        held = [f"{name} = {values[0]}" for name, values in self.at.items() if name not in self.listed]
        rows = "the data's rows" if self.over == "data" else "a balanced grid"
        return f"averaged over {rows}" + f" with {', '.join(held)}" * bool(held)

    def __iter__(self) -> Iterator[Block]:
        """Once for each value of `by`, and within that for each combination of the values in `at`."""
        used = np.flatnonzero(self.weights > 0)
        data = self.data.iloc[used]
        codes = data.groupby(self.by, observed=True).ngroup().to_numpy() if self.by else np.zeros(len(data))
        for code in tracked(np.unique(codes)):
            subset, rows = data[codes == code], used[codes == code]
            key, weights = tuple(tidy(subset[name].iloc[0]) for name in self.by), self.weights[rows]
            for values in tracked(list(itertools.product(*self.at.values()))):
                held = dict(zip(self.at, values, strict=True))
                yield Block((*key, *map(held.get, self.listed)), subset.assign(**held), weights / weights.sum(), rows)


def _is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str)


def _values_at(frame: ModelFrame, varied: str | None, at: Any) -> dict[str, list[Any]]:
    if not isinstance(at := {} if at is None else at, Mapping):
        raise InputError("at must be a dict with a value, or a list of them, for each column, such as {'age': 50}.")
    allowed = [name for name in frame.predictors if name != varied]
    allowed += [name for grouping in frame.groupings for name in grouping.columns]
    if unknown := [name for name in at if name not in allowed]:
        raise InputError(f"at names {listing(unknown)}, but can only set {listing(allowed, 20) or 'nothing'}.")
    values = {name: list(map(tidy, given if _is_list(given) else [given])) for name, given in at.items()}
    for name, given in values.items():
        if not given or any(map(_is_list, given)) or isinstance(at[name], set | Mapping):
            raise InputError(f"at must give '{name}' one value or a list of them, not {at[name]!r}.")
    return {name: list(dict.fromkeys(given)) for name, given in values.items()}


def observed_values(frame: ModelFrame, name: str) -> list[Any]:
    return observed_labels(frame.data[name][frame.row_weights > 0])


def _balanced_grid(frame: ModelFrame, by: Sequence[str], set_later: Sequence[Any]) -> pd.DataFrame:
    """Every combination of the factors' levels, with other predictors at their means, as emmeans' reference grid is.

    A number that takes two values is a factor here.
    """
    if outside := [name for name in by if name not in frame.predictors]:
        raise InputError(f"A grid has only the model's predictors, so it cannot be divided by {listing(outside)}.")
    axes: dict[str, Any] = {}
    for name in frame.predictors:
        values = observed_values(frame, name)
        if name in by or (name not in set_later and (not frame.is_continuous(name) or len(values) == 2)):
            axes[name] = pd.Categorical(values, values) if frame.data[name].dtype == "category" else values
        elif frame.is_continuous(name):
            axes[name] = [np.average(frame.data[name].to_numpy(float), weights=frame.row_weights)]
    if (cells := math.prod(map(len, axes.values()))) > _MOST_CELLS:
        raise InputError(f"The grid has {cells:,} cells, and the limit is {_MOST_CELLS:,}. Hold some factors, in `at`.")
    return (
        pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
        if axes
        else pd.DataFrame(index=[0])
    )
