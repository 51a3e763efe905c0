"""Two ways of asking the same thing give the same answer, in every family and through every verb.

The families and verbs are those of test_contract.py, so a new one is tested here too.
"""

import functools
import inspect
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_contract import FAMILIES, NOT_OFFERED, RIGHT, TIME, VERBS, cohort

import covstats as cs

CURVES = {
    "kaplan-meier": (cs.kaplan_meier, "Surv(time, event)", "", "timed curves"),
    "incidence": (cs.competing_risks, "Surv(time, cause)", "", "timed curves"),
    "states": (cs.multistate, "Surv(time, cause)", "", "timed curves"),
}
# The mixed linear model has a slope in its formula, which these tests rewrite.
EVERY = {name: own for name, own in (FAMILIES | CURVES).items() if name != "mixed linear"}
FIT_VERBS = VERBS | {"counts": lambda fit, new, at: [fit.n, fit.events or 0]}
CURVE_VERBS = {
    "counts": FIT_VERBS["counts"],
    "tidy": lambda fit, new, at: fit,
    "at": lambda fit, new, at: fit.tidy([0, 1, TIME]),
}
FOLLOW_UP = {"follow_up": lambda fit, new, at: fit.follow_up()}
OWN_VERBS = {
    "kaplan-meier": {
        **FOLLOW_UP,
        "medians": lambda fit, new, at: fit.medians(),
        "restricted_mean": lambda fit, new, at: fit.restricted_mean(TIME),
        "logrank": lambda fit, new, at: fit.logrank(),
    },
    "incidence": {**FOLLOW_UP, "gray": lambda fit, new, at: fit.gray()},
    "states": {
        "counts": lambda fit, new, at: fit.transitions(),
        "expected_time": lambda fit, new, at: fit.expected_time(TIME),
        "cox": lambda fit, new, at: fit.cox("age"),
    },
}
BY_ROW = {"influence", "residuals"}  # they have a line for each row that was fitted
BY_NEW_ROW = {
    "incidence",
    "predict",
    "probabilities",
    "linear_predictor",
    "predict_interval",
    "survival",
}


def table(seed):
    """Kinds of patient, `w` of each."""
    return cohort(seed, n=144)


@functools.cache
def patients(seed):
    rows = table(seed).loc[lambda frame: frame.index.repeat(frame["w"])]
    return rows.reset_index(drop=True).assign(id=np.arange(len(rows)))


def specify(family, right=None, episodes=False, **options):
    call, left, more, traits = EVERY[family]
    right = right or ("arm + stage" if "curves" in traits else RIGHT)
    left = left.replace("Surv(", "Surv(start, ") if episodes else left
    return call(f"{left} ~ {right}{more}", **options)


def offers(family, option):
    call = EVERY[family][0]
    if option == "frequencies":
        return family == "ensemble" or option in inspect.signature(call).parameters
    return family not in NOT_OFFERED[{"weights": "weighted", "cluster": "clustered"}[option]]


def answers(family, spec, data, new, without=(), timed=True):
    """By verb, its numbers; or None where it is refused. Unless `timed`, scoring has no time."""
    at = {"time": TIME} if "timed" in EVERY[family][3] else {}
    verbs = FIT_VERBS | {"validate": lambda fit, new, at: spec.validate(data, folds=2, **at)}
    if family in CURVES:
        verbs = CURVE_VERBS | OWN_VERBS[family]
    found = {}
    with warnings.catch_warnings(action="ignore", category=cs.CovstatsWarning):
        fit = spec.fit(data)
        for verb in verbs.keys() - set(without):
            scored = verb in ("evaluate", "validate")
            try:
                found[verb] = numbers(verbs[verb](fit, new, at if timed or not scored else {}))
            except cs.CovstatsError:
                found[verb] = None
    return found


def numbers(answer):
    if isinstance(answer, str):
        return pd.DataFrame({"digits": [float(c) for c in answer if c.isdigit()]})
    if isinstance(answer, cs.render.Table):
        return numbers(" ".join(repr(answer).splitlines()[: len(answer.rows) + 3]))
    if not isinstance(answer, float | list | pd.Series | pd.DataFrame):
        answer = answer.tidy()
    return (
        pd.DataFrame([answer] if np.isscalar(answer) else answer)
        .select_dtypes("number")
        .astype(float)
    )


