"""The distribution of an ordinal outcome, as functions of plain arrays.

Levels are the codes 0..K-1. `thresholds` has K - 1 values on its last axis; its other axes
broadcast with `y`, `eta` and `scale`. Values that are wrong raise `InputError` when they can be
seen, and give NaN when they are traced.
"""

from itertools import permutations
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxord.distributions.families import FAMILIES, Family
from jaxord.distributions.links import LINKS, Link
from jaxord.distributions.numerics import as_floats
from jaxord.errors import InputError, listing, require_choice
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import as_array, check_key, is_concrete


def look_up(family: str, link: str) -> tuple[Family, Link]:
    require_choice("family", family, FAMILIES)
    require_choice("link", link, LINKS)
    return FAMILIES[family], LINKS[link]


def check_codes(name: str, codes: ArrayLike, count: int) -> None:
    """JAX would clamp or wrap an index that is out of range, without a word."""
    if is_concrete(codes):
        values = np.asarray(codes)
        wrong = (values < 0) | (values >= count) | (values != np.round(values))
        if wrong.any():
            found = listing(np.unique(values[wrong]).tolist())
            raise InputError(f"{name} must hold whole codes from 0 to {count - 1}, but has {found}.")


def valid_codes(codes: Array, count: int) -> Array:
    return (codes >= 0) & (codes < count) & (codes == jnp.round(codes))


