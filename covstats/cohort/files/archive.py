"""A file's bytes, out of any compression, within limits."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from covstats.cohort.files.options import chosen
from covstats.errors import FileError, examples

MAX_BYTES = 4_000_000_000
# Tables shrink about tenfold, so a large file that shrank far more is not one.
MAX_EXPANSION, ALWAYS_ALLOWED = 200, 100_000_000

_STREAMS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda packed: pa.CompressedInputStream(packed, "zstd"),
}
_DOCUMENTS = {".doc", ".docx", ".htm", ".html", ".md", ".pdf", ".rtf"}


class Unpacked(NamedTuple):
    data: bytes
    suffix: str  # that of the file that they would be if it were unpacked
    member: str = ""  # their name in a zip archive, if `sheet` chose them


def unpack(path: Path, sheet: Any) -> Iterator[Unpacked]:
    data = path.read_bytes()
    limit = min(max(MAX_EXPANSION * len(data), ALWAYS_ALLOWED), MAX_BYTES)
    for signature, opener in _STREAMS.items():
        if data.startswith(signature):
            yield Unpacked(_read(opener(io.BytesIO(data)), limit), Path(path.stem).suffix.lower())
            return
    if not data.startswith(b"PK\x03\x04"):
        yield Unpacked(data, path.suffix.lower())
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_size(sum(entry.file_size for entry in archive.infolist()), limit)
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # a workbook
            yield Unpacked(data, path.suffix.lower())
            return
        names, asked = _members(archive.namelist(), sheet)
        for name in names:
            suffix = PurePosixPath(name).suffix.lower()
            yield Unpacked(_read(archive.open(name), limit), suffix, name if asked else "")


def _read(stream: Any, limit: int) -> bytes:
    contents = io.BytesIO()
    with stream:
        while block := stream.read(1 << 24):
            contents.write(block)
            _check_size(contents.tell(), limit)
    return contents.getvalue()


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise FileError(f"It expands past the limit of {limit:,} bytes. Unpack it first.")


def _members(names: list[str], sheet: Any) -> tuple[list[str], bool]:
    """The files to read, and whether `sheet` chose them. If not, it is left for a lone workbook."""
    tables = [
        name
        for name in names
        if not name.endswith("/")
        and not (path := PurePosixPath(name)).name.lower().startswith((".", "readme", "licen"))
        and path.suffix.lower() not in _DOCUMENTS
    ]
    if len(tables) == 1 and sheet not in (*names, PurePosixPath(tables[0]).name):
        return tables, False
    if sheet is None:
        raise FileError(
            f"It holds {examples(names, 10)}. Choose one with sheet={(tables or names)[0]!r}, or "
            "put all one above the other with sheet='*'."
        )
    return chosen(sheet, names, sorted(tables)), True
