"""The cumulative incidence of the first of several causes, each with proportional hazards.

At each time, a patient who is still at risk has each event with the chance that its hazard gives.
Without predictors that is the Aalen-Johansen estimate. Chances that add up to more than 1 are
scaled down, so a risk is always a probability.

Each row takes a pass over the times. Where both are many, risks are worked out on a grid of
relative hazards instead, if that gives a sample of the rows their own to eight decimals.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.chebyshev import ChebyshevGrid
from covstats.errors import DataError

MAX_CELLS = 20_000_000_000  # of rows by times: a few minutes
_BLOCK_CELLS = 2**16  # so that a block of rows stays in cache
_CERTAIN = 1 - 1e-9
_MANY_CELLS, _MANY_TIMES = 20_000_000, 500


class Slopes(NamedTuple):
    """The risks by each horizon, and their derivatives."""

    risks: Array  # rows by horizons
    in_predictor: Array  # causes by rows by horizons, in the log relative hazard
    in_baseline: Array  # causes by horizons by times, of a weighted sum of the rows' risks


@dataclass(frozen=True, eq=False)
class CauseHazards:
    increments: Array  # causes by times, of the baseline cumulative hazards
    passed: Array  # for each horizon, how many of the times it has passed

    def risks(self, relative: Array) -> Array:
        """Rows by horizons, from the relative hazards, which are rows by causes."""
        if found := self._grid(relative):
            return found[0].at_rows(found[1]).clip(0, 1)
        return self._risks(relative)

    def slopes(self, relative: Array, weights: Array) -> Slopes:
        if not (found := self._grid(relative)):
            return self._slopes(relative, weights)
        grid = found[0]
        risks, in_predictor, in_baseline = self._slopes(np.exp(grid.nodes), grid.at_nodes(weights))
        return Slopes(
            grid.at_rows(risks), np.array([*map(grid.at_rows, in_predictor)]), in_baseline
        )

    def _grid(self, relative: Array) -> tuple[ChebyshevGrid, Array] | None:
        """The smallest that is accurate and saves time, with the risks at its nodes."""
        (rows, causes), times = relative.shape, self.increments.shape[1]
        if times < _MANY_TIMES or rows * times < _MANY_CELLS:
            return None
        ends = np.append(relative.argmin(axis=0), relative.argmax(axis=0))
        sample = np.append(ends, np.arange(0, rows, rows // 100 + 1))
        exact, logs = self._risks(relative[sample]), np.log(relative.clip(1e-300))
        for size in (size for size in (12, 20, 32, 64, 128) if size**causes < rows / 2):
            grid = ChebyshevGrid(logs, size)
            risks = self._risks(np.exp(grid.nodes))
            if np.abs(grid.at_rows(risks, sample) - exact).max() < 1e-9:
                return grid, risks
        return None

    def _risks(self, relative: Array) -> Array:
        found = np.empty((len(relative), len(self.passed)))
        first = self.increments[0, :, None] * self._counted.T
        for rows, _, exposed in self._blocks(relative):
            found[rows] = relative[rows, :1] * (exposed @ first)
        return found

    def _slopes(self, relative: Array, weights: Array) -> Slopes:
        causes, counted = len(self.increments), self._counted
        risks = np.empty((len(relative), len(self.passed)))
        in_predictor = np.empty((causes, *risks.shape))
        in_baseline = np.zeros((causes, *counted.shape))
        for rows, total, exposed in self._blocks(relative):
            gains = relative[rows, :1] * self.increments[0] * exposed
            risks[rows] = final = gains @ counted.T
            # Any event at a time takes away a share of the risk that was still to come:
            # `final * later - spent`. Where chances are scaled, it dilutes that time's gain.
            later = 1 / np.where(total < _CERTAIN, 1 - total, np.inf)
            spent = gains.cumsum(axis=1) * later - (later == 0) * gains / total.clip(_CERTAIN)
            for cause, increments in enumerate(self.increments):
                direct, own = spent + exposed if cause == 0 else spent, relative[rows, cause]
                steps = (increments * counted).T
                in_predictor[cause, rows] = own[:, None] * (
                    direct @ steps - final * (later @ steps)
                )
                mass = weights[rows] * own
                in_baseline[cause] += mass @ direct - (mass * final.T) @ later
        return Slopes(risks, in_predictor, in_baseline * counted)

    @property
    def _counted(self) -> Array:
        """Horizons by times."""
        return np.arange(self.increments.shape[1]) < self.passed[:, None]

    def _blocks(self, relative: Array) -> Iterator[tuple[slice, Array, Array]]:
        """By row and time: the hazard of any event, and what a unit of hazard adds to the risk."""
        times = self.increments.shape[1]
        if len(relative) * times > MAX_CELLS:
            raise DataError(
                f"Risks for {len(relative):,} rows over {times:,} distinct event times would take "
                "too long. Round the times, as in ceiling(days)."
            )
        size = max(_BLOCK_CELLS // max(times, 1), 8)
        for first in range(0, len(relative), size):
            rows = slice(first, first + size)
            total = relative[rows] @ self.increments
            exposed = np.ones_like(total)
            np.cumprod(1 - total[:, :-1].clip(max=1), axis=1, out=exposed[:, 1:])
            yield rows, total, exposed / total.clip(1) if total.max(initial=0) > 1 else exposed
