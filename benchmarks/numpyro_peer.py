"""The rival: the model as a careful NumPyro user writes it, well started and with a dense mass matrix."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import ndtr, ndtri
from numpyro import distributions, infer

from benchmarks import workloads
from benchmarks.clock import least_ess, timed

numpyro.enable_x64()
ON_CPU = jax.default_backend() == "cpu"


def first_fit(data, chains, draws=1000):
    x, y = jnp.array(data[workloads.predictors(data)].to_numpy()), data.y.to_numpy()
    groups = {name: data[name].to_numpy() for name in workloads.factors(data)}
    start = {"cuts": ndtri(np.bincount(y).cumsum()[:-1] / len(y)), "coef": jnp.zeros(x.shape[1])}
    for name, codes in groups.items():
        start |= {f"sd_{name}": 0.5, f"effect_{name}": jnp.zeros(codes.max() + 1)}

    def model():
        flat = distributions.ImproperUniform(distributions.constraints.ordered_vector, (), start["cuts"].shape)
        edges = jnp.pad(numpyro.sample("cuts", flat), 1, constant_values=(-1e3, 1e3))
        eta = x @ numpyro.sample("coef", distributions.Normal(start["coef"], 10))
        for name, codes in groups.items():
            effect = numpyro.sample(f"effect_{name}", distributions.Normal(start[f"effect_{name}"]))
            eta += numpyro.sample(f"sd_{name}", distributions.HalfNormal(2)) * effect[codes]
        lower, upper = edges[y] - eta, edges[y + 1] - eta
        side = jnp.where(lower > -upper, -1, 1)  # subtract in the tail that has the digits
        numpyro.factor("y", jnp.log(side * (ndtr(side * upper) - ndtr(side * lower))).sum())

    dense = x.shape[1] < 50 and [("coef", "cuts")]
    kernel = infer.NUTS(model, dense_mass=dense, init_strategy=infer.init_to_value(values=start))
    method = "sequential" if ON_CPU else "vectorized"
    mcmc = infer.MCMC(
        kernel, num_warmup=500, num_samples=draws, num_chains=chains, chain_method=method, progress_bar=False
    )
    mcmc.run(jax.random.key(0))
    return mcmc


def sampling_alone(data, chains):
    """Continues warmed-up chains in one compiled program, so that only sampling is on the clock."""
    draws = 5000 if len(data) < 1000 else 500
    chains = 2 if ON_CPU else chains
    mcmc = first_fit(data, chains, draws=1)

    def step(state, _):
        state = mcmc.sampler.sample(state, (), {})
        cuts = distributions.transforms.OrderedTransform()(state.z["cuts"])
        sds = [value[..., None] for name, value in state.z.items() if name.startswith("sd_")]
        return state, jnp.concatenate([cuts, state.z["coef"], *sds], -1)

    def go_on(states):
        if ON_CPU:
            return jax.lax.map(lambda state: jax.lax.scan(step, state, length=draws)[1], states)
        return jax.lax.scan(step, states, length=draws)[1].swapaxes(0, 1)

    program = jax.jit(go_on).lower(mcmc.last_state).compile()
    values, seconds = timed(lambda: np.asarray(program(mcmc.last_state)))
    return seconds | {"work": least_ess(values)}
