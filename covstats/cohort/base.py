"""A cohort's record, and the ways of choosing rows that keep its flow."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from covstats.cohort.counting import Counting
from covstats.cohort.history import Criterion, Verb, facts_of
from covstats.cohort.identifiers import without_ids
from covstats.cohort.operations import (
    Change,
)
from covstats.engine.blocks import Array
from covstats.engine.ranks import first_of_each
from covstats.result import Exclusion, Fact, Method, Record, Sample

C = TypeVar("C", bound="BaseCohort")


class BaseCohort(Counting):
    """A cohort without its verbs, which `Cohort` adds."""

    # The record

    @property
    def methods(self) -> tuple[Method, ...]:
        return Record(self.facts).methods

    @property
    def facts(self) -> tuple[Fact, ...]:
        design = self.study.scheme.facts if self.study.scheme else ()
        return (*facts_of(self.history, self.preparation, self.labels), *design)

    def sample(self, analysis: str = "", *lost: Exclusion, events: int | None = None) -> Sample:
        """The rows of one analysis of this cohort, which may have lost some of its own."""
        own = tuple(step for step in lost if step.rows)
        patients = self.headcount if self.has_repeats and not self.study.resampled else None
        return Sample(analysis, self.loaded, self.exclusions, own, events, self.name, patients)

    def losing(self, rows: Mapping[str, Array]) -> list[Exclusion]:
        """Lines of the flow, from each reason and a mask of its rows, in the order of leaving."""
        codes, gone, steps = self.repeating_patients, np.zeros(len(self), bool), []
        for reason, mask in rows.items():
            step = Exclusion(reason, int((mask & ~gone).sum()))
            if codes is not None:
                before, after = (len(first_of_each(codes[~out])) for out in (gone, gone | mask))
                step = replace(step, patients=before - after)
            steps.append(step)
            gone = gone | mask
        return steps

    def concerning(self, reason: str, rows: Array) -> Exclusion:
        """A line of the flow for rows that stay."""
        return replace(self.losing({reason: rows})[0], left=False)

    def record(self, *samples: Sample) -> Record:
        return Record(self.facts, samples or (self.sample(),))

    def noting(self, *facts: Fact) -> Self:
        own = (
            replace(f, cohort=f.cohort or self.name) if isinstance(f, Change) else f for f in facts
        )
        return self.evolve(history=(*self.history, *own))

    # Choosing rows

    def leaving(self, rows: Mapping[str, Array]) -> Self:
        """Without the rows under each reason's mask, which get a line in the flow."""
        steps = [step for step in self.losing(rows) if step.rows]
        return self.take(~np.any([*rows.values()], axis=0), *steps) if steps else self

    def without(self, reason: str, reads: Collection[str], goes: Callable[[Any], Array]) -> Self:
        """`leaving`, for the rows that `goes` marks in each part, by the columns `reads`."""
        return self.leaving({reason: goes(self)})

    def divided(
        self, reads: Collection[str], picks: Callable[[Any], Array], rule: Any
    ) -> tuple[Self, Self, int]:
        """The other rows, those that `picks` marks by the columns `reads`, and their number."""
        picked = picks(self)
        return self.marked(~picked), self.marked(picked), int(picked.sum())

    def marked(self, chosen: Array, rule: Any = None) -> Self:
        """The rows under a mask, which a `rule` chose. The caller puts the others in the flow."""
        return self.evolve(_rows=self._frame.iloc[chosen], study=self.study.take(chosen))

    def eligible(self, verb: Verb, condition: str, label: str | None) -> Self:
        met = self.values(condition).logicals()
        shown = without_ids(condition, self)
        rule = Criterion(verb, shown, label, *Criterion.counts(verb, met), among=self.name)
        return self.take(rule.keeps(met), *self.failing(rule, met)).noting(rule)

    def failing(self, rule: Criterion, met: Array) -> list[Exclusion]:
        """A rule's lines of the flow, from whether each row meets its condition."""
        failed, *unknown = (step.reason for step in rule.exclusions)
        fails, undecided = met == (rule.verb == "excluded"), np.isnan(met)
        if rule.verb == "included":
            return self.losing({failed: fails} | dict.fromkeys(unknown, undecided))
        return self.losing({failed: fails}) + [self.concerning(r, undecided) for r in unknown]
