"""Marginal likelihoods against closed forms, quadrature, and the plain mean of the likelihood over the prior."""

from functools import partial

import jax
import numpy as np
import oracle
import pandas as pd
import pytest
from samples import DOZEN
from scipy import special, stats
from tiny_models import Tiny

import jaxord as jo
from jaxord.checks.evidence.bridge import log_integral
from jaxord.checks.evidence.prior_mass import prior_mass
from jaxord.checks.evidence.whitened import Density
from jaxord.inference.prior_density import with_default_thresholds
from jaxord.priors import Dirichlet, Flat, HalfNormal, Normal, StudentT

slow = pytest.mark.slow
WINE = jo.datasets.wine()


def assert_near(result, expected, error=0.0):
    assert abs(result.estimate - expected) < oracle.Z_LIMIT * np.hypot(result.se, error), (result, expected, error)
    assert result.se < 0.15


def log_beta(concentration):
    return special.gammaln(concentration).sum() - special.gammaln(np.sum(concentration))


def on_a_grid(log_density, *axes):
    """The log integral, by the trapezoid rule: exact to rounding for smooth functions that vanish at the edges."""
    with np.errstate(all="ignore"):
        values = np.nan_to_num(log_density(*np.meshgrid(*axes, indexing="ij")), nan=-np.inf)
    return special.logsumexp(values) + sum(np.log(axis[1] - axis[0]) for axis in axes)


def from_counts(counts, **options):
    data = pd.DataFrame({"y": np.arange(len(counts)), "n": counts})
    return jo.Model("y ~ 1", data, weights="n", levels=list(data.y), **options)


@slow
@pytest.mark.parametrize(
    ("family", "link", "method"),
    [
        ("cumulative", "logit", "gibbs"),
        ("cumulative", "probit", "albert-chib"),
        ("cumulative", "cauchit", "gibbs"),
        ("sequential", "cloglog", "nuts"),
        ("adjacent", "logit", "gibbs"),
        ("adjacent", "loglog", "gibbs"),
    ],
)
def test_without_predictors_it_is_the_dirichlet_multinomial(family, link, method):
    counts, concentration = np.array([7, 12, 3, 5]), np.array([1, 2, 0.7, 1.5])
    fit = from_counts(counts, family=family, link=link, priors={"thresholds": Dirichlet(concentration)}).fit(method)
    assert_near(fit.marginal_likelihood(), log_beta(concentration + counts) - log_beta(concentration))


@slow
@pytest.mark.parametrize("levels", [40, 300])
def test_many_levels_have_the_same_closed_form(levels):
    counts, concentration = 1 + np.arange(levels) % 4, np.full(levels, 5 / levels)
    fit = from_counts(counts, priors={"thresholds": Dirichlet(5 / levels)}).fit()
    assert_near(fit.marginal_likelihood(), log_beta(concentration + counts) - log_beta(concentration))


@slow
def test_the_default_prior_of_empty_levels_is_normalised():
    counts, rng = np.array([1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1]), np.random.default_rng(0)
    # As docs/priors.md describes it: the eight empty levels are one class, which they divide evenly.
    classes = rng.dirichlet([*[5 / 12] * 4, 8 * 5 / 12], 1_000_000)
    shares = np.zeros((len(classes), 12))
    shares[:, counts > 0], shares[:, counts == 0] = classes[:, :4], classes[:, 4:] * rng.dirichlet([0.5] * 8, 10**6)
    thresholds = 2.5 * special.logit(shares.cumsum(1)[:, :-1].clip(max=1))
    likelihoods = oracle.level_probs(thresholds.T, "cumulative", "logit")[counts > 0].prod(0)
    result = from_counts(counts).fit().marginal_likelihood()
    assert_near(result, np.log(likelihoods.mean()), stats.sem(likelihoods) / likelihoods.mean())


