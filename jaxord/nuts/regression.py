"""A `Problem` as a NumPyro model, with the priors of the Gibbs samplers."""

import functools
from collections.abc import Callable

import numpyro
from numpyro.distributions import Normal

from jaxord.core.derivatives import sampling_likelihood
from jaxord.core.posterior import Gaussian, Posterior, approximate
from jaxord.core.problem import Problem


def model(problem: Problem) -> Callable[[], None]:
    """A model that takes no arguments, with sites "thresholds", "coef" and "nonparallel".

    Those are functions of one sampled site, "white", in which the posterior is close to standard
    normal. NumPyro's default starting points and mass matrix are therefore already good.
    """
    return functools.partial(whitened_model, *approximate(problem))


def whitened_model(posterior: Posterior, gaussian: Gaussian) -> None:
    # The mask leaves the density to the factors; the normal only serves to draw starting points.
    white = numpyro.sample("white", Normal().expand(gaussian.center.shape).to_event(1).mask(False))
    log_prior, standard = posterior.log_prior(gaussian.color(white))
    numpyro.factor("prior", log_prior)
    numpyro.factor("y", sampling_likelihood(posterior.problem, standard, 1))
    for name, value in posterior.basis.to_user(standard)._asdict().items():
        if value.size:
            numpyro.deterministic(name, value)
