"""Figures of data and fits. Each takes `ax=` and returns the axes that it drew on: the first, of several panels."""

from jaxord.plots.calibrations import calibration
from jaxord.plots.comparison import cpo
from jaxord.plots.cutpoints import by_cutpoint
from jaxord.plots.effects import caterpillar, effects_qq
from jaxord.plots.fitted_shares import predictive, ratings
from jaxord.plots.forests import forest
from jaxord.plots.odds import odds_ratios
from jaxord.plots.parameters import densities, difference
from jaxord.plots.residual_checks import residual_qq, residuals
from jaxord.plots.shares import curves, observed
from jaxord.plots.stacks import stacked
from jaxord.plots.states import occupancy
from jaxord.plots.trends import trend

__all__ = [
    "by_cutpoint",
    "calibration",
    "caterpillar",
    "cpo",
    "curves",
    "densities",
    "difference",
    "effects_qq",
    "forest",
    "observed",
    "occupancy",
    "odds_ratios",
    "predictive",
    "ratings",
    "residual_qq",
    "residuals",
    "stacked",
    "trend",
]
