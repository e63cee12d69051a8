"""What a fit answers."""

from jaxord.results.checks import GoodnessOfFit
from jaxord.results.comparison import LikelihoodRatio, agreement, compare, lr_test
from jaxord.results.fit import Fit
from jaxord.results.loo import Loo
from jaxord.results.rating_model import Ratings, ratings

__all__ = ["Fit", "GoodnessOfFit", "LikelihoodRatio", "Loo", "Ratings", "agreement", "compare", "lr_test", "ratings"]
