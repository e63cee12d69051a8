import numpy as np
import oracle
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from samples import DOZEN, reference_json
from scipy.special import logsumexp

import jaxord as jo
from jaxord.checks.pareto import smooth


def pneumo(**options):
    return jo.Model("counts(normal, mild, severe) ~ exposure", jo.datasets.pneumo(), link="probit", **options)


@pytest.mark.parametrize("draws", [150, 4000])
def test_smoothing_only_the_tail_gives_what_arviz_gives_on_whole_rows(draws):
    rng = np.random.default_rng(0)
    log_lik = -np.square(rng.normal(size=(30, draws)) * np.linspace(0.05, 1.2, 30)[:, None] + 1)
    log_lik[:, 1::3] = log_lik[:, :-1:3]  # a Metropolis chain repeats itself
    log_weights, pareto_k = array_stats.psislw(log_lik, r_eff=1.0, axis=-1)
    elpd, _, log_cpo, k = smooth(log_lik).T
    np.testing.assert_allclose(elpd, logsumexp(log_weights + log_lik, 1), rtol=1e-9)
    np.testing.assert_allclose(k, pareto_k, rtol=1e-7)
    np.testing.assert_allclose(log_cpo, -np.log(np.exp(-log_lik).mean(1)))


def test_a_constant_log_likelihood_needs_no_smoothing():
    np.testing.assert_allclose(smooth(np.full((1, 400), -2.0)), [[-2, 0, -2, 0]], atol=1e-12)


def test_loo_with_counts_leaves_out_one_unit():
    counts = np.array([30, 50, 20])
    data, priors = pd.DataFrame({"y": [1, 2, 3], "n": counts}), {"thresholds": jo.priors.Dirichlet(1)}
    fit = jo.Model("y ~ 1", data, weights="n", priors=priors).fit(draws=25_000)
    inverse = 1 / oracle.level_probs(np.moveaxis(fit.params.thresholds, -1, 0), "cumulative", "logit")
    linearised = -np.tensordot(counts, inverse / inverse.mean((1, 2), keepdims=True) - 1, 1)
    # Without one unit of level k, the conjugate posterior gives it n_k / 102.
    oracle.assert_mean(fit.loo().elpd + linearised, counts @ np.log(counts / 102))

    expanded = jo.Model("y ~ 1", data.loc[data.index.repeat(counts)], priors=priors).fit(draws=25_000).loo()
    assert [expanded.elpd, expanded.se, expanded.p_loo] == pytest.approx(
        [fit.loo().elpd, fit.loo().se, fit.loo().p_loo]
    )
    assert len(expanded.pointwise) == 100


def test_compare_ranks_by_loo_with_a_paired_error_whatever_the_row_order():
    data = pd.concat([DOZEN] * 3, ignore_index=True)
    fits = {"null": jo.Model("y ~ 1", data).fit(), "x": jo.Model("y ~ x", data.sample(frac=1, random_state=0)).fit()}
    table = jo.compare(fits)
    difference = fits["null"].loo().pointwise.elpd - fits["x"].loo().pointwise.elpd
    assert list(table.index) == ["x", "null"]
    assert table.elpd_diff.tolist() == pytest.approx([0, difference.sum()])
    assert table.diff_se.tolist() == pytest.approx([0, difference.std(ddof=0) * 6])


def test_likelihood_ratios_of_the_study():
    exact = reference_json("pneumo_posterior.json")["parallel_slopes_test"]
    cumulative, free = (pneumo(nonparallel=choice).fit("mle") for choice in (False, True))
    parallel, stages = (pneumo(family="sequential", nonparallel=choice).fit("mle") for choice in (False, True))
    assert jo.lr_test(cumulative, free) == pytest.approx((exact["statistic"], 1, exact["p_value"]), abs=1e-5)
    assert jo.lr_test(parallel, stages) == pytest.approx((4.55, 1, 0.033), abs=0.005)
    with pytest.raises(jo.InputError, match="not nested"):
        jo.lr_test(cumulative, stages)
    assert list(jo.compare({"stages": stages, "cumulative": cumulative}).index) == ["cumulative", "stages"]


def test_nesting_is_judged_by_the_columns_not_their_names():
    small = jo.Model("y ~ x", DOZEN).fit("mle")
    assert jo.lr_test(small, jo.Model("y ~ poly(x, 2)", DOZEN).fit("mle")).df == 1
    with pytest.raises(jo.InputError, match="cannot reproduce 'x'"):
        jo.lr_test(small, jo.Model("y ~ x + g", DOZEN.assign(x=np.log(DOZEN.x))).fit("mle"))


@pytest.mark.parametrize(
    "other",
    [
        DOZEN.iloc[:-1],
        DOZEN.iloc[:-1].set_axis(range(1, 12)),
        DOZEN.drop(1),
        DOZEN.iloc[1:].assign(y=lambda d: d.y > 1),
    ],
)
@pytest.mark.parametrize("compare", [lambda a, b: jo.compare({"a": a, "b": b}), jo.lr_test])
def test_fits_to_different_data_are_not_compared(other, compare):
    with pytest.raises(jo.InputError, match="not to the same data"):
        compare(jo.Model("y ~ 1", DOZEN.iloc[1:]).fit("mle"), jo.Model("y ~ x", other).fit("mle"))
