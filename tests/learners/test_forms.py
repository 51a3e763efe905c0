"""Each plain form against the library that fitted it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import special
from sklearn import ensemble
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import covstats as cs
from covstats.learners import extraction
from covstats.learners.extraction import curves_of, form_of
from covstats.learners.networks import AveragedNetworks

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(200, 4)).round(1)
Y = (RANDOM.random(200) < special.expit(X[:, 0] + X[:, 1] * X[:, 2])).astype(int)
TIMES = Surv.from_arrays(Y == 1, RANDOM.exponential(np.exp(-X[:, 0])))
# Values that were trained on, those halfway between, and ones that single precision rounds to them.
NEW = np.vstack([X, X + 0.05, X + 1e-9, X - 1e-9, X + 0.05 + 1e-9])


def boosted(**parameters):
    return xgboost.XGBClassifier(n_estimators=6, n_jobs=1, **parameters)


EXACT = [
    DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(5, class_weight="balanced"),
    ensemble.RandomForestClassifier(5, max_leaf_nodes=9),
    ensemble.RandomForestClassifier(2, min_samples_leaf=150),
    ensemble.ExtraTreesClassifier(5),
    ensemble.GradientBoostingClassifier(n_estimators=5, subsample=0.7),
    ensemble.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5),
]
SINGLE_PRECISION = [
    boosted(),
    boosted(tree_method="exact", gamma=2),
    boosted(grow_policy="lossguide", max_leaves=7, base_score=0.2),
    boosted(missing=0),
    boosted(num_parallel_tree=2, subsample=0.7),
    boosted(booster="dart", rate_drop=0.5),
    boosted(booster="gblinear"),
    *(boosted(objective=name) for name in ("binary:logitraw", "binary:hinge", "count:poisson")),
]
CLOSE = [
    ensemble.AdaBoostClassifier(n_estimators=9, learning_rate=0.5),
    ensemble.AdaBoostClassifier(DecisionTreeClassifier(), n_estimators=3),
    LinearDiscriminantAnalysis(),
    LogisticRegression(fit_intercept=False),
    LinearSVC(),
    GaussianNB(priors=[0.3, 0.7]),
    AveragedNetworks(networks=2),
    *(MLPClassifier((4, 3), way, max_iter=20) for way in ("relu", "tanh", "identity")),
    *(SVC(kernel=kernel, coef0=0.5) for kernel in ("rbf", "linear", "poly", "sigmoid")),
]


@pytest.mark.parametrize(
    "estimator, tolerance",
    [
        *((one, 1e-15) for one in EXACT),
        *((one, 3e-7) for one in SINGLE_PRECISION),
        *((one, 1e-12) for one in CLOSE),
    ],
)
def test_a_form_gives_its_librarys_risks(estimator, tolerance):
    estimator.fit(X, Y)
    if isinstance(estimator, SVC | LinearSVC):
        expected = special.expit(estimator.decision_function(NEW))
    else:
        expected = estimator.predict_proba(NEW)[:, 1]
    form = form_of(estimator)
    np.testing.assert_allclose(form.predict(NEW), expected, tolerance, tolerance)
    np.testing.assert_allclose(form.predict(NEW[:1]), expected[:1], tolerance, tolerance)


@pytest.mark.parametrize(
    "estimator, has_curves",
    [
        (RandomSurvivalForest(4), True),
        (RandomSurvivalForest(4, max_leaf_nodes=6), True),
        (RandomSurvivalForest(4, low_memory=True), False),
        (GradientBoostingSurvivalAnalysis(n_estimators=5), True),
        (GradientBoostingSurvivalAnalysis(n_estimators=5, dropout_rate=0.3), True),
        (GradientBoostingSurvivalAnalysis(n_estimators=5, loss="squared"), False),
        (CoxPHSurvivalAnalysis(), True),
    ],
)
def test_a_form_gives_its_librarys_scores_and_curves(estimator, has_curves):
    form, curves = form_of(estimator.fit(X, TIMES)), curves_of(estimator)
    np.testing.assert_allclose(form.predict(NEW), estimator.predict(NEW), 1e-12, 1e-12)
    assert bool(curves) == has_curves
    if curves:
        expected = estimator.predict_survival_function(X, return_array=True)[:, 90]
        found = form.survival(X, curves.at(estimator.unique_times_[90]))
        np.testing.assert_allclose(found, expected, 1e-12)


@pytest.mark.parametrize("width", [3, 20])
@pytest.mark.parametrize("options", [{}, {"weights": "distance"}, {"p": 1}, {"p": 3}])
def test_neighbours_without_ties_are_the_librarys(width, options):
    x, new = np.random.default_rng(2).normal(size=(2, 200, width))
    knn, new = KNeighborsClassifier(7, **options).fit(x, Y), np.vstack([new, x[:5]])
    np.testing.assert_allclose(form_of(knn).predict(new), knn.predict_proba(new)[:, 1], atol=1e-6)


def test_tied_neighbours_share_the_last_places():
    x, y = np.array([[0.0], [1], [1], [1], [1], [5]]), np.array([1, 1, 0, 0, 0, 1])
    for order in (slice(None), slice(None, None, -1)):
        form = form_of(KNeighborsClassifier(3).fit(x[order], y[order]))
        assert form.predict(np.array([[0.1]])) == pytest.approx((1 + 2 / 4) / 3)


@pytest.mark.parametrize("estimator", [EXACT[1], EXACT[5], CLOSE[0]])
def test_gains_are_the_librarys(estimator):
    gains = form_of(estimator.fit(X, Y)).gains
    np.testing.assert_allclose(gains / gains.sum(), estimator.feature_importances_, atol=1e-12)


@pytest.mark.parametrize("estimator", [EXACT[2], EXACT[6], boosted(), boosted(missing=0)])
def test_shap_values_are_the_librarys(estimator):
    rows = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)
    fit = cs.model("y ~ .", cs.Learner("trees", estimator)).fit(rows)
    if isinstance(estimator, xgboost.XGBClassifier):
        matrix = xgboost.DMatrix(X, missing=estimator.missing)
        expected = fit.estimator.get_booster().predict(matrix, pred_contribs=True)[:, :-1]
    else:
        import shap

        expected = shap.TreeExplainer(fit.estimator).shap_values(X)
        expected = expected[..., 1] if expected.ndim == 3 else expected
    np.testing.assert_allclose(fit.explain().values[list("abcd")], expected, atol=1e-6)


def test_trees_that_are_misread_are_not_saved_as_another_model(monkeypatch, tmp_path):
    rows = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)
    fit, read = cs.model("y ~ .", cs.Learner("trees", boosted())).fit(rows), extraction.form_of
    monkeypatch.setattr(extraction, "form_of", lambda one: replace(read(one), constant=1.0))
    with pytest.raises(cs.FileError, match="was not saved"):  # it now needs its own library
        fit.save(tmp_path / "model.json")
