"""What jaxord raises and warns with."""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import FrameType, NoneType, UnionType
from typing import Any, ParamSpec, TypeVar, get_args, get_origin

P = ParamSpec("P")
T = TypeVar("T")

_PACKAGE = str(Path(__file__).parent)


class InputError(ValueError):
    """The data, the formula or an argument cannot be used as given."""


class FitError(RuntimeError):
    """The model has no estimate, or the method failed to find it."""


class FitWarning(UserWarning):
    """There is a result, but it should not be trusted without a look."""


def warn(message: str) -> None:
    """Issue a `FitWarning` that points at the caller's line, however deep in jaxord it arose."""
    frame: FrameType | None = sys._getframe()
    depth = outermost = 0
    while frame is not None:
        depth += 1
        if frame.f_code.co_filename.startswith(_PACKAGE):
            outermost = depth
        frame = frame.f_back
    warnings.warn(message, FitWarning, stacklevel=outermost + 1)


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items for a message: text in quotes, and a long list cut short."""
    items = list(items)
    shown = ", ".join(f"'{item}'" if isinstance(item, str) else str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def require_choice(argument: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{argument} must be one of {listing(choices)}, not {value!r}.")


def checks_kinds(function: Callable[P, T]) -> Callable[P, T]:
    """Refuses an argument that is not the name, flag or object that its annotation asks for.

    The usual slip is a column's values for its name, which would otherwise fail somewhere inside pandas.
    """
    signature = inspect.signature(function)
    wanted = {name: kinds for name, each in signature.parameters.items() if (kinds := _kinds(each.annotation))}

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        for name, value in signature.bind_partial(*args, **kwargs).arguments.items():
            if name in wanted and not any(_is_kind(value, kind) for kind in wanted[name]):
                allowed = " or ".join(
                    _WORDS.get(kind, f"a {kind.__name__}") for kind in wanted[name] if kind is not NoneType
                )
                raise InputError(f"{name} must be {allowed}, not {type(value).__name__}.")
        return function(*args, **kwargs)

    return call


_WORDS: dict[Any, str] = {str: "text", bool: "True or False", Sequence: "a list"}


def _kinds(annotation: Any) -> list[type]:
    """None for numbers and the like, whose checks are about their values."""
    kinds = [
        get_origin(part) or part
        for part in (get_args(annotation) if isinstance(annotation, UnionType) else [annotation])
    ]
    left_alone = (Any, int, float, inspect.Parameter.empty)
    return kinds if all(isinstance(kind, type) and kind not in left_alone for kind in kinds) else []


def _is_kind(value: Any, kind: type) -> bool:
    if kind is bool:
        return type(value).__name__ == "bool"  # NumPy's too
    return isinstance(value, Iterable if kind is Sequence else kind)
