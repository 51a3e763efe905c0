"""A document that displays itself, and saves itself in any format."""

from __future__ import annotations

import contextlib
import importlib
import re
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from covstats import atomic
from covstats.errors import FileError, examples
from covstats.render.document_content import Block, Captioned, DocumentContent
from covstats.render.style import under_quarto
from covstats.render.table_content import TableContent

_FORMATS = {
    ".html": "html",
    ".docx": "word",
    ".md": "markdown",
    ".tex": "latex",
    ".xlsx": "excel",
    ".txt": "text",
}
_PRINTED = (".html", ".docx", ".tex")
# Formats that cannot hold a picture, and the kind of file that they link to instead.
_LINKED_FIGURES = {".md": "png", ".tex": "pdf"}


@dataclass(frozen=True, repr=False)
class Document(DocumentContent):
    def save(self, path: str | Path) -> Path:
        atomic.check(path)
        path = Path(path).expanduser()
        suffix = path.suffix.lower()
        if suffix not in _FORMATS:
            raise FileError(f"Cannot save as {path.name!r}. Use {examples(_FORMATS, 9)}.")
        writer = _writer(_FORMATS[suffix])
        paged = self._paged() if suffix in _PRINTED else self
        if suffix not in _LINKED_FIGURES:
            return atomic.write(path, writer.write(paged))
        folder, kind = re.sub(r"[^\w-]", "-", path.stem) + "-figures", _LINKED_FIGURES[suffix]
        # Every file is made before any is written, so that a failure changes nothing.
        files = {
            path.parent / folder / f"{block.anchor}.{kind}": block.content.to_bytes(kind)
            for block in paged.blocks
            if isinstance(block, Captioned) and not isinstance(block.content, TableContent)
        }
        text = writer.write(paged, folder)
        for name in files:
            atomic.check(name)
        # A figure that is now withheld must not stay in the folder.
        stale = _linked(path, folder, kind) - files.keys()
        for name, content in files.items():
            atomic.write(name, content)
        written = atomic.write(path, text)
        for name in stale:
            with contextlib.suppress(OSError):
                name.unlink()
        return written

    def fragment(self, kind: str) -> str:
        """The blocks alone, in a format that is text, to stand within a larger document."""
        return _writer(kind).fragment(self)

    def _paged(self) -> Document:
        blocks: list[Block] = []
        for block in self.blocks:
            if isinstance(block, Captioned) and not isinstance(block.content, TableContent):
                pages = enumerate(block.content.pages(), 1)
                blocks += [replace(block, content=figure, page=page) for page, figure in pages]
            else:
                blocks.append(block)
        return replace(self, blocks=blocks)

    def __repr__(self) -> str:
        return self.fragment("text")

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if under_quarto():
            return {"text/markdown": self.fragment("quarto")}
        return {"text/plain": repr(self), "text/html": self.fragment("html")}


def _linked(path: Path, folder: str, kind: str) -> set[Path]:
    """The figures of the document that was last saved here."""
    try:
        text = path.read_text("utf-8", "replace")
    except (OSError, ValueError):
        return set()
    return {path.parent / name for name in re.findall(rf"{folder}/figure-[-s\d]+\.{kind}", text)}


def _writer(name: str) -> ModuleType:
    """Each format's libraries are imported only when it is asked for."""
    return importlib.import_module(f"covstats.render.formats.{name}")
