"""The functions that a formula may call: formulaic's, some with other defaults, and R's natural splines."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.transforms import TRANSFORMS, stateful_transform

from jaxord.errors import InputError
from jaxord.frames.data.columns import codes_in, observed_labels, unseen_levels
from jaxord.frames.formulas import splines
from jaxord.frames.validation.limits import check_design

MODULES = {"np", "contr"}
CONTRASTS = {"Treatment", "Poly", "Sum", "Helmert", "Diff"}
TYPES = {"int": int, "float": float, "str": str, "bool": bool}


@stateful_transform  # type: ignore[untyped-decorator]
def _factor(data: Any, contrasts: Any = None, *, levels: Any = None, _state: Any = None, **options: Any) -> Any:
    """formulaic's C(), except that an unseen level is an error and not the reference level."""
    if np.isscalar(contrasts) or options.keys() - {"spans_intercept"}:
        raise InputError("To choose the reference level, write C(g, contr.treatment('b')).")
    column = pd.Series(data)
    where = f"Column '{column.name}'" if column.name else "A factor made with C()"
    if "levels" not in _state:
        seen = observed_labels(column)
        _state["levels"] = seen if levels is None else [level for level in levels if level in seen]
    codes = codes_in(_state["levels"], column)
    if (codes < 0).any():
        raise unseen_levels(where, column[codes < 0].unique(), _state["levels"])
    values = pd.Categorical.from_codes(codes, pd.Index(_state["levels"], tupleize_cols=False))
    return TRANSFORMS["C"](values, contrasts, **options)


def _basis(name: str, function: Callable[..., Any], **defaults: Any) -> Any:
    """A transform of many columns, which refuses too many before it makes them."""
    signature = inspect.signature(function)

    def transform(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
        given = defaults | signature.bind_partial(x, *arguments, **options).arguments
        for option in ("df", "degree", "knots", "levels"):
            if (size := given.get(option)) is not None:
                check_design(len(size) if np.ndim(size) else int(size), np.size(x), f"{name}(...)")
        return function(**given, **({"_state": _state} if "_state" in signature.parameters else {}))

    return stateful_transform(transform)


def _b_spline(function: Callable[..., Any]) -> Any:
    """NaN at new rows outside the fitted range, so that the caller can name them or step round them."""

    def transform(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
        if not _state or "extrapolation" in options or len(arguments) > 6:
            return function(x, *arguments, _state=_state, **options)
        inside = np.clip(x, _state["lower_bound"], _state["upper_bound"])
        basis = function(inside, *arguments, _state=_state, **options)
        columns = {key: np.where(inside == x, values, np.nan) for key, values in basis.items()}
        return FactorValues(columns, metadata=basis.__formulaic_metadata__)

    return stateful_transform(transform)


def _formulaic(name: str, **defaults: Any) -> Any:
    return _basis(name, inspect.unwrap(TRANSFORMS[name]), **defaults)


OF_FORMAT_1: dict[str, Any] = {
    **TRANSFORMS,
    **TYPES,
    **{name: _formulaic(name) for name in ("cc", "cr", "cs", "poly", "hashed")},
    "abs": abs,
    "bs": _b_spline(_formulaic("bs")),
    "C": _factor,
}
FUNCTIONS = OF_FORMAT_1 | {
    # Uncentred, their columns add up to the constant that the thresholds already hold.
    **{name: _formulaic(name, constraints="center") for name in ("cc", "cr", "cs")},
    "exp10": lambda x: np.power(10.0, x),  # formulaic's is x to the tenth power
    "log1p": np.log1p,
    "ns": _basis("ns", splines.natural),
    "rcs": _basis("rcs", splines.restricted),
    "sqrt": np.sqrt,
}
