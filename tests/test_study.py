"""The study, as a user runs it."""

import re
import subprocess
import sys
from pathlib import Path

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
