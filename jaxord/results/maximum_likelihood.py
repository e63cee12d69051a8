"""Runs `mle` on a model frame, and turns its status into messages."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jax.sharding import Mesh
from scipy.linalg import block_diag

from jaxord import mle
from jaxord.core.links import LINKS
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.status import Status
from jaxord.core.tracing import to_host
from jaxord.errors import InputError
from jaxord.frames import ModelFrame
from jaxord.mle.solution import quadrature_nodes
from jaxord.results import estimability
from jaxord.results.averaging import relative_variances
from jaxord.results.blocks import Floats
from jaxord.results.refitting import Settings
from jaxord.results.sandwich import design_errors
from jaxord.results.uncertainty import Asymptotic, Draws

_WIDE_SD = 2.5


def maximize(frame: ModelFrame, options: dict[str, Any], mesh: Mesh | None = None) -> tuple[Asymptotic, dict[str, Any]]:
    priors = frame.priors if options.get("penalized") else {}
    if priors:
        refuse_survey(frame, "A penalty")
    if not (frame.problem.num_tied or "thresholds" in priors):
        estimability.require_filled_levels(frame)
    if "sd" not in priors:
        estimability.check_groups(frame, strict=True)
    problem = frame.merged[0].with_spare_groups()
    nodes = quadrature_nodes(problem, options.get("quadrature"))
    solution = to_host(mle.fit(problem.sharded(mesh), **options))
    # A wide effect makes each group's integrand lopsided, and the default nodes too few.
    wide = nodes > 1 and _typical_sd(problem, solution.params) > _WIDE_SD * LINKS[problem.link].spread
    if wide and options.get("quadrature") is None and problem.factors[0].terms <= 2:
        nodes = 101 if problem.factors[0].terms == 1 else 25
        options = options | {"quadrature": nodes}
        solution = to_host(mle.fit(problem.sharded(mesh), **options))
    if not solution.converged:
        raise estimability.explain_failure(frame, solution)
    estimability.check_range(frame, solution.params.flatten())
    if solution.status == Status.BOUNDARY:
        estimability.warn_of_boundary(frame, solution.params)
    stats = {"loglik": solution.loglik, "iterations": solution.iterations, "nodes": nodes}
    stats |= {"position": solution.search.position, "penalized": bool(priors)}
    if frame.survey is not None:
        errors, stats["errors"] = design_errors(frame, frame.survey, solution.params.flatten(), Settings.of(stats))
        return errors, stats
    effects, roots = (
        frame.problem.without_spares(part, 0) for part in (solution.params.effects, solution.effect_roots)
    )
    root = _joint_root(solution._replace(effect_roots=roots))
    return Asymptotic(solution.params._replace(effects=effects).flatten(effects=True), root), stats


def refuse_survey(frame: ModelFrame, wanted: str) -> None:
    if frame.survey is not None:
        raise InputError(
            f"{wanted} does not allow for a Survey's design, and would take its weights for counts. "
            "A survey is fitted by plain mle, whose summary, predictions and contrasts have design-based errors."
        )


def require_maximum_likelihood(frame: ModelFrame, stats: Mapping[str, Any], wanted: str) -> None:
    """For what rests on the height of a real likelihood at its maximum."""
    refuse_survey(frame, f"`{wanted}`")
    if stats.get("penalized"):
        raise InputError(f"`{wanted}` needs the maximum of the likelihood itself; fit with penalized=False.")


def _typical_sd(problem: Problem, params: Params) -> float:
    """Of the random part of eta, which unlike a term's own SD does not depend on units."""
    variances = Draws(np.asarray(params.flatten())[None, None]).spread(relative_variances, problem.padded())
    return float(np.sqrt(np.average(variances[: problem.num_rows, 0], weights=problem.weights)))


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
