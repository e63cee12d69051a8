"""From a model frame and a method's name to a `Fit`."""

from typing import Any

import numpy as np
from jax.sharding import Mesh

from jaxord.api.fit import Fit
from jaxord.api.kinds import checks_kinds
from jaxord.core.priors import Flat
from jaxord.errors import InputError, listing, require_choice, warn
from jaxord.fitting import estimability
from jaxord.fitting.maximum_likelihood import maximize, refuse_survey
from jaxord.fitting.sampling import check_size, sample
from jaxord.frames import ModelFrame
from jaxord.frames.formulas.r_words import unknown_arguments
from jaxord.runtime.blas import blas_for
from jaxord.runtime.precision import in_double_precision
from jaxord.runtime.seeds import as_key

_OPTIONS = {
    "gibbs": ("thin", "thin_effects"),
    "albert-chib": ("warmup", "thin", "thin_effects"),
    "nuts": ("warmup", "target_accept", "thin_effects"),
    "mle": ("quadrature", "max_iterations", "penalized"),
}


@checks_kinds
@in_double_precision
def fit_frame(
    frame: ModelFrame,
    method: str,
    draws: int,
    chains: int,
    seed: Any,
    progress: bool | None,
    mesh: Mesh | None,
    options: dict[str, Any],
) -> Fit:
    require_choice("method", method, _OPTIONS)
    if unknown := options.keys() - set(_OPTIONS[method]):
        raise unknown_arguments(method, "option", sorted(unknown), _OPTIONS[method])
    with blas_for(frame.problem.num_params):
        if method == "mle":
            return Fit(frame, *maximize(frame, _with_choice_of_penalty(frame, options), mesh))

        refuse_survey(frame, method)
        key = as_key(seed)
        check_size(frame.problem, draws, chains, options.get("thin_effects"))
        estimability.check_posterior(frame)
        return Fit(frame, *sample(frame, method, key, draws, chains, progress, options, mesh))


def _with_choice_of_penalty(frame: ModelFrame, options: dict[str, Any]) -> dict[str, Any]:
    penalized = options.get("penalized")
    if not isinstance(penalized, bool | np.bool_ | None):
        raise InputError(f"penalized must be True or False, not {penalized!r}.")
    if penalized is None and frame.spec.priors:
        warn(
            f"mle is plain maximum likelihood, so the priors on {listing(frame.spec.priors)} play no part. "
            "Pass penalized=True to use them, or penalized=False to confirm that."
        )
    return options | {"penalized": bool(penalized and frame.spec.priors)}


@checks_kinds
@in_double_precision
def sample_prior(frame: ModelFrame, draws: int, chains: int, seed: Any, thin: int) -> Fit:
    if flat := [name for name, prior in frame.spec.priors.items() if isinstance(prior, Flat)]:
        raise InputError(f"The prior for {listing(flat)} is flat, so there is nothing to draw from. Use a proper one.")
    return Fit(frame, *sample(frame, "prior", as_key(seed), draws, chains, None, {"thin": thin}))
