"""A weighted or matched cohort goes on through the cohort's other verbs."""

import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.errors import OptionError

FORMULA = "treated ~ age + log(crp) + stage"


def test_estimates_that_the_score_adjusts_are_not_called_crude(scores):
    model = cs.logistic("death ~ treated + age", exposure="treated")
    for cohort, word in ((scores.weighted(), "Weighted"), (scores.matched(0.1), "Matched")):
        fit = model.fit(cohort)
        text = f"{fit.table(crude=True)} {cs.Report('Study').add(fit).results()}"
        assert f"{word} and adjusted" in text
        assert "crude" not in text.lower().replace("crude (unweighted)", "")
        assert ("Crude (unweighted)" in text) == (word == "Weighted")


def test_a_subgroup_is_balanced_against_itself(scores, patients):
    men = patients[patients["male"] == 1]
    for cohort in (scores.weighted(), scores.matched(0.1)):
        found = cs.covariate_balance(cohort.derive(man="male == 1").include("man"))
        assert [*found.sizes()["n_before"]] == [*np.bincount(men["treated"])]
        before = found.tidy().loc[0, ["control_before", "treated_before"]]
        assert [*before] == pytest.approx([*men.groupby("treated")["age"].mean()])
    light = cs.covariate_balance(scores.weighted().include("propensity_weight < 2")).sizes()
    assert light["n_after"].sum() < light["n_before"].sum() == len(patients)


def test_the_balance_of_a_survey_ignores_the_order_of_its_rows(patients):
    survey = cs.Cohort(patients.assign(w=1 + patients.index % 3)).survey(weights="w")
    stacked = cs.stack({"old": survey.include("age > 60"), "young": survey.exclude("age > 60")})
    first, second = (
        cs.covariate_balance(cs.propensity(FORMULA).fit(rows).weighted()).tidy()
        for rows in (survey, stacked)
    )
    pd.testing.assert_frame_equal(first, second)


def test_a_random_split_keeps_matched_sets_whole(scores):
    first, second = (set(side.frame["matched_set"]) for side in scores.matched(0.1).split(0.3))
    assert first and second and not first & second


def test_the_weights_and_sets_cannot_be_overwritten(scores):
    with pytest.raises(OptionError, match="cannot be changed"):
        scores.weighted().derive(propensity_weight="pmin(propensity_weight, 2)")
    with pytest.raises(OptionError, match="cannot be changed"):
        scores.matched(0.1).rename(matched_set="pair").derive(pair="pair > 5")


def test_a_renamed_treatment_keeps_its_standardised_differences(scores):
    table = cs.table_one("age", scores.weighted().rename(treated="drug"), by="drug").table()
    assert table.columns[-1].header == "SMD"


def test_an_attributable_fraction_is_refused_after_imputation_too(patients):
    gaps = patients.assign(age=patients["age"].mask(patients.index % 9 == 0))
    weighted = cs.propensity(FORMULA).fit(gaps).weighted()
    fit = cs.logistic("death ~ treated").impute_multiple(2).fit(weighted)
    with pytest.raises(OptionError, match="seem to be exposed"):
        fit.attributable_fraction("treated")


@pytest.mark.filterwarnings("ignore:Near controls ran out")
def test_a_models_clusters_survive_a_score_in_each_imputation(patients):
    rows = patients.assign(site=patients["site"] % 12, age=patients["age"].mask(patients.index < 1))
    rows["gain"] = np.cos(rows["site"]) * (2 * rows["treated"] - 1)
    scores, model = cs.propensity(FORMULA).fit(rows), cs.linear("gain ~ treated", cluster="site")
    for cohort in (scores.weighted(), scores.matched(None, exact="site")):
        alone, pooled = (one.fit(cohort).tidy() for one in (model, model.impute_multiple(2)))
        assert pooled["std_error"][1] == pytest.approx(alone["std_error"][1], rel=0.1)


def test_a_doubly_robust_estimate_tells_of_its_clusters(scores):
    found = scores.doubly_robust(cs.logistic("death ~ age", cluster="site"))
    for text in (found.table(), cs.Report("Study").add(found).methods()):
        assert "clustering by site" in " ".join(str(text).split())


def test_a_second_record_of_the_treatment_is_refused_unless_it_follows(patients):
    rows = cs.Cohort(patients.assign(dose=patients["treated"] * (1 + patients.index % 2)))
    scores = cs.propensity(FORMULA).fit(rows.derive(aged="treated * age"))
    with pytest.raises(OptionError, match="dose tells who was treated"):
        scores.doubly_robust("death ~ dose + age")
    derived, written = (scores.doubly_robust(f"death ~ age + {x}") for x in ("aged", "treated*age"))
    pd.testing.assert_frame_equal(derived.tidy(), written.tidy())


def test_e_values_of_standardised_and_doubly_robust_ratios(scores):
    fit = cs.risk_ratio("death ~ treated").fit(scores.weighted())
    standardised, own = fit.standardise("treated").e_value().tidy(), fit.e_value("treated").tidy()
    assert [*standardised["e_value"]] == pytest.approx([*own["e_value"]], rel=0.01)
    robust = scores.doubly_robust("death ~ age")
    ratio, found = robust.tidy()["estimate"].iloc[-1], robust.e_value().tidy()
    above = max(ratio, 1 / ratio)
    assert found["e_value"][0] == pytest.approx(above + np.sqrt(above * (above - 1)))
    with pytest.raises(OptionError, match="mean difference"):
        scores.doubly_robust("level ~ age").e_value()
