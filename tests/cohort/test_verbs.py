import numpy as np
import pandas as pd
import polars as pl
import pytest

import covstats as cs


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "id": [1, 2, 3, 4, 5],
            "age": [17, 40, 59.5, np.nan, 80],
            "sex": ["Male", "Female", "Male", "Female", None],
            "code": [1, 2, 2, 9, 1],
        },
        index=[7, 7, 3, 2, 1],
    )


@pytest.fixture
def cohort(frame):
    return cs.Cohort(frame, id="id")


def steps(cohort):
    return cohort.flow().tidy()[["rows", "left", "remaining"]].to_numpy().tolist()[1:]


def test_an_unknown_condition_leaves_under_include(cohort, listed):
    adults = cohort.include("age >= 18", "Adults")
    assert listed(adults, "id") == [2, 3, 5]
    assert steps(adults) == [[1, True, 4], [1, True, 3]]
    assert adults.exclusions[0].reason == 'Not meeting "Adults"'


def test_an_unknown_condition_stays_under_exclude(cohort, listed):
    adults = cohort.exclude("age < 18", "Children")
    assert listed(adults, "id") == [2, 3, 4, 5]
    assert steps(adults) == [[1, True, 4], [1, False, 4]]


def test_methods_tell_each_step(cohort):
    cohort = cohort.derive(old="age > 60", man="sex == 'Male'").include("age > 0", "Born")
    cohort = cohort.exclude("code == 9").include("id < 5").label(old="old age")
    assert [method.text for method in cohort.methods] == [
        "We defined old as age > 60.",
        "We defined man as sex == 'Male'.",
        'Patients were included if they met "Born" (age > 0).',
        "Patients were excluded if they met code == 9.",
        'Patients were included if they met id < "not shown".',
    ]


def test_derive_in_order_and_with_own_functions(cohort, listed):
    derived = cohort.define(twice=lambda x: 2 * x).derive(a="twice(age)", x="ifelse(a > 90, 1, 0)")
    assert listed(derived) == [0, 0, 1, None, 1]


def test_a_value_outside_every_bin(cohort):
    with pytest.raises(cs.DataError, match="outside every bin"):
        cohort.derive(band="cut(age, [18, 60, 120])")


def test_labels_and_references_are_checked(cohort):
    assert cohort.label(age="Age").reference(code=2).references == {"code": "2"}
    with pytest.raises(cs.FormulaError, match="Did you mean 'age'"):
        cohort.label(agee="Age")
    with pytest.raises(cs.DataError, match="Did you mean 'Female'"):
        cohort.reference(sex="female")


def test_nothing_changes_the_callers_frame_or_an_earlier_cohort(frame):
    before, cohort = frame.copy(), cs.Cohort(frame, id="id")
    cohort.derive(age="age + 1").recode(code={9: None}).fill_down("sex").rename(sex="s").drop("s")
    pd.testing.assert_frame_equal(frame, before)
    frame.iloc[0, 1] = 99
    view = cohort.frame
    view.iloc[1, 1] = 99
    pd.testing.assert_frame_equal(cohort.frame, before)
    with pytest.raises(AttributeError):
        cohort.name = "Changed"


def test_polars(listed):
    cohort = cs.Cohort(pl.DataFrame({"age": [17, None, 60], "x": ["a", "b", None]}))
    assert listed(cohort.exclude("age < 18")) == ["b", None]


def test_renaming_and_choosing_carry_what_is_known(cohort):
    cohort = cohort.label(age="Age").reference(sex="Male").rename(id="n", age="years", sex="s")
    kept = cohort.keep("years")
    assert (cohort.id, cohort.references) == ("n", {"s": "Male"})
    assert (kept.columns, kept.labels, kept.references) == (["n", "years"], {"years": "Age"}, {})
    with pytest.raises(cs.DataError, match="More than one column would be named 's'"):
        cohort.rename(years="s")
    with pytest.raises(cs.FormulaError, match="no column"):
        cohort.drop("age")


def test_fill_down_stays_within_a_patient(listed):
    rows = cs.Cohort(pd.DataFrame({"id": [1, None, 2, None], "x": [60, None, None, None]}), id="id")
    filled = rows.fill_down("x", "id")
    assert (listed(filled, "id"), listed(filled)) == ([1, 1, 2, 2], [60, 60, None, None])


def test_one_per_patient(listed):
    days = ["2020-03-05", None, "2020-03-01", "2020-02-01"]
    visits = pd.DataFrame({"id": [1, 2, 1, 2], "day": days, "x": [1, 2, 3, 4]})
    cohort = cs.Cohort(visits, id="id")
    assert listed(cohort.one_per_patient()) == [1, 2]
    assert listed(cohort.one_per_patient("day")) == [3, 4]
    assert steps(cohort.one_per_patient()) == [[2, True, 2]]


def test_recode_codes_as_labels_in_the_order_given(cohort, listed):
    recoded = cohort.reference(code=1).recode(code={2: "Ward", 1: "Home", (8, 9): None})
    assert listed(recoded, "code") == ["Home", "Ward", "Ward", None, "Home"]
    assert list(recoded.column("code").cat.categories) == ["Ward", "Home"]
    assert recoded.references == {"code": "Home"}


