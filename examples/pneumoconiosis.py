"""Does coal dust act more on the onset of pneumoconiosis than on its progression?

    python examples/pneumoconiosis.py [FOLDER FOR THE FIGURES]

371 miners in eight exposure groups were graded normal, mild or severe (Ashford 1959).
"""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import jaxord as jo

MINERS = jo.datasets.pneumo()
FORMULA = "counts(normal, mild, severe) ~ exposure"
GROUP_SIZES = MINERS[["normal", "mild", "severe"]].sum(axis=1)
MEAN = np.average(MINERS.exposure, weights=GROUP_SIZES)
SD = np.sqrt(np.average((MINERS.exposure - MEAN) ** 2, weights=GROUP_SIZES))

# Normal(0, 10) on the slope per SD of exposure. Priors are in the data's units, here years.
PRIORS = {"coef": jo.priors.Normal(0, 10 / SD), "thresholds": jo.priors.Flat()}
ONSET, PROGRESSION = "exposure[normal|mild]", "exposure[mild|severe]"
MODELS = {
    "cumulative": {},
    "stage-specific sequential": {"family": "sequential", "nonparallel": True},
    "parallel sequential": {"family": "sequential"},
}
METHODS = {
    "gibbs": {"draws": 10_000},
    "albert-chib": {"draws": 1_500, "thin": 5},
    "nuts": {"draws": 2_500},
    "mle": {"penalized": False},
}
# In a cumulative model Albert and Chib's thresholds creep, so it needs far more sweeps for the same precision.
CUMULATIVE_METHODS = METHODS | {"albert-chib": {"draws": 1_500, "thin": 20, "warmup": 3_000}}


def probit(priors=PRIORS, **options):
    return jo.Model(FORMULA, MINERS, link="probit", priors=priors, **options)


def show(title, table, digits=4):
    print(f"\n{title}\n{table.round(digits).to_string()}")


def fit_every_way(model, methods):
    """The fits, and each sampler's effective draws per second for its slowest parameter."""
    fits, rates = {}, {}
    for method, settings in methods.items():
        fits[method] = model.fit(method, **settings)
        if method != "mle":
            start = time.perf_counter()  # a second fit, so that compilation is not counted
            again = model.fit(method, seed=1, **settings)
            seconds = time.perf_counter() - start
            rates[method] = again.summary()[["ess_bulk", "ess_tail"]].min(axis=None) / seconds
    return fits, rates


def per_sd(fit):
    """The summary as if exposure had been standardised over the miners."""
    names = list(fit.summary().index)
    thresholds, slopes = names[:2], names[2:]

    def standardised(p):
        facing = slopes if len(slopes) == 2 else slopes * 2
        at_the_mean = {name: p[name] - MEAN * p[slope] for name, slope in zip(thresholds, facing, strict=True)}
        return at_the_mean | {slope: SD * p[slope] for slope in slopes}

    return fit.derive(standardised)


def side_by_side(tables):
    cells = {
        method: table.estimate.map("{:.4f}".format) + table.sd.map(" ({:.4f})".format)
        for method, table in tables.items()
    }
    return pd.DataFrame(cells)


def report_model(name, model, fits):
    print(f"\n\n=== {name} probit ===")
    show(f"Estimate (SD), per SD of exposure ({SD:.2f} years)", side_by_side({m: per_sd(f) for m, f in fits.items()}))
    show("Estimate (SD), per year of exposure", side_by_side({m: f.summary() for m, f in fits.items()}))
    for method in ("gibbs", "albert-chib"):
        table = jo.agreement(fits[method], fits["nuts"]).filter(regex="^z_|agrees")
        show(f"{method} against nuts, in Monte Carlo standard errors", table, 2)

    counts = model.counts("exposure")
    observed = counts.div(counts.sum(axis=1), axis=0)
    fitted = fits["gibbs"].predict_proba(counts.index.to_frame())
    show("Observed and fitted proportions", pd.concat({"observed": observed, "fitted": fitted}, axis=1), 3)


