"""The data of an ordinal regression: its arrays, their checks and their padding."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.groups import Groups
from jaxord.core.patterns import Patterns
from jaxord.distributions.ordinal import check_codes, check_ranges
from jaxord.errors import InputError
from jaxord.runtime.tracing import as_array, is_concrete, namespace, to_host

_ALIGNMENT, _MANY_VALUES = 64, 1 << 16


class Rows(NamedTuple):
    """Everything that has one entry per row."""

    X: Array
    Z: Array
    W: Array
    offset: Array
    y: Array
    weights: Array
    codes: tuple[Array, ...] = ()
    designs: tuple[Array, ...] = ()
    scale_design: Array | None = None
    """The terms of a lone factor that act on the log scale. Their effects follow those of its design."""
    copies: Array | None = None
    """In a bootstrap of clusters: how many times the row's whole cluster counts."""
    typical: Array | None = None
    """From 0 to 1: how much the row counts for the predictors' centre and spread (`core/typical.py`)."""
    highest: Array | None = None
    """If some levels are known only within a range: its upper end. `y` is then its lower end."""
    patterns: Patterns | None = None
    """Of the last columns of Z. Those before them have a coefficient for each cutpoint."""

    @property
    def num_patterned(self) -> int:
        return 0 if self.patterns is None else len(self.patterns.sources)

    @property
    def num_nonparallel(self) -> int:
        return self.Z.shape[-1] - self.num_patterned

    def with_patterns(self, patterns: Patterns | None) -> "Rows":
        """In place of any that it has."""
        if patterns is None and self.patterns is None:
            return self
        repeated = self.X[:, np.array(patterns.sources if patterns else (), int)]
        Z = namespace(self.Z, repeated).concatenate([self.Z[:, : self.num_nonparallel], repeated], 1)
        return self._replace(Z=Z, patterns=patterns)

    def with_columns(self, parallel: np.ndarray, nonparallel: np.ndarray) -> "Rows":
        """With only those that these masks keep. A pattern goes with its column."""
        kept = self._replace(X=self.X[:, parallel], Z=self.Z[:, np.flatnonzero(nonparallel)], patterns=None)
        return kept.with_patterns(self.patterns and self.patterns.among(parallel))

    @property
    def upper(self) -> Array:
        """The highest level that each row can be at."""
        return self.y if self.highest is None else self.highest

    def recoded(self, recode: Callable[[Any], Any]) -> "Rows":
        """With a function applied to both ends of the response."""
        return self._replace(y=recode(self.y), highest=None if self.highest is None else recode(self.highest))

    def terms(self, f: int) -> Array:
        """A column for each of factor f's effects."""
        return self.designs[f] if self.scale_design is None else jnp.hstack([self.designs[f], self.scale_design])


def are_whole(weights: Any) -> bool:
    """Whether they count units, as anything that treats units one by one needs."""
    return not (np.asarray(weights) % 1).any()


def padded_size(rows: int) -> int:
    """Four sizes to an octave, and eight where the waste would cost time."""
    step = 1 << max(rows.bit_length() - (3 if rows < 2048 else 4), 4)
    return -(-rows // step) * step


def pad_rows(rows: Rows, size: int) -> Rows:
    """Repeats the last row, with no weight."""
    extra, xp = size - len(rows.y), namespace(rows)
    if not extra:
        return rows

    def extended(a: Any) -> Any:
        room = {"out": _aligned((size, *a.shape[1:]), a.dtype)} if xp is np and a.size > _MANY_VALUES else {}
        return xp.concatenate([a, xp.broadcast_to(a[-1], (extra, *a.shape[1:]))], **room)

    padded: Rows = jax.tree.map(extended, to_host(rows))
    return padded._replace(weights=xp.pad(rows.weights, (0, extra)))


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """An empty array that JAX can use on a CPU without making a copy."""
    raw = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw.data, -raw.ctypes.data % _ALIGNMENT)


def refuse_constant_columns(name: str, matrix: Any, but: Sequence[int] = ()) -> None:
    if is_concrete(matrix) and (constant := [j for j in _constant_columns(np.asarray(matrix)) if j not in but]):
        raise InputError(f"Column {constant[0]} of {name} is constant; the thresholds take that part.")


def checked_rows(
    X: Any, Z: Any, W: Any, offset: Any, y: Any, weights: Any, num_levels: int, groups: Sequence[Groups]
) -> Rows:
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
            if name in ("nonparallel", "scale"):
                refuse_constant_columns(name, seen)
        return values if values.dtype == dtype else values.astype(dtype)

    for factor in groups:
        if not isinstance(factor, Groups) or as_array(factor.codes).shape != y.shape:
            raise InputError(f"groups must hold core.Groups objects whose codes have {len(y)} rows, as y has.")
        check_codes("A factor's codes", factor.codes, factor.num_groups)
    no_columns = np.zeros((len(y), 0))
    scale_designs = [checked("scale_design", g.scale_design, no_columns) for g in groups if g.scale_design is not None]
    if scale_designs and len(groups) > 1:
        raise InputError("A factor with a scale_design must be the only one.")
    return Rows(
        checked("X", X, no_columns),
        checked("nonparallel", Z, no_columns),
        checked("scale", W, no_columns),
        checked("offset", offset, np.zeros(len(y))),
        _as_codes(y),
        checked("weights", weights, np.ones(len(y))),
        tuple(_as_codes(as_array(factor.codes)) for factor in groups),
        tuple(checked("A factor's design", factor.design, np.ones((len(y), 1))) for factor in groups),
        *scale_designs,
    )


def checked_highest(y: Any, highest: Any, num_levels: int) -> Any:
    check_ranges(y, highest := as_array(highest), num_levels)
    return _as_codes(highest)


def _as_codes(values: Any) -> Any:
    return (values if is_concrete(values) else jnp.where(values == jnp.round(values), values, -1)).astype(np.int32)


def _constant_columns(matrix: Any) -> list[int]:
    suspects = np.flatnonzero((matrix[:100] == matrix[0]).all(0))
    return [int(j) for j in suspects if (matrix[:, j] == matrix[0, j]).all()]
