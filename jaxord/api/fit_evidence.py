"""The methods of a `Fit` by which models are compared, here or in ArviZ."""

import math
import zlib
from functools import cached_property
from typing import Any

from jaxord.api.arviz_groups import add_log_prior, add_predictive, add_prior
from jaxord.api.fitted import Fitted
from jaxord.api.kinds import checks_kinds
from jaxord.checks.evidence.results import MarginalLikelihood, estimate
from jaxord.checks.loo import Loo, leave_one_out
from jaxord.fitting.maximum_likelihood import refuse_survey, require_maximum_likelihood
from jaxord.fitting.preparation import prepare
from jaxord.report.description import integration_fact
from jaxord.report.inference_data import add_log_likelihood, group_of, to_data_tree
from jaxord.report.progress import shows_progress
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.seeds import as_key, host_generator


class Evidence(Fitted):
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
        return self._criterion("bic", math.log(self.frame.units))

    def _criterion(self, name: str, price: float) -> float:
        require_maximum_likelihood(self.frame, self._maximized(name), name)
        return price * self.frame.problem.num_free - 2 * self.loglik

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

    @cached_property
    def _scores(self) -> dict[str | None, Loo]:
        return {}

    def marginal_likelihood(self) -> MarginalLikelihood:
        """The probability of the data under the model and its priors, from a sampler's fit, by bridge sampling.

        It depends on the priors' widths even where the posterior does not; `jo.bayes_factor` compares two.
        Flat priors are refused. For a smaller Monte Carlo error, fit with more draws.

        Returns:
            Its log, as `estimate`, and that number's Monte Carlo error, as `se`.

        Example:
            >>> fit = jo.Model("rating ~ temp + contact", jo.datasets.wine()).fit()
            >>> round(fit.marginal_likelihood().estimate)
            -99
        """
        return self._marginal_likelihood

    @cached_property
    @in_double_precision
    @shows_progress
    def _marginal_likelihood(self) -> MarginalLikelihood:
        self._require_data("marginal_likelihood")
        draws = self._require_draws("marginal_likelihood")
        problem = prepare(self.frame, for_priors=True, spare_groups=False).problem
        # A seed from the draws makes the errors of two fits independent, as `bayes_factor` takes them to be.
        key = as_key(zlib.crc32(draws.points[-1].tobytes()))
        return estimate(key, problem, draws.joint.points, len(draws.points))

    @property
    def idata(self) -> Any:
        """The draws as an ArviZ `DataTree`, with the log-likelihood unless it is large: `to_idata()`."""
        return self.to_idata()

    @checks_kinds
    @in_double_precision
    @shows_progress
    def to_idata(
        self, log_likelihood: bool | None = None, predictive: bool = False, prior: bool = False, *, seed: Any = 0
    ) -> Any:
        """The draws as an ArviZ `DataTree`.

        With `predictive` or `prior`, a fit whose random effects were thinned gives only the draws that have them, so
        that all groups line up.

        Args:
            log_likelihood: whether to add each unit's at each draw, for ArviZ's `loo` and `compare`. By default it is
                added up to 25 million values; otherwise the tree's attribute "log_likelihood" says why not.
            predictive: whether to add `posterior_predictive`, for predictive checks and LOO-PIT: a new response for
                each unit at each draw, given its fitted random effects. Levels are coded from 0, as in `observed_data`.
            prior: whether to add `log_prior`, for prior sensitivity, and draws of the `prior`; with `predictive`, also
                `prior_predictive`. A flat prior has no draws.
            seed: a whole number or a JAX key.

        Returns:
            The groups `posterior` (or `prior`), `sample_stats`, `observed_data` and `constant_data`; those asked for;
            and any `thinned_effects`.

        Example:
            >>> fit = jo.Model("rating ~ temp + contact", jo.datasets.wine()).fit()
            >>> fit.to_idata(predictive=True).posterior_predictive.y.shape
            (4, 1000, 72)
        """
        frame, draws, stats, key = self.frame, self._require_draws("idata"), self.stats, as_key(seed)
        if predictive or prior:
            self._require_one_data_set("A predictive or prior group")
            every = getattr(draws, "every", 1)
            draws, stats = draws.joint, {name: values[:, ::every] for name, values in stats.items()}
        tree = to_data_tree(frame, self.method, draws, stats)
        if log_likelihood or self._has_data:
            self._require_data("log_likelihood")
            add_log_likelihood(tree, frame, draws, log_likelihood)
        if predictive:
            add_predictive(tree, group_of(self.method), frame, draws, key)
        if prior and self._has_data:
            add_log_prior(tree, frame, draws)
            # Keys of their own, since the fit may have had the same seed.
            prior_key, predictive_key = map(as_key, host_generator(key, "prior groups").integers(2**62, size=2))
            prior_draws = add_prior(tree, frame, draws.flat.shape, prior_key)
            if predictive and prior_draws is not None:
                add_predictive(tree, "prior", frame, prior_draws, predictive_key)
        return tree
