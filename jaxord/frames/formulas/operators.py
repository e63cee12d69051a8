"""What an expression's operands pass through. In NumPy, True + True is True, and ~1 is -2."""

from typing import Any

import numpy as np


def _counted(values: Any) -> Any:
    """In arithmetic, a boolean counts as 0 or 1."""
    return values.astype(float) if getattr(getattr(values, "dtype", None), "kind", "") == "b" else values


def _condition(values: Any) -> Any:
    """For ~, & and |, which are logical and never work on bits."""
    if not np.isin(values, (0, 1)).all():
        raise ValueError("~, & and | take conditions, each in brackets, as in (a > 1) & (b < 2)")
    return values.astype(bool) if hasattr(values, "astype") else np.bool_(values)


def _numbers_only(values: Any) -> Any:
    """Repeating or formatting a list or text could take any amount of memory."""
    if isinstance(values, list | tuple | str) or getattr(getattr(values, "dtype", None), "kind", "f") not in "biuf":
        raise ValueError("* and % take numbers")
    return values


HELPERS = {helper.__name__: helper for helper in (_counted, _condition, _numbers_only)}
