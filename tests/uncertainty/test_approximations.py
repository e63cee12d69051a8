"""The short cuts that long calls take, against SciPy at every row and draw.

The Monte Carlo error of a mean of 4,000 independent draws is 0.016 posterior SDs, and that of a quantile more.
"""

import numpy as np
import oracle
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import special

import jaxord as jo
from jaxord.checks.pareto import smooth
from jaxord.fitting.runs import Sampled
from jaxord.uncertainty import interpolation
from jaxord.uncertainty.propagation import Draws

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore:LOO is unreliable")
MOST_SDS = 1e-3
ROWS, DRAWS = 1500, 200
NODES = np.linspace(-8, 8, 81)
LOG_WEIGHTS = special.log_softmax(-(NODES**2) / 2)


@pytest.fixture(autouse=True)
def every_job_is_long(monkeypatch):
    monkeypatch.setattr("jaxord.uncertainty.rowwise._MANY_EVALUATIONS", 0)
    monkeypatch.setattr("jaxord.checks.loo._MANY_EVALUATIONS", 0)


@pytest.fixture
def interpolated(monkeypatch):
    """The number of rows in each curve that was made."""
    counts, original = [], interpolation.Interpolation._eta

    def counted(self, run, *arguments):
        counts.append(len(run))
        return original(self, run, *arguments)

    monkeypatch.setattr(interpolation.Interpolation, "_eta", counted)
    return counts


