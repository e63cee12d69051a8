"""The classes and calls that users start from."""

from jaxord.api.comparison import agreement, bayes_factor, compare, lr_test
from jaxord.api.fit import Fit
from jaxord.api.loading import load
from jaxord.api.model import Model
from jaxord.api.planning import Power, power, sample_size
from jaxord.api.pooling import pool
from jaxord.api.rating_model import Ratings, ratings
from jaxord.checks.evidence import BayesFactor, MarginalLikelihood
from jaxord.checks.likelihood_ratios import LikelihoodRatio

__all__ = [
    "BayesFactor",
    "Fit",
    "LikelihoodRatio",
    "MarginalLikelihood",
    "Model",
    "Power",
    "Ratings",
    "agreement",
    "bayes_factor",
    "compare",
    "load",
    "lr_test",
    "pool",
    "power",
    "ratings",
    "sample_size",
]
