"""The probability of each state at each time under a first-order transition model, by the forward recursion.

A patient keeps one random effect throughout, so the whole recursion runs at each node and the integral comes last.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.core.covariance import covariances
from jaxord.core.likelihood import linear_predictor
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.distributions.effects import Rule
from jaxord.distributions.marginalization import expectation
from jaxord.estimands.averaging import NO_EFFECT, tails
from jaxord.runtime.tracing import computed_once


class Paths(NamedTuple):
    """What patients meet at each step, as (times, states that can be left, kinds of patient, ...) arrays.

    Patients of one kind differ only by a constant in eta, so many of them can be interpolated. A row's `y` is its kind.
    """

    moves: Any
    """Of the offset and the parallel columns, from the patient's own row."""
    Z: Any
    W: Any
    random: Any
    """The distinct columns of the random terms that are integrated over."""
    columns: Any
    """(terms, distinct columns): which of those each random term has."""
    first: Any
    """(kinds, levels): the state at the start."""
    can_leave: Any
    """The numbers of the states that are not absorbing."""


def occupancies(rule: Rule, paths: Paths, problem: Problem, params: Params) -> Array:
    """(rows, times, levels)"""
    # Rows go on the last axis throughout, since XLA's CPU code vectorises that axis alone.
    kind, levels = problem.y, problem.num_levels
    eta = linear_predictor(problem.rows, params) + (paths.moves @ jnp.append(1, params.coef))[:, :, kind]
    loadings = (paths.random @ _root(paths, problem, params))[:, :, kind]
    stays = jnp.ones((levels, 1)).at[paths.can_leave].set(0)

    def step(shares: Array, at_time: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        leaving = computed_once(shares[paths.can_leave])
        below = computed_once(sum(leaving[:, None] * _cumulative(problem, params, *at_time)))
        arrived = jnp.diff(below, axis=0, prepend=0, append=leaving.sum(0, keepdims=True))
        shares = shares * stays + jnp.maximum(arrived, 0)  # rounding alone can take it below
        return shares, shares

    def at(node: Array, log_weight: Array) -> Array:
        steps = (eta + loadings @ node, paths.Z[:, :, kind], paths.W[:, :, kind])
        return jnp.exp(log_weight) * jax.lax.scan(step, paths.first[kind].T, steps)[1]

    return jnp.moveaxis(expectation(at, rule, eta), -1, 0)


def time_spent(rule: Rule, paths: Paths, worth: Array, problem: Problem, params: Params) -> Array:
    """For each row. `worth` has the time that each (time, level) counts for."""
    return jnp.tensordot(occupancies(rule, paths, problem, params), worth)


def _cumulative(problem: Problem, params: Params, eta: Array, Z: Array, W: Array) -> Array:
    """(states, cutpoints, rows), from the whole linear predictor for each state that a row may be leaving."""
    plain = params._replace(coef=params.coef[:0], effects=())

    def leaving(eta: Array, Z: Array, W: Array) -> Array:
        rows = problem.with_rows(X=np.zeros((len(eta), 0)), Z=Z, W=W, offset=eta, codes=(), designs=())
        return tails(NO_EFFECT, rows, plain)[:, 0].T

    return computed_once(jax.vmap(leaving)(eta, Z, W))


def _root(paths: Paths, problem: Problem, params: Params) -> Array:
    """Of the covariance of the distinct columns' effects. Without any, a rule's nodes are in eta's own units."""
    if not paths.columns.size or params.sd is None or params.corr is None:
        return jnp.ones((1, 1))
    cov = paths.columns.T @ jax.scipy.linalg.block_diag(*covariances(problem.factors, params.sd, params.corr))
    cov = cov @ paths.columns
    # An estimate on the boundary has a singular covariance.
    return jnp.asarray(jnp.linalg.cholesky(cov + jnp.diag(1e-10 * jnp.diag(cov) + 1e-30)))
