import re
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.prose import in_sentence, the_model, uncapitalised
from covstats.render.document_content import Paragraph
from covstats.result import Fact, MethodTopic, Record


@pytest.fixture(scope="module")
def cohort():
    return cs.datasets.inpatients(n=600, seed=2)


@pytest.fixture(scope="module")
def odds(cohort):
    return cs.logistic("death ~ diabetes + rcs(age, 3) + sex", exposure="diabetes").fit(cohort)


def told(*parts, section="results", **options):
    blocks = getattr(cs.Report("Title", **options).add(*parts), section)().blocks
    return " ".join(block.text for block in blocks if isinstance(block, Paragraph))


def interval(row, form="{:.2f}"):
    value, low, high = (form.format(row[name]) for name in ("estimate", "conf_low", "conf_high"))
    return f"{value} (95% CI {low} to {high})"


@dataclass(frozen=True)
class Novel(Fact):
    topic: str

    def sentences(self):
        yield self.topic, f"Something new was done about {self.topic}."


@pytest.mark.parametrize("design", ["cohort", "prediction"])
def test_a_new_fact_reaches_the_methods_on_any_topic(cohort, odds, design):
    facts = Record(tuple(map(Novel, get_args(MethodTopic))))
    curves = cs.kaplan_meier("Surv(days, death) ~ 1").fit(cohort)
    for result in (odds.standardise("diabetes"), curves.medians()):
        result = replace(result, history=result.history + facts)
        methods = told(result, section="methods", design=design)
        for topic in get_args(MethodTopic):
            assert methods.count(f"new was done about {topic}.") == 1


def test_standardised_risks_are_told_with_their_difference(odds):
    result = odds.standardise("diabetes")
    no, yes, difference, _ = result.tidy().to_dict("records")
    assert (
        f"The standardised risk of death was {interval(no, '{:.1%}')} without diabetes and "
        f"{interval(yes, '{:.1%}')} with diabetes, a difference of "
        f"{100 * difference['estimate']:.1f} percentage points"
    ) in told(result)


def test_a_curve_is_told_at_its_ends(odds):
    result = odds.dose_response("age", reference=60, at=[40, 50, 80])
    young, _, old = result.tidy().to_dict("records")
    assert (
        f"Compared with age 60 years, the odds ratio for death was {interval(young)} at 40 years "
        f"and {interval(old)} at 80 years (P"
    ) in told(result)


def test_subgroups_are_told_with_their_estimates(odds):
    result = odds.subgroups("diabetes", ["sex", "age >= 60"])
    _, women, _, young, old = result.tidy().to_dict("records")
    text = told(result)
    assert f"{interval(women)} in female patients" in text
    assert f"{interval(young)} in patients aged <60 years and {interval(old)} in" in text


def test_risk_groups_are_told_with_their_events(cohort, odds):
    result = odds.risk_groups(cohort, "Surv(days, death)", threshold=0.3)
    high = result.tidy().iloc[1]
    share = f"{high['events']:.0f} ({high['events'] / high['n']:.1%}) of the {high['n']:.0f}"
    assert f"{share} patients at high predicted risk" in told(result)
    assert f"hazard ratio {high['hazard_ratio']:.2f}" in told(result)


@pytest.mark.parametrize(("shape", "course"), [(3, "rise"), (1 / 3, "fall")])
def test_a_hazard_ratio_that_drifts_is_told_with_its_direction(cohort, shape, course):
    rows = cohort.derive(t=f"ifelse(diabetes, ((days + 1) / 20)^{1 / shape}, (days + 1) / 20)")
    fit = cs.cox("Surv(t, age > 0) ~ diabetes", exposure="diabetes").fit(rows)
    assert f"The hazard ratio for diabetes tended to {course} over time" in told(
        fit.proportional_hazards()
    )


def test_follow_up_is_told(cohort):
    labels = {"a": "Date of admission", "b": "Date of death", "c": "Last visit", "t": "Time, days"}
    rows = cohort.derive(a="0 * days", b="ifelse(death, days, NA)", c="days")
    rows = rows.derive(t="coalesce(b, c) - a").label(labels)
    assert (
        "Follow-up ran from the date of admission until the date of death or, if none was "
        "recorded, last visit."
    ) in told(cs.cox("Surv(t, death) ~ age").fit(rows), section="methods")