@functools.cache
def usual(family):
    return answers(family, specify(family), patients(1), patients(2), BY_ROW)


def assert_alike(found, expected):
    assert found["tidy"] is not None
    for verb, one in found.items():
        assert (one is None) == (expected[verb] is None), f"{verb} is refused only one way"
        if one is not None:
            assert_allclose(one, expected[verb], 1e-5, 1e-7, err_msg=verb)


def in_episodes(frame):
    """Follow-up cut at the same times for all, and for older patients at one more."""
    parts = []
    for time, age in zip(frame["time"], frame["age"], strict=True):
        cuts = [1, 2.5, 6, 0.9 * time if age > 60 else time]
        parts.append([0, *sorted(cut for cut in cuts if cut < time), time])
    rows = frame.loc[frame.index.repeat([len(edges) - 1 for edges in parts])]
    start, stop = (np.concatenate([e[part] for e in parts]) for part in (np.s_[:-1], np.s_[1:]))
    last = stop == rows["time"]
    rows = rows.assign(start=start, time=stop, event=rows["event"] & last)
    return cs.Cohort(rows.assign(cause=rows["cause"] * last).reset_index(drop=True), id="id")


@pytest.mark.parametrize(
    ("family", "weights"),
    [
        (name, weights)
        for name, (*_, traits) in EVERY.items()
        for weights in (None, "w")
        if "timed" in traits and (not weights or offers(name, "weights"))
    ],
)
def test_episodes_change_no_estimate_error_or_count(family, weights):
    spec = specify(family, episodes=True, weights=weights)
    cut = [in_episodes(patients(seed)) for seed in (1, 2)]
    if family == "fine-gray" or "own" in EVERY[family][3]:
        with pytest.raises(cs.CovstatsError, match=r"delayed entry|Write Surv"):
            spec.fit(cut[0])
        return
    whole = [cs.Cohort(patients(seed).assign(start=0), id="id") for seed in (1, 2)]
    without = {*BY_ROW, *BY_NEW_ROW, "equation"}  # which may be centred on any patient
    assert_alike(*(answers(family, spec, *data, without, timed=False) for data in (cut, whole)))


@pytest.mark.parametrize("family", EVERY)
def test_an_expression_equals_the_column_derived_from_it(family):
    design = {"weights": "1 / plogis(sin(set %/% 2))", "cluster": "set %/% 2"}
    design = {option: text for option, text in design.items() if offers(family, option)}
    terms, plain = {"square": "(age - 60)^2", "product": "arm * (age > 60)"}, "arm + stage + age"
    if family in CURVES:
        terms, plain = {"old": "age > median(age)"}, "arm"
    written = " + ".join([plain, *(f"I({term})" for term in terms.values())])
    named = specify(family, " + ".join([plain, *terms]), **{name: name for name in design})
    derived = cs.Cohort(patients(1)).derive(terms | design)
    by_column = {"explain", "equation", "crude", "inline", "subgroups"}
    if {"number", "opaque"} & {*EVERY[family][3].split()} or family in ("probit", "multinomial"):
        by_column.add("importance")  # without ratios, each column is shuffled alone
    assert_alike(
        answers(family, named, derived, patients(2), by_column),
        answers(family, specify(family, written, **design), patients(1), patients(2), by_column),
    )


@pytest.mark.parametrize("family", [name for name in EVERY if offers(name, "frequencies")])
def test_frequencies_equal_repeated_rows(family):
    spec = specify(family, frequencies="w")
    assert_alike(answers(family, spec, table(1), table(2), BY_ROW | BY_NEW_ROW), usual(family))


def copies(frame):
    return cs.Cohort(frame.loc[frame.index.repeat(4)].reset_index(drop=True), id="id")


