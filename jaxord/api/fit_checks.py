"""The methods of a `Fit` that check the model against its data."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxord import checks
from jaxord.api.fit_parameters import Parameters
from jaxord.api.kinds import checks_kinds
from jaxord.checks import influence
from jaxord.core.many_levels import require_few_levels
from jaxord.estimands import derived, latent, simulation
from jaxord.fitting.maximum_likelihood import refuse_survey
from jaxord.fitting.runs import Maximized
from jaxord.report.progress import shows_progress
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.seeds import as_key


class Checks(Parameters):
    @checks_kinds
    @in_double_precision
    @shows_progress
    def latent(self, *, raw: bool = False, seed: Any = 0, prob: float = 0.95) -> pd.DataFrame:
        """Each observation's latent value given its level or range; in a sequential model, one per stage reached.

        A fit by `mle` holds the parameters at their estimate. An adjacent-category model has no latent values.

        Args:
            raw: whether to return the draws themselves.
            seed: a whole number or a JAX key.
            prob: the share that an interval holds.

        Returns:
            A table by observation; or, with `raw`, one row per draw and one column per latent value.
        """
        self._require_data("latent")
        require_few_levels(self.frame.problem, "`latent`", "See predict(kind='latent') and residuals().")
        return latent.latent(
            self.frame,
            self.uncertainty if isinstance(self.run, Maximized) else self._require_draws("latent"),
            as_key(seed),
            raw,
            prob,
        )

    @checks_kinds
    @in_double_precision
    @shows_progress
    def simulate(
        self, replicates: int = 1, new: Any = None, effects: str = "average", *, seed: Any = 0
    ) -> pd.DataFrame:
        """New responses, none of them censored. Each replicate has its own posterior draw, or the estimate.

        Args:
            replicates: how many data sets to make.
            new: a frame, or a dict of values, with the predictors; by default the model's own rows.
            effects: "average" for new random effects, shared within each group (without a column of groups, each row is
                its own); "zero"; or "fitted".
            seed: a whole number or a JAX key.

        Returns:
            One column for each replicate. Data with counts gives counts, by (row, level).
        """
        return simulation.simulate(self._averaging(effects), new, replicates, as_key(seed))

    @checks_kinds
    @in_double_precision
    @shows_progress
    def residuals(self, kind: str = "surrogate", effects: str = "average", *, seed: Any = 0) -> pd.Series:
        """One random residual per unit, whose distribution is known if the model is right.

        Args:
            kind: "surrogate" (follows the link's noise, as the latent value less eta does) or "quantile" (randomised
                quantile residuals, standard normal).
            effects: "average" judges each row against the population, and "fitted" against its own group.
            seed: a whole number or a JAX key.

        Returns:
            One value for each unit.
        """
        return checks.residuals(self._averaging(effects), kind, as_key(seed))

    @checks_kinds
    @in_double_precision
    @shows_progress
    def goodness_of_fit(
        self, by: str | Sequence[str] | None = None, *, replicates: int = 1000, seed: Any = 0, prob: float = 0.95
    ) -> checks.GoodnessOfFit:
        """Observed against expected counts, with p-values from simulating the fit.

        The rows are grouped by each column of `by` in turn; by default by the fitted mean and by each predictor.
        A censored unit is counted at a level within its range, drawn from the fit.

        Args:
            by: columns to group the rows by, each in turn. By default, the fitted mean and every predictor.
            replicates: how many data sets to simulate.
            seed: a whole number or a JAX key.
            prob: the share that an interval holds.

        Returns:
            The tables of counts, and their p-values.
        """
        self._require_data("goodness_of_fit")
        refuse_survey(self.frame, "`goodness_of_fit`")
        require_few_levels(self.frame.problem, "`goodness_of_fit`", "See residuals(), or bin the response.")
        return checks.goodness_of_fit(self.frame, self.uncertainty, by, replicates, as_key(seed), prob)

    @checks_kinds
    @in_double_precision
    @shows_progress
    def test_parallel(self, *, differences: bool = False, seed: Any = 0, prob: float = 0.95) -> pd.DataFrame:
        """Whether each term, and then all together, has one effect at every cutpoint. It refits once per term.

        By `mle` the test is a likelihood ratio. By a sampler, `p` is the posterior probability of differences further
        from their mean than zero is, and `elpd_diff` is what LOO gains by making the term nonparallel.

        Args:
            differences: whether to return each cutpoint's coefficient, and its difference from their mean, in place of
                the tests.
            seed: a whole number or a JAX key.
            prob: the share that an interval holds.

        Returns:
            `statistic`, `df` and `p` for each term; or a table by coefficient and cutpoint.
        """
        if isinstance(self.run, Maximized):
            self._require_likelihood("test_parallel")
        self._require_data("test_parallel")
        require_few_levels(self.frame.problem, "`test_parallel`")
        key = as_key(seed)
        refits = self._refits.setdefault(
            np.asarray(jax.random.key_data(key)).tobytes(), checks.Refits(self.frame, self.uncertainty, self.run, key)
        )
        return refits.differences(prob) if differences else refits.test_parallel()

    @cached_property
    def _refits(self) -> dict[bytes, checks.Refits]:
        return {}

    @checks_kinds
    @in_double_precision
    @shows_progress
    def drop_terms(self) -> pd.DataFrame:
        """The likelihood-ratio test of dropping each term that no interaction contains, scale terms included.

        Returns:
            For each term, `statistic`, `df` and `p`, and the smaller model's `loglik` and `aic`.
        """
        return checks.drop_terms(self.frame, self._require_likelihood("drop_terms"))

    @checks_kinds
    @in_double_precision
    @shows_progress
    def profile(self, parameters: str | Sequence[str] | None = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Profile-likelihood intervals, for a fit by `mle`.

        Args:
            parameters: their names; by default all but the thresholds.
            prob: the share that an interval holds.

        Returns:
            Their table. An end that the likelihood never reaches is infinite, or the edge of the range.
        """
        run = self._require_likelihood("profile")
        return checks.profile(self.frame, self.summary(prob, thresholds=True), run, parameters, prob)

    @checks_kinds
    @in_double_precision
    @shows_progress
    def influence(self, fn: Callable[[derived.NamedParams], Any] | None = None) -> pd.DataFrame:
        """How each observation moves the parameters, or a function of them as in `derive`.

        It is the derivative of the estimate in the observation's weight, so leaving out one unit
        changes the estimate by about minus that.

        Args:
            fn: a function as for `derive`; by default, the parameters themselves.

        Returns:
            One row for each observation, and one column for each parameter or value.
        """
        self._require_data("influence")
        require_few_levels(self.frame.problem, "`influence`")
        return influence.of_rows(self.frame, self.uncertainty, self.run, fn)
