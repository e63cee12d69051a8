"""Simulated cumulative probit data: response `y`, correlated predictors `x0`..., and groups `g` and `h`."""

from pathlib import Path

import numpy as np
import pandas as pd

_LIKERT = (0.1, 0.2, 0.35, 0.25, 0.1)
# name: rows, predictors, the levels' shares, and the number of groups of each random intercept
SHAPES = {
    "small": (200, 3, (0.2, 0.3, 0.3, 0.2), ()),
    "survey": (10_000, 10, _LIKERT, ()),
    "rare": (20_000, 5, (0.97, 0.02, 0.007, 0.003), ()),
    "wide": (5_000, 100, _LIKERT, ()),
    "scores": (5_000, 5, (0.02,) * 50, ()),
    "groups": (6_000, 4, _LIKERT, (1_000,)),
    "crossed": (20_000, 4, _LIKERT, (1_000, 200)),
    "million": (1_000_000, 20, (0.05, 0.1, 0.2, 0.3, 0.2, 0.1, 0.05), ()),
}
NAMES = ("pneumo", *SHAPES)
_GROUP_SDS = {"g": 1.0, "h": 0.5}


def load(name, seed):
    if name == "pneumo":
        return _one_row_per_miner()
    return simulate(*SHAPES[name], seed)


def simulate(rows, width, shares, groups, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((width, rows))
    for j in range(1, width):  # neighbours correlate at 0.5
        x[j] = 0.5 * x[j - 1] + 0.75**0.5 * x[j]
    latent = rng.normal(0, width**-0.5, width) @ x + rng.standard_normal(rows)
    columns = {f"x{j}": column for j, column in enumerate(x)}
    for (factor, sd), count in zip(_GROUP_SDS.items(), groups, strict=False):
        columns[factor] = rng.permutation(rows) % count
        latent += sd * rng.standard_normal(count)[columns[factor]]
    return pd.DataFrame({"y": np.digitize(latent, np.quantile(latent, np.cumsum(shares)[:-1]))} | columns)


def _one_row_per_miner():
    table = pd.read_csv(Path(__file__).parent.parent / "data" / "pneumo.csv", index_col="exposure")
    group, level = np.indices(table.shape).reshape(2, -1).repeat(table.to_numpy().ravel(), axis=1)
    years = table.index.to_numpy()[group]
    return pd.DataFrame({"y": level, "x0": (years - years.mean()) / years.std()})


def predictors(data):
    return [name for name in data if name.startswith("x")]


def factors(data):
    return [name for name in _GROUP_SDS if name in data]


def formula(data):
    return "y ~ " + " + ".join(predictors(data) + [f"(1 | {name})" for name in factors(data)])
