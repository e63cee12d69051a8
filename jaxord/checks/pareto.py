"""Pareto-smoothed importance sampling (Vehtari and others, 2024), for many observations at once.

ArviZ does the same one observation at a time, which took most of a LOO; the tests hold the two together.
"""

import numpy as np

from jaxord.uncertainty.blocks import Floats

# The published shrinkage of the shape: towards one half, with the weight of ten draws.
_PRIOR_SHAPE, _PRIOR_DRAWS = 0.5, 10


def reliable_shape(draws: int) -> float:
    """The largest Pareto k at which this many draws give a usable estimate."""
    return float(min(1 - 1 / np.log10(draws), 0.7))


@np.errstate(all="ignore")
def smooth(log_lik: Floats, efficiency: float = 1.0) -> Floats:
    """From (units, draws) log-likelihoods: each unit's elpd, p_loo, log CPO and Pareto k.

    `efficiency` is the effective share of the draws. The lower it is, the longer the tail that is smoothed.
    """
    count = log_lik.shape[1]
    tail = int(min(count / 5, 3 * (count / efficiency) ** 0.5))
    ordered = np.partition(log_lik, tail, axis=1)
    lowest = np.sort(ordered[:, : tail + 1], axis=1).astype(float)
    least, most = lowest[:, :1], ordered.max(1, keepdims=True)
    in_sample = most[:, 0] + np.log(_sum_of_exp(ordered - most) / count)

    # The importance ratios, over the largest. Smoothing changes only the tail; the rest each add 1 to the numerator.
    raw, body = np.exp(least - lowest[:, ::-1]), _sum_of_exp(least.astype(ordered.dtype) - ordered[:, tail:])
    smoothed, shape = _smooth_tail(raw[:, 1:], raw[:, :1])
    terms = np.log(smoothed) + lowest[:, -2::-1] - least
    top = np.maximum(terms.max(1), 0)
    numerator = top + np.log(np.exp(terms - top[:, None]).sum(1) + (count - tail) * np.exp(-top))
    elpd = least[:, 0] + numerator - np.log(smoothed.sum(1) + body)
    log_cpo = least[:, 0] - np.log((raw[:, 1:].sum(1) + body) / count)
    return np.column_stack([elpd, in_sample - elpd, log_cpo, shape])


def _sum_of_exp(values: Floats) -> Floats:
    """Along each row, overwriting the values."""
    return np.asarray(np.exp(values, out=values) @ np.ones(values.shape[1], values.dtype), float)


def _smooth_tail(ratios: Floats, cutoff: Floats) -> tuple[Floats, Floats]:
    """Rising ratios that end at 1, replaced by the quantiles of a generalised Pareto; and its shape."""
    count = ratios.shape[1]
    shape, scale = _fit_pareto(ratios - cutoff)
    shape = (count * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (count + _PRIOR_DRAWS)
    depths = -np.log1p(-(np.arange(count) + 0.5) / count)
    quantiles = np.minimum(cutoff + scale * np.expm1(shape * depths) / shape, 1)
    # No Pareto fits a tail of tied values. That is harmless only if the ratios are even.
    fitted = np.isfinite(quantiles).all(1, keepdims=True) & (ratios[:, [(count + 2) // 4 - 1]] > ratios[:, :1])
    return np.where(fitted, quantiles, ratios), np.where(fitted, shape, np.where(cutoff > 1 / np.e, 0, np.inf))[:, 0]


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Zhang and Stephens (2009): the rate, shape over scale, is averaged over a grid by its profile likelihood."""
    count = excess.shape[1]
    points = 30 + int(count**0.5)
    steps = np.sqrt(points / (np.arange(points) + 0.5)) - 1
    rates = steps / (3 * excess[:, [(count + 2) // 4 - 1]]) - 1 / excess[:, -1:]
    shapes = _mean_logs(rates, excess)
    profile = count * (np.log(rates / shapes) - shapes)
    weights = np.exp(profile - profile.max(1, keepdims=True))
    rate = (weights * rates).sum(1, keepdims=True) / weights.sum(1, keepdims=True)
    shape = np.log1p(rate * excess).mean(1, keepdims=True)
    return shape, shape / rate


def _mean_logs(rates: Floats, excess: Floats) -> Floats:
    """For each unit and each of its rates, the mean of log(1 + rate x) over its excesses x.

    Logs are dear, so it takes one for each 16 factors. Four at a time are a polynomial in the rate, which a matrix
    product evaluates; more would lose digits where every factor is small.
    """
    units, count = excess.shape
    a, b, c, d = np.concatenate([excess, np.zeros((units, -count % 16))], 1).reshape(units, 4, -1).swapaxes(0, 1)
    ab, cd, left, right = a * b, c * d, a + b, c + d
    polynomials = np.stack([np.ones_like(a), left + right, ab + cd + left * right, ab * right + cd * left, ab * cd], 1)
    squares = rates * rates
    products = polynomials.mT @ np.stack([np.ones_like(rates), rates, squares, squares * rates, squares * squares], 1)
    return np.asarray(np.log(products.reshape(units, 4, -1).prod(1)).reshape(units, -1, rates.shape[1]).sum(1) / count)
