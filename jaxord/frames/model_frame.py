"""A formula applied to a frame: the `Problem`, and the labels that results need to report it."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress, pairwise, product
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.core.groups import Groups
from jaxord.core.likelihood import cells_per_row
from jaxord.core.many_levels import MAX_DENSE_LEVELS, check_form
from jaxord.core.params import BLOCKS, SLOPES
from jaxord.core.priors import Density, Priors
from jaxord.core.problem import Problem
from jaxord.core.ranges import turnbull_counts
from jaxord.core.rows import Rows, are_whole
from jaxord.errors import InputError, listing
from jaxord.frames.contrast_priors import in_columns
from jaxord.frames.cut_formulas import CutFormula
from jaxord.frames.data.columns import holds_numbers, in_bins
from jaxord.frames.data.table import as_pandas, column_names, complete_rows, require_columns, without_padding
from jaxord.frames.design import Design
from jaxord.frames.formulas.expressions import Reading
from jaxord.frames.grouping import Grouping
from jaxord.frames.merging import merge_rows
from jaxord.frames.response import Response
from jaxord.frames.specification import Specification
from jaxord.frames.survey import SurveyDesign
from jaxord.frames.switched_rows import switched_rows
from jaxord.frames.tangents import design_slopes
from jaxord.frames.typical_rows import typical_rows
from jaxord.frames.validation.identifiability import check_scale
from jaxord.frames.validation.limits import check_parameters
from jaxord.runtime.tracing import evolve


class Matrices(NamedTuple):
    """What the formula's terms come to, with one row for each entry of the response."""

    design: NDArray[np.float64]
    scale: NDArray[np.float64]
    offset: NDArray[np.float64] | None
    groups: Sequence[Groups]