def report_conclusion(fits):
    stages = fits["stage-specific sequential"]
    probability = stages["gibbs"].derive(lambda p: p[ONSET] > p[PROGRESSION]).estimate.item()
    sequential = jo.lr_test(fits["parallel sequential"]["mle"], stages["mle"])
    cumulative = jo.lr_test(fits["cumulative"]["mle"], probit(nonparallel=True).fit("mle", **METHODS["mle"]))

    # What the stage slopes would be if the cumulative model were exactly true.
    expected = fits["cumulative"]["mle"].predict_proba().mul(GROUP_SIZES, axis=0).join(MINERS.exposure)
    stage_specific = {"family": "sequential", "link": "probit", "nonparallel": True}
    implied = jo.Model(FORMULA, expected, weights=jo.Counts(), **stage_specific).fit("mle")
    implied_slopes, slopes = per_sd(implied).estimate, per_sd(stages["mle"]).estimate
    gap = jo.compare({name: fits[name]["gibbs"] for name in ("cumulative", "stage-specific sequential")}).iloc[-1]

    print(f"""

=== Conclusion ===
The stage slopes differ. Exposure acts more on onset than on progression with probability
{probability:.3f}; against the parallel sequential model the likelihood ratio is {sequential.statistic:.2f}, p = {sequential.p:.3f}.

That is not evidence against parallel slopes in the cumulative model. That model itself implies a
flatter second stage: {implied_slopes[ONSET]:.2f} and {implied_slopes[PROGRESSION]:.2f} per SD, where the data give {slopes[ONSET]:.2f} and {slopes[PROGRESSION]:.2f}.
It also passes its own test of parallel slopes: {cumulative.statistic:.3f}, p = {cumulative.p:.3f}.

The two models predict about equally well: their elpd differs by {-gap.elpd_diff:.2f} (SE {gap.diff_se:.2f}).
""")  # noqa: E501
    try:
        jo.lr_test(fits["cumulative"]["mle"], stages["mle"])
    except jo.InputError as refusal:
        print(f"lr_test refuses the pair. {refusal}")


def report_bayes_factors():
    """Flat thresholds have no marginal likelihood, so these fits give them a proper prior."""
    table = {}
    for label, width in {"slope SD 10": 10, "slope SD 1": 1}.items():
        priors = {"coef": jo.priors.Normal(0, width / SD), "thresholds": jo.priors.Normal(0, 10)}
        fits = {name: probit(priors, **options).fit(draws=5_000) for name, options in MODELS.items()}
        table[label] = {name: fit.marginal_likelihood().estimate for name, fit in fits.items()}
        factor = jo.bayes_factor(fits["cumulative"], fits["stage-specific sequential"])
        print(f"\nWith a prior {label}, per SD of exposure:\n{factor}")
    show("Log marginal likelihoods", pd.DataFrame(table), 2)
    print("\nThe Bayes factor charges for the second slope, and by as much more as its prior is wider.")


def save_figures(fits, folder):
    pair = {name: fits[name]["gibbs"] for name in ("cumulative", "stage-specific sequential")}
    stages = pair["stage-specific sequential"]

    observed = jo.plots.observed(stages, "exposure")
    observed.set(xlabel="years of exposure", title="Pneumoconiosis in 371 coal miners")

    curves, panels = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    for ax, (name, fit) in zip(panels, pair.items(), strict=True):
        jo.plots.curves(fit, "exposure", ax=ax).set(xlabel="years of exposure", title=f"{name} probit")
    panels[0].get_legend().remove()
    panels[1].set_ylabel("")

    slopes, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    jo.plots.densities(stages, [ONSET, PROGRESSION], ax=left).set(
        xlabel="slope per year", title="Onset and progression"
    )
    jo.plots.difference(stages, ONSET, PROGRESSION, ax=right).set(title="Their difference")

    cpo = jo.plots.cpo(pair)
    cpo.set_title("Probability of each miner's grade, left out")

    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in {"observed": observed.figure, "curves": curves, "slopes": slopes, "cpo": cpo.figure}.items():
        figure.savefig(folder / f"{name}.png", dpi=130)
        plt.close(figure)
    print(f"\nThe figures are in {folder}.")


def main(folder):
    models = {name: probit(**options) for name, options in MODELS.items()}
    show("Miners by years of exposure", models["cumulative"].counts("exposure"))
    show("Units at risk per stage", models["parallel sequential"].at_risk())

    fits, rates = {}, {}
    for name, model in models.items():
        fits[name], rates[name] = fit_every_way(model, CUMULATIVE_METHODS if name == "cumulative" else METHODS)
        report_model(name, model, fits[name])

    print("\n\n=== The samplers and the models ===")
    show("Effective draws per second, warm-up included", pd.DataFrame(rates).T.astype(int))
    scores = jo.compare({name: by["gibbs"] for name, by in fits.items()})
    show("LOO, LPML and AIC", scores.join(jo.compare({name: by["mle"] for name, by in fits.items()}).aic), 2)
    report_bayes_factors()
    report_conclusion(fits)
    save_figures(fits, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "figures"))
