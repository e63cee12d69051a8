"""Lets one piece of code run from Python and inside a caller's `jit`, `vmap` or `grad`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast, dataclass_transform

import jax
import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

# Optimisation level 1 compiles in half the time, and the code is as fast.
_COMPILER_OPTIONS = {"xla_backend_optimization_level": 1}
# XLA stops at 256-bit vectors unless told, and the likelihood is much faster on 512. JAX 0.10
# computes a wrong arctangent at that width, so it is used only where it has been checked.
if jax.__version_info__ >= (0, 12):
    _COMPILER_OPTIONS["xla_cpu_prefer_vector_width"] = 512


def is_concrete(*trees: object) -> bool:
    """Whether the values can be looked at now."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_eager(*trees: object) -> bool:
    """Whether JAX results computed from these values could be looked at now."""
    # Inside `jit`, even an operation on a constant is traced.
    return is_concrete(trees, jax.device_put(0))


def compiled(*static: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`jax.jit` that keeps the function's type, with the named arguments static."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        nested = jax.jit(function, static_argnames=static)
        outermost = jax.jit(function, static_argnames=static, compiler_options=_COMPILER_OPTIONS)

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            # JAX takes compiler options only from the outermost `jit`.
            return cast(T, (outermost if is_eager(args, kwargs) else nested)(*args, **kwargs))

        return call

    return decorate


def branch(condition: Any, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    """`lax.cond`, except that a known condition leaves the other branch uncompiled."""
    if is_concrete(condition):
        return if_true() if condition else if_false()
    return cast(T, jax.lax.cond(condition, if_true, if_false))


def repeat_while(condition: Callable[[T], Any], body: Callable[[T], T], state: T) -> T:
    """`lax.while_loop`, except that it is a Python loop over compiled pieces when it can be."""
    while is_eager(state):
        if not condition(state):
            return state
        state = body(state)
    return jax.lax.while_loop(condition, body, state)


def sum_by_scan(function: Callable[[Any], T], items: Any) -> T:
    """Adds up `function` over the leading axis of `items`, one at a time, so memory does not grow with it."""
    function = jax.jit(function)  # traced once, for its shape and for the loop
    zero = jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(function, jax.tree.map(lambda a: a[0], items)))
    total: T = jax.lax.scan(
        lambda total, item: (jax.tree.map(jax.numpy.add, total, function(item)), None), zero, items
    )[0]
    return total


def as_array(values: Any) -> Any:
    """An array, left on the host if it is there: each eager JAX operation is a compilation."""
    if isinstance(values, jax.Array):
        return values
    return np.asarray(values) if is_concrete(values) else jax.numpy.asarray(values)


def to_host(values: Any) -> Any:
    """A tree of NumPy arrays, unless the values are traced."""
    return jax.tree.map(np.asarray, values) if is_concrete(values) else values


def namespace(*trees: object) -> Any:
    """NumPy if the values are known, which spares a compilation, and `jax.numpy` if they are traced."""
    return np if is_concrete(trees) else jax.numpy


def static(**options: Any) -> Any:
    """A `pytree` field that is part of the compiled program rather than data."""
    return dataclasses.field(metadata={"static": True}, **options)


def evolve(node: T, **changes: Any) -> T:
    """A copy of a `pytree` with some fields changed, without the checks of its constructor."""
    return _assemble(type(node), vars(node) | changes)


def _assemble(cls: type[T], values: dict[str, Any]) -> T:
    node = object.__new__(cls)
    vars(node).update(values)
    return node


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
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
