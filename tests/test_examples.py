"""The examples, as a user runs them."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import oracle
import pytest
from scipy import special

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.slow
def test_the_pneumoconiosis_study_reaches_its_conclusion(tmp_path):
    command = [sys.executable, EXAMPLES / "pneumoconiosis.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    text = " ".join(result.stdout.split())
    assert "FitWarning" not in result.stderr
    assert "False" not in text, "some sampler disagrees with NUTS"
    assert re.search(r"with probability 0\.98\d; .* ratio is 4\.55, p = 0\.033", text)
    assert "0.225, p = 0.635" in text
    assert "not nested" in text
    # tests/checks/test_evidence.py has this Bayes factor by quadrature.
    assert re.search(r"slope SD 10, per SD of exposure: .*? log 3\.7\d\d ", text)
    assert {path.stem for path in tmp_path.glob("*.png")} == {"observed", "curves", "slopes", "cpo"}


@pytest.mark.slow
def test_the_marginal_odds_example_writes_its_table_and_figure(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "marginal_odds.py", tmp_path], check=True)
    assert "15.5 (5.3 to 45.4),21.4 (6.7 to 68.6)" in (tmp_path / "marginal_odds.csv").read_text()
    assert (tmp_path / "marginal_odds.png").stat().st_size > 0


@pytest.mark.slow
def test_the_plain_average_ranks_two_films_the_wrong_way_round(tmp_path, capsys):
    runpy.run_path(EXAMPLES / "ratings.py")["main"](tmp_path)
    assert "First by the plain average: Pleasant. First by the model: Divisive." in capsys.readouterr().out
    assert (tmp_path / "ratings.png").stat().st_size > 0


@pytest.mark.slow
def test_the_arthritis_trial_goes_from_a_frame_to_a_table_and_two_figures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    effects = runpy.run_path(script := EXAMPLES / "arthritis.py")["effects"]
    # From R's ordinal::clmm with nAGQ = 21: its probabilities, integrated over the patient's effect on a fine grid.
    np.testing.assert_allclose(
        effects.xs("3|4", level="cutpoint").estimate, [0.0686538, 0.1179602, 0.1636038], atol=1e-4
    )
    assert {path.name for path in tmp_path.glob("*.png")} == {"arthritis_course.png", "arthritis_bars.png"}
    assert len(script.read_text().splitlines()) < 30 and "numpy" not in script.read_text()


def run(name):
    return runpy.run_path(EXAMPLES / f"{name}.py")["main"]()


@pytest.mark.slow
def test_loo_and_bayes_factors_rank_the_models_of_stays_alike():
    results = runpy.run_path(EXAMPLES / "stays.py")
    logs = {"cumulative": 0} | {name: factor.log for name, factor in results["factors"].items()}
    assert list(results["ranking"].index) == sorted(logs, key=logs.get, reverse=True)


@pytest.mark.slow
def test_the_daily_states_give_the_days_saved_that_the_true_model_has(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    row = runpy.run_path(EXAMPLES / "daily_states.py")["at_home"].loc["drug vs control"]
    shares, saved = np.array([[0, 0.7, 0.3, 0]] * 2), 0
    for day in range(21):
        eta = 6 * np.arange(3) - 0.03 * day - np.array([[0], [0.45]])
        moving = np.diff(special.expit([3.2, 9, 14.5] - eta[..., None]), prepend=0, append=1)
        shares = np.vecmat(shares[:, :3], moving) + shares * [0, 0, 0, 1]
        saved += shares[1, 0] - shares[0, 0]
    assert abs(row.estimate - saved) < oracle.Z_LIMIT * row.sd
    assert (tmp_path / "daily_states.png").stat().st_size > 0


def test_the_network_nears_the_true_models_loss():
    reached, best = run("network")
    assert reached < best + 0.1 * (np.log(5) - best)


@pytest.mark.slow
def test_the_horseshoe_beats_maximum_likelihood_on_sparse_truth():
    shrunk, plain = run("horseshoe")
    assert shrunk < plain / 2


@pytest.mark.slow
def test_a_numpyro_model_recovers_its_truth():
    draws = run("numpyro_model")
    for name, truth in {"most": 3, "half_dose": 1.5, "thresholds": np.array([0, 1, 2.2])}.items():
        assert (np.abs(np.mean(draws[name], 0) - truth) < oracle.Z_LIMIT * np.std(draws[name], 0)).all()
