"""From a mixed model to the population's odds ratio, as a table and a figure for a paper.

    python examples/marginal_odds.py [FOLDER FOR THE RESULTS]

Nine judges rated the bitterness of wine from 1 to 5 (Randall 1989). exp(coefficient) compares two
wines tasted by one judge. The marginal odds ratio compares them over all judges.
"""

import sys
from pathlib import Path

import pandas as pd

import jaxord as jo


def with_interval(table, column="estimate", prefix=""):
    values = table[[column, f"{prefix}lower", f"{prefix}upper"]]
    return values.apply(lambda row: "{:.1f} ({:.1f} to {:.1f})".format(*row), axis=1)


def main(folder):
    model = jo.Model("rating ~ temp + contact + (1 | judge)", jo.datasets.wine())
    best = model.fit("mle")
    print(best)

    odds = best.contrast("temp")
    paper = pd.DataFrame(
        {
            "marginal": with_interval(odds),
            "conditional": with_interval(odds, "conditional", "conditional_"),
            "integration error": odds.error.map("{:.0e}".format),
        }
    )
    print("\nOdds of a rating above each cutpoint, warm against cold, with 95% intervals", paper, sep="\n")

    # Two kinds of judge, with the same SD between them, stand for "not normal at all".
    sd = best.summary().estimate["sd(Intercept|judge)"]
    two_kinds = best.contrast("temp", effects=jo.effects.Discrete([-sd, sd], [0.5, 0.5]))
    posterior = model.fit()
    others = {
        "two kinds of judge": with_interval(two_kinds),
        "posterior mean": with_interval(posterior.contrast("temp")),
    }
    print("\nThe marginal odds ratio under other assumptions", pd.DataFrame(others), sep="\n")

    print("\nThe judges", posterior.random_effects().round(2), sep="\n")
    print("\nPredicting a new judge", posterior.loo(unit="judge"), sep="\n")

    folder.mkdir(parents=True, exist_ok=True)
    paper.to_csv(folder / "marginal_odds.csv")
    ax = jo.plots.odds_ratios(odds)
    ax.set(xlabel="cutpoint of the bitterness rating", ylabel="odds ratio, warm against cold")
    ax.figure.savefig(folder / "marginal_odds.png", dpi=200)
    print(f"\nThe table and the figure are in {folder}.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "figures"))
