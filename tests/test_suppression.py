"""Every kind of result keeps small groups to itself, in every format and figure.

One patient is a group alone, and has values that nobody else comes near. A verb or a kind of result
that no case here reaches fails `test_every_kind_of_result_has_a_case`.
"""

import contextlib
import inspect
import pkgutil
import re
import zipfile
import zlib
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.collections import Collection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text

import covstats as cs
from covstats.api.fluent import Fit, Specification
from covstats.core.equations import of_category
from covstats.core.model import Model
from covstats.families.glm import Linear
from covstats.render import Count, Events, Table
from covstats.render.document import _FORMATS
from covstats.render.figure import Figure
from covstats.report.findings import findings
from covstats.report.voice import Voice
from covstats.result import Result

pytestmark = pytest.mark.filterwarnings("ignore::covstats.CovstatsWarning")

HIDING, HIDING_ALL = cs.Style(suppress_below=5), cs.Style(suppress_below=1000)
ALONE, AGE, DAY, LEVEL = "Zed", 737.0, 888.0, 9990.0
THEIRS = re.compile(r"(?<![\d.])(737|888|9,?9\d\d)(?!\d)")  # differences from 9,990 too
N, GAPS = 163, 13
COUNTS = re.compile(rf"(?<![\d.])({N}|{N - 1}|{N - GAPS}|{GAPS})(?!\.?\d|%)")
LABEL, REASON = "Age of the 2021 cases", "Over 3 rows (n = 2)"


def patients():
    rng = np.random.default_rng(2)
    age, ward = rng.integers(30, 90, N).astype(float), rng.choice(["1 event", "2 events"], N)
    frame = pd.DataFrame({"id": [f"P{k}" for k in range(N)], "age": age, "ward": ward})
    frame["death"] = (rng.random(N) < (age - 10) / 110).astype(int)
    frame["status"] = np.where(frame["death"], rng.choice([1, 2], N), 0)
    frame["days"] = rng.integers(14, 60, N).astype(float)
    frame["level"] = rng.normal(age / 3 + 20, 3).round(1)
    frame["treated"] = rng.integers(0, 2, N)
    frame["crp"] = np.where(np.arange(N) >= N - GAPS, np.nan, rng.uniform(20, 50, N).round(1))
    frame["risk"] = ((age - 10) / 110).round(2)
    frame["site"], frame["w"] = rng.choice([*"ABC"], N), rng.uniform(1, 2, N)
    frame["grade"] = pd.cut(frame["level"], [0, 36, 43, 99], labels=["Low", "Fair", "Good"])
    theirs = {"age": AGE, "days": DAY, "level": LEVEL, "death": 1, "status": 1, "w": 9.0}
    frame.loc[0, [*theirs, "ward", "site"]] = *theirs.values(), ALONE, ALONE
    return frame


def cohort_of(frame):
    return cs.Cohort(frame, id="id").label(age=LABEL).exclude("risk < 0", REASON)


def daily():
    return cs.landmark(cs.cox(f"{SURV} ~ risk"), [0, 15], 20)


