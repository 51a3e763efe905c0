import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covstats as cs
from covstats.formula import model_data, parse, parse_formula, read_variable


@pytest.mark.parametrize(
    "levels",
    [
        ["<65", "65-74", ">=75"],
        ["0-39", "40-79", "120+", "Unknown"],
        ["≤5", "6–10", "11 to 100", "≥101"],
        ["Under 18", "18 to 64", "65 and over"],
        ["0", "1-2", "3-9", "10", ">10"],
        ["BMI <18.5", "BMI 18.5-24.9", "BMI 25+"],
        ["<500 mg", "500-999 mg", "1,000-4,999 mg", "more than 4,999 mg"],
        ["(-Inf,-5]", "(-5,9]", "(9,100]", "(100,1e+03]"],
        ["Control", "Stage 1", "Stage 2-3", "Stage 4"],
        ["Aveiro", "evora", "Évora", "Faro", "Łódź", "Øre", "Zamora"],
        ["site 1", "site 10", "site 2"],  # no bands, so R's order
        ["I10-15", "I20-25", "J09-18"],
    ],
    ids=lambda levels: levels[0],
)
def test_the_order_of_levels(levels, tmp_path):
    frame = pd.DataFrame({"g": np.random.default_rng(1).permutation(levels * 2), "y": 1})
    frame.to_csv(tmp_path / "levels.csv", index=False)
    for cohort in (cs.Cohort(frame), cs.read(tmp_path / "levels.csv", text=["g"])):
        assert list(read_variable(parse("g"), cohort)[0].levels) == levels


def test_an_ordered_factor_keeps_its_contrasts_in_a_term_that_is_held_as_codes(traps):
    cohort = cs.Cohort(traps)
    data = model_data(parse_formula("y ~ ordered(stage) * factor(site)", cohort), cohort)
    product = data.design.terms[-1]
    coded = product.coded(data.values, data.rows, data.n).toarray()
    assert_allclose(coded, data.matrix()[:, data.design.spans[product.name]])


def test_categories_are_numbered_by_place_unless_they_spell_other_numbers():
    dose = pd.Categorical(["high", "low"], ["low", "middle", "high"])
    cohort = cs.Cohort(pd.DataFrame({"dose": dose, "mg": pd.Categorical([20, 10])}))
    assert list(cohort.values("as.numeric(dose)").data) == [3, 1]
    with pytest.raises(cs.DataError, match=r"number\(mg\)"):
        cohort.values("as.numeric(mg)")


@pytest.mark.parametrize("term", ["ntile(age + bmi / 101, 3)", "relevel(factor(site), '4')"])
def test_learnt_groups_survive_resampling(traps, term):
    frame = traps.assign(bmi=traps["bmi"] + np.arange(120) / 1e4)
    assert len(cs.logistic(f"y ~ {term}").validate(frame, bootstrap=20).tidy())


def test_a_name_finds_the_one_column_in_another_letter_case(traps):
    def analysed(frame):
        cohort = cs.Cohort(frame).derive(older="age > 60").exclude("bmi > 33")
        return cs.cox("Surv(t, e) ~ rcs(age, 3) + older + bm + strata(stage)").impute().fit(cohort)

    shouted = traps.rename(columns=str.upper)
    assert_allclose(analysed(shouted).tidy()["estimate"], analysed(traps).tidy()["estimate"])
    fit = cs.logistic("y ~ age + stage").fit(shouted)
    assert list(fit.tidy()["term"])[1:3] == ["AGE", "STAGEB"]
    assert_allclose(fit.predict(traps), fit.predict(shouted))
    by_case = (cs.table_one("age", frame, by="trt").tidy() for frame in (traps, shouted))
    pd.testing.assert_frame_equal(*(tidy.select_dtypes("number") for tidy in by_case))


def test_a_name_that_two_columns_could_mean_is_refused(traps):
    with pytest.raises(cs.FormulaError, match="no column 'age'"):
        cs.logistic("y ~ age").fit(traps.rename(columns={"age": "AGE", "bm": "Age"}))


def test_an_id_in_another_letter_case_stays_out_of_the_methods(traps):
    cohort = cs.Cohort(traps.assign(NHS=np.arange(120) + 94000), id="NHS").exclude("nhs == 94007")
    assert len(cohort) == 119
    assert "94007" not in str(cohort.methods)
