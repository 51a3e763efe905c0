"""What the XML of an .xlsx workbook says, and its reader does not pass on."""

from __future__ import annotations

import re
import zipfile
from xml.etree import ElementTree

from covstats.errors import FileError

MAX_CELLS = 100_000_000

_CELL = rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"'
_FORMULA = rb"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v>([^<]*)</v>)?"

Place = tuple[int, int]  # row and column, from 0


def check_extent(archive: zipfile.ZipFile) -> None:
    """One stray value in a far corner would make the reader fill memory with empty cells."""
    for name in archive.namelist():
        if not name.startswith("xl/worksheets/sheet"):
            continue
        xml = archive.read(name)
        last_row = re.match(rb'<row r="(\d+)', xml[xml.rfind(b'<row r="') :])
        wide = set(re.findall(rb'<c r="([A-Z]{2,})\d+"[^>/]*>', xml)) | {b"Z"}
        if last_row and int(last_row[1]) * (max(map(_column, wide)) + 1) > MAX_CELLS:
            raise FileError(
                f"A sheet spans more than the limit of {MAX_CELLS:,} cells. Delete any stray "
                "cells far from the table, or save it as CSV."
            )


def unsaved_formulas(archive: zipfile.ZipFile, sheet: str) -> list[Place]:
    """A program that writes a formula leaves its value empty, or 0, for Excel to work out."""
    xml = _sheet(archive, sheet)
    formulas = re.findall(_CELL + _FORMULA, xml) if b"<f" in xml else []
    deferred = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    all_zero = deferred and all(value == b"0" for *_, value in formulas)
    return [
        (int(row) - 1, _column(letters))
        for letters, row, attributes, value in formulas
        if all_zero or not (value or b't="str"' in attributes)
    ]


def percentages(archive: zipfile.ZipFile, sheet: str) -> list[Place]:
    """The cells that show a hundred times their value."""
    if "xl/styles.xml" not in archive.namelist():
        return []
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    formats = {"9", "10"} | {  # those built in, and any with a % that is not mere text
        form.get("numFmtId")
        for form in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in re.sub(r'"[^"]*"|[\\_*].', "", form.get("formatCode", ""))
    }
    cell_styles = styles.findall("{*}cellXfs/{*}xf")
    numbers = [b"%d" % i for i, style in enumerate(cell_styles) if style.get("numFmtId") in formats]
    cells = re.findall(_CELL + rb'[^>]* s="(?:%b)"' % b"|".join(numbers), _sheet(archive, sheet))
    return [(int(row) - 1, _column(letters)) for letters, row in cells]


def _sheet(archive: zipfile.ZipFile, name: str) -> bytes:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(s for s in book.iterfind("{*}sheets/{*}sheet") if s.get("name") == name)
    key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return archive.read("xl/" + target.removeprefix("/").removeprefix("xl/"))


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(letters[::-1])) - 1
