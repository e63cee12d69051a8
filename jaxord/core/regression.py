"""A `Problem` at a caller's own `Params`. Unlike the engines' versions, these check their arguments."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core import latent, likelihood, simulation
from jaxord.core.params import BLOCKS, FIXED_BLOCKS, Params
from jaxord.core.problem import Problem
from jaxord.errors import InputError
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import as_array, check_key, is_concrete, is_eager


def checked_params(problem: Problem, params: Params, effects: bool = False) -> Params:
    """As arrays of the problem's dtype. With `effects`, those of a mixed model must be there."""
    if not isinstance(problem, Problem) or not isinstance(params, Params):
        raise InputError("This takes a core.Problem and a core.Params, in that order.")
    dtype = jax.dtypes.canonicalize_dtype(problem.weights.dtype)
    wanted = problem.unflatten(np.zeros(problem.num_params + problem.num_effects, dtype))

    def checked(name: str, given: Array | None, blank: Array) -> Array:
        values = as_array(np.zeros(0) if given is None else given)
        if values.shape != blank.shape and (values.size or blank.size):
            raise InputError(f"params.{name} has shape {values.shape}, and needs {blank.shape}. For a batch, use vmap.")
        if is_concrete(values) and not np.isfinite(values).all():
            raise InputError(f"params.{name} has values that are NaN or infinite.")
        return jnp.asarray(values, dtype).reshape(blank.shape)

    names = (block.name for block in (BLOCKS if problem.factors else FIXED_BLOCKS))
    names = (name for name in names if getattr(wanted, name) is not None)
    result = Params(**{name: checked(name, getattr(params, name), getattr(wanted, name)) for name in names})  # type: ignore[arg-type]
    if len(params.effects) != len(problem.factors) and (effects or params.effects):
        raise InputError(f"params.effects needs an array for each of the {len(problem.factors)} grouping factors.")
    result = result._replace(
        effects=tuple(map(checked, ["effects"] * len(params.effects), params.effects, wanted.effects))
    )
    if is_eager(problem, result) and not np.asarray(_valid(problem, result))[np.asarray(problem.weights) > 0].all():
        raise InputError("In a cumulative model the thresholds must increase, in every row; SDs must be zero or more.")
    return result


@compiled()
def _valid(problem: Problem, params: Params) -> Array:
    valid = problem.valid_rows() & (params.sd is None or (params.sd >= 0).all())
    return valid & (jnp.diff(likelihood.row_cuts(problem.rows, params)) >= 0).all(-1) if problem.ordered else valid


@compiled("function")
def _where_valid(function: Callable[..., Array], other: float, problem: Problem, params: Params, *key: Array) -> Array:
    return jnp.where(_valid(problem, params), function(*key, problem, params).T, other).T


def row_log_probs(problem: Problem, params: Params) -> Array:
    """Each row's log-probability for one unit, so without its weight; given the effects, in a mixed model.

    Args:
        problem: the data and the model.
        params: one set of parameters; for a batch, use `jax.vmap`.

    Returns:
        One value for each row.
    """
    return _where_valid(likelihood.row_log_probs, np.nan, problem, checked_params(problem, params, effects=True))


def log_likelihood(problem: Problem, params: Params) -> Array:
    """The weighted sum of `row_log_probs`.

    Args:
        problem: the data and the model.
        params: one set of parameters; for a batch, use `jax.vmap`.

    Returns:
        One number.
    """
    log_probs = row_log_probs(problem, params)
    return jnp.where((problem.weights == 0) & ~jnp.isfinite(log_probs), 0, log_probs) @ problem.weights


def simulate(key: Array, problem: Problem, params: Params) -> Array:
    """New responses. Effects that `params` lacks are drawn afresh.

    Args:
        key: a JAX key.
        problem: the data and the model.
        params: one set of parameters; for a batch, use `jax.vmap`.

    Returns:
        One level for each row, or -1 where the model is invalid.
    """
    check_key(key)
    return _where_valid(simulation.simulate, -1, problem, checked_params(problem, params), key)


def draw_latent(key: Array, problem: Problem, params: Params) -> Array:
    """Latent values given the levels.

    Args:
        key: a JAX key.
        problem: the data and the model.
        params: one set of parameters; for a batch, use `jax.vmap`.

    Returns:
        (rows, 1) in a cumulative model, and (rows, stages) in a sequential one.
    """
    check_key(key)
    return _where_valid(latent.draw_latent, np.nan, problem, checked_params(problem, params, effects=True), key)
