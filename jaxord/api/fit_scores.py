"""The methods of a `Fit` that score its predictions."""

from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxord.api.fitted import Fitted
from jaxord.api.kinds import checks_kinds
from jaxord.checks import folds as cross_validation
from jaxord.checks.scores import Forecasts, forecasts, scores
from jaxord.errors import InputError
from jaxord.estimands.measures import level_scores
from jaxord.report.progress import shows_progress
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.seeds import as_key


class Scores(Fitted):
    def score(self, new: Any = None, effects: Any = "average") -> pd.Series:
        """How well the fit predicts: on new data, or optimistically on its own.

        Args:
            new: a frame with the predictors and the response; by default the model's own rows.
            effects: what to do with random effects, as in `predict`.

        Returns:
            Means over the units: `log_score` (the log-probability of the level seen), `rps` (the ranked probability
            score, not divided by K - 1), `accuracy` of the most probable level, and `mae` of the median one. `c_index`
            is the share of the pairs at different levels whose predicted means are in the same order.

        Example:
            >>> fit = jo.Model("rating ~ temp + contact", jo.datasets.wine()).fit("mle")
            >>> print(fit.score().log_score.round(3))
            -1.201
        """
        return scores(self._forecasts(new, effects), level_scores(self.frame))[0]

    @in_double_precision
    @shows_progress
    def _forecasts(self, new: Any, effects: Any) -> Forecasts:
        if new is None:
            self._require_one_data_set("A score on the fit's own rows")
        made = [forecasts(each, new) for each in self._averagings(effects, None)]
        return made[0]._replace(probabilities=np.mean([each.probabilities for each in made], 0))

    @checks_kinds
    def cross_validate(
        self, folds: int = 10, unit: str | None = None, effects: str = "average", *, seed: Any = 0, prob: float = 0.95
    ) -> pd.DataFrame:
        """The scores of `score` out of sample: each fold is predicted by a refit to the others.

        Args:
            folds: how many to deal the units into, each with its share of every level.
            unit: a grouping factor or a column, whose groups are each left out whole. A survey's clusters always are.
            effects: what to do with random effects: "average" (a new group), "zero", or without `unit` "fitted".
            seed: a whole number or a JAX key.
            prob: the share that an interval holds.

        Returns:
            One row for each score, with the standard error over the units or groups as `sd`.
        """
        return cross_validation.table(self.frame, self._held_out(folds, unit, effects, seed), prob)

    @in_double_precision
    @shows_progress
    def _held_out(self, folds: int, unit: str | None, effects: str, seed: Any) -> cross_validation.HeldOut:
        """Kept, so that a plot of the same folds needs no refits."""
        self._require_data("cross_validate")
        if not isinstance(folds, int | np.integer):
            raise InputError(f"folds must be a whole number, not {folds!r}.")
        asked = (folds, unit, effects, np.asarray(jax.random.key_data(key := as_key(seed))).tobytes())
        if asked not in self._folds:
            self._folds[asked] = cross_validation.held_out(
                self.frame, self.uncertainty, self.run, folds, unit, effects, key
            )
        return self._folds[asked]

    @cached_property
    def _folds(self) -> dict[Any, cross_validation.HeldOut]:
        return {}
