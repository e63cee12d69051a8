"""Tables for a user's own function of the parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.problem import Params, Problem
from jaxord.errors import InputError, listing, require_choice
from jaxord.frames import ModelFrame
from jaxord.results.uncertainty import Asymptotic, Scale, Uncertainty, as_table, row_blocks


@dataclass(frozen=True)
class NamedParams:
    """One set of parameters: `p["x"]` by the summary's names, or `p.coef` as in the array layer."""

    params: Params
    names: list[str]

    def __getitem__(self, name: str) -> Array:
        if name not in self.names:
            raise InputError(f"There is no parameter {name!r}. They are {listing(self.names, 20)}.")
        return self.params.flatten()[self.names.index(name)]

    def __getattr__(self, field: str) -> Any:
        return getattr(self.params, field)


def derive(
    frame: ModelFrame, uncertainty: Uncertainty, fn: Callable[[NamedParams], Any], scale: Scale, prob: float
) -> pd.DataFrame:
    require_choice("scale", scale, ("identity", "log", "logit"))
    labels: list[Any] = []

    def quantity(_: Problem, params: Params) -> Array:
        result = fn(NamedParams(params, frame.names))
        parts = {
            name: jnp.asarray(part)
            for name, part in (result.items() if isinstance(result, Mapping) else [(None, result)])
        }
        if isinstance(uncertainty, Asymptotic) and any(part.dtype.kind != "f" for part in parts.values()):
            raise InputError("The delta method needs a smooth function; for a probability, use a sampler.")
        labels[:] = [_label(name, index) for name, part in parts.items() for index in np.ndindex(part.shape)]
        return jnp.concatenate([part.ravel().astype(float) for part in parts.values()])

    any_block = next(row_blocks(frame.problem, 1 << 30))[0]
    summary = uncertainty.summarize(uncertainty.spread(quantity, any_block), scale, prob)
    return as_table(summary, pd.Index(labels, tupleize_cols=False))


def _label(name: Any, index: tuple[int, ...]) -> Any:
    if name is None:
        return "value" if not index else index[0] if len(index) == 1 else index
    return f"{name}{list(index)}" if index else name
