"""Tests of propagated quantities: one at a time, the largest of a family, and all at once.

Each takes (quantities, ...) as an `Uncertainty` propagated them.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, expit, fdtrc, logit

from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.imputation import Imputed
from jaxord.uncertainty.intervals import standard_cdf, tail_shares
from jaxord.uncertainty.propagation import Asymptotic, Scale, Simulated, Uncertainty, is_posterior

_TO_SCALE: dict[Scale, Any] = {"identity": np.positive, "log": np.log, "logit": logit}
_FROM_SCALE: dict[Scale, Any] = {"identity": np.positive, "log": np.exp, "logit": expit}
_LEAST_DIRECTIONS, _MOST_DIRECTIONS, _WORK = 1 << 12, 1 << 17, 1 << 25
_BINS = 512
_ROUNDING = 1e-9


class _Spread(NamedTuple):
    """Quantities on the scale where they are nearest to normal. Their covariance is `root @ root.T`."""

    center: Floats
    root: Floats

    @staticmethod
    @np.errstate(all="ignore")
    def of(uncertainty: Uncertainty, propagated: Floats, scale: Scale) -> "_Spread":
        if isinstance(uncertainty, Asymptotic):
            value = propagated[:, :1]
            per_unit: Any = {"identity": 1, "log": value, "logit": value * (1 - value)}[scale]
            return _Spread(_TO_SCALE[scale](value[:, 0]), propagated[:, 1:] / per_unit)
        values = _TO_SCALE[scale](propagated)
        draws = values if is_posterior(uncertainty) else values[:, 1:]
        root = (draws - draws.mean(1, keepdims=True)) / np.sqrt(max(draws.shape[1] - 1, 1))
        return _Spread(values.mean(1) if is_posterior(uncertainty) else values[:, 0], root)

    @property
    def sd(self) -> Floats:
        return np.asarray(np.linalg.norm(self.root, axis=1))

    @np.errstate(all="ignore")
    def distance(self, null: float) -> Floats:
        """In SDs. A quantity that is exactly the null, with no error, is at no distance."""
        return np.where(self.center == null, 0, np.abs(self.center - null) / self.sd)


def p_values(uncertainty: Uncertainty, propagated: Floats, scale: Scale, null: float) -> Floats:
    """Two-sided, by Wald's test on the scale of the interval."""
    if isinstance(uncertainty, Simulated):
        below, above = (_share(side(propagated[:, 1:], null), propagated) for side in (np.less_equal, np.greater_equal))
        return np.asarray(np.minimum(2 * np.minimum(below, above), 1))
    distance = _Spread.of(uncertainty, propagated, scale).distance(_TO_SCALE[scale](null))
    return np.asarray(2 * standard_cdf(-distance, uncertainty.degrees_of_freedom(propagated)))


def probability_above(propagated: Floats, null: float) -> Floats:
    return _share(propagated > null, propagated)


def _share(events: Any, propagated: Floats) -> Floats:
    return np.asarray(np.where(np.isnan(propagated).any(1), np.nan, events.mean(1)))


def adjusted(
    uncertainty: Uncertainty, propagated: Floats, scale: Scale, null: float, prob: float, families: int
) -> tuple[Floats, Floats]:
    """For one family: max-t p-values, and the (2, quantities) ends of intervals that hold jointly.

    Both rest on the largest deviation in the family, in SDs (Hothorn, Bretz and Westfall, 2008). For a posterior that
    is taken over the draws (Besag and others, 1995). `families` is how many share the time.
    """
    spread = _Spread.of(uncertainty, propagated, scale)
    distance, sd = spread.distance(_TO_SCALE[scale](null)), spread.sd
    varies = np.isfinite(sd) & (sd > 0)
    if not varies.any():
        return np.where(np.isnan(distance), np.nan, distance == 0), np.tile(_FROM_SCALE[scale](spread.center), (2, 1))
    directions = spread.root[varies] / sd[varies, None]
    if is_posterior(uncertainty) or isinstance(uncertainty, Simulated):
        largest = np.sort(np.abs(directions).max(0)) * np.sqrt(directions.shape[1] - 1)
        p = np.where(np.isnan(distance), np.nan, 1 - np.searchsorted(largest, distance) / len(largest))
        critical = np.quantile(largest, prob)
    else:
        df = uncertainty.degrees_of_freedom(propagated[varies])
        maximum = _MaxT.of(directions, None if df is None else float(np.min(df)), families)
        p, critical = maximum.beyond(distance), maximum.critical(2 * tail_shares(prob)[0])
    return p, _FROM_SCALE[scale](spread.center + np.multiply.outer([-critical, critical], sd))


