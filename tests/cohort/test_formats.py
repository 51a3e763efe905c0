import datetime as dt
import decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

import covstats as cs

TABLE = [
    ["id", "admitted", "crp", "icu", "ward"],
    ["001", dt.datetime(2020, 3, 14, 9, 30), 12.5, True, "East"],
    ["002", dt.date(2020, 4, 3), "NA", False, 7],
    ["003", None, "1.25", "yes", "West"],
]


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "patients.xlsx")
        return tmp_path / "patients.xlsx"

    return workbook


def test_a_workbook_as_people_keep_it(workbook, listed):
    rows = [["Ward list"], [], *([None, *row] for row in TABLE), [], [None, "Kept by the ward"]]
    cohort = cs.read(workbook(Notes=[["Read me"], ["first"]], Patients=rows))
    assert cohort.columns == TABLE[0]
    assert listed(cohort, "id") == ["001", "002", "003"]
    assert listed(cohort, "admitted") == [TABLE[1][1], pd.Timestamp(2020, 4, 3), None]
    assert listed(cohort, "crp") == [12.5, None, 1.25]
    assert listed(cohort, "icu") == [True, False, True]
    assert listed(cohort, "ward") == ["East", "7", "West"]
    assert 'The sheet "Patients"' in cohort.methods[0].text


def test_choosing_a_sheet(workbook):
    path = workbook(First=TABLE, Second=TABLE[:2])
    with pytest.warns(cs.CovstatsWarning, match="'First' was read, not 'Second'"):
        assert len(cs.read(path)) == 3
    assert len(cs.read(path, sheet="Second")) == len(cs.read(path, sheet=2)) == 1
    with pytest.raises(cs.FileError, match="'First', 'Second'"):
        cs.read(path, sheet=0)


def test_stored_numbers_ignore_the_decimal_mark(workbook, listed):
    path = workbook(Data=[["typed", "x"], ["12,5", 1.234], ["1,5", "NA"], ["2,5", 2.345]])
    assert listed(cs.read(path, decimal=",")) == [1.234, None, 2.345]


def test_ids_too_long_for_a_spreadsheet(workbook):
    with pytest.raises(cs.DataError, match=r"Export the ids .*as text"):
        cs.read(workbook(Data=[["id", "age"], [12345678901234567, 60]]), id="id")


def test_a_stray_cell_in_the_far_corner(workbook):
    book = openpyxl.load_workbook(path := workbook(Data=TABLE))
    book.active["XFD1048576"] = "stray"
    book.save(path)
    with pytest.raises(cs.FileError, match="limit of 100,000,000 cells"):
        cs.read(path)


def test_parquet(tmp_path, listed):
    columns = {
        "id": [2**60 + 1, None],
        "stage": pa.DictionaryArray.from_arrays([1, 0], ["Mild", "Grave"]),
        "day": [dt.date(2020, 3, 14), None],
        "dose": [decimal.Decimal("1.5"), decimal.Decimal("99")],
        "typed": ["1.5", "2"],
        "icu": [True, None],
        "nested": [[1], [2, 3]],
        "code": [1, 2],
    }
    pyarrow.parquet.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    cohort = cs.read(path, missing=[99], text="code")
    assert listed(cohort, "id") == [str(2**60 + 1), None]
    assert list(cohort.column("stage").cat.categories) == ["Mild", "Grave"]
    assert listed(cohort, "day") == [pd.Timestamp(2020, 3, 14), None]
    assert listed(cohort, "dose") == [1.5, None]
    assert listed(cohort, "typed") == ["1.5", "2"]
    assert listed(cohort, "icu") == [True, None]
    assert listed(cohort, "code") == ["1", "2"]


@pytest.fixture
def coded():
    return pd.DataFrame(
        {
            "id": ["001", "002", "003"],
            "grade": [3.0, 1, 2],
            "icu": [1.0, 2, 2],
            "age": [60.0, 999, 70],
            "pain": [0.0, 4, 10],
            "day": [dt.date(2020, 3, 14), None, dt.date(2020, 4, 3)],
        }
    )


VALUE_LABELS = {
    "grade": {1: "None", 2: "Mild", 3: "Grave"},
    "icu": {1: "Yes", 2: "No"},
    "age": {999: "Not asked"},
    "pain": {0: "No pain", 10: "Worst"},
}


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_labels_from_stata_and_spss(tmp_path, listed, coded, suffix):
    write, path = getattr(pyreadstat, f"write_{suffix}"), tmp_path / f"a.{suffix}"
    write(coded, path, column_labels={"age": "Age, years"}, variable_value_labels=VALUE_LABELS)
    cohort = cs.read(path)
    assert cohort.labels == {"age": "Age, years"}
    assert listed(cohort, "id") == ["001", "002", "003"]
    assert listed(cohort, "grade") == ["Grave", "None", "Mild"]
    assert list(cohort.column("grade").cat.categories) == ["None", "Mild", "Grave"]
    assert listed(cohort, "icu") == ["Yes", "No", "No"]
    assert listed(cohort, "pain") == [0, 4, 10]
    assert listed(cohort, "day")[:2] == [pd.Timestamp(2020, 3, 14), None]
    with pytest.raises(cs.DataError, match=r"999 = Not asked.*missing=\{'age': \[999\]\}"):
        cohort.column("age")
    assert listed(cs.read(path, missing={"age": [999]}), "age") == [60, None, 70]
    assert listed(cs.read(path, numbers=["age", "grade"]), "grade") == [3, 1, 2]
    assert listed(cs.read(path, text="age"), "age") == ["60", "Not asked", "70"]


def test_declared_missing_codes(tmp_path, listed, coded):
    ranges = {"age": [{"lo": 900, "hi": 999}], "grade": [3]}
    spss, stata = tmp_path / "a.sav", tmp_path / "a.dta"
    pyreadstat.write_sav(coded, spss, variable_value_labels=VALUE_LABELS, missing_ranges=ranges)
    assert listed(cs.read(spss), "age") == [60, None, 70]
    assert listed(cs.read(spss), "grade") == [None, "None", "Mild"]
    pyreadstat.write_dta(
        pd.DataFrame({"x": [1, "a", 2]}),
        stata,
        missing_user_values={"x": ["a"]},
        variable_value_labels={"x": {"a": "Refused", 1: "Low", 2: "High"}},
    )
    assert listed(cs.read(stata)) == ["Low", None, "High"]


def test_sas_transport(tmp_path, listed, coded):
    pyreadstat.write_xport(coded, path := tmp_path / "a.xpt", column_labels={"age": "Age, years"})
    cohort = cs.read(path, missing={"age": 999})
    assert cohort.labels == {"age": "Age, years"}
    assert listed(cohort, "age") == [60, None, 70]
    assert listed(cohort, "day")[0] == pd.Timestamp(2020, 3, 14)
