"""A split Hamiltonian step (Shahbaba and others, 2014), for posteriors too far from normal for independent proposals.

In whitened coordinates the normal part of the dynamics is a rotation, which is done exactly; only
the remainder needs gradients. A nearly normal posterior therefore takes one or two.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxord.gibbs.state import Info, State, Target, metropolis
from jaxord.inference.posterior import Gaussian

MAX_KICKS = 256


def kicks_for(step_size: Array) -> Array:
    return jnp.clip(jnp.round(math.pi / 2 / step_size), 1, MAX_KICKS).astype(jnp.int32)


def hamiltonian_step(key: Array, target: Target, gaussian: Gaussian, kicks: Array, state: State) -> tuple[State, Info]:
    """Travels about a quarter turn, after which a normal posterior has forgotten where it began."""
    start = gaussian.whiten(state.position)
    noise = jax.random.normal(key, (start.size + 2,), start.dtype)
    (jitter, u), launch = jax.scipy.special.ndtr(noise[:2]), noise[2:]
    # A random length avoids cycles, and now and then takes small steps through a stiff region.
    angle = math.pi / 2 * (0.5 + jitter) / kicks
    cos, sin = jnp.cos(angle / 2), jnp.sin(angle / 2)

    gradient = jax.grad(target.evaluate, has_aux=True)

    def rotate(z: Array, momentum: Array) -> tuple[Array, Array]:
        return cos * z + sin * momentum, cos * momentum - sin * z

    def leap(_: Array, point: tuple[Array, Array]) -> tuple[Array, Array]:
        z, momentum = rotate(*point)
        return rotate(z, momentum + angle * (gradient(gaussian.color(z))[0] @ gaussian.root + z))

    z, momentum = jax.lax.fori_loop(0, kicks, leap, (start, launch))
    proposed = State.at(target, gaussian.color(z))
    log_ratio = proposed.log_density - state.log_density + (launch @ launch - momentum @ momentum) / 2
    return metropolis(u, log_ratio, proposed, state), Info.of(log_ratio, kicks)
