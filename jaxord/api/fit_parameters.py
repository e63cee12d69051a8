"""The methods of a `Fit` that give its parameters."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import pandas as pd

from jaxord.api.fitted import Fitted
from jaxord.api.kinds import checks_kinds
from jaxord.core.many_levels import MANY_LEVELS, MAX_DENSE_LEVELS
from jaxord.core.params import Params
from jaxord.errors import InputError
from jaxord.estimands import derived, latent
from jaxord.estimands.summary import odds_ratio_table, parameter_table, with_wald_tests
from jaxord.runtime.precision import in_double_precision
from jaxord.uncertainty.diagnostics import convergence_table
from jaxord.uncertainty.moments import with_moments
from jaxord.uncertainty.propagation import Asymptotic, Resampled, Scale, params_of
from jaxord.uncertainty.tables import as_table


class Parameters(Fitted):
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
