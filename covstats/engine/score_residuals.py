"""The spread of a Cox model's score residuals, from tables that have a value for each slot."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covstats.engine.blocks import Array, by_column, gram, group_totals, sum_rows
from covstats.engine.matrix import DesignMatrix, indicators
from covstats.engine.risk_sets import RiskSets
from covstats.engine.sandwich import Sampling, Spread


class Hazards(NamedTuple):
    """What a partition's residuals need of all rows, for linear predictors less `shift`."""

    shift: float
    plain: Array
    means: Array  # a table for each column


@dataclass(frozen=True, eq=False)
class ScoreResiduals:
    """A column's are its values times the martingale residuals, less those of its means."""

    sets: RiskSets
    risk: Array
    plain: Array  # `RiskSets.tabulated` of 1 at each step,
    means: Callable[[int], Array]  # and of a column's mean over each step's risk set

    @functools.cached_property
    def martingale(self) -> Array:
        return self.sets.martingale(self.risk, self.plain)

    def spread(self, x: DesignMatrix, bread: Array, sampling: Sampling) -> Spread:
        """To save memory it may overwrite `x`."""
        clusters, own, (rows, width) = sampling.clusters, self.martingale, x.shape
        if x.coded_width and self.sets.ordinary and not sampling.whole:
            return self._of_coded(x, bread, sampling)

        def scores(j: int) -> Array:
            return x.column(j) * own - self.sets.martingale(self.risk, self.means(j))

        if clusters is None or sampling.whole:
            found = by_column(scores, x.shape, rows, None if x.coded_width else x.numbers)
            return sampling.spread_sums(found, bread)
        shape = clusters.max() + 1, width
        totals = by_column(lambda j: np.bincount(clusters, scores(j)), shape, rows)
        return sampling.of_clusters(totals, bread)

    def _of_coded(self, x: DesignMatrix, bread: Array, sampling: Sampling) -> Spread:
        """The residuals are `own - readers @ table`, and are never formed."""
        sets, clusters = self.sets, sampling.clusters

        def running(column: int) -> Array:
            observed, expected = self.means(column)
            return np.append(observed, sets.segments.cumsum(expected))

        table = np.ascontiguousarray(by_column(running, (2 * sets.size, x.shape[1]), len(x)))
        own, readers = x.scaled(self.martingale), sets.readers(self.risk)
        scale = 1 / sampling.copies(len(x))
        if clusters is not None:
            own = group_totals(own, clusters)
            readers, scale = (indicators(clusters, len(own)).T @ readers).tocsr(), np.ones(len(own))
        if sampling.shares_clusters:
            return sampling.of_clusters(own.dense() - readers @ table, bread)
        weighted = readers.multiply(scale[:, None]).T.tocsr()
        crossed = table.T @ own.combined(weighted)
        (squares,) = sum_rows(lambda rows: (gram(own[rows], scale[rows]),), own)
        squares = squares - crossed - crossed.T + table.T @ (weighted @ readers @ table)
        return Spread(bread @ squares @ bread)
