"""Whether chains have converged, by rank-normalised R-hat and by bulk and tail ESS."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import FitError, listing, warn
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.chain_statistics import ess_bulk, ess_mean, ess_tail, r_hat
from jaxord.uncertainty.intervals import standard_quantile, tail_shares

LEAST_ESS = 400
MOST_R_HAT = 1.02
_BATCHES, _MOST_SAMPLED = 40, 128
_AT_ONCE = 256
"""Parameters, so that the draws of thousands of thresholds are not copied whole."""


def convergence_table(flat: Floats, names: Sequence[str]) -> pd.DataFrame:
    """From (chains, draws, parameters). A single chain's R-hat compares its halves."""
    values = np.moveaxis(flat, 2, 0)
    columns = {"ess_bulk": ess_bulk(values), "ess_tail": ess_tail(values), "r_hat": r_hat(values)}
    return pd.DataFrame(columns, index=list(names))


def probability_table(events: Floats, prob: float) -> Floats:
    """From (events, chains, draws) zeros and ones: the share, its Monte Carlo error, and Wilson's interval for that."""
    share, count = events.mean((1, 2)), events[0].size
    size = np.fmin(ess_mean(events), count)
    z = standard_quantile(tail_shares(prob)[1], None)
    variance, shrink = share * (1 - share) / size, 1 + z * z / size
    center, reach = (share + z * z / (2 * size)) / shrink, z * np.sqrt(variance + (z / (2 * size)) ** 2) / shrink
    return np.column_stack([share, np.sqrt(variance), (center - reach).clip(0, share), (center + reach).clip(share, 1)])


def monte_carlo_errors(events: Any) -> Floats:
    """Of posterior probabilities, from (chains, draws, events) booleans."""
    return probability_table(np.moveaxis(events, 2, 0), 0.95)[:, 1]


def relative_efficiency(flat: Floats) -> float:
    """As ArviZ takes it for LOO: the draws' mean effective share, over the parameters or a sample of them."""
    if len(flat) == 1:
        return 1.0
    values = np.moveaxis(flat[..., :: -(-flat.shape[-1] // _MOST_SAMPLED)], 2, 0)
    return float(np.nanmean(ess_mean(values)) / values[0].size)


def unconverged(flat: Floats, names: Sequence[str]) -> pd.DataFrame:
    """The worst few parameters that fail, worst first. A NaN statistic fails."""
    # Ranking every draw can take longer than the sampling, so it is kept for what a rough ESS leaves in doubt.
    rough = np.concatenate([_batch_means_ess(flat[..., j : j + _AT_ONCE]) for j in range(0, len(names), _AT_ONCE)])
    doubtful = [j for j in np.argsort(rough)[:12] if rough[j] < 3 * LEAST_ESS]
    if not doubtful:
        return pd.DataFrame()
    table = convergence_table(flat[:, :: -(-flat.shape[1] // 4000), doubtful], [names[j] for j in doubtful])
    table["ess"] = table[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False)
    return table[~((table.ess >= LEAST_ESS) & (table.r_hat <= MOST_R_HAT))].sort_values("ess", na_position="first")


def _batch_means_ess(flat: Floats) -> Floats:
    """The smaller of the effective sizes of each parameter and of its square; 0 if there is none."""
    chains, draws, count = flat.shape
    batches = max(_BATCHES // chains, 2)
    if draws < 10 * batches:
        return np.zeros(count)
    values = np.moveaxis(flat[:, : draws - draws % batches], 2, 0).reshape(count, chains * batches, -1)
    values = values - values.mean((1, 2), keepdims=True)
    with np.errstate(all="ignore"):
        sizes = [part.var((1, 2)) / part.mean(2).var(1, ddof=1) for part in (values, values * values)]
    return np.asarray(np.nan_to_num(np.minimum(*sizes) * chains * batches, nan=0, posinf=0))


def check_run(names: list[str], method: str, flat: Floats, stats: Mapping[str, Any]) -> None:
    """Raises if the draws are unusable, and warns if they are doubtful."""
    if not np.isfinite(flat).all():
        broken = [name for j, name in enumerate(names) if not np.isfinite(flat[..., j]).all()]
        raise FitError(f"{method} gave draws of {listing(broken)} that are not finite. Check the priors and offsets.")
    if divergences := int(np.sum(stats.get("diverging", 0))):
        warn(
            f"nuts had {divergences:,} divergent transitions, so it may miss part of the posterior. "
            "Raise target_accept, to 0.99 say, or use gibbs."
        )
    if (failures := np.mean(stats.get("failures", 0))) > 0.05:
        warn(f"{failures:.0%} of the proposals of {method} had no finite density. Check the result against nuts.")
    if len(table := unconverged(flat, names)):
        remedy = "Raise `draws`, or tighten the priors of those parameters."
        if method == "albert-chib":
            remedy = "This sampler mixes slowly: use gibbs, or raise `thin` and `warmup`."
        warn(
            f"{method} has not converged for {listing(table.index, 4)}: the effective sample size is down to "
            f"{table.ess.min(skipna=False):.0f} (want {LEAST_ESS}) and R-hat up to {table.r_hat.max(skipna=False):.3f} "
            f"(want {MOST_R_HAT}). {remedy}"
        )