class Invented:
    """A fit whose draws are made up, and its probabilities by hand. The predictor x lies about `origin`."""

    def __init__(self, terms, rows=ROWS, spread=0.03, origin=0, **options):
        rng = np.random.default_rng(0)
        columns = {"x": origin + rng.normal(size=rows), "w": rng.normal(size=rows)}
        counts = {"y": 4, "d": 2, "g": rows // 10, "h": 7}
        self.data = pd.DataFrame(columns | {name: rng.permutation(rows) % count for name, count in counts.items()})
        self.data["top"] = self.data.g // 3
        frame = jo.Model(f"y ~ {terms}", self.data, **options).frame
        problem, self.family, self.link = frame.problem, frame.problem.family, frame.problem.link
        center = np.r_[-1, 0, 1.2, np.full(problem.num_params - 3, 0.6), rng.normal(0, 0.6, problem.num_effects)]
        flat = center + rng.normal(0, spread, (DRAWS, len(center)))
        flat[:, :3] += origin * flat[:, [3]]
        self.fit = jo.Fit(frame, Draws(flat[None]), Sampled("gibbs", {}))
        self.params = problem.unflatten(flat)

    def effects(self, factor, term=0):
        """(draws, rows)"""
        name = self.fit.frame.groupings[factor].name
        return self.params.effects[factor][:, self.data[name], term]

    def probs(self, shift=0, **columns):
        """(levels, draws, rows)"""
        data, params = self.data.assign(**columns), self.params
        x, d = data.x.to_numpy(), data.d.to_numpy()
        cuts = params.thresholds.T[..., None] - params.nonparallel.sum(1).T[..., None] * d
        t = (cuts - params.coef[:, :1] * x - shift) / np.exp(params.scale.sum(1, keepdims=True) * d)
        return oracle.level_probs(t, self.family, self.link)

    def averaged(self, **columns):
        """Over a random intercept."""
        nodes = zip(NODES[::2], 2 * np.exp(LOG_WEIGHTS[::2]), strict=True)
        return sum(weight * self.probs(self.params.sd * node, **columns) for node, weight in nodes)

    def log_lik(self, probs):
        """(rows, draws)"""
        return np.log(probs[self.data.y, :, np.arange(len(self.data))])


def assert_summarizes(table, values):
    """`values` has the draws first."""
    values = values.reshape(len(values), -1)
    sd = values.std(0, ddof=1)
    expected = np.column_stack([values.mean(0), sd, *np.quantile(values, [0.025, 0.975], axis=0)])
    assert (np.abs(table[["estimate", "sd", "lower", "upper"]] - expected).max(axis=1) < MOST_SDS * sd).all()


def assert_scores(loo, log_lik):
    elpd, _, log_cpo, shape = smooth(log_lik).T
    errors = np.abs([loo.pointwise.elpd - elpd, loo.pointwise.log_cpo - log_cpo])
    assert (errors / log_lik.std(1)).max() < MOST_SDS
    # Its own standard error is about 0.1.
    np.testing.assert_allclose(loo.pointwise.pareto_k, shape, atol=0.01)


def assert_rows_match(case, probs, effects="average"):
    assert_summarizes(case.fit.predict(effects=effects), probs.transpose(1, 2, 0))
    errors = case.fit.predict_proba(effects=effects) - probs.mean(1).T
    assert (np.abs(errors) < MOST_SDS * probs.std(1).T).all(axis=None)


@pytest.mark.parametrize(
    "options",
    [
        {"origin": 1e5},
        {"family": "sequential", "link": "probit", "nonparallel": "d", "scale": "d", "terms": "x + d"},
        pytest.param({"spread": 1e-6}, marks=slow),
        pytest.param({"family": "adjacent"}, marks=slow),
        *(pytest.param({"link": link}, marks=slow) for link in ("probit", "cloglog", "cauchit")),
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_interpolated_rows_are_exact_to_far_below_the_monte_carlo_error(options, interpolated):
    case = Invented(**{"terms": "x"} | options)
    assert_rows_match(case, probs := case.probs())
    assert_scores(case.fit.loo(), case.log_lik(probs))
    assert sum(interpolated) > 2 * ROWS


def test_fitted_effects_are_part_of_eta(interpolated):
    case = Invented("x + (1 + w | g) + (1 | h)")
    probs = case.probs(case.effects(0) + case.effects(0, 1) * case.data.w.to_numpy() + case.effects(1))
    assert_rows_match(case, probs, "fitted")
    assert_scores(case.fit.loo(), case.log_lik(probs))
    assert sum(interpolated) == 3 * ROWS


def test_averages_over_effects_are_interpolated(interpolated):
    case = Invented("x + (1 | g)", rows=300)
    assert_rows_match(case, probs := case.averaged())
    differences = (case.averaged(x=case.data.x + 1) - probs).mean(-1).T
    assert_summarizes(case.fit.contrast("x", measure="probability_difference"), differences)
    assert sum(interpolated) == 4 * 300


@pytest.mark.parametrize("scale", [None, pytest.param("x", marks=slow)])
def test_slopes_are_interpolated_if_only_eta_moves(scale, interpolated):
    case = Invented("x + I(x**2) + offset(x / 2)", rows=300, scale=scale)
    (linear, square), stretch = case.params.coef.T[..., None], case.params.scale.sum(1, keepdims=True)

    def averaged(x):
        t = (case.params.thresholds.T[..., None] - (linear + 1 / 2) * x - square * x * x) / np.exp(stretch * x)
        return oracle.level_probs(t, "cumulative", "logit").mean(-1).T

    x, step = case.data.x.to_numpy(), 1e-5
    assert_summarizes(case.fit.slopes("x"), (averaged(x + step) - averaged(x - step)) / (2 * step))
    assert bool(interpolated) == (scale is None)


def test_rows_that_no_polynomial_fits_are_computed_exactly(interpolated):
    case = Invented("x", link="cauchit")
    x = case.data.x.mask(case.data.x > 1.5, 20 * case.data.x)
    assert_summarizes(case.fit.predict(case.data.assign(x=x)), case.probs(x=x).transpose(1, 2, 0))
    assert 0 < sum(interpolated) < ROWS


@pytest.mark.parametrize(("unit", "origin"), [("g", 1e5), pytest.param("h", 0, marks=slow)])
def test_a_crossed_factor_is_left_out_in_single_precision(unit, origin):
    case = Invented("x + (1 | g) + (1 | h)", rows=300, origin=origin)
    own = [grouping.name for grouping in case.fit.frame.groupings].index(unit)
    membership = pd.get_dummies(case.data[unit]).to_numpy(float).T
    sd, others = case.params.sd[:, [own]], case.effects(1 - own)
    by_node = np.array([membership @ case.log_lik(case.probs(others + sd * node)) for node in NODES])
    assert_scores(case.fit.loo(unit), special.logsumexp(by_node + LOG_WEIGHTS[:, None, None], 0))


@slow
def test_nested_factors_are_left_out_in_single_precision():
    case = Invented("x + (1 | top) + (1 | g)", rows=60)
    membership, nodes = pd.get_dummies(case.data.g).to_numpy(float).T, NODES[::2]
    log_weights, (outer, inner) = special.log_softmax(LOG_WEIGHTS[::2])[:, None, None], case.params.sd.T[..., None]

    def given(shift):
        by_node = np.array([membership @ case.log_lik(case.probs(shift + inner * node)) for node in nodes])
        return special.logsumexp(by_node + log_weights, 0).reshape(2, 3, DRAWS).sum(1)

    by_node = np.array([given(outer * node) for node in nodes])
    assert_scores(case.fit.loo("top"), special.logsumexp(by_node + log_weights, 0))


@pytest.mark.parametrize("spread", [1e-4, 0.1, 1, 5, 25])
def test_pareto_smoothing_is_arvizs_for_light_tails_and_heavy_ones(spread):
    log_lik = spread * np.random.default_rng(0).normal(size=(5, 4000))
    log_weights, shapes = array_stats.psislw(log_lik, r_eff=1.0)
    elpd, *_, shape = smooth(log_lik).T
    np.testing.assert_allclose(shape, shapes, atol=1e-6)
    np.testing.assert_allclose(elpd, special.logsumexp(log_lik + log_weights, 1), atol=1e-8)
