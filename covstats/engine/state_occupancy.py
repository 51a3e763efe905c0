"""The Aalen-Johansen estimator from patients' stays in states, with each patient's influence.

Without covariates it is valid whether or not the process is Markov, if censoring is independent.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.product_integral import (
    Transitions,
    running_product,
    state_probabilities,
    step_matrices,
    time_blocks,
)


@dataclass(frozen=True, eq=False)
class Stays:
    """Spells in one state, by patient and then in order. Each is at risk on (entry, exit]."""

    patient: Array  # numbered from 0
    origin: Array
    target: Array  # the same as `origin`, unless it ends in a move
    entry: Array  # positions in `times`; -1 is before time 0, at which a patient may move
    exit: Array
    times: Array
    row: Array  # of the data

    @property
    def moved(self) -> Array:
        return self.target != self.origin

    @property
    def first(self) -> Array:
        return np.diff(self.patient, prepend=-1) > 0

    @property
    def last(self) -> Array:
        return np.diff(self.patient, append=-1) != 0

    def among(self, patients: Array) -> Stays:
        """Those of some patients, who are given in rising order and are numbered afresh."""
        number = np.full(self.patient[-1] + 1, -1)
        number[patients] = np.arange(len(patients))
        own = np.flatnonzero(number[self.patient] >= 0)
        parts = {
            name: vars(self)[name][own] for name in ("origin", "target", "entry", "exit", "row")
        }
        return replace(self, patient=number[self.patient[own]], **parts)


@dataclass(frozen=True, eq=False)
class Occupancy:
    """A *step* is a time at which somebody moves."""

    stays: Stays
    weights: Array  # by patient
    transitions: Transitions
    states: int

    @functools.cached_property
    def _is_step(self) -> Array:
        return np.bincount(self.stays.exit[self.stays.moved], minlength=len(self.stays.times)) > 0

    @functools.cached_property
    def time(self) -> Array:
        return self.stays.times[self._is_step]

    @functools.cached_property
    def _spans(self) -> tuple[Array, Array]:
        """Each stay is at risk from the first of these steps up to, not including, the second."""
        passed = np.append(0, np.cumsum(self._is_step))
        return passed[self.stays.entry + 1], passed[self.stays.exit + 1]

    @functools.cached_property
    def _mass(self) -> Array:
        return self.weights[self.stays.patient]

    def _tally(self, steps: Array, codes: Array, width: int, mass: Array | None) -> Array:
        """By step and code, with a spare row for after the last step."""
        cells = (len(self.time) + 1) * width
        return np.bincount(steps * width + codes, mass, cells).reshape(-1, width)

    @functools.cached_property
    def at_risk(self) -> Array:
        """By step and state."""
        joined, left = (
            self._tally(steps, self.stays.origin, self.states, self._mass) for steps in self._spans
        )
        return np.cumsum((left - joined)[:0:-1], axis=0)[::-1]

    def moves(self, weighted: bool = True) -> Array:
        """By step and transition."""
        stays, own = self.stays, np.flatnonzero(self.stays.moved)
        code = np.zeros((self.states, self.states), np.intp)
        code[tuple(np.transpose(self.transitions))] = np.arange(len(self.transitions))
        codes, mass = code[stays.origin[own], stays.target[own]], self._mass[own]
        steps = self._spans[1][own] - 1
        return self._tally(steps, codes, len(self.transitions), mass if weighted else None)[:-1]

    @functools.cached_property
    def _chance(self) -> Array:
        moves, origins = self.moves(), np.transpose(self.transitions)[0]
        return moves / np.where(moves > 0, self.at_risk[:, origins], 1)

    @functools.cached_property
    def _starters(self) -> Array:
        """The first stays of those who were under observation before anyone moved."""
        return np.flatnonzero(self.stays.first & (self._spans[0] == 0))

    @functools.cached_property
    def probabilities(self) -> Array:
        """By state: at the start, and then after each step."""
        own = self._starters
        mass = self._mass[own]
        start = np.bincount(self.stays.origin[own], mass, self.states) / mass.sum()
        return np.vstack([start, state_probabilities(start, self._chance, self.transitions)])

    def at(self, times: Array) -> Array:
        return self.probabilities[self.time.searchsorted(times, "right")]

    def influences(self, times: Array) -> Iterator[Array]:
        """At each of some rising times, how far each patient moves each state's probability."""
        influence, done = self._initial_influence(), 0
        for steps in self.time.searchsorted(times, "right").tolist():
            influence, done = self._carried(influence, done, steps), steps
            yield influence

    def time_spent(self, horizon: float) -> tuple[Array, Array]:
        """The area under each state's curve up to the horizon, and each patient's influence."""
        steps = int(self.time.searchsorted(horizon, "right"))
        widths = np.diff(self.time[:steps], prepend=0, append=horizon)
        influence = self._carried(self._initial_influence(), 0, steps, widths)
        return widths @ self.probabilities[: steps + 1], influence

    def _initial_influence(self) -> Array:
        own, found = self._starters, np.zeros((len(self.weights), self.states))
        share = self._mass[own] / self._mass[own].sum()
        surprise = np.eye(self.states)[self.stays.origin[own]] - self.probabilities[0]
        found[self.stays.patient[own]] = share[:, None] * surprise
        return found

    @functools.cached_property
    def _ordered_moves(self) -> tuple[Array, Array]:
        """The stays that end in a move, by origin and then step; and how many precede each cell."""
        own = np.flatnonzero(self.stays.moved)
        cells = self.stays.origin[own] * (len(self.time) + 1) + self._spans[1][own] - 1
        counts = np.bincount(cells, minlength=self.states * (len(self.time) + 1))
        return own[np.argsort(cells)], (np.cumsum(counts) - counts).reshape(self.states, -1)

    def _carried(self, before: Array, first: int, end: int, widths: Array | None = None) -> Array:
        """The influence after these steps, from that `before` them: on probabilities, or on areas.

        A move adds the difference in worth between its two states, shared among those at risk.
        Each of them loses their part of that, which is what was expected of them.
        """
        stays, (entries, exits), (ordered, places) = self.stays, self._spans, self._ordered_moves
        worth = self._worth(first, end, widths)
        inside = np.flatnonzero((exits[ordered] > first) & (exits[ordered] <= end))
        moves = ordered[inside]
        step, origin, target = exits[moves] - 1, stays.origin[moves], stays.target[moves]
        at_risk = self.at_risk[step, origin]
        gains = worth[step - first + 1, target] - worth[step - first + 1, origin]
        gains *= (self.probabilities[step, origin] / at_risk * self._mass[moves])[:, None]

        active = np.flatnonzero((entries < end) & (exits > first))
        count_before = np.append(0, np.cumsum(np.bincount(inside, minlength=len(ordered))))
        low, high = (count_before[places[stays.origin[active], x[active]]] for x in self._spans)
        found, size = before @ worth[0], len(self.weights)
        for state, gain in enumerate(gains.T):
            expected = np.append(0, np.cumsum(gain / at_risk))
            lost = self._mass[active] * (expected[high] - expected[low])
            found[:, state] += np.bincount(stays.patient[moves], gain, size)
            found[:, state] -= np.bincount(stays.patient[active], lost, size)
        return found

    def _worth(self, first: int, end: int, widths: Array | None) -> Array:
        """Before these steps and after each: from each state, the chance of each at their end.

        With the `widths` of the gaps around the steps, it is the time yet to be spent in each.
        """
        size, (origins, targets) = self.states, np.transpose(self.transitions)
        same = np.eye(size)
        later = same if widths is None else np.vstack([widths[-1] * same, same])
        found = np.empty((end - first + 1, size, size))
        found[-1] = later[:size]
        for block in reversed(time_blocks(end - first, len(later) ** 2)):
            chance = self._chance[first:end][block]
            steps = step_matrices(chance, origins, same[targets] - same[origins])
            if widths is not None:  # a second set of states adds up the time
                steps = np.pad(steps, [(0, 0), (0, size), (0, size)])
                steps[:, :size, size:] = widths[block, None, None] * same
                steps[:, size:, size:] = same
            backwards = running_product(steps[::-1].swapaxes(1, 2)).swapaxes(1, 2)[::-1] @ later
            found[block], later = backwards[:, :size], backwards[0]
        return found
