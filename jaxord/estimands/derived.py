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
from jaxord.estimands.estimate import Estimate
from jaxord.frames import ModelFrame
from jaxord.uncertainty.blocks import Floats, take_rows
from jaxord.uncertainty.chained import spanning
from jaxord.uncertainty.propagation import Asymptotic, Resampled, Scale, Uncertainty, is_posterior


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


def derive(frame: ModelFrame, uncertainty: Uncertainty, fn: Callable[[NamedParams], Any], scale: Scale) -> Estimate:
    require_choice("scale", scale, ("identity", "log", "logit"))
    try:
        propagated, labels, is_event = propagate_function(frame, uncertainty, fn)
    except _NeedsEffects:  # if they were thinned, only some of the draws can answer
        propagated, labels, is_event = propagate_function(frame, uncertainty := uncertainty.joint, fn)
    if is_posterior(uncertainty):
        # An event may also be written in numbers, as 1.0 * (a > b).
        is_event |= np.isin(propagated, (0, 1)).all(1) & (np.ptp(propagated, axis=1) > 0)
    return Estimate(uncertainty, propagated, labels, scale, events=is_event)


def propagate_function(
    frame: ModelFrame, uncertainty: Uncertainty, fn: Callable[[NamedParams], Any]
) -> tuple[Floats, pd.Index, Any]:
    """Each value that `fn` returns, propagated; their labels, and which of them are booleans."""
    if not callable(fn):
        raise InputError(f"fn must be a function of the parameters, such as lambda p: p['x'] * 10, not {fn!r}.")
    labels: list[Any] = []
    is_event: list[bool] = []

    def quantity(_: Problem, params: Params) -> Array:
        result = fn(NamedParams(params, frame))
        named = result.items() if isinstance(result, Mapping) else [(None, result)]
        parts = {name: jnp.asarray(part) for name, part in named}
        if isinstance(uncertainty, Asymptotic) and any(part.dtype.kind != "f" for part in parts.values()):
            raise InputError("The delta method needs a smooth function; for a probability, use a sampler.")
        is_event[:] = [part.dtype == bool for part in parts.values() for _ in range(part.size)]
        if isinstance(uncertainty, Resampled) and any(is_event):
            raise InputError("A share of bootstrap replicates is no probability; for one, use a sampler.")
        labels[:] = [_label(name, index) for name, part in parts.items() for index in np.ndindex(part.shape)]
        return jnp.concatenate([part.ravel().astype(float) for part in parts.values()])

    try:
        propagated = spanning(uncertainty).propagate(
            quantity, take_rows(frame.problem.with_rows(codes=()), slice(1), 1)
        )
    except (jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError):
        raise InputError("fn must be written in JAX: use jax.numpy for numpy and math, and jnp.where for if.") from None
    return propagated, pd.Index(labels, tupleize_cols=False), np.array(is_event, bool)


def _label(name: Any, index: tuple[int, ...]) -> Any:
    if name is None:
        return "value" if not index else index[0] if len(index) == 1 else index
    return f"{name}{list(index)}" if index else name