@dataclasses.dataclass(frozen=True, eq=False)
class ModelFrame:
    spec: Specification
    data: pd.DataFrame
    """The rows in use, with all of the user's columns."""
    dropped: int
    response: Response
    design: Design
    offsets: Design | None
    scales: Design | None
    varies: NDArray[np.bool_]
    """Which of the design's columns have an effect that differs between cutpoints, freely or by a pattern."""
    patterns: Mapping[int, CutFormula]
    """By their column of the design."""
    baseline: CutFormula | None
    """The pattern that the thresholds follow."""
    groupings: tuple[Grouping, ...]
    survey: SurveyDesign | None
    reading: Reading
    columns: tuple[str, ...]
    """Those of `data` that the model uses."""
    matrices: Matrices
    orders_switched_rows: bool = True
    """Whether draws are kept in order at `ordered_at`. Those in a file from before that rule were not."""
    problem: Problem = dataclasses.field(init=False)
    """One row per entry of `response`."""

    def __post_init__(self) -> None:
        spec, response, matrices = self.spec, self.response, self.matrices
        X, Z = _split(matrices.design, self.is_free)
        problem = Problem(
            X,
            response.code,
            len(response.levels),
            spec.family,
            spec.link,
            weights=response.weight if spec.weights is not None or response.is_table else None,
            nonparallel=Z,
            offset=matrices.offset,
            priors=self._priors_by_position() if spec.priors else None,
            groups=matrices.groups,
            scale=matrices.scale,
            thresholds=spec.thresholds if self.baseline is None else self.baseline.pattern,
            patterns={int((~self.is_free[:j]).sum()): formula.pattern for j, formula in self.patterns.items()},
            highest=response.highest,
        )
        check_form(problem)
        banded = (problem.num_levels - 1) * (problem.num_levels > MAX_DENSE_LEVELS)
        check_parameters(problem.num_fixed, banded, problem.num_rows * cells_per_row(problem))
        check_scale(problem, self.scale_names)
        vars(self)["problem"] = problem

    def with_nonparallel(self, varies: NDArray[np.bool_], priors: Mapping[str, Any]) -> "ModelFrame":
        """The same data, with these columns of the design nonparallel. One that has a pattern keeps it."""
        patterns = {j: formula for j, formula in self.patterns.items() if varies[j]}
        spec = dataclasses.replace(self.spec, priors=priors)
        return dataclasses.replace(self, spec=spec, varies=varies, patterns=patterns)

    def _priors_by_position(self) -> dict[Any, Any]:
        priors, slopes = self.spec.priors, self.slope_names + self.scale_names
        columns = self.slope_columns + self.scale_names
        kinds = ["coef", "thresholds", *["scale"] * bool(self.scales), *["sd", "corr"] * bool(self.groupings)]
        by_position: dict[Any, Any] = {key: prior for key, prior in priors.items() if key in kinds}
        if "contrasts" in priors and not ("contrasts" in columns and isinstance(priors["contrasts"], Density)):
            sources = (self.design, self.offsets, self.data, self.row_weights)
            by_position["contrasts"] = in_columns(priors["contrasts"], *sources, np.argsort(self.is_free, stable=True))
        # One cutpoint's own prior comes after its term's, and replaces it.
        for key in sorted(priors.keys() - by_position.keys(), key=slopes.__contains__):
            positions = [j for j, name in enumerate(slopes if key in slopes else columns) if name == key]
            if not positions:
                raise InputError(
                    f"There is no '{key}' to set a prior on. Use {listing([*kinds, 'contrasts', *slopes], 20)}."
                )
            if not isinstance(priors[key], Density):
                raise InputError(f"The prior for '{key}' must be Normal, StudentT or Flat, from jo.priors.")
            by_position |= dict.fromkeys(positions, priors[key])
        return by_position

    @property
    def levels(self) -> tuple[Any, ...]:
        return self.response.levels

    @property
    def cutpoints(self) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(self.levels)]

    @cached_property
    def is_free(self) -> NDArray[np.bool_]:
        """Which of the design's columns have a coefficient for each cutpoint. The others are those of X."""
        return self.varies & ~np.isin(np.arange(len(self.varies)), list(self.patterns))

    @property
    def parallel_names(self) -> list[str]:
        return list(compress(self.design.names, ~self.is_free))

    @property
    def nonparallel_names(self) -> list[str]:
        return list(compress(self.design.names, self.is_free))

    @property
    def varying_names(self) -> list[str]:
        return list(compress(self.design.names, self.varies))

    @property
    def _pattern_entries(self) -> list[tuple[str, str]]:
        """The design's column and the pattern's, for each entry of `Params.pattern`."""
        return [(self.design.names[j], name) for j, formula in self.patterns.items() for name in formula.design.names]

    @cached_property
    def axis_labels(self) -> dict[str, list[str]]:
        """Along the axes that the blocks of parameters have."""
        return {
            "cutpoint": self.cutpoints,
            "term": self.parallel_names,
            "nonparallel_term": self.nonparallel_names,
            "pattern_term": list(map(":".join, self._pattern_entries)),
            "scale_term": list(self.scales.names if self.scales else ()),
            "random_term": [name for grouping in self.groupings for name in grouping.sd_names],
            "random_pair": [name for grouping in self.groupings for name in grouping.corr_names],
        }

    def names_in(self, *blocks: str) -> list[str]:
        labels, chosen = self.axis_labels, (block for block in BLOCKS if block.name in blocks)
        return [
            block.label.format(*entry) for block in chosen for entry in product(*map(labels.__getitem__, block.axes))
        ]

    @cached_property
    def names(self) -> list[str]:
        """The parameters, in the order of `Params.flatten`."""
        return self.names_in(*(block.name for block in BLOCKS))

    @property
    def slope_names(self) -> list[str]:
        return self.names_in(*SLOPES)

    @property
    def slope_columns(self) -> list[str]:
        """The design's column that each slope belongs to."""
        by_cutpoint = [name for name in self.nonparallel_names for _ in self.cutpoints]
        return self.parallel_names + by_cutpoint + [name for name, _ in self._pattern_entries]

    @property
    def scale_names(self) -> list[str]:
        return self.names_in("scale")

    @property
    def sd_names(self) -> list[str]:
        return self.names_in("sd")

    @property
    def corr_names(self) -> list[str]:
        return self.names_in("corr")

    def position_of(self, parameter: str) -> int:
        if parameter not in self.names:
            raise InputError(f"There is no parameter {parameter!r}. They are {listing(self.names, 20)}.")
        return self.names.index(parameter)

    @property
    def designs(self) -> list[Design]:
        random = [design for grouping in self.groupings for design in grouping.designs]
        return [self.design, *filter(None, (self.offsets, self.scales)), *random]

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys(name for design in self.designs for name in design.variables))

    def is_continuous(self, variable: str) -> bool:
        if variable not in self.predictors:
            raise InputError(f"{variable!r} is not among the model's predictors: {listing(self.predictors, 20)}.")
        return all(design.is_continuous(variable) for design in self.designs if variable in design.variables)

    @property
    def row_weights(self) -> NDArray[np.float64]:
        """The units in each row of `data`."""
        return np.bincount(self.response.row, self.response.weight, len(self.data)).astype(float)

    def units_by(self, name: str) -> tuple[NDArray[np.int32], list[Any]]:
        """Each observation's group, and the groups' labels, for a grouping factor or any other column."""
        grouping = next((each for each in self.groupings if each.name == name), None)
        if grouping is None:
            require_columns(self.data, [name])
            if len(complete_rows(self.data[[name]], [name], "drop")) < len(self.data):
                raise InputError(f"Column '{name}' has missing values, so it cannot define the units.")
            grouping = Grouping.build((name,), self.data)
        return grouping.codes(self.data)[self.response.row], grouping.groups

    @property
    def units(self) -> float:
        """The sum of the counts. A survey's units are its rows, however many each stands for."""
        total = float(self.response.weight.sum() if self.survey is None else np.count_nonzero(self.response.weight))
        return int(total) if total.is_integer() else total

    @property
    def empty_levels(self) -> list[Any]:
        return [level for level, filled in zip(self.levels, self.response.filled, strict=True) if not filled]

    @cached_property
    def merged(self) -> tuple[Problem, NDArray[np.intp]]:
        """The problem on its distinct rows, and which of them each observation is."""
        return merge_rows(self.problem)

    @cached_property
    def typical(self) -> NDArray[np.float64]:
        """`Rows.typical`, for each observation."""
        return typical_rows(self.designs, self.data, self.row_weights)[self.response.row]

    @cached_property
    def ordered_at(self) -> NDArray[np.float64]:
        """For `Problem.with_order_at`: the rows that a contrast of a factor adds, where the curves could cross."""
        found: Any = np.zeros((0, self.varies.sum()))
        if self.problem.can_cross and self.problem.num_levels > 2 and self.orders_switched_rows:
            found = switched_rows(self.design, self.varies, self.data[self.row_weights > 0])
        rows = np.zeros((len(found), len(self.varies)))
        rows[:, self.varies] = found
        return np.hstack(_split(rows, self.is_free))

    @property
    def observations(self) -> pd.Index:
        """Labels for the rows of `problem`."""
        rows = self.data.index[self.response.row].to_flat_index().rename("row")
        if not self.response.is_table:
            return rows
        return pd.MultiIndex.from_arrays([rows, pd.Index(self.levels)[self.response.code]], names=["row", "level"])

    def rows_to_predict(self, new: Any) -> pd.DataFrame:
        data = self.data if new is None else without_padding(as_pandas(new), self.columns)
        if len(data) == 0:
            raise InputError("There are no rows to predict.")
        return data

    def bounds(self, variable: str) -> tuple[float, float]:
        values = self.data[variable].to_numpy(float)
        return float(values.min()), float(values.max())

    def is_defined(self, frame: pd.DataFrame) -> NDArray[np.bool_]:
        """For each row, whether every transform has a value there."""
        checks = [np.isfinite(each.unchecked_matrix(frame)).all(1) for each in self.designs if each.expressions]
        return np.asarray(np.logical_and.reduce([np.ones(len(frame), bool), *checks]))

    def at(
        self,
        frame: pd.DataFrame,
        weights: Any = None,
        *,
        designs: bool = False,
        codes: bool = False,
        slope_in: str | None = None,
    ) -> Problem:
        """The problem at other rows, whose response is not known. It has the random parts that are asked for.

        With `slope_in`, each column is replaced by its derivative in that variable.
        """

        def columns(design: Design) -> NDArray[np.float64]:
            return (
                design.matrix(frame)
                if slope_in is None
                else design_slopes(design, frame, slope_in, self.bounds(slope_in))
            )

        X, Z = _split(columns(self.design), self.is_free)
        offset = np.zeros(len(frame)) if self.offsets is None else columns(self.offsets).sum(1)
        W = X[:, :0] if self.scales is None else columns(self.scales)
        arrays: Any = (
            *(X, Z, W, offset, np.zeros(len(frame), np.int32), np.ones(len(frame)) if weights is None else weights),
            tuple(grouping.codes(frame) for grouping in self.groupings if codes),
            tuple(grouping.matrix(frame, columns, slope_in is None) for grouping in self.groupings if designs),
        )
        # Without codes the number of groups is of no account, and must not cause a compilation.
        factors = tuple(factor if codes else factor._replace(size=0) for factor in self.problem.factors)
        return evolve(
            self.problem, rows=Rows(*arrays).with_patterns(self.problem.rows.patterns), priors=Priors(), factors=factors
        )

    def binned(self, name: str, bins: int, most_values: int) -> pd.Series:
        """A column of the data, with many distinct numbers put in bins of about equal weight."""
        require_columns(self.data, [name])
        column = self.data[name]
        if column.dtype != "category" and holds_numbers(column) and column.nunique() > most_values:
            return in_bins(column.astype(float), self.row_weights, bins)
        return column

    def counts(self, by: str | Sequence[str] | pd.Series | None = None) -> pd.DataFrame:
        """Units at each level, overall or for each value of `by`. Ranges are divided as Turnbull's estimate does."""
        if not isinstance(by, pd.Series) and not column_names("by", by):
            keys = [np.full(len(self.response.row), "all")]
        elif isinstance(by, pd.Series):
            keys = [by.iloc[self.response.row].reset_index(drop=True)]
        else:
            require_columns(self.data, names := column_names("by", by))
            keys = [self.data[name].iloc[self.response.row].reset_index(drop=True) for name in names]
        table = _count_levels(self.response, keys)
        table.columns = pd.Index(self.levels, name=self.response.name)
        return table.astype(int) if are_whole(table) else table


