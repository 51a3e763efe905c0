"""`read`: patient files, as they were saved, into a cohort."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstats import atomic
from covstats.cohort.cohort import Cohort
from covstats.cohort.columns import distinct_names
from covstats.cohort.files import r_frames, workbook
from covstats.cohort.files.archive import MAX_BYTES, Unpacked, unpack
from covstats.cohort.files.delimited import read_delimited
from covstats.cohort.files.grid import Grid
from covstats.cohort.files.kinds import interpret
from covstats.cohort.files.layout import trimmed
from covstats.cohort.files.missing_marks import BROKEN, ERRORS
from covstats.cohort.files.options import EVERY_OTHER, Options, listed
from covstats.cohort.files.several import combined, source_names
from covstats.cohort.files.text_column import tidy
from covstats.cohort.files.typed import PACKAGES, read_package, read_parquet
from covstats.cohort.recoding import missing_codes
from covstats.cohort.stacking import with_own_ids
from covstats.errors import FileError, OptionError, examples, suggestion, warn
from covstats.prose import counted, joined, phrase, several
from covstats.result import Exclusion, Method

Location = str | os.PathLike[str]


def read(
    path: Location | Iterable[Location],
    *,
    id: str | None = None,
    name: str = "",
    missing: Mapping[str, Any] | Iterable[Any] = (),
    text: str | Iterable[str] = (),
    numbers: str | Iterable[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
    swapped: bool | None = None,
    sheet: str | int | Sequence[str | int] | None = None,
    source: str | None = None,
    shared_ids: bool | None = None,
    header: int | Sequence[str] | None = None,
    skip: int | Iterable[int] = (),
    pad: bool = False,
    separator: str | None = None,
    encoding: str | None = None,
) -> Cohort:
    """Read CSV or TSV (compressed too), Excel, Parquet, Stata, SPSS, SAS or R.

    A column that is ambiguous stays as text, and raises an error only if it is used.

    Args:
        path: a file. A list, or a pattern such as `"wards/*.csv"`, gives the files one above the
            other. A folder of Parquet files gives a partitioned cohort, which need not fit in
            memory.
        id: the column that identifies patients.
        name: what tables and the flow diagram call the cohort.
        missing: codes for missing values, in all columns or by column; "." stands for every other.
        text, numbers: columns to keep as written, and columns from which to take just the number.
        decimal, dates: "." or ",", and "dmy", "mdy" or "ymd", where the values leave it open.
        swapped: whether a spreadsheet swapped the days and months of the dates that it recognised.
        sheet: a workbook's sheet, by name or number from 1; a file in a zip archive; or a data
            frame in .RData. A list or a pattern, such as `"*"`, reads several.
        source: the column for each row's file or sheet. With several, it is "source" by default.
        shared_ids: whether an id that occurs in two files or sheets is the same patient in both.
        header: the number of the row of names; for a file that has none, False or the names.
        skip: numbers of rows to leave out.
        pad: read short rows as ending in missing values.
        separator, encoding: for text files in which they are not found.

    >>> cs.read("patients.csv", id="patient", missing={"spo2": [0]})
    """
    by_column = missing if isinstance(missing, Mapping) else {EVERY_OTHER: missing or ()}
    options = Options(
        {column: listed(codes) for column, codes in by_column.items()}, id, sheet, header,
        listed(skip), pad, separator, encoding, decimal, dates, listed(text), listed(numbers),
        swapped,
    )  # fmt: skip
    files = find_files(path)
    if len(files) == 1 and files[0].is_dir():
        from covstats.cohort.folder import read_folder

        if source is not None:
            raise OptionError("source does not apply to a folder. Give a pattern for its files.")
        return read_folder(files[0], options, name)
    for file in files:
        atomic.protect(file)
    tables = [(file, grid) for file in files for grid in _grids(file, options)]
    pa.default_memory_pool().release_unused()  # or it would keep twice the file's size
    # A list or a pattern gives the same columns however many tables it happens to find.
    sheets = isinstance(sheet, list | tuple) or "*" in str(sheet) or len(tables) > len(files)
    one_file = isinstance(path, str | os.PathLike) and files == [atomic.located(path)]
    if source is None and (sheets or not one_file):
        source = "source"
    grid = tables[0][1] if source is None else _one_above_another(tables, sheets)
    if not len(grid.rows):
        raise FileError(f"Cannot read {files[0].name}: it has no rows of data.")
    if source in grid.names:
        raise OptionError(
            f"There is already a column {source!r}. Name another, as in source='file'."
        )
    options = options.for_columns(grid.names)
    columns, faults = {} if source is None else {source: grid.sources}, {}
    for column, (values, fault) in zip(grid.names, interpret(grid, options), strict=True):
        columns[column] = values
        if fault:
            faults[column] = fault
    account = joined(" ", [*_sources(files, [g for _, g in tables]), *_losses(grid, options)])
    cohort = Cohort(pd.DataFrame(), name=name).evolve(
        _rows=pd.DataFrame(columns, copy=False),  # nobody else holds it, so it needs no copy
        faults=faults, labels=grid.labels, history=(Method("source", account),),
        loaded=len(grid.rows) + grid.skipped,
        exclusions=(Exclusion("Rows skipped in the file", grid.skipped),) if grid.skipped else (),
        conventions=Options(decimal=decimal, dates=dates, swapped=swapped),
        preparation=missing_codes(grid.names, options),
    )  # fmt: skip
    cohort = cohort.noting(*(step.method for step in cohort.preparation))
    if options.id is None:
        return cohort
    cohort = cohort.identify(options.id)
    if source is None or source == id or shared_ids:
        return cohort
    cohort = with_own_ids(cohort, source, cohort.column(source).cat.codes, shared_ids)
    return cohort.identify(options.id)  # which raises the fault of an id in two tables


def find_files(path: Location | Iterable[Location]) -> list[Path]:
    """The files that paths and patterns name. A pattern's come in alphabetical order."""
    files = []
    for one in path if isinstance(path, list | tuple | Iterator) else [path]:
        if not isinstance(one, str | os.PathLike):
            raise OptionError(f"read takes a path, not {type(one).__name__}. Try cs.Cohort(frame).")
        file = atomic.located(one)
        matches = map(Path, sorted(glob.glob(str(file), recursive=True)))  # noqa: PTH207
        # Excel keeps a ~$ file beside each workbook that is open.
        found = (
            [file] if file.exists() else [m for m in matches if m.is_file() and m.name[:2] != "~$"]
        )
        if not found:
            beside = [other.name for other in file.parent.glob("*.*")]
            hint = suggestion(file.name, beside) if beside else ""
            raise FileError(f"There is no file {str(file)!r}. {hint}")
        files += found
    if not files:
        raise FileError("The list of files is empty.")
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise FileError(
            f"{files[0].name}, with any others, is over the limit of {MAX_BYTES:,} bytes."
        )
    return files


