"""Formulas and labels that could be read as they stand, but most likely mean something else."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import InputError, listing
from jaxord.frames.data.columns import is_number, observed_labels, spelling_key
from jaxord.frames.data.rounding import without_rounding
from jaxord.frames.design import Design
from jaxord.frames.formulas.parsing import ParsedFormula, variables

# How surveys label a question that got no answer.
_NO_ANSWER = re.compile(
    r"\b(do(es)? ?n.?t (know|apply)|do(es)? not (know|apply)|dk|dkna|refus(ed|al|e)|declined? to \w+|non.?response"
    r"|no (answer|opinion|reply)|(can.?t|cannot|can not) (choose|say|tell|decide)|(prefer|rather) not to"
    r"|not (answered|asked|applicable|ascertained|stated|known|available|in universe|reported|recorded)"
    r"|inapplicable|inap|iap|skipped on web|wei(ss|ß) nicht|keine angabe|ne sai[st] pas|no (sabe|contesta))\b"
    r"|^\W*(\d+\W+)?(na|n/a|niu|not sure|unsure|undecided|declined|missing|skipped|unknown|rather not say)\W*$"
)


def check_formula(formula: ParsedFormula, frame: pd.DataFrame) -> None:
    for term in formula.only_subtracted:
        if term.startswith("offset("):
            raise InputError(f"An offset cannot be subtracted. Put the sign inside it: + offset(-{term[6:]}).")
        raise InputError(
            f"In a formula a minus takes a term out, and '{term}' was never in. For a difference, write I(a - b)."
        )
    terms = formula.terms + [term for bar in formula.random for term in bar.terms]
    check_partly_labelled(frame, (name for name, bare in variables(terms).items() if bare))


def check_partly_labelled(frame: pd.DataFrame, names: Iterable[str]) -> None:
    """`pd.read_stata` makes a factor of any column with a label, such as an age whose top value has one."""
    for name in names:
        labels = observed_labels(frame[name]) if isinstance(frame[name].dtype, pd.CategoricalDtype) else []
        text = [label for label in labels if isinstance(label, str)]
        if text and sum(map(is_number, labels)) >= 2:
            raise InputError(
                f"Column '{name}' has numbers mixed with the label {listing(text)}. Replace that with its number, or "
                f"with a missing value (pd.read_stata has convert_categoricals=False), or write C({name}) if each "
                "value is a level of a factor."
            )


def check_end_levels(name: str, levels: Sequence[Any]) -> None:
    """Stata's and SPSS's labelled codes all come as ordered, with those for no answer beyond the scale's ends."""
    if found := [end for end in (levels[0], levels[-1]) if _NO_ANSWER.search(spelling_key(end))]:
        every = [level for level in levels if _NO_ANSWER.search(spelling_key(level))]
        raise InputError(
            f"The response '{name}' has {listing(every)} among its ordered levels, so '{found[0]}' would count as "
            "the most extreme answer. Leave those rows out, and pass levels=[...] with the real answers. If it is a "
            "level, list it there."
        )


def check_rounded_levels(design: Design) -> None:
    for name, (_, state) in design.spec.encoder_state.items():
        labels = list(state.get("categories", ()))
        numbers = np.array(labels if all(map(is_number, labels)) else [], float)
        if np.isfinite(numbers).all() and len(set(without_rounding(numbers))) < len(set(numbers)):
            raise InputError(f"'{name}' has levels that differ only by rounding: {listing(labels)}. Round them.")
