"""What every part of a `Fit` reads: the model, its uncertainty and how it was made."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from jaxord.errors import InputError
from jaxord.estimands.averaging import Averaging
from jaxord.estimands.estimate import Estimate, pool
from jaxord.fitting.maximum_likelihood import require_maximum_likelihood
from jaxord.fitting.runs import Maximized, Run, Sampled
from jaxord.frames import ModelFrame
from jaxord.frames.model_frame import same_model
from jaxord.runtime.progress import tracked
from jaxord.uncertainty.propagation import Draws, Uncertainty


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    frame: ModelFrame
    uncertainty: Uncertainty
    run: Run
    imputations: tuple["Fitted", ...] = field(default_factory=tuple)
    """If it is pooled: the fit of each imputed data set."""

    @property
    def method(self) -> str:
        """How it was made: "gibbs", "albert-chib", "nuts", "mle", "bootstrap" or "prior"."""
        return self.run.method

    @property
    def stats(self) -> Mapping[str, Any]:
        """What the engine reported. From a sampler, each entry is a (chains, draws) array, such as `acceptance`."""
        return self.run.stats

    @cached_property
    def _parameters(self) -> Uncertainty:
        return self.uncertainty.head(len(self.frame.names))

    @property
    def _parts(self) -> tuple["Fitted", ...]:
        return self.imputations or (self,)

    def _estimate(self, estimand: Callable[["Fitted"], Estimate]) -> Estimate:
        """Imputed data sets differ in their rows, and in what a spline learns from them, so each answers first."""
        return pool([estimand(part) for part in tracked(self._parts)])

    def _averagings(self, effects: Any, intervals: "Fitted | None") -> list[Averaging]:
        if self.imputations and intervals is not None:
            raise InputError("A pooled fit takes no `intervals`; pool the bootstraps themselves.")
        return [part._averaging(effects, intervals) for part in self._parts]

    def _require_one_data_set(self, wanted: str) -> None:
        if self.imputations:
            raise InputError(f"{wanted} belongs to one data set, so use one of the fits that were pooled.")

    def _averaging(self, effects: Any = "average", intervals: "Fitted | None" = None) -> Averaging:
        self._require_one_data_set("That")
        if intervals is not None and not (isinstance(intervals, Fitted) and same_model(intervals.frame, self.frame)):
            raise InputError("intervals must be the result of this model's bootstrap().")
        return Averaging.of(self.frame, (intervals or self).uncertainty, effects)

    @property
    def _has_data(self) -> bool:
        is_fit = isinstance(self.run, Maximized) or (isinstance(self.run, Sampled) and not self.run.of_prior)
        return is_fit and not self.imputations

    def _require_data(self, wanted: str) -> None:
        self._require_one_data_set(f"`{wanted}`")
        if not self._has_data:
            raise InputError(f"`{wanted}` needs the result of model.fit(), not draws from the {self.method}.")

    def _require_likelihood(self, wanted: str) -> Maximized:
        self._require_one_data_set(f"`{wanted}`")
        if not isinstance(self.run, Maximized):
            raise InputError(f"`{wanted}` belongs to a fit by mle. A fit by {self.method} has its summary and loo().")
        require_maximum_likelihood(self.frame, self.run, wanted)
        if self.run.errors is not None:
            raise InputError(f"`{wanted}` rests on the likelihood, so robust errors play no part; use the fit itself.")
        return self.run

    def _require_draws(self, wanted: str) -> Draws:
        if not (isinstance(self.run, Sampled) and isinstance(self.uncertainty, Draws)):
            raise InputError(
                f"`{wanted}` needs posterior draws: fit by gibbs. A fit by mle has `cov`, `aic` and `bic`."
            )
        return self.uncertainty

    def _maximized(self, wanted: str) -> Maximized:
        self._require_one_data_set(f"`{wanted}`")
        if not isinstance(self.run, Maximized):
            raise InputError(f"`{wanted}`, AIC and BIC belong to a fit by mle. A fit by {self.method} has `loo()`.")
        return self.run
