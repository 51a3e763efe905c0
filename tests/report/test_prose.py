import re

import pandas as pd
import pytest

import covstats as cs
from covstats.cohort.expression_words import in_words
from covstats.render.document_content import Captioned, Paragraph
from covstats.report.references import known

ADJUSTED = "diabetes + age + sex + crp"


@pytest.fixture(scope="module")
def cohort():
    return cs.datasets.inpatients(n=600, seed=2).include("age >= 30")


@pytest.fixture(scope="module")
def hazard(cohort):
    return cox(ADJUSTED).fit(cohort)


def cox(terms, **options):
    return cs.cox(f"Surv(days, death) ~ {terms}", **{"exposure": "diabetes"} | options)


def text(document):
    return " ".join(block.text for block in document.blocks if isinstance(block, Paragraph))


def captions(report, part=None):
    blocks = report._document(part).blocks
    return [block.caption for block in blocks if isinstance(block, Captioned) and block.label]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("age >= 18", "age of 18 years or more"),
        ("!is.na(DIED)", "a recorded date of death"),
        ("age < 5 | (age > 90)", "age below 5 years or age above 90 years"),
        ("ward in ['A', 'B']", "ward recorded as “A” or “B”"),
        ("age > 5 & (ward == 'A' | ward == 'B')", ""),
        ("RESULT > 1", ""),
        ("ward == 1", ""),
        ("log(age) > 3", ""),
    ],
)
def test_common_expressions_are_told_in_words(expression, words):
    assert in_words(expression, {"age": "Age, years", "DIED": "Date of death"}) == words


def test_code_and_file_names_are_in_the_supplement_alone(tmp_path):
    frame = cs.datasets.inpatients(n=200).frame[["age", "urea", "death"]]
    frame.rename(columns={"urea": "UREA_1"}).to_csv(tmp_path / "ward7.csv", index=False)
    cohort = (
        cs.read(tmp_path / "ward7.csv", missing={"UREA_1": [0]})
        .exclude("log(age) < 3.2")
        .derive(high="UREA_1 > 7")
        .label(UREA_1="Urea, mmol/L", high="High urea", age="Age, years", death="Death")
    )
    report = cs.Report("Title").add(cs.logistic("death ~ high + age", exposure="high").fit(cohort))
    main, supplement = (str(report._document(part)) for part in ("main", "supplement"))
    for code in ("ward7.csv", "UREA_1", "log(age)"):
        assert code in supplement and code not in main
    told = text(report.methods())
    assert "The exclusion criterion was condition 1 in Table S1 (Figure 1)." in told
    assert "The exposure was high urea. High urea was defined as urea above 7 mmol/L." in told
    assert "Values coded as unknown were treated as missing." in told


def test_the_results_give_the_counts_and_estimates(cohort, hazard):
    report = cs.Report("Title").add(cs.table_one("age + sex + diabetes", cohort), hazard)
    told, rows = text(report.results()), cohort.frame.dropna(subset="crp")
    exposed = rows[rows["diabetes"].astype(bool)]
    deaths = exposed["death"].sum()
    assert f"From 600 records, we included {len(cohort)} patients, of whom {len(rows)} had " in told
    assert f"The median age was {cohort.frame['age'].median():.0f} years" in told
    assert f"During {rows['days'].sum():,.0f} person-days of follow-up, death occurred in " in told
    assert f"{deaths} ({deaths / len(exposed):.1%}) of the {len(exposed)} with diabetes" in told
    value, low, high = re.findall(r"\d\.\d\d", hazard.inline("diabetes"))
    assert re.search(rf"After adjustment, .*{value}.*{low} to {high}; Table 2 and Table S2\)", told)


def test_only_an_interval_that_excludes_the_null_is_an_association():
    def told(deaths):
        rows = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [80, 20, 100 - deaths, deaths]}
        fit = cs.logistic("y ~ x", exposure="x", frequencies="n").fit(pd.DataFrame(rows))
        return text(cs.Report("Title").add(fit).results())

    assert "was associated with higher odds of y (odds ratio 4.00, 95% CI 2.14 to 7.49;" in told(50)
    assert "was associated with lower odds" in told(5)
    assert "associated" not in told(25) and "with and without x, was 1.33" in told(25)


