"""The arguments beside a formula that hold terms: `scale` and `nonparallel`."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxord.errors import InputError, listing
from jaxord.frames.design import Design
from jaxord.frames.formulas.parsing import ParsedFormula, contains, parse_formula


def terms_as_text(argument: str, given: Any, allowed: str) -> str:
    if isinstance(given, list | tuple) and all(isinstance(term, str) for term in given):
        given = " + ".join(given)
    if not isinstance(given, str):
        raise InputError(f"{argument} must be {allowed}, such as 'x + g', not {given!r}.")
    return given.strip().removeprefix("~").strip() or "1"


def plain_terms(argument: str, text: str, frame: pd.DataFrame) -> ParsedFormula:
    parsed = parse_formula(f"1 ~ {text}", list(frame.columns))
    if parsed.random or parsed.offsets:
        hint = " jo.ratings gives each group its own SD, pooled or not." * (argument == "scale")
        raise InputError(f"{argument} takes plain terms, not random terms or offsets: {text!r}.{hint}")
    return parsed


def nonparallel_columns(given: Any, design: Design, frame: pd.DataFrame) -> NDArray[np.bool_]:
    """An interaction is freed with the terms that it contains, or the model would depend on their reference levels."""
    if given is None or isinstance(given, bool | np.bool_):
        return np.full(len(design.names), bool(given))
    chosen = plain_terms(
        "nonparallel", terms_as_text("nonparallel", given, "True or some of the formula's terms"), frame
    ).terms
    if unknown := [str(term) for term in chosen if term not in design.terms]:
        known = dict.fromkeys(map(str, design.terms))
        raise InputError(f"nonparallel names {listing(unknown)}, but the formula's terms are {listing(known, 20)}.")
    return np.array([any(contains(outer, term) for outer in chosen) for term in design.terms], bool)
