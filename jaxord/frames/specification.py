"""What a user asked for, apart from the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jaxord.frames.weights import Weights


@dataclass(frozen=True, eq=False)
class Specification:
    """The arguments of `Model`, which documents them."""

    formula: str
    family: str = "cumulative"
    link: str = "logit"
    levels: Sequence[Any] | None = None
    weights: Weights = None
    nonparallel: bool | str | Sequence[str] | Mapping[str, str | bool] | None = None
    scale: str | None = None
    thresholds: str = "flexible"
    priors: Mapping[str, Any] = field(default_factory=dict)
    missing: str = "error"
