"""Finding the names of the columns, below any titles and above the first patient."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from covstats.cohort.files.grid import cell_text
from covstats.cohort.files.missing_marks import DASHES, ERRORS, MARKS, NO_VALUE
from covstats.cohort.files.options import Options
from covstats.errors import FileError, examples

MAX_COLUMNS = 50_000
FIGURES = re.compile(r"[-+]?\d[-+\d.,:/ eET]*")

_DIGITS = re.compile(r"\d+")
_NOTHING = {*MARKS, *DASHES, *ERRORS}
_COMPARED_ROWS = 30

Row = list[str]


class Header(NamedTuple):
    names: Row
    above: int  # the rows above the data
    set_aside: int = 0  # those of them that lie below the names


def find_header(head: Sequence[Sequence[Any]], options: Options) -> Header:
    header = options.header
    if isinstance(header, Sequence):
        return Header(list(map(str, header)), 0)
    rows = [[cell_text(cell).strip() for cell in row] for row in head]
    if not any(map(any, rows)):
        raise FileError("It is empty.")
    if max(map(len, rows)) > MAX_COLUMNS:
        raise FileError(f"It has more than the limit of {MAX_COLUMNS:,} columns.")
    if header is False:
        widths = Counter(len(row) for row in rows if any(row))
        width = max(widths, key=lambda width: (widths[width], width))
        return Header([f"column_{i + 1}" for i in range(width)], 0)
    if header is None:
        names, above = _names(rows, options.skip)
    elif header <= len(rows):
        names, above = rows[header - 1], header
    else:
        raise FileError(f"It has no row {header} to use as the header.")
    units = (
        above + 1 not in options.skip
        and above < len(rows)
        and _holds_units(rows[above], rows[above + 1 :])
    )
    return Header(names, above + units, int(units))


def _names(rows: list[Row], skip: Sequence[int]) -> tuple[Row, int]:
    """The names, which may take up several rows, and the number of the last of those."""
    first = _row_of_names(rows)
    names, above = rows[first], first + 1
    for upper in reversed(rows[:first]):
        if not any(upper) or (upper[0] and len(_words(upper)) < 2):  # a gap, or a title
            break
        if all(names := _joined(upper, names)):
            break
    while above < len(rows) and above + 1 not in skip and _divides(names, rows, above):
        names, above = _joined(names, rows[above]), above + 1
    for number, row in enumerate(rows[: first + 1], 1):  # none of these may be a patient's
        if 4 * _filled(row) >= 3 * _filled(rows[first]) and _holds_values(row, rows[above:]):
            raise FileError(
                f"Row {number} holds {examples(row)}, which look like values, not names. Read "
                "with header=False if there are no names, or give them, as in "
                f"header=['id', 'age'], or give their row, as in header={number}."
            )
    return names, above


def _row_of_names(rows: list[Row]) -> int:
    """Titles fill few cells, and headings over groups of columns hold few different words."""
    filled, words = np.array(list(map(_filled, rows))), list(map(_words, rows))
    score = np.where(2 * filled > filled.max(), [len(set(row)) for row in words], -1)
    first = int(np.argmax(score >= 0.8 * score.max()))
    # Names that are repeated or blank can make the first patient's row look better.
    for row in reversed(range(first)):
        figures = [i for i, cell in enumerate(rows[first]) if FIGURES.fullmatch(cell)]
        names_them = figures and all(any(rows[row][i : i + 1]) for i in figures)
        as_full = filled[first] <= filled[row] <= score[row] + 1
        if 1 < filled[row] == len(words[row]) and (names_them or as_full):
            first = row
    # A title with commas in it can be as wide as the table, but stands apart from it.
    below = next((row for row in range(first + 1, len(rows)) if filled[row]), None)
    apart = below and (below > first + 1 or rows[first][0].startswith("#"))
    if not (below and apart and filled[below] == score[below]):
        return first
    return below if _holds_names(rows[below], rows[below + 1 :]) else first


def _joined(upper: Row, lower: Row) -> Row:
    """Two rows of names as one. "CRP" over "day 1" and "day 7" gives "CRP day 1" and so on."""
    pairs, heading = [], ""
    for over, under in zip_longest(upper[: len(lower)], lower, fillvalue=""):
        heading = over or (heading if under else "")  # merged cells are blank after the first
        pairs.append((heading, "" if under == heading else under))
    if all(under for over, under in pairs if over):  # the lower row may do by itself
        starts = dict(reversed(pairs))
        series = Counter(a for a, b in pairs if _shape(b) == _shape(starts[a]))
        repeats = Counter(lower)
        return [
            f"{a} {b}".strip()
            if repeats[b] > 1 or (series[a] > 1 and _shape(b) == _shape(starts[a]))
            else b
            for a, b in pairs
        ]
    spans = Counter(over for over, _ in pairs)
    return [f"{a} {b}".strip() if spans[a] > 1 or not a else a for a, b in pairs]


def _divides(names: Row, rows: list[Row], row: int) -> bool:
    """Whether a row tells apart columns that have one name between them."""
    if len({*_joined(names, rows[row])} - {""}) <= len({*names} - {""}):
        return False
    # Even figures are names, if they stand only under headings that span several columns.
    counts = Counter(names)
    spanned = [counts[name] > 1 or "" in names[i : i + 2] for i, name in enumerate(names)]
    only_there = not spanned[0] and spanned == list(map(bool, rows[row]))
    return only_there or _holds_names(rows[row], rows[row + 1 :])


def _holds_units(row: Row, below: list[Row]) -> bool:
    """Whether a row holds only dashes, or else words over figures and no patient's id."""
    if len(row) < 2 or not any(row):
        return False
    if not "".join(row).strip("-–—=+: "):
        return True
    alike, unlike = _compared(row, below)
    without_id = row[0] in _NOTHING or (len(unlike) > 1 and unlike[0] == 0)
    return bool(unlike) and not alike and without_id


def _holds_names(row: Row, below: list[Row]) -> bool:
    alike, unlike = _compared(row, below)
    return bool(unlike) and not alike


def _holds_values(row: Row, below: list[Row]) -> bool:
    alike, unlike = _compared(row, below)
    years = all(FIGURES.fullmatch(row[i]) for i in alike)  # as in id, 2019, 2020
    return len(alike) > len(unlike) and not (years and unlike and unlike[0] < alike[0])


def _compared(row: Row, below: list[Row]) -> tuple[list[int], list[int]]:
    """The columns in which a row is like those below it, and those with a word over figures."""
    below = [other for other in below if any(other) and other != row][:_COMPARED_ROWS]
    alike, unlike = [], []
    for i, cell in enumerate(row):
        if cell in _NOTHING or re.fullmatch(NO_VALUE, cell):
            continue
        under = [c for other in below for c in other[i : i + 1] if c not in _NOTHING]
        # "id" names a column of P1 and P2, but "x1" names only one of plain figures.
        numeric = FIGURES.fullmatch if _DIGITS.search(cell) else _DIGITS.search
        if FIGURES.fullmatch(cell.lstrip("<>≤≥= ")) or _shape(cell) in map(_shape, under):
            alike.append(i)
        elif 2 * sum(map(bool, map(numeric, under))) > len(under):
            unlike.append(i)
    return alike, unlike


def _shape(cell: str) -> str:
    return _DIGITS.sub("0", cell)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _words(row: Row) -> Row:
    return [cell for cell in row if cell and not FIGURES.fullmatch(cell)]
