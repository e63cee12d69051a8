"""The attributes by which maketables sets fits side by side, in LaTeX, Word, HTML and Typst. It is never imported."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from jaxord.api.fit_evidence import Evidence
from jaxord.api.fit_parameters import Parameters
from jaxord.errors import InputError
from jaxord.report.paper import as_text, coefficient_labels, variable_labels
from jaxord.uncertainty.propagation import is_posterior


class Tables(Parameters, Evidence):
    __maketables_stat_labels__: ClassVar = {"method": "Method", "model": "Model", "groups": "Groups"}

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        """The coefficients first. A posterior's `p` is twice its smaller tail at zero, so stars follow intervals."""
        table = self.summary()
        if is_posterior(self.uncertainty):
            above = (self._parameters.points[:, -len(table) :] > 0).mean(0)
            table["p"] = np.where(table.index.isin(self.frame.sd_names), np.nan, 2 * np.minimum(above, 1 - above))
        table["t"] = table.estimate / table.sd
        table = table.rename(columns={"estimate": "b", "sd": "se", "lower": "ci95l", "upper": "ci95u"})
        order = np.argsort(table.index.isin(self.frame.names_in("thresholds")), kind="stable")
        return table.iloc[order][["b", "se", "t", "p", "ci95l", "ci95u"]].rename(coefficient_labels(self.frame))

    @property
    def __maketables_var_labels__(self) -> dict[str, str]:
        return variable_labels(self.frame)

    @property
    def __maketables_depvar__(self) -> str:
        return str(self.frame.response.name)

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        keys = ["N", "groups", "model", "method", "ll", "aic"]
        return [key for key in keys if self.__maketables_stat__(key) is not None]

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        errors = "posterior SD" if is_posterior(self.uncertainty) else self.stats.get("errors") or self.method
        return {"vcov_type": as_text(errors)}

    def __maketables_stat__(self, key: str) -> Any:
        """None for what this kind of fit does not have."""
        problem = self.frame.problem
        getters: dict[str, Callable[[], Any]] = {
            "N": lambda: self.n,
            "groups": lambda: ", ".join(f"{len(each.cells):,}" for each in self.frame.groupings) or None,
            "model": lambda: f"{problem.family} {problem.link}",
            "method": lambda: self.method + ", pooled" * bool(self.imputations),
            "ll": lambda: self.loglik,
            "aic": lambda: self.aic,
            "bic": lambda: self.bic,
            "pseudo_r2": lambda: float(self.r2().estimate.iloc[0]) if not self.frame.varies.any() else None,
        }
        try:
            return getters[key]() if key in getters else None
        except InputError:
            return None
