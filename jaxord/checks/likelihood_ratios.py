"""Likelihood-ratio tests of a fit against its own smaller or larger versions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser.types import Term
from scipy.special import chdtrc

from jaxord import mle
from jaxord.core.problem import Problem
from jaxord.core.status import Status
from jaxord.errors import InputError, warn
from jaxord.frames import ModelFrame
from jaxord.frames.formulas.parsing import contains
from jaxord.runtime.tracing import to_host


def highest_loglik(problem: Problem, nodes: int, label: str) -> float:
    """A ratio needs only the likelihood's upper bound, which exists under separation too."""
    solution = to_host(mle.fit(problem.with_spare_groups(), nodes))
    if solution.status in (Status.ITERATION_LIMIT, Status.NOT_FINITE):
        warn(f"The refit for '{label}' has not converged, so it has no test.")
        return np.nan
    return float(solution.search.loglik)


def ratio_test(small: float, large: float, df: int) -> dict[str, float]:
    statistic = float(np.maximum(2 * (large - small), 0))
    return {"statistic": statistic, "df": df, "p": float(chdtrc(df, statistic))}


def drop_terms(frame: ModelFrame, stats: Mapping[str, Any]) -> pd.DataFrame:
    problem, smaller = frame.merged[0], {}
    for term in _droppable(frame.design.terms):
        kept = np.array([other != term for other in frame.design.terms])
        smaller[str(term)] = problem.with_rows(
            X=problem.X[:, kept[~frame.varies]], Z=problem.rows.Z[:, kept[frame.varies]]
        )
    scale_terms = frame.scales.terms if frame.scales else ()
    for term in _droppable(scale_terms):
        smaller[f"scale:{term}"] = problem.with_rows(W=problem.rows.W[:, [other != term for other in scale_terms]])
    if not smaller:
        raise InputError("This model has no terms to drop. For a random term, use jo.lr_test on two fits.")

    rows = {}
    for label, reduced in smaller.items():
        loglik = highest_loglik(reduced, stats["nodes"], label)
        test = ratio_test(loglik, float(stats["loglik"]), problem.num_free - reduced.num_free)
        rows[label] = test | {"loglik": loglik, "aic": 2 * (reduced.num_free - loglik)}
    return pd.DataFrame.from_dict(rows, "index").rename_axis("term")


def _droppable(terms: tuple[Term, ...]) -> list[Term]:
    """A main effect under an interaction is its effect at the other's zero, which tests nothing of interest."""
    return [
        term for term in dict.fromkeys(terms) if not any(other != term and contains(other, term) for other in terms)
    ]
