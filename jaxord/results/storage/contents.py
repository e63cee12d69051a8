"""What is kept of a fit: its data, the arguments of its model, and its draws or its estimate."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxord.core.params import Params
from jaxord.errors import InputError
from jaxord.frames import ModelFrame, build_frame
from jaxord.frames.table import NOTE, require_columns
from jaxord.frames.trusted import check_trusted
from jaxord.results import inference_data
from jaxord.results.blocks import Floats
from jaxord.results.storage import values
from jaxord.results.uncertainty import Asymptotic, Draws, Resampled, Uncertainty, draws_of

_SAMPLERS = ("gibbs", "albert-chib", "nuts", "prior")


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
    _check_formulas(frame.formula, frame.scale, list(data))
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
    model |= {"formula": frame.formula, "scale": frame.scale, "weights": frame.weights}  # type: ignore[dict-item]
    return groups, {
        "method": method,
        "model": model,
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
    _check_formulas(model["formula"], model["scale"], list(data))
    data.attrs[NOTE] = "A saved fit holds only the model's columns, and those named in save(keep=...)."
    options = {name: model[name] for name in ("family", "link", "thresholds", "scale", "weights")}
    frame = build_frame(
        model["formula"], data, levels=list(map(values.label_from_json, description["levels"])), **options
    )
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
        effects = tuple(draws[name].values for name in inference_data.effect_names(frame))
        fields: dict[str, Any] = {name: draws[name].values if name in draws else None for name in Params._fields[:-1]}
        uncertainty: Uncertainty = draws_of(Params(**fields, effects=effects), int(description["thin_effects"]))
    elif method == "bootstrap":
        uncertainty = Resampled(groups["estimate"]["value"].values[None])
    else:
        uncertainty = Asymptotic(groups["estimate"]["value"].values, groups["estimate"]["root"].values)
    if uncertainty.joint.flat.shape[-1] - len(frame.names) not in (0, frame.problem.num_effects):
        raise InputError("Its parameters do not match its model.")
    return Contents(frame, method, uncertainty, stats)


def _check_formulas(formula: str, scale: str | None, columns: list[str]) -> None:
    check_trusted(formula, columns)
    if scale is not None:
        check_trusted(f"1 ~ {scale}", columns)


def _fingerprint(frame: ModelFrame) -> Floats:
    """A few moments of every column that the formula makes, in terms that rounding does not move."""
    rows = frame.problem.rows
    columns = np.column_stack([rows.X, rows.Z, rows.W, rows.offset, rows.y, rows.weights, *rows.codes, *rows.designs])
    size = np.abs(columns).mean(0)
    return np.append(np.log(size + 1e-300), np.cos(np.arange(len(columns))) @ columns / (len(columns) * size + 1e-300))
