"""A scikit-learn classifier over the array layer."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, column_or_1d, validate_data

from jaxord.distributions.ordinal import look_up
from jaxord.distributions.scores import median_levels
from jaxord.errors import InputError, require_choice
from jaxord.runtime.precision import in_double_precision
from jaxord.sklearn import ridge
from jaxord.sklearn.labels import codes_of, declared_levels, sorted_levels

_SPARSE = ("csr", "csc")


class OrdinalClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Ordinal regression with a ridge penalty, or with the normal prior that the penalty stands for.

    After `fit` it has `coef_`, `thresholds_` and `levels_`, the labels that had any weight, lowest first. As for every
    classifier, `classes_` and the columns of `predict_proba` are in sorted order, which for text is alphabetical.

    Args:
        family: "cumulative", "sequential" or "adjacent".
        link: "logit", "probit", "cloglog", "loglog" or "cauchit".
        alpha: the log-likelihood loses alpha / 2 times the squared coefficients, so scale the predictors first. Above
            zero, columns may be constant or collinear, and may outnumber the rows.
        method: "mle" for the penalised estimate; or "gibbs" to average over the posterior.
        levels: the labels, lowest first; needed unless they are numbers or an ordered categorical.
        predicts: the level that `predict` gives: the "mode", for accuracy, or the "median", for absolute error.
        draws: how many to keep of each chain, for "gibbs".
        chains: how many independent chains to run, for "gibbs".
        random_state: a seed for "gibbs", as elsewhere in scikit-learn.
    """

    def __init__(
        self,
        family: str = "cumulative",
        link: str = "logit",
        alpha: float = 1.0,
        method: str = "mle",
        *,
        levels: Sequence[Any] | None = None,
        predicts: str = "mode",
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = 0,
    ) -> None:
        self.family = family
        self.link = link
        self.alpha = alpha
        self.method = method
        self.levels = levels
        self.predicts = predicts
        self.draws = draws
        self.chains = chains
        self.random_state = random_state

    @in_double_precision
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits the model.

        Args:
            X: (rows, features) numbers. A sparse matrix is made dense.
            y: one label for each row.
            sample_weight: how many units each row counts for.

        Returns:
            This classifier.
        """
        self._check_settings()
        declared = declared_levels(y, self.levels)
        X, y = validate_data(self, X, y, accept_sparse=_SPARSE, dtype=np.float64)
        if declared is None:
            check_classification_targets(y)
        levels, weights = declared or sorted_levels(y), _checked_weights(sample_weight, len(y))
        used = weights > 0
        filled, codes = np.unique(codes_of(y, levels)[used], return_inverse=True)
        if len(filled) < 2:
            raise InputError(f"y needs at least 2 classes, and has {len(filled)} class with any weight.")

        X = (X.toarray() if issparse(X) else X)[used]
        data = ridge.Data(X, codes, weights[used], self.family, self.link, float(self.alpha))
        if self.method == "mle":
            self.draws_ = ridge.estimate(data)
        else:
            seed = int(check_random_state(self.random_state).randint(2**31))
            self.draws_ = ridge.posterior(data, seed, self.draws, self.chains)
        self.classes_ = np.unique(np.array(levels, y.dtype if y.dtype == object else None))
        self.levels_ = np.array(levels, self.classes_.dtype)[filled]
        self.thresholds_, self.coef_ = (part.mean(0) for part in self.draws_)
        return self

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class.

        Args:
            X: (rows, features) numbers.

        Returns:
            One column for each of `classes_`.
        """
        by_level = self._probabilities(X)
        by_class = np.zeros((len(by_level), len(self.classes_)))
        by_class[:, np.searchsorted(self.classes_, self.levels_)] = by_level
        return by_class

    def predict(self, X: Any) -> Any:
        """The most probable label, or the median one.

        Args:
            X: (rows, features) numbers.

        Returns:
            One label for each row.
        """
        by_level = self._probabilities(X)
        return self.levels_[by_level.argmax(1) if self.predicts == "mode" else median_levels(by_level)]

    @in_double_precision
    def _probabilities(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse=_SPARSE, dtype=np.float64)
        return ridge.probabilities(X, self.draws_, self.family, self.link)

    def _check_settings(self) -> None:
        look_up(self.family, self.link)
        require_choice("method", self.method, ("mle", "gibbs"))
        require_choice("predicts", self.predicts, ("mode", "median"))
        if not isinstance(self.alpha, Real) or not 0 <= float(self.alpha) < np.inf:
            raise InputError(f"alpha must be a number, zero or more, not {self.alpha!r}.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _checked_weights(given: Any, rows: int) -> Any:
    if given is None or np.isscalar(given):
        given = np.full(rows, 1 if given is None else given)
    weights = column_or_1d(given, dtype=np.float64, input_name="sample_weight")
    if len(weights) != rows or not np.isfinite(weights).all():
        raise InputError(f"sample_weight needs a finite number for each of the {rows:,} rows.")
    check_non_negative(weights, "sample_weight")
    if not weights.any():
        raise InputError("sample_weight must have at least one weight that is not zero.")
    return weights
