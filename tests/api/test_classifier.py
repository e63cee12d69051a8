import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import optimize, special
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_classifiers_train, check_estimator

import jaxord as jo
from jaxord.runtime import programs
from jaxord.sklearn import OrdinalClassifier, rps_scorer

WINE = jo.datasets.wine()
RATINGS = WINE.rating.to_numpy(int)
WORDS = np.array(["vile", "poor", "fair", "good", "best"])
UNORDERED = {
    "check_classifiers_classes": "It has three text labels and no order, which is refused.",
    "check_classifiers_train": "It wants 83% accuracy on three blobs that lie in a triangle, not along a line.",
}


def one_hot():
    """With a constant, and both dummies of each factor."""
    return pd.get_dummies(WINE[["temp", "contact"]], dtype=float).assign(constant=3.0).to_numpy()


def ridge_by_hand(X, codes, alpha, weights=1):
    cuts = codes.max()

    def loss(free):
        ends = np.r_[-np.inf, np.cumsum(np.r_[free[0], np.exp(free[1:cuts])]), np.inf]
        eta = X @ free[cuts:]
        chances = special.expit(ends[codes + 1] - eta) - special.expit(ends[codes] - eta)
        return alpha / 2 * free[cuts:] @ free[cuts:] - np.sum(weights * np.log(chances))

    return optimize.minimize(loss, np.zeros(cuts + X.shape[1]), jac="3-point", tol=1e-9).x[cuts:]


@pytest.mark.slow
def test_it_passes_scikit_learns_checks_but_for_those_of_unordered_classes():
    results = check_estimator(OrdinalClassifier(), expected_failed_checks=UNORDERED, on_skip=None)
    assert {each["check_name"] for each in results if each["status"] == "xfail"} == set(UNORDERED)

    class Modest(OrdinalClassifier):
        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.classifier_tags.poor_score = True
            return tags

    check_classifiers_train("Modest", Modest())


def test_the_ridge_takes_constant_and_collinear_columns_and_weights():
    weights = 1 + np.arange(72) % 3 / 2
    fitted = OrdinalClassifier(alpha=2.5).fit(one_hot(), RATINGS, weights)
    np.testing.assert_allclose(fitted.coef_, ridge_by_hand(one_hot(), RATINGS - 1, 2.5, weights), atol=1e-6)
    with pytest.raises(jo.InputError, match="Raise alpha"):
        OrdinalClassifier(alpha=0).fit(one_hot(), RATINGS)


def test_the_ridge_and_a_model_with_a_prior_take_more_columns_than_rows():
    X, y = np.random.default_rng(0).normal(size=(9, 12)), np.arange(9) % 3
    X[:, 0] = 0.1
    expected = ridge_by_hand(X, y, 4)
    np.testing.assert_allclose(OrdinalClassifier(alpha=4).fit(X, y).coef_, expected, atol=1e-6)
    data = pd.DataFrame(X).add_prefix("x")
    model = jo.Model("y ~ " + " + ".join(data), data.assign(y=y), priors={"coef": jo.priors.Normal(0, 0.5)})
    table = model.fit("mle", penalized=True).summary()
    np.testing.assert_allclose(table.estimate[2:], expected, atol=1e-6)
    assert table.sd["x0"] == pytest.approx(0.5)
    with pytest.raises(jo.InputError, match="takes one value"):
        model.fit("mle", penalized=False)


def test_without_a_penalty_it_is_clm():
    fitted = OrdinalClassifier(alpha=0).fit(one_hot()[:, [1, 3]], RATINGS)
    np.testing.assert_allclose(fitted.coef_, [2.503102, 1.527798], atol=1e-5)
    np.testing.assert_allclose(fitted.thresholds_, [-1.344383, 1.250809, 3.466887, 5.006404], atol=1e-5)


@pytest.mark.slow
def test_a_posterior_agrees_with_the_models_and_keeps_the_prior_where_data_say_nothing():
    fitted = OrdinalClassifier(method="gibbs").fit(one_hot(), RATINGS)
    data = pd.DataFrame(one_hot()).add_prefix("x")
    model = jo.Model("y ~ " + " + ".join(data), data.assign(y=RATINGS), priors={"coef": jo.priors.Normal(0, 1)})
    table = model.fit().summary()[4:]
    assert (np.abs(fitted.coef_ - table.estimate) < oracle.Z_LIMIT * table.sd * np.sqrt(2 / table.ess_bulk)).all()
    assert fitted.draws_.coef[:, -1].std() == pytest.approx(1, abs=oracle.Z_LIMIT / np.sqrt(8000))


def test_text_labels_keep_their_order_and_scikit_learns_scores():
    numbers = OrdinalClassifier().fit(one_hot(), RATINGS)
    ordered = pd.Series(pd.Categorical(WORDS[RATINGS - 1], WORDS, ordered=True))
    for classifier, y in [(OrdinalClassifier(), ordered), (OrdinalClassifier(levels=list(WORDS)), WORDS[RATINGS - 1])]:
        classifier.fit(one_hot(), y)
        by_class = pd.DataFrame(classifier.predict_proba(one_hot()), columns=classifier.classes_)
        np.testing.assert_allclose(by_class[WORDS], numbers.predict_proba(one_hot()))
        assert classifier.predict(one_hot()).tolist() == WORDS[numbers.predict(one_hot()) - 1].tolist()
        assert rps_scorer(classifier, one_hot(), y) == pytest.approx(rps_scorer(numbers, one_hot(), RATINGS))
    with pytest.raises(jo.InputError, match="have no order"):
        OrdinalClassifier().fit(one_hot(), WORDS[RATINGS - 1])


def test_the_scorer_takes_a_level_that_the_fit_never_saw():
    fitted = OrdinalClassifier().fit(one_hot()[RATINGS != 3], RATINGS[RATINGS != 3])
    a, b, c, _ = fitted.predict_proba(one_hot()[:1])[0].cumsum()
    assert rps_scorer(fitted, one_hot()[:1], [3]) == pytest.approx(-(a**2 + b**2 + (1 - b) ** 2 + (1 - c) ** 2))


def test_folds_and_grid_points_share_their_programs():
    pipeline = make_pipeline(make_column_transformer((OneHotEncoder(), ["temp", "contact"])), OrdinalClassifier())
    cross_val_score(pipeline, WINE, RATINGS, cv=3, scoring=rps_scorer)
    known = len(programs._kept)
    search = GridSearchCV(pipeline, {"ordinalclassifier__alpha": [0.1, 3, 1000]}, cv=3, scoring=rps_scorer)
    assert search.fit(WINE, RATINGS).best_params_["ordinalclassifier__alpha"] < 1000
    assert len(programs._kept) <= known + 1  # predictions for all the rows are a larger block
