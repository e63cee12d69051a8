"""From a formula and a data frame to a `Problem`, with every check on users' input."""

from jaxord.frames.building import build_frame
from jaxord.frames.model_frame import ModelFrame
from jaxord.frames.specification import Specification
from jaxord.frames.weights import Counts, Survey

__all__ = ["Counts", "ModelFrame", "Specification", "Survey", "build_frame"]
