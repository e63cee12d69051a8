"""The three families, one to a file; `base` says what each must provide."""

from jaxord.core.families.adjacent import Adjacent
from jaxord.core.families.base import Family, RowDerivatives
from jaxord.core.families.cumulative import Cumulative
from jaxord.core.families.sequential import Sequential

__all__ = ["FAMILIES", "Family", "RowDerivatives"]

FAMILIES: dict[str, Family] = {"cumulative": Cumulative(), "sequential": Sequential(), "adjacent": Adjacent()}
