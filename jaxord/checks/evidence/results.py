"""The marginal likelihood from a sampler's draws, and the Bayes factor of two."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxord.checks.evidence.posterior_mass import posterior_mass
from jaxord.checks.evidence.prior_mass import prior_mass
from jaxord.core.many_levels import require_few_levels
from jaxord.core.params import Params
from jaxord.core.priors import Flat
from jaxord.core.problem import Problem, check_problem
from jaxord.errors import InputError, warn
from jaxord.inference.prior_density import with_default_thresholds
from jaxord.report.display import Described, Description
from jaxord.runtime.blas import blas_for
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.seeds import host_generator
from jaxord.runtime.tracing import check_key, evolve, is_eager, to_host
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.propagation import flat_effects

_LEAST_DRAWS = 100
_LARGE_ERROR = 0.5


@dataclass(frozen=True, repr=False)
class MarginalLikelihood(Described):
    """The result of `Fit.marginal_likelihood`.

    Attributes:
        estimate: the natural log of the probability of the units' observed levels, averaged over the prior.
        se: its Monte Carlo error.
    """

    estimate: float
    se: float

    def _describe(self) -> Description:
        return Description("Marginal likelihood", {"log": _with_error(self.estimate, self.se)})


@dataclass(frozen=True, repr=False)
class BayesFactor(Described):
    """The result of `jo.bayes_factor`.

    Attributes:
        log: the natural log of the first model's marginal likelihood over the second's. Above 0 it favours the first.
        se: its Monte Carlo error.
        models: the two, in words.
    """

    log: float
    se: float
    models: tuple[str, str]

    def _describe(self) -> Description:
        odds = Decimal(abs(self.log)).exp()  # a float would overflow
        favoured = "first" if self.log > 0 else "second"
        verdict = f"{odds:.3g} to 1 for the {favoured}"
        if abs(self.log) < 2 * self.se:
            verdict += ", which is within the Monte Carlo error of even odds"
        facts = {"first": self.models[0], "second": self.models[1], "log": _with_error(self.log, self.se)}
        return Description("Bayes factor", facts | {"evidence": verdict})


def _with_error(value: float, se: float) -> str:
    digits = 3 if se < 0.02 else 2
    return f"{value:.{digits}f} (Monte Carlo error {se:.{digits}f})"


@in_double_precision
def marginal_likelihood(key: Array, problem: Problem, params: Params) -> MarginalLikelihood:
    """The array layer's form of `Fit.marginal_likelihood`. It decides its own effort, so it cannot be traced.

    Args:
        key: a JAX key.
        problem: the data and the model, with proper priors.
        params: draws of its posterior with leading axes (chains, draws), as `gibbs.run` and `nuts.run` return them.

    Returns:
        Its log, as `estimate`, with a Monte Carlo error.

    Example:
        >>> import jax
        >>> model = jo.Model("rating ~ temp + contact", jo.datasets.wine())
        >>> round(jo.marginal_likelihood(jax.random.key(1), model.problem, model.fit().params).estimate)
        -99
    """
    check_key(key)
    check_problem(problem)
    if not is_eager(key, problem, params):
        raise InputError("marginal_likelihood looks at its own results as it goes, so call it outside jit and vmap.")
    if not isinstance(params, Params) or params.thresholds.ndim != 3 or len(params.effects) != len(problem.factors):
        raise InputError("params must be a sampler's draws with leading axes (chains, draws), and any random effects.")
    params = to_host(params)
    flat = np.asarray(params.flatten())
    if params.effects:
        effects = flat_effects(params.effects)
        if (every := -(-flat.shape[1] // effects.shape[1])) > 1 and _is_ambiguous(flat.shape[1], every):
            raise InputError("The random effects are thinned by an unknown step; thin the other parameters to match.")
        flat = np.concatenate([flat[:, ::every], effects], -1)
    if flat.shape[-1] != problem.num_params + problem.num_effects:
        raise InputError("These draws are not of this problem: they have another number of parameters.")
    return estimate(key, problem, flat.reshape(-1, flat.shape[-1]), math.prod(params.thresholds.shape[:2]))


def _is_ambiguous(draws: int, every: int) -> bool:
    """Whether a longer step would have kept as many."""
    return -(-draws // every) == -(-draws // (every + 1))


def estimate(key: Array, problem: Problem, flat: Floats, draws: int) -> MarginalLikelihood:
    """`flat` has the chains end to end, with their effects; `draws` counts them before the effects were thinned."""
    _check(problem, len(flat))
    problem = jax.tree.map(_in_double, to_host(evolve(problem, mesh=None)))
    # The default priors rest on the rows, so they are settled before any are added.
    problem = to_host(with_default_thresholds(problem.with_typical_rows())).padded()
    rng = host_generator(key, "marginal likelihood")
    with blas_for(problem.num_params):
        prior = prior_mass(rng, problem)
        posterior = posterior_mass(rng, problem, _in_double(flat), draws)
    result = MarginalLikelihood(posterior.estimate - prior.estimate, math.hypot(posterior.se, prior.se))
    if result.se > _LARGE_ERROR:
        warn(f"The log marginal likelihood has a Monte Carlo error of {result.se:.2f}. Fit with more `draws`.")
    return result


def _check(problem: Problem, draws: int) -> None:
    require_few_levels(problem, "A marginal likelihood")
    if problem.prior_only:
        raise InputError("A marginal likelihood needs the problem itself, not its prior().")
    priors = jax.tree.leaves(problem.priors, is_leaf=lambda node: isinstance(node, Flat))
    if any(isinstance(prior, Flat) for prior in priors):
        raise InputError(
            "A marginal likelihood needs proper priors: under Flat() its value is arbitrary. Leave that prior to its "
            "default, or state one that you believe. LOO compares models under any prior."
        )
    if draws < _LEAST_DRAWS:
        raise InputError(f"A marginal likelihood needs at least {_LEAST_DRAWS} draws, and this fit has {draws}.")


def _in_double(values: Any) -> Any:
    return np.asarray(values, float) if values.dtype.kind == "f" else values
