"""Terms to a design matrix, in a way that replays exactly on new data."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec
from formulaic.parser.types import Factor, Term
from numpy.typing import NDArray

from jaxord.errors import InputError, listing
from jaxord.frames.data.columns import ColumnType
from jaxord.frames.data.table import require_columns, rows_of
from jaxord.frames.formulas.expressions import Expression, Reading, expression_variables
from jaxord.frames.formulas.parsing import variables
from jaxord.frames.validation.limits import check_design

Matrix = NDArray[np.float64]

# With the intercept in, every factor gets a reference level; its column is dropped afterwards.
_INTERCEPT = Term([Factor("1", eval_method="literal")])


@dataclass(frozen=True)
class Design:
    columns: tuple[ColumnType, ...]
    expressions: tuple[Expression, ...]
    spec: ModelSpec
    names: tuple[str, ...]
    terms: tuple[Term, ...]
    """The term behind each name."""
    intercept: bool
    """Whether factors are coded beside an intercept. The matrix never holds its column."""

    @staticmethod
    def build(
        terms: list[Term], frame: pd.DataFrame, reading: Reading, intercept: bool = True
    ) -> tuple["Design", Matrix]:
        used, coded = variables(terms), _coded_variables(terms)
        columns = tuple(ColumnType.learn(frame[name], bare=bare, coded=name in coded) for name, bare in used.items())
        calls = (f.expr for term in terms for f in term.factors if f.eval_method is Factor.EvalMethod.PYTHON)
        expressions = tuple(Expression(source, reading) for source in dict.fromkeys(calls))
        values = _factor_values(columns, expressions, frame)
        _check_size(terms, values, len(frame))

        looked_up = [Term(map(_by_look_up, term.factors)) for term in terms]
        spec = ModelSpec(formula=Formula([_INTERCEPT] * intercept + looked_up), na_action="ignore", output="numpy")
        evaluated = _encode(spec, values, len(frame))
        spec, own = evaluated.model_spec, {term: term for term in terms}
        for term, positions in spec.term_indices.items():
            if not positions and _has_one_level(term, spec):
                raise InputError(f"'{term}' has only one level in these data, so it has no effect to estimate.")
        behind = tuple(own.get(term, term) for term, positions in spec.term_indices.items() for _ in positions)
        design = Design(columns, expressions, spec, tuple(spec.column_names[intercept:]), behind[intercept:], intercept)
        matrix = design._finite(design._as_floats(evaluated), frame)
        design._check_replay(frame, matrix)
        return design, matrix

    @property
    def variables(self) -> list[str]:
        return [column.name for column in self.columns]

    def is_continuous(self, variable: str) -> bool:
        """Whether a column can take values between those seen: it is a number, and in no C(...)."""
        column = self.columns[self.variables.index(variable)]
        return not (column.levels or column.boolean or variable in _coded_variables(self.terms))

    def factor_values(self, frame: pd.DataFrame) -> dict[str, Any]:
        """Each column and each call, before they are coded and multiplied into terms."""
        require_columns(frame, self.variables)
        return _factor_values(self.columns, self.expressions, frame)

    def matrix(self, frame: pd.DataFrame) -> Matrix:
        return self._finite(self.unchecked_matrix(frame), frame)

    def unchecked_matrix(self, frame: pd.DataFrame) -> Matrix:
        """With NaN where a term is not defined."""
        return self._as_floats(_encode(self.spec, self.factor_values(frame), len(frame)))

    def _as_floats(self, evaluated: Any) -> Matrix:
        try:
            return np.asarray(evaluated, float)[:, int(self.intercept) :]
        except (TypeError, ValueError):
            raise InputError(f"One of {listing(self.names)} does not give numbers; wrap a factor in C(...).") from None

    def _finite(self, matrix: Matrix, frame: pd.DataFrame) -> Matrix:
        if np.isfinite(matrix).all():
            return matrix
        wrong = ~np.isfinite(matrix)
        first = wrong.any(0).argmax()
        message = f"'{self.terms[first]}' is infinite or not a number in {rows_of(frame, wrong[:, first])}."
        if "bs(" in str(self.terms[first]):
            message += (
                " This spline is not defined outside the range that it was fitted on. Stay within that range, or "
                "write it as ns(x, 3) or bs(x, df=..., extrapolation='extend')."
            )
        raise InputError(message)

    def _check_replay(self, frame: pd.DataFrame, matrix: Matrix) -> None:
        """A term such as I(x - x.mean()) would mean something else for each new set of rows."""
        sources = {expression.source for expression in self.expressions}
        calls = [j for j, term in enumerate(self.terms) if any(factor.expr in sources for factor in term.factors)]
        if not calls:
            return
        # Between them, the rows where each column is extreme expose any statistic of the data.
        tolerance = 1e-9 * np.ptp(matrix, axis=0) + 1e-13 * np.abs(matrix).max(0)
        for row in {len(frame) - 1, *matrix[:, calls[:8]].argmax(0), *matrix[:, calls[:8]].argmin(0)}:
            alone = self.unchecked_matrix(frame.iloc[[row]])[0]
            if (differs := ~(np.abs(alone - matrix[row]) <= tolerance)).any():
                raise InputError(
                    f"'{self.terms[differs.argmax()]}' depends on the other rows, so it cannot be repeated on new "
                    "data. Use center(x) or scale(x), or compute it as a column first."
                )


def _coded_variables(terms: Iterable[Term]) -> set[str]:
    factors = (factor for term in terms for factor in term.factors if factor.eval_method is Factor.EvalMethod.PYTHON)
    return {name for factor in factors if factor.expr.startswith("C(") for name in expression_variables(factor.expr)}


def _factor_values(
    columns: Iterable[ColumnType], expressions: Iterable[Expression], frame: pd.DataFrame
) -> dict[str, Any]:
    clean = {
        column.name: pd.Series(column.apply(frame[column.name]), name=column.name, copy=False) for column in columns
    }
    return clean | {expression.source: expression.evaluate(clean) for expression in expressions}


def _by_look_up(factor: Factor) -> Factor:
    """So that formulaic runs no code."""
    return Factor(factor.expr, eval_method="lookup") if factor.eval_method is Factor.EvalMethod.PYTHON else factor


def _encode(spec: ModelSpec, values: Mapping[str, Any], rows: int) -> Any:
    try:
        with np.errstate(all="ignore"):
            return spec.get_model_matrix(pd.DataFrame(index=pd.RangeIndex(rows)), context=values)
    except Exception as error:  # the values, and a factor's contrasts, are whatever the user's code gave
        raise InputError(f"Cannot make columns of the terms '{spec.formula}': {error}") from None


def _has_one_level(term: Term, spec: ModelSpec) -> bool:
    states = (spec.encoder_state.get(factor.expr, (None, {}))[1] for factor in term.factors)
    return any(len(state.get("categories", "..")) == 1 for state in states)


def _check_size(terms: list[Term], values: Mapping[str, Any], rows: int) -> None:
    """From an upper estimate of each factor's columns, before they are coded or multiplied."""

    def width(factor: Factor) -> int:
        value = values.get(factor.expr, 1.0)
        if isinstance(value, Mapping):
            return len(value)
        if np.ndim(value) != 1:
            return math.prod(np.shape(value)[1:])
        return (
            1 if getattr(getattr(value, "dtype", None), "kind", "") in tuple("biuf") else pd.Series(value[:]).nunique()
        )

    widths = {str(term): math.prod(map(width, term.factors)) for term in terms}
    if widths:
        check_design(sum(widths.values()), rows, max(widths, key=widths.__getitem__))
