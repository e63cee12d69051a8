"""What people who come from R write, and what to write here."""

import re
from collections.abc import Iterable
from typing import Any

from jaxord.errors import InputError, listing
from jaxord.frames.formulas.names import STRING

_AS_FACTOR = "Write a predictor as C(name), and the response as it is, with levels=[...] if it is text."
_AS_SPLINE = "Write a spline as ns(x, 3), rcs(x, 4) or bs(x, df=4)."
_CALLS = {
    **dict.fromkeys(["factor", "as.factor", "ordered", "as.ordered", "catg"], _AS_FACTOR),
    **dict.fromkeys(["s", "te", "t2", "lsp", "pspline"], _AS_SPLINE),
    **dict.fromkeys(["as.numeric", "as.integer"], "Make the column numeric first, as with pd.to_numeric."),
    **dict.fromkeys(["weights", "resp_weights"], "Take it out of the formula, and pass weights='n'."),
    **dict.fromkeys(["thres", "resp_thres"], "Take it out of the formula, and pass levels=[...]."),
    **dict.fromkeys(["pmin", "pmax"], "Write np.minimum(a, b) or np.maximum(a, b)."),
    **dict.fromkeys(["Ocens", "Surv", "cens"], "Write interval(lowest, highest): both included, or missing if open."),
    "c": "Write a list, as [1, 2, 3].",
    "cbind": "Write a table as counts(low, mid, high).",
    "cut": "Make the column first, with pd.cut.",
    "ifelse": "Write np.where(condition, a, b).",
    "mo": "Write C(x), for one coefficient per level.",
    "pol": "Write poly(x, 2).",
    "relevel": "Choose the reference with C(g, contr.treatment('b')).",
}
# A pattern, how it is named in the message, and ours.
_SYNTAX = [
    (r"(?<![\w.])cse?\([^,()]*\)", "cs(x)", "Write the term as it is, and pass nonparallel='x'."),
    (r"%in%", "%in%", "Write x.isin([1, 2]), or a/b for nesting."),
    (r"::", "package::name", "Leave the package out."),
    (r"!(?!=)", "!", "Write I(~flag)."),
    (r"=\s*(?:TRUE|FALSE)\b", "TRUE or FALSE", "Write True or False."),
]
_VALUES = {
    "acat": "family='adjacent'",
    "sratio": "family='sequential'",
    "cratio": "family='sequential', with cloglog as loglog",
    "propodds": "family='cumulative'",
    "logistic": "link='logit'",
}
_ARGUMENTS = {
    **dict.fromkeys(["nominal", "parallel", "cs"], "nonparallel='g', with g in the formula too"),
    **dict.fromkeys(["na_action", "na.action"], "missing='drop'"),
    **dict.fromkeys(["design", "ids", "strata", "fpc"], "weights=jo.Survey(...)"),
    "threshold": "thresholds=",
    "disc": "scale='g'",
    "prior": "priors={...}",
    "subset": "the rows that you want, as data[mask]",
    "offset": "offset(o) in the formula",
    "nAGQ": "fit('mle', quadrature=...)",
    "iter": "fit(draws=...)",
}


def check_formula(text: str) -> None:
    text = re.sub(STRING, "''", text)
    for name in re.findall(r"(?<![\w.])([\w.]+)\(", text):
        if name in _CALLS:
            raise InputError(f"{name}(...) is R's. {_CALLS[name]}")
    for pattern, shown, ours in _SYNTAX:
        if re.search(pattern, text):
            raise InputError(f"{shown} is R's. {ours}")


def check_values(*values: Any) -> None:
    for value in values:
        if isinstance(value, str) and value in _VALUES:
            raise InputError(f"'{value}' is R's name. Write {_VALUES[value]}.")


def unknown_arguments(owner: str, kind: str, given: Iterable[str], known: Iterable[str]) -> InputError:
    hints = "".join(f" For R's {name}, use {_ARGUMENTS[name]}." for name in given if name in _ARGUMENTS)
    return InputError(f"{owner} has no {kind} {listing(given)}; it takes {listing(known, 20)}.{hints}")
