"""The ends of an equal-tailed interval, under a normal or a t."""

from typing import Any

from scipy.special import ndtr, ndtri, stdtr, stdtrit

from jaxord.errors import InputError


def tail_shares(prob: float) -> tuple[float, float]:
    if isinstance(prob, bool) or not isinstance(prob, float | int) or not 0 < prob < 1:
        raise InputError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2


def standard_quantile(shares: Any, df: float | None) -> Any:
    """Of the t distribution, or without `df` of the normal."""
    return ndtri(shares) if df is None else stdtrit(df, shares)


def standard_cdf(values: Any, df: float | None) -> Any:
    return ndtr(values) if df is None else stdtr(df, values)