FRAME = patients()
COHORT = cohort_of(FRAME)
# The same patient in eight rows, and in a table of frequencies where everyone else counts twice.
REPEATED = cohort_of(pd.concat([FRAME, *[FRAME[:1]] * 7], ignore_index=True))
COUNTED = FRAME.drop(columns="id").assign(f=np.where(FRAME["ward"] == ALONE, 1, 2))
SURV, CAUSES = "Surv(days, death)", "Surv(days, status)"
MOVES = {"ICU": "ifelse(treated, 13 * risk, NA)", "Dead": "ifelse(death, days, NA)"}
SHARED = {
    "linear": lambda: cs.linear("level ~ ward + treated").fit(COHORT),
    "logistic": lambda: cs.logistic("death ~ ward + risk + treated", firth=True).fit(COHORT),
    "plain": lambda: cs.logistic("death ~ risk").fit(COHORT),
    "aged": lambda: cs.linear("level ~ age + treated").fit(COHORT),
    "cox": lambda: cs.cox(f"{SURV} ~ ward + treated", firth=True).fit(COHORT),
    "strata": lambda: cs.cox(f"{SURV} ~ treated + strata(ward)").fit(COHORT),
    "frailty": lambda: cs.cox(f"{SURV} ~ treated", frailty="site").fit(COHORT),
    "lasso": lambda: cs.lasso("level ~ ward + risk", penalty="min", folds=3).fit(COHORT),
    "pooled": lambda: cs.linear("level ~ ward + crp").impute_multiple(2, iterations=1).fit(COHORT),
    "learner": lambda: (
        cs.model("death ~ ward + crp", "bayes_logistic").impute().tune(2, folds=2).fit(COHORT)
    ),
    "curves": lambda: cs.kaplan_meier(f"{SURV} ~ ward", weights="w").fit(COHORT),
    "causes": lambda: cs.competing_risks(f"{CAUSES} ~ ward").fit(COHORT),
    "states": lambda: cs.multistate("~ ward", events=MOVES, end="days").fit(COHORT),
    "judged": lambda: get("plain").evaluate(COHORT, by="ward", threshold=0.5),
    "judged_wards": lambda: get("judged").subgroups("ward"),
    "folds": lambda: cs.logistic("death ~ risk + crp").select("aic").validate(COHORT, folds=2),
    "sites": lambda: cs.logistic("death ~ risk").validate(COHORT, site="site"),
    "contest": lambda: cs.compare({"A": cs.logistic("death ~ risk")}, COHORT, folds=2),
    "scores": lambda: cs.propensity("treated ~ risk + crp").fit(COHORT),
    "balance": lambda: cs.covariate_balance(get("scores").weighted("ATT"), "~ ward + risk"),
    "shap": lambda: get("aged").explain(by="ward"),
}
CASES = SHARED | {
    "exposure": lambda: cs.cox(f"{SURV} ~ ward + risk", exposure="ward", firth=True).fit(COHORT),
    "separated": lambda: cs.logistic("death ~ ward + crp").fit(COHORT),
    "interaction": lambda: cs.linear("level ~ ward * risk").fit(COHORT),
    "yes_no": lambda: cs.linear(f"level ~ I(ward == '{ALONE}')").fit(COHORT),
    "one_dose": lambda: cs.linear(f"level ~ I(ifelse(ward == '{ALONE}', 3, 2))").fit(COHORT),
    "reference": lambda: cs.linear("level ~ ward").fit(COHORT.reference(ward=ALONE)),
    "no_intercept": lambda: cs.linear("level ~ 0 + ward").fit(COHORT),
    "repeated": lambda: cs.linear("level ~ ward").fit(REPEATED),
    "frequencies": lambda: cs.linear("level ~ ward", frequencies="f").fit(COUNTED),
    "weights": lambda: cs.linear("level ~ ward", weights="w").fit(COHORT),
    "poisson": lambda: cs.poisson("death ~ ward + offset(log(days))", exposure="ward").fit(COHORT),
    "negative_binomial": lambda: cs.negative_binomial("death ~ ward").fit(COHORT),
    "regression": lambda: cs.regression("level ~ ward", Linear()).fit(COHORT),
    "risk_ratio": lambda: cs.risk_ratio("death ~ ward").fit(COHORT),
    "ordinal": lambda: cs.ordinal("grade ~ ward").fit(COHORT),
    "multinomial": lambda: cs.multinomial("grade ~ ward").fit(COHORT),
    "gee": lambda: cs.linear("level ~ ward", correlation="exchangeable").fit(REPEATED),
    "category": lambda: Fit(of_category(get("multinomial").model, "Good")),
    "matched": lambda: cs.conditional_logistic("death ~ ward + strata(treated)").fit(COHORT),
    "fine_gray": lambda: cs.fine_gray(f"{CAUSES} ~ ward", 1).fit(COHORT),
    "cause_specific": lambda: cs.cause_specific(f"{CAUSES} ~ ward + treated").fit(COHORT),
    "for_cause": lambda: get("cause_specific").for_cause(2),
    "incidence": lambda: get("cause_specific").incidence(FRAME[:2]),
    "adjusted_incidence": lambda: get("cause_specific").adjusted_incidence("treated"),
    "parametric": lambda: cs.parametric(f"{SURV} ~ ward").fit(COHORT),
    "ensemble": lambda: cs.ensemble([cs.logistic("death ~ risk")] * 2).fit(COHORT),
    "recalibrated": lambda: get("plain").recalibrate(COHORT),
    "loaded": lambda: cs.load(
        get("linear").save(FOLDER["models"] / "linear.covstats", keep_rows=True)
    ),
    "loaded_gaps": lambda: cs.load(
        get("pooled").save(FOLDER["models"] / "pooled.covstats", keep_rows=True)
    ),
    "side_by_side": lambda: cs.side_by_side([get("linear"), get("pooled")]),
    "likelihood_ratio": lambda: cs.likelihood_ratio(
        cs.linear("level ~ treated").fit(COHORT), get("linear")
    ),
    "term_tests": lambda: get("linear").term_tests(),
    "standardise": lambda: get("linear").standardise("ward"),
    "standardise_risk": lambda: get("logistic").standardise("ward"),
    "standardise_repeated": lambda: get("repeated").standardise("ward"),
    "e_value_standardised": lambda: get("standardise_risk").e_value(),
    "e_value_doubly_robust": lambda: get("doubly_robust").e_value(),
    "e_value": lambda: get("linear").e_value("ward"),
    "attributable_fraction": lambda: get("logistic").attributable_fraction("ward"),
    "joint_effects": lambda: (
        cs.logistic("death ~ I(age > 86) + treated", firth=True)
        .fit(COHORT)
        .interaction("age", "treated")
    ),
    "contrast": lambda: get("linear").contrast({"ward": ALONE}, {"ward": "1 event"}),
    "contrast_weights": lambda: get("linear").contrast({f"ward{ALONE}": 1}),
    "trend": lambda: get("linear").trend("ward", ["1 event", "2 events", ALONE]),
    "dose_response": lambda: get("aged").dose_response("age"),
    "subgroups": lambda: get("linear").subgroups("ward", "treated"),
    "survival": lambda: get("strata").survival(FRAME[:2]),
    "adjusted_survival": lambda: get("cox").adjusted_survival("ward"),
    "adjusted_survival_others": lambda: get("cox").adjusted_survival("treated"),
    "concordance": lambda: get("cox").concordance(),
    "proportional_hazards": lambda: get("frailty").proportional_hazards(),
    "frailties": lambda: get("frailty").sites(),
    "variances": lambda: get("frailty").variances(),
    "funnel": lambda: get("frailty").funnel(),
    "checks": lambda: get("separated").checks(),
    "vif": lambda: get("linear").vif(),
    "influence": lambda: get("aged").influence(),
    "residuals": lambda: get("aged").residuals("age"),
    "imputation": lambda: get("pooled").imputation(),
    "tuning": lambda: get("learner").tuning,
    "path": lambda: get("lasso").path(),
    "path_alone": lambda: cs.lasso("level ~ ward + risk").path(COHORT),
    "cross_validation": lambda: get("lasso").cross_validation(),
    "equation": lambda: get("linear").equation(),
    "equation_strata": lambda: get("strata").equation(30),
    "points": lambda: get("plain").points(),
    "points_cox": lambda: cs.cox(f"{SURV} ~ age + treated").fit(COHORT).points(times=30),
    "by_total": lambda: get("points_cox").by_total(),
    "against_full": lambda: get("points").against_full(),
    "nomogram": lambda: get("linear").nomogram(),
    "importance": lambda: get("logistic").importance(),
    "importance_alone": lambda: cs.logistic("death ~ age").fit(COHORT).importance(FRAME[:3]),
    "importances": lambda: cs.importance({"A": get("logistic"), "B": get("plain")}),
    "permutation": lambda: get("linear").importance(method="permutation", rows=200),
    "judged_means": lambda: get("linear").evaluate(COHORT, by="ward"),
    "judged_repeated": lambda: get("linear").evaluate(REPEATED, by="ward"),
    "judged_columns": lambda: cs.evaluate("death ~ risk + crp", COHORT, by="ward").differences(),
    "roc": lambda: get("judged").roc(beside="age"),
    "roc_wards": lambda: get("judged_wards").roc(),
    "precision_recall": lambda: get("judged_wards").precision_recall(),
    "calibration": lambda: get("judged_wards").calibration(2),
    "decision_curve": lambda: get("judged_wards").decision_curve(),
    "confusion": lambda: get("judged").confusion(),
    "risk_groups": lambda: get("plain").risk_groups(COHORT, SURV, threshold=0.5),
    "risk_groups_alone": lambda: cs.risk_groups(f"{SURV} ~ I(age / 800)", COHORT, threshold=0.5),
    "bootstrap": lambda: cs.logistic("death ~ risk").validate(COHORT, bootstrap=20),
    "corrected_curve": lambda: get("bootstrap").calibration(),
    "observed_groups": lambda: get("plain").risk_groups(COHORT, threshold=0.5),
    "thresholds": lambda: get("plain").evaluate(COHORT, threshold=[0.3, 0.5], by="ward"),
    "shrunk": lambda: get("plain").shrink(0.9),
    "published": lambda: cs.published("death", {"1": -1.5, "risk": 2.5}),
    "against_score": lambda: cs.compare({"New": get("plain"), "Old": "level"}, COHORT),
    "stacked_lasso": lambda: (
        cs.lasso("death ~ risk + ward", penalty=0.01).impute_multiple(2).fit(COHORT)
    ),
    "judged_horizons": lambda: cs.evaluate(
        f"{CAUSES} ~ risk", COHORT, time=[25, 40], cause=1, by="ward"
    ),
    "horizons": lambda: cs.cox(f"{SURV} ~ risk").validate(COHORT, folds=2, time=[25, 40]),
    "one_horizon": lambda: get("horizons").at(25),
    "held_out_horizons": lambda: get("horizons").held_out(),
    "landmark": lambda: daily().fit(COHORT),
    "by_landmark": lambda: get("landmark").evaluate(COHORT, by="ward"),
    "landmark_folds": lambda: daily().validate(COHORT, folds=2),
    "course": lambda: get("landmark").patient("P0", COHORT),
    "held_out": lambda: get("folds").held_out(),
    "held_out_contest": lambda: get("contest").held_out(),
    "selection": lambda: get("folds").selection(),
    "stability": lambda: get("folds").stability(),
    "by_site": lambda: get("sites").sites(),
    "trimmed": lambda: get("scores").trimmed(0.4),
    "balance_matched": lambda: cs.covariate_balance(get("scores").matched(0.01)),
    "doubly_robust": lambda: get("scores").doubly_robust(f"{SURV} ~ risk", time=30),
    "weighted_by_score": lambda: cs.linear("level ~ ward").fit(get("scores").weighted()),
    "medians": lambda: get("curves").medians(),
    "logrank": lambda: get("curves").logrank(),
    "pairwise": lambda: get("curves").pairwise(weighting="gehan"),
    "logrank_trend": lambda: get("curves").trend(["1 event", "2 events", ALONE], weighting="peto"),
    "restricted_mean": lambda: get("curves").restricted_mean(40),
    "follow_up": lambda: get("curves").follow_up(),
    "curves_repeated": lambda: cs.kaplan_meier(f"{SURV} ~ ward").fit(REPEATED),
    "gray": lambda: get("causes").gray(),
    "transitions": lambda: get("states").transitions(),
    "expected_time": lambda: get("states").expected_time(40),
    "transition_models": lambda: get("states").cox("ward + crp"),
    "predicted_states": lambda: get("states").cox("crp").predict(FRAME[:2], [30, 50]),
    "by_period": lambda: get("cox").by_period("ward"),
    "over_time": lambda: get("strata").over_time("treated"),
    "table_one": lambda: cs.table_one("age + days + crp + site", COHORT, by="ward"),
    "table_one_means": lambda: cs.table_one("level", REPEATED, by="ward", mean=True),
    "table_one_nested": lambda: cs.table_one("age", COHORT, by=["treated", "ward"], ranges=True),
    "table_one_strata": lambda: cs.table_one(
        "age + level + site", COHORT, ["ward", "treated"], mean="level", ranges=True, percent="row"
    ),
    "distributions": lambda: cs.distributions("ward ~ age + level", COHORT),
    "distributions_all": lambda: cs.distributions("treated ~ age", COHORT),
    "boxes": lambda: cs.distributions("treated ~ age", COHORT, kind="box"),
    "screen": lambda: cs.screen("death ~ ward + age", COHORT),
    "correlations": lambda: cs.correlations("level + ward + crp", COHORT, method="pearson"),
    "partial_correlations": lambda: cs.partial_correlations(
        f"level + crp + I(ward == '{ALONE}')", COHORT, "risk"
    ),
    "pair_plot": lambda: cs.pair_plot("level + age", COHORT),
    "post_hoc": lambda: cs.post_hoc("level ~ ward", COHORT, method="tukey"),
    "post_hoc_ranks": lambda: cs.post_hoc("level ~ ward", COHORT, method="wilcoxon"),
    "post_hoc_shares": lambda: cs.post_hoc("death ~ ward", COHORT),
    "icc": lambda: cs.icc("level + age", COHORT),
    "kappa": lambda: cs.kappa("death + treated", COHORT),
    "bland_altman": lambda: cs.bland_altman("level + age", COHORT),
    "missingness": lambda: cs.missingness("crp + age", COHORT, by="ward"),
    "overlap": lambda: cs.overlap("death + treated + I(age > 90) + I(age > 60)", COHORT),
    "two_by_two": lambda: cs.two_by_two(f"death ~ I(ward == '{ALONE}')", COHORT),
    "standardised_rates": lambda: cs.standardised_rates(
        f"{SURV} ~ treated + ward", REPEATED, pd.DataFrame({"death": [0, 1], "population": 1})
    ),
    "smr": lambda: cs.smr(
        f"{SURV} ~ ward", COHORT, pd.DataFrame({"treated": [0, 1], "rate": 0.01})
    ),
    "prevalence": lambda: cs.prevalence("death ~ ward", REPEATED),
    "means": lambda: cs.means("level ~ ward", COHORT.survey(weights="w", strata="treated")),
    "survey": lambda: cs.linear("level ~ ward").fit(COHORT.survey(weights="w", psu="id")),
    "rates": lambda: cs.rates(f"{SURV} ~ ward", REPEATED),
    "dictionary": lambda: cs.dictionary(".", COHORT),
    "flow": lambda: COHORT.exclude("age > 90").flow(),
    "sample_size": lambda: cs.sample_size(24, prevalence=0.2, r_squared=0.3),
    "cohort_size": lambda: cs.sample_size_cohort(0.2, 3),
    "case_control_size": lambda: cs.sample_size_case_control(0.2, 5),
    "checklist": lambda: cs.Report("A", "strobe").add(get("plain").table()).checklist(),
}
if find_spec("lifelines"):
    BETWEEN = 'Surv(days - 1, ifelse(death, days, NA), type = "interval2")'
    CASES |= {
        "lifelines spline": lambda: cs.royston_parmar(f"{SURV} ~ ward").fit(COHORT),
        "lifelines equation": lambda: get("lifelines spline").equation(30),
        "lifelines interval": lambda: cs.parametric(f"{BETWEEN} ~ ward").fit(COHORT),
    }
