"""The array layer: pure functions of arrays and pytrees that work under `jit`, `vmap` and `grad`."""

from jaxord.core.groups import Groups
from jaxord.core.params import Params
from jaxord.core.problem import Problem
from jaxord.core.regression import draw_latent, log_likelihood, row_log_probs, simulate
from jaxord.core.status import Status
from jaxord.distributions.marginalization import Marginal, marginalize
from jaxord.distributions.normal import truncated_normal
from jaxord.distributions.ordering import ordered, unordered
from jaxord.distributions.ordinal import log_prob, log_probs, probs, sample

__all__ = [
    "Groups",
    "Marginal",
    "Params",
    "Problem",
    "Status",
    "draw_latent",
    "log_likelihood",
    "log_prob",
    "log_probs",
    "marginalize",
    "ordered",
    "probs",
    "row_log_probs",
    "sample",
    "simulate",
    "truncated_normal",
    "unordered",
]
