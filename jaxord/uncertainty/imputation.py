"""One uncertainty from those of several imputed data sets: stacked draws, or Rubin's rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.propagation import Asymptotic, Draws, Scale, Thinned, Uncertainty, is_posterior

_LARGE_DF = 1e12


@dataclass(frozen=True, eq=False)
class Imputed(Asymptotic):
    """The last `imputations` columns of its root hold the variance between imputations; `df` is the complete data's."""

    imputations: int = 2

    def head(self, count: int) -> "Imputed":
        return Imputed(self.flat[:count], self.root[:count], self.df, self.imputations)

    def split(self, root: Floats) -> tuple[Floats, Floats]:
        """Within imputations, and between them."""
        return root[..., : -self.imputations], root[..., -self.imputations :]

    @np.errstate(all="ignore")
    def degrees_of_freedom(self, propagated: Floats) -> Any:
        """Barnard and Rubin's (1999), which differ from one quantity to another."""
        within, between = (np.vecdot(part, part) for part in self.split(propagated[..., 1:]))
        missing = np.nan_to_num(between / (within + between))
        return self._with_complete_data((self.imputations - 1) / missing**2, missing, self.df or np.inf)

    def joint_df(self, increase: float, count: int, complete: float) -> float:
        """Of the D1 test (Li, Raghunathan and Rubin, 1991), from the mean relative increase in `count` variances."""
        t, odds = count * (self.imputations - 1), 1 / max(increase, 1 / _LARGE_DF)
        df = 4 + (t - 4) * (1 + (1 - 2 / t) * odds) ** 2 if t > 4 else t * (1 + 1 / count) * (1 + odds) ** 2 / 2
        return float(self._with_complete_data(df, increase / (1 + increase), complete))

    @staticmethod
    def _with_complete_data(df: Any, missing: Any, complete: float) -> Any:
        observed = np.inf if np.isinf(complete) else (complete + 1) / (complete + 3) * complete * (1 - missing)
        return 1 / np.maximum(1 / df + 1 / observed, 1 / _LARGE_DF)


def pooled(parts: Sequence[Uncertainty]) -> Uncertainty:
    """Of the parameters. Each imputation's chains stay chains."""
    if thinned := [part for part in parts if isinstance(part, Thinned)]:
        flat, effects = (np.concatenate([getattr(part, name) for part in thinned]) for name in ("flat", "effects"))
        return Thinned(flat, effects, thinned[0].every)
    if is_posterior(parts[0]):
        return Draws(np.concatenate([part.flat for part in parts]))
    joined = pooled_quantities(parts, [part.points.T for part in parts], "identity")
    dfs = [df for part in parts if (df := getattr(part, "df", None)) is not None]
    return Imputed(joined[:, 0], joined[:, 1:], min(dfs, default=None), len(parts))


@np.errstate(all="ignore")
def pooled_quantities(parts: Sequence[Uncertainty], propagated: Sequence[Floats], scale: Scale) -> Floats:
    """As `pooled(parts)` would propagate them, but each from its own fit and data.

    Ratios are averaged as logarithms. Probabilities are averaged as they are, so that they still add up to one.
    """
    if is_posterior(parts[0]):
        return np.concatenate(propagated, -1)
    count, values = len(parts), np.stack([each[..., 0] for each in propagated], -1)
    roots = [_root(part, each, scale) for part, each in zip(parts, propagated, strict=True)]
    values = np.log(values) if scale == "log" else values
    mean = values.mean(-1, keepdims=True)
    between = (values - mean) * np.sqrt((1 + 1 / count) / (count - 1))
    root = np.concatenate([*(each / np.sqrt(count) for each in roots), between], -1)
    return np.concatenate([np.exp(mean), np.exp(mean) * root] if scale == "log" else [mean, root], -1)


def _root(part: Uncertainty, propagated: Floats, scale: Scale) -> Floats:
    if isinstance(part, Asymptotic):
        return propagated[..., 1:] / (propagated[..., :1] if scale == "log" else 1)
    replicates = np.log(propagated[..., 1:]) if scale == "log" else propagated[..., 1:]
    return np.asarray((replicates - replicates.mean(-1, keepdims=True)) / np.sqrt(replicates.shape[-1] - 1))
