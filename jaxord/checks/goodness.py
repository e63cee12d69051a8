"""Observed against expected counts, judged by simulating the fit.

A fit bends towards its own data but not towards a simulated copy, so a plain predictive p-value is
far too kind. Here every table, real or simulated, first loses the part that refitting would absorb,
to first order (Robins, van der Vaart and Ventura, 2000). What is left hardly depends on the
parameters, so the p-value is close to uniform, with no refits. A unit with a range is first given a level within it,
drawn from the fit, so that nothing need be assumed about how ranges arise but that they are uninformative.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array
from scipy import sparse
from scipy.special import gammaincc

from jaxord.core.problem import Problem
from jaxord.distributions.effects import Rule
from jaxord.errors import InputError, check_count
from jaxord.estimands.averaging import NO_EFFECT, Averaging, with_rule
from jaxord.estimands.measures import level_scores
from jaxord.estimands.predictions import pooled_levels, pooled_probabilities, probabilities
from jaxord.estimands.simulation import draw_counts, parameter_sets, whole_weights
from jaxord.frames import ModelFrame
from jaxord.frames.data.columns import in_bins
from jaxord.frames.data.table import column_names
from jaxord.frames.validation.limits import check_output
from jaxord.report.display import Described, Description
from jaxord.runtime.progress import step
from jaxord.runtime.seeds import host_generator
from jaxord.runtime.tracing import evolve
from jaxord.uncertainty.blocks import Floats, joined, map_blocks
from jaxord.uncertainty.intervals import tail_shares
from jaxord.uncertainty.propagation import Asymptotic, Draws, Uncertainty
from jaxord.uncertainty.rowwise import row_estimates

FITTED = "fitted mean"
_GROUPS, _MOST_VALUES = 5, 8


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit(Described):
    """The result of `Fit.goodness_of_fit`.

    Attributes:
        p: for the worst of the groupings, allowing for their number. NaN if the model fits every table by design.
        tests: for each grouping: `statistic`, its approximate `df`, and `p`.
        table: by (by, group, level): the `observed` and `expected` units, and a predictive interval for them.
        untested: the grouping factors that the rows were not grouped by.
    """

    p: float
    tests: pd.DataFrame
    table: pd.DataFrame
    untested: tuple[str, ...] = ()

    def _describe(self) -> Description:
        overall = "none: the model reproduces these tables by design" if np.isnan(self.p) else f"{self.p:.3f}"
        hint = ", ".join(f"by={name!r}" for name in self.untested) + ", for groups that use the levels differently"
        hint *= bool(self.untested)
        return Description("Goodness of fit", {"overall p": overall, "also try": hint}, self.tests)


class _Sample(NamedTuple):
    """The rows that differ in their predictors or in a group, so that the rest are simulated together."""

    problem: Problem
    cells: Any
    """(rows, groupings): each row's group, numbered through all the groupings."""
    counts: Floats
    """(rows, pooled levels), as observed."""
    pooling: Floats
    rule: Rule


def goodness_of_fit(
    frame: ModelFrame,
    uncertainty: Uncertainty,
    by: str | Sequence[str] | None,
    replicates: int,
    key: Array,
    prob: float,
) -> GoodnessOfFit:
    check_count("replicates", replicates, 100)
    averaging = Averaging.of(frame, uncertainty, "average")
    shares, tangent = tail_shares(prob), averaging.uncertainty.tangent()
    names = [FITTED, *frame.predictors] if by is None else column_names("by", by)
    if not names:
        raise InputError("by must name at least one column.")
    pooling, levels = pooled_levels(frame)
    sample, groups = _grouped(averaging, tangent, names, pooling, _observed_counts(frame, uncertainty, pooling, key))
    starts = np.cumsum([0, *map(len, groups)]).tolist()
    check_output(4 * starts[-1] * len(levels) * replicates, "Is one of the groupings an id column?")

    tables, adjusted, expected = _simulate(averaging, tangent, sample, replicates, key)
    results = [_distances(adjusted[a:b], expected[a:b]) for a, b in pairwise(starts)]
    statistics, df = (np.array(part) for part in zip(*results, strict=True))
    tests = pd.DataFrame({"statistic": statistics[:, 0], "df": df, "p": _p_values(statistics)}, names)
    # The chi-square only puts the groupings on one scale; the simulation says how extreme the worst is.
    worst = np.fmax.reduce(-gammaincc(df[:, None] / 2, statistics / 2))

    index = [cell for name, labels in zip(names, groups, strict=True) for cell in product([name], labels, levels)]
    observed, simulated = np.split(tables.reshape(len(index), -1).astype(int), [1], axis=1)
    lower, upper = np.quantile(simulated, shares, axis=1, method="nearest")
    table = pd.DataFrame(
        {"observed": observed[:, 0], "expected": simulated.mean(1), "lower": lower, "upper": upper},
        pd.MultiIndex.from_tuples(index, names=["by", "group", "level"]),
    )
    untested = tuple(each.name for each in frame.groupings if len(each.columns) == 1 and by is None)
    return GoodnessOfFit(float(_p_values(worst)), tests.rename_axis("by"), table, untested)


