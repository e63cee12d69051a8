"""The standard normal distribution, right in the far tails and in both precisions.

Everything here goes through the hazard h(x) = pdf(x) / P(Z > x), which neither underflows nor
cancels: log P(Z > x) = log pdf(x) - log h(x).
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from jaxord.distributions.numerics import as_floats, epsilon, log_of, magnitude, open_uniform
from jaxord.errors import InputError
from jaxord.runtime.compilation import compiled
from jaxord.runtime.tracing import as_array, check_key, is_concrete

_PEAK = 1 / math.sqrt(2 * math.pi)

# Chebyshev coefficients of (h(x) - x) (x + 3) in t = (x - 3) / (x + 3), which covers all x >= 0.
_EXCESS_SERIES = (
    1.6997170520043452, -0.7287393526020164, -0.001047414693838867, 0.03382315057695183,
    -0.001998344424041452, -0.00204390324934623, 0.00016464773566992244, 0.00014331633041621711,
    -9.358751731339926e-06, -1.0819803801925892e-05, 2.3040577488293974e-07, 8.231444634912488e-07,
    3.563891276873623e-08, -5.912871321703046e-08, -7.551785480798559e-09, 3.694528474389106e-09,
    9.200441966837724e-10, -1.6884052516073977e-10, -8.471248812070727e-11, 1.4192619897047818e-12,
    5.928469294886724e-12, 7.220018031896868e-13, -2.6947606109394495e-13, -8.58159827515312e-14,
    8.058869323592078e-16, 4.7522693284507335e-15, 1.0080532675508828e-15,
)  # fmt: skip


@jax.custom_jvp
def _hazard_excess(x: Array) -> Array:
    """h(x) - x for x >= 0."""
    series = np.polynomial.Chebyshev(_EXCESS_SERIES).trim(epsilon(x) / 4)
    powers = np.polynomial.chebyshev.cheb2poly(series.coef).tolist()
    inverse = 1 / (x + 3)
    t = 1 - 6 * inverse
    # Estrin's scheme: Horner's long chain of dependent steps would leave the processor waiting.
    while len(powers) > 1:
        odd_one = powers[-1:] if len(powers) % 2 else []
        powers = [low + high * t for low, high in zip(powers[::2], powers[1::2], strict=False)] + odd_one
        t = t * t
    excess: Array = powers[0] * inverse
    return excess


@_hazard_excess.defjvp
def _hazard_excess_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    excess = _hazard_excess(primals[0])
    return excess, ((primals[0] + excess) * excess - 1) * tangents[0]


def _hazard(x: Array) -> Array:
    hazard: Array = x + _hazard_excess(x)
    return hazard


def log_pdf(x: Array) -> Array:
    return math.log(_PEAK) - x * x / 2


def outer_tail(x: Array) -> Array:
    """P(Z > |x|)."""
    return jnp.exp(-x * x / 2) * _PEAK / _hazard(magnitude(x))


def log_sf(x: Array) -> Array:
    """log P(Z > x) for finite x."""
    scaled = _PEAK / _hazard(magnitude(x))
    below = jnp.exp(-x * x / 2) * scaled
    in_tail = x > 0
    logged = log_of(jnp.where(in_tail, scaled, 1 - below), jnp.where(in_tail, 1, below))
    return jnp.where(in_tail, -x * x / 2, 0) + logged


def _mirror(lower: Array, upper: Array, width: Array) -> tuple[Array, Array, Array]:
    """Reflect an interval so that it leans right: (reflected, its lower end, a finite width)."""
    reflected = lower + upper < 0
    near = jnp.maximum(jnp.where(reflected, -upper, lower), -1e4)
    # No mass that a float can hold lies further out than this.
    return reflected, near, jnp.minimum(width, 2 * magnitude(near) + 40)


def _tail_masses(near: Array, width: Array) -> tuple[Array, Array]:
    """P(Z > |near|) and P(Z > near + width); both times exp(near**2 / 2) if near is positive."""
    far = near + width
    in_tail = near > 0
    near_decay = jnp.exp(jnp.where(in_tail, 0, -near * near / 2))
    far_decay = jnp.exp(jnp.where(in_tail, -width * (near + far), -far * far) / 2)
    return _PEAK * near_decay / _hazard(magnitude(near)), _PEAK * far_decay / _hazard(magnitude(far))


def log_interval(lower: Array, upper: Array, width: Array) -> Array:
    """log P(lower < Z < upper)."""
    _, near, width = _mirror(lower, upper, width)
    near_mass, far_mass = _tail_masses(near, width)
    in_tail = near > 0
    inside = jnp.where(in_tail, near_mass, 1 - near_mass) - far_mass

    # The two masses cancel on a narrow interval: expand the density about its middle instead.
    middle = near + width / 2
    narrow = width * (1 + magnitude(middle)) < 4 * epsilon(near) ** 0.2
    tilt = jnp.where(narrow, width * middle, 0)
    inside = jnp.where(narrow, _PEAK * width * (1 + (tilt * tilt - width * width) / 24), inside)

    factored = jnp.where(narrow, middle, jnp.where(in_tail, near, 0))
    return log_of(inside, jnp.where(in_tail, 1, near_mass + far_mass)) - factored * factored / 2


def truncated_quantile(u: Array, lower: Array, upper: Array) -> Array:
    """Maps a uniform `u` to a draw of Z given lower < Z < upper, by inverting the CDF."""
    u = open_uniform(u)
    reflected, near, width = _mirror(lower, upper, upper - lower)
    near_mass, far_mass = _tail_masses(near, width)
    in_tail = near > 0
    inside = jnp.where(in_tail, near_mass, 1 - near_mass) - far_mass
    above = far_mass + (1 - u) * inside

    # Invert from the side with less mass, which has all its digits.
    remote = near > (30 if near.dtype == jnp.float64 else 10)
    from_below = ~in_tail & (above > 0.5)
    decay = jnp.exp(jnp.where(in_tail & ~remote, -near * near / 2, 0))
    body = ndtri(jnp.where(from_below, near_mass + u * inside, above * decay))
    body = jnp.where(from_below, body, -body)

    # Where that mass underflows, solve log P(Z > x) / P(Z > near) = -drop: one Newton step from
    # the Rayleigh tail reaches the working precision.
    start = jnp.where(remote, near, 1)
    drop = jnp.log(jnp.where(remote, near_mass / above, 1))
    x = start + 2 * drop / (start * (1 + jnp.sqrt(1 + 2 * drop / start / start)))
    hazard = _hazard(x)
    rise = hazard * near_mass / _PEAK - 1
    tail = x - rise * (1 - rise * (1 / 2 - rise / 3)) / hazard

    draw = jnp.where(remote, tail, body)
    return jnp.clip(jnp.where(reflected, -draw, draw), lower, upper)


def truncated_normal(key: Array, lower: ArrayLike, upper: ArrayLike, shape: tuple[int, ...] | None = None) -> Array:
    """Standard normal draws between two bounds, at any distance from zero.

    Args:
        key: a JAX key.
        lower: it may be minus infinity.
        upper: it may be infinity.
        shape: of the result; by default the arguments' broadcast shape.

    Returns:
        The draws. Traced bounds in the wrong order give NaN.
    """
    check_key(key)
    try:
        shape = np.broadcast_shapes(as_array(lower).shape, as_array(upper).shape, shape or ())
    except ValueError:
        raise InputError("The shapes of lower, upper and shape do not broadcast.") from None
    if is_concrete(lower, upper) and not np.all(np.asarray(lower) <= np.asarray(upper)):
        raise InputError("truncated_normal needs lower <= upper, and neither may be NaN.")
    lower, upper = as_floats(lower, upper)
    return _truncated_normal(key, lower, upper, shape)


@compiled("shape")
def _truncated_normal(key: Array, lower: Array, upper: Array, shape: tuple[int, ...]) -> Array:
    draws = truncated_quantile(jax.random.uniform(key, shape, lower.dtype), lower, upper)
    return jnp.where(lower <= upper, draws, jnp.nan)
