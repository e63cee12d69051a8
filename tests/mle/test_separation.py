"""The quick proof of overlap, against the linear program."""

import numpy as np
import pytest

from jaxord import core
from jaxord.mle.separation import _Constraints, sample_overlaps


def problem_of(rng, rows, levels, noise, **options):
    X = np.column_stack([rng.normal(size=rows), np.arange(rows) < 2])
    latent = X[:, 0] + noise * rng.logistic(size=rows)
    return core.Problem(X, latent.argsort().argsort() * levels // rows, levels, **options)


@pytest.mark.parametrize("family", ["cumulative", "sequential", "adjacent"])
@pytest.mark.parametrize("levels", [2, 3, 10])
def test_overlap_is_never_proved_of_separated_data(x64, family, levels):
    rng = np.random.default_rng(levels)
    problems = [problem_of(rng, 20, levels, noise, family=family) for noise in [0, 0.02, 0.1, 0.3, 1] * 4]
    proved = np.array([sample_overlaps(problem) for problem in problems])
    separated = np.array([bool(_Constraints(problem).sparsest_direction([])) for problem in problems])
    assert proved.any() and separated.any()
    assert not (proved & separated).any()


def test_overlap_is_proved_with_thousands_of_levels(x64):
    assert sample_overlaps(problem_of(np.random.default_rng(0), 6000, 3000, 1))
