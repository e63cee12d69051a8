"""An ordinal regression as a pytree: its data and its form.

Parameters have two flat forms. `Params.flatten` has every value that is reported. Optimisers and
samplers move the "free" vector, which is shorter when the thresholds have a structure.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxord.core.groups import Factor, Groups, Nesting, Solver, are_large, inner_factors, nesting_of, solver_for, split
from jaxord.core.layout import Layout, layout_of
from jaxord.core.params import SLOPES, Params
from jaxord.core.patterns import Patterns
from jaxord.core.priors import Contrast, Priors, is_proper
from jaxord.core.ranges import Censoring, exact_counts, spread_counts
from jaxord.core.rows import (
    Rows,
    are_whole,
    checked_highest,
    checked_rows,
    pad_rows,
    padded_size,
    refuse_constant_columns,
)
from jaxord.core.structure import Pattern, Structure, checked_structure, num_free_cuts, span
from jaxord.core.typical import remoteness, typical_shares
from jaxord.distributions.ordinal import look_up, valid_codes
from jaxord.errors import InputError
from jaxord.runtime.sharding import as_mesh, devices_along, distribute
from jaxord.runtime.tracing import as_array, evolve, is_concrete, pytree, static, to_host

MAX_UNITS = 10_000_000
MAX_SAMPLED_UNITS = {"float32": 5e6, "float64": 1e13}
"""Beyond these, rounding in the log-likelihood is as large as the differences that a sampler goes by."""


@pytree
class Problem:
    """An ordinal regression, ready for `mle`, `gibbs` or `nuts`.

    Shapes are always checked, and values unless they are traced. Wrong traced values make a fit's status
    `NOT_FINITE` and a sampler's draws NaN. Beyond `X`, `y`, `weights`, `prior` and `sharded`, its members are internal.

    Args:
        X: (rows, p) predictors with one coefficient each. No intercept: the thresholds are that.
        y: (rows,) level codes, 0 to `num_levels` - 1.
        num_levels: K, which is 2 or more.
        family: "cumulative", "sequential" or "adjacent".
        link: "logit", "probit", "cloglog", "loglog" or "cauchit".
        weights: (rows,) how many units each row stands for.
        nonparallel: (rows, q) further predictors, with one coefficient per threshold.
        offset: (rows,) a known part of the linear predictor.
        priors: from "coef", "thresholds", "scale", "sd" or "corr" to a `jaxord.priors` object; or from one
            coefficient's position, counted through `coef`, the rows of `nonparallel`, `pattern` and `scale`; or from
            "contrasts" to a list of `Contrast`.
        groups: one `Groups` for each factor with random effects.
        scale: (rows, s) predictors of the log of the noise's scale. No intercept.
        thresholds: "flexible", "equidistant" or "symmetric"; or (K - 1, m) columns that, with a constant, the
            thresholds are a combination of. Nonparallel coefficients share the structure.
        highest: (rows,) level codes, for a censored response: each row's level lies from `y` to this, both included.
        patterns: from a column of `X` to (K - 1, m) columns over the cutpoints. Its effect at each cutpoint is then its
            `coef`, plus those columns times m entries of `Params.pattern`.
        ordered_at: further rows, with the columns of `X` and then of `nonparallel`, at which a cumulative model's
            curves must be in order. It restricts the prior, so `mle` heeds it only if `penalized`.
    """

    rows: Rows
    priors: Priors
    spare: Array | None
    """Which of the fixed parameters only fill up a `Room`."""
    ordered_at: Array | None
    """Rows of Z, beside the data's own, whose cuts must not cross."""
    num_levels: int = static()
    family: str = static()
    link: str = static()
    structure: Structure = static()
    weighted: bool = static()
    censoring: Censoring = static()
    scaled_offset: bool = static()
    """Whether there are both an offset and scale terms: the offset then fixes where the scale is 1."""
    prior_only: bool = static()
    factors: tuple[Factor, ...] = static()
    nesting: Nesting = static()
    inner: tuple[int, ...] = static()
    """The largest factor that holds no other; then any whose groups each hold just a few of its groups."""
    solver: Solver = static()
    """For the effects' precision (`inference/mixed/precision/`)."""
    mesh: Mesh | None = static()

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
        scale: ArrayLike | None = None,
        thresholds: str | ArrayLike | Pattern = "flexible",
        highest: ArrayLike | None = None,
        patterns: Mapping[int, ArrayLike | Pattern] | None = None,
        ordered_at: ArrayLike | None = None,
    ) -> None:
        ordered = look_up(family, link)[0].ordered
        if not isinstance(num_levels, int | np.integer) or num_levels < 2:
            raise InputError(f"num_levels must be a whole number, 2 or more, not {num_levels!r}.")
        groups = [groups] if isinstance(groups, Groups) else groups
        rows = checked_rows(X, nonparallel, scale, offset, y, weights, num_levels, groups)
        if highest is not None:
            rows = rows._replace(highest=checked_highest(rows.y, highest, num_levels))
        if patterns is not None:
            rows = rows.with_patterns(Patterns.checked(patterns, rows.X.shape[1], num_levels - 1))
        factors = tuple(_factor(each, rows, f) for f, each in enumerate(groups))
        vars(self).update(
            rows=rows,
            spare=None,
            ordered_at=None if ordered_at is None else _rows_of_z(rows, ordered_at),
            **_structure(factors, nesting_of(factors, rows.codes)),
            num_levels=int(num_levels),
            family=family,
            link=link,
            structure=checked_structure(thresholds, num_levels - 1, ordered),
            weighted=weights is not None,
            censoring=Censoring.of(rows.y, rows.highest, rows.weights, num_levels),
            scaled_offset=offset is not None and rows.W.shape[1] > 0,
            prior_only=False,
            mesh=None,
        )
        vars(self)["priors"] = self.checked_priors(priors or {})
        given = priors or {}
        held = [j for j in range(rows.X.shape[1]) if is_proper(given.get(j, given.get("coef")))]
        refuse_constant_columns("X", rows.X, but=held)

    def checked_priors(self, given: Mapping[Any, Any]) -> Priors:
        priors = Priors.from_mapping(given, self.num_slopes, self.num_scales, self.num_levels, self.num_sds)
        if priors.contrasts:
            _check_contrasts(priors.contrasts, self.columns_with_priors(priors))
        return priors

    def columns_with_priors(self, priors: Priors) -> np.ndarray:
        """Which of the columns of X and `nonparallel` have a prior of their own on every one of their coefficients."""
        own: Any = self.unflatten(np.isin(np.arange(self.num_fixed) - (self.num_levels - 1), priors.positions))
        parallel = np.array(own.coef)
        if self.rows.patterns is not None:
            np.logical_and.at(parallel, list(self.rows.patterns.sources), own.pattern)
        return np.append(parallel, own.nonparallel.all(1))

    @property
    def X(self) -> Array:
        """The parallel predictors."""
        return self.rows.X

    @property
    def y(self) -> Array:
        """The level codes."""
        return self.rows.y

    @property
    def weights(self) -> Array:
        """The units in each row."""
        return self.rows.weights

    @property
    def num_rows(self) -> int:
        return self.rows.y.shape[-1]

    @property
    def axis_sizes(self) -> dict[str, int]:
        """Of the axes that the blocks of parameters have."""
        return {
            "cutpoint": self.num_levels - 1,
            "term": self.rows.X.shape[-1],
            "nonparallel_term": self.rows.num_nonparallel,
            "pattern_term": self.rows.num_patterned,
            "scale_term": self.num_scales,
            "random_term": self.num_sds,
            "random_pair": sum(len(factor.pairs) for factor in self.factors),
        }

    @property
    def layout(self) -> Layout:
        return layout_of(**self.axis_sizes)

    @property
    def free_layout(self) -> Layout:
        return layout_of(**self.axis_sizes | {"cutpoint": self.num_free_cuts})

    @property
    def num_slopes(self) -> int:
        return sum(map(self.layout.size, SLOPES))

    @property
    def num_scales(self) -> int:
        return self.rows.W.shape[-1]

    @property
    def num_sds(self) -> int:
        return sum(factor.terms for factor in self.factors)

    @property
    def num_fixed(self) -> int:
        return self.layout.num_fixed

    @property
    def num_params(self) -> int:
        return self.layout.num_params

    @property
    def num_free_cuts(self) -> int:
        return num_free_cuts(self.structure, self.num_levels - 1)

    @property
    def num_free(self) -> int:
        return self.free_layout.num_params

    @property
    def num_tied(self) -> int:
        """How many of the parameters follow from the others."""
        return self.num_params - self.num_free

    @property
    def num_effects(self) -> int:
        return sum(factor.size * factor.terms for factor in self.factors)

    @property
    def ordered(self) -> bool:
        """Whether the thresholds must increase."""
        return look_up(self.family, self.link)[0].ordered

    @property
    def can_cross(self) -> bool:
        """Whether nonparallel terms could put some row's cuts out of order."""
        return self.ordered and self.rows.Z.shape[-1] > 0

    @property
    def has_patterned_thresholds(self) -> bool:
        return isinstance(self.structure, Pattern)

    @property
    def has_free_gaps(self) -> bool:
        """Whether the cuts are in order just if each of a few gaps is wide enough, which can be widened one by one."""
        return not self.has_patterned_thresholds and (self.rows.patterns is None or not self.num_tied)

    def unflatten(self, flat: Array | np.ndarray) -> Params:
        """Undoes `Params.flatten`. A vector that ends after the fixed part or before the effects leaves those out."""
        params = self.layout.unflatten(flat)
        if flat.shape[-1] <= self.num_params:
            return params
        parts = split(flat, [self.num_params, *(f.size * f.terms for f in self.factors)])[1:]
        shaped = (part.reshape(*flat.shape[:-1], f.size, f.terms) for part, f in zip(parts, self.factors, strict=True))
        return params._replace(effects=tuple(shaped))

    def unpack(self, free: Array) -> tuple[Params, Array]:
        """The fixed parameters of a free vector, and its remainder: the random effects' covariance, in some form."""
        flat = self.free_layout.map_cutpoints(free, self._span.T) if self.num_tied else free
        fixed, rest = split(flat, [self.num_fixed, self.num_params])
        return self.unflatten(fixed), rest

    def narrow(self, flat: Array) -> Array:
        """From the flat form to the free one. The map is orthonormal, so it serves gradients too."""
        return self.layout.map_cutpoints(flat, self._span) if self.num_tied else flat

    @property
    def _span(self) -> np.ndarray:
        return span(self.structure, self.num_levels - 1)

    def with_order_at(self, rows: ArrayLike) -> "Problem":
        """As the constructor's `ordered_at`."""
        return evolve(self, ordered_at=_rows_of_z(self.rows, rows))

    def with_rows(self, **changes: Any) -> "Problem":
        """With other arrays in place of some fields of `rows`, unchecked."""
        return evolve(self, rows=self.rows._replace(**changes))

    def prior(self) -> "Problem":
        """This problem without its likelihood. The predictors still set the defaults' units.

        Returns:
            The problem whose posterior is this one's prior.
        """
        return evolve(self, prior_only=True)

    def with_factors(self, which: Sequence[int]) -> "Problem":
        """With only these grouping factors, in this order."""
        codes, designs = (tuple(each[f] for f in which) for each in (self.rows.codes, self.rows.designs))
        rows = self.rows._replace(codes=codes, designs=designs, scale_design=self.rows.scale_design if which else None)
        factors = tuple(self.factors[f] for f in which)
        nesting = tuple((which.index(a), which.index(b)) for a, b in self.nesting if a in which and b in which)
        return evolve(self, rows=rows, **_structure(factors, nesting))

    def with_typical_rows(self) -> "Problem":
        """Judged column by column, unless they are known already. The default priors rest on them."""
        if self.rows.typical is not None:
            return self
        rows = to_host(jax.lax.stop_gradient(self.rows) if not is_concrete(self.rows) else self.rows)
        columns = (
            column for part in (rows.X, rows.Z, rows.W, rows.offset[:, None], *rows.designs) for column in part.T
        )
        distances = (remoteness(column, rows.weights) for column in columns)
        return self.with_rows(typical=typical_shares(distances, np.ones(self.num_rows, rows.weights.dtype)))

    def valid_rows(self) -> Array:
        """What the constructor could not check of traced values."""
        valid = valid_codes(self.y, self.num_levels) & (self.weights >= 0)
        if self.rows.highest is not None:
            valid &= valid_codes(self.rows.highest, self.num_levels) & (self.rows.highest >= self.y)
        for codes, factor in zip(self.rows.codes, self.factors, strict=True):
            valid &= valid_codes(codes, factor.size)
        return valid

    def level_counts(self, exact: bool = False) -> Array:
        """The units at each level. Those of a range are spread evenly over it, or with `exact` left out."""
        weights = self.weights if self.rows.copies is None else self.weights * self.rows.copies
        counts: Array = (exact_counts if exact else spread_counts)(self.y, self.rows.highest, weights, self.num_levels)
        return counts

    def by_unit(self, refuse: Callable[[str], Exception]) -> "Problem":
        """With each row repeated as often as its weight says. `refuse` words the error if that cannot be."""
        if not self.weighted:
            return self
        if not is_concrete(self.weights):
            raise refuse("needs one row per unit, which traced weights cannot give")
        weights = np.asarray(self.weights)
        if not are_whole(weights):
            raise refuse("needs one row per unit, so the weights must be whole numbers")
        if weights.sum() > MAX_UNITS:
            raise refuse(f"needs one row per unit, and {weights.sum():,.0f} is over {MAX_UNITS:,}")
        index = np.repeat(np.arange(len(weights)), weights.astype(int))
        rows = jax.tree.map(lambda a: a[index], self.rows)
        return evolve(self, rows=rows._replace(weights=np.ones(len(index), weights.dtype)), weighted=False)

    def sharded(self, shard: str | Mesh | None) -> "Problem":
        """This problem, spread over several devices.

        Args:
            shard: "chains" or "rows", to spread those over all devices; or a mesh with axes of those names.

        Returns:
            A problem for which `mle`, `gibbs` and `nuts` use those devices.
        """
        return evolve(self, mesh=as_mesh(shard))

    def padded(self) -> "Problem":
        """With rows of zero weight up to a standard size, so that similar data shares compiled code; on its devices."""
        devices, known = devices_along(self.mesh, "rows"), is_concrete(self.rows)
        size = -(-(padded_size(self.num_rows) if known else self.num_rows) // devices) * devices
        rows = distribute(self.mesh, "rows", pad_rows(self.rows, size))
        return evolve(self, rows=rows, weighted=self.weighted or known or size > self.num_rows)


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a core.Problem, such as model.problem, not {type(problem).__name__}.")
    if problem.y.ndim != 1:
        raise InputError("This Problem holds a batch of data sets; take one at a time with jax.vmap.")


def for_sampling(problem: Problem) -> Problem:
    """Checked, and with its typical rows."""
    check_problem(problem)
    if is_concrete(problem.weights) and not problem.prior_only:
        _check_sampled_units(to_host(problem.weights))
    return problem.with_typical_rows()


def _check_sampled_units(weights: np.ndarray) -> None:
    if (units := weights.sum()) > (most := MAX_SAMPLED_UNITS.get(weights.dtype.name, 0)):
        remedy = "Weights are counts; sampling weights need jo.Survey. With so many units, mle gives the same answer."
        if units <= MAX_SAMPLED_UNITS["float64"]:
            remedy = "Use double precision, under jax.enable_x64(True)."
        raise InputError(
            f"The weights add up to {units:.3g} units, and a sampler's limit in {weights.dtype} is {most:.0e}. {remedy}"
        )


def _rows_of_z(rows: Rows, given: Any) -> Array | None:
    """Padded with copies, so that similar data shares compiled code."""
    values, p, q = as_array(given), rows.X.shape[1], rows.num_nonparallel
    if values.ndim != 2 or values.shape[1] != p + q or values.dtype.kind not in "biuf":
        raise InputError(f"ordered_at needs the {p + q} columns of X and nonparallel, but has shape {values.shape}.")
    if is_concrete(values) and not np.isfinite(values).all():
        raise InputError("ordered_at has values that are NaN or infinite.")
    if not len(values):
        return None
    columns = np.array([*range(p, p + q), *(rows.patterns.sources if rows.patterns else ())], int)
    padded: Array = values[np.arange(padded_size(len(values))) % len(values)][:, columns]
    return padded.astype(rows.Z.dtype)


def _check_contrasts(contrasts: Sequence[Contrast], has_prior: np.ndarray) -> None:
    sides = [side for contrast in contrasts for side in (contrast.first, contrast.second)]
    if any(isinstance(side, Mapping) or side.shape != has_prior.shape for side in sides):
        raise InputError(
            f"A Problem's Contrast takes two vectors, of its {has_prior.size} columns of X and nonparallel."
        )
    if not is_concrete(sides):
        return
    matrix = np.array([np.subtract(each.first, each.second, dtype=float) for each in contrasts])[:, ~has_prior]
    sizes = np.maximum(np.abs(np.array(sides, float)[:, ~has_prior]).max(0), np.finfo(float).tiny)
    if not matrix.size or np.linalg.matrix_rank(matrix / sizes, 1e-10) < len(matrix):
        raise InputError(
            "Each Contrast must say something new, but one compares settings with the same eta, or follows from the "
            "other contrasts and from coefficients that have their own priors. Leave it out."
        )


def _structure(factors: tuple[Factor, ...], nesting: Nesting) -> dict[str, Any]:
    inner, solver = inner_factors(factors, nesting), solver_for(factors, nesting)
    return {"factors": factors, "nesting": nesting, "inner": inner, "solver": solver}


def _factor(groups: Groups, rows: Rows, f: int) -> Factor:
    design, scale_design = rows.designs[f], rows.scale_design
    blocks = tuple(groups.blocks or design.shape[1:])
    if sum(blocks) != design.shape[1] or min(blocks) < 1:
        raise InputError(f"A factor's blocks, {blocks}, must add up to the {design.shape[1]} columns of its design.")
    blocks += () if scale_design is None else scale_design.shape[1:]
    intercept = is_concrete(design) and bool((np.asarray(design)[:, 0] == 1).all())
    return Factor(int(groups.num_groups), blocks, intercept, are_large(rows.codes[f], rows.weights, sum(blocks)))
