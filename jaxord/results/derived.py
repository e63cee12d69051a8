"""Tables for a user's own function of the parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.errors import InputError, require_choice
from jaxord.frames import ModelFrame
from jaxord.results.blocks import Floats, take_rows
from jaxord.results.uncertainty import Asymptotic, Scale, Uncertainty, as_table


class _NeedsEffects(InputError):
    pass


@dataclass(frozen=True)
class NamedParams:
    """One set of parameters: `p["x"]` by the summary's names, or `p.coef` as in the array layer."""

    params: Params
    frame: ModelFrame

    def __getitem__(self, name: str) -> Array:
        return self.params.flatten()[self.frame.position_of(name)]

    def __getattr__(self, field: str) -> Any:
        if field == "effects" and self.frame.groupings and not self.params.effects:
            raise _NeedsEffects("Bootstrap and robust errors do not cover single groups' effects; use the fit itself.")
        return getattr(self.params, field)


def derive(
    frame: ModelFrame, uncertainty: Uncertainty, fn: Callable[[NamedParams], Any], scale: Scale, prob: float
) -> pd.DataFrame:
    require_choice("scale", scale, ("identity", "log", "logit"))
    try:
        spread, labels = spread_of(frame, uncertainty, fn)
    except _NeedsEffects:  # if they were thinned, only some of the draws can answer
        spread, labels = spread_of(frame, uncertainty.joint, fn)
    return as_table(uncertainty.summarize(spread, scale, prob), labels)


def spread_of(frame: ModelFrame, uncertainty: Uncertainty, fn: Callable[[NamedParams], Any]) -> tuple[Floats, pd.Index]:
    """The spread of each value that `fn` returns, and their labels."""
    if not callable(fn):
        raise InputError(f"fn must be a function of the parameters, such as lambda p: p['x'] * 10, not {fn!r}.")
    labels: list[Any] = []

    def quantity(_: Problem, params: Params) -> Array:
        result = fn(NamedParams(params, frame))
        named = result.items() if isinstance(result, Mapping) else [(None, result)]
        parts = {name: jnp.asarray(part) for name, part in named}
        if isinstance(uncertainty, Asymptotic) and any(part.dtype.kind != "f" for part in parts.values()):
            raise InputError("The delta method needs a smooth function; for a probability, use a sampler.")
        labels[:] = [_label(name, index) for name, part in parts.items() for index in np.ndindex(part.shape)]
        return jnp.concatenate([part.ravel().astype(float) for part in parts.values()])

    try:
        spread = uncertainty.spread(quantity, take_rows(frame.problem.with_rows(codes=()), slice(1), 1))
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError):
        raise InputError("fn must be written in JAX: use jax.numpy for numpy and math, and jnp.where for if.") from None
    return spread, pd.Index(labels, tupleize_cols=False)


def _label(name: Any, index: tuple[int, ...]) -> Any:
    if name is None:
        return "value" if not index else index[0] if len(index) == 1 else index
    return f"{name}{list(index)}" if index else name
