"""Reporting guidelines: their items, and what in a report answers each."""

from __future__ import annotations

import csv
import re
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import resources

from covstats.errors import OptionError


@dataclass(frozen=True)
class Item:
    """`methods` and `findings` list what the item needs.

    `a|b` is met by either, and `a?` is needed only where an outcome has follow-up.
    """

    item: str
    topic: str
    section: str  # where the author's statement goes
    who: str  # "software", "author", or "both": software gives the facts, the author the reasons
    methods: str
    findings: str
    design: str = ""  # the kind of study that it is for, unless it is for all

    @property
    def number(self) -> int:
        return int(self.item.partition(".")[0].rstrip("abcdefg"))


@dataclass(frozen=True)
class Guideline:
    title: str
    file: str
    credit: str  # with {design} for the kind of study
    design: str = "cohort"
    extends: Guideline | None = None  # whose items it sets its own among

    @cached_property
    def items(self) -> list[Item]:
        text = (resources.files(__package__) / "guidelines" / self.file).read_text("utf-8")
        rows = (Item(**row) for row in csv.DictReader(text.splitlines()))
        own = [item for item in rows if item.design in ("", self.design)]
        if self.extends is None:
            return own
        return sorted(self.extends.for_design(self.design).items + own, key=lambda x: x.number)

    def for_design(self, design: str | None) -> Guideline:
        """STROBE's form for a kind of study. A prediction study takes that for cohorts."""
        return replace(self, design=design) if design in _OTHER_DESIGNS else self


_OTHER_DESIGNS = ("case-control", "cross-sectional")
STROBE = Guideline(
    "STROBE checklist",
    "strobe.csv",
    "Items are numbered as in the STROBE statement for {design} studies "
    "(von Elm and others, PLoS Med 2007;4:e296).",
)
RECORD = Guideline(
    "STROBE and RECORD checklist",
    "record.csv",
    f"{STROBE.credit} Those with a point are from its extension to routinely collected data, "
    "RECORD (Benchimol and others, PLoS Med 2015;12:e1001885).",
    extends=STROBE,
)
TRIPOD = Guideline(
    "TRIPOD+AI checklist",
    "tripod.csv",
    "Items are numbered as in the TRIPOD+AI statement (Collins and others, BMJ 2024;385:e078378).",
)
MINIMAR = Guideline(
    "MINIMAR summary",
    "minimar.csv",
    "Items follow MINIMAR (Hernandez-Boussard and others, J Am Med Inform Assoc 2020;27:2011).",
)


def guidelines(name: str | None) -> list[Guideline]:
    """The checklists that a report under this guideline ends with."""
    if name is None:
        return []
    if re.fullmatch(r"(?i)strobe", str(name)):
        return [STROBE]
    if re.fullmatch(r"(?i)(strobe[-+_ ])?record", str(name)):
        return [RECORD]
    if re.fullmatch(r"(?i)strobe[-+_ ]minimar", str(name)):
        return [STROBE, MINIMAR]
    if re.fullmatch(r"(?i)tripod([-+_ ]?ai)?", str(name)):
        return [TRIPOD, MINIMAR]
    raise OptionError(
        f"guideline cannot be {name!r}. Use 'strobe', 'record', 'tripod+ai', 'strobe+minimar' "
        "or None."
    )