@pytest.mark.parametrize(
    ("terms", "exposure", "words"),
    [
        ("I(age / 10) + sex", "age", r"hazard ratio for death per 10 years of age was \d"),
        ("crp + sex", "crp", r"per 1 mg/L of C-reactive protein was \d"),
        ("log2(crp) + sex", "crp", r"per doubling of C-reactive protein was \d"),
        ("scale(crp) + sex", "crp", r"per SD of C-reactive protein was \d"),
        ("sex + age", "sex", r"with male sex, compared with female sex, was \d"),
        ("cut(age, [0, 50, 70, 120])", "age", r"\) with age >70 to 120 years, compared with"),
        ("rcs(age, 3) + sex", "age", r"\) at age [\d.]+ years and .*, compared with \d+ years"),
    ],
)
def test_each_kind_of_exposure_has_its_comparison(cohort, terms, exposure, words):
    report = cs.Report("Title").add(cox(terms, exposure=exposure).fit(cohort))
    assert re.search(words, text(report.results()))


def test_a_modified_exposure_is_told_at_each_level(cohort):
    report = cs.Report("Title").add(cox("diabetes * sex + age").fit(cohort))
    men = cox("diabetes * sex + age").fit(cohort.reference(sex="Male"))
    value, low, high = re.findall(r"\d\.\d\d", men.inline("diabetes"))
    expected = f"{value} (95% CI {low} to {high}) with diabetes in male patients"
    assert expected in text(report.results())


def test_a_case_control_study_gives_the_exposure_among_cases():
    rows = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [80, 20, 20, 30]}
    fit = cs.logistic("y ~ x", exposure="x", frequencies="n").fit(pd.DataFrame(rows))
    report = cs.Report("Title", design="case-control").add(fit)
    assert "30 (60.0%) of the 50 cases and 20 (20.0%) of the 100 controls" in text(report.results())
    assert "Cases were the patients with y, and controls" in text(report.methods())


def test_other_models_are_told_by_how_they_differ(cohort, hazard):
    others = {
        "Short": cox("diabetes + age").fit(cohort),
        "Long": cox(f"{ADJUSTED} + spo2").fit(cohort),
        "Imputed": cox(ADJUSTED).impute_multiple(2).fit(cohort),
    }
    report = cs.Report("Title").add(hazard, hazard.proportional_hazards(), cs.side_by_side(others))
    told = text(report.methods())
    assert told.count("Efron") == told.count("The outcome was") == 1
    assert "The main model adjusted for age, sex and C-reactive protein." in told
    assert "The “Short” model adjusted for age only." in told
    assert "The “Long” model also adjusted for " in told
    assert "In the imputed model, we created" in told

    clustered = cox(ADJUSTED, cluster="site").fit(cohort)
    told = text(cs.Report("Title").add(clustered, hazard.named("Plain")).methods())
    assert "The “Plain” model had no allowance for clusters." in told


def test_each_exclusion_is_told_of_its_own_analyses(cohort, hazard):
    men = cox("diabetes + age").named("Men").fit(cohort.exclude("sex == 'Female'", "Female sex"))
    told = text(cs.Report("Title").add(hazard, men).methods())
    assert "The inclusion criterion was age of 30 years or more (Figure 1)." in told
    assert "For the “Men” model, the exclusion criterion was female sex." in told

    train, test = cohort.split(0.4)
    fit = cs.logistic("death ~ age").fit(train)
    report = cs.Report("Title", "tripod").add(fit.evaluate(test.exclude("age > 85")))
    assert "In the test set, the exclusion criterion was age above 85" in text(report.methods())


