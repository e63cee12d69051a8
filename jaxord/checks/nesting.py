"""Whether one model can move its cuts in every way that another can, when some effects follow patterns."""

from typing import Any

import numpy as np

from jaxord.core.problem import Problem
from jaxord.core.structure import span
from jaxord.uncertainty.blocks import Floats


def reproduces_cuts(large: Problem, large_rows: Any, small: Problem, small_rows: Any) -> bool:
    """On the same observations. A parameter moves them by a column over the rows times one over the cutpoints."""
    (own, own_moves), (other, other_moves) = _moves(small, small_rows), _moves(large, large_rows)
    # The triangle has the same relations between the columns, in far fewer rows.
    own, other = np.split(np.linalg.qr(np.hstack([own, other]), mode="r"), [own.shape[1]], 1)
    wanted, allowed = (
        np.hstack([np.kron(column[:, None], moves) for column, moves in zip(columns.T, every, strict=True)])
        for columns, every in ((own, own_moves), (other, other_moves))
    )
    left = wanted - allowed @ np.linalg.lstsq(allowed, wanted)[0]
    return bool((np.linalg.norm(left, axis=0) <= 1e-6 * np.linalg.norm(wanted, axis=0)).all())


def _moves(problem: Problem, which: Any) -> tuple[Floats, list[Floats]]:
    """The columns over the rows, and for each of them the columns over the cutpoints."""
    rows, cuts = problem.rows, problem.num_levels - 1
    columns = np.column_stack([np.ones(problem.num_rows), rows.Z, rows.X])[which]
    patterns = [] if rows.patterns is None else [row[:, None] / np.abs(row).max() for row in rows.patterns.matrix()]
    free, constant = (
        [span(problem.structure, cuts)] * (1 + rows.num_nonparallel),
        [np.ones((cuts, 1))] * rows.X.shape[1],
    )
    return columns / np.linalg.norm(columns, axis=0), free + patterns + constant
