"""Population-averaged probabilities: each cumulative probability is integrated over the effect first.

P(Y <= k) is the mean of P(Y <= k | eta + b) over the effect b (Zeger, Liang and Albert, 1988).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxord.distributions.effects import Discrete, Distribution, MonteCarlo, Normal, Rule, padded, point_masses
from jaxord.distributions.families.base import from_outer_tail
from jaxord.distributions.numerics import as_floats, magnitude
from jaxord.distributions.ordinal import look_up, prepare, valid_floats
from jaxord.errors import InputError
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import as_array, evolve, namespace, sum_by_scan

_RUN = 16
"""Nodes that share one exponential, and one pass over memory."""


class Marginal(NamedTuple):
    """The result of `marginalize`. `probs` has one value per level on its last axis, and the rest one per cutpoint.

    Attributes:
        cumulative: P(Y <= k), averaged over the effect.
        probs: differences of `cumulative`. One is negative where the thresholds cross; it is never clipped.
        odds: cumulative / (1 - cumulative).
        mean_conditional_odds: the average of each cluster's own odds: not `odds`, and infinite for some links.
        error: of log(odds): its change with twice the nodes, or its Monte Carlo standard error.
    """

    cumulative: Array
    probs: Array
    odds: Array
    mean_conditional_odds: Array
    error: Array


def expectation[T](function: Callable[[Array, Array], T], rule: Rule, like: Array) -> T:
    """Adds up `function(node, log weight)` over the nodes."""
    nodes, log_weights = (jnp.asarray(part, like.dtype) for part in rule[:2])
    if len(nodes) == 1:
        return function(nodes[0], log_weights[0])
    return sum_by_scan(lambda node: function(*node), (nodes, log_weights))


def marginal_tails(eta: Array, cuts: Array, sd: Array, rule: Rule, family: str, link: str) -> tuple[Array, Array]:
    """P(Y <= k) and P(Y > k). Each is integrated by itself: one minus the other would lose a small one."""
    kind, noise = look_up(family, link)
    if kind.ordered and noise.logistic and rule.step is not None:
        t = cuts - eta[..., None]
        # Cuts go first, since XLA's CPU code vectorises the last axis alone.
        return from_outer_tail(t, jnp.moveaxis(_logistic_normal_tail(rule, jnp.moveaxis(t, -1, 0), sd), 0, -1))

    def at(node: Array, log_weight: Array) -> tuple[Array, Array]:
        below, above = kind.tails(noise, eta + sd * node, cuts)
        return jnp.exp(log_weight) * below, jnp.exp(log_weight) * above

    return expectation(at, rule, eta)


def in_whole_runs(grid: Rule, family: str, link: str) -> Rule:
    """The default model takes its nodes in runs. Filling the last is free, and leaves fewer sizes to compile."""
    kind, noise = look_up(family, link)
    return padded(grid, len(grid.nodes) + -len(grid.nodes) % _RUN) if kind.ordered and noise.logistic else grid


def _logistic_normal_tail(rule: Rule, t: Array, sd: Array) -> Array:
    """The default model's smaller tail. Along an even grid the odds are geometric, which saves most exponentials."""
    weights = jnp.pad(jnp.exp(jnp.asarray(rule.log_weights, t.dtype)), (0, -len(rule.nodes) % _RUN))
    log_ratio, limit = sd * jnp.asarray(rule.step, t.dtype), math.log(np.finfo(t.dtype).max) - 1
    ratio, most = jnp.exp(log_ratio), jax.lax.stop_gradient(jnp.exp(limit - log_ratio))

    def of_run(run: tuple[Array, Array]) -> Array:
        odds, total = jnp.exp(jnp.minimum(magnitude(t) + sd * run[0], limit)), jnp.zeros_like(t)
        for weight in run[1]:
            total, odds = total + weight / (1 + odds), jnp.minimum(odds, most) * ratio
        return total

    return sum_by_scan(of_run, (jnp.asarray(rule.nodes[::_RUN], t.dtype), weights.reshape(-1, _RUN)))


