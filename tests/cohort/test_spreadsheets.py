"""What a workbook holds besides its cells' values: merged ranges, formats and formulas."""

import datetime as dt
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlsxwriter

import covstats as cs


@pytest.fixture
def sheet(tmp_path):
    def sheet(rows, merged=(), formats=None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        for cell, shown in (formats or {}).items():
            book.active[cell].number_format = shown
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return sheet


def test_a_heading_merged_over_two_columns(sheet, listed):
    rows = [
        ["List"],
        ["id", "CRP", None, "died"],
        [None, "day 1", "day 7"],
        [1, 5, 6, 0],
        [2, 7, 8, 1],
    ]
    cohort = cs.read(sheet(rows, ["A1:D1", "A2:A3", "B2:C2", "D2:D3"]))
    assert cohort.columns == ["id", "CRP day 1", "CRP day 7", "died"]
    assert listed(cohort, "CRP day 7") == [6, 8]


def test_a_merged_value_belongs_to_each_of_its_cells(sheet, listed):
    rows = [["site", "id", "a", "x"], ["North", 1, 5, 6], [None, 2, 0], [None, 3, 7, 8]]
    rows += [["South", 4, 1, 2], [], [None, 5, 3, 4], [], ["Kept by the ward"]]
    cohort = cs.read(sheet(rows, ["A2:A4", "C3:D3", "A5:A6", "B5:B6", "A9:C9"]))
    assert listed(cohort, "site") == ["North", "North", "North", "South", None]
    assert listed(cohort) == [6, 0, 8, 2, 4]


def test_dates_that_a_spreadsheet_swapped(sheet, listed, remedy):
    days = [dt.date(2020, 3, 4), dt.datetime(2020, 11, 4, 9), "17/04/2020"]
    path = sheet([["n", "x"], *enumerate(days)])
    for options in ({}, {"dates": "dmy"}):
        fault = cs.read(path, **options).faults["x"]
        assert "swapped their days and months" in fault
        mended = listed(cs.read(path, **options, **remedy(fault, "swapped")))
        assert [(day.month, day.day) for day in mended] == [(4, 3), (4, 11), (4, 17)]
        assert [day.month for day in listed(cs.read(path, **options, swapped=False))] == [3, 11, 4]


def test_dates_that_cannot_have_been_swapped(sheet, listed):
    days = [dt.date(2020, 3, 4), dt.date(2020, 3, 25), "17/04/2020"]
    path = sheet([["n", "x"], *enumerate(days)])
    assert [day.month for day in listed(cs.read(path, dates="dmy", swapped=True))] == [3, 3, 4]


def test_percentages_are_taken_as_they_are_shown(sheet, listed, remedy):
    rows = [["n", "x"], *enumerate([0.55, ">55%", 1.05, 60, 45])]
    path = sheet(rows, formats={"B2": "0%", "B4": "0.0%", "B6": '0"%"'})
    cohort = cs.read(path, **remedy(cs.read(path).faults["x"], "numbers"))
    assert listed(cohort) == [55, 55, 105, 60, 45]


def test_times_and_durations(sheet, listed):
    path = sheet([["n", "x"], [1, dt.time(1, 30)], [2, dt.timedelta(hours=30)], [3, "47:37"]])
    assert listed(cs.read(path)) == list(pd.to_timedelta([90, 1800, 2857], "min"))


def test_formulas_without_a_value(sheet, listed):
    path = sheet([["n", "x"], [1, "=A2*2"], [2, "#NAME?"], [3, 6], [4, "#DIV/0!"]])
    with pytest.warns(cs.CovstatsWarning, match="2 cells of 'x' became missing"):
        cohort = cs.read(path)
    assert listed(cohort) == [None, None, 6, None]
    assert "(n = 3)" in cohort.methods[0].text


def test_formulas_with_a_placeholder_of_zero(tmp_path, listed):
    def saved(*values):
        with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
            page = book.add_worksheet()
            page.write_row(0, 0, ["n", "x"])
            for row, value in enumerate(values, 1):
                page.write(row, 0, row)
                page.write_formula(row, 1, f"=A{row + 1}-1", None, value)
        return path

    assert listed(cs.read(saved(0, 1))) == [0, 1]
    with pytest.warns(cs.CovstatsWarning, match="2 cells"):
        assert listed(cs.read(saved(0, 0))) == [None, None]


def test_opendocument(tmp_path, listed):
    def cell(value, attributes=""):
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        start = f'<table:table-cell office:value-type="{kind}" {attributes}>'
        return f"{start}<text:p>{value}</text:p></table:table-cell>"

    rows = [
        cell("x") + cell("site"),
        cell(0.55) + cell("North", 'table:number-rows-spanned="2"'),
        cell("over 55%") + "<table:covered-table-cell/>",
    ]
    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path := tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
            f'<table:table table:name="A">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    cohort = cs.read(path, numbers="x")
    assert listed(cohort, "site") == ["North", "North"]
    assert "55% cannot be told from 0.55" in cohort.faults["x"]


def test_a_password(read):
    locked = b"\xd0\xcf\x11\xe0" + bytes(500) + "EncryptedPackage".encode("utf-16-le")
    with pytest.raises(cs.FileError, match="password"):
        read(locked, "a.xlsx")
