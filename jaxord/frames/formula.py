"""Reads a formula's text: its response, its terms, and the columns that they use."""

import ast
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Term, Token

from jaxord.errors import InputError

_STRING = r"""'[^']*'|"[^"]*\""""
_QUOTED = re.compile(rf"({_STRING}|`[^`]*`)")
_NOT_COLUMNS = {"int", "float", "str", "bool", "Treatment", "Poly", "Sum", "Helmert", "Diff"}


class RandomTerm(NamedTuple):
    """One bracket such as (1 + x | site), for one grouping factor."""

    group: tuple[str, ...]
    """The columns whose combinations are the groups."""
    terms: list[Term]
    intercept: bool
    correlated: bool


class ParsedFormula(NamedTuple):
    response: str
    """Python source for the response, unless it is a table of counts."""
    counts: tuple[str, ...]
    terms: list[Term]
    offsets: list[Term]
    random: list[RandomTerm]


def parse_formula(text: Any, columns: Sequence[Any]) -> ParsedFormula:
    if not isinstance(text, str):
        raise InputError(f"The formula must be text such as 'y ~ x + g', not {type(text).__name__}.")
    if r_call := re.search(r"(?<![\w`'\"])(?:as\.)?(?:factor|ordered)\(", text):
        raise InputError(
            f"{r_call[0]}...) is R's. Write a predictor as C(name), and the response as it is, with levels=[...] "
            "if it is text."
        )
    tildes = [token for token in _tokens(text) if token.kind is Token.Kind.OPERATOR and "~" in token.token]
    if len(tildes) != 1:
        raise InputError(f"The formula needs one '~', with the response on its left, as in 'y ~ x': {text!r}.")
    split = text.index("~", tildes[0].source_start)
    response, right = _as_python(text[:split].strip(), columns), text[split + 1 :]
    if not response or not right.strip():
        raise InputError(f"The formula needs something on each side of '~', as in 'y ~ x' or 'y ~ 1': {text!r}.")
    if text[:split].strip() in columns:
        response = f"`{text[:split].strip()}`"

    counts: tuple[str, ...] = ()
    tree, names = _syntax_tree(response)
    if isinstance(tree, ast.Call) and ast.unparse(tree.func) == "counts":
        if tree.keywords or not all(isinstance(argument, ast.Name) for argument in tree.args):
            raise InputError("counts(...) takes the names of columns, from the lowest level to the highest.")
        counts = tuple(names.get(name := ast.unparse(argument), name) for argument in tree.args)

    right, random = _split_random(right, columns)
    terms, offsets = [], []
    for term in parse_terms(right, columns):
        calls = [factor.expr for factor in term.factors if factor.expr.startswith("offset(")]
        if calls and len(term.factors) > 1:
            raise InputError(f"An offset cannot be part of an interaction: '{term}'.")
        if calls:
            offsets.append(Term([Factor("I" + calls[0].removeprefix("offset"), eval_method="python")]))
        else:
            terms.append(term)
    return ParsedFormula(response, counts, terms, offsets, random)


def _split_random(text: str, columns: Sequence[Any]) -> tuple[str, list[RandomTerm]]:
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
            random += _random_terms(text[start + 1 : bar], text[bar + 1 : end - 1], columns)
            kept, done, bar = kept + text[done:start] + "1", end, None
    return kept + text[done:], random


def _random_terms(left: str, right: str, columns: Sequence[Any]) -> list[RandomTerm]:
    every, groups = _all_terms(left, columns), parse_terms(right.removeprefix("|"), columns)
    terms = [term for term in every if term.degree]
    by_name = all(factor.eval_method is Factor.EvalMethod.LOOKUP for term in groups for factor in term.factors)
    if not (left.strip() and every and groups and by_name):
        raise InputError(f"({left}|{right}) needs terms before the bar and columns after it, as in (1 | site/ward).")
    return [
        RandomTerm(
            tuple(factor.expr for factor in group.factors), terms, len(terms) < len(every), not right.startswith("|")
        )
        for group in groups
    ]


def parse_terms(text: str, columns: Sequence[Any]) -> list[Term]:
    """The terms of a right-hand side, without the intercept: the thresholds are always that."""
    return [term for term in _all_terms(text, columns) if term.degree]


def _all_terms(text: str, columns: Sequence[Any]) -> list[Term]:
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
    try:
        return list(Formula(_quote_dotted_names(_with_powers(text, tokens), columns)))
    except (FormulaicError, SyntaxError, TypeError) as error:
        raise InputError(f"Cannot read the terms '{text.strip()}': {str(error).splitlines()[0]}") from None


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


def expression_variables(source: str) -> list[str]:
    tree, quoted = _syntax_tree(source)
    nodes = list(ast.walk(tree))
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    modules = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    names = [
        quoted.get(node.id, node.id)
        for node in nodes
        if isinstance(node, ast.Name)
        and node not in functions
        and not (node in modules and node.id in ("np", "contr"))
        and node.id not in _NOT_COLUMNS
    ]
    names += [
        str(argument.value)
        for node in nodes
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Q"
        for argument in node.args
        if isinstance(argument, ast.Constant)
    ]
    return list(dict.fromkeys(names))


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


def _syntax_tree(source: str) -> tuple[ast.expr, dict[str, str]]:
    """The expression's tree, and the names in backticks that stand behind its placeholders."""
    quoted: dict[str, str] = {}

    def placeholder(match: re.Match[str]) -> str:
        if not match[0].startswith("`"):
            return match[0]
        quoted[name := f"_quoted_{len(quoted)}"] = match[0][1:-1]
        return name

    try:
        return ast.parse(_QUOTED.sub(placeholder, source).strip(), mode="eval").body, quoted
    except SyntaxError:
        raise InputError(f"Cannot read '{source}' in the formula. A name with spaces goes in backticks.") from None


def _outside_quotes(text: str, pattern: str, replacement: str) -> str:
    parts = _QUOTED.split(text)
    parts[::2] = [re.sub(pattern, replacement, part) for part in parts[::2]]
    return "".join(parts)


def _quote_dotted_names(text: str, columns: Sequence[Any]) -> str:
    """R's exposure.time would be an attribute to Python."""
    dotted = [
        name for name in columns if isinstance(name, str) and "." in name and name.replace(".", "_").isidentifier()
    ]
    for name in dotted:
        text = _outside_quotes(text, rf"(?<![\w.]){re.escape(name)}(?![\w.(])", f"`{name}`")
    return text


def _as_python(source: str, columns: Sequence[Any]) -> str:
    return _outside_quotes(_quote_dotted_names(source, columns), r"\^", "**")


def _with_powers(text: str, tokens: list[Token]) -> str:
    """Inside a call, ^ means a power as in R; Python's exclusive or has no use in a formula."""
    for token in tokens:
        if token.kind is Token.Kind.PYTHON and "^" in token.token:
            text = text.replace(token.token, _as_python(token.token, ()))
    return text
