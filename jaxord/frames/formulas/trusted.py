"""Which expressions may be read from a file. A term is Python, so it must be shown to be only arithmetic."""

import ast
import re
from collections.abc import Mapping

from jaxord.errors import InputError
from jaxord.frames.formulas.transforms import CONTRASTS, TYPES

_FUNCTIONS = {
    *("I", "C", "abs", "bs", "cc", "center", "cr", "cs", "ns", "poly", "rcs", "scale", "standardize"),
    *("exp", "exp2", "exp10", "log", "log1p", "log2", "log10", "sqrt", *CONTRASTS),
}
_NUMPY = {
    *("abs", "absolute", "sign", "sqrt", "cbrt", "square", "power", "reciprocal", "exp", "exp2", "expm1"),
    *("log", "log2", "log10", "log1p", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"),
    *("arcsinh", "arctanh", "floor", "ceil", "round", "minimum", "maximum", "clip", "where", "isin", "pi", "e"),
}
_ATTRIBUTES = {"np": _NUMPY, "contr": {"treatment", "sum", "helmert", "poly", "diff", "SAS"}}
_COLUMN_METHODS = {"abs", "astype", "between", "clip", "isin", "round"}
_PLAIN = (ast.Load, ast.Compare, ast.cmpop, ast.UnaryOp, ast.unaryop, ast.List, ast.Tuple, ast.operator)
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr)


def check_trusted(tree: ast.expr, source: str, columns: Mapping[str, str]) -> None:
    """Raises unless the tree has only arithmetic, known transforms and columns, under the marks in `columns`."""
    if (odd := next((node for node in ast.walk(tree) if not _is_allowed(node, columns)), None)) is not None:
        shown = re.sub(r"\w+", lambda word: columns.get(word[0], word[0]), ast.unparse(odd))
        raise InputError(
            f"A saved formula may use only columns, arithmetic and known transforms, and '{source}' has "
            f"{shown or type(odd).__name__}. Compute that as a column first."
        )


def _is_allowed(node: ast.AST, columns: Mapping[str, str]) -> bool:
    def varies(part: ast.AST) -> bool:
        return any(isinstance(each, ast.Name) and each.id in columns for each in ast.walk(part))

    def is_number(part: ast.AST) -> bool:
        inner = part.operand if isinstance(part, ast.UnaryOp) else part
        return isinstance(inner, ast.Constant) and isinstance(inner.value, int | float) and abs(inner.value) < 1e3

    match node:
        case ast.Name(name):
            return name in columns or name in {*_FUNCTIONS, *_ATTRIBUTES, *TYPES}
        case ast.Attribute(ast.Name(module), name) if module in _ATTRIBUTES:
            return name in _ATTRIBUTES[module]
        case ast.Attribute(owner, name):
            return name in _COLUMN_METHODS and varies(owner)
        case ast.Call(ast.Attribute(_, "astype"), arguments, keywords):
            # A type such as 'S999999999' could take any amount of memory.
            types = (ast.unparse(each) for each in [*arguments, *(keyword.value for keyword in keywords)])
            return all(re.fullmatch(r"'?[A-Za-z]+\d{0,2}'?", text) for text in types)
        case ast.Call(function):
            return isinstance(function, ast.Attribute) or (isinstance(function, ast.Name) and function.id in _FUNCTIONS)
        case ast.keyword(name):
            return name is not None and not name.startswith("_")
        case ast.Constant(str(text)):
            # Text that needs an escape could end elsewhere for the formula's parser than for Python's.
            return text.isprintable() and not set(text) & set('"\\')
        case ast.Constant(value):
            return value is None or isinstance(value, int | float)
        case ast.BinOp(left, operator, right):
            # A tower of powers could take any amount of memory.
            tower = isinstance(operator, ast.Pow) and not (varies(node) or (is_number(left) and is_number(right)))
            return isinstance(operator, _OPERATORS) and not tower
    return isinstance(node, _PLAIN)
