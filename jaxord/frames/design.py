"""Terms to a design matrix, in a way that replays exactly on new data."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.parser.types import Factor, Term
from formulaic.transforms import C, stateful_transform
from numpy.typing import NDArray

from jaxord.errors import InputError, listing
from jaxord.frames.columns import ColumnType, codes_in, observed_labels, unseen_levels
from jaxord.frames.formula import expression_variables, variables
from jaxord.frames.limits import MAX_DESIGN_CELLS, MAX_PARAMETERS
from jaxord.frames.table import require_columns, rows_of

Matrix = NDArray[np.float64]

# With the intercept in, every factor gets a reference level; its column is dropped afterwards.
_INTERCEPT = Term([Factor("1", eval_method="literal")])


@dataclass(frozen=True)
class Design:
    columns: tuple[ColumnType, ...]
    spec: ModelSpec
    names: tuple[str, ...]
    terms: tuple[Term, ...]
    """The term behind each name."""
    intercept: bool
    """Whether factors are coded beside an intercept. The matrix never holds its column."""

    @staticmethod
    def build(terms: list[Term], frame: pd.DataFrame, intercept: bool = True) -> tuple["Design", Matrix]:
        used, coded = variables(terms), _coded_variables(terms)
        columns = tuple(ColumnType.learn(frame[name], bare=bare, coded=name in coded) for name, bare in used.items())
        clean = _clean(columns, frame)
        _check_size(terms, clean)
        spec = ModelSpec(formula=Formula([_INTERCEPT] * intercept + terms), na_action="ignore", output="numpy")
        evaluated = _evaluate(spec, clean)
        spec = evaluated.model_spec
        for term, positions in spec.term_indices.items():
            if not positions and _has_one_level(term, spec):
                raise InputError(f"'{term}' has only one level in these data, so it has no effect to estimate.")
        behind = tuple(term for term, positions in spec.term_indices.items() for _ in positions)
        design = Design(columns, spec, tuple(spec.column_names[intercept:]), behind[intercept:], intercept)
        matrix = design._checked(evaluated, frame)
        design._check_replay(clean, matrix)
        return design, matrix

    @property
    def variables(self) -> list[str]:
        return [column.name for column in self.columns]

    def is_continuous(self, variable: str) -> bool:
        """Whether a column can take values between those seen: it is a number, and in no C(...)."""
        column = self.columns[self.variables.index(variable)]
        return not (column.levels or column.boolean or variable in _coded_variables(self.terms))

    def matrix(self, frame: pd.DataFrame) -> Matrix:
        require_columns(frame, self.variables)
        return self._checked(_evaluate(self.spec, _clean(self.columns, frame)), frame)

    def _checked(self, evaluated: Any, frame: pd.DataFrame) -> Matrix:
        try:
            matrix = np.asarray(evaluated, float)[:, int(self.intercept) :]
        except (TypeError, ValueError):
            raise InputError(f"One of {listing(self.names)} does not give numbers; wrap a factor in C(...).") from None
        if not np.isfinite(matrix).all():
            wrong = ~np.isfinite(matrix)
            first = wrong.any(0).argmax()
            raise InputError(f"'{self.terms[first]}' is infinite or not a number in {rows_of(frame, wrong[:, first])}.")
        return matrix

    def _check_replay(self, clean: pd.DataFrame, matrix: Matrix) -> None:
        """A term such as I(x - x.mean()) would mean something else for each new set of rows."""
        if all(factor.eval_method is not Factor.EvalMethod.PYTHON for term in self.terms for factor in term.factors):
            return
        # Between them, the rows where each column is extreme expose any statistic of the data.
        tolerance = 1e-9 * np.ptp(matrix, axis=0) + 1e-13 * np.abs(matrix).max(0)
        calls = [j for j, term in enumerate(self.terms) if "(" in str(term) or "." in str(term)] or [0]
        probes = {len(clean) - 1, *matrix[:, calls[:8]].argmax(0), *matrix[:, calls[:8]].argmin(0)}
        for row in probes:
            alone = np.asarray(_evaluate(self.spec, clean.iloc[[row]].reset_index(drop=True)), float)[
                0, int(self.intercept) :
            ]
            if (differs := ~(np.abs(alone - matrix[row]) <= tolerance)).any():
                raise InputError(
                    f"'{self.terms[differs.argmax()]}' depends on the other rows, so it cannot be repeated on new "
                    "data. Use center(x) or scale(x), or compute it as a column first."
                )


def _coded_variables(terms: Iterable[Term]) -> set[str]:
    calls = [factor.expr for term in terms for factor in term.factors if factor.expr.startswith("C(")]
    return {name for call in calls for name in expression_variables(call)}


def _clean(columns: tuple[ColumnType, ...], frame: pd.DataFrame) -> pd.DataFrame:
    values = {column.name: column.apply(frame[column.name]) for column in columns}
    return pd.DataFrame(values, index=pd.RangeIndex(len(frame)), copy=False)


def _evaluate(spec: ModelSpec, clean: pd.DataFrame) -> Any:
    try:
        with np.errstate(all="ignore"):
            return spec.get_model_matrix(clean, context={"C": _factor})
    except Exception as error:  # a term is the user's own Python code
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        text = [name for name, dtype in clean.dtypes.items() if dtype == "category" and name in str(error)]
        hint = "".join(f" Column '{name}' holds text: {listing(clean[name].cat.categories)}." for name in text)
        if "extend beyond upper and/or lower bounds" in str(error):
            error = ValueError(str(error).partition(". [")[0])
            hint = (
                ": a spline is not defined outside the range that it was fitted on. Stay within that range, or "
                "write it as cr(x, df=...) or bs(x, df=..., extrapolation='extend')."
            )
        raise InputError(f"{error}{hint}") from None


@stateful_transform  # type: ignore[untyped-decorator]
def _factor(data: Any, *contrasts: Any, levels: Any = None, _state: Any = None, **options: Any) -> Any:
    """formulaic's C(), except that an unseen level is an error and not the reference level."""
    column = pd.Series(data)
    where = f"Column '{column.name}'" if column.name else "A factor made with C()"
    if "levels" not in _state:
        seen = observed_labels(column)
        _state["levels"] = seen if levels is None else [level for level in levels if level in seen]
        _refuse_if_large(len(seen), len(column), where)
    codes = codes_in(_state["levels"], column)
    if (codes < 0).any():
        raise unseen_levels(where, column[codes < 0].unique(), _state["levels"])
    return C(pd.Categorical.from_codes(codes, pd.Index(_state["levels"], tupleize_cols=False)), *contrasts, **options)


