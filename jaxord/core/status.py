"""How an optimisation ended. Codes are data, so each member of a batch has its own."""

from enum import IntEnum


class Status(IntEnum):
    """How `mle.fit` ended. The first two have an estimate.

    Attributes:
        CONVERGED: the next Newton step is negligible.
        BOUNDARY: converged on the edge of what is allowed, as with an empty level. There, some standard errors mean
            nothing.
        SEPARATION: the likelihood keeps rising as some parameter goes to infinity.
        SINGULAR: the data say nothing about some combination of the parameters.
        ITERATION_LIMIT: raise `max_iterations`.
        NOT_FINITE: the objective is NaN or infinite where it starts: look for invalid data.
        INACCURATE: no affordable rule integrates the random effects out well enough: use a sampler.
    """

    CONVERGED = 0
    BOUNDARY = 1
    SEPARATION = 2
    SINGULAR = 3
    ITERATION_LIMIT = 4
    NOT_FINITE = 5
    INACCURATE = 6
