"""What an engine reports beside its draws or its estimate."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.propagation import Uncertainty


@dataclass(frozen=True, eq=False)
class Sampled:
    method: str
    """A sampler's name, or "prior"."""
    stats: Mapping[str, Floats]
    """(chains, draws) each."""

    @property
    def of_prior(self) -> bool:
        return self.method == "prior"

    def in_words(self, uncertainty: Uncertainty) -> str:
        chains, draws = uncertainty.flat.shape[:2]
        return f"{'the prior alone' if self.of_prior else self.method}, {chains:,} chains of {draws:,} draws"


@dataclass(frozen=True)
class Maximized:
    method: ClassVar[str] = "mle"
    loglik: float
    iterations: int
    nodes: int
    penalized: bool = False
    errors: str | None = None
    """In words, if they are not from the observed information."""
    loglik_error: float = 0.0
    """Its standard error, if a determinant was estimated from random probes."""

    @property
    def stats(self) -> dict[str, Any]:
        return asdict(self)

    def in_words(self, uncertainty: Uncertainty) -> str:
        return ", ".join(filter(None, ["mle", "penalized by the priors given" * self.penalized, self.errors]))


@dataclass(frozen=True)
class Bootstrapped:
    method: ClassVar[str] = "bootstrap"
    replicates: int
    failed: int
    scheme: str

    @property
    def stats(self) -> dict[str, Any]:
        return asdict(self)

    def in_words(self, uncertainty: Uncertainty) -> str:
        return f"bootstrap, {self.replicates:,} refits {self.scheme}, of which {self.failed:,} failed"


Run = Sampled | Maximized | Bootstrapped
