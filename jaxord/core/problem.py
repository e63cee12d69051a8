"""The data and the parameters of an ordinal regression, as pytrees."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxord.core.distribution import check_codes, look_up
from jaxord.core.priors import Priors
from jaxord.core.tracing import as_array, evolve, is_concrete, namespace, pytree, static, to_host
from jaxord.errors import InputError


class Params(NamedTuple):
    """Row i meets threshold k at thresholds[k] - X[i] @ coef - Z[i] @ nonparallel[:, k] - offset[i]."""

    thresholds: Array
    coef: Array
    nonparallel: Array

    def flatten(self) -> Array:
        """All parameters on one last axis, in field order: the order of a covariance matrix."""
        *batch, terms, cuts = self.nonparallel.shape
        parts = [self.thresholds, self.coef, self.nonparallel.reshape(*batch, terms * cuts)]
        flat: Array = (np if isinstance(self.coef, np.ndarray) else jnp).concatenate(parts, -1)
        return flat


class Rows(NamedTuple):
    """Everything that has one entry per row."""

    X: Array
    Z: Array
    offset: Array
    y: Array
    weights: Array


@pytree
class Problem:
    """An ordinal regression, ready for `mle`, `gibbs` or `nuts`.

    Args:
        X: (rows, p) predictors with one coefficient each. No intercept: the thresholds are that.
        y: (rows,) level codes, 0 to `num_levels` - 1.
        weights: (rows,) how many units each row stands for.
        nonparallel: (rows, q) further predictors, with one coefficient per threshold.
        offset: (rows,) a known part of the linear predictor.
        priors: from "coef", "thresholds" or a slope's position to a `jaxord.priors` object.

    Shapes are always checked, and values unless they are traced. Wrong traced values make a fit's
    status `NOT_FINITE` and a sampler's draws NaN.
    """

    rows: Rows
    priors: Priors
    num_levels: int = static()
    family: str = static()
    link: str = static()
    weighted: bool = static()

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        num_levels: int,
        family: str = "cumulative",
        link: str = "logit",
        weights: ArrayLike | None = None,
        nonparallel: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        priors: Mapping[Any, Any] | None = None,
    ) -> None:
        look_up(family, link)
        if not isinstance(num_levels, int | np.integer) or num_levels < 2:
            raise InputError(f"num_levels must be a whole number, 2 or more, not {num_levels!r}.")
        vars(self).update(
            rows=_checked_rows(X, nonparallel, offset, y, weights, num_levels),
            num_levels=int(num_levels),
            family=family,
            link=link,
            weighted=weights is not None,
        )
        vars(self)["priors"] = Priors.from_mapping(priors or {}, self.num_slopes, self.num_levels)

    @property
    def X(self) -> Array:
        return self.rows.X

    @property
    def y(self) -> Array:
        return self.rows.y

    @property
    def weights(self) -> Array:
        return self.rows.weights

    @property
    def num_rows(self) -> int:
        return self.rows.y.shape[-1]

    @property
    def num_slopes(self) -> int:
        return self.rows.X.shape[-1] + self.rows.Z.shape[-1] * (self.num_levels - 1)

    @property
    def num_params(self) -> int:
        return self.num_levels - 1 + self.num_slopes

    @property
    def can_cross(self) -> bool:
        """Whether nonparallel terms could put some row's cuts out of order."""
        return look_up(self.family, self.link)[0].ordered and self.rows.Z.shape[-1] > 0

    def unflatten(self, flat: Array) -> Params:
        """Undoes `Params.flatten`."""
        cuts, p, q = self.num_levels - 1, self.rows.X.shape[-1], self.rows.Z.shape[-1]
        return Params(
            flat[..., :cuts], flat[..., cuts : cuts + p], flat[..., cuts + p :].reshape(*flat.shape[:-1], q, cuts)
        )

    def level_counts(self) -> Array:
        return jax.ops.segment_sum(self.weights, self.y, self.num_levels)

    def padded(self) -> "Problem":
        """With rows of zero weight up to a standard size, so that similar data shares compiled code."""
        if not is_concrete(self.rows):
            return self
        return evolve(self, rows=pad_rows(self.rows, padded_size(self.num_rows)), weighted=True)


def padded_size(rows: int) -> int:
    """Four sizes to an octave, and eight where the waste would cost time."""
    step = 1 << max(rows.bit_length() - (3 if rows < 2048 else 4), 4)
    return -(-rows // step) * step


def pad_rows(rows: Rows, size: int) -> Rows:
    """Repeats the last row, with no weight."""
    extra, xp = size - len(rows.y), namespace(rows)
    if not extra:
        return rows
    padded: Rows = jax.tree.map(
        lambda a: xp.concatenate([a, xp.broadcast_to(a[-1], (extra, *a.shape[1:]))]), to_host(rows)
    )
    return padded._replace(weights=xp.pad(rows.weights, (0, extra)))


def _checked_rows(X: Any, Z: Any, offset: Any, y: Any, weights: Any, num_levels: int) -> Rows:
    X, y = as_array(X), as_array(y)
    if y.ndim != 1 or y.size == 0 or y.dtype.kind not in "biuf":
        raise InputError(f"y must be a vector of level codes, but has shape {y.shape} and dtype {y.dtype}.")
    check_codes("y", y, num_levels)
    dtype = X.dtype if X.dtype in (np.float32, np.float64) else float

    def checked(name: str, given: Any, default: Any) -> Any:
        if given is None:
            return default.astype(dtype)
        values = as_array(given)
        if values.ndim != default.ndim or len(values) != len(y) or values.dtype.kind not in "biuf":
            raise InputError(
                f"{name} must be a numeric {'matrix' if default.ndim == 2 else 'vector'} with {len(y)} rows, "
                f"as y has, but has shape {values.shape} and dtype {values.dtype}."
            )
        if is_concrete(values):
            seen = np.asarray(values)
            if not np.isfinite(seen).all():
                raise InputError(f"{name} has values that are NaN or infinite.")
            if name == "weights" and (seen.min() < 0 or seen.max() == 0):
                raise InputError("weights must be zero or more, and not all zero.")
            if seen.ndim == 2 and (constant := _constant_columns(seen)):
                raise InputError(f"Column {constant[0]} of {name} is constant; the thresholds are the intercept.")
        return values if values.dtype == dtype else values.astype(dtype)

    no_columns = np.zeros((len(y), 0))
    return Rows(
        checked("X", X, no_columns),
        checked("nonparallel", Z, no_columns),
        checked("offset", offset, np.zeros(len(y))),
        y.astype(np.int32) if is_concrete(y) else jnp.where(y == jnp.round(y), y, -1).astype(np.int32),
        checked("weights", weights, np.ones(len(y))),
    )


def _constant_columns(matrix: Any) -> list[int]:
    suspects = np.flatnonzero((matrix[:100] == matrix[0]).all(0))
    return [int(j) for j in suspects if (matrix[:, j] == matrix[0, j]).all()]
