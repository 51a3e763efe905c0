"""A guideline's checklist, marked from what a report really holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import pandas as pd

from covstats.render import Column, Row, Table
from covstats.report.guideline import MINIMAR, Guideline, Item
from covstats.report.methods import NO_IMBALANCE_METHOD, Methods
from covstats.result import Record, Result

FILLED, NEEDS_AUTHOR, NOT_DONE = "filled", "needs the author", "not done"
_LONGEST_SUMMARY = 600
_KEY = (
    "Topics are in our own words. Filled: the report holds it at the place shown. Needs the "
    "author: any place shown gives facts, and the author must give the rest. Not done: the report "
    "holds no such analysis. Only a reader can judge whether the reporting is adequate."
)


@dataclass(frozen=True)
class Contents:
    """What a report holds."""

    methods: Methods
    findings: Mapping[str, list[str]]  # the tables and figures that show each finding
    statements: Mapping[str, str]  # the author's, by item
    timed: bool  # an outcome has follow-up


@dataclass(frozen=True)
class MarkedItem:
    item: str
    topic: str
    status: str
    where: str
    summary: str

    @property
    def brief(self) -> str:
        """The summary, or where to read it if it would fill much of a page."""
        return self.summary if 0 < len(self.summary) <= _LONGEST_SUMMARY else self.where


@dataclass(frozen=True, eq=False, repr=False)
class Checklist(Result):
    """Each item as "filled", "needs the author" or "not done", with where the report holds it."""

    guideline: Guideline
    contents: Contents

    def tidy(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self._marks()))

    def table(self) -> Table:
        if self.guideline.file == MINIMAR.file:
            headers = ["Item", "Status", "Summary"]
            cells = [[m.topic, m.status.capitalize(), m.brief] for m in self._marks()]
        else:
            headers = ["Item", "Topic", "Status", "Where"]
            cells = [[m.item, m.topic, m.status.capitalize(), m.where] for m in self._marks()]
        notes = [self.guideline.credit.format(design=self.guideline.design), _KEY]
        return Table(self.guideline.title, [*map(Column, headers)], [*map(Row, cells)], notes)

    def record(self) -> Record:
        return Record()

    def _marks(self) -> list[MarkedItem]:
        return [_mark(item, self.contents) for item in self.guideline.items]


def _mark(item: Item, contents: Contents) -> MarkedItem:
    methods = contents.methods
    headings = methods.places()
    needs = [_places(need, headings) for need in item.methods.split()]
    findings = (need for need in item.findings.split() if contents.timed or "?" not in need)
    needs += [_places(need.rstrip("?"), contents.findings) for need in findings]
    places = [place for need in needs for place in need]
    # To have done nothing about imbalance needs no reasons.
    plain_fact = (
        item.methods == "imbalance" and methods.sentences(["imbalance"]) == NO_IMBALANCE_METHOD.text
    )

    statement = contents.statements.get(item.item, "")
    if statement:
        status, places = FILLED, [f"{item.section} (author's statement)", *places]
    elif item.who == "software" or plain_fact:
        status = FILLED if all(needs) else NEEDS_AUTHOR if places else NOT_DONE
    else:
        status = NEEDS_AUTHOR
    topics = item.methods.replace("|", " ").split() if places else []
    summary = f"{statement} {methods.sentences(topics)}".strip()
    return MarkedItem(item.item, item.topic, status, "; ".join(dict.fromkeys(places)), summary)


def _places(need: str, held: Mapping[str, list[str]]) -> list[str]:
    return [place for choice in need.split("|") for place in held.get(choice, [])]
