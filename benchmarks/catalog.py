"""Every public call, as (name, what it needs, the call on that). Only the call is measured."""

import dataclasses
import functools

import jax
import numpy as np

import jaxord as jo
from benchmarks import workloads

FAMILIES = ("sequential", "adjacent")
LINKS = ("probit", "cloglog", "loglog", "cauchit")


def fits(name, model, methods=("gibbs", "mle")):
    for method in methods:
        yield f"{method}{name}", model, lambda m, method=method: m.fit(method)


def fitted(model, method="gibbs"):
    """Fits once, and hands out copies: a fit remembers its answers."""
    fit = functools.cache(lambda: model().fit(method))
    return lambda: dataclasses.replace(fit())


def through_frames(data, grouped, folder):
    def model(**options):
        return lambda: jo.Model(workloads.formula(data), data, **options)

    def mixed(terms="1", **options):
        return lambda: jo.Model(workloads.formula(data) + f" + ({terms} | g)", grouped, **options)

    yield "Model", model, lambda build: build()
    yield from fits("", model(), ("gibbs", "mle", "nuts"))
    yield from fits("", model(link="probit"), ["albert-chib"])
    for option, values in {"link": LINKS, "family": FAMILIES, "thresholds": ["symmetric"]}.items():
        for value in values:
            yield from fits(f", {value}", model(**{option: value}))
    yield from fits(", scale", model(scale="x0"))
    yield from fits(", nonparallel", model(nonparallel="x0"))
    yield from fits(", random intercept", mixed())
    yield from fits(", random slope", mixed("1 + x0"))
    yield "sample_prior", model(), lambda m: m.sample_prior()

    posterior, estimate, mixed_posterior = fitted(model()), fitted(model(), "mle"), fitted(mixed())
    for name in ("summary", "predict_proba", "predict", "loo", "simulate", "residuals", "latent", "influence"):
        yield name, posterior, getattr(jo.Fit, name)
    yield "marginal_likelihood", posterior, jo.Fit.marginal_likelihood
    yield "to_idata, all groups", posterior, lambda fit: fit.to_idata(True, predictive=True, prior=True)
    yield "goodness_of_fit", posterior, jo.Fit.goodness_of_fit
    yield "contrast", posterior, lambda fit: fit.contrast("x0")
    yield "slopes", posterior, lambda fit: fit.slopes("x0")
    yield "contrast, population", posterior, lambda fit: fit.contrast("x0", population=True)
    yield "contrast, pairs", posterior, lambda fit: fit.contrast("x0", [-1, 0, 1], "win_odds", joint=True)
    yield "means", posterior, lambda fit: fit.means("x0", at={"x0": [-1, 1]})
    for name in ("anova", "r2"):
        yield name, posterior, getattr(jo.Fit, name)
        yield f"{name}, by mle", estimate, getattr(jo.Fit, name)
    yield "means, by mle", estimate, lambda fit: fit.means("x0", at={"x0": [-1, 1]})
    yield "pool of 5, and its contrast", estimate, lambda fit: jo.pool([fit] * 5).contrast("x0")
    yield "derive", posterior, lambda fit: fit.derive(_ratio)
    yield "save and load", posterior, lambda fit: (fit.save(folder / "fit.nc"), jo.load(folder / "fit.nc"))
    for name in ("predict", "test_parallel", "drop_terms", "profile", "robust", "score", "cross_validate"):
        yield f"{name}, by mle", estimate, getattr(jo.Fit, name)
    yield "bootstrap(200)", estimate, lambda fit: fit.bootstrap(200)
    for name in ("predict_proba", "random_effects", "icc", "loo"):
        yield f"{name}, mixed", mixed_posterior, getattr(jo.Fit, name)
    yield "contrast, mixed", mixed_posterior, lambda fit: fit.contrast("x0")
    yield "marginal_likelihood, mixed", mixed_posterior, jo.Fit.marginal_likelihood
    yield "loo of groups", mixed_posterior, lambda fit: fit.loo("g")
    visits = grouped.assign(day=grouped.groupby("g").cumcount())
    yield "transitions", lambda: visits, lambda visits: jo.transitions(visits, "y", "g", "day")
    steps = jo.transitions(visits, "y", "g", "day")
    moving = fitted(lambda: jo.Model("y ~ C(previous) + day + x0", steps))
    yield "occupancy", moving, lambda fit: fit.occupancy(steps[steps.day == 1], "day", range(1, 8))
    yield "power", lambda: len(data), lambda n: jo.power([0.1, 0.2, 0.4, 0.3], 1.2, n)
    items = grouped.assign(item=grouped.g % (len(grouped) // 50))
    yield "ratings", lambda: items, lambda items: jo.ratings(items, "y", "item").summary()


def _ratio(params):
    return params["x0"] / params["x1"]


def through_arrays(data, grouped):
    """These import neither ArviZ nor the frame layer."""
    from jaxord import core, gibbs, mle, nuts

    X, key, levels = data[workloads.predictors(data)].to_numpy(), jax.random.key(0), data.y.nunique()
    eta, cuts, y = X[:, 0], np.linspace(-1, 1, levels - 1), data.y.to_numpy()
    params = core.Params(cuts, np.full(X.shape[1], 0.1))

    def problem():
        return core.Problem(X, y, levels)

    def mixed():
        groups = core.Groups(grouped.g.to_numpy(), grouped.g.nunique())
        return core.Problem(grouped[workloads.predictors(data)].to_numpy(), grouped.y.to_numpy(), levels, groups=groups)

    calls = {
        "core.Problem": (problem, lambda _: problem()),
        "core.log_probs": (problem, lambda _: core.log_probs(eta, cuts)),
        "core.sample": (problem, lambda _: core.sample(key, eta, cuts)),
        "core.log_likelihood": (problem, lambda p: core.log_likelihood(p, params)),
        "core.draw_latent": (problem, lambda p: core.draw_latent(key, p, params)),
        "core.marginalize": (problem, lambda _: core.marginalize(eta, cuts, jo.effects.Normal(1.0))),
        "mle.fit": (problem, mle.fit),
        "mle.fit, mixed": (mixed, mle.fit),
        "gibbs.run": (problem, lambda p: gibbs.run(key, gibbs.blocked(p))),
        "gibbs.run, mixed": (mixed, lambda p: gibbs.run(key, gibbs.blocked(p))),
        "nuts.run": (problem, lambda p: nuts.run(key, p)),
    }
    for name, (needs, call) in calls.items():
        yield name, needs, functools.partial(_finished, call)


def _finished(call, argument):
    with jax.enable_x64(True):
        return jax.block_until_ready(call(argument))