def test_a_prediction_paper_names_each_model(cohort):
    train, test = cohort.split(0.4)
    small = cs.logistic("death ~ age").named("Age").fit(train)
    large = cs.logistic("death ~ age + sex").threshold(0.3).named("Both").fit(train)
    baseline = cs.table_one("age", cs.stack(Training=train, Test=test), by="cohort")
    report = cs.Report("Title", "tripod").add(baseline, small.evaluate(test), large.evaluate(test))
    methods, results = text(report.methods()), text(report.results())
    assert "We developed two models in the training set: “Age” and “Both”." in methods
    assert re.search(r"In the “Both” model, [^“]*“Female”[^“]*flagged from a [a-z ]+ 0.3", methods)
    assert "combined" not in methods
    auc = small.evaluate(test).tidy().set_index("metric")["estimate"]["auc"]
    assert f"the “Age” model had an AUC of {auc:.3f}" in results
    assert results.count("a sensitivity of") == 1  # only where a threshold was chosen
    assert len({caption.partition(". ")[2] for caption in captions(report)}) == len(
        captions(report)
    )
    figure = small.evaluate(test).plot()
    legends = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
    assert all("Model" not in x.get_text() for legend in legends for x in legend.get_texts())
    assert "(Age)" in figure.caption


def test_a_horizon_is_told(cohort, hazard):
    report = cs.Report("Title", "tripod").add(hazard.evaluate(cohort, time=14))
    assert "death by 14 days" in text(report.methods())
    assert "death by 14 days" in text(report.results())


def test_every_exhibit_is_shown_once_and_cited_in_order(cohort, hazard):
    curves = cs.kaplan_meier("Surv(days, death) ~ diabetes").fit(cohort)
    report = cs.Report("Title").add(hazard, hazard, hazard.table(), curves)
    report = report.add(hazard.subgroups("diabetes", "sex"), section="Supplement")
    labels = [caption.partition(". ")[0] for caption in captions(report)]
    cited = re.findall(r"(?:Table|Figure) S?\d+", text(report._document("main")))
    assert labels[:3] == ["Figure 1", "Table 1", "Figure 2"] and "Table 2" not in labels
    for kind in (r"Table \d", r"Figure \d", "Table S", "Figure S"):
        assert [x for x in dict.fromkeys(cited) if re.match(kind, x)] == [
            x for x in labels if re.match(kind, x)
        ]


def test_the_author_chooses_and_loses_nothing(hazard, tmp_path):
    report = cs.Report("Title", "strobe")
    chosen = report.add(hazard, section="supplement", show="figure", caption="Ours", text="See it.")
    assert "Figure S1. Ours" in captions(chosen, "supplement")
    assert "See it." in text(chosen.results()) and "adjustment" not in text(chosen.results())
    assert text(chosen.methods()) == text(report.add(hazard).methods())
    statuses = [list(own.checklist().tidy()["status"]) for own in (chosen, report.add(hazard))]
    assert statuses[0] == statuses[1]
    main, rest = (chosen.save(tmp_path / f"{x}.md", x).read_text() for x in ("main", "supplement"))
    assert "Ours" not in main and "References" in main
    assert "Ours" in rest and "STROBE checklist" in rest and "## Methods" not in rest
    with pytest.raises(cs.OptionError, match="Add it alone"):
        report.add(hazard, hazard, caption="Ours")
    with pytest.raises(cs.OptionError, match="has no figure"):
        report.add(hazard.concordance(), show="figure").results()


def test_methods_are_cited_once_by_number_and_as_bibtex(hazard, tmp_path):
    report = cs.Report("Title").add(hazard, hazard.proportional_hazards())
    told = text(report.methods())
    assert "Cox regression [1], with Efron's method [2]" in told
    assert re.findall(r"\[(\d)\]", told) == ["1", "2", "3"]
    assert "[1] Cox DR. Regression models and life-tables." in str(report)
    keys = re.findall(r"\[@(\w+)\]", report.to_quarto("Methods", bibtex=True))
    bibtex = report.save(tmp_path / "methods.bib").read_text()
    assert (
        keys == re.findall(r"@article\{(\w+),", bibtex) == ["cox1972", "efron1977", "grambsch1994"]
    )
    assert "[@" not in report.to_quarto("Methods") and "@fig-1" in report.to_quarto("Results")
    assert all(one.bibtex().count("{") == one.bibtex().count("}") for one in known().values())


