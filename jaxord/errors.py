"""What jaxord raises and warns with."""

import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

import numpy as np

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


def check_count(name: str, value: object, least: int, most: float = np.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= value <= most:
        allowed = f"{least} or more" if most == np.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number, {allowed}, not {value!r}.")
