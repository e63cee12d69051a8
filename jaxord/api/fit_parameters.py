"""The methods of a `Fit` that give its parameters."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxord.api.fitted import Fitted
from jaxord.api.kinds import checks_kinds
from jaxord.core.many_levels import MANY_LEVELS, MAX_DENSE_LEVELS
from jaxord.core.params import Params
from jaxord.errors import InputError
from jaxord.estimands import derived, latent, variance_shares
from jaxord.estimands.anova import anova
from jaxord.estimands.summary import group_effects, odds_ratios, parameter_table, with_wald_tests
from jaxord.runtime.precision import in_double_precision
from jaxord.uncertainty.diagnostics import convergence_table
from jaxord.uncertainty.moments import with_moments
from jaxord.uncertainty.propagation import Asymptotic, Scale, is_posterior, params_of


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
        if not is_posterior(self.uncertainty):
            return with_wald_tests(self.frame, table, self._parameters)
        if first not in self._convergence:
            self._convergence[first] = self._diagnose(first)
        return table.join(self._convergence[first])

    def _diagnose(self, first: int) -> pd.DataFrame:
        """Chains of different imputations ought to differ, so each imputation is judged alone."""
        names = self.frame.names[first:]
        tables = [convergence_table(part._parameters.flat[..., first:], names) for part in self._parts]
        total: Any = sum(tables)
        return pd.DataFrame(total.assign(r_hat=np.max([table.r_hat for table in tables], 0)))

    @property
    def _folds_thresholds(self) -> bool:
        problem = self.frame.problem
        return MANY_LEVELS < problem.num_levels <= problem.num_params

    def odds_ratios(self, prob: float = 0.95, *, null: float | None = None) -> pd.DataFrame:
        """exp(coefficient) under the logit link, with the other predictors and any random effects held still.

        `contrast` gives the population's odds ratios, under any link.

        Args:
            prob: the share that an interval holds.
            null: the ratio to test against; by default 1.

        Returns:
            One row for each coefficient, but none for a spline's or a polynomial's basis; with `p` or `p_above`, as in
            `contrast`. A model with scale terms or another link is refused.
        """
        return self._estimate(lambda fit: odds_ratios(fit.frame, fit._parameters)).tested(prob, null)

    @in_double_precision
    def anova(self) -> pd.DataFrame:
        """Joint Wald tests: of each variable with all its interactions, of each interaction, and of each curve's bend.

        Nonparallel and scale terms count with their variables. Robust, survey, bootstrap and pooled errors carry over.
        From a sampler, `p` is the posterior probability of coefficients further from their mean than zero is.

        Returns:
            `statistic` (a chi-square), `df` and `p`; and `df_error` where the test is an F. The rows are named as
            `age`, `age: interactions`, `age: nonlinear`, `arm:age` and `(all terms)`.

        Example:
            >>> fit = jo.Model("rating ~ temp * contact", jo.datasets.wine()).fit("mle")
            >>> fit.anova().df[["temp", "temp:contact"]].tolist()
            [2, 1]
        """
        return anova([part.frame for part in self._parts], [part._parameters for part in self._parts])

    @in_double_precision
    def icc(self, prob: float = 0.95) -> pd.DataFrame:
        """The intraclass correlation: a factor's share of the latent variance that the predictors leave.

        Args:
            prob: the share that an interval holds.

        Returns:
            One row for each grouping factor; with several, one more for all together.
        """
        return self._estimate(lambda fit: variance_shares.icc(fit.frame, fit._parameters)).table(prob)

    @in_double_precision
    def r2(self, prob: float = 0.95) -> pd.DataFrame:
        """The share of the latent variance that the model explains (McKelvey and Zavoina's R-squared).

        Args:
            prob: the share that an interval holds.

        Returns:
            The row `marginal`, for the predictors; and in a mixed model `conditional`, with the random effects too.
            With nonparallel terms, each is given by cutpoint.
        """
        return self._estimate(lambda fit: variance_shares.r2(fit.frame, fit._parameters)).table(prob)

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
        self._parts[0]._maximized("cov")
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
        table = self._estimate(lambda fit: group_effects(fit.frame, fit._averaging("fitted").uncertainty)).table(prob)
        if (moments := getattr(self.uncertainty, "moments", None)) is not None:
            table[:] = with_moments(table.to_numpy(), moments)
        return table

    @checks_kinds
    @in_double_precision
    def derive(
        self,
        fn: Callable[[derived.NamedParams], Any],
        *,
        scale: Scale = "identity",
        null: float | None = None,
        draws: bool = False,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """The table for a JAX function of the parameters: by draws, or by the delta method.

        From a sampler, the `estimate` of an event such as `p["x"] > 0` is its posterior probability, and its `sd` and
        interval are its Monte Carlo error.

        Args:
            fn: a JAX function of the parameters. It reads `p["x"]` or `p.coef`, and returns a number, an array or a
                dict of them.
            scale: where a delta-method interval is symmetric: "identity", "log" to keep it positive, or "logit" to keep
                it between 0 and 1. Use "log" for a ratio, whose estimate from a sampler is then the median.
            null: a value to test against, which adds `p` or `p_above` as in `contrast`.
            draws: whether to return a sampler's draws, by (chain, draw), with a column for each row of the table.
            prob: the share that an interval holds.

        Returns:
            One row for each value that `fn` returns.

        Example:
            >>> fit = jo.Model("rating ~ temp + contact", jo.datasets.wine()).fit("mle")
            >>> fit.derive(lambda p: p["temp[T.warm]"] - p["contact[T.yes]"]).estimate.round(2).item()
            0.98
        """
        estimate = self._estimate(lambda fit: derived.derive(fit.frame, fit.uncertainty, fn, scale))
        return estimate.draws() if draws else estimate.table(prob, null)
