"""One job's posterior summary, by bambi and nutpie: `python -m benchmarks.jobs.with_bambi JOB DATA.csv`.

The priors are bambi's defaults. It has no correlated random effects, so a random slope is independent of its intercept.
"""

import json
import sys

import arviz
import bambi
import pandas as pd

from benchmarks.jobs.catalog import JOBS

name, path = sys.argv[1:]
job, data = JOBS[name], pd.read_csv(path)
data[job.response] = pd.Categorical(data[job.response], ordered=True)
model = bambi.Model(job.formula, data, family="cumulative")
draws = model.fit(draws=1000, chains=4, inference_method="nutpie", random_seed=0, progressbar=False)
# As in jaxord's summary: thresholds, slopes and SDs, but not each group's effect.
names = [name for name in draws.posterior.data_vars if "|" not in name or name.endswith("_sigma")]
summary = arviz.summary(draws, var_names=names)
print(summary.tail(6).to_string())
print(json.dumps({"ess": float(summary[["ess_bulk", "ess_tail"]].to_numpy(float).min())}))
