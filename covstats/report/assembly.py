"""Laying a report out: its sections in order, its tables and figures numbered."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from covstats.cohort.flow import Flow
from covstats.render import Style, Table
from covstats.render.document_content import Block, Captioned, Heading, Paragraph
from covstats.render.withholding import TOO_FEW
from covstats.report.attribution import attributed
from covstats.report.checklist import Checklist, Contents
from covstats.report.guideline import MINIMAR, Guideline
from covstats.report.methods import for_prediction, methods_section
from covstats.result import Exhibit, Record, Result

Part = Result | Exhibit | str
SECTIONS = ("Abstract", "Introduction", "Methods", "Results", "Discussion", "Other information")


class Assembly:
    """The blocks of each section, and the checklists that point into them."""

    def __init__(
        self,
        parts: Sequence[tuple[str, Part]],
        statements: Mapping[str, str],
        guidelines: Sequence[Guideline],
        style: Style,
    ) -> None:
        results = [part for _, part in parts if isinstance(part, Result)]
        records = [(result, record) for result in results for record in result.records()]
        self._samples = sum((record for _, record in records), Record()).samples
        self._parts, self._style = parts, style
        self._first_shown: dict[int, str] = {}  # by the result's id
        self._numbers: Counter[str] = Counter()
        self._findings: dict[str, list[str]] = defaultdict(list)

        self.sections: dict[str, list[Block]] = {}
        for name in SECTIONS:
            stated = [
                paragraph
                for guideline in guidelines
                for item in guideline.items
                if item.section == name and item.item in statements
                for paragraph in _paragraphs(statements[item.item], f"{item.topic}.")
            ]
            self.sections[name] = [*stated, *self._section(name)]

        # The methods come last, because they refer to the tables by number.
        places = [self._first_shown.get(id(result), "") for result, _ in records]
        record = sum(attributed([record for _, record in records], places), Record())
        record = for_prediction(record) if MINIMAR in guidelines else record
        self.sections["Methods"] += methods_section(record, style)
        if style.suppress_below:
            note = Paragraph(style.suppression_note())
            self.sections["Methods"] += [Heading("Small counts", 2), note]

        contents = Contents(record, self._findings, statements, style)
        self.checklists = [Checklist(guideline, contents) for guideline in guidelines]
        self.sections["Checklists"] = [
            block
            for table in (checklist.table() for checklist in self.checklists)
            for block in (Heading(table.title, 2), Captioned(replace(table, title="")))
        ]

    def _section(self, name: str) -> Iterator[Block]:
        if name == "Results" and self._samples:
            (diagram,) = Flow(self._samples).exhibits()
            yield from self._numbered(diagram)
        yield from self._added(name)
        if name == "Results":
            for own in dict.fromkeys(section for section, _ in self._parts):
                if own not in SECTIONS:
                    yield Heading(own, 2)
                    yield from self._added(own)

    def _added(self, name: str) -> Iterator[Block]:
        for part in (part for section, part in self._parts if section == name):
            if isinstance(part, str):
                yield from _paragraphs(part)
            elif isinstance(part, Exhibit):
                yield from self._numbered(part)
            else:
                # One diagram, which ends in every analysis, stands for all flows.
                for exhibit in part.exhibits():
                    if "flow" not in exhibit.shows or not self._samples:
                        yield from self._numbered(exhibit, part)

    def _numbered(self, exhibit: Exhibit, result: Result | None = None) -> Iterator[Block]:
        content, style = exhibit.content, self._style
        if not isinstance(content, Table) and style.hides(content.fewest):
            caption = style.prose(content.caption)
            yield Paragraph(f"{caption}. {TOO_FEW}", lead="Figure withheld:")
            return
        kind = "Table" if isinstance(content, Table) else "Figure"
        self._numbers[kind] += 1
        label = f"{kind} {self._numbers[kind]}"
        self._first_shown.setdefault(id(result), label)
        for finding in exhibit.shows:
            self._findings[finding].append(label)
        yield Captioned(content if style == Style() else content.styled(style), label)


def _paragraphs(text: str, lead: str = "") -> list[Paragraph]:
    texts = [" ".join(part.split()) for part in re.split(r"\n\s*\n", text) if part.strip()]
    return [Paragraph(part, "" if index else lead) for index, part in enumerate(texts)]
