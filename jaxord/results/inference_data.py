"""Draws as an ArviZ `DataTree`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxord.frames import ModelFrame
from jaxord.results.uncertainty import Draws, Floats

_ARVIZ_NAMES = {"acceptance": "acceptance_rate", "gradients": "n_steps", "steps": "metropolis_steps"}


def to_data_tree(frame: ModelFrame, draws: Draws, stats: Mapping[str, Floats]) -> Any:
    from arviz_base import from_dict  # slow to import

    params = frame.problem.unflatten(draws.flat)
    groups: dict[str, Any] = {
        "posterior": {name: values for name, values in params._asdict().items() if getattr(values, "size", 0)},
        "sample_stats": {_ARVIZ_NAMES.get(name, name): values for name, values in stats.items()},
        "observed_data": {"y": frame.response.code},
        "constant_data": {"weight": frame.response.weight},
    }
    coords: dict[str, Any] = {
        "cutpoint": frame.cutpoints,
        "term": frame.parallel_names,
        "nonparallel_term": frame.nonparallel_names,
        "scale_term": list(frame.scales.names if frame.scales else ()),
        "observation": np.arange(len(frame.response.code)),
    }
    dims = {
        "thresholds": ["cutpoint"],
        "coef": ["term"],
        "nonparallel": ["nonparallel_term", "cutpoint"],
        "scale": ["scale_term"],
        "y": ["observation"],
        "weight": ["observation"],
    }
    coords |= {"random_term": frame.sd_names, "random_pair": frame.corr_names}
    dims |= {"sd": ["random_term"], "corr": ["random_pair"]}
    for grouping, values in zip(frame.groupings, params.effects, strict=True):
        name = grouping.name.replace("/", "_")  # a DataTree reads a slash as a path
        groups["posterior"][f"effects_{name}"], dims[f"effects_{name}"] = values, [f"{name}_group", f"{name}_term"]
        coords |= {f"{name}_group": grouping.groups, f"{name}_term": grouping.terms}
    return from_dict(groups, coords=coords, dims=dims, sample_dims=["chain", "draw"])
