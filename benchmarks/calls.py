"""Times each public call, first and repeated, with the process's peak memory so far.

python -m benchmarks.calls WORKLOAD [--link LINK] [--only CALL ...]
"""

import argparse
import functools
import resource
import sys
import tempfile
import warnings
from pathlib import Path

import jaxord as jo
from benchmarks import workloads
from benchmarks.clock import timed


def calls(data, link, folder):
    """From a name to what it needs first, and the call itself on that."""

    def model(**options):
        return jo.Model(workloads.formula(data), data, link=link, **options)

    def posterior():
        # A fresh copy each time, since a fit remembers its answers.
        if not (path := folder / "fit.nc").exists():
            model().fit().save(path)
        return jo.load(path)

    def estimate():
        return model().fit("mle")

    fits = {
        "gibbs": (model, lambda m: m.fit()),
        "mle": (model, lambda m: m.fit("mle")),
        "gibbs, scale": (lambda: model(scale="x0"), lambda m: m.fit()),
        "gibbs, sequential": (lambda: model(family="sequential"), lambda m: m.fit()),
        "gibbs, adjacent": (lambda: model(family="adjacent"), lambda m: m.fit()),
    }
    of_posterior = {
        "summary": lambda fit: fit.summary(),
        "predict_proba": lambda fit: fit.predict_proba(),
        "predict": lambda fit: fit.predict(),
        "contrast": lambda fit: fit.contrast("x0"),
        "loo": lambda fit: fit.loo(),
        "goodness_of_fit": lambda fit: fit.goodness_of_fit(),
        "residuals": lambda fit: fit.residuals(),
        "save and load": lambda fit: (fit.save(folder / "again.nc"), jo.load(folder / "again.nc")),
    }
    of_estimate = {
        "test_parallel": lambda fit: fit.test_parallel(),
        "drop_terms": lambda fit: fit.drop_terms(),
        "profile": lambda fit: fit.profile(),
        "robust": lambda fit: fit.robust(),
        "bootstrap": lambda fit: fit.bootstrap(200),
    }
    return (
        {"Model": (lambda: None, lambda _: model())}
        | fits
        | {name: (posterior, call) for name, call in of_posterior.items()}
        | {name: (estimate, call) for name, call in of_estimate.items()}
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calls", description=__doc__)
    parser.add_argument("workload", choices=["pneumo", *workloads.SHAPES])
    parser.add_argument("--link", default="probit")
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()

    warnings.simplefilter("ignore", jo.FitWarning)
    print("| call | first, s | repeat, s | peak, GB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        every = calls(workloads.load(options.workload, options.seed), options.link, Path(folder))
        for name in options.only or every:
            prepare, call = every[name]
            first, repeat = (timed(functools.partial(call, prepare()))[1]["wall"] for _ in range(2))
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
            print(f"| {name} | {first:.2f} | {repeat:.2f} | {peak:.1f} |", flush=True)


if __name__ == "__main__":
    main()
