"""Fits on a mesh and on one device, in a process of its own: JAX fixes its devices at first use.

python sharded_fits.py CASES [COORDINATOR PROCESS] prints each case's largest difference, in posterior SDs.
"""

import json
import re
import sys
import warnings

import jax
import numpy as np

jax.config.update("jax_num_cpu_devices", 2 if sys.argv[2:] else 4)
if sys.argv[2:]:
    jax.distributed.initialize(sys.argv[2], 2, int(sys.argv[3]), coordinator_bind_address=sys.argv[2])

import jaxord as jo  # noqa: E402
from benchmarks import workloads  # noqa: E402
from jaxord.inference.derivatives import expand_likelihood  # noqa: E402

warnings.simplefilter("ignore", jo.FitWarning)  # the runs are short
GRID = jax.make_mesh((2, 2), ("chains", "rows"))
THREE = jax.sharding.Mesh(np.array(jax.devices()[:3]), ("rows",))


def model(workload, rows, groups=None):
    data = workloads.load(workload, 7)[:rows]
    data = data.assign(**{name: data[name] % groups for name in workloads.factors(data)})
    return jo.Model(workloads.formula(data), data, link="probit")


def difference(model, method, shard, **options):
    one, many = (model.fit(method, draws=50, shard=each, **options) for each in (None, shard))
    return float((np.abs(one.draws - many.draws) / one.draws.std()).max(axis=None))


def mle(model, shard):
    one, many = (model.fit("mle", shard=each).summary() for each in (None, shard))
    return float((one - many)[["estimate", "sd"]].abs().div(one.sd, axis=0).max(axis=None))


def rows_stay_apart():
    """No device holds, or is sent, more than its share of the rows."""
    problem = model("million", 65536).problem.sharded("rows").padded()
    program = jax.jit(expand_likelihood).lower(problem, np.arange(26.0) / 99).compile().as_text()
    assert {part.data.shape for part in problem.X.addressable_shards} == {(16384, 20)}
    assert "all-reduce" in program
    return len(re.findall("all-gather|all-to-all", program))


def subsampled():
    """Its picks differ from lane to lane, so only the means can agree: in units of their Monte Carlo error."""
    table = jo.agreement(*(model("million", 70_001).fit(shard=each) for each in (None, GRID)))
    return float(table.filter(like="z_").abs().max(axis=None))


def iterative():
    """On more effects than the dense solver takes."""
    data = workloads.load("crossed", 7)[:8001]
    first, second = workloads.factors(data)
    data[second] += 200 * (np.arange(len(data)) % 3)
    large = jo.Model(f"y ~ (1 | {first}) + (1 | {second})", data, link="probit")
    assert large.problem.solver == "iterative"
    return mle(large, "rows")


CASES = {
    "iterative mle": iterative,
    "rows stay apart": rows_stay_apart,
    "mle": lambda: mle(model("survey", 9001), THREE if not sys.argv[2:] else "rows"),
    "gibbs": lambda: difference(model("survey", 1001), "gibbs", GRID),
    "gibbs by chains": lambda: difference(model("small", 200), "gibbs", "chains"),
    "albert-chib": lambda: difference(model("small", 200), "albert-chib", GRID, warmup=20),
    "nuts": lambda: difference(model("small", 200), "nuts", GRID, warmup=20),
    "mixed mle": lambda: mle(model("crossed", 1501, 60), "rows"),
    "mixed gibbs": lambda: difference(model("groups", 1501, 100), "gibbs", GRID),
    "subsampled": subsampled,
}
print(json.dumps({name: CASES[name]() for name in sys.argv[1].split(",")}))
