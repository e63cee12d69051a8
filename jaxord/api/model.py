"""From a formula and a frame to a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Never

import numpy as np
import pandas as pd
from jax.sharding import Mesh

from jaxord.api.fit import Fit
from jaxord.api.methods import fit_frame, sample_prior
from jaxord.core.problem import Problem
from jaxord.core.rows import are_whole
from jaxord.errors import InputError
from jaxord.fitting.maximum_likelihood import refuse_survey
from jaxord.frames import Counts, Specification, Survey, build_frame
from jaxord.frames.formulas.r_words import unknown_arguments
from jaxord.report.description import model_facts
from jaxord.report.display import Described, Description
from jaxord.runtime.sharding import as_mesh


class Model(Described):
    """An ordinal regression. A positive coefficient moves the response towards higher levels.

    Args:
        formula: such as "y ~ x * g + bs(z, df=4) + offset(o) + (1 + x | site/ward)", or "counts(low, mid, high) ~ x".
            A censored response is "interval(lowest, highest) ~ x": both ends are included, and a missing one is open.
        data: a pandas, polars or Arrow frame.
        family: "cumulative", "sequential" or "adjacent".
        link: "logit", "probit", "cloglog", "loglog" or "cauchit".
        levels: lowest first; needed unless the response is numeric, boolean or an ordered categorical.
        weights: a column of whole counts of units; `jo.Counts` for fractions; or `jo.Survey` for sampling weights.
        nonparallel: True, or some of the terms as "x + g": one coefficient per cutpoint or stage. Or a dict, as
            {"x": "cut", "g": True}, from terms to the pattern that their effect follows: a formula in `cut`, the
            cutpoint's number from 1 to K - 1.
        scale: terms as "g + x", for the log of the latent noise's scale.
        thresholds: "flexible", "equidistant", "symmetric", or a formula in `cut` such as "bs(cut, df=4)".
        priors: from "coef", "thresholds", "scale", "sd", "corr" or one coefficient's name to a `jo.priors` object;
            and from "contrasts" to a list of `jo.priors.Contrast`.
        missing: "error", or "drop" to leave out rows with gaps in the columns used.

    Example:
        >>> wine = jo.datasets.wine()
        >>> model = jo.Model("rating ~ temp + contact", wine, link="probit")
        >>> round(model.fit("mle").loglik, 2)
        -85.76
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        family: str = "cumulative",
        link: str = "logit",
        levels: Sequence[Any] | None = None,
        weights: str | Counts | Survey | None = None,
        nonparallel: bool | str | Sequence[str] | Mapping[str, str | bool] | None = None,
        scale: str | None = None,
        thresholds: str = "flexible",
        priors: Mapping[str, Any] | None = None,
        missing: str = "error",
        **unknown: Never,
    ) -> None:
        if unknown:
            raise unknown_arguments("Model", "argument", unknown, Model.__init__.__kwdefaults__ or ())
        priors = {} if priors is None else priors
        spec = Specification(formula, family, link, levels, weights, nonparallel, scale, thresholds, priors, missing)
        self.frame = build_frame(spec, data)

    @classmethod
    def of(cls, fit: Fit) -> "Model":
        """The model behind a fit, such as a loaded one, to fit it again.

        Args:
            fit: any fit.

        Returns:
            Its model.
        """
        if not isinstance(fit, Fit):
            raise InputError(f"Model.of takes a fit, not {type(fit).__name__}.")
        model = cls.__new__(cls)
        model.frame = fit.frame if fit.frame.orders_switched_rows else replace(fit.frame, orders_switched_rows=True)
        return model

    def fit(
        self,
        method: str = "gibbs",
        *,
        draws: int = 1000,
        chains: int = 4,
        seed: Any = 0,
        progress: bool | None = None,
        shard: str | Mesh | None = None,
        **options: Any,
    ) -> Fit:
        """Fits the model, and warns if the result should not be trusted.

        Args:
            method: "gibbs", "albert-chib", "nuts" or "mle".
            draws: how many to keep of each chain.
            chains: how many independent chains to run.
            seed: a whole number or a JAX key.
            progress: whether to show a bar; by default only for a long run in a terminal or notebook.
            shard: "chains" or "rows", to spread those over all of JAX's devices; or a mesh with axes of those names.
            options: `thin` (gibbs, albert-chib), `warmup` (albert-chib, nuts), `target_accept` (nuts) and
                `thin_effects` (all three: keep the random effects of one draw in this many); or, for mle, `quadrature`
                (nodes per random term; 1 is Laplace), `max_iterations` and `penalized` (whether to use the priors that
                were given).

        Returns:
            The fit, which answers everything else.
        """
        return fit_frame(self.frame, method, draws, chains, seed, progress, as_mesh(shard), options)

    def sample_prior(self, *, draws: int = 1000, chains: int = 4, seed: Any = 0, thin: int = 1) -> Fit:
        """Draws from the prior alone.

        Args:
            draws: how many to keep of each chain.
            chains: how many independent chains to run.
            seed: a whole number or a JAX key.
            thin: keep one draw in this many.

        Returns:
            A fit that predicts, contrasts and simulates.
        """
        return sample_prior(self.frame, draws, chains, seed, thin)

    @property
    def problem(self) -> Problem:
        """The same model for the array layer."""
        refuse_survey(self.frame, "The array layer")
        return self.frame.problem.with_rows(typical=self.frame.typical).with_order_at(self.frame.ordered_at)

    @property
    def levels(self) -> list[Any]:
        """Those of the response, lowest first."""
        return list(self.frame.levels)

    def counts(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """The units at each level. Ranges are divided among their levels, as in the Kaplan-Meier estimate.

        Args:
            by: columns for whose values they are counted apart.

        Returns:
            One column for each level.
        """
        return self.frame.counts(by)

    def at_risk(self) -> pd.DataFrame:
        """For each stage of a sequential model, the units that reached it, stopped at it and passed it.

        A unit with a range counts only at the stages that it is known to have passed.

        Returns:
            The columns `at_risk`, `stopped` and `passed`, by stage.
        """
        response, levels = self.frame.response, len(self.frame.levels)
        stopped = response.exact_counts[:-1]
        passed = np.bincount(response.code, response.weight, levels)[:0:-1].cumsum()[::-1]
        columns = {"at_risk": stopped + passed, "stopped": stopped, "passed": passed}
        table = pd.DataFrame(columns, pd.Index(self.frame.cutpoints, name="stage"))
        return table.astype(int) if are_whole(table) else table

    def _describe(self) -> Description:
        return Description(self.frame.spec.formula, model_facts(self.frame))
