"""A nonparallel cumulative fit keeps its curves in order at the rows that a contrast of a factor asks about."""

import numpy as np
import oracle
import pandas as pd
import pytest

import jaxord as jo
from jaxord.runtime.tracing import evolve


def trial(rows=150):
    """The old are hardly ever treated, and level 1 is rare among the treated."""
    rng = np.random.default_rng(0)
    age = rng.normal(size=rows)
    treated = (age + rng.normal(size=rows) < 0).astype(int)
    cuts = np.column_stack([-0.5 + 0.4 * treated, 0.5 - 0.1 * age])
    return pd.DataFrame({"age": age, "arm": treated, "y": (rng.logistic(size=(rows, 1)) > cuts).sum(1)})


def least_gaps(flat, data):
    """Of each draw, over all the rows with the treatment set either way."""
    steps = np.diff(flat.reshape(-1, 3, 2))[..., 0]
    return np.min([steps @ [np.ones(len(data)), -np.full(len(data), arm), -data.age] for arm in (0, 1)], (0, 2))


def test_the_rows_are_the_corners_that_the_data_lack():
    data = pd.DataFrame({"y": [0, 1, 2] * 2, "arm": list("aaabbb"), "age": [1, 2, 9, 0, 3, 4], "z": [1, 0, 0, 1, 1, 0]})
    rows = jo.Model("y ~ arm + age + z", data, nonparallel="arm + age").problem.ordered_at
    assert np.unique(rows, axis=0).tolist() == [[0, 0], [1, 9]]
    for options in {"nonparallel": "arm"}, {"nonparallel": True, "family": "sequential"}:
        assert jo.Model("y ~ arm + age", data, **options).problem.ordered_at is None


@pytest.mark.slow
@pytest.mark.parametrize("nonparallel", [True, {"arm": "cut", "age": "cut"}], ids=str)
def test_no_draw_voids_a_contrast(nonparallel):
    model = jo.Model("y ~ arm + age", trial(), nonparallel=nonparallel)
    for fit in model.fit(), model.sample_prior(thin=5), model.fit("mle").bootstrap(200):
        assert np.isfinite(fit.contrast("arm", [0, 1]).estimate).all()


@pytest.mark.slow
def test_the_posterior_is_the_unrestricted_one_less_the_draws_that_cross(tmp_path):
    data = trial()
    model = jo.Model("y ~ arm + age", data, nonparallel=True)
    restricted = model.fit(draws=5000).draws.to_numpy()
    model.frame = evolve(jo.Model("y ~ arm + age", data, nonparallel=True).frame, orders_switched_rows=False)
    unrestricted = model.fit(draws=5000)
    kept = least_gaps(unrestricted.draws.to_numpy(), data) > 0
    assert (least_gaps(restricted, data) > 0).all()
    assert kept.mean() < 0.99
    summary = unrestricted.summary()
    error = summary.sd * np.sqrt(3 / summary.ess_bulk)
    assert (np.abs(restricted.mean(0) - unrestricted.draws[kept].mean()) < oracle.Z_LIMIT * error).all()

    unrestricted.save(tmp_path / "fit.nc")
    loaded = jo.load(tmp_path / "fit.nc")
    with pytest.warns(jo.FitWarning, match="cross"):
        assert loaded.contrast("arm", [0, 1]).estimate.isna().all()
    assert jo.Model.of(loaded).problem.ordered_at is not None
