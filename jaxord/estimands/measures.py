"""What is reported of a distribution over the levels, and of two that are compared.

A distribution is a (..., 2, cutpoints) array, of JAX or of NumPy: P(Y <= k), and then P(Y > k).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jax import Array
from jax.tree_util import Partial

from jaxord.distributions.marginalization import level_probabilities
from jaxord.errors import InputError, listing, require_choice
from jaxord.frames import ModelFrame
from jaxord.frames.data.columns import is_number, tidy
from jaxord.runtime.tracing import namespace
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.propagation import Scale

KINDS = ("probability", "cumulative", "exceedance", "odds", "mean", "latent", "quantile")
MEASURES = (
    *("odds_ratio", "risk_difference", "risk_ratio", "probability_difference", "win_probability", "win_odds"),
    *("mean_difference", "latent", "quantile_difference"),
)


class Measure(NamedTuple):
    function: Callable[..., Array] | None
    """None for the latent scale and for quantiles, which are no smooth functions of a distribution."""
    scale: Scale
    labels: pd.Index | None
    """Of its values; None if it has one."""
    words: str
    bounds: tuple[float, float] = (0.0, 1.0)
    """It is a share of these."""


def level_scores(frame: ModelFrame) -> Floats:
    """The levels themselves if they are numbers, and otherwise 1 to K."""
    numeric = all(map(is_number, frame.levels))
    return np.array(frame.levels if numeric else range(1, len(frame.levels) + 1), float)


def of_one(frame: ModelFrame, kind: str, q: Any = None, values: Any = None) -> Measure:
    require_choice("kind", kind, KINDS)
    _check_only_with("q", q, kind == "quantile", "kind='quantile'")
    _check_only_with("values", values, kind == "exceedance", "kind='exceedance'")
    match kind:
        case "probability":
            return Measure(Partial(_levels), "logit", pd.Index(frame.levels, name="level"), "probability")
        case "cumulative":
            return Measure(Partial(_cumulative), "logit", _cutpoints(frame), "probability at or below")
        case "exceedance":
            labels, first_levels = _first_levels_at(frame, values)
            return Measure(Partial(_exceedance, first_levels), "logit", labels, "probability at or above")
        case "odds":
            return Measure(Partial(_odds), "log", _cutpoints(frame), "odds at or below")
        case "mean":
            scores = level_scores(frame)
            low, high = float(scores.min()), float(scores.max())
            return Measure(Partial(_mean, (scores - low) / (high - low)), "logit", None, "mean", (low, high))
        case "latent":
            return Measure(None, "identity", _cutpoints(frame) if frame.varies.any() else None, "linear predictor")
    return Measure(None, "identity", pd.Index(shares(q), name="q") if np.ndim(q) else None, _quantile_words(q))


def of_two(frame: ModelFrame, measure: str, direction: str, q: Any) -> Measure:
    """Of the second distribution against the first."""
    require_choice("measure", measure, MEASURES)
    require_choice("direction", direction, ("above", "below"))
    _check_only_with("q", q, measure == "quantile_difference", "measure='quantile_difference'")
    words, side = measure.replace("_", " "), np.array([0, 1] if direction == "above" else [1, 0])
    match measure:
        case "odds_ratio":
            return Measure(Partial(_odds_ratio, side), "log", _cutpoints(frame), f"{words} {direction}")
        case "risk_difference":
            return Measure(Partial(_risk_difference, side), "identity", _cutpoints(frame), f"{words} {direction}")
        case "risk_ratio":
            return Measure(Partial(_risk_ratio, side), "log", _cutpoints(frame), f"{words} {direction}")
        case "probability_difference":
            return Measure(Partial(_probability_difference), "identity", pd.Index(frame.levels, name="level"), words)
        case "win_probability":
            return Measure(Partial(_win_probability), "logit", None, words)
        case "win_odds":
            return Measure(Partial(_win_odds), "log", None, words)
        case "mean_difference":
            return Measure(Partial(_mean_difference, np.diff(level_scores(frame))), "identity", None, words)
        case "latent":
            return of_one(frame, "latent")._replace(words="difference on the latent scale")
    return of_one(frame, "quantile", q)._replace(words=f"difference in the {_quantile_words(q)}")


def shares(q: Any) -> Floats:
    """Which quantiles are wanted."""
    wanted = np.atleast_1d(0.5 if q is None else q)
    if wanted.ndim > 1 or wanted.dtype.kind != "f" or not (wanted.size and ((wanted > 0) & (wanted < 1)).all()):
        raise InputError(f"q must be one or more numbers between 0 and 1, such as 0.5, not {q!r}.")
    return np.asarray(wanted, float)


def quantile_scores(frame: ModelFrame, cumulative: Floats, wanted: Floats) -> Floats:
    """From (..., cutpoints, draws) to (..., quantiles, draws): the score of the first level that reaches each share."""
    scores = level_scores(frame)[np.stack([(cumulative < share).sum(-2) for share in wanted], -2)]
    return np.asarray(np.where(np.isnan(cumulative).any(-2, keepdims=True), np.nan, scores))


def _quantile_words(q: Any) -> str:
    return "quantile" if np.ndim(q) else "median" if shares(q)[0] == 0.5 else f"{q:g} quantile"


def _check_only_with(argument: str, given: Any, applies: bool, partner: str) -> None:
    if given is not None and not applies:
        raise InputError(f"{argument} goes with {partner}.")


def _cutpoints(frame: ModelFrame) -> pd.Index:
    return pd.Index(frame.cutpoints, name="cutpoint")


def _first_levels_at(frame: ModelFrame, values: Any) -> tuple[pd.Index, Any]:
    """The values as labels, and the number of the first level that is at or above each."""
    levels = list(frame.levels)
    given = levels[1:] if values is None else values if np.ndim(values) else [values]
    given = list(map(tidy, given))
    if all(map(is_number, levels)) and (np.diff(level_scores(frame)) > 0).all():
        if not given or not all(is_number(value) and value == value for value in given):
            raise InputError(f"values must be one or more numbers, as the response is, not {values!r}.")
        return pd.Index(given, name="value"), np.searchsorted(level_scores(frame), np.array(given, float))
    if not given or any(value not in levels for value in given):
        raise InputError(f"values must be among the response's levels, {listing(levels, 20)}, not {values!r}.")
    return pd.Index(given, name="value"), np.array([levels.index(value) for value in given])


def _levels(sides: Array) -> Array:
    return level_probabilities(sides[..., 0, :], sides[..., 1, :])


def _cumulative(sides: Array) -> Any:
    return namespace(sides).minimum(sides[..., 0, :], 1)


def _exceedance(first_levels: Any, sides: Array) -> Any:
    xp, above = namespace(first_levels, sides), sides[..., 1, :]
    none = 0 * above[..., :1]  # NaN where the curves cross
    return xp.take(xp.concatenate([1 + none, xp.minimum(above, 1), none], -1), first_levels, -1)


def _odds(sides: Array) -> Array:
    return sides[..., 0, :] / sides[..., 1, :]


def _mean(scores: Array, sides: Array) -> Array:
    return _levels(sides) @ scores


def _event(side: Any, sides: Array) -> Array:
    """`side` numbers the other side of a cutpoint, and then the one that is asked for."""
    return sides[..., side[1], :]


def _odds_ratio(side: Any, first: Array, second: Array) -> Array:
    return _risk_ratio(side, first, second) / _risk_ratio(side[::-1], first, second)


def _risk_difference(side: Any, first: Array, second: Array) -> Array:
    return _event(side, second) - _event(side, first)


def _risk_ratio(side: Any, first: Array, second: Array) -> Array:
    return _event(side, second) / _event(side, first)


def _probability_difference(first: Array, second: Array) -> Array:
    return _levels(second) - _levels(first)


def _win_probability(first: Array, second: Array) -> Array:
    """That a unit under the second value is at a higher level than one under the first; a tie counts half."""
    higher = (_levels(second)[..., 1:] * first[..., 0, :]).sum(-1)
    return higher + (_levels(second) * _levels(first)).sum(-1) / 2


def _win_odds(first: Array, second: Array) -> Array:
    return _win_probability(first, second) / _win_probability(second, first)


def _mean_difference(steps: Array, first: Array, second: Array) -> Array:
    return (second[..., 1, :] - first[..., 1, :]) @ steps
