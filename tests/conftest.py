import atexit
import os
import shutil
import tempfile

os.environ.setdefault("MPLBACKEND", "Agg")
# Nearly all of a test's time is compilation. jaxord sets these options itself for its own programs, so
# this changes only what the tests compile.
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_backend_optimization_level=1"
# Workers that share cores spend much of their time waiting on XLA's threads, so each keeps to one.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})
# The run has a cache of its own, never the user's. Workers and subprocesses inherit it.
if not worker:
    os.environ["JAXORD_CACHE"] = tempfile.mkdtemp(prefix="jaxord-tests-")
    atexit.register(shutil.rmtree, os.environ["JAXORD_CACHE"], ignore_errors=True)

import jax
import pytest


@pytest.fixture(autouse=True)
def patched_code_stays_off_the_disk(request):
    """A patch changes programs and not their names, so such a test must neither load the others' nor leave its own."""
    if "monkeypatch" in request.fixturenames:
        request.getfixturevalue("monkeypatch").setenv("JAXORD_CACHE", "off")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.fixture
def report(record_property):
    """Records a line of measurements, to be printed when the run ends."""
    return lambda line: record_property("measured", line)


def pytest_terminal_summary(terminalreporter):
    tests = sorted(
        terminalreporter.getreports("passed") + terminalreporter.getreports("failed"), key=lambda t: t.nodeid
    )
    for test in tests:
        for name, line in test.user_properties:
            if name == "measured":
                terminalreporter.write_line(f"{test.nodeid.partition('::')[2]}: {line}")
