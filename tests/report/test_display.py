"""Output for people: in a terminal, in a notebook, and through ArviZ."""

import html
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import BASE_ERRORS, BASE_ESTIMATES, DOZEN

import jaxord as jo

LEVELS = ["<script>", "$5-$10", "a&b"]
DATA = DOZEN.assign(y=np.array(LEVELS)[DOZEN.y - 1], g=["<i>", "<img src=x>"] * 6).rename(columns={"x": "<b>x"})


@pytest.fixture(scope="module")
def model():
    return jo.Model("y ~ `<b>x` + g", DATA, levels=LEVELS)


def test_a_fit_reads_as_a_table():
    lines = [line.split() for line in str(jo.Model("y ~ x", DOZEN).fit("mle")).splitlines()]
    assert ["levels", "1", "<", "2", "<", "3"] in lines
    assert lines[-1] == ["x", "0.554", "0.241", "0.0818", "1.026", "2.30", "0.0215"]


def test_labels_stay_text_in_html(model):
    fit = model.fit("mle")
    for result, label in [(model, "<img src=x>"), (fit, "<script>|$5-$10"), (fit.goodness_of_fit(), "<b>x")]:
        page = result._repr_html_()
        assert set(re.findall(r"<(\w+)", page)) <= {"div", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
        assert html.escape(label) in page
        assert "tex2jax_ignore" in page


def test_odds_ratios():
    row = jo.Model("y ~ x", DOZEN).fit("mle").odds_ratios().loc["x"]
    expected = np.exp(BASE_ESTIMATES[2] + 1.959964 * BASE_ERRORS[2] * np.array([0, -1, 1]))
    np.testing.assert_allclose(list(row[["estimate", "lower", "upper"]]), expected, rtol=1e-6)
    with pytest.raises(jo.InputError, match=r"probit link.*contrast"):
        jo.Model("y ~ x", DOZEN, link="probit").fit("mle").odds_ratios()


def test_arviz_draws_trace_rank_and_forest_plots():
    import arviz_plots

    fit = jo.Model("y ~ x + g", DOZEN).fit()
    np.testing.assert_allclose(fit.odds_ratios().estimate, np.exp(np.median(fit.params.coef, (0, 1))))
    for plot in (arviz_plots.plot_trace, arviz_plots.plot_rank, arviz_plots.plot_forest):
        figure = plot(fit.idata, var_names=["coef"], backend="matplotlib").viz["figure"].item()
        assert any("g[T.b]" in text.get_text() for text in figure.findobj(plt.Text))
        plt.close(figure)
