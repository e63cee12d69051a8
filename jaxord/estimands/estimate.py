"""What every estimand comes to before it is reported: as a table, with tests, or as draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import InputError
from jaxord.estimands.latent import draw_index
from jaxord.report.table import Table
from jaxord.uncertainty import hypotheses
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.diagnostics import probability_table
from jaxord.uncertainty.imputation import pooled, pooled_quantities
from jaxord.uncertainty.propagation import Draws, Scale, Simulated, Uncertainty, is_posterior
from jaxord.uncertainty.tables import COLUMNS, as_table

NO_EFFECT: dict[Scale, float] = {"identity": 0.0, "log": 1.0, "logit": 0.5}
_RANGES: dict[Scale, tuple[float, float]] = {"identity": (-np.inf, np.inf), "log": (0, np.inf), "logit": (0, 1)}


@dataclass(frozen=True, eq=False)
class Estimate:
    uncertainty: Uncertainty
    propagated: Floats
    """One row for each entry of `index`."""
    index: pd.Index
    scale: Scale = "identity"
    estimand: str | Sequence[str] | None = None
    """What all the rows hold, or each."""
    about: Mapping[str, Any] = field(default_factory=dict)
    """The table's `attrs`."""
    conditional: Floats | None = None
    """Beside a population's odds ratio, that within a row."""
    error: Floats | None = None
    """Of the integral over the random effects."""
    families: Any = None
    """Numbers the rows, alike for those whose tests are adjusted together."""
    bounds: tuple[float, float] = (0.0, 1.0)
    """A mean is held as a share of these, which keeps its interval between them."""
    steps: bool = False
    """Whether it moves from level to level, so that a posterior's estimate is the median."""
    edges: bool = False
    """Whether an estimate can lie on the edge of its range, where it has no standard error."""
    untested: int = 0
    """How many of the first rows are no effects, and so get no test."""
    events: Any = None
    """Marks the rows that are true or false at each draw, and so are reported as posterior probabilities."""

    def tested(self, prob: float, null: float | None, joint: bool = False) -> pd.DataFrame:
        """The table of an effect, with a test against no effect unless `null` is given."""
        return self.table(prob, NO_EFFECT[self.scale] if null is None else null, joint)

    def table(self, prob: float, null: float | None = None, joint: bool = False) -> pd.DataFrame:
        """With a test against `null`, if that is given."""
        summary = self.uncertainty.summarize(self.propagated, self.scale, prob)
        if self.steps and is_posterior(self.uncertainty):
            summary[:, 0] = np.quantile(self.propagated, 0.5, -1, method="lower")
        if self.events is not None and self.events.any():
            chains = self.propagated[self.events].reshape(-1, *self.uncertainty.flat.shape[:2])
            summary[self.events] = probability_table(chains, prob)
        if self.edges and not is_posterior(self.uncertainty):
            summary[summary[:, 1] == 0, 1:] = np.nan
        table = as_table(in_units(summary, self.bounds), self.index)
        if null is not None:
            self._add_tests(table, self._checked(null), prob, joint)
        if self.conditional is not None:
            names = [f"conditional_{name}".removesuffix("_estimate") for name in COLUMNS]
            table[names] = self.uncertainty.summarize(self.conditional, "log", prob)
        if self.error is not None:
            table["error"] = self.error
        if self.estimand is None:
            return table
        table = Table(table.assign(estimand=self.estimand))
        table.attrs = {"scale": self.scale, "null": NO_EFFECT[self.scale], **self.about}
        if null not in (None, NO_EFFECT[self.scale]):
            table.attrs["caption"] += f"; tested against {null:g}"
        table.attrs["caption"] += f"; {100 * prob:g}% {'joint ' * joint}intervals"
        return table

    def draws(self) -> pd.DataFrame:
        low, high = self.bounds
        return pd.DataFrame(
            low + (high - low) * self.propagated.T, draw_index(require_draws(self.uncertainty)), self.index
        )

    def _checked(self, null: Any) -> float:
        low, high = _RANGES[self.scale]
        if isinstance(null, bool) or not isinstance(null, Real) or not low < float(null) < high:
            allowed = {"identity": "a number", "log": "above 0, as a ratio is", "logit": "between 0 and 1"}
            raise InputError(f"null must be {allowed[self.scale]}, not {null!r}.")
        return float(null)

    def _add_tests(self, table: pd.DataFrame, null: float, prob: float, joint: bool) -> None:
        if is_posterior(self.uncertainty):
            table["p_above"] = hypotheses.probability_above(self.propagated, null)
        else:
            table["p"] = hypotheses.p_values(self.uncertainty, self.propagated, self.scale, null)
        table.iloc[: self.untested, -1] = np.nan
        if self.families is None:
            return
        p, ends, families = np.empty(len(table)), np.empty((2, len(table))), table.groupby(self.families).indices
        for rows in families.values():
            p[rows], ends[:, rows] = hypotheses.adjusted(
                self.uncertainty, self.propagated[rows], self.scale, null, prob, len(families)
            )
        table["p_adjusted"] = np.maximum(p, table.get("p", 0))
        if joint:
            table["lower"], table["upper"] = np.fmin(table.lower, ends[0]), np.fmax(table.upper, ends[1])


