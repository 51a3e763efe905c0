"""What each column of a file is: numbers, dates, yes and no, categories, or in doubt."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstats.cohort.files import levels
from covstats.cohort.files.dates import iso_dates, parse_dates, parse_durations
from covstats.cohort.files.grid import Grid
from covstats.cohort.files.labels import labelled
from covstats.cohort.files.missing_marks import DASHES, ERRORS, MARKS, NO_VALUE, without_codes
from covstats.cohort.files.numbers import (
    extract_numbers,
    in_full,
    parse_numbers,
    refuse_measurements,
    simple_numbers,
    usual_mark,
)
from covstats.cohort.files.options import Options
from covstats.cohort.files.text_column import Cells
from covstats.cohort.files.typed import is_bytes
from covstats.errors import DataError
from covstats.formula.values import level_name
from covstats.parallel import on_threads

_EXACT = 2**53  # from here, floating point skips whole numbers
_THREADED_ROWS = 20_000


def interpret(grid: Grid, options: Options) -> list[tuple[Any, str]]:
    """Each column's values, and why it cannot be used, if it cannot. Then it stays text."""
    each = on_threads if len(grid.rows) > _THREADED_ROWS else map
    columns, faults = dict(zip(grid.names, grid.columns, strict=True)), dict(grid.faults)
    settled = {}
    for name, labels in grid.value_labels.items():
        if labels and name not in faults:
            columns[name], faults[name] = labelled(name, columns[name], labels, options)
            if not isinstance(columns[name], pa.Array):
                settled[name] = columns.pop(name)

    def prepare(name: str) -> Any:
        column = _prepared(name, columns[name], name in grid.typed, options)
        return replace(column, place=grid.place) if isinstance(column, Cells) else column

    prepared = settled | dict(zip(columns, each(prepare, list(columns)), strict=True))
    texts = [c for c in prepared.values() if isinstance(c, Cells)]
    mark = usual_mark(
        (c for c in texts if c.name in options.numbers or not c.stored), grid.separator
    )

    def settle(name: str) -> tuple[Any, str]:
        column = prepared[name]
        values, fault = (
            _settled(column, options, mark) if isinstance(column, Cells) else (column, "")
        )
        return values, faults.get(name, "") + fault

    return list(each(settle, grid.names))


def interpret_alone(name: str, column: Any, typed: bool, options: Options) -> tuple[Any, str]:
    """The same for one column, or for some of its values."""
    cells = _prepared(name, column, typed, options)
    if not isinstance(cells, Cells):
        return cells, ""
    return _settled(cells, options, usual_mark([cells], ""))


def identifiers(name: str, column: pa.Array, options: Options) -> Any:
    """Text without its missing values, and with no other meaning read into it."""
    cells = _prepared(name, column, True, options)
    return cells.spread(cells.texts.to_pandas().array)


def mark_in(column: pd.Series) -> str | None:
    """The decimal mark that a column of text shows."""
    texts = pa.array(map(level_name, column.dropna().unique()), pa.string())
    return usual_mark([Cells.of("", texts)], "")


def reread(name: str, text: pd.Categorical, options: Options, mark: str | None) -> tuple[Any, str]:
    """Text as it would be read from a file, for a column whose fault may have been mended."""
    cells = Cells.of(name, pa.array(text.remove_unused_categories()))
    return _settled(cells, options, mark)


def _settled(cells: Cells, options: Options, mark: str | None) -> tuple[Any, str]:
    try:
        return _typed(cells, options, mark), ""
    except DataError as fault:
        return levels.categories(cells.distinct()), str(fault)