def _has_one_level(term: Term, spec: ModelSpec) -> bool:
    states = (spec.encoder_state.get(factor.expr, (None, {}))[1] for factor in term.factors)
    return any(len(state.get("categories", "..")) == 1 for state in states)


def _check_size(terms: list[Term], clean: pd.DataFrame) -> None:
    """From an upper estimate of each factor's columns, before any is made."""

    def width(factor: Factor) -> int:
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            return len(clean[factor.expr].cat.categories) if clean[factor.expr].dtype == "category" else 1
        if factor.expr.startswith("C("):
            plain = expression_variables(factor.expr)
            return int(clean[plain[0]].nunique()) if re.match(r"C\(\s*(`[^`]*`|\w+)\s*[,)]", factor.expr) else 1
        size = re.search(r"(?:\b(?:df|degree|levels)\s*=|^(?:bs|cr|cc|cs|poly)\([^,]*,)\s*([\d_]+)", factor.expr)
        return int(size[1]) if size else 1

    widths = {str(term): math.prod(map(width, term.factors)) for term in terms}
    if widths:
        _refuse_if_large(sum(widths.values()), len(clean), f"'{max(widths, key=widths.__getitem__)}'")


def _refuse_if_large(width: int, rows: int, widest: str) -> None:
    if width > MAX_PARAMETERS or width * rows > MAX_DESIGN_CELLS:
        raise InputError(
            f"{widest} makes the design about {width:,} columns by {rows:,} rows; the limits are "
            f"{MAX_PARAMETERS:,} columns and {MAX_DESIGN_CELLS:,} cells. Is it an id column?"
        )
