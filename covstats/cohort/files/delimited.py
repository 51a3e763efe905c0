"""CSV, TSV and their kin, as columns of text."""

from __future__ import annotations

import codecs
import contextlib
import csv
import io
import itertools
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv

from covstats.cohort.files.grid import Grid, from_rows
from covstats.cohort.files.header import find_header
from covstats.cohort.files.options import HEAD_ROWS, Options
from covstats.errors import FileError, examples, warn
from covstats.parallel import on_threads

_USUAL = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252", "iso8859-1"]
# With Big5, Central European or Turkish among these, French and Spanish would be taken for them.
_OTHERS = ["cp1251", "cp1253", "cp932", "euc_kr", "gb18030"]
_SEPARATORS = "\t;|,"  # commas last: in a tie, they are decimal commas
_HEAD_BYTES, _BLOCK_BYTES, _SAMPLE_BYTES = 2_000_000, 1 << 21, 1 << 19
_MANY_TEXTS = 1_000
_NOT_A_TABLE = (
    "It is not a table of text, a workbook, or a file of Parquet or R. One of Stata, SPSS or SAS "
    "needs its own suffix, such as .dta."
)


def read_delimited(data: bytes, options: Options) -> Grid:
    data = _as_utf8(data, options.encoding).removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a\0")
    start = data[:_HEAD_BYTES].decode(errors="ignore")  # the last character may be cut
    if re.match(r"\s*(<[!?a-zA-Z][^,;\t]*>|\{\s*\"|\[\s*\{)", start):
        raise FileError("It holds HTML, XML or JSON. Save it as CSV or as an Excel workbook.")
    if start[:1000].count("\0") > len(start[:1000]) / 20:
        raise FileError(_NOT_A_TABLE)
    separator = options.separator or _separator(start)
    head = _head(start, separator, options.head_rows)
    if head and re.fullmatch("sep=.?", separator.join(head[0])):
        head[0] = []
    # R's write.table quotes its row names, and gives their column no place in the header.
    extra = [row[len(head[0]) :] for row in head[1:] if row]
    lacks_name = {len(fields) for fields in extra} == {1} and any(map(any, extra))
    if lacks_name and re.match(rf'"[^\n]*"\r?\n"[^"]*"{re.escape(separator)}', start):
        head[0] = ["", *head[0]]
    names, above, set_aside = find_header(head, options)
    # Arrow counts lines, not rows, and would keep the quotes of `a, "b"` as part of the value.
    awkward = f'{separator} "' in start or re.search("[\r\n]", "".join(map("".join, head[:above])))
    grid = None if awkward else _regular(data, separator, names, above)
    grid = grid or _irregular(data.decode(), separator, names, above, options)
    return replace(grid, separator=separator, set_aside=set_aside)


def _as_utf8(data: bytes, encoding: str | None) -> bytes:
    import chardet

    if encoding:
        return data.decode(encoding).encode()
    telling = _HEAD_BYTES if data.isascii() else len(data) + 1
    encoding = chardet.detect(
        data, include_encodings=_USUAL + _OTHERS, max_bytes=telling, compat_names=False
    )["encoding"]
    if encoding is None:
        raise FileError(_NOT_A_TABLE)
    if encoding == "ascii":
        return data
    text = data.decode(encoding)
    if encoding in _OTHERS and text != data.decode("cp1252", "replace"):
        words = dict.fromkeys(re.findall(r"[^\0-~]+", text[:_HEAD_BYTES]))
        warn(
            f"The text was taken to be {encoding}, which gives {examples(words, 3)}. Confirm that "
            f"with encoding={encoding!r}, or name another, such as 'cp1252' for Western Europe."
        )
    return text.encode()


def _head(start: str, separator: str, rows: int = HEAD_ROWS) -> list[list[str]]:
    reader = csv.reader(io.StringIO(start, newline=""), delimiter=separator, skipinitialspace=True)
    head: list[list[str]] = []
    # An endless field means the wrong separator, or a quote that is reported later.
    with contextlib.suppress(csv.Error):
        head.extend(itertools.islice(reader, rows))
    return head


