"""Keeps the parameters of spare columns and levels (`core/room.py`) out of a climb."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.problem import Problem
from jaxord.distributions.numerics import epsilon
from jaxord.inference.derivatives import Expansion


def _is_spare(problem: Problem) -> Array:
    assert problem.spare is not None
    return jnp.pad(problem.spare, (0, problem.num_params - problem.num_fixed))


def with_spare_at(problem: Problem, free: Array, values: np.ndarray | float) -> Array:
    return free if problem.spare is None else jnp.where(_is_spare(problem), values, free)


def out_of_the_way(problem: Problem, free: Array) -> Array:
    """A spare coefficient is zero, and spare thresholds are in order and too high for any row to reach."""
    places = np.arange(free.size)
    heights = (places < problem.num_levels - 1) * (1 + places) * epsilon(free) ** -0.75
    return with_spare_at(problem, free, heights.astype(free.dtype))


def held_still(problem: Problem, expansion: Expansion) -> Expansion:
    """With no slope in a spare parameter, and a curvature of its own, so that Newton's step leaves it alone."""
    if problem.spare is None:
        return expansion
    spare = _is_spare(problem)
    idle = -problem.weights.sum() * np.eye(spare.size, dtype=expansion.hessian.dtype)
    hessian = jnp.where(spare[:, None] | spare, idle, expansion.hessian)
    return Expansion(expansion.value, jnp.where(spare, 0, expansion.gradient), hessian)
