"""Multi-state models, against survival and mstate."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import covstats as cs
from covstats.engine import product_integral

TIMES = [3, 7, 20]
EVENTS = {"ICU": "icu_day", "Dead": "death_day", "Home": "home_day"}
COLUMNS = ["days", *EVENTS.values()]
NUMBERS = {"p": "probability", "se": "std_error", "low": "conf_low", "high": "conf_high"}


@pytest.fixture(scope="module")
def r(from_r):
    return from_r("states")


@pytest.fixture(scope="module")
def frame(r):
    return pd.DataFrame(r["data"]).astype(dict.fromkeys(COLUMNS, float))


@pytest.fixture(scope="module")
def walks(r):
    return pd.DataFrame(r["walks"]).sample(frac=1, random_state=1)


def stay(formula="~ 1", **options):
    usual = {"events": EVENTS, "end": "days", "absorbing": ["Dead", "Home"], "initial": "Ward"}
    return cs.multistate(formula, **usual | options)


def walk(rows, formula="1"):
    options = {"censored": "None", "starts_in": "from", "absorbing": "Dead"}
    spec = cs.multistate(f"Surv(start, stop, state) ~ {formula}", **options)
    return spec.fit(cs.Cohort(rows, id="id"))


def assert_equals(found, expected):
    for key, name in NUMBERS.items():
        assert_allclose(found[name], np.ravel(expected[key]), 1e-8, err_msg=name)


@pytest.mark.usefixtures("plain_sandwich")
@pytest.mark.parametrize("case", ["plain", "tied", "groups", "weighted"])
def test_probabilities_equal_survfit(frame, r, case, monkeypatch):
    monkeypatch.setattr(product_integral, "_BLOCK_CELLS", 500)
    if case == "tied":
        frame = frame.assign(**np.ceil(frame[COLUMNS] / 2) * 2)
    options = {"weights": "w", "cluster": "site"} if case == "weighted" else {}
    fit = stay("~ sex" if case == "groups" else "~ 1", **options).fit(frame)
    assert_equals(fit.tidy(TIMES), r["curves"][case])
    assert ("same time" in str(fit.transitions())) == (case == "tied")


def test_probabilities_counts_and_days_equal_mstate(frame, r, monkeypatch):
    monkeypatch.setattr(product_integral, "_BLOCK_CELLS", 500)
    fit = stay().fit(frame)
    assert_allclose(fit.tidy(TIMES)["probability"], np.array(r["mstate"]["p"])[:, :4].ravel())
    counts = [count for count in np.ravel(r["mstate"]["counts"]) if count]
    assert list(fit.transitions().tidy()["transitions"]) == counts
    days = fit.expected_time(20).tidy()
    assert_allclose(days["estimate"], r["mstate"]["stay"])
    assert_allclose(days[["estimate", "std_error"]], r["spent"])


def test_recovery_late_entry_and_several_first_states_equal_survfit(walks, r):
    fit = walk(walks)
    found = fit.tidy(TIMES).set_index(["time", "state"])
    assert_equals(found.loc[[(t, s) for t in TIMES for s in r["returns"]["states"]]], r["returns"])
    assert fit.n == 80
    model = fit.cox("x").fits["Ward", "ICU"]
    assert_allclose(model.tidy()[["estimate", "std_error"]], r["recurrent"], rtol=1e-6)


def test_cox_models_and_predictions_equal_survival(frame, r):
    models = stay().fit(frame).cox("age + sex")
    found = models.tidy().set_index(["from_state", "to_state", "term"])
    states = ["", "Ward", *EVENTS]
    keys = [(states[int(x[-3])], states[int(x[-1])], x[:-4]) for x in r["cox"]["names"]]
    assert_allclose(found.loc[keys, ["estimate", "std_error"]], r["cox"]["found"], rtol=1e-6)
    patients = pd.DataFrame({"age": [50, 80, np.nan], "sex": ["F", "M", "M"]})
    for key, options in {"predicted": {}, "from_icu": {"state": "ICU", "since": 3}}.items():
        predicted = models.predict(patients, [7, 20], **options).tidy()["probability"]
        assert_allclose(predicted[:16], np.swapaxes(r[key], 0, 1).ravel(), rtol=1e-6)
        assert predicted[16:].isna().all()


def test_one_transition_is_a_cox_model_even_with_moves_at_time_0(frame):
    frame = frame.assign(days=frame["whole"] - 1.0)
    frame["death_day"] = frame["days"].where(frame["death"] == 1)
    fit = stay(events={"Dead": "death_day"}, absorbing="Dead").fit(frame)
    cox = cs.cox("Surv(days, death) ~ age + strata(sex)").fit(frame)
    predicted = fit.cox("age + strata(sex)").predict(frame[:4], [0, 9]).tidy()
    for time, own in predicted.query("state == 'Dead'").groupby("time"):
        assert_allclose(own["probability"], cox.predict(frame[:4], time))
    curve = cs.kaplan_meier("Surv(days, death) ~ 1").fit(frame).tidy([0, 9])
    assert_allclose(fit.tidy([0, 9]).query("state == 'Ward'").iloc[:, -2:], curve.iloc[:, -2:])


@pytest.mark.parametrize("design", ["weights", "survey"])
def test_states_that_nobody_leaves_are_competing_risks(frame, design):
    cohort = cs.Cohort(frame).derive(cause="ifelse(death, 1, 2 * !is.na(home_day))")
    options = {"weights": "w", "cluster": "site"} if design == "weights" else {}
    if design == "survey":
        cohort = cohort.survey(weights="w", strata="site %% 4", psu="site").include("age < 80")
    events = {"Dead": "death_day", "Home": "home_day"}
    found = stay("~ sex", events=events, **options).fit(cohort).tidy(TIMES)
    found = found.query("state != 'Ward'").sort_values(["state", "group", "time"])
    curves = cs.competing_risks("Surv(days, cause) ~ sex", **options).fit(cohort).tidy(TIMES)
    assert_allclose(found[["probability", "conf_low", "conf_high"]], curves.iloc[:, -3:])


def test_without_censoring_probabilities_are_shares_and_days_are_means(frame):
    ended = frame.dropna(subset=["death_day", "home_day"], how="all")
    fit = stay("~ sex").fit(ended)
    found = fit.tidy([0, 5, 1000])
    size = found["group"].map(ended["sex"].value_counts())
    assert_allclose(found["probability"], found["in_state"] / size, atol=1e-12)
    assert_allclose(
        found["std_error"] ** 2, found.eval("probability * (1 - probability)") / size, atol=1e-12
    )
    in_icu = (ended["days"] - ended["icu_day"]).fillna(0).groupby(ended["sex"])
    days = fit.expected_time(1000).tidy().query("state == 'ICU'")
    assert_allclose(days["estimate"], [*in_icu.mean(), in_icu.mean().diff().iloc[1]])
    assert_allclose(days["std_error"].iloc[2] ** 2, (in_icu.var(ddof=0) / in_icu.size()).sum())


def test_frequencies_further_splits_and_gaps(frame, walks):
    table = frame.assign(f=2 * frame["w"])
    written_out = table.loc[table.index.repeat(table["f"])]
    expected = stay().fit(written_out).tidy(TIMES)
    pd.testing.assert_frame_equal(stay(frequencies="f").fit(table).tidy(TIMES), expected)

    split = cs.Cohort(walks, id="id").split_time("Surv(start, stop, state)", [4], censored="None")
    pd.testing.assert_frame_equal(walk(split.frame).tidy(TIMES), walk(walks).tidy(TIMES))

    unknown = frame.assign(days=frame["days"].where(frame["id"] > 60))
    fit = stay().fit(unknown)
    lost = (unknown["days"].isna() & unknown["death_day"].isna() & unknown["home_day"].isna()).sum()
    assert 0 < lost == fit.record().samples[0].lost[0].rows == 160 - fit.n
    assert stay().fit(frame).tidy([1000])["probability"].isna().all()


def test_the_number_of_imputations_is_checked_without_gaps(frame):
    with pytest.raises(cs.OptionError, match="imputations"):
        stay().fit(frame).cox("age", imputations=-1)


def test_imputed_predictors_and_predictors_for_some_transitions(frame):
    fit = stay().fit(frame.assign(age=frame["age"].where(frame["id"] % 9 > 0)))
    models = fit.cox({("ICU", "Dead"): "age + icu_day"}, imputations=2)
    assert models.fits["ICU", "Dead"].n == frame["icu_day"].count()
    assert list(models.tidy()["term"]) == ["age", "icu_day"]
    predicted = models.predict(pd.DataFrame({"age": [60], "icu_day": 2}), [9], state="ICU", since=2)
    assert_allclose(predicted.tidy()["probability"].sum(), 1)


def test_the_figures_draw_the_estimates_and_counts(frame):
    fit = stay().fit(frame)
    (axes,) = fit.plot(until=20).axes
    tops = [layer.get_paths()[0].vertices for layer in axes.collections]
    heights = [corners[corners[:, 0] == 20, 1].max() for corners in tops]
    assert_allclose(heights, fit.tidy([20])["probability"][::-1].cumsum(), atol=0.02)
    texts = {text.get_text() for text in fit.transitions().plot().axes[0].texts}
    assert {"Ward\nn = 160", "ICU\nn = 72", "72", "30", "49", "31", "25"} <= texts
    line = fit.plot("ICU").axes[0].lines[0]
    assert_allclose(line.get_ydata()[9], fit.tidy([line.get_xdata()[9]])["probability"][1])


def test_a_report_tells_of_the_states(frame):
    fit = stay().fit(frame)
    report = cs.Report("Stay").add(fit, fit.expected_time(20), fit.cox("age"))
    assert "followed through the states Ward, ICU, Dead and Home" in str(report.methods())
    results = " ".join(str(report.results()).split())
    assert "the probability of being in each state was 5.7% (95% CI" in results
    assert "the expected number of days was 6.05 (95% CI 5.20 to 6.97) in Ward" in results


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([5, 6, 5, None], "icu_day > death_day in 1 rows, but nobody leaves the state 'Dead'"),
        ([5, None, 4, 5], "home_day > death_day"),
        ([5, None, 5, 5], "death_day == home_day"),
        ([5, 6, None, None], "icu_day > days"),
        ([5, -1, None, None], "icu_day is -1"),
    ],
)
def test_an_impossible_order_is_refused_by_its_columns(frame, times, message):
    frame = frame.copy()
    frame.loc[0, COLUMNS] = np.array(times, float)
    with pytest.raises(cs.DataError, match=message) as error:
        stay().fit(frame)
    condition = str(error.value).split("exclude(")[1][1:-3]
    assert stay().fit(cs.Cohort(frame).exclude(condition)).n == 159


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": [0, 1]}, "start is before the stop"),
        ({"start": [0, 3]}, "start is after the stop"),
        ({"state": ["Dead", "None"]}, "come after state is 'Dead'"),
        ({"x": [0, 1]}, "x changes within patients"),
        ({"from": [None, "Ward"]}, "from is missing"),
    ],
)
def test_impossible_rows_are_refused(change, message):
    rows = {"id": 1, "start": [0, 2], "stop": [2, 5], "state": ["None", "Dead"], "from": "Ward"}
    with pytest.raises(cs.DataError, match=message):
        walk(pd.DataFrame(rows | {"x": 0} | change), "x")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: cs.multistate("~ 1"), "events="),
        (lambda d: stay("death ~ 1"), "Write either"),
        (lambda d: stay(absorbing="Died").fit(d), "Did you mean 'Dead'"),
        (lambda d: stay("~ is.na(icu_day)").fit(d), "icu_day tells of moves"),
        (lambda d: stay("~ round(age)").fit(d), r"\.cox\("),
        (lambda d: stay().fit(d).cox("age + icu_day"), "icu_day tells of moves"),
        (lambda d: stay().fit(d).cox({("Dead", "ICU"): "age"}), "Nobody moves"),
        (lambda d: stay().fit(d).cox({("ICU", "Dead"): "icu_day"}).predict(d, [2]), "in 'Ward'"),
        (lambda d: stay().fit(d).expected_time(500), "Choose a time of at most"),
        (lambda d: stay().fit(d).cox("age").predict(d, [2], since=3), "times must lie"),
    ],
)
def test_refusals(frame, call, message):
    with pytest.raises(cs.CovstatsError, match=message):
        call(frame)


def test_the_source_of_a_time_of_the_path_is_no_predictor(frame):
    cohort = cs.Cohort(frame.rename(columns={"icu_day": "raw"})).derive(icu_day="raw * 1")
    with pytest.raises(cs.CovstatsError, match="raw tells of moves that are still to come"):
        stay().fit(cohort).cox("is.na(raw)")


def test_transitions_take_a_random_intercept_but_then_predict_no_states(frame):
    fit = cs.multistate("~ 1", events={"Dead": "death_day"}, end="days").fit(frame)
    models = fit.cox("age + (1 | site)")
    own = cs.cox("Surv(days, !is.na(death_day)) ~ age + (1 | site)").fit(frame)
    assert_allclose(models.tidy()["estimate"], own.tidy()["estimate"], rtol=1e-5)
    with pytest.raises(cs.CovstatsError, match="random effects go together"):
        models.predict(frame[:1], [7])


def test_the_flow_of_cox_models_keeps_those_without_a_group(frame):
    rows = frame.assign(group=np.resize(["a", "b", None], len(frame)), x=np.arange(len(frame)) % 7)
    grouped, plain = (stay(formula).fit(rows).cox("x") for formula in ("~ group", "~ 1"))
    assert grouped.record().samples == plain.record().samples
