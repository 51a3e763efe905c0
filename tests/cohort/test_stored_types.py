"""What a typed format says of a column is believed."""

import datetime as dt
import decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import covstats as cs

FROM_R = Path(__file__).parents[1] / "data" / "r"
DAY = pd.Timestamp(2020, 3, 14)
SINCE_1960 = (DAY - pd.Timestamp(1960, 1, 1)).days
SINCE_1582 = (DAY.date() - dt.date(1582, 10, 14)).days
MORNING, HOURS_30 = DAY + pd.Timedelta(hours=9), pd.Timedelta(hours=30)


@pytest.mark.parametrize(
    ("suffix", "shown", "stored", "meant"),
    [
        *(("dta", f, SINCE_1960, DAY) for f in ("%td", "%tdDD/NN/CCYY", "%dM_d,_CY", "%-td")),
        ("dta", "%td", -1, pd.Timestamp(1959, 12, 31)),
        ("dta", "%tcDDmonCCYY_HH:MM", (SINCE_1960 * 24 + 9) * 3.6e6, MORNING),
        ("dta", "%tcHH:MM", 30 * 3.6e6, HOURS_30),
        ("dta", "%tw", 60 * 52 + 10, pd.Timestamp(2020, 3, 11)),
        ("dta", "%tmMon_CCYY", 60 * 12 + 2, pd.Timestamp(2020, 3, 1)),
        ("dta", "%tq", 60 * 4 + 1, pd.Timestamp(2020, 4, 1)),
        ("dta", "%th", 60 * 2 + 1, pd.Timestamp(2020, 7, 1)),
        ("dta", "%ty", 2020, 2020),
        *(("sav", f, SINCE_1582 * 86_400, DAY) for f in ("EDATE10", "ADATE8", "MOYR8")),
        (
            "sav",
            "DATETIME23.2",
            (SINCE_1582 * 24 + 9) * 3600 + 0.25,
            MORNING + pd.Timedelta("250ms"),
        ),
        *(("sav", f, 108_000, HOURS_30) for f in ("TIME8", "DTIME11")),
        *(("xpt", f, SINCE_1960, DAY) for f in ("DATE9.", "DDMMYYS10.", "MONYY7.", "E8601DA10.")),
        *(("xpt", f, (SINCE_1960 * 24 + 9) * 3600, MORNING) for f in ("DATETIME20.", "DTDATE9.")),
        *(("xpt", f, 108_000, HOURS_30) for f in ("TIME8.", "HHMM5.")),
        ("xpt", "BEST12.", 108_000, 108_000),
    ],
)
def test_dates_and_durations_in_any_display_format(tmp_path, listed, suffix, shown, stored, meant):
    write = getattr(pyreadstat, "write_xport" if suffix == "xpt" else f"write_{suffix}")
    frame = pd.DataFrame({"n": [1, 2], "x": [stored, np.nan]})
    write(frame, path := tmp_path / f"a.{suffix}", variable_format={"x": shown})
    assert listed(cs.read(path)) == [meant, None]


@pytest.fixture(params=["file", "folder"])
def parquet(request, tmp_path):
    def parquet(table, **options):
        pq.write_table(pa.table(table), path := tmp_path / "a.parquet", row_group_size=2)
        return cs.read(path if request.param == "file" else tmp_path, **options)

    return parquet


def test_decimals_and_short_floats_meet_their_cut_offs(parquet):
    typed = [1.2, 5.7, 99.9, 0.35]
    columns = {
        "k": pa.array([decimal.Decimal(str(x)) for x in typed], pa.decimal128(20, 9)),
        "h": pa.array(typed, pa.float32()),
    }
    assert parquet(columns).collect().frame.to_dict("list") == {"k": typed, "h": typed}
    assert parquet(columns, missing=[99.9]).collect().frame.isna().sum().tolist() == [1, 1]


