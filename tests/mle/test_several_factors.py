"""`mle` with several factors and small groups, against the likelihood summed on a plain grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import jaxord as jo

Z = np.linspace(-6, 6, 97)
LOG_WEIGHTS = special.log_softmax(-Z * Z / 2)


def nested(held, outer_sd, groups=300, seed=0):
    """Groups of three rows with an SD of 3 and a rare outcome, on which Laplace's approximation fails."""
    rng, g = np.random.default_rng(seed), np.arange(3 * groups) // 3
    t = rng.integers(2, size=groups)[g]
    # Normal quantiles, since a few random sites can have so little spread that the maximum is on the boundary.
    sites = special.ndtri((np.arange(groups // held) + 0.5) / (groups // held))
    eta = t + 3 * rng.normal(size=groups)[g] + outer_sd * sites[g // held]
    return pd.DataFrame(
        {"g": g, "site": g // held, "t": t, "y": np.digitize(eta + rng.logistic(size=len(g)), [3.5, 5])}
    )


def exact_loglik(data, p):
    eta = p[2] * np.arange(2)[:, None, None] + p[3] * Z[:, None] + p[4] * Z
    low, high = special.expit(p[0] - eta), special.expit(p[1] - eta)
    log_probs = np.log(np.stack([low, high - low, 1 - high]) + 1e-300)
    groups = pd.crosstab(data.g, data.y).join(data.groupby("g")[["t", "site"]].first())
    patterns, which = np.unique(groups.to_numpy()[:, :4], axis=0, return_inverse=True)
    given_site = [
        special.logsumexp(np.tensordot(row[:3], log_probs[:, row[3]], 1) + LOG_WEIGHTS, 1) for row in patterns
    ]
    by_site = pd.DataFrame(np.array(given_site)[which]).groupby(groups.site.to_numpy()).sum()
    return special.logsumexp(by_site.to_numpy() + LOG_WEIGHTS, 1).sum()


@pytest.mark.slow
@pytest.mark.parametrize("held", [30, 2])
def test_the_default_reaches_the_exact_maximum(held):
    data = nested(held, 2.0)
    fit = jo.Model("y ~ t + (1 | site) + (1 | g)", data).fit("mle")
    estimate, root = fit.params.flatten(), np.linalg.cholesky(fit.cov.to_numpy())
    here, (up, down) = (
        exact_loglik(data, estimate),
        np.array([[exact_loglik(data, estimate + s * step) for step in root.T] for s in (0.1, -0.1)]),
    )
    assert fit.loglik == pytest.approx(here, abs=0.1)
    # Along the columns of the root, the exact Newton step is in standard errors and the exact curvature is 1.
    assert np.linalg.norm(up - down) / 0.2 < 0.1
    np.testing.assert_allclose((2 * here - up - down) / 0.01, 1, atol=0.05)
    assert "Laplace" not in fit.integration


def crossed(rows_in_b, sd):
    rng, rows = np.random.default_rng(0), np.arange(900)
    a, b = rows // 3, rng.permutation(rows) // rows_in_b
    eta = sd * (rng.normal(size=900)[a] + rng.normal(size=900)[b])
    return pd.DataFrame({"a": a, "b": b, "y": np.digitize(eta + rng.logistic(size=900), [-2, 0, 2])})


@pytest.mark.slow
def test_crossed_factors_with_one_of_small_groups_lie_close_to_the_posterior():
    model = jo.Model("y ~ (1 | a) + (1 | b)", crossed(18, 2.5))
    assert jo.agreement(model.fit("mle"), model.fit()).agrees.all()


@pytest.mark.slow
def test_where_no_rule_is_accurate_mle_refuses_and_laplace_stays_on_request():
    model = jo.Model("y ~ (1 | a) + (1 | b)", crossed(3, 3.0))
    with pytest.raises(jo.FitError, match=r"standard errors off\. Fit by gibbs"):
        model.fit("mle")
    assert model.fit("mle", quadrature=1).integration == "Laplace approximation"


_rng = np.random.default_rng(0)
VISITS = pd.DataFrame({"id": np.arange(120) // 4, "time": np.arange(120) % 4, "y": _rng.integers(3, size=120)})
VISITS = VISITS.assign(
    arm=np.where(VISITS.id % 2, "b", "a"), side=np.where(VISITS.time % 2, "l", "r"), x=_rng.normal(size=120)
)
VISITS = VISITS.assign(age=40 + VISITS.id, site=VISITS.id % 3)


@pytest.mark.parametrize(
    ("formula", "rows", "message"),
    [
        ("y ~ (arm | id)", 4, r"'arm\[T.b\]' by 'id'"),
        ("y ~ (0 + arm | id)", 4, r"'arm\[b\]' by 'id'"),
        ("y ~ (time | id)", 2, "told from noise"),
        ("y ~ (C(time) | id)", 4, "told from noise"),
        ("y ~ (side | id) + (1 | id:side)", 4, "by 'id' and 'Intercept' by 'id:side'"),
        ("y ~ C(site):x + (0 + x | site)", 4, "'site:x' is a fixed effect too"),
        ("y ~ C(site) + (0 + side | site) + side:C(site)", 4, "fixed effect too"),
    ],
)
def test_random_terms_that_the_design_cannot_identify_are_refused(formula, rows, message):
    with pytest.raises(jo.InputError, match=message):
        jo.Model(formula, VISITS[VISITS.time < rows])


@pytest.mark.parametrize(
    "bars",
    [
        "(0 + arm || id)",
        "(age | id)",
        "(time | id)",
        "(I(time + 2010) | id)",
        "(side | id)",
        "(1 | id/side)",
        "(arm | site)",
    ],
)
def test_those_that_it_can_are_taken(bars):
    assert jo.Model(f"y ~ x + {bars}", VISITS).frame.sd_names