def test_the_text_gives_no_small_count_away():
    def told(deaths):
        rows = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [81, 22, 43, deaths]}
        fit = cs.logistic("y ~ x", exposure="x", frequencies="n").fit(pd.DataFrame(rows))
        return text(cs.Report("Title", suppress_below=5).add(fit).results())

    assert "10 (20.0%) of the 50 with x and 20 (20.0%) of the 100 without x" in told(11)
    assert told(3) == "The study included 145 patients (Figure 1). " + (
        "Table 1 shows the odds ratios for y, by x."
    )


@pytest.mark.parametrize(
    "spec",
    [
        lambda: cs.risk_ratio("death ~ diabetes + age", exposure="diabetes", weights="age"),
        lambda: cs.linear("crp ~ diabetes + age", exposure="diabetes"),
        lambda: cs.poisson("death ~ diabetes + age + offset(log(stay))", exposure="diabetes"),
        lambda: cs.ordinal("cut(stay, [0, 5, 15, 999]) ~ diabetes + age", exposure="diabetes"),
        lambda: cs.parametric("Surv(stay, death) ~ diabetes + age", exposure="diabetes"),
        lambda: cs.fine_gray("Surv(stay, end) ~ diabetes + age", exposure="diabetes"),
        lambda: cs.conditional_logistic("case ~ diabetes + age + strata(set)", exposure="diabetes"),
    ],
)
def test_every_family_has_its_estimate_in_the_text(cohort, spec):
    rows = cohort.derive(
        stay="days + 1", end="ifelse(death, 1, 2 * (age < 50))", case="death", set="age %% 30"
    )
    fit = spec().fit(rows)
    told = text(cs.Report("Title").add(fit).results())
    value, low, high = re.findall(r"−?\d+\.\d\d", fit.inline("diabetes"))
    assert re.search(
        rf"After adjustment, .* {value}.*{low} to {high}; Table 1 and Table S2\)", told
    )


def test_development_stands_beside_validation(cohort):
    report = cs.Report("Title").add(*(side.flow() for side in cohort.split(0.3)))
    (figure,) = (x.content for x in report.results().blocks if isinstance(x, Captioned))
    places = {label.get_text(): label.get_position() for label in figure.axes[0].texts}
    assert places["Training"][1] == places["Test"][1] and places["Training"][0] < places["Test"][0]


def test_a_logarithm_reads_as_words_and_only_shown_measures_are_named(cohort):
    fit = cs.logistic("death ~ diabetes + log(crp)", exposure="diabetes").fit(cohort)
    report = cs.Report("Title").add(fit.standardise("diabetes"))
    assert "adjusted for log C-reactive protein." in text(report.methods())
    assert "dds ratio" not in text(report.methods())
    assert "Odds ratios were estimated" in text(report.add(fit).methods())


def test_the_results_give_sample_sizes():
    sizes = cs.sample_size(24, prevalence=0.174, r_squared=0.288), cs.sample_size_cohort(0.1, 2)
    told = text(cs.Report("Title").add(*sizes).results())
    assert "662 patients, with 116 events" in told and "398: 199 exposed patients and 199" in told


def test_repeated_rows_are_not_called_patients(cohort):
    frame = cohort.frame[["age", "diabetes", "death"]][:300]
    visits = cs.Cohort(frame.assign(person=[*range(100)] * 3)).identify("person")
    fit = cs.logistic("death ~ diabetes + age").fit(visits)
    exposed = cs.logistic("death ~ diabetes", exposure="diabetes").fit(visits)
    told = text(cs.Report("Title").add(fit, fit.evaluate(visits), exposed).results())
    assert told.count("300 observations of 100 patients") == 3
