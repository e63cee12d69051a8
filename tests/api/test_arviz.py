"""ArviZ's own checks, run on `to_idata`."""

import arviz_plots
import arviz_stats
import matplotlib.pyplot as plt
import numpy as np
import oracle
import pytest
from samples import DOZEN
from scipy import stats

import jaxord as jo
from jaxord.priors import LKJ, Flat, HalfNormal, Normal, StudentT

WINE = jo.datasets.wine()
EVERYTHING = {"log_likelihood": True, "predictive": True, "prior": True}


@pytest.fixture(scope="module")
def fit():
    return jo.Model("rating ~ temp + contact", WINE).fit()


@pytest.fixture(scope="module")
def tree(fit):
    return fit.to_idata(**EVERYTHING)


def level_probs(group):
    """(levels, chains, draws, rows)"""
    eta = group.coef.values @ np.array([WINE.temp == "warm", WINE.contact == "yes"])
    return oracle.level_probs(np.moveaxis(group.thresholds.values, -1, 0)[..., None] - eta, "cumulative", "logit")


@pytest.mark.parametrize("group", ["posterior", "prior"])
def test_each_replicate_comes_from_its_own_draw(tree, group):
    probs, y = level_probs(tree[group]), tree[f"{group}_predictive"].y.values
    for level in range(5):
        oracle.assert_mean(((y == level) - probs[level]).mean(-1), 0)
    # A replicate made from another draw would be less probable under this one.
    oracle.assert_mean((np.take_along_axis(probs, y[None], 0)[0] - np.square(probs).sum(0)).mean(-1), 0)


def test_loo_pit_lies_within_each_units_step_of_the_distribution(tree):
    probs, y, rows = level_probs(tree.posterior).reshape(5, -1, 72), WINE.rating.to_numpy() - 1, np.arange(72)
    weights = 1 / probs[y, :, rows].T
    left_out = (probs * weights).sum(1) / weights.sum(0)
    upper, pit = left_out.cumsum(0)[y, rows], arviz_stats.loo_pit(tree).y.values
    error = oracle.Z_LIMIT * 0.5 * np.sqrt(np.square(weights).sum(0)) / weights.sum(0)
    assert (upper - left_out[y, rows] - error < pit).all() and (pit < upper + error).all()


@pytest.mark.slow
def test_prior_sensitivity_finds_a_prior_in_conflict_with_the_data():
    tight = jo.Model("rating ~ temp + contact", WINE, priors={"coef": Normal(0, 0.3)}).fit().to_idata(prior=True)
    table = arviz_stats.psense_summary(tight, var_names="coef")
    assert (table.prior > 0.1).all() and table.diagnosis.str.contains("conflict").all()


def assert_same_but_for_a_constant(ours, expected):
    assert np.ptp(ours.values - expected) < 1e-8


def test_the_default_prior_hardly_matters_to_psense(tree):
    assert arviz_stats.psense(tree, var_names="coef").coef.max() < 0.1


def test_the_log_prior_is_the_default_that_the_manual_describes(tree):
    X = np.column_stack([WINE.temp == "warm", WINE.contact == "yes"])
    coef, thresholds = tree.posterior.coef.values, np.moveaxis(tree.posterior.thresholds.values, -1, 0)
    expected = oracle.default_threshold_prior(thresholds - coef @ X.mean(0), [1] * 5, "cumulative", "logit")
    assert_same_but_for_a_constant(tree.log_prior.fixed, expected + stats.norm(0, 5).logpdf(coef).sum(-1))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
def test_the_log_prior_of_stated_priors_is_their_density():
    priors = {"coef": StudentT(4, 0, 2), "thresholds": Normal(0, 3), "scale": Normal(0, 0.5)}
    priors |= {"sd": HalfNormal(1), "corr": LKJ(3)}
    model = jo.Model("rating ~ temp + (temp | judge)", WINE, scale="contact", priors=priors)
    tree = model.fit(draws=200).to_idata(prior=True)
    twins = {"coef": stats.t(4, 0, 2), "thresholds": stats.norm(0, 3), "scale": stats.norm(0, 0.5), "sd": stats.norm}
    logs = {name: twin.logpdf(tree.posterior[name].values).sum(-1) for name, twin in twins.items()}
    assert_same_but_for_a_constant(tree.log_prior.fixed, logs["coef"] + logs["thresholds"] + logs["scale"])
    assert_same_but_for_a_constant(tree.log_prior["sd"], logs["sd"])
    assert_same_but_for_a_constant(tree.log_prior["corr"], 2 * np.log1p(-(tree.posterior["corr"].values[..., 0] ** 2)))


def counted():
    return jo.Model("counts(normal, mild, severe) ~ exposure", jo.datasets.pneumo()).fit()


@pytest.mark.slow
def test_counts_become_units():
    tree = counted().to_idata(predictive=True)
    assert tree.posterior_predictive.y.shape == tree.log_likelihood.y.shape == (4, 1000, 371)
    assert np.bincount(tree.observed_data.y).tolist() == [289, 38, 44]
    assert stats.kstest(arviz_stats.loo_pit(tree).y.values, "uniform").pvalue > 1e-4


def thinned():
    return jo.Model("rating ~ temp + (1 | judge)", WINE).fit(thin_effects=3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning:arviz")
@pytest.mark.parametrize("make", [counted, thinned])
def test_arviz_draws_its_checks(make):
    tree = make().to_idata(**EVERYTHING)
    calls = [
        (arviz_plots.plot_ppc_dist, {}),
        (arviz_plots.plot_ppc_dist, {"group": "prior_predictive"}),
        (arviz_plots.plot_ppc_rootogram, {}),
        (arviz_plots.plot_ppc_pava, {"data_type": "ordinal"}),
        (arviz_plots.plot_ppc_pit, {}),
        (arviz_plots.plot_ppc_tstat, {"t_stat": "mean"}),
        (arviz_plots.plot_loo_pit, {}),
        (arviz_plots.plot_prior_posterior, {"var_names": ["coef"]}),
        (arviz_plots.plot_psense_dist, {"var_names": ["coef"]}),
    ]
    for plot, options in calls:
        plot(tree, backend="matplotlib", **options).viz["figure"].item().canvas.draw()
        plt.close("all")
    assert np.isfinite(arviz_stats.psense_summary(tree)[["prior", "likelihood"]]).all(axis=None)


@pytest.mark.slow
def test_a_flat_prior_has_a_density_but_no_draws():
    tree = jo.Model("y ~ g", DOZEN, priors={"thresholds": Flat()}).fit().to_idata(**EVERYTHING)
    assert "log_prior" in tree and "prior" not in tree and "flat" in tree.attrs["prior"]


def test_a_sample_of_the_prior_predicts_too():
    tree = jo.Model("rating ~ temp + contact", WINE).sample_prior().to_idata(predictive=True)
    assert tree.prior_predictive.y.shape == (4, 1000, 72)


def test_fractional_counts_have_no_units():
    data = WINE.assign(w=0.5)
    with pytest.raises(jo.InputError, match="whole numbers"):
        jo.Model("rating ~ temp + contact", data, weights=jo.Counts("w")).fit().to_idata(predictive=True)
