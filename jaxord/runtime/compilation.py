"""Compiles a function as hard as its job deserves. A small job is over before optimised code would exist."""

import contextlib
import functools
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, cast

import jax

from jaxord.runtime.devices import on_cpu
from jaxord.runtime.programs import Program, is_kept, kept_program
from jaxord.runtime.rehearsal import end_rehearsal, is_rehearsal, stand_in
from jaxord.runtime.signatures import Signature
from jaxord.runtime.threads import in_background
from jaxord.runtime.tracing import is_eager
from jaxord.runtime.workarounds import may_deadlock, run_alone

if TYPE_CHECKING:
    from jax.extend.core import Jaxpr, JaxprEqn


# Level 1 compiles in half the time of the default, and the code is as fast.
# XLA stops at 256-bit vectors unless told, and the likelihood is twice as fast on 512.
_CPU_OPTIONS: dict[str, dict[str, Any]] = {
    "tuned": {"xla_backend_optimization_level": 1, "xla_cpu_prefer_vector_width": 512},
    "brief": {"xla_backend_optimization_level": 0},
}
# Our products are small, so timing several kernels for each costs more than the best one saves.
_GPU_OPTIONS: dict[str, Any] = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}

_BRIEF = 2e6
"""The most row evaluations for brief code, which runs about four times slower."""

_effort = ContextVar("effort", default="tuned")


@contextlib.contextmanager
def sized_for(evaluations: float, loop: bool = False) -> Iterator[None]:
    """Says about how many rows the calls inside will evaluate, and whether that is in thousands of small steps.

    The choice rests on that alone, never on what ran before, so a seed always gives the same bits.
    """
    token = _effort.set("brief" if evaluations <= _BRIEF and not loop and on_cpu() else "tuned")
    try:
        yield
    finally:
        _effort.reset(token)


def compiled[**P, T](*static: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """`jax.jit` that keeps the function's type, with the named arguments static."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        parameters = inspect.signature(function)

        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            given = dict(parameters.bind(*args, **kwargs).arguments)
            fixed = {name: given.pop(name) for name in static if name in given}
            # JAX takes compiler options only from the outermost `jit`.
            outermost = is_eager(given) and not jax.config.jax_disable_jit
            effort = _effort.get() if outermost else None
            signature = Signature.of(function, fixed, given, effort)
            jitted = functools.partial(_jitted, function, fixed)
            if effort is None:
                return cast(T, kept_program(signature, lambda: Program(jitted())).function(given))
            if is_rehearsal():
                if is_kept(signature):
                    end_rehearsal()
                traced = jitted().trace(given)
                in_background(functools.partial(kept_program, signature), _lowered(traced, effort))
                return cast(T, jax.tree.map(stand_in, traced.out_info))
            program = kept_program(signature, lambda: _lowered(jitted().trace(given), effort)())
            return cast(T, run_alone(program.function, given) if program.alone else program.function(given))

        return call

    return decorate


def _jitted(function: Callable[..., Any], fixed: dict[str, Any]) -> Any:
    def exactly(arguments: dict[str, Any]) -> Any:
        bound = inspect.BoundArguments(inspect.signature(function), OrderedDict(fixed | arguments))
        # A GPU would otherwise round single-precision products to about three digits.
        with jax.default_matmul_precision("highest"), jax.numpy_rank_promotion("allow"):
            return function(*bound.args, **bound.kwargs)

    exactly.__name__ = function.__name__
    return jax.jit(exactly)


def _lowered(traced: jax.stages.Traced, effort: str) -> Callable[[], Program]:
    """Does Python's share of the work, and returns XLA's, which can run beside other work."""
    steps, lowered = list(_steps(traced.jaxpr.jaxpr)), traced.lower()
    options = _CPU_OPTIONS[effort] if on_cpu() else _GPU_OPTIONS
    alone = may_deadlock(steps)
    return lambda: Program(_compile(lowered, options), len(steps), alone)


def _compile(lowered: jax.stages.Lowered, options: dict[str, Any]) -> jax.stages.Compiled:
    """The options only save time, so one that XLA no longer knows is left out."""
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError as error:
        known = {name: value for name, value in options.items() if name not in str(error)}
        if known == options:
            raise
        return _compile(lowered, known)


def _steps(program: "Jaxpr") -> Iterator["JaxprEqn"]:
    from jax.extend.core import jaxprs_in_params  # slow to import, and a run from the cache never needs it

    for step in program.eqns:
        yield step
        for inner in jaxprs_in_params(step.params):
            yield from _steps(inner)
