"""New rows are prepared as the model's own were, exactly once, or are refused."""

import argparse
import json
import pickle
import re
import shlex

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import covstats as cs
from covstats.cli import files
from covstats.cohort.operations import Change
from covstats.cohort.preparation import Definition, assign, behind, dependents, replay

RAW = pd.DataFrame(
    {
        "id": list("abcdefgh"),
        "urea": [3.0, 999, 7.5, 12, 4.2, 30, 999, 6],
        "age": [34.0, 95, 61, 70, 45, 88, 52, 67],
        "dm": [1, 2, 2, 1, 1, 2, 1, 2],
        "site": list("NNNSSSEW"),
    }
)

# Each is a preparation, and the columns that a model then reads.
REPEATED = {
    "missing codes": (lambda c: c, ["urea"]),
    "new": (lambda c: c.derive(lu="log(urea)", high="lu > 2"), ["high"]),
    "learnt": (lambda c: c.derive(z="scale(-age)", top="urea > median(urea)"), ["z", "top"]),
    "limit": (lambda c: c.derive(urea="pmin(urea, 20)"), ["urea"]),
    "labels": (lambda c: c.recode(dm={1: "Type 1", 2: "Type 2"}), ["dm"]),
    "yes and no": (lambda c: c.recode(dm={1: "No", 2: "Yes"}), ["dm"]),
    "pool": (lambda c: c.pool("site", 2), ["site"]),
    "band": (lambda c: c.band("urea", [5, 10]).recode(urea_band={"<5": "Low"}), ["urea_band"]),
    "flag": (lambda c: c.flag({"urea": (4, 8)}), ["urea_low", "urea_high"]),
    "rename": (lambda c: c.rename(urea="bun").derive(bun="pmax(bun, 4)"), ["bun"]),
    "there and back": (lambda c: c.rename(urea="u").rename(u="urea"), ["urea"]),
    "afresh": (lambda c: c.derive(age="urea * 2"), ["age"]),
}
ONCE_ONLY = {
    "new, then changed": (lambda c: c.derive(x="age + 1").derive(x="x * 2"), ["x"]),
    "renamed, then changed": (lambda c: c.rename(urea="u").derive(u="log(u)"), ["u"]),
}
REFUSED = {
    "log": (lambda c: c.derive(urea="log(urea)"), ["urea"]),
    "scaled": (lambda c: c.derive(age="scale(age)"), ["age"]),
    "shifted codes": (lambda c: c.recode(dm={1: 0, 2: 1}), ["dm"]),
    "swapped codes": (lambda c: c.recode(dm={1: 2, 2: 1}), ["dm"]),
    "harmless apart": (lambda c: c.recode(dm={1: 0}).recode(dm={2: 1}), ["dm"]),
    "into a code": (lambda c: c.derive(urea="ifelse(urea > 20, 999, urea)"), ["urea"]),
    "roundabout": (lambda c: c.derive(t="log(urea)", urea="t").drop("t"), ["urea"]),
    "read before": (lambda c: c.derive(old="age > 65", age="age / 10"), ["old", "age"]),
    "then limited": (lambda c: c.derive(urea="log(urea)").derive(urea="pmin(urea, 3)"), ["urea"]),
}
EVERY = REPEATED | ONCE_ONLY | REFUSED


@pytest.fixture
def path(tmp_path):
    RAW.to_csv(tmp_path / "raw.csv", index=False)
    return tmp_path / "raw.csv"


def trained(path, case):
    prepare, columns = EVERY[case]
    cohort = prepare(cs.read(path, missing={"urea": 999}))
    return cohort, behind(cohort.preparation, columns), columns


def assert_same(cohort, prepared, columns):
    got, wanted = cohort.collect().frame, prepared.frame
    for name in columns:
        found, expected = (
            ["NA" if pd.isna(value) else value for value in column]
            for column in (got[name], wanted[name].loc[got.index])
        )
        assert found == expected


@pytest.mark.parametrize("case", REPEATED | ONCE_ONLY)
def test_raw_rows_are_prepared_whichever_come_together(path, case):
    prepared, steps, columns = trained(path, case)
    for rows in (RAW, RAW.iloc[[1]], RAW.iloc[[7, 0]], dd.from_pandas(RAW, 3)):
        once = replay(steps, cs.Cohort(rows), columns)
        assert_same(once, prepared, columns)
        assert replay(steps, once, columns) is once


