import numpy as np
import oracle
import pytest
from samples import reference_json
from scipy import special, stats

import jaxord as jo
from jaxord.fitting.trials import arm_shares

SHARES = [0.1, 0.2, 0.4, 0.3]


def test_sample_sizes_match_hmisc():
    assert jo.sample_size(SHARES, 1.2) == pytest.approx(3148.3, abs=0.05)
    table = jo.sample_size([0.5, 0.3, 0.2], [0.6, 2], [0.8, 0.9], 0.01, treated=1 / 3)
    assert table.n[0.6, 0.9] == pytest.approx(reference_json("states.json")["n"])


def test_the_power_of_a_large_trial_is_hmiscs():
    table = jo.power(SHARES, [1, 1.2], [1000, 3148.3])
    assert (np.abs(table.estimate - [0.05, 0.05, 0.351, 0.8]) < oracle.Z_LIMIT * table.se).all()
    assert jo.power(SHARES, 1.2, 1000) == tuple(table.loc[1.2, 1000])


@pytest.mark.parametrize("odds_ratio", [1e-6, 0.5, 1, 40])
def test_the_arms_average_to_the_shares_and_differ_by_the_odds_ratio(odds_ratio):
    arms = arm_shares(np.array(SHARES), odds_ratio, 0.25)
    np.testing.assert_allclose([0.75, 0.25] @ arms, SHARES)
    np.testing.assert_allclose(-np.diff(special.logit(arms.cumsum(1)[:, :-1]), axis=0), np.log(odds_ratio), atol=1e-8)


def test_a_tiny_trial_with_empty_cells_has_the_power_that_enumeration_gives():
    chances, high = arm_shares(np.array([0.7, 0.3]), 8, 0.5)[:, 1], np.indices((7, 7))

    def loglik(count, size):
        return special.xlogy(count, count / size) + special.xlogy(size - count, 1 - count / size)

    found = 2 * (loglik(high, 6).sum(0) - loglik(high.sum(0), 12)) > stats.chi2.isf(0.05, 1)
    expected = stats.binom.pmf(high, 6, chances[:, None, None]).prod(0)[found].sum()
    result = jo.power([0.7, 0, 0.3], 8, 12)
    assert abs(result.estimate - expected) < oracle.Z_LIMIT * result.se


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jo.sample_size([10, 20, 70], 2), "add up to 1"),
        (lambda: jo.sample_size([1, 0], 2), "above zero for 2"),
        (lambda: jo.sample_size(SHARES, 1), "no effect"),
        (lambda: jo.sample_size(SHARES, 2, 80), "power must lie between"),
        (lambda: jo.power(SHARES, -1, 100), "odds_ratio must lie"),
        (lambda: jo.power(SHARES, 2, "100"), "must hold numbers"),
        (lambda: jo.power(SHARES, 2, 1), "no patients"),
    ],
)
def test_bad_plans_are_named(call, message):
    with pytest.raises(jo.InputError, match=message):
        call()
