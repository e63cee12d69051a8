"""Likelihood-ratio tests of a fit against its own smaller or larger versions."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.parser.types import Term
from scipy.special import chdtrc

from jaxord import mle
from jaxord.core.problem import Problem
from jaxord.core.status import Status
from jaxord.errors import InputError, warn
from jaxord.fitting.preparation import prepare
from jaxord.fitting.rooms import is_quick_to_maximize, room_to_maximize
from jaxord.fitting.runs import Maximized
from jaxord.frames import ModelFrame
from jaxord.frames.formulas.parsing import contains
from jaxord.runtime.progress import tracked
from jaxord.runtime.threads import on_all_cores
from jaxord.runtime.tracing import evolve, to_host

_ROUNDING = 1e-8


class LikelihoodRatio(NamedTuple):
    """The result of `jo.lr_test`.

    Attributes:
        statistic: twice the gain in log-likelihood.
        df: how many more parameters the larger model has.
        p: the p-value.
    """

    statistic: float
    df: int
    p: float


def highest_logliks(own: Problem, nodes: int, versions: Iterable[tuple[str, Problem]], count: int) -> list[float]:
    """Of labelled versions of a fit's `own` problem. A ratio needs only this bound, which exists under separation."""

    def refit(version: tuple[str, Problem]) -> tuple[str, Any]:
        label, problem = version
        return label, to_host(mle.fit(prepare(problem, room_to_maximize(problem, own)).problem, nodes))

    logliks = []
    # A large refit keeps the cores busy by itself, and needs the memory.
    solutions = (on_all_cores if is_quick_to_maximize(own) else map)(refit, versions)
    for label, solution in tracked(solutions, count):
        if failed := solution.status in (Status.ITERATION_LIMIT, Status.NOT_FINITE):
            warn(f"The refit for '{label}' has not converged, so it has no test.")
        logliks.append(np.nan if failed else float(solution.search.loglik))
    return logliks


def ratio_test(small: float, large: float, df: int, on_boundary: bool = False) -> LikelihoodRatio:
    """From two log-likelihoods. `on_boundary` says that the smaller model has a variance of the larger at zero."""
    statistic = float(np.maximum(2 * (large - small), 0))
    p = float(chdtrc(df, statistic))
    if on_boundary and statistic > _ROUNDING:
        p = (p + (float(chdtrc(df - 1, statistic)) if df > 1 else 0)) / 2
    return LikelihoodRatio(statistic, df, p)


def drop_terms(frame: ModelFrame, run: Maximized) -> pd.DataFrame:
    problem, smaller = frame.merged[0], {}
    for term in _droppable(frame.design.terms):
        kept = np.array([other != term for other in frame.design.terms])
        smaller[str(term)] = evolve(problem, rows=problem.rows.with_columns(kept[~frame.is_free], kept[frame.is_free]))
    scale_terms = frame.scales.terms if frame.scales else ()
    for term in _droppable(scale_terms):
        smaller[f"scale:{term}"] = problem.with_rows(W=problem.rows.W[:, [other != term for other in scale_terms]])
    if not smaller:
        raise InputError("This model has no terms to drop. For a random term, use jo.lr_test on two fits.")

    rows, logliks = {}, highest_logliks(problem, run.nodes, smaller.items(), len(smaller))
    for (label, reduced), loglik in zip(smaller.items(), logliks, strict=True):
        test = ratio_test(loglik, run.loglik, problem.num_free - reduced.num_free)
        rows[label] = test._asdict() | {"loglik": loglik, "aic": 2 * (reduced.num_free - loglik)}
    return pd.DataFrame.from_dict(rows, "index").rename_axis("term")


def _droppable(terms: tuple[Term, ...]) -> list[Term]:
    """A main effect under an interaction is its effect at the other's zero, which tests nothing of interest."""
    return [
        term for term in dict.fromkeys(terms) if not any(other != term and contains(other, term) for other in terms)
    ]
