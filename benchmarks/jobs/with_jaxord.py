"""One job as a user's script would do it: `python -m benchmarks.jobs.with_jaxord JOB DATA.csv METHOD [NODES]`."""

import json
import sys

import pandas as pd

import jaxord as jo
from benchmarks.jobs.catalog import JOBS

name, path, method, *nodes = sys.argv[1:]
job = JOBS[name]
fit = jo.Model(job.formula, pd.read_csv(path)).fit(method, **({"quadrature": int(nodes[0])} if nodes else {}))
summary = fit.summary()
print(summary.tail(6).to_string())
if method == "mle":
    if job.tests:
        print(fit.drop_terms().to_string(), fit.test_parallel().to_string(), sep="\n")
    print(json.dumps({"log_likelihood": float(fit.loglik)}))
else:
    if job.contrast:
        print(fit.contrast(job.contrast).head(3).estimate.to_string(), fit.loo().elpd)
    print(json.dumps({"ess": float(summary[["ess_bulk", "ess_tail"]].to_numpy().min())}))
