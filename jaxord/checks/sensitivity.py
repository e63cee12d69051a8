"""The log prior of each draw, by which ArviZ judges how much a prior matters (Kallioinen and others, 2024).

Raising a density to a power depends on what it is a density of. Here that is the parameters as they are reported. The
random effects' own normal distribution belongs to the model, and is left out.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.covariance import covariances
from jaxord.core.problem import Problem
from jaxord.inference.basis import standardize
from jaxord.inference.prior_density import lkj_eta, log_prior_parts, log_sd_prior, with_default_thresholds
from jaxord.runtime.compilation import compiled, sized_for
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.propagation import Draws


def log_priors(problem: Problem, draws: Draws) -> dict[str, Floats]:
    """(chains, draws) each, less constants: of the "fixed" parameters, and of any "sd" and "corr"."""
    flat = draws.flat[..., : problem.num_params]
    with sized_for(flat.size + problem.X.size):
        return {name: np.asarray(values) for name, values in _log_priors(problem, flat).items()}


@compiled()
def _log_priors(problem: Problem, flat: Any) -> dict[str, Array]:
    problem, basis = standardize(with_default_thresholds(problem), constant_first=True)

    def of_draw(draw: Array) -> dict[str, Array]:
        user = problem.unflatten(draw)
        standard = basis.to_standard(user)
        # From standard units to the user's, scale terms stretch every other fixed parameter.
        log_jacobian = (problem.free_layout.num_fixed - problem.num_scales) * basis.log_stretch(standard)
        parts = {"fixed": jnp.add(*log_prior_parts(problem, basis, standard)) - log_jacobian}
        if user.sd is None or user.corr is None:
            return parts

        # The default priors of the random terms are for standard ones.
        pairs = zip(basis.effect_maps(problem, standard), covariances(problem.factors, user.sd, user.corr), strict=True)
        matrices = [jnp.linalg.solve(to_user, jnp.linalg.solve(to_user, cov).T) for to_user, cov in pairs]
        variances = jnp.concatenate([jnp.diag(matrix) for matrix in matrices])
        stated = problem.priors.sd
        parts["sd"] = stated.log_density(user.sd) if stated else log_sd_prior(problem, basis, standard, variances**0.5)
        if user.corr.size:
            log_determinant = sum(jnp.linalg.slogdet(matrix)[1] for matrix in matrices) - jnp.log(variances).sum()
            parts["corr"] = (lkj_eta(problem) - 1) * log_determinant
        return parts

    return jax.vmap(jax.vmap(of_draw))(flat)
