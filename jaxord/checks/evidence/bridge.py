"""The integral of a density, from draws of it: bridge sampling to a normal (Meng and Wong, 1996).

Half the draws fit the normal. The other half, and as many from the normal, give the ratio of the two integrals. With
many random effects the two distributions hardly overlap. Each draw is then annealed to the other distribution
(Neal, 2001), and the same estimator is applied to the weights of those paths (Bennett, 1976; Crooks, 2000).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jaxord.checks.evidence.whitened import BATCH, Density, Whitened
from jaxord.errors import FitError
from jaxord.runtime.progress import tracked
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.chain_statistics import mcse_mean

_QUICK_EVALUATIONS, _LEAST_PAIRS = 1 << 24, 2 * BATCH
"""Of rows, on each side of a first bridge. Large data has a nearly normal posterior, and needs no more."""
_SMALL_ERROR, _USABLE_ERROR = 0.03, 0.1
"""Above the first, every draw is used; and above the second, annealing."""
_MOST_PLAIN_DIVERGENCE = 20.0
_GRADIENTS_PER_DRAW = 12
"""The most that annealing may spend, which is about what the sampler does in the models that need it."""
_STAGES_PER_DIVERGENCE, _DRAWS_PER_PATH = 2, 60
"""From 4,000 draws, these give an error of about 0.1."""
_LEAST_PATHS = BATCH // 2
_MOST_DIVERGENCE = 8.0
"""Between the paths of the two directions. Beyond it, so few overlap that the error could not be told either."""


class LogMass(NamedTuple):
    """The log of an integral, and its Monte Carlo error."""

    estimate: float
    se: float = 0.0


def log_integral(rng: np.random.Generator, density: Density, points: Floats, draws: int | None = None) -> LogMass:
    """`points` are the chains, end to end. `draws` sets the effort, if the chains were longer before thinning."""
    for_fitting, for_bridging = np.array_split(points, 2)
    whitened = Whitened.fitted(density, for_fitting)

    def both_sides(count: int) -> Floats:
        own = whitened.whiten(evenly(for_bridging, count))
        return np.vstack([rng.standard_normal(own.shape), own])

    quick = min(max(_QUICK_EVALUATIONS // density.cost, _LEAST_PAIRS), len(for_bridging))
    for pairs in sorted({quick, len(for_bridging)}):
        log_weights = whitened.log_ratio(both_sides(pairs))
        if not (divergence := _divergence(log_weights)) <= _MOST_PLAIN_DIVERGENCE:
            break
        if (result := _bridge(log_weights)).se <= (_USABLE_ERROR if pairs == len(for_bridging) else _SMALL_ERROR):
            return result

    leapfrogs = whitened.leapfrogs_for(rng, whitened.particles(whitened.whiten(evenly(for_fitting, BATCH))))
    draws = draws or len(points)
    steps, wanted = _GRADIENTS_PER_DRAW * draws / (2 * leapfrogs), _STAGES_PER_DIVERGENCE * max(divergence, 1)
    # If the steps are too few for both, paths give way in number before they do in length.
    paths = _LEAST_PATHS * max(round(min(draws / _DRAWS_PER_PATH, steps / wanted) / _LEAST_PATHS), 1)
    stages = max(int(min(wanted, steps / paths)), 2)
    _require_overlap(divergence / stages)
    log_weights = _anneal(rng, whitened, both_sides(paths), stages, leapfrogs)
    _require_overlap(_divergence(log_weights))
    return _bridge(log_weights)


def evenly(points: Floats, most: int) -> Floats:
    count = min(most, len(points))
    return points[np.arange(count) * len(points) // count]


def _divergence(log_weights: Floats) -> float:
    """Kullback and Leibler's, both ways added. Medians stand for its means, which one wild weight would decide."""
    from_normal, from_density = np.split(log_weights, 2)
    return float(np.median(from_density) - np.median(from_normal))


def _require_overlap(divergence: float) -> None:
    if not divergence <= _MOST_DIVERGENCE:
        raise FitError(
            "The posterior is too far from normal, in too many dimensions, for a marginal likelihood from this many "
            "draws. The effort spent on it grows with their number: fit with more `draws`, or compare by LOO."
        )


def _anneal(rng: np.random.Generator, whitened: Whitened, z: Floats, stages: int, leapfrogs: int) -> Floats:
    """The paths' log weights. The first half of `z` goes from the normal to the density, and the second half back."""
    particles = whitened.particles(z)
    log_weights = particles.log_ratio / stages
    for stage in tracked(range(1, stages)):
        power = np.repeat([stage / stages, 1 - stage / stages], len(z) // 2)
        particles = whitened.step(rng, particles, power, leapfrogs)[0]
        log_weights += particles.log_ratio / stages
    return log_weights


def _bridge(log_weights: Floats) -> LogMass:
    """At the true log integral, a draw of either side is equally likely to be taken for one of the other."""
    from scipy.optimize import brentq  # slow to import

    from_normal, from_density = np.split(log_weights, 2)

    def confusions(log_mass: float) -> Floats:
        return np.stack([expit(from_normal - log_mass), expit(log_mass - from_density)])

    finite = log_weights[np.isfinite(log_weights)]
    estimate = brentq(lambda log_mass: np.diff(confusions(log_mass).mean(1)).item(), finite.min() - 9, finite.max() + 9)
    # Frühwirth-Schnatter (2004): the relative errors of the two means, the second with the chains' autocorrelation.
    sides = confusions(estimate)
    return LogMass(float(estimate), float(np.linalg.norm(mcse_mean(sides[:, None]) / sides.mean(1))))