FURTHER = {
    "linear": [lambda fit: fit.forest(crude=True)],
    "curves": [
        lambda curves: curves.table(times=[15, 40, 100]),
        lambda curves: curves.plot(HIDING, incidence=True, beneath=["events", "censored"]),
        lambda curves: curves.plot(incidence=True, beneath=["events", "censored"]),
    ],
    "states": [lambda states: states.plot("Dead"), lambda states: states.table([15, 100])],
    "judged": [lambda found: found.forest("sensitivity")],
    "shap": [lambda x: x.bars(), lambda x: x.dependence("age"), lambda x: x.patient(0)],
}
NO_PATIENTS = {
    "published",
    "sample_size",
    "cohort_size",
    "case_control_size",
    "tuning",
    "checklist",
}  # their numbers are plans and settings
FOLDER, OLD_FILES = {}, Path(__file__).parent / "data" / "models" / "version1"


@pytest.fixture(autouse=True, scope="module")
def _folder(tmp_path_factory):
    FOLDER["models"] = tmp_path_factory.mktemp("models")


@cache
def get(name):
    return CASES[name]()


@cache
def contents(name):
    """All that the result shows by itself or in a report."""
    result = get(name)
    found = [result.table(), *(exhibit.content for exhibit in result.exhibits())]
    if not any(isinstance(content, Figure) for content in found):
        with contextlib.suppress(cs.OptionError):  # it has no figure
            found.append(result.plot())
    found += [call(result) for call in FURTHER.get(name, [])]
    return found


