"""Which rows are typical (`core/typical.py`), judged on a formula's factors and not on the design's columns.

A column such as x:g changes its shape with x's origin and g's reference level, and the default priors must not.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxord.core.typical import remoteness, typical_shares
from jaxord.frames.design import Design, Matrix

_POWER = re.compile(r"I\(.* \*\* [2-9]\)")


def typical_rows(designs: Iterable[Design], data: pd.DataFrame, weights: Matrix) -> Matrix:
    distances = (term for design in designs for term in _terms_remoteness(design, data, weights))
    return np.asarray(typical_shares(distances, np.ones(len(data))))


def _terms_remoteness(design: Design, data: pd.DataFrame, weights: Matrix) -> Iterator[Any]:
    values = design.factor_values(data)
    distance = {name: _furthest(_numeric_columns(value), weights) for name, value in values.items()}
    for expression in design.expressions:
        # A power or a basis is skewed by its form, which says nothing about the rows.
        if _POWER.fullmatch(expression.source) or len(_numeric_columns(values[expression.source])) > 1:
            cubed = math.prod(distance[name] for name in expression.variables) ** 3
            distance[expression.source] = np.minimum(distance[expression.source], cubed)
    for term in dict.fromkeys(design.terms):
        yield math.prod(distance.get(factor.expr, 1.0) for factor in term.factors)


def _numeric_columns(value: Any) -> list[Matrix]:
    if isinstance(value, Mapping):
        return [np.asarray(column, float) for column in value.values()]
    is_numeric = getattr(getattr(value, "dtype", None), "kind", "O") in "iuf" and np.ndim(value) > 0
    return list(np.asarray(value, float).reshape(len(value), -1).T) if is_numeric else []


def _furthest(columns: list[Matrix], weights: Matrix) -> Any:
    distances = [remoteness(column, weights) for column in columns]
    return np.max(distances, 0) if len(distances) > 1 else math.prod(distances)
