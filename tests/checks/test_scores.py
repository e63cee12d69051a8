import jax
import matplotlib.pyplot as plt
import numpy as np
import oracle
import pytest
from samples import reference_data, reference_json
from scipy import special

import jaxord as jo
from jaxord import core

R = reference_json("validate.json")
WINE = jo.datasets.wine()
SCHOOLS = reference_data("apistrat.csv").assign(y=lambda d: 10 * np.searchsorted([10, 15, 20], d.mobility, "right"))
FORMULA = "y ~ meals + stype + `avg.ed`"


@pytest.fixture(scope="module")
def fit():
    return jo.Model(FORMULA, SCHOOLS).fit("mle")


def by_hand(probabilities, codes, step=1):
    means, cumulative = probabilities @ np.arange(probabilities.shape[1]), probabilities.cumsum(1)
    higher = codes[:, None] > codes
    return {
        "log_score": np.log(probabilities[np.arange(len(codes)), codes]).mean(),
        "rps": np.square(cumulative - np.eye(probabilities.shape[1])[codes].cumsum(1)).sum(1).mean(),
        "c_index": np.heaviside(np.round(means[:, None] - means, 10), 0.5)[higher].mean(),
        "accuracy": (probabilities.argmax(1) == codes).mean(),
        "mae": step * np.abs((cumulative >= 0.5).argmax(1) - codes).mean(),
    }


def test_scores_on_new_rows_follow_their_definitions(fit):
    new = SCHOOLS[::3]
    expected = by_hand(fit.predict_proba(new).to_numpy(), new.y.to_numpy() // 10, step=10)
    assert fit.score(new).to_dict() == pytest.approx(expected)
    assert np.isnan(fit.score(new.head(1)).c_index)
    with pytest.raises(jo.InputError, match="'y'"):
        fit.score(new.drop(columns="y"))


def test_counts_and_ties_score_as_their_units_do():
    counted = WINE.groupby(["rating", "temp", "contact"], observed=True).size().reset_index(name="n")
    fit = jo.Model("rating ~ temp + contact", counted, weights="n").fit("mle")
    expected = by_hand(fit.predict_proba(WINE).to_numpy(), WINE.rating.to_numpy(int) - 1)
    assert fit.score().to_dict() == pytest.approx(expected)
    assert fit.score(WINE).to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["schools", pytest.param("soup", marks=pytest.mark.slow)])
def test_discrimination_matches_rms_validate(fit, name):
    if name == "soup":
        fit = jo.Model("SURENESS ~ PRODID + SOUPTYPE + DAY + COLD + GENDER", reference_data("soup.csv")).fit("mle")
    expected = R[name]
    assert fit.score()[["c_index", "log_score"]].tolist() == pytest.approx([expected["c_index"], expected["log_score"]])
    ours = np.mean([fit.cross_validate(seed=seed).estimate["c_index"] for seed in range(5)])
    assert abs(ours - expected["held_out"]) < oracle.Z_LIMIT * expected["held_out_sd"] * np.sqrt(1 / 5 + 1 / 20)


def test_leaving_out_groups_is_refitting_without_them():
    data = SCHOOLS.assign(part=SCHOOLS.dnum % 5)
    table = jo.Model(FORMULA, data).fit("mle").cross_validate(5, "part")
    parts = [jo.Model(FORMULA, data[data.part != k]).fit("mle").score(data[data.part == k]) for k in range(5)]
    sizes, rps = data.part.value_counts().sort_index().to_numpy(), np.array([part.rps for part in parts])
    expected = np.average(parts, 0, sizes)
    np.testing.assert_allclose(table.estimate.drop("c_index"), np.delete(expected, 2), rtol=1e-6)
    assert table.sd["rps"] == pytest.approx(np.sqrt(5 / 4 * np.sum((sizes / 200 * (rps - expected[1])) ** 2)), rel=1e-4)


def test_a_level_that_only_one_fold_has_gets_half_a_unit():
    data = SCHOOLS.assign(y=SCHOOLS.y.mask(SCHOOLS.index == 0, 5))
    fit = jo.Model(FORMULA, data, levels=[0, 5, 10, 20, 30]).fit("mle")
    assert np.isfinite(fit.cross_validate()).all(axis=None)
    made = fit._held_out(10, None, "average", 0).forecasts
    assert made.probabilities[made.code == 1, 1] == pytest.approx(0.5 / 180.5, rel=1e-3)


@pytest.mark.slow
def test_a_samplers_folds_agree_with_its_loo():
    fit = jo.Model("rating ~ temp + contact", WINE).fit()
    table, loo = fit.cross_validate(72), fit.loo()
    # Each row's log score has a Monte Carlo error of under 0.02, in both.
    assert table.estimate["log_score"] == pytest.approx(loo.elpd / 72, abs=oracle.Z_LIMIT * 0.02 / np.sqrt(36))


def test_the_calibration_plot_has_each_bins_prediction_and_share(fit):
    above, seen = fit.predict_proba().iloc[:, 1:].sum(axis=1), SCHOOLS.y > 0
    upper = above > above.median()
    points = jo.plots.calibration(fit, SCHOOLS, bins=2).lines[1].get_xydata()
    np.testing.assert_allclose(points, [[above[half].mean(), seen[half].mean()] for half in (~upper, upper)])
    assert len(jo.plots.calibration(fit).figure.axes) == 3
    plt.close("all")


def test_bad_folds_are_named(fit):
    with pytest.raises(jo.InputError, match="from 2 to 3"):
        fit.cross_validate(10, "stype")
    with pytest.raises(jo.FitError, match="Without fold"):
        jo.Model(
            FORMULA,
            SCHOOLS.assign(stype=SCHOOLS.stype.mask(SCHOOLS.index == 13, "X"), y=lambda d: d.y.mask(d.index == 13, 10)),
        ).fit("mle").cross_validate()


def test_ordered_thresholds_and_their_start(x64):
    thresholds = np.array([[-3, -3 + 1e-9, 800.0], [0, 1, 2]])
    np.testing.assert_allclose(core.ordered(core.unordered(thresholds)), thresholds, rtol=1e-14)
    start = core.ordered(jax.jit(lambda shares: core.unordered(shares=shares))(np.array([1, 2, 1])))
    np.testing.assert_allclose(start, special.logit([0.25, 0.75]))
    with pytest.raises(jo.InputError, match="must increase"):
        core.unordered([1, 0])
    assert all(status.remedy.endswith(".") for status in core.Status)
