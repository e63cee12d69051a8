"""Which formulas may be read from a file. A term is Python, so it must be shown to be only arithmetic."""

import ast

from formulaic.parser.types import Factor
from formulaic.utils.code import sanitize_variable_names

from jaxord.errors import InputError
from jaxord.frames.formula import parse_formula

_FUNCTIONS = {
    *("I", "C", "Q", "abs", "bs", "cc", "center", "cr", "cs", "poly", "scale", "standardize"),
    *("exp", "exp2", "exp10", "log", "log2", "log10", "Treatment", "Poly", "Sum", "Helmert", "Diff"),
}
_NUMPY = {
    *("abs", "absolute", "sign", "sqrt", "cbrt", "square", "power", "reciprocal", "exp", "exp2", "expm1"),
    *("log", "log2", "log10", "log1p", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"),
    *("arcsinh", "arctanh", "floor", "ceil", "round", "minimum", "maximum", "clip", "where", "isin", "pi", "e"),
}
_ATTRIBUTES = {"np": _NUMPY, "contr": {"treatment", "sum", "helmert", "poly", "diff", "SAS"}}
_COLUMN_METHODS = {"abs", "astype", "between", "clip", "isin", "round"}
_PLAIN = (ast.Expression, ast.Load, ast.Compare, ast.cmpop, ast.UnaryOp, ast.unaryop, ast.List, ast.Tuple, ast.operator)
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.BitAnd, ast.BitOr)


def check_trusted(formula: str, columns: list[str]) -> None:
    """Raises unless the formula uses only columns, arithmetic and known transforms. It evaluates nothing."""
    parsed = parse_formula(formula, columns)
    terms = parsed.terms + parsed.offsets + [term for bar in parsed.random for term in bar.terms]
    sources = [f.expr for term in terms for f in term.factors if f.eval_method is Factor.EvalMethod.PYTHON]
    for source in sources + [parsed.response] * (not parsed.counts and parsed.response.strip("`") not in columns):
        # Read with formulaic's own treatment of backticks, so that what is checked is what would run.
        aliases: dict[str, str] = {}
        try:
            tree = ast.parse(sanitize_variable_names(source, {}, aliases), mode="eval")
        except SyntaxError:
            raise InputError(f"Cannot read '{source}' in the formula.") from None
        names = {name for name in [*columns, *aliases] if aliases.get(name, name) in columns} - {*_ATTRIBUTES}
        if (odd := next((node for node in ast.walk(tree) if not _is_allowed(node, names)), None)) is not None:
            raise InputError(
                f"A saved formula may use only columns, arithmetic and known transforms, and '{source}' has "
                f"{ast.unparse(odd) or type(odd).__name__}. Compute that as a column first."
            )


def _is_allowed(node: ast.AST, columns: set[str]) -> bool:
    def varies(part: ast.AST) -> bool:
        return any(isinstance(each, ast.Name) and each.id in columns for each in ast.walk(part))

    def is_number(part: ast.AST) -> bool:
        inner = part.operand if isinstance(part, ast.UnaryOp) else part
        return isinstance(inner, ast.Constant) and isinstance(inner.value, int | float) and abs(inner.value) < 1e3

    match node:
        case ast.Name(name):
            return name in columns or name in {*_FUNCTIONS, *_ATTRIBUTES, "int", "float"}
        case ast.Attribute(ast.Name(module), name) if module in _ATTRIBUTES:
            return name in _ATTRIBUTES[module]
        case ast.Attribute(owner, name):
            return name in _COLUMN_METHODS and varies(owner)
        case ast.Call(function):
            return isinstance(function, ast.Attribute) or (isinstance(function, ast.Name) and function.id in _FUNCTIONS)
        case ast.keyword(name):
            return name is not None and not name.startswith("_")
        case ast.Constant(str(text)):
            # formulaic pastes a call's text into code, between quotes.
            return text.isprintable() and not set(text) & set("'\"\\")
        case ast.Constant(value):
            return value is None or isinstance(value, int | float)
        case ast.BinOp(left, operator, right):
            # Repeating a list or text, or a tower of powers, could take any amount of memory.
            repeats = any(
                isinstance(part, ast.List | ast.Tuple) or isinstance(getattr(part, "value", None), str)
                for part in (left, right)
            )
            tower = isinstance(operator, ast.Pow) and not (varies(node) or (is_number(left) and is_number(right)))
            return isinstance(operator, _OPERATORS) and not (repeats or tower)
    return isinstance(node, _PLAIN)
