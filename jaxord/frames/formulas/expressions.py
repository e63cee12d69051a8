"""The one place where a part of a formula runs as Python.

An expression from a file is checked as the very tree that is then compiled. formulaic only ever gets the values.
"""

import ast
import builtins
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxord.errors import InputError
from jaxord.frames.formulas import operators, transforms
from jaxord.frames.formulas.names import Names
from jaxord.frames.formulas.trusted import check_trusted


class Reading(NamedTuple):
    """How a model's formula and data are taken."""

    from_file: bool = False
    """Its expressions must be plain arithmetic. It was fitted once, so it is not judged again."""
    format_1: bool = False
    """As those files were written: Python's own operators on booleans, and formulaic's own transforms."""


class Expression:
    """Transforms such as center(x) learn from the first rows that it is evaluated on, and keep that."""

    def __init__(self, source: str, reading: Reading) -> None:
        tree, self._columns = _with_columns_marked(source)
        if reading.from_file:
            check_trusted(tree, source, self._columns)
        self.source, self._reading = source, reading
        self._functions = transforms.OF_FORMAT_1 if reading.format_1 else transforms.FUNCTIONS
        self._tree = ast.fix_missing_locations(ast.Expression(_Rewriter(self._functions, reading).visit(tree)))
        self._states: defaultdict[int, dict[str, Any]] = defaultdict(dict)

    @property
    def variables(self) -> list[str]:
        return list(self._columns.values())

    @property
    def column(self) -> str | None:
        """Its name, if the expression is nothing but a column."""
        return self._columns.get(self._tree.body.id) if isinstance(self._tree.body, ast.Name) else None

    def evaluate(self, data: Mapping[str, pd.Series] | pd.DataFrame) -> Any:
        scope = {"__builtins__": {} if self._reading.from_file else vars(builtins), "_states": self._states}
        scope |= self._functions | operators.HELPERS | {mark: data[name] for mark, name in self._columns.items()}
        try:
            with np.errstate(all="ignore"):
                return eval(compile(self._tree, "<formula>", "eval"), scope)
        except InputError:
            raise
        except Exception as error:  # the expression is the user's own Python code
            hint = "".join(
                f" Column '{name}' holds text." for name in self.variables if data[name].dtype.kind not in "biuf"
            )
            if "truth value" in str(error):
                hint = " Write conditions as (a > 1) & (b < 2), with | for 'or' and ~ for 'not'."
            raise InputError(f"Cannot evaluate '{self.source}': {str(error).rstrip('.')}.{hint}") from None


def expression_variables(source: str) -> list[str]:
    return list(_with_columns_marked(source)[1].values())


def syntax_tree(source: str) -> ast.expr:
    try:
        return ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"Cannot read '{source}' in the formula. A name with spaces goes in backticks.") from None


def _with_columns_marked(source: str) -> tuple[ast.expr, dict[str, str]]:
    """The tree with each column under a mark of its own, so that a column C and the function C never meet."""
    names = Names()
    marker = _ColumnMarker(names)
    try:
        tree = marker.visit(syntax_tree(names.hide(source)))
    except RecursionError:
        raise InputError(f"'{source[:40]}...' is nested too deeply.") from None
    return tree, {mark: name for name, mark in marker.marks.items()}


class _ColumnMarker(ast.NodeTransformer):
    """A name is a column unless its place says otherwise."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._not_columns: set[ast.AST] = set()
        self.marks: dict[str, str] = {}

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return node if node in self._not_columns else self._marked(self._names.restore(node.id, quote=""))

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return node if _name_of(node.value) in transforms.MODULES else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                return self._marked(name)
        is_method = isinstance(node.func, ast.Attribute) and _name_of(node.func.value) not in transforms.MODULES
        options = [*node.args[0 if is_method else 1 :], *(each.value for each in node.keywords)]
        constants = transforms.CONTRASTS if _name_of(node.func) == "C" else transforms.TYPES
        self._not_columns |= {node.func, *(option for option in options if _name_of(option) in constants)}
        return self.generic_visit(node)

    def _marked(self, name: str) -> ast.Name:
        return ast.Name(self.marks.setdefault(name, f"_column_{len(self.marks)}"), ast.Load())


class _Rewriter(ast.NodeTransformer):
    """Gives each transform its memory, and booleans the meaning that they have in statistics."""

    def __init__(self, functions: Mapping[str, Any], reading: Reading) -> None:
        self._functions, self._format_1, self._count = functions, reading.format_1, 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = _name_of(node.func)
        if getattr(self._functions.get(name), "__is_stateful_transform__", False):
            self._count += 1
            state = ast.Subscript(ast.Name("_states", ast.Load()), ast.Constant(self._count), ast.Load())
            node.keywords.append(ast.keyword("_state", state))
        is_numpy = isinstance(node.func, ast.Attribute) and _name_of(node.func.value) == "np"
        if (is_numpy or name not in ("", "C", "I")) and not self._format_1:
            node.args = [_call("_counted", argument) for argument in node.args]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        operands = [node.left, node.right]
        if isinstance(node.op, ast.Mult | ast.Mod):
            operands = [_call("_numbers_only", operand) for operand in operands]
        if not self._format_1:
            helper = "_condition" if isinstance(node.op, ast.BitAnd | ast.BitOr) else "_counted"
            operands = [_call(helper, operand) for operand in operands]
        return ast.BinOp(operands[0], node.op, operands[1])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if self._format_1:
            return node
        if isinstance(node.op, ast.Invert | ast.Not):
            return ast.UnaryOp(ast.Invert(), _call("_condition", node.operand))
        return ast.UnaryOp(node.op, _call("_counted", node.operand))


def _name_of(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else ""


def _call(helper: str, argument: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(helper, ast.Load()), [argument], [])
