"""A cross-validated grid search in a scikit-learn pipeline, beside mord's LogisticAT, each as a whole process."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.jobs.catalog import JOBS, write_data
from benchmarks.jobs.processes import byte_compile, run

DATA = ("poverty", "vocab", "voters")
FACTORS = ("year", "state")
ALPHAS = (0.01, 0.1, 1, 10, 100, 1000)


def search(contender, name, path):
    import numpy as np
    import pandas as pd
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.model_selection import GridSearchCV, StratifiedKFold
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    def rps(estimator, X, y):
        """The same code for both, so that mord's process imports nothing of jaxord."""
        cumulative = estimator.predict_proba(X).cumsum(1)
        return -np.square(cumulative - (y[:, None] <= estimator.classes_)).sum(1).mean()

    X = pd.read_csv(path, dtype=dict.fromkeys(FACTORS, str))
    y = pd.factorize(X.pop(JOBS[name].response), sort=True)[0]
    started = time.perf_counter()
    if contender == "mord":
        from mord import LogisticAT as Classifier
    else:
        from jaxord.sklearn import OrdinalClassifier as Classifier
    columns = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(sparse_output=False, handle_unknown="ignore"),
    )
    pipeline = Pipeline([("columns", columns), ("model", Classifier())])
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    best = GridSearchCV(pipeline, {"model__alpha": ALPHAS}, cv=folds, scoring=rps, error_score="raise").fit(X, y)
    print(json.dumps({"rps": -best.best_score_, "seconds": time.perf_counter() - started, "rows": len(y)}))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.grid_search", description=__doc__)
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    if one := parser.parse_args().one:
        return search(*one)
    byte_compile(sys.executable)
    print("| data | rows | mord, s | jaxord, first | again | ratio | RPS: mord | jaxord |\n|---|" + "--:|" * 7)
    for name in DATA:
        with tempfile.TemporaryDirectory() as folder:
            write_data(JOBS[name], path := Path(folder) / "data.csv")
            command = [sys.executable, "-m", "benchmarks.grid_search", "--one"]
            peer, first, again = (
                run([*command, contender, name, path], JAXORD_CACHE=f"{folder}/cache").printed
                for contender in ("mord", "jaxord", "jaxord")
            )
        seconds = " | ".join(f"{each['seconds']:.1f}" for each in (peer, first, again))
        ratio, scores = peer["seconds"] / again["seconds"], f"{peer['rps']:.5f} | {again['rps']:.5f}"
        print(f"| {name} | {peer['rows']:,} | {seconds} | {ratio:.1f} | {scores} |", flush=True)


if __name__ == "__main__":
    main()