def _grids(file: Path, options: Options) -> Iterator[Grid]:
    """The file's tables, each with distinct names and without the rows that `skip` lists."""
    where = file.name
    try:
        for contents in unpack(file, options.sheet):
            where = f"{contents.member} in {file.name}" if contents.member else file.name
            for whole in _tables(contents, file, options):
                grid = whole.keeping(~np.isin(whole.rows, options.skip))
                names, repeats = distinct_names(tidy(pa.array(grid.names, pa.string())).to_pylist())
                yield replace(
                    grid.renamed(names, repeats),
                    sheet=contents.member or grid.sheet,
                    skipped=len(whole.rows) - len(grid.rows),
                )
    except Warning:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise FileError(f"Cannot read {where}: {_sentence(error)}") from error


def _tables(contents: Unpacked, file: Path, options: Options) -> Iterable[Grid]:
    data, suffix, member = contents
    if member:
        options = replace(options, sheet=None)
    # The first bytes outrank the suffix: many systems export text under the name .xls.
    if data.startswith(b"PAR1"):
        return [read_parquet(data)]
    if data.startswith(r_frames.SIGNATURES):
        return r_frames.read_r(data, options)
    if suffix in PACKAGES:
        return [read_package(data, suffix, file, options)]
    if data.startswith(workbook.SIGNATURES):
        return map(trimmed, workbook.read_workbook(data, options))
    return [trimmed(read_delimited(data, options))]


def _one_above_another(tables: Sequence[tuple[Path, Grid]], sheets: bool) -> Grid:
    paths = [
        (*file.absolute().parts, *(grid.sheet.split("/") if sheets and grid.sheet else ()))
        for file, grid in tables
    ]
    return combined([grid for _, grid in tables], source_names(paths))


def _sources(files: Sequence[Path], grids: Sequence[Grid]) -> Iterator[str]:
    """Several files go unnamed, since each may be named after a patient."""
    which = f"the file {files[0].name}" if len(files) == 1 else several(len(files), "file")
    yield f"The data were read from {which}."
    if len(grids) > len(files):
        yield f"{len(grids):,} tables were combined."
    elif len(grids) == 1 and grids[0].sheet:
        yield f'The sheet "{grids[0].sheet}" was used.'
    if empty := sum(not len(grid.rows) for grid in grids):
        yield f"Of the tables, {empty:,} had no rows."


def _losses(grid: Grid, options: Options) -> Iterator[str]:
    """What the file holds and the cohort does not."""
    if grid.set_aside:
        yield f"Rows of units, totals or notes (n = {grid.set_aside:,}) were not read."
    errors, broken = 0, {}
    for name, column in zip(grid.names, grid.columns, strict=True):
        untyped = name not in grid.typed and pa.types.is_dictionary(column.type)
        if untyped and pc.any(pc.starts_with(column.dictionary, "#")).as_py():
            counts = column.dictionary_decode().to_pandas().value_counts()
            counts = counts[~counts.index.isin(options.codes(name))]
            errors += counts[counts.index.isin(ERRORS)].sum()
            if count := counts[counts.index.isin(BROKEN)].sum():
                broken[name] = int(count)
    if errors:
        yield phrase(
            "Cells in which a formula gave no value (n = {}) were read as missing.", errors
        )
    if broken:
        warn(
            f"{counted(sum(broken.values()), 'cell')} of {examples(broken)} became missing, where "
            "a formula failed (as with #NAME?) or was saved without its value. To recover them, "
            "open the file in a spreadsheet, mend any such formulas, and save it."
        )


def _sentence(error: Exception) -> str:
    text = str(error) or type(error).__name__
    return text[0].lower() + text[1:] if isinstance(error, FileError) else text
