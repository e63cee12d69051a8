"""A long call says how much of it is done."""

import io
import sys

import numpy as np
import pandas as pd
import pytest

import jaxord as jo
from jaxord.fitting.runs import Sampled
from jaxord.runtime.progress import listener, reporting_to, step, tracked
from jaxord.uncertainty.propagation import Draws


def invented():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": np.arange(60) % 3, "x": rng.normal(size=60), "g": np.arange(60) // 4})
    flat = rng.normal([-0.5, 0.7, 0.3], 0.01, (1, 100, 3))
    return jo.Fit(jo.Model("y ~ x", data).frame, Draws(flat), Sampled("gibbs", {}))


def test_steps_share_out_the_step_that_holds_them():
    seen = []
    with reporting_to(seen.append):
        with step(0):
            list(tracked("ab"))
        for _ in tracked("ab"):
            with step(0.5):
                listener()(0.5)
    assert sorted(set(seen)) == [0, 0.125, 0.25, 0.5, 0.625, 0.75, 1]
    assert seen == sorted(seen)


@pytest.mark.filterwarnings("ignore:LOO is unreliable")
@pytest.mark.parametrize(
    "call",
    [jo.Fit.predict, jo.Fit.loo, lambda fit: fit.loo("g"), lambda fit: fit.contrast("x", measure="risk_ratio")],
    ids=["predict", "loo", "loo of groups", "contrast"],
)
def test_a_call_moves_steadily_to_its_end(call, monkeypatch):
    monkeypatch.setattr("jaxord.uncertainty.blocks._BLOCK_CELLS", 3200)
    monkeypatch.setattr("jaxord.uncertainty.blocks._UNIT_BLOCK_ROWS", 16)
    monkeypatch.setattr("jaxord.uncertainty.blocks._ACCELERATOR_BLOCKS", 1)
    seen = []
    with reporting_to(seen.append):
        call(invented())
    assert seen[-1] == pytest.approx(1)
    assert np.diff(seen, prepend=0).min() >= 0
    assert np.diff(seen, prepend=0).max() < 0.3


@pytest.mark.parametrize(("terminal", "quiet", "shown"), [(True, 0, True), (True, 1000, False), (False, 0, False)])
def test_a_bar_appears_only_in_a_terminal_and_after_a_while(terminal, quiet, shown, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("jaxord.report.progress._QUIET_SECONDS", quiet)
    invented().predict_proba()
    assert ("predict_proba" in stream.getvalue()) == shown
