"""Follow-up cut into episodes, each of which is at risk on (start, stop]."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.cohort.base import BaseCohort, C
from covstats.cohort.columns import PATIENT_NUMBER, distinct_names
from covstats.cohort.linking import MAX_CELLS, refuse_clashes
from covstats.cohort.operations import dependents
from covstats.engine.blocks import Array
from covstats.engine.ranks import TIED_TIMES
from covstats.errors import DataError, FormulaError, OptionError, check_choice, examples
from covstats.formula import Columns, Name, Node, columns_in, label_of, level_name, parse
from covstats.formula.causes import Cause
from covstats.formula.outcome import Outcome, read_times, spelt_out
from covstats.formula.syntax import Call
from covstats.formula.time_terms import end_of
from covstats.formula.values import DAY, YES_NO
from covstats.partitions import refuse
from covstats.prose import counted, duration, phrase, unit_of_time
from covstats.result import Exclusion, Method

ADDED = "Rows added by splitting follow-up"
MAX_EPISODES = 50_000_000
YEAR = 365.25 * DAY
SECONDS = {"hours": DAY / 24, "days": DAY, "weeks": 7 * DAY, "months": YEAR / 12, "years": YEAR}


class Superseded(str):
    """The fault of a column that is of a whole follow-up, now that each episode has a copy."""


def superseded(cohort: BaseCohort) -> list[str]:
    return [name for name, fault in cohort.faults.items() if isinstance(fault, Superseded)]


def by_patient(cohort: C) -> C:
    """For an analysis that takes one value of each patient, and so can use such columns."""
    if not (usable := superseded(cohort)):
        return cohort
    return cohort.evolve(faults={k: x for k, x in cohort.faults.items() if k not in usable})


def refuse_copied(outcome: Outcome, cohort: BaseCohort, rows: Any) -> None:
    """An outcome that a split has only copied would count once for each of a patient's episodes."""
    is_split = superseded(cohort) or any(step.reason == ADDED for step in cohort.exclusions)
    if not is_split or (patients := cohort.repeating_patients) is None:
        return
    is_whole_time = outcome.time is not None and outcome.entry is None
    values = outcome.times if is_whole_time else outcome.value
    later = pd.Index(patients[rows]).duplicated()
    first = np.zeros(len(cohort))
    first[patients[rows][~later]] = values[~later]
    if values[later].any() and np.array_equal(values, first[patients[rows]]):
        raise DataError(
            f"Follow-up is split, and {outcome.time_label if is_whole_time else outcome.label} "
            "was copied into each of a patient's rows, so it would count many times. Use the "
            "cohort from before the split, or split that by this outcome."
        )


def telling_of(cohort: BaseCohort, names: Iterable[str]) -> set[str]:
    """Columns of times or events, with those that they were made from and that were made of them.

    A column with several sources is not traced to them, since some may be known from the start.
    """
    found = set(names)
    for name, node in reversed(cohort.definitions):
        if name in found and len(sources := columns_in(end_of(node))) == 1:
            found.update(sources)
    return found.union(*(dependents(cohort.preparation, name) for name in found))


@dataclass(frozen=True, eq=False)
class Episodes:
    source: Array  # the row that each was cut from
    start: Array
    stop: Array
    last: Array  # whether it ends that row
    passed: Array  # how many of the moments come before it

    @classmethod
    def cut(cls, start: Array, stop: Array, moments: Array, origins: Any = 0) -> Episodes:
        """Cut each row at the `moments` that fall within it, given its time 0 on their clock.

        Both are complex, which NumPy orders by the real part first: that says whose a moment is,
        and the imaginary part when. The moments are distinct and in order.
        """
        # A sliver that a model would round away could leave an event with nobody at risk.
        margin, origins = TIED_TIMES * np.nanmax(stop, initial=0), origins + np.zeros(len(stop))
        first = moments.searchsorted(origins + 1j * (start + margin), "right")
        final = moments.searchsorted(origins + 1j * (stop - margin), "left")
        sizes = 1 + np.where(np.isnan(start + origins), 0, final - first).clip(0)
        sizes[np.isnan(stop)] = 1
        if sizes.sum() > MAX_EPISODES:
            raise DataError(
                f"This gives {sizes.sum():,} rows, over the limit of {MAX_EPISODES:,}. Cut at "
                "fewer times, or round the times of results."
            )
        source, within = runs(sizes)
        passed, last = first[source] + within, np.zeros(len(source), bool)
        last[sizes.cumsum() - 1] = True
        starts, stops, cuts = start[source], stop[source], np.flatnonzero(~last)
        times = moments.imag[passed[cuts]]
        times -= np.imag(origins)[source[cuts]]
        starts[cuts + 1] = stops[cuts] = times
        return cls(source, starts, stops, last, passed)


def runs(sizes: Array) -> tuple[Array, Array]:
    """For runs of these sizes laid end to end, each place's run and its position within it."""
    run = np.repeat(np.arange(len(sizes)), sizes)
    return run, np.arange(len(run)) - (np.cumsum(sizes) - sizes)[run]


def first_instant(times: Array) -> float:
    """Where follow-up of no length is taken to stop: after 0, and before anything else happens."""
    return 10.0 ** np.floor(np.log10(times.min(where=times > 0, initial=1))) / 2


def unit_in(label: str) -> str:
    """Such as "days", or nothing if the label does not say: days / 7 is not in days."""
    return f"{unit}s" if (unit := unit_of_time(label)) and not re.search(r"[\d/*]", label) else ""


def with_id(cohort: C) -> C:
    """The cohort with patient numbers, if it has no id to tie a patient's episodes together."""
    if cohort.id is not None:
        return cohort
    name = distinct_names([*cohort.columns, PATIENT_NUMBER])[0][-1]
    return cohort.with_columns({name: np.arange(1, len(cohort) + 1)}).with_study(id=name)