def words(content):
    if isinstance(content, Table):
        return str(content)
    drawn = (text.get_text() for text in content.findobj(Text))
    return "\n".join([content.caption, *content.notes, *drawn])


def drawn(figure):
    """The coordinates of every mark, and the limits of the axes."""
    found = [np.zeros(0)]
    for axes in figure.axes:
        found.append([*axes.get_xlim(), *axes.get_ylim()])
        for artist in axes.get_children():
            if isinstance(artist, Line2D):
                found.append(artist.get_xydata())
            elif isinstance(artist, Collection):
                found += [artist.get_offsets(), *(path.vertices for path in artist.get_paths())]
            elif isinstance(artist, Patch):
                found.append(artist.get_patch_transform().transform(artist.get_path().vertices))
    return np.concatenate([np.ravel(np.asarray(part, float)) for part in found])


def statistics(cells):
    return [cell for cell in cells if not isinstance(cell, str | Count | Events)]


@pytest.mark.parametrize("name", CASES)
def test_nothing_shows_the_patient_who_is_alone(name):
    said = findings(get(name), Voice(HIDING, "cohort", (), ()))
    assert not THEIRS.search(said)
    for content in contents(name):
        shown = content.styled(HIDING)
        assert not THEIRS.search(words(shown))
        if isinstance(shown, Figure):
            assert not np.isclose(drawn(shown)[:, None], [AGE, DAY, LEVEL], rtol=0.025).any()
            continue
        table, heading = shown.shown(), ""
        theirs = [ALONE in f"{column.header} {column.group}" for column in table.columns]
        for row in table.rows:
            heading = heading if row.indent else row.cells[0]
            is_theirs = ALONE in f"{heading} {row.cells[0]}"
            cells = [x for x, own in zip(row.cells, theirs, strict=True) if own or is_theirs]
            if name != "vif":  # which is of the design, not of anyone's outcome
                assert not statistics(cells), row


