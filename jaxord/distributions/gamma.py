"""Many gamma variables at once. On a CPU, `jax.random.gamma` draws them one by one, and takes seconds to compile."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jaxord.distributions.numerics import open_uniform


def draw_gamma(key: Array, shapes: Array) -> Array:
    """By rejection (Marsaglia and Tsang, 2000), which takes 95% or more at each round.

    A shape a below one is drawn as a + 1, times a uniform to the power 1 / a.
    """
    center = jnp.where(shapes < 1, shapes + 1, shapes) - 1 / 3

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        number, done, values = state
        u = open_uniform(jax.random.uniform(jax.random.fold_in(key, number), (2, *shapes.shape), shapes.dtype))
        z = ndtri(u[0])
        cube = (1 + z / jnp.sqrt(9 * center)) ** 3
        slack = z * z / 2 + center * (1 - cube + jnp.log(cube)) - jnp.log(u[1])
        # Given that it is positive, the slack is a standard exponential: minus the log of a fresh uniform.
        fresh = center * cube * jnp.where(shapes < 1, jnp.exp(-slack / shapes), 1)
        return number + 1, done | (slack > 0) | ~jnp.isfinite(shapes), jnp.where(done, values, fresh)

    start = (jnp.zeros((), jnp.int32), jnp.zeros(shapes.shape, bool), jnp.zeros_like(shapes))
    return jax.lax.while_loop(lambda state: ~state[1].all(), attempt, start)[2]
