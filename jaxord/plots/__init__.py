"""Figures of data and fits. Each takes `ax=` and returns the axes that it drew on."""

from jaxord.plots.comparison import cpo
from jaxord.plots.odds import odds_ratios
from jaxord.plots.parameters import densities, difference
from jaxord.plots.shares import curves, observed

__all__ = ["cpo", "curves", "densities", "difference", "observed", "odds_ratios"]
