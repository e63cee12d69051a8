"""The defaults are weak, and do not depend on how a predictor is written."""

import numpy as np
import pandas as pd
import pytest
from samples import DOZEN

import jaxord as jo


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("link", "levels", "slope", "options"),
    [
        ("probit", 5, 2.5, {}),
        slow("logit", 4, 4, {}),
        ("probit", 500, 1.5, {}),
        slow("logit", 500, 3, {}),
        slow("logit", 500, 2, {"scale": "g"}),
        slow("logit", 500, 2, {"thresholds": "equidistant"}),
        slow("logit", 100, 2, {"family": "sequential"}),
        slow("probit", 15, 3, {"family": "sequential"}),
        slow("probit", 60, 1, {"family": "sequential"}),
        slow("logit", 100, 2, {"family": "adjacent"}),
        slow("probit", 5, 2.5, {"scale": "g", "thresholds": "symmetric"}),
        slow("logit", 5, 3, {"family": "adjacent"}),
        slow("probit", 7, 2, {"family": "sequential", "thresholds": "equidistant"}),
    ],
    ids=str,
)
def test_posterior_mean_slopes_stay_near_maximum_likelihood(link, levels, slope, options, report):
    rng, rows = np.random.default_rng(0), max(levels, 300)
    x, g = rng.normal(size=rows), rng.integers(2, size=rows)
    noise = (rng.normal if link == "probit" else rng.logistic)(size=rows) * (1 + g * ("scale" in options))
    data = {"x": x, "g": g, "y": pd.qcut(slope * x + g + noise, levels, labels=False)}
    model = jo.Model("y ~ x + g", data, link=link, **options)
    posterior, best = (model.fit(method).summary().iloc[levels - 1 :] for method in ("gibbs", "mle"))
    shift = ((posterior.estimate - best.estimate) / posterior.sd).abs().max()
    report(f"{shift:.2f} SD")
    assert shift < 0.35


@pytest.mark.parametrize(
    ("formula", "factor", "shift"),
    [("y ~ x * g", 1, 2010), ("y ~ x * g", 1e4, 0), ("y ~ x * g", 1e-6, 0), ("y ~ x + g", 1, 1.7e9)],
)
def test_predictions_do_not_depend_on_units_or_origin(formula, factor, shift):
    data = pd.concat([DOZEN, DOZEN.assign(g=list("ba") * 6)])
    changed = jo.Model(formula, data.assign(x=data.x * factor + shift)).fit().predict_proba()
    np.testing.assert_allclose(changed, jo.Model(formula, data).fit().predict_proba(), atol=1e-5)


def test_flat_priors_are_refused_where_the_posterior_would_be_improper():
    with pytest.raises(jo.InputError, match=r"level 4.*improper"):
        jo.Model("y ~ x", DOZEN, levels=[1, 2, 3, 4], priors={"thresholds": jo.priors.Flat()}).fit()
    with pytest.raises(jo.FitError, match=r"separation.*improper"):
        jo.Model("y ~ x", DOZEN.assign(y=sorted(DOZEN.y)), priors={"coef": jo.priors.Flat()}).fit()


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"z": jo.priors.Normal()}, "no 'z'"),
        ({"coef": jo.priors.Dirichlet()}, "cannot be the prior"),
        ({"coef": jo.priors.Normal([0, 0], 1)}, "shape"),
        ({"x": 3}, "must be Normal"),
    ],
)
def test_a_wrong_prior_is_named(priors, message):
    with pytest.raises(jo.InputError, match=message):
        jo.Model("y ~ x", DOZEN, priors=priors)
