"""Laying a report out: its sections in order, its tables and figures numbered and cited."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from covstats.cohort.flow import Flow
from covstats.errors import OptionError
from covstats.facts import MissingValues, OutcomeDefinition
from covstats.prose import capitalised, listing, uncapitalised
from covstats.render import Style, Table
from covstats.render.document_content import Block, Captioned, Heading, Paragraph
from covstats.report.checklist import Checklist, Contents
from covstats.report.findings import findings
from covstats.report.guideline import MINIMAR, Guideline, Item
from covstats.report.methods import Methods
from covstats.report.models import Models, ReportedModel
from covstats.report.numbering import Numbering, title_of
from covstats.report.participants import Design, Participants
from covstats.report.references import Bibliography
from covstats.report.software import settings, software
from covstats.report.voice import Voice
from covstats.result import Exhibit, Method, Record, Result

Part = Result | Exhibit | str
Show = Literal["table", "figure", "both"]
MAIN = ("Abstract", "Introduction", "Methods", "Results", "Discussion", "Other information")
SUPPLEMENT = "Supplement"
SECTIONS = (*MAIN, SUPPLEMENT)
_IN_METHODS = ("inference", "subgroups", "diagnostics")  # what a footnote need not say again
_LONG_PARAGRAPH = 450  # letters, after which the next result starts another


@dataclass(frozen=True, eq=False)
class Entry:
    """One part of a report, with the author's choices for it."""

    part: Part
    section: str = "Results"
    caption: str = ""
    show: Show | None = None
    text: str | None = None  # in place of the sentences that would be written

    def exhibits(self) -> list[Exhibit]:
        if isinstance(self.part, str):
            return []
        held = [self.part] if isinstance(self.part, Exhibit) else self.part.exhibits()
        if self.show is None:
            return [one for one in held if not one.repeats] or held
        chosen = [
            one
            for one in held
            if self.show in ("both", "table" if isinstance(one.content, Table) else "figure")
        ]
        if not chosen:
            raise OptionError(f"show={self.show!r} cannot be met: this result has no {self.show}.")
        if all(one.supplementary for one in chosen):  # but now it is what the author wants seen
            return [replace(one, supplementary=False) for one in chosen]
        return chosen + [one for one in held if one.supplementary and one not in chosen]


