"""A formula applied to a frame: the `Problem`, and the labels that results need to report it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.core.distribution import look_up
from jaxord.core.priors import Density, Priors
from jaxord.core.problem import Problem, Rows
from jaxord.core.tracing import evolve
from jaxord.errors import InputError, listing, require_choice
from jaxord.frames.design import Design
from jaxord.frames.formula import expression_variables, parse_formula, parse_terms, variables
from jaxord.frames.identifiability import check_columns
from jaxord.frames.limits import MAX_PARAMETERS
from jaxord.frames.merging import merge_rows
from jaxord.frames.response import Response, check_lost_labels, read_levels, read_response
from jaxord.frames.table import as_pandas, complete_rows, require_columns


@dataclass(frozen=True, eq=False)
class ModelFrame:
    formula: str
    data: pd.DataFrame
    """The rows in use, with all of the user's columns."""
    dropped: int
    response: Response
    design: Design
    offsets: Design | None
    varies: NDArray[np.bool_]
    """Which of the design's columns are nonparallel."""
    priors: Mapping[str, Any]
    problem: Problem
    """One row per entry of `response`."""

    @staticmethod
    def build(
        formula: str,
        data: Any,
        *,
        family: str,
        link: str,
        levels: Any,
        weights: str | None,
        nonparallel: Any,
        priors: Mapping[str, Any] | None,
        missing: str,
    ) -> "ModelFrame":
        look_up(family, link)
        require_choice("missing", missing, ("error", "drop"))
        if not isinstance(weights, str | None):
            raise InputError("weights must be the name of a column; add the values to the frame first.")
        given, levels = as_pandas(data), read_levels(levels)
        parsed = parse_formula(formula, list(given.columns))
        outcomes = list(parsed.counts) or expression_variables(parsed.response)
        predictors = list(variables(parsed.terms + parsed.offsets))
        if both := [name for name in outcomes if name in predictors]:
            raise InputError(f"{listing(both)} is on both sides of the formula.")
        if not outcomes:
            raise InputError(f"The response '{parsed.response}' uses no column.")
        used = outcomes + predictors + ([] if weights is None else [weights])
        require_columns(given, used)
        check_lost_labels(parsed, given, levels)
        frame = complete_rows(given, used, missing).copy()
        if frame.empty:
            raise InputError(f"The data have 0 complete rows, out of {len(given):,}.")

        response = read_response(parsed, frame, levels, weights)
        design, matrix = Design.build(parsed.terms, frame)
        offsets, offset = Design.build(parsed.offsets, frame) if parsed.offsets else (None, matrix[:, :0])
        if offsets is not None and offsets.names != tuple(map(str, parsed.offsets)):
            raise InputError(f"An offset must be numeric, but {listing(offsets.variables)} holds labels.")
        if response.is_table:
            matrix, offset = matrix[response.row], offset[response.row]
        varies = _nonparallel_columns(nonparallel, design, frame)
        cuts = len(response.levels) - 1
        if (count := cuts * (1 + varies.sum()) + (~varies).sum()) > MAX_PARAMETERS:
            raise InputError(f"The model has {count:,} parameters, and the limit is {MAX_PARAMETERS:,}.")
        check_columns(matrix, response.weight, design.names)

        weighted = weights is not None or response.is_table
        X, Z = _split(matrix, varies)
        problem = Problem(
            X, response.code, cuts + 1, family, link, response.weight if weighted else None, Z, offset.sum(1)
        )
        built = ModelFrame(formula, frame, len(given) - len(frame), response, design, offsets, varies, {}, problem)
        return built._with_priors(priors or {})

    def _with_priors(self, priors: Any) -> "ModelFrame":
        if not isinstance(priors, Mapping):
            raise InputError("priors must be a dict, such as {'coef': jo.priors.Normal(0, 1)}.")
        slopes = self.names[len(self.cutpoints) :]
        columns = self.parallel_names + [name for name in self.nonparallel_names for _ in self.cutpoints]
        by_position = {key: prior for key, prior in priors.items() if key in ("coef", "thresholds")}
        # One cutpoint's own prior comes after its term's, and replaces it.
        for key in sorted(priors.keys() - by_position.keys(), key=slopes.__contains__):
            positions = [j for j, names in enumerate(zip(slopes, columns, strict=True)) if key in names]
            if not positions:
                raise InputError(
                    f"There is no '{key}' to set a prior on. Use {listing(['coef', 'thresholds', *slopes], 20)}."
                )
            if not isinstance(priors[key], Density):
                raise InputError(f"The prior for '{key}' must be Normal, StudentT or Flat, from jo.priors.")
            by_position |= dict.fromkeys(positions, priors[key])
        resolved = Priors.from_mapping(by_position, len(slopes), len(self.levels))
        return evolve(self, priors=dict(priors), problem=evolve(self.problem, priors=resolved))

    @property
    def levels(self) -> tuple[Any, ...]:
        return self.response.levels

    @property
    def cutpoints(self) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(self.levels)]

    @property
    def parallel_names(self) -> list[str]:
        return [name for name, varies in zip(self.design.names, self.varies, strict=True) if not varies]

    @property
    def nonparallel_names(self) -> list[str]:
        return [name for name, varies in zip(self.design.names, self.varies, strict=True) if varies]

    @property
    def names(self) -> list[str]:
        """The parameters, in the order of `Params.flatten`."""
        thresholds, *by_term = (
            [f"{name}[{cut}]" for cut in self.cutpoints] for name in ["threshold", *self.nonparallel_names]
        )
        return [*thresholds, *self.parallel_names, *(name for names in by_term for name in names)]

    @property
    def units(self) -> float:
        total = float(self.response.weight.sum())
        return int(total) if total.is_integer() else total

    @property
    def empty_levels(self) -> list[Any]:
        return [level for level, count in zip(self.levels, self.response.counts, strict=True) if count == 0]

    @cached_property
    def merged(self) -> tuple[Problem, NDArray[np.intp]]:
        """The problem on its distinct rows, and which of them each observation is."""
        return merge_rows(self.problem)

    @property
    def observations(self) -> pd.Index:
        """Labels for the rows of `problem`."""
        rows = self.data.index[self.response.row].to_flat_index().rename("row")
        if not self.response.is_table:
            return rows
        return pd.MultiIndex.from_arrays([rows, pd.Index(self.levels)[self.response.code]], names=["row", "level"])

    def at(self, frame: pd.DataFrame, weights: NDArray[np.float64] | None = None) -> Problem:
        """The problem at other rows, whose response is not known."""
        X, Z = _split(self.design.matrix(frame), self.varies)
        offset = np.zeros(len(frame)) if self.offsets is None else self.offsets.matrix(frame).sum(1)
        arrays: Any = (
            X,
            Z,
            offset,
            np.zeros(len(frame), np.int32),
            np.ones(len(frame)) if weights is None else weights,
        )
        return evolve(self.problem, rows=Rows(*arrays), priors=Priors())

    def counts(self, by: str | Sequence[str] | pd.Series | None = None) -> pd.DataFrame:
        """Units at each level, overall or for each value of `by`."""
        if by is None:
            keys = [np.full(len(self.response.row), "all")]
        elif isinstance(by, pd.Series):
            keys = [by.iloc[self.response.row].reset_index(drop=True)]
        else:
            require_columns(self.data, names := [by] if isinstance(by, str) else list(by))
            keys = [self.data[name].iloc[self.response.row].reset_index(drop=True) for name in names]
        totals = pd.Series(self.response.weight).groupby([*keys, self.response.code], observed=True, dropna=False).sum()
        table = totals.unstack(fill_value=0).reindex(columns=range(len(self.levels)), fill_value=0)
        table.columns = pd.Index(self.levels, name=self.response.name)
        return table.astype(int) if (table % 1 == 0).all(axis=None) else table


def _split(matrix: NDArray[np.float64], varies: NDArray[np.bool_]) -> tuple[Any, Any]:
    return np.ascontiguousarray(matrix[:, ~varies] if varies.any() else matrix), matrix[:, varies]


def _nonparallel_columns(given: Any, design: Design, frame: pd.DataFrame) -> NDArray[np.bool_]:
    if given is None or isinstance(given, bool | np.bool_):
        return np.full(len(design.names), bool(given))
    if isinstance(given, list | tuple) and all(isinstance(term, str) for term in given):
        given = " + ".join(given) or "1"
    if not isinstance(given, str):
        raise InputError(f"nonparallel must be True or some of the formula's terms, such as 'x + g', not {given!r}.")
    chosen = parse_terms(given, list(frame.columns))
    if unknown := [str(term) for term in chosen if term not in design.terms]:
        known = dict.fromkeys(map(str, design.terms))
        raise InputError(f"nonparallel names {listing(unknown)}, but the formula's terms are {listing(known, 20)}.")
    return np.array([term in chosen for term in design.terms], bool)
