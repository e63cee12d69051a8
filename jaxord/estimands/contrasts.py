"""The effect of one predictor on the population: probabilities are averaged first, and compared last."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jax import Array

from jaxord.core.many_levels import require_few_levels
from jaxord.errors import InputError, require_choice
from jaxord.estimands import measures
from jaxord.estimands.averaging import Averaging, warn_of_crossing
from jaxord.estimands.estimate import Estimate, caption, labelled
from jaxord.estimands.population import Population, Sample, on_levels
from jaxord.estimands.settings import Block, Settings, observed_values
from jaxord.frames import ModelFrame
from jaxord.frames.data.columns import tidy
from jaxord.runtime.progress import tracked
from jaxord.runtime.tracing import namespace
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.chained import spanning
from jaxord.uncertainty.propagation import Uncertainty

_MOST_IN_PAIRS = 100
_SEE_EVERY_CUTPOINT = ("win_probability", "win_odds", "mean_difference")


class _Effect(NamedTuple):
    propagated: Floats
    conditional: Floats | None
    error: Floats


def contrast(
    averaging: Averaging,
    variable: str,
    values: Any,
    *,
    measure: str,
    direction: str,
    q: Any,
    at: Any,
    by: Any,
    over: str,
    between: str | None,
    population: bool | str,
    joint: bool | str,
) -> Estimate:
    frame = averaging.frame
    comparer = _Comparer(averaging, measure, measures.of_two(frame, measure, direction, q), direction, q)
    pairs, settings = _pairs(frame, variable, values), Settings.of(frame, variable, at, by, over)
    sample, all_pairs = Sample.of(averaging, settings, population), isinstance(values, str)
    if isinstance(joint, str):
        require_choice("joint, unless it is True or False,", joint, ["table"])
    is_adjusted = bool(all_pairs or between or joint)
    if is_adjusted and (measure in _SEE_EVERY_CUTPOINT or joint == "table") and comparer.loses_covariances:
        require_few_levels(frame.problem, "By mle, a family of such contrasts", "Compare on the latent scale.")

    effects: dict[tuple[Any, ...], _Effect] = {}
    for block in settings:
        # Against a reference, only it and the latest value are kept.
        rows_at = functools.lru_cache(None if all_pairs else 2)(
            functools.partial(_population, averaging, block, sample, variable)
        )
        for label, pair in tracked(pairs.items()):
            effects[*block.key, label] = effect = comparer.effect(*map(rows_at, pair))
            if frame.problem.can_cross and np.isnan(effect.propagated).any():
                warn_of_crossing(f"at {variable} = {label}")

    names, words, scale = [*settings.names, "comparison"], comparer.measure.words, comparer.measure.scale
    if between is not None:
        effects, names, compared = _between(comparer, effects, settings, between)
        words += f" (its {'ratio' if scale == 'log' else 'difference'} between values of {compared})"
        scale = "log" if scale == "log" else "identity"

    inner = comparer.measure.labels
    inner = pd.Index([measure], name="measure") if inner is None else inner
    shown = slice(None if len(pairs) > 1 else -1)
    index = labelled([key[shown] for key in effects], names[shown], inner)
    comparison = next(iter(pairs)) if len(pairs) == 1 else ""
    rows = f"{settings.in_words}{', as a sample' * bool(population)}"
    about = {"variable": variable, "direction": direction, "population": averaging.estimand, "comparison": comparison}
    about["caption"] = caption(f"{words}, {f'{variable}: {comparison}' if comparison else variable}")
    about["caption"] += f", {averaging.estimand}; {rows}"
    propagated, conditional, errors = zip(*effects.values(), strict=True)
    return Estimate(
        comparer.uncertainty,
        np.vstack(propagated),
        index,
        scale,
        [f"{words}, {key[-1]}, {averaging.estimand}" for key in effects for _ in inner],
        about,
        np.vstack(conditional) if measure == "odds_ratio" else None,
        np.concatenate(errors),
        _families(index, [] if joint == "table" else ["between" if between else "comparison"]) if is_adjusted else None,
        steps=measure == "quantile_difference",
    )


@dataclass(frozen=True, eq=False)
class _Comparer:
    averaging: Averaging
    name: str
    measure: measures.Measure
    direction: str
    q: Any

    @functools.cached_property
    def uncertainty(self) -> Uncertainty:
        own = self.averaging.uncertainty
        if self.name == "quantile_difference":
            return on_levels(own)
        return spanning(own) if self.name in _SEE_EVERY_CUTPOINT else own

    @property
    def loses_covariances(self) -> bool:
        return spanning(self.averaging.uncertainty) is not self.averaging.uncertainty

    def effect(self, first: Population, second: Population) -> _Effect:
        if self.measure.function is None:
            shares = measures.shares(self.q)
            both = tracked([first, second])
            before, after = (each.latent if self.name == "latent" else each.quantiles(shares) for each in both)
            propagated = np.atleast_2d(after - before)
            return _Effect(propagated, None, np.zeros(len(propagated)))
        sides = [each.sides for each in tracked([first, second])]
        propagated = np.atleast_2d(self.uncertainty.apply(self.measure.function, *sides))
        conditional = None
        if self.name == "odds_ratio":
            log_ratio = (second.log_odds - first.log_odds) * (1 if self.direction == "above" else -1)
            conditional = self.uncertainty.apply(_exp, log_ratio)
        return _Effect(propagated, conditional, np.broadcast_to(self._error(first, second), len(propagated)))

    def _error(self, first: Population, second: Population) -> Any:
        """Of the integral: the change with twice the nodes, or the standard error over batches of draws."""
        if not first.probed:
            return 0.0
        assert self.measure.function is not None
        probes = self.averaging.uncertainty.extremes(self.averaging.frame.problem)
        pairs = zip(first.probed, second.probed, strict=True)
        results = np.array([probes.apply(self.measure.function, *pair) for pair in pairs])
        own, *others = np.log(results) if self.measure.scale == "log" else results
        errors = np.abs(others[0] - own) if len(others) == 1 else np.std(others, 0, ddof=1) / np.sqrt(len(others))
        return errors.max(-1)

    def change(self, first: _Effect, second: _Effect) -> _Effect:
        def of(before: Any, after: Any) -> Any:
            return self.uncertainty.apply(_ratio, before, after) if self.measure.scale == "log" else after - before

        conditional = None if first.conditional is None else of(first.conditional, second.conditional)
        return _Effect(of(first.propagated, second.propagated), conditional, first.error + second.error)


def _exp(values: Array) -> Any:
    return namespace(values).exp(values)


def _ratio(before: Array, after: Array) -> Array:
    return after / before


def _between(
    comparer: _Comparer, effects: dict[tuple[Any, ...], _Effect], settings: Settings, between: str
) -> tuple[dict[tuple[Any, ...], _Effect], list[Any], str]:
    """Compares the subsets of `by`, or without those the values listed in `at`. Also the new keys' names, and words."""
    require_choice("between", between, ("pairwise", "reference"))
    count = len(settings.by or settings.listed)
    subsets = list(dict.fromkeys(key[:count] for key in effects))
    if len(subsets) < 2:
        raise InputError("between compares two or more subsets. Give them with `by`, or as a list of values in `at`.")
    changes = {}
    for pair in _paired(subsets, between == "pairwise"):
        label = " vs ".join(", ".join(map(str, subset)) for subset in pair[::-1])
        for rest in dict.fromkeys(key[count:] for key in effects):
            changes[label, *rest] = comparer.change(*(effects[*subset, *rest] for subset in pair))
    return changes, ["between", *settings.names[count:], "comparison"], ", ".join(map(str, settings.names[:count]))