def check_size(episodes: int, columns: int) -> None:
    if episodes * columns > MAX_CELLS:
        raise DataError(
            f"{episodes:,} episodes of {columns:,} columns are over the limit of {MAX_CELLS:,} "
            "cells. First choose the columns or tests that you need."
        )


def in_episodes(cohort: C, source: Array, columns: Mapping[str, Any], reason: str = ADDED) -> C:
    """A copy of each `source` row, with these columns. The flow goes on counting patients."""
    check_size(len(source), len(cohort.columns) + len(columns))
    cohort, added = with_id(cohort), len(source) - len(cohort)
    if not added:
        return cohort.with_columns(columns)
    if cohort.repeating_patients is None:  # so the rows that have left were patients
        steps = (
            replace(s, patients=s.rows) if s.patients is None else s for s in cohort.exclusions
        )
        cohort = cohort.evolve(exclusions=tuple(steps))
    rows = cohort.take(source, Exclusion(reason, -added, patients=0))
    # A repeated label would pass for a bootstrap's copy of a row.
    frame, new = rows._frame.reset_index(drop=True), dict(columns)
    replaced = {name: new.pop(name) for name in cohort.columns if name in new}
    own = pd.DataFrame(new, frame.index, copy=False)  # nobody else holds them
    return rows.evolve(_rows=pd.concat([frame, own], axis=1)).with_columns(replaced)


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A cohort's `Surv()`, read in order to be cut."""

    call: Call
    start: Array
    stop: Array
    label: str  # of its time
    unit: str  # such as "days"; empty if it is not known
    censored: Cause | None

    @classmethod
    def of(
        cls, cohort: BaseCohort, outcome: str, unit: str | None, censored: Cause | None
    ) -> FollowUp:
        if cohort.partitioned:
            refuse("Splitting follow-up")
        call = Columns(cohort.columns).resolve(parse(outcome)) if isinstance(outcome, str) else None
        if not (isinstance(call, Call) and call.function == "Surv"):
            raise FormulaError(f"Name the follow-up as in 'Surv(days, death)', not {outcome!r}.")
        cohort.patients()  # refuses a missing id
        call = spelt_out(call)
        start, stop = read_times(call, cohort)
        start = np.zeros(len(stop)) if start is None else start
        label = label_of(call.args[-2], cohort)
        if unit is not None:
            check_choice("unit", unit, SECONDS)
        return cls(call, start, stop, label, unit or unit_in(label), censored)

    @property
    def seconds(self) -> float:
        """In one unit of its time."""
        if not self.unit:
            raise OptionError(f'Say what {self.label} is counted in, as in unit="days".')
        return SECONDS[self.unit]

    def split(self, cohort: C, episodes: Episodes, columns: Mapping[str, Any]) -> C:
        """The cohort with a row for each episode, and these further columns."""
        *times, status = self.call.args
        event = status.name if isinstance(status, Name) else "event"
        own = [name for name in ("start", "stop", event) if Name(name) not in self.call.args]
        refuse_clashes(cohort, [*own, *columns], "Choose other names, or rename() those")
        if clashes := set(columns) & {"start", "stop", event}:
            raise OptionError(f"{examples(clashes)} is needed for follow-up. Choose another name.")
        instant, at_once = first_instant(episodes.stop), episodes.stop == 0
        found = {
            "start": episodes.start,
            "stop": np.where(at_once, instant, episodes.stop),
            event: self._status(cohort, status, episodes),
        }
        split = in_episodes(cohort, episodes.source, {**found, **columns})
        # Every episode now has a copy of these, which would count each follow-up many times over.
        ends = set(columns_in(end_of(times[-1]), status)) - {*columns_in(*times[:-1]), *found}
        remedy = f"Write Surv(start, stop, {Name(event)}), or use the cohort from before the split."
        faults = {x: Superseded(f"{x} is of a follow-up that is now split. {remedy}") for x in ends}
        labels = {"stop": self.label}
        if not isinstance(status, Name):
            labels[event] = label_of(status, cohort)
        split = split.evolve(faults={**faults, **split.faults}).labelled(labels)
        if not at_once.any():
            return split
        text = phrase(
            "Follow-up that ended at time 0 ({}) was taken to last {}.",
            counted(at_once.sum(), "record"),
            duration(f"{instant:g}", self.unit),
        )
        return split.noting(Method("measurement", text))

    def _status(self, cohort: BaseCohort, status: Node, episodes: Episodes) -> Any:
        """The status in a row's last episode, and no event in those before. A gap is in all."""
        values = cohort.values(status.name if isinstance(status, Name) else str(status))
        none: Any = 0 if self.censored is None else self.censored
        if values.kind == "text":
            name = _censored_level(values.name, values.levels, self.censored)
            values = values.recoded([*dict.fromkeys([*values.levels, name])])
            none = values.levels.index(name)
        elif values.kind == "date" or not pd.api.types.is_number(none):
            raise DataError(f"{values.name} holds {values.kind}s, so {none!r} cannot censor it.")
        kept = episodes.last | values.missing[episodes.source]
        return replace(values, data=np.where(kept, values.data[episodes.source], none)).to_pandas()


def _censored_level(name: str, levels: tuple[str, ...], censored: Cause | None) -> str:
    if censored is not None:
        return level_name(censored)
    meanings = {level: YES_NO.get(level.strip().lower()) for level in levels}
    if None in meanings.values():
        raise OptionError(
            f"{name} holds {examples(levels, 10)}. Say which value means that no event was seen, "
            'as in censored="Alive".'
        )
    return next((level for level, meaning in meanings.items() if not meaning), "No")
