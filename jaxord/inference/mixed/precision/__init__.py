"""The precision of the effects u given the parameters: I + L' Z' W Z L, where W has the rows' curvatures.

The inner factor's part is block diagonal, and is eliminated first (`reduced.py`).
`Problem.solver` says how what is left is factorised: level by level (`nested.py`), as one small matrix (`dense.py`),
or not at all (`iterative.py`).
"""

from jaxord.inference.mixed.precision.interface import Precision
from jaxord.inference.mixed.precision.reduced import elimination_order

__all__ = ["Precision", "elimination_order"]
