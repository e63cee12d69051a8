"""Makes a problem ready for an engine, and takes the engine's results back to the model's own rows and groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import Mesh
from numpy.typing import NDArray

from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.room import Room, widened
from jaxord.core.rows import padded_size
from jaxord.frames import ModelFrame
from jaxord.runtime.tracing import evolve


class Prepared(NamedTuple):
    problem: Problem
    """With identical rows merged, padded to standard sizes, and with its mesh."""
    rows: NDArray[np.intp]
    """Where each of the model's observations is in it."""
    groups: tuple[int, ...]
    """How many of each factor's groups are the model's own."""
    own: Room
    """How much of the rest is."""

    def by_observation(self, by_row: Any) -> Any:
        return by_row[self.rows]

    def by_group(self, by_factor: Sequence[Any], axis: int) -> tuple[Any, ...]:
        return tuple(np.take(part, range(size), axis) for part, size in zip(by_factor, self.groups, strict=True))

    def own_params(self, params: Params) -> Params:
        return self.own.cropped(params)._replace(effects=self.by_group(params.effects, -2))


def prepare(
    source: ModelFrame | Problem,
    room: Room | None = None,
    *,
    for_priors: bool = False,
    spare_groups: bool = True,
    mesh: Mesh | None = None,
) -> Prepared:
    """Padding lets similar data share compiled code. A spare row has no weight and a spare group no rows.

    A `Problem` is taken to be merged already. With `for_priors`, a frame's typical rows are worked out too,
    and the further rows at which its curves are kept in order.
    """
    problem, rows = source.merged if isinstance(source, ModelFrame) else (source, np.arange(source.num_rows))
    if for_priors and isinstance(source, ModelFrame):
        totals = np.bincount(rows, source.response.weight * source.typical, problem.num_rows)
        problem = problem.with_rows(typical=totals / np.where(problem.weights > 0, problem.weights, 1))
        problem = problem.with_order_at(source.ordered_at)
    groups = tuple(factor.size for factor in problem.factors)
    if spare_groups:
        problem = evolve(problem, factors=tuple(f._replace(size=padded_size(f.size)) for f in problem.factors))
    wide = problem if room is None else widened(problem, room)
    return Prepared(wide.padded().sharded(mesh), rows, groups, Room.of(problem))
