import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import reference_json
from scipy import special

import jaxord as jo
from jaxord.fitting.runs import Sampled
from jaxord.uncertainty.propagation import Draws

R = reference_json("states.json")
DAYS = [1, 2, 4, 7, 11]
FORMULA = "y ~ C(previous) + gap + day * arm"
COURSE = {"time": "day", "times": DAYS, "absorbing": [4]}


def visits():
    """As in tests/reference/states.R."""
    for patient in range(1, 301):
        arm, y = patient % 2, 1 + patient % 3
        yield patient, arm, 0, y
        for j, (day, gap) in enumerate(zip(DAYS, np.diff(DAYS, prepend=0), strict=True), 1):
            noise = special.logit((patient * np.sqrt(2) + patient * j * np.sqrt(3)) % 1)
            y = 1 + int((1.2 * y - 0.1 * arm * day + 0.1 * gap + noise > np.array([1.5, 3.5, 5.5])).sum())
            yield patient, arm, day, y
            if y == 4:
                break


LONG = pd.DataFrame(visits(), columns=["patient", "arm", "day", "y"])
STEPS = jo.transitions(LONG, state="y", id="patient", time="day", absorbing=[4])
START = STEPS[STEPS.day == 1]


@pytest.fixture(scope="module")
def fit():
    return jo.Model(FORMULA, STEPS).fit("mle")


def by_hand(eta, cuts, first):
    """(..., times, levels), from the (..., times, previous states) eta, by products of transition matrices."""
    moving = np.diff(special.expit(cuts - eta[..., None]), prepend=0, append=1)
    matrices = np.concatenate([moving, np.broadcast_to([0, 0, 0, 1], (*eta.shape[:-1], 1, 4))], -2)
    shares = [np.eye(4)[first - 1]]
    for step in range(eta.shape[-2]):
        shares.append(np.vecmat(shares[-1], matrices[..., step, :, :]))
    return np.stack(shares[1:], -2)


def test_occupancy_matches_hmisc(fit):
    table = fit.occupancy({"arm": 1, "previous": 2}, **COURSE)
    assert table.index.names == ["day", "level"]
    np.testing.assert_allclose(table.estimate.unstack(), R["parallel"], atol=1e-7)
    free = jo.Model(FORMULA, STEPS, nonparallel="gap").fit("mle")
    table = free.occupancy({"arm": 1, "previous": 2}, **COURSE)
    np.testing.assert_allclose(table.estimate.unstack(), R["nonparallel"], atol=1e-6)


def test_the_mean_time_in_states_and_its_delta_method_error(fit):
    def days(flat, arm):
        eta = np.append(0, flat[3:5]) + (flat[5] * np.diff(DAYS, prepend=0) + flat[7] * arm)[:, None]
        eta = eta + (flat[6] + flat[8] * arm) * np.array(DAYS)[:, None]
        shares = np.mean([by_hand(eta, flat[:3], first) for first in START.previous], 0)
        return shares[:, :2].sum(1) @ np.diff(DAYS, prepend=0)

    flat = fit.summary().estimate.to_numpy()
    table = fit.occupancy(START, **COURSE, compare="arm", states=[1, 2])
    assert table.index.tolist() == [0, 1, "1 vs 0"]
    np.testing.assert_allclose(table.estimate, [days(flat, 0), days(flat, 1), days(flat, 1) - days(flat, 0)])
    steps = 1e-5 * np.eye(len(flat))
    slopes = np.array([days(flat + h, 1) - days(flat + h, 0) - days(flat - h, 1) + days(flat - h, 0) for h in steps])
    assert table.sd["1 vs 0"] == pytest.approx(np.sqrt(slopes @ fit.cov @ slopes) / 2e-5, rel=1e-6)
    assert table.p.isna().tolist() == [True, True, False]