def test_recode_keeps_numbers_and_unlisted_levels(cohort, listed):
    assert listed(cohort.recode(age={17: None, 80: 75}), "age") == [None, 40, 59.5, None, 75]
    assert listed(cohort.recode(sex={"Male": "Man"}), "sex")[:2] == ["Man", "Female"]
    assert listed(cohort.recode(sex={"Male": 1, "Female": 0}), "sex") == [1, 0, 1, 0, None]
    answers = cohort.recode(code={1: True, 2: False, 9: None})
    assert listed(answers, "code") == [True, False, False, None, True]
    assert listed(answers.recode(code={1: "In", 0: "Out"}), "code")[:2] == ["In", "Out"]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"code": {1: "Home", 2: "Ward"}}, "also holds 9"),
        ({"sex": {"male": "M", "Female": "F"}}, "Did you mean 'Male'"),
        ({"sex": {1: "M"}}, "holds none of"),
    ],
)
def test_recode_refuses_a_slip(cohort, mapping, message):
    with pytest.raises(cs.DataError, match=message):
        cohort.recode(mapping)


def test_pool_counts_patients_not_rows(listed):
    rows = pd.DataFrame({"id": [1, 2, 3, 3, 4, 5], "x": ["UK", "UK", "PE", "PE", "CL", None]})
    pooled = cs.Cohort(rows, id="id").pool("x", below=2)
    assert listed(pooled) == ["UK", "UK", "Other", "Other", "Other", None]
    assert list(pooled.column("x").cat.categories) == ["UK", "Other"]


def test_bands_include_their_lower_edge(cohort, listed):
    assert listed(cohort.band("age", [40, 60]), "age_band") == [
        "<40",
        "40-59",
        "40-59",
        None,
        "60+",
    ]
    assert listed(cohort.band("age", [18.5, 59.5], "x"))[:3] == ["<18.5", "18.5 to <59.5", "59.5+"]
    with pytest.raises(cs.OptionError, match="rising"):
        cohort.band("age", [60, 40])


@pytest.fixture
def bloods():
    sexes = ["Male", "Female", "Female", None, "Male"]
    return cs.Cohort(
        pd.DataFrame({"sex": sexes, "hb": [125, 125, 160, 90, None], "crp": [5, 6, None, 1, 9]})
    )


RANGES = pd.DataFrame(
    [["hb", "Male", 130, 170], ["hb", "Female", 120, 155], ["crp", None, None, 5]],
    columns=["test", "sex", "low", "high"],
)


def test_flags_by_sex(bloods, listed):
    flagged = bloods.flag(RANGES)
    assert listed(flagged, "hb_low") == [True, False, False, None, None]
    assert listed(flagged, "hb_high") == [False, False, True, None, None]
    assert listed(flagged, "crp_high") == [False, True, None, False, True]
    assert listed(bloods.flag({"crp": (None, 5)}), "crp_high") == listed(flagged, "crp_high")
    assert "crp_low" not in flagged.columns


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        (RANGES.rename(columns={"sex": "gender"}), "More than one range"),
        (RANGES.replace("Female", "F"), "no range where sex is 'Female'"),
        ({"hb": (170, 130)}, "no low above its high"),
    ],
)
def test_ranges_that_do_not_fit(bloods, ranges, message):
    with pytest.raises(cs.DataError, match=message):
        bloods.flag(ranges)


def test_a_stratified_split(traps):
    cohort = cs.Cohort(traps)
    train, test = cohort.split(test=0.25, stratify="y", seed=1)
    assert (train.name, len(train), test.name, len(test)) == ("Training", 90, "Test", 30)
    assert sorted([*train.index, *test.index]) == list(traps.index)
    assert abs(test.column("y").sum() - traps["y"].sum() / 4) < 1
    assert test.index.equals(cohort.split(0.25, stratify="y", seed=1)[1].index)
    assert not test.index.equals(cohort.split(0.25, stratify="y", seed=2)[1].index)
    assert steps(train) == [[30, True, 90]]


def test_the_sides_of_a_split_can_be_named(traps):
    first, second = cs.Cohort(traps, name="Milan").split(0.5, names=("Early", "Late"))
    assert (first.name, second.name) == ("Early", "Late")
    assert "patients in the Milan cohort formed the Late cohort" in first.methods[-1].text
    assert "in the Late cohort were excluded" in second.exclude("age > 70").methods[-1].text
    with pytest.raises(cs.OptionError, match="names must be two"):
        first.split(names="Late")


def test_no_patient_is_on_both_sides_whatever_the_order_of_rows():
    rng = np.random.default_rng(1)
    visits = pd.DataFrame({"id": rng.integers(0, 50, 300), "y": rng.random(300) < 0.1})
    train, test = cs.Cohort(visits, id="id").split(0.3, stratify="y")
    assert not set(train.column("id")) & set(test.column("id"))
    shuffled = cs.Cohort(visits[::-1], id="id").split(0.3, stratify="y")[1]
    assert set(shuffled.column("id")) == set(test.column("id"))


def test_split_by_site_or_date(listed):
    days = pd.to_datetime(["2020-03-01", "2020-07-01", "2020-08-01"])
    visits = pd.DataFrame({"id": [1, 1, 2], "site": ["A", "A", "B"], "day": days})
    cohort = cs.Cohort(visits, id="id")
    assert listed(cohort.split("site == 'B'")[1], "id") == [2]
    with pytest.raises(cs.DataError, match=r"both sides.*one_per_patient"):
        cohort.split("day >= '2020-06-01'")
    assert listed(cohort.one_per_patient("day").split("day >= '2020-06-01'")[1], "id") == [2]


@pytest.mark.parametrize(
    ("test", "message"), [("age > 50", "unknown in 1"), ("id > 9", "none of"), (20, "between")]
)
def test_splits_that_cannot_be_made(cohort, test, message):
    with pytest.raises(cs.CovstatsError, match=message):
        cohort.split(test)


def test_completions_offer_the_verbs_and_not_the_plumbing(traps):
    offered = set(dir(cs.Cohort(traps)))
    assert {"include", "derive", "frame", "faults", "flow"} <= offered
    assert not {"evolve", "noting", "sample", "origin"} & offered
