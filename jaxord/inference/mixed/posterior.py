"""The posterior of a mixed model, in coordinates where effects and parameters are nearly independent.

A position is the fixed part's position, then transformed SDs and correlations. Each effect is
u = mean(position) + cov_root(position) @ e, by the `Guide`, so e is close to standard normal.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.covariance import (
    Effects,
    Roots,
    apply,
    covariances,
    free_from_roots,
    log_lkj,
    roots_from_free,
    with_effects,
)
from jaxord.core.groups import split
from jaxord.core.likelihood import row_log_probs
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.inference.basis import Basis
from jaxord.inference.derivatives import Expansion
from jaxord.inference.mixed.by_group import log_det, no_effects, squared_norm
from jaxord.inference.mixed.guide import Guide
from jaxord.inference.mixed.hessian import Memory, first_memory
from jaxord.inference.mixed.marginal import expand_marginal
from jaxord.inference.mixed.modes import find_modes
from jaxord.inference.mixed.quadrature import is_rough, nodes_for_a_start
from jaxord.inference.posterior import Gaussian, Peaks, Posterior, approximate_by
from jaxord.inference.prior_density import lkj_eta, log_sd_prior
from jaxord.runtime.compilation import compiled

_MANY_GROUPS = 50


class Point(NamedTuple):
    """What a sampler keeps of a position, beside its density."""

    params: Params
    """In the user's units."""
    u: Effects
    log_probs: Array
    """Of each row, for one unit."""
    mode: Array | None = None
    """Which of several it belongs to, if the posterior is warped."""


class MixedPosterior(NamedTuple):
    fixed: Posterior
    guide: Guide
    sd_scales: Array | None = None
    """With these, an SD is its own scale times the softplus of its coordinate, and otherwise the exponential.

    Given many groups an SD is close to normal, and its log has a long left tail in which proposals would stick.
    """

    @property
    def problem(self) -> Problem:
        return self.fixed.problem

    def population(self, position: Array) -> tuple[Array, Params, Roots]:
        """The log prior with its Jacobian, the standard fixed parameters, and the roots."""
        problem, fixed = self.problem, self.problem.free_layout.num_fixed
        log_prior, params = self.fixed.log_prior(position[:fixed])
        free, log_jacobian = self._with_log_sds(position[fixed:])
        log_prior += log_jacobian + _log_covariance_prior(problem, self.fixed.basis, params, free)
        return log_prior, params, roots_from_free(problem.factors, free)

    def roots(self, rest: Array) -> Roots:
        """From the part of a position that follows the fixed parameters."""
        return roots_from_free(self.problem.factors, self._with_log_sds(rest)[0])

    def _with_log_sds(self, rest: Array) -> tuple[Array, Array | float]:
        if self.sd_scales is None:
            return rest, 0.0
        own = rest[: len(self.sd_scales)]
        log_softplus = jnp.where(own < -40, own, jnp.log(jax.nn.softplus(jnp.maximum(own, -40))))
        log_sd = jnp.log(self.sd_scales) + log_softplus
        return rest.at[: len(own)].set(log_sd), (jax.nn.log_sigmoid(own) - log_softplus).sum()

    def from_log_sds(self, free: Array) -> Array:
        """The position of a vector that has the SDs' logs in their places."""
        if self.sd_scales is None:
            return free
        start = self.problem.free_layout.num_fixed
        sds = slice(start, start + len(self.sd_scales))
        ratio = jnp.exp(free[sds]) / self.sd_scales
        return free.at[sds].set(ratio + jnp.log(-jnp.expm1(-ratio)))

    def locate(self, user: Params) -> tuple[Array, Effects]:
        """The position and e of parameters in the user's units. Without effects, e is zero."""
        problem, basis = self.problem, self.fixed.basis
        assert user.sd is not None and user.corr is not None
        params = basis.to_standard(user)
        back = [jnp.linalg.inv(matrix) for matrix in basis.effect_maps(problem, params)]
        pairs = zip(back, covariances(problem.factors, user.sd, user.corr), strict=True)
        roots = tuple(jnp.linalg.cholesky(matrix @ cov @ matrix.T) for matrix, cov in pairs)
        position = self.from_log_sds(jnp.append(self.fixed.position_of(user), free_from_roots(problem.factors, roots)))
        if not user.effects:
            return position, no_effects(problem)
        u = tuple(
            apply(jnp.linalg.solve(root, matrix), part)
            for root, matrix, part in zip(roots, back, user.effects, strict=True)
        )
        return position, _deviations(self._conditionals(params, roots), u)

    def _conditionals(self, params: Params, roots: Roots) -> list[tuple[Array, Array, Array]]:
        guide = self.guide
        return [guide.conditional(f, root, guide.score(guide.score_jointly[f], params)) for f, root in enumerate(roots)]

    def deviations(self, position: Array, u: Effects) -> Effects:
        """The e that gives u."""
        return _deviations(self._conditionals(*self.population(position)[1:]), u)

    def log_prior(self, position: Array, e: Effects) -> tuple[Array, Params, Params]:
        """Of the position and e; then the parameters and effects, in standard units and in the user's."""
        return self._before_data(position, e)[:3]

    def _before_data(self, position: Array, e: Effects) -> tuple[Array, Params, Params, Effects]:
        log_prior, params, roots = self.population(position)
        conditionals = self._conditionals(params, roots)
        u = tuple(mean + apply(cov_root, part) for (mean, cov_root, _), part in zip(conditionals, e, strict=True))
        params = with_effects(params, roots, u)
        user = self.fixed.basis.mixed_to_user(self.problem, params, roots)
        return _with_effects_prior(log_prior, conditionals, u), params, user, u

    def evaluate(self, position: Array, e: Effects) -> tuple[Array, Point]:
        """The joint log density of the position and e."""
        log_prior, params, user, u = self._before_data(position, e)
        point = Point(user, u, row_log_probs(self.problem, params))
        return self._with_data(log_prior, point), point

    def reweigh(self, position: Array, point: Point) -> tuple[Array, Effects]:
        """After u has moved: the log density and e, with no pass over the rows."""
        log_prior, params, roots = self.population(position)
        conditionals = self._conditionals(params, roots)
        log_prior = _with_effects_prior(log_prior, conditionals, point.u)
        return self._with_data(log_prior, point), _deviations(conditionals, point.u)

    def _with_data(self, log_prior: Array, point: Point) -> Array:
        return jnp.where(log_prior == -jnp.inf, -jnp.inf, log_prior + point.log_probs @ self.problem.weights)