@pytest.mark.parametrize("case", EVERY)
def test_prepared_rows_are_never_prepared_twice(path, case):
    prepared, steps, columns = trained(path, case)
    assert replay(steps, prepared, columns) is prepared
    frame = prepared.frame
    halves = pd.concat([side.frame for side in prepared.split(0.5)])
    for rows in (frame, frame.head(3), frame[columns], halves, cs.Cohort(frame).frame):
        assert_same(replay(steps, cs.Cohort(rows), columns), prepared, columns)
    stacked = cs.stack(dict(zip("AB", prepared.split(0.5), strict=True)))
    assert replay(steps, stacked, columns) is stacked
    unmarked = cs.Cohort(pickle.loads(pickle.dumps(frame)))
    if case in REPEATED:
        assert_same(replay(steps, unmarked, columns), prepared, columns)
    else:
        with pytest.raises(cs.DataError, match="If they are prepared"):
            replay(steps, unmarked, columns)


def by_command(path, words):
    parser = argparse.ArgumentParser()
    files.add_options(parser)
    return files.read_cohort(
        parser.parse_args(shlex.split(words), argparse.Namespace(file=[path])), []
    )


@pytest.mark.parametrize("case", REFUSED)
def test_every_remedy_of_a_refusal_works(path, case):
    prepared, steps, columns = trained(path, case)
    with pytest.raises(cs.DataError) as refusal:
        replay(steps, cs.read(path), columns)
    remedy = "(.*); on the command line, (.*)"
    raw, raw_words, ready, ready_words = re.search(
        f"raw file: {remedy}. If they are prepared, say so: {remedy}.$", str(refusal.value)
    ).groups()
    done = path.with_name("prepared.csv")
    prepared.frame.to_csv(done, index=False)
    raw = raw if raw.startswith("read") else f"read(path).{raw}"
    for cohort in (
        eval(raw, {"read": cs.read, "path": path}),
        by_command(path, raw_words),
        eval(f"read(path).{ready}", {"read": cs.read, "path": done}),
        by_command(done, ready_words),
    ):
        got = replay(steps, cohort, columns).frame[columns].astype(float)
        np.testing.assert_allclose(got, prepared.frame[columns].astype(float))


def test_steps_repeated_by_hand_must_be_the_same_steps(path):
    prepared, steps, columns = trained(path, "log")
    with pytest.raises(cs.DataError, match="missing="):  # log(999) is no measurement
        replay(steps, cs.Cohort(RAW).derive(urea="log(urea)"))
    clean = cs.Cohort(RAW[RAW.urea < 999]).derive(urea="log(urea)")
    assert replay(steps, clean) is clean
    with pytest.raises(cs.DataError, match=r"scale\(age, 64, "):
        replay(trained(path, "scaled")[1], cs.Cohort(RAW.head(3)).derive(age="scale(age)"))
    with pytest.raises(cs.DataError, match="old"):
        replay(trained(path, "read before")[1], cs.Cohort(RAW).derive(age="age / 10"))
    for case in ("new", "learnt", "band"):  # a new column is simply made again
        prepared, steps, columns = trained(path, case)
        by_hand = EVERY[case][0](cs.Cohort(RAW.head(3)))
        assert_same(replay(steps, by_hand, columns), prepared, columns)


def test_a_new_column_is_taken_as_it_is_and_needs_nothing_behind_it():
    steps = cs.Cohort(RAW).derive(urea="log(urea)", high="urea > 2").preparation
    given = cs.Cohort(pd.DataFrame({"high": [True], "urea": [1.0]}))
    assert replay(steps, given, ["high"]) is given
    assert replay(steps, cs.Cohort(RAW[["age"]])).columns == ["age"]


def test_missing_codes_follow_a_column_to_its_new_name(path):
    _, steps, _ = trained(path, "rename")
    renamed = replay(steps, cs.Cohort(RAW).rename(urea="bun"))
    assert renamed.column("bun").isna().sum() == 2


@pytest.mark.parametrize("case", ["log", "shifted codes", "scaled"])
def test_a_mark_does_not_outlive_its_values(path, case):
    prepared, steps, (name,) = trained(path, case)
    frame = prepared.frame
    assert json.dumps(frame.attrs) == '{"covstats": "prepared"}'
    frame[name] = RAW[name]
    for rows in (frame, frame.tail(3), pd.concat([prepared.frame, frame])):
        assert rows.attrs
        with pytest.raises(cs.DataError, match="If they are raw"):
            replay(steps, cs.Cohort(rows))


def test_swapped_codes_that_are_put_back_lose_the_mark():
    raw = RAW.head(7)
    prepared = cs.Cohort(raw).recode(dm={1: 2, 2: 1})
    with pytest.raises(cs.DataError, match="If they are raw"):
        replay(prepared.preparation, cs.Cohort(prepared.frame.assign(dm=raw.dm)))


