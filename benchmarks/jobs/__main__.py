"""Times whole scripts on real data, beside R's and bambi's, and prints the seconds and ratios as Markdown."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.jobs import processes
from benchmarks.jobs.catalog import JOBS, write_data
from benchmarks.jobs.processes import Unfinished

METHODS = ("mle", "gibbs")
TOLERANCE = 0.05
"""In log-likelihood, between jaxord and R."""
OUR_COLUMNS = ["first, s", "again, s", "ratio to R", "check"]
BAMBI_COLUMNS = ["bambi first, s", "bambi again, s", "bambi's least ESS"]
FAULTS = ("failed", "DISAGREES")


def agreement(ours, theirs, python, name, path):
    """jaxord's log-likelihood less R's. Integrating as R does, jaxord must be no lower. R can stop short."""

    def gap(run):
        return run.printed["log_likelihood"] - theirs.printed["log_likelihood"]

    text = f"log-likelihood {gap(ours):+.3f}"
    if not abs(gap(ours)) <= TOLERANCE and "|" in JOBS[name].formula:
        ours = processes.jaxord_on_r_nodes(python, name, path)
        text += f"; {gap(ours):+.3f} on R's nodes"
    if gap(ours) > TOLERANCE:
        return f"{text}: above R's"
    return text if gap(ours) >= -TOLERANCE else f"{text}: DISAGREES"


def our_cells(python, name, path, method, repeats, in_r):
    try:
        runs = processes.jaxord(python, name, path, method, repeats)
        if method == "gibbs":
            check = f"least ESS {runs[1].printed['ess']:,.0f}"
        else:
            check = agreement(runs[1], in_r, python, name, path) if in_r and in_r.printed else ""
    except Unfinished as reason:
        return [str(reason), "", "", ""]
    ratios = ", ".join(f"{in_r.seconds / run.seconds:.2f}" for run in runs) if in_r else ""
    return [*(f"{run.seconds:.2f}" for run in runs), ratios, check]


def bambi_cells(python, name, path, limit):
    try:
        runs = processes.bambi(python, name, path, limit)
    except Unfinished as reason:
        return [str(reason), "", ""]
    return [*(f"{run.seconds:.1f}" for run in runs), f"{runs[1].printed['ess']:,.0f}"]


def r_result(name, path, repeats):
    """The run, if there is one, and its cell."""
    if not shutil.which("Rscript"):
        return None, "not installed"
    try:
        run = processes.r(name, path, repeats)
    except Unfinished as reason:
        return None, str(reason)
    return run, f"{run.seconds:.2f}"


def rows(name, methods, path, options):
    write_data(JOBS[name], path)
    in_r, r_cell = r_result(name, path, options.repeats)
    for method in methods:
        row = [name, method, r_cell]
        for python in options.python:
            row += our_cells(python, name, path, method, options.repeats, in_r)
        if options.bambi:
            row += bambi_cells(options.bambi, name, path, options.limit) if method == "gibbs" else ["", "", ""]
        yield row


def read_options():
    """The options, and the methods wanted for each job."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jobs", description=__doc__)
    parser.add_argument("only", nargs="*", help=f"JOB, JOB:mle or JOB:gibbs, from {', '.join(JOBS)}")
    parser.add_argument("--python", action="append", help="an interpreter to measure in; repeat it for more")
    parser.add_argument("--repeats", type=int, default=1, help="to take the median of; R repeats only quick jobs")
    parser.add_argument("--bambi", metavar="PYTHON", help="an interpreter with bambi and nutpie, to run beside gibbs")
    parser.add_argument("--limit", type=float, default=600, help="the seconds that a bambi process may take")
    options = parser.parse_args()
    options.python = options.python or [sys.executable]
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")

    wanted = {}
    for each in options.only or JOBS:
        name, _, method = each.partition(":")
        if name not in JOBS or method not in ("", *METHODS):
            parser.error(f"no such job or method in {each}")
        wanted.setdefault(name, []).extend([method] if method else METHODS)
    return options, wanted


def main():
    options, wanted = read_options()
    for python in options.python:
        processes.byte_compile(python)
        print("-", processes.run([python, "-m", "benchmarks.contenders", "version", "small", "0", "1"]).printed["text"])

    columns = ["R, s", *OUR_COLUMNS * len(options.python), *BAMBI_COLUMNS * bool(options.bambi)]
    print("\n| job | method |", " | ".join(columns), "|\n|---|---|" + "--:|" * len(columns), flush=True)
    faulty = False
    with tempfile.TemporaryDirectory() as folder:
        for name, methods in wanted.items():
            for row in rows(name, methods, Path(folder) / f"{name}.csv", options):
                print("|", " | ".join(row), "|", flush=True)
                faulty |= any(cell.endswith(FAULTS) for cell in row)
    if faulty:
        raise SystemExit("A script failed, or jaxord and R disagree.")


if __name__ == "__main__":
    main()
