"""Labels for maketables, which puts them into LaTeX and HTML as they are and does not say which it is writing.

So a character that is markup in any format goes as its full-width twin, which is markup in none. maketables translates
symbols for each format as its last step, and there the twin becomes that format's way to write the character.
"""

import html
import re
import sys

from jaxord.frames import ModelFrame

_IN_LATEX = {each: "\\" + each for each in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
}
_TWINS = {each: chr(ord(each) + 0xFEE0) for each in _IN_LATEX}
_LEVEL = re.compile(r"\[.*?\](?=$|:|\[)")


def as_text(label: str) -> str:
    if (symbols := sys.modules.get("maketables.symbols")) is not None:
        for each, twin in _TWINS.items():
            forms = {"tex": _IN_LATEX[each], "html": html.escape(each), "docx": each, "typst": "\\" + each}
            symbols.SYMBOLS.setdefault(twin, forms | {"plain": each})
    return label.translate(str.maketrans(_TWINS))


def coefficient_labels(frame: ModelFrame) -> dict[str, str]:
    """From the summary's names. Variables keep theirs, so that maketables' `labels` and `keep` find them."""
    by_cutpoint = (f"{name}:cutpoint[{cut}]" for name in frame.nonparallel_names for cut in frame.cutpoints)
    renamed = dict(zip(frame.names_in("nonparallel"), by_cutpoint, strict=True))
    return {name: _LEVEL.sub(lambda level: as_text(level[0]), renamed.get(name, name)) for name in frame.names}


def variable_labels(frame: ModelFrame) -> dict[str, str]:
    factors = [factor.expr for design in frame.designs for term in design.terms for factor in term.factors]
    names = [str(frame.response.name), *frame.predictors, *factors, *frame.sd_names, *frame.corr_names]
    return {name: as_text(name) for name in names if as_text(name) != name}