def _families(index: pd.Index, varying: list[str]) -> Any:
    """Rows that differ only in those labels; with none, all the rows."""
    labels = index.to_frame(index=False).drop(columns=varying, errors="ignore")
    return labels.groupby(list(labels), sort=False).ngroup().to_numpy() if varying else np.zeros(len(index), int)


class _OneUnit(NamedTuple):
    """In the place of a value: each row's own, or one more."""

    more: int


def _population(averaging: Averaging, block: Block, sample: Sample | None, variable: str, value: Any) -> Population:
    if isinstance(value, _OneUnit):
        value = _one_unit_more(averaging.frame, block.data, variable)[value.more]
    return Population(averaging, block, block.data.assign(**{variable: value}), sample)


def _pairs(frame: ModelFrame, variable: str, values: Any) -> dict[str, tuple[Any, Any]]:
    """From a label to the two values of the variable."""
    continuous, all_pairs = frame.is_continuous(variable), isinstance(values, str) and values == "pairwise"
    if values is None and continuous:
        values = observed_values(frame, variable) if frame.data[variable].nunique() == 2 else []
        # A 0/1 dummy goes from one value to the other; anything else numeric goes up by one.
        if len(values) != 2 or values[1] - values[0] != 1:
            return {f"{variable} + 1 vs {variable}": (_OneUnit(0), _OneUnit(1))}
    elif values is None or all_pairs:
        values = observed_values(frame, variable)
    if isinstance(values, str | set) or not np.iterable(values) or len(given := list(map(tidy, values))) < 2:
        raise InputError(
            f"values must list the reference value and then those to set against it, or be 'pairwise', not {values!r}."
        )
    if any(map(np.ndim, given)):
        raise InputError(f"values must be single values of '{variable}', not {values!r}.")
    return {f"{second} vs {first}": (first, second) for first, second in _paired(given, all_pairs)}


def _paired[T](items: Sequence[T], all_pairs: bool) -> list[tuple[T, T]]:
    """Each later one against the first, or against every earlier one."""
    if all_pairs and len(items) > _MOST_IN_PAIRS:
        raise InputError(f"All pairs are compared for up to {_MOST_IN_PAIRS} values, and there are {len(items):,}.")
    return list(itertools.combinations(items, 2)) if all_pairs else [(items[0], item) for item in items[1:]]


def _one_unit_more(frame: ModelFrame, data: pd.DataFrame, variable: str) -> tuple[Floats, Floats]:
    """A row that would leave the model's range, as that of a spline, takes the last unit of the data's instead."""
    x, (least, most) = data[variable].to_numpy(float), frame.bounds(variable)
    defined = frame.is_defined(data.assign(**{variable: x + 1}))
    if not defined.all() and most - 1 < least:
        raise InputError(
            f"The model is defined for less than one unit of '{variable}'. Give two values to compare, "
            f"such as values=[{least:g}, {most:g}]."
        )
    return np.where(defined, x, most - 1), np.where(defined, x + 1, most)
