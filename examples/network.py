"""A small neural network with an ordinal head.

python examples/network.py
"""

import jax
import jax.numpy as jnp

from jaxord import core

Weights = dict[str, jax.Array]
HIDDEN, LEVELS, STEPS, RATE = 16, 5, 1500, 0.05


def simulate(key: jax.Array, rows: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The level rises with the distance from the origin, which no linear predictor can follow."""
    x_key, y_key = jax.random.split(key)
    x = jax.random.normal(x_key, (rows, 2))
    eta, thresholds = 4 * jnp.linalg.norm(x, axis=1), jnp.array([2.5, 4.0, 5.5, 7.5])
    y = core.sample(y_key, eta, thresholds)
    return x, y, -core.log_prob(y, eta, thresholds).mean()


def loss(weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
    eta = jnp.tanh(x @ weights["inner"] + weights["bias"]) @ weights["outer"]
    # The thresholds are the head's intercept, so eta needs none.
    return -core.log_prob(y, eta, core.ordered(weights["free"])).mean()


@jax.jit
def train(key: jax.Array, x: jax.Array, y: jax.Array) -> Weights:
    start = jax.random.normal(key, (3, HIDDEN))
    weights = {"inner": start[:2], "bias": start[2], "outer": jnp.zeros(HIDDEN)}
    weights |= {"free": core.unordered(shares=jnp.bincount(y, length=LEVELS))}

    def descend(_: int, state: tuple[Weights, Weights]) -> tuple[Weights, Weights]:
        weights, velocity = state
        velocity = jax.tree.map(lambda v, slope: 0.9 * v - RATE * slope, velocity, jax.grad(loss)(weights, x, y))
        return jax.tree.map(jnp.add, weights, velocity), velocity

    return jax.lax.fori_loop(0, STEPS, descend, (weights, jax.tree.map(jnp.zeros_like, weights)))[0]


def main() -> tuple[float, float]:
    train_key, test_key, start_key = jax.random.split(jax.random.key(0), 3)
    draw = jax.jit(simulate, static_argnums=1)
    (x, y, _), (test_x, test_y, best) = draw(train_key, 2000), draw(test_key, 2000)
    reached = jax.jit(loss)(train(start_key, x, y), test_x, test_y)
    print(f"Log loss on new data: {reached:.3f}. The true model has {best:.3f}, and guessing {jnp.log(LEVELS):.3f}.")
    return float(reached), float(best)


if __name__ == "__main__":
    main()
