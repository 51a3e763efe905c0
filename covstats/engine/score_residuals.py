"""The spread of a Cox model's score residuals, from tables that have a value for each slot."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covstats.engine.blocks import Array, by_column, gram, group_totals, sum_rows
from covstats.engine.matrix import DesignMatrix, indicators
from covstats.engine.risk_sets import RiskSets
from covstats.engine.sandwich import Sampling, SpreadSums


@dataclass(frozen=True, eq=False)
class ScoreResiduals:
    """A column's are its values times the martingale residuals, less those of its means."""

    sets: RiskSets
    risk: Array
    plain: Array  # `RiskSets.tabulated` of 1 at each step,
    means: Callable[[int], Array]  # and of a column's mean over each step's risk set
    scorer: Callable[[Array], Array] | None = None  # from a column, where they have further terms

    @functools.cached_property
    def martingale(self) -> Array:
        return self.sets.martingale(self.risk, self.plain)

    def dense(self, x: DesignMatrix, out: Array | None = None) -> Array:
        return by_column(
            functools.partial(self._of_column, x, self.martingale), x.shape, len(x), out
        )

    def _of_column(self, x: DesignMatrix, own: Array, column: int) -> Array:
        if self.scorer:
            return self.scorer(x.column(column))
        return x.column(column) * own - self.sets.martingale(self.risk, self.means(column))

    def spread(self, x: DesignMatrix, bread: Array, sampling: Sampling) -> SpreadSums:
        """To save memory it may overwrite `x`."""
        if x.coded_width and self.sets.ordinary and not sampling.whole:
            return self._of_coded(x, bread, sampling)
        if (clusters := sampling.clusters) is None or sampling.whole:
            return sampling.spread_sums(self.dense(x, None if x.coded_width else x.numbers), bread)
        scores = functools.partial(self._of_column, x, self.martingale)
        shape = clusters.max() + 1, x.shape[1]
        totals = by_column(lambda j: np.bincount(clusters, scores(j)), shape, len(x))
        return sampling.of_clusters(totals, bread)

    def _of_coded(self, x: DesignMatrix, bread: Array, sampling: Sampling) -> SpreadSums:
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
        return SpreadSums(bread @ squares @ bread)
