"""Everything that decides a program's machine code, and the name that this gives it on disk. No data is part of it."""

import functools
import hashlib
import importlib.metadata
import io
import os
import pickle
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh, Sharding

from jaxord.runtime.devices import default_device, usable_cores
from jaxord.runtime.workarounds import processor_of

_LIBRARIES = ("jax", "jaxlib", "numpy", "numpyro", "scipy")
_VERSIONED = ("jaxord", *_LIBRARIES, "builtins", "functools")
_SETTINGS = tuple(sorted(jax.config.values))


class Signature(NamedTuple):
    function: Callable[..., Any]
    static: tuple[tuple[str, Hashable], ...]
    structure: Any
    types: tuple[Hashable, ...]
    """Of each array: its shape and dtype, and its devices if it is bound to some."""
    settings: tuple[Any, ...]
    """JAX's, in this thread."""
    effort: str | None

    @staticmethod
    def of(function: Callable[..., Any], static: dict[str, Any], given: Any, effort: str | None) -> "Signature":
        (leaves, structure), settings = jax.tree.flatten(given), jax.config.values
        types = tuple(map(_type_of, leaves))
        return Signature(function, tuple(static.items()), structure, types, tuple(map(settings.get, _SETTINGS)), effort)

    def name(self) -> str | None:
        """None if it rests on a caller's function or class, whose code could change unseen, or on several devices."""
        description = io.BytesIO()
        describer = _Describer(description)
        describer.fast = True  # equal values then give equal bytes, whether or not they are the same object
        try:
            describer.dump((self.function.__module__, self.function.__qualname__, *self[1:]))
        except (pickle.PicklingError, AttributeError, TypeError):
            return None
        machine = _machine(default_device())
        return hashlib.sha256(_SOURCE + machine.encode() + description.getvalue()).hexdigest()


def _type_of(leaf: Any) -> Hashable:
    kind = jax.typeof(leaf)
    bound = not isinstance(leaf, jax.core.Tracer) and getattr(leaf, "committed", False)
    return kind.shape, kind.dtype, kind.weak_type, leaf.sharding if bound else None


class _Describer(pickle.Pickler):
    """Functions and classes are written by name, which says what they do only beside a known version."""

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, jax.Device):
            return repr(value)
        is_foreign = isinstance(value, type | FunctionType) and value.__module__.split(".")[0] not in _VERSIONED
        if is_foreign or isinstance(value, Mesh | Sharding):
            raise pickle.PicklingError
        return None


@functools.cache
def _machine(device: Any) -> str:
    versions = [sys.version, device.client.platform_version, *map(importlib.metadata.version, _LIBRARIES)]
    return repr((versions, os.environ.get("XLA_FLAGS"), repr(device), processor_of(device), usable_cores()))


def _hash_of_source() -> bytes:
    total = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        total.update(hashlib.sha256(path.read_bytes()).digest())
    return total.digest()


# Taken at import: after an upgrade, a process that is still running must not file its old code under the new name.
_SOURCE = _hash_of_source()
