"""Spreads chains or rows over a mesh of devices. XLA partitions everything that follows from them."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxord.errors import InputError
from jaxord.runtime.tracing import is_eager

Axis = Literal["chains", "rows"]
_AXES = ("chains", "rows")


def as_mesh(shard: object) -> Mesh | None:
    if shard is None:
        return None
    if isinstance(shard, str) and shard in _AXES:
        return Mesh(np.array(jax.devices()), (shard,))
    if isinstance(shard, Mesh) and shard.axis_names and set(shard.axis_names) <= set(_AXES):
        # Made anew, since `jax.make_mesh` gives axes on which every operation must state its sharding.
        return Mesh(shard.devices, shard.axis_names)
    raise InputError(f"shard must be 'chains', 'rows' or a jax.sharding.Mesh with axes of those names, not {shard!r}.")


def devices_along(mesh: Mesh | None, axis: Axis) -> int:
    return 1 if mesh is None else mesh.shape.get(axis, 1)


def check_chains(mesh: Mesh | None, chains: int) -> None:
    if chains % (devices := devices_along(mesh, "chains")):
        raise InputError(f"{chains} chains do not divide among {devices} devices; use a multiple of {devices}.")


def distribute[T](mesh: Mesh | None, axis: Axis, tree: T) -> T:
    """Splits the first axis of every array among the devices along `axis`, if the mesh has it."""
    if mesh is None:
        return tree
    sharding = NamedSharding(mesh, PartitionSpec(axis if axis in mesh.shape else None))
    place: Any = jax.device_put if is_eager(tree) else jax.lax.with_sharding_constraint
    placed: T = place(tree, sharding)
    return placed


def on_each_device[T](mesh: Mesh | None, function: Callable[[Any], T], rows: Any) -> T:
    """`function` of the rows that each device holds, on a new first axis.

    It is for loops over blocks of rows, for which XLA would otherwise copy all rows to every device.
    """
    if (devices := devices_along(mesh, "rows")) == 1:
        alone: T = jax.tree.map(lambda a: a[None], function(rows))
        return alone
    parts = jax.tree.map(lambda a: a.reshape(devices, len(a) // devices, *a.shape[1:]), rows)
    return jax.vmap(function)(distribute(mesh, "rows", parts))