class GivenEffects(NamedTuple):
    """The density of the position with e held still, for the steps that a fixed-effects model uses."""

    posterior: MixedPosterior
    e: Effects

    @property
    def problem(self) -> Problem:
        return self.posterior.problem

    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Point]:
        return self.posterior.evaluate(position, self.e)


def _with_effects_prior(log_prior: Array, conditionals: list[tuple[Array, Array, Array]], u: Effects) -> Array:
    log_jacobian = sum(log_det(cov_root).sum() for _, cov_root, _ in conditionals)
    return jnp.where(log_prior == -jnp.inf, -jnp.inf, log_prior - squared_norm(u) / 2 + log_jacobian)


def _deviations(conditionals: list[tuple[Array, Array, Array]], u: Effects) -> Effects:
    return tuple(apply(inverse, part - mean) for (mean, _, inverse), part in zip(conditionals, u, strict=True))


def _log_covariance_prior(problem: Problem, basis: Basis, params: Params, free: Array) -> Array:
    log_sd = free[: problem.num_sds]
    eta = lkj_eta(problem)
    return log_sd_prior(problem, basis, params, jnp.exp(log_sd)) + log_sd.sum() + log_lkj(problem.factors, free, eta)


def has_few_groups(problem: Problem) -> bool:
    return min(factor.size for factor in problem.factors) < _MANY_GROUPS


def approximate_prior(problem: Problem) -> tuple[Callable[[Array], Array], Posterior, Gaussian]:
    """The log prior of a position, with no effects and no pass over the rows; its fixed part; and its normal."""

    def no_data(_: Problem, free: Array) -> Expansion:
        return Expansion(0 * free[0], 0 * free, jnp.zeros((free.size,) * 2, free.dtype))

    def log_covariance_prior(standard: Problem, basis: Basis, params: Params, free: Array) -> Array | float:
        return _log_covariance_prior(standard, basis, params, free) if problem.factors else 0.0

    fixed, gaussian, _ = approximate_by(problem, no_data, False, log_covariance_prior)

    def log_prior(position: Array) -> Array:
        own, rest = split(position, [problem.free_layout.num_fixed, position.size])
        log_fixed, params = fixed.log_prior(own)
        return log_fixed + log_covariance_prior(fixed.problem, fixed.basis, params, rest)

    return log_prior, fixed, gaussian


@compiled("search")
def approximate_mixed(problem: Problem, search: bool) -> tuple[MixedPosterior, Gaussian, Peaks | None, Guide | None]:
    """The posterior, and a normal for its position from the mode of the marginal; with `search`, each mode's guide."""
    to_roots = functools.partial(roots_from_free, problem.factors)
    nodes = nodes_for_a_start(problem)

    def expand(standard: Problem, flat: Array, memory: Memory | None = None) -> Expansion:
        return expand_marginal(standard, flat, to_roots, nodes, memory=memory)

    rough, memory = is_rough(problem, nodes), first_memory(problem, nodes)
    fixed, gaussian, peaks = approximate_by(problem, expand, search, _log_covariance_prior, rough, memory)

    def guide_at(center: Array) -> Guide:
        params, roots = fixed.standard_params(center), to_roots(problem.unpack(center)[1])
        return Guide.at(fixed.problem, params, roots, find_modes(fixed.problem, params, roots, no_effects(problem)))

    guides = None if peaks is None else jax.lax.map(guide_at, peaks.normals.center)
    posterior = MixedPosterior(
        fixed, guide_at(gaussian.center) if guides is None else jax.tree.map(lambda a: a[0], guides)
    )
    if has_few_groups(problem):
        return posterior, gaussian, peaks, guides

    # The softplus turns from exponential to linear at its scale, which is set to the SD's own posterior error.
    log_sd, log_error = (
        problem.unpack(part)[1][: problem.num_sds] for part in (gaussian.center, jnp.linalg.norm(gaussian.root, axis=1))
    )
    posterior = posterior._replace(sd_scales=jnp.exp(log_sd) * jnp.minimum(log_error, 1))

    def with_softplus(normal: Gaussian) -> Gaussian:
        center, slopes = jax.jvp(posterior.from_log_sds, (normal.center,), (jnp.ones_like(normal.center),))
        return Gaussian(center, slopes[:, None] * normal.root, normal.inverse_root / slopes)

    peaks = None if peaks is None else peaks._replace(normals=jax.vmap(with_softplus)(peaks.normals))
    return posterior, with_softplus(gaussian), peaks, guides
