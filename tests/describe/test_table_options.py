"""Table 1 with row percentages, ranges, chosen tests and two grouping variables."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.errors import DataError, OptionError

FORMULA = "age + bm + stage + rare"
EVERYTHING = {"by": ["trt", "y"], "percent": "row", "ranges": True, "mean": "bm", "test": "t"}
HIDING = cs.Style(suppress_below=5)


@pytest.fixture
def r(from_r):
    return from_r("table_options")


@pytest.fixture
def frame(traps):
    return traps.assign(iw=traps["w"] / 2 + traps["age"] / 100, id=np.arange(120))


def p_values(numbers):
    return dict(numbers.groupby("variable")["p_value"].first())


def texts(table):
    return {label: cells for label, *cells in table.texts()}


def same(first, second):
    first, second = (x.reset_index(drop=True) for x in (first, second))
    pd.testing.assert_frame_equal(first, second, check_dtype=False, rtol=1e-9)


@pytest.mark.parametrize(("weights", "name"), [(None, "row"), ("iw", "weighted_row")])
def test_row_percentages_agree_with_r(frame, r, weights, name):
    found = cs.table_one("stage", frame, "y", percent="row", weights=weights)
    assert list(found.tidy()["percent"][3:]) == pytest.approx(r[name])
    no, yes = pd.crosstab(frame["stage"], frame["y"]).loc["A"]
    cells = [f"{no + yes}", f"{no} ({r[name][0]:.1f}%)", f"{yes} ({r[name][3]:.1f}%)", ""]
    assert texts(found.table())["A"] == cells
    assert "across the groups" in str(found.record())


def test_row_percentages_list_no_as_well_as_yes(frame):
    assert [*texts(cs.table_one("trt", frame, "y", percent="row").table())][1:] == ["No", "Yes"]


@pytest.mark.parametrize("weights", [None, "iw"])
def test_ranges_agree_with_r(frame, r, weights):
    found = cs.table_one("age + bm", frame, "y", ranges="bm", weights=weights)
    numbers = found.tidy()[["min", "max"]].to_numpy()
    assert np.isnan(numbers[:3]).all()
    assert numbers[3:].tolist() == r["ranges"]
    assert texts(found.table())["Range"][:3] == [f"{a:.1f} to {b:.1f}" for a, b in r["ranges"]]


def test_ranges_go_when_small_counts_are_hidden(frame):
    table = cs.table_one("age", frame, "y", ranges=True).table()
    assert texts(table.styled(HIDING))["Range"][:3] == ["Withheld"] * 3


def test_chosen_tests_agree_with_r(frame, r):
    test = {"age": "t", "bm": "rank-sum", "stage": "fisher", "rare": "chi-squared"}
    found = cs.table_one(FORMULA, frame, "y", mean="bm", test=test)
    assert p_values(found.tidy()) == pytest.approx(r["chosen"], rel=1e-8)
    assert {"age, median (IQR)", "bm, mean (SD)"} < {*texts(found.table())}
    found = cs.table_one("age + stage", frame, "y", test=["t", "fisher"]).tidy()
    assert p_values(found) == pytest.approx({k: r["chosen"][k] for k in ("age", "stage")})


def test_a_chosen_test_allows_for_weights(frame):
    chosen = cs.table_one("age + stage", frame, "y", weights="iw", test=["t", "chi-squared"])
    usual = cs.table_one("age + stage", frame, "y", weights="iw", mean=True)
    same(chosen.tidy(), usual.tidy())


def test_two_grouping_variables_agree_with_r(frame, r):
    found = cs.table_one("age + stage", frame, ["trt", "y"], test="fisher")
    for stratum, expected in zip(["No", "Yes"], r["within"], strict=True):
        own = found.tidy()[found.tidy()["stratum"] == stratum]
        assert p_values(own) == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("options", [{}, {"weights": "iw"}, {"percent": "row", "ranges": True}])
def test_each_stratum_is_the_table_of_its_own_patients(frame, options):
    frame.loc[:4, "trt"], frame.loc[3:7, "y"] = np.nan, np.nan
    both = cs.table_one(FORMULA, frame, ["trt", "y"], **options)
    table, found = both.table(smd=True), both.tidy()
    assert table.columns[1].header == "Overall (n = 112)"
    assert "Missing trt or y, and so left out: n = 8." in table.notes
    for code, stratum in enumerate(["No", "Yes"]):
        own = cs.table_one(FORMULA, frame[frame["trt"] == code], "y", **options)
        expected = own.tidy().query("group != 'Overall'")
        same(found[found["stratum"] == stratum].drop(columns="stratum"), expected)
        columns = [k for k, column in enumerate(table.columns) if column.group == f"trt: {stratum}"]
        alone = texts(own.table(overall=False, smd=True))
        for label in ("stage, n (%)", "B"):
            assert [texts(table)[label][k - 1] for k in columns] == alone[label]


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_stratum_may_lack_a_group_or_a_variable(frame, partitioned):
    frame = frame.query("trt == 0 or y == 1").assign(bm=lambda d: d["bm"].where(d["trt"] == 0))
    data = dd.from_pandas(frame, npartitions=2) if partitioned else frame
    found = cs.table_one(FORMULA, data, **EVERYTHING)
    treated = found.tidy().query("stratum == 'Yes'")
    assert treated["p_value"].isna().all()
    assert not treated.query("group == 'No' or variable == 'bm'")["n"].any()
    assert "y: No (n = 0)" in repr(found)


def test_cutting_follow_up_into_episodes_changes_nothing(frame):
    episodes = pd.concat([frame[::2].assign(y=0), frame])
    for by in (["trt", "y"], ["y", "trt"]):
        options = EVERYTHING | {"by": by}
        found = cs.table_one(FORMULA, cs.Cohort(episodes).identify("id"), **options)
        same(found.tidy(), cs.table_one(FORMULA, frame, **options).tidy())


def test_groups_are_compared_within_visits_but_visits_are_not_compared(frame):
    later = frame.assign(age=frame["age"] + 9 * frame["y"], visit="Second")
    visits = cs.Cohort(pd.concat([frame.assign(visit="First"), later])).identify("id")
    found = cs.table_one("age", visits, ["visit", "y"]).tidy()
    assert found["n"][0] == 120
    same(found[3:].drop(columns="stratum"), cs.table_one("age", later, "y").tidy()[1:])
    assert cs.table_one("age", visits, ["y", "visit"]).tidy()["p_value"].isna().all()
    with pytest.raises(OptionError, match="each patient in only one"):
        cs.table_one("stage", visits, "visit", percent="row")


def test_partitions_give_the_same_table(frame):
    frame.loc[:4, "trt"], frame.loc[3:7, "y"] = np.nan, np.nan
    whole, parted = (
        cs.table_one(FORMULA, data, **EVERYTHING)
        for data in (frame, dd.from_pandas(frame, npartitions=3))
    )
    same(whole.tidy(), parted.tidy())
    assert repr(whole) == repr(parted)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"percent": "cell"}, OptionError, "percent cannot be"),
        ({"percent": "row", "by": None}, OptionError, "need groups"),
        ({"ranges": "stage"}, OptionError, "not a numeric variable"),
        ({"test": "anova"}, OptionError, "test cannot be"),
        ({"test": 3}, OptionError, "test cannot be"),
        ({"test": {"stage": "t"}}, OptionError, "test of stage cannot be"),
        ({"test": {"agee": "t"}}, OptionError, "Did you mean 'age'"),
        ({"test": "fisher", "weights": "iw"}, OptionError, "unweighted"),
        ({"by": ["y", "Y"]}, OptionError, "two different"),
        ({"by": ["y", "trt", "e"]}, OptionError, "interaction"),
        ({"by": ["site", "t"]}, DataError, "limit is 60"),
    ],
)
def test_refusals(frame, options, error, message):
    with pytest.raises(error, match=message):
        cs.table_one(FORMULA, frame, **{"by": "y"} | options)
