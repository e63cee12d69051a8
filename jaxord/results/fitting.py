"""Runs an engine on a model frame, and checks what comes back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxord import gibbs
from jaxord.core.chains import check_count
from jaxord.core.tracing import to_host
from jaxord.errors import FitError, InputError, listing, require_choice, warn
from jaxord.frames import ModelFrame
from jaxord.frames.limits import MAX_STORED_VALUES
from jaxord.results import estimability
from jaxord.results.diagnostics import LEAST_ESS, MOST_R_HAT, unconverged
from jaxord.results.fit import Fit
from jaxord.results.maximum_likelihood import maximize
from jaxord.results.precision import as_key, in_double_precision
from jaxord.results.progress import progress_bar
from jaxord.results.uncertainty import Draws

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
        return Fit(frame, method, *maximize(frame, options))

    check_count("draws", draws, 1)
    check_count("chains", chains, 1)
    if (size := draws * chains * (len(frame.names) + frame.problem.num_effects)) > MAX_STORED_VALUES:
        raise InputError(f"That would store {size:,} values, and the limit is {MAX_STORED_VALUES:,}. Draw fewer.")
    key = as_key(seed)
    estimability.check_posterior(frame)
    run, target = _sampler(frame, method)
    with progress_bar(method, progress) as report:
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
