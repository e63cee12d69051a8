"""The kernels in BlackJAX's loop and beside a caller's own steps; the NumPyro models and distributions."""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import oracle
import pytest
from samples import DOZEN
from scipy import stats

import jaxord as jo
from jaxord import core, gibbs, nuts
from jaxord.gibbs import steps

X, Y = DOZEN[["x"]].to_numpy(float), DOZEN.y.to_numpy() - 1
KEY = jax.random.key(0)
PRIORS = {"coef": jo.priors.Normal(0, 0.5), "thresholds": jo.priors.Normal(0, 3)}


@pytest.fixture(scope="module")
def exact_slope():
    def log_density(u):
        cuts = np.array([u[1], u[1] + np.exp(u[2])]) + 6 * u[0]
        rows = sum(
            np.log(oracle.level_probs(cuts - x * u[0], "cumulative", "probit")[y]) for x, y in zip(X, Y, strict=True)
        )
        return rows + u[2] + stats.norm.logpdf(u[0], 0, 0.5) + stats.norm.logpdf(cuts, 0, 3).sum(0)

    points, mass = oracle.grid_posterior(log_density, 3, 51)
    return points[0] @ mass


@pytest.mark.parametrize("build", [gibbs.blocked, gibbs.albert_chib])
def test_a_kernel_runs_in_blackjaxs_loop(build, exact_slope, x64):
    kernel, start = (
        build(core.Problem(X, Y, 3, link="probit", priors=PRIORS)),
        core.Params(np.array([1.0, 2]), np.array([0.3])),
    )
    np.testing.assert_allclose(kernel.init(start).params.flatten(), start.flatten())
    _, (states, _) = blackjax.util.run_inference_algorithm(KEY, kernel, 10_000, initial_position=start)
    oracle.assert_mean(states.params.coef[None, 200:, 0], exact_slope)


@pytest.mark.parametrize("build", [gibbs.blocked, pytest.param(gibbs.albert_chib, marks=pytest.mark.slow)])
def test_a_run_goes_on_from_a_warm_up_and_from_its_own_end(build, exact_slope, x64):
    kernel, states, _ = gibbs.adapt(KEY, build(core.Problem(X, Y, 3, link="probit", priors=PRIORS)), chains=2)
    first, info = gibbs.run(jax.random.key(1), kernel, 1000, start=states)
    np.testing.assert_allclose(info.states.params.flatten(), first.flatten()[:, -1])
    second, _ = gibbs.run(jax.random.key(2), kernel, 4000, start=info.states)
    oracle.assert_mean(np.concatenate([first.coef, second.coef], 1)[..., 0], exact_slope)
    with pytest.raises(jo.InputError, match="states of all the chains"):
        gibbs.run(KEY, kernel, start=kernel.init(KEY))


@pytest.mark.slow
@pytest.mark.parametrize("traced", [False, True])
def test_a_tuned_kernel_takes_its_own_steps(traced, exact_slope, x64):
    def warm_up(key):
        return gibbs.adapt(key, gibbs.blocked(core.Problem(X, Y, 3, link="probit", priors=PRIORS)))[:2]

    kernel, states = (jax.jit(warm_up) if traced else warm_up)(KEY)
    start = jax.tree.map(lambda a: a[0], states)
    _, (states, info) = blackjax.util.run_inference_algorithm(KEY, kernel, 5000, initial_state=start)
    oracle.assert_mean(states.params.coef[None, :, 0], exact_slope)
    assert (info.steps == np.ceil(kernel.steps).sum()).all()


