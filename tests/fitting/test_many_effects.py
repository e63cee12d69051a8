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
    in_estimate, in_loglik = iterative.probe_errors
    distance = np.linalg.norm(np.linalg.solve(dense.cov_root, iterative.params.flatten() - dense.params.flatten()))
    assert distance < 4 * in_estimate < 0.1
    assert iterative.loglik == pytest.approx(dense.loglik, abs=4 * in_loglik)
    np.testing.assert_allclose(np.diag(iterative.cov) ** 0.5, np.diag(dense.cov) ** 0.5, rtol=0.01)


@pytest.mark.parametrize("solver", ["nested", "iterative"])
def test_both_methods_recover_the_truth_from_thousands_of_groups(solver):
    rows = np.arange(31_000)
    model = jo.Model(FORMULA, simulated(rows // 5, rows // 10) if solver == "nested" else crossed(40_000, 3500, 3100))
    assert model.problem.solver == solver
    fits = model.fit("mle"), model.fit(draws=500)
    for summary in (fit.summary() for fit in fits):
        assert (np.abs(summary.estimate - [*CUTS, SLOPE, *SDS]) < 4 * summary.sd).all()
    assert jo.agreement(*fits).agrees.all()
    assert ("probes" in fits[0].integration) == (solver == "iterative")
