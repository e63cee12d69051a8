"""How well (rows, levels) probabilities foretell the levels that were seen."""

from typing import Any

import numpy as np


def ranked_probability_scores(probabilities: Any, codes: Any) -> Any:
    """For each row: the squared distance between the predicted and the observed cumulative distributions."""
    observed = codes[:, None] <= np.arange(probabilities.shape[1] - 1)
    return np.square(probabilities[:, :-1].cumsum(1) - observed).sum(1)


def median_levels(probabilities: Any) -> Any:
    """The prediction with the least expected absolute error."""
    return (probabilities[:, :-1].cumsum(1) < 0.5).sum(1)
