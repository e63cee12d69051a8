"""The logs of the integrals that are known in closed form, of densities as `core/priors.py` leaves them."""

from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, log_ndtr, stdtr

from jaxord.core.covariance import lkj_shapes
from jaxord.core.priors import Dirichlet, HalfNormal, NestedDirichlet, StudentT
from jaxord.core.problem import Problem
from jaxord.inference.prior_density import default_sd_scales, lkj_eta

LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)


def student_mass(df: Any) -> Any:
    """For a scale of 1."""
    return np.log(df) / 2 + betaln(0.5, df / 2)


def dirichlet_mass(prior: Dirichlet, levels: int) -> float:
    """Over flexible thresholds."""
    concentration = np.broadcast_to(prior.concentration, levels)
    mass = gammaln(concentration).sum() - gammaln(concentration.sum()) + (levels - 1) * np.log(prior.scale)
    if isinstance(prior, NestedDirichlet) and (pooled := np.asarray(prior.pooled)).any():
        # The pooled levels' share has a beta distribution, whose first shape is replaced by `total`.
        others = concentration[~pooled].sum()
        mass += betaln(prior.total, others) - betaln(concentration[pooled].sum(), others)
    return float(mass)


def random_mass(problem: Problem) -> float:
    """Over the SDs, the correlations and the standard normal effects."""
    prior = problem.priors.sd or HalfNormal(default_sd_scales(problem))
    centre = getattr(prior, "mean", 0.0) / prior.sd
    if isinstance(prior, StudentT):
        positive_part = student_mass(prior.df) + np.log(stdtr(prior.df, centre))
    else:
        positive_part = LOG_ROOT_TWO_PI + log_ndtr(centre)
    sds = np.broadcast_to(np.log(prior.sd) + positive_part, problem.num_sds).sum()

    # A partial correlation's Fisher z has the density (2 cosh z) ** (-2 shape).
    shapes = np.concatenate([[], *(lkj_shapes(factor, np.float64(lkj_eta(problem))) for factor in problem.factors)])
    correlations = (betaln(0.5, shapes) - shapes * np.log(4)).sum()
    return float(sds + correlations + problem.num_effects * LOG_ROOT_TWO_PI)