def dozen_by_quadrature(family, link):
    """Of `y ~ g` under the default priors, from their description. The grid is over a log gap, for any family."""
    x, y = (DOZEN.g == "b") - 0.5, DOZEN.y - 1
    slope_prior = stats.norm(0, 2.5 * oracle.iqr(link) / oracle.iqr("logit") / 0.5)
    to_gap = np.exp if family == "cumulative" else lambda gap: gap

    def log_prior(first, gap):
        thresholds = np.stack([first, first + to_gap(gap)])
        return oracle.default_threshold_prior(thresholds, [1, 1, 1], family, link) + gap * (family == "cumulative")

    def log_joint(first, gap, slope):
        thresholds = np.stack([first, first + to_gap(gap)])
        probs = {value: oracle.level_probs(thresholds - slope * value, family, link) for value in (-0.5, 0.5)}
        log_likelihood = sum(np.log(probs[value][level]) for value, level in zip(x, y, strict=True))
        return log_likelihood + log_prior(first, gap) + slope_prior.logpdf(slope)

    wide, narrow = np.linspace(-60, 60, 601), np.linspace(-8, 8, 65)
    constant = on_a_grid(log_prior, wide, np.linspace(-20, 5, 251) if family == "cumulative" else wide)
    return on_a_grid(log_joint, narrow, narrow, narrow) - constant


@pytest.mark.parametrize(
    ("family", "link"), [("cumulative", "logit"), pytest.param("sequential", "probit", marks=slow)]
)
def test_the_default_priors_give_what_quadrature_gives(family, link):
    fit = jo.Model("y ~ g", DOZEN, family=family, link=link).fit()
    assert_near(fit.marginal_likelihood(), dozen_by_quadrature(family, link))


@slow
def test_the_pneumoconiosis_models_give_what_quadrature_gives():
    miners = jo.datasets.pneumo()
    counts, x = miners[["normal", "mild", "severe"]].to_numpy(), miners.exposure.to_numpy()
    center = np.average(x, weights=counts.sum(1))
    slope_sd = 10 / np.sqrt(np.average((x - center) ** 2, weights=counts.sum(1)))

    def log_joint(table, slope, *at_center):
        """Of a cumulative probit. A shear to the thresholds at the mean exposure has no Jacobian."""
        at_center = np.stack(at_center)
        probs = oracle.level_probs(at_center[..., None] - slope[..., None] * (x - center), "cumulative", "probit")
        log_prior = stats.norm(0, 10).logpdf(at_center + slope * center).sum(0) + stats.norm(0, slope_sd).logpdf(slope)
        return np.einsum("k...i,ik->...", np.log(probs), table) + log_prior

    slopes, cuts = np.linspace(-0.08, 0.13, 71), np.linspace(-1.5, 2.5, 161)
    cumulative = on_a_grid(partial(log_joint, counts), slopes, cuts[70:], cuts[70:]) + np.log(2)  # half are in order
    # The stages are two binary regressions, which share nothing.
    stages = (np.c_[counts[:, 0], counts[:, 1:].sum(1)], counts[:, 1:])
    sequential = sum(on_a_grid(partial(log_joint, table), slopes, cuts) for table in stages)

    priors = {"coef": Normal(0, slope_sd), "thresholds": Normal(0, 10)}
    model = partial(jo.Model, "counts(normal, mild, severe) ~ exposure", miners, link="probit", priors=priors)
    assert_near(model().fit().marginal_likelihood(), cumulative)
    assert_near(model(family="sequential", nonparallel=True).fit().marginal_likelihood(), sequential)
    assert cumulative - sequential == pytest.approx(3.75, abs=0.02)


TINY = [
    Tiny(),
    Tiny(nonparallel=True),
    Tiny(link="cauchit", scale=True),
    Tiny(link="cloglog", nonparallel=True, scale=True),
    Tiny(thresholds="equidistant", nonparallel=True),
    Tiny("sequential", "logit", nonparallel=True, scale=True),
    Tiny("adjacent", "logit", thresholds="equidistant"),
    Tiny(factors=1),
    Tiny(factors=1, second_term="slope", scale=True),
    Tiny(factors=1, second_term="scale"),
    Tiny("sequential", factors=2),
]


