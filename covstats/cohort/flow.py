"""The flow of patients from the records loaded, through each exclusion, to each analysis."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from covstats.prose import phrase
from covstats.render import Column, Count, Row, Table
from covstats.render.flow_box import FlowBox
from covstats.result import Exclusion, Exhibit, Fact, Record, Result, Sample

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_TITLE = "Flow of patients"


@dataclass(frozen=True, eq=False, repr=False)
class Flow(Result):
    """Who was left out, why, and who remained for each analysis.

    >>> flow = cohort.include("age >= 40").flow()
    """

    samples: tuple[Sample, ...]
    facts: tuple[Fact, ...] = ()  # how the cohort was read, chosen and prepared

    def tidy(self) -> pd.DataFrame:
        """A row for each step: the `rows` it concerns, whether they `left`, and who remained.

        Where an id repeats, `remaining` counts rows, and `patients` the patients who have them.

        >>> flow.tidy()
        """
        steps = []
        for sample in self.samples:
            names, remaining = (sample.cohort, sample.analysis), sample.loaded
            steps.append((*names, "Loaded", remaining, False, remaining))
            for step in sample.exclusions + sample.lost:
                if step.left:
                    remaining -= step.rows
                steps.append((*names, step.reason, step.rows, step.left, remaining))
        found = pd.DataFrame(
            steps, columns=["cohort", "analysis", "step", "rows", "left", "remaining"]
        )
        if self._repeats and (in_patients := self._in_patients()):
            found["patients"] = in_patients.tidy()["remaining"]
        return found

    def table(self) -> Table:
        sources, unit, notes = self._shown()
        rows = [row for source in sources for row in _rows(source, depth=0)]
        return Table(_TITLE, [Column("Step"), Column(unit)], rows, notes)

    def plot(self) -> Figure:
        from covstats.render.flow_diagram import flow_diagram

        sources, _, notes = self._shown()
        return flow_diagram(sources, caption=_TITLE, notes=notes)

    def record(self) -> Record:
        return Record(self.facts, self.samples)

    def exhibits(self) -> list[Exhibit]:
        has_events = any(sample.events is not None for sample in self.samples)
        return [Exhibit(self.plot(), ("flow", "events") if has_events else ("flow",))]

    @property
    def _repeats(self) -> bool:
        return any(s.patients or any(e.patients for e in s.exclusions) for s in self.samples)

    def _in_patients(self, every_step: bool = True) -> Flow | None:
        """The same flow with patients for rows, unless some left before the id was known."""
        samples = [as_patients(sample, every_step) for sample in self.samples]
        return None if None in samples else Flow(tuple(filter(None, samples)))

    def _shown(self) -> tuple[list[FlowBox], str, list[str]]:
        """The boxes, what they count, and any note on that."""
        if not self._repeats:
            return self._sources("Records assessed"), "Patients", []
        if in_patients := self._in_patients(every_step=False):
            note = "Patients may have several rows, and are excluded only when none remains."
            return in_patients._sources("Patients assessed"), "Patients", [note]
        notes = [
            phrase(
                "Counts are of rows. The {} rows of {} are from {} patients.",
                replace(s, lost=()).n,
                s.cohort or "the cohort",
                s.patients,
            )
            for s in self.samples
            if s.patients is not None
        ]
        return self._sources("Records assessed"), "Rows", list(dict.fromkeys(notes))

    def _sources(self, first: str) -> list[FlowBox]:
        """The samples as trees, which share a trunk for as long as they share exclusions."""
        sources = []
        for same_size in _grouped(self.samples, lambda sample: sample.loaded):
            cohorts = _grouped(same_size, lambda sample: sample.cohort)
            for samples in [same_size] if _from_one_file(cohorts) else cohorts:
                loaded = samples[0].loaded
                if any(sample.exclusions for sample in samples):
                    then = _branches(samples, 0, loaded)
                    name, *others = {sample.cohort for sample in samples}
                    is_apart = name and not others and len(samples) < len(self.samples)
                    label = f"{name}\n{first}" if is_apart else first
                    sources.append(FlowBox(label, loaded, then=then))
                else:
                    label = samples[0].cohort or first
                    sources.append(
                        FlowBox(label, loaded, _events(samples, 0), then=_analyses(samples))
                    )
        return sources


def as_patients(sample: Sample, every_step: bool = False) -> Sample | None:
    """With patients for rows, unless some rows left before the id was known."""
    steps = sample.exclusions + sample.lost
    if sample.patients is not None:
        patients = sample.patients
        if any(step.patients is None for step in steps):
            return None
    elif steps and steps[0].patients is not None:  # each was since left with one row
        patients = replace(sample, lost=()).n
    else:
        return sample

    def counted(own: tuple[Exclusion, ...]) -> tuple[Exclusion, ...]:
        return tuple(
            Exclusion(step.reason, step.rows if step.patients is None else step.patients, step.left)
            for step in own
            if every_step or not (step.rows and step.patients == 0)  # it took only further rows
        )

    exclusions, lost = counted(sample.exclusions), counted(sample.lost)
    loaded = patients + sum(step.rows for step in exclusions if step.left)
    return replace(sample, loaded=loaded, exclusions=exclusions, lost=lost, patients=None)


def _from_one_file(cohorts: list[list[Sample]]) -> bool:
    """Two files can be of equal size, so cohorts are joined only on further evidence."""
    firsts = [samples[0] for samples in cohorts]
    same_start = len({s.exclusions[:1] for s in firsts}) == 1 and bool(firsts[0].exclusions)
    parts = [s for s in firsts if s.exclusions]  # the whole file may have been analysed too
    return same_start or sum(replace(s, lost=()).n for s in parts) == firsts[0].loaded


def _branches(samples: list[Sample], done: int, n: int) -> list[FlowBox]:
    """What follows a box of `n` patients, which the samples reach after `done` exclusions."""
    stages = _analyses([sample for sample in samples if len(sample.exclusions) == done])
    going_on = [sample for sample in samples if len(sample.exclusions) > done]
    groups = _grouped(going_on, lambda sample: sample.exclusions[done])
    parts = [n - group[0].exclusions[done].rows for group in groups]
    is_split = len(groups) > 1 and sum(parts) == n and all(sample.cohort for sample in going_on)
    for group in groups:
        path, end = group[0].exclusions, done + 1
        while not is_split and all(
            s.exclusions[end : end + 1] == path[end : end + 1] != () for s in group
        ):
            end += 1
        arrived = [sample for sample in group if len(sample.exclusions) == end]
        names = {sample.cohort for sample in arrived or group}
        name = names.pop() if len(names) == 1 else ""
        stage = _stage(name or ("Study cohort" if arrived else "Eligible"), n, path[done:end])
        if is_split:  # nobody is lost: the other branches hold them
            stage = replace(stage, excluded=())
        then = _branches(group, end, stage.n)
        stages.append(replace(stage, events=_events(group, end), then=then))
    return stages


def _events(samples: list[Sample], done: int) -> int | None:
    """Those of a cohort that is analysed whole, by an analysis that has no box of its own."""
    whole = (s for s in samples if len(s.exclusions) == done and not (s.analysis or s.lost))
    return next((sample.events for sample in whole if sample.events is not None), None)


def _analyses(samples: list[Sample]) -> list[FlowBox]:
    """One box for all the analyses that used the same rows."""
    # An analysis without an outcome, such as Table 1, joins one with the same rows.
    events = {s.lost: s.events for s in reversed(samples) if s.events is not None}
    analysed = [replace(s, events=events.get(s.lost)) if s.events is None else s for s in samples]
    stages = []
    for same in _grouped((s for s in analysed if s.analysis), lambda s: (s.lost, s.events)):
        label = "\n".join(dict.fromkeys(sample.analysis for sample in same))
        stage = _stage(label, replace(same[0], lost=()).n, same[0].lost)
        stages.append(replace(stage, events=same[0].events))
    return stages


def _stage(label: str, before: int, steps: tuple[Exclusion, ...]) -> FlowBox:
    excluded = [(step.reason, step.rows) for step in steps if step.left and step.rows >= 0]
    kept = [(step.reason, abs(step.rows)) for step in steps if not step.left or step.rows < 0]
    return FlowBox(label, before - sum(s.rows for s in steps if s.left), None, excluded, kept)


def _rows(stage: FlowBox, depth: int) -> Iterator[Row]:
    for verdict, reasons in (("Excluded", stage.excluded), ("Not excluded", stage.kept)):
        if reasons:
            yield Row([verdict], depth + 1)
            yield from (Row([reason, Count(rows)], depth + 2) for reason, rows in reasons)
    yield Row([stage.label.replace("\n", "; "), Count(stage.n)], depth, heading=True)
    if stage.events is not None:
        yield Row(["Events", Count(stage.events)], depth + 1)
    for branch in stage.then:
        yield from _rows(branch, depth + (len(stage.then) > 1))


def _grouped(samples: Iterable[Sample], key: Callable[[Sample], Hashable]) -> list[list[Sample]]:
    groups: dict[Any, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(key(sample), []).append(sample)
    return list(groups.values())