def _prepared(name: str, column: Any, typed: bool, options: Options) -> Any:
    """Text as cells, without its missing values. Any other column as it will stay."""
    codes = options.codes(name)
    if isinstance(column, pd.Categorical):
        column = _without_codes(column, codes)
        texts = pa.array(map(level_name, column.categories), pa.string())
        cells = Cells(name, texts, column.codes, stored=True)
        if name in options.numbers:
            return cells
        answers = None if name in options.text else levels.yes_no(cells)
        return column if answers is None else answers
    if not _is_text(column, name in options.text):
        return _without_codes(_native(column), codes)
    if not pa.types.is_dictionary(column.type):
        column = column.cast(pa.large_string())
    cells = replace(Cells.of(name, column), declared=codes, stored=typed)
    absent = {"", *map(level_name, codes), *ERRORS}
    if name in options.text:
        return cells.without(cells.among(absent))
    absent.update(MARKS)
    marked = cells.among({*absent, *DASHES})
    # But "-" is a result on a dipstick.
    dashed = not set(DASHES).isdisjoint(cells.texts.filter(marked).unique().to_pylist())
    if dashed and cells.match(r"\d?\++(?:/-)?|\+ .*|±").any():
        marked = cells.among(absent)
    return cells.without(marked)


def is_text_type(kind: pa.DataType) -> bool:
    return pa.types.is_dictionary(kind) or kind in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
    )


def _is_text(column: pa.Array, asked: bool) -> bool:
    kind = column.type
    if kind in (pa.int64(), pa.uint64()) or pa.types.is_decimal(kind):  # long ids
        extremes = pc.min_max(column).as_py().values()
        return asked or any(abs(value or 0) >= _EXACT for value in extremes)
    return is_text_type(kind) or (asked and not kind.num_fields and not is_bytes(kind))


def _native(column: pa.Array) -> Any:
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.int64())
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("us"))
    if pa.types.is_time(column.type):
        column = column.cast(pa.time64("us"), safe=False).view(pa.duration("us"))
    if pa.types.is_boolean(column.type) and column.null_count:
        return column.to_pandas().astype("boolean").array
    if pa.types.is_floating(column.type) or pa.types.is_null(column.type):
        return np.asarray(column.cast(pa.float64()))
    if pa.types.is_integer(column.type):
        return np.asarray(column)
    return column.to_pandas().array


def _typed(cells: Cells, options: Options, mark: str | None) -> Any:
    name, codes = cells.name, options.codes(cells.name)
    if name in (*options.text, *options.numbers, options.id):
        cells = cells.distinct()
    if name in options.text:
        return levels.categories(cells)
    if name in options.numbers:
        return _without_codes(extract_numbers(cells, options.decimal, mark), codes)
    if not len(cells.texts):
        return np.full(len(cells.codes), np.nan)
    if name == options.id:
        cells = _whole_ids(cells)
        if cells.stored or not cells.match(r"(?:0|[1-9]\d{0,14})(?:\.0)?").all():
            return levels.categories(cells)
    if not cells.stored and (numbers := simple_numbers(cells, options.decimal or mark)) is not None:
        return cells.spread(_without_codes(numbers, codes))
    cells = cells.distinct()
    if (answers := levels.yes_no(cells)) is not None:
        return answers
    known = cells.without(cells.match(NO_VALUE))
    if len(known.texts) and (values := _parsed(known, options, mark)) is not None:
        return known.spread(_without_codes(values, codes))
    return levels.categories(levels.one_spelling(cells))


def _whole_ids(cells: Cells) -> Cells:
    scientific = r"\d(?:[.,]\d+)?[eE]\+\d\d"
    if not cells.match(scientific).any():
        return cells
    cells = cells.respelt(pa.array(map(in_full, cells.texts.to_pylist()), pa.string()))
    if (rounded := cells.match(scientific)).any():
        raise cells.fault(rounded, "which a spreadsheet has rounded. Export the ids as text")
    return cells


def _parsed(cells: Cells, options: Options, mark: str | None) -> Any:
    """A date, duration or number for each text, or None if they are categories."""
    if cells.stored:  # 250.0 is then a code, and only a date in the standard form is surely one
        refuse_measurements(cells)
        return parse_dates(cells, options) if options.dates else iso_dates(cells.texts)
    if (times := parse_dates(cells, options)) is None:
        times = parse_durations(cells)
    return parse_numbers(cells, options.decimal, mark) if times is None else times


def _without_codes(values: Any, codes: list[Any]) -> Any:
    if not codes and isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return values
    column = without_codes(pd.Series(values, copy=False), codes)
    return column.to_numpy() if column.dtype.kind in "iuf" else column.array
