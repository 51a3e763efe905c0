"""What each column of a file is: numbers, dates, yes and no, categories, or in doubt."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstats.cohort.files import levels
from covstats.cohort.files.cells import Cells
from covstats.cohort.files.dates import parse_dates
from covstats.cohort.files.layout import Grid
from covstats.cohort.files.missing import DASHES, ERRORS, MARKS, NO_VALUE, without_codes
from covstats.cohort.files.numbers import extract_numbers, parse_numbers, simple_numbers, usual_mark
from covstats.cohort.files.options import Options
from covstats.errors import DataError
from covstats.formula.values import level_name
from covstats.parallel import on_threads

_EXACT = 2**53  # from here, floating point skips whole numbers
_THREADED_ROWS = 20_000


def interpret(grid: Grid, options: Options) -> list[tuple[Any, str]]:
    """Each column's values, and why it cannot be used, if it cannot. Then it stays text."""
    each = on_threads if len(grid.rows) > _THREADED_ROWS else map
    named = list(zip(grid.names, grid.columns, strict=True))
    columns = list(each(lambda column: _prepared(column[0], column[1], grid.rows, options), named))
    mark = usual_mark((c for c in columns if isinstance(c, Cells)), grid.separator)

    def settle(column: Any) -> tuple[Any, str]:
        return _settled(column, options, mark) if isinstance(column, Cells) else (column, "")

    return list(each(settle, columns))


def interpret_alone(name: str, column: Any, options: Options) -> tuple[Any, str]:
    """The same for one column, or for some of its values."""
    cells = _prepared(name, column, None, options)
    if not isinstance(cells, Cells):
        return cells, ""
    return _settled(cells, options, usual_mark([cells], ""))


def mark_in(column: pd.Series) -> str | None:
    """The decimal mark that a column of text shows."""
    return usual_mark(
        [Cells.of("", pa.array(map(level_name, column.dropna().unique()), pa.string()), None)], ""
    )


def reread(name: str, text: pd.Categorical, options: Options, mark: str | None) -> tuple[Any, str]:
    """Text as it would be read from a file, for a column whose fault may have been mended."""
    cells = Cells.of(name, pa.array(text.remove_unused_categories()), None)
    return _settled(cells, options, mark)


def _settled(cells: Cells, options: Options, mark: str | None) -> tuple[Any, str]:
    try:
        return _typed(cells, options, mark), ""
    except DataError as fault:
        return levels.categories(cells), str(fault)


def _prepared(name: str, column: Any, rows: Any, options: Options) -> Any:
    """Text as cells, without its missing values. Any other column as it will stay."""
    codes = options.codes(name)
    if isinstance(column, pd.Categorical):
        column = _without_codes(column, codes)
        cells = Cells(
            name, pa.array(map(level_name, column.categories), pa.string()), column.codes, rows
        )
        answers = None if name in options.text else levels.yes_no(cells)
        return column if answers is None else answers
    if not _is_text(column, name in options.text):
        return _without_codes(_native(column), codes)
    if not pa.types.is_dictionary(column.type):
        column = column.cast(pa.large_string())
    cells = Cells.of(name, column, rows)
    absent = {"", *map(level_name, codes)}
    if name not in options.text:
        absent.update(MARKS, ERRORS)
        if cells.among(DASHES).any() and not cells.match(r"\d?\++(?:/-)?|\+ .*|±").any():
            absent.update(DASHES)  # but "-" is a result on a dipstick
    return cells.without(cells.among(absent))


def is_text_type(kind: pa.DataType) -> bool:
    strings = (pa.string(), pa.large_string(), pa.string_view(), pa.binary())
    return pa.types.is_dictionary(kind) or kind in strings


def _is_text(column: pa.Array, asked: bool) -> bool:
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):  # long ids
        extremes = pc.min_max(column).as_py().values()
        return asked or any(abs(value or 0) >= _EXACT for value in extremes)
    return is_text_type(kind) or (asked and not kind.num_fields)


def _native(column: pa.Array) -> Any:
    if pa.types.is_decimal(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.float64())
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("us"))
    if pa.types.is_boolean(column.type) and column.null_count:
        return column.to_pandas().astype("boolean").array
    if pa.types.is_floating(column.type):
        return np.asarray(column.cast(pa.float64()))
    return column.to_pandas().array


def _typed(cells: Cells, options: Options, mark: str | None) -> Any:
    name, codes = cells.name, options.codes(cells.name)
    if name in options.text:
        return levels.categories(cells)
    if name in options.numbers:
        return _without_codes(extract_numbers(cells, options.decimal, mark), codes)
    if not len(cells.texts):
        return np.full(len(cells.codes), np.nan)
    if name == options.id and not cells.match(r"(?:0|[1-9]\d{0,14})(?:\.0)?").all():
        if (rounded := cells.match(r"\d[.,]\d+[eE]\+\d\d")).any():
            raise cells.fault(rounded, "which a spreadsheet has rounded. Export the ids as text")
        return levels.categories(cells)
    if (numbers := simple_numbers(cells, options.decimal or mark)) is not None:
        return cells.spread(_without_codes(numbers, codes))
    if (answers := levels.yes_no(cells)) is not None:
        return answers
    known = cells.without(cells.match(NO_VALUE))
    if len(known.texts):
        if (dates := parse_dates(known, options.dates)) is not None:
            return known.spread(_without_codes(dates.array, codes))
        if (numbers := parse_numbers(known, options.decimal, mark)) is not None:
            return known.spread(_without_codes(numbers, codes))
    return levels.categories(levels.one_spelling(cells))


def _without_codes(values: Any, codes: list[Any]) -> Any:
    column = without_codes(pd.Series(values, copy=False), codes)
    return column.to_numpy() if column.dtype.kind in "iuf" else column.array
