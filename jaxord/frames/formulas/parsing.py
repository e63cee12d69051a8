"""Reads a formula's text: its response and its terms. Nothing is evaluated here."""

import ast
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Term, Token

from jaxord.errors import InputError
from jaxord.frames.formulas import r_words
from jaxord.frames.formulas.expressions import expression_variables, syntax_tree
from jaxord.frames.formulas.names import STRING, Names


class RandomTerm(NamedTuple):
    """One bracket such as (1 + x | site), for one grouping factor."""

    group: tuple[str, ...]
    """The columns whose combinations are the groups."""
    terms: list[Term]
    intercept: bool
    correlated: bool


class ParsedFormula(NamedTuple):
    response: str
    """Python source for the response, unless it is a table of counts or a range."""
    counts: tuple[str, ...]
    ends: tuple[str, ...]
    """The two columns of interval(lowest, highest)."""
    terms: list[Term]
    offsets: list[Term]
    random: list[RandomTerm]
    only_subtracted: list[str]
    """What is taken away with a minus, though it was never added."""


def parse_formula(text: Any, columns: Sequence[Any]) -> ParsedFormula:
    if not isinstance(text, str):
        raise InputError(f"The formula must be text such as 'y ~ x + g', not {type(text).__name__}.")
    left, tilde, right = text.partition("~")
    if tilde and left.strip() in columns and "`" not in left:
        text = f"`{left.strip()}` ~{right}"
    names = Names(columns)
    try:
        return _parse(names.hide(text), names)
    except InputError as error:
        raise InputError(names.restore(str(error))) from None


def _parse(text: str, names: Names) -> ParsedFormula:
    r_words.check_formula(text)
    tildes = [token for token in _tokens(text) if token.kind is Token.Kind.OPERATOR and "~" in token.token]
    if len(tildes) != 1:
        raise InputError(f"The formula needs one '~', with the response on its left, as in 'y ~ x': {text!r}.")
    split = text.index("~", tildes[0].source_start)
    response, right = _with_python_powers(text[:split].strip()), text[split + 1 :]
    if not response or not right.strip():
        raise InputError(f"The formula needs something on each side of '~', as in 'y ~ x' or 'y ~ 1': {text!r}.")

    counts = _columns_of("counts", response, names, "the names of columns, from the lowest level to the highest")
    ends = _columns_of("interval", response, names, "the names of two columns: the lowest and the highest level", 2)

    right, random = _split_random(right, names)
    every = [term for term in _terms(right, names) if term.degree]
    terms, offsets = [], []
    for term in every:
        calls = [factor.expr for factor in term.factors if factor.expr.startswith("offset(")]
        if calls and len(term.factors) > 1:
            raise InputError(f"An offset cannot be part of an interaction, or have a multiplier outside it: '{term}'.")
        if calls:
            offsets.append(Term([Factor("I" + calls[0].removeprefix("offset"), eval_method="python")]))
        else:
            terms.append(term)
    lost = _only_subtracted(right, every, names)
    return ParsedFormula(names.restore(response), counts, ends, terms, offsets, random, lost)


def _columns_of(function: str, response: str, names: Names, usage: str, count: int | None = None) -> tuple[str, ...]:
    """The arguments of a response that calls this function; none if it is something else."""
    tree = syntax_tree(response)
    if not (isinstance(tree, ast.Call) and ast.unparse(tree.func) == function):
        return ()
    by_name = not tree.keywords and all(isinstance(argument, ast.Name) for argument in tree.args)
    if not by_name or count not in (None, len(tree.args)):
        raise InputError(f"{function}(...) takes {usage}.")
    return tuple(names.restore(ast.unparse(argument), quote="") for argument in tree.args)


def _only_subtracted(text: str, kept: list[Term], names: Names) -> list[str]:
    if "-" not in text:
        return []
    atoms = [token for token in _tokens(text) if token.kind in (Token.Kind.NAME, Token.Kind.PYTHON)]
    written = [_terms(f"{{{a.token}}}" if a.kind is Token.Kind.PYTHON else a.token, names)[-1] for a in atoms]
    present = {factor for term in kept for factor in term.factors}
    return [str(term) for term in written if written.count(term) == 1 and term.factors[0] not in present]


