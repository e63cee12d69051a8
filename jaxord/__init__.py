"""Ordinal regression on JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxord.errors import FitError, FitWarning, InputError

if TYPE_CHECKING:
    from jaxord import core, datasets, effects, gibbs, mle, nuts, plots, priors
    from jaxord.api import (
        Fit,
        Model,
        agreement,
        bayes_factor,
        compare,
        load,
        lr_test,
        pool,
        power,
        ratings,
        sample_size,
    )
    from jaxord.checks.evidence import marginal_likelihood
    from jaxord.frames import Counts, Survey
    from jaxord.frames.visits import transitions

__version__ = "0.2.0"
__all__ = [
    "Counts",
    "Fit",
    "FitError",
    "FitWarning",
    "InputError",
    "Model",
    "Survey",
    "agreement",
    "bayes_factor",
    "compare",
    "core",
    "datasets",
    "effects",
    "gibbs",
    "load",
    "lr_test",
    "marginal_likelihood",
    "mle",
    "nuts",
    "plots",
    "pool",
    "power",
    "priors",
    "ratings",
    "sample_size",
    "transitions",
]

_HOMES = {
    "Counts": "frames",
    "Survey": "frames",
    "marginal_likelihood": "checks.evidence",
    "transitions": "frames.visits",
}
_HOMES |= dict.fromkeys(["power", "sample_size"], "api.planning")
_HOMES |= dict.fromkeys(
    ["Fit", "Model", "agreement", "bayes_factor", "compare", "load", "lr_test", "pool", "ratings"], "api"
)


def __getattr__(name: str) -> Any:
    # Lazy, so that the array layer never loads pandas, and nobody pays for NumPyro or matplotlib unasked.
    if name not in __all__:
        raise AttributeError(f"module 'jaxord' has no attribute {name!r}")
    module = importlib.import_module(f"jaxord.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
