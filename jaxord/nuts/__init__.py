"""NumPyro versions of the models, and NUTS on them."""

from jaxord.nuts.distribution import Ordinal
from jaxord.nuts.regression import model
from jaxord.nuts.sampler import Info, run
from jaxord.nuts.thresholds import OrderedThresholds

__all__ = ["Info", "OrderedThresholds", "Ordinal", "model", "run"]
