"""Fits with a ridge, to any matrix, in programs that folds and grid points share.

A ridge is the same in every direction, so the predictors can be turned to their principal axes. Axes along which the
rows do not vary are left out of the fit: there the estimate is zero, and the posterior is the prior.
"""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxord import gibbs, mle
from jaxord.core.priors import Normal
from jaxord.core.problem import Problem
from jaxord.core.rows import padded_size
from jaxord.core.status import Status
from jaxord.distributions.ordinal import probs
from jaxord.errors import FitError, InputError
from jaxord.fitting.preparation import prepare
from jaxord.fitting.rooms import room_to_maximize
from jaxord.frames.validation.limits import check_design, check_parameters
from jaxord.runtime.blas import blas_for
from jaxord.runtime.compilation import compiled
from jaxord.runtime.seeds import as_key
from jaxord.runtime.tracing import to_host
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.diagnostics import check_run

_ROUNDING = 1e-11
_BLOCK_CELLS = 1 << 20


class Data(NamedTuple):
    X: Floats
    codes: Any
    """Every level has some."""
    weights: Floats
    family: str
    link: str
    alpha: float


class Coefficients(NamedTuple):
    """With a first axis of draws; an estimate is one."""

    thresholds: Floats
    coef: Floats


def estimate(data: Data) -> Coefficients:
    with blas_for(min(data.X.shape)):
        problem, center, axes = _on_principal_axes(data)
        prepared = prepare(problem, room_to_maximize(problem))
        solution = to_host(mle.fit(prepared.problem, penalized=data.alpha > 0))
    if not solution.converged:
        raise FitError(f"{Status(int(solution.status)).remedy} Here, raise alpha.")
    params: Any = prepared.own_params(solution.params)
    coef = params.coef[None] @ axes
    return Coefficients(params.thresholds + coef @ center[:, None], coef)


def posterior(data: Data, seed: int, draws: int, chains: int) -> Coefficients:
    """With an alpha of zero the coefficients have jaxord's default prior."""
    problem, center, axes = _on_principal_axes(data)
    kernel = gibbs.blocked(prepare(problem).problem)
    params: Any = to_host(gibbs.run(as_key(seed), kernel, draws, chains)[0])
    names = [f"threshold {k}" for k in range(problem.num_levels - 1)] + [f"axis {j}" for j in range(len(axes))]
    check_run(names, "gibbs", params.flatten(), {})
    coef = params.coef.reshape(draws * chains, -1) @ axes
    if len(axes) < axes.shape[1]:
        prior = np.random.default_rng(seed).normal(0, data.alpha**-0.5, coef.shape)
        coef += prior - prior @ axes.T @ axes
    return Coefficients(params.thresholds.reshape(len(coef), -1) + coef @ center[:, None], coef)


def _on_principal_axes(data: Data) -> tuple[Problem, Floats, Floats]:
    """Also the centre of the predictors, and the (axes, predictors) directions."""
    (rows, width), levels = data.X.shape, int(data.codes.max()) + 1
    check_design(min(rows, width), max(rows, width), "X")
    center = np.average(data.X, 0, data.weights)
    centered = np.where(np.ptp(data.X, axis=0) > 0, data.X - center, 0)
    _, sizes, axes = np.linalg.svd(np.linalg.qr(centered, mode="r"), full_matrices=False)
    axes = axes[sizes > _ROUNDING * sizes[0]]
    if data.alpha == 0 and len(axes) < width:
        raise InputError("With alpha=0, columns must not be constant or collinear, or outnumber the rows. Raise alpha.")
    check_parameters(len(axes) + levels - 1, 0, 0)
    priors = {"coef": Normal(0.0, data.alpha**-0.5)} if data.alpha else None
    problem = Problem(centered @ axes.T, data.codes, levels, data.family, data.link, data.weights, priors=priors)
    return problem, center, axes


def probabilities(X: Any, fitted: Coefficients, family: str, link: str) -> Floats:
    """(rows, levels), averaged over the draws, in blocks of a few sizes."""
    rows = X.shape[0]
    size, blocks = padded_size(min(rows, max(_BLOCK_CELLS // fitted.thresholds.size, 1))), []
    for start in range(0, rows, size):
        eta = np.asarray(X[start : start + size] @ fitted.coef.T)
        padded = np.pad(eta, [(0, size - len(eta)), (0, 0)])
        blocks.append(np.asarray(_mean_probabilities(padded, fitted.thresholds, family, link))[: len(eta)])
    return np.concatenate(blocks)


@compiled("family", "link")
def _mean_probabilities(eta: Any, thresholds: Any, family: str, link: str) -> Array:
    return probs(eta, thresholds, family, link).mean(1)
