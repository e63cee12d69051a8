"""The parameters of an ordinal regression."""

import math
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

NONE = cast(Array, np.zeros(0, np.float32))


class Params(NamedTuple):
    """Row i meets threshold k at (thresholds[k] - X[i] @ coef - Z[i] @ nonparallel[:, k]) / exp(W[i] @ scale).

    An offset and any random effects are taken off beside X[i] @ coef.
    """

    thresholds: Array
    coef: Array
    nonparallel: Array = NONE
    scale: Array = NONE
    sd: Array | None = None
    """Of each random term, factor by factor."""
    corr: Array | None = None
    """Of each pair of random terms in one block, factor by factor."""
    effects: tuple[Array, ...] = ()
    """(groups, q) for each factor."""

    @property
    def fixed(self) -> "Params":
        return Params(*self[:4])

    def with_fixed(self, other: "Params") -> "Params":
        return other._replace(sd=self.sd, corr=self.corr, effects=self.effects)

    def flatten(self, effects: bool = False) -> Array:
        """The parameters on one last axis, in field order: the order of a covariance matrix."""
        batch = self.thresholds.shape[:-1]
        fields = [part for part in [*self[:6], *(self.effects if effects else ())] if part is not None and part.size]
        parts = [part.reshape(*batch, math.prod(part.shape[len(batch) :])) for part in fields]
        flat: Array = (np if all(isinstance(part, np.ndarray) for part in parts) else jnp).concatenate(parts, -1)
        return flat
