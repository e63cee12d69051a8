"""The steps of `gibbs.sweep`. Each takes (key, sweep, state) and returns (state, info), in the user's units.

`latent`, `coefficients`, `thresholds`, `intercepts` and `variances` are Albert and Chib's, and all but
the first and last need the probit link. The rest integrate the latent values out, and suit any model.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.core.latent import draw_latent
from jaxord.core.likelihood import linear_predictor, row_cuts
from jaxord.core.params import Params, with_fixed
from jaxord.errors import InputError
from jaxord.gibbs.collapsed.hamiltonian import hamiltonian_step, kicks_for
from jaxord.gibbs.composition import Sweep, SweepState
from jaxord.gibbs.conjugate.coefficients import coefficient_step, gram_matrix, prepare_regression
from jaxord.gibbs.conjugate.intercepts import intercept_step, sd_step
from jaxord.gibbs.conjugate.kernel import check_conjugate
from jaxord.gibbs.conjugate.thresholds import threshold_step
from jaxord.gibbs.state import Info, State, Target
from jaxord.inference.posterior import Gaussian, Posterior
from jaxord.inference.prior_density import log_prior_parts, log_sd_prior
from jaxord.runtime.tracing import computed_once

__all__ = [
    "coefficients",
    "collapsed",
    "collapsed_thresholds",
    "effects",
    "intercepts",
    "latent",
    "thresholds",
    "variances",
]


def latent(key: Array, sweep: Sweep, state: SweepState) -> tuple[SweepState, None]:
    """Draws `state.latent`, which is eta plus noise, from its exact conditional.

    Args:
        key: a JAX key.
        sweep: the kernel that takes this step.
        state: where the chain stands.

    Returns:
        The new state, and None.
    """
    if sweep.problem.weighted:
        raise InputError("Latent values need one row per unit: repeat the rows instead of weighting them.")
    values = draw_latent(key, sweep.problem_at(state.own), state.params)
    return state._replace(latent=computed_once(values)), None


def coefficients(key: Array, sweep: Sweep, state: SweepState) -> tuple[SweepState, Info]:
    """The conjugate regression on the latent values. It moves the slopes, and the thresholds as intercepts.

    Args:
        key: a JAX key.
        sweep: the kernel that takes this step.
        state: where the chain stands.

    Returns:
        The new state, and the step's `Info`.
    """
    (problem, basis, *_), params, values = _augmented("coefficients", sweep, state)
    log_prior = functools.partial(log_prior_parts, problem, basis)
    regression = prepare_regression(problem, gram_matrix(problem), log_prior, params.fixed)
    params, info = coefficient_step(key, problem, log_prior, regression, values, params)
    moved = with_fixed(state.params, basis.to_user(params))
    shift = row_cuts(sweep.problem.rows, moved) - row_cuts(sweep.problem.rows, state.params)
    assert state.latent is not None
    return SweepState(moved, state.own, state.latent + shift[..., : values.shape[1]]), info


def thresholds(key: Array, sweep: Sweep, state: SweepState) -> tuple[SweepState, Info]:
    """Moves a cumulative model's thresholds between the latent values. `collapsed_thresholds` mixes far faster.

    Args:
        key: a JAX key.
        sweep: the kernel that takes this step.
        state: where the chain stands.

    Returns:
        The new state, and the step's `Info`.
    """
    (problem, basis, *_), params, values = _augmented("thresholds", sweep, state)
    if not problem.ordered:
        raise InputError("A sequential model's thresholds are drawn by steps.coefficients.")
    params, info = threshold_step(key, problem, functools.partial(log_prior_parts, problem, basis), values, params)
    return state._replace(params=state.params._replace(thresholds=basis.to_user(params).thresholds)), info


def intercepts(key: Array, sweep: Sweep, state: SweepState) -> tuple[SweepState, None]:
    """Draws each factor's random intercepts from their conjugate normal.

    Args:
        key: a JAX key.
        sweep: the kernel that takes this step.
        state: where the chain stands.

    Returns:
        The new state, and None.
    """
    posterior, params, values = _augmented("intercepts", sweep, state)
    for f, factor_key in enumerate(jax.random.split(key, _num_factors("intercepts", sweep))):
        params = intercept_step(factor_key, posterior.problem, f, values, params)
    return state._replace(params=state.params._replace(effects=params.effects)), None


def variances(key: Array, sweep: Sweep, state: SweepState) -> tuple[SweepState, Info]:
    """Draws each factor's SD given its effects, for factors of one term. `collapsed` covers the others.

    Args:
        key: a JAX key.
        sweep: the kernel that takes this step.
        state: where the chain stands.

    Returns:
        The new state, and the step's `Info`.
    """
    if any(factor.terms > 1 or factor.size < 2 for factor in sweep.problem.factors):
        raise InputError("steps.variances needs factors of one term and two groups or more; use steps.collapsed.")
    fixed = sweep.kernel_at(state.own).posterior.fixed
    problem, basis = fixed.problem, fixed.basis
    standard, params, infos = basis.to_standard(state.params), state.params, []
    keys = jax.random.split(key, _num_factors("variances", sweep))
    units = jnp.concatenate([matrix[0] for matrix in basis.effect_maps(problem, standard)])
    for f, factor_key in enumerate(keys):
        params, info = sd_step(factor_key, lambda sd: log_sd_prior(problem, basis, standard, sd / units), f, params)
        infos.append(info)
    return state._replace(params=params), functools.reduce(Info.then, infos)


def effects(key: Array, sweep: Sweep, state: SweepState) -> tuple[SweepState, None]:
    """A Metropolis step for every group's random effects, with the latent values integrated out.

    Args:
        key: a JAX key.
        sweep: the kernel that takes this step.
        state: where the chain stands.

    Returns:
        The new state, and None.
    """
    _num_factors("effects", sweep)
    kernel = sweep.kernel_at(state.own)
    moved = kernel.update_effects(key, kernel.init(state.params))[2]
    return SweepState(state.params._replace(effects=moved.params.effects), state.own), None


def collapsed(key: Array, sweep: Sweep, state: SweepState) -> tuple[SweepState, Info]:
    """A Hamiltonian step for all the parameters, with the latent values integrated out. Any effects follow them.

    Args:
        key: a JAX key.
        sweep: the kernel that takes this step.
        state: where the chain stands.

    Returns:
        The new state, and the step's `Info`.
    """
    return _collapsed(key, sweep, state, sweep.problem.num_free)


def collapsed_thresholds(key: Array, sweep: Sweep, state: SweepState) -> tuple[SweepState, Info]:
    """A Hamiltonian step for the thresholds alone, with the latent values integrated out.

    Args:
        key: a JAX key.
        sweep: the kernel that takes this step.
        state: where the chain stands.

    Returns:
        The new state, and the step's `Info`.
    """
    return _collapsed(key, sweep, state, sweep.problem.num_free_cuts)


class _Head(NamedTuple):
    """A target in its first coordinates, with the rest held still."""

    whole: Target
    position: Array

    def evaluate(self, position: Array, batch: int = 1) -> tuple[Array, Any]:
        return self.whole.evaluate(self.position.at[: len(position)].set(position))


def _collapsed(key: Array, sweep: Sweep, state: SweepState, count: int) -> tuple[SweepState, Info]:
    kernel, whole = sweep.kernel_at(state.own), sweep.kernel.gaussian
    position, e = kernel.posterior.locate(state.params)
    target = _Head(kernel.target(e), position)
    head, loadings = target.position[:count], whole.inverse_root[:, :count]
    cov = jnp.linalg.inv(loadings.T @ loadings)
    conditional = Gaussian.from_cov(head - cov @ (whole.whiten(target.position) @ loadings), cov)
    moved, info = hamiltonian_step(key, target, conditional, kicks_for(kernel.step_size), State.at(target, head))
    return SweepState(moved.params, state.own), info


def _augmented(name: str, sweep: Sweep, state: SweepState) -> tuple[Posterior, Params, Array]:
    """The posterior, the parameters and the latent values, in standard predictors."""
    check_conjugate(sweep.problem, _refusal(name))
    if state.latent is None:
        raise InputError(
            f"steps.{name} needs fresh latent values: put steps.latent before it, after any collapsed step."
        )
    posterior = sweep.kernel_at(state.own).posterior.fixed
    params = with_fixed(state.params, posterior.basis.to_standard(state.params))
    shift = linear_predictor(posterior.problem.rows, params)
    shift -= linear_predictor(sweep.problem_at(state.own).rows, state.params)
    return posterior, params, state.latent + shift[:, None]


def _refusal(name: str) -> Callable[[str], InputError]:
    return lambda reason: InputError(f"steps.{name} {reason}. Use steps.collapsed and steps.effects.")


def _num_factors(name: str, sweep: Sweep) -> int:
    if not sweep.problem.factors:
        raise InputError(f"steps.{name} needs a problem with groups.")
    return len(sweep.problem.factors)
