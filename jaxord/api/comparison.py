"""Compares fits: different models by LOO, AIC, Bayes factor or likelihood ratio, and two methods on one model."""

import math
from collections.abc import Mapping
from operator import attrgetter
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.api.fit import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.checks.evidence import BayesFactor
from jaxord.checks.likelihood_ratios import LikelihoodRatio, ratio_test
from jaxord.checks.loo import standard_error
from jaxord.checks.nesting import reproduces_cuts
from jaxord.core.structure import span
from jaxord.errors import InputError, listing, warn
from jaxord.fitting.maximum_likelihood import require_maximum_likelihood
from jaxord.fitting.runs import Maximized
from jaxord.frames import ModelFrame
from jaxord.frames.validation.variances import random_nesting
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.chain_statistics import mcse_mean

_FALSE_ALARMS = 0.001
_LEAST_ESS_TO_TELL = 100


def compare(fits: Mapping[str, Fit], unit: str | None = None) -> pd.DataFrame:
    """Ranks models of the same data, best first: by LOO, or by AIC if all were fitted by `mle`.

    Args:
        fits: from a name to a fit.
        unit: whole groups to leave out, as in `Fit.loo`.

    Returns:
        By LOO, `elpd_diff` is a model's elpd less the best one's, and `diff_se` its paired standard error. By AIC, the
        columns are `aic`, `aic_diff`, `bic`, `loglik` and `n_params`.
    """
    if not isinstance(fits, Mapping) or not fits or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError("compare takes a dict of fits, such as {'small': fit_a, 'large': fit_b}.")
    reference = next(iter(fits.values())).frame
    orders = {name: align(reference, fit.frame) for name, fit in fits.items()}
    by_mle = [name for name, fit in fits.items() if isinstance(fit.run, Maximized)]
    if len(by_mle) == len(fits):
        columns = ["aic", "bic", "loglik", "n_params"]
        table = pd.DataFrame(
            [[getattr(fit, column) for column in columns] for fit in fits.values()], list(fits), columns
        )
        table.insert(1, "aic_diff", table.aic - table.aic.min())
        return table.sort_values("aic", kind="stable")
    if by_mle:
        raise InputError(f"{listing(by_mle)} was fitted by mle and the rest by a sampler: AIC and LOO cannot be mixed.")

    scores = dict(sorted(((name, fit.loo(unit)) for name, fit in fits.items()), key=lambda item: -item[1].elpd))
    pointwise = {
        name: score.pointwise if unit else score.pointwise.iloc[orders[name]] for name, score in scores.items()
    }
    best = next(iter(pointwise.values()))
    if unit and not all(table.index.equals(best.index) for table in pointwise.values()):
        raise InputError(f"These fits are not to the same data: their groups of '{unit}' differ.")
    weights, rows = best.weight.to_numpy(), {}
    for name, score in scores.items():
        difference = pointwise[name].elpd.to_numpy() - best.elpd.to_numpy()
        rows[name] = [
            score.elpd,
            score.se,
            weights @ difference,
            standard_error(difference, weights),
            score.p_loo,
            score.lpml,
        ]
    return pd.DataFrame.from_dict(rows, "index", columns=["elpd", "se", "elpd_diff", "diff_se", "p_loo", "lpml"])


@checks_kinds
def bayes_factor(a: Fit, b: Fit) -> BayesFactor:
    """How many times more probable the data are under one model, with its priors, than under another.

    The models need not be nested, and may differ in family or link. The result depends on the priors' widths, the
    default ones too: a prior ten times as wide on a coefficient costs its model a factor of about ten.

    Args:
        a: a sampler's fit, with proper priors.
        b: another, to the same rows.

    Returns:
        Its natural log, as `log`, which above 0 favours `a`; and that number's Monte Carlo error, as `se`.

    Example:
        >>> wine = jo.datasets.wine()
        >>> fits = [jo.Model(f"rating ~ {terms}", wine).fit() for terms in ("temp + contact", "temp")]
        >>> round(jo.bayes_factor(*fits).log)
        3
    """
    align(a.frame, b.frame)
    first, second = a.marginal_likelihood(), b.marginal_likelihood()
    models = _in_words(a.frame), _in_words(b.frame)
    return BayesFactor(first.estimate - second.estimate, math.hypot(first.se, second.se), models)


