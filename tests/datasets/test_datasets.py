import numpy as np
import pandas as pd
import pytest
from scipy import stats

import covstats as cs
from covstats import datasets

STUDIES = [datasets.laboratory_study, datasets.international_study, datasets.three_hospital_study]


def assert_recovered(effects, data):
    """Every effect within 3.5 SEs, and the errors together no larger than chance allows."""
    for (model, formula), true in effects.groupby(["model", "formula"]):
        found = getattr(cs, model)(formula).fit(data).tidy().set_index("term").loc[true["term"]]
        z = (found["estimate"].to_numpy() - true["estimate"]) / found["std_error"].to_numpy()
        assert z.abs().max() < 3.5, formula
        assert stats.chi2.sf((z**2).sum(), len(z)) > 0.001, formula
        assert (found["statistic"].abs() > 3).mean() > 0.6, "too few patients to tell"


@pytest.fixture(scope="module")
def international():
    return datasets.international_study()


def test_inpatients_are_labelled_as_simulated_and_repeatable():
    cohort = datasets.inpatients()
    assert (len(cohort), cohort.id) == (600, "patient")
    assert set(cohort.labels) == set(cohort.columns)
    assert [m.topic for m in cohort.methods if "simulated" in m.text] == ["setting"]
    assert cohort.frame.equals(datasets.inpatients().frame)
    assert not cohort.frame.equals(datasets.inpatients(seed=2).frame)


def test_treatment_of_inpatients_is_confounded():
    cohort = datasets.inpatients(40_000)
    causes = "age + sex + diabetes + log(crp) + urea + spo2 + smoking + site"
    crude, adjusted = (
        cs.cox(f"Surv(days, death) ~ treated{rest}").fit(cohort).tidy(exponentiate=True).iloc[0]
        for rest in ("", f" + {causes}")
    )
    assert adjusted["conf_low"] < 0.6 < adjusted["conf_high"] < crude["conf_low"]


def test_breast_cancer_is_the_trial_that_scikit_survival_ships():
    from sksurv.datasets import load_gbsg2

    (x, y), frame = load_gbsg2(), datasets.breast_cancer().frame
    assert list(frame["days"]) == list(y["time"])
    assert list(frame["event"]) == list(y["cens"])
    theirs = x.assign(horTh=x["horTh"] == "yes")
    names = {"tamoxifen": "horTh", "size": "tsize", "nodes": "pnodes", "oestrogen": "estrec"}
    for ours, name in (names | {"progesterone": "progrec", "grade": "tgrade"}).items():
        assert list(frame[ours]) == list(theirs[name])


@pytest.mark.parametrize("make", STUDIES)
def test_studies_are_repeatable_and_say_that_they_are_simulated(make):
    first, again, other = make(1000), make(1000), make(1000, seed=2)
    assert len(first.cohort) == 1000
    assert first.cohort.frame.equals(again.cohort.frame)
    assert not first.cohort.frame.equals(other.cohort.frame)
    assert "simulated" in first.cohort.methods[0].text


@pytest.mark.parametrize("make", [datasets.inpatients, *STUDIES])
@pytest.mark.parametrize("options", [{"n": 0}, {"n": 1e3}, {"n": 10**9}, {"seed": None}])
def test_bad_sizes_and_seeds_are_refused(make, options):
    with pytest.raises(cs.OptionError, match="whole number"):
        make(**options)


def laboratory_frame(study):
    first = study.results.groupby(["patient", "test"], observed=True)["value"].first().unstack()
    frame = study.cohort.frame.join(first.set_axis(list(first.index)), on="patient")
    ventilated = study.procedures["patient"][study.procedures["code"].str.startswith("8-71")]
    return frame.assign(ventilation=frame["patient"].isin(ventilated)).query("age >= 18")


def test_laboratory_study_has_the_published_make_up():
    study = datasets.laboratory_study()
    adults = laboratory_frame(study)
    assert (len(study.cohort), len(adults)) == (532, 520)
    assert list(adults[["death", "icu", "ventilation"]].sum()) == [87, 89, 59]
    assert (adults["sex"] == "Female").mean() == pytest.approx(0.48, abs=0.01)
    assert adults["age"].mean() == pytest.approx(60, abs=2)
    assert set(study.results["test"]) == set(study.ranges["test"])
    assert study.results["test"].nunique() == 90
    assert not study.ranges.duplicated(["test", "sex"]).any()
    assert (study.ranges["low"] < study.ranges["high"]).all()
    stays = study.results.astype({"patient": str}).merge(study.cohort.frame)
    assert stays["time"].between(stays["admitted"], stays["discharged"]).all()


def test_laboratory_effects_are_recovered():
    study = datasets.laboratory_study(6000)
    assert_recovered(study.effects, laboratory_frame(study))


def test_international_study_has_the_published_make_up(international):
    frame = international.cohort.frame
    sizes = frame["country"].value_counts()
    assert (len(frame), len(sizes)) == (800_459, 53)
    assert list((sizes[:2] / len(frame)).round(2)) == [0.54, 0.34]
    assert 0 < sizes.min() < 60
    assert frame["age"].agg(["mean", "std"]).tolist() == pytest.approx([56.4, 20.9], abs=0.1)
    shares = pd.DataFrame({"men": frame["sex"] == "Male", **frame[["death", "embolism"]]})
    assert list((shares.sum() / len(frame)).round(3)) == [0.486, 0.204, 0.007]
    studied = frame["embolism"][frame["country"].isin(["United Kingdom", "Spain"])].dropna()
    assert (len(studied), round(studied.mean(), 3)) == (269_373, 0.017)
    assert frame["days"].min() < 0 < 200 < frame["days"].max()
    assert frame.memory_usage(deep=True).sum() < 70e6


def test_international_effects_are_recovered(international):
    cohort, effects = international.cohort, international.effects
    assert_recovered(effects.query("model == 'cox'"), cohort.include("between(days, 0, 200)"))
    studied = cohort.include("country %in% c('United Kingdom', 'Spain')")
    assert_recovered(effects.query("model == 'logistic'"), studied)


def test_three_hospital_study_has_the_published_make_up():
    frame = datasets.three_hospital_study().cohort.frame
    assert sorted(frame["excluded"].value_counts()) == [33, 38, 72, 217, 2160]
    eligible = frame[frame["excluded"] == "No"]
    counts = eligible.groupby("hospital")["death"].agg(["size", "sum"])
    assert counts.to_numpy().tolist() == [[1243, 175], [801, 60], [116, 19]]
    missing = eligible.drop(columns=["patient", "hospital", "excluded", "days", "death"]).isna()
    assert (missing.shape[1], np.sum(missing.mean() < 0.05)) == (53, 34)
    assert eligible["age"].median() == pytest.approx(62, abs=1)
    assert eligible.groupby("hospital")["days"].median().between(17, 23).all()


def test_three_hospital_effects_are_recovered():
    study = datasets.three_hospital_study(40_000)
    assert_recovered(study.effects, study.cohort.include("excluded == 'No'"))
