"""Times jaxord beside its peers, one process at a time, and prints the ratios as Markdown."""

import argparse
import importlib.metadata
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import workloads
from benchmarks.clock import timed

R_PEERS = ("orm", "clm", "clm_loop", "clmm", "mcmcpack")


class Contest(NamedTuple):
    ours: str
    peers: tuple[str, ...]
    workloads: tuple[str, ...]
    unit: str
    """What is counted per second; "s" for a plain time."""


CONTESTS = {
    "sampling": Contest("gibbs", ("numpyro",), ("pneumo", "small", "survey", "rare", "wide", "scores"), "ESS/s"),
    "mixed": Contest("gibbs", ("numpyro",), ("groups", "crossed"), "ESS/s"),
    "first-fit": Contest("first_gibbs", ("first_numpyro",), ("small",), "s"),
    "mle": Contest("mle", ("orm", "clm"), ("survey", "rare", "wide", "million"), "s"),
    "laplace": Contest("laplace", ("clmm",), ("groups", "crossed"), "s"),
    "batch": Contest("batch", ("clm_loop",), ("small",), "fits/s"),
    "albert-chib": Contest("albert_chib", ("mcmcpack",), ("small", "survey"), "sweeps/s"),
    "loo": Contest("loo", ("arviz_loo",), ("survey",), "s"),
}


def measure(task, workload, options):
    with tempfile.TemporaryDirectory() as folder:
        if task in R_PEERS:
            workloads.load(workload, options.seed).to_csv(path := Path(folder) / "data.csv", index=False)
            command = ["Rscript", Path(__file__).with_name("peers.R"), task, path]
        else:
            command = [
                sys.executable,
                "-m",
                "benchmarks.contenders",
                task,
                workload,
                str(options.seed),
                str(options.chains),
            ]
        output, seconds = timed(lambda: subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)
    # A task that reports nothing is timed from outside, imports and all.
    return {"work": 1} | (json.loads(output.splitlines()[-1]) or {"wall": seconds["wall"]})


def speed(result, clock):
    return result["work"] / result.get(clock, result["wall"])


def row(name, workload, options):
    contest = CONTESTS[name]
    ours = measure(contest.ours, workload, options)
    available = [peer for peer in contest.peers if peer not in R_PEERS or shutil.which("Rscript")]
    # On a million rows clm takes minutes, and is far behind orm.
    peers = {peer: measure(peer, workload, options) for peer in available[: 1 if workload == "million" else None]}

    def shown(result):
        rate = speed(result, "wall")
        return f"{1 / rate:.3g} s" if contest.unit == "s" else f"{rate:,.{int(rate < 100)}f} {contest.unit}"

    if not peers:
        return [name, workload, shown(ours), "R is not installed", "", "", ""]
    peer, theirs = max(peers.items(), key=lambda item: speed(item[1], "wall"))
    if "check" in ours and abs(ours["check"] - theirs["check"]) > 0.01:
        raise SystemExit(f"{name} gave {ours['check']}, and {peer} {theirs['check']}.")
    ratios = [f"{speed(ours, clock) / speed(theirs, clock):.1f}" if clock in ours else "" for clock in ("wall", "cpu")]
    return [
        name,
        workload,
        shown(ours),
        peer.removeprefix("first_").removesuffix("_loo").removesuffix("_loop"),
        shown(theirs),
        *ratios,
    ]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="*", help=f"CONTEST or CONTEST:WORKLOAD, from {', '.join(CONTESTS)}")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--chains", type=int, default=4)
    options = parser.parse_args()

    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("jax", "numpyro"))
    print(f"Python {platform.python_version()}, {versions}, {os.cpu_count()} cores, seed {options.seed}\n")
    print(
        "| what | workload | jaxord | best peer | its figure | ratio, wall | ratio, CPU |\n"
        "|---|---|--:|---|--:|--:|--:|"
    )
    for name, contest in CONTESTS.items():
        for workload in contest.workloads:
            if not options.only or {name, f"{name}:{workload}"} & set(options.only):
                print("|", " | ".join(row(name, workload, options)), "|", flush=True)


main()
