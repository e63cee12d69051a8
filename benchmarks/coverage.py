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

GROUPS, SD, THRESHOLDS, EFFECTS = 50, 1.5, np.array([-0.8, 0.8, 2.4]), {"t": 1.0, "z": 0.7}
EACH_GROUP = pd.DataFrame({"t": [0, 1] * 4, "z": [0, 0, 1, 1] * 2})


def true_odds_ratios():
    def above(t):
        def given(b):
            eta = EFFECTS["t"] * t + EFFECTS["z"] * EACH_GROUP.z.to_numpy()[:, None] + b
            return special.expit(eta - THRESHOLDS).mean(0) * stats.norm.pdf(b, 0, SD)

        return integrate.quad_vec(given, -12 * SD, 12 * SD)[0]

    return np.exp(special.logit(above(1)) - special.logit(above(0)))


def simulate(seed):
    rng = np.random.default_rng(seed)
    data = pd.concat([EACH_GROUP.assign(g=g) for g in range(GROUPS)], ignore_index=True)
    latent = data[list(EFFECTS)] @ pd.Series(EFFECTS) + rng.normal(0, SD, GROUPS)[data.g] + rng.logistic(size=len(data))
    return data.assign(y=np.digitize(latent, THRESHOLDS))


def one_study(seed, replicates):
    import jaxord as jo

    model, truth = jo.Model("y ~ t + z + (1 | g)", simulate(seed)), true_odds_ratios()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", jo.FitWarning)
        best = model.fit("mle", quadrature=7)  # ample for 8 rows a group, and three times as fast
        fits = {"gibbs": model.fit(seed=seed), "delta method": best, "bootstrap": best.bootstrap(replicates, seed=seed)}
    tables = pd.concat({name: fit.contrast("t") for name, fit in fits.items()})
    covered = (tables.lower < np.tile(truth, 3)) & (np.tile(truth, 3) < tables.upper)
    return covered, fits["bootstrap"].failed, sum(issubclass(each.category, jo.FitWarning) for each in caught)


def take_one_core(cores):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [cores.get()])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=160)
    parser.add_argument("--replicates", type=int, default=200)
    options = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(os.cpu_count())
    free = context.Queue()
    for core in cores:
        free.put(core)
    with context.Pool(len(cores), take_one_core, [free]) as pool:
        study = functools.partial(one_study, replicates=options.replicates)
        results = list(tqdm(pool.imap(study, range(options.studies)), total=options.studies, mininterval=10))
    covered, failed, warned = zip(*results, strict=True)
    print(f"True odds ratios {true_odds_ratios().round(3)}; {options.studies} studies")
    print(pd.concat(covered, axis=1).mean(axis=1).unstack().round(3))
    print(
        f"Standard error {np.sqrt(0.95 * 0.05 / options.studies):.3f}; "
        f"failed refits {sum(failed)}; warnings {sum(warned)}"
    )


if __name__ == "__main__":
    main()
