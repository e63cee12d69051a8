"""Brings an older file's description up to the present format. docs/saving.md lists the formats."""

from collections.abc import Mapping
from typing import Any

from jaxord.frames.formulas.parsing import parse_formula


def migrated(description: dict[str, Any], version: int, groups: Mapping[str, Any]) -> dict[str, Any]:
    return _from_format_1(description, groups) if version == 1 else description


def _from_format_1(description: dict[str, Any], groups: Mapping[str, Any]) -> dict[str, Any]:
    model = description["model"]
    if _has_fractions(description, groups):
        model = model | {"weights": {"Counts": {"column": model["weights"]}}}
    return description | {"model": model, "read_as_format_1": True, "survey": None, "df": None}


def _has_fractions(description: dict[str, Any], groups: Mapping[str, Any]) -> bool:
    """Format 1 took them as counts, in the weights and in a table."""
    columns, model = description["table"]["columns"], description["model"]
    counted = [model["weights"], *parse_formula(model["formula"], [about["name"] for about in columns]).counts]
    return any(
        isinstance(value, dict) or float(value) % 1
        for j, about in enumerate(columns)
        if j >= description["table"]["index_levels"] and about["name"] in counted
        for value in about.get("labels", groups["data"][f"column_{j}"].values)
    )