def common_shape(names: str, *shapes: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise InputError(f"The shapes of {names} do not broadcast: {shapes}.") from None


def prepare(
    ordered: bool, eta: ArrayLike, thresholds: ArrayLike, scale: ArrayLike, y_shape: tuple[int, ...] = ()
) -> tuple[Array, Array, Array]:
    """The arguments as arrays, checked as far as they can be seen."""
    cuts = as_array(thresholds)
    if cuts.ndim == 0 or cuts.shape[-1] == 0:
        raise InputError(f"thresholds needs K - 1 values on its last axis, but has shape {cuts.shape}.")
    shapes = (y_shape, as_array(eta).shape, cuts.shape[:-1], as_array(scale).shape)
    common_shape("y, eta, thresholds (less its last axis) and scale", *shapes)
    for name, values in {"eta": eta, "thresholds": cuts, "scale": scale}.items():
        if as_array(values).dtype.kind not in "biufV":
            raise InputError(f"{name} must be numeric, but has dtype {as_array(values).dtype}.")
        if is_concrete(values) and not np.isfinite(np.asarray(values)).all():
            raise InputError(f"{name} has values that are NaN or infinite.")
    if ordered and is_concrete(cuts) and (np.diff(np.asarray(cuts)) < 0).any():
        raise InputError("The thresholds of a cumulative model must increase; these cross.")
    if is_concrete(scale) and (np.asarray(scale) <= 0).any():
        raise InputError("scale must be positive.")
    return _operand(eta), cuts, _operand(scale)


def _check_no_column(y_shape: tuple[int, ...], eta: Array, cuts: Array, scale: Array) -> None:
    """A network's (n, 1) output beside n responses would pair every row with every other."""
    shapes = {"y": y_shape, "eta": np.shape(eta), "the rows of thresholds": cuts.shape[:-1], "scale": np.shape(scale)}
    for (one, column), (other, vector) in permutations(shapes.items(), 2):
        lists_levels = one == "y" and column[:1] == (cuts.shape[-1] + 1,)
        if len(vector) == 1 and vector != (1,) and column == (*vector, 1) and not lists_levels:
            raise InputError(
                f"{one} has shape {column} and {other} {vector}, which would pair every row with every other. "
                f"Take the column as [:, 0]; or, if that table is meant, give {other} a first axis with [None]."
            )


def _operand(values: ArrayLike) -> Any:
    """A plain number stays one, so that it does not widen single precision."""
    return values if isinstance(values, int | float) else as_array(values)


def valid_floats(ordered: bool, *arguments: Array) -> tuple[Array, Array, Array, Array]:
    """What `prepare` returned, in one floating-point type; and where it is valid, as traced values may not be."""
    eta, cuts, scale = as_floats(*arguments)
    valid = (scale > 0) & jnp.isfinite(eta)
    return eta, cuts, scale, valid & (jnp.diff(cuts) >= 0).all(-1) if ordered else valid


def log_prob(
    y: ArrayLike,
    eta: ArrayLike,
    thresholds: ArrayLike,
    family: str = "cumulative",
    link: str = "logit",
    scale: ArrayLike = 1.0,
    highest: ArrayLike | None = None,
) -> Array:
    """log P(Y = y), accurate with its derivatives however small the probability.

    Args:
        y: level codes, 0 to K - 1.
        eta: the linear predictor, of any shape.
        thresholds: K - 1 values on a last axis; the other axes broadcast with `eta`.
        family: "cumulative", "sequential" or "adjacent".
        link: "logit", "probit", "cloglog", "loglog" or "cauchit".
        scale: of the noise; it broadcasts with `eta`.
        highest: level codes in the shape of `y`, for log P(y <= Y <= highest).

    Returns:
        One value for each entry of the broadcast shape.
    """
    codes = as_array(y)
    arguments = prepare(look_up(family, link)[0].ordered, eta, thresholds, scale, codes.shape)
    _check_no_column(codes.shape, *arguments)
    check_codes("y", codes, arguments[1].shape[-1] + 1)
    if highest is not None:
        check_ranges(codes, highest := as_array(highest), arguments[1].shape[-1] + 1)
    return _log_prob(codes, highest, arguments, family, link)


def check_ranges(y: Any, highest: Any, num_levels: int) -> None:
    if highest.shape != y.shape or highest.dtype.kind not in "biuf":
        raise InputError(f"highest must be level codes in the shape of y, {y.shape}, but has shape {highest.shape}.")
    check_codes("highest", highest, num_levels)
    if is_concrete(y, highest) and (np.asarray(highest) < np.asarray(y)).any():
        raise InputError("A range is upside down: highest must never be below y.")


@compiled("family", "link")
def _log_prob(codes: Array, highest: Array | None, arguments: tuple[Array, ...], family: str, link: str) -> Array:
    rule, noise = look_up(family, link)
    eta, cuts, scale, valid = valid_floats(rule.ordered, *arguments)
    valid &= valid_codes(codes, cuts.shape[-1] + 1)
    if highest is not None:
        valid &= valid_codes(highest, cuts.shape[-1] + 1) & (highest >= codes)
        highest = jnp.asarray(highest, jnp.int32)
    return jnp.where(valid, rule.log_prob(noise, jnp.asarray(codes, jnp.int32), eta, cuts, scale, highest), jnp.nan)


def log_probs(
    eta: ArrayLike, thresholds: ArrayLike, family: str = "cumulative", link: str = "logit", scale: ArrayLike = 1.0
) -> Array:
    """The log-probability of every level.

    Args:
        eta: the linear predictor, of any shape.
        thresholds: K - 1 values on a last axis; the other axes broadcast with `eta`.
        family: "cumulative", "sequential" or "adjacent".
        link: "logit", "probit", "cloglog", "loglog" or "cauchit".
        scale: of the noise; it broadcasts with `eta`.

    Returns:
        The broadcast shape, and then K levels.
    """
    arguments = prepare(look_up(family, link)[0].ordered, eta, thresholds, scale)
    _check_no_column((), *arguments)
    return _log_probs(arguments, family, link)


@compiled("family", "link")
def _log_probs(arguments: tuple[Array, ...], family: str, link: str) -> Array:
    rule, noise = look_up(family, link)
    eta, cuts, scale, valid = valid_floats(rule.ordered, *arguments)
    return jnp.where(valid[..., None], rule.log_probs(noise, eta, cuts, scale), jnp.nan)


def probs(
    eta: ArrayLike, thresholds: ArrayLike, family: str = "cumulative", link: str = "logit", scale: ArrayLike = 1.0
) -> Array:
    """The probability of every level.

    Args:
        eta: the linear predictor, of any shape.
        thresholds: K - 1 values on a last axis; the other axes broadcast with `eta`.
        family: "cumulative", "sequential" or "adjacent".
        link: "logit", "probit", "cloglog", "loglog" or "cauchit".
        scale: of the noise; it broadcasts with `eta`.

    Returns:
        The broadcast shape, and then K levels.

    Example:
        >>> [round(float(p), 3) for p in jo.core.probs(0.0, [-1.0, 1.0])]
        [0.269, 0.462, 0.269]
    """
    return jnp.exp(log_probs(eta, thresholds, family, link, scale))


def sample(
    key: Array,
    eta: ArrayLike,
    thresholds: ArrayLike,
    family: str = "cumulative",
    link: str = "logit",
    scale: ArrayLike = 1.0,
    shape: tuple[int, ...] | None = None,
) -> Array:
    """Draws levels.

    Args:
        key: a JAX key.
        eta: the linear predictor, of any shape.
        thresholds: K - 1 values on a last axis; the other axes broadcast with `eta`.
        family: "cumulative", "sequential" or "adjacent".
        link: "logit", "probit", "cloglog", "loglog" or "cauchit".
        scale: of the noise; it broadcasts with `eta`.
        shape: of the result; by default the arguments' broadcast shape.

    Returns:
        Their codes; -1 where `probs` is NaN.
    """
    check_key(key)
    logits = log_probs(eta, thresholds, family, link, scale)
    if shape is not None and common_shape("shape and the other arguments", shape, logits.shape[:-1]) != tuple(shape):
        raise InputError(f"shape is {shape}, which cannot hold arguments of shape {logits.shape[:-1]}.")
    return _choose(key, logits, None if shape is None else tuple(shape))


@compiled("shape")
def _choose(key: Array, logits: Array, shape: tuple[int, ...] | None) -> Array:
    return jnp.where(jnp.isnan(logits).any(-1), -1, jax.random.categorical(key, logits, shape=shape))
