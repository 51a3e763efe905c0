"""Who is at risk at each event time, without sorting the rows.

Time is cut into slots, in order within each stratum: one before the first event, then one for each
event time. A row is at risk in the slots after its entry slot, up to and including its exit slot,
so a sum over a risk set is a reverse running sum over slots.

For Efron's method a time with tied events has a second slot, which holds those who outlive it. The
k-th of d tied events then sees the mixture (1 - k/d) * first slot + k/d * second slot.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from covstats.engine.blocks import Array
from covstats.engine.matrix import indicators
from covstats.engine.ranks import Intervals, Segments, dense_rank, rank_times


class RiskSets:
    """A *step* is one factor of the partial likelihood: an event, or a time under Breslow's method.

    With `repeats`, whole-number weights stand for that many identical rows. With `counts`, each
    row stands for so many, and its weight is the sum of theirs.
    """

    intervals: Intervals | None = None  # the rows' slots, where sums must not be differences

    def __init__(
        self,
        time: Array,
        event: Array,
        entry: Array | None = None,
        strata: Array | None = None,
        weights: Array | None = None,
        *,
        efron: bool = False,
        repeats: bool = False,
        counts: Array | None = None,
    ) -> None:
        exits, entries, times = rank_times(time, entry)
        # A cell is a time within a stratum.
        cell_time, cell_stratum = times, np.zeros(len(times), np.intp)
        if strata is not None and strata.any():
            base = strata.astype(np.int64) * len(times)
            both = base + exits if entry is None else np.append(base + exits, base + entries)
            cells, keys = dense_rank(both)
            exits, entries = cells[: len(time)], cells[len(time) :]
            cell_time, cell_stratum = times[keys % len(times)], keys // len(times)

        self.events = event if weights is None else event * weights
        event_weight = np.bincount(exits, self.events, len(cell_time))
        counted = self.events if repeats else self.events > 0
        counted = counted if counts is None else event * counts
        event_count = np.bincount(exits, counted, len(cell_time)).round().astype(np.intp)
        has_event, tied = event_count > 0, (event_count > 1) & efron
        opens_stratum = np.diff(cell_stratum, prepend=-1) != 0
        slots_added = opens_stratum.astype(np.intp) + has_event + tied
        last_slot = np.cumsum(slots_added) - 1

        self.size = int(last_slot[-1]) + 1
        self.exit = last_slot[exits] - (tied[exits] & (self.events > 0))
        self.entry = None if entry is None else last_slot[entries]
        self.time = np.repeat(cell_time, slots_added)
        self.stratum = np.repeat(cell_stratum, slots_added)
        self.segments = Segments((last_slot + 1 - slots_added)[opens_stratum], self.size)
        self.event_slots = (last_slot - tied)[has_event]
        self.tied_slots = last_slot[tied] - 1

        steps = event_count[has_event] if efron else np.ones(len(self.event_slots), np.intp)
        among = np.repeat(steps, steps)
        self.step_slot = np.repeat(self.event_slots, steps)
        self.step_weight = np.repeat(event_weight[has_event], steps) / among
        self.step_share = (
            np.arange(len(among)) - np.repeat(np.cumsum(steps) - steps, steps)
        ) / among
        self.step_second = self.step_slot + (among > 1)

    @functools.cached_property
    def deaths(self) -> Array:
        """The rows with an event."""
        return np.flatnonzero(self.events)

    @functools.cached_property
    def step_counts(self) -> Array:
        """By slot, and 1 where there is no step."""
        return np.bincount(self.step_slot, minlength=self.size).clip(1)

    def without_steps(self) -> RiskSets:
        """What sums over rows need, which is small however many events there are."""
        slots = copy.copy(self)
        del slots.step_slot, slots.step_weight, slots.step_share, slots.step_second
        return slots

    def shared_with(self, alike: Array, events: Array) -> RiskSets:
        """The same slots for other rows, each of which is like the row here that `alike` gives."""
        shared = copy.copy(self)
        shared.exit, shared.events = self.exit[alike], events
        shared.deaths = np.flatnonzero(events)
        shared.entry = None if self.entry is None else self.entry[alike]
        return shared

    @property
    def ordinary(self) -> bool:
        """Whether a row's sum is a running sum at its exit, less that at its entry."""
        return self.intervals is None

    def suited_to(self, risk: Array) -> RiskSets:
        """The same sets. Taking late entrants off a running sum needs risks of like size."""
        if self.entry is None or risk.min(initial=np.inf, where=risk > 0) > 1e-8 * risk.max():
            return self
        exact = copy.copy(self)
        exact.intervals = Intervals(self.entry + 1, self.exit, self.size)
        return exact

    def at_risk(self, values: Array, rows: slice | Array = slice(None)) -> Array:
        """For each slot, the sum of `values`, which belong to these `rows`, over those at risk."""
        if self.intervals:
            return self.intervals.covering(values, rows)
        changes = np.bincount(self.exit[rows], values, self.size)
        if self.entry is not None:
            changes -= np.bincount(self.entry[rows], values, self.size)
        return self.segments.cumsum(changes, reverse=True)

    def while_at_risk(self, per_slot: Array) -> Array:
        """For each row, the sum of `per_slot` over the slots in which it is at risk."""
        return self.reader(per_slot)(slice(None))

    def reader(self, per_slot: Array) -> Callable[[slice], Array]:
        """The same for one block of rows at a time."""
        if self.intervals:
            return self.intervals.within(per_slot).__getitem__
        running, exits, entries = self.segments.cumsum(per_slot), self.exit, self.entry
        if entries is None:
            return lambda rows: running.take(exits[rows])
        return lambda rows: running.take(exits[rows]) - running.take(entries[rows])

    def to_steps(self, per_slot: Array) -> Array:
        """What each step sees of a sum over risk sets."""
        first = per_slot[self.step_slot]
        if not len(self.tied_slots):
            return first
        return first + self.step_share * (per_slot[self.step_second] - first)

    def to_slots(self, per_step: Array) -> Array:
        """Share out a quantity of the steps, such as the hazard, over the slots that they mix."""
        second = per_step * self.step_share
        return self.by_time(per_step - second) + np.bincount(self.step_second, second, self.size)

    def by_time(self, per_step: Array) -> Array:
        """The steps of each event time added up, in that time's first slot."""
        return np.bincount(self.step_slot, per_step, self.size)

    def tabulated(self, hazard: Array, per_step: Array) -> Array:
        """By slot, all that `martingale` needs of the steps: what is observed, and expected."""
        return np.array(
            [self.by_time(per_step) / self.step_counts, self.to_slots(hazard * per_step)]
        )

    def martingale(self, risk: Array, table: Array) -> Array:
        """For each row, a `tabulated` quantity at its event, less what was expected of that."""
        residuals, died = -risk * self.while_at_risk(table[1]), self.deaths
        residuals[died] += self.events[died] * table[0, self.exit[died]]
        return residuals

    def readers(self, risk: Array) -> Any:
        """`martingale` as a sparse matrix, for ordinary sets and running sums of the expected."""
        observed = indicators(np.where(self.events > 0, self.exit, -1), self.size, self.events)
        expected = indicators(self.exit, self.size, risk)
        if self.entry is not None:
            expected -= indicators(self.entry, self.size, risk)
        return sparse.hstack([observed, -expected], format="csr")


class Compensator:
    """The hazard that rows of a given weighted `risk` meet at each step, for residuals."""

    def __init__(self, sets: RiskSets, risk: Array) -> None:
        self.sets, self.risk = sets.suited_to(risk), risk
        self.totals = sets.to_steps(self.sets.at_risk(risk))
        self.hazard = sets.step_weight / self.totals

    def means(self, values: Array) -> Array:
        """For each step, the mean of `values` over its risk set, weighted by risk."""
        return self.sets.to_steps(self.sets.at_risk(self.risk * values)) / self.totals

    def expected(self, per_step: Array | float) -> Array:
        """For each row, the integral of `per_step` over the events expected of it."""
        return self.risk * self.sets.while_at_risk(self.sets.to_slots(self.hazard * per_step))

    def martingale(self, per_step: Array | float) -> Array:
        """For each row, `per_step` at its event, less what was expected of that."""
        per_step = np.broadcast_to(per_step, self.hazard.shape)
        return self.sets.martingale(self.risk, self.sets.tabulated(self.hazard, per_step))
