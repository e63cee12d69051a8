"""Compiles a function as hard as its job deserves. A small job is over before optimised code would exist."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import ParamSpec, TypeVar, cast

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

from jaxord.core.tracing import is_eager

P = ParamSpec("P")
T = TypeVar("T")

# Level 1 compiles in half the time of the default, and the code is as fast.
_OPTIONS: dict[str, dict[str, int]] = {
    "tuned": {"xla_backend_optimization_level": 1},
    "brief": {"xla_backend_optimization_level": 0},
}
# JAX 0.10 has an older code generator too. It takes half as long, or a fifth unoptimised, for slower code.
if jax.__version_info__ < (0, 11):
    _OPTIONS["tuned"]["xla_cpu_use_fusion_emitters"] = True
    _OPTIONS["brief loop"] = {"xla_backend_optimization_level": 1, "xla_cpu_use_fusion_emitters": False}
    _OPTIONS["brief"]["xla_cpu_use_fusion_emitters"] = False
# XLA stops at 256-bit vectors unless told, and the likelihood is twice as fast on 512.
_OPTIONS["wide"] = _OPTIONS["tuned"] | {"xla_cpu_prefer_vector_width": 512}

_effort = ContextVar("effort", default="tuned")
_tracing = threading.RLock()


@contextlib.contextmanager
def sized_for(evaluations: float, loop: bool = False) -> Iterator[None]:
    """Says about how many rows the calls inside will evaluate, and whether that is in thousands of small steps.

    The choice rests on that alone, never on what ran before, so a seed always gives the same bits.
    """
    effort = "brief loop" if loop else "brief"
    small = evaluations <= (1e7 if loop else 2e6) and effort in _OPTIONS and jax.default_backend() == "cpu"
    token = _effort.set(effort if small else "tuned")
    try:
        yield
    finally:
        _effort.reset(token)


def compiled(*static: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`jax.jit` that keeps the function's type, with the named arguments static."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def exactly(*args: P.args, **kwargs: P.kwargs) -> T:
            # A GPU would otherwise round single-precision products to about three digits.
            with jax.default_matmul_precision("highest"):
                return function(*args, **kwargs)

        nested = jax.jit(exactly, static_argnames=static)
        outermost = {
            name: jax.jit(exactly, static_argnames=static, compiler_options=options)
            for name, options in _OPTIONS.items()
        }

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            # JAX takes compiler options only from the outermost `jit`.
            if not is_eager(args, kwargs):
                return cast(T, nested(*args, **kwargs))
            effort = _effort.get()
            if effort == "tuned" and _may_be_wide(lambda: outermost["wide"].trace(*args, **kwargs).jaxpr.jaxpr):
                effort = "wide"
            return cast(T, outermost[effort](*args, **kwargs))

        return call

    return decorate


def _may_be_wide(trace: Callable[[], Jaxpr]) -> bool:
    """Before JAX 0.12, XLA computes a wrong arctangent on wide vectors."""
    if jax.__version_info__ >= (0, 12):
        return True
    with _tracing:  # or each thread would trace the same program
        return not _has_arctangent(trace())


@functools.lru_cache(maxsize=1024)
def _has_arctangent(program: Jaxpr) -> bool:
    return any(
        step.primitive.name in ("atan", "atan2") or any(map(_has_arctangent, jaxprs_in_params(step.params)))
        for step in program.eqns
    )
