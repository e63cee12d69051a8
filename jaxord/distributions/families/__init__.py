"""The three families, one to a file; `base` says what each must provide."""

from jaxord.distributions.families.adjacent import Adjacent
from jaxord.distributions.families.base import Family, RowDerivatives
from jaxord.distributions.families.cumulative import Cumulative
from jaxord.distributions.families.sequential import Sequential

__all__ = ["FAMILIES", "Family", "RowDerivatives"]

FAMILIES: dict[str, Family] = {"cumulative": Cumulative(), "sequential": Sequential(), "adjacent": Adjacent()}
