"""The arguments beside a formula that hold terms: `scale` and `nonparallel`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser.types import Term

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


def nonparallel_columns(given: Any, design: Design, frame: pd.DataFrame) -> list[bool | str]:
    """For each column of the design: whether it has a coefficient for each cutpoint, or else its pattern's formula.

    An interaction is freed with the terms that it contains, or the model would depend on their reference levels.
    """
    if given is None or isinstance(given, bool | np.bool_):
        return [bool(given)] * len(design.names)
    chosen: dict[Term, bool | str] = {}
    for text, form in given.items() if isinstance(given, Mapping) else [(given, True)]:
        if not isinstance(form, bool | str):
            raise InputError(f"nonparallel needs True or a formula in `cut` for {text!r}, not {form!r}.")
        text = terms_as_text("nonparallel", text, "True, a dict, or some of the formula's terms")
        chosen |= dict.fromkeys(plain_terms("nonparallel", text, frame).terms if form is not False else (), form)
    if unknown := [str(term) for term in chosen if term not in design.terms]:
        known = dict.fromkeys(map(str, design.terms))
        raise InputError(f"nonparallel names {listing(unknown)}, but the formula's terms are {listing(known, 20)}.")

    def form_of(term: Term) -> bool | str:
        inherited = list(dict.fromkeys(form for outer, form in chosen.items() if contains(outer, term)))
        if term not in chosen and len(inherited) > 1 and True not in inherited:
            raise InputError(f"'{term}' is in interactions with different patterns; give it one of its own.")
        return chosen.get(term, True in inherited or next(iter(inherited), False))

    return [form_of(term) for term in design.terms]
