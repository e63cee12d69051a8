"""The data and the parameters of an ordinal regression, as pytrees."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxord.core.distribution import check_codes, look_up
from jaxord.core.groups import Factor, Groups, split
from jaxord.core.priors import Priors
from jaxord.core.tracing import as_array, evolve, is_concrete, namespace, pytree, static, to_host
from jaxord.errors import InputError

MAX_UNITS = 10_000_000


class Params(NamedTuple):
    """Row i meets threshold k at thresholds[k] - X[i] @ coef - Z[i] @ nonparallel[:, k] - offset[i]."""

    thresholds: Array
    coef: Array
    nonparallel: Array
    sd: Array | None = None
    """Of each random term, factor by factor."""
    corr: Array | None = None
    """Of each pair of random terms in one block, factor by factor."""
    effects: tuple[Array, ...] = ()
    """(groups, q) for each factor."""

    def flatten(self, effects: bool = False) -> Array:
        """The parameters on one last axis, in field order: the order of a covariance matrix."""
        batch = self.coef.shape[:-1]
        fields = [*self[:5], *(self.effects if effects else ())]
        parts = [part.reshape(*batch, math.prod(part.shape[len(batch) :])) for part in fields if part is not None]
        flat: Array = (np if isinstance(self.coef, np.ndarray) else jnp).concatenate(parts, -1)
        return flat


class Rows(NamedTuple):
    """Everything that has one entry per row."""

    X: Array
    Z: Array
    offset: Array
    y: Array
    weights: Array
    codes: tuple[Array, ...] = ()
    designs: tuple[Array, ...] = ()
    copies: Array | None = None
    """In a bootstrap of clusters: how many times the row's whole cluster was drawn."""


@pytree
class Problem:
    """An ordinal regression, ready for `mle`, `gibbs` or `nuts`.

    Args:
        X: (rows, p) predictors with one coefficient each. No intercept: the thresholds are that.
        y: (rows,) level codes, 0 to `num_levels` - 1.
        weights: (rows,) how many units each row stands for.
        nonparallel: (rows, q) further predictors, with one coefficient per threshold.
        offset: (rows,) a known part of the linear predictor.
        priors: from "coef", "thresholds", "sd", "corr" or a slope's position to a `jaxord.priors` object.
        groups: one `Groups` for each factor with random effects.

    Shapes are always checked, and values unless they are traced. Wrong traced values make a fit's
    status `NOT_FINITE` and a sampler's draws NaN.
    """

    rows: Rows
    priors: Priors
    num_levels: int = static()
    family: str = static()
    link: str = static()
    weighted: bool = static()
    factors: tuple[Factor, ...] = static()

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
        groups: Sequence[Groups] = (),
    ) -> None:
        look_up(family, link)
        if not isinstance(num_levels, int | np.integer) or num_levels < 2:
            raise InputError(f"num_levels must be a whole number, 2 or more, not {num_levels!r}.")
        groups = [groups] if isinstance(groups, Groups) else groups
        rows = _checked_rows(X, nonparallel, offset, y, weights, num_levels, groups)
        vars(self).update(
            rows=rows,
            factors=tuple(map(_factor, groups, rows.designs)),
            num_levels=int(num_levels),
            family=family,
            link=link,
            weighted=weights is not None,
        )
        vars(self)["priors"] = Priors.from_mapping(priors or {}, self.num_slopes, self.num_levels, self.num_sds)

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
    def num_fixed(self) -> int:
        return self.num_levels - 1 + self.num_slopes

    @property
    def num_sds(self) -> int:
        return sum(factor.terms for factor in self.factors)

    @property
    def num_params(self) -> int:
        return self.num_fixed + self.num_sds + sum(len(factor.pairs) for factor in self.factors)

    @property
    def num_effects(self) -> int:
        return sum(factor.size * factor.terms for factor in self.factors)

    @property
    def can_cross(self) -> bool:
        """Whether nonparallel terms could put some row's cuts out of order."""
        return look_up(self.family, self.link)[0].ordered and self.rows.Z.shape[-1] > 0

    def unflatten(self, flat: Array | np.ndarray) -> Params:
        """Undoes `Params.flatten`. A vector that ends after the fixed part or before the effects leaves those out."""
        cuts, q, batch = self.num_levels - 1, self.rows.Z.shape[-1], flat.shape[:-1]
        sizes = [cuts, self.rows.X.shape[-1], q * cuts, self.num_sds, self.num_params - self.num_fixed - self.num_sds]
        thresholds, coef, nonparallel, sd, corr, *effects = split(
            flat, sizes + [f.size * f.terms for f in self.factors]
        )
        params = Params(thresholds, coef, nonparallel.reshape(*batch, q, cuts))
        if flat.shape[-1] > self.num_fixed:
            params = params._replace(sd=sd, corr=corr)
        if flat.shape[-1] > self.num_params:
            shaped = (part.reshape(*batch, f.size, f.terms) for part, f in zip(effects, self.factors, strict=True))
            params = params._replace(effects=tuple(shaped))
        return params

    def with_factors(self, which: Sequence[int]) -> "Problem":
        """With only these grouping factors, in this order."""
        codes, designs = (tuple(each[f] for f in which) for each in (self.rows.codes, self.rows.designs))
        rows = self.rows._replace(codes=codes, designs=designs)
        return evolve(self, rows=rows, factors=tuple(self.factors[f] for f in which))

    def level_counts(self) -> Array:
        weights = self.weights if self.rows.copies is None else self.weights * self.rows.copies
        return jax.ops.segment_sum(weights, self.y, self.num_levels)

    def by_unit(self, refuse: Callable[[str], Exception]) -> "Problem":
        """With each row repeated as often as its weight says. `refuse` words the error if that cannot be."""
        if not self.weighted:
            return self
        if not is_concrete(self.weights):
            raise refuse("needs one row per unit, which traced weights cannot give")
        weights = np.asarray(self.weights)
        if (weights % 1).any():
            raise refuse("needs one row per unit, so the weights must be whole numbers")
        if weights.sum() > MAX_UNITS:
            raise refuse(f"needs one row per unit, and {weights.sum():,.0f} is over {MAX_UNITS:,}")
        index = np.repeat(np.arange(len(weights)), weights.astype(int))
        rows = jax.tree.map(lambda a: a[index], self.rows)
        return evolve(self, rows=rows._replace(weights=np.ones(len(index), weights.dtype)), weighted=False)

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


