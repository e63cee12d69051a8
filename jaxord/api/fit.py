"""The result of `Model.fit`, whatever the method."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxord import checks, storage
from jaxord.api.kinds import checks_kinds
from jaxord.checks import influence
from jaxord.checks.loo import Loo, leave_one_out
from jaxord.core.many_levels import MANY_LEVELS, MAX_DENSE_LEVELS, require_few_levels
from jaxord.core.params import Params
from jaxord.errors import InputError
from jaxord.estimands import contrasts, derived, latent, predictions, simulation, slopes
from jaxord.estimands.averaging import Averaging
from jaxord.estimands.summary import odds_ratio_table, parameter_table, with_wald_tests
from jaxord.fitting.bootstrap import bootstrap
from jaxord.fitting.maximum_likelihood import maximize, refuse_survey, require_maximum_likelihood
from jaxord.fitting.refitting import Settings
from jaxord.fitting.runs import Bootstrapped, Maximized, Run, Sampled
from jaxord.fitting.sandwich import robust_errors
from jaxord.frames import ModelFrame
from jaxord.frames.data.table import column_names
from jaxord.frames.model_frame import same_model
from jaxord.report.description import basic_facts, integration_fact
from jaxord.report.display import Described, Description
from jaxord.report.inference_data import add_log_likelihood, to_data_tree
from jaxord.report.progress import progress_bar, shows_progress
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.seeds import as_key
from jaxord.storage.contents import Contents
from jaxord.uncertainty.diagnostics import convergence_table
from jaxord.uncertainty.moments import with_moments
from jaxord.uncertainty.propagation import Asymptotic, Draws, Resampled, Scale, Uncertainty, params_of
from jaxord.uncertainty.tables import as_table


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Described):
    """A fitted model, from `Model.fit` or `jo.load`. Its fields are internal; use its methods and properties.

    Tables have the columns `estimate`, `sd`, `lower` and `upper`. From a sampler those are the posterior mean (for a
    ratio, the median), SD and equal-tailed interval. From `mle` they are the estimate, its standard error and a Wald
    interval.

    Parameters are named `threshold[mild|severe]`, `x`, `g[T.b]`, `x[mild|severe]` (nonparallel), `scale:g[T.b]`,
    `sd(Intercept|judge)` and `corr(Intercept,x|judge)`.
    """

    frame: ModelFrame
    uncertainty: Uncertainty
    run: Run

    @property
    def method(self) -> str:
        """How it was made: "gibbs", "albert-chib", "nuts", "mle", "bootstrap" or "prior"."""
        return self.run.method

    @property
    def stats(self) -> Mapping[str, Any]:
        """What the engine reported. From a sampler, each entry is a (chains, draws) array, such as `acceptance`."""
        return self.run.stats

    @checks_kinds
    def summary(self, prob: float = 0.95, *, thresholds: bool | None = None) -> pd.DataFrame:
        """The table of the parameters.

        Args:
            prob: the share that an interval holds.
            thresholds: whether to list the thresholds. By default they are left out past 256 levels.

        Returns:
            One row for each parameter. A sampler adds `ess_bulk`, `ess_tail` and `r_hat`. `mle` adds `z` and `p`, and
            `df` where they are a t's.

        Example:
            >>> fit = jo.Model("rating ~ temp + contact", jo.datasets.wine()).fit("mle")
            >>> print(fit.summary().estimate["temp[T.warm]"].round(3))
            2.503
        """
        shown = not self._folds_thresholds if thresholds is None else thresholds
        first = 0 if shown else self.frame.problem.num_levels - 1
        table = parameter_table(self.frame, self._parameters, prob, first)
        if isinstance(self.uncertainty, Asymptotic | Resampled):
            return with_wald_tests(self.frame, table, self.uncertainty.df)
        if first not in self._convergence:
            self._convergence[first] = convergence_table(self._parameters.flat[..., first:], self.frame.names[first:])
        return table.join(self._convergence[first])

    @property
    def _folds_thresholds(self) -> bool:
        problem = self.frame.problem
        return MANY_LEVELS < problem.num_levels <= problem.num_params

    def odds_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """exp(coefficient) under the logit link, with the other predictors and any random effects held still.

        `contrast` gives the population's odds ratios, under any link.

        Args:
            prob: the share that an interval holds.

        Returns:
            One row for each coefficient. A model with scale terms or another link is refused.
        """
        return odds_ratio_table(self.frame, self._parameters, prob)

    @cached_property
    def _parameters(self) -> Uncertainty:
        return self.uncertainty.head(len(self.frame.names))

    @cached_property
    def _convergence(self) -> dict[int, pd.DataFrame]:
        return {}

    @property
    def n(self) -> float:
        """The number of units: the sum of the counts, or the rows of a survey."""
        return self.frame.units

    @property
    def n_params(self) -> int:
        """The free parameters: fewer than the summary's rows if the thresholds have a structure."""
        return self.frame.problem.num_free

    @property
    def params(self) -> Params:
        """The estimate, or the draws with leading axes (chains, draws), as in the array layer."""
        return params_of(self.frame.problem, self.uncertainty)

    @property
    def draws(self) -> pd.DataFrame:
        """A sampler's draws: one row for each (chain, draw), and one column for each parameter."""
        sample = self._require_draws("draws").head(len(self.frame.names))
        return pd.DataFrame(sample.points, latent.draw_index(sample), self.frame.names, copy=True)

    @property
    def idata(self) -> Any:
        """The draws as an ArviZ `DataTree`, with the log-likelihood unless it is large: `to_idata()`."""
        return self.to_idata()

    @checks_kinds
    @in_double_precision
    @shows_progress
    def to_idata(self, log_likelihood: bool | None = None) -> Any:
        """The draws as an ArviZ `DataTree`.

        Args:
            log_likelihood: whether to add each unit's at each draw, for ArviZ's `loo` and `compare`. By default it is
                added up to 25 million values; otherwise the tree's attribute "log_likelihood" says why not.

        Returns:
            The groups `posterior` (or `prior`), `sample_stats`, `observed_data` and `constant_data`; and, if there are
            any, `log_likelihood` and `thinned_effects`.
        """
        draws = self._require_draws("idata")
        tree = to_data_tree(self.frame, self.method, draws, self.stats)
        if log_likelihood or self._has_data:
            self._require_data("log_likelihood")
            add_log_likelihood(tree, self.frame, draws, log_likelihood)
        return tree

    @property
    def loglik(self) -> float:
        """The log-likelihood at the estimate, from `mle`."""
        run = self._maximized("loglik")
        refuse_survey(self.frame, "A likelihood, and so AIC or BIC,")
        return run.loglik

    @property
    def integration(self) -> str:
        """How `mle` integrated the random effects out."""
        run = self._maximized("integration")
        return integration_fact(self.frame, run.nodes, run.loglik_error)

    @property
    def aic(self) -> float:
        """Akaike's criterion, from `mle`: lower is better."""
        return self._criterion("aic", 2)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, from `mle`, with `n` as the sample size."""
        return self._criterion("bic", math.log(self.n))

    def _criterion(self, name: str, price: float) -> float:
        require_maximum_likelihood(self.frame, self._maximized(name), name)
        return price * self.n_params - 2 * self.loglik

    @property
    def cov(self) -> pd.DataFrame:
        """The inverse of the observed information, or the robust or design-based covariance.

        Past 2,000 levels it leaves the thresholds out; `derive` gives the error of any function of them.
        """
        self._maximized("cov")
        assert isinstance(self._parameters, Asymptotic)
        levels = self.frame.problem.num_levels
        first = (levels - 1) * (levels > MAX_DENSE_LEVELS)
        root, names = self._parameters.root[first:], self.frame.names[first:]
        return pd.DataFrame(root @ root.T, names, names)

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
        intervals: "Fit | None" = None,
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
        intervals: "Fit | None" = None,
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
        intervals: "Fit | None" = None,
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

    def _averaging(self, effects: Any = "average", intervals: "Fit | None" = None) -> Averaging:
        if intervals is not None and not (isinstance(intervals, Fit) and same_model(intervals.frame, self.frame)):
            raise InputError("intervals must be the result of this model's bootstrap().")
        return Averaging.of(self.frame, (intervals or self).uncertainty, effects)

    def random_effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Each group's effects. From `mle`: conditional modes, with errors that include the parameters'.

        Args:
            prob: the share that an interval holds.

        Returns:
            A table by factor, group and term.
        """
        if not self.frame.groupings:
            raise InputError("This model has no random effects; add a term such as (1 | site).")
        uncertainty = self._averaging("fitted").uncertainty
        labels = [
            (each.name, group, term) for each in self.frame.groupings for group in each.groups for term in each.terms
        ]
        propagated = uncertainty.points[:, len(self.frame.names) :].T
        index = pd.MultiIndex.from_tuples(labels, names=["factor", "group", "term"])
        summary = uncertainty.summarize(propagated, "identity", prob)
        moments = getattr(self.uncertainty, "moments", None)
        return as_table(summary if moments is None else with_moments(summary, moments), index)

    @checks_kinds
    @in_double_precision
    def bootstrap(
        self,
        replicates: int = 1000,
        *,
        method: str | None = None,
        unit: str | None = None,
        seed: Any = 0,
        progress: bool | None = None,
    ) -> "Fit":
        """Refits by `mle` to reweighted or simulated data, for expanded percentile intervals.

        Args:
            replicates: how many refits to make.
            method: "resample" (random fractional weights for whole clusters, or for units if there are none) or
                "simulate" (from the estimate). The default is to resample, unless factors are crossed.
            unit: the column that defines clusters; by default the outermost grouping factor.
            seed: a whole number or a JAX key.
            progress: whether to show a bar; by default only for a long run in a terminal or notebook.

        Returns:
            A fit whose intervals are from the replicates. It also serves as `intervals=`.
        """
        refuse_survey(self.frame, "`bootstrap`")
        best, run = (self.uncertainty, self.run) if isinstance(self.run, Maximized) else maximize(self.frame, {})
        estimate, key = best.flat[: len(self.frame.names)], as_key(seed)
        with progress_bar("bootstrap", progress) as report:
            result = bootstrap(self.frame, estimate, Settings.of(run), replicates, method, unit, key, report)
        return Fit(self.frame, *result)

    @property
    def failed(self) -> int:
        """How many of a bootstrap's refits found no estimate."""
        if not isinstance(self.run, Bootstrapped):
            raise InputError("`failed` belongs to the result of bootstrap().")
        return self.run.failed

    @checks_kinds
    @in_double_precision
    def derive(
        self, fn: Callable[[derived.NamedParams], Any], *, scale: Scale = "identity", prob: float = 0.95
    ) -> pd.DataFrame:
        """The table for a JAX function of the parameters: by draws, or by the delta method.

        From a sampler, the `estimate` of an event such as `p["x"] > 0` is its posterior probability, and its `sd` and
        interval are its Monte Carlo error.

        Args:
            fn: a JAX function of the parameters. It reads `p["x"]` or `p.coef`, and returns a number, an array or a
                dict of them.
            scale: where a delta-method interval is symmetric: "identity", "log" to keep it positive, or "logit" to keep
                it between 0 and 1. Use "log" for a ratio, whose estimate from a sampler is then the median.
            prob: the share that an interval holds.

        Returns:
            One row for each value that `fn` returns.

        Example:
            >>> fit = jo.Model("rating ~ temp + contact", jo.datasets.wine()).fit("mle")
            >>> fit.derive(lambda p: p["temp[T.warm]"] - p["contact[T.yes]"]).estimate.round(2).item()
            0.98
        """
        return derived.derive(self.frame, self.uncertainty, fn, scale, prob)

    @checks_kinds
    @in_double_precision
    @shows_progress
    def latent(self, *, raw: bool = False, seed: Any = 0, prob: float = 0.95) -> pd.DataFrame:
        """Each observation's latent value given its level; in a sequential model, one per stage reached.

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
    def loo(self, unit: str | None = None) -> Loo:
        """Leave-one-out cross-validation of a sampler's fit. With counts it leaves out one unit, not one row.

        Args:
            unit: a grouping factor or a column, to leave out each of its groups whole. A group's own random effects are
                then integrated out, so the score is for predicting a new group.

        Returns:
            The scores, in total and for each unit.
        """
        self._require_data("loo")
        if unit not in self._scores:
            self._scores[unit] = leave_one_out(self.frame, self._require_draws("loo"), unit)
        return self._scores[unit]

    @checks_kinds
    @in_double_precision
    @shows_progress
    def simulate(
        self, replicates: int = 1, new: Any = None, effects: str = "average", *, seed: Any = 0
    ) -> pd.DataFrame:
        """New responses. Each replicate has its own posterior draw, or the estimate.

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
        return checks.goodness_of_fit(self._averaging(), by, replicates, as_key(seed), prob)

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
    def robust(self, cluster: str | None = None) -> "Fit":
        """The same estimate with sandwich errors, which hold under any dependence within a cluster.

        Args:
            cluster: a column; by default each unit is one, or each group of the outermost factor.

        Returns:
            A fit that has those errors in every table.
        """
        run, estimate = self._maximized("robust"), self._parameters.flat
        refuse_survey(self.frame, "`robust`")
        require_few_levels(self.frame.problem, "`robust`", "Use bootstrap(), or round the response.")
        uncertainty, errors = robust_errors(self.frame, estimate, Settings.of(run), cluster)
        return Fit(self.frame, uncertainty, replace(run, errors=errors))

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

    @property
    def _has_data(self) -> bool:
        return isinstance(self.run, Maximized) or (isinstance(self.run, Sampled) and not self.run.of_prior)

    def _require_data(self, wanted: str) -> None:
        if not self._has_data:
            raise InputError(f"`{wanted}` needs the result of model.fit(), not draws from the {self.method}.")

    def _require_likelihood(self, wanted: str) -> Maximized:
        if not isinstance(self.run, Maximized):
            raise InputError(f"`{wanted}` belongs to a fit by mle. A fit by {self.method} has its summary and loo().")
        require_maximum_likelihood(self.frame, self.run, wanted)
        if self.run.errors is not None:
            raise InputError(f"`{wanted}` rests on the likelihood, so robust errors play no part; use the fit itself.")
        return self.run

    @cached_property
    def _scores(self) -> dict[str | None, Loo]:
        return {}

    def _require_draws(self, wanted: str) -> Draws:
        if not (isinstance(self.run, Sampled) and isinstance(self.uncertainty, Draws)):
            raise InputError(
                f"`{wanted}` needs posterior draws: fit by gibbs. A fit by mle has `cov`, `aic` and `bic`."
            )
        return self.uncertainty

    def _maximized(self, wanted: str) -> Maximized:
        if not isinstance(self.run, Maximized):
            raise InputError(f"`{wanted}`, AIC and BIC belong to a fit by mle. A fit by {self.method} has `loo()`.")
        return self.run

    def save(self, path: str | os.PathLike[str], *, keep: str | Sequence[str] = ()) -> None:
        """Writes one netCDF file, for `jo.load` or ArviZ.

        It holds the data's index and the columns that the model uses, so share it as you would those.

        Args:
            path: the file, in a folder that exists. One of that name is replaced.
            keep: further columns to store, such as one for `by=` or `unit=`.
        """
        storage.write(Contents(self.frame, self.uncertainty, self.run), path, column_names("keep", keep))

    def _describe(self) -> Description:
        facts = basic_facts(self.frame) | {"method": self.run.in_words(self.uncertainty)}
        if isinstance(self.run, Maximized) and self.frame.survey is None:
            facts["integration"] = self.integration * bool(self.frame.groupings)
            facts["fit"] = f"log-likelihood {self.loglik:.2f}"
            if not self.run.penalized:
                facts["fit"] += f", AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        if self._folds_thresholds:
            facts["thresholds"] = f"{self.frame.problem.num_levels - 1:,}, listed by summary(thresholds=True)"
        return Description(self.frame.spec.formula, facts, self.summary())


def load(path: str | os.PathLike[str]) -> Fit:
    """Reads a saved fit. No code in the file is run.

    Args:
        path: a file that `Fit.save` wrote, in this release or an earlier one.

    Returns:
        The fit, as it was.
    """
    return Fit(*storage.read(path))
