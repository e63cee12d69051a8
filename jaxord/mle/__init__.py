"""Maximum likelihood by damped Newton."""

from jaxord.mle.solution import Solution, fit

__all__ = ["Solution", "fit"]
