"""The ratings model of Liddell and Kruschke (2018): ordered probit with a mean and an SD for each group.

It is the cumulative probit with two effects per group, one on eta and one on the log scale, fitted
by the default sampler. Each draw is then moved and stretched onto the rating scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from jaxord.api.kinds import checks_kinds
from jaxord.core.groups import Groups
from jaxord.core.priors import Normal
from jaxord.core.problem import Problem
from jaxord.errors import InputError, listing
from jaxord.estimands.measures import level_scores
from jaxord.fitting.preparation import prepare
from jaxord.fitting.sampling import check_size, draw
from jaxord.frames import Counts, Specification, build_frame
from jaxord.frames.data.columns import tidy
from jaxord.report.display import Described, Description
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.seeds import as_key
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.diagnostics import check_run, convergence_table, monte_carlo_errors, unconverged
from jaxord.uncertainty.intervals import tail_shares
from jaxord.uncertainty.propagation import Draws
from jaxord.uncertainty.tables import as_table

_STEPS_PER_DRAW = (3, 12)


@dataclass(frozen=True, eq=False, repr=False)
class Ratings(Described):
    """The result of `jo.ratings`: each group's latent mean and SD, on the rating scale.

    Attributes:
        counts: groups by levels.
        scores: each level's number on the rating scale.
        pooling: whether the groups were pooled.
        threshold_draws: (chains, draws, cutpoints).
        mean_draws: (chains, draws, groups).
        sd_draws: (chains, draws, groups).
    """

    counts: pd.DataFrame
    scores: Floats
    pooling: bool
    threshold_draws: Floats
    mean_draws: Floats
    sd_draws: Floats

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Each group in one row.

        Args:
            prob: the share that an interval holds.

        Returns:
            `n`, the plain `average`, and the latent `mean`, `sd` and `rank` with their intervals.
        """
        n = self.counts.sum(axis=1)
        table = pd.DataFrame({"n": n, "average": self.counts @ self.scores / n})
        for name, part in {"mean": self.means(prob), "sd": self.sds(prob), "rank": self.ranks(prob)}.items():
            table[[name, f"{name}_lower", f"{name}_upper"]] = part[["estimate", "lower", "upper"]]
        return table

    def means(self, prob: float = 0.95) -> pd.DataFrame:
        """The latent means.

        Args:
            prob: the share that an interval holds.

        Returns:
            A table by group.
        """
        return _table(self.mean_draws, self.counts.index, prob)

    def sds(self, prob: float = 0.95) -> pd.DataFrame:
        """The latent SDs.

        Args:
            prob: the share that an interval holds.

        Returns:
            A table by group.
        """
        return _table(self.sd_draws, self.counts.index, prob)

    def thresholds(self, prob: float = 0.95) -> pd.DataFrame:
        """The shared thresholds. The outer two are pinned.

        Args:
            prob: the share that an interval holds.

        Returns:
            A table by cutpoint.
        """
        cutpoints = [f"{low}|{high}" for low, high in zip(self.counts, self.counts.columns[1:], strict=False)]
        return _table(self.threshold_draws, pd.Index(cutpoints, name="cutpoint"), prob)

    def ranks(self, prob: float = 0.95) -> pd.DataFrame:
        """Ranks by the latent mean, 1 being the highest.

        Args:
            prob: the share that an interval holds.

        Returns:
            A table by group. `p_best` is the probability of being first, and `p_best_mcse` its Monte Carlo error.
        """
        ranks = 1 + np.argsort(np.argsort(-self.mean_draws))
        lower, upper = np.quantile(ranks, tail_shares(prob), axis=(0, 1), method="nearest")
        table = _table(ranks, self.counts.index, prob).assign(lower=lower, upper=upper)
        return table.assign(p_best=(ranks == 1).mean((0, 1)), p_best_mcse=monte_carlo_errors(ranks == 1))

    def difference(self, first: Any, second: Any, prob: float = 0.95) -> pd.DataFrame:
        """One group less another.

        Args:
            first: a group's label.
            second: that of the group to take off.
            prob: the share that an interval holds.

        Returns:
            The rows `mean`, `sd` and `effect_size`, the last in their pooled SDs, each with `p_positive`.
        """
        pair = group_positions(self, [first, second])
        mean, sd = (values[..., pair] @ [1, -1] for values in (self.mean_draws, self.sd_draws))
        values = np.stack([mean, sd, mean / np.sqrt(np.square(self.sd_draws[..., pair]).mean(-1))], -1)
        return _table(values, pd.Index(["mean", "sd", "effect_size"]), prob).assign(
            p_positive=(values > 0).mean((0, 1)), p_positive_mcse=monte_carlo_errors(values > 0)
        )

    def shares(self, groups: Sequence[Any] | None = None, prob: float = 0.95) -> pd.DataFrame:
        """Each level's fitted probability beside its `observed` share.

        Args:
            groups: their labels; by default all.
            prob: the share that an interval holds.

        Returns:
            A table by group and level.
        """
        tables = {}
        for g in range(len(self.counts)) if groups is None else group_positions(self, groups):
            below = ndtr((self.threshold_draws - self.mean_draws[..., g, None]) / self.sd_draws[..., g, None])
            fitted, counts = _table(np.diff(below, prepend=0, append=1), self.counts.columns, prob), self.counts.iloc[g]
            tables[self.counts.index[g]] = fitted.assign(observed=counts / counts.sum())
        return pd.concat(tables, names=[self.counts.index.name, "level"])

    def diagnostics(self) -> pd.DataFrame:
        """Whether the chains have converged.

        Returns:
            Effective sample sizes and R-hat, for the inner thresholds and every mean and SD.
        """
        return convergence_table(*_checked_draws(self))

    def _describe(self) -> Description:
        groups = f"{len(self.counts):,}, {'partly' if self.pooling else 'not'} pooled"
        facts = {"groups": groups, "levels": " < ".join(map(str, self.counts.columns))}
        return Description(
            f"Ordered probit ratings by {self.counts.index.name}", facts, self.summary().sort_values("rank")
        )


