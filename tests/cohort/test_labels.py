"""Value labels from Stata and SPSS."""

import math

import pandas as pd
import pyreadstat
import pytest

import covstats as cs

NO_YES = {0: "No", 1: "Yes"}


@pytest.fixture(params=["dta", "sav"])
def saved(request, tmp_path):
    def saved(codes, labels, **others):
        path, frame = tmp_path / f"a.{request.param}", pd.DataFrame({"x": codes, **others})
        write = getattr(pyreadstat, f"write_{request.param}")
        write(frame.astype(float), path, variable_value_labels={"x": labels})
        return path

    return saved


def test_a_stray_code_does_not_make_yes_and_no_a_number(saved, remedy):
    died = [1] * 10 + [0] * 40 + [1] * 25 + [0] * 25 + [0] * 3
    path = saved([0] * 50 + [1] * 50 + [9] * 3, NO_YES, died=died)
    with pytest.raises(cs.DataError, match="not for 9") as fault:
        cs.logistic("died ~ x").fit(cs.read(path))
    fit = cs.logistic("died ~ x").fit(cs.read(path, **remedy(fault.value, "missing")))
    assert fit.tidy()["estimate"].iloc[-1] == pytest.approx(math.log(4))


@pytest.mark.parametrize(
    ("codes", "labels", "mended"),
    [
        ([0, 1, 1, 2], NO_YES, [False, True, True, None]),
        ([1, 2, 2, 99], {1: "Yes", 2: "No"}, ["Yes", "No", "No", None]),
        ([1, 2, 2, 0], {1: "Male", 2: "Female"}, ["Male", "Female", "Female", None]),
        ([0, 1, 2, 3, 7, 9], {7: "Refused", 9: "Don't know"}, [0, 1, 2, 3, None, None]),
        ([0, 1, 2, 3, 9], {7: "Refused", 9: "Don't know"}, [0, 1, 2, 3, None]),
        ([-1, 1, 2, 3, 9], {-1: "Refused", 9: "Don't know"}, [None, 1, 2, 3, None]),
        ([999, 999, 999, 20, 30], {999: "Never smoked"}, [None, None, None, 20, 30]),
    ],
)
def test_following_each_remedy(saved, listed, remedy, codes, labels, mended):
    path = saved(codes, labels)
    fault = cs.read(path).faults["x"]
    assert listed(cs.read(path, **remedy(fault, "missing"))) == mended
    assert listed(cs.read(path, **remedy(fault, "numbers"))) == codes
    assert listed(cs.read(path, **remedy(fault, "text"))) == [labels.get(c, str(c)) for c in codes]


def test_a_remedy_keeps_the_codes_already_declared(saved, listed, remedy):
    path = saved([0, 1, 1, 8, 9], NO_YES)
    fault = cs.read(path, missing=[9]).faults["x"]
    assert listed(cs.read(path, **remedy(fault, "missing"))) == [False, True, True, None, None]


def test_a_count_with_labels_at_both_ends_is_no_scale(saved):
    assert "To treat 9 as" in cs.read(saved([0, 1, 2, 3, 9], {0: "None", 9: "Unsure"})).faults["x"]


@pytest.mark.parametrize(
    ("codes", "labels"),
    [
        ([0, 3, 8], {0: "No pain", 10: "Worst", 99: "Not asked"}),
        ([1, 4, 6, 7], {1: "Never", 7: "Always"}),
        ([-3, 0, 2], {-3: "Worse", 3: "Better"}),
    ],
)
def test_scales_stay_numeric(saved, listed, codes, labels):
    assert listed(cs.read(saved(codes, labels))) == codes


@pytest.mark.parametrize(
    "labels",
    [{1: "No", 2: "Yes"}, {1: "Yes", 2: "No"}, {0: "Yes", 1: "No"}, {1: "Male", 2: "Female"}],
)
@pytest.mark.parametrize("condition", ["x == 1", "x != 2", "x < 2", "x %in% c(1)", "2 - x == 1"])
def test_a_code_never_selects_the_wrong_patients(saved, listed, remedy, labels, condition):
    path = saved([*labels], labels)
    with pytest.raises(cs.DataError, match="Name a level") as refusal:
        cs.read(path).include(condition)
    assert 1 in listed(cs.read(path, **remedy(refusal.value, "numbers")).include(condition))
    by_label = str(refusal.value).split("as in ")[1].split(",")[0]
    assert len(cs.read(path).include(by_label)) == 1


def test_yes_and_no_under_other_codes_are_still_an_outcome_and_a_predictor(saved):
    path = saved([2] * 50 + [1] * 50, {1: "Yes", 2: "No"}, y=[1] * 10 + [0] * 40 + [1, 0] * 25)
    cohort = cs.read(path)
    assert len(cohort.include("x")) == 50
    for formula in ("y ~ x", "x ~ y"):
        assert cs.logistic(formula).fit(cohort).tidy()["estimate"].iloc[-1] == pytest.approx(
            math.log(4)
        )


def test_labels_of_stata_s_missing_values(tmp_path, listed):
    pyreadstat.write_dta(
        pd.DataFrame({"x": [0, "a", 4, 10], "age": [60, "a", "b", 70]}),
        path := tmp_path / "a.dta",
        missing_user_values={"x": ["a"], "age": ["a", "b"]},
        variable_value_labels={"x": {0: "None", 10: "Worst", "a": "Refused"}, "age": {"a": "Lost"}},
    )
    assert listed(cs.read(path)) == [0, None, 4, 10]
    assert listed(cs.read(path), "age") == [60, None, None, 70]
