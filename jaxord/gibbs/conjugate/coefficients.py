"""The conjugate step: given the latent values, a probit model is a linear regression.

Each latent value keeps its place relative to its threshold. A sequential model's thresholds are
then the intercepts of its stages, and a cumulative model's move together as one intercept.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import block_diag, solve_triangular

from jaxord.core.likelihood import linear_predictor
from jaxord.core.params import Params, with_fixed
from jaxord.core.problem import Problem
from jaxord.distributions.families import RowDerivatives
from jaxord.gibbs.state import Info, metropolis
from jaxord.inference.derivatives import assemble_gradient, assemble_hessian

LogPriorParts = Callable[[Params], tuple[Array, Array]]


class Regression(NamedTuple):
    """What stays the same from step to step, because the latent noise has a known variance."""

    moves: Array
    """From the regression's coefficients to the flat parameters."""
    root: Array
    """A square root of the coefficients' conditional covariance."""


def units_at_risk(problem: Problem) -> Array:
    """(rows, latent values): which ones the response bears on. In a sequential model, they are the stages reached."""
    if problem.ordered:
        return problem.weights[:, None]
    # A range that is open above says nothing of the stages within it.
    stages, highest = jnp.arange(problem.num_levels - 1), problem.rows.upper
    last = jnp.where(highest < len(stages), highest, problem.y - 1)
    return (stages <= last[:, None]) * problem.weights[:, None]


def gram_matrix(problem: Problem) -> Array:
    at_risk = units_at_risk(problem)
    gram = assemble_hessian(problem.rows, RowDerivatives(None, at_risk, at_risk, None), at_risk.shape[1])
    return problem.narrow(problem.narrow(gram).T)


def prepare_regression(problem: Problem, gram: Array, log_prior: LogPriorParts, anywhere: Params) -> Regression:
    moves = problem.narrow(jnp.eye(problem.num_fixed, dtype=gram.dtype))
    if problem.family == "cumulative":
        moves = block_diag(jnp.ones_like(anywhere.thresholds)[:, None], jnp.eye(problem.num_slopes, dtype=moves.dtype))
    prior = -jax.hessian(lambda flat: log_prior(problem.unflatten(flat))[0])(anywhere.flatten())
    factor = jnp.linalg.cholesky(gram + moves.T @ prior @ moves)
    return Regression(moves, solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True).T)


def coefficient_step(
    key: Array, problem: Problem, log_prior: LogPriorParts, regression: Regression, latent: Array, params: Params
) -> tuple[Params, Info]:
    """Draws from the conditional under the prior's normal part, and accepts by the ratio of the rest."""
    at_risk, (moves, root) = units_at_risk(problem), regression
    residuals = (latent - linear_predictor(problem.rows, params)[:, None]) * at_risk
    from_data = assemble_gradient(problem.rows, None, -residuals, at_risk.shape[1]).flatten()
    fixed = params.fixed
    from_prior, other = jax.grad(log_prior, has_aux=True)(fixed)
    gradient = problem.narrow(from_data) + from_prior.flatten() @ moves

    noise = jax.random.normal(key, (len(root) + 1,), root.dtype)
    proposed = with_fixed(params, problem.unflatten(fixed.flatten() + moves @ (root @ (gradient @ root + noise[1:]))))
    log_ratio = log_prior(proposed)[1] - other
    return metropolis(jax.scipy.special.ndtr(noise[0]), log_ratio, proposed, params), Info.of(log_ratio)
