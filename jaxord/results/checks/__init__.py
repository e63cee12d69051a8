"""Whether a model fits, and whether it needs all of its parts."""

from jaxord.results.checks.goodness import GoodnessOfFit, goodness_of_fit
from jaxord.results.checks.likelihood_ratios import drop_terms
from jaxord.results.checks.parallel import Refits
from jaxord.results.checks.profile import profile
from jaxord.results.checks.residuals import residuals

__all__ = ["GoodnessOfFit", "Refits", "drop_terms", "goodness_of_fit", "profile", "residuals"]
