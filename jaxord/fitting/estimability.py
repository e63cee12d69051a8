"""Whether the data pin the parameters down, and what to say when they do not."""

from itertools import compress
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxord import mle
from jaxord.core.likelihood import in_noise_units
from jaxord.core.many_levels import MAX_DENSE_LEVELS
from jaxord.core.params import Params
from jaxord.core.priors import Flat, is_proper
from jaxord.core.status import Status
from jaxord.distributions.dirichlet import shares_of_thresholds
from jaxord.errors import FitError, InputError, listing, warn
from jaxord.frames import ModelFrame
from jaxord.mle.separation import sample_overlaps, separating_columns
from jaxord.runtime.tracing import to_host

# Past this many slopes, a Newton fit rules out separation faster than a linear program.
_MANY_SLOPES = 30
# Squares of the estimates must stay in range too.
_MOST_LOG_STRETCH = 300
_FEW_UNITS = 0.01
FULL_CORRELATION = 1 - 1e-9


def require_filled_levels(frame: ModelFrame) -> None:
    if empty := frame.empty_levels:
        raise InputError(
            f"No observation is {_at(frame)} level {listing(empty)}, so maximum likelihood has no estimate for its "
            "thresholds. Take it out of the levels, or fit by gibbs, which keeps it."
        )


def _at(frame: ModelFrame) -> str:
    return "at" if frame.response.highest is None else "known to be at"


def _share_a_level(frame: ModelFrame, codes: Any) -> bool:
    """Whether all the rows of each group are, or may be, at one level."""
    response, used = frame.response, frame.response.weight > 0
    highest_start = np.zeros(codes.max() + 1, np.intp)
    np.maximum.at(highest_start, codes[used], response.code[used])
    return bool((highest_start[codes] <= response.upper)[used].all())


def check_groups(frame: ModelFrame, *, strict: bool) -> None:
    """If every group sits at one level, the likelihood rises for ever with the SD."""
    for grouping, codes in zip(frame.groupings, frame.problem.rows.codes, strict=True):
        if "Intercept" in grouping.terms and _share_a_level(frame, codes):
            cause = f"The response never varies within a '{grouping.name}', so"
            if strict:
                raise FitError(f"{cause} its SD has no finite estimate. Keep one row per group, and drop the term.")
            warn(f"{cause} the size of its SD comes from the prior.")


def warn_of_boundary(frame: ModelFrame, params: Params) -> None:
    variances = pd.Series(params.flatten(), frame.names)
    edge = [name for name in frame.sd_names if variances[name] == 0]
    edge += [name for name in frame.corr_names if abs(variances[name]) > FULL_CORRELATION]
    if not edge and (vanished := _vanished_levels(frame, params)):
        warn(
            f"Level {listing(vanished)} is seen only within ranges, and the estimate gives it no probability. The "
            "standard errors hold that fixed, and those of its own thresholds do not apply. A fit by gibbs needs no "
            "such choice."
        )
        return
    if not edge and frame.problem.ordered and frame.problem.has_patterned_thresholds and not frame.problem.can_cross:
        warn(
            f"Two of the thresholds '{frame.problem.structure}' meet, at a level without observations: the estimate is "
            "on the boundary, where standard errors and tests do not hold. Use fewer columns, or family='sequential'."
        )
        return
    if edge or not frame.problem.can_cross:
        warn(
            f"The estimate of {listing(edge or frame.corr_names)} is at the boundary: the data show no such variation "
            "between groups, and its standard error does not apply. Drop the term, or fit by gibbs."
        )
        return
    warn(
        f"The curves of the nonparallel terms ({listing(frame.varying_names)}) touch within the data: the "
        "estimate is on the boundary, where standard errors and tests do not hold. Make fewer terms "
        "nonparallel, or use family='sequential', whose curves cannot cross."
    )


def _vanished_levels(frame: ModelFrame, params: Params) -> list[Any]:
    """Those without an exact observation, of which the estimate expects next to no units."""
    problem, response = frame.merged[0], frame.response
    if not problem.censoring.hidden_levels:
        return []
    mean_row = jax.tree.map(lambda part: np.average(part, 0, problem.weights)[None], problem.rows._replace(codes=()))
    eta, cuts, _ = in_noise_units(mean_row, params.fixed)
    log_shares = shares_of_thresholds(problem.family, problem.link, (cuts - eta[:, None])[0])[0]
    hidden = response.exact_counts == 0
    vanished = hidden & ~(np.exp(log_shares) * np.count_nonzero(response.weight) > _FEW_UNITS)
    return [frame.levels[k] for k in np.flatnonzero(vanished)]


def check_range(frame: ModelFrame, flat: Any) -> None:
    """Estimates are stated where every scale term is zero, which may be beyond floating point."""
    if frame.scales:
        by_term = frame.problem.unflatten(flat).scale * np.asarray(frame.problem.rows.W).mean(0)
        if np.abs(by_term.sum(-1)).max() > _MOST_LOG_STRETCH:
            name = frame.scales.names[np.abs(by_term).reshape(-1, by_term.shape[-1]).max(0).argmax()]
            raise InputError(
                f"The scale term '{name}' lies so far from zero that the thresholds there are out of range. "
                "Write it as center(...) in `scale`."
            )


