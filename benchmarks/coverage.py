"""How often 95% intervals for the marginal odds ratio cover the truth: `python -m benchmarks.coverage`."""

import argparse
import functools
import multiprocessing
import os
import warnings

import numpy as np
import pandas as pd
from scipy import integrate, special, stats
from tqdm import tqdm

SD, THRESHOLDS, EFFECTS = 1.5, np.array([-0.8, 0.8, 2.4]), {"t": 1.0, "z": 0.7}
EACH_GROUP = pd.DataFrame({"t": [0, 1] * 4, "z": [0, 0, 1, 1] * 2})


def true_odds_ratios():
    def above(t):
        def given(b):
            eta = EFFECTS["t"] * t + EFFECTS["z"] * EACH_GROUP.z.to_numpy()[:, None] + b
            return special.expit(eta - THRESHOLDS).mean(0) * stats.norm.pdf(b, 0, SD)

        return integrate.quad_vec(given, -12 * SD, 12 * SD)[0]

    return np.exp(special.logit(above(1)) - special.logit(above(0)))


def simulate(seed, groups, between):
    rng = np.random.default_rng(seed)
    data = pd.concat([EACH_GROUP.assign(g=g) for g in range(groups)], ignore_index=True)
    data = data.assign(t=data.g % 2) if between else data
    latent = data[list(EFFECTS)] @ pd.Series(EFFECTS) + rng.normal(0, SD, groups)[data.g] + rng.logistic(size=len(data))
    return data.assign(y=np.digitize(latent, THRESHOLDS))


def one_study(seed, options):
    """None if the study itself has no estimate, as when a level is empty."""
    import jaxord as jo

    data, truth = simulate(seed, options.groups, options.between), true_odds_ratios()
    model = jo.Model("y ~ t + z + (1 | g)", data, levels=range(len(THRESHOLDS) + 1))
    warnings.simplefilter("ignore", jo.FitWarning)
    try:
        best = model.fit("mle", quadrature=7)  # ample for 8 rows a group, and three times as fast
    except (jo.InputError, jo.FitError):
        return None
    methods = {
        "gibbs": lambda: model.fit(seed=seed),
        "delta": lambda: best,
        "robust": best.robust,
        "bootstrap": lambda: best.bootstrap(options.replicates, seed=seed),
        "simulate": lambda: best.bootstrap(options.replicates, method="simulate", seed=seed),
    }
    fits = {name: methods[name]() for name in options.methods}
    tables = pd.concat({name: fit.contrast("t") for name, fit in fits.items()})
    covered = (tables.lower < np.tile(truth, len(fits))) & (np.tile(truth, len(fits)) < tables.upper)
    return covered, sum(fit.failed for fit in fits.values() if fit.method == "bootstrap")


def take_one_core(cores):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [cores.get()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--groups", type=int, default=50)
    parser.add_argument("--between", action="store_true", help="treat whole groups, not half of each")
    parser.add_argument("--methods", nargs="+", default=["gibbs", "delta", "robust", "bootstrap"])
    parser.add_argument("--replicates", type=int, default=200)
    options = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(os.cpu_count())
    free = context.Queue()
    for core in cores:
        free.put(core)
    with context.Pool(len(cores), take_one_core, [free]) as pool:
        study = functools.partial(one_study, options=options)
        results = list(tqdm(pool.imap(study, range(options.studies)), total=options.studies, mininterval=10))
    covered, failed = zip(*filter(None, results), strict=True)
    print(f"True odds ratios {true_odds_ratios().round(3)}; {len(covered)} studies with an estimate")
    print(pd.concat(covered, axis=1).mean(axis=1).unstack().round(3))
    print(f"Standard error {np.sqrt(0.95 * 0.05 / len(covered)):.3f}; failed refits {sum(failed)}")


if __name__ == "__main__":
    main()
