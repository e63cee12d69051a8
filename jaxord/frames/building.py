"""From the arguments of `Model` to a `ModelFrame`, checking each on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxord.core.priors import is_proper
from jaxord.core.structure import STRUCTURES
from jaxord.distributions.ordinal import look_up
from jaxord.errors import InputError, listing, require_choice
from jaxord.frames import survey
from jaxord.frames.arguments import nonparallel_columns, plain_terms, terms_as_text
from jaxord.frames.cut_formulas import CutFormula
from jaxord.frames.data.table import as_pandas, check_not_shifted, complete_rows, require_columns, without_padding
from jaxord.frames.design import Design
from jaxord.frames.formulas import r_words
from jaxord.frames.formulas.expressions import Expression, Reading
from jaxord.frames.formulas.parsing import parse_formula, variables
from jaxord.frames.grouping import build_groupings
from jaxord.frames.intervals import rows_with_an_end
from jaxord.frames.levels import read_levels
from jaxord.frames.model_frame import Matrices, ModelFrame
from jaxord.frames.response import check_lost_labels, read_response
from jaxord.frames.specification import Specification
from jaxord.frames.validation import ambiguity
from jaxord.frames.validation.identifiability import check_columns
from jaxord.frames.validation.variances import check_variances
from jaxord.frames.weights import Survey, weight_columns
from jaxord.runtime.blas import blas_for


def build_frame(
    spec: Specification, data: Any, reading: Reading | None = None, forms: Sequence[bool | str] | None = None
) -> ModelFrame:
    """`forms` are the result of `nonparallel_columns`, if that is known already."""
    reading, weights = reading or Reading(), spec.weights
    r_words.check_values(spec.family, spec.link)
    look_up(spec.family, spec.link)
    require_choice("missing", spec.missing, ("error", "drop"))
    if not isinstance(spec.priors, Mapping):
        raise InputError("priors must be a dict, such as {'coef': jo.priors.Normal(0, 1)}.")
    if not isinstance(spec.thresholds, str):
        raise InputError(f"thresholds must be {listing(STRUCTURES)} or a formula in `cut`, not {spec.thresholds!r}.")
    given, levels = as_pandas(data), read_levels(spec.levels)
    parsed = parse_formula(spec.formula, list(given.columns))
    outcomes = list(parsed.counts or parsed.ends) or Expression(parsed.response, reading).variables
    scale = None if spec.scale is None else terms_as_text("scale", spec.scale, "terms")
    parsed_scale = plain_terms("scale", scale or "1", given)
    scale_terms = parsed_scale.terms
    random_terms = [term for bar in parsed.random for term in bar.terms]
    predictors = list(variables(parsed.terms + parsed.offsets + scale_terms + random_terms))
    predictors += [name for bar in parsed.random for name in bar.group]
    if both := [name for name in outcomes if name in predictors]:
        raise InputError(f"{listing(both)} is on both sides of the formula.")
    if not outcomes:
        raise InputError(f"The response '{parsed.response}' uses no column.")
    used = outcomes + predictors + weight_columns(weights)
    require_columns(given := without_padding(given, used), used)
    check_not_shifted(given, used)
    check_lost_labels(parsed, given, levels)
    frame = rows_with_an_end(given, parsed.ends, spec.missing) if parsed.ends else given
    frame = complete_rows(frame, used[len(parsed.ends) :], spec.missing).copy()
    if frame.empty:
        raise InputError(f"The data have 0 complete rows, out of {len(given):,}.")
    if not reading.from_file:
        ambiguity.check_formula(parsed, frame)
        ambiguity.check_formula(parsed_scale, frame)
    if isinstance(weights, Survey) and parsed.random:
        raise InputError(
            "Survey takes no random terms, which would need a weight for each stage of sampling. "
            "Name the groups as its `cluster`, and the errors will allow for them."
        )

    response = read_response(parsed, frame, levels, weights, reading)
    design, matrix = Design.build(parsed.terms, frame, reading)
    offsets, offset = Design.build(parsed.offsets, frame, reading) if parsed.offsets else (None, matrix[:, :0])
    if offsets is not None and offsets.names != tuple(map(str, parsed.offsets)):
        raise InputError(f"An offset must be numeric, but {listing(offsets.variables)} holds labels.")
    scales, W = Design.build(scale_terms, frame, reading) if scale_terms else (None, matrix[:, :0])
    if response.is_table:
        matrix, W, offset = matrix[response.row], W[response.row], offset[response.row]
    groupings = build_groupings(parsed.random, frame, reading)
    groups = [grouping.at(frame, response.row) for grouping in groupings]
    sampling = survey.read_design(weights, given, frame) if isinstance(weights, Survey) else None

    forms = nonparallel_columns(spec.nonparallel, design, frame) if forms is None else forms
    priors = [spec.priors.get(name, spec.priors.get("coef")) for name in design.names]
    left_to_data = [j for j, form in enumerate(forms) if form is not False or not is_proper(priors[j])]

    # A saved fit must open even if its model would be refused today.
    if not reading.from_file:
        for each in filter(None, (design, scales)):
            ambiguity.check_rounded_levels(each)
        with blas_for(matrix.shape[1]):
            check_columns(matrix, response.weight, design.names, left_to_data)
            check_columns(W, response.weight, [f"scale:{name}" for name in (scales.names if scales else ())])
            check_variances(groupings, groups, response.weight, matrix, W)
        if isinstance(weights, Survey) and sampling is not None:
            survey.check_design(weights, sampling, frame)

    cuts, is_named = len(response.levels) - 1, spec.thresholds in STRUCTURES
    read = {form: CutFormula.read("A pattern", form, cuts, reading) for form in set(forms) if isinstance(form, str)}
    patterns = {j: read[form] for j, form in enumerate(forms) if isinstance(form, str) and read[form].design.names}
    return ModelFrame(
        spec=replace(spec, scale=scale, priors=_copied(spec.priors)),
        data=frame,
        dropped=len(given) - len(frame),
        response=response,
        design=design,
        offsets=offsets,
        scales=scales,
        varies=np.array([form is True or j in patterns for j, form in enumerate(forms)], bool),
        patterns=patterns,
        baseline=None if is_named else CutFormula.read("thresholds", spec.thresholds, cuts, reading),
        groupings=groupings,
        survey=sampling,
        reading=reading,
        columns=tuple(dict.fromkeys(used)),
        matrices=Matrices(matrix, W, None if offsets is None else offset.sum(1), groups),
    )


def _copied(priors: Mapping[str, Any]) -> dict[str, Any]:
    """So that the caller's later changes do not reach the model. An empty list of contrasts is no prior."""
    copies = {name: list(prior) if isinstance(prior, list | tuple) else prior for name, prior in priors.items()}
    return {name: prior for name, prior in copies.items() if (name, prior) != ("contrasts", [])}