@pytest.mark.parametrize("family", EVERY)
def test_copies_of_a_patient_narrow_no_interval(family):
    """Four copies would halve them. Robust errors differ from the usual ones by much less."""
    spec, data = specify(family), [copies(patients(seed)) for seed in (1, 2)]
    if "mixed" in EVERY[family][3]:
        with pytest.raises(cs.CovstatsError, match="several events or rows"):
            spec.fit(data[0])
        return
    once = {verb: one for verb, one in usual(family).items() if one is not None}
    if family in ("poisson", "negative binomial"):  # in small cells, robust errors differ more
        robust = specify(family, cluster="id").fit(patients(1))
        once["interaction"] = numbers(VERBS["interaction"](robust, None, {}))
    limited = {verb for verb, one in once.items() if "conf_low" in one} - BY_NEW_ROW
    found = answers(family, spec, *data, {*FIT_VERBS, *CURVE_VERBS} - limited)
    for verb in limited:
        widths = [one["conf_high"] - one["conf_low"] for one in (found[verb], once[verb])]
        assert not (widths[0] < 0.75 * widths[1]).any(), verb


@pytest.mark.parametrize("family", ["logistic", "stratified", *CURVES])
def test_a_domain_equals_the_survey_with_no_weight_outside_it(family):
    def declared(weights):
        return cs.Cohort(patients(1)).survey(weights=weights, strata="stage", psu="id %/% 7")

    ways = declared("w").include("age > 55"), declared("w * (age > 55)")
    new, spec = (
        patients(2),
        specify(family, None if family in CURVES else "arm + stage + age + marker"),
    )
    assert_alike(
        *(answers(family, spec, way, new, {*BY_ROW, "validate", "checks"}) for way in ways)
    )


def noise(count=120):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.normal(size=(count, 20))).add_prefix("x")
    return frame.assign(y=random.random(count) < 0.5, t=random.random(count), id=range(count))


RISK_MODELS = {
    "logistic": cs.logistic("y ~ . - t"),
    "cox": cs.cox("Surv(t, y) ~ ."),
    "lasso": cs.lasso("y ~ . - t", penalty="min", folds=3),
    "learner": cs.model("y ~ . - t", "knn"),
    "selected": cs.logistic("y ~ . - t").select("screen", p=None, top=8).calibrate(folds=2),
}


@pytest.mark.parametrize("model", RISK_MODELS)
def test_copies_of_a_patient_raise_no_validated_auc(model):
    found = RISK_MODELS[model].validate(copies(noise()), folds=3, metrics="c_index").tidy()
    assert found["estimate"][0] < 0.6


@pytest.mark.parametrize("clusters", ["one is missing", "beside a row's id", "a dropped id"])
def test_however_the_copies_are_declared(clusters):
    frame, option = copies(noise()).frame.drop(columns="t"), {"cluster": "id"}
    if clusters == "one is missing":
        data = frame.assign(id=frame["id"].mask(frame.index == 3))
    elif clusters == "beside a row's id":
        data = cs.Cohort(frame.assign(row=frame.index), id="row")
    else:
        data, option = cs.Cohort(frame, id="id").drop("id"), {}
    found = cs.logistic("y ~ .", **option).validate(data, folds=3, metrics="auc").tidy()
    assert found["estimate"][0] < 0.6 < 0.7 < found["apparent"][0]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path, frame = tmp_path_factory.mktemp("raw") / "raw.csv", patients(1)
    marker = frame["marker"].mask(frame.index % 9 == 0, 999)
    frame.assign(marker=marker, months=12 * frame["age"]).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("family", [name for name in EVERY if name in FAMILIES])
def test_the_raw_file_gives_the_prepared_cohorts_risks_or_is_refused(family, file, tmp_path):
    traits = FAMILIES[family][3]
    verb = "probabilities" if "categories" in traits else "predict"
    ask = VERBS["linear_predictor" if "matched" in traits else verb]
    at, raw = {"time": TIME} if "timed" in traits else {}, cs.read(file)

    def loaded(cohort):
        spec = specify(family, "arm + stage + band + centred + marker").impute()
        return cs.load(spec.fit(cohort).save(tmp_path / "model.covstats"))

    prepared = (
        cs.read(file, missing={"marker": 999})
        .recode(stage={"I": "Early", "II": "Early", "III": "Late"})
        .derive(centred="months / 12 - mean(months / 12)")
        .band("age", [55, 65], into="band")
    )
    fit = loaded(prepared)
    for rows in (raw.frame[:30], prepared.frame[:30]):
        assert_allclose(ask(fit, rows, at), ask(fit, prepared, at)[:30])
    halved = prepared.derive(marker="marker / 2")
    fit = loaded(halved)
    assert_allclose(ask(fit, halved.frame, at), ask(fit, halved, at))
    with pytest.raises(cs.DataError, match="prepared values of marker"):
        ask(fit, raw, at)


