"""Slow, obvious versions of the mathematics, in SciPy. Nothing here comes from jaxord."""

import numpy as np
from numpyro.diagnostics import effective_sample_size
from scipy import interpolate, special, stats

FAMILIES = ("cumulative", "sequential", "adjacent")
NOISE = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "loglog": stats.gumbel_r,
    "cauchit": stats.cauchy,
}
# A right sampler strays this many Monte Carlo errors about once in 150,000 comparisons.
Z_LIMIT = 4.5


def level_probs(t, family, link):
    """From t_k = threshold_k - eta on the first axis to the levels' probabilities on the first axis."""
    with np.errstate(all="ignore"):
        below, above = NOISE[link].cdf(t), NOISE[link].sf(t)
    one = np.ones_like(below[:1])
    if family == "sequential":
        return np.concatenate([one, np.cumprod(above, 0)]) * np.concatenate([below, one])
    if family == "adjacent":
        with np.errstate(all="ignore"):
            log_odds = np.clip(NOISE[link].logcdf(t) - NOISE[link].logsf(t), -1e5, 1e5)
        return special.softmax(np.concatenate([0 * one, -np.cumsum(log_odds, 0)]), 0)
    middle = np.where(below[:-1] < 0.5, np.diff(below, axis=0), -np.diff(above, axis=0))
    return np.concatenate([below[:1], middle, above[-1:]])


def range_probs(probs, lowest, highest):
    """From the levels' probabilities on the first axis to those of each range, with both ends included."""
    level = np.arange(len(probs)).reshape(-1, *[1] * (probs.ndim - 1))
    return np.where((lowest <= level) & (level <= highest), probs, 0).sum(0)


def iqr(link):
    return NOISE[link].ppf(0.75) - NOISE[link].ppf(0.25)


def default_threshold_prior(centered, counts, family, link):
    """The log density that docs/priors.md describes."""
    base = "cauchit" if link == "cauchit" else "logit"
    t = centered / (2.5 * iqr(link) / iqr("logit"))
    alpha = np.where(np.array(counts) > 0, min(1, 5 / len(counts)), min(1, max(0.5, 5 / len(counts))))
    density = np.tensordot(alpha - 1, np.log(level_probs(t, family, base) + 1e-300), 1) + NOISE[base].logpdf(t).sum(0)
    if family == "sequential":
        density = density + np.tensordot(np.arange(len(t))[::-1], NOISE[base].logsf(t), 1)
    return density


def grid_posterior(log_density, dimensions, nodes):
    """Points and masses of a tensor grid that zooms in on the density, with sinh-spaced tails."""
    center, scale = np.zeros(dimensions), np.ones(dimensions)
    for count in (*[min(nodes, 25)] * 3, nodes):
        steps = np.linspace(-3.6, 3.6, count)
        mesh = np.array(np.meshgrid(*[steps] * dimensions, indexing="ij")).reshape(dimensions, -1)
        points = center[:, None] + scale[:, None] * np.sinh(mesh)
        with np.errstate(all="ignore"):
            log_mass = np.nan_to_num(log_density(points), nan=-np.inf) + np.log(np.cosh(mesh)).sum(0)
        mass = np.exp(log_mass - log_mass.max())
        mass /= mass.sum()
        center = points @ mass
        scale = np.maximum(np.sqrt(np.square(points - center[:, None]) @ mass), scale / 4)
    assert mass[(np.abs(mesh) == 3.6).any(0)].sum() < 1e-4, "the grid is too narrow"
    return points[:, mass > 1e-14], mass[mass > 1e-14]


def describe(values, mass):
    """Mean, SD, and the 2.5% and 97.5% quantiles of a weighted grid."""
    mean = values @ mass
    distinct, which = np.unique(values.round(10), return_inverse=True)
    at = np.bincount(which, mass)
    below = np.cumsum(at) - at / 2
    if len(distinct) < 1000:
        # The values run along one axis of the grid, in steps too coarse for straight lines.
        steps, fine = np.arange(len(at)), np.linspace(0, len(at) - 1, 20_000)
        below = at[0] / 2 + interpolate.CubicSpline(steps, at).antiderivative()(fine)
        distinct = interpolate.CubicSpline(steps, distinct)(fine)
    lower, upper = np.interp([0.025, 0.975], below, distinct)
    return {"mean": mean, "sd": np.sqrt(np.square(values - mean) @ mass), "q025": lower, "q975": upper}


def assert_mean(series, expected, label=""):
    """`series` is (chains, draws); the tolerance is its own Monte Carlo error."""
    series = np.asarray(series, float)
    halves = np.concatenate(np.split(series[:, : series.shape[1] // 2 * 2], 2, axis=1))
    error = series.std(ddof=1) / np.sqrt(effective_sample_size(halves))
    assert abs(series.mean() - expected) < Z_LIMIT * error, f"{label}: {series.mean()} != {expected} +- {error}"


def assert_matches(draws, exact, label=""):
    assert_mean(draws, exact["mean"], f"{label} mean")
    assert_mean(np.square(draws - exact["mean"]), exact["sd"] ** 2, f"{label} variance")
    assert_mean(draws < exact["q025"], 0.025, f"{label} lower tail")
    assert_mean(draws > exact["q975"], 0.025, f"{label} upper tail")


def chains_of(fit, name):
    return fit.draws[name].unstack().to_numpy()
