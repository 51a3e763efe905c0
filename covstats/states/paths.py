"""Each patient's path through the states, from columns of times or from rows of follow-up."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.episodes import refuse_copied, superseded, telling_of
from covstats.cohort.patients import first_rows
from covstats.core.model_frame import model_frame
from covstats.engine.blocks import Array
from covstats.engine.ranks import TIED_TIMES, dense_rank, rank_times
from covstats.engine.state_occupancy import Stays
from covstats.errors import DataError, FormulaError, OptionError, examples, suggestion
from covstats.formula import (
    Formula,
    ModelData,
    Name,
    Node,
    Outcome,
    columns_in,
    label_of,
    read_outcome,
)
from covstats.formula.causes import read_causes
from covstats.formula.outcome import spelt_out
from covstats.formula.syntax import TRUE, Call
from covstats.formula.time_terms import end_of
from covstats.prose import counted, listing, phrase, unit_of_time
from covstats.result import Fact, Sentence

MAX_STATES = 12


@dataclass(frozen=True)
class StateDefinition(Fact):
    states: tuple[str, ...]
    absorbing: tuple[str, ...]  # those in which nobody was followed further
    clock: str
    passed_through: int  # patients who entered a state and left it at the same time

    @property
    def note(self) -> str:
        text = (
            "Where two states were entered at the same time ({}), the patient was taken to move "
            "straight to the one further along the path."
        )
        return phrase(text, counted(self.passed_through, "patient")) if self.passed_through else ""

    def sentences(self) -> Iterator[Sentence]:
        unit = unit_of_time(self.clock)
        text = f"Patients were followed through the states {listing(self.states)}"
        text += f", with time in {unit}s." if unit else "."
        if self.absorbing:
            text += f" Follow-up ended on entering {listing(self.absorbing, 'or')}."
        yield "outcome", text
        if self.note:
            yield "outcome", self.note


@dataclass(frozen=True, eq=False)
class Paths:
    states: tuple[str, ...]
    stays: Stays  # a patient whose path is not known has none
    rows: Cohort  # which the stays point into
    patients: Cohort  # a row for each
    clock: str  # the label of time
    future: Mapping[str, str]  # the columns that tell of the path, each with the state it dates
    passed_through: int = 0

    @functools.cached_property
    def transitions(self) -> list[tuple[int, int]]:
        """The moves that anyone made."""
        stays, size = self.stays, len(self.states)
        made = np.bincount((stays.origin * size + stays.target)[stays.moved])
        return [divmod(pair, size) for pair in np.flatnonzero(made).tolist()]

    @functools.cached_property
    def people(self) -> Array:
        """Which of the `patients` are one person's admissions."""
        codes = self.patients.repeating_patients
        return np.arange(len(self.patients)) if codes is None else codes

    @functools.cached_property
    def fact(self) -> StateDefinition:
        final = np.setdiff1d(self.stays.target, self.stays.origin)
        absorbing = tuple(self.states[k] for k in final)
        return StateDefinition(self.states, absorbing, self.clock, self.passed_through)

    @property
    def apart(self) -> list[str]:
        """What `.` leaves out."""
        return [*self.future, *superseded(self.rows), *self.rows.study.columns(self.rows)]

    def position(self, state: str) -> int:
        if state not in self.states:
            raise OptionError(f"There is no state {state!r}. {suggestion(state, self.states)}")
        return self.states.index(state)

    def refuse_future(self, formula: Formula, state: str | None = None) -> None:
        """Those in a `state` know when they entered it, but no other time of their path."""
        for column, dated in self.future.items():
            told = telling_of(self.rows, [column]) & {*formula.columns}
            if told and dated != state:
                raise FormulaError(
                    f"{told.pop()} tells of moves that are still to come for those in "
                    f"{state or self.states[0]!r}, so it cannot group them or predict for them. "
                    "Leave it out."
                )

    def grouped(self, formula: Formula) -> ModelData:
        """The patients whose path and group are known."""
        formula, outcome = replace(formula, outcome=Name("(state)")), self._outcome()
        return model_frame(formula, self.patients, lambda *_: outcome, categorical=True).in_memory()

    def _outcome(self) -> Outcome:
        """By patient: whether they ever moved, and the end of their follow-up."""
        stays, size = self.stays, len(self.patients)
        end, moved = np.full(size, np.nan), np.bincount(stays.patient, stays.moved, size) > 0
        end[stays.patient[stays.last]] = stays.times[stays.exit[stays.last]]
        return Outcome("Moves between states", "any move", moved * 1.0, end, time_label=self.clock)


