"""Each part of a file, asked for one recognisable patient."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import special

import covstats as cs
from covstats.saving.disclosure import disclosures

pytestmark = pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")
OUTLIER, NAME, NUMBER = 987.654, "Person 7", 9434760007


def simulated(n=240):
    random = np.random.default_rng(1)
    x, z = random.uniform(20, 80, n), random.normal(size=n)
    frame = pd.DataFrame(
        {
            "name": [f"Person {k}" for k in range(n)],
            "nhs": NUMBER - 7 + np.arange(n),
            "born": pd.Timestamp("1950-01-01") + pd.to_timedelta(np.arange(n) * 31, "D"),
            "x": x,
            "far": np.where(np.arange(n) == 7, OUTLIER, x),
            "z": z,
            "gappy": np.where(random.random(n) < 0.2, np.nan, z + random.normal(size=n)),
            "group": np.where(np.arange(n) == 7, "lone", random.choice(["a", "b"], n)),
            "arm": random.random(n) < 0.5,
            "y": z + random.normal(size=n),
            "days": random.exponential(100, n),
            "death": random.random(n) < 1 / (1 + np.exp(-z)),
        }
    )
    return frame.assign(dose=np.where(np.arange(n) == 7, 3.5, 0), ward=np.arange(n) % 4)


ROWS = simulated()
VISITS = ROWS[:100].loc[np.arange(400) // 4].reset_index(drop=True)


def refused(fit, path, reason):
    """Also once it has been through a file that keeps rows."""
    with pytest.raises(cs.FileError, match=f"{reason}.*keep_rows=True"):
        fit.save(path)
    assert not path.exists()
    with pytest.raises(cs.FileError, match=reason):
        cs.load(fit.save(path, keep_rows=True)).save(path)


def numbers_in(path):
    return np.array(re.findall(r"-?\d+\.?\d*(?:e[-+]\d+)?", model_text(path)), float)


def model_text(path):
    return json.dumps(json.loads(path.read_text())["model"])


def test_a_level_of_one_patient_would_give_their_row(path):
    fit = cs.linear("y ~ x + z + group").fit(ROWS)
    refused(fit, path, "levels of group single out")
    information = np.linalg.inv(cs.load(path).model.parameters.covariance)
    np.testing.assert_allclose(
        information[-1, 1:3] / information[-1, -1], ROWS.loc[7, ["x", "z"]].astype(float)
    )
    pooled = cs.Cohort(ROWS).pool("group", below=120)
    assert "lone" not in cs.linear("y ~ x + z + group").fit(pooled).save(path).read_text()


@pytest.mark.parametrize(
    "spec",
    [
        cs.logistic("death ~ relevel(group, 'lone')"),
        cs.logistic("death ~ I(far > 500)"),
        cs.logistic("death ~ dose"),
        cs.logistic("death ~ I(x > 78.5) * factor(ward)"),
        cs.logistic("death ~ group").balance("smote"),
        cs.logistic("death ~ I(group == 'a')").impute(),
        cs.logistic("death ~ group + gappy").impute_multiple(2, iterations=1),
        cs.cox("Surv(days, death) ~ x + strata(group)"),
        cs.lasso("death ~ x + group", penalty=0.01),
        cs.model("death ~ x + group", "naive_bayes"),
        cs.ensemble([cs.logistic("death ~ x"), cs.logistic("death ~ group")]),
    ],
    ids=lambda spec: spec.analysis.formula,
)
def test_so_would_any_part_that_rests_on_one_or_two(spec, path):
    refused(spec.fit(ROWS), path, "single out patients")


def test_recalibrating_does_not_hide_it(path):
    fit = cs.logistic("death ~ x + group").fit(ROWS).recalibrate(ROWS, "intercept")
    refused(fit, path, "single out patients")


def test_nor_may_an_outcome_be_one_or_two_patients(path):
    refused(cs.logistic("I(far > 500) ~ z").fit(ROWS), path, "Fewer than 3 patients have one")


def test_patients_are_counted_rather_than_rows(path):
    refused(cs.logistic("death ~ group").fit(cs.Cohort(VISITS, id="nhs")), path, "single out")
    table = ROWS.assign(n=20)
    assert cs.logistic("death ~ group", frequencies="n").fit(table).save(path)


@pytest.mark.parametrize("id", [None, "nhs"])
@pytest.mark.parametrize("spec", [cs.logistic("death ~ ."), cs.lasso("death ~ .", penalty=0.05)])
def test_a_column_of_names_with_four_rows_to_a_patient(spec, id, path):
    cohort = cs.Cohort(VISITS[["nhs", "name", "x", "death"]], id=id)
    refused(spec.fit(cohort), path, "levels of name single out")


def test_many_small_sites_are_saved_once_the_id_tells_them_from_patients(path):
    frame, spec = ROWS.assign(site=np.arange(240) // 8), cs.linear("y ~ factor(site)")
    refused(spec.fit(frame), path, "declare the cohort's id")
    assert cs.load(spec.fit(cs.Cohort(frame, id="nhs")).save(path)).save(path)


def test_a_frailty_keeps_neither_tiny_sites_nor_their_effects(path):
    fit = cs.cox("Surv(days, death) ~ z", frailty="group").fit(ROWS)
    assert "lone" not in fit.save(path).read_text()
    assert not cs.load(path).model.maximum.random.effects.size


TERMS = [
    "ns({}, 3)",
    "bs({}, df = 4)",
    "cut({0}, quantile({0}), include.lowest = TRUE)",
    "I({0} / max({0}))",
    "ns(-{}, 2)",
]


@pytest.mark.parametrize("term", TERMS)
def test_a_limit_that_is_an_outliers_value(term, path):
    refused(cs.linear(f"y ~ {term.format('far')}").fit(ROWS), path, "far from the others")
    fit = cs.linear(f"y ~ {term.format('x')}").fit(ROWS)
    assert cs.load(fit.save(path)).predict(ROWS).equals(fit.predict(ROWS))


def test_the_long_tail_of_a_skewed_column_is_no_outlier(path):
    rows = ROWS.assign(marker=np.exp(special.ndtri(np.linspace(0.002, 0.998, len(ROWS)))))
    spec = cs.linear("y ~ ns(marker, 3)")
    assert cs.load(spec.fit(rows).save(path)).predict(rows).equals(spec.fit(rows).predict(rows))
    rows.loc[7, "marker"] = OUTLIER
    refused(spec.fit(rows), path.with_name("other"), "far from the others")


def test_also_in_a_definition_or_with_several_rows_to_the_outlier(path):
    cohort = cs.Cohort(ROWS).derive(band="cut(far, 20)").exclude("far > 500")
    refused(cs.linear("y ~ band").fit(cohort), path, r"cut\(far, 20\) holds the value")
    path.unlink()
    refused(cs.linear("y ~ ns(far, 2)").fit(cs.Cohort(VISITS, id="nhs")), path, "far from")


@pytest.mark.parametrize(
    "spec",
    [
        cs.logistic("death ~ ns(far, 3, Boundary.knots = c(20, 80))"),
        cs.logistic("death ~ cut(far, c(-Inf, quantile(far, 1:3/4), Inf))"),
        cs.logistic("death ~ rcs(far, 4) + ntile(far, 3)"),
        cs.logistic("death ~ poly(far, 2)"),
        cs.logistic("death ~ far + z + gappy").impute(),
        cs.logistic("death ~ far + z + gappy").impute("forest"),
        cs.logistic("death ~ far").transform("box-cox", "centre", "scale"),
        cs.logistic("death ~ far").transform("yeo-johnson"),
        cs.lasso("death ~ far + z", folds=3),
    ],
    ids=lambda spec: spec.analysis.formula,
)
def test_no_extreme_is_in_any_other_knot_or_step(spec, path):
    fit = spec.fit(ROWS)
    assert cs.load(fit.save(path)).predict(ROWS).equals(fit.predict(ROWS))
    for extreme in (OUTLIER, ROWS["far"].min()):
        assert not np.isclose(numbers_in(path), extreme, rtol=1e-6).any()


def test_an_imputing_forest_holds_no_patients_value(path):
    visits = ROWS[:60].loc[np.arange(720) // 12].reset_index(drop=True)
    fit = cs.logistic("death ~ far + z + gappy").impute("forest").fit(cs.Cohort(visits, id="nhs"))
    forest = cs.load(fit.save(path)).model.learnt[0].filler.forests[0]
    leaves = forest.number[forest.right == np.arange(len(forest.right))]
    assert len(leaves) <= len(forest.roots) * 60 / 5
    assert (leaves == leaves.round()).all() and forest.number.max() < 80


def test_an_imputer_keeps_no_rare_count(path):
    frame = ROWS.assign(admissions=np.where(ROWS["far"] > 500, 4321, ROWS["ward"]))
    assert 4321 not in numbers_in(cs.logistic("death ~ admissions").impute().fit(frame).save(path))


def test_isotonic_steps_and_thresholds_are_no_patients_score(path):
    score = np.random.default_rng(1).random(200)
    event = (np.random.default_rng(2).random(200) < score / 2) | (score == score.max())
    spec = cs.logistic("death ~ z").calibrate("isotonic")
    curve = spec.analysis.plan.calibrate.learn(score, event, None)
    assert not np.isin(curve.scores, score).any()
    assert (curve.risk(score) >= curve.risks[-1] - 0.01).sum() >= 4
    for rule in ({"rule": "youden"}, {"sensitivity": 0.9}):
        fit = cs.logistic("death ~ z").threshold(**rule).fit(ROWS)
        assert not np.isclose(fit.predict(ROWS), cs.load(fit.save(path)).threshold, 1e-9, 0).any()


def test_imputations_do_not_differ_by_one_patients_row(path):
    frame = ROWS.assign(x=ROWS["x"].mask(ROWS.index == 7))
    fit = cs.linear("y ~ x + z + gappy").impute_multiple(3, iterations=1).fit(frame)

    def ratio(model):  # of x * z to x * 1, in what two imputations' sums of products differ by
        sums = [np.linalg.inv(one.parameters.covariance) for one in model.fits[:2]]
        first, second = (len(frame) * each / each[0, 0] for each in sums)
        return (first - second)[1, [2, 0]]

    assert np.divide(*ratio(fit.model)) == pytest.approx(ROWS["z"][7])
    loaded = cs.load(fit.save(path))
    assert abs(ratio(loaded.model)).max() < 1e-6
    pd.testing.assert_frame_equal(loaded.tidy(), fit.tidy(), rtol=1e-10)
    assert loaded.predict(ROWS).equals(fit.predict(ROWS))
    path.unlink()
    alone = cs.linear("y ~ x + z").impute_multiple(2, iterations=1).fit(frame)
    refused(alone, path, "Fewer than 5 rows were imputed")


PREPARED = {
    "name": lambda c: c.exclude(f'name == "{NAME}"', "Withdrew"),
    "unlabelled": lambda c: c.include(f'name != "{NAME}"'),
    "list": lambda c: c.exclude(f'name %in% c("{NAME}", "Person 8") | x > 79'),
    "search": lambda c: c.exclude(f'grepl("{NAME}", name)'),
    "letter case": lambda c: c.exclude(f'tolower(name) == "{NAME.lower()}"'),
    "record number": lambda c: c.exclude(f"nhs == {NUMBER}"),
    "birthday": lambda c: c.exclude('born == "1950-08-06"'),
    "correction": lambda c: c.derive(x=f'ifelse(name == "{NAME}", 50, x)'),
    "flag": lambda c: c.derive(out=f"nhs == {NUMBER}").exclude("out"),
    "recoded name": lambda c: c.recode(name={NAME: "gone"}).exclude("name == 'gone'"),
    "recoded number": lambda c: c.recode(nhs={NUMBER: None}).exclude("is.na(nhs)"),
    "split": lambda c: c.split(f'name == "{NAME}" | ward == 1')[0],
}


@pytest.mark.parametrize("step", PREPARED)
@pytest.mark.parametrize("rows, id", [(ROWS, None), (VISITS, None), (VISITS, "nhs")])
def test_names_and_record_numbers_reach_no_file_or_report(step, rows, id, path):
    if step == "birthday" and id is None and rows is VISITS:
        rows = rows.drop_duplicates("nhs")
    cohort = PREPARED[step](cs.Cohort(rows, id=id))
    fit = cs.logistic("death ~ x").fit(cohort)
    report = cs.Report("Study").add(cohort.flow(), fit).methods()
    text = f"{fit.save(path).read_text()} {report} {cohort.flow().tidy().to_csv()}".lower()
    assert not any(word in text for word in ("person 7", str(NUMBER), "1950-08"))


@pytest.mark.parametrize(
    "condition", ['startswith(name, "Person 7")', "between(nhs, 9434760007, 9434760009)"]
)
def test_nor_does_any_condition_on_the_id(condition, path):
    cohort = cs.Cohort(ROWS, id=re.findall("name|nhs", condition)[0]).exclude(condition)
    text = cs.logistic("death ~ x").fit(cohort).save(path).read_text()
    assert NAME not in text and str(NUMBER) not in text


def test_other_conditions_are_told_in_full():
    frame = ROWS.assign(site=[f"S{k // 8}" for k in range(240)])
    conditions = ['born >= "1951-01-01"', 'site != "S3"', "nhs > 0"]
    told = str(cs.Report("Study").add(cs.Cohort(frame).include(" & ".join(conditions)).flow()))
    assert "not shown" not in told and "1951" in told


def test_a_formula_or_weight_that_names_patients_is_refused(path):
    names = 'name %in% c("Person 7", "Person 8", "Person 9")'
    for spec in (cs.linear(f"y ~ I({names})"), cs.linear("y ~ x", weights=f"1 + ({names})")):
        path.unlink(missing_ok=True)
        refused(spec.fit(ROWS), path, "names patients")


def test_a_file_of_version_1_is_judged_by_its_levels(version1):
    model = cs.load(version1 / "cox.covstats").model
    assert model.discloses is None and not disclosures(model)
    fit = cs.lasso("death ~ name + x", penalty=0.05).fit(VISITS)
    assert "single out" in disclosures(fit.model.without_rows())[0]


def test_a_patients_many_rows_are_not_several_patients(path):
    rows = ROWS[:60].loc[np.arange(360) // 6].reset_index(drop=True)
    rows["gappy"] = np.resize(ROWS["gappy"], 360)
    rows["visits"] = np.where(rows["far"] > 500, 4321, rows["ward"]) * (rows.index % 6 > 0)
    rows = cs.Cohort(rows, id="name")
    pooled = cs.logistic("death ~ far + gappy").impute_multiple(2).fit(rows)
    assert not np.isclose([*numbers_in(pooled.save(path))], OUTLIER).any()
    assert 4321 not in numbers_in(cs.logistic("death ~ visits").impute().fit(rows).save(path))
    isotonic = cs.logistic("death ~ z").calibrate("isotonic").analysis.plan.calibrate
    patients = np.arange(360) // 6
    curve = isotonic.learn(patients / 60, patients == 59, None, patients)
    assert curve.risks.max() == pytest.approx(1 / 5)
