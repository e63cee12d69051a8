"""Where a computation will run, for the few choices that differ between a CPU and an accelerator."""

import os
from typing import Any

import jax


def default_device() -> Any:
    """The one that `jax.default_device` names, which `jax.default_backend` ignores; or else the first."""
    chosen = jax.default_device.value
    return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen


def on_cpu() -> bool:
    return bool(default_device().platform == "cpu")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
