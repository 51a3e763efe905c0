"""Validations or comparisons at several horizons or landmarks, from the same refits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from covstats.errors import OptionError, examples
from covstats.evaluation import captions, performance_tables
from covstats.evaluation.aims import Moment
from covstats.evaluation.metrics import METRICS
from covstats.evaluation.performance import Performance
from covstats.evaluation.validation import Validation
from covstats.procedures.comparison import Contest, held_out
from covstats.prose import counted, phrase
from covstats.render import Column, Row, Table
from covstats.result import Exhibit, Method, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class OverTime(Result):
    """A validation, or a comparison of specifications, at each of several times.

    >>> horizons = hazard.specification.validate(cohort, folds=3, time=[7, 14])
    """

    results: Mapping[Moment, Validation | Contest]
    asked: bool = False  # the metrics were chosen by the analyst

    def at(self, time: float) -> Validation | Contest:
        """The whole result at one of the times.

        Args:
            time: one of those that were given.

        >>> horizons.at(14)
        """
        found = {moment.value: result for moment, result in self.results.items()}
        if time not in found:
            raise OptionError(f"There is no result at {time!r}, only at {examples(found, 20)}.")
        return found[time]

    def tidy(self) -> pd.DataFrame:
        """`time` or `landmark`, and then the columns of the result at that time.

        >>> horizons.tidy()
        """
        frames = {moment.value: result.tidy() for moment, result in self.results.items()}
        column = next(iter(self.results)).column
        return pd.concat(frames, names=[column]).reset_index(column).reset_index(drop=True)

    def table(self) -> Table:
        shown = self.validations[0].shown
        return self._table([n for n in shown if self.asked or n in performance_tables.MAIN])

    def plot(self) -> Figure:
        """The AUC at each time, or else the first metric.

        >>> horizons.plot()
        """
        first = self.validations[0]
        name = first.final.leading(first.metrics, self.asked)
        return performance_tables.forest(self._table([name]), name)

    def held_out(self) -> Performance:
        """The out-of-fold predictions at each time, for their curves.

        >>> horizons.held_out()
        """
        return held_out(self.validations, self.record())

    def record(self) -> Record:
        finals = [own.final.predictions for own in self.validations]
        apart = {("performance", captions.horizon(p)) for p in finals}
        whole = sum((result.record() for result in self.results.values()), Record())
        facts = [fact for fact in whole.facts if not apart & {*fact.sentences()}]
        if horizons := captions.horizon(*finals):
            facts.append(Method("performance", horizons))
        return replace(whole, facts=tuple(facts))

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.table(), ("performance",))]

    @property
    def validations(self) -> list[Validation]:
        """By time, and then by model."""
        return [
            own
            for result in self.results.values()
            for own in (result.validations.values() if isinstance(result, Contest) else [result])
        ]

    @property
    def cautions(self) -> list[str]:
        return list(dict.fromkeys(c for result in self.results.values() for c in result.cautions))

    def _table(self, names: list[str]) -> Table:
        rows, first = [], self.validations[0]
        compared = len(self.validations) > len(self.results)
        for own in self.validations:
            if compared and own.final.model == first.final.model:
                rows.append(Row([own.final.when], heading=True))
            label = own.final.model if compared else own.final.when
            size = performance_tables.size(own.judged)
            rows.append(Row([label, size, *map(own.cell, names)], compared))
        headers = [
            "Model" if compared else next(iter(self.results)).column.capitalize(),
            captions.size_header(first.judged),
            *(f"{METRICS[name].label} (95% CI)" for name in names),
        ]
        target = captions.target(*(own.judged for own in self.validations))
        notes = [*first.notes(names), *self.cautions]
        if next(iter(self.results)).column == "landmark":  # whose rows differ
            lost = sum(step.rows for own in self.validations for step in own.final.lost)
            loss = phrase("It left out {} with no outcome or no prediction.", counted(lost, "row"))
            opening = f"Validated by {first.scheme}, with each patient's rows kept together."
            notes = [
                f"{opening} {first.method}",
                *([loss] if lost else []),
                *first.metric_notes(names),
                *self.cautions,
            ]
        if captions.at_threshold(names):
            notes += dict.fromkeys(own.threshold_note for own in self.validations)
        return Table(f"Validated performance for {target}", [*map(Column, headers)], rows, notes)


def gathered(results: Sequence[Validation | Contest], asked: bool) -> Result:
    """The only result, unless times were listed."""
    by_moment = {own.final.moment: own for own in results if own.final.moment}
    return OverTime(by_moment, asked) if by_moment else results[0]
