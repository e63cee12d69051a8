"""The ratings model against closed forms and simulated truth."""

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import stats

import jaxord as jo

STARS = list("abcde")


def simulate(groups, typical):
    rng = np.random.default_rng(0)
    truth = pd.DataFrame({"mean": rng.normal(3.6, 0.8, groups), "sd": rng.lognormal(0.3, 0.3, groups)})
    t = (np.array([[1.5], [2.2], [3.1], [4.5]]) - truth["mean"].to_numpy()) / truth.sd.to_numpy()
    counts = rng.multinomial(
        1 + rng.lognormal(np.log(typical), 1, groups).astype(int), oracle.level_probs(t, "cumulative", "probit").T
    )
    return pd.DataFrame(counts, columns=STARS).assign(item=range(groups)), truth


@pytest.fixture(scope="module")
def table():
    return simulate(4, 5000)[0]


@pytest.fixture(scope="module")
def result(table):
    return jo.ratings(table, STARS, "item")


@pytest.mark.slow
def test_on_large_counts_it_is_the_scale_model_on_the_rating_scale(table, result):
    fit = jo.Model("counts(a, b, c, d, e) ~ C(item)", table, link="probit", scale="C(item)").fit("mle")

    def pinned(p):
        unit = 3 / (p.thresholds[3] - p.thresholds[0])
        return {"mean": 1.5 + unit * (p.coef - p.thresholds[0]), "sd": unit * np.e**p.scale}

    best, mine = fit.derive(pinned), pd.concat([result.means()[1:], result.sds()[1:]])
    np.testing.assert_array_less(np.abs(mine.estimate.to_numpy() - best.estimate), 0.15 * best.sd)
    np.testing.assert_allclose(mine.sd, best.sd, rtol=0.07)
    np.testing.assert_allclose(result.thresholds().iloc[[0, -1], :2], [[1.5, 0], [4.5, 0]], atol=1e-12)


def test_long_data_gives_the_same_as_counts(table, result):
    cells = table.melt("item", var_name="stars")
    long = cells.loc[cells.index.repeat(cells.value)].sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(jo.ratings(long, "stars", "item", levels=STARS).summary(), result.summary())


def test_differences_ranks_and_shares(result):
    means, sds, difference = result.means().estimate, result.sds().estimate, result.difference(0, 2).estimate
    assert difference["mean"] == pytest.approx(means[0] - means[2])
    assert difference["effect_size"] == pytest.approx(difference["mean"] / np.sqrt((sds[[0, 2]] ** 2).mean()), rel=0.01)
    assert list(result.ranks().estimate.round()) == list(means.rank(ascending=False))
    assert result.ranks().p_best.sum() == pytest.approx(1)
    shares = result.shares()
    assert (np.abs(shares.estimate - shares.observed) < 0.02).all()
    np.testing.assert_allclose([bar.get_height() for bar in jo.plots.ratings(result).patches], shares.observed)
    with pytest.raises(jo.InputError, match="no item 'z'"):
        result.difference(0, "z")


def test_two_levels_are_refused(table):
    with pytest.raises(jo.InputError, match="two levels"):
        jo.ratings(table, STARS[:2], "item")


@pytest.mark.slow
@pytest.mark.parametrize("pooling", [False, True])
def test_intervals_cover_the_truth_of_a_thousand_items(pooling, report):
    table, truth = simulate(1000, 40)
    summary = jo.ratings(table, STARS, "item", pooling=pooling).summary()
    for name, values in truth.items():
        covered = values.between(summary[f"{name}_lower"], summary[f"{name}_upper"])
        report(
            f"{name}: coverage {covered.mean():.3f}, RMS error {np.sqrt(np.square(summary[name] - values).mean()):.3f}"
        )
        assert stats.binomtest(covered.sum(), 1000, 0.95).pvalue > 0.001
