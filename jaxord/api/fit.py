"""The result of `Model.fit`, whatever the method."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxord import checks, storage
from jaxord.api.kinds import checks_kinds
from jaxord.checks import influence
from jaxord.checks.loo import Loo, leave_one_out
from jaxord.core.params import Params
from jaxord.errors import InputError
from jaxord.estimands import contrasts, derived, latent, predictions, simulation, slopes
from jaxord.estimands.averaging import Averaging
from jaxord.estimands.summary import odds_ratio_table, parameter_table, with_wald_tests
from jaxord.fitting.bootstrap import bootstrap
from jaxord.fitting.maximum_likelihood import maximize, refuse_survey, require_maximum_likelihood
from jaxord.fitting.refitting import Settings
from jaxord.fitting.sandwich import robust_errors
from jaxord.frames import ModelFrame
from jaxord.frames.data.table import column_names
from jaxord.frames.model_frame import same_model
from jaxord.report.description import basic_facts, integration_fact, method_fact
from jaxord.report.display import Described, Description
from jaxord.report.inference_data import add_log_likelihood, to_data_tree
from jaxord.report.progress import progress_bar
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.seeds import as_key
from jaxord.storage.contents import Contents
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.diagnostics import convergence_table
from jaxord.uncertainty.propagation import Asymptotic, Draws, Resampled, Scale, Uncertainty, params_of
from jaxord.uncertainty.tables import as_table


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Described):
    """Tables have the columns `estimate`, `sd`, `lower` and `upper`.

    From a sampler those are the posterior mean (for a ratio, the median), SD and equal-tailed interval.
    From `mle` they are the estimate, its standard error and a Wald interval.
    """

    frame: ModelFrame
    method: str
    uncertainty: Uncertainty
    stats: Mapping[str, Any] = field(default_factory=dict)
    """What the engine reported: per draw for a sampler."""

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Every parameter, with `ess_bulk`, `ess_tail` and `r_hat` from a sampler, or `z` and `p` from `mle`."""
        table = parameter_table(self.frame, self._parameters, prob)
        if isinstance(self.uncertainty, Asymptotic | Resampled):
            return with_wald_tests(self.frame, table, self.uncertainty.df)
        return table.join(self._convergence)

    def odds_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """exp(coefficient) under the logit link, with the other predictors and any random effects held still.

        `contrast` gives the population's odds ratios, under any link.
        """
        return odds_ratio_table(self.frame, self._parameters, prob)

    @cached_property
    def _parameters(self) -> Uncertainty:
        return self.uncertainty.head(len(self.frame.names))

    @cached_property
    def _convergence(self) -> pd.DataFrame:
        return convergence_table(self._parameters.flat, self.frame.names)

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
        sample = self.require_draws("draws").head(len(self.frame.names))
        return pd.DataFrame(sample.points, latent.draw_index(sample), self.frame.names, copy=True)

    @property
    def idata(self) -> Any:
        """The draws as an ArviZ `DataTree`, with the log-likelihood unless it is large: `to_idata()`."""
        return self.to_idata()

    @checks_kinds
    @in_double_precision
    def to_idata(self, log_likelihood: bool | None = None) -> Any:
        """The draws as an ArviZ `DataTree`.

        Args:
            log_likelihood: whether to add each unit's at each draw, for ArviZ's `loo` and `compare`. By default it is
                added up to 25 million values; otherwise the tree's attribute "log_likelihood" says why not.
        """
        draws = self.require_draws("idata")
        tree = to_data_tree(self.frame, self.method, draws, self.stats)
        if log_likelihood or self.method != "prior":
            self._require_data("log_likelihood")
            add_log_likelihood(tree, self.frame, draws, log_likelihood)
        return tree

    @property
    def loglik(self) -> float:
        self._estimate("loglik")
        refuse_survey(self.frame, "A likelihood, and so AIC or BIC,")
        return float(self.stats["loglik"])

    @property
    def integration(self) -> str:
        """How `mle` integrated the random effects out."""
        self._estimate("integration")
        return integration_fact(self.frame, self.stats["nodes"])

    @property
    def aic(self) -> float:
        return self._criterion("aic", 2)

    @property
    def bic(self) -> float:
        return self._criterion("bic", math.log(self.n))

    def _criterion(self, name: str, price: float) -> float:
        require_maximum_likelihood(self.frame, self.stats, name)
        return price * self.n_params - 2 * self.loglik

    @property
    def cov(self) -> pd.DataFrame:
        """The inverse of the observed information, or the robust or design-based covariance."""
        root: Floats = self._estimate("cov").head(len(self.frame.names)).root
        return pd.DataFrame(root @ root.T, self.frame.names, self.frame.names)

    @checks_kinds
    @in_double_precision
    def predict_proba(self, new: Any = None, effects: Any = "average") -> pd.DataFrame:
        """Each level's probability for each row of `new`, or of the data: the `estimate` of `predict`."""
        return predictions.predict_proba(self.averaging(effects), new)

    @checks_kinds
    @in_double_precision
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
        """Predictions with intervals for each row of `new`, or of the data.

        Args:
            kind: "probability" (per level), "cumulative" or "odds" (of being at or below each cutpoint),
                "mean" (of numeric levels, or else of 1 to K), "quantile" or "latent" (the linear predictor).
            q: which quantiles; the median by default. Each is a level, and so are its interval's ends.
            effects: "average" (integrated out: a new group), "zero", "fitted", or a `jaxord.effects`
                distribution to integrate over in their place.
            intervals: the result of `bootstrap()`, to take the intervals from it.
        """
        return predictions.predict(self.averaging(effects, intervals), new, kind, prob, q)

    @checks_kinds
    @in_double_precision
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
            values: by default each level against the reference, or one unit more.
            measure: "odds_ratio", "risk_difference" or "risk_ratio" per cutpoint, "probability_difference"
                per level, "win_probability" or "mean_difference".
            effects, intervals: as for `predict`.
            at: other predictors to hold at one value.
            by: columns for whose values the rows are averaged apart.
            direction: whether the event at a cutpoint is being "above" it, or at or "below" it.
        """
        return contrasts.contrast(
            self.averaging(effects, intervals), variable, values, measure, at, by, direction, prob
        )

    @checks_kinds
    @in_double_precision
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
        """The derivative of each level's probability in `variable`, averaged as in `contrast`."""
        return slopes.slopes(self.averaging(effects, intervals), variable, at, by, prob)

    def averaging(self, effects: Any = "average", intervals: "Fit | None" = None) -> Averaging:
        if intervals is not None and not (isinstance(intervals, Fit) and same_model(intervals.frame, self.frame)):
            raise InputError("intervals must be the result of this model's bootstrap().")
        return Averaging.of(self.frame, (intervals or self).uncertainty, effects)

    def random_effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Each group's effects. From `mle`: conditional modes, with errors that include the parameters'."""
        if not self.frame.groupings:
            raise InputError("This model has no random effects; add a term such as (1 | site).")
        uncertainty = self.averaging("fitted").uncertainty
        labels = [
            (each.name, group, term) for each in self.frame.groupings for group in each.groups for term in each.terms
        ]
        propagated = uncertainty.points[:, len(self.frame.names) :].T
        index = pd.MultiIndex.from_tuples(labels, names=["factor", "group", "term"])
        return as_table(uncertainty.summarize(propagated, "identity", prob), index)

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
        """Refits by `mle` to reweighted or simulated data. The result is a fit with expanded percentile intervals.

        Args:
            method: "resample" (random fractional weights for whole clusters, or for units if there are none) or
                "simulate" (from the estimate). The default is to resample, unless factors are crossed.
            unit: the column that defines clusters; by default the outermost grouping factor.
        """
        refuse_survey(self.frame, "`bootstrap`")
        best, stats = (self.uncertainty, self.stats) if self.method == "mle" else maximize(self.frame, {})
        estimate, key = best.flat[: len(self.frame.names)], as_key(seed)
        with progress_bar("bootstrap", progress) as report:
            result = bootstrap(self.frame, estimate, Settings.of(stats), replicates, method, unit, key, report)
        return Fit(self.frame, "bootstrap", *result)

    @property
    def failed(self) -> int:
        """How many of a bootstrap's refits found no estimate."""
        if self.method != "bootstrap":
            raise InputError("`failed` belongs to the result of bootstrap().")
        return int(self.stats["failed"])

    @checks_kinds
    @in_double_precision
    def derive(
        self, fn: Callable[[derived.NamedParams], Any], *, scale: Scale = "identity", prob: float = 0.95
    ) -> pd.DataFrame:
        """The table for a JAX function of the parameters: by draws, or by the delta method.

        `fn` reads `p["x"]` or `p.coef`, and returns a number, an array or a dict of them. From a
        sampler, the `estimate` of a comparison is its posterior probability, and its `sd` and interval are its
        Monte Carlo error. A delta-method interval is symmetric on `scale`: "log" keeps it positive, and "logit"
        between 0 and 1. Use "log" for a ratio: a sampler's estimate is then the median.
        """
        return derived.derive(self.frame, self.uncertainty, fn, scale, prob)

    @checks_kinds
    @in_double_precision
    def latent(self, *, raw: bool = False, seed: Any = 0, prob: float = 0.95) -> pd.DataFrame:
        """Each observation's latent value given its level; in a sequential model, one per stage reached.

        With `raw`, the draws themselves: one row per draw and one column per latent value. A fit by
        `mle` holds the parameters at their estimate.
        """
        self._require_data("latent")
        return latent.latent(
            self.frame,
            self.uncertainty if self.method == "mle" else self.require_draws("latent"),
            as_key(seed),
            raw,
            prob,
        )

    @checks_kinds
    @in_double_precision
    def loo(self, unit: str | None = None) -> Loo:
        """Leave-one-out cross-validation. With weights or counts it leaves out one unit, not one row.

        `unit` names a grouping factor or a column, to leave out each of its groups whole. A group's own
        random effects are then integrated out, so the score is for predicting a new group.
        """
        self._require_data("loo")
        if unit not in self._scores:
            self._scores[unit] = leave_one_out(self.frame, self.require_draws("loo"), unit)
        return self._scores[unit]

    @checks_kinds
    @in_double_precision
    def simulate(
        self, replicates: int = 1, new: Any = None, effects: str = "average", *, seed: Any = 0
    ) -> pd.DataFrame:
        """New responses for the rows of `new`, or of the data: one column per replicate.

        Each replicate has its own posterior draw, or the estimate. Under `effects="average"` it has new
        random effects too, shared within each group; without a column of groups, each row is its own.
        Data with weights or counts gives counts, by (row, level).
        """
        return simulation.simulate(self.averaging(effects), new, replicates, as_key(seed))

    @checks_kinds
    @in_double_precision
    def residuals(self, kind: str = "surrogate", effects: str = "average", *, seed: Any = 0) -> pd.Series:
        """One random residual per unit, whose distribution is known if the model is right.

        Args:
            kind: "surrogate" (follows the link's noise, as the latent value less eta does) or "quantile"
                (randomised quantile residuals, standard normal).
            effects: "average" judges each row against the population, and "fitted" against its own group.
        """
        return checks.residuals(self.averaging(effects), kind, as_key(seed))

    @checks_kinds
    @in_double_precision
    def goodness_of_fit(
        self, by: str | Sequence[str] | None = None, *, replicates: int = 1000, seed: Any = 0, prob: float = 0.95
    ) -> checks.GoodnessOfFit:
        """Observed against expected counts, with p-values from simulating the fit.

        The rows are grouped by each column of `by` in turn; by default by the fitted mean and by each predictor.
        """
        self._require_data("goodness_of_fit")
        refuse_survey(self.frame, "`goodness_of_fit`")
        return checks.goodness_of_fit(self.averaging(), by, replicates, as_key(seed), prob)

    @checks_kinds
    @in_double_precision
    def test_parallel(self, *, differences: bool = False, seed: Any = 0, prob: float = 0.95) -> pd.DataFrame:
        """Whether each term, and then all together, has one effect at every cutpoint. It refits once per term.

        By `mle` the test is a likelihood ratio. By a sampler, `p` is the posterior probability of differences
        further from their mean than zero is, and `elpd_diff` is what LOO gains by making the term nonparallel.
        With `differences`, the table has each cutpoint's coefficient, and its difference from their mean.
        """
        if self.method == "mle":
            self._require_likelihood("test_parallel")
        self._require_data("test_parallel")
        key = as_key(seed)
        refits = self._refits.setdefault(
            np.asarray(jax.random.key_data(key)).tobytes(), checks.Refits(self.frame, self.uncertainty, self.stats, key)
        )
        return refits.differences(prob) if differences else refits.test_parallel()

    @cached_property
    def _refits(self) -> dict[bytes, checks.Refits]:
        return {}

    @checks_kinds
    @in_double_precision
    def drop_terms(self) -> pd.DataFrame:
        """The likelihood-ratio test of dropping each term that no interaction contains, scale terms included."""
        self._require_likelihood("drop_terms")
        return checks.drop_terms(self.frame, self.stats)

    @checks_kinds
    @in_double_precision
    def profile(self, parameters: str | Sequence[str] | None = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Profile-likelihood intervals, for the named parameters or all but the thresholds."""
        self._require_likelihood("profile")
        return checks.profile(self.frame, self.summary(prob), self.stats, parameters, prob)

    @checks_kinds
    @in_double_precision
    def robust(self, cluster: str | None = None) -> "Fit":
        """The same estimate with sandwich errors, in every table. They hold under any dependence within a cluster.

        `cluster` is a column; by default each unit is one, or each group of the outermost factor.
        """
        estimate = self._estimate("robust").flat[: len(self.frame.names)]
        refuse_survey(self.frame, "`robust`")
        uncertainty, errors = robust_errors(self.frame, estimate, Settings.of(self.stats), cluster)
        return Fit(self.frame, "mle", uncertainty, {**self.stats, "errors": errors})

    @checks_kinds
    @in_double_precision
    def influence(self, fn: Callable[[derived.NamedParams], Any] | None = None) -> pd.DataFrame:
        """How each observation moves the parameters, or a function of them as in `derive`.

        It is the derivative of the estimate in the observation's weight, so leaving out one unit
        changes the estimate by about minus that.
        """
        self._require_data("influence")
        return influence.of_rows(self.frame, self.uncertainty, self.stats, fn)

    def _require_data(self, wanted: str) -> None:
        if self.method in ("prior", "bootstrap"):
            raise InputError(f"`{wanted}` needs the result of model.fit(), not draws from the {self.method}.")

    def _require_likelihood(self, wanted: str) -> None:
        if self.method != "mle":
            raise InputError(f"`{wanted}` belongs to a fit by mle. A fit by {self.method} has its summary and loo().")
        require_maximum_likelihood(self.frame, self.stats, wanted)
        if "errors" in self.stats:
            raise InputError(f"`{wanted}` rests on the likelihood, so robust errors play no part; use the fit itself.")

    @cached_property
    def _scores(self) -> dict[str | None, Loo]:
        return {}

    def require_draws(self, wanted: str) -> Draws:
        if not isinstance(self.uncertainty, Draws) or self.method == "bootstrap":
            raise InputError(
                f"`{wanted}` needs posterior draws: fit by gibbs. A fit by mle has `cov`, `aic` and `bic`."
            )
        return self.uncertainty

    def _estimate(self, wanted: str) -> Asymptotic:
        if not isinstance(self.uncertainty, Asymptotic):
            raise InputError(f"`{wanted}`, AIC and BIC belong to a fit by mle. A fit by {self.method} has `loo()`.")
        return self.uncertainty

    def save(self, path: str | os.PathLike[str], *, keep: str | Sequence[str] = ()) -> None:
        """Writes one netCDF file, for `jo.load` or ArviZ.

        It holds the data's index and the columns that the model uses, so share it as you would those.
        `keep` names further columns to store, such as one for `by=` or `unit=`.
        """
        storage.write(Contents(self.frame, self.method, self.uncertainty, self.stats), path, column_names("keep", keep))

    def describe(self) -> Description:
        facts = basic_facts(self.frame) | {"method": method_fact(self.method, self.uncertainty, self.stats)}
        if self.method == "mle" and self.frame.survey is None:
            facts["integration"] = self.integration * bool(self.frame.groupings)
            facts["fit"] = f"log-likelihood {self.loglik:.2f}"
            if not self.stats.get("penalized"):
                facts["fit"] += f", AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        return Description(self.frame.formula, facts, self.summary())


def load(path: str | os.PathLike[str]) -> Fit:
    """A fit that `Fit.save` wrote. No code in the file is run."""
    return Fit(*storage.read(path))