@pytest.mark.parametrize("kind", ["float32", "Float32"])
def test_short_floats_in_a_frame_do_not_cross_a_cut_off(kind):
    cohort = cs.Cohort(pd.DataFrame({"h": pd.array([5.6, 5.7, 5.8], kind)}))
    for condition in (
        "h >= 5.7",
        "h %in% c(5.7, 5.8)",
        "cut(h, c(0, 5.7, 9), right = F, labels = F) == 2",
    ):
        assert len(cohort.include(condition)) == 2


def test_any_six_digits_survive_a_short_float(parquet):
    rng = np.random.default_rng(1)
    digits, powers = rng.integers(-999_999, 999_999, 200), rng.integers(-12, 1, 200)
    typed = [float(f"{a}e{b}") for a, b in zip(digits, powers, strict=True)]
    others = np.float32([*rng.normal(size=196), np.inf, 0, 1e-40, 3e38])
    frame = parquet({"x": pa.array(typed, pa.float32()), "y": others}).collect().frame
    assert frame["x"].tolist() == typed
    assert (frame["y"].to_numpy(np.float32) == others).all()


def test_stata_s_floats(tmp_path, listed):
    frame = pd.DataFrame({"x": np.float32([5.7, 99.9, np.nan])})
    frame.to_stata(path := tmp_path / "a.dta", write_index=False)
    assert listed(cs.read(path, missing=[99.9])) == [5.7, None, None]


def test_stored_text_stays_text(parquet, tmp_path, listed):
    frame = pd.DataFrame({"x": ["250.0", "250.00", "401"], "y": ["1.2.3", "1.2.4", "10:30"]})
    pyreadstat.write_dta(frame, path := tmp_path / "a.dta")
    for cohort in (parquet(frame).collect(), cs.read(path)):
        assert cohort.frame.to_dict("list") == frame.to_dict("list")
        assert not cohort.faults


def test_stored_text_becomes_numbers_or_dates_on_request(parquet, listed):
    columns = {"x": ["61", "<18"], "iso": ["2020-03-14"] * 2, "day": ["14/03/2020"] * 2}
    columns["level"] = pa.array(["5", "<2"]).dictionary_encode()
    assert listed(parquet(columns).collect(), "iso") == [DAY] * 2
    cohort = parquet(columns, numbers=["x", "level"], dates="dmy").collect()
    assert (listed(cohort), listed(cohort, "level")) == ([61, 18], [5, 2])
    assert listed(cohort, "day") == [DAY] * 2


def test_measurements_stored_as_text_are_no_factor(parquet, listed, remedy):
    columns = {"x": [str(age) for age in range(40, 70)]}
    fault = parquet(columns).faults["x"]
    assert listed(parquet(columns, **remedy(fault, "numbers")).collect()) == [*range(40, 70)]
    assert listed(parquet(columns, **remedy(fault, "text")).collect()) == columns["x"]


def test_times_and_last_days_in_parquet(parquet, listed):
    columns = {
        "x": pa.array([dt.time(1, 30), None], pa.time32("s")),
        "end": [DAY.date(), dt.date(9999, 12, 31)],
    }
    cohort = parquet(columns, missing=["9999-12-31"]).collect()
    assert (listed(cohort), listed(cohort, "end")) == ([pd.Timedelta("90min"), None], [DAY, None])


def test_a_named_index_is_a_column(parquet, listed, monkeypatch):
    monkeypatch.setattr("covstats.cohort.folder.PARTITION_ROWS", 2)
    frame = pd.DataFrame({"x": [5, 6, 7]}, pd.RangeIndex(1, 4, name="patient"))
    assert listed(parquet(frame).collect(), "patient") == [1, 2, 3]
    assert parquet(frame.rename_axis(None)).columns == ["x"]


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary(2)])
def test_bytes(parquet, listed, kind):
    cohort = parquet(
        {"x": pa.array([b"ab", b"cd"], kind), "scan": pa.array([b"\xff\xd8"] * 2, kind)}
    )
    assert "scan holds bytes that are not" in cohort.faults["scan"]
    assert listed(cohort.drop("scan").collect()) == ["ab", "cd"]


