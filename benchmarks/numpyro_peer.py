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
COEF_SD, SD_SCALE = 10, 2


def starting_cuts(y):
    return ndtri(np.bincount(y).cumsum()[:-1] / len(y))


def log_likelihood(cuts, eta, y):
    edges = jnp.pad(cuts, 1, constant_values=(-1e3, 1e3))
    lower, upper = edges[y] - eta, edges[y + 1] - eta
    side = jnp.where(lower > -upper, -1, 1)  # subtract in the tail that has the digits
    return jnp.log(side * (ndtr(side * upper) - ndtr(side * lower))).sum()


def run(kernel, warmup, draws, chains, starts=None):
    method = "sequential" if ON_CPU else "vectorized"
    mcmc = infer.MCMC(
        kernel, num_warmup=warmup, num_samples=draws, num_chains=chains, chain_method=method, progress_bar=False
    )
    mcmc.run(jax.random.key(0), init_params=starts)
    return mcmc


def first_fit(data, chains, draws=1000):
    x, y = jnp.array(data[workloads.predictors(data)].to_numpy()), data.y.to_numpy()
    groups = {name: data[name].to_numpy() for name in workloads.factors(data)}
    start = {"cuts": starting_cuts(y), "coef": jnp.zeros(x.shape[1])}
    for name, codes in groups.items():
        start |= {f"sd_{name}": 0.5, f"effect_{name}": jnp.zeros(codes.max() + 1)}

    def model():
        flat = distributions.ImproperUniform(distributions.constraints.ordered_vector, (), start["cuts"].shape)
        cuts = numpyro.sample("cuts", flat)
        eta = x @ numpyro.sample("coef", distributions.Normal(start["coef"], COEF_SD))
        for name, codes in groups.items():
            effect = numpyro.sample(f"effect_{name}", distributions.Normal(start[f"effect_{name}"]))
            eta += numpyro.sample(f"sd_{name}", distributions.HalfNormal(SD_SCALE)) * effect[codes]
        numpyro.factor("y", log_likelihood(cuts, eta, y))

    dense = x.shape[1] < 50 and [("coef", "cuts")]
    kernel = infer.NUTS(model, dense_mass=dense, init_strategy=infer.init_to_value(values=start))
    return run(kernel, 500, draws, chains)


def timed_chains(chains):
    """On a CPU they run in turn, so more would only take longer."""
    return 2 if ON_CPU else chains


def sampling_alone(data, chains):
    def parameters(z):
        cuts = distributions.transforms.OrderedTransform()(z["cuts"])
        sds = [value[..., None] for name, value in z.items() if name.startswith("sd_")]
        return jnp.concatenate([cuts, z["coef"], *sds], -1)

    return time_draws(first_fit(data, timed_chains(chains), draws=1), parameters, 5000 if len(data) < 1000 else 500)


def time_draws(mcmc, parameters, draws):
    """Continues warmed-up chains in one compiled program, so that only sampling is on the clock."""

    def step(state, _):
        state = mcmc.sampler.sample(state, (), {})
        return state, parameters(state.z)

    def go_on(states):
        if ON_CPU:
            return jax.lax.map(lambda state: jax.lax.scan(step, state, length=draws)[1], states)
        return jax.lax.scan(step, states, length=draws)[1].swapaxes(0, 1)

    program = jax.jit(go_on).lower(mcmc.last_state).compile()
    values, seconds = timed(lambda: np.asarray(program(mcmc.last_state)))
    return seconds | {"work": least_ess(values)}
