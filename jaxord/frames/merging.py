"""Finds identical rows, so that each is computed once and carries their total weight."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.core.problem import Problem
from jaxord.runtime.tracing import evolve

# With fewer repeats than this, looking at the remaining columns would cost more than it saves.
_WORTHWHILE = 0.9
_GLANCE = 64


def merge_rows(problem: Problem) -> tuple[Problem, NDArray[np.intp]]:
    """The problem on its distinct rows, and where each original row went."""
    rows, most = problem.rows, _WORTHWHILE * problem.num_rows
    group: Any = np.zeros(problem.num_rows, np.intp)
    for array in jax.tree.leaves(rows._replace(weights=None)):  # type: ignore[arg-type]
        for column in np.atleast_2d(array.T):
            # A column that settles it alone is far quicker to sort than to hash.
            if len(np.unique(column[:_GLANCE])) == _GLANCE and len(np.unique(column)) > most:
                return problem, np.arange(problem.num_rows)
            codes, values = pd.factorize(column)
            group, distinct = pd.factorize(group * len(values) + codes) if group.any() else (codes, values)
            if len(distinct) > most:
                return problem, np.arange(problem.num_rows)
    representative = np.empty(len(distinct), np.intp)
    representative[group] = np.arange(problem.num_rows)
    merged = jax.tree.map(lambda a: a[representative], rows)._replace(weights=np.bincount(group, rows.weights))
    return evolve(problem, rows=merged, weighted=True), group
