"""Whether a model fits, and whether it needs all of its parts."""

from jaxord.checks.goodness import GoodnessOfFit, goodness_of_fit
from jaxord.checks.likelihood_ratios import drop_terms
from jaxord.checks.parallel import Refits
from jaxord.checks.profile import profile
from jaxord.checks.residuals import residuals

__all__ = ["GoodnessOfFit", "Refits", "drop_terms", "goodness_of_fit", "profile", "residuals"]
