import numpy as np
import pandas as pd
import pytest
from samples import reference_data

import jaxord as jo
from jaxord.fitting.runs import Sampled
from jaxord.uncertainty.propagation import Draws

SCHOOLS = reference_data("apistrat.csv").assign(y=lambda d: np.searchsorted([10, 15, 20], d.mobility, "right"))
# The knots, and the centre of `scale`, differ between the copies.
FORMULA = "y ~ ns(meals, 3) + stype + scale(`avg.ed`)"
CALLS = {
    "predict": lambda fit, **options: fit.predict(**options),
    "latent": lambda fit, **options: fit.predict(SCHOOLS.head(2), "latent", **options),
    "means": lambda fit, **options: fit.means("meals", "mean", at={"meals": [10, 90]}, **options),
    "contrast": lambda fit, **options: fit.contrast("stype", "pairwise", "risk_difference", **options),
    "slopes": lambda fit, **options: fit.slopes("meals", **options),
    "derive": lambda fit, **options: fit.derive(lambda p: p["stype[T.H]"] ** 2, **options),
}


@pytest.fixture(scope="module")
def fits():
    generator = np.random.default_rng(0)
    copies = (
        SCHOOLS.assign(meals=SCHOOLS.meals.where(SCHOOLS.index % 3 > 0, generator.uniform(0, 100, 200))) for _ in "abc"
    )
    return [jo.Model(FORMULA, data).fit("mle") for data in copies]


@pytest.fixture(scope="module")
def posteriors(fits):
    generator = np.random.default_rng(1)
    draws = (generator.multivariate_normal(fit.summary().estimate, fit.cov, (2, 200)) for fit in fits)
    return [jo.Fit(fit.frame, Draws(flat), Sampled("gibbs", {})) for fit, flat in zip(fits, draws, strict=True)]


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_each_estimand_is_pooled_from_the_fits_own_answers(fits, posteriors, call):
    estimates, errors = np.array([call(fit)[["estimate", "sd"]] for fit in fits]).T
    table = call(jo.pool(fits))
    np.testing.assert_allclose(table.estimate, estimates.mean(1))
    np.testing.assert_allclose(table.sd**2, (errors**2).mean(1) + 4 / 3 * estimates.var(1, ddof=1))

    stacked = pd.concat([call(fit, draws=True) for fit in posteriors])
    draws = call(jo.pool(posteriors), draws=True)
    np.testing.assert_allclose(draws, stacked)
    assert draws.index[-1] == (5, 199)


def test_ratios_are_pooled_as_logarithms_and_probabilities_add_up(fits):
    pooled = jo.pool(fits)
    expected = np.exp(pooled.summary().loc["stype[T.H]", ["estimate", "lower", "upper"]].astype(float))
    np.testing.assert_allclose(pooled.odds_ratios().loc["stype[T.H]", expected.index].astype(float), expected)
    np.testing.assert_allclose(pooled.predict_proba().to_numpy().ravel(), pooled.predict().estimate)
    np.testing.assert_allclose(np.sqrt(np.diag(pooled.cov)), pooled.summary().sd)
    assert "3 imputed data sets, by Rubin's rules" in repr(pooled)


def test_copies_of_one_fit_pool_to_that_fit(fits, posteriors):
    pooled = jo.pool([fits[0]] * 4)
    np.testing.assert_allclose(pooled.anova()[["statistic", "df", "p"]], fits[0].anova(), rtol=1e-6)
    pd.testing.assert_frame_equal(pooled.predict(kind="quantile"), fits[0].predict(kind="quantile"))
    steps = (each.contrast("stype", measure="quantile_difference") for each in (pooled, fits[0]))
    np.testing.assert_allclose(*(table[["estimate", "p"]] for table in steps))
    own, stacked = posteriors[0].summary(), jo.pool([posteriors[0]] * 2).summary()
    np.testing.assert_allclose(stacked[["r_hat", "ess_bulk"]], own[["r_hat", "ess_bulk"]] * [1, 2])


@pytest.mark.parametrize("name", ["residuals", "simulate", "drop_terms", "robust", "bootstrap", "goodness_of_fit"])
def test_what_needs_one_data_set_is_refused(fits, name):
    with pytest.raises(jo.InputError, match="one of the fits that were pooled"):
        getattr(jo.pool(fits), name)()


def test_pooled_fits_have_no_likelihood_to_compare(fits, posteriors):
    pooled = jo.pool(fits)
    for call in (lambda: pooled.aic, lambda: jo.lr_test(fits[0], pooled), jo.pool(posteriors).loo):
        with pytest.raises(jo.InputError, match="pooled"):
            call()


def test_a_pooled_fit_is_saved_whole(fits, posteriors, tmp_path):
    for pooled in (jo.pool(fits), jo.pool(posteriors)):
        pooled.save(tmp_path / "pooled.nc")
        loaded = jo.load(tmp_path / "pooled.nc")
        pd.testing.assert_frame_equal(loaded.summary(), pooled.summary())
        pd.testing.assert_frame_equal(CALLS["means"](loaded), CALLS["means"](pooled))


def test_unlike_fits_are_refused(fits, posteriors):
    for others, message in {
        (): "two or more",
        (posteriors[0],): "method",
        (jo.pool(fits),): "pooled already",
        (jo.Model(FORMULA, SCHOOLS[1:]).fit("mle"),): "number of rows",
    }.items():
        with pytest.raises(jo.InputError, match=message):
            jo.pool([fits[0], *others])
