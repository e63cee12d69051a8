"""What is kept of a fit: its data, the arguments of its model, and its draws or its estimate."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxord.core.params import BLOCKS, Params
from jaxord.errors import InputError
from jaxord.fitting.runs import Bootstrapped, Maximized, Run, Sampled
from jaxord.frames import Counts, ModelFrame, Specification, Survey, build_frame
from jaxord.frames.data.table import NOTE, require_columns
from jaxord.frames.formulas.expressions import Expression, Reading
from jaxord.frames.formulas.parsing import parse_formula
from jaxord.report import inference_data
from jaxord.runtime.tracing import evolve
from jaxord.storage import values
from jaxord.uncertainty.blocks import Floats
from jaxord.uncertainty.chained import Chained
from jaxord.uncertainty.propagation import Asymptotic, Draws, Resampled, Uncertainty, draws_of

_PLAIN_ARGUMENTS = ("formula", "family", "link", "thresholds", "scale")
"""Those of the specification that JSON holds as they are."""
_MOMENTS = "effect_moments"
_WHOLE_SAMPLE = ("sampled", "fraction", "df")
"""What a survey's design knows from rows that are not saved."""


class Contents(NamedTuple):
    """The fields of a `Fit`."""

    frame: ModelFrame
    uncertainty: Uncertainty
    run: Run


