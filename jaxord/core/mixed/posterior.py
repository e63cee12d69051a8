"""The posterior of a mixed model, in coordinates where effects and parameters are nearly independent.

A position is the fixed part's position, then transformed SDs and correlations. Each effect is
u = mean(position) + spread(position) @ e, by the `Guide`, so e is close to standard normal.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.basis import Basis
from jaxord.core.compilation import compiled, sized_for
from jaxord.core.derivatives import Expansion
from jaxord.core.likelihood import newton_cost, row_log_probs
from jaxord.core.mixed.covariance import Roots, covariances, free_from_roots, log_lkj, roots_from_free
from jaxord.core.mixed.guide import Guide
from jaxord.core.mixed.marginal import default_nodes, expand_marginal
from jaxord.core.mixed.modes import Effects, apply, find_modes, log_det, no_effects, squared_norm, with_effects
from jaxord.core.params import Params
from jaxord.core.posterior import Gaussian, Posterior, approximate, approximate_by
from jaxord.core.prior_density import log_sd_prior
from jaxord.core.problem import Problem

_MANY_GROUPS, _VERY_MANY_GROUPS = 50, 20_000


class Point(NamedTuple):
    """What a sampler keeps of a position, beside its density."""

    params: Params
    """In the user's units."""
    u: Effects
    log_probs: Array
    """Of each row, for one unit."""


class MixedPosterior(NamedTuple):
    fixed: Posterior
    guide: Guide
    knees: Array | None = None
    """With these, an SD is its knee times the softplus of its coordinate, and otherwise the exponential.

    Given many groups an SD is close to normal, and its log has a long left tail in which proposals would stick.
    """

    @property
    def problem(self) -> Problem:
        return self.fixed.problem

    def population(self, position: Array) -> tuple[Array, Params, Roots]:
        """The log prior with its Jacobian, the standard fixed parameters, and the roots."""
        problem, fixed = self.problem, self.problem.num_fixed - self.problem.num_tied
        log_prior, params = self.fixed.log_prior(position[:fixed])
        free, log_jacobian = self._with_log_sds(position[fixed:])
        log_prior += log_jacobian + _log_covariance_prior(problem, self.fixed.basis, params, free)
        return log_prior, params, roots_from_free(problem.factors, free)

    def _with_log_sds(self, rest: Array) -> tuple[Array, Array | float]:
        if self.knees is None:
            return rest, 0.0
        own = rest[: len(self.knees)]
        log_softplus = jnp.where(own < -40, own, jnp.log(jax.nn.softplus(jnp.maximum(own, -40))))
        log_sd = jnp.log(self.knees) + log_softplus
        return rest.at[: len(own)].set(log_sd), (jax.nn.log_sigmoid(own) - log_softplus).sum()

    def from_log_sds(self, free: Array) -> Array:
        """The position of a vector that has the SDs' logs in their places."""
        if self.knees is None:
            return free
        start = self.problem.num_fixed - self.problem.num_tied
        sds = slice(start, start + len(self.knees))
        ratio = jnp.exp(free[sds]) / self.knees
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
        return [guide.conditional(f, root, guide.pull(guide.pull_jointly[f], params)) for f, root in enumerate(roots)]

    def evaluate(self, position: Array, e: Effects) -> tuple[Array, Point]:
        """The joint log density of the position and e."""
        log_prior, params, roots = self.population(position)
        conditionals = self._conditionals(params, roots)
        u = tuple(mean + apply(spread, part) for (mean, spread, _), part in zip(conditionals, e, strict=True))
        params = with_effects(params, roots, u)
        point = Point(
            self.fixed.basis.mixed_to_user(self.problem, params, roots), u, row_log_probs(self.problem, params)
        )
        return self._total(log_prior, conditionals, point), point

    def reweigh(self, position: Array, point: Point) -> tuple[Array, Effects]:
        """After u has moved: the log density and e, with no pass over the rows."""
        log_prior, params, roots = self.population(position)
        conditionals = self._conditionals(params, roots)
        return self._total(log_prior, conditionals, point), _deviations(conditionals, point.u)

    def _total(self, log_prior: Array, conditionals: list[tuple[Array, Array, Array]], point: Point) -> Array:
        log_jacobian = sum(log_det(spread).sum() for _, spread, _ in conditionals)
        total = log_prior + point.log_probs @ self.problem.weights - squared_norm(point.u) / 2 + log_jacobian
        return jnp.where(log_prior == -jnp.inf, -jnp.inf, total)


class GivenEffects(NamedTuple):
    """The density of the position with e held still, for the steps that a fixed-effects model uses."""

    posterior: MixedPosterior
    e: Effects

    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Point]:
        return self.posterior.evaluate(position, self.e)


def _deviations(conditionals: list[tuple[Array, Array, Array]], u: Effects) -> Effects:
    return tuple(apply(inverse, part - mean) for (mean, _, inverse), part in zip(conditionals, u, strict=True))


def _log_covariance_prior(problem: Problem, basis: Basis, params: Params, free: Array) -> Array:
    log_sd = free[: problem.num_sds]
    eta = 2.0 if problem.priors.corr is None else problem.priors.corr.eta
    return log_sd_prior(problem, basis, params, jnp.exp(log_sd)) + log_sd.sum() + log_lkj(problem.factors, free, eta)


def has_few_groups(problem: Problem) -> bool:
    return min(factor.size for factor in problem.factors) < _MANY_GROUPS


def approximate_any(problem: Problem) -> tuple[Posterior | MixedPosterior, Gaussian]:
    with sized_for(newton_cost(problem)):
        return approximate_mixed(problem) if problem.factors else approximate(problem)


@compiled()
def approximate_mixed(problem: Problem) -> tuple[MixedPosterior, Gaussian]:
    """The posterior, and a normal for its position from the mode of the marginal."""
    to_roots = functools.partial(roots_from_free, problem.factors)
    # With very many groups, Laplace's bias is several standard errors, and few proposals would be accepted.
    nodes = min(default_nodes(problem), 5) if problem.factors[0].size > _VERY_MANY_GROUPS else 1

    def expand(standard: Problem, flat: Array) -> Expansion:
        return expand_marginal(standard, flat, to_roots, nodes)

    fixed, gaussian = approximate_by(problem, expand, _log_covariance_prior)
    params, roots = fixed.standard_params(gaussian.center), to_roots(problem.unpack(gaussian.center)[1])
    modes = find_modes(fixed.problem, params, roots, no_effects(fixed.problem))
    posterior = MixedPosterior(fixed, Guide.at(fixed.problem, params, roots, modes))
    if has_few_groups(problem):
        return posterior, gaussian

    # A knee is one posterior SD of the SD.
    log_sd, log_error = (
        problem.unpack(part)[1][: problem.num_sds] for part in (gaussian.center, jnp.linalg.norm(gaussian.root, axis=1))
    )
    posterior = posterior._replace(knees=jnp.exp(log_sd) * jnp.minimum(log_error, 1))
    center, slopes = jax.jvp(posterior.from_log_sds, (gaussian.center,), (jnp.ones_like(gaussian.center),))
    return posterior, Gaussian(center, slopes[:, None] * gaussian.root, gaussian.inverse_root / slopes)