def test_own_functions_and_identifiers_are_not_replayed():
    cohort = cs.Cohort(RAW, id="id").define(twice=lambda x: 2 * x)
    cohort = cohort.derive(t="twice(age)", ill='id == "c"', urea='ifelse(id == "b", 5, urea)')
    assert '"c"' not in repr(cohort.preparation)
    new = cs.Cohort(RAW)
    with pytest.raises(cs.DataError, match=r"your function twice\(\)"):
        replay(cohort.preparation, new, ["t"])
    with pytest.raises(cs.DataError, match="names patients"):
        replay(cohort.preparation, new, ["ill"])
    assert replay(cohort.preparation, new, ["urea"]) is new  # one patient's correction
    defined = replay(cohort.preparation, new.define(twice=lambda x: 2 * x), ["t"])
    assert defined.column("t").tolist() == list(2 * RAW.age)


def test_steps_as_version_1_files_hold_them():
    new = cs.Cohort(RAW)
    limited = replay([Definition("age", "pmin(age, 90)"), Definition("old", "age > 80")], new)
    assert limited.column("age").max() == 90
    assert limited.column("old").sum() == 2
    recoded = Change("preparation", "dm was recoded: 1 as 0; 2 as 1.", column="dm", source="dm")
    for steps, by_hand in (
        ([Definition("z", "scale(age)")], new.derive(z="scale(age)")),
        ([Definition("age", "age / 10")], new.derive(age="age / 10")),
        ([recoded.step], new.recode(dm={1: 0, 2: 1})),
    ):
        with pytest.raises(cs.DataError, match="prepared values"):
            replay(steps, new)
        assert replay(steps, by_hand) is by_hand


def test_a_joined_table_brings_its_steps():
    results = cs.Cohort(RAW[["id", "urea"]]).derive(urea="log(urea)")
    joined = cs.Cohort(RAW[["id", "age"]], id="id").join(results)
    with pytest.raises(cs.DataError, match="log"):
        replay(joined.preparation, cs.Cohort(RAW))


def test_assigning_a_column_equals_preparing_those_values():
    def prepare(frame):
        cohort = cs.Cohort(frame).derive(age2="(age - 60)^2", both="age2 * dm", other="urea")
        cohort = cohort.derive(age="pmin(age, 90)", both="both + 1").band("age", [50])
        return cohort.rename(age="years").flag({"years": (None, 60)})

    cohort, ages = prepare(RAW), np.linspace(20, 80, len(RAW))
    assert dependents(cohort.preparation, "years") == {"age2", "both", "age_band", "years_high"}
    pd.testing.assert_frame_equal(
        assign(cohort, {"years": ages}).frame, prepare(RAW.assign(age=ages)).frame
    )


def test_assigning_keeps_what_was_learnt_and_what_is_set():
    cohort = cs.Cohort(RAW).derive(c="age - mean(age)", c2="c^2")
    assert set(assign(cohort, {"age": np.full(8, 70.0)}).column("c2")) == {36}
    assert set(assign(cohort, {"age": np.full(8, 70.0), "c": np.ones(8)}).column("c2")) == {1}


@pytest.mark.parametrize(
    "after", [lambda c: c.drop("urea"), lambda c: c.derive(age="age / 10")], ids=["gone", "changed"]
)
def test_a_column_that_cannot_follow_is_refused_only_if_used(after):
    cohort = after(cs.Cohort(RAW).derive(ratio="urea / age", twice="2 * ratio"))
    changed = assign(cohort, {"age": np.ones(8)})
    assert set(changed.column("age")) == {1}
    for name in ("ratio", "twice"):
        with pytest.raises(cs.DataError, match="cannot be worked out"):
            changed.column(name)


def test_a_column_in_another_letter_case_is_prepared_too(path):
    prepared, steps, columns = trained(path, "limit")
    assert_same(replay(steps, cs.Cohort(RAW.rename(columns=str.upper))), prepared, columns)


def test_constants_of_r_are_kept_by_value():
    prepared = cs.Cohort(RAW).derive(x="ifelse(AGE > 60, pi, T)")
    assert_same(replay(prepared.preparation, cs.Cohort(RAW.assign(pi=0))), prepared, ["x"])


@pytest.mark.parametrize(
    "condition",
    [
        'name == "Person 7"',
        'startswith(name, "Person 7")',
        'age > 40 & name %in% c("Person 7", "Person 8")',
        "nhs == 9434760007",
        "between(id, 7007, 7009)",
        "id <= 7007 | age > 40",
    ],
)
def test_conditions_name_no_patient(condition):
    k = np.repeat(np.arange(30), 4)
    frame = pd.DataFrame({"id": 7000 + k, "nhs": 9434760000 + k, "age": 30 + k, "site": k % 3})
    cohort = cs.Cohort(frame.assign(name=[f"Person {i}" for i in k]), id="id")
    cohort = cohort.derive(marked=condition).exclude(condition)
    shown = repr([cohort.methods, cohort.exclusions, cohort.preparation])
    assert not re.search("Person|007", shown)
    assert ("age > 40" in shown) == ("age" in condition)
    assert "age == 50 | site == 1" in repr(cohort.exclude("age == 50 | site == 1").methods)
