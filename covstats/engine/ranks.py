"""Distinct values and running sums within groups: the bookkeeping under survival statistics."""

import numpy as np

from covstats.engine.blocks import Array

TIED_TIMES = 1.5e-8  # as in R: times closer than this, relative to their size, differ by rounding


def dense_rank(values: Array, tolerance: float = 0.0) -> tuple[Array, Array]:
    """Each value's position among the distinct values, and those values in rising order."""
    low, high = values.min(), values.max()
    if high - low <= 4 * len(values) and (values[:64] % 1 == 0).all():
        offsets = (values - low).astype(np.intp)
        if values.dtype.kind != "f" or (offsets + low == values).all():
            found = np.bincount(offsets) > 0  # whole days need no sort
            return (np.cumsum(found) - 1)[offsets], np.flatnonzero(found) + low
    distinct, rank = np.unique(values, return_inverse=True)
    new = np.append(True, np.diff(distinct) > tolerance * np.abs(distinct).mean())
    return (rank, distinct) if new.all() else ((np.cumsum(new) - 1)[rank], distinct[new])


def first_of_each(keys: Array) -> Array:
    """Where each of some whole numbers, none negative, first occurs, in the numbers' order."""
    if (size := int(keys.max(initial=0)) + 1) > 8 * len(keys):
        return np.unique(keys, return_index=True)[1]
    firsts = np.full(size, len(keys))
    np.minimum.at(firsts, keys, np.arange(len(keys)))
    return firsts[firsts < len(keys)]


def rank_times(time: Array, entry: Array | None) -> tuple[Array, Array, Array]:
    """The ranks of exits and of entries (none without `entry`) among the distinct times."""
    rank, times = dense_rank(time if entry is None else np.append(time, entry), TIED_TIMES)
    return rank[: len(time)], rank[len(time) :], times


class Segments:
    """Consecutive runs of an array, such as strata, in which sums start afresh.

    Each run is summed on its own. Subtracting one long running sum would let a stratum with
    large risks swamp the next.
    """

    def __init__(self, starts: Array, length: int) -> None:
        sizes = np.diff(starts, append=length)
        self.by_size = [starts[sizes == n, None] + np.arange(n) for n in np.unique(sizes)]
        self.single = len(starts) == 1

    def cumsum(self, values: Array, reverse: bool = False) -> Array:
        step = -1 if reverse else 1
        if self.single:
            return np.cumsum(values[::step], axis=0)[::step]
        sums = np.empty_like(values)
        for positions in self.by_size:
            ordered = positions[:, ::step]
            sums[ordered] = np.cumsum(values[ordered], axis=1)
        return sums


class Intervals:
    """Runs of positions from `first` to `last`, with sums that only ever add.

    Each is cut where its ends first differ in binary, into the tail of one block of 2^k positions
    and the head of the next. Running sums within the blocks of each size then serve them all.
    """

    def __init__(self, first: Array, last: Array, size: int) -> None:
        self.size, self.depth = size, size.bit_length()
        level = np.maximum(np.frexp(first ^ last)[1] - 1, 0).astype(np.intp) << self.depth
        self.nowhere = self.depth << self.depth
        self.tail = np.where(first < last, level + first, self.nowhere)
        self.head = np.where(first <= last, level + last, self.nowhere)

    def covering(self, values: Array, rows: slice | Array) -> Array:
        """For each position, the sum of `values`, of the intervals in `rows`, that cover it."""
        tails, heads = (
            np.bincount(ends[rows], values, self.nowhere + 1)[:-1].reshape(self.depth, -1)
            for ends in (self.tail, self.head)
        )
        return (self._running(tails, 1) + self._running(heads, -1)).sum(axis=0)[: self.size]

    def within(self, values: Array) -> Array:
        """For each interval, the sum of the `values` at its positions."""
        table = np.tile(np.pad(values, (0, 2**self.depth - self.size)), (self.depth, 1))
        tails, heads = (np.append(self._running(table, step), 0) for step in (-1, 1))
        return tails[self.tail] + heads[self.head]

    @staticmethod
    def _running(table: Array, step: int) -> Array:
        """Running sums along row k, which start afresh in each block of 2^k."""
        blocks = (row.reshape(-1, 2**k)[:, ::step] for k, row in enumerate(table))
        return np.array([np.cumsum(block, axis=1)[:, ::step].ravel() for block in blocks])