def from_times(
    cohort: Cohort, events: Mapping[str, str], end: str, initial: str, absorbing: Sequence[str]
) -> Paths:
    """A row for each patient, with the time at which each state was entered, if it was."""
    states = _checked([initial, *events], absorbing)
    # Of states that are entered at one time, the patient is left in the last of these.
    names = sorted(events, key=absorbing.__contains__)
    columns = [*(events[name] for name in names), end]
    nodes = [cohort.learnt(column) for column in columns]
    times = np.array([read_outcome(Call("Surv", (node, TRUE)), cohort).times for node in nodes]).T
    known = ~np.isnan(times)
    if not known[:, :-1].any():
        raise DataError(f"{examples(columns[:-1])} hold no times, so nobody moves between states.")
    ranks = np.full(times.shape, never := known.sum())
    ranks[known], distinct = dense_rank(times[known], TIED_TIMES)
    final = [k for k, name in enumerate(names) if name in absorbing]
    _check_order(ranks, known, columns, names, final)

    ended = ranks[:, final].min(axis=1, initial=never)
    codes = np.array([*map(states.index, names), -1])
    order = np.argsort(ranks, axis=1, kind="stable")
    ranks, targets = np.take_along_axis(ranks, order, axis=1), codes[order]
    is_known = known[:, -1] | (ended < never)
    happened = (ranks < never) & (ranks <= ended[:, None]) & is_known[:, None]
    tied = happened[:, 1:] & (np.diff(ranks) == 0)
    skipped = tied & (targets[:, 1:] >= 0)
    happened[:, :-1] &= ~skipped
    happened[:, 1:] &= ~(tied & ~skipped)  # follow-up that ends with a move has no further stay
    patient = np.nonzero(happened)[0]
    exits, first = ranks[happened], np.diff(patient, prepend=-1) > 0
    entries = np.where(first, -1, np.roll(exits, 1))
    origin, target = _moves(targets[happened], first, np.zeros(len(first), np.intp))
    stays = Stays(patient, origin, target, entries, exits, distinct, patient)
    dated = zip(nodes, [*names, ""], strict=True)
    future = {column: name for node, name in dated for column in columns_in(end_of(node))}
    clock, passed = label_of(nodes[-1], cohort), int(skipped.any(axis=1).sum())
    return Paths(states, stays, cohort, cohort, clock, future, passed)


def _check_order(
    ranks: Array, known: Array, columns: Sequence[str], names: Sequence[str], final: Sequence[int]
) -> None:
    def refuse(wrong: Array, later: int, sign: str, earlier: int, reason: str) -> None:
        if count := (wrong & known[:, later] & known[:, earlier]).sum():
            condition = f"{columns[later]} {sign} {columns[earlier]}"
            raise DataError(
                f"{condition} in {count:,} rows, but {reason}. Correct them, or "
                f"exclude({condition!r})."
            )

    for k in range(len(names)):
        for j in (j for j in final if j != k):
            refuse(ranks[:, k] > ranks[:, j], k, ">", j, f"nobody leaves the state {names[j]!r}")
            if k in final:
                both = f"nobody ends in both {names[k]!r} and {names[j]!r}"
                refuse(ranks[:, k] == ranks[:, j], k, "==", j, both)
    unseen = "nothing is seen after follow-up ends (to stop sooner, ask for earlier times instead)"
    for k in range(len(names)):
        refuse(ranks[:, k] > ranks[:, -1], k, ">", -1, unseen)