@slow
@pytest.mark.parametrize("model", TINY, ids=str)
def test_it_is_the_mean_of_the_likelihood_over_the_prior(model):
    rng = np.random.default_rng(0)
    y = model.data(rng, model.prior(rng, 1))[0]
    batches = (model.level_probs(model.prior(rng, 50_000))[y, :, np.arange(len(y))].prod(0) for _ in range(16))
    likelihoods = np.concatenate(list(batches))
    with jax.enable_x64(True):
        params, _ = jo.gibbs.run(jax.random.key(0), jo.gibbs.blocked(model.problem(y)))
    result = jo.marginal_likelihood(jax.random.key(1), model.problem(y), params)
    assert_near(result, np.log(likelihoods.mean()), stats.sem(likelihoods) / likelihoods.mean())


def log_prior_mass(**options):
    """Of the density as jaxord leaves it, for four levels and no predictors."""
    problem = jo.core.Problem(np.zeros((8, 0)), np.arange(8) % 4, 4, **options)
    with jax.enable_x64(True):
        return prior_mass(np.random.default_rng(0), with_default_thresholds(problem.with_typical_rows()))


@slow
@pytest.mark.parametrize("prior", [Normal(0, 2), StudentT(3, 0, 2), StudentT(1, 0, 2)], ids=str)
def test_ordering_keeps_one_in_k_factorial_of_exchangeable_thresholds(prior):
    peak = stats.t(getattr(prior, "df", np.inf), 0, 2).logpdf(0)
    assert_near(log_prior_mass(priors={"thresholds": prior}), -3 * peak - np.log(6))


@slow
def test_a_dirichlet_on_equidistant_thresholds_is_normalised():
    def log_prior(first, log_gap):
        thresholds = first + np.multiply.outer(np.arange(3), np.exp(log_gap))
        return 1.5 * np.log(oracle.level_probs(thresholds, "cumulative", "logit")).sum(0)

    expected = on_a_grid(log_prior, np.linspace(-30, 30, 301), np.linspace(-15, 5, 201))
    assert_near(log_prior_mass(priors={"thresholds": Dirichlet(1.5)}, thresholds="equidistant"), expected)


@slow
def test_only_the_corners_of_the_data_keep_curves_from_crossing():
    rng = np.random.default_rng(0)
    Z, priors = rng.normal(size=(200, 2)), {"thresholds": Normal(0, 3), "coef": Normal(0, 0.5)}
    gaps, changes = 3 * np.sqrt(2) * rng.normal(size=200_000), 0.5 * np.sqrt(2) * rng.normal(size=(200_000, 2))
    in_order = gaps > (changes @ Z.T).max(1)
    problem = jo.core.Problem(Z[:, :0], np.arange(200) % 3, 3, nonparallel=Z, priors=priors)
    with jax.enable_x64(True):
        result = prior_mass(rng, problem.with_rows(typical=np.ones(200)))
    # jaxord integrates over standard slopes, of which there are two for each cutpoint.
    constant = 3 * np.log(2 * np.pi) + 2 * np.log(3) + 4 * np.log(0.5) + np.linalg.slogdet(np.cov(Z.T, ddof=0))[1]
    assert_near(result, constant + np.log(in_order.mean()), stats.sem(in_order) / in_order.mean())


def binary_groups(groups, sd):
    rng = np.random.default_rng(0)
    codes = np.arange(4 * groups) // 4
    return pd.DataFrame({"g": codes, "y": 1 * (sd * rng.normal(size=groups)[codes] > rng.logistic(size=len(codes)))})


def binary_groups_by_quadrature(data, sd_prior):
    successes = np.bincount(data.groupby("g").y.sum(), minlength=5)
    nodes, weights = special.roots_hermitenorm(120)

    def log_joint(threshold, log_sd):
        p = special.expit(np.multiply.outer(np.exp(log_sd), nodes) - threshold[..., None])
        each = (np.log(p**k * (1 - p) ** (4 - k) @ weights / weights.sum()) for k in range(5))
        log_prior = stats.norm.logpdf(threshold) + sd_prior.logpdf(np.exp(log_sd)) - sd_prior.logsf(0) + log_sd
        return sum(count * log for count, log in zip(successes, each, strict=True)) + log_prior

    return on_a_grid(log_joint, np.linspace(-3, 3, 151), np.linspace(-9, 2.5, 576))


