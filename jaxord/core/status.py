"""How an optimisation ended. Codes are data, so each member of a batch has its own."""

from enum import IntEnum


class Status(IntEnum):
    CONVERGED = 0
    BOUNDARY = 1
    """Converged on the edge of what is allowed, as with an empty level. There, some standard errors mean nothing."""
    SEPARATION = 2
    """The likelihood keeps rising as some parameter goes to infinity."""
    SINGULAR = 3
    """The data say nothing about some combination of the parameters."""
    ITERATION_LIMIT = 4
    NOT_FINITE = 5
    """The objective is NaN or infinite where it starts: look for invalid data."""
    INACCURATE = 6
    """No affordable rule integrates the random effects out well enough: use a sampler."""
