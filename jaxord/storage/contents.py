"""What is kept of a fit: its data, the arguments of its model, and its draws or its estimate."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxord.core.params import Params
from jaxord.errors import InputError
from jaxord.frames import Counts, ModelFrame, Survey, build_frame
from jaxord.frames.data.table import NOTE, require_columns
from jaxord.frames.formulas.expressions import Expression, Reading
from jaxord.frames.formulas.parsing import parse_formula
from jaxord.report import inference_data
from jaxord.storage import values
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.propagation import Asymptotic, Draws, Resampled, Uncertainty, draws_of

_SAMPLERS = ("gibbs", "albert-chib", "nuts", "prior")
_WHOLE_SAMPLE = ("sampled", "fraction", "df")
"""What a survey's design knows from rows that are not saved."""


class Contents(NamedTuple):
    """The fields of a `Fit`."""

    frame: ModelFrame
    method: str
    uncertainty: Uncertainty
    stats: Mapping[str, Any]


def to_groups(fit: Contents, keep: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The file's groups, as xarray datasets, and its description."""
    import xarray as xr  # slow to import

    frame, method, uncertainty, stats = fit
    require_columns(frame.data, keep)
    data = frame.data[list(dict.fromkeys([*frame.columns, *keep]))]
    _check_loadable(frame)
    arrays, table = values.table_to_arrays(data)
    groups = {"data": xr.Dataset({f"column_{j}": ("row", array) for j, array in enumerate(arrays)})}
    if method in _SAMPLERS and isinstance(uncertainty, Draws):
        tree = inference_data.to_data_tree(frame, method, uncertainty, stats)
        groups |= {name: node.to_dataset() for name, node in tree.children.items()}
    elif isinstance(uncertainty, Asymptotic):
        groups["estimate"] = xr.Dataset(
            {"value": ("parameter", uncertainty.flat), "root": (("parameter", "direction"), uncertainty.root)}
        )
    else:
        groups["estimate"] = xr.Dataset({"value": (("replicate", "parameter"), uncertainty.points)})

    problem = frame.problem
    model = {"family": problem.family, "link": problem.link, "thresholds": problem.structure}
    model |= {"formula": frame.formula, "scale": frame.scale, "weights": _weights_to_json(frame)}  # type: ignore[dict-item]
    return groups, {
        "method": method,
        "model": model,
        "read_as_format_1": frame.reading.format_1,
        "survey": frame.survey and {name: np.asarray(getattr(frame.survey, name)).tolist() for name in _WHOLE_SAMPLE},
        "df": getattr(uncertainty, "df", None),
        "levels": list(map(values.label_to_json, frame.levels)),
        "nonparallel": frame.varies.tolist(),
        "priors": {name: values.prior_to_json(prior) for name, prior in frame.priors.items()},
        "thin_effects": getattr(uncertainty, "every", 1),
        "dropped": frame.dropped,
        "table": table,
        "names": frame.names,
        "fingerprint": _fingerprint(frame).tolist(),
        "stats": {name: None if method in _SAMPLERS else np.asarray(value).tolist() for name, value in stats.items()},
    }


def from_groups(groups: Mapping[str, Any], description: dict[str, Any]) -> Contents:
    arrays = [groups["data"][f"column_{j}"].values for j in range(len(description["table"]["columns"]))]
    data, model, method = (
        values.table_from_arrays(arrays, description["table"]),
        description["model"],
        description["method"],
    )
    data.attrs[NOTE] = "A saved fit holds only the model's columns, and those named in save(keep=...)."
    options = {name: model[name] for name in ("family", "link", "thresholds", "scale")}
    options["levels"] = list(map(values.label_from_json, description["levels"]))
    options["weights"] = _weights_from_json(model["weights"])
    options["reading"] = Reading(from_file=True, format_1=bool(description["read_as_format_1"]))
    frame = build_frame(model["formula"], data, **options)
    if frame.survey is not None:
        sampled, fraction, df = (description["survey"][name] for name in _WHOLE_SAMPLE)
        survey = frame.survey._replace(sampled=np.array(sampled, int), fraction=np.array(fraction, float), df=int(df))
        frame = dataclasses.replace(frame, survey=survey)
    priors = {name: values.prior_from_json(prior) for name, prior in description["priors"].items()}
    frame = frame.with_nonparallel(np.array(description["nonparallel"], bool), priors)
    frame = dataclasses.replace(frame, dropped=int(description["dropped"]))
    if frame.names != description["names"] or not np.allclose(
        _fingerprint(frame), description["fingerprint"], 1e-7, 1e-9
    ):
        raise InputError("Its formula no longer gives the columns that were fitted. Has formulaic changed a transform?")

    stats = {
        name: np.array(value) if isinstance(value, list) else value for name, value in description["stats"].items()
    }
    if method in _SAMPLERS:
        stats = {name: groups["sample_stats"][inference_data.ARVIZ_NAMES.get(name, name)].values for name in stats}
        draws = groups[inference_data.group_of(method)]
        effects = tuple(
            groups.get(inference_data.THINNED_EFFECTS, draws)[name].values
            for name in inference_data.effect_names(frame)
        )
        fields: dict[str, Any] = {name: draws[name].values if name in draws else None for name in Params._fields[:-1]}
        uncertainty: Uncertainty = draws_of(Params(**fields, effects=effects), int(description["thin_effects"]))
    elif method == "bootstrap":
        uncertainty = Resampled(groups["estimate"]["value"].values[None], description["df"])
    else:
        uncertainty = Asymptotic(
            groups["estimate"]["value"].values, groups["estimate"]["root"].values, description["df"]
        )
    if uncertainty.joint.flat.shape[-1] - len(frame.names) not in (0, frame.problem.num_effects):
        raise InputError("Its parameters do not match its model.")
    return Contents(frame, method, uncertainty, stats)


def _check_loadable(frame: ModelFrame) -> None:
    """So that no file is written which could not be read."""
    parsed = parse_formula(frame.formula, list(frame.data))
    sources = [expression.source for design in frame.designs for expression in design.expressions]
    for source in sources + [parsed.response] * (not parsed.counts):
        Expression(source, Reading(from_file=True))


def _weights_to_json(frame: ModelFrame) -> Any:
    weights = frame.weights
    return weights if isinstance(weights, str | None) else {type(weights).__name__: dataclasses.asdict(weights)}


def _weights_from_json(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    ((kind, fields),) = stored.items()
    return {"Counts": Counts, "Survey": Survey}[kind](**fields)


def _fingerprint(frame: ModelFrame) -> Floats:
    """A few moments of every column that the formula makes, in terms that rounding does not move."""
    rows = frame.problem.rows
    columns = np.column_stack([rows.X, rows.Z, rows.W, rows.offset, rows.y, rows.weights, *rows.codes, *rows.designs])
    size = np.abs(columns).mean(0)
    return np.append(np.log(size + 1e-300), np.cos(np.arange(len(columns))) @ columns / (len(columns) * size + 1e-300))
