"""Models with too many effects for a dense matrix."""

import numpy as np
import pandas as pd
import pytest

import jaxord as jo
from jaxord.runtime.tracing import evolve

pytestmark = pytest.mark.slow
CUTS, SLOPE, SDS = [-1, 0, 1.5], 0.5, [1.0, 0.7]
FORMULA = "y ~ x + (1 | a) + (1 | b)"


def simulated(a, b):
    rng = np.random.default_rng(0)
    x = rng.normal(size=len(a))
    eta = SLOPE * x + sum(sd * rng.normal(size=g.max() + 1)[g] for sd, g in zip(SDS, (a, b), strict=True))
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": np.digitize(eta + rng.logistic(size=len(a)), CUTS)})


def crossed(rows, first, second):
    return simulated(*np.random.default_rng(1).integers(0, [[first], [second]], (2, rows)))


def test_the_iterative_solver_gives_the_dense_ones_fit(x64):
    problem = jo.Model(FORMULA, crossed(1500, 120, 40)).problem
    dense, iterative = (jo.mle.fit(evolve(problem, solver=solver), 3) for solver in ("dense", "iterative"))
    in_estimate, in_loglik = iterative.probe_errors.tolist()
    distance = np.linalg.norm(np.linalg.solve(dense.cov_root, iterative.params.flatten() - dense.params.flatten()))
    assert distance < 4 * in_estimate < 0.1
    assert float(iterative.loglik) == pytest.approx(float(dense.loglik), abs=4 * in_loglik)
    np.testing.assert_allclose(np.diag(iterative.cov) ** 0.5, np.diag(dense.cov) ** 0.5, rtol=0.01)


def test_many_terms_give_the_fit_of_the_algebra_that_is_written_out(monkeypatch):
    rng, group = np.random.default_rng(2), np.arange(3000) // 50
    x, effects = rng.normal(size=(3000, 2)), rng.normal(size=(60, 3))[group]
    y = np.digitize(effects[:, 0] + (x * effects[:, 1:]).sum(1) + rng.logistic(size=3000), CUTS)
    model = jo.Model("y ~ x + z + (1 + x + z | g)", {"y": y, "x": x[:, 0], "z": x[:, 1], "g": group})
    written_out = model.fit("mle", quadrature=1).summary()[["estimate", "sd"]]
    for module in ("core.covariance", "core.likelihood", "inference.mixed.by_group"):
        monkeypatch.setattr(f"jaxord.{module}.FEW_TERMS", 0)
    # Another limit on the iterations makes it another program, which is traced with the patch.
    by_library = model.fit("mle", quadrature=1, max_iterations=99).summary()[["estimate", "sd"]]
    np.testing.assert_allclose(by_library, written_out, atol=1e-5)


@pytest.mark.parametrize("solver", ["nested", "iterative"])
def test_both_methods_recover_the_truth_from_thousands_of_groups(solver):
    rows = np.arange(31_000)
    model = jo.Model(FORMULA, simulated(rows // 5, rows // 10) if solver == "nested" else crossed(40_000, 3500, 800))
    assert model.problem.solver == solver
    fits = model.fit("mle"), model.fit()
    for summary in (fit.summary() for fit in fits):
        assert (np.abs(summary.estimate - [*CUTS, SLOPE, *SDS]) < 4 * summary.sd).all()
    assert jo.agreement(*fits).agrees.all()
    assert ("probes" in fits[0].integration) == (solver == "iterative")
