"""A sweep in which every two options meet: Gibbs against NUTS, and maximum likelihood against the truth."""

import itertools
from typing import NamedTuple

import numpy as np
import oracle
import pandas as pd
import pytest

import jaxord as jo


class Case(NamedTuple):
    family: str
    link: str
    thresholds: str
    nonparallel: bool
    scale: bool
    random: bool
    weights: bool
    censored: bool
    pattern: bool
    contrast: bool

    def __str__(self):
        return " ".join([*self[:3], *(name for name in self._fields[3:] if getattr(self, name))])


STRUCTURES = ("flexible", "equidistant", "symmetric", "I(cut ** 2)")
SWITCHES = [
    ("0101111", "1000101", "0000010", "0111111"),
    ("1000101", "0011000", "0100111", "1001010"),
    ("0110110", "0010001", "0001100", "1110001"),
    ("0110000", "1110011", "0001010", "0010110"),
    ("0000100", "0101100", "1111011", "0111110"),
]
"""By link and structure."""
CASES = [
    Case(oracle.FAMILIES[(k + s) % 3], link, structure, *(switch == "1" for switch in SWITCHES[k][s]))
    for k, link in enumerate(oracle.NOISE)
    for s, structure in enumerate(STRUCTURES)
]
SWEEP = [pytest.param(case, id=str(case), marks=pytest.mark.slow) for case in CASES]


def simulate(case, rows, groups):
    """The model and its true parameters."""
    rng = np.random.default_rng(CASES.index(case))
    shape = {
        "flexible": [-1.5, -0.8, 0.3, 1.5],
        "equidistant": [-1.5, -0.5, 0.5, 1.5],
        "symmetric": [-1.5, -0.3, 0.3, 1.5],
        "I(cut ** 2)": [-1.5, -0.9, 0.1, 1.5],
    }
    shape = np.array(shape[case.thresholds])
    thresholds = 0.2 + shape * (1 if case.family == "cumulative" else 0.4)
    by_cut = 0.4 + 0.2 * shape * case.nonparallel
    x, g, w, h = rng.normal(size=rows), rng.integers(2, size=rows), rng.random(rows), np.arange(rows) % groups
    v = rng.integers(2, size=rows)
    data = pd.DataFrame({"x": x, "v": v, "g": g, "w": w, "h": h, "o": 0.3 * rng.normal(size=rows)})
    # An offset changes how scale terms are centred, so half of those cases have one.
    offset = case.scale and case.weights
    eta = 0.5 * x + offset * data.o.to_numpy() + case.random * 0.6 * rng.normal(size=groups)[h]
    growth = 0.1 * case.pattern * np.outer(np.arange(1, 5), v)
    t = (thresholds[:, None] - np.outer(by_cut, g) - growth - eta - 0.3 * v) / np.exp(0.6 * w * case.scale)
    counts = rng.multinomial(
        1 + case.weights * rng.integers(3, size=rows), oracle.level_probs(t, case.family, case.link).T
    )
    row, level = np.nonzero(counts)
    # If censored, a row in three cannot tell the middle levels apart, and another the highest three.
    kind = case.censored * rng.integers(3, size=rows)[row]
    first, last = np.array([[9, 1, 2], [9, 3, 4]])[:, kind]
    blurred = (first <= level) & (level <= last)
    ends = {"lowest": np.where(blurred, first, level), "highest": np.where(blurred, last, level)}
    contrasts = [jo.priors.Contrast({"g": 1}, {"g": 0}, jo.priors.Normal(0, 0.35))] * case.contrast
    model = jo.Model(
        "interval(lowest, highest) ~ x + v + g" + " + offset(o)" * offset + " + (1 | h)" * case.random,
        data.iloc[row].assign(**ends, n=counts[row, level]).reset_index(),
        family=case.family,
        link=case.link,
        thresholds=case.thresholds,
        nonparallel={"g": case.nonparallel, "v": case.pattern and "cut"},
        priors={"contrasts": contrasts},
        scale="w" if case.scale else None,
        weights="n" if case.weights else None,
    )
    return model, [
        *thresholds,
        0.5,
        0.3,
        *by_cut[: 4 if case.nonparallel else 1],
        *[0.1] * case.pattern,
        *[0.6] * (case.scale + case.random),
    ]


def test_the_sweep_covers_every_pair():
    for one, other in itertools.combinations(zip(*CASES, strict=True), 2):
        assert set(zip(one, other, strict=True)) == set(itertools.product(one, other))


@pytest.mark.parametrize("case", SWEEP)
def test_gibbs_agrees_with_nuts(case, report):
    model = simulate(case, 360, 60)[0]
    gibbs = model.fit(draws=2000)
    table = jo.agreement(gibbs, model.fit("nuts", target_accept=0.9))
    worst = table.filter(like="z_").abs().max(axis=None)
    report(f"largest |z| {worst:.1f}, least ESS {gibbs.summary().ess_bulk.min():.0f}")
    assert table.agrees.all()


@pytest.mark.parametrize("case", SWEEP)
def test_mle_recovers_the_truth(case, report):
    model, truth = simulate(case, 20_000, 1000)
    summary = model.fit("mle", penalized=False).summary()
    z = (summary.estimate - truth) / summary.sd
    report(f"largest |z| {z.abs().max():.1f}, largest standard error {summary.sd.max():.3f}")
    assert z.abs().max() < oracle.Z_LIMIT
    assert summary.sd.max() < 0.1