def to_groups(fit: Contents, keep: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The file's groups, as xarray datasets, and its description."""
    import xarray as xr  # slow to import

    frame, uncertainty, run = fit
    require_columns(frame.data, keep)
    data = frame.data[list(dict.fromkeys([*frame.columns, *keep]))]
    _check_loadable(frame)
    arrays, table = values.table_to_arrays(data)
    groups = {"data": xr.Dataset({f"column_{j}": ("row", array) for j, array in enumerate(arrays)})}
    if isinstance(run, Sampled) and isinstance(uncertainty, Draws):
        tree = inference_data.to_data_tree(frame, run.method, uncertainty, run.stats)
        groups |= {name: node.to_dataset() for name, node in tree.children.items()}
        if (moments := getattr(uncertainty, "moments", None)) is not None:
            groups[_MOMENTS] = xr.Dataset({"value": (("moment", "effect"), moments)})
    elif isinstance(uncertainty, Asymptotic):
        groups["estimate"] = xr.Dataset(
            {"value": ("parameter", uncertainty.flat), "root": (("parameter", "direction"), uncertainty.root)}
        )
    else:
        groups["estimate"] = xr.Dataset({"value": (("replicate", "parameter"), uncertainty.points)})

    model = {name: getattr(frame.spec, name) for name in _PLAIN_ARGUMENTS} | {"weights": _weights_to_json(frame)}
    return groups, {
        "method": run.method,
        "model": model,
        "read_as_format_1": frame.reading.format_1,
        "survey": frame.survey and {name: np.asarray(getattr(frame.survey, name)).tolist() for name in _WHOLE_SAMPLE},
        "df": getattr(uncertainty, "df", None),
        "chained": isinstance(uncertainty, Chained),
        "levels": list(map(values.label_to_json, frame.levels)),
        "nonparallel": frame.varies.tolist(),
        "patterns": {str(j): formula.text for j, formula in frame.patterns.items()},
        "orders_switched_rows": frame.orders_switched_rows,
        "priors": {name: values.prior_to_json(prior) for name, prior in frame.spec.priors.items()},
        "thin_effects": getattr(uncertainty, "every", 1),
        "dropped": frame.dropped,
        "table": table,
        "names": frame.names,
        "fingerprint": _fingerprint(frame).tolist(),
        "stats": dict.fromkeys(run.stats) if isinstance(run, Sampled) else run.stats,
    }


def from_groups(groups: Mapping[str, Any], description: dict[str, Any]) -> Contents:
    frame, method, stats = _rebuilt_frame(groups, description), description["method"], description["stats"]
    uncertainty: Uncertainty
    if method == Maximized.method:
        run: Run = Maximized(
            **{field.name: stats[field.name] for field in dataclasses.fields(Maximized) if field.name in stats}
        )
        value, root = (groups["estimate"][name].values for name in ("value", "root"))
        order = _order_of_parameters(frame, description["names"], len(value))
        kind = Chained if description.get("chained") else Asymptotic
        uncertainty = kind(value[order], root[order], description["df"])
    elif method == Bootstrapped.method:
        run, value = Bootstrapped(**stats), groups["estimate"]["value"].values
        order = _order_of_parameters(frame, description["names"], value.shape[1])
        uncertainty = Resampled(value[None, :, order], description["df"])
    else:
        stored = groups["sample_stats"]
        run = Sampled(method, {name: stored[inference_data.ARVIZ_NAMES.get(name, name)].values for name in stats})
        uncertainty = _stored_draws(frame, method, groups, int(description["thin_effects"]))
    if uncertainty.joint.flat.shape[-1] - len(frame.names) not in (0, frame.problem.num_effects):
        raise InputError("Its parameters do not match its model.")
    return Contents(frame, uncertainty, run)


def _rebuilt_frame(groups: Mapping[str, Any], description: dict[str, Any]) -> ModelFrame:
    arrays = [groups["data"][f"column_{j}"].values for j in range(len(description["table"]["columns"]))]
    data = values.table_from_arrays(arrays, description["table"])
    data.attrs[NOTE] = "A saved fit holds only the model's columns, and those named in save(keep=...)."
    spec = Specification(
        **{name: description["model"][name] for name in _PLAIN_ARGUMENTS},
        levels=list(map(values.label_from_json, description["levels"])),
        weights=_weights_from_json(description["model"]["weights"]),
        priors={name: values.prior_from_json(prior) for name, prior in description["priors"].items()},
    )
    reading = Reading(from_file=True, format_1=bool(description["read_as_format_1"]))
    patterns = description.get("patterns", {})
    forms = [patterns.get(str(j), bool(varies)) for j, varies in enumerate(description["nonparallel"])]
    frame = build_frame(spec, data, reading, forms)
    same_columns = np.allclose(_fingerprint(frame), description["fingerprint"], 1e-7, 1e-9)
    if sorted(frame.names) != sorted(description["names"]) or not same_columns:
        raise InputError("Its formula no longer gives the columns that were fitted. Has formulaic changed a transform?")

    survey = frame.survey
    if survey is not None:
        sampled, fraction, df = (description["survey"][name] for name in _WHOLE_SAMPLE)
        survey = survey._replace(sampled=np.array(sampled, int), fraction=np.array(fraction, float), df=int(df))
    switched = bool(description.get("orders_switched_rows", not frame.problem.can_cross))
    return evolve(frame, dropped=int(description["dropped"]), survey=survey, orders_switched_rows=switched)


def _order_of_parameters(frame: ModelFrame, stored_names: list[str], size: int) -> Any:
    """Where each of the model's parameters, and then each effect, stands in a stored vector."""
    order = np.arange(size)
    order[np.argsort(frame.names, kind="stable")] = np.argsort(stored_names, kind="stable")
    return order


def _stored_draws(frame: ModelFrame, method: str, groups: Mapping[str, Any], thin_effects: int) -> Draws:
    draws = groups[inference_data.group_of(method)]
    with_effects = groups.get(inference_data.THINNED_EFFECTS, draws)
    effects = tuple(with_effects[name].values for name in inference_data.effect_names(frame))
    blocks: dict[str, Any] = {block.name: draws[block.name].values if block.name in draws else None for block in BLOCKS}
    moments = groups[_MOMENTS]["value"].values if _MOMENTS in groups else None
    return draws_of(Params(**blocks, effects=effects), thin_effects, moments)


def _check_loadable(frame: ModelFrame) -> None:
    """So that no file is written which could not be read."""
    parsed = parse_formula(frame.spec.formula, list(frame.data))
    over_cuts = [formula.design for formula in (frame.baseline, *frame.patterns.values()) if formula]
    sources = [expression.source for design in frame.designs + over_cuts for expression in design.expressions]
    for source in sources + [parsed.response] * (not (parsed.counts or parsed.ends)):
        Expression(source, Reading(from_file=True))


def _weights_to_json(frame: ModelFrame) -> Any:
    weights = frame.spec.weights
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
    if rows.highest is not None:
        columns = np.column_stack([columns, rows.highest])
    return np.concatenate([_moments(columns), *([] if rows.patterns is None else [_moments(rows.patterns.matrix().T)])])


def _moments(columns: Floats) -> Floats:
    size = np.abs(columns).mean(0)
    return np.append(np.log(size + 1e-300), np.cos(np.arange(len(columns))) @ columns / (len(columns) * size + 1e-300))
