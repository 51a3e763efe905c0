import numpy as np
import pandas as pd
import pytest

import covstats as cs

ADMITTED = pd.Timestamp("2020-03-28 12:00")
TIMES = {"time": "taken", "start": "admitted"}
LONG = {"test": "test", "value": "value"}


def after(hours):
    return ADMITTED + pd.to_timedelta(hours, "h")


@pytest.fixture
def patients():
    frame = pd.DataFrame({"id": [2, 1, 3], "admitted": [ADMITTED, ADMITTED, None]})
    return cs.Cohort(frame.assign(left=after([24, 23, 5]), died=after([None] * 3)), id="id")


@pytest.fixture
def results():
    hours = [23.99, -0.01, 0, 24, 5, np.nan, 6]
    return pd.DataFrame({"id": 1, "taken": after(hours), "x": [6, 100, 1, 100, 8, 100, np.nan]})


@pytest.mark.parametrize(
    ("summary", "expected"),
    [("mean", 5), ("first", 1), ("last", 6), ("min", 1), ("max", 8), ("count", 3)],
)
def test_a_window_holds_its_start_but_not_its_end(patients, results, listed, summary, expected):
    cohort = patients.window(results, **TIMES, hours=24, summary=summary)
    assert listed(cohort) == [0 if summary == "count" else None, expected, None]
    assert "discarded 1 sample with no recorded time" in cohort.methods[-1].text


def test_a_window_may_open_before_admission(patients, results, listed):
    assert listed(patients.window(results, **TIMES, hours=(-6, 1)))[1] == 50.5


def test_long_and_wide_agree_with_pandas():
    rng, n = np.random.default_rng(1), 3000
    starts = pd.DataFrame({"id": rng.permutation(200), "admitted": after(rng.integers(0, 99, 200))})
    long = pd.DataFrame({"id": rng.integers(0, 220, n), "taken": after(rng.permutation(n) / 20)})
    long = long.assign(test=rng.choice(["crp", "ldh"], n), value=rng.normal(size=n))
    wide = long.pivot(index=["id", "taken"], columns="test", values="value").reset_index()
    inside = long.merge(starts).sort_values("taken")
    inside = inside[(inside["taken"] - inside["admitted"]).dt.days.isin([0, 1])]
    summaries = ["mean", "first", "last", "min", "max"]
    expected = (
        inside.groupby(["id", "test"])["value"].agg(summaries).unstack().reindex(starts["id"])
    )
    cohort, options = cs.Cohort(starts, id="id"), TIMES | {"hours": 48, "summary": summaries}
    for found in (
        cohort.window(long, **options, **LONG),
        cohort.window(wide, **options),
        cs.Cohort(starts.merge(long), id="id").window(**options, **LONG),
        cs.Cohort(starts.merge(wide), id="id").window(**options),
    ):
        assert len(found.columns) == 12
        for summary, test in expected:
            np.testing.assert_allclose(found.column(f"{test}_{summary}"), expected[summary, test])


def test_results_at_the_same_moment_are_averaged(patients, listed):
    tied = pd.DataFrame({"id": 1, "taken": after([1, 1, 2]), "x": [2, 4, 9]})
    assert listed(patients.window(tied, **TIMES, hours=24, summary="first"))[1] == 3


@pytest.mark.parametrize(
    ("end", "count"), [(after(4), 1), (after(5), 2), (pd.Timestamp("2020-03-28"), 2), (pd.NaT, 3)]
)
def test_results_after_the_outcome_are_not_used(results, listed, end, count):
    patient = cs.Cohort(pd.DataFrame({"id": [1], "admitted": ADMITTED, "icu": end}), id="id")
    cohort = patient.window(results, **TIMES, hours=24, summary="count", end="icu")
    assert listed(cohort) == [count]
    assert ("taken after the outcome" in cohort.methods[-2].text) == (count < 3)


def test_patients_whose_stay_ended_inside_the_window(patients, results, listed):
    options = TIMES | {"hours": 24, "end": ["died", "left"]}
    kept = patients.window(results, **options)
    assert kept.flow().tidy().iloc[-1][["rows", "left", "remaining"]].tolist() == [1, False, 3]
    assert listed(patients.window(results, **options, exclude_ended=True), "id") == [2, 3]


def test_time_zones(patients, listed):
    # Berlin's clocks went forward that night: 12:30 on the next day is 23.5 hours on.
    local = pd.DataFrame({"id": [1], "taken": after([24.5]), "x": [7]})
    utc = local.assign(taken=pd.to_datetime(["2020-03-29 10:30Z"]))
    assert listed(patients.window(local, **TIMES, hours=24))[1] is None
    for results in (local, utc):
        assert listed(patients.window(results, **TIMES, hours=24, zone="Europe/Berlin"))[1] == 7
    with pytest.raises(cs.DataError, match="zone="):
        patients.window(utc, **TIMES, hours=24)
    with pytest.raises(cs.OptionError, match="zone must be"):
        patients.window(utc, **TIMES, hours=24, zone="Berlin")


