"""Counts by distinct value: the summary from which ranks and quantiles follow, and which merges."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.ranks import dense_rank
from covstats.errors import DataError
from covstats.partitions import Partitions, Whole

MOST_VALUES = 100_000  # of one number; beyond it, neighbouring values share a cell
MOST_COMBINATIONS = 1_000_000


class TooVaried(DataError):
    """Counts by distinct value would come near to listing the patients."""


@dataclass(frozen=True, eq=False)
class Combinations:
    """The distinct rows of some columns, in rising order, and how often each occurs."""

    columns: Sequence[Array]
    counts: Array

    @classmethod
    def of(cls, columns: Sequence[Array], counts: Array | None = None) -> Combinations | None:
        if not len(columns[0]):
            return None
        place = _places(columns)
        example = np.empty(place.max() + 1, np.intp)
        if len(example) > MOST_COMBINATIONS:
            raise TooVaried(
                f"The times and groups make over {MOST_COMBINATIONS:,} combinations, which is the "
                "limit for a partitioned cohort. Round the times, as in ceiling(days)."
            )
        example[place] = np.arange(len(place))
        return cls([column[example] for column in columns], np.bincount(place, counts))

    def __add__(self, other: Combinations) -> Combinations | None:
        columns = list(map(np.append, self.columns, other.columns))
        return self.of(columns, np.append(self.counts, other.counts))

    def find(self, columns: Sequence[Array]) -> Array:
        """Where each of these rows was counted."""
        return _places(list(map(np.append, self.columns, columns)))[len(self.counts) :]


def _places(columns: Sequence[Array]) -> Array:
    """Each row's position among the distinct rows."""
    place = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if (column != column[0]).any():
            rank, distinct = dense_rank(column.astype(float, copy=False))
            place = dense_rank(place * len(distinct) + rank)[0] if place.any() else rank
    return place


@dataclass(frozen=True, eq=False)
class Tally:
    """How many numbers lie from each of `values` up to the next.

    Where such a cell holds several different numbers, `source` has them, for exact quantiles.
    """

    values: Array
    counts: Array
    source: Partitions[Array] | None = None

    @classmethod
    def of(cls, numbers: Array, counts: Array | None = None) -> Tally:
        if counts is None:
            return cls(*np.unique(numbers, return_counts=True))
        values, place = np.unique(numbers, return_inverse=True)
        return cls(values, np.bincount(place, counts))

    def __len__(self) -> int:
        return int(self.counts.sum())

    def between(self, low: float, high: float) -> Tally:
        return replace(self, counts=self.counts * ((self.values > low) & (self.values < high)))

    def at(self, ranks: Array) -> Array:
        """The numbers that would be at these positions, were all of them sorted."""
        ends, grid = np.cumsum(self.counts), self.values
        cells = ends.searchsorted(ranks, "right")
        if self.source is None:
            return grid[cells]
        wanted = np.isin(np.arange(len(grid)), cells)
        fine = self.source.total(lambda x: Combinations.of([x[wanted[cell_of(x, grid)]]]))
        passed_over = np.cumsum(self.counts * ~wanted)[cells]
        return Tally(fine.columns[0], fine.counts).at(ranks - passed_over)

    def quantile(self, shares: Array | Sequence[float]) -> Array:
        """R's default, interpolated as NumPy does it."""
        places = (len(self) - 1) * np.asarray(shares)
        pairs = self.at(np.column_stack([np.floor(places), np.ceil(places)]))
        return np.array(list(map(np.quantile, pairs, places % 1)))


class Numbers:
    """Observed numbers, in memory or in partitions. Each summary is made when it is asked for."""

    def __init__(self, parts: Partitions[Array], name: str) -> None:
        self.parts, self.name = parts.map(lambda x: x if len(x) else None), name

    @functools.cached_property
    def _sums(self) -> Array:
        found = np.array(self.parts.each(lambda x: (len(x), x.sum(), x.min(), x.max())))
        if not len(found) or np.isinf(found[:, 2:]).any():
            raise DataError(
                f"{self.name} cannot be summarised: it is all missing, or holds infinite values."
            )
        return found.T

    def mean(self) -> float:
        return self._sums[1].sum() / self._sums[0].sum()

    def min(self) -> float:
        return self._sums[2].min()

    def max(self) -> float:
        return self._sums[3].max()

    def median(self) -> float:
        return self.tally().quantile([0.5])[0]

    def sd(self, about: float | None = None) -> float:
        n, origin = self._sums[0].sum(), self.mean() if about is None else about
        with np.errstate(over="ignore"):  # an infinite answer is refused by name
            return np.sqrt(self.parts.total(lambda x: np.square(x - origin).sum()) / max(n - 1, 1))

    def tally(self) -> Tally:
        self.min()  # refuses what cannot be summarised
        if isinstance(self.parts, Whole):
            return self.parts.total(Tally.of)
        grid = grid_of(self.parts)
        counts = self.parts.total(lambda x: np.bincount(cell_of(x, grid), minlength=len(grid)))
        return Tally(grid, counts, self.parts if len(grid) > MOST_VALUES else None)


def grid_of(parts: Partitions[Array], size: int | None = None) -> Array:
    """The distinct values. Of more than `size`: the three at each end, and `size` by their hash.

    That is a random sample which does not depend on how the rows are divided.
    """
    most = size or MOST_VALUES

    def thinned(*arrays: Array) -> Array:
        values = np.unique(np.concatenate(arrays) + 0.0)
        if len(values) <= most:
            return values
        lot = values.view(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            lot = (lot ^ (lot >> np.uint64(31))) * np.uint64(multiplier)
        kept = lot <= np.partition(lot, most)[most]
        kept[:3] = kept[-3:] = True
        return values[kept]

    return parts.total(thinned, thinned)


def cell_of(numbers: Array, grid: Array) -> Array:
    return grid.searchsorted(numbers, "right") - 1


def extremes_by(codes: Array, values: Array, count: int) -> Array:
    """The least values under `count` codes, above the greatest; infinite where there is none."""
    found = np.repeat([[np.inf], [-np.inf]], count, axis=1)
    np.minimum.at(found[0], codes, values)
    np.maximum.at(found[1], codes, values)
    return found


def widest(first: Array, second: Array) -> Array:
    """The extremes of two sets of rows as those of all."""
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])
