"""The result of `Model.fit`, whatever the method."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jaxord import storage
from jaxord.api.fit_answers import Answers
from jaxord.api.fit_checks import Checks
from jaxord.api.fit_scores import Scores
from jaxord.api.fit_tables import Tables
from jaxord.api.kinds import checks_kinds
from jaxord.core.many_levels import require_few_levels
from jaxord.errors import InputError
from jaxord.fitting.bootstrap import bootstrap
from jaxord.fitting.maximum_likelihood import maximize, refuse_survey
from jaxord.fitting.refitting import Settings
from jaxord.fitting.runs import Bootstrapped, Maximized
from jaxord.fitting.sandwich import robust_errors
from jaxord.frames.data.table import column_names
from jaxord.report.description import basic_facts
from jaxord.report.display import Described, Description
from jaxord.report.progress import progress_bar
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.seeds import as_key
from jaxord.storage.contents import Contents
from jaxord.uncertainty.imputation import Imputed


class Fit(Answers, Checks, Scores, Tables, Described):
    """A fitted model, from `Model.fit` or `jo.load`. Its fields are internal; use its methods and properties.

    Tables have the columns `estimate`, `sd`, `lower` and `upper`. From a sampler those are the posterior mean (for a
    ratio, the median), SD and equal-tailed interval. From `mle` they are the estimate, its standard error and a Wald
    interval.

    Parameters are named `threshold[mild|severe]`, `x`, `g[T.b]`, `x[mild|severe]` (nonparallel), `scale:g[T.b]`,
    `sd(Intercept|judge)` and `corr(Intercept,x|judge)`.
    """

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
        self._require_one_data_set("`bootstrap`")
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

    def save(self, path: str | os.PathLike[str], *, keep: str | Sequence[str] = ()) -> None:
        """Writes one netCDF file, for `jo.load` or ArviZ.

        It holds the data's index and the columns that the model uses, so share it as you would those.

        Args:
            path: the file, in a folder that exists. One of that name is replaced.
            keep: further columns to store, such as one for `by=` or `unit=`.
        """
        parts = [Contents(part.frame, part.uncertainty, part.run) for part in self._parts]
        storage.write(parts, path, column_names("keep", keep))

    def _describe(self) -> Description:
        facts = basic_facts(self.frame) | {"method": self.run.in_words(self.uncertainty)}
        if self.imputations:
            rule = "by Rubin's rules" if isinstance(self.uncertainty, Imputed) else "by stacking their chains"
            facts["pooled"] = f"{len(self.imputations):,} imputed data sets, {rule}"
        elif isinstance(self.run, Maximized) and self.frame.survey is None:
            facts["integration"] = self.integration * bool(self.frame.groupings)
            facts["fit"] = f"log-likelihood {self.loglik:.2f}"
            if not self.run.penalized:
                facts["fit"] += f", AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        if self._folds_thresholds:
            facts["thresholds"] = f"{self.frame.problem.num_levels - 1:,}, listed by summary(thresholds=True)"
        return Description(self.frame.spec.formula, facts, self.summary())