def _count_levels(response: Response, keys: list[Any]) -> pd.DataFrame:
    weights, levels = pd.Series(response.weight), len(response.levels)
    if response.highest is None:
        totals = weights.groupby([*keys, response.code], observed=True, dropna=False).sum()
        return totals.unstack(fill_value=0).reindex(columns=range(levels), fill_value=0)
    # The groups' levels are laid end to end, and no range reaches from one group into the next.
    groups = weights.groupby(keys, observed=True, dropna=False)
    start, index = groups.ngroup().to_numpy() * levels, groups.sum().index
    counts = turnbull_counts(start + response.code, start + response.highest, response.weight, len(index) * levels)
    return pd.DataFrame(counts.reshape(-1, levels), index)


def _split(matrix: NDArray[np.float64], varies: NDArray[np.bool_]) -> tuple[Any, Any]:
    return np.ascontiguousarray(matrix[:, ~varies] if varies.any() else matrix), matrix[:, varies]


def same_model(first: ModelFrame, second: ModelFrame) -> bool:
    """In form and in data, as after saving and loading."""
    forms: Any = [jax.tree.structure(each.problem) for each in (first, second)]
    return first is second or (
        forms[0] == forms[1] and jax.tree.all(jax.tree.map(_close, first.problem, second.problem))
    )


def _close(a: Any, b: Any) -> bool:
    return a.shape == b.shape and bool(np.allclose(a, b, 1e-9, 1e-12 * np.abs(a).max(initial=0)))
