"""Each solver for the effects' precision, against the whole matrix written out in NumPy."""

import jax
import numpy as np
import pytest
from scipy.linalg import block_diag, logm

import jaxord as jo
from jaxord.core.groups import Groups
from jaxord.inference.mixed.precision import Precision
from jaxord.inference.mixed.precision.iterative import PROBES, probes, solve_and_log
from jaxord.runtime.tracing import evolve

ROWS, BATCHES = 240, 40
RNG = np.random.default_rng(0)
SLOPE = np.column_stack([np.ones(ROWS), RNG.normal(size=ROWS)])
PUPILS, RATERS = np.arange(ROWS) // 4, RNG.permutation(ROWS) % 12
NESTED = [Groups(PUPILS // 12, 5), Groups(PUPILS, 60, SLOPE), Groups(PUPILS // 3, 20, SLOPE)]
CROSSED = [Groups(RATERS, 12, SLOPE), Groups(PUPILS, 60), Groups(RATERS // 4, 3), Groups(np.arange(ROWS) % 7, 7)]


def problem_with(groups):
    return jo.core.Problem(SLOPE[:, 1:], np.arange(ROWS) % 3, num_levels=3, groups=groups)


def written_out(problem, roots, curvature):
    blocks = [
        (np.eye(factor.size)[problem.rows.codes[f]][:, :, None] * problem.rows.terms(f)[:, None]).reshape(ROWS, -1)
        for f, factor in enumerate(problem.factors)
    ]
    repeated = [root for root, factor in zip(roots, problem.factors, strict=True) for _ in range(factor.size)]
    design = np.hstack(blocks) @ block_diag(*repeated)
    return np.eye(design.shape[1]) + design.T @ (curvature[:, None] * design)


@pytest.mark.parametrize(("groups", "solver"), [(NESTED, "nested"), (CROSSED, "dense"), (CROSSED, "iterative")])
def test_solutions_and_determinants(groups, solver, x64):
    rng, problem = np.random.default_rng(1), evolve(problem_with(groups), solver=solver)
    roots = tuple(np.tril(rng.uniform(0.3, 1.5, (f.terms, f.terms))) for f in problem.factors)
    curvature, right = rng.uniform(0.05, 0.5, ROWS), tuple(rng.normal(size=(f.size, f.terms)) for f in problem.factors)

    @jax.jit
    def solved_and_logs(problem, roots, curvature, right):
        precision = Precision.of(problem, roots, curvature)
        logs = jax.lax.map(lambda batch: -2 * sum(map(sum_of, precision.log_volumes(problem, batch))), batches)
        return precision.solve(problem, right), logs

    batches, sum_of = np.arange(BATCHES), jax.numpy.sum
    solved, logs = jax.device_get(solved_and_logs(problem, roots, curvature, right))
    matrix = written_out(problem, roots, curvature)
    expected = np.linalg.solve(matrix, np.concatenate(right, None))
    np.testing.assert_allclose(np.concatenate(solved, None), expected, atol=1e-6)
    error = logs.std(ddof=1) / BATCHES**0.5
    assert logs.mean() == pytest.approx(np.linalg.slogdet(matrix)[1], abs=4 * error + 1e-9)
    # As many probes of the whole matrix, with nothing eliminated, would have this error (Hutchinson, 1990).
    plain = (4 * np.square(np.tril(logm(matrix), -1)).sum() / (PROBES * BATCHES)) ** 0.5
    assert error < (plain if solver == "iterative" else 1e-9)


def test_lanczos_quadrature_gives_each_probes_form_in_the_logarithm(x64):
    values, vectors = np.geomspace(1e-3, 30, 50), np.linalg.qr(np.random.default_rng(2).normal(size=(50, 50)))[0]
    matrix, z = (vectors * values) @ vectors.T, probes(0, 50, np.float64)
    logs = jax.jit(lambda z: solve_and_log(lambda columns: matrix @ columns, z)[1])(z)
    np.testing.assert_allclose(logs, np.log(values) @ np.square(vectors.T @ z), atol=1e-4)


def test_the_structure_chooses_the_solver():
    rows = np.arange(ROWS)
    large = [Groups(rows % 239, 6000), Groups(rows % 7 * 30 + rows % 2, 4000)]
    assert [problem_with(groups).solver for groups in (NESTED, CROSSED, large)] == ["nested", "dense", "iterative"]
