"""The methods of a `Fit` that predict and compare."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jaxord.api.fitted import Fitted
from jaxord.api.kinds import checks_kinds
from jaxord.estimands import contrasts, predictions, slopes
from jaxord.report.progress import shows_progress
from jaxord.runtime.precision import in_double_precision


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
        return predictions.predict_proba(self._averaging(effects), new)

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
        prob: float = 0.95,
        intervals: "Fitted | None" = None,
    ) -> pd.DataFrame:
        """Predictions with intervals.

        Args:
            new: a frame, or a dict of values, with the predictors; by default the model's own rows.
            kind: "probability" (per level), "cumulative" or "odds" (of being at or below each cutpoint), "mean" (of
                numeric levels, or else of 1 to K), "quantile" or "latent" (the linear predictor).
            effects: what to do with random effects: "average" (integrated out: a new group), "zero", "fitted", or a
                `jaxord.effects` distribution to integrate over in their place.
            q: which quantiles; the median by default. Each is a level, and so are its interval's ends.
            prob: the share that an interval holds.
            intervals: the result of `bootstrap()`, to take the intervals from it.

        Returns:
            A table by row, and within it by level, cutpoint or quantile.
        """
        return predictions.predict(self._averaging(effects, intervals), new, kind, prob, q)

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
        prob: float = 0.95,
        intervals: "Fitted | None" = None,
    ) -> pd.DataFrame:
        """The effect of setting `variable` to its second value and not its first, for the data's rows.

        Probabilities are averaged over the effects and the rows, and then compared. An odds ratio
        comes with the `conditional` one, within one row and group. `error` is the integration error,
        on the log scale for a ratio.

        Args:
            variable: the predictor to set.
            values: the reference value, and then those to set against it. By default each level against the first, or
                one unit more.
            measure: "odds_ratio", "risk_difference" or "risk_ratio" per cutpoint, "probability_difference" per level,
                "win_probability" or "mean_difference".
            effects: what to do with random effects: "average" (integrated out: a new group), "zero", "fitted", or a
                `jaxord.effects` distribution to integrate over in their place.
            at: other predictors to hold at one value, as `{"age": 50}`.
            by: columns for whose values the rows are averaged apart.
            direction: whether the event at a cutpoint is being "above" it, or at or "below" it.
            prob: the share that an interval holds.
            intervals: the result of `bootstrap()`, to take the intervals from it.

        Returns:
            A table by `by`, comparison, and cutpoint or level. `estimand` says what each row holds.

        Example:
            >>> fit = jo.Model("rating ~ temp + contact", jo.datasets.wine()).fit("mle")
            >>> fit.contrast("temp", measure="risk_difference").estimate.round(2).tolist()
            [0.12, 0.46, 0.38, 0.16]
        """
        return contrasts.contrast(
            self._averaging(effects, intervals), variable, values, measure, at, by, direction, prob
        )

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
        prob: float = 0.95,
        intervals: "Fitted | None" = None,
    ) -> pd.DataFrame:
        """The derivative of each level's probability in `variable`, averaged as in `contrast`.

        Args:
            variable: a continuous predictor.
            effects: what to do with random effects: "average" (integrated out: a new group), "zero", "fitted", or a
                `jaxord.effects` distribution to integrate over in their place.
            at: other predictors to hold at one value, as `{"age": 50}`.
            by: columns for whose values the rows are averaged apart.
            prob: the share that an interval holds.
            intervals: the result of `bootstrap()`, to take the intervals from it.

        Returns:
            A table by `by` and level.
        """
        return slopes.slopes(self._averaging(effects, intervals), variable, at, by, prob)