def _split_random(text: str, names: Names) -> tuple[str, list[RandomTerm]]:
    """Takes the bracketed terms with a bar out of a right-hand side; formulaic has no grammar for them."""
    tokens, random, kept, done = _tokens(text), [], "", 0
    opened: list[int] = []
    bar = None
    for i, token in enumerate(tokens):
        if token.kind is Token.Kind.OPERATOR and "|" in token.token and len(opened) == 1:
            bar = text.index("|", token.source_start)
        elif token.token == "(":
            opened.append(i)
        elif token.token == ")" and opened and (first := opened.pop()) >= 0 and not opened and bar is not None:
            start, end = tokens[first].source_start, token.source_end + 1
            if any(other.token != "+" for other in tokens[max(first - 1, 0) : first]) or any(
                other.token[0] not in "+-" for other in tokens[i + 1 : i + 2]
            ):
                raise InputError(f"The random term {text[start:end]} can only be added to the rest, with '+'.")
            random += _random_terms(text[start + 1 : bar], text[bar + 1 : end - 1], names)
            kept, done, bar = kept + text[done:start] + "1", end, None
    return kept + text[done:], random


def _random_terms(left: str, right: str, names: Names) -> list[RandomTerm]:
    every = _terms(left, names)
    terms = [term for term in every if term.degree]
    groups = [term for term in _terms(right.removeprefix("|"), names) if term.degree]
    by_name = all(factor.eval_method is Factor.EvalMethod.LOOKUP for term in groups for factor in term.factors)
    if not (left.strip() and every and groups and by_name):
        raise InputError(f"({left}|{right}) needs terms before the bar and columns after it, as in (1 | site/ward).")
    return [
        RandomTerm(
            tuple(factor.expr for factor in group.factors), terms, len(terms) < len(every), not right.startswith("|")
        )
        for group in groups
    ]


def _terms(text: str, names: Names) -> list[Term]:
    """With the intercept, unless it is taken out."""
    text = text.strip().removeprefix("~")
    tokens = _tokens(text)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.kind is Token.Kind.OPERATOR and "|" in token.token:
            raise InputError("A '|' belongs in a bracket of its own in the formula, as in y ~ x + (1 | site).")
        is_power = token.kind is Token.Kind.OPERATOR and token.token.startswith(("^", "**"))
        if is_power and before is not None and not _closes_a_sum(text, before):
            raise InputError(
                f"In a formula a power crosses terms, so '{before.token}{token.token}2' is just '{before.token}'. "
                "For a square, write I(x**2)."
            )
        if token.token == ".":
            raise InputError("The formula cannot use '.'; name the predictors.")
    for token in tokens:
        if token.kind is Token.Kind.PYTHON:
            text = text.replace(token.token, _with_python_powers(token.token))
    try:
        terms = list(Formula(text))
    except (FormulaicError, SyntaxError, TypeError) as error:
        raise InputError(f"Cannot read the terms '{text.strip()}': {str(error).splitlines()[0]}") from None

    def restored(factor: Factor) -> Factor:
        quote = "`" if factor.eval_method is Factor.EvalMethod.PYTHON else ""
        return Factor(names.restore(factor.expr, quote), eval_method=factor.eval_method)

    return [Term(map(restored, term.factors)) for term in terms]


def variables(terms: Iterable[Term]) -> dict[str, bool]:
    """The columns that the terms use, and whether each is ever used as it is, outside a call."""
    used: dict[str, bool] = {}
    for factor in (factor for term in terms for factor in term.factors):
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            used[factor.expr] = True
        elif factor.eval_method is Factor.EvalMethod.PYTHON:
            for name in expression_variables(factor.expr):
                used.setdefault(name, False)
    return used


def contains(outer: Term, inner: Term) -> bool:
    """As a:b contains a, b and itself."""
    return set(inner.factors) <= set(outer.factors)


def _tokens(text: str) -> list[Token]:
    try:
        return list(tokenize(text))
    except FormulaicError as error:
        raise InputError(f"Cannot read the formula {text!r}: {str(error).splitlines()[0]}") from None


def _closes_a_sum(text: str, token: Token) -> bool:
    """Whether `token` ends a bracket such as (a + b), which a power does expand."""
    if token.token != ")":
        return False
    inner = text[text.rindex("(", 0, token.source_end) : token.source_end]
    return any(mark in inner for mark in "+*/)")


def _with_python_powers(source: str) -> str:
    """Inside a call, ^ means a power as in R; Python's exclusive or has no use in a formula."""
    return re.sub(rf"{STRING}|\^", lambda match: "**" if match[0] == "^" else match[0], source)