@pytest.mark.parametrize("slope_sd", [0, 0.15])
def test_a_patient_keeps_one_effect_throughout(slope_sd):
    data = STEPS.assign(site=STEPS.patient % 7, age=STEPS.patient / 100)
    terms = "1 + day" if slope_sd else "1"
    model = jo.Model(f"y ~ C(previous) + age + ({terms} | patient) + (1 | site)", data)
    values = [0.5, 2.5, 4.5, 1.2, 2.4, 0.3, 1.5, *([slope_sd] if slope_sd else []), 0.8, *([-0.4] if slope_sd else [])]
    # Enough draws and patients to be interpolated.
    count = 1 if slope_sd else 100
    flat = (
        values + np.random.default_rng(0).normal(0, 0.02, (count, len(values))) * np.arange(count).clip(0, 1)[:, None]
    )
    fit = jo.Fit(model.frame, Draws(flat[None]), Sampled("gibbs", {}))
    start = data[data.day == 1].head(6 if slope_sd else 300)

    cov = np.array([[1.5**2 + 0.8**2, -0.6 * slope_sd], [-0.6 * slope_sd, slope_sd**2 + 1e-30]])
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    slopes, slope_weights = (nodes, weights) if slope_sd else (np.zeros(1), np.ones(1))
    effects = np.stack(np.meshgrid(nodes, slopes, indexing="ij"), -1).reshape(-1, 2) @ np.linalg.cholesky(cov).T
    eta = (effects @ [[1] * 5, DAYS])[..., None] + [0, 1.2, 2.4]
    shares = np.mean([by_hand(eta + 0.3 * row.age, values[:3], row.previous) for row in start.itertuples()], 0)
    expected = np.average(shares, 0, np.outer(weights, slope_weights).ravel())
    np.testing.assert_allclose(fit.occupancy(start, **COURSE, draws=True).iloc[0], expected.ravel(), atol=2e-5)


def test_the_plot_stacks_each_arms_states(fit):
    table = fit.occupancy(START, **COURSE, compare="arm")
    second = jo.plots.occupancy(table).figure.axes[1]
    corners = second.collections[1].get_paths()[0].vertices
    assert corners[corners[:, 0] == 11, 1].max() == pytest.approx(table.estimate[1, 11].iloc[:2].sum())
    plt.close("all")


def test_transitions_keep_the_rows_labels_and_types():
    states = pd.Categorical(["ill", "well", "dead", "ill", None, "ill"], ["well", "ill", "dead"], ordered=True)
    long = pd.DataFrame({"id": list("ababbb"), "t": [0, 0, 2.5, 1, 2, 4], "y": states}, index=list("uvwxyz"))
    steps = jo.transitions(long, "y", "id", "t", "dead", missing="drop")
    assert steps.index.tolist() == ["w", "x", "z"]
    assert steps.previous.tolist() == ["ill", "well", "ill"]
    assert steps.previous.dtype == long.y.dtype
    assert steps.gap.tolist() == [2.5, 1, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.iloc[::-1], "out of order"),
        (lambda d: d.assign(day=d.day.replace(2, 1)), "two share a 'day'"),
        (lambda d: d.assign(y=d.y.mask(d.index == 1, 4)), "patient 1 after an absorbing state"),
        (lambda d: d.assign(y=d.y.clip(1, 3)), "the states are 1, 2, 3"),
        (lambda d: d.assign(y=d.y.mask(d.index == 1)), "missing"),
        (lambda d: d.assign(gap=1), "would be lost"),
        (lambda d: d[d.day == 0].assign(y=4), "no transitions"),
    ],
)
def test_bad_visits_are_named(change, message):
    with pytest.raises(jo.InputError, match=message):
        jo.transitions(change(LONG), "y", "patient", "day", [4])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"absorbing": []}, "Is it `absorbing`"),
        ({"absorbing": [3, 4]}, "cannot be absorbing"),
        ({"times": [2, 1]}, "increase"),
        ({"times": [3, 5]}, "Give `origin`"),
        ({"time": "days"}, "days"),
        ({"states": [9]}, "the states are"),
        ({"compare": "day"}, "changes along the way"),
        ({"start": {"arm": 1, "previous": 7}}, "has not seen"),
        ({"start": {"previous": 1}}, "arm"),
    ],
)
def test_a_bad_course_is_named(fit, changes, message):
    with pytest.raises(jo.InputError, match=message):
        fit.occupancy(**{"start": START} | COURSE | changes)
