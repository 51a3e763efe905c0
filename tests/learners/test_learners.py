import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.svm import FastSurvivalSVM

import covstats as cs
from covstats import parallel
from covstats.engine.roc import auc
from covstats.learners.catalogue import _BUILT_IN

BINARY = [name for name in _BUILT_IN if not name.startswith("survival")]
SURVIVAL = "Surv(t, e) ~ age + trt"


def test_plain_logistic_learner_is_unpenalised(traps):
    fit = cs.model("y ~ age + trt", "logistic").fit(traps)
    assert fit.estimator.coef_[0, 1] == pytest.approx(1.006515, abs=1e-6)


@pytest.mark.parametrize(
    ("key", "formula"),
    [("bayes", "y ~ age + trt + bmi + stage"), ("bayes_separated", "y ~ age + rare")],
)
def test_weak_priors_follow_bayesglm(traps, from_r, key, formula):
    found = cs.model(formula, "bayes_logistic").fit(traps).estimator
    np.testing.assert_allclose(
        [*found.intercept_, *found.coef_[0]], from_r("risk_models")[key], 1e-3
    )


@pytest.mark.parametrize("name", BINARY)
def test_every_learner_gives_one_risk_a_row(traps, name):
    data = traps.set_axis(np.arange(120)[::-1] // 2)
    fit = cs.model("y ~ age + bm + trt + stage", name).fit(data)
    risk = fit.predict(data)
    takes_gaps = name in ("xgboost", "gradient_boosting", "random_forest")
    assert risk.index.equals(data.index)
    assert (risk.isna() == (data.bm.isna() & (not takes_gaps))).all()
    assert risk.mean() == pytest.approx(data.y[risk.notna()].mean(), abs=0.05)
    assert (fit.predict(data[data.bm.isna()]).isna() != takes_gaps).all()
    assert fit.predict(data[:0]).empty
    assert fit.n == (120 if takes_gaps else 96) and "Learner" in repr(fit)


def test_learners_that_need_scaling_get_it(traps):
    spec, in_days = cs.model("y ~ age + bmi", "svm"), traps.assign(age=traps.age * 365)
    np.testing.assert_allclose(spec.fit(traps).predict(traps), spec.fit(in_days).predict(in_days))


@pytest.mark.parametrize(
    "estimator",
    [RidgeClassifier(), LogisticRegression(class_weight="balanced"), ExtraTreesClassifier(5)],
)
def test_any_classifier_gives_honest_risks_and_is_left_unfitted(traps, estimator):
    risk = cs.model("y ~ age + trt + bmi", estimator).fit(traps).predict(traps)
    assert risk.mean() == pytest.approx(traps.y.mean(), abs=0.02)
    assert not hasattr(estimator, "n_features_in_")


def test_survival_estimator_gives_coxs_risks(traps):
    fit = cs.model(SURVIVAL, CoxPHSurvivalAnalysis()).fit(traps)
    cox = cs.cox(SURVIVAL, ties="breslow").fit(traps)
    for time in (0.5, 2.5, 14):
        np.testing.assert_allclose(fit.predict(traps, time), cox.predict(traps, time), atol=1e-6)
    with pytest.raises(cs.OptionError, match="Follow-up ends at 14"):
        fit.predict(traps, 15)


@pytest.mark.parametrize("learner", ["survival_forest", "survival_boosting", FastSurvivalSVM()])
def test_survival_learners_follow_kaplan_meier(traps, learner):
    fit = cs.model(SURVIVAL, learner).fit(traps)
    early, late = fit.predict(traps, 2), fit.predict(traps, 8)
    assert (early <= late).all() and late[traps.trt == 1].mean() > late[traps.trt == 0].mean()
    assert late.mean() == pytest.approx(1 - 0.280890, abs=0.04)


def test_grouping_many_times_keeps_the_risks():
    random = np.random.default_rng(0)
    x = random.normal(size=1000)
    death, end = random.exponential(np.exp(-x)), random.exponential(size=1000)
    data = pd.DataFrame({"x": x, "t": np.minimum(death, end), "e": death < end})
    fit = cs.model("Surv(t, e) ~ x", CoxPHSurvivalAnalysis()).fit(data)
    exact = cs.cox("Surv(t, e) ~ x").fit(data)
    np.testing.assert_allclose(fit.predict(data, 0.5), exact.predict(data, 0.5), atol=0.01)


@pytest.mark.parametrize("name", ["random_forest", "xgboost"])
def test_results_do_not_depend_on_the_workers(monkeypatch, name):
    data = cs.datasets.inpatients(300)
    spec = cs.model("death ~ age + sex + crp", name, n_estimators=10).impute().balance("smote")
    spec = spec.tune(3).threshold("f1")
    fits = []
    for count in (1, 3):
        monkeypatch.setattr(parallel, "_core_count", lambda count=count: count)
        fits.append(spec.fit(data))
    assert fits[0].predict(data).equals(fits[1].predict(data))
    assert fits[0].threshold == fits[1].threshold


def test_a_slow_learner_says_so_before_it_starts():
    data = pd.DataFrame({"y": np.arange(20_000) % 2, "x": np.arange(20_000)})
    with pytest.raises(cs.CovstatsWarning, match="slow above 10,000 rows"):
        cs.model("y ~ x", "svm").fit(data)


def test_another_package_adds_a_learner(tmp_path, monkeypatch, traps):
    source = """
        from sklearn.ensemble import ExtraTreesClassifier
        from covstats import Learner

        EXTRA_TREES = Learner(
            "extremely randomised trees",
            ExtraTreesClassifier(n_estimators=10),
            space={"min_samples_leaf": (2, 50)},
        )
    """
    (tmp_path / "my_learners.py").write_text(textwrap.dedent(source))
    (info := tmp_path / "my_learners-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-learners\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[covstats.learners]\nextra_trees = my_learners:EXTRA_TREES\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    fit = cs.model("y ~ age + trt", "extra_trees").tune(2).fit(traps)
    del sys.modules["my_learners"]
    assert fit.estimator.min_samples_leaf == fit.tuning.parameters["min_samples_leaf"]
    assert "extremely randomised trees" in repr(fit)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (("y ~ age", "xgbost"), {}, "Did you mean 'xgboost'"),
        (("y ~ age", "xgboost"), {"depth": 3}, "max_depth"),
        (("y ~ age", RidgeClassifier), {}, "scikit-learn classifier"),
        ((SURVIVAL, "svm"), {}, "survival_forest"),
        (("y ~ age + offset(bmi)",), {}, "offset"),
        (("y ~ age", "random_forest"), {"max_depth": -1}, "max_depth"),
        (("age > 200 ~ bmi",), {}, "None of the 120 rows"),
    ],
)
def test_mistakes_are_named(traps, arguments, keywords, message):
    with pytest.raises(cs.CovstatsError, match=message):
        cs.model(*arguments, **keywords).fit(traps)


