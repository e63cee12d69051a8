"""Data that several test files share."""

import json
from pathlib import Path

import pandas as pd

REFERENCE = Path(__file__).parent / "reference"
DOZEN = pd.DataFrame({"x": range(1, 13), "y": [1, 1, 2, 1, 3, 2, 1, 3, 2, 3, 3, 3], "g": list("ab") * 6})
# y ~ x, cumulative logit, by R's ordinal::clm.
BASE_ESTIMATES = [2.393341, 4.188352, 0.5540686]
BASE_ERRORS = [1.491525, 1.847055, 0.2409458]
BASE_LOGLIK = -9.025449


def reference_data(name):
    return pd.read_csv(REFERENCE / name)


def reference_json(name):
    return json.loads((REFERENCE / name).read_text())
