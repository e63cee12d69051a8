"""The parameters of an ordinal regression: named blocks, and `Params` as their public view."""

import math
from typing import Literal, NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

NONE = cast(Array, np.zeros(0, np.float32))
DEFAULT_LOG_SCALE_SD = 1.0


class Block(NamedTuple):
    """What generic code needs to know of one field of `Params`."""

    name: str
    axes: tuple[str, ...]
    """`Problem.axis_sizes` has their sizes. Along a last axis of cutpoints, it has the thresholds' structure."""
    label: str
    """An entry's name in a summary, from its labels along the axes."""
    fixed: bool = True
    """Whether it is there without random effects. Such blocks come first."""
    in_noise_units: bool = False
    """Whether it stretches with the noise's unit."""
    prior_sd: float | None = None
    """If its default prior is independent normals in standard units. `inference/prior_density.py` has the others."""
    interval: Literal["identity", "log", "correlation"] = "identity"
    """The scale on which a Wald interval is symmetric."""
    optional: bool = False
    """Whether it is None, and not empty, in a model that lacks it."""


BLOCKS = (
    Block("thresholds", ("cutpoint",), "threshold[{}]", in_noise_units=True),
    Block("coef", ("term",), "{}", in_noise_units=True),
    Block("nonparallel", ("nonparallel_term", "cutpoint"), "{}[{}]", in_noise_units=True),
    Block("pattern", ("pattern_term",), "{}", in_noise_units=True, optional=True),
    Block("scale", ("scale_term",), "scale:{}", prior_sd=DEFAULT_LOG_SCALE_SD),
    Block("sd", ("random_term",), "{}", fixed=False, interval="log"),
    Block("corr", ("random_pair",), "{}", fixed=False, interval="correlation"),
)
"""In the order of every flat vector and matrix."""
FIXED_BLOCKS = tuple(block for block in BLOCKS if block.fixed)
SLOPES = ("coef", "nonparallel", "pattern")
"""The blocks that multiply a predictor to move a row against its thresholds."""


class Params(NamedTuple):
    """The parameters of a `Problem`, as a pytree. Draws have the leading axes (chains, draws).

    Row i meets threshold k at `(thresholds[k] - X[i] @ coef - Z[i] @ nonparallel[:, k]) / exp(W[i] @ scale)`.
    An offset and any random effects are taken off beside `X[i] @ coef`. So is, for each column of a pattern, the
    row's predictor times that column's value at k times its entry of `pattern`.

    Attributes:
        thresholds: (K - 1,), one for each cutpoint.
        coef: (p,), for the parallel predictors X.
        nonparallel: (q, K - 1), for the nonparallel predictors Z.
        scale: (s,), for the predictors W of the log scale.
        sd: of each random term, factor by factor; None without random effects.
        corr: of each pair of random terms that may correlate, factor by factor.
        effects: one (groups, terms) array for each factor.
        pattern: one for each column of each pattern, by predictor; None without patterns. It follows `nonparallel`
            in a flat vector.
    """

    thresholds: Array
    coef: Array
    nonparallel: Array = NONE
    scale: Array = NONE
    sd: Array | None = None
    corr: Array | None = None
    effects: tuple[Array, ...] = ()
    pattern: Array | None = None

    @property
    def fixed(self) -> "Params":
        """Without the random effects and their covariance."""
        return Params(**{block.name: getattr(self, block.name) for block in FIXED_BLOCKS})

    def flatten(self, effects: bool = False) -> Array:
        """The parameters on one last axis, in the order of a summary and of a covariance matrix.

        Args:
            effects: whether to append the random effects.

        Returns:
            Any leading axes, and then the parameters.
        """
        batch = self.thresholds.shape[:-1]
        fields = [*(getattr(self, block.name) for block in BLOCKS), *(self.effects if effects else ())]
        present = (part for part in fields if part is not None and part.size)
        parts = [part.reshape(*batch, math.prod(part.shape[len(batch) :])) for part in present]
        flat: Array = (np if all(isinstance(part, np.ndarray) for part in parts) else jnp).concatenate(parts, -1)
        return flat


def with_fixed(params: Params, other: Params) -> Params:
    """With the fixed blocks of `other`."""
    return params._replace(**{block.name: getattr(other, block.name) for block in FIXED_BLOCKS})
