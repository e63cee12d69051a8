import matplotlib.pyplot as plt
import numpy as np
import oracle
import pandas as pd
import pytest
from samples import DOZEN
from scipy import special

import jaxord as jo
from jaxord.fitting.runs import Sampled
from jaxord.uncertainty.propagation import Draws

WINE = jo.datasets.wine()
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(150)


@pytest.fixture(scope="module")
def wine():
    return jo.Model("rating ~ temp + contact + (1 | judge)", WINE).fit("mle")


def known(formula, data, values, **options):
    """A fit whose draws are given, so that a result can be checked by hand."""
    model = jo.Model(formula, data, **options)
    return jo.Fit(model.frame, Draws(np.array([values], float)), Sampled("gibbs", {}))


def wine_probs(flat, warm, contact):
    """Level probabilities for a new judge, by many Gauss-Hermite nodes."""
    t = flat[:4, None] - flat[4] * warm - flat[5] * contact - flat[6] * NODES
    return oracle.level_probs(t, "cumulative", "logit") @ WEIGHTS / WEIGHTS.sum()


def test_the_wine_odds_ratios(wine):
    table = wine.contrast("temp")
    np.testing.assert_allclose(table.estimate, [15.5, 9.5, 10.5, 14.4], atol=0.05)
    np.testing.assert_allclose(table.conditional, 21.4, atol=0.05)
    np.testing.assert_allclose(table.conditional_lower, np.exp(wine.summary().lower["temp[T.warm]"]))
    assert (table.error < 1e-8).all()
    assert set(table.estimand) == {"odds ratio above, warm vs cold, marginal"}
    np.testing.assert_allclose(wine.contrast("temp", direction="below").upper, 1 / table.lower)
    np.testing.assert_allclose(jo.plots.odds_ratios(table).lines[0].get_ydata(), table.estimate)
    plt.close("all")


@pytest.mark.parametrize(
    ("measure", "by_hand"),
    [
        ("risk_difference", lambda a, b: np.cumsum(a - b)[:-1]),
        ("risk_ratio", lambda a, b: (1 - b.cumsum())[:-1] / (1 - a.cumsum())[:-1]),
        ("probability_difference", lambda a, b: b - a),
        ("win_probability", lambda a, b: np.array([np.triu(np.outer(a, b), 1).sum() + a @ b / 2])),
        ("mean_difference", lambda a, b: np.array([(b - a) @ np.arange(5)])),
    ],
)
def test_each_measure_and_its_delta_method_error(wine, measure, by_hand):
    def value(flat):
        return by_hand(*((wine_probs(flat, warm, 0) + wine_probs(flat, warm, 1)) / 2 for warm in (0, 1)))

    flat = wine.summary().estimate.to_numpy()
    jacobian = np.array([(value(flat + step) - value(flat - step)) / 2e-5 for step in 1e-5 * np.eye(7)]).T
    table = wine.contrast("temp", measure=measure)
    np.testing.assert_allclose(table.estimate, value(flat), rtol=1e-8)
    np.testing.assert_allclose(table.sd, np.sqrt(np.diag(jacobian @ wine.cov.to_numpy() @ jacobian.T)), rtol=1e-6)


def test_at_by_and_the_choices_of_effects(wine):
    by = wine.contrast("temp", by="contact")
    np.testing.assert_allclose(by.loc["yes"].estimate, wine.contrast("temp", at={"contact": "yes"}).estimate)
    np.testing.assert_allclose(wine.contrast("temp", effects="zero", by="contact").estimate, by.conditional)
    flat = wine.summary().estimate.to_numpy()
    same = wine.contrast("temp", effects=jo.effects.Normal(flat[6]))
    np.testing.assert_allclose(same.estimate, wine.contrast("temp").estimate)

    new = pd.DataFrame({"temp": ["warm"], "contact": "no", "judge": "j7"})
    np.testing.assert_allclose(wine.predict_proba(new.drop(columns="judge")).iloc[0], wine_probs(flat, 1, 0))
    own = wine.random_effects().estimate["judge", "j7", "Intercept"]
    assert wine.predict(new, "latent", "fitted").estimate.item() == pytest.approx(flat[4] + own)
    with pytest.raises(jo.InputError, match="not seen the judge 'j10'"):
        wine.predict(new.assign(judge="j10"), effects="fitted")


