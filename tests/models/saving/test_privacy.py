import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.naive_bayes import BernoulliNB
from sklearn.svm import SVC

import covstats as cs
from covstats.saving.estimators import parts_of


@pytest.fixture
def named(patients):
    """Pairs of rows share an identifier."""
    frame = patients.frame.assign(patient=[f"MRN{row // 2}" for row in range(len(patients))])
    return cs.Cohort(frame, id="patient")


@pytest.mark.parametrize(
    "learner", ["knn", "svm", BernoulliNB(), AdaBoostClassifier(SVC(), n_estimators=2)]
)
def test_a_learner_that_may_keep_rows_needs_consent(learner, patients, path):
    fit = cs.model("death ~ age + sex", learner).fit(patients)
    with pytest.raises(cs.FileError, match="keep_rows=True"):
        fit.save(path)
    assert not path.exists()


def test_so_does_an_ensemble_with_one(patients, path):
    fit = cs.ensemble([cs.logistic("death ~ age"), cs.model("death ~ age", "knn")]).fit(patients)
    with pytest.raises(cs.FileError, match="nearest neighbours may keep"):
        fit.save(path)


def test_a_forests_values_for_each_row_stay_out(patients, path):
    spec = cs.model("death ~ age", "random_forest", n_estimators=20, oob_score=True)
    fit = spec.balance("weights").fit(patients)

    def long_arrays(whole):
        return [
            x for x in parts_of(whole) if isinstance(x, np.ndarray) and len(patients) in x.shape
        ]

    assert not long_arrays(cs.load(fit.save(path)))
    assert long_arrays(fit.estimator)  # the fit itself is left as it was


@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
@pytest.mark.parametrize(
    "spec",
    [
        cs.logistic("death ~ age", cluster="patient"),
        cs.conditional_logistic("death ~ age + strata(patient)"),
        cs.cox("Surv(days, death) ~ age", frailty="patient"),
    ],
)
def test_identifiers_stay_out(spec, named, path):
    fit = spec.fit(named.exclude("patient in ('MRN7', 'MRN8')"))
    assert "MRN" not in fit.save(path).read_text()
    loaded = cs.load(path)
    assert loaded.n == fit.n
    assert loaded.linear_predictor(named).equals(fit.linear_predictor(named))
    assert max(x.size for x in parts_of(loaded) if isinstance(x, np.ndarray)) < 100


@pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
def test_a_baseline_for_each_patient_needs_consent(named, path):
    for data in (named, named.frame):
        with pytest.raises(cs.FileError, match="levels of patient single out"):
            cs.cox("Surv(days, death) ~ age + strata(patient)").fit(data).save(path)


def test_unused_columns_stay_out(patients, path):
    frame = patients.frame[["age", "sex", "death", "smoking"]].assign(hiv="positive")
    cohort = (
        cs.Cohort(frame)
        .derive(secret="hiv == 'positive'", decades="age / 10", old="decades > 6")
        .recode({"hiv": {"positive": "infected"}})
        .label(hiv="Serostatus")
    )
    fit = cs.logistic("death ~ . - hiv - secret - smoking - age - decades").impute().fit(cohort)
    text = fit.save(path).read_text()
    assert not any(word in text for word in ("hiv", "secret", "Serostatus", "smoking", "infected"))
    assert "We defined decades as age / 10." in text and "We defined old as decades > 6." in text


def test_the_methods_keep_what_made_the_models_columns(patients, path):
    cohort = cs.Cohort(patients.frame).band("age", [60], into="band").band("bmi", [30], into="fat")
    loaded = cs.load(cs.logistic("death ~ band").fit(cohort).save(path))
    (grouping,) = [m.text for m in loaded.record().methods if "We grouped" in m.text]
    assert grouping.startswith("We grouped age")
    assert loaded.predict(patients).equals(loaded.predict(cohort))


def test_steps_forget_the_columns_that_selection_dropped(patients, path):
    spec = cs.logistic("death ~ age + bmi").impute().transform("scale")
    loaded = cs.load(spec.select("lasso", penalty=0.1).fit(patients).save(path))
    imputer, transformer, _ = loaded.model.learnt
    assert loaded.columns == [column.name for column in imputer.columns] == ["age"]
    assert [curve.column.name for curve in transformer.curves] == ["age"]
