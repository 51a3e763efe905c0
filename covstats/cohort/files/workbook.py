"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import python_calamine as calamine

from covstats.cohort.files import xlsx
from covstats.cohort.files.grid import Grid, from_rows
from covstats.cohort.files.header import find_header
from covstats.cohort.files.missing_marks import UNSAVED
from covstats.cohort.files.options import Options, chosen
from covstats.errors import FileError, examples, warn

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LOCKED = "It is protected by a password. Open it, and save a copy without one."
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Rows = list[list[Any]]


def read_workbook(data: bytes, options: Options) -> Iterator[Grid]:
    archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
    parts = archive.namelist() if archive else []
    if archive:
        xlsx.check_extent(archive)
    elif "EncryptedPackage".encode("utf-16-le") in data:
        raise FileError(_LOCKED)
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    except calamine.PasswordError:
        raise FileError(_LOCKED) from None
    with book:
        opendocument = archive if "content.xml" in parts else None
        for sheet in _sheets(book, options.sheet, has_merges=not opendocument):
            merged = _spans(opendocument, sheet.name) if opendocument else sheet.merged_cell_ranges
            grid = _grid(sheet, merged, archive if "xl/workbook.xml" in parts else None, options)
            yield replace(grid, sheet=sheet.name if len(book.sheet_names) > 1 else "")


def _sheets(book: Any, wanted: Any, has_merges: bool) -> list[Any]:
    def load(name: str) -> Any:
        return book.get_sheet_by_name(name, load_merged_cells=has_merges)

    visible = [
        about.name
        for about in book.sheets_metadata
        if about.typ == calamine.SheetTypeEnum.WorkSheet
        and about.visible == calamine.SheetVisibleEnum.Visible
    ]
    sheets = list(map(load, chosen("*" if wanted is None else wanted, book.sheet_names, visible)))
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1] or sheets[:1]
    if wanted is not None:
        return sheets if isinstance(wanted, list | tuple) else tables
    if len(tables) > 1:
        warn(
            f"Only the sheet {tables[0].name!r} was read, not "
            f"{examples(sheet.name for sheet in tables[1:])}. Choose one with "
            f"sheet={tables[1].name!r}, or put all one above the other with sheet='*'."
        )
    return tables[:1]


def _grid(sheet: Any, merged: Iterable[Any], xml: zipfile.ZipFile | None, options: Options) -> Grid:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    names, above, set_aside = find_header(rows[: options.head_rows], options)
    if rows and len(names) != len(rows[0]):
        raise FileError(f"It has {len(rows[0])} columns, but header names {len(names)}.")
    for row, column in xlsx.unsaved_formulas(xml, sheet.name) if xml else ():
        if row < len(rows) and column < len(names):
            rows[row][column] = UNSAVED
    # numbers= takes the 55 from the text ">55%", and so must from the 0.55 that is shown as 55%.
    wanted = [str(name).casefold().split() for name in options.numbers]
    taken = {i for i, name in enumerate(names) if name.casefold().split() in wanted}
    faults = {}
    if xml and taken:
        for row, column in xlsx.percentages(xml, sheet.name):
            if column in taken and row < len(rows) and type(rows[row][column]) in (int, float):
                rows[row][column] = float(f"{100 * rows[row][column]:.15g}")
    elif taken:
        faults = {names[i]: f for i in taken if (f := _two_scales(names[i], i, rows[above:]))}
    for (top, left), (bottom, right) in merged:
        if above <= top < len(rows) and left < len(names):
            _fill(rows[top : bottom + 1], left, min(right + 1, len(names)))
    return replace(from_rows(names, rows[above:], above), faults=faults, set_aside=set_aside)


def _spans(archive: zipfile.ZipFile, sheet: str) -> Iterator[Any]:
    """The merged ranges of an OpenDocument sheet, which the reader does not give."""

    def count(element: Any, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    if b"-spanned" not in (xml := archive.read("content.xml")):
        return
    tables = ElementTree.fromstring(xml).iter(f"{_TABLE}table")
    top = 0
    for row in next(t for t in tables if t.get(f"{_TABLE}name") == sheet).iter(
        f"{_TABLE}table-row"
    ):
        left = 0
        for cell in row:
            down, across = count(cell, "rows-spanned") - 1, count(cell, "columns-spanned") - 1
            if down or across:
                yield (top, left), (top + down, left + across)
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")


def _fill(rows: Rows, start: int, stop: int) -> None:
    """A merged range's value in each of its cells. A row with nothing else stays as it is."""
    value = rows[0][start]
    for row in rows:
        if any(cell != "" for cell in row[:start] + row[stop:]):
            row[start:stop] = [value] * (stop - start)


def _two_scales(name: str, column: int, rows: Rows) -> str:
    cells = [row[column] for row in rows]
    signed = [cell for cell in cells if isinstance(cell, str) and "%" in cell]
    if not (signed and any(isinstance(cell, float) for cell in cells)):
        return ""
    return (
        f"{name} holds {examples(signed)} beside numbers, and in this format 55% cannot be told "
        "from 0.55. Save the workbook as .xlsx."
    )