@pytest.mark.parametrize("name", [name for name in CASES if name not in NO_PATIENTS])
def test_every_number_says_how_many_patients_it_rests_on(name):
    """With everyone hidden, whatever is left has not said so."""
    sentences = [HIDING_ALL.prose(method.text) for method in get(name).record().methods]
    said = findings(get(name), Voice(HIDING_ALL, "cohort", (), ()))
    assert not re.search(r"\d\.\d|\d%", said)
    assert not COUNTS.search(" ".join([*sentences, said]))
    for content in contents(name):
        shown = content.styled(HIDING_ALL)
        assert not COUNTS.search(words(shown))
        if isinstance(shown, Table):
            assert not [row for row in shown.shown().rows if statistics(row.cells)]
        elif not HIDING_ALL.hides(content.fewest):
            assert content.redraw, "A figure states its fewest, or is drawn again in each style."
            assert not re.search(r"\d\.\d+ \(|P [=<]", words(shown))


def subclasses(kind):
    return {kind}.union(*map(subclasses, kind.__subclasses__()))


def test_every_kind_of_result_has_a_case():
    for module in pkgutil.walk_packages(cs.__path__, "covstats."):
        if module.name != "covstats.__main__":
            import_module(module.name)
    kinds = {kind for kind in subclasses(Result) if kind.__module__.startswith("covstats.")}
    results = [get(name) for name in CASES]
    results += [result.model for result in results if isinstance(result, Fit)]
    assert not [kind for kind in kinds if not any(isinstance(x, kind) for x in results)]

    shown = {kind.__name__ for kind in (*kinds, Specification, Table, Figure)}
    shown |= {"KaplanMeier", "CompetingRisks", "MultiState"}
    verbs = [getattr(cs, name) for name in cs.__all__]
    for owner in (
        Specification,
        cs.Cohort,
        *(kind for kind in kinds if not issubclass(kind, Model)),
    ):
        # A specification's steps give another specification.
        verbs += [x for x in vars(owner).values() if "Specification" not in gives(x)]
    names = {verb.__name__ for verb in verbs if gives(verb) & shown and verb.__name__[0] != "_"}
    called = set(re.findall(r"\.(\w+)\(", Path(__file__).read_text(encoding="utf-8")))
    assert len(names) > 60
    assert sorted(names - called) == ["drawn", "named"]  # a part of `plot`, and a step


