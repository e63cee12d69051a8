"""From a formula and a data frame to a `Problem`, with every check on users' input."""

from jaxord.frames.building import build_frame
from jaxord.frames.model_frame import ModelFrame

__all__ = ["ModelFrame", "build_frame"]
