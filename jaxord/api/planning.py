"""The size and the power of a trial with two arms and an ordinal outcome."""

import itertools
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from jaxord.core.many_levels import MANY_LEVELS
from jaxord.errors import InputError, check_count, warn
from jaxord.fitting.trials import arm_shares, likelihood_ratios
from jaxord.report.progress import shows_progress
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.progress import tracked
from jaxord.runtime.seeds import as_key
from jaxord.uncertainty.blocks import Floats

_ROUNDED_SHARES = 0.02
_MOST_TRIALS, _MOST_PATIENTS = 1_000_000, 10**12


class Power(NamedTuple):
    """The result of `jo.power`.

    Attributes:
        estimate: the share of the simulated trials that found an effect.
        se: its Monte Carlo error.
    """

    estimate: float
    se: float


def sample_size(
    shares: Sequence[float],
    odds_ratio: float | Sequence[float],
    power: float | Sequence[float] = 0.8,
    alpha: float = 0.05,
    *,
    treated: float = 0.5,
) -> Any:
    """The patients that a trial needs in its two arms together, by Whitehead's (1993) formula for proportional odds.

    Args:
        shares: of the patients at each level, lowest first, averaged over the two arms.
        odds_ratio: of being at a higher level, for the treated arm against the control.
        power: the wanted chance of finding that effect.
        alpha: the level of the two-sided test.
        treated: the share of the patients in the treated arm.

    Returns:
        A number, to be rounded up. Lists give a table of `n` by odds ratio and power.

    Example:
        >>> round(jo.sample_size([0.1, 0.2, 0.4, 0.3], 1.2), 1)
        3148.3
    """
    ties = 1 - float(np.sum(_checked_shares(shares) ** 3))
    _check_design(alpha, treated)
    grid = _grid(odds_ratio=_numbers("odds_ratio", odds_ratio, 0, math.inf), power=_numbers("power", power, alpha, 1))
    if (grid.odds_ratio == 1).any():
        raise InputError("An odds ratio of 1 is no effect, which no trial can find.")
    distance = (ndtri(1 - alpha / 2) + ndtri(grid.power)) / np.log(grid.odds_ratio)
    grid["n"] = 3 * distance**2 / (treated * (1 - treated) * ties)
    return grid.set_index(["odds_ratio", "power"]) if np.ndim(odds_ratio) or np.ndim(power) else float(grid.n[0])


@in_double_precision
@shows_progress
def power(
    shares: Sequence[float],
    odds_ratio: float | Sequence[float],
    n: float | Sequence[float],
    alpha: float = 0.05,
    *,
    treated: float = 0.5,
    trials: int = 4000,
    seed: Any = 0,
) -> Any:
    """The chance that a trial finds its effect, by simulating trials and fitting the cumulative logit model to each.

    The test is the likelihood ratio's, which exists even when a level is empty or the arms do not overlap.

    Args:
        shares: of the patients at each level, lowest first, averaged over the two arms.
        odds_ratio: of being at a higher level, for the treated arm against the control.
        n: the patients in the two arms together. A fraction is rounded up.
        alpha: the level of the two-sided test.
        treated: the share of the patients in the treated arm.
        trials: how many to simulate.
        seed: a whole number or a JAX key.

    Returns:
        The `estimate` and its Monte Carlo error `se`. Lists give a table of those by odds ratio and `n`.
    """
    average = _checked_shares(shares)
    _check_design(alpha, treated)
    check_count("trials", trials, 2, _MOST_TRIALS)
    sizes = [math.ceil(each) for each in _numbers("n", n, 0, _MOST_PATIENTS)]
    grid = _grid(odds_ratio=_numbers("odds_ratio", odds_ratio, 0, math.inf), n=sizes)
    entropy, results = np.asarray(jax.random.key_data(as_key(seed))), []
    for ratio, size in tracked(list(zip(grid.odds_ratio, grid.n, strict=True))):
        if not 0 < (in_treated := round(size * treated)) < size:
            raise InputError(f"With n = {size} and treated = {treated}, one arm has no patients.")
        arms = arm_shares(average, ratio, treated)
        counts = np.random.default_rng(entropy).multinomial([size - in_treated, in_treated], arms, (trials, 2))
        statistics = likelihood_ratios(counts.astype(float))
        if failed := np.isnan(statistics).sum():
            warn(f"{failed:,} of {trials:,} simulated fits failed, and count as finding no effect.")
        found = float(np.mean(statistics > chdtri(1, alpha)))
        results.append(Power(found, math.sqrt(found * (1 - found) / trials)))
    return pd.DataFrame(results, pd.MultiIndex.from_frame(grid)) if np.ndim(odds_ratio) or np.ndim(n) else results[0]


def _checked_shares(shares: Any) -> Floats:
    """Without the levels that nobody reaches. Shares that were rounded are scaled to add up to one."""
    values = np.array(_numbers("shares", shares, -math.inf, math.inf), float)
    if (values < 0).any() or not 2 <= np.count_nonzero(values) <= MANY_LEVELS:
        raise InputError(f"shares must be zero or more, and above zero for 2 to {MANY_LEVELS} levels, not {shares!r}.")
    if abs(values.sum() - 1) > _ROUNDED_SHARES + 1e-9:
        raise InputError(f"shares must add up to 1, not {values.sum():g}. Divide counts or percentages by their sum.")
    return np.asarray(values[values > 0] / values.sum())


def _check_design(alpha: Any, treated: Any) -> None:
    for name, value in {"alpha": alpha, "treated": treated}.items():
        _numbers(name, [value], 0, 1)


def _numbers(name: str, given: Any, low: float, high: float) -> list[Any]:
    values = list(given) if np.ndim(given) else [given]
    if not values or not all(isinstance(each, Real) and not isinstance(each, bool) for each in values):
        raise InputError(f"{name} must hold numbers, not {given!r}.")
    if wrong := [each for each in values if not low < each < high]:
        raise InputError(f"{name} must lie between {low:g} and {high:g}, not {wrong[0]!r}.")
    return values


def _grid(**axes: list[Any]) -> pd.DataFrame:
    return pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))
