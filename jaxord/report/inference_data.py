"""Draws as an ArviZ `DataTree`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxord.core.likelihood import cells_per_row, row_log_probs
from jaxord.core.params import BLOCKS
from jaxord.core.rows import are_whole
from jaxord.errors import InputError
from jaxord.frames import ModelFrame
from jaxord.frames.validation.limits import check_output
from jaxord.uncertainty.blocks import Floats, Indices, by_row
from jaxord.uncertainty.propagation import Draws, Thinned, params_of

ARVIZ_NAMES = {"acceptance": "acceptance_rate", "gradients": "n_steps", "steps": "metropolis_steps"}
THINNED_EFFECTS = "thinned_effects"
"""Their own group, since every variable of ArviZ's posterior must have every draw."""
_UNASKED_VALUES = 25_000_000


def group_of(method: str) -> str:
    return "prior" if method == "prior" else "posterior"


def effect_names(frame: ModelFrame) -> list[str]:
    # A DataTree reads a slash as a path.
    names = [f"effects_{grouping.name}".replace("/", "_").strip() for grouping in frame.groupings]
    return [name + f"_{f}" * (name in names[:f]) for f, name in enumerate(names)]


def to_data_tree(frame: ModelFrame, method: str, sample: Draws, stats: Mapping[str, Floats]) -> Any:
    from arviz_base import from_dict  # slow to import

    params = params_of(frame.problem, sample)
    draws = {block.name: values for block in BLOCKS if getattr(values := getattr(params, block.name), "size", 0)}
    coords: dict[str, Any] = frame.axis_labels | {"observation": np.arange(len(frame.response.code))}
    dims = {block.name: list(block.axes) for block in BLOCKS} | {
        name: ["observation"] for name in ("y", "highest", "weight")
    }
    highest = frame.response.highest
    groups = {
        group_of(method): draws,
        "sample_stats": {ARVIZ_NAMES.get(name, name): values for name, values in stats.items()},
        "observed_data": {"y": frame.response.code} | ({} if highest is None else {"highest": highest}),
        "constant_data": {"weight": frame.response.weight},
    }
    tree = from_dict(groups, coords=coords, dims=dims, sample_dims=["chain", "draw"])
    group, dataset = group_of(method), tree[group_of(method)].to_dataset()
    if isinstance(sample, Thinned):
        group, dataset = THINNED_EFFECTS, _with_draws_of_effects(sample)
    for name, grouping, values in zip(effect_names(frame), frame.groupings, params.effects, strict=True):
        dataset.coords.update({f"{name}_group": _coordinate(grouping.groups), f"{name}_term": grouping.terms})
        dataset[name] = (("chain", "draw", f"{name}_group", f"{name}_term"), values)
    tree[group] = dataset
    return tree


def add_log_likelihood(tree: Any, frame: ModelFrame, sample: Draws, wanted: bool | None) -> None:
    """Of each unit, so a row with a count is repeated. By default it is added if it is small."""
    draws, weights = sample.joint, frame.response.weight
    if not are_whole(weights):
        if wanted:
            raise InputError("The log-likelihood has a value for each unit, so the weights must be whole numbers.")
        tree.attrs["log_likelihood"] = "left out: it has a value for each unit, and the counts are fractions"
        return
    size = len(draws.points) * int(weights.sum())
    if not (size <= _UNASKED_VALUES if wanted is None else wanted):
        tree.attrs["log_likelihood"] = (
            f"left out: fit.to_idata(log_likelihood=True) adds its {size:,} values, and fit.loo() needs none"
        )
        return
    check_output(size, "fit.loo() needs no such array.")
    problem, which = frame.merged
    cells = len(draws.points) * cells_per_row(problem)
    values = by_row(lambda block: draws.propagate(row_log_probs, block), problem, cells)[which[units_of(frame)]]
    add_by_unit(tree, "log_likelihood", frame, sample, values)


def units_of(frame: ModelFrame) -> Indices:
    """Each unit's observation."""
    return np.repeat(np.arange(len(frame.response.weight)), frame.response.weight.astype(int))


def add_by_unit(tree: Any, group: str, frame: ModelFrame, sample: Draws, values: Any) -> None:
    """As the variable `y`, from (units, draws) values at the draws that have their effects."""
    dataset, axis = _with_draws_of_effects(sample), "observation" if (frame.response.weight == 1).all() else "unit"
    dataset.coords[axis] = np.arange(len(values))
    dataset["y"] = (("chain", "draw", axis), values.T.reshape(*sample.joint.flat.shape[:2], -1))
    tree[group] = dataset


def add_by_draw(tree: Any, group: str, variables: Mapping[str, Floats]) -> None:
    """From (chains, draws) values."""
    from arviz_base import dict_to_dataset  # slow to import

    tree[group] = dict_to_dataset(variables, sample_dims=["chain", "draw"])


def _with_draws_of_effects(sample: Draws) -> Any:
    """A dataset that holds only their numbers."""
    import xarray as xr  # slow to import

    chains, draws = sample.flat.shape[:2]
    return xr.Dataset(coords={"chain": np.arange(chains), "draw": np.arange(0, draws, getattr(sample, "every", 1))})


def _coordinate(labels: Sequence[Any]) -> list[Any]:
    """Whole numbers as they are, and anything else as text, which netCDF can always hold."""
    whole = all(type(label) is int and abs(label) < 2**63 for label in labels)
    return list(labels) if whole else list(map(str, labels))
