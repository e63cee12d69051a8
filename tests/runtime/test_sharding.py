"""A chain's random numbers do not depend on its device, so a sharded fit must repeat the plain one to rounding."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import oracle
import pytest
from samples import DOZEN

import jaxord as jo
from jaxord.runtime.sharding import check_chains

ROUNDING = 1e-4
"""In SDs. Sums are taken in another order, and a Hamiltonian path magnifies that."""


def run(cases, *distributed):
    """One process, or one for each tuple of further arguments."""
    script, root = Path(__file__).with_name("sharded_fits.py"), Path(__file__).parents[2]
    options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | {"PYTHONPATH": str(root)}}
    processes = [subprocess.Popen([sys.executable, script, cases, *more], **options) for more in distributed or [()]]
    try:
        outputs = [process.communicate(timeout=900)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes)
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def two_processes():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return [(f"127.0.0.1:{free.getsockname()[1]}", process) for process in "01"]


@pytest.mark.slow
def test_four_devices_give_the_fit_of_one():
    (found,) = run("rows stay apart,mle,gibbs")
    assert max(found.values()) < ROUNDING, found


@pytest.mark.slow
def test_two_processes_give_the_fit_of_one():
    first, second = run("gibbs", *two_processes())
    assert first == second
    assert first["gibbs"] < ROUNDING


@pytest.mark.slow
def test_two_processes_share_the_rows_of_a_large_crossed_model():
    first, second = run("iterative mle", *two_processes())
    assert first == second
    assert first["iterative mle"] < ROUNDING


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_every_engine(processes, report):
    # Between processes that share a core, the many exchanges of the last two take too long.
    cases = "mle,gibbs by chains,albert-chib,nuts,mixed mle" + ",mixed gibbs,subsampled" * (processes == 1)
    for found in run(cases, *(two_processes() if processes == 2 else [])):
        report(str(found))
        assert found.pop("subsampled", 0) < oracle.Z_LIMIT
        assert max(found.values()) < ROUNDING, found


@pytest.mark.parametrize("shard", ["row", True, 4, jax.sharding.Mesh(np.array(jax.devices()[:1]), ("x",))])
def test_a_wrong_shard_is_refused(shard):
    with pytest.raises(jo.InputError, match="shard must be 'chains', 'rows' or"):
        jo.Model("y ~ x", DOZEN).fit(shard=shard)


def test_chains_must_divide_among_the_devices():
    with pytest.raises(jo.InputError, match="4 chains do not divide among 3 devices"):
        check_chains(jax.sharding.AbstractMesh((3,), ("chains",)), 4)
