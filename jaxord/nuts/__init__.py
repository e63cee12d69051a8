"""NumPyro versions of the models, and NUTS on them."""

from jaxord.nuts.distribution import Ordinal
from jaxord.nuts.regression import model
from jaxord.nuts.sampler import Info, run

__all__ = ["Info", "Ordinal", "model", "run"]
