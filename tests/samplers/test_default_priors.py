"""The defaults are weak, and do not depend on how a predictor is written."""

import numpy as np
import pandas as pd
import pytest
from samples import DOZEN

import jaxord as jo


@pytest.mark.parametrize(("link", "levels", "slope"), [("probit", 5, 2.5), ("logit", 4, 4), ("probit", 300, 1.5)])
def test_posterior_mean_slopes_stay_near_maximum_likelihood(link, levels, slope):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=300), rng.integers(2, size=300)
    latent = slope * x + g + (rng.normal if link == "probit" else rng.logistic)(size=300)
    model = jo.Model("y ~ x + g", {"x": x, "g": g, "y": pd.qcut(latent, levels, labels=False)}, link=link)
    posterior, best = (model.fit(method).summary().loc[["x", "g"]] for method in ("gibbs", "mle"))
    assert ((posterior.estimate - best.estimate).abs() < 0.35 * posterior.sd).all()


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