@pytest.mark.slow
@pytest.mark.parametrize("groups", [9, 36])
def test_a_mixed_model_goes_on_to_the_posterior_of_a_plain_run(groups, x64):
    wine = jo.datasets.wine().assign(g=np.arange(72) * groups // 72)
    kernel = gibbs.blocked(jo.Model("rating ~ temp + (1 | g)", wine).problem)
    tuned, states, _ = gibbs.adapt(KEY, kernel)
    first, info = gibbs.run(KEY, tuned, 2000, start=states)
    plain = gibbs.run(jax.random.key(1), kernel, 2000)[0]
    assert info.states.params.effects[0].shape == (4, groups, 1)
    for j in range(6):
        oracle.assert_mean(first.flatten()[..., j] - plain.flatten()[..., j], 0)


@pytest.mark.slow
@pytest.mark.parametrize("library", [[steps.collapsed], [steps.collapsed_thresholds, steps.latent, steps.coefficients]])
def test_a_tuned_sweep_imputes_a_missing_predictor(library, x64):
    """The first row's x is 1 or 12, with equal prior chances."""

    def log_density(u):
        cuts = np.array([u[1], u[1] + np.exp(u[2])]) + 6 * u[0]
        first, *others = (
            sum(oracle.level_probs(cuts - x * u[0], "cumulative", "probit")[y] for x in values)
            for values, y in zip([[1, 12], *X[1:]], Y, strict=True)
        )
        prior = stats.norm.logpdf(u[0], 0, 0.5) + stats.norm.logpdf(cuts, 0, 3).sum(0)
        return np.log([first, *others]).sum(0) + u[2] + prior

    def impute(key, sweep, state):
        options = jnp.array([1.0, 12.0])
        logs = jax.vmap(lambda x: core.log_likelihood(sweep.problem_at(x), state.params))(options)
        return state._replace(own=options[jax.random.categorical(key, logs)], latent=None), None

    problem = core.Problem(X, Y, 3, link="probit", priors=PRIORS)
    untuned = gibbs.sweep(problem, [*library, impute], 12.0, predictors=lambda x: jnp.asarray(X).at[0, 0].set(x))
    kernel, states, _ = gibbs.adapt(KEY, untuned)
    params, info = gibbs.run(KEY, kernel, 5000, start=states)
    points, mass = oracle.grid_posterior(log_density, 3, 51)
    oracle.assert_mean(params.coef[..., 0], points[0] @ mass)
    assert info["states"].own.shape == (4,)
    assert kernel.kernel.step_size != untuned.kernel.step_size
    assert 0.7 < info[library[0].__name__].acceptance.mean() < 0.99


@pytest.mark.slow
def test_a_callers_own_model_supplies_the_linear_predictor(exact_slope, x64):
    def own_slope(key, sweep, state):
        """The conjugate regression of the latent values on x, under Normal(0, 0.5)."""
        precision = X[:, 0] @ X[:, 0] + 4
        slope = X[:, 0] @ state.latent[:, 0] / precision + jax.random.normal(key) / np.sqrt(precision)
        return state._replace(own=slope), None

    problem = core.Problem(X[:, :0], Y, 3, link="probit", priors={"thresholds": PRIORS["thresholds"]})
    kernel = gibbs.sweep(problem, [steps.collapsed, steps.latent, own_slope], 0.3, offset=lambda slope: slope * X[:, 0])
    info = gibbs.run(KEY, kernel, 5000)[1]
    oracle.assert_mean(info["own"], exact_slope)
    assert info["collapsed"].acceptance.mean() > 0.7


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ([steps.coefficients], "needs fresh latent values"),
        ([steps.latent, steps.collapsed, steps.thresholds], "needs fresh latent values"),
        ([steps.effects], "needs a problem with groups"),
        ([lambda key, sweep, state: state], r"must return \(state, info\)"),
    ],
)
def test_a_sweep_that_would_be_wrong_is_refused(chosen, message, x64):
    kernel = gibbs.sweep(core.Problem(X, Y, 3, link="probit", priors=PRIORS), chosen)
    with pytest.raises(jo.InputError, match=message):
        kernel.step(KEY, kernel.init(KEY))


@pytest.mark.slow
def test_the_numpyro_model_runs_in_numpyros_own_mcmc(exact_slope, x64):
    model = nuts.model(core.Problem(X, Y, 3, link="probit", priors=PRIORS))
    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=300, num_samples=4000, progress_bar=False)
    mcmc.run(KEY)
    oracle.assert_mean(mcmc.get_samples(group_by_chain=True)["coef"][..., 0], exact_slope)


@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_the_ordinal_distribution(family, x64):
    eta, cuts = np.array([-20.0, 0.5]), np.array([[[-1.0, 1.0]], [[0.0, 0.2]], [[0.0, 3.0]]])
    probs = oracle.level_probs((np.moveaxis(cuts, -1, 0) - eta) / 2, family, "probit")

    @jax.jit
    def measures(law):
        support = law.log_prob(law.enumerate_support(expand=False))
        return (
            jnp.exp(support),
            law.mean,
            law.variance,
            law.entropy(),
            law.cdf(1),
            law.icdf(0.6),
            law.sample(KEY, (4000,)),
        )

    *found, draws = measures(nuts.Ordinal(eta, cuts, family, "probit", 2.0))
    mean = probs[1] + 2 * probs[2]
    expected = [
        probs,
        mean,
        probs[1] + 4 * probs[2] - mean**2,
        stats.entropy(probs),
        1 - probs[2],
        (probs.cumsum(0) < 0.6).sum(0),
    ]
    for mine, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-9, atol=1e-14)
    assert (np.abs(draws.mean(0) - mean) <= oracle.Z_LIMIT * np.sqrt(expected[2] / 4000) + 1e-9).all()


@pytest.mark.parametrize(
    ("family", "link"), [("cumulative", "cloglog"), ("sequential", "cauchit"), ("adjacent", "probit")]
)
@pytest.mark.slow
def test_the_threshold_prior_is_a_dirichlet_on_the_shares(family, link, x64):
    alpha = np.array([2.0, 0.7, 3.0])
    law = nuts.OrderedThresholds(alpha, family, link, anchor=1.0, scale=2.0)
    draws = np.asarray(jax.jit(lambda law: law.sample(KEY, (4000,)))(law))
    assert law.support(draws).all()

    def shares(thresholds):
        return oracle.level_probs((thresholds.T - 1) / 2, family, link)

    for values, own in zip(shares(draws), alpha, strict=True):
        assert stats.kstest(values, stats.beta(own, alpha.sum() - own).cdf).pvalue > 1e-4
    point = np.array([0.2, 1.5])
    jacobian = (shares(point + 1e-6 * np.eye(2)) - shares(point - 1e-6 * np.eye(2)))[:2] / 2e-6
    expected = stats.dirichlet.logpdf(shares(point), alpha) + np.linalg.slogdet(jacobian)[1]
    assert jax.jit(law.log_prob)(point) == pytest.approx(expected, abs=1e-7)