@slow
@pytest.mark.parametrize(
    ("groups", "prior", "twin", "options"),
    [
        (20, StudentT(4, 1, 1), stats.t(4, 1, 1), {}),
        (20, Normal(1, 2), stats.norm(1, 2), {"method": "nuts"}),
        (60, None, stats.norm(0, 2.5), {"thin_effects": 3}),
        (1500, HalfNormal(2), stats.norm(0, 2), {}),  # so many that it anneals
    ],
)
def test_random_intercepts_give_what_quadrature_gives(groups, prior, twin, options):
    data, priors = binary_groups(groups, 2), {"thresholds": Normal(0, 1)} | ({"sd": prior} if prior else {})
    fit = jo.Model("y ~ (1 | g)", data, priors=priors).fit(**options)
    assert_near(fit.marginal_likelihood(), binary_groups_by_quadrature(data, twin))


@slow
def test_nested_intercepts_give_what_quadrature_gives():
    data, rng = binary_groups(240, 1.5), np.random.default_rng(1)
    # Groups are paired roughly by their totals, which gives the pairs a variance of their own.
    totals = data.groupby("g").y.sum().to_numpy()
    order = np.argsort(totals + 1.5 * rng.normal(size=240))
    data["top"] = np.argsort(order)[data.g] // 2
    pairs = np.histogram2d(*totals[order].reshape(-1, 2).T, np.arange(6))[0]
    nodes, weights = special.roots_hermitenorm(40)
    weights, k = weights / weights.sum(), np.arange(5)

    @np.vectorize
    def log_joint(threshold, inner_sd, outer_sd):
        p = special.expit(np.add.outer(outer_sd * nodes, inner_sd * nodes) - threshold)[..., None]
        given_top = weights @ (p**k * (1 - p) ** (4 - k))
        return (pairs * np.log(given_top.T * weights @ given_top)).sum()

    def with_prior(threshold, inner_sd, outer_sd):
        log_prior = stats.norm.logpdf(threshold) + stats.halfnorm(0, 2.5).logpdf([inner_sd, outer_sd]).sum(0)
        return log_joint(threshold, inner_sd, outer_sd) + log_prior

    sds = np.arange(0.05, 3, 0.1)  # midpoints, which are exact for a function that is even about zero
    fit = jo.Model("y ~ (1 | top) + (1 | g)", data, priors={"thresholds": Normal(0, 1)}).fit()
    assert_near(fit.marginal_likelihood(), on_a_grid(with_prior, np.linspace(-1.2, 1.2, 25), sds, sds))


def assert_honest(results, expected):
    """The errors in units of their own `se` are standard normal, so their squares add up to a chi-square."""
    z = np.array([(result.estimate - expected) / result.se for result in results])
    lower, upper = stats.chi2(len(z)).ppf([1e-4, 1 - 1e-4])
    assert abs(z.mean()) < oracle.Z_LIMIT / np.sqrt(len(z)) and lower < z @ z < upper, (z.mean(), z.std())
    return f"over {len(z)} seeds, errors over their se have mean {z.mean():.2f} and SD {z.std():.2f}"


@slow
def test_the_error_is_honest_over_seeds(report):
    model = jo.Model("y ~ g", DOZEN)
    results = [model.fit(seed=seed).marginal_likelihood() for seed in range(200)]
    report(assert_honest(results, dozen_by_quadrature("cumulative", "logit")))


@slow
@pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
def test_the_error_is_honest_for_a_sampler_that_creeps(report):
    counts = np.array([20, 30, 25])
    model = from_counts(counts, link="probit", priors={"thresholds": Dirichlet(1)})
    results = [model.fit("albert-chib", seed=seed).marginal_likelihood() for seed in range(100)]
    report(assert_honest(results, log_beta(1 + counts) - log_beta(np.ones(3))))


