"""Formats that store the type of each column: Parquet, Stata, SPSS and SAS."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from covstats.cohort.files.grid import Grid
from covstats.cohort.files.options import Options
from covstats.engine.blocks import Array
from covstats.formula.values import as_typed

# By suffix, pyreadstat's reader and the package that wrote the file.
PACKAGES = {
    ".dta": ("read_dta", "Stata"),
    ".sav": ("read_sav", "SPSS"),
    ".zsav": ("read_sav", "SPSS"),
    ".por": ("read_por", "SPSS"),
    ".sas7bdat": ("read_sas7bdat", "SAS"),
    ".xpt": ("read_xport", "SAS"),
}
NOT_TEXT = "{} holds bytes that are not UTF-8 text. Store it as text, or drop() it."

# Only its display format says that a number is a time. Each has its unit, and a date its origin.
_TIMES = {
    "Stata": [
        (r"%-?t[cC][Hh][^DdYyNn]*", "ms", None),
        (r"%-?t[cC].*", "ms", "1960"),
        (r"%-?t?d.*", "D", "1960"),
        (r"%-?tw.*", "week", "1960"),
        (r"%-?tm.*", "M", "1960"),
        (r"%-?tq.*", "3M", "1960"),
        (r"%-?th.*", "6M", "1960"),
    ],
    "SPSS": [
        (r"[DM]?TIME", "s", None),
        (r"[AEJS]?DATE|DATETIME|YMDHMS|(Q|MO|WK)YR", "s", "1582-10-14"),
    ],
    "SAS": [
        (r"TIME(AMPM)?|HHMM|HOUR|MMSS|TOD|NLTIM\D*|(B|E|IS)8601(T[MXZ]|LZ)", "s", None),
        (r"DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM\D*|EURDFDT", "s", "1960"),
        (r"(B|E|IS)8601(D[NTXZ]|LX)", "s", "1960"),
        (r"(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|JULIAN|YEAR", "D", "1960"),
        (r"DATE|(WEEK|WORD)DAT[EX]|(B|E|IS)8601DA|NLDATE\D*|EURDF(D[DE]|MY|W[DK]X)", "D", "1960"),
    ],
}
_MICROSECONDS = {"ms": 1e3, "s": 1e6, "D": 86_400e6}


def read_parquet(data: bytes) -> Grid:
    import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(pa.BufferReader(data)).read()
    index = named_index(table.schema, len(table))
    kept = [i for i, name in enumerate(table.column_names) if not name.startswith("__index_level")]
    table = table.select(kept)
    names, columns, faults = [*index], [pa.array(np.asarray(r)) for r in index.values()], {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        names.append(name)
        if pa.types.is_dictionary(column.type):
            columns.append(column.to_pandas().array)
            continue
        try:
            columns.append(as_written(column.combine_chunks()))
        except pa.ArrowInvalid:
            columns.append(column.combine_chunks())
            faults[name] = NOT_TEXT.format(name)
    return Grid(names, columns, np.arange(len(table)) + 1, typed=set(names), faults=faults)


def named_index(schema: pa.Schema, rows: int) -> dict[str, range]:
    """pandas stores an evenly spaced index, such as ids from 1, only as a note of its range."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index["name"] not in (None, *schema.names)
    }
    return {name: values for name, values in ranges.items() if len(values) == rows}


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def as_written(column: pa.Array) -> pa.Array:
    """Decimals and short floats as the numbers that were typed, so that 5.7 is not under 5.7."""
    if is_bytes(column.type):
        return column.cast(pa.large_string())
    if pa.types.is_decimal(column.type):
        return column.cast(pa.string()).cast(pa.float64()) if column.type.scale else column
    if column.type != pa.float32():
        return column
    return pa.array(as_typed(np.asarray(column)), from_pandas=bool(column.null_count))


def read_package(data: bytes, suffix: str, path: Path, options: Options) -> Grid:
    """A statistical package's file. Its declared missing codes arrive as missing."""
    import pyreadstat

    reader, package = PACKAGES[suffix]
    frame, about = getattr(pyreadstat, reader)(
        io.BytesIO(data), encoding=options.encoding, disable_datetime_conversion=True
    )
    declared = about.variable_value_labels
    # SAS keeps value labels in a catalogue beside the data.
    catalogues = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    if suffix == ".sas7bdat" and (catalogue := next(filter(Path.exists, catalogues), None)):
        formats = pyreadstat.read_sas7bcat(catalogue, encoding=options.encoding)[1].value_labels
        declared = {n: formats[f] for n, f in about.variable_to_label.items() if f in formats}
    columns, value_labels = [], {}
    for name, values in frame.items():
        kind, shown = about.readstat_variable_types[name], about.original_variable_types[name]
        if kind != "string" and (time := _time_format(package, shown or "")):
            columns.append(times(values.to_numpy(float, na_value=np.nan), *time))
            continue
        column = pa.array(values, pa.float32() if kind == "float" else None, from_pandas=True)
        columns.append(as_written(column))
        # A number's labels under letters are those of its missing values, such as Stata's .a.
        value_labels[name] = {
            code: label
            for code, label in declared.get(name, {}).items()
            if isinstance(code, str) == (kind == "string")
        }
    labels = {name: label for name, label in about.column_names_to_labels.items() if label}
    rows = np.arange(len(frame)) + 1
    return Grid(
        list(frame), columns, rows, typed=set(frame), labels=labels, value_labels=value_labels
    )


def _time_format(package: str, shown: str) -> tuple[str, Any] | None:
    for pattern, unit, origin in _TIMES[package]:
        if re.fullmatch(rf"(?:{pattern})[\d.]*", shown if package == "Stata" else shown.upper()):
            return unit, origin
    return None


def times(counts: Array, unit: str, origin: str | None) -> pa.Array:
    """Dates from counts of a unit since an origin, or durations. A period gives its first day."""
    if unit == "week":  # Stata's years have 52, of which the first starts on 1 January
        years, weeks = np.divmod(counts, 52)
        days = np.datetime64(origin, "Y") + years.astype("m8[Y]") + (7 * weeks).astype("m8[D]")
        return pa.array(days.astype("M8[us]"))
    if unit not in _MICROSECONDS:
        return pa.array(
            (np.datetime64(origin, "M") + counts.astype(f"m8[{unit}]")).astype("M8[us]")
        )
    whole, part = np.divmod(counts, 1)  # apart, since microseconds since 1582 overflow a float
    spans = whole.astype(f"m8[{unit}]") + np.rint(part * _MICROSECONDS[unit]).astype("m8[us]")
    return pa.array(spans if origin is None else np.datetime64(origin, "us") + spans)