class _MaxT(NamedTuple):
    """The largest of correlated |t|'s is a radius, whose distribution is known, times a factor of the direction alone.

    So only directions are simulated (Genz and Bretz, 2009, 4.2), and a small p-value is as smooth as a large one.
    """

    factors: Floats
    rank: int
    size: int
    df: float | None

    @staticmethod
    def of(directions: Floats, df: float | None, families: int) -> "_MaxT":
        axes, sizes, _ = np.linalg.svd(directions, full_matrices=False)
        loadings = (axes * sizes)[:, sizes > _ROUNDING * sizes[0]]
        count, rank = loadings.shape
        per_bin = int(np.clip(_WORK // (count * families), _LEAST_DIRECTIONS, _MOST_DIRECTIONS)) // _BINS
        normals = np.random.default_rng(0).standard_normal((rank, per_bin * _BINS))
        factors = np.sort(np.abs(loadings @ normals).max(0) / np.linalg.norm(normals, axis=0))
        return _MaxT(factors.reshape(_BINS, -1).mean(1), rank, count, df)

    def beyond(self, distance: Any) -> Floats:
        """It lies between one test's p-value and Bonferroni's, which also bounds the error far in the tail."""
        squares = np.square(np.divide.outer(distance, self.factors))
        tails = chdtrc(self.rank, squares) if self.df is None else fdtrc(self.rank, self.df, squares / self.rank)
        alone = 2 * standard_cdf(-distance, self.df)
        return np.asarray(np.clip(tails.mean(-1), alone, self.size * alone))

    def critical(self, alpha: float) -> float:
        """By bisection of the logarithm, since importing a root finder takes longer."""
        low, high = -20.0, 20.0
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (middle, high) if self.beyond(np.exp(middle)) > alpha else (low, middle)
        return float(np.exp(high))


class JointTest(NamedTuple):
    statistic: float
    """Wald's chi-square."""
    df: int
    df_error: float
    """The denominator's, if the test is an F; otherwise infinite."""
    p: float


def joint_test(uncertainty: Uncertainty, propagated: Floats) -> JointTest:
    """That linearly independent quantities are all zero.

    For a posterior, `p` is the probability of values further from their mean than zero is.
    """
    (center, root), count = _Spread.of(uncertainty, propagated, "identity"), len(propagated)
    within, between = uncertainty.split(root) if isinstance(uncertainty, Imputed) else (root, root[:, :0])
    df = getattr(uncertainty, "df", None)
    has_enough = 4 * count <= root.shape[1] if is_posterior(uncertainty) else df is None or count <= df
    if (whiten := _whitening(within)) is None or not has_enough:
        return JointTest(np.nan, count, np.nan, np.nan)
    statistic = float(np.square(whiten @ center).sum())
    if is_posterior(uncertainty):
        distances = np.square(whiten @ root).sum(0) * (root.shape[1] - 1)
        return JointTest(statistic, count, np.inf, float(np.mean(distances >= statistic)))

    # With a covariance from few clusters it is Hotelling's T-squared (Korn and Graubard, 1990).
    df_error, shrinkage = (np.inf, 1.0) if df is None else (df - count + 1, (df - count + 1) / df)
    if isinstance(uncertainty, Imputed):
        increase = float(np.square(whiten @ between).sum()) / count
        statistic, df_error = statistic / (1 + increase), uncertainty.joint_df(increase, count, df_error)
    p = chdtrc(count, statistic) if np.isinf(df_error) else fdtrc(count, df_error, shrinkage * statistic / count)
    return JointTest(statistic, count, float(df_error), float(p))


def _whitening(root: Floats) -> Floats | None:
    """The matrix that gives quantities unit covariance, unless theirs is singular."""
    sd = np.linalg.norm(root, axis=1)
    if root.shape[1] < len(root) or not (np.isfinite(sd) & (sd > 0)).all():
        return None
    axes, sizes, _ = np.linalg.svd(root / sd[:, None], full_matrices=False)
    return None if sizes[-1] < _ROUNDING * sizes[0] else np.asarray(axes.T / sizes[:, None] / sd)