def _grouped(
    averaging: Averaging, tangent: Asymptotic, names: list[str], pooling: Floats, observed: Floats
) -> tuple[_Sample, Any]:
    """Also returns the labels of each grouping's groups."""
    frame, response = averaging.frame, averaging.frame.response
    weights = frame.row_weights.round()
    used = weights > 0
    problem, which = Averaging(frame, tangent, "fitted").problem(frame.data[used])
    rule = averaging.rule(problem)

    def column(name: str) -> pd.Series:
        if name != FITTED:
            return frame.binned(name, _GROUPS, _MOST_VALUES)[used]
        mean = with_rule(pooled_probabilities, rule, level_scores(frame))
        with step(0):
            means = row_estimates(tangent, mean, problem)
        return in_bins(pd.Series(means[which]), weights[used], _GROUPS)

    codes, groups = zip(*(pd.factorize(column(name), sort=True, use_na_sentinel=False) for name in names), strict=True)
    merged = pd.DataFrame(np.column_stack([which, *codes])).groupby(list(range(len(codes) + 1))).ngroup().to_numpy()
    first, row = np.unique(merged, return_index=True)[1], merged[np.cumsum(used) - 1][response.row]
    rows = jax.tree.map(lambda a: a[which[first]], problem.rows)._replace(weights=np.bincount(merged, weights[used]))
    cells = np.column_stack(codes)[first] + np.cumsum([0, *map(len, groups)])[:-1]
    counts = sparse.coo_array((np.ones(len(row)), (row, np.arange(len(row)))), (len(first), len(row))) @ observed
    return _Sample(evolve(problem, rows=rows), cells, counts, pooling, rule), groups


def _observed_counts(frame: ModelFrame, uncertainty: Uncertainty, pooling: Floats, key: Array) -> Floats:
    """(observations, pooled levels). The units of a range are drawn from their levels' probabilities given it."""
    response = frame.response
    counts = whole_weights(response.weight)[:, None] * pooling[response.code]
    if not len(ranged := np.flatnonzero((response.upper > response.code) & (response.weight > 0))):
        return counts
    # A group's own effects keep its rows alike. Robust errors do not cover them, so those rows are drawn one by one.
    has_effects = uncertainty.joint.flat.shape[-1] > len(frame.names)
    own = Averaging.of(frame, uncertainty, "fitted" if has_effects else "average")
    problem, draw = frame.problem, Draws(own.uncertainty.for_simulation(1)[None])
    quantity, level = with_rule(probabilities, own.rule(problem)), np.arange(problem.num_levels)

    def of_block(block: Problem, rows: slice) -> Floats:
        inside = (level >= np.asarray(block.y)[:, None]) & (level <= np.asarray(block.rows.upper)[:, None])
        probs = inside * np.maximum(draw.propagate(quantity, block)[..., 0], 1e-300)
        shares = (probs / probs.sum(1, keepdims=True)) @ pooling
        rng = host_generator(key, "levels within ranges", rows.start)
        return draw_counts(rng, shares[..., None], np.asarray(block.weights))[..., 0]

    with step(0):
        counts[ranged] = joined(map_blocks(of_block, problem, problem.num_levels, ranged), len(ranged))
    return counts


def _simulate(
    averaging: Averaging, tangent: Asymptotic, sample: _Sample, replicates: int, key: Array
) -> tuple[Floats, Floats, Floats]:
    """(cells, levels, 1 + replicates) tables, the observed first: plain and adjusted. Then the expected counts."""
    problem, cells, observed, pooling, rule = sample
    sets, cell_count = parameter_sets(averaging, problem, replicates, key), int(cells.max()) + 1

    def of_block(block: Problem, rows: slice) -> list[Any]:
        count, rng = rows.stop - rows.start, host_generator(key, "goodness of fit", rows.start)
        units, (seen, own) = np.asarray(block.weights)[:count], np.unique(cells[rows], return_inverse=True)
        membership = sparse.csc_array((np.ones(own.size), own.ravel(), np.arange(0, own.size + 1, cells.shape[1])))
        propagated = tangent.propagate(with_rule(pooled_probabilities, rule, pooling), block)[:count]
        simulated = draw_counts(
            rng, sets.propagate(with_rule(pooled_probabilities, NO_EFFECT, pooling), block)[:count], units
        )
        counts = np.concatenate([observed[rows, :, None], simulated], -1)
        means = units[:, None, None] * propagated
        # The scores of the rows' own distributions: whatever their dependence, these estimate the parameters.
        scores = (propagated[..., 1:] / np.maximum(propagated[..., :1], 1e-300)).reshape(-1, propagated.shape[-1] - 1).T
        in_cells = membership @ np.concatenate([counts, means], -1).reshape(count, -1)
        return [seen, in_cells, scores @ np.concatenate([counts, means[..., 1:]], -1).reshape(scores.shape[1], -1)]

    points = len(tangent.points)
    in_cells, in_scores = np.zeros((cell_count, pooling.shape[1], 1 + replicates + points)), np.zeros(())
    for seen, part, scored in map_blocks(of_block, problem, max(replicates, points) * problem.num_levels):
        in_cells[seen] += part.reshape(len(seen), *in_cells.shape[1:])
        in_scores = in_scores + scored
    (tables, means), (scores, information) = (np.split(total, [1 + replicates], -1) for total in (in_cells, in_scores))
    # The directions are in standard errors. One that the rows' own distributions hardly see, such as an SD
    # that is known from the clusters, moves no table enough to matter, and removing it would cost power.
    information, directions = np.linalg.eigh(information)
    seen = information > 0.01
    steps = (directions[:, seen] / information[seen]) @ (directions[:, seen].T @ scores)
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
