"""Profile-likelihood intervals.

An interval ends where twice the fall in the log-likelihood, maximised over the other parameters, reaches the
chi-square's quantile (Wilks, 1938).
"""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd

from jaxord.core.likelihood import newton_cost
from jaxord.core.params import BLOCKS
from jaxord.errors import warn
from jaxord.fitting.preparation import prepare
from jaxord.fitting.runs import Maximized
from jaxord.frames import ModelFrame
from jaxord.mle.profile import ProfilePoint, profile_point, profile_start
from jaxord.runtime.compilation import sized_for
from jaxord.runtime.progress import tracked
from jaxord.runtime.tracing import to_host
from jaxord.uncertainty.intervals import tail_shares
from jaxord.uncertainty.tables import COLUMNS

_MAX_POINTS = 30
_WIDTH = 0.1
"""Of the normal penalty that holds a parameter near its target, in standard errors."""


def profile(
    frame: ModelFrame,
    summary: pd.DataFrame,
    run: Maximized,
    parameters: str | Sequence[str] | None,
    prob: float,
) -> pd.DataFrame:
    if parameters is None:
        parameters = frame.names_in(*(block.name for block in BLOCKS if block.name != "thresholds")) or frame.names
    positions = [frame.position_of(name) for name in ([parameters] if isinstance(parameters, str) else parameters)]
    problem, start = profile_start(prepare(frame).problem, run.nodes)
    z = NormalDist().inv_cdf(tail_shares(prob)[1])
    # On the boundary there is no standard error to step by, so each random term gets a modest size.
    guesses = [0.2 / np.sqrt(np.square(column).mean()) for design in frame.problem.rows.designs for column in design.T]
    guess = dict(zip(frame.sd_names, guesses, strict=True)) | dict.fromkeys(frame.corr_names, 0.3)
    limits = dict.fromkeys(frame.sd_names, (0.0, math.inf)) | dict.fromkeys(frame.corr_names, (-1.0, 1.0))

    table = summary[COLUMNS].iloc[positions].copy()
    for row, (index, name) in tracked(enumerate(zip(positions, table.index, strict=True)), len(positions)):
        estimate, error = table.iloc[row, :2]
        error = float(max(error, guess.get(name, 0) / 4) if error > 0 else guess[name])
        top = ProfilePoint(value=estimate, loglik=run.loglik, slope=0.0, position=start)

        def visit(start: Any, target: float, index: int = index, width: float = _WIDTH * error) -> Any:
            with sized_for(len(positions) * newton_cost(problem, run.nodes)):
                return to_host(profile_point(problem, run.nodes, start, index, float(target), width))

        ends = [
            _find_end(visit, top, step, limit, z)
            for step, limit in zip((-error, error), limits.get(name, (-math.inf, math.inf)), strict=True)
        ]
        if np.isnan(ends).any():
            warn(f"The profile likelihood of '{name}' could not be followed to the end of its interval.")
        table.iloc[row, 2:] = ends
    return table


def _find_end(visit: Callable[[Any, float], Any], top: Any, step: float, limit: float, z: float) -> float:
    """Where the signed root of the deviance reaches z. It is nearly linear, so Newton takes two or three points.

    Distances are counted from the estimate, in units of `step`.
    """
    inside, outside, reach = 0.0, math.inf, abs((limit - top.value) / step)
    start, distance, stretch = top.position, min(z, reach), _WIDTH**2 * z
    for _ in range(_MAX_POINTS):
        # The likelihood holds the parameter back, so the target lies a little beyond the point that is wanted.
        point = visit(start, top.value + step * min(distance + stretch, reach))
        if not np.isfinite(point.loglik):
            outside = distance
            distance = (inside + outside) / 2
            continue
        reached, root = (point.value - top.value) / step, math.sqrt(max(2 * (top.loglik - point.loglik), 1e-12))
        slope = max(-point.slope * step / root, 1e-12)
        ahead = reached + (z - root) / slope
        if root < z and distance + stretch >= reach and ahead >= reach:
            return limit
        if abs(z - root) < 2e-3:
            return float(top.value + step * ahead)
        if root < z:
            inside, start = reached, point.position
        else:
            outside, start = reached, point.position if root < 2 * z else start
        distance = min(ahead if inside < ahead < outside else (inside + outside) / 2, 3 * max(inside, z), reach)
        stretch = _WIDTH**2 * z * slope
    return limit if outside == math.inf else math.nan