def _vanishing_scales(frame: ModelFrame, solution: mle.Solution) -> list[str]:
    """The scale terms that the search has driven furthest, if they leave some rows next to no noise."""
    W = np.asarray(frame.problem.rows.W)
    reach = np.abs(solution.search.params.scale) * np.ptp(W, axis=0)
    if solution.converged or not reach.max(initial=0) > 2:
        return []
    return [name for name, value in zip(frame.scale_names, reach, strict=True) if value > reach.max() / 2]


def _scale_failure(names: list[str]) -> str:
    return f"The likelihood keeps rising as {listing(names)} takes some rows' scale to zero or infinity"


def explain_failure(frame: ModelFrame, solution: mle.Solution) -> FitError:
    status, iterations = Status(int(solution.status)), int(solution.iterations)
    if status == Status.INACCURATE:
        return FitError(
            "The groups are too small for mle to integrate these random effects out: the best affordable rule is about "
            f"{solution.integration_error:.1f} standard errors off. Fit by gibbs, which needs no such rule."
        )
    if columns := _separating_columns(frame):
        return FitError(
            f"There is separation: {listing(columns)} predicts the level perfectly for some rows, so the "
            "maximum-likelihood estimate is infinite. Fit by gibbs, whose prior keeps it finite, or remove or merge it."
        )
    if names := _vanishing_scales(frame, solution):
        return FitError(f"{_scale_failure(names)}. Remove that term from `scale`, or fit by gibbs.")
    require_filled_levels(frame)
    if names := _uninformed(frame):
        return FitError(f"The data say nothing about {listing(names)}. Make that term parallel, or merge levels.")
    reasons = {
        Status.ITERATION_LIMIT: f"reached its limit after {iterations} iterations; raise `max_iterations`",
        Status.NOT_FINITE: "found no finite likelihood to start from; look for huge offsets",
    }
    reason = reasons.get(status, "found the likelihood flat in some direction; simplify the model")
    return FitError(f"mle has not converged: it {reason}, or fit by gibbs.")


def check_posterior(frame: ModelFrame, quiet: bool = False) -> None:
    """Refuses a posterior that is improper, and unless `quiet` warns of one that only the prior holds."""
    problem, priors = frame.problem, frame.problem.priors
    ends = (frame.levels[0], frame.levels[-1])
    unseen = compress(frame.levels, frame.response.exact_counts == 0)
    loose = [level for level in unseen if level in ends or not problem.ordered]
    if loose and isinstance(priors.thresholds, Flat) and not problem.num_tied:
        raise InputError(
            f"No observation is {_at(frame)} level {listing(loose)}, so flat thresholds give an improper posterior. "
            "Use the default prior."
        )
    if not quiet:
        check_groups(frame, strict=False)
    slopes = frame.slope_names + frame.scale_names
    own = {slopes[j]: prior for j, prior in zip(priors.positions, priors.single, strict=True)}
    flat_scales = {name for name in frame.scale_names if isinstance(own.get(name, priors.scale), Flat)}
    if flat_scales and flat_scales & set(names := _vanishing_scales(frame, to_host(mle.fit(frame.merged[0])))):
        raise FitError(f"{_scale_failure(names)}, so a flat prior gives an improper posterior. Use a proper one.")
    merged = frame.merged[0]
    overlap = not problem.num_slopes or sample_overlaps(merged)
    is_large = problem.num_slopes > _MANY_SLOPES or problem.num_levels > MAX_DENSE_LEVELS
    if not overlap and is_large and mle.fit(merged.with_factors(())).converged:
        return
    columns, uninformed = [] if overlap else _separating_columns(frame), _uninformed(frame)
    if not columns + uninformed:
        return

    owners = zip(frame.slope_names, frame.slope_columns, strict=True)
    affected = [name for name, column in owners if name in uninformed or column in columns]
    cause = f"There is separation: {listing(columns)} predicts the level perfectly for some rows"
    if not columns:
        cause = f"The data say nothing about {listing(uninformed)}"
    if any(isinstance(own.get(name, priors.coef), Flat) for name in affected):
        raise FitError(f"{cause}, so a flat prior gives an improper posterior. Use a proper one.")
    if not quiet and not all(is_proper(own.get(name, priors.coef)) for name in affected):
        warn(f"{cause}, so the size of that effect comes from the prior. Choose one with `priors`.")


def _separating_columns(frame: ModelFrame) -> list[str]:
    names = frame.parallel_names + frame.nonparallel_names
    return [names[j] for j in separating_columns(frame.merged[0])] if names else []


def _uninformed(frame: ModelFrame) -> list[str]:
    """Nonparallel coefficients that the rows at their cutpoint cannot tell from its threshold or each other."""
    problem, found = frame.merged[0], []
    Z, y, used = (
        np.asarray(problem.rows.Z[:, : problem.rows.num_nonparallel]),
        np.asarray(problem.y),
        np.asarray(problem.weights) > 0,
    )
    highest = np.asarray(problem.rows.upper)
    for k, cutpoint in enumerate(frame.cutpoints if Z.shape[1] and not problem.num_tied else ()):
        if problem.family == "sequential":
            rows = Z[used & np.where(highest < problem.num_levels - 1, highest >= k, y > k)]
        else:
            rows = Z[used & ((highest == k) | (y == k + 1))]
        centered = (rows - rows[:1]) / Z.std(0)
        pivots = np.zeros(Z.shape[1])
        pivots[: min(centered.shape)] = np.abs(np.diag(np.linalg.qr(centered, mode="r")))
        found += [f"{frame.nonparallel_names[j]}[{cutpoint}]" for j in np.flatnonzero(pivots < 1e-7)]
    return found