def _in_words(frame: ModelFrame) -> str:
    return f"{frame.spec.formula} ({frame.problem.family} {frame.problem.link}, {frame.problem.num_free} parameters)"


def align(first: ModelFrame, second: ModelFrame) -> NDArray[np.intp]:
    """Where each of the first's observations stands among the second's; an error if the data differ."""
    (index, codes, weights), (other_index, other_codes, other_weights) = (
        (
            frame.observations[used],
            np.column_stack([frame.response.code, frame.response.upper])[used],
            frame.response.weight[used],
        )
        for frame in (first, second)
        for used in [frame.response.weight > 0]
    )
    problem = None
    order = np.arange(len(index))
    if len(first.levels) != len(second.levels):
        problem = f"one has the levels {listing(first.levels)} and the other {listing(second.levels)}"
    elif first.units != second.units and not np.isclose(first.units, second.units, rtol=1e-12):
        problem = f"one has {first.units:,} units and the other {second.units:,}"
    elif len(index) != len(other_index) or index.nlevels != other_index.nlevels:
        problem = "their observations are laid out in different rows"
    elif not index.equals(other_index):
        order = other_index.get_indexer(index) if index.is_unique and other_index.is_unique else order - len(order)
        if (order < 0).any():
            problem = f"only one of them has row {listing(index[order < 0])}"
    if problem is None and (differs := (codes != other_codes[order]).any(1) | (weights != other_weights[order])).any():
        problem = f"the response or its weight differs in row {listing(index[differs])}"
    if problem is not None:
        raise InputError(f"These fits are not to the same data: {problem}. Fit both to the same rows.")
    return order


def lr_test(small: Fit, large: Fit) -> LikelihoodRatio:
    """The likelihood-ratio test of two nested models, fitted by `mle`; either may come first.

    A variance of zero is the edge of its range. Against that, `p` is from an even mixture of the chi-squares with
    `df` and `df` - 1 degrees of freedom (Stram and Lee, 1994), which for several variances at once is an upper bound.

    Args:
        small: one fit.
        large: the other, to the same rows.

    Returns:
        The statistic, its degrees of freedom and the p-value.

    Example:
        >>> wine = jo.datasets.wine()
        >>> fits = [jo.Model(f"rating ~ {terms}", wine).fit("mle") for terms in ("temp", "temp + contact")]
        >>> round(jo.lr_test(*fits).statistic, 3)
        11.043
    """
    runs = [fit.run for fit in (small, large) if isinstance(fit, Fit) and isinstance(fit.run, Maximized)]
    if len(runs) < 2:
        raise InputError("lr_test needs two fits by mle; compare the samplers' fits with jo.compare.")
    for fit, run in zip((small, large), runs, strict=True):
        fit._require_one_data_set("`lr_test`")
        require_maximum_likelihood(fit.frame, run, "lr_test")
    small, large = sorted((small, large), key=lambda fit: fit.n_params)
    own_rows, order = np.flatnonzero(small.frame.response.weight), align(small.frame, large.frame)
    other_rows = np.flatnonzero(large.frame.response.weight)[order]
    random = random_nesting(small.frame.problem, own_rows, large.frame.problem, other_rows)
    if reason := _why_not_nested(small.frame, large.frame, order, random.holds):
        raise InputError(f"The models are not nested: {reason}. Compare them by AIC or LOO, with jo.compare.")
    if small.frame.groupings and (runs[0].nodes == 1) != (runs[1].nodes == 1):
        raise InputError(
            "One fit used Laplace and the other quadrature, whose error would pass for evidence. "
            "Fit both with quadrature=1."
        )
    return ratio_test(small.loglik, large.loglik, large.n_params - small.n_params, random.on_boundary)