def test_a_fitted_row_has_the_error_of_its_groups_effect(wine):
    row = wine.predict({"temp": "cold", "contact": "no", "judge": "j7"}, "latent", "fitted")
    assert row.sd.item() == pytest.approx(wine.random_effects().sd["judge", "j7", "Intercept"])


@pytest.mark.parametrize(("sd", "above"), [(2, 0.6477264), (10, 0.5391963)])
def test_marginal_is_not_conditional(sd, above):
    fit = known("y ~ x + (1 | g)", DOZEN.assign(y=DOZEN.y > 1), [[0, 1, sd]])
    assert fit.predict_proba({"x": 1}).iloc[0, 1] == pytest.approx(above)
    table = fit.contrast("x", (0, 1))
    assert [table.estimate.item(), table.conditional.item()] == pytest.approx([above / (1 - above), np.e])


def test_probabilities_are_averaged_with_weights_before_odds_are_formed_draw_by_draw():
    data = pd.DataFrame({"y": [1, 2, 3, 1], "t": [0, 1, 0, 1], "z": [0, 0, 0, 1], "n": [1, 1, 1, 3]})
    table = known("y ~ t + z", data, [[-1, 2, 1, 3], [-1, 2, 0, 3]], weights="n").contrast("t")
    np.testing.assert_allclose(table.estimate, np.sqrt([2.493327, 1.828492]), rtol=1e-6)  # midway to the other draw's 1


def test_random_slopes_widen_the_effect_row_by_row_and_far_out():
    data = pd.concat([DOZEN] * 2).assign(g=list("abc") * 8)
    fit = known("y ~ x + (1 + x | g)", data, [[-1, 1, 0.5, 1.2, 0.4, -0.3]], link="probit")
    x = np.array([-2.0, 3.0])
    total = np.sqrt(1 + 1.2**2 + 0.16 * x**2 - 2 * 0.3 * 1.2 * 0.4 * x)
    np.testing.assert_allclose(fit.predict_proba({"x": x})[1], special.ndtr((-1 - 0.5 * x) / total))
    far = known("y ~ x + (1 | g)", data, [[-1, 1, 1, 7]]).predict_proba({"x": 199})
    assert far[1].item() == pytest.approx(np.exp(-200 + 24.5), rel=1e-6, abs=0)


def test_slopes_and_one_unit_more_go_through_transforms():
    fit = jo.Model("y ~ np.log(x)", DOZEN).fit("mle")
    cuts, slope, x = fit.params.thresholds, fit.params.coef[0], DOZEN.x.to_numpy()
    density = (oracle.NOISE["logit"].pdf(cuts[:, None] - slope * np.log(x)) * slope / x).mean(1)
    np.testing.assert_allclose(fit.slopes("x").estimate, -np.diff([0, *density, 0]), atol=1e-6)
    assert fit.contrast("x").conditional.iloc[0] == pytest.approx(np.exp(slope * np.log1p(1 / x).mean()))


def test_each_level_is_set_against_the_reference():
    fit = jo.Model("y ~ k", DOZEN.assign(k=list("uvw") * 4)).fit("mle")
    table = fit.contrast("k")
    assert list(table.index.unique("comparison")) == ["v vs u", "w vs u"]
    np.testing.assert_allclose(table.estimate, np.exp(fit.params.coef).repeat(2))


