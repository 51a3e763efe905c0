"""`read`: a patient file, as it was saved, into a cohort."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from covstats.cohort.cohort import Cohort
from covstats.cohort.columns import distinct_names
from covstats.cohort.files import layout
from covstats.cohort.files.archive import unpack
from covstats.cohort.files.cells import tidy
from covstats.cohort.files.delimited import read_delimited
from covstats.cohort.files.kinds import interpret
from covstats.cohort.files.layout import Grid
from covstats.cohort.files.options import EVERY_OTHER, Options, listed
from covstats.cohort.files.typed import PACKAGES, read_package, read_parquet
from covstats.cohort.files.workbook import read_workbook
from covstats.cohort.recoding import missing_codes
from covstats.errors import FileError, OptionError, suggestion
from covstats.result import Exclusion, Method

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read(
    path: str | os.PathLike[str],
    *,
    id: str | None = None,
    name: str = "",
    missing: Mapping[str, Any] | Iterable[Any] = (),
    text: str | Iterable[str] = (),
    numbers: str | Iterable[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
    sheet: str | int | None = None,
    header: int | Sequence[str] | None = None,
    skip: int | Iterable[int] = (),
    pad: bool = False,
    separator: str | None = None,
    encoding: str | None = None,
) -> Cohort:
    """Read CSV or TSV (compressed too), Excel, Parquet, Stata, SPSS or SAS.

    A folder of Parquet files gives a partitioned cohort, which need not fit in memory.
    A column that is ambiguous stays as text, and raises an error only if it is used.

    id: the column that identifies patients.
    name: what tables and the flow diagram call the cohort.
    missing: codes for missing values, in all columns or by column; "." stands for every other.
    text, numbers: columns to keep as written, and columns from which to take just the number.
    decimal, dates: "." or ",", and "dmy", "mdy" or "ymd", where the values leave it open.
    sheet: a workbook's sheet, by name or number from 1, or a file in a zip archive.
    header: the number of the row of names, or the names for a file that has none.
    skip: numbers of rows to leave out.
    pad: read short rows as ending in missing values.
    separator, encoding: for text files in which they are not found.
    """
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"read takes a path, not {type(path).__name__}. Try cs.Cohort(frame).")
    by_column = missing if isinstance(missing, Mapping) else {EVERY_OTHER: missing or ()}
    options = Options(
        {column: listed(codes) for column, codes in by_column.items()}, id, sheet, header,
        listed(skip), pad, separator, encoding, decimal, dates, listed(text), listed(numbers),
    )  # fmt: skip
    file = Path(path).expanduser()
    if file.is_dir():
        from covstats.cohort.folder import read_folder

        return read_folder(file, options, name)
    whole = _grid(file, options)
    grid = whole.keeping(~np.isin(whole.rows, options.skip))
    names, repeats = distinct_names(tidy(pa.array(grid.names, pa.string())).to_pylist())
    options.check_columns(names)
    columns, faults = {}, {}
    for column, (values, fault) in zip(
        names, interpret(replace(grid, names=names), options), strict=True
    ):
        columns[column] = values
        if fault := repeats.get(column, "") + grid.faults.get(column, fault):
            faults[column] = fault
    skipped = Exclusion("Rows skipped in the file", len(whole.rows) - len(grid.rows))
    source = " ".join([f"The data were read from the file {file.name}.", *grid.notes])
    cohort = Cohort(pd.DataFrame(columns, copy=False), name=name).evolve(
        faults=faults, labels=grid.labels, history=(Method("source", source),),
        loaded=len(whole.rows), exclusions=(skipped,) if skipped.rows else (),
        conventions=Options(decimal=decimal, dates=dates),
        preparation=missing_codes(names, options),
    )  # fmt: skip
    return cohort if id is None else cohort.identify(id)


def _grid(file: Path, options: Options) -> Grid:
    if not file.exists():
        beside = [other.name for other in file.parent.glob("*.*")]
        hint = suggestion(file.name, beside) if beside else ""
        raise FileError(f"There is no file {str(file)!r}. {hint}")
    try:
        data, suffix = unpack(file, options.sheet)
        # The first bytes outrank the suffix: many systems export text under the name .xls.
        if data.startswith(b"PAR1"):
            grid = read_parquet(data)
        elif suffix in PACKAGES:
            grid = read_package(data, suffix, file, options)
        else:
            reader = read_workbook if data.startswith(_WORKBOOKS) else read_delimited
            grid = layout.trimmed(reader(data, options))
        if not len(grid.rows):
            raise FileError("It has no rows of data.")
    except Exception as error:  # each library has its own errors for a damaged file
        raise FileError(f"Cannot read {file.name}: {_sentence(error)}") from error
    return grid


def _sentence(error: Exception) -> str:
    text = str(error) or type(error).__name__
    return text[0].lower() + text[1:] if isinstance(error, FileError) else text
