"""Runs each contender's script as a whole process, and times it from outside."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.clock import timed
from benchmarks.jobs.catalog import JOBS

_QUICK_SECONDS = 15


class Run(NamedTuple):
    seconds: float
    printed: dict
    """The script's last line: a log-likelihood, or the least ESS."""


class Unfinished(Exception):
    """A script failed, or met its time limit. The message goes in the table."""


def run(command, limit=None, **environment):
    environment = os.environ | environment
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)  # or a first run might find compiled code
    try:
        process, seconds = timed(
            lambda: subprocess.run(command, env=environment, capture_output=True, text=True, timeout=limit)
        )
    except subprocess.TimeoutExpired:
        raise Unfinished(f"over {limit:g}") from None
    if process.returncode:
        print(*command, "failed:\n", process.stderr[-2000:], file=sys.stderr)
        raise Unfinished("failed")
    return Run(seconds["wall"], json.loads(process.stdout.splitlines()[-1]))


def _median(runs):
    return runs[0]._replace(seconds=statistics.median(each.seconds for each in runs))


def _first_and_again(run_with_cache, repeats):
    """A process with an empty folder for compiled code, and then a second with the same folder."""
    pairs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            pairs.append((run_with_cache(cache), run_with_cache(cache)))
    return [_median(runs) for runs in zip(*pairs, strict=True)]


def byte_compile(python):
    """As pip does at install, and an editable install does not."""
    code = "import compileall, jaxord; compileall.compile_dir(jaxord.__path__[0], quiet=1)"
    subprocess.run([python, "-c", code], check=True)


def _jaxord_command(python, name, path, *arguments):
    return [python, "-m", "benchmarks.jobs.with_jaxord", name, path, *arguments]


def jaxord(python, name, path, method, repeats):
    command = _jaxord_command(python, name, path, method)
    return _first_and_again(lambda cache: run(command, JAXORD_CACHE=cache), repeats)


def jaxord_on_r_nodes(python, name, path):
    return run(_jaxord_command(python, name, path, "mle", str(JOBS[name].r_nodes)), JAXORD_CACHE="off")


def r(name, path, repeats):
    job = JOBS[name]
    script = Path(__file__).with_name(f"with_{job.peer}.R")
    command = ["Rscript", script, path, job.r_formula, str(job.r_nodes), str(job.tests)]
    first = run(command)
    return _median([first, *(run(command) for _ in range(repeats - 1) if first.seconds < _QUICK_SECONDS)])


def bambi(python, name, path, limit):
    command = [python, "-m", "benchmarks.jobs.with_bambi", name, path]
    return _first_and_again(
        lambda cache: run(command, limit, PYTENSOR_FLAGS=f"base_compiledir={cache}", NUMBA_CACHE_DIR=cache), repeats=1
    )
