"""How an optimisation ended. Codes are data, so each member of a batch has its own."""

from enum import IntEnum


class Status(IntEnum):
    """How `mle.fit` ended. The first two have an estimate. `Status(code).remedy` says what to do, in words.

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

    @property
    def remedy(self) -> str:
        """What happened, and what to try."""
        return _REMEDIES[self]


_REMEDIES = {
    Status.CONVERGED: "The fit converged.",
    Status.BOUNDARY: "The estimate is on an edge, as with an empty level or an SD of zero. For errors, use a sampler.",
    Status.SEPARATION: "Some predictors separate the levels, so a coefficient is infinite. Use a penalty or a sampler.",
    Status.SINGULAR: "The data cannot tell some parameters apart. Remove collinear or empty columns, or use a penalty.",
    Status.ITERATION_LIMIT: "Newton's method ran out of steps. Raise max_iterations, or simplify the model.",
    Status.NOT_FINITE: "The likelihood is not finite. Look for NaN, negative weights or codes outside the levels.",
    Status.INACCURATE: "No affordable rule integrates the random effects out well enough. Use a sampler.",
}
