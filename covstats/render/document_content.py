"""Headings, paragraphs, tables and figures in order: what every file format is written from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from covstats.render.style import printable
from covstats.render.table_content import TableContent

if TYPE_CHECKING:
    from covstats.render.figure import Figure


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 1


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # a few words in bold that open it
    linked: bool = False  # its "Table 2" and "Figure 1" are those of this document
    citations: tuple[tuple[int, str], ...] = ()  # the BibTeX key of each "[1]" in it


@dataclass(frozen=True)
class Captioned:
    """A table or figure, under a label such as "Table 2" where it is numbered."""

    content: TableContent | Figure
    label: str = ""
    page: int = 1  # of a figure that takes several
    name: str = ""  # in place of a figure's own caption

    @property
    def title(self) -> str:
        content = self.content
        if isinstance(content, TableContent):
            return content.style.prose(content.title)
        name = self.name or content.caption
        return f"{name} (continued)" if self.page > 1 else name

    @property
    def caption(self) -> str:
        return printable(f"{self.label}. {self.title}" if self.label else self.title)

    @property
    def anchor(self) -> str:
        name = self.label.lower().replace(" ", "-")
        return f"{name}-{self.page}" if self.page > 1 else name


Block = Heading | Paragraph | Captioned


@dataclass(frozen=True, repr=False)
class DocumentContent:
    """Blocks under a title, with a notice for the top of every page."""

    title: str
    blocks: Sequence[Block]
    notice: str = ""
