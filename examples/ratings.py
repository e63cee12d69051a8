"""Two films that the plain average of their stars ranks the wrong way round.

    python examples/ratings.py [FOLDER FOR THE FIGURE]

The ratings are simulated, so the truth is known: viewers like "Divisive" more than "Pleasant" on
average, but they differ widely, and a scale that stops at five stars cuts off their enthusiasm.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import jaxord as jo

THRESHOLDS = [1.5, 2.3, 3.2, 4.5]
# Each film's true mean and SD on the latent scale.
FILMS = {"Divisive": (4.8, 2.6), "Pleasant": (4.2, 0.9), "Dull": (2.6, 1.0), "Uneven": (3.3, 1.7)}


def simulate(viewers: int = 1500) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    stars = {film: 1 + np.digitize(rng.normal(*truth, viewers), THRESHOLDS) for film, truth in FILMS.items()}
    return pd.DataFrame(stars).melt(var_name="film", value_name="stars")


def main(folder: Path) -> None:
    result = jo.ratings(simulate(), rating="stars", group="film")
    table = result.summary().assign(true_mean=pd.DataFrame(FILMS).iloc[0])
    print(table[["average", "mean", "mean_lower", "mean_upper", "true_mean", "sd", "rank"]].round(2))
    print(f"\nFirst by the plain average: {table.average.idxmax()}. First by the model: {table['rank'].idxmin()}.")
    print(f"\nDivisive less Pleasant\n{result.difference('Divisive', 'Pleasant').round(2)}")

    folder.mkdir(parents=True, exist_ok=True)
    jo.plots.ratings(result).figure.savefig(folder / "ratings.png", dpi=150)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "figures"))
