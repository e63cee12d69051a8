"""The examples, as a user runs them."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_pneumoconiosis_study_reaches_its_conclusion(tmp_path):
    command = [sys.executable, EXAMPLES / "pneumoconiosis.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    text = " ".join(result.stdout.split())
    assert "FitWarning" not in result.stderr
    assert "False" not in text, "some sampler disagrees with NUTS"
    assert re.search(r"with probability 0\.98\d; .* ratio is 4\.55, p = 0\.033", text)
    assert "0.225, p = 0.635" in text
    assert "not nested" in text
    assert {path.stem for path in tmp_path.glob("*.png")} == {"observed", "curves", "slopes", "cpo"}


@pytest.mark.slow
def test_the_marginal_odds_example_writes_its_table_and_figure(tmp_path):
    subprocess.run([sys.executable, EXAMPLES / "marginal_odds.py", tmp_path], check=True)
    assert "15.5 (5.3 to 45.4),21.4 (6.7 to 68.6)" in (tmp_path / "marginal_odds.csv").read_text()
    assert (tmp_path / "marginal_odds.png").stat().st_size > 0


def test_the_plain_average_ranks_two_films_the_wrong_way_round(tmp_path, capsys):
    runpy.run_path(EXAMPLES / "ratings.py")["main"](tmp_path)
    assert "First by the plain average: Pleasant. First by the model: Divisive." in capsys.readouterr().out
    assert (tmp_path / "ratings.png").stat().st_size > 0
