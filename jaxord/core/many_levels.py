"""Which models cost only in proportion to their levels, as a continuous response needs.

A row of a cumulative model meets just the two thresholds around its level. So the thresholds' block of the Hessian is
tridiagonal, and no matrix of levels by levels is needed (Liu, Shepherd, Li and Harrell, 2017).
"""

import jax
import numpy as np

from jaxord.core.priors import MultivariateNormal
from jaxord.core.problem import Problem
from jaxord.core.ranges import exact_counts
from jaxord.errors import InputError
from jaxord.runtime.tracing import is_concrete, to_host

MANY_LEVELS = 256
"""Above this, a model that can do without dense matrices does."""
MAX_DENSE_LEVELS = 2_000
"""Above this, it must."""


def obstacle(problem: Problem) -> str | None:
    """What in the model's form needs a dense matrix, if anything does."""
    found = {
        f"the {problem.family} family": problem.family != "cumulative",
        "nonparallel terms": problem.rows.Z.shape[-1] > 0,
        "ranges that are closed at both ends": problem.censoring.two_sided,
        "random effects": bool(problem.factors),
        f"{problem.structure} thresholds": problem.structure != "flexible",
        "a MultivariateNormal prior on the thresholds": isinstance(problem.priors.thresholds, MultivariateNormal),
    }
    return next((name for name, applies in found.items() if applies), None)


def is_banded(problem: Problem) -> bool:
    """Whether the model's form allows a tridiagonal Hessian, and has enough levels to gain by it."""
    return problem.num_levels > MANY_LEVELS and obstacle(problem) is None and problem.spare is None


def is_double(problem: Problem) -> bool:
    """The tridiagonal's entries nearly cancel, as the square of the levels, which single precision cannot bear."""
    return bool(jax.dtypes.canonicalize_dtype(problem.weights.dtype) == np.float64)


def known_counts(problem: Problem) -> np.ndarray | None:
    """The units that are known to be at each level, unless they are traced."""
    response = (problem.y, problem.rows.highest, problem.weights)
    if not is_concrete(response):
        return None
    y, highest, weights = to_host(response)
    return np.asarray(exact_counts(y, highest, weights.astype(float), problem.num_levels))


def require_few_levels(problem: Problem, wanted: str, remedy: str = "Round or bin the response.") -> None:
    if problem.num_levels > MAX_DENSE_LEVELS:
        raise InputError(
            f"{wanted} takes up to {MAX_DENSE_LEVELS:,} levels, and the response has {problem.num_levels:,}. {remedy}"
        )


def check_form(problem: Problem) -> None:
    if (cause := obstacle(problem)) is not None:
        remedy = "More are taken by a parallel cumulative model with flexible thresholds and no random effects."
        remedy += " Its ranges must be open at one end." * problem.censoring.two_sided
        require_few_levels(problem, f"A model with {cause}", f"{remedy} Or round or bin the response.")


def check_engine(problem: Problem) -> None:
    """Refuses what neither `mle` nor `gibbs` could do in linear memory."""
    if problem.num_levels <= MAX_DENSE_LEVELS:
        return
    check_form(problem)
    if not is_double(problem):
        require_few_levels(problem, "Single precision", "Use double precision, under jax.enable_x64(True).")
    if (counts := known_counts(problem)) is not None and not counts.all():
        require_few_levels(
            problem,
            "A response with empty levels" + ", or ones seen only within ranges," * (problem.rows.highest is not None),
            "Take the empty ones out of the levels.",
        )
