"""One fit from those of multiply imputed data sets."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxord.api.fit import Fit
from jaxord.errors import InputError
from jaxord.fitting.runs import Maximized, Sampled
from jaxord.uncertainty.imputation import pooled


def pool(fits: Iterable[Fit]) -> Fit:
    """Combines the fits of one model to several imputed data sets: by Rubin's rules, or by stacking a sampler's draws.

    Each prediction, mean or contrast is worked out in every data set, and then pooled. What rests on one data set's
    likelihood, such as AIC, LOO or residuals, is left to the fits themselves.

    Args:
        fits: two or more, made in the same way from data sets that have the same rows.

    Returns:
        A fit whose errors include the variation between imputations.
    """
    if isinstance(fits, Mapping):
        fits = fits.values()
    parts = list(fits) if isinstance(fits, Iterable) else []
    if len(parts) < 2 or not all(isinstance(part, Fit) for part in parts):
        raise InputError("pool takes a list of two or more fits, one for each imputed data set.")
    if any(part.imputations for part in parts):
        raise InputError("One of these fits is pooled already. Pool the original fits all at once.")
    first, wanted = parts[0], _form(parts[0])
    for number, part in enumerate(parts[1:], 2):
        if differences := [what for what, own in _form(part).items() if own != wanted.get(what)]:
            raise InputError(
                f"Fits 1 and {number} differ in their {differences[0]}. Each must be the same model, fitted in the "
                "same way to a completed copy of the same data."
            )
    run = first.run
    if isinstance(run, Sampled):
        run = replace(run, stats={name: np.concatenate([part.stats[name] for part in parts]) for name in run.stats})
        return Fit(first.frame, pooled([part.uncertainty for part in parts]), run, tuple(parts))
    run = replace(run, loglik=np.nan) if isinstance(run, Maximized) else run
    return Fit(first.frame, pooled([part._parameters for part in parts]), run, tuple(parts))


def _form(fit: Fit) -> dict[str, Any]:
    """What imputation leaves as it is."""
    frame, problem = fit.frame, fit.frame.problem
    form = {
        "method": fit.method,
        "levels": frame.levels,
        "family, link or thresholds": (problem.family, problem.link, problem.structure),
        "parameters": (frame.names, fit.n_params),
        "offsets": frame.offsets and frame.offsets.names,
        "number of rows": len(frame.data),
        "groups": [grouping.groups for grouping in frame.groupings],
        "weights": repr(frame.spec.weights),
        "priors": sorted(map(repr, frame.spec.priors.items())),
    }
    if isinstance(fit.run, Sampled):
        form["number of draws"] = (fit.uncertainty.flat.shape[1], getattr(fit.uncertainty, "every", 1))
    elif isinstance(fit.run, Maximized):
        form["kind of errors"] = (fit.run.errors is None, fit.run.penalized)
    return form
