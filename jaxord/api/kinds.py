"""Checks the kinds of a public function's arguments against its annotations."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from jaxord.errors import InputError

_WORDS: dict[Any, str] = {str: "a name", bool: "True or False", Sequence: "a list"}


def checks_kinds[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Refuses an argument that is not the name, flag or object that its annotation asks for.

    The usual slip is a column's values for its name, which would otherwise fail somewhere inside pandas.
    """
    signature = inspect.signature(function)
    wanted = {name: kinds for name, each in signature.parameters.items() if (kinds := _kinds(each.annotation))}

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        for name, value in [*zip(signature.parameters, args, strict=False), *kwargs.items()]:
            if name in wanted and not any(_is_kind(value, kind) for kind in wanted[name]):
                allowed = " or ".join(
                    _WORDS.get(kind, f"a {kind.__name__}") for kind in wanted[name] if kind is not NoneType
                )
                raise InputError(f"{name} must be {allowed}, not {type(value).__name__}.")
        return function(*args, **kwargs)

    return call


def _kinds(annotation: Any) -> list[type]:
    """Empty for numbers and the like, whose checks are about their values."""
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
