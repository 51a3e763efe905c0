"""The source of each method, cited by number where the methods first name it."""

from __future__ import annotations

import csv
import functools
import re
from dataclasses import dataclass, replace
from importlib import resources

from covstats.render.document_content import Paragraph


@dataclass(frozen=True)
class Reference:
    key: str
    method: str  # its names in a sentence, parted by |
    authors: str
    title: str
    source: str  # a journal or proceedings; for a book, which has no pages, its publisher
    year: str
    volume: str
    pages: str

    def __str__(self) -> str:
        place = f"{self.volume and ';' + self.volume}{self.pages and ':' + self.pages}"
        return f"{self.authors}. {self.title}. {self.source}. {self.year}{place}."

    def bibtex(self) -> str:
        names = (author.rpartition(" ") for author in self.authors.split(", "))
        authors = (f"{{{family}}}, {'. '.join(initials)}." for family, _, initials in names)
        kind, holder = ("inproceedings", "booktitle") if self.pages else ("book", "publisher")
        kind, holder = ("article", "journal") if self.volume else (kind, holder)
        fields = {
            "author": " and ".join(authors),
            "title": f"{{{self.title}}}",  # the inner braces keep its capitals
            holder: self.source,
            "year": self.year,
            "volume": self.volume,
            "pages": self.pages.replace("-", "--"),
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{kind}{{{self.key},\n{lines}}}\n"


@functools.cache
def known() -> dict[str, Reference]:
    """By each name of its method, in lower case."""
    text = (resources.files(__package__) / "references.csv").read_text("utf-8")
    rows = (Reference(**row) for row in csv.DictReader(text.splitlines()))
    return {name.lower(): row for row in rows for name in row.method.split("|")}


class Bibliography:
    """The references that have been cited, in their order."""

    def __init__(self) -> None:
        self.cited: list[Reference] = []

    def citing(self, paragraph: Paragraph) -> Paragraph:
        before = len(self.cited)
        names = "|".join(map(re.escape, known()))
        # A name in quotation marks is the author's own, for a model.
        text = re.sub(rf"(?i)“[^”]*”|(?<!\w)({names})(?![\w-])", self._marked, paragraph.text)
        new = enumerate(self.cited[before:], before + 1)
        return replace(paragraph, text=text, citations=tuple((n, ref.key) for n, ref in new))

    def paragraphs(self) -> list[Paragraph]:
        return [Paragraph(f"[{n}] {reference}") for n, reference in enumerate(self.cited, 1)]

    def bibtex(self) -> str:
        return "\n".join(reference.bibtex() for reference in self.cited)

    def _marked(self, found: re.Match[str]) -> str:
        if not found[1] or (reference := known()[found[1].lower()]) in self.cited:
            return found[0]
        self.cited.append(reference)
        return f"{found[0]} [{len(self.cited)}]"
