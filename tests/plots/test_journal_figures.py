"""Figures of tables and of arms: they show the right numbers, and all of their text can be read."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import jaxord as jo

ARMS = ["usual care, at $5 to $10", r"_a new drug with a rather long name, $\low dose"]
LEVELS = ["no symptoms at all", "slight disability", "bedridden or dead"]
COUNTS = np.array([[[10, 20, 10], [12, 16, 12], [8, 8, 24]], [[10, 22, 8], [20, 14, 6], [30, 6, 4]]])
"""(arms, weeks, levels)"""
WEEKS = [0, 2, 6]


@pytest.fixture(scope="module")
def fit():
    """Saturated, so that its probabilities are the observed shares."""
    cells = pd.MultiIndex.from_product([ARMS, WEEKS, LEVELS], names=["arm", "week", "state"]).to_frame(index=False)
    data = cells.assign(arm=pd.Categorical(cells.arm, ARMS), n=COUNTS.ravel(), late=cells.week > 0)
    return jo.Model("state ~ arm * C(week)", data, levels=LEVELS, weights="n", nonparallel=True).fit("mle")


@pytest.fixture(autouse=True)
def all_text_can_be_read():
    plt.close("all")
    yield
    for figure in map(plt.figure, plt.get_fignums()):
        figure.canvas.draw()  # a label read as mathematics would raise here
        whole, page = figure.get_tightbbox(), figure.bbox_inches.padded(0.01)
        assert page.contains(*whole.p0) and page.contains(*whole.p1), "something lies outside the figure"
        for ax in figure.axes:
            for labels in ([ax.xaxis.label, ax.yaxis.label], ax.texts, ax.get_yticklabels(), ax.get_xticklabels()):
                shown = [each for each in labels if each.get_text() and each.get_visible()]
                for label in shown if labels[:1] == [ax.xaxis.label] else ():
                    assert all(figure.bbox.padded(1).contains(*point) for point in label.get_window_extent().corners())
                boxes = [each.get_window_extent().padded(-1) for each in shown if each.get_rotation() != 45]
                assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2)), [*map(str, shown)]
    plt.close("all")


def words(labels):
    return [" ".join(label.get_text().replace(r"\$", "$").split()) for label in labels]


def markers(ax):
    return [line for line in ax.lines if line.get_marker() not in ("", "None")]


def test_arm_by_time_has_each_arms_share_its_band_and_what_was_observed(fit):
    ax = jo.plots.curves(fit, "week", by="arm", kind="exceedance", values=[LEVELS[2]])
    shares = COUNTS[..., 2] / 40
    np.testing.assert_allclose([line.get_xydata() for line in ax.lines], [np.c_[WEEKS, row] for row in shares], 1e-5)
    band, dots = ax.collections[:2]
    np.testing.assert_allclose(dots.get_offsets(), np.c_[WEEKS, shares[0]])
    # Wald's interval for a proportion, on the logit scale.
    odds, reach = 10 / 30, 1.959964 * np.sqrt(1 / 10 + 1 / 30)
    edge = band.get_paths()[0].vertices
    np.testing.assert_allclose(np.unique(edge[edge[:, 0] == 0, 1]), 1 / (1 + np.exp([reach, -reach]) / odds), 1e-5)
    assert words(ax.get_legend().get_texts()) == ARMS


def test_with_by_each_level_has_a_panel(fit):
    panels = jo.plots.curves(fit, "week", by="arm").figure.axes
    assert words(ax.title for ax in panels) == LEVELS
    drawn = [[line.get_ydata() for line in ax.lines] for ax in panels]
    np.testing.assert_allclose(drawn, COUNTS.transpose(2, 0, 1) / 40, 1e-5)


def test_a_column_that_is_no_predictor_divides_the_rows(fit):
    ax = jo.plots.curves(fit, "arm", by="late", kind="mean")
    means = COUNTS @ [1, 2, 3] / 40
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], [means[:, 0], means[:, 1:].mean(1)], 1e-5)
    np.testing.assert_allclose(ax.collections[-1].get_offsets()[:, 1], means[:, 1:].mean(1))


def test_a_predictor_may_be_called_level_and_at_may_choose_its_values(fit):
    data = fit.frame.data.rename(columns={"arm": "level"})
    fit = jo.Model("state ~ level * C(week)", data, levels=LEVELS, weights="n", nonparallel=True).fit("mle")
    ax = jo.plots.curves(fit, "level", at={"level": ARMS[1:]})
    dots = [each.get_offsets()[:, 1] for each in ax.collections[1::2]]
    np.testing.assert_allclose(dots, COUNTS[1].sum(0)[:, None] / 120)


def test_a_trend_of_ratios_has_a_log_axis_and_a_line_at_one(fit):
    ax = jo.plots.trend(fit.contrast("arm", measure="risk_ratio", at={"week": WEEKS}), "week")
    np.testing.assert_allclose(ax.lines[1].get_ydata(), COUNTS[1, :, 2] / COUNTS[0, :, 2], 1e-5)
    assert ax.get_yscale() == "log" and list(ax.lines[-1].get_ydata()) == [1, 1]


@pytest.mark.parametrize("adjusted", [False, True])
def test_stacked_bars_have_their_percentages_and_connectors(fit, adjusted):
    ax = jo.plots.stacked(fit, "arm", by="week", adjusted=adjusted)
    percentages = COUNTS.transpose(1, 2, 0) * 2.5
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], percentages.ravel(), 1e-5)
    ends = percentages.cumsum(1)[:, :-1].reshape(-1, 2)
    np.testing.assert_allclose([line.get_xdata() for line in ax.lines], ends, 1e-5)
    assert words(ax.texts)[:6] == ["week = 0", "week = 2", "week = 6", "25", "50", "25"]
    assert words(ax.get_yticklabels())[0] == ARMS[0] + " (n = 40)" * (not adjusted)


def test_adjusted_bars_at_one_time(fit):
    ax = jo.plots.stacked(fit, "arm", adjusted=True, at={"week": 6})
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], COUNTS[:, 2].T.ravel() * 2.5, 1e-5)
    assert ax.get_xlabel() == "Adjusted percentage, week = 6"


@pytest.mark.parametrize("plot", [jo.plots.forest, jo.plots.odds_ratios])
def test_a_forest_of_odds_ratios_has_every_label_and_interval(fit, plot):
    ax = plot(table := fit.odds_ratios())
    assert [label.replace(" ", "") for label in words(ax.get_yticklabels())] == list(table.index.str.replace(" ", ""))
    np.testing.assert_allclose(markers(ax)[0].get_xydata(), np.c_[table.estimate, ax.get_yticks()])
    np.testing.assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], table[["lower", "upper"]])
    assert ax.get_xscale() == "log" and list(ax.lines[0].get_xdata()) == [1, 1]
    # The first is of two equal proportions, 30 of 40.
    reach = np.exp(1.959964 * np.sqrt(2 / 10 + 2 / 30))
    assert ax.texts[0].get_text() == f"1.00 ({1 / reach:.2f} to {reach:.2f})"


def test_a_forest_has_headings_or_colours_for_the_outer_labels(fit):
    table = fit.contrast("arm", measure="risk_difference", at={"week": WEEKS})
    ax = jo.plots.forest(table)
    assert words(ax.get_yticklabels())[::3] == [f"week = {week}" for week in WEEKS]
    assert ax.get_xscale() == "linear" and list(ax.lines[0].get_xdata()) == [0, 0]
    ax = jo.plots.forest(table, by="week")
    expected = (COUNTS[1] - COUNTS[0])[:, ::-1].cumsum(1)[:, 1::-1] / 40
    np.testing.assert_allclose([line.get_xdata() for line in markers(ax)], expected, atol=1e-6)


def test_a_forest_takes_any_frame_and_marks_an_open_end():
    table = pd.DataFrame([[2, 1.5, 3], [4, 2, np.inf], [np.nan] * 3], list("abc"), ["estimate", "lower", "upper"])
    ax = jo.plots.forest(table, log=True)
    assert words(ax.texts) == ["2.00 (1.50 to 3.00)", "4.00 (2.00 to \N{INFINITY})", ""]
    assert list(ax.lines[-1].get_xdata()) == [2, ax.get_xlim()[1]]


def test_odds_ratios_by_subset_keep_every_label(fit):
    panels = jo.plots.odds_ratios(table := fit.contrast("arm", by="week")).figure.axes
    assert words(ax.title for ax in panels) == [f"week = {week}" for week in WEEKS]
    assert all(len(ax.get_xticklabels()) == 2 for ax in panels)
    np.testing.assert_allclose([ax.lines[0].get_ydata() for ax in panels], table.estimate.to_numpy().reshape(3, 2))


def test_densities_share_a_panel_only_within_a_term_and_take_the_place_of_ax(fit):
    figure, (left, right) = plt.subplots(1, 2, figsize=(14, 6), layout="constrained")
    names = list(fit.summary().index)
    assert jo.plots.densities(fit, names[:2] + names[4:8], ax=left) is left
    panels = [ax for ax in figure.axes if ax is not right]
    assert [len(ax.lines) for ax in panels] == [2, 4]
    figure.canvas.draw()
    assert max(ax.bbox.x1 for ax in panels) < right.bbox.x0
    jo.plots.densities(fit)


def test_long_labels_fit_in_the_other_figures(fit):
    for ax in (jo.plots.observed(fit, "arm"), jo.plots.curves(fit, "arm")):
        assert "".join(words(ax.get_xticklabels())).replace(" ", "") == "".join(ARMS).replace(" ", "")


@pytest.mark.parametrize(
    ("message", "draw"),
    [
        ("it has no 'estimate'", lambda fit: jo.plots.forest(fit.cov)),
        ("the table is labelled by 'cutpoint'", lambda fit: jo.plots.forest(fit.contrast("arm"), by="week")),
        ("negative values", lambda fit: jo.plots.forest(fit.summary(), log=True)),
        ("variable names 'week'", lambda fit: jo.plots.trend(fit.contrast("arm"), "week")),
        ("cannot be in `by` too", lambda fit: jo.plots.curves(fit, "week", by="week")),
        ("at goes with adjusted", lambda fit: jo.plots.stacked(fit, "arm", at={"week": 0})),
        (
            "needs a fit",
            lambda fit: jo.plots.stacked(jo.Model("rating ~ temp", jo.datasets.wine()), "temp", adjusted=True),
        ),
        ("no column", lambda fit: jo.plots.stacked(fit, "nothing")),
    ],
)
def test_refusals(fit, message, draw):
    with pytest.raises(jo.InputError, match=message):
        draw(fit)
