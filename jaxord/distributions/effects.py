"""Distributions of a random effect, as the nodes and weights that integrate over them."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxord.errors import InputError, check_count
from jaxord.runtime.tracing import as_array, is_concrete, namespace, pytree, static

WHOLE_REACH = 37.5
"""In SDs: the normal mass beyond it is too small for double precision."""
_WIDEST_TRACED_SD = 10.0
# The step in eta at which the trapezoid rule resolves each link to about nine digits.
_RESOLUTION = {"logit": 0.85, "probit": 0.85, "cloglog": 0.42, "loglog": 0.42, "cauchit": 0.3}


class Rule(NamedTuple):
    """The effect takes the value `nodes[j]` times an SD with probability exp(`log_weights[j]`)."""

    nodes: Any
    log_weights: Any
    step: Any = None
    """Between the nodes, if they are evenly spaced and the rule is symmetric."""


@functools.cache
def gauss_hermite(nodes: int) -> tuple[Any, Any]:
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    return points, weights / weights.sum()


def normal_grid(widest_sd: float, link: str, reach: float = WHOLE_REACH, refinement: int = 1) -> Rule:
    """The trapezoid rule for a standard normal.

    Under a wide effect the link is nearly a step, which Gauss-Hermite nodes straddle. Even steps
    converge geometrically, and need only grow in number with the SD, not with its square.
    """
    density = math.hypot(1.1, widest_sd / _RESOLUTION[link])
    density = refinement * 2 ** (math.ceil(3 * math.log2(density)) / 3)  # a few sizes, to share compiled code
    nodes = np.arange(-int(reach * density), int(reach * density) + 1) / density
    return Rule(nodes, -nodes * nodes / 2 - math.log(density * math.sqrt(2 * math.pi)), np.asarray(1 / density))


def _vector(name: str, values: ArrayLike, least: int = 1) -> Any:
    array = as_array(values)
    if array.ndim != 1 or array.size < least or array.dtype.kind not in "iuf":
        raise InputError(f"{name} must be a vector of at least {least} numbers, but has shape {array.shape}.")
    if is_concrete(array) and not np.isfinite(array).all():
        raise InputError(f"{name} must be finite.")
    return array * 1.0


@pytree
class Normal:
    """A normal effect with mean zero.

    Args:
        sd: it broadcasts with eta.
        nodes: that many Gauss-Hermite nodes. By default the rule is an even grid that suits the SD; a traced SD gets
            the grid for 10.
    """

    sd: Array
    nodes: int | None = static()

    def __init__(self, sd: ArrayLike, nodes: int | None = None) -> None:
        values = as_array(sd)
        if values.dtype.kind not in "iuf" or (is_concrete(values) and not np.all((values >= 0) & (values <= 1e3))):
            raise InputError(f"The sd of a normal effect must lie between 0 and 1,000, not {sd!r}.")
        if nodes is not None:
            check_count("nodes", nodes, 1, 150)
        vars(self).update(sd=values, nodes=nodes)

    def rule(self, link: str, reach: float = WHOLE_REACH, refinement: int = 1) -> Rule:
        if self.nodes is not None:
            points, weights = gauss_hermite(refinement * self.nodes)
            return Rule(points, np.log(weights))
        return normal_grid(
            float(np.max(self.sd)) if is_concrete(self.sd) else _WIDEST_TRACED_SD, link, reach, refinement
        )


@pytree
class Discrete:
    """An effect with a few values.

    Args:
        values: those that it takes.
        weights: proportional to their probabilities.
    """

    values: Array
    weights: Array

    def __init__(self, values: ArrayLike, weights: ArrayLike) -> None:
        points, masses = _vector("values", values), _vector("weights", weights)
        if points.shape != masses.shape:
            raise InputError(f"Discrete has {points.size} values but {masses.size} weights.")
        if is_concrete(masses) and (masses.min() < 0 or masses.max() == 0):
            raise InputError("The weights of a discrete effect must be zero or more, and not all zero.")
        vars(self).update(values=points, weights=masses / masses.sum())


@pytree
class MonteCarlo:
    """An effect known through a sample.

    Args:
        draws: independent draws of it.
    """

    draws: Array

    def __init__(self, draws: ArrayLike) -> None:
        vars(self).update(draws=_vector("draws", draws, 2))


Distribution = Normal | Discrete | MonteCarlo


def point_masses(values: Any, weights: Any = None) -> Rule:
    xp = namespace(values, weights)
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights
    with np.errstate(divide="ignore"):
        return Rule(values, xp.log(weights))


def padded(rule: Rule, length: int) -> Rule:
    """With nodes of no weight, so that rules of one length share a compiled program."""
    ends = (0, length - len(rule.nodes))
    return Rule(np.pad(rule.nodes, ends), np.pad(rule.log_weights, ends, constant_values=-np.inf), rule.step)


def padded_alike(rules: list[Rule]) -> list[Rule]:
    return [padded(rule, max(len(each.nodes) for each in rules)) for rule in rules]
