"""What every contender is measured with."""

import time

import numpy as np


def timed(function):
    """The result, and the seconds that it took: wall-clock, and of CPU over all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function()
    return result, {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def median_time(function, repeats):
    times = [timed(function)[1] for _ in range(repeats)]
    return {clock: float(np.median([each[clock] for each in times])) for clock in times[0]}


def least_ess(draws):
    """The smaller of bulk and tail ESS for the worst parameter, from (chains, draws, parameters)."""
    from arviz_stats.base import array_stats

    values = np.moveaxis(np.asarray(draws), 2, 0)
    return float(min(array_stats.ess(values).min(), array_stats.ess(values, method="tail", prob=(0.05, 0.95)).min()))