def test_tests_of_curves_share_a_sentence(cohort):
    curves = cs.kaplan_meier("Surv(days, death) ~ sex").fit(cohort)
    parts = curves, curves.logrank("peto"), curves.restricted_mean(14)
    assert told(*parts, section="methods").count("Curves were compared") == 1
    p_value = curves.logrank().tidy()["p_value"].iloc[0]
    assert f"in male patients (log-rank P = {p_value:.3f};" in told(*parts)
    assert "Up to 14 days, the restricted mean time to death, in days, was" in told(*parts)


def test_a_cross_sectional_study_speaks_of_prevalence(cohort):
    fit = cs.risk_ratio("hypertension ~ diabetes + age", exposure="diabetes").fit(cohort)
    text = told(fit, fit.standardise("diabetes"), design="cross-sectional")
    assert "Hypertension was present in" in text and "standardised prevalence" in text
    assert "prevalence ratio" in text and not re.search("risk|occurred", text)


def test_miscalibration_is_put_into_words(cohort):
    fit = cs.logistic("death ~ age").fit(cohort.include("!death | sex == 'Female'"))
    mean, observed = fit.predict(cohort).mean(), cohort.frame["death"].mean()
    assert (
        f"underestimated risk: the mean predicted risk was {mean:.1%}, against an observed risk "
        f"of {observed:.1%}"
    ) in told(fit.evaluate(cohort), design="prediction")


def test_curves_bring_no_threshold_that_nobody_chose(cohort, odds):
    found = odds.evaluate(cohort)
    methods = told(found, found.roc(), found.calibration(), section="methods", design="prediction")
    assert "classed as positive" not in methods and methods.count("intervals were calculated") == 1


def test_bands_of_an_ordinal_outcome_are_in_words(cohort):
    fit = cs.ordinal("cut(spo2, [0, 88, 94, 100]) ~ diabetes").fit(cohort)
    assert ">88 to 94" in str(fit.standardise("diabetes"))
    assert "(88,94]" not in told(fit, section="methods")


def test_names_and_labels_within_a_sentence():
    assert [*map(the_model, ["LASSO", "Fully adjusted", "Model 2", "Age only"])] == [
        "the LASSO model",
        "the fully adjusted model",
        "model 2",
        "the “Age only” model",
    ]
    assert in_sentence("In-hospital death") == "in-hospital death"
    assert in_sentence("D-dimer") == uncapitalised("D-dimer") == "D-dimer"


def test_a_drift_is_told_with_its_direction():
    # The exposed have the hazard 1.15 t^0.15, and the others 1.
    random, exposed = np.random.default_rng(1), np.arange(20_000) % 2 == 1
    days = random.exponential(size=len(exposed)) ** np.where(exposed, 1 / 1.15, 1)
    frame = pd.DataFrame({"days": days, "death": True, "diabetes": exposed})
    fit = cs.cox("Surv(days, death) ~ diabetes", exposure="diabetes").fit(frame)
    assert "diabetes tended to rise over time" in told(fit.proportional_hazards())


def test_other_models_of_the_question_are_sensitivity_analyses(cohort):
    def spec(terms):
        return cs.logistic(f"death ~ diabetes + {terms}", exposure="diabetes")

    main, minimal = spec("age + crp + bmi").fit(cohort), spec("crp").fit(cohort)
    imputed = spec("age + crp + bmi").impute_multiple(2).fit(cohort)
    models = {"Main": main, "Minimal": minimal, "Multiple imputation": imputed}
    text = told(main, cs.side_by_side(models), section="methods")
    assert "We fitted two further models as sensitivity analyses." in text
    assert f"only, in the {minimal.n} patients with data on C-reactive protein" in text
    assert f"to include the {imputed.n - main.n} patients with missing data." in text


def test_a_footnote_repeats_neither_the_methods_nor_another(cohort):
    fit = cs.logistic("death ~ diabetes + age + crp", exposure="diabetes").fit(cohort)
    groups = fit.subgroups("diabetes", "age >= 65")
    text = " ".join(str(cs.Report("Title").add(fit, groups)).split())
    assert text.count("We left out") == text.count("by age (<65 or >=65 years)") == 1
    assert "We left out" in " ".join(groups.table().notes)


def test_only_a_cohort_from_elsewhere_is_an_external_validation(cohort):
    training, test = cohort.split(test=0.3)
    fit = cs.logistic("death ~ age + crp + bmi").fit(training)
    other = {"Milan": cs.datasets.inpatients(n=200, seed=3)}
    sentence = "to the Milan cohort for external validation"
    assert sentence in told(fit.evaluate(other), section="methods")
    assert "external" not in told(fit.evaluate(test), section="methods")