def require_draws(uncertainty: Uncertainty) -> Draws:
    if not (is_posterior(uncertainty) and isinstance(uncertainty, Draws)):
        raise InputError("draws=True needs posterior draws: fit by gibbs.")
    return uncertainty


def in_units(summary: Floats, bounds: tuple[float, float]) -> Floats:
    """Of the summary of a share of `bounds`."""
    low, high = bounds
    return summary if bounds == (0, 1) else summary * (high - low) + [low, 0, low, low]


def caption(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]


def pool(parts: Sequence[Estimate]) -> Estimate:
    """From one estimand in each imputed data set."""
    first, uncertainties = parts[0], [part.uncertainty for part in parts]
    if len(parts) == 1:
        return first
    if not all(part.index.equals(first.index) for part in parts):
        raise InputError("The imputed data sets give tables with different rows. Name the values to use, in `at`.")
    if isinstance(first.uncertainty, Simulated):
        # Rubin's rules need a normal error, so these replicates are stacked about the middle estimate.
        middle = np.quantile([part.propagated[:, :1] for part in parts], 0.5, 0, method="lower")
        stacked = np.hstack([middle, *(part.propagated[:, 1:] for part in parts)])
        return replace(first, uncertainty=Simulated.of(stacked.shape[1] - 1), propagated=stacked)
    conditional: Any = [part.conditional for part in parts]
    errors: Any = [part.error for part in parts]
    return replace(
        first,
        uncertainty=pooled([each.head(1) for each in uncertainties]),
        propagated=pooled_quantities(uncertainties, [part.propagated for part in parts], first.scale),
        conditional=None if first.conditional is None else pooled_quantities(uncertainties, conditional, "log"),
        events=None if first.events is None else np.any([part.events for part in parts], 0),
        error=None if first.error is None else np.max(errors, 0),
    )


def labelled(keys: Sequence[tuple[Any, ...]], names: Sequence[Any], inner: pd.Index | None) -> pd.Index:
    """Each key with each inner label. Labels keep their order and their types."""
    count = 1 if inner is None else len(inner)
    columns = [pd.Index(list(column), tupleize_cols=False).repeat(count) for column in zip(*keys, strict=True)]
    if inner is not None:
        columns, names = [*columns, inner.take(np.tile(np.arange(count), len(keys)))], [*names, inner.name]
    if len(columns) == 1:
        return columns[0].rename(names[0])
    codes, levels = zip(*(column.factorize() for column in columns), strict=True)
    return pd.MultiIndex(levels, codes, names=names)
