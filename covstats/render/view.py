"""The part of some curves that a figure shows, and where its time axis has ticks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import ticker

from covstats.errors import OptionError

Limits = tuple[float, float] | None
Breaks = float | Sequence[float] | None  # the distance between ticks, or their times

MOST_BREAKS = 25


@dataclass(frozen=True, eq=False)
class View:
    xlim: Limits = None
    ylim: Limits = None
    breaks: Breaks = None

    def __post_init__(self) -> None:
        for name, limits, most, rule in (
            ("xlim", self.xlim, math.inf, "times from 0, such as (0, 30)"),
            ("ylim", self.ylim, 1, "shares from 0 to 1, such as (0, 0.4)"),
        ):
            given = _amounts(limits)
            if limits is not None and not (given.shape == (2,) and given[0] < given[1] <= most):
                raise OptionError(f"{name} takes two rising {rule}, not {limits!r}.")
        if self.breaks is not None and not _amounts(self.breaks).any():
            raise OptionError(
                "breaks takes the distance between ticks, such as 7, or their times, such as "
                f"[0, 7, 30], not {self.breaks!r}."
            )

    def times(self, last: float) -> tuple[float, float]:
        """The ends of the time axis, for curves that end at `last`."""
        if self.xlim is not None:
            return self.xlim[0], self.xlim[1]
        breaks = _amounts(self.breaks)
        return 0, breaks.max(initial=last) if breaks.ndim else last

    def ticks(self, start: float, end: float) -> np.ndarray:
        given = _amounts(self.breaks)
        if self.breaks is None:
            given = np.asarray(
                ticker.MaxNLocator(7, steps=[1, 2, 3, 5, 10]).tick_values(start, end)
            )
        elif not given.ndim:
            given = given * (start // given + np.arange(MOST_BREAKS + 2))
        given = np.unique(given.round(12))  # so that 3 times 0.1 counts those who leave at 0.3
        given = given[(given >= start) & (given <= end)]
        if not 0 < len(given) <= MOST_BREAKS:
            raise OptionError(f"breaks must put from 1 to {MOST_BREAKS} ticks on the time axis.")
        return given


def _amounts(given: Any) -> np.ndarray:
    """Finite numbers that are not negative; or none, if anything else was given."""
    try:
        numbers = np.asarray(given)
    except ValueError:
        return np.empty(0)
    valid = numbers.dtype.kind in "iuf" and (np.isfinite(numbers) & (numbers >= 0)).all()
    return numbers.astype(float) if valid else np.empty(0)