def _checked_draws(result: Ratings) -> tuple[Floats, list[str]]:
    names = [f"threshold[{cut}]" for cut in result.thresholds().index[1:-1]]
    names += [f"{part}[{group}]" for part in ("mean", "sd") for group in result.counts.index]
    return np.concatenate([result.threshold_draws[..., 1:-1], result.mean_draws, np.log(result.sd_draws)], -1), names


def group_positions(result: Ratings, groups: Sequence[Any]) -> list[int]:
    known = {group: g for g, group in enumerate(result.counts.index)}
    if unknown := [group for group in groups if tidy(group) not in known]:
        raise InputError(f"There is no {result.counts.index.name} {listing(unknown)}. They are {listing(known)}.")
    return [known[tidy(group)] for group in groups]


@checks_kinds
@in_double_precision
def ratings(
    data: Any,
    rating: str | Sequence[str],
    group: str,
    *,
    levels: Sequence[Any] | None = None,
    weights: str | Counts | None = None,
    pooling: bool = False,
    missing: str = "error",
    draws: int = 1000,
    chains: int = 4,
    seed: Any = 0,
    progress: bool | None = None,
) -> Ratings:
    """Compares groups' ratings without treating them as measurements.

    The thresholds are shared, and the outer two are pinned half a point inside the ends of the scale:
    at 1.5 and K - 0.5 for ratings from 1 to K.

    Args:
        data: a pandas, polars or Arrow frame.
        rating: the column of ratings; or, for a table of counts, one column per level, lowest first.
        group: the column that says what was rated.
        levels: lowest first, as for `Model`.
        weights: a column of whole counts, or `jo.Counts`.
        pooling: whether to learn the spread of the groups' means and SDs, and shrink them by it.
        missing: "error", or "drop" to leave out rows with gaps.
        draws: how many to keep of each chain.
        chains: how many independent chains to run.
        seed: a whole number or a JAX key.
        progress: whether to show a bar; by default only for a long run in a terminal or notebook.

    Returns:
        The draws, with tables of means, SDs, ranks and differences.
    """
    columns = [rating] if isinstance(rating, str) or not np.iterable(rating) else list(rating)
    if not all(isinstance(name, str) for name in [*columns, group]):
        raise InputError(
            "rating and group must be names of columns, as text. For others, use data.rename(columns=str)."
        )
    response = ", ".join(f"`{name}`" for name in columns)
    formula = f"{response if isinstance(rating, str) else f'counts({response})'} ~ (1 | `{group}`)"
    frame = build_frame(Specification(formula, levels=levels, weights=weights, missing=missing), data)
    if len(frame.levels) < 3:
        raise InputError("With two levels a group's SD cannot be told from its mean; use jo.Model.")

    counts = frame.counts(group).reindex(frame.groupings[0].groups, fill_value=0).rename_axis(group)
    problem, key, scores = _problem(counts.to_numpy(float), bool(pooling)), as_key(seed), level_scores(frame)
    scores = scores if (np.diff(scores) > 0).all() else np.arange(1.0, len(scores) + 1)
    check_size(problem, draws, chains, thin_effects=1)
    # A group with few ratings, all alike, mixes slowly, and warm-up watches only the shared parameters.
    for thin in _STEPS_PER_DRAW:
        sample, run = draw(prepare(problem), "gibbs", key, draws, chains, progress, {"thin": thin, "thin_effects": 1})
        result = Ratings(counts, scores, bool(pooling), *_on_rating_scale(problem, sample, scores))
        flat, names = _checked_draws(result)
        if draws * chains < 1000 or not len(unconverged(flat, names)):
            break
    check_run(names, "gibbs", flat, run.stats)
    return result


def _problem(counts: Floats, pooling: bool) -> Problem:
    (group, level), cuts = np.nonzero(counts), counts.shape[1] - 1
    # Only the thresholds' proportions matter. Holding the outer two fixes the unit of the other priors.
    widths = np.pad(np.ones(cuts - 2), 1, constant_values=0.03)
    priors = {"thresholds": Normal(np.linspace(-1.2, 1.2, cuts), widths), "sd": Normal(np.array([3.0, 1.0]), 0.01)}
    groups = Groups(group, len(counts), scale_design=np.ones((len(group), 1)))
    no_predictors, weights = np.zeros((len(group), 0)), counts[group, level]
    return Problem(
        no_predictors,
        level,
        cuts + 1,
        "cumulative",
        "probit",
        weights,
        priors={} if pooling else priors,
        groups=[groups],
    )


def _on_rating_scale(problem: Problem, sample: Draws, scores: Floats) -> tuple[Floats, Floats, Floats]:
    params = problem.unflatten(sample.flat)
    thresholds, effects = np.asarray(params.thresholds), np.asarray(params.effects[0])
    low, high, first = scores[:2].mean(), scores[-2:].mean(), thresholds[..., :1]
    unit = (high - low) / (thresholds[..., -1:] - first)
    return low + unit * (thresholds - first), low + unit * (effects[..., 0] - first), unit * np.exp(effects[..., 1])


def _table(values: Any, index: pd.Index, prob: float) -> pd.DataFrame:
    sample = Draws(values)
    return as_table(sample.summarize(sample.points.T, "identity", prob), index)
