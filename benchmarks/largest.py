"""The largest jobs, each in a process of its own: a first call's seconds, and the whole process's peak memory."""

import argparse
import multiprocessing
import os

import jaxord as jo
from benchmarks import workloads
from benchmarks.clock import peak_memory, timed, versions

_, WIDTH, SHARES, _ = workloads.SHAPES["million"]
OF_A_FIT = {
    "predict_proba": jo.Fit.predict_proba,
    "predict": jo.Fit.predict,
    "loo": jo.Fit.loo,
    "random_effects": jo.Fit.random_effects,
}
# name: the shape of the data, the method, and what is then asked of the fit
JOBS = {
    "100000-rows": ((10**5, WIDTH, SHARES, ()), "gibbs", ["predict_proba", "loo", "predict"]),
    "million": ((10**6, WIDTH, SHARES, ()), "gibbs", ["predict_proba", "loo", "predict"]),
    "million-mle": ((10**6, WIDTH, SHARES, ()), "mle", []),
    "ten-million-mle": ((10**7, WIDTH, SHARES, ()), "mle", []),
    "10000-groups": ((40_000, 4, SHARES, (10_000,)), "gibbs", ["random_effects"]),
    "100000-groups": ((400_000, 4, SHARES, (100_000,)), "gibbs", ["random_effects"]),
    **{
        f"{name}-{method}": ((rows, 4, SHARES, groups), method, ["random_effects"])
        for name, rows, groups in [
            ("crossed-tenth", 10**5, (600, 400)),
            ("crossed", 10**6, (6_000, 4_000)),
            ("sparse-tenth", 10**5, (10_000, 2_000)),
            ("sparse", 10**6, (100_000, 20_000)),
        ]
        for method in ("mle", "gibbs")
    },
}


def run(job, seed):
    def measure(name, call):
        (result, seconds), _, peak = peak_memory(lambda: timed(call))
        print(f"| {job} | {name} | {seconds['wall']:.1f} | {peak / 1000:.1f} |", flush=True)
        return result

    shape, method, asked = JOBS[job]
    data = workloads.simulate(*shape, seed)
    fit = measure("Model and fit", lambda: jo.Model(workloads.formula(data), data).fit(method))
    for name in asked:
        measure(name, lambda name=name: OF_A_FIT[name](fit))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.largest", description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=f"from {', '.join(JOBS)}")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()

    os.environ["JAXORD_CACHE"] = "off"  # or a first call might load its programs
    print(f"{versions()}, seed {options.seed}\n\n| job | call | seconds | peak, GB |\n|---|---|--:|--:|", flush=True)
    for job in options.jobs:
        process = multiprocessing.get_context("spawn").Process(target=run, args=(job, options.seed))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{job} failed.")


if __name__ == "__main__":
    main()
