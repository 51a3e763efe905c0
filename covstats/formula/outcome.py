"""The left of a formula: an event, a number or a category, with follow-up times if it has them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError, examples
from covstats.formula.expression import Source, evaluate
from covstats.formula.learning import learn
from covstats.formula.syntax import TRUE, Call, Constant, Name, Node
from covstats.formula.values import YES_NO, Values
from covstats.formula.variable import Rows, label_of, read_variable
from covstats.prose import in_sentence, unit_of_time

Coding = Literal["event", "number", "category"]
# What a model takes its outcome to be. "matched" is yes/no, compared only within matched sets.
OutcomeKind = Literal["binary", "survival", "competing", "category", "count", "number", "matched"]
_BY_ROW = ("value", "time", "entry", "competing", "earliest", "latest")


@dataclass(frozen=True)
class Outcome:
    """`value` is 0 or 1 for an event, and an index into `levels` for a category; NaN if missing."""

    label: str
    definition: str  # what counts as the event, such as "death = Yes"
    value: Array
    time: Array | None = None
    entry: Array | None = None  # at risk on (entry, time]
    time_label: str = ""
    levels: tuple[str, ...] = ()
    competing: Array | None = None  # true where another cause ended follow-up, and `value` is 0
    competing_label: str = ""
    unordered: bool = False  # its `levels` are names, not ranks
    # Where events are known only to an interval, the ends of each. `time` is then its middle.
    earliest: Array | None = None
    latest: Array | None = None

    def check_exact(self, purpose: str) -> None:
        if self.earliest is not None:
            raise FormulaError(f"{purpose} needs the time of each event, not only an interval.")

    @property
    def times(self) -> Array:
        """`time`, for code that needs a survival outcome."""
        if self.time is None:
            raise FormulaError(f"This needs follow-up times, as in Surv(days, {self.label}).")
        return self.time

    @property
    def missing(self) -> Array:
        parts = [part for part in (self.value, self.time, self.entry) if part is not None]
        return np.logical_or.reduce([np.isnan(part) for part in parts])

    @property
    def events(self) -> Array:
        """Each row's events, of any cause."""
        return self.value != 0 if self.levels else self.value

    @functools.cached_property
    def had_event(self) -> Array:
        return self.value != 0

    @functools.cached_property
    def are_counts(self) -> bool:
        """Whether a row's `events` can be other than none or one."""
        return not self.levels and not np.array_equal(self.value, self.had_event)

    @property
    def can_be_ranked(self) -> bool:
        """Whether there is an event, and a row to compare it with."""
        return bool(self.value.any() and (self.time is not None or not self.value.all()))

    def is_cut_up(self, patients: Array) -> bool:
        """Whether each patient's rows are episodes of one follow-up, with at most a final event.

        A likelihood takes such rows for what they are, and needs no clusters.
        """
        if self.entry is None:
            return False
        order = np.lexsort((self.entry, patients))
        first, second = order[:-1], order[1:]
        clash = (self.entry[second] < self.times[first]) | (self.value[first] != 0)
        return not (clash & (patients[first] == patients[second])).any()

    def recoded(self, levels: Sequence[str]) -> Outcome:
        """Categories under another list of levels. One that is not among them becomes missing."""
        codes = [levels.index(level) if level in levels else np.nan for level in self.levels]
        value = np.append(codes, np.nan)[np.nan_to_num(self.value, nan=-1).astype(np.intp)]
        return replace(self, value=value, levels=tuple(levels))

    def take(self, rows: Rows) -> Outcome:
        parts = {name: part for name, part in vars(self).items() if name in _BY_ROW}
        taken: Any = {name: part[rows] for name, part in parts.items() if part is not None}
        return replace(self, **taken)


def read_outcome(node: Node, source: Source, coding: Coding = "event") -> Outcome:
    """The outcome in every row. For `Surv()`, the coding is that of its status."""
    if not (isinstance(node, Call) and node.function == "Surv"):
        return _status(node, source, coding)
    args = spelt_out(node).args
    entry, time = read_times(spelt_out(node), source)
    status = _status(args[-1], source, coding)
    return replace(status, time=time, entry=entry, time_label=label_of(args[-2], source))


def is_interval(node: Node | None) -> bool:
    """Whether it is `Surv(left, right, type = "interval2")`."""
    if not (isinstance(node, Call) and node.function == "Surv"):
        return False
    return dict(node.keywords).get("type") == Constant("interval2")


