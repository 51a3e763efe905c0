"""The file around a model: its signature, version, checksum and limits."""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from pathlib import Path
from typing import Any

import covstats
from covstats.errors import FileError
from covstats.saving import version1

FORMAT = "covstats model"
VERSION = 2

MAX_BYTES = 1_000_000_000
MAX_UNPACKED = 4_000_000_000
MAX_NESTING = 200

_HEAD = 200  # the bytes within which a model file names its format
_LINE = 100


def sealed(model: Any, version: int = VERSION) -> bytes:
    document = {
        "format": FORMAT,
        "version": version,
        "written_by": f"covstats {covstats.__version__}",
        "sha256": _checksum(model),
        "model": model,
    }
    return f"{_laid_out(document)}\n".encode(errors="backslashreplace")


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
            if f'"{FORMAT}"'.encode() not in head:
                raise FileError("It is not a model file, as fit.save(path) writes them.")
            _check_limit("size in bytes", path.stat().st_size, MAX_BYTES)
            return head + file.read()
    except OSError as error:
        raise FileError(f"{error.strerror}.") from error


def opened(content: bytes) -> Any:
    """The model inside a file, in the layout of the present version."""
    _check_limit("size in bytes", len(content), MAX_BYTES)
    try:
        document = json.loads(content)
    except RecursionError:
        raise FileError(f"Its nesting is over the limit of {MAX_NESTING}.") from None
    except ValueError as error:
        raise FileError(f"The file is cut short or damaged: {error}.") from error
    version, model = document["version"], document.get("model")
    if version > VERSION:
        raise FileError(
            f"It has format version {version}, and covstats {covstats.__version__} reads up to "
            f"version {VERSION}. Upgrade covstats."
        )
    _check_limits(model)
    if _checksum(model) != document["sha256"]:
        raise FileError("The file was damaged or edited after it was saved: its checksum differs.")
    return version1.upgraded(model) if version == 1 else model


def packed(content: bytes) -> dict[str, Any]:
    return {"bytes": len(content), "zlib": base64.b64encode(zlib.compress(content, 3)).decode()}


def unpacked(part: dict[str, Any]) -> bytes:
    """Never more than the size that was declared, and that `opened` counted."""
    content = zlib.decompressobj().decompress(base64.b64decode(part["zlib"]), part["bytes"] + 1)
    if len(content) != part["bytes"]:
        raise ValueError("a packed part is not of its stated size")
    return content


def _check_limits(model: Any) -> None:
    level, depth, size = [model], 0, 0
    while level := [part for part in level if isinstance(part, dict | list)]:
        depth += 1
        _check_limit("nesting", depth, MAX_NESTING)
        for part in level:
            if isinstance(part, dict) and "zlib" in part:
                if part["bytes"] < 0:
                    raise ValueError("a packed part has a negative size")
                size += part["bytes"]
        _check_limit("unpacked size in bytes", size, MAX_UNPACKED)
        level = [x for part in level for x in (part.values() if isinstance(part, dict) else part)]


def _check_limit(what: str, found: int, limit: int) -> None:
    if found > limit:
        raise FileError(f"Its {what} is over the limit of {limit:,}.")


def _checksum(model: Any) -> str:
    """Of the values, not the text, so that a change of line endings does no harm."""
    return hashlib.sha256(json.dumps(model, sort_keys=True, allow_nan=False).encode()).hexdigest()


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON for people: what is short or flat, such as one coefficient, stays on one line."""
    line = json.dumps(value, ensure_ascii=False)
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if len(line) <= _LINE or not any(isinstance(part, dict | list) for part in parts):
        return line
    keys = [f'"{key}": ' for key in value] if isinstance(value, dict) else [""] * len(value)
    inner = indent + " "
    lines = [inner + key + _laid_out(part, inner) for key, part in zip(keys, parts, strict=True)]
    return "\n".join([line[0], ",\n".join(lines), indent + line[-1]])
