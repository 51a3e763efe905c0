import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.steps.balance import Balance, Classes
from covstats.steps.calibrators import Calibrate
from covstats.steps.threshold import Threshold

FORMULA = "y ~ a + b + flag + group"
METHODS = {"weights": {}, "undersample": {}, "smote": {}, "easy_ensemble": {"bags": 2}}


def simulated(n, seed):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(n, 2)), columns=["a", "b"])
    data["flag"], data["group"] = random.integers(2, size=n), random.choice(list("xyz"), n)
    return data.assign(y=data.a + data.flag - 3 > random.logistic(size=n))


TRAIN, NEW = simulated(1000, 1), simulated(3000, 2)
SPECS = {
    "logistic": lambda: cs.logistic(FORMULA),
    "lasso": lambda: cs.lasso(FORMULA, penalty=0.01),
    "lda": lambda: cs.model(FORMULA, "lda"),
    "knn": lambda: cs.model(FORMULA, "knn"),
    "svm": lambda: cs.model(FORMULA, "svm"),
    "forest": lambda: cs.model(FORMULA, "random_forest", n_estimators=10),
    "xgboost": lambda: cs.model(FORMULA, "xgboost", n_estimators=20),
    "ensemble": lambda: cs.ensemble([cs.model(FORMULA), cs.model(FORMULA, "naive_bayes")]),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", SPECS)
def test_mean_risk_matches_prevalence(name, method):
    fit = SPECS[name]().balance(method, **METHODS[method]).fit(TRAIN)
    assert fit.predict(NEW).mean() == pytest.approx(TRAIN.y.mean(), abs=0.015)
    assert (fit.n, fit.events, len(fit.model.training)) == (1000, TRAIN.y.sum(), 1000)
    if name != "ensemble":
        assert fit.score(NEW).mean() > 2 * TRAIN.y.mean()


def training_set(method, ratio):
    cohort = cs.Cohort(TRAIN)
    formula = cs.logistic(FORMULA).analysis.parse(cohort)
    balance, classes = Balance(method, ratio, None, 1), Classes.of(formula, cohort)
    cohort = balance.training_set(formula, cohort, classes)
    return cohort.frame, cohort.study.weights


@pytest.mark.parametrize("method", ["weights", "undersample", "smote"])
def test_the_ratio_is_met(method):
    rows, column = training_set(method, 4)
    weights = rows[column] if column else np.ones(len(rows))
    assert np.average(rows.y, weights=weights) == pytest.approx(0.2, abs=0.001)


def test_smote_interpolates_numbers_and_copies_categories():
    new, events = training_set("smote", 1)[0][1000:], TRAIN[TRAIN.y]
    assert new.y.all() and set(new.flag) == {0, 1} and set(new.group) == set("xyz")
    assert new.a.between(events.a.min(), events.a.max()).all()
    assert not new.a.isin(events.a).any()


def test_logistic_calibration_recovers_a_known_distortion():
    random = np.random.default_rng(0)
    eta = random.normal(size=50_000)
    event = (0.5 * eta - 1 > random.logistic(size=len(eta))).astype(float)
    found = Calibrate().learn(1 / (1 + np.exp(-eta)), event, None)
    assert (found.intercept, found.slope) == pytest.approx((-1, 0.5), abs=0.03)


def test_calibration_never_reverses_the_order():
    score = np.linspace(0, 1, 100)
    risk = Calibrate().learn(score, (score < 0.3).astype(float), None).risk(score)
    assert (np.diff(risk) > 0).all() and risk.mean() == pytest.approx(0.3)


def test_isotonic_risks_rise_and_stay_missing():
    fit = cs.model(FORMULA).calibrate("isotonic").fit(TRAIN)
    risk = fit.predict(NEW).to_numpy()[np.argsort(fit.score(NEW))]
    assert (np.diff(risk) >= 0).all() and risk.min() > 0 and risk.max() < 1
    assert fit.predict(NEW.assign(a=np.nan)).isna().all()


@pytest.mark.parametrize(
    ("rule", "sensitivity", "expected"),
    [("f1", None, 0.25), ("youden", None, 0.65), (None, 0.75, 0.45), (None, 0.76, 0.25)],
)
def test_thresholds_on_paper(rule, sensitivity, expected):
    # Flagging from 0.3, 0.5 and 0.7 gives F1 of 8/10, 6/8 and 4/6, and Youden 1/3, 5/12 and 1/2.
    risk, event = np.arange(2, 9) / 10, np.array([0, 1, 0, 1, 0, 1, 1.0])
    found = Threshold.of(rule, sensitivity, None, None).learn(risk, event, None)
    assert found == pytest.approx(expected)


def test_the_threshold_is_on_the_scale_of_the_reported_risks():
    spec = cs.model(FORMULA).threshold(sensitivity=0.8).balance("undersample")
    fit = spec.fit(TRAIN)
    assert (fit.predict(NEW)[NEW.y] >= fit.threshold).mean() == pytest.approx(0.8, abs=0.06)
    assert spec.threshold(cost=4).fit(TRAIN).threshold == 0.2
    assert spec.threshold(0.6).fit(TRAIN).threshold == 0.6


def test_a_threshold_in_the_models_own_output():
    fit = cs.model(FORMULA).balance("weights").threshold(score=0.5).fit(TRAIN)
    assert (fit.predict(NEW) >= fit.threshold).equals(fit.score(NEW) >= 0.5)
    assert fit.threshold == pytest.approx(TRAIN.y.mean(), abs=0.03)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda spec: spec.balance("oversample"),
        lambda spec: spec.balance("undersample", ratio=0.25),
        lambda spec: spec.balance("smote", bags=3),
        lambda spec: spec.threshold(60),
        lambda spec: spec.threshold("f1", cost=2),
        lambda spec: spec.transform(),
        lambda spec: spec.tune(),
        lambda spec: cs.cox("Surv(t, e) ~ a").balance("weights"),
    ],
)
def test_bad_options_are_refused(mistake):
    with pytest.raises(cs.OptionError):
        mistake(cs.logistic(FORMULA))


def test_class_weights_balance_the_weighted_outcomes():
    cases = TRAIN[TRAIN.y | (TRAIN.index % 20 == 0)].eval("w = 20 - 19 * y")  # most rows are events
    spec = cs.logistic("y ~ a", weights="w").balance("weights", ratio=np.int64(1))
    assert (spec.fit(cases).score(cases)[cases.y].mean()) > 0.5
    assert spec.fit(cases).training.frame.a.equals(cases.a)