def test_subfolders_keep_their_zeros(tmp_path, listed):
    frame = pd.DataFrame({"state": ["01", "09"], "year": [2019, 2020], "x": [5, 6]})
    frame.to_parquet(tmp_path, partition_cols=["state", "year"])
    cohort = cs.read(tmp_path).collect()
    assert (listed(cohort, "state"), listed(cohort, "year")) == (["01", "09"], [2019, 2020])


def test_a_data_frame_from_r(listed):
    cohort = cs.read(FROM_R / "patients.rds")
    assert {name: listed(cohort, name) for name in cohort.columns} == {
        "id": ["001", "002", "003"],
        "age": [61, None, 70],
        "crp": [12.5, 3.1, None],
        "icu": [True, None, False],
        "stage": ["Grave", None, "Mild"],
        "town": ["Évora", None, "Peña"],
        "day": [DAY, None, pd.Timestamp(1950, 1, 2)],
        "taken": [pd.Timestamp("2020-07-01 09:30", tz="Europe/Berlin"), None, None],
        "clock": [pd.Timestamp("2020-07-01 09:30"), None, None],
        "stay": [HOURS_30, pd.Timedelta("90min"), None],
        "time": [pd.Timedelta("90min"), None, pd.Timedelta(0)],
        "long": ["12345678901234567", None, "1"],
        "row": [1, 2, 3],
        "sex": ["Female", None, "Male"],
        "ward": ["East", "West", "East"],
    }
    assert cohort.labels == {"age": "Age, years"}
    assert len(cohort.include("stage > 'Mild'")) == 1


def test_a_saved_r_session(listed, remedy):
    with pytest.raises(cs.FileError, match="'first', 'second'") as refusal:
        cs.read(path := FROM_R / "session.RData")
    assert listed(cs.read(path, **remedy(refusal.value, "sheet")), "id") == [1, 2]
    both = cs.read(path, sheet="*")
    assert listed(both, "source") == ["first", "first", "second"]
    assert listed(both, "arm") == ["B", "A", "C"]
    with pytest.raises(cs.FileError, match="no data frame"):
        cs.read(FROM_R / "vector.rds")


def test_a_deep_copy_holds_flags_as_bytes_and_gives_them_out_as_they_came(monkeypatch):
    monkeypatch.setattr("covstats.cohort.copying._DEEP", True)
    monkeypatch.setattr("covstats.cohort.copying._MANY_ROWS", 0)
    frame = pd.DataFrame({"flag": [0, 1, 1], "count": [0, 300, 1], "age": [50.0, 60, 70]})
    before, cohort = frame.copy(), cs.Cohort(frame)
    frame.iloc[0] = 1
    assert cohort.column_values("flag").data.nbytes == 3
    pd.testing.assert_frame_equal(cohort.frame, before)
    pd.testing.assert_series_equal(cohort.column("flag"), before["flag"])
    derived = cohort.define(dose=lambda flag: flag * 500).derive(a="dose(flag)", b="flag * 500")
    assert derived.frame[["a", "b"]].sum().tolist() == [1000, 1000]


def test_many_columns_that_are_read_at_once_keep_their_own_values():
    rng = np.random.default_rng(0)
    kinds = ["float64", "int64", "Int64", "bool", "category", "str"] * 10
    frame = pd.DataFrame(rng.integers(9, size=(5, 60))).add_prefix("x")
    frame = frame.astype(dict(zip(frame.columns, kinds, strict=True)))
    cohort = cs.Cohort(frame)
    for name in frame:
        together, alone = cohort.values(name), cs.Cohort(frame).values(name)
        assert (together.kind, together.levels) == (alone.kind, alone.levels)
        assert together.data.tolist() == alone.data.tolist()
