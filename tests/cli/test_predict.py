import io

import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.cli import main


@pytest.fixture
def cohort():
    return cs.datasets.inpatients(200)


@pytest.fixture
def predict(cohort, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(fit, *options, frame=None):
        fit.save("model")
        (cohort.frame if frame is None else frame).to_csv("new.csv", index=False)
        status = main(["predict", "model", "new.csv", *options])
        out, err = capsys.readouterr()
        return status, pd.read_csv(io.StringIO(out)) if out else None, err

    return run


def test_each_row_gets_its_number_risk_and_flag(predict, cohort):
    fit = cs.logistic("death ~ age + crp").threshold(0.3).fit(cohort)
    status, table, err = predict(fit)
    risk = fit.predict(cohort)
    assert (status, list(table)) == (0, ["row", "risk", "flag"])
    assert table["row"].tolist() == list(range(1, 201))
    np.testing.assert_allclose(table["risk"], risk, rtol=1e-12)
    np.testing.assert_array_equal(table["flag"], np.where(risk.isna(), np.nan, risk >= 0.3))
    assert f"{risk.isna().sum()} of 200 rows" in err


def test_survival_needs_a_time(predict, cohort):
    fit = cs.cox("Surv(days, death) ~ age").fit(cohort)
    assert "--time 30" in predict(fit)[2]
    assert predict(fit, "--time", "7", "-o", "out.csv") == (0, None, "")
    loaded = cs.load(fit.save("survival.covstats"))
    np.testing.assert_allclose(pd.read_csv("out.csv")["risk"], loaded.predict(cohort, 7))


def test_an_ordinal_model_gives_each_category(predict, cohort):
    _, table, _ = predict(cs.ordinal("cut(age, c(0, 50, 70, 120)) ~ sex").fit(cohort))
    np.testing.assert_allclose(table.drop(columns="row").sum(axis=1), 1)
    assert table.shape == (200, 4)


def test_identifiers_stay_text(predict, cohort):
    frame = pd.DataFrame({"=who": ["=1+1", "@a", "-2+3", "a,b", "007"], "age": 50})
    _, table, _ = predict(cs.logistic("death ~ age").fit(cohort), "--id==who", frame=frame)
    assert table["'=who"].tolist() == ["'=1+1", "'@a", "'-2+3", "a,b", "007"]


@pytest.mark.parametrize("output", ["model", "./new.csv"])
def test_an_input_is_never_overwritten(predict, cohort, output):
    status, _, err = predict(cs.logistic("death ~ age").fit(cohort), "-o", output)
    assert status == 2 and "is an input" in err
    assert cs.load("model").n == len(pd.read_csv("new.csv"))


def test_csv_is_not_passed_off_as_a_workbook(predict, cohort):
    assert "name it out.csv" in predict(cs.logistic("death ~ age").fit(cohort), "-o", "out.xlsx")[2]


@pytest.mark.parametrize(
    "options", [(), ("--derive", "decades=age / 10", "--derive", "old=decades > 6")]
)
def test_a_derived_column_is_derived_again_or_can_be_supplied(predict, cohort, options):
    derived = cohort.derive(decades="age / 10", old="decades > 6", unused="age + 1")
    fit = cs.logistic("death ~ old + sex").fit(derived)
    status, table, err = predict(fit, *options)
    assert (status, err) == (0, "")
    np.testing.assert_allclose(table["risk"], fit.predict(derived))


def test_a_column_that_was_changed_in_place_is_refused_until_it_is_explained(predict, cohort):
    derived = cohort.derive(age="age / 10")
    fit = cs.logistic("death ~ age").fit(derived)
    status, _, err = predict(fit)
    assert status == 2 and "--derive 'age=age / 10'" in err
    np.testing.assert_allclose(
        predict(fit, "--derive", "age=age / 10")[1]["risk"], fit.predict(derived)
    )


@pytest.mark.parametrize("options", [(), ("--recode", "sex=Male=M")])
def test_a_recoding_is_repeated(predict, cohort, options):
    recoded = cohort.recode({"sex": {"Male": "M"}})
    fit = cs.logistic("death ~ sex").fit(recoded)
    np.testing.assert_allclose(predict(fit, *options)[1]["risk"], fit.predict(recoded))
