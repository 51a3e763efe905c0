"""What a record knows of an analysis's rows, as typed facts with their default wording."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from covstats.prose import Passage, counted, in_sentence, joined, listing, phrase
from covstats.result import Fact, Sentence


@dataclass(frozen=True)
class OutcomeDefinition(Fact):
    label: str
    event: str  # what counts as the event; empty for a measurement or a category
    clock: str  # the label of follow-up time; empty without one
    late_entry: bool

    def sentences(self) -> Iterator[Sentence]:
        if self.event:
            yield "outcome", f"The event was defined as {self.event}."
        else:
            yield "outcome", f"The outcome was {in_sentence(self.label)}."
        if self.clock:
            yield "outcome", f"Time to the event or to censoring was {in_sentence(self.clock)}."
        if self.late_entry:
            yield "outcome", "Patients were at risk only after their time of entry."


@dataclass(frozen=True)
class MissingValues(Fact):
    """The rows that an analysis left out."""

    analysis: str
    rows: int
    lacking: tuple[tuple[str, int], ...]  # by label, the rows that lack it
    imputed: bool = False  # the other gaps had been filled

    @property
    def note(self) -> str:
        if not self.lacking:
            return ""
        lacked = [phrase("{} (n = {})", in_sentence(label), n) for label, n in self.lacking]
        if len(lacked) == 1:
            lacked = [in_sentence(self.lacking[0][0])]
        return phrase(
            "We left out {} that lacked {}.", counted(self.rows, "row"), listing(lacked, "or")
        )

    def sentences(self) -> Iterator[Sentence]:
        if self.imputed and self.lacking:
            yield "missing_data", self.note
        elif self.lacking:
            yield "missing_data", "Complete cases were analysed. " + self.note
        elif not self.imputed:
            yield "missing_data", f"No value was missing in the {self.analysis}."


@dataclass(frozen=True)
class Weighting(Fact):
    """How rows stood for patients, and what that did to the standard errors."""

    weights: str = ""
    frequencies: str = ""
    cluster: str = ""
    clusters: int = 0
    robust: bool = False

    @property
    def note(self) -> str:
        parts = []
        if self.frequencies:
            parts.append(f"Each row counted as often as {self.frequencies} says.")
        if self.weights:
            parts.append(f"Rows were weighted by {self.weights}; counts are unweighted.")
        if self.robust and self.clusters:
            # Clusters may be patients, whose exact number would undo the rounding of others.
            size = Passage(f" ({self.clusters:,} clusters)", 0, "")
            opening = "Standard errors were robust (sandwich) estimates that allow for clustering"
            parts.append(phrase("{} by {}{}.", opening, self.cluster, size))
        elif self.robust:
            parts.append("Standard errors were robust (sandwich) estimates.")
        return joined(" ", parts)

    def sentences(self) -> Iterator[Sentence]:
        if self.note:
            yield "clusters" if self.clusters else "model", self.note
