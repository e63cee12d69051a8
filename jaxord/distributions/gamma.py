"""Many gamma variables at once. On a CPU, `jax.random.gamma` draws them one by one, and takes seconds to compile."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jaxord.distributions.numerics import open_uniform


def draw_gamma(key: Array, shapes: Array) -> Array:
    """For a vector of shapes, by rejection (Marsaglia and Tsang, 2000)."""

    def again(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        number, values, done = state
        # At most 5% are rejected, so later rounds take only a few.
        left = jnp.flatnonzero(~done, size=shapes.size // 16 + 8, fill_value=shapes.size)
        fresh, accepted = _attempt(jax.random.fold_in(key, number), shapes.at[left].get(mode="clip"))
        return number + 1, values.at[left].set(fresh, mode="drop"), done.at[left].set(accepted, mode="drop")

    first = (jnp.ones((), jnp.int32), *_attempt(jax.random.fold_in(key, 0), shapes))
    return jax.lax.while_loop(lambda state: ~state[2].all(), again, first)[1]


def _attempt(key: Array, shapes: Array) -> tuple[Array, Array]:
    """Also says which are accepted. A shape a below one is drawn as a + 1, times a uniform to the power 1 / a."""
    center = jnp.where(shapes < 1, shapes + 1, shapes) - 1 / 3
    u = open_uniform(jax.random.uniform(key, (2, *shapes.shape), shapes.dtype))
    z = ndtri(u[0])
    cube = (1 + z / jnp.sqrt(9 * center)) ** 3
    slack = z * z / 2 + center * (1 - cube + jnp.log(cube)) - jnp.log(u[1])
    # Given that it is positive, the slack is a standard exponential: minus the log of a fresh uniform.
    return center * cube * jnp.where(shapes < 1, jnp.exp(-slack / shapes), 1), (slack > 0) | ~jnp.isfinite(shapes)
