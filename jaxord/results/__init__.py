"""What a fit answers."""

from jaxord.results.comparison import LikelihoodRatio, agreement, compare, lr_test
from jaxord.results.fit import Fit
from jaxord.results.loo import Loo

__all__ = ["Fit", "LikelihoodRatio", "Loo", "agreement", "compare", "lr_test"]
