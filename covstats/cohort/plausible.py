"""The range of a column's usual values, and the limits past which one is implausible."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from covstats.cohort.base import BaseCohort
from covstats.engine.blocks import Array
from covstats.engine.coarsening import FEWEST
from covstats.errors import DataError, warn
from covstats.formula import Name, evaluate
from covstats.formula.values import settled
from covstats.prose import counted

_ENOUGH_ROWS = 50_000
_FEWEST_PATIENTS = 20
_DEVIATIONS = 6  # how far each tail is carried on
_LEAST_GROWTH = 1.3  # for a tail that ends abruptly, as a score's does
_MOST_NAMED = 5


@dataclass(frozen=True)
class UsualRange:
    """It rests on the fifth patient from each end, and is rounded, so it holds nobody's extreme."""

    column: str
    low: float
    high: float
    floor: float
    ceiling: float

    @classmethod
    def of(cls, column: str, x: Array, patients: Array | None = None) -> UsualRange | None:
        """From values without gaps. None if too few patients differ to tell."""
        lows = highs = x
        if patients is not None:
            own = pd.Series(x).groupby(patients)
            lows, highs = own.min().to_numpy(), own.max().to_numpy()
        if len(lows) < _FEWEST_PATIENTS:
            return None
        low, high = np.sort(lows)[FEWEST - 1], np.sort(highs)[-FEWEST]
        if not low < high:
            return None
        if np.isin(x, (0, 1)).all():
            return cls(column, 0, 1, 0, 1)
        floor, ceiling = -_limit(-x, -high, -low, len(lows)), _limit(x, low, high, len(lows))
        is_whole = not (x % 1).any()
        is_skewed = np.median(x) < low + (high - low) / 3
        if (is_whole or is_skewed) and low >= 0 and (x < 0).mean() < 0.001:  # an amount
            floor = max(floor, 0)
        step = 10.0 ** math.floor(math.log10(high - low)) / 2
        step = max(step, 1) if is_whole else step
        below, above = (
            np.floor(np.array([low, floor]) / step),
            np.ceil(np.array([high, ceiling]) / step),
        )
        low, floor, high, ceiling = (float(f"{k * step + 0:.12g}") for k in (*below, *above))
        return cls(column, low, high, floor, ceiling)

    @property
    def words(self) -> str:
        return f"about {self.low:,.12g} to {self.high:,.12g}"

    def is_far(self, x: Array) -> Array:
        return (x < self.floor) | (x > self.ceiling)


def _limit(x: Array, low: float, high: float, patients: int) -> float:
    """The upper tail, carried on as a lognormal one from `low` would be.

    So a skewed measurement has much room, and so has one that was seen in few patients.
    """
    above = x[x > low] - low
    seen = -special.ndtri(FEWEST / max(min(patients, len(above)), _FEWEST_PATIENTS))
    growth = max((high - low) / np.median(above), _LEAST_GROWTH)
    return low + (high - low) * growth ** np.clip(_DEVIATIONS / seen - 1, 1, _DEVIATIONS)


def ranges_in(cohort: BaseCohort, columns: Iterable[str]) -> tuple[UsualRange, ...]:
    """Of those of the columns that hold numbers."""
    names = [name for name in columns if name in cohort.columns and name != cohort.id]
    if not names:
        return ()
    stride = -(-len(cohort) // _ENOUGH_ROWS)
    each = cohort.counted_parts(names).each(functools.partial(_thinned, names, stride))
    for k, own in enumerate(each[1:], 1):  # each partition numbers its patients from 0
        for _, whose in own.values():
            whose += k * len(cohort)
    whole = {name: np.concatenate([own[name] for own in each], axis=1) for name in names}
    repeats = cohort.has_repeats
    found = (
        UsualRange.of(name, x, whose if repeats else None) for name, (x, whose) in whole.items()
    )
    return tuple(filter(None, found))


def _thinned(names: Sequence[str], stride: int, part: BaseCohort) -> dict[str, Array]:
    """For each column, its numbers in some of the rows, above those rows' patients."""
    rows, patients = np.arange(0, len(part), stride), part.repeating_patients
    if (copies := part.frequencies()) is not None:
        rows = np.arange(len(part)).repeat(
            copies.clip(0, _ENOUGH_ROWS // len(part) + 1).astype(int)
        )
    whose = rows if patients is None else patients[rows]
    pairs = {name: np.array([_numbers(part, name)[rows], whose], float) for name in names}
    return {name: pair[:, np.isfinite(pair[0])] for name, pair in pairs.items()}


def _numbers(cohort: BaseCohort, name: str) -> Array:
    """All missing, if the column holds something else."""
    try:
        values = settled(evaluate(Name(name), cohort))
    except DataError:  # whatever needs the column will say so
        return np.full(len(cohort), np.nan)
    return values.data if values.kind == "number" else np.full(len(cohort), np.nan)


def warn_of_far_values(ranges: Sequence[UsualRange], cohort: BaseCohort) -> None:
    found, present = [], set(cohort.columns)
    for own in (own for own in ranges if own.column in present):
        x = _numbers(cohort, own.column)
        if len(far := x[own.is_far(x)]):
            found.append(
                f"{own.column} in {counted(len(far), 'row')}, such as {far[0]:,.6g} against "
                f"{own.words}"
            )
    if found:
        more = [f"and {len(found) - _MOST_NAMED} more"] if found[_MOST_NAMED:] else []
        warn(
            "Some values lie far outside those that the model was fitted to, so their predictions "
            f"cannot be trusted: {'; '.join(found[:_MOST_NAMED] + more)}. Check the units, and "
            "declare any codes for missing values."
        )