@pytest.mark.filterwarnings("ignore:.* bootstrap refits failed")
@pytest.mark.slow
def test_the_cluster_bootstrap_refits_whole_groups(wine):
    copies = pd.Series([2, 1, 1, 3, 1, 1, 1, 4, 1], WINE.judge.unique())
    drawn = pd.concat(WINE[WINE.judge == j].assign(judge=f"{j}.{c}") for j, n in copies.items() for c in range(n))
    by_hand = jo.Model(wine.frame.spec.formula, drawn).fit("mle").params.flatten()

    class Rigged:
        def gamma(self, concentration, size):
            return np.broadcast_to(copies, size)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np.random, "default_rng", lambda seed: Rigged())
        rigged = wine.bootstrap(2)
    np.testing.assert_allclose(rigged.summary().lower, by_hand, rtol=1e-6)

    result = wine.bootstrap(400, seed=1)
    assert "400 refits reweighting judge, of which 0 failed" in str(result)
    table = wine.contrast("temp", intervals=result)
    np.testing.assert_allclose(table.estimate, wine.contrast("temp").estimate)
    assert table.conditional_upper.iloc[0] == pytest.approx(np.exp(result.summary().upper["temp[T.warm]"]), rel=0.01)


@pytest.mark.parametrize("method", ["resample", "simulate"])
@pytest.mark.slow
def test_bootstrap_errors_match_the_information_on_large_data(method):
    fit = jo.Model("y ~ x", DOZEN.assign(n=50), weights="n").fit("mle")
    result = fit.bootstrap(1000, method=method)
    assert result.failed == 0
    if method == "resample":  # the model is not true for these rows, so the sandwich applies
        flat = fit.params.flatten()

        def log_probs(flat):
            t = flat[:2, None] - flat[2] * DOZEN.x.to_numpy()
            return np.log(np.choose(DOZEN.y - 1, oracle.level_probs(t, "cumulative", "logit")))

        scores = np.array([(log_probs(flat + step) - log_probs(flat - step)) / 2e-6 for step in 1e-6 * np.eye(3)])
        exact = np.sqrt(np.diag(fit.cov.to_numpy() @ (50 * scores @ scores.T) @ fit.cov.to_numpy()))
        np.testing.assert_allclose(result.summary().sd, exact, rtol=oracle.Z_LIMIT / np.sqrt(2000))
    else:  # and here the expected information, which is the observed one of the expected counts
        expected = (50 * fit.predict_proba()).set_axis(list("abc"), axis=1).join(DOZEN.x)
        exact = jo.Model("counts(a, b, c) ~ x", expected, weights=jo.Counts()).fit("mle").summary().sd
        np.testing.assert_allclose(result.summary().sd, exact, rtol=oracle.Z_LIMIT / np.sqrt(2000))


@pytest.mark.parametrize("method", ["resample", "simulate"])
@pytest.mark.slow
def test_rare_levels_fail_no_refit(method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    fit = jo.Model("y ~ x", {"x": x, "y": pd.qcut(x + rng.logistic(size=60), 30, labels=False)}).fit("mle")
    result = fit.bootstrap(100, method=method)
    assert result.failed == 0
    assert np.isfinite(fit.contrast("x", intervals=result)[["lower", "upper"]]).all(axis=None)


def test_many_failed_refits_are_a_warning():
    nearly_separated = DOZEN.assign(y=[1, 1, 1, 2, 1, 2, 2, 2, 3, 3, 3, 3])
    with pytest.warns(jo.FitWarning, match="of 200 bootstrap refits failed"):
        jo.Model("y ~ x", nearly_separated).fit("mle").bootstrap(200, method="simulate")


def test_a_wrong_request_is_named(wine):
    for call, message in [
        (lambda: wine.contrast("bottle"), "not among the model's predictors"),
        (lambda: wine.contrast("temp", ["cold", "hot"]), "'hot'"),
        (lambda: wine.contrast("temp", at={"temp": "cold"}), "at names 'temp'"),
        (lambda: wine.contrast("temp", effects="random"), "effects"),
        (lambda: wine.slopes("temp"), "not continuous"),
        (lambda: wine.bootstrap(unit="bottle"), "lie within"),
    ]:
        with pytest.raises(jo.InputError, match=message):
            call()