STEPS = {
    "impute": lambda spec: spec.impute(),
    "transform": lambda spec: spec.transform("yeo-johnson", "scale"),
    "impute_multiple": lambda spec: spec.impute_multiple(2, iterations=1),
}


@pytest.mark.parametrize("step", STEPS)
def test_frequencies_equal_repeated_rows_after_a_step(step):
    cells = cohort(1, gaps=True, n=144)
    fits = [
        STEPS[step](specify("logistic", frequencies=option)).fit(data)
        for option, data in (("w", cells), (None, cells.loc[cells.index.repeat(cells["w"])]))
    ]
    for verb in ("tidy", "standardise", "subgroups", "dose_response"):
        assert_allclose(*(numbers(VERBS[verb](fit, None, {})) for fit in fits), err_msg=verb)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("formula", "weights"),
    [
        ("I(score - marker) ~ arm + marker", None),
        ("score ~ arm + marker + offset(marker)", None),
        ("score ~ arm + marker", "exp(marker)"),
    ],
)
def test_a_step_changes_no_outcome_offset_or_weight_through_a_predictor(step, formula, weights):
    frame = cohort(1, gaps=True)
    spec = cs.linear(formula, weights=weights)
    found, expected = STEPS[step](spec).fit(frame), spec.fit(frame)
    assert found.n == expected.n < len(frame)
    assert_allclose(found.tidy()["estimate"].iloc[-1], expected.tidy()["estimate"].iloc[-1])


def test_frequencies_of_episodes_count_whole_patients():
    cells, rows = in_episodes(table(1).assign(id=range(144))), in_episodes(patients(1))
    found = specify("cox", episodes=True, frequencies="w").fit(cells)
    expected = specify("cox", episodes=True).fit(rows)
    assert found.n == expected.n == len(patients(1))
    for verb in ("tidy", "concordance"):
        assert_allclose(*(numbers(VERBS[verb](fit, None, {})) for fit in (found, expected)))


def test_the_id_of_a_table_is_no_predictor_in_its_validation():
    cells, spec = table(1)[["event", "age", "w"]], cs.logistic("event ~ .", frequencies="w")
    numbered = cs.Cohort(cells.assign(id=cells.index + 1000 * cells["event"]), id="id")
    assert_allclose(*(numbers(spec.validate(data, folds=2)) for data in (numbered, cells)))


@pytest.mark.parametrize(
    "model", [cs.logistic, cs.lasso, functools.partial(cs.model, learner="lda")]
)
def test_an_outcome_keeps_its_training_median_in_new_patients(model, tmp_path):
    train, new = patients(1), patients(2).query("time > 2")
    model("I(time > median(time)) ~ age + arm").fit(train).save(tmp_path / "model.json")
    fixed = model(f"I(time > {train['time'].median()}) ~ age + arm").fit(train)
    found = cs.load(tmp_path / "model.json").evaluate(new)
    assert_allclose(numbers(found), numbers(fixed.evaluate(new)), 1e-6)


def test_groupings_that_share_a_label_each_lose_their_own_gaps():
    frame = patients(1).assign(
        a=lambda d: (d.index % 9).where(d.index > 4), b=lambda d: d.index % 7
    )
    spec = cs.linear("time ~ age + (1 | a) + (1 | b)")
    with warnings.catch_warnings(action="ignore", category=cs.CovstatsWarning):
        assert spec.fit(cs.Cohort(frame).label(a="Ward", b="Ward")).n == len(frame) - 5