def gives(verb):
    """The names in the type that a function returns."""
    if not inspect.isfunction(verb):
        return set()
    return set(re.findall(r"\w+", str(verb.__annotations__.get("return", ""))))


def text_of(path):
    content = path.read_bytes()
    if path.suffix == ".xlsx":
        sheets = openpyxl.load_workbook(path, read_only=True)
        return " ".join(str(cell) for sheet in sheets for row in sheet.values for cell in row)
    if path.suffix == ".docx":
        with zipfile.ZipFile(path) as parts:
            content = parts.read("word/document.xml")
    if path.suffix == ".pdf":  # its strings are in packed streams, at two bytes a letter
        streams = re.findall(rb"stream\n(x.*?)endstream", content, re.DOTALL)
        shown = re.findall(rb"\[ (.*?) \]\s+TJ", b"".join(map(zlib.decompress, streams)), re.DOTALL)
        content = b" ".join(re.sub(rb"\)\s\S+\s\(", b"", x).replace(b"\0", b"") for x in shown)
    return re.sub(r"(?s)<style.*?</style>|<[a-zA-Z/?][^>]*>", " ", content.decode(errors="replace"))


@pytest.mark.parametrize("suffix", _FORMATS)
def test_no_format_shows_the_patient(suffix, tmp_path):
    """Word is slow to write, so there a few tables stand for all."""
    every = suffix != ".docx"
    names = CASES if every else ["table_one", "exposure", "dictionary", "standardise", "rates"]
    tables = [get(name).table() for name in names]
    report = cs.Report("Study", suppress_below=5).add(*tables, get("table_one"))
    text = text_of(report.save(tmp_path / f"hidden{suffix}"))
    assert "Withheld" in text
    assert not THEIRS.search(text)
    assert THEIRS.search(text_of(get("table_one").table().save(tmp_path / f"open{suffix}")))


