import logging
from dataclasses import replace

import numpy as np
import optuna
import pandas as pd
import pytest

import covstats as cs
from covstats.families import learner_folds as tuning


@pytest.fixture(scope="module")
def crossed():
    """The outcome depends on a product, which no tree of depth 1 can see."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(600, 2)), columns=["a", "b"])
    return data.assign(y=4 * data.a * data.b - 2 > random.logistic(size=600))


@pytest.mark.parametrize(
    ("learner", "rounds"), [("xgboost", "n_estimators"), ("gradient_boosting", "max_iter")]
)
def test_search_finds_the_depth_and_stops_boosting_early(crossed, learner, rounds):
    spec = cs.model("y ~ a + b", learner, learning_rate=0.3)
    fit = spec.tune(4, folds=3, space={"max_depth": [1, 4]}).fit(crossed)
    assert set(fit.tuning.tidy().max_depth) == {1, 4}
    assert fit.estimator.max_depth == 4
    assert 1 < fit.estimator.get_params()[rounds] == fit.tuning.parameters[rounds] < 200


def test_tuned_parameters_are_reused_without_a_search(crossed):
    fit = cs.model("y ~ a + b", "knn").tune(3).fit(crossed)
    again = fit.tuned.fit(crossed)
    assert again.tuning is None and again.predict(crossed).equals(fit.predict(crossed))
    assert fit.tuning.method in again.record().facts  # the methods still say where they are from
    assert fit.specification.fit(crossed).tuning is not None


def test_cap_and_pruning_are_reported_and_optuna_is_quiet(crossed):
    heard = []
    listener = logging.Handler()
    listener.emit = heard.append
    logging.getLogger("optuna").addHandler(listener)
    fit = cs.model("y ~ a * b", "naive_bayes").tune(15, rows=200).fit(crossed)
    logging.getLogger("optuna").removeHandler(listener)
    stopped = (fit.tuning.tidy().folds < 5).sum()
    assert stopped and fit.n == 600
    assert "n = 200" in fit.tuning.method.text and f"({stopped})" in fit.tuning.method.text
    assert not heard and optuna.logging.get_verbosity() == optuna.logging.INFO


def test_the_capped_sample_holds_whole_patients_and_favours_the_rare_outcome():
    ids = np.arange(4000) // 2
    cohort = cs.Cohort(pd.DataFrame({"id": ids, "x": ids, "y": ids % 50 == 0}), id="id")
    spec = cs.model("y ~ x").tune(rows=200)
    sample = tuning._sample(spec.analysis.parse(cohort), cohort, spec.analysis.plan.search).frame
    assert len(sample) == 200 and sample.y.sum() == 80
    assert set(sample.id.value_counts()) == {2}


def test_balancing_happens_inside_each_fold():
    """SMOTE before the folds would let one neighbour find an event's own offspring in noise."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(600, 8))).add_prefix("x").assign(y=np.arange(600) < 90)
    spec = cs.model("y ~ .", "knn").balance("smote").tune(2, space={"n_neighbors": [1, 2]})
    assert spec.fit(data).tuning.score < 0.6


def test_a_survival_learner_is_tuned_by_its_c_index(traps):
    spec = cs.model("Surv(t, e) ~ age + trt", "survival_boosting").tune(2, folds=2)
    found = spec.fit(traps).tuning
    assert found.metric == "C-index" and found.score > 0.6


def test_an_impossible_trial_does_not_end_the_search(traps):
    fit = cs.model("y ~ age", "knn").tune(6, space={"n_neighbors": [5, 500]}).fit(traps)
    assert fit.tuning.tidy().score.isna().any() and fit.estimator.n_neighbors == 5


@pytest.mark.parametrize("space", [{"depth": (1, 3)}, {"max_depth": (3, 1)}, {"max_depth": 3}, {}])
def test_a_bad_space_is_refused_at_once(space):
    with pytest.raises(cs.OptionError):
        cs.model("y ~ a", "xgboost").tune(space=space)


def test_adaboost_is_the_same_on_a_sparse_matrix():
    cohort = cs.datasets.international_study(1_000).cohort
    spec = cs.model("death ~ age + rash + cancer + dementia + stroke + asthma", "adaboost")
    dense = cs.model(spec.formula, replace(spec.analysis.learner, sparse=False))
    assert spec.fit(cohort).predict(cohort).equals(dense.fit(cohort).predict(cohort))


def test_trials_are_scored_with_a_surveys_weights():
    """Most rows say that `a` protects, but they stand for next to nobody."""
    a, heavy = np.random.default_rng(0).normal(size=300), np.arange(300) < 100
    rows = pd.DataFrame({"a": a, "y": (a > 0) == heavy, "w": np.where(heavy, 1000, 1)})
    fit = cs.model("y ~ a", "logistic").tune(1, folds=2).fit(cs.Cohort(rows).survey(weights="w"))
    assert fit.tuning.score > 0.95
