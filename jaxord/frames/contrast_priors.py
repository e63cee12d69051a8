"""Priors on contrasts, from the values of variables that a user names to the design's columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.core.priors import Contrast, listed_contrasts
from jaxord.errors import InputError, listing
from jaxord.frames.design import Design
from jaxord.runtime.tracing import evolve


def in_columns(
    given: Any, design: Design, offsets: Design | None, data: pd.DataFrame, weights: Any, order: NDArray[np.intp]
) -> list[Contrast]:
    """Each side as the mean row of the design, with its columns in this `order`."""
    known = [*design.variables, *(offsets.variables if offsets else ())]

    def mean_row(values: Any) -> tuple[NDArray[np.float64], float]:
        if not isinstance(values, Mapping) or any(np.ndim(value) for value in values.values()):
            raise InputError(f"A Contrast takes dicts with one value for a variable, as {{'arm': 'b'}}, not {values}.")
        if unknown := [name for name in values if name not in known]:
            raise InputError(f"A Contrast names {listing(unknown)}, but eta's variables are {listing(known, 20)}.")
        rows = data[weights > 0].assign(**values)
        offset = np.zeros(len(rows)) if offsets is None else offsets.matrix(rows).sum(1)
        shares = weights[weights > 0] / weights.sum()
        return (shares @ design.matrix(rows))[order], float(shares @ offset)

    def resolved(contrast: Contrast) -> Contrast:
        (first, first_offset), (second, second_offset) = mean_row(contrast.first), mean_row(contrast.second)
        # The offsets' part of the contrast is known, so the coefficients make up the rest.
        prior = evolve(contrast.prior, mean=contrast.prior.mean - (first_offset - second_offset))
        return Contrast(first, second, prior)

    return [resolved(contrast) for contrast in listed_contrasts(given)]