@pytest.mark.parametrize("suffix", [".svg", ".pdf"])
def test_no_figure_file_shows_the_patient(suffix, tmp_path):
    figure = get("standardise").plot()
    assert THEIRS.search(text_of(figure.save(tmp_path / f"open{suffix}")))
    text = text_of(figure.styled(HIDING).save(tmp_path / f"hidden{suffix}"))
    assert "Withheld" in text
    assert not THEIRS.search(text)


@pytest.mark.parametrize("guideline", ["strobe", "tripod+ai"])
def test_the_words_of_a_report_hold_no_exact_count(guideline):
    names = "pooled exposure separated curves judged_repeated folds table_one rates two_by_two"
    results = [get(name) for name in [*names.split(), "standardise", "learner"]]
    report = cs.Report("Study", guideline, suppress_below=5).add(*results)
    prose = str(report.methods())
    if guideline == "strobe":
        prose = str(report).split("Checklists")[0]
    else:
        prose += str(report.minimar())
    assert not THEIRS.search(prose)
    assert not re.search(rf"(?<![\d.])({N}|{N - 1})(?!\.?\d|%)|{GAPS} rows|n = {GAPS}", prose)


def test_an_estimate_in_running_text_is_withheld():
    fit = get("linear")
    assert fit.inline(f"ward{ALONE}", HIDING) == "MD withheld"
    assert fit.inline("ward2 events", HIDING) == fit.inline("ward2 events")


def test_large_groups_keep_their_statistics_and_users_their_words():
    for name, label in [("linear", "2 events"), ("standardise", "1 event"), ("medians", "2 ev")]:
        table = get(name).table()
        rows = [
            next(line[-2:] for line in own.texts() if label in line[0])
            for own in (table, table.styled(HIDING))
        ]
        assert rows[0][-1] == rows[1][-1] != "Withheld"
    text = str(
        cs.Report("12 patients", suppress_below=5).add(get("table_one"), get("flow").table())
    )
    for own in ("12 patients", "1 event (n = 75)", "2 events (n = 85)", LABEL, REASON):
        assert own in text
    assert REASON in words(get("flow").plot().styled(HIDING))


def test_a_mean_or_a_rate_does_not_follow_from_the_total():
    assert get("table_one_means").table().styled(HIDING).texts()[0].count("Withheld") == 2
    rates = [line[4] for line in get("rates").table().styled(HIDING).texts()[2:]]
    assert rates.count("Withheld") == 2


@pytest.mark.parametrize(
    "name", ["conditional", "cox", "logistic", "pooled", "recalibrated", "steps"]
)
def test_old_model_files_hold_their_counts_as_counts(name):
    fit = cs.load(OLD_FILES / f"{name}.covstats")
    text = " ".join([*(HIDING_ALL.prose(m.text) for m in fit.record().methods)])
    text += " ".join(fit.table().styled(HIDING_ALL).shown().notes)
    assert not re.search(r"n = \d|(?<![<\d])\d+ (rows|values|sets|clusters)", text)
