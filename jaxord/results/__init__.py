"""What a fit answers."""

from jaxord.results.checks import GoodnessOfFit
from jaxord.results.comparison import LikelihoodRatio, agreement, compare, lr_test
from jaxord.results.fit import Fit, load
from jaxord.results.loo import Loo
from jaxord.results.rating_model import Ratings, ratings

__all__ = [
    "Fit",
    "GoodnessOfFit",
    "LikelihoodRatio",
    "Loo",
    "Ratings",
    "agreement",
    "compare",
    "load",
    "lr_test",
    "ratings",
]
