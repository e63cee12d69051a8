"""A `Problem` as a NumPyro model, with the priors of the Gibbs samplers."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpyro

from jaxord.core.likelihood import predictors, row_log_probs
from jaxord.core.many_levels import require_few_levels
from jaxord.core.problem import Problem, for_sampling
from jaxord.inference.mixed.warp import approximate_any
from jaxord.nuts.distribution import Ordinal
from jaxord.nuts.prior import WhitenedPrior
from jaxord.nuts.whitened import Whitened


def model(problem: Problem) -> Callable[..., None]:
    """A whole problem as a NumPyro model, with the priors of the Gibbs samplers.

    Its sites are:

    - "white": all the parameters, drawn from their prior. In its coordinates the posterior is close to standard
      normal, so NumPyro's default starting points and mass matrix are already good.
    - the fields of `Params`, with "effects_0", ... per factor: functions of "white", in the user's units.
    - "y": one level for each row, whose log-probability counts as often as the row's weight says. Observed ranges
      make it a factor.

    Args:
        problem: the data and the model.

    Returns:
        A function that needs no arguments. With `observed=False` it draws the responses too.
    """
    problem = for_sampling(problem)
    require_few_levels(problem, "nuts", "Use gibbs or mle.")
    posterior, gaussian, _ = approximate_any(problem)
    return functools.partial(_model, WhitenedPrior(Whitened(posterior, gaussian), problem))


def _model(prior: WhitenedPrior, observed: bool = True) -> None:
    problem = prior.target.posterior.problem
    _, standard, user = prior.evaluate(numpyro.sample("white", prior))
    sites = user._asdict()
    sites |= {f"effects_{f}": values for f, values in enumerate(sites.pop("effects"))}
    for name, value in sites.items():
        if value is not None and value.size:
            numpyro.deterministic(name, value)

    eta, cuts, scale = predictors(problem.rows, standard)
    outcome, counts = Ordinal(eta, cuts, problem.family, problem.link, scale, validate_args=False), problem.weights > 0
    with numpyro.plate("rows", problem.num_rows), numpyro.handlers.scale(scale=jnp.where(counts, problem.weights, 1)):
        if observed and problem.rows.highest is not None:
            numpyro.factor("y", jnp.where(counts, row_log_probs(problem, standard), 0))
        else:
            numpyro.sample("y", outcome.mask(counts), obs=problem.y if observed else None)
