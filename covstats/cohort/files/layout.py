"""Leaving out the rows that are no patient's: empty ones, totals, notes and repeated names."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstats.cohort.files.grid import Grid, cell_text
from covstats.cohort.files.header import FIGURES
from covstats.cohort.files.missing_marks import DASHES, ERRORS
from covstats.engine.blocks import Array

_SUMMARY = re.compile(
    r"(?i)((grand )?total(s|e|es)?|totaal|gesamt|sum(me)?|count|mean|average|median|sd)\W*"
)
_LAST_ROWS = 30


def trimmed(grid: Grid) -> Grid:
    """The grid without those rows, or columns that have neither a name nor a value."""
    cells, kept = np.zeros(len(grid.rows), np.int8), []  # each row's filled cells, up to 2
    for i, (name, column) in enumerate(zip(grid.names, grid.columns, strict=True)):
        if not name or (cells < 2).any():
            cells = np.minimum(cells + (here := _filled(column)), 2)
        if name or here.any():
            kept.append(i)
    grid = replace(
        grid, names=[grid.names[i] for i in kept], columns=[grid.columns[i] for i in kept]
    )
    before = np.count_nonzero(cells)
    for find in (_repeated_names, _footer, _headings):
        cells[find(grid, cells)] = 0
    aside = int(before - np.count_nonzero(cells))
    names = [name or f"column_{i + 1}" for i, name in zip(kept, grid.names, strict=True)]
    return replace(grid, names=names, set_aside=grid.set_aside + aside).keeping(cells > 0)


def _filled(column: pa.Array) -> Array:
    """A formula that was copied down past the last patient leaves errors in empty rows."""
    if not pa.types.is_dictionary(column.type):
        return np.asarray(column.is_valid())
    blank = pc.is_in(pc.utf8_trim_whitespace(column.dictionary), pa.array(["", *ERRORS]))
    return ~_spread(blank, column)


def _spread(answers: pa.Array, column: pa.DictionaryArray) -> Array:
    return np.asarray(answers)[np.asarray(column.indices)]


def _plain(column: pa.Array) -> pd.Series:
    values = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return values.to_pandas().astype(object)


def _texts(grid: Grid, row: int) -> list[str]:
    return [cell_text(column[row].as_py()).strip() for column in grid.columns]


def _repeated_names(grid: Grid, cells: Array) -> Array:
    """Exports that were pasted together, or split into pages, repeat their header."""
    same = cells > 1
    for name, column in zip(grid.names, grid.columns, strict=True):
        if name and same.any():
            if not pa.types.is_dictionary(column.type):
                return np.empty(0, int)
            same &= _spread(pc.equal(pc.utf8_trim(column.dictionary, " \ufeff"), name), column)
    return np.flatnonzero(same & any(grid.names))


def _headings(grid: Grid, cells: Array) -> Array:
    """Words alone in a row, where every other row starts with a number or an id."""
    lone = cells == 1
    if len(grid.columns) < 3 or not lone.any() or not pa.types.is_dictionary(grid.columns[0].type):
        return np.empty(0, int)
    first = grid.columns[0]
    numbered = pc.match_substring_regex(first.dictionary, r"^\s*\S*\d\S*(?: \d\d?:\S+)?\s*$")
    words = _filled(first) & ~_spread(numbered, first)
    usual = (cells > 1).any() and not (words & (cells > 1)).any()
    return np.flatnonzero(words & lone & usual)


def _footer(grid: Grid, cells: Array) -> list[int]:
    """The last rows, as far as they are totals, or lone sentences that follow an empty row."""
    filled = np.flatnonzero(cells)
    tail = filled[:0:-1][:_LAST_ROWS].tolist()
    count = 0
    for seen, row in enumerate(tail, 1):
        if _is_summary(grid, row) or _is_sum(grid, row):
            count = seen
        elif cells[row] > 1 or " " not in "".join(_texts(grid, row)):
            break
        elif not cells[row - 1]:
            count = seen
    return tail[:count]


def _is_summary(grid: Grid, row: int) -> bool:
    """Whether the row starts with a word like "Total", as no other does, and has no other word."""
    pairs = zip(grid.columns, _texts(grid, row), strict=True)
    (column, label), *others = [(c, text) for c, text in pairs if text and text not in ERRORS]
    figures = all(text in DASHES or FIGURES.fullmatch(text.rstrip("% ")) for _, text in others)
    if not (figures and _SUMMARY.fullmatch(label)):
        return False
    return bool(_spread(pc.equal(column.dictionary, column[row].as_py()), column).sum() == 1)


def _is_sum(grid: Grid, row: int) -> bool:
    """Whether the row starts with a blank, and each of its cells adds up several above it."""
    texts = _texts(grid, row)
    if texts[0]:
        return False
    for column in (column for column, text in zip(grid.columns, texts, strict=True) if text):
        *above, total = pd.to_numeric(_plain(column[: row + 1]), errors="coerce")
        if np.count_nonzero(np.nan_to_num(above)) < 3 or not np.isclose(np.nansum(above), total):
            return False
    return True