def test_cohorts_side_by_side_are_no_population_of_their_own(cohort):
    both = cs.stack({"Milan": cohort, "Turin": cs.datasets.inpatients(n=200, seed=3)})
    parts = (
        cs.table_one("age + crp", both, by="cohort", smd=True, missing=False),
        cs.missingness("crp + bmi", both, by="cohort"),
    )
    methods, table = told(*parts, section="methods"), repr(parts[0])
    assert "combined" not in methods and "by standardised mean differences" in methods
    assert "SMD" in table and "P value" not in table and "Missing" not in table


def test_a_column_is_never_called_a_model(cohort):
    fit = cs.logistic("death ~ age + urea + spo2").fit(cohort)
    both = cs.compare({"LASSO": fit, "SOFA": "urea", "Wells score": "age"}, cohort)
    text = told(both, both.differences())
    assert "SOFA had an AUC" in text and "The Wells score had an AUC" in text
    assert "higher for the LASSO model than for SOFA" in text
    assert set(re.findall(r"(\S+) model\b", text)) == {"LASSO"}
    methods = told(both, both.differences(), section="methods")
    assert methods.count("Discrimination was measured") == 1


def test_cumulative_incidences_are_told_with_their_tables_numbers(cohort, odds):
    stay = cs.competing_risks("Surv(days, status) ~ diabetes", censored="In hospital").fit(cohort)
    text = told(stay)
    for _, row in stay.tidy([stay.round_time]).rename(columns={"incidence": "estimate"}).iterrows():
        assert interval(row, "{:.1%}") in text
    assert text.count("Gray's test P") == 2
    assert (
        "The outcome was death. A further outcome was the time to the first of “Died” and "
        "“Discharged”, in days."
    ) in told(stay, odds, section="methods")


def test_survival_is_told_where_follow_up_was_cut(cohort):
    curves = cs.kaplan_meier("Surv(pmin(days, 28), death & days <= 28) ~ 1")
    assert curves.fit(cohort).round_time == 28


def test_counts_are_called_averages_only_if_the_exposure_was_imputed(cohort):
    def text(exposure):
        model = cs.logistic("death ~ diabetes + obese", exposure=exposure).impute_multiple(3)
        return told(model.fit(cohort.derive(obese="bmi >= 30")))

    assert "on average" in text("obese") and "on average" not in text("diabetes")


def test_a_weighted_study_counts_its_patients_and_names_its_boxes(cohort):
    scores = cs.propensity("treated ~ age + bmi").fit(cohort)
    model = cs.logistic("death ~ treated", exposure="treated")
    main = model.fit(scores.weighted()).standardise("treated")
    matched = model.named("Matched").fit(scores.matched(caliper=0.05))
    parts = cs.table_one("age", cohort, by="treated"), main, matched
    n = cohort.frame["bmi"].count()
    assert f"included 600 patients, of whom {n} were in the main analysis" in told(*parts)
    methods = told(*parts, section="methods")
    assert "no further adjustments" in methods and "No value" not in methods
    flow = cs.Report("Title").add(*parts).results().blocks[1].content
    boxes = [text.get_text().partition("\n")[0] for text in flow.axes[0].texts]
    assert {"Main analysis", "Matched model"} <= set(boxes) and "Study cohort" not in boxes


def test_a_papers_table_of_checks_holds_no_code(cohort):
    checks = cs.logistic("death ~ age + bmi").fit(cohort).checks()
    assert "impute_multiple()" in " ".join(checks.table().notes)
    paper = str(cs.Report("Title").add(checks))
    assert "Concern" in paper and "()" not in paper


def test_dates_and_codes_of_yes_or_no_are_put_into_words(cohort):
    early, _ = cohort.derive(obesity="ifelse(bmi >= 30, 1, 0)").split("admitted >= '2020-12-01'")
    groups = cs.logistic("death ~ diabetes + age").fit(early).subgroups("diabetes", "obesity")
    assert "date of admission on or after 2020-12-01" in told(groups, section="methods")
    assert "in patients without obesity" in told(groups)


def test_a_comparison_does_not_repeat_a_models_own_evaluation(cohort, odds):
    fit = odds.named("LASSO")
    text = told(fit.evaluate(cohort), cs.compare({"LASSO": fit, "SOFA": "urea"}, cohort))
    assert text.count("LASSO model had an AUC") == text.count("SOFA had an AUC") == 1