def _separator(start: str) -> str:
    """The one that gives the most rows the same number of fields."""

    def agreeing_rows(separator: str) -> int:
        widths = Counter(len(row) for row in _head(start, separator) if row)
        width, rows = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        return rows if width > 1 else 0

    best = max(_SEPARATORS, key=agreeing_rows)
    if re.match(r'"[^"]*" "', start):
        return " "
    one_column = not agreeing_rows(best)
    return " " if one_column and re.match(r"\s*\S+ +\S", start) and agreeing_rows(" ") else best


def _regular(data: bytes, separator: str, names: list[str], above: int) -> Grid | None:
    """The quick way, for a file with one field for each column in every row."""
    keys, quoted = list(map(str, range(len(names)))), b'"' in data

    def parsed(lines: bytes, varied: Collection[str] = ()) -> pa.Table | None:
        cells = pa.dictionary(pa.int32(), pa.string())
        kinds = {key: pa.string() if key in varied else cells for key in keys}
        try:
            return pyarrow.csv.read_csv(
                pa.py_buffer(lines),
                pyarrow.csv.ReadOptions(
                    skip_rows=above, column_names=keys, block_size=_BLOCK_BYTES
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=kinds, check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None

    sample = parsed(data[: data.rfind(b"\n", 0, _SAMPLE_BYTES) + 1])
    table = parsed(data, {key for key in keys if _is_varied(sample[key])} if sample else ())
    if table is None:
        return None
    columns = list(on_threads(_joined, table.columns))
    # A line break in a value may be a quote that was never closed, and swallowed other rows.
    if quoted and any(_breaks_lines(column.dictionary) for column in columns):
        deque(_rows(data.decode(), separator), maxlen=0)
    return Grid(names, columns, np.arange(len(table)) + above + 1)


def _is_varied(column: pa.ChunkedArray) -> bool:
    """If so, seeking out its repeats would cost more than it saved."""
    return len(column.chunk(0).dictionary) > max(len(column) / 2, _MANY_TEXTS)


def _joined(column: pa.ChunkedArray) -> pa.DictionaryArray:
    whole = column.combine_chunks()
    if pa.types.is_dictionary(whole.type):
        return whole
    return pa.DictionaryArray.from_arrays(np.arange(len(whole), dtype=np.int32), whole, safe=False)


def _breaks_lines(texts: pa.Array) -> bool:
    written = bytes(texts.buffers()[2] or b"")
    return b"\n" in written or b"\r" in written


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    lines, count = io.StringIO(text, newline=""), 0
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            count += 1
            yield row
    except csv.Error as error:
        raise FileError(
            f"Row {count + 1} has a quotation mark that is unclosed or out of place, or an "
            f"overlong value ({error}). Correct it in the file."
        ) from None


def _irregular(text: str, separator: str, names: list[str], above: int, options: Options) -> Grid:
    body, width = list(_rows(text, separator))[above:], len(names)
    skipped = set(options.skip)
    filled = {n: row for n, row in enumerate(body, above + 1) if "".join(row).strip()}
    while filled and _is_note(filled[next(reversed(filled))]):
        filled.popitem()
    named = max((i + 1 for i, name in enumerate(names) if name), default=0)
    # Every row may end in a separator, but one alone that does has had its values pushed along.
    longest = max([width, *dict(Counter(map(len, filled.values())).most_common(1))])
    ragged = {
        number: row
        for number, row in filled.items()
        if not (0 if options.pad else named) <= len(row) <= longest or "".join(row[width:]).strip()
        if number not in skipped
    }
    if ragged:
        raise FileError(_describe(ragged, names, above))
    return from_rows(names, [(row + [""] * width)[:width] for row in body], above)


def _is_note(row: list[str]) -> bool:
    return len(row) == 1 and not re.fullmatch(r"\s*\S*\d\S*\s*", row[0])


def _describe(ragged: dict[int, list[str]], names: list[str], above: int) -> str:
    number, row = next(iter(ragged.items()))
    remedy = "read short rows as ending in missing values with pad=True"
    if len(row) > len(names):
        remedy = f"give all {len(row)} names with header=[...] and skip={[*range(1, above + 1)]}"
    return (
        f"Its rows are ragged. There are {len(names)} columns, ending in {names[-1]!r}, but row "
        f"{number} has {len(row)} fields ({examples(row, 8)}). Correct the file, leave the "
        f"uneven rows ({len(ragged):,} in all) out with skip={[*ragged][:10]}, or {remedy}."
    )