def read_interval(call: Any, source: Source) -> Outcome:
    """As in R: without a right end no event was seen, and without a left it came by the right."""
    named = dict(call.keywords)
    ends = [*call.args, *(named[name] for name in ("time", "time2") if name in named)]
    if len(ends) != 2 or len(call.children) != 3:
        raise FormulaError(f'Cannot use {call}. Write Surv(left, right, type = "interval2").')
    left, right = (evaluate(learn(end, source), source).numbers() for end in ends)
    right = np.where(np.isnan(right), np.inf, right)
    left = np.where(np.isnan(left) & np.isfinite(right), 0, left)
    if (bad := (left < 0) | (left > right) | np.isinf(left) | (right <= 0)).any():
        raise DataError(
            f"{ends[0]} must be from 0 to {ends[1]}, and {ends[1]} above 0 or missing, but that "
            f"fails in {bad.sum():,} rows. Correct or exclude them."
        )
    seen, labels = np.isfinite(right), [label_of(end, source) for end in ends]
    definition = "an onset between {} and {}".format(*map(in_sentence, labels))
    unit, time = unit_of_time(" ".join(labels)), np.where(seen, (left + right) / 2, left)
    clock = f"{unit.capitalize()}s" if unit else "Time"
    return Outcome(
        "The event", definition, 1.0 * seen, time, None, clock, earliest=left, latest=right
    )


def read_times(call: Call, source: Source) -> tuple[Array | None, Array]:
    """The start, if it has one, and the stop of a `Surv()` that is spelt out."""
    args = call.args
    *entry, time = (_times(arg, source) for arg in args[:-1])
    if entry and (empty := entry[0] >= time).any():
        raise DataError(
            f"Follow-up must stop after it starts, but {args[1]} is not above {args[0]} in "
            f'{empty.sum():,} rows. Correct them, or exclude("{args[1]} <= {args[0]}").'
        )
    return entry[0] if entry else None, time


def read_counts(node: Node, source: Source) -> Outcome:
    """Whole numbers of events, or yes and no."""
    levels = evaluate(learn(node, source), source).levels
    yes_no = levels and all(level.strip().lower() in YES_NO for level in levels)
    outcome = read_outcome(node, source, "event" if yes_no else "number")
    if (bad := (outcome.value < 0) | (outcome.value % 1 > 0)).any():
        raise DataError(
            f"{node} must be a count, but holds {examples(np.unique(outcome.value[bad]))}. "
            "For a rate, give the count of events, with offset(log(person_time))."
        )
    return outcome


def spelt_out(call: Call) -> Call:
    """Surv() with its arguments in order. Surv(time) alone says that nobody was censored."""
    given, unnamed = dict(call.keywords), list(call.args)
    kind = given.pop("type", Constant("right"))
    if kind not in [Constant(name) for name in ("right", "counting", "mstate")]:
        raise FormulaError(
            f"Cannot use {call}: only right censoring and delayed entry are supported here. Write "
            "Surv(time, event) or Surv(start, stop, event). For events known only to an interval, "
            'cs.parametric and cs.royston_parmar take Surv(left, right, type = "interval2").'
        )
    slots = ("time", "time2", "event")
    args = [given.pop(s) if s in given else unnamed.pop(0) for s in slots if s in given or unnamed]
    if given or unnamed or not args:
        raise FormulaError(
            f"Cannot use {call}. Write Surv(time, event) or Surv(start, stop, event)."
        )
    return Call("Surv", tuple(args) if args[1:] else (args[0], TRUE))


def _status(node: Node, source: Source, coding: Coding) -> Outcome:
    label = "Event" if node == TRUE else label_of(node, source)
    if coding == "category":
        variable, text = read_variable(node, source, categorical=True)
        codes = np.where(text.missing, np.nan, text.data)
        return Outcome(label, label, codes, levels=variable.levels)
    values = evaluate(learn(node, source), source)
    if coding == "number":
        return Outcome(label, label, _finite(values))
    events = values.logicals()
    if node == TRUE:
        return Outcome(label, "the end of every follow-up", events)
    if not isinstance(node, Name) and values.kind == "logical":
        return Outcome(label, label, events)
    yes = next((level for level in values.levels if YES_NO.get(level.strip().lower())), "1")
    return Outcome(label, f"{label} = {'Yes' if values.kind == 'logical' else yes}", events)


def _finite(values: Values) -> Array:
    numbers = values.numbers()
    if np.isinf(numbers).any():
        raise DataError(f"{values.name} is infinite in {np.isinf(numbers).sum():,} rows.")
    return numbers


def _times(node: Node, source: Source) -> Array:
    times = _finite(evaluate(learn(node, source), source))
    if (negative := times < 0).any():
        raise DataError(
            f"Times cannot be negative, but {node} is {examples(np.unique(times[negative]))} in "
            f'{negative.sum():,} rows. Correct them, or exclude("{node} < 0").'
        )
    return times