@slow
def test_the_error_is_honest_in_a_mixed_model(report):
    data = binary_groups(60, 2)
    model = jo.Model("y ~ (1 | g)", data, priors={"thresholds": Normal(0, 1)})
    results = [model.fit(seed=seed).marginal_likelihood() for seed in range(60)]
    report(assert_honest(results, binary_groups_by_quadrature(data, stats.norm(0, 2.5))))


def log_gammas(point):
    """Each coordinate is the log of a gamma variable of shape 2, whose constant is 1."""
    return (2 * point - jax.numpy.exp(point)).sum()


def integrate_gammas(seed, size, draws=1000):
    rng = np.random.default_rng(seed)
    density = Density(jax.tree_util.Partial(log_gammas), size, 1)
    with jax.enable_x64(True):
        return log_integral(rng, density, np.log(rng.gamma(2, size=(draws, size))))


def test_annealing_finds_the_constant_of_a_skewed_density_in_many_dimensions():
    assert_near(integrate_gammas(0, 150), 0)


@slow
@pytest.mark.parametrize("size", [150, 600])
def test_the_error_of_annealing_is_honest(size, report):
    report(assert_honest([integrate_gammas(seed, size) for seed in range(60)], 0))


@slow
def test_too_little_overlap_is_refused():
    with pytest.raises(jo.FitError, match="fit with more `draws`"):
        integrate_gammas(0, 20_000, draws=100)


@slow
def test_counts_are_units():
    table = WINE.value_counts(["rating", "temp"]).reset_index()
    by_count, by_unit = jo.Model("rating ~ temp", table, weights="count").fit(), jo.Model("rating ~ temp", WINE).fit()
    expected = by_unit.marginal_likelihood()
    assert_near(by_count.marginal_likelihood(), expected.estimate, expected.se)


def test_a_bayes_factor_is_the_ratio_and_a_loaded_fit_gives_the_same(tmp_path):
    a, b = (jo.Model(formula, DOZEN).fit() for formula in ("y ~ x", "y ~ g"))
    a.save(tmp_path / "a.nc")
    factor, first, second = (
        jo.bayes_factor(jo.load(tmp_path / "a.nc"), b),
        a.marginal_likelihood(),
        b.marginal_likelihood(),
    )
    assert (factor.log, factor.se) == pytest.approx((first.estimate - second.estimate, np.hypot(first.se, second.se)))
    assert f"{np.exp(factor.log):.3g} to 1 for the first" in repr(factor) and "y ~ g" in factor._repr_html_()
    assert "for the second" in repr(jo.bayes_factor(b, a))
    assert f"{first.estimate:.3f} (Monte Carlo error" in repr(first)


@pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
def test_what_has_no_marginal_likelihood_is_refused():
    model = jo.Model("y ~ g", DOZEN)
    fit, key = model.fit(), jax.random.key(0)
    refusals = {
        "needs posterior draws": model.fit("mle").marginal_likelihood,
        "not draws from the prior": model.sample_prior().marginal_likelihood,
        "at least 100 draws": model.fit(draws=20).marginal_likelihood,
        "not to the same data": lambda: jo.bayes_factor(fit, jo.Model("y ~ g", DOZEN[1:]).fit()),
        "b must be a Fit": lambda: jo.bayes_factor(fit, model),
        "proper priors": lambda: jo.marginal_likelihood(
            key, jo.Model("y ~ g", DOZEN, priors={"g[T.b]": Flat()}).problem, fit.params
        ),
        "not of this problem": lambda: jo.marginal_likelihood(key, jo.Model("y ~ 1", DOZEN).problem, fit.params),
        "outside jit": lambda: jax.jit(lambda key: jo.marginal_likelihood(key, model.problem, fit.params))(key),
    }
    for message, call in refusals.items():
        with pytest.raises(jo.InputError, match=message):
            call()
