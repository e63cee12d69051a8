"""One measurement in a process of its own: `python -m benchmarks.contenders TASK WORKLOAD SEED CHAINS`."""

import json
import sys

import numpy as np

from benchmarks import workloads
from benchmarks.clock import least_ess, median_time, timed, versions


def _model(data):
    import jaxord as jo

    return jo.Model(workloads.formula(data), data, link="probit")


def _for_a_second(sample, work=least_ess):
    """A repeat of `sample(draws)` that lasts at least a second, so with nothing left to compile."""
    draws = 1000
    while True:
        sample(draws)
        values, seconds = timed(lambda draws=draws: sample(draws))
        if seconds["wall"] >= 1:
            return seconds | {"work": work(values)}
        draws *= max(2, int(1.2 / seconds["wall"]))


def gibbs(data, chains):
    """A whole `fit()`."""
    model = _model(data)
    return _for_a_second(
        lambda draws: model.fit(draws=draws, chains=chains).uncertainty.flat[..., : model.problem.num_params]
    )


def gibbs_default(data, chains):
    """The same at the default length, which is too short to be subsampled and pays more for its warm-up."""
    model = _model(data)
    flat = model.fit(chains=chains).uncertainty.flat[..., : model.problem.num_params]
    return median_time(lambda: model.fit(chains=chains), 3) | {"work": least_ess(flat)}


def gibbs_arrays(data, chains):
    """The same through the array layer, which needs neither ArviZ nor formulaic."""
    import jax

    from jaxord import core, gibbs

    jax.config.update("jax_enable_x64", True)
    groups = [core.Groups(data[name].to_numpy(), data[name].nunique()) for name in workloads.factors(data)]
    x, y = data[workloads.predictors(data)].to_numpy(), data.y.to_numpy()

    def sample(draws):
        kernel = gibbs.blocked(core.Problem(x, y, y.max() + 1, link="probit", groups=groups))
        return np.asarray(gibbs.run(jax.random.key(0), kernel, draws, chains, thin_effects=chains)[0].flatten())

    return _for_a_second(sample)


def albert_chib(data, chains):
    import warnings

    warnings.simplefilter("ignore")  # it will not converge; only its iterations are counted
    model = _model(data)
    return _for_a_second(
        lambda draws: model.fit("albert-chib", draws=draws, chains=chains, warmup=0).params.coef[..., 0], np.size
    )


def mle(data, chains, **options):
    _model(data).fit("mle", **options)
    return median_time(lambda: _model(data).fit("mle", **options), 3 if len(data) > 1e5 else 7)


def first_mle(data, chains):
    """With its compilation, but not the imports."""
    _model(data)
    return timed(lambda: _model(data).fit("mle"))[1]


def laplace(data, chains):
    return mle(data, chains, quadrature=1)


def batch(data, chains):
    """1,000 fits to fresh data of this shape, as one vmapped call. All must converge."""
    import jax

    from jaxord import core, mle

    sets = [workloads.load(sys.argv[2], seed) for seed in range(1000)]
    x, y = (np.stack([each[columns].to_numpy() for each in sets]) for columns in (workloads.predictors(data), "y"))
    with jax.enable_x64(True):
        fit_all = jax.jit(jax.vmap(lambda x, y: mle.fit(core.Problem(x, y, data.y.nunique(), link="probit"))))
        assert fit_all(x, y).converged.all()
        return median_time(lambda: jax.block_until_ready(fit_all(x, y)), 3) | {"work": len(sets)}


def loo(data, chains):
    _model(data).fit().loo()
    fit = _model(data).fit(seed=1)
    result, seconds = timed(fit.loo)
    return seconds | {"check": result.elpd}


def arviz_loo(data, chains):
    import arviz_base
    import arviz_stats
    from scipy.special import ndtr

    params = _model(data).fit(seed=1).params
    ends = np.pad(params.thresholds, [(0, 0), (0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    eta, y = params.coef @ data[workloads.predictors(data)].to_numpy().T, data.y.to_numpy()
    log_lik = np.log(ndtr(ends[..., y + 1] - eta) - ndtr(ends[..., y] - eta))
    tree = arviz_base.from_dict({"posterior": {"coef": params.coef}, "log_likelihood": {"y": log_lik}})
    result, seconds = timed(lambda: arviz_stats.loo(tree))
    return seconds | {"check": float(result.elpd)}


def version(data, chains):
    return {"text": versions()}


def first_gibbs(data, chains):
    _model(data).fit().summary()
    return {}


def first_numpyro(data, chains):
    from benchmarks.numpyro_peer import first_fit

    first_fit(data, chains).print_summary()
    return {}


def numpyro(data, chains):
    from benchmarks.numpyro_peer import sampling_alone

    return sampling_alone(data, chains)


def sparse_nuts(data, chains):
    from benchmarks.sparse_nuts_peer import sampling_alone

    return sampling_alone(data, chains)


if __name__ == "__main__":
    task, workload, seed, chains = sys.argv[1:]
    print(json.dumps(globals()[task](workloads.load(workload, int(seed)), int(chains))))
