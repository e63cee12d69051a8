"""Spare rows, levels and columns, which give similar problems one shape and so one compiled program.

A spare row has no weight, a spare column is zero, and a spare level lies on top and is empty.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.rows import pad_rows
from jaxord.runtime.tracing import evolve


class Room(NamedTuple):
    rows: int
    cuts: int
    parallel: int
    nonparallel: int

    @staticmethod
    def of(problem: Problem) -> "Room":
        return Room(problem.num_rows, problem.num_levels - 1, problem.X.shape[1], problem.rows.Z.shape[1])

    def at_least(self, other: "Room") -> "Room":
        return Room(*map(max, self, other))

    def cropped(self, params: Params) -> Params:
        """The parameters of a wider problem, less those that this room has no place for."""
        return params._replace(
            thresholds=params.thresholds[..., : self.cuts],
            coef=params.coef[..., : self.parallel],
            nonparallel=params.nonparallel[..., : self.nonparallel, : self.cuts],
        )


def widened(problem: Problem, room: Room) -> Problem:
    """For flexible thresholds, and no prior on a particular coefficient."""
    rows = problem.rows._replace(
        X=_with_columns(problem.X, room.parallel), Z=_with_columns(problem.rows.Z, room.nonparallel)
    )
    wide = evolve(problem, rows=pad_rows(rows, room.rows), num_levels=room.cuts + 1, weighted=True)

    spare = np.ones(wide.num_fixed, bool)
    spare[Room.of(problem).cropped(wide.unflatten(np.arange(wide.num_fixed))).flatten()] = False
    return evolve(wide, spare=spare)


def _with_columns(matrix: Any, count: int) -> Any:
    return matrix if matrix.shape[1] == count else np.pad(matrix, [(0, 0), (0, count - matrix.shape[1])])
