"""The ranked probability score, for `scoring=`."""

from typing import Any

import numpy as np

from jaxord.distributions.scores import ranked_probability_scores
from jaxord.sklearn.labels import codes_of, declared_levels, sorted_levels


def rps_scorer(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Minus the mean ranked probability score, so that greater is better. It is not divided by K - 1.

    Args:
        estimator: a fitted classifier with `predict_proba`, or a pipeline or a search that ends in one.
        X: the predictors.
        y: the labels. One that the estimator has not seen is given no probability.
        sample_weight: of each row.

    Returns:
        A number that is 0 at best.
    """
    last = estimator
    while hasattr(last, "best_estimator_") or hasattr(last, "steps"):
        last = last.best_estimator_ if hasattr(last, "best_estimator_") else last.steps[-1][1]
    labels, classes = np.ravel(y), estimator.classes_
    levels = declared_levels(y, getattr(last, "levels", None)) or sorted_levels(np.append(classes, labels))
    probabilities = np.zeros((len(labels), len(levels)))
    probabilities[:, codes_of(classes, levels)] = estimator.predict_proba(X)
    return -float(np.average(ranked_probability_scores(probabilities, codes_of(labels, levels)), weights=sample_weight))
