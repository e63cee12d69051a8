"""Lets one piece of code run from Python and inside a caller's `jit`, `vmap` or `grad`."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast, dataclass_transform

import jax
import numpy as np
from jax.tree_util import Partial

from jaxord.errors import InputError


def is_concrete(*trees: object) -> bool:
    """Whether the values can be looked at now."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_eager(*trees: object) -> bool:
    """Whether JAX results computed from these values could be looked at now."""
    # Inside `jit`, even an operation on a constant is traced.
    return is_concrete(trees, jax.device_put(0))


def branch[T](condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    """`lax.cond`, except that a known condition leaves the other branch uncompiled."""
    if is_concrete(condition):
        return if_true() if condition else if_false()
    if_true = jax.jit(if_true)
    blank = jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(if_true))
    return cast(T, replace_if(~condition, lambda _: if_false(), replace_if(condition, lambda _: if_true(), blank)))


def replace_if[T](condition: Any, function: Callable[[T], T], value: T) -> T:
    """`function(value)` or `value`. Unlike `lax.cond`, it is skipped under `vmap` too when no member needs it."""
    result: T = jax.lax.while_loop(
        lambda state: state[0], lambda state: (~state[0], function(state[1])), (condition, value)
    )[1]
    return result


def repeat_while[T](condition: Callable[[T], Any], body: Callable[[T], T], state: T) -> T:
    """`lax.while_loop`, except that it is a Python loop over compiled pieces when it can be."""
    while is_eager(state):
        if not condition(state):
            return state
        state = body(state)
    return jax.lax.while_loop(condition, body, state)


def sum_by_scan[T](function: Callable[[Any], T], items: Any) -> T:
    """Adds up `function` over the leading axis of `items`, one at a time, so memory does not grow with it."""
    function = jax.jit(function)  # traced once, for its shape and for the loop
    zero = jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(function, jax.tree.map(lambda a: a[0], items)))
    total: T = jax.lax.scan(
        lambda total, item: (jax.tree.map(jax.numpy.add, total, function(item)), None), zero, items
    )[0]
    return total


def is_key(value: object) -> bool:
    """Whether this is one JAX key, typed or raw."""
    if not isinstance(value, jax.Array | np.ndarray):
        return False
    typed = jax.numpy.issubdtype(value.dtype, jax.dtypes.prng_key)
    return bool(value.shape == () if typed else value.shape in ((2,), (4,)) and value.dtype == np.uint32)


def check_key(key: object) -> None:
    if not is_key(key):
        raise InputError(f"key must be one JAX key, such as jax.random.key(0), not {key!r}.")


def as_array(values: Any) -> Any:
    """An array, left on the host if it is there: each eager JAX operation is a compilation."""
    if isinstance(values, jax.Array):
        return values
    return np.asarray(values) if is_concrete(values) else jax.numpy.asarray(values)


def as_data(function: Callable[..., Any]) -> Partial:
    """As a pytree, a function can bring arrays of its own into compiled code without a new compilation."""
    return function if isinstance(function, Partial) else Partial(function)


def to_host(values: Any) -> Any:
    """A tree of NumPy arrays, unless the values are traced."""
    return jax.tree.map(_gathered, values) if is_concrete(values) else values


def to_device[T](values: T) -> T:
    """Moves a tree's NumPy arrays once, and not with every call. The others stay on the devices that they are on."""
    moved: T = jax.tree.map(lambda a: a if isinstance(a, jax.Array) else jax.device_put(a), values)
    return moved


def _gathered(array: Any) -> Any:
    if isinstance(array, jax.Array) and not (array.is_fully_addressable or array.is_fully_replicated):
        from jax.experimental.multihost_utils import process_allgather

        return process_allgather(array, tiled=True)
    return np.asarray(array)


def namespace(*trees: object) -> Any:
    """NumPy if the values are known, which spares a compilation, and `jax.numpy` if they are traced."""
    return np if is_concrete(trees) else jax.numpy


def static(**options: Any) -> Any:
    """A `pytree` field that is part of the compiled program rather than data."""
    return dataclasses.field(metadata={"static": True}, **options)


def evolve[T](node: T, **changes: Any) -> T:
    """A copy of a `pytree` with some fields changed, without the checks of its constructor."""
    return _assemble(type(node), vars(node) | changes)


def _assemble[T](cls: type[T], values: dict[str, Any]) -> T:
    node = object.__new__(cls)
    vars(node).update(values)
    return node


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree[T](cls: type[T]) -> type[T]:
    """A frozen dataclass that JAX can rebuild from placeholders, so its constructor may check input."""
    cls = dataclasses.dataclass(frozen=True, eq=False, init="__init__" not in vars(cls))(cls)
    fields = dataclasses.fields(cast(Any, cls))
    data = [field.name for field in fields if not field.metadata]
    meta = [field.name for field in fields if field.metadata]
    jax.tree_util.register_pytree_node(
        cls,
        lambda node: ([vars(node)[name] for name in data], tuple(vars(node)[name] for name in meta)),
        lambda fixed, leaves: _assemble(cls, dict(zip(meta + data, (*fixed, *leaves), strict=True))),
    )
    return cls


def computed_once[T](values: T) -> T:
    """The same arrays, in memory. XLA would otherwise compute them again inside each loop that reads them."""
    kept: T = jax.lax.optimization_barrier(values)
    return kept
