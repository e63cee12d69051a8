import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import DOZEN

import jaxord as jo

LEVELS = [r"$\low", "$5-$10", "_high"]


@pytest.fixture(scope="module")
def fit():
    return jo.Model("y ~ x + g", DOZEN.assign(y=[LEVELS[k - 1] for k in DOZEN.y]), levels=LEVELS).fit()


@pytest.fixture(autouse=True)
def render_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()  # a label read as mathematics would raise here
    plt.close("all")


def test_bars_are_the_observed_shares(fit):
    _, ax = plt.subplots()
    assert jo.plots.observed(fit, "g", ax=ax) is ax
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], np.array([2, 2, 2, 1, 2, 3]) / 6)
    assert len(ax.get_legend().get_texts()) == 3


def test_curves_average_over_the_other_predictors(fit):
    lines = jo.plots.curves(fit, "x").lines
    expected = fit.predict(DOZEN.assign(x=1)).groupby("level", sort=False).mean()
    # The curves use a quarter of the draws.
    errors = np.abs([line.get_ydata()[0] for line in lines] - expected.estimate)
    assert (errors < 4.5 * expected.sd / np.sqrt(500)).all()
    assert [label.get_text() for label in jo.plots.curves(fit, "g").get_xticklabels()] == ["a", "b"]


def test_densities_integrate_to_one(fit):
    slope, dummy = jo.plots.densities(fit).figure.axes
    lines = [*slope.lines, *dummy.lines, jo.plots.difference(fit, "x", "g[T.b]").lines[0]]
    np.testing.assert_allclose([np.trapezoid(line.get_ydata(), line.get_xdata()) for line in lines], [1] * 3, atol=0.01)


@pytest.mark.filterwarnings("ignore:LOO is unreliable")
def test_cpo_plots_each_observation(fit):
    other = jo.Model("y ~ g", fit.frame.data, levels=LEVELS).fit()
    points = jo.plots.cpo({"a$": other, "b$": fit}).collections[0].get_offsets()
    np.testing.assert_allclose(points.T, [other.loo().pointwise.cpo, fit.loo().pointwise.cpo])


def test_predictive_bars_are_the_observed_shares(fit):
    heights = [bar.get_height() for bar in jo.plots.predictive(fit, "g").patches]
    np.testing.assert_allclose(heights, np.array([2, 2, 2, 2, 1, 3]) / 6)


def test_residual_plots_show_the_residuals(fit):
    np.testing.assert_allclose(jo.plots.residual_qq(fit).collections[1].get_offsets()[:, 1], np.sort(fit.residuals()))
    for column in ("x", "g"):
        points = jo.plots.residuals(fit, column).collections[0].get_offsets()
        np.testing.assert_allclose(points[:, 1], fit.residuals("quantile"))


def test_coefficients_by_cutpoint():
    fit = jo.Model("y ~ g", DOZEN, nonparallel=True).fit("mle")
    np.testing.assert_allclose(jo.plots.by_cutpoint(fit).lines[0].get_ydata(), [0, np.log(2)], atol=1e-6)
