"""What every contender is measured with."""

import ctypes
import gc
import importlib.metadata
import os
import platform
import re
import sys
import time
from pathlib import Path

import numpy as np


def timed(function):
    """The result, and the seconds that it took: wall-clock, and of CPU over all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function()
    return result, {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def peak_memory(function):
    """The result, the process's memory before the call, and its peak during it, in MB. NaN except on Linux."""
    if sys.platform != "linux":
        return function(), np.nan, np.nan
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, result = _peak(), function()
    return result, before, _peak()


def _peak():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def median_time(function, repeats):
    times = [timed(function)[1] for _ in range(repeats)]
    return {clock: float(np.median([each[clock] for each in times])) for clock in times[0]}


def least_ess(draws):
    """The smaller of bulk and tail ESS for the worst parameter, from (chains, draws, parameters).

    These are the definitions of Vehtari and others (2021), on NumPyro's estimator, so that ArviZ is not needed.
    """
    from numpyro.diagnostics import effective_sample_size
    from scipy import special, stats

    halves = np.concatenate(np.split(np.asarray(draws)[:, : draws.shape[1] // 2 * 2], 2, axis=1))
    pooled = halves.reshape(-1, halves.shape[-1])
    scores = special.ndtri((stats.rankdata(pooled, axis=0) - 3 / 8) / (len(pooled) + 1 / 4)).reshape(halves.shape)
    tails = [1.0 * (halves <= end) for end in np.quantile(pooled, [0.05, 0.95], axis=0)]
    return float(min(effective_sample_size(series).min() for series in (scores, *tails)))


def versions():
    import jax

    libraries = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("jax", "numpyro"))
    return f"Python {platform.python_version()}, {libraries}, {os.cpu_count()} cores, {jax.devices()[0].device_kind}"