def from_episodes(
    cohort: Cohort,
    node: Node | None,
    censored: tuple[str, ...] | None,
    initial: str,
    starts_in: str | None,
    absorbing: Sequence[str],
    fixed: Sequence[str],
) -> Paths:
    """Rows of `Surv(start, stop, state)`. The `fixed` columns must not change within a patient."""
    assert isinstance(node, Call)
    *late, stop, status = spelt_out(node).args
    start = late[0] if late else None
    outcome = read_causes(node, cohort, censored)
    if outcome.entry is not None and cohort.id is None:
        raise DataError(f"{node} needs to know whose each row is. Declare the id with identify().")
    # Without times of entry, a patient's rows are separate admissions.
    whose = np.arange(len(cohort)) if start is None else pd.factorize(cohort.patients())[0]
    began = None if starts_in is None else cohort.values(starts_in).as_text()
    opening = [initial]
    if began is not None:  # the commonest first
        sizes = began.to_pandas().remove_unused_categories().value_counts()
        opening = list(sizes.sort_values(ascending=False, kind="stable").index)
    states = _checked([*opening, *outcome.levels[1:]], absorbing)
    known = np.flatnonzero(np.bincount(whose, outcome.missing)[whose] == 0)
    if not len(known):
        raise DataError(f"No patient has {node} in all their rows.")
    rows = known[np.lexsort((outcome.times[known], whose[known]))]
    first = np.diff(whose[rows], prepend=-1) > 0
    opened = np.zeros(len(rows), np.intp) if began is None else began.recoded(states).data[rows]
    if (unknown := opened[first] < 0).any():
        raise DataError(f"{starts_in} is missing in the first row of {unknown.sum():,} patients.")
    outcome = outcome.take(rows)
    refuse_copied(outcome, cohort, rows)
    exits, entries, times = rank_times(outcome.times, outcome.entry)
    entries = np.full(len(rows), -1) if start is None else entries
    codes = np.array([-1, *map(states.index, outcome.levels[1:])])[outcome.value.astype(np.intp)]
    origin, target = _moves(codes, first, opened)

    before, remedy = np.roll(exits, 1), "Correct them, or exclude those patients."
    for wrong, complaint in [
        (entries < before, f"{start} is before the {stop} of the patient's previous row"),
        (entries > before, f"{start} is after the {stop} of the patient's previous row"),
    ]:
        if count := (wrong & ~first).sum():
            raise DataError(f"In {count:,} rows {complaint}, so their state is unknown. {remedy}")
    if count := (entries == exits).sum():
        raise DataError(f"In {count:,} rows {start} and {stop} differ only by rounding. {remedy}")
    for name in absorbing:
        if count := (origin == states.index(name)).sum():
            raise DataError(
                f"By {stop}, {count:,} rows come after {status} is {name!r}, but nobody leaves "
                f"that state. {remedy}"
            )
    for name in fixed:
        values = pd.factorize(cohort.column(name))[0][rows]
        if ((values != np.roll(values, 1)) & ~first).any():
            raise DataError(
                f"{name} changes within patients, but groups, weights and clusters must be fixed "
                "from the start. A predictor that changes can go in .cox()."
            )
    patients = first_rows(cohort, ~pd.Index(whose).duplicated())
    stays = Stays(whose[rows], origin, target, entries, exits, times, rows)
    future = dict.fromkeys(columns_in(end_of(stop), status), "")
    return Paths(states, stays, cohort, patients, outcome.time_label, future)


def _moves(entered: Array, first: Array, opened: Array) -> tuple[Array, Array]:
    """Each stay's origin and target, from the state `entered` at its end, which is -1 for none."""
    known = np.where(first, opened, np.roll(entered, 1))
    origin = known[np.maximum.accumulate((known >= 0) * np.arange(len(known)))]
    return origin, np.where(entered < 0, origin, entered)


def _checked(names: Sequence[str], absorbing: Sequence[str]) -> tuple[str, ...]:
    """Each state once, with those that nobody leaves at the end."""
    states = tuple(sorted(dict.fromkeys(names), key=absorbing.__contains__))
    for name in absorbing:
        if name not in states:
            raise OptionError(f"There is no state {name!r}. {suggestion(name, states)}")
    if names[0] in absorbing:
        raise OptionError(f"Patients start in {names[0]!r}, so it cannot be absorbing.")
    if len(states) > MAX_STATES:
        raise OptionError(f"There are {len(states):,} states, over the limit of {MAX_STATES}.")
    return states
