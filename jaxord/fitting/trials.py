"""Simulated trials of two arms under proportional odds, all fitted in one compiled call."""

import jax
import numpy as np
from jax import Array
from scipy.special import xlogy

from jaxord import mle
from jaxord.core.problem import Problem
from jaxord.core.status import Status
from jaxord.runtime.compilation import compiled
from jaxord.uncertainty.blocks import Floats

_AT_ONCE = 500


def arm_shares(shares: Floats, odds_ratio: float, treated: float) -> Floats:
    """(2, levels): the control and the treated arm, which average to `shares` and differ by that odds ratio."""
    above = np.cumsum(shares[::-1])[::-1][1:]
    # The control arm's odds solve a quadratic, whose positive root is written so that it never cancels.
    a, b = odds_ratio * (1 - above), (1 - treated) + treated * odds_ratio - above * (1 + odds_ratio)
    root = np.sqrt(b * b + 4 * a * above)
    odds = np.where(b > 0, 2 * above / (root + np.abs(b)), (root + np.abs(b)) / (2 * a))
    odds = np.stack([odds, odds * odds_ratio])
    return np.asarray(-np.diff(odds / (1 + odds), prepend=1, append=0)).clip(0)


def likelihood_ratios(counts: Floats) -> Floats:
    """The statistic for the arm in each of (trials, 2, levels) tables; NaN where a fit failed."""
    levels, totals = counts.shape[-1], counts.sum(1)
    arms = np.repeat([[0.0], [1.0]], levels, 0)
    problem = Problem(arms, np.tile(np.arange(levels), 2), levels, weights=np.ones(2 * levels))
    tables = np.resize(counts.reshape(len(counts), -1), (-(-len(counts) // _AT_ONCE), _AT_ONCE, 2 * levels))
    with_arm = np.concatenate([_highest_logliks(problem, batch) for batch in tables])[: len(counts)]
    without = xlogy(totals, totals / totals.sum(1, keepdims=True)).sum(1)
    # If everybody is at one level there is nothing to fit, and no evidence.
    return np.asarray(np.where(without == 0, 0, np.maximum(2 * (with_arm - without), 0)))


@compiled()
def _highest_logliks(problem: Problem, tables: Array) -> Array:
    """The bound exists even where the arms are separated and the estimate does not."""

    def of_trial(counts: Array) -> Array:
        solution = mle.fit(problem.with_rows(weights=counts))
        failed = (solution.status == Status.ITERATION_LIMIT) | (solution.status == Status.NOT_FINITE)
        return jax.numpy.where(failed, np.nan, solution.search.loglik)

    return jax.vmap(of_trial)(tables)
