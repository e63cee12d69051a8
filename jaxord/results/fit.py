"""The result of `Model.fit`, whatever the method."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from jaxord.core.problem import Params
from jaxord.errors import InputError
from jaxord.frames import ModelFrame
from jaxord.results import derived, latent, predictions
from jaxord.results.diagnostics import convergence_table
from jaxord.results.inference_data import to_data_tree
from jaxord.results.loo import Loo, leave_one_out
from jaxord.results.precision import as_key, in_double_precision
from jaxord.results.uncertainty import Asymptotic, Draws, Floats, Scale, Uncertainty, as_table


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """Tables have the columns `estimate`, `sd`, `lower` and `upper`.

    From a sampler those are the posterior mean, SD and equal-tailed interval. From `mle` they are
    the estimate, its standard error and a Wald interval.
    """

    frame: ModelFrame
    method: str
    uncertainty: Uncertainty
    stats: Mapping[str, Any] = field(default_factory=dict)
    """What the engine reported: per draw for a sampler."""

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Every parameter, with `ess_bulk`, `ess_tail` and `r_hat` from a sampler, or `z` and `p` from `mle`."""
        table = as_table(
            self.uncertainty.summarize(self.uncertainty.points.T, "identity", prob), pd.Index(self.frame.names)
        )
        if isinstance(self.uncertainty, Draws):
            return table.join(self._convergence)
        z = table.estimate / table.sd
        return table.assign(z=z, p=[math.erfc(abs(value) / math.sqrt(2)) for value in z])

    @cached_property
    def _convergence(self) -> pd.DataFrame:
        return convergence_table(self.uncertainty.flat, self.frame.names)

    @property
    def n(self) -> float:
        """The number of units: the sum of the weights."""
        return self.frame.units

    @property
    def n_params(self) -> int:
        return len(self.frame.names)

    @property
    def params(self) -> Params:
        """The estimate, or the draws with leading axes (chains, draws), as in the array layer."""
        return self.frame.problem.unflatten(self.uncertainty.flat.copy())  # type: ignore[arg-type]

    @property
    def draws(self) -> pd.DataFrame:
        sample = self.sample("draws")
        return pd.DataFrame(sample.points, latent.draw_index(sample), self.frame.names, copy=True)

    @property
    def idata(self) -> Any:
        """The draws as an ArviZ `DataTree`."""
        return to_data_tree(self.frame, Draws(self.sample("idata").flat.copy()), self.stats)

    @property
    def loglik(self) -> float:
        self._estimate("loglik")
        return float(self.stats["loglik"])

    @property
    def aic(self) -> float:
        return 2 * self.n_params - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.n) * self.n_params - 2 * self.loglik

    @property
    def cov(self) -> pd.DataFrame:
        """The inverse of the observed information."""
        root: Floats = self._estimate("cov").root
        return pd.DataFrame(root @ root.T, self.frame.names, self.frame.names)

    @in_double_precision
    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """Each level's probability for each row of `new`, or of the data: the `estimate` of `predict`."""
        return predictions.predict_proba(self.frame, self.uncertainty, new)

    @in_double_precision
    def predict(self, new: Any = None, kind: str = "probability", *, prob: float = 0.95) -> pd.DataFrame:
        """Predictions with intervals for each row of `new`, or of the data.

        `kind` is "probability" (per level), "cumulative" or "odds" (of being at or below each
        cutpoint), "mean" (of numeric levels, or else of 1 to K) or "latent" (the linear predictor).
        """
        return predictions.predict(self.frame, self.uncertainty, new, kind, prob)

    @in_double_precision
    def derive(
        self, fn: Callable[[derived.NamedParams], Any], *, scale: Scale = "identity", prob: float = 0.95
    ) -> pd.DataFrame:
        """The table for a JAX function of the parameters: by draws, or by the delta method.

        `fn` reads `p["x"]` or `p.coef`, and returns a number, an array or a dict of them. From a
        sampler, the `estimate` of a comparison is its posterior probability. A delta-method interval
        is symmetric on `scale`: "log" keeps it positive, and "logit" between 0 and 1.
        """
        return derived.derive(self.frame, self.uncertainty, fn, scale, prob)

    @in_double_precision
    def latent(self, *, raw: bool = False, seed: Any = 0, prob: float = 0.95) -> pd.DataFrame:
        """Each observation's latent value given its level; in a sequential model, one per stage reached.

        With `raw`, the draws themselves: one row per draw and one column per latent value. A fit by
        `mle` holds the parameters at their estimate.
        """
        return latent.latent(self.frame, self.uncertainty, as_key(seed), raw, prob)

    def loo(self) -> Loo:
        """Leave-one-out cross-validation. With weights or counts it leaves out one unit, not one row."""
        return self._loo

    @cached_property
    @in_double_precision
    def _loo(self) -> Loo:
        return leave_one_out(self.frame, self.sample("loo"))

    def sample(self, wanted: str) -> Draws:
        if not isinstance(self.uncertainty, Draws):
            raise InputError(
                f"`{wanted}` needs posterior draws: fit by gibbs. A fit by mle has `cov`, `aic` and `bic`."
            )
        return self.uncertainty

    def _estimate(self, wanted: str) -> Asymptotic:
        if not isinstance(self.uncertainty, Asymptotic):
            raise InputError(f"`{wanted}`, AIC and BIC belong to a fit by mle. A fit by {self.method} has `loo()`.")
        return self.uncertainty

    def __repr__(self) -> str:
        problem = self.frame.problem
        if isinstance(self.uncertainty, Draws):
            detail = "{:,} chains of {:,} draws".format(*self.uncertainty.flat.shape)
        else:
            detail = f"log-likelihood {self.loglik:.2f}, AIC {self.aic:.2f}"
        formats = {"ess_bulk": "{:.0f}".format, "ess_tail": "{:.0f}".format, "r_hat": "{:.3f}".format}
        table = self.summary().to_string(float_format="{:.4g}".format, formatters=formats, max_rows=60)
        return (
            f"{self.frame.formula}\n{problem.family.capitalize()} {problem.link}, {self.n:,} units, "
            f"by {self.method}: {detail}\n\n{table}"
        )
