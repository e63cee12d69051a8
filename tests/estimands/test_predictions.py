import arviz_stats
import jax.numpy as jnp
import numpy as np
import oracle
import pandas as pd
import pytest
from samples import BASE_ERRORS, BASE_ESTIMATES, DOZEN
from scipy import special, stats

import jaxord as jo

NEW = pd.DataFrame({"x": [6, 2.5, 6]}, index=["p", "q", "r"])


@pytest.fixture(scope="module")
def best():
    return jo.Model("y ~ x", DOZEN).fit("mle")


@pytest.fixture(scope="module")
def posterior():
    return jo.Model("y ~ x", DOZEN).fit()


def test_one_new_row_and_far_extrapolation(best):
    np.testing.assert_allclose(best.predict_proba({"x": 6}), [[0.2827077, 0.4207756, 0.2965167]], rtol=1e-6)
    np.testing.assert_allclose(best.predict_proba({"x": [-100, 100]})[2], [6.5886e-26, 4.7554e-23], rtol=1e-4)
    far = best.predict({"x": [-1e4, -100, 100, 1e4]})
    assert ((far.lower >= 0) & (far.lower <= far.estimate) & (far.estimate <= far.upper) & (far.upper <= 1)).all()


@pytest.mark.parametrize("kind", ["probability", "cumulative", "odds", "mean", "latent"])
def test_a_posterior_prediction_summarises_the_draws(posterior, kind):
    eta = np.outer(NEW.x, posterior.draws.x)
    t = posterior.draws.to_numpy().T[:2, None] - eta
    probs = oracle.level_probs(t, "cumulative", "logit")
    by_kind = {"probability": probs, "cumulative": special.expit(t), "odds": np.exp(t), "latent": eta[None]}
    values = by_kind.get(kind, np.tensordot([[1, 2, 3]], probs, 1)).swapaxes(0, 1).reshape(-1, eta.shape[1])
    center = np.exp(np.median(np.log(values), 1)) if kind == "odds" else values.mean(1)
    expected = [center, values.std(1, ddof=1), *np.quantile(values, [0.1, 0.9], axis=1)]
    table = posterior.predict(NEW, kind, prob=0.8)
    np.testing.assert_allclose(table.T, expected, rtol=1e-8)
    assert list(table.index.get_level_values("row").unique()) == list(NEW.index)


def test_predict_proba_is_the_estimate_of_predict(posterior):
    np.testing.assert_allclose(posterior.predict_proba(), posterior.predict().estimate.unstack())


def test_the_delta_method_keeps_intervals_in_range(best):
    direction = np.array([1, 0, -6])
    t, error = direction @ BASE_ESTIMATES, np.sqrt(direction @ best.cov @ direction)
    ends = t + np.array([-1.959964, 1.959964]) * error
    first = [best.predict(NEW, kind).loc[("p", "1|2")] for kind in ("cumulative", "odds")]
    np.testing.assert_allclose(first[0][["lower", "upper"]], special.expit(ends), rtol=1e-5)
    np.testing.assert_allclose(first[1], [np.exp(t), np.exp(t) * error, *np.exp(ends)], rtol=1e-5)
    means = best.predict({"x": [-5, 20]}, "mean")
    assert 1 < means.lower.min() < means.upper.max() < 3


def test_derive(best, posterior):
    ratio = best.derive(lambda p: jnp.exp(p["x"]), scale="log").iloc[0]
    slope, error = BASE_ESTIMATES[2], BASE_ERRORS[2]
    expected = np.exp(slope) * np.array([1, error, np.exp(-1.959964 * error), np.exp(1.959964 * error)])
    np.testing.assert_allclose(ratio, expected, rtol=1e-6)

    table = posterior.derive(lambda p: {"positive": p.coef[0] > 0.5, "cuts": p.thresholds})
    assert list(table.index) == ["positive", "cuts[0]", "cuts[1]"]
    np.testing.assert_allclose(table.estimate, [(posterior.draws.x > 0.5).mean(), *posterior.draws.mean()[:2]])
    with pytest.raises(jo.InputError, match="smooth"):
        best.derive(lambda p: p["x"] > 0)
    with pytest.raises(jo.InputError, match="no parameter 'z'"):
        best.derive(lambda p: p["z"])


def test_crossing_curves_give_nan_and_a_warning_that_names_the_rows():
    fit = jo.Model("y ~ x", DOZEN, nonparallel=True).fit("mle")
    with pytest.warns(jo.FitWarning, match="cross in row 1,"):
        table = fit.predict_proba({"x": [85.7, 85.8]})
    assert table.isna().all(axis=1).tolist() == [False, True]


def test_latent_values_follow_the_truncated_normal():
    fit = jo.Model("y ~ x", DOZEN, link="probit").fit("mle")
    ends, eta = np.array([-np.inf, *fit.params.thresholds, np.inf]), DOZEN.x * fit.params.coef[0]
    exact = stats.truncnorm(ends[DOZEN.y - 1] - eta, ends[DOZEN.y] - eta, loc=eta)
    raw = fit.latent(raw=True)
    assert stats.kstest(exact.cdf(raw).ravel(), "uniform").pvalue > 1e-4
    assert (np.abs(fit.latent().estimate - exact.mean()) < oracle.Z_LIMIT * exact.std() / len(raw) ** 0.5).all()


def test_sequential_latent_values_clear_exactly_the_stages_that_were_passed():
    fit = jo.Model("y ~ x", DOZEN, family="sequential", nonparallel=True).fit()
    raw = fit.latent(raw=True)
    assert raw.shape == (4000, 12 + (DOZEN.y > 1).sum())
    for (row, cutpoint), values in raw.items():
        assert ((values > fit.draws[f"threshold[{cutpoint}]"]) == (DOZEN.y[row] > int(cutpoint[0]))).all()


def test_draws_and_idata(posterior, best):
    assert posterior.draws.index.names == ["chain", "draw"]
    assert list(posterior.summary()) == ["estimate", "sd", "lower", "upper", "ess_bulk", "ess_tail", "r_hat"]
    idata = posterior.idata
    np.testing.assert_array_equal(idata.posterior.coef.sel(term="x"), oracle.chains_of(posterior, "x"))
    assert arviz_stats.ess(idata).thresholds.sel(cutpoint="2|3") == pytest.approx(posterior.summary().ess_bulk.iloc[1])
    with pytest.raises(jo.InputError, match="needs posterior draws"):
        best.loo()
    with pytest.raises(jo.InputError, match="by mle"):
        _ = posterior.aic
