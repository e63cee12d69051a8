"""Which of a design's terms are curves in a predictor, and what it would take for them to be straight."""

import ast
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor, Term

from jaxord.frames.design import Design, Matrix
from jaxord.frames.formulas.expressions import Reading, expression_variables, syntax_tree
from jaxord.frames.formulas.names import Names
from jaxord.frames.formulas.parsing import variables

_ROUNDING = 1e-7


def terms_with_a_basis(design: Design, data: pd.DataFrame) -> list[Term]:
    bases = _bases(design, data)
    return [term for term in dict.fromkeys(design.terms) if any(factor.expr in bases for factor in term.factors)]


def _bases(design: Design, data: pd.DataFrame) -> set[str]:
    """The calls that give several columns of numbers, as splines and polynomials do."""
    values = design.factor_values(data.iloc[:1]).items()
    return {name for name, each in values if (len(each) if isinstance(each, Mapping) else np.size(each)) > 1}


def bends(design: Design, data: pd.DataFrame, reading: Reading, variable: str, beside: Collection[str]) -> Matrix:
    """(constraints, columns): combinations of the coefficients, all zero just if the design is linear in `variable`.

    Only terms that have all the variables in `beside` are held to that.
    There are none if it is linear already, or cannot be, as with log(x) alone. A spline in log(x) is linear in that.
    """
    none = np.zeros((0, len(design.names)))
    if not design.is_continuous(variable):
        return none
    own = {f for term in design.terms for f in term.factors if list(variables([Term([f])])) == [variable]}
    every_basis = _bases(design, data)
    bases = [factor for factor in own if factor.expr in every_basis]
    if len(own) < 2 and not bases:
        return none
    line = _argument(bases[0]) if len(own) == 1 else Factor(variable, eval_method="lookup")
    terms = [
        Term(dict.fromkeys(line if factor in own else factor for factor in term.factors))
        if set(beside) <= variables([term]).keys()
        else term
        for term in design.terms
    ]
    straight = _standardized(Design.build(list(dict.fromkeys(terms)), data, reading)[1])[0]
    curved, units = _standardized(design.matrix(data))
    if _leftover(straight, curved)[0].size:
        return none
    return np.asarray(_leftover(curved, straight)[1] * units)


def _argument(basis: Factor) -> Factor:
    names = Names()
    call = syntax_tree(names.hide(basis.expr))
    if isinstance(call, ast.Call) and call.args and not isinstance(call.args[0], ast.Name):
        return Factor(f"I({names.restore(ast.unparse(call.args[0]))})", eval_method="python")
    return Factor(expression_variables(basis.expr)[0], eval_method="lookup")


def _standardized(matrix: Matrix) -> tuple[Matrix, Matrix]:
    centered = matrix - matrix.mean(0)
    units = np.maximum(np.linalg.norm(centered, axis=0), np.finfo(float).tiny)
    return centered / units, units


def _leftover(columns: Matrix, others: Matrix) -> tuple[Matrix, Matrix]:
    """The sizes and the directions of what `others` cannot reproduce of `columns`."""
    residuals = columns - others @ np.linalg.lstsq(others, columns)[0]
    _, sizes, directions = np.linalg.svd(np.linalg.qr(residuals, mode="r"))
    return sizes[sizes > _ROUNDING], directions[: np.count_nonzero(sizes > _ROUNDING)]
