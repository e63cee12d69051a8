"""Whether the data pin the parameters down, and what to say when they do not."""

import numpy as np
import pandas as pd

from jaxord import mle
from jaxord.core.priors import Flat
from jaxord.core.problem import Params
from jaxord.core.status import Status
from jaxord.errors import FitError, InputError, listing, warn
from jaxord.frames import ModelFrame
from jaxord.frames.grouping import lies_within

# Past this many slopes, a Newton fit rules out separation faster than a linear program.
_MANY_SLOPES = 30


def require_filled_levels(frame: ModelFrame) -> None:
    if empty := frame.empty_levels:
        raise InputError(
            f"No observation is at level {listing(empty)}, so maximum likelihood has no estimate for its "
            "thresholds. Take it out of the levels, or fit by gibbs, which keeps it."
        )


def check_groups(frame: ModelFrame, *, strict: bool) -> None:
    """If every group sits at one level, the likelihood rises for ever with the SD."""
    used = frame.response.weight > 0
    for grouping, codes in zip(frame.groupings, frame.problem.rows.codes, strict=True):
        if "Intercept" in grouping.terms and lies_within(codes[used], frame.response.code[used]):
            cause = f"The response never varies within a '{grouping.name}', so"
            if strict:
                raise FitError(f"{cause} its SD has no finite estimate. Keep one row per group, and drop the term.")
            warn(f"{cause} the size of its SD comes from the prior.")


def warn_of_boundary(frame: ModelFrame, params: Params) -> None:
    variances = pd.Series(params.flatten(), frame.names)
    edge = [name for name in frame.sd_names if variances[name] == 0]
    edge += [name for name in frame.corr_names if abs(variances[name]) > 1 - 1e-9]
    if edge or not frame.problem.can_cross:
        warn(
            f"The estimate of {listing(edge or frame.corr_names)} is at the boundary: the data show no such variation "
            "between groups, and its standard error does not apply. Drop the term, or fit by gibbs."
        )
        return
    warn(
        f"The curves of the nonparallel terms ({listing(frame.nonparallel_names)}) touch within the data: the "
        "estimate is on the boundary, where standard errors and tests do not hold. Make fewer terms "
        "nonparallel, or use family='sequential', whose curves cannot cross."
    )


def explain_failure(frame: ModelFrame, status: Status, iterations: int) -> FitError:
    if columns := _separating_columns(frame):
        return FitError(
            f"There is separation: {listing(columns)} predicts the level perfectly for some rows, so the "
            "maximum-likelihood estimate is infinite. Fit by gibbs, whose prior keeps it finite, or remove or merge it."
        )
    if names := _uninformed(frame):
        return FitError(f"The data say nothing about {listing(names)}. Make that term parallel, or merge levels.")
    reasons = {
        Status.ITERATION_LIMIT: f"reached its limit after {iterations} iterations; raise `max_iterations`",
        Status.NOT_FINITE: "found no finite likelihood to start from; look for huge offsets",
    }
    reason = reasons.get(status, "found the likelihood flat in some direction; simplify the model")
    return FitError(f"mle has not converged: it {reason}, or fit by gibbs.")


def check_posterior(frame: ModelFrame) -> None:
    """Refuses a posterior that is improper, and warns of one that only the prior holds."""
    problem, priors = frame.problem, frame.problem.priors
    ends = (frame.levels[0], frame.levels[-1])
    loose = [level for level in frame.empty_levels if level in ends or problem.family == "sequential"]
    if loose and isinstance(priors.thresholds, Flat):
        raise InputError(
            f"No observation is at level {listing(loose)}, so flat thresholds give an improper posterior. "
            "Use the default prior."
        )
    check_groups(frame, strict=False)
    overlap = problem.num_slopes > _MANY_SLOPES and mle.fit(frame.merged[0].with_factors(())).converged
    columns, uninformed = ([], []) if overlap else (_separating_columns(frame), _uninformed(frame))
    if not columns + uninformed:
        return

    slopes = frame.slope_names
    own = {slopes[j]: prior for j, prior in zip(priors.positions, priors.single, strict=True)}
    affected = [name for name in slopes if name in columns + uninformed or name.rpartition("[")[0] in columns]
    cause = f"There is separation: {listing(columns)} predicts the level perfectly for some rows"
    if not columns:
        cause = f"The data say nothing about {listing(uninformed)}"
    if any(isinstance(own.get(name, priors.coef), Flat) for name in affected):
        raise FitError(f"{cause}, so a flat prior gives an improper posterior. Use a proper one.")
    warn(f"{cause}, so the size of that effect comes from the prior. Choose one with `priors`.")


def _separating_columns(frame: ModelFrame) -> list[str]:
    from jaxord.mle.separation import separating_columns  # scipy.optimize is slow to import

    names = frame.parallel_names + frame.nonparallel_names
    return [names[j] for j in separating_columns(frame.merged[0])] if names else []


def _uninformed(frame: ModelFrame) -> list[str]:
    """Nonparallel coefficients that the rows at their cutpoint cannot tell from its threshold or each other."""
    problem, found = frame.merged[0], []
    Z, y, used = np.asarray(problem.rows.Z), np.asarray(problem.y), np.asarray(problem.weights) > 0
    for k, cutpoint in enumerate(frame.cutpoints if Z.shape[1] else ()):
        rows = Z[used & (y >= k) & ((y <= k + 1) | (problem.family == "sequential"))]
        centered = (rows - rows[:1]) / Z.std(0)
        pivots = np.zeros(Z.shape[1])
        pivots[: min(centered.shape)] = np.abs(np.diag(np.linalg.qr(centered, mode="r")))
        found += [f"{frame.nonparallel_names[j]}[{cutpoint}]" for j in np.flatnonzero(pivots < 1e-7)]
    return found
