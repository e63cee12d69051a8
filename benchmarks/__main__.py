"""Times jaxord beside its peers, one process at a time, and prints the ratios as Markdown."""

import argparse
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import workloads
from benchmarks.clock import timed

R_PEERS = ("orm", "clm", "clm_loop", "clmm", "mcmcpack")
SAMPLERS = ("numpyro", "sparse_nuts")


class Contest(NamedTuple):
    ours: str
    peers: tuple[str, ...]
    workloads: tuple[str, ...]
    unit: str
    """What is counted per second; "s" for a plain time."""


CONTESTS = {
    "sampling": Contest("gibbs", SAMPLERS, tuple(name for name in workloads.NAMES if name != "million"), "ESS/s"),
    "default-length": Contest("gibbs_default", ("numpyro",), ("small", "survey", "rare"), "ESS/s"),
    "arrays": Contest("gibbs_arrays", SAMPLERS, ("survey", "groups"), "ESS/s"),
    "first-fit": Contest("first_gibbs", ("first_numpyro",), ("small",), "s"),
    "mle": Contest("mle", ("orm", "clm"), ("survey", "rare", "wide", "million"), "s"),
    "laplace": Contest("laplace", ("clmm",), ("groups", "crossed"), "s"),
    "batch": Contest("batch", ("clm_loop",), ("small",), "fits/s"),
    "albert-chib": Contest("albert_chib", ("mcmcpack",), ("small", "survey"), "sweeps/s"),
    "loo": Contest("loo", ("arviz_loo",), ("survey",), "s"),
    "first-mle": Contest("first_mle", ("orm", "clm"), ("survey", "million"), "s"),
}


@functools.cache
def measure(task, workload, python, seed, chains):
    with tempfile.TemporaryDirectory() as folder:
        if task in R_PEERS:
            workloads.load(workload, seed).to_csv(path := Path(folder) / "data.csv", index=False)
            command = ["Rscript", Path(__file__).with_name("peers.R"), task, path]
        else:
            command = [python, "-m", "benchmarks.contenders", task, workload, str(seed), str(chains)]
        output, seconds = timed(lambda: subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)
    # A task that reports nothing is timed from outside, imports and all.
    return {"work": 1} | (json.loads(output.splitlines()[-1]) or {"wall": seconds["wall"]})


def speed(result, clock="wall"):
    return result["work"] / result[clock]


def applies(peer, workload):
    if peer == "sparse_nuts":
        return workload in ("groups", "crossed")
    # On a million rows clm takes minutes, and is far behind orm.
    return peer not in R_PEERS or (shutil.which("Rscript") and (peer, workload) != ("clm", "million"))


def cells(contest, workload, python, options):
    """jaxord's figure, the best peer's, and their ratios."""

    def result(task):
        return measure(task, workload, None if task in R_PEERS else python, options.seed, options.chains)

    def shown(rate):
        return f"{1 / rate:.3g}" if contest.unit == "s" else f"{rate:,.{int(rate < 100)}f}"

    ours = result(contest.ours)
    available = [peer for peer in contest.peers if applies(peer, workload)]
    if not available:
        return [shown(speed(ours)), "R is not installed", ""]
    peer = max(available, key=lambda peer: speed(result(peer)))
    theirs = result(peer)
    if "check" in ours and abs(ours["check"] - theirs["check"]) > 0.01:
        raise SystemExit(f"{contest.ours} gave {ours['check']}, and {peer} {theirs['check']}.")
    ratios = [speed(ours, clock) / speed(theirs, clock) for clock in ("wall", "cpu") if clock in ours]
    name = peer.removeprefix("first_").removesuffix("_loo").removesuffix("_loop")
    return [shown(speed(ours)), f"{name} {shown(speed(theirs))}", " / ".join(f"{r:.{1 + (r < 1)}f}" for r in ratios)]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="*", help=f"CONTEST or CONTEST:WORKLOAD, from {', '.join(CONTESTS)}")
    parser.add_argument("--python", action="append", help="an interpreter to measure in; repeat it for more")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--chains", type=int, default=4)
    options = parser.parse_args()
    pythons, wanted = options.python or [sys.executable], [each.partition(":") for each in options.only or CONTESTS]
    if unknown := [
        name for name, _, workload in wanted if name not in CONTESTS or workload not in ("", *workloads.NAMES)
    ]:
        parser.error(f"no such contest or workload in {unknown[0]}")

    os.environ["JAXORD_CACHE"] = "off"  # or a first fit might load its programs
    for python in pythons:
        print("-", measure("version", "small", python, options.seed, options.chains)["text"])
    print("\n| what | workload | unit |" + " jaxord | best peer | ratio, wall / CPU |" * len(pythons))
    print("|---|---|---|" + "--:|" * 3 * len(pythons))
    for name, _, chosen in wanted:
        contest = CONTESTS[name]
        for workload in [chosen] if chosen else contest.workloads:
            row = [cell for python in pythons for cell in cells(contest, workload, python, options)]
            print("|", " | ".join([name, workload, contest.unit, *row]), "|", flush=True)


main()