def test_times_in_hours_from_admission(patients, listed):
    results = pd.DataFrame({"id": 3, "hour": [1, 30], "x": [2, 4]})
    assert listed(patients.window(results, time="hour", hours=24, suffix="_24h"), "x_24h")[2] == 2


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("id,hour,x,trop\n1,1,5,0.2\n1,2,7,<0.1\n", {}),
        ("id,hour,test,value\n1,1,x,5\n1,2,x,7\n1,1,trop,0.2\n1,2,trop,<0.1\n", LONG),
    ],
)
def test_a_fault_in_one_test_holds_up_no_other(patients, read, listed, text, shape):
    cohort = patients.window(read(text), time="hour", hours=24, **shape)
    assert listed(cohort) == [None, 6, None]
    with pytest.raises(cs.DataError, match=r"'<0\.1'"):
        cohort.column("trop")


def test_a_doubtful_mark_stays_doubtful_within_one_test(patients, read):
    text = "id;hour;test;value\n1;1;x;1.234\n1;1;crp;12,5\n1;1;pcr;positive\n"
    options = LONG | {"time": "hour", "hours": 24}
    with pytest.raises(cs.DataError, match=r"1\.234.*decimal="):
        patients.window(read(text), **options).column("x")
    assert patients.window(read(text, decimal=","), **options).column("x")[1] == 1234


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hours": -1}, "hours must be"),
        ({"summary": "mode"}, "summary cannot be"),
        ({"test": "x"}, "both test= and value="),
        ({"exclude_ended": True}, "needs end="),
        ({"start": None}, "not in hours"),
        ({"start": "id"}, "numbers, not dates"),
        ({"tests": "y"}, "no column 'y'"),
    ],
)
def test_windows_that_make_no_sense(patients, results, options, message):
    with pytest.raises(cs.CovstatsError, match=message):
        patients.window(results, **TIMES | {"hours": 24} | options)


def test_a_second_window_does_not_replace_the_first(patients, results):
    with pytest.raises(cs.DataError, match="suffix="):
        patients.window(results, **TIMES, hours=24).window(results, **TIMES, hours=48, tests="x")


def test_two_admissions_for_one_patient(results):
    stays = pd.DataFrame({"id": 1, "admitted": after([0, 99])})
    with pytest.raises(cs.DataError, match="one_per_patient"):
        cs.Cohort(stays, id="id").window(results, **TIMES, hours=24)
    with pytest.raises(cs.DataError, match="same in all of a patient's rows"):
        cs.Cohort(stays.merge(results), id="id").window(**TIMES, hours=24)


LABS = (
    "id,admitted,taken,hour,x\n1,2020-03-01,2020-03-01 01:00Z,2:00,5\n1,,2020-03-01 04:00Z,4:00,7\n"
)


def test_following_each_remedy(read, listed, remedy):
    def refusal(call, **options):
        with pytest.raises(cs.CovstatsError) as error:
            call(**options)
        return str(error.value)

    table, options = read(LABS, id="id"), {"time": "taken", "hours": 3}
    assert "with start=" in refusal(table.window, **options)
    options["start"] = "admitted"
    assert "fill_down()" in refusal(table.window, **options)
    table = table.fill_down("admitted")
    options |= remedy(refusal(table.window, **options), "zone")
    patients = table.window(**options)
    assert listed(patients) == [5]
    assert "one_per_patient()" in refusal(table.keep("admitted").window, results=table, **options)
    assert listed(table.keep("admitted").one_per_patient().window(table, **options)) == [5]
    assert "tests=" in refusal(patients.window, results=table, **options)
    options |= {"results": table, "tests": "x"}
    options |= remedy(refusal(patients.window, **options), "suffix")
    assert listed(patients.window(**options), "x_48h") == [5]
    assert "leave out start=" in refusal(patients.window, **options | {"time": "hour"})
    assert listed(patients.window(**options | {"time": "hour", "start": None}), "x_48h") == [5]


def test_the_further_summaries_are_those_of_pandas_and_numpy():
    random = np.random.default_rng(1)
    results = pd.DataFrame(
        {"id": random.integers(40, size=120), "hour": random.integers(4, size=120) / 10}
    )
    results["x"] = 1e6 + random.normal(size=120)
    names = ["sum", "median", "sd", "slope", "since"]
    cohort = cs.Cohort(pd.DataFrame({"id": range(42)}), id="id")
    found = cohort.window(results, time="hour", hours=48, summary=names).frame.drop(columns="id")

    def slope(own):
        return (
            np.polyfit(own["hour"], own["x"] - 1e6, 1)[0] if own["hour"].nunique() > 1 else np.nan
        )

    groups = results.groupby("id")
    expected = groups["x"].agg(["sum", "median", "std"])
    expected = expected.assign(
        slope=groups[["hour", "x"]].apply(slope), since=48 - groups["hour"].max()
    )
    np.testing.assert_allclose(found, expected.reindex(range(42)), 1e-7)


def test_summaries_are_chosen_by_test(patients, results):
    table = cs.Cohort(results.assign(y=results["x"], z=1)).label(x="CRP", y="LDH")
    by_test = {"x": ["last", "slope"], "y": "max"}
    cohort = patients.window(table, **TIMES, hours=24, summary=by_test)
    assert cohort.columns[-3:] == ["x_last", "x_slope", "y"]
    assert cohort.labels["x_slope"] == "CRP, change per hour"
    assert "slope for CRP and maximum for LDH" in cohort.methods[-1].text
    with pytest.raises(cs.OptionError, match="take no tests="):
        patients.window(table, **TIMES, hours=24, summary=by_test, tests="x")
