"""Joint tests of all the coefficients that a variable, an interaction or a curve brings, as rms's `anova` has them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.parser.types import Term
from scipy.linalg import qr

from jaxord.errors import InputError, listing, warn
from jaxord.frames import ModelFrame
from jaxord.frames.curves import bends
from jaxord.frames.design import Design
from jaxord.frames.formulas.parsing import variables
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.hypotheses import joint_test
from jaxord.uncertainty.imputation import pooled, pooled_quantities
from jaxord.uncertainty.propagation import Uncertainty

_ROUNDING = 1e-9


class _Hypothesis(NamedTuple):
    """Combinations that are zero, of the coefficients of the design's columns and of the scale's."""

    location: Floats
    scale: Floats


def anova(frames: Sequence[ModelFrame], parameters: Sequence[Uncertainty]) -> pd.DataFrame:
    """Of one fit, or of one for each imputed data set."""
    constraints = [{label: _on_parameters(frame, each) for label, each in _hypotheses(frame)} for frame in frames]
    if not constraints[0]:
        raise InputError("This model has no terms to test. For a random term, use jo.lr_test on two fits.")
    uncertainty, rows = parameters[0] if len(frames) == 1 else pooled(parameters), {}
    for label, first in constraints[0].items():
        # A spline's knots may differ between imputations, so each one's constraints are turned to match the first's.
        turned = [first, *(first @ np.linalg.pinv(own[label]) @ own[label] for own in constraints[1:])]
        parts = [matrix @ each.points.T[-matrix.shape[1] :] for matrix, each in zip(turned, parameters, strict=True)]
        propagated = parts[0] if len(frames) == 1 else pooled_quantities(parameters, parts, "identity")
        rows[label] = joint_test(uncertainty, propagated)._asdict()
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("term")
    if len(untested := table.index[table.p.isna()]):
        warn(f"There are too few clusters, replicates or draws to test so many coefficients: {listing(untested)}.")
    return table if np.isfinite(table.df_error).any() else table.drop(columns="df_error")


def _hypotheses(frame: ModelFrame) -> Iterator[tuple[str, _Hypothesis]]:
    designs = (frame.design, frame.scales)
    uses = [[tuple(variables([term])) for term in _terms(design)] for design in designs]

    def of_terms(names: Sequence[str], least: int = 1) -> _Hypothesis:
        """Those that have all of these variables, and `least` variables or more."""
        masks = ([set(names) <= set(used) and len(used) >= least for used in each] for each in uses)
        return _Hypothesis(*(np.eye(len(mask))[np.array(mask, bool)] for mask in masks))

    def of_curves(names: Sequence[str]) -> _Hypothesis:
        """The terms that have all of these variables are linear in each."""
        return _Hypothesis(*(np.vstack([_bends(frame, each, name, names) for name in names]) for each in designs))

    every_term = [used for each in uses for used in each]
    curves = []
    for name in dict.fromkeys(name for used in every_term for name in used):
        yield name, (whole := of_terms([name]))
        if 0 < _count(crossed := of_terms([name], 2)) < _count(whole):
            yield f"{name}: interactions", crossed
        if _count(curve := of_curves([name])):
            curves.append(curve)
            yield f"{name}: nonlinear", curve
    interactions = list({frozenset(used): used for used in every_term if len(used) > 1}.values())
    for used in interactions:
        yield ":".join(used), of_terms(used)
        if _count(curve := of_curves(used)):
            yield f"{':'.join(used)}: nonlinear", curve
    if len(curves) > 1:
        yield "(all nonlinear)", _Hypothesis(*map(np.vstack, zip(*curves, strict=True)))
    if len(interactions) > 1:
        yield "(all interactions)", of_terms([], 2)
    if every_term:
        yield "(all terms)", of_terms([])


def _terms(design: Design | None) -> tuple[Term, ...]:
    return () if design is None else design.terms


def _count(hypothesis: _Hypothesis) -> int:
    return sum(map(len, hypothesis))


def _bends(frame: ModelFrame, design: Design | None, name: str, beside: Sequence[str]) -> Floats:
    if design is None or name not in design.variables:
        return np.zeros((0, len(_terms(design))))
    return bends(design, frame.data, frame.reading, name, beside)


def _on_parameters(frame: ModelFrame, hypothesis: _Hypothesis) -> Floats:
    """Independent constraints on the parameters after the thresholds. A hypothesis holds at every cutpoint."""
    problem, free = frame.problem, frame.is_free
    cuts, layout = problem.num_levels - 1, problem.layout
    repeats = cuts if hypothesis.location[:, frame.varies].any() else 1
    location = np.zeros((len(hypothesis.location) * repeats, problem.num_params - cuts))
    location[:, layout.positions("coef") - cuts] = np.repeat(hypothesis.location[:, ~free], repeats, 0)
    if hypothesis.location[:, frame.varies].any():
        location[:, layout.positions("nonparallel") - cuts] = np.kron(hypothesis.location[:, free], np.eye(cuts))
        if (patterns := problem.rows.patterns) is not None:
            by_cut = hypothesis.location[:, ~free][:, None, list(patterns.sources)] * patterns.matrix().T
            location[:, layout.positions("pattern") - cuts] = by_cut.reshape(len(location), -1)
    scale = np.zeros((len(hypothesis.scale), location.shape[1]))
    scale[:, layout.positions("scale") - cuts] = hypothesis.scale
    matrix = np.vstack([location, scale])
    # Under a structure over the cutpoints, some of the constraints follow from the others.
    padded: Any = np.pad(matrix, [(0, 0), (cuts, 0)])
    narrowed = np.asarray(problem.narrow(padded)) if problem.num_tied else matrix
    return matrix[_independent_rows(narrowed)]


def _independent_rows(matrix: Floats) -> list[int]:
    units = np.maximum(np.abs(matrix).max(0), np.finfo(float).tiny)
    triangle, order = qr((matrix / units).T, mode="r", pivoting=True)
    sizes = np.abs(np.diagonal(triangle))
    return sorted(order[: np.count_nonzero(sizes > _ROUNDING * sizes[0])])
