"""Times each public call, first and repeated, with the memory that it takes, at two or more sizes of data."""

import argparse
import functools
import itertools
import os
import re
import tempfile
import warnings
from pathlib import Path

import jax

import jaxord as jo
from benchmarks import catalog, workloads
from benchmarks.clock import peak_memory, timed, versions
from jaxord.runtime import programs

# Unlike any workload that the code was tuned on.
PREDICTORS, SHARES, GROUP_SIZE = 6, (0.08, 0.12, 0.2, 0.3, 0.18, 0.12), 8


def calls(rows, seed, folder):
    data, grouped = (workloads.simulate(rows, PREDICTORS, SHARES, g, seed) for g in ((), (rows // GROUP_SIZE,)))
    return itertools.chain(catalog.through_frames(data, grouped, folder), catalog.through_arrays(data, grouped))


def measure(needs, call):
    """The first call's seconds, with nothing compiled; then a repeat's seconds and MB."""
    first, second = needs(), needs()
    programs.forget_all()
    jax.clear_caches()
    cold = timed(functools.partial(call, first))[1]["wall"]
    (_, seconds), before, peak = peak_memory(lambda: timed(functools.partial(call, second)))
    return cold, seconds["wall"], peak - before


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calls", description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the calls' names")
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()

    os.environ["JAXORD_CACHE"] = "off"  # or a first call might load its programs
    warnings.simplefilter("ignore", jo.FitWarning)
    columns = "".join(f" {rows:,} rows: first, s | repeat, s | MB |" for rows in options.rows)
    print(f"{versions()}, seed {options.seed}\n\n| call |{columns} growth |\n|---|{'--:|' * columns.count('|')}--:|")
    with tempfile.TemporaryDirectory() as folder:
        for sizes in zip(*(calls(rows, options.seed, Path(folder)) for rows in options.rows), strict=True):
            if re.search(options.only, name := sizes[0][0]):
                results = [measure(needs, call) for _, needs, call in sizes]
                cells = "".join(f" {first:.1f} | {repeat:.2f} | {memory:.0f} |" for first, repeat, memory in results)
                print(f"| {name} |{cells} {results[-1][1] / results[0][1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