def _checked_rows(X: Any, Z: Any, offset: Any, y: Any, weights: Any, num_levels: int, groups: Sequence[Groups]) -> Rows:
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
            if name in ("X", "nonparallel") and (constant := _constant_columns(seen)):
                raise InputError(f"Column {constant[0]} of {name} is constant; the thresholds are the intercept.")
        return values if values.dtype == dtype else values.astype(dtype)

    for factor in groups:
        if not isinstance(factor, Groups) or as_array(factor.codes).shape != y.shape:
            raise InputError(f"groups must hold core.Groups objects whose codes have {len(y)} rows, as y has.")
        check_codes("A factor's codes", factor.codes, factor.num_groups)
    no_columns = np.zeros((len(y), 0))
    return Rows(
        checked("X", X, no_columns),
        checked("nonparallel", Z, no_columns),
        checked("offset", offset, np.zeros(len(y))),
        _as_codes(y),
        checked("weights", weights, np.ones(len(y))),
        tuple(_as_codes(as_array(factor.codes)) for factor in groups),
        tuple(checked("A factor's design", factor.design, np.ones((len(y), 1))) for factor in groups),
    )


def _as_codes(values: Any) -> Any:
    return (values if is_concrete(values) else jnp.where(values == jnp.round(values), values, -1)).astype(np.int32)


def _factor(groups: Groups, design: Array) -> Factor:
    blocks = tuple(groups.blocks or design.shape[1:])
    if sum(blocks) != design.shape[1] or min(blocks) < 1:
        raise InputError(f"A factor's blocks, {blocks}, must add up to the {design.shape[1]} columns of its design.")
    return Factor(int(groups.num_groups), blocks, is_concrete(design) and bool((np.asarray(design)[:, 0] == 1).all()))


def _constant_columns(matrix: Any) -> list[int]:
    suspects = np.flatnonzero((matrix[:100] == matrix[0]).all(0))
    return [int(j) for j in suspects if (matrix[:, j] == matrix[0, j]).all()]