def _why_not_nested(small: ModelFrame, large: ModelFrame, order: NDArray[np.intp], random_nested: bool) -> str | None:
    for part in ("family", "link"):
        if (mine := getattr(small.problem, part)) != (theirs := getattr(large.problem, part)):
            return f"one has the {mine} {part} and the other the {theirs}"
    cuts = len(small.cutpoints)
    own, other = (span(each.problem.structure, cuts) for each in (small, large))
    if not np.allclose(other @ (other.T @ own), own):
        return f"{large.problem.structure} thresholds cannot reproduce {small.problem.structure} ones"
    parts = attrgetter("X", "Z", "W", "offset")
    X, Z, W, offset = (np.asarray(part)[small.response.weight > 0] for part in parts(small.problem.rows))
    wide = [np.asarray(part)[large.response.weight > 0][order] for part in parts(large.problem.rows)]
    if small.patterns or large.patterns:
        own_rows, other_rows = (np.flatnonzero(each.response.weight) for each in (small, large))
        if not reproduces_cuts(large.problem, other_rows[order], small.problem, own_rows):
            return "the larger model cannot reproduce the smaller's effects at every cutpoint"
        Z = Z[:, : small.problem.rows.num_nonparallel]
    spans = [(np.column_stack([X, offset - wide[3]]), np.hstack(wide[:2])), (Z, wide[1]), (W, wide[2])]
    names = np.array([*small.parallel_names, "the offset", *small.nonparallel_names, *small.scale_names], object)
    if (outside := np.concatenate([_outside_span(*pair) for pair in spans])).any():
        return f"the larger model cannot reproduce {listing(names[outside])} of the smaller"
    if not random_nested:
        return f"the larger model cannot reproduce the random terms of {listing(each.name for each in small.groupings)}"
    return "they have the same number of parameters" if small.problem.num_free == large.problem.num_free else None


def _outside_span(columns: Floats, basis: Floats) -> NDArray[np.bool_]:
    columns, q = columns - columns.mean(0), np.linalg.qr(basis - basis.mean(0))[0]
    return np.asarray(np.linalg.norm(columns - q @ (q.T @ columns), axis=0) > 1e-6 * np.linalg.norm(columns, axis=0))


@checks_kinds
def agreement(a: Fit, b: Fit) -> pd.DataFrame:
    """Whether two fits of one model agree, parameter by parameter.

    For two samplers, `z_mean`, `z_spread`, `z_lower` and `z_upper` are the differences in the mean, the spread and
    the mass beyond the 5% and 95% points, in Monte Carlo standard errors. `agrees` allows for the number of
    comparisons: right samplers fail somewhere about once in a thousand tables. Against `mle`, which
    estimates something else, `agrees` means that the estimates lie within half an SD.

    Args:
        a: one fit.
        b: another of the same model, as by another method or seed.

    Returns:
        One row for each parameter, ending in `agrees`.
    """
    align(a.frame, b.frame)
    models = [(f.problem.family, f.problem.link, f.problem.structure, f.names) for f in (a.frame, b.frame)]
    if models[0] != models[1]:
        raise InputError("agreement compares two fits of one model; for different models, use jo.compare.")
    first, second = a.summary(thresholds=True), b.summary(thresholds=True)
    table = pd.DataFrame(
        {"estimate_a": first.estimate, "estimate_b": second.estimate, "sd_a": first.sd, "sd_b": second.sd}
    )
    table["shift"] = (first.estimate - second.estimate) / np.maximum(first.sd, second.sd)
    if "ess_bulk" not in first or "ess_bulk" not in second:
        return table.assign(agrees=table["shift"].abs() < 0.5)

    if not (least := min(summary.ess_bulk.min(skipna=False) for summary in (first, second))) >= _LEAST_ESS_TO_TELL:
        warn(f"One fit has only {least:.0f} effective draws, too few to show a disagreement. Draw more.")
    samples = [fit.uncertainty.head(len(fit.frame.names)) for fit in (a, b)]
    cuts = np.quantile(np.vstack([sample.points for sample in samples]), [0.05, 0.95], axis=0)
    (values, errors), (other_values, other_errors) = (_statistics(sample.flat, cuts) for sample in samples)
    z = (values - other_values) / np.hypot(errors, other_errors)
    table[["z_mean", "z_spread", "z_lower", "z_upper"]] = z.T
    return table.assign(agrees=(np.abs(z) < NormalDist().inv_cdf(1 - _FALSE_ALARMS / (2 * z.size))).all(0))


def _statistics(flat: Floats, cuts: Floats) -> tuple[Floats, Floats]:
    """Four means per parameter, which pin its centre, spread and tails, and their Monte Carlo errors."""
    values = np.moveaxis(flat, 2, 0)
    lower, upper = cuts[:, :, None, None]
    # Absolute deviations, unlike squares, have a usable error when the tails are heavy.
    series = np.stack([values, np.abs(values - (lower + upper) / 2), values > lower, values > upper])
    return series.mean((2, 3)), mcse_mean(series)
