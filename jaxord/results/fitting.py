"""Runs an engine on a model frame, and turns its status codes into messages."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from jaxord import gibbs, mle
from jaxord.core.chains import Progress, check_count
from jaxord.core.links import LINKS
from jaxord.core.problem import Params, Problem
from jaxord.core.status import Status
from jaxord.core.tracing import to_host
from jaxord.errors import FitError, InputError, listing, require_choice, warn
from jaxord.frames import ModelFrame
from jaxord.frames.limits import MAX_STORED_VALUES
from jaxord.mle.solution import quadrature_nodes
from jaxord.results import estimability
from jaxord.results.averaging import row_variances
from jaxord.results.bootstrap import bootstrap
from jaxord.results.diagnostics import LEAST_ESS, MOST_R_HAT, unconverged
from jaxord.results.fit import Fit
from jaxord.results.precision import as_key, in_double_precision
from jaxord.results.uncertainty import Asymptotic, Draws, Floats

_WIDE_SD = 2.5
_OPTIONS = {
    "gibbs": ("thin",),
    "albert-chib": ("warmup", "thin"),
    "nuts": ("warmup", "target_accept"),
    "mle": ("quadrature", "max_iterations"),
}


@in_double_precision
def fit_frame(
    frame: ModelFrame, method: str, draws: int, chains: int, seed: Any, progress: bool | None, options: dict[str, Any]
) -> Fit:
    require_choice("method", method, _OPTIONS)
    if unknown := options.keys() - set(_OPTIONS[method]):
        raise InputError(f"{method} has no option {listing(unknown)}; it takes {listing(_OPTIONS[method])}.")
    if method == "mle":
        return _maximize(frame, options)

    check_count("draws", draws, 1)
    check_count("chains", chains, 1)
    if (size := draws * chains * (len(frame.names) + frame.problem.num_effects)) > MAX_STORED_VALUES:
        raise InputError(f"That would store {size:,} values, and the limit is {MAX_STORED_VALUES:,}. Draw fewer.")
    key = as_key(seed)
    estimability.check_posterior(frame)
    run, target = _sampler(frame, method)
    with _progress_bar(method, progress) as report:
        params, info = to_host(run(key, target, draws, chains, progress=report, **options))
    fit = Fit(frame, method, Draws(params.flatten(effects=True)), info._asdict())
    check_run(fit)
    return fit


def _sampler(frame: ModelFrame, method: str) -> tuple[Callable[..., Any], Any]:
    problem = frame.merged[0]
    if method == "nuts":
        from jaxord import nuts  # NumPyro is slow to import

        return nuts.run, problem
    return gibbs.run, gibbs.blocked(problem) if method == "gibbs" else gibbs.albert_chib(problem)


@contextmanager
def _progress_bar(method: str, shown: bool | None) -> Iterator[Progress | None]:
    """By default it appears in a terminal or a notebook, once a run has taken a few seconds."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules if shown is None else shown):
        yield None
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}% {bar} {elapsed}<{remaining}"
    with tqdm(total=1.0, desc=method, bar_format=layout, delay=0 if shown else 4, leave=False, miniters=0) as bar:
        yield lambda done: bar.update(done - bar.n)


def _maximize(frame: ModelFrame, options: dict[str, Any]) -> Fit:
    estimability.require_filled_levels(frame)
    estimability.check_groups(frame, strict=True)
    problem = frame.merged[0]
    nodes = quadrature_nodes(problem, options.get("quadrature"))
    solution = to_host(mle.fit(problem, **options))
    # A wide effect makes each group's integrand lopsided, and the default nodes too few.
    wide = nodes > 1 and _typical_sd(problem, solution.params) > _WIDE_SD * LINKS[problem.link].spread
    if wide and options.get("quadrature") is None and problem.factors[0].terms <= 2:
        nodes = 101 if problem.factors[0].terms == 1 else 25
        solution = to_host(mle.fit(problem, **options | {"quadrature": nodes}))
    if not solution.converged:
        raise estimability.explain_failure(frame, Status(int(solution.status)), int(solution.iterations))
    if solution.status == Status.BOUNDARY:
        estimability.warn_of_boundary(frame, solution.params)
    stats = {"loglik": solution.loglik, "iterations": solution.iterations, "nodes": nodes}
    return Fit(frame, "mle", Asymptotic(solution.params.flatten(effects=True), _joint_root(solution)), stats)


def _typical_sd(problem: Problem, params: Params) -> float:
    """Of the random part of eta, which unlike a term's own SD does not depend on units."""
    return float(np.sqrt(np.average(row_variances(problem, params), weights=problem.weights)))


def _joint_root(solution: Any) -> Floats:
    """For the parameters and the effects, without a column for every group.

    Groups share a few columns for their own errors, with random signs. Any one row of data then
    gets its exact variance, and an average over groups an unbiased estimate of it.
    """
    count, signs, blocks = len(solution.cov_root), np.random.default_rng(0), []
    moves = [solution.cov_root, *(part[..., :count].reshape(-1, count) for part in solution.effect_roots)]
    for part in solution.effect_roots:
        own = part[..., count:, None] * signs.choice([-0.25, 0.25], (len(part), 1, 1, 16))
        blocks.append(own.reshape(part.shape[0] * part.shape[1], -1))
    return np.hstack([np.vstack(moves), block_diag(np.zeros((count, 0)), *blocks)])


def bootstrap_fit(
    fit: Fit, replicates: int, method: str | None, unit: str | None, seed: Any, progress: bool | None
) -> Fit:
    best = fit if fit.method == "mle" else _maximize(fit.frame, {})
    estimate, key = best.uncertainty.flat[: best.n_params], as_key(seed)
    with _progress_bar("bootstrap", progress) as report:
        resampled, stats = bootstrap(fit.frame, estimate, best.stats["nodes"], replicates, method, unit, key, report)
    return Fit(fit.frame, "bootstrap", resampled, stats)


def check_run(fit: Fit) -> None:
    """Raises if the draws are unusable, and warns if they are doubtful."""
    flat, names = fit.uncertainty.flat[..., : fit.n_params], fit.frame.names
    if not np.isfinite(flat).all():
        broken = [name for j, name in enumerate(names) if not np.isfinite(flat[..., j]).all()]
        raise FitError(
            f"{fit.method} gave draws of {listing(broken)} that are not finite. Check the priors and offsets."
        )
    if divergences := int(np.sum(fit.stats.get("diverging", 0))):
        warn(
            f"nuts had {divergences:,} divergent transitions, so it may miss part of the posterior. "
            "Raise target_accept, to 0.99 say, or use gibbs."
        )
    if (failures := np.mean(fit.stats.get("failures", 0))) > 0.05:
        warn(f"{failures:.0%} of the proposals of {fit.method} had no finite density. Check the result against nuts.")
    if len(table := unconverged(flat, names)):
        remedy = "Raise `draws`, or tighten the priors of those parameters."
        if fit.method == "albert-chib":
            remedy = "This sampler mixes slowly: use gibbs, or raise `thin` and `warmup`."
        warn(
            f"{fit.method} has not converged for {listing(table.index, 4)}: the effective sample size is down to "
            f"{table.ess.min(skipna=False):.0f} (want {LEAST_ESS}) and R-hat up to {table.r_hat.max(skipna=False):.3f} "
            f"(want {MOST_R_HAT}). {remedy}"
        )