@pytest.fixture(scope="module")
def stony_brook(real_data):
    frame = pd.read_csv(next((real_data / "stonybrook").glob("*.csv")))
    labs = [name for name in frame if name[0].isdigit() and frame[name].dtype == float]
    frame = frame[["age.splits", "gender_concept_name", "htn_v", "dm_v", *labs]].assign(
        death=frame["last.status"] == "deceased", days=frame["length_of_stay"]
    )
    return cs.Cohort(frame).split(0.25, stratify="death")


@pytest.mark.parametrize("name", _BUILT_IN)
def test_every_learner_on_stony_brook(stony_brook, name, tmp_path):
    train, test = stony_brook
    formula, time = ("death ~ . - days", None) if name in BINARY else ("Surv(days, death) ~ .", 14)
    fit = cs.model(formula, name).drop_missing(0.3).impute().fit(train)
    risk = fit.predict(test, time)
    loaded = cs.load(fit.save(tmp_path / "model", times=time, keep_rows=name in ("knn", "svm")))
    np.testing.assert_allclose(loaded.predict(test, time), risk, rtol=1e-12)
    assert risk.between(0, 1).all()
    assert auc(test.values("death").logicals(), risk.to_numpy()) > 0.75


def test_survival_boosting_predicts_for_a_surveys_population():
    everyone = cs.datasets.inpatients(800).frame
    sampled = everyone[(everyone.death == 1) | (everyone.index % 4 == 0)].eval("w = 4 - 3 * death")
    survey, formula = cs.Cohort(sampled).survey(weights="w"), "Surv(days, death) ~ age"
    specs = cs.cox(formula), cs.model(formula, "survival_boosting", n_estimators=5)
    cox, boosted = (spec.fit(survey).predict(everyone, time=20).mean() for spec in specs)
    assert boosted == pytest.approx(cox, abs=0.02)
