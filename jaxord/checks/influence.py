"""How estimates move with the weight of a row."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jaxord.core.likelihood import cells_per_row, row_log_probs
from jaxord.estimands.derived import NamedParams, propagate_function
from jaxord.fitting.preparation import prepare
from jaxord.fitting.refitting import Settings, weight_derivatives
from jaxord.fitting.runs import Maximized, Run
from jaxord.frames import ModelFrame
from jaxord.uncertainty.propagation import Asymptotic, Uncertainty
from jaxord.uncertainty.rowwise import row_summaries


def of_rows(
    frame: ModelFrame, uncertainty: Uncertainty, run: Run, fn: Callable[[NamedParams], Any] | None
) -> pd.DataFrame:
    (problem, which), count, uncertainty = frame.merged, len(frame.names), uncertainty.joint
    source = Asymptotic(uncertainty.flat[:count], np.eye(count)) if isinstance(uncertainty, Asymptotic) else uncertainty
    propagated, labels = (
        (source.points[:, :count].T, frame.names) if fn is None else propagate_function(frame, source, fn)[:2]
    )
    if isinstance(run, Maximized):
        values = weight_derivatives(prepare(frame).problem, propagated[:, 1:], Settings.of(run))
    else:
        # A weight multiplies a log-probability, so a posterior mean's derivative in it is a covariance.
        centered = (propagated - propagated.mean(1, keepdims=True)).T / len(source.points)
        values = row_summaries(source, row_log_probs, problem, lambda each: each @ centered, cells_per_row(problem))
    used = frame.response.weight > 0
    return pd.DataFrame(values[which[used]], frame.observations[used], labels)
