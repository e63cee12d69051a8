"""Marginal likelihoods with ranges, patterns and priors on contrasts, against the likelihood's mean over the prior."""

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import stats

import jaxord as jo
from jaxord.priors import Contrast, Normal, StudentT

pytestmark = pytest.mark.slow
COUNT = 1_000_000
CENTERS = np.array([-1.0, 0, 1])
DATA = pd.DataFrame({"y": [0, 1, 2, 1, 3, 0, 2, 3, 3, 1], "g": [0] * 5 + [1] * 5, "w": [1, 2] * 5})
PRIORS = {"thresholds": Normal(CENTERS, 1), "coef": Normal(0, 1)}


def assert_is_mean(model, cuts, weights=1.0, highest=DATA.y):
    """`cuts` is (cutpoints, draws, rows), from the prior before it is restricted or multiplied by `weights`."""
    weights = weights * (np.diff(cuts, axis=0) > 0).all((0, 2))
    probs = oracle.level_probs(cuts, "cumulative", "logit")
    ranges = enumerate(zip(DATA.y, highest, strict=True))
    likelihoods = np.prod([probs[low : high + 1, :, row].sum(0) for row, (low, high) in ranges], 0)
    mean = np.average(likelihoods, weights=weights)
    error = stats.sem(weights * (likelihoods / mean - 1)) / weights.mean()
    result = model.fit().marginal_likelihood()
    assert abs(result.estimate - np.log(mean)) < oracle.Z_LIMIT * np.hypot(result.se, error)


@pytest.fixture
def normals():
    rng = np.random.default_rng(0)
    return lambda: rng.normal(size=(3, COUNT, 1))


def test_ranges(normals):
    highest = DATA.y + np.array([1, 1, 0, 0, 0, 2, 1, 0, 0, 0])
    model = jo.Model("interval(y, highest) ~ g", DATA.assign(highest=highest), levels=[0, 1, 2, 3], priors=PRIORS)
    assert_is_mean(model, CENTERS[:, None, None] + normals() - normals()[0] * DATA.g.values, highest=highest)
    with pytest.raises(jo.InputError, match="only a range"):
        model.fit().to_idata(predictive=True)


def test_an_effect_with_a_pattern(normals):
    main, trend, _ = normals()
    effect = main + trend * np.arange(1, 4)[:, None, None]
    model = jo.Model("y ~ g", DATA, nonparallel={"g": "cut"}, priors=PRIORS)
    assert_is_mean(model, CENTERS[:, None, None] + normals() - effect * DATA.g.values)


def test_thresholds_with_a_pattern(normals):
    basis = np.linalg.qr(np.column_stack([np.ones(3), np.log([1, 2, 3])]))[0]
    thresholds = np.tensordot(basis @ basis.T, CENTERS[:, None, None] + normals(), 1)
    model = jo.Model("y ~ g", DATA, thresholds="log(cut)", priors=PRIORS)
    assert_is_mean(model, thresholds - normals()[0] * DATA.g.values)


@pytest.mark.parametrize(
    ("prior", "twin"), [(Normal(1, 0.5), stats.norm(1, 0.5)), (StudentT(3, 1, 0.5), stats.t(3, 1, 0.5))]
)
def test_a_prior_on_a_contrast_multiplies_the_coefficients(normals, prior, twin):
    slope, scale, _ = normals()
    priors = PRIORS | {"scale": Normal(0, 0.5), "contrasts": [Contrast({"g": 1}, {"g": 0}, prior)]}
    cuts = (CENTERS[:, None, None] + normals() - slope * DATA.g.values) / np.exp(0.5 * scale * DATA.w.values)
    assert_is_mean(jo.Model("y ~ g", DATA, scale="w", priors=priors), cuts, twin.pdf(slope[:, 0]))


def test_a_prior_on_a_contrast_replaces_the_default(normals):
    priors = {"thresholds": PRIORS["thresholds"], "contrasts": [Contrast({"g": 1}, {"g": 0}, Normal(1, 0.5))]}
    cuts = CENTERS[:, None, None] + normals() - (1 + 0.5 * normals()[0]) * DATA.g.values
    assert_is_mean(jo.Model("y ~ g", DATA, priors=priors), cuts)
