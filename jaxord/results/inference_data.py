"""Draws as an ArviZ `DataTree`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxord.frames import ModelFrame
from jaxord.results.blocks import Floats
from jaxord.results.uncertainty import Draws, Thinned, params_of

ARVIZ_NAMES = {"acceptance": "acceptance_rate", "gradients": "n_steps", "steps": "metropolis_steps"}


def group_of(method: str) -> str:
    return "prior" if method == "prior" else "posterior"


def effect_names(frame: ModelFrame) -> list[str]:
    # A DataTree reads a slash as a path.
    names = [f"effects_{grouping.name}".replace("/", "_").strip() for grouping in frame.groupings]
    return [name + f"_{f}" * (name in names[:f]) for f, name in enumerate(names)]


def to_data_tree(frame: ModelFrame, method: str, sample: Draws, stats: Mapping[str, Floats]) -> Any:
    from arviz_base import from_dict  # slow to import

    params = params_of(frame.problem, sample)
    draws = {name: values for name, values in params._asdict().items() if getattr(values, "size", 0)}
    coords: dict[str, Any] = {
        "cutpoint": frame.cutpoints,
        "term": frame.parallel_names,
        "nonparallel_term": frame.nonparallel_names,
        "scale_term": list(frame.scales.names if frame.scales else ()),
        "random_term": frame.sd_names,
        "random_pair": frame.corr_names,
        "observation": np.arange(len(frame.response.code)),
    }
    dims = {
        "thresholds": ["cutpoint"],
        "coef": ["term"],
        "nonparallel": ["nonparallel_term", "cutpoint"],
        "scale": ["scale_term"],
        "sd": ["random_term"],
        "corr": ["random_pair"],
        "y": ["observation"],
        "weight": ["observation"],
    }
    groups = {
        group_of(method): draws,
        "sample_stats": {ARVIZ_NAMES.get(name, name): values for name, values in stats.items()},
        "observed_data": {"y": frame.response.code},
        "constant_data": {"weight": frame.response.weight},
    }
    tree = from_dict(groups, coords=coords, dims=dims, sample_dims=["chain", "draw"])
    dataset, steps = tree[group_of(method)].to_dataset(), "draw"
    if isinstance(sample, Thinned):
        dataset.coords[steps := "effect_draw"] = np.arange(0, sample.flat.shape[1], sample.every)
    for name, grouping, values in zip(effect_names(frame), frame.groupings, params.effects, strict=True):
        dataset.coords.update({f"{name}_group": _coordinate(grouping.groups), f"{name}_term": grouping.terms})
        dataset[name] = (("chain", steps, f"{name}_group", f"{name}_term"), values)
    tree[group_of(method)].dataset = dataset
    return tree


def _coordinate(labels: Sequence[Any]) -> list[Any]:
    """Whole numbers as they are, and anything else as text, which netCDF can always hold."""
    whole = all(type(label) is int and abs(label) < 2**63 for label in labels)
    return list(labels) if whole else list(map(str, labels))