class Assembly:
    """The blocks of each section, and the checklists that point into them."""

    def __init__(
        self,
        entries: Sequence[Entry],
        statements: Mapping[str, str],
        guidelines: Sequence[Guideline],
        style: Style,
        design: Design | None,
    ) -> None:
        self._records = {e: e.part.records() for e in entries if isinstance(e.part, Result)}
        records = [record for own in self._records.values() for record in own]
        # The main text's first model is the main one, whatever the supplement holds.
        ranked = sorted(self._records, key=lambda entry: entry.section == SUPPLEMENT)
        leading = [record for entry in ranked for record in self._records[entry]]
        self._entries, self._style, self._models = entries, style, Models(records, leading)
        self._participants = Participants([*map(self._with_names, leading)])
        self._numbering = Numbering(style)
        self._losses: set[str] = set()  # the footnotes on missing values that have been printed
        self._labels: dict[str, str] = {}  # of the exhibits that the methods cite
        design = design or self._implied_design(guidelines)
        # A statement is printed even if the design that was implied has no such item.
        items = {item.item: item for guideline in guidelines for item in guideline.items}
        guidelines = [guideline.for_design(design) for guideline in guidelines]
        items |= {item.item: item for guideline in guidelines for item in guideline.items}
        self._voice = Voice.of(style, design, self._models)

        own = {"definitions": self._participants.definitions(), "settings": settings(self._models)}
        for name, table in own.items():
            if table:
                exhibit = Exhibit(table, supplementary=True)
                self._labels[name] = self._numbering.place(exhibit, table.title, [])
        self.sections = {
            name: [*_stated(name, statements, items.values()), *self._section(name)]
            for name in MAIN
        }
        shown = self._numbering.findings
        methods = Methods(self._participants, self._models, design, style, self._labels, shown)
        self.bibliography = Bibliography()
        self.sections["Methods"] += [
            self.bibliography.citing(replace(block, linked=True))
            if isinstance(block, Paragraph)
            else block
            for block in methods.blocks()
        ]
        if style.suppress_below:
            note = Paragraph(style.suppression_note())
            self.sections["Methods"] += [Heading("Small counts", 2), note]
        self.sections["References"] = [*self.bibliography.paragraphs()]
        self.sections[SUPPLEMENT] = self._numbering.supplement + self._provenance(records)

        facts = (fact for record in records for fact in record.facts)
        timed = any(isinstance(fact, OutcomeDefinition) and fact.clock for fact in facts)
        contents = Contents(methods, shown, statements, timed)
        self.checklists = [Checklist(guideline, contents) for guideline in guidelines]
        self.sections["Checklists"] = [
            block
            for table in (checklist.table() for checklist in self.checklists)
            for block in (Heading(table.title, 2), Captioned(replace(table, title="")))
        ]

    def _implied_design(self, guidelines: Sequence[Guideline]) -> Design:
        if MINIMAR in guidelines:
            return "prediction"
        predictors = self._models.all[0].predictors if self._models.all else None
        return "case-control" if predictors and predictors.matched else "cohort"

    def _with_names(self, record: Record) -> Record:
        """The record, with the sample of a lone model under what the report calls that model."""
        models = self._models.of(record)
        if len(models) != 1 or len(record.samples) != 1:
            named = (
                replace(s, analysis=s.analysis and f"The {uncapitalised(s.analysis)}")
                for s in record.samples
            )
            return replace(record, samples=tuple(named))
        sample = replace(record.samples[0], analysis=capitalised(models[0].called))
        return replace(record, samples=(sample,))

    def _provenance(self, records: Sequence[Record]) -> list[Block]:
        if not records:
            return []
        libraries = software(name for record in records for name in record.libraries)
        text = " ".join([*map(self._style.prose, self._participants.provenance()), libraries])
        return [Heading("Data and software", 2), Paragraph(text)]

    def _section(self, name: str) -> Iterator[Block]:
        if name != "Results":
            yield from self._blocks([entry for entry in self._entries if entry.section == name])
            return
        yield from self._flow()
        # What goes to the supplement is cited where the results had got to when it was added.
        subsections: dict[str, list[Entry]] = {"Results": []}
        current = "Results"
        for entry in self._entries:
            if entry.section == "Results" or entry.section not in SECTIONS:
                current = entry.section
            if entry.section in (current, SUPPLEMENT):
                subsections.setdefault(current, []).append(entry)
        for heading, entries in subsections.items():
            yield from [] if heading == "Results" else [Heading(heading, 2)]
            yield from self._blocks(entries)

    def _flow(self) -> list[Block]:
        """One diagram stands for all flows. The author's choices for any of them apply to it."""
        if not self._participants.samples:
            return []
        flow = self._participants.flow(self._voice.design, {one.cohort for one in self._models.all})
        chosen = next((e for e in self._entries if isinstance(e.part, Flow)), Entry(flow))
        blocks: list[Block] = []
        self._labels["flow"] = label = self._placed(replace(chosen, part=flow), blocks)[0][0]
        text = self._participants.sizes(label) if chosen.text is None else chosen.text
        return [*_paragraphs(self._style.prose(text), linked=True), *blocks]

    def _blocks(self, entries: Sequence[Entry]) -> list[Block]:
        """Sentences run on in one paragraph until a table or figure stands between them."""
        blocks: list[Block] = []
        waiting: list[Block] = []
        sentences: list[str] = []
        leading: tuple[ReportedModel, ...] = ()  # those of the last result, if its exhibits wait

        def close() -> None:
            blocks.extend([*_paragraphs(" ".join(sentences), linked=True), *waiting])
            sentences.clear()
            waiting.clear()

        for entry in entries:
            if isinstance(entry.part, str):
                close()
                (self._numbering.supplement if entry.section == SUPPLEMENT else blocks).extend(
                    _paragraphs(entry.part)
                )
            elif not (isinstance(entry.part, Flow) and self._participants.samples):
                own: list[Block] = []
                placed = self._placed(entry, own)
                is_long = sum(map(len, sentences)) > _LONG_PARAGRAPH
                models = self._models_of(entry)
                follows_on = waiting and models and models == leading and not own
                if not follows_on and (is_long or (waiting and (own or models))):
                    close()
                leading = models if own else ()
                waiting += own
                sentences += filter(None, [self._sentences(entry, placed)])
        close()
        return blocks

    def _sentences(self, entry: Entry, placed: Sequence[tuple[str, str]]) -> str:
        """What the result found, or else what each of its exhibits shows."""
        if entry.text is not None:
            return entry.text
        if not placed or entry.section in set(MAIN) - {"Results"}:
            return ""
        if isinstance(entry.part, Result) and self._may_be_told(entry.part):
            where = listing(label for label, _ in placed)
            voice = replace(self._voice, where=where, models=self._models_of(entry))
            if said := findings(entry.part, voice):
                return said
        alike: dict[str, list[str]] = {}
        for label, title in placed:
            alike.setdefault(_described(title), []).append(label)
        return " ".join(
            f"{listing(own)} show{'' if own[1:] else 's'} {text}." for text, own in alike.items()
        )

    def _may_be_told(self, result: Result) -> bool:
        """Once, and never with a number that its own table withholds."""
        if not self._voice.is_new(result):
            return False
        if not self._style.suppress_below:
            return True
        tables = (one.content for one in result.exhibits() if isinstance(one.content, Table))
        return not any(map(self._voice.withholds, itertools.islice(tables, 1)))

    def _models_of(self, entry: Entry) -> tuple[ReportedModel, ...]:
        records = self._records.get(entry, [])
        return tuple(dict.fromkeys(m for record in records for m in self._models.of(record)))

    def _placed(self, entry: Entry, blocks: list[Block]) -> list[tuple[str, str]]:
        """Put its new exhibits in `blocks` or the supplement. Gives their labels and titles."""
        placed = []
        facts = [fact for record in self._records.get(entry, []) for fact in record.facts]
        methods = {f.text for f in facts if isinstance(f, Method) and f.topic in _IN_METHODS}
        losses = {fact.note for fact in facts if isinstance(fact, MissingValues)}
        for k, exhibit in enumerate(entry.exhibits()):
            title = entry.caption if entry.caption and not k else self._title(exhibit, entry)
            if entry.section == SUPPLEMENT:
                exhibit = replace(exhibit, supplementary=True)
            told = methods | (losses & self._losses)
            if label := self._numbering.place(exhibit, title, blocks, entry.part, told):
                self._losses |= losses & {*exhibit.content.notes}
                placed.append((label, self._style.prose(title)))
        return placed

    def _title(self, exhibit: Exhibit, entry: Entry) -> str:
        """Among several models, a caption says whose it is, unless that is the main one."""
        title, models = title_of(exhibit), self._models_of(entry)
        if len(models) != 1 or replace(self._voice, models=models).is_main:
            return title
        (model,) = models
        name = model.heading if model.name else model.called.removeprefix("the ")
        return title if f"({name})" in title or f"full {name}" in title else title + f" ({name})"


def _described(title: str) -> str:
    subject, colon, which = uncapitalised(title.rstrip(".")).partition(": ")
    text = f"{subject} ({which.replace(' (', '; ').removesuffix(')')})" if colon else subject
    return text if text.startswith(("the ", "a ", "an ", "how ")) else f"the {text}"


def _stated(
    section: str, statements: Mapping[str, str], items: Iterable[Item]
) -> Iterator[Paragraph]:
    for item in items:
        if item.section == section and item.item in statements:
            yield from _paragraphs(statements[item.item], f"{item.topic}.")


def _paragraphs(text: str, lead: str = "", linked: bool = False) -> list[Paragraph]:
    # A style's narrow spaces, as in 12 345, are not among those that are squeezed.
    texts = [re.sub(r"[ \t\r\n]+", " ", part).strip() for part in re.split(r"\n\s*\n", text)]
    return [
        Paragraph(part, "" if k else lead, linked) for k, part in enumerate(filter(None, texts))
    ]
