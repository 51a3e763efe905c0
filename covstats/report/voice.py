"""What a sentence of the results needs to know of the report around it."""

from __future__ import annotations

from dataclasses import dataclass, field

from covstats.render import Estimate, Style, Table
from covstats.render.withholding import WITHHELD
from covstats.report.models import Models, ReportedModel
from covstats.report.participants import Design


@dataclass(frozen=True)
class Voice:
    style: Style
    design: Design
    everyone: tuple[ReportedModel, ...]  # the report's models, the main one first
    exposure: tuple[str, ...]  # the labels of the main model's
    where: str = ""  # the labels of the tables and figures to cite
    models: tuple[ReportedModel, ...] = ()  # those of this result
    told: set[object] = field(default_factory=set)  # shared by a report, so that it says each once

    @classmethod
    def of(cls, style: Style, design: Design, models: Models) -> Voice:
        main = models.all[0].predictors if models.all else None
        return cls(style, design, tuple(models.all), main.exposure_labels if main else ())

    @property
    def is_main(self) -> bool:
        """Whether the result is of the one model that needs no name."""
        if self.design == "prediction" and self.everyone[1:]:
            return False
        return self.models == self.everyone[:1]

    @property
    def occurred(self) -> str:
        """What an outcome did in the patients who had it."""
        return "was present" if self.design == "cross-sectional" else "occurred"

    @property
    def outcome(self) -> str:
        """The label of the main model's."""
        return self.everyone[0].outcome if self.everyone else ""

    @property
    def model(self) -> str:
        return "the model" if self.is_main or not self.models else self.models[0].called

    def is_new(self, fact: object) -> bool:
        known = fact in self.told
        self.told.add(fact)
        return not known

    def hides(self, *counts: float) -> bool:
        """Whether words that rest on these counts of patients would give a small one away."""
        return any(map(self.style.hides, counts))

    def withholds(self, table: Table) -> bool:
        """Whether the table, as it is published, has a hidden count or a withheld statistic."""
        if not self.style.suppress_below:
            return False
        cells = (cell for row in table.styled(self.style).texts() for cell in row[1:])
        return any(WITHHELD in cell or self.style.count(0) in cell for cell in cells)

    def size(self, rows: int, patients: int, noun: str = "observations") -> str:
        """Such as "200 patients", or "600 observations of 200 patients"."""
        people = f"{self.style.count(patients)} patients"
        return (
            f"{self.style.count(rows, patients)} {noun} of {people}" if rows > patients else people
        )

    def estimate(self, estimate: Estimate, confidence: float = 0.95) -> str:
        """Such as "1.24 (95% CI 1.10 to 1.40)"."""
        return estimate.in_prose(self.style, confidence)

    def cited(self, sentence: str) -> str:
        """The sentence with its exhibit and its full stop."""
        if sentence.endswith(")"):
            return f"{sentence[:-1]}; {self.where})."
        return f"{sentence} ({self.where})."
