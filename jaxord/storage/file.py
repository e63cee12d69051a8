"""The file itself: written whole or not at all, and checked for damage and for its version."""

import io
import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jaxord.errors import InputError
from jaxord.storage.contents import Contents, from_groups, to_groups
from jaxord.storage.migrations import migrated

FORMAT = 2

_Stored = tuple[dict[str, Any], dict[str, Any]]
"""Groups, and their description."""


def write(fits: Sequence[Contents], path: str | os.PathLike[str], keep: Sequence[str]) -> None:
    """One fit, or those that a pooled one is made of."""
    import xarray as xr  # slow to import

    target = _as_path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"Cannot save to '{path}': it must name a file, in a folder that exists.")
    groups, description = _joined([to_groups(fit, keep) for fit in fits])
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"jaxord_format": FORMAT, "jaxord_fit": json.dumps(description)}
    checksums = {
        f"/{group}": {name: {"fletcher32": True} for name in dataset.data_vars} for group, dataset in groups.items()
    }
    # HDF5 crashes the interpreter if a write fails, so it only ever writes to memory.
    content = io.BytesIO()
    tree.to_netcdf(content, engine="h5netcdf", encoding=checksums)
    # A file in the same folder can be renamed into place in one step.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        partial = Path(folder) / "fit.nc"
        with partial.open("wb") as written:
            written.write(content.getbuffer())
            written.flush()
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)


def read(path: str | os.PathLike[str]) -> list[Contents]:
    import xarray as xr  # slow to import

    with _as_path(path).open("rb") as source:
        try:
            with xr.open_datatree(source, engine="h5netcdf") as tree:
                attrs, groups = tree.attrs, {name: node.to_dataset().load() for name, node in tree.children.items()}
        except Exception:  # HDF5 reports damage in many ways
            raise InputError(f"'{path}' is cut off, damaged or not a netCDF file. Copy or save it again.") from None
    if "jaxord_format" not in attrs:
        raise InputError(f"'{path}' is a netCDF file, but not one written by fit.save().")
    try:
        if (version := int(attrs["jaxord_format"])) > FORMAT:
            raise InputError(
                f"It has format {version}, from a newer jaxord; this one reads up to {FORMAT}. Upgrade jaxord."
            )
        parts = _parted(groups, json.loads(attrs["jaxord_fit"]))
        return [from_groups(own, migrated(description, version, own)) for own, description in parts]
    except InputError as error:
        raise InputError(f"Cannot load '{path}'. {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(f"'{path}' is damaged: part of the fit is missing or malformed ({error!r}).") from None


def _joined(parts: Sequence[_Stored]) -> _Stored:
    if len(parts) == 1:
        return parts[0]
    groups = {_prefix(j) + name: dataset for j, (own, _) in enumerate(parts) for name, dataset in own.items()}
    return groups, {"imputations": [description for _, description in parts]}


def _parted(groups: dict[str, Any], description: dict[str, Any]) -> list[_Stored]:
    """Undoes `_joined`."""
    if "imputations" not in description:
        return [(groups, description)]
    return [
        ({name.removeprefix(_prefix(j)): each for name, each in groups.items() if name.startswith(_prefix(j))}, own)
        for j, own in enumerate(description["imputations"])
    ]


def _prefix(imputation: int) -> str:
    return f"imputation_{imputation + 1}_"


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be text or a Path, not {type(path).__name__}.")
    return Path(path).expanduser()
