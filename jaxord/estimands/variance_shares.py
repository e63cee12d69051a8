"""Shares of the latent variable's variance: those of the groups, and those that the model explains.

The variance has three parts, each averaged over the rows: the predictors', the random effects' and the noise's
(McKelvey and Zavoina, 1975; Nakagawa and Schielzeth, 2013; for random slopes, Johnson, 2014).
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.tree_util import Partial

from jaxord.core.covariance import covariances
from jaxord.core.likelihood import effects_by_cut, row_scales
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.errors import InputError
from jaxord.estimands.estimate import Estimate, labelled
from jaxord.frames import ModelFrame
from jaxord.frames.merging import merge_rows
from jaxord.runtime.tracing import namespace
from jaxord.uncertainty.blocks import Floats, take_rows
from jaxord.uncertainty.propagation import Uncertainty
from jaxord.uncertainty.rowwise import row_total

_NOISE_VARIANCES = {"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6, "loglog": math.pi**2 / 6}


def icc(frame: ModelFrame, parameters: Uncertainty) -> Estimate:
    if not frame.groupings:
        raise InputError(
            "This model has no random effects, so no intraclass correlation; add a term such as (1 | site)."
        )
    _, random, noise = _variances(frame, parameters)
    labels = [each.name for each in frame.groupings] + ["(all factors)"] * (len(frame.groupings) > 1)
    shares = parameters.apply(_group_shares, random, noise)[: len(labels)]
    about = {"caption": "Intraclass correlation on the latent scale, given the predictors", "null": None}
    return Estimate(
        parameters, shares, pd.Index(labels, name="factor"), "logit", "intraclass correlation", about, edges=True
    )


def r2(frame: ModelFrame, parameters: Uncertainty) -> Estimate:
    kinds = [("marginal",), ("conditional",)][: 1 + bool(frame.groupings)]
    index = labelled(kinds, ["kind"], pd.Index(frame.cutpoints, name="cutpoint") if frame.varies.any() else None)
    shares = parameters.apply(_explained_shares, *_variances(frame, parameters))[: len(index)]
    caption = "Share of the latent variance that the predictors explain"
    about = {"caption": caption + ", alone and with the random effects" * bool(frame.groupings), "null": None}
    return Estimate(parameters, shares, index, "logit", "latent R-squared", about)


def _group_shares(random: Array, noise: Array) -> Any:
    total = random.sum(-1, keepdims=True)
    return namespace(random).concatenate([random, total], -1) / (total + noise)


def _explained_shares(fixed: Array, random: Array, noise: Array) -> Any:
    explained = fixed + random.sum(-1, keepdims=True)
    total = explained + noise
    return namespace(fixed).concatenate([fixed / total, explained / total], -1)


def _variances(frame: ModelFrame, parameters: Uncertainty) -> tuple[Floats, Floats, Floats]:
    """The predictors' (at each cutpoint, if some are nonparallel), each factor's, and the noise's."""
    problem, rows = frame.problem, frame.problem.rows
    if problem.family == "adjacent" or problem.link not in _NOISE_VARIANCES:
        cause = (
            "An adjacent-category model has no latent variable"
            if problem.family == "adjacent"
            else "Cauchy noise has no variance"
        )
        raise InputError(f"{cause}, so there is no latent variance to share out.")
    weights = np.asarray(problem.weights) / problem.weights.sum()
    columns = np.column_stack([rows.offset, rows.X, rows.Z])
    moments = [_moments(each, weights) for each in (columns - weights @ columns, *rows.designs)]
    one_row = take_rows(frame.at(frame.data.iloc[:1]), slice(1), 1)
    parts = parameters.propagate(Partial(_from_moments, moments), one_row)
    fixed, random = np.split(parts, [len(parts) - len(frame.groupings)])
    if problem.num_scales:
        distinct = merge_rows(frame.at(frame.data, frame.row_weights / frame.row_weights.sum()))[0]
    else:
        distinct = one_row
    return fixed, random, _NOISE_VARIANCES[problem.link] * row_total(parameters, _squared_scales, distinct)


def _moments(columns: Any, weights: Floats) -> Floats:
    return np.asarray(columns.T * weights @ columns)


def _from_moments(moments: list[Array], problem: Problem, params: Params) -> Array:
    parallel = jnp.append(1, params.coef)[:, None]
    slopes = parallel
    if problem.rows.Z.shape[1]:
        slopes = jnp.vstack([jnp.tile(parallel, problem.num_levels - 1), effects_by_cut(problem.rows, params)])
    fixed = (moments[0] @ slopes * slopes).sum(0)
    if params.sd is None or params.corr is None:
        return fixed
    random = zip(covariances(problem.factors, params.sd, params.corr), moments[1:], strict=True)
    return jnp.append(fixed, jnp.stack([(cov * squares).sum() for cov, squares in random]))


def _squared_scales(problem: Problem, params: Params) -> Array:
    return jnp.broadcast_to(jnp.square(row_scales(problem.rows, params)), problem.num_rows)[:, None]
