"""From a model frame and a method's name to a `Fit`."""

from typing import Any

from jax.sharding import Mesh

from jaxord.core.priors import Flat
from jaxord.errors import InputError, listing, require_choice
from jaxord.frames import ModelFrame
from jaxord.frames.blas import blas_for
from jaxord.results import estimability
from jaxord.results.fit import Fit
from jaxord.results.maximum_likelihood import maximize
from jaxord.results.precision import as_key, in_double_precision
from jaxord.results.sampling import check_size, sample

_OPTIONS = {
    "gibbs": ("thin", "thin_effects"),
    "albert-chib": ("warmup", "thin", "thin_effects"),
    "nuts": ("warmup", "target_accept", "thin_effects"),
    "mle": ("quadrature", "max_iterations"),
}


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
        raise InputError(f"{method} has no option {listing(unknown)}; it takes {listing(_OPTIONS[method])}.")
    # The effects of all factors but the largest share a dense matrix.
    coupled = sum(sorted(factor.size * factor.terms for factor in frame.problem.factors)[:-1])
    with blas_for(max(frame.problem.num_params, coupled)):
        if method == "mle":
            return Fit(frame, method, *maximize(frame, options, mesh))

        key = as_key(seed)
        check_size(frame.problem, draws, chains, options.get("thin_effects"))
        estimability.check_posterior(frame)
        return Fit(frame, method, *sample(frame, method, key, draws, chains, progress, options, mesh))


@in_double_precision
def sample_prior(frame: ModelFrame, draws: int, chains: int, seed: Any, thin: int) -> Fit:
    if flat := [name for name, prior in frame.priors.items() if isinstance(prior, Flat)]:
        raise InputError(f"The prior for {listing(flat)} is flat, so there is nothing to draw from. Use a proper one.")
    return Fit(frame, "prior", *sample(frame, "prior", as_key(seed), draws, chains, None, {"thin": thin}))
