"""Runs `mle` on a model frame, and turns its status into messages."""

from dataclasses import replace
from typing import Any

import numpy as np
from jax.sharding import Mesh
from scipy.linalg import block_diag

from jaxord import mle
from jaxord.core.many_levels import MAX_DENSE_LEVELS, require_few_levels
from jaxord.core.status import Status
from jaxord.errors import InputError
from jaxord.fitting import estimability
from jaxord.fitting.preparation import Prepared, prepare
from jaxord.fitting.refitting import Settings
from jaxord.fitting.rooms import room_to_maximize
from jaxord.fitting.runs import Maximized
from jaxord.fitting.sandwich import design_errors
from jaxord.frames import ModelFrame
from jaxord.frames.validation.identifiability import check_columns
from jaxord.mle.empty_levels import Vacancies
from jaxord.runtime.tracing import evolve, to_host
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.chained import Chained
from jaxord.uncertainty.propagation import Asymptotic


def maximize(frame: ModelFrame, options: dict[str, Any], mesh: Mesh | None = None) -> tuple[Asymptotic, Maximized]:
    priors = frame.spec.priors if options.get("penalized") else {}
    if priors:
        refuse_survey(frame, "A penalty")
    elif frame.spec.priors:
        # The model may have been let through because its priors hold what the data cannot.
        check_columns(frame.matrices.design, frame.response.weight, frame.design.names)
    if frame.survey is not None:
        require_few_levels(frame.problem, "A Survey")
    if not (frame.problem.num_tied or "thresholds" in priors):
        estimability.require_filled_levels(frame)
    if "sd" not in priors:
        estimability.check_groups(frame, strict=True)
    room = None if priors else room_to_maximize(frame.merged[0])
    # A penalty on the levels' shares is stated at the typical row, as it is for the samplers.
    prepared = prepare(frame, room, for_priors=bool(priors), mesh=mesh)
    # An estimate is held in order only at the data's own rows, with a penalty as without.
    solution = _cropped(prepared, to_host(mle.fit(evolve(prepared.problem, ordered_at=None), **options)))
    if frame.empty_levels and "thresholds" not in priors and Vacancies.of(prepared.problem).any:
        estimability.require_filled_levels(frame)
    if not solution.converged:
        raise estimability.explain_failure(frame, solution)
    estimability.check_range(frame, solution.params.flatten())
    if solution.status == Status.BOUNDARY:
        estimability.warn_of_boundary(frame, solution.params)
    run = Maximized(float(solution.loglik), int(solution.iterations), int(solution.nodes), bool(priors))
    if solution.probe_errors is not None:
        run = replace(run, loglik_error=float(solution.probe_errors[1]))
    if frame.survey is not None:
        uncertainty, errors = design_errors(frame, frame.survey, solution.params.flatten(), Settings.of(run))
        return uncertainty, replace(run, errors=errors)
    if frame.problem.num_levels > MAX_DENSE_LEVELS:
        return Chained(solution.params.flatten(), solution.cov_root), run
    return Asymptotic(solution.params.flatten(effects=True), _joint_root(solution)), run


def _cropped(prepared: Prepared, solution: Any) -> Any:
    """The estimate and the roots of its covariance, without what is spare."""
    spare = np.flatnonzero([] if prepared.problem.spare is None else prepared.problem.spare)
    return solution._replace(
        params=prepared.own_params(solution.params),
        cov_root=np.delete(np.delete(solution.cov_root, spare, 0), spare, 1),
        effect_roots=tuple(np.delete(part, spare, -1) for part in prepared.by_group(solution.effect_roots, 0)),
    )


def refuse_survey(frame: ModelFrame, wanted: str) -> None:
    if frame.survey is not None:
        raise InputError(
            f"{wanted} does not allow for a Survey's design, and would take its weights for counts. "
            "A survey is fitted by plain mle, whose summary, predictions and contrasts have design-based errors."
        )


def require_maximum_likelihood(frame: ModelFrame, run: Maximized, wanted: str) -> None:
    """For what rests on the height of a real likelihood at its maximum."""
    refuse_survey(frame, f"`{wanted}`")
    if run.penalized:
        raise InputError(f"`{wanted}` needs the maximum of the likelihood itself; fit with penalized=False.")


def _joint_root(solution: Any) -> Floats:
    """For the parameters and the effects, without a column for every group.

    Groups share a few columns for their own errors, with random signs. Any one row of data then
    gets its exact variance, and an average over groups an unbiased estimate of it.
    """
    count, signs, blocks = solution.cov_root.shape[1], np.random.default_rng(0), []
    moves = [solution.cov_root, *(part[..., :count].reshape(-1, count) for part in solution.effect_roots)]
    for part in solution.effect_roots:
        own = part[..., count:, None] * signs.choice([-0.25, 0.25], (len(part), 1, 1, 16))
        blocks.append(own.reshape(part.shape[0] * part.shape[1], -1))
    return np.hstack([np.vstack(moves), block_diag(np.zeros((len(solution.cov_root), 0)), *blocks)])
