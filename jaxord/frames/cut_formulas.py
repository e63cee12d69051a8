"""Formulas in `cut`, the cutpoint's number from 1 to K - 1, which thresholds and effects can follow."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxord.core.structure import STRUCTURES, Pattern
from jaxord.errors import InputError, listing
from jaxord.frames.arguments import plain_terms, terms_as_text
from jaxord.frames.design import Design
from jaxord.frames.formulas.expressions import Reading
from jaxord.frames.formulas.parsing import variables


class CutFormula(NamedTuple):
    text: str
    design: Design
    pattern: Pattern

    @staticmethod
    def read(argument: str, given: Any, cuts: int, reading: Reading) -> "CutFormula":
        text, frame = terms_as_text(argument, given, "a formula"), pd.DataFrame({"cut": np.arange(1, cuts + 1)})
        terms = plain_terms(argument, text, frame).terms
        if variables(terms).keys() - {"cut"}:
            names = f"one of {listing(STRUCTURES)}, or " * (argument == "thresholds")
            raise InputError(f"{argument} must be {names}a formula in `cut`, such as 'poly(cut, 2)', not {given!r}.")
        what = f"The pattern '{text}'"
        try:
            design, matrix = Design.build(terms, frame, reading)
        except InputError as error:
            raise InputError(
                f"{what} does not suit the cutpoints 1 to {cuts}, or has the wrong rank. {error}"
            ) from None
        return CutFormula(text, design, Pattern.checked(what, matrix, cuts, text))
