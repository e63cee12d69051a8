"""Observed against expected counts, judged by simulating the fit.

A fit bends towards its own data but not towards a simulated copy, so a plain predictive p-value is
far too kind. Here every table, real or simulated, first loses the part that refitting would absorb,
to first order (Robins, van der Vaart and Ventura, 2000). What is left hardly depends on the
parameters, so the p-value is close to uniform, with no refits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array
from scipy import sparse
from scipy.special import gammaincc

from jaxord.core.chains import check_count
from jaxord.core.effects import Rule
from jaxord.core.problem import Problem
from jaxord.core.tracing import evolve
from jaxord.errors import InputError
from jaxord.frames.columns import in_bins
from jaxord.frames.limits import check_output
from jaxord.frames.table import column_names
from jaxord.results.averaging import NO_EFFECT, Averaging, with_rule
from jaxord.results.display import Described, Description
from jaxord.results.precision import host_generator
from jaxord.results.predictions import pooled_levels, pooled_probabilities
from jaxord.results.simulation import draw_counts, parameter_sets, whole_weights
from jaxord.results.uncertainty import Asymptotic, Floats, by_row, row_blocks, tail_shares

FITTED = "fitted mean"
_GROUPS, _MOST_VALUES = 5, 8


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit(Described):
    p: float
    """For the worst of the groupings, allowing for their number. NaN if the model fits every table by design."""
    tests: pd.DataFrame
    """For each grouping: `statistic`, its approximate `df`, and `p`."""
    table: pd.DataFrame
    """By (by, group, level): the `observed` and `expected` units, and a predictive interval for them."""

    def describe(self) -> Description:
        overall = "none: the model reproduces these tables by design" if np.isnan(self.p) else f"{self.p:.3f}"
        return Description("Goodness of fit", {"overall p": overall}, self.tests)


def goodness_of_fit(
    averaging: Averaging, by: str | Sequence[str] | None, replicates: int, key: Array, prob: float
) -> GoodnessOfFit:
    check_count("replicates", replicates, 100)
    frame, shares, tangent = averaging.frame, tail_shares(prob), averaging.uncertainty.tangent()
    weights, (pooling, levels) = whole_weights(frame.row_weights), pooled_levels(frame)
    used = weights > 0
    problem, which = Averaging(frame, tangent, "fitted").problem(frame.data[used])
    rule = averaging.rule(problem)

    names = [*frame.predictors, FITTED] if by is None else column_names("by", by)
    if not names:
        raise InputError("by must name at least one column.")
    columns = {name: frame.binned(name, _GROUPS, _MOST_VALUES)[used] for name in names if name != FITTED}
    if FITTED in names:
        mean = with_rule(pooled_probabilities, rule, np.arange(1.0, problem.num_levels + 1))
        means = by_row(lambda block: tangent.estimate(mean, block), problem, problem.num_levels)[which]
        columns = {FITTED: in_bins(pd.Series(means), weights[used], _GROUPS)} | columns
    codes, groups = zip(*(pd.factorize(c, sort=True, use_na_sentinel=False) for c in columns.values()), strict=True)
    starts = np.cumsum([0, *map(len, groups)])
    check_output(4 * int(starts[-1]) * len(levels) * replicates, "Is one of the groupings an id column?")

    # Rows that agree in their predictors and in every group are simulated together.
    merged = pd.DataFrame(np.column_stack([which, *codes])).groupby(list(range(len(codes) + 1))).ngroup().to_numpy()
    first = np.unique(merged, return_index=True)[1]
    problem = evolve(problem, rows=jax.tree.map(lambda a: a[which[first]], problem.rows))
    problem = problem.with_rows(weights=np.bincount(merged, weights[used]))
    cells = np.column_stack(codes)[first] + starts[:-1]
    response, row = frame.response, merged[np.cumsum(used) - 1]
    counts = sparse.coo_array((response.weight, (row[response.row], response.code)), (len(first), problem.num_levels))

    tables, adjusted, expected = _simulate(
        averaging, tangent, rule, problem, cells, counts @ pooling, pooling, replicates, key
    )
    results = [_distances(adjusted[a:b], expected[a:b]) for a, b in pairwise(starts)]
    statistics, df = (np.array(part) for part in zip(*results, strict=True))
    tests = pd.DataFrame(
        {"statistic": statistics[:, 0], "df": df, "p": _p_values(statistics)}, pd.Index(columns, name="by")
    )
    # The chi-square only puts the groupings on one scale; the simulation says how extreme the worst is.
    worst = np.fmax.reduce(-gammaincc(df[:, None] / 2, statistics / 2))

    index = [
        (name, group, level)
        for name, labels in zip(columns, groups, strict=True)
        for group in labels
        for level in levels
    ]
    tables = tables.reshape(len(index), -1)
    table = pd.DataFrame(
        np.column_stack(
            [tables[:, 0], tables[:, 1:].mean(1), *np.quantile(tables[:, 1:], shares, axis=1, method="nearest")]
        ),
        pd.MultiIndex.from_tuples(index, names=["by", "group", "level"]),
        ["observed", "expected", "lower", "upper"],
    )
    return GoodnessOfFit(
        float(_p_values(worst)), tests, table.astype(dict.fromkeys(["observed", "lower", "upper"], int))
    )


def _simulate(
    averaging: Averaging,
    tangent: Asymptotic,
    rule: Rule,
    problem: Problem,
    cells: Any,
    observed: Floats,
    pooling: Floats,
    replicates: int,
    key: Array,
) -> tuple[Floats, Floats, Floats]:
    """(cells, levels, 1 + replicates) tables, the observed first: plain and adjusted. Then the expected counts."""
    sets, rng = parameter_sets(averaging, problem, replicates, key), host_generator(key, "goodness of fit")
    pointers = np.arange(0, cells.size + 1, cells.shape[1])
    membership = sparse.csr_array((np.ones(cells.size), cells.ravel(), pointers))
    totals, start = [np.zeros(())] * 4, 0
    for block, count in row_blocks(problem, max(replicates, len(tangent.points)) * problem.num_levels):
        rows, units = slice(start, start := start + count), np.asarray(block.weights)[:count]
        spread = tangent.spread(with_rule(pooled_probabilities, rule, pooling), block)[:count]
        simulated = draw_counts(
            rng, sets.spread(with_rule(pooled_probabilities, NO_EFFECT, pooling), block)[:count], units
        )
        counts = np.concatenate([observed[rows, :, None], simulated], -1)
        means = units[:, None, None] * spread
        # The scores of the rows' own distributions: whatever their dependence, these estimate the parameters.
        scores = (spread[..., 1:] / np.maximum(spread[..., :1], 1e-300)).reshape(-1, spread.shape[-1] - 1).T
        parts = [membership[rows].T @ part.reshape(count, -1) for part in (counts, means)]
        parts += [scores @ part.reshape(scores.shape[1], -1) for part in (counts, means[..., 1:])]
        totals = [total + part for total, part in zip(totals, parts, strict=True)]

    tables, means = (total.reshape(len(total), pooling.shape[1], -1) for total in totals[:2])
    steps = np.linalg.pinv(totals[3], 1e-9, hermitian=True) @ totals[2]
    return tables, tables - means[..., 1:] @ steps, means[..., 0]


def _distances(adjusted: Floats, expected: Floats) -> tuple[Floats, float]:
    """Each table's Mahalanobis distance from all of them, and about how many directions they vary in."""
    residuals = (adjusted / np.sqrt(expected + 0.5)[..., None]).reshape(expected.size, -1).T
    count = len(residuals)
    directions, sizes, _ = np.linalg.svd(residuals - residuals.mean(0), full_matrices=False)
    variances = sizes * sizes / count
    if variances[0] < 1e-3:
        return np.full(count, np.nan), 0.0
    # The ridge mutes directions that are nearly fixed, and steadies a covariance of many cells.
    shares = variances / (variances + 0.05 + 3 * expected.size / count)
    stretch = shares.sum() / (shares @ shares)
    return count * stretch * np.square(directions) @ shares, float(stretch * shares.sum())


def _p_values(statistics: Floats) -> Floats:
    """Of the first on the last axis, among all."""
    return np.where(np.isnan(statistics[..., 0]), np.nan, (statistics >= statistics[..., :1]).mean(-1))
