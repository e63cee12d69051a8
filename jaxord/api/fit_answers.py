"""The methods of a `Fit` that predict and compare."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from jaxord.api.fitted import Fitted
from jaxord.api.kinds import checks_kinds
from jaxord.errors import InputError
from jaxord.estimands import contrasts, means, predictions, slopes
from jaxord.estimands.estimate import Estimate, pool
from jaxord.estimands.occupancy import occupancy
from jaxord.report.progress import shows_progress
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.progress import tracked


class Answers(Fitted):
    @checks_kinds
    @in_double_precision
    @shows_progress
    def predict_proba(self, new: Any = None, effects: Any = "average") -> pd.DataFrame:
        """Each level's probability: the `estimate` of `predict`, without the cost of intervals.

        Args:
            new: a frame, or a dict of values, with the predictors; by default the model's own rows.
            effects: what to do with random effects: "average" (integrated out: a new group), "zero", "fitted", or a
                `jaxord.effects` distribution to integrate over in their place.

        Returns:
            One row for each row, and one column for each level.

        Example:
            >>> fit = jo.Model("rating ~ temp + contact", jo.datasets.wine()).fit("mle")
            >>> fit.predict_proba({"temp": "warm", "contact": "yes"}).round(2).to_numpy()
            array([[0.  , 0.05, 0.3 , 0.36, 0.27]])
        """
        first, *others = (predictions.predict_proba(each, new) for each in self._averagings(effects, None))
        return sum((each.to_numpy() for each in others), first) / (1 + len(others)) if others else first

    @checks_kinds
    @in_double_precision
    @shows_progress
    def predict(
        self,
        new: Any = None,
        kind: str = "probability",
        effects: Any = "average",
        *,
        q: float | Sequence[float] | None = None,
        values: Any = None,
        draws: bool = False,
        prob: float = 0.95,
        intervals: "Fitted | None" = None,
    ) -> pd.DataFrame:
        """Predictions with intervals.

        Args:
            new: a frame, or a dict of values, with the predictors; by default the model's own rows.
            kind: "probability" (per level), "cumulative" or "odds" (of being at or below each cutpoint), "exceedance"
                (of being at or above a value), "mean" (of numeric levels, or else of 1 to K), "quantile" or "latent"
                (the linear predictor).
            effects: what to do with random effects: "average" (integrated out: a new group), "zero", "fitted", or a
                `jaxord.effects` distribution to integrate over in their place.
            q: which quantiles; the median by default. Each is a level, and so are its interval's ends.
            values: those of the response for "exceedance"; by default every level but the lowest.
            draws: whether to return a sampler's draws, by (chain, draw), with a column for each row of the table.
            prob: the share that an interval holds.
            intervals: the result of `bootstrap()`, to take the intervals from it.

        Returns:
            A table by row, and within it by level, cutpoint, value or quantile.
        """
        parts = self._averagings(effects, intervals)
        if draws:
            return predictions.predicted_draws(parts, new, kind, q, values)
        return predictions.predict(parts, new, kind, prob, q, values)

    @checks_kinds
    @in_double_precision
    @shows_progress
    def means(
        self,
        variables: str | Sequence[str] | None = None,
        kind: str = "probability",
        effects: Any = "average",
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        over: str = "data",
        *,
        q: float | Sequence[float] | None = None,
        values: Any = None,
        population: bool | str = False,
        draws: bool = False,
        prob: float = 0.95,
        intervals: "Fitted | None" = None,
    ) -> pd.DataFrame:
        """Adjusted distributions: every row is given each value of `variables`, and its probabilities are averaged.

        Args:
            variables: the predictors to set, in every combination. Each takes its values in the data, or those in `at`.
            kind: what to report of the averaged distribution, as in `predict`.
            effects: what to do with random effects: "average" (integrated out: a new group), "zero", "fitted", or a
                `jaxord.effects` distribution to integrate over in their place.
            at: other predictors to set, as `{"age": 50}`. A list, as `{"week": [1, 6]}`, gives a block for each value.
            by: columns for whose values the rows are averaged apart.
            over: "data" for the data's own rows; or "grid" for each combination of the factors' levels equally, with
                other predictors at their means.
            q: which quantiles; the median by default.
            values: those of the response for "exceedance"; by default every level but the lowest.
            population: whether the errors also allow for the rows being a sample. Groups or a survey's clusters are
                taken whole; or name the column of what was sampled.
            draws: whether to return a sampler's draws, by (chain, draw), with a column for each row of the table.
            prob: the share that an interval holds.
            intervals: the result of `bootstrap()`, to take the intervals from it.

        Returns:
            A table by `by`, the lists in `at`, `variables`, and level, cutpoint, value or quantile.

        Example:
            >>> fit = jo.Model("rating ~ temp + contact", jo.datasets.wine()).fit("mle")
            >>> fit.means("temp", kind="mean").estimate.round(2).to_dict()
            {'cold': 2.36, 'warm': 3.48}
        """
        options = {"kind": kind, "at": at, "by": by, "over": over, "population": population, "q": q, "values": values}
        estimate = self._averaged(means.means, effects, intervals, variables, **options)
        return estimate.draws() if draws else estimate.table(prob)

    @checks_kinds
    @in_double_precision
    @shows_progress
    def contrast(
        self,
        variable: str,
        values: Sequence[Any] | None = None,
        measure: str = "odds_ratio",
        effects: Any = "average",
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        direction: str = "above",
        *,
        over: str = "data",
        between: str | None = None,
        q: float | Sequence[float] | None = None,
        null: float | None = None,
        joint: bool | str = False,
        population: bool | str = False,
        draws: bool = False,
        prob: float = 0.95,
        intervals: "Fitted | None" = None,
    ) -> pd.DataFrame:
        """The effect of setting `variable` to its second value and not its first, for the data's rows.

        Probabilities are averaged over the effects and the rows, and then compared. An odds ratio
        comes with the `conditional` one, within one row and group.

        Args:
            variable: the predictor to set.
            values: the reference value, and then those to set against it; or "pairwise" for all pairs. By default each
                level against the first, or one unit more.
            measure: "odds_ratio", "risk_difference" or "risk_ratio" per cutpoint; "probability_difference" per level;
                "win_probability", "win_odds", "mean_difference", "quantile_difference" or "latent".
            effects: what to do with random effects: "average" (integrated out: a new group), "zero", "fitted", or a
                `jaxord.effects` distribution to integrate over in their place.
            at: other predictors to set, as `{"age": 50}`. A list, as `{"week": [1, 6]}`, gives a block for each value.
            by: columns for whose values the rows are averaged apart.
            direction: whether the event at a cutpoint is being "above" it, or at or "below" it.
            over: "data" for the data's own rows; or "grid" for each combination of the factors' levels equally, with
                other predictors at their means.
            between: "pairwise" or "reference", to compare the effects of the subsets in `by`, or without those of the
                values listed in `at`. Ratios are divided, and other measures subtracted.
            q: which quantiles, for "quantile_difference"; the median by default.
            null: the value or margin to test against; by default no effect.
            joint: whether the intervals hold jointly for the comparisons of each block and cutpoint; or "table" to
                take all the rows together, in `p_adjusted` too.
            population: whether the errors also allow for the rows being a sample. Groups or a survey's clusters are
                taken whole; or name the column of what was sampled.
            draws: whether to return a sampler's draws, by (chain, draw), with a column for each row of the table.
            prob: the share that an interval holds.
            intervals: the result of `bootstrap()`, to take the intervals from it.

        Returns:
            A table by `by`, the lists in `at`, comparison, and cutpoint or level. It has the two-sided `p`, or from a
            sampler `p_above`, the probability of exceeding `null`. All pairs, `between` and `joint` add the max-t
            `p_adjusted`. `estimand` and the integration `error` are printed as a caption and a footnote.

        Example:
            >>> fit = jo.Model("rating ~ temp + contact", jo.datasets.wine()).fit("mle")
            >>> fit.contrast("temp", measure="risk_difference").estimate.round(2).tolist()
            [0.12, 0.46, 0.38, 0.16]
        """
        rows = {"at": at, "by": by, "over": over, "population": population}
        compared = {"measure": measure, "direction": direction, "q": q, "between": between, "joint": joint}
        estimate = self._averaged(contrasts.contrast, effects, intervals, variable, values, **rows, **compared)
        return estimate.draws() if draws else estimate.tested(prob, null, bool(joint))

    @checks_kinds
    @in_double_precision
    @shows_progress
    def slopes(
        self,
        variable: str,
        effects: Any = "average",
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        *,
        over: str = "data",
        null: float | None = None,
        draws: bool = False,
        prob: float = 0.95,
        intervals: "Fitted | None" = None,
    ) -> pd.DataFrame:
        """The derivative of each level's probability in `variable`, averaged as in `contrast`.

        Args:
            variable: a continuous predictor.
            effects: what to do with random effects: "average" (integrated out: a new group), "zero", "fitted", or a
                `jaxord.effects` distribution to integrate over in their place.
            at: other predictors to set, as `{"age": 50}`. A list, as `{"week": [1, 6]}`, gives a block for each value.
            by: columns for whose values the rows are averaged apart.
            over: "data" for the data's own rows; or "grid" for each combination of the factors' levels equally, with
                other predictors at their means.
            null: the value to test against; by default zero.
            draws: whether to return a sampler's draws, by (chain, draw), with a column for each row of the table.
            prob: the share that an interval holds.
            intervals: the result of `bootstrap()`, to take the intervals from it.

        Returns:
            A table by `by`, the lists in `at`, and level; with `p` or `p_above`, as in `contrast`.
        """
        estimate = self._averaged(slopes.slopes, effects, intervals, variable, at=at, by=by, over=over)
        return estimate.draws() if draws else estimate.tested(prob, null)

    @checks_kinds
    @in_double_precision
    @shows_progress
    def occupancy(
        self,
        start: Any,
        time: str,
        times: Sequence[float],
        absorbing: Any = (),
        compare: str | None = None,
        states: Any = None,
        *,
        effects: Any = "average",
        origin: float | None = None,
        null: float | None = None,
        draws: bool = False,
        prob: float = 0.95,
        intervals: "Fitted | None" = None,
    ) -> pd.DataFrame:
        """The probability of each state over time, from a model fitted to `jo.transitions`.

        Args:
            start: one row for each patient, with the predictors, and with `previous` as the first state.
            time: the column of the visits' times.
            times: one for each step. The model's `gap` is set to their spacing; without it, space them as the data.
            absorbing: the states that nobody leaves, such as death.
            compare: a predictor, such as the arm, whose values every patient is given in turn.
            states: those to give the mean time in. The state at a visit counts for the whole time since the last.
            effects: what to do with random effects: "average" (each patient keeps one throughout, and it is integrated
                out), "zero", "fitted", or a `jaxord.effects` distribution to integrate over in their place.
            origin: the time of the first state; by default as long before `times` as the data's visits then were.
            null: the difference in mean time to test against; by default zero.
            draws: whether to return a sampler's draws, by (chain, draw), with a column for each row of the table.
            prob: the share that an interval holds.
            intervals: the result of `bootstrap()`, to take the intervals from it.

        Returns:
            A table by `compare`, time and level, averaged over the patients. With `states`, the mean time for each
            value of `compare`, and then its difference from the first's, with `p` or `p_above` as in `contrast`.
        """
        if null is not None and (states is None or compare is None):
            raise InputError("null goes with `states` and `compare`, whose difference it is tested against.")
        course = {"time": time, "times": list(times), "absorbing": absorbing, "origin": origin}
        estimate = self._averaged(occupancy, effects, intervals, start, compare=compare, states=states, **course)
        if draws:
            return estimate.draws()
        return estimate.table(prob) if states is None or compare is None else estimate.tested(prob, null)

    def _averaged(
        self, estimand: Callable[..., Estimate], effects: Any, intervals: Fitted | None, *args: Any, **options: Any
    ) -> Estimate:
        return pool([estimand(each, *args, **options) for each in tracked(self._averagings(effects, intervals))])
