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
from typing import Any, NamedTuple

import jax
import jaxlib.version
import numpy as np
from jax.sharding import Mesh, Sharding

from jaxord.runtime.devices import default_device, usable_cores
from jaxord.runtime.workarounds import processor_of

_VERSIONED = ("jaxord", "jax", "jaxlib", "numpy", "numpyro", "scipy", "builtins", "functools")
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
        """None unless the name would cover all of its code: a caller's function or class could change unseen.

        Programs on several devices have none either.
        """
        if _SOURCE is None or _is_foreign(self.function):
            return None
        description = io.BytesIO()
        describer = _Describer(description)
        describer.fast = True  # equal values then give equal bytes, whether or not they are the same object
        try:
            describer.dump((_machine(default_device()), self.function.__module__, self.function.__qualname__, self[1:]))
        except Exception:  # pickling can raise anything
            return None
        return hashlib.sha256(_SOURCE + description.getvalue()).hexdigest()


def _type_of(leaf: Any) -> Hashable:
    kind = jax.typeof(leaf)
    bound = not isinstance(leaf, jax.core.Tracer) and getattr(leaf, "committed", False)
    return kind.shape, kind.dtype, kind.weak_type, leaf.sharding if bound else None


class _Describer(pickle.Pickler):
    """Functions and classes are written by name, which says what they do only beside a known version."""

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, jax.Device):
            return repr(value)
        if _is_foreign(value) or isinstance(value, Mesh | Sharding):
            raise pickle.PicklingError
        return None


def _is_foreign(value: Any) -> bool:
    """An instance has its class's module, and a wrapper such as `functools.cache` that of its function."""
    return str(getattr(value, "__module__", type(value).__module__)).partition(".")[0] not in _VERSIONED


@functools.cache
def _machine(device: Any) -> str:
    loaded = [sys.version, device.client.platform_version, jax.__version__, jaxlib.version.__version__, np.__version__]
    installed = [importlib.metadata.version(name) for name in ("numpyro", "scipy")]
    return repr((loaded, installed, os.environ.get("XLA_FLAGS"), repr(device), processor_of(device), usable_cores()))


def _hash_of_source(package: Path) -> bytes | None:
    """None if the source cannot be read, as in a zip file or a frozen application."""
    try:
        sources = {path: path.read_bytes() for path in sorted(package.rglob("*.py"))}
    except OSError:
        return None
    if package / "runtime" / "signatures.py" not in sources:
        return None
    return hashlib.sha256(b"".join(hashlib.sha256(text).digest() for text in sources.values())).digest()


# Taken at import: after an upgrade, a process that is still running must not file its old code under the new name.
_SOURCE = _hash_of_source(Path(__file__).parents[1])