def level_probabilities(below: Array, above: Array) -> Array:
    """Differences taken in the smaller tail."""
    xp = namespace(below, above)
    middle = xp.where(below[..., :-1] < 0.5, xp.diff(below), -xp.diff(above))
    probabilities: Array = xp.concatenate([below[..., :1], middle, above[..., -1:]], -1)
    return probabilities


def marginalize(
    eta: ArrayLike,
    thresholds: ArrayLike,
    effects: Distribution,
    family: str = "cumulative",
    link: str = "logit",
    scale: ArrayLike = 1.0,
) -> Marginal:
    """Integrates over an effect that is added to `eta`, the same one at every cutpoint.

    Args:
        eta: the linear predictor, of any shape.
        thresholds: K - 1 values on a last axis; the other axes broadcast with `eta`.
        effects: the effect's distribution, from `jaxord.effects`.
        family: "cumulative", "sequential" or "adjacent".
        link: "logit", "probit", "cloglog", "loglog" or "cauchit".
        scale: of the noise; it broadcasts with `eta`.

    Returns:
        The averaged probabilities and odds, with their integration error.
    """
    look_up(family, link)
    if not isinstance(effects, Distribution):
        raise InputError(f"effects must be Normal, Discrete or MonteCarlo, from jaxord.effects, not {effects!r}.")
    sd = effects.sd if isinstance(effects, Normal) else 1.0
    eta, cuts, noise_scale, valid = valid_floats(False, *prepare(False, eta, thresholds, scale, jnp.shape(sd)))
    finer = None
    if isinstance(effects, Normal):
        relative = evolve(effects, sd=effects.sd / as_array(scale))
        rule, finer = relative.rule(link), relative.rule(link, refinement=2)
    else:
        rule = (
            point_masses(effects.values, effects.weights)
            if isinstance(effects, Discrete)
            else point_masses(effects.draws)
        )
    eta, cuts, sd, unit = as_floats(eta, cuts, sd, jnp.where(valid & (sd >= 0), noise_scale, jnp.nan))
    eta, cuts, sd = eta / unit, cuts / unit[..., None], sd / unit
    whole = isinstance(effects, Normal) and effects.nodes is None
    return _marginalize(eta, cuts, sd, rule, finer, family, link, isinstance(effects, MonteCarlo), whole)


@compiled("family", "link", "sampled", "whole")
def _marginalize(
    eta: Array,
    cuts: Array,
    sd: Array,
    rule: Rule,
    finer: Rule | None,
    family: str,
    link: str,
    sampled: bool,
    whole: bool,
) -> Marginal:
    kind, noise = look_up(family, link)
    below, above = marginal_tails(eta, cuts, sd, rule, family, link)

    def conditional_odds(node: Array, log_weight: Array) -> Array:
        log_below, log_above = kind.log_tails(noise, eta + sd * node, cuts)
        return jnp.exp(jnp.where(log_weight > -jnp.inf, log_weight + log_below - log_above, -jnp.inf))

    mean_odds = expectation(conditional_odds, rule, eta)
    if whole:
        # If the odds outgrow the normal density, at the end of the grid or far beyond it, they have no mean.
        for z in (rule.nodes[0].astype(eta.dtype), jnp.asarray(-1e4, eta.dtype)):
            mean_odds = jnp.where(conditional_odds(z, -z * z / 2) > 1e-6 * mean_odds, jnp.inf, mean_odds)

    error = jnp.zeros_like(below)
    if finer is not None:
        other_below, other_above = marginal_tails(eta, cuts, sd, finer, family, link)
        error = jnp.abs(jnp.log(below / other_below) - jnp.log(above / other_above))
    elif sampled:

        def squared_influence(node: Array, log_weight: Array) -> Array:
            own_below, own_above = kind.tails(noise, eta + sd * node, cuts)
            return jnp.exp(log_weight) * jnp.square(own_below / below - own_above / above)

        error = jnp.sqrt(expectation(squared_influence, rule, eta) / (len(rule.nodes) - 1))
    return Marginal(below, level_probabilities(below, above), below / above, mean_odds, error)
