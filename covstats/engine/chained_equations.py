"""Imputation by chained equations, with predictive mean matching for every kind of column.

A column is a block of features: its value, its spline basis, or an indicator for each level. Those
are regressed on all other features, and a patient who lacks the column copies it from a *donor*
whose predictions are close. So only values that occur are imputed, and a curve stays a curve.

Each imputation learns from, and draws its donors from, its own bootstrap sample. That carries the
uncertainty of the regressions into the imputations, also where predictions tie.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covstats.engine.blocks import Array, gram

DONORS = 5
_DIRECTIONS = 3  # of a block's predictions, the most telling that donors are matched on
_OUTCOME_WEIGHT = 4
_RIDGE = 1e-8


@dataclass(frozen=True, eq=False)
class ChainedEquations:
    blocks: Sequence[Array]  # the outcome's first; a row that lacks a column is NaN throughout
    products: Sequence[tuple[int, ...]]  # blocks whose interaction predicts the other blocks
    units: Array  # what the bootstrap draws: a number for each row, or for each cluster

    @functools.cached_property
    def lacking(self) -> dict[int, Array]:
        """For each incomplete block, the rows that lack it."""
        found = (np.flatnonzero(np.isnan(block[:, 0])) for block in self.blocks)
        return {block: rows for block, rows in enumerate(found) if len(rows)}

    @functools.cached_property
    def _spans(self) -> dict[tuple[int, ...], slice]:
        """The features of each block and product, after a column of ones."""
        parts = [(block,) for block in range(len(self.blocks))] + list(self.products)
        widths = (int(np.prod([self.blocks[b].shape[1] for b in part])) for part in parts)
        edges = itertools.pairwise(itertools.accumulate(widths, initial=1))
        return {part: slice(*span) for part, span in zip(parts, edges, strict=True)}

    @functools.cached_property
    def width(self) -> int:
        return max(span.stop for span in self._spans.values())

    @functools.cached_property
    def _standardised(self) -> Array:
        features = np.ones((len(self.units), self.width))
        for number, block in enumerate(self.blocks):
            spread = np.nanstd(block, axis=0)
            centred = block - np.nanmean(block, axis=0)
            features[:, self._spans[number,]] = centred / np.where(spread > 0, spread, 1)
        return features

    def donors(self, rng: np.random.Generator, iterations: int) -> dict[int, Array]:
        """One imputation: for each incomplete block, the donor of each row that lacks it."""
        size = self.units.max() + 1
        counts = np.bincount(rng.integers(size, size=size), minlength=size)[self.units]
        features, pools, chosen = self._standardised.copy(), {}, {}
        for block, rows in self.lacking.items():
            seen = np.delete(np.arange(len(counts)), rows)
            pools[block] = np.repeat(seen, counts[seen]) if counts[seen].any() else seen
            own = self._spans[block,]
            features[rows, own] = features[rng.choice(pools[block], len(rows)), own]
        for product in self.products:
            self._multiply(features, product)

        # Only the imputed rows change, so the sums of squares are corrected, not made afresh.
        squares = gram(features, counts)
        for _ in range(iterations if len(pools) > 1 else 1):
            for block, rows in self.lacking.items():
                pool, own, part = pools[block], self._spans[block,], features.take(rows, axis=0)
                squares -= gram(part, counts[rows])
                predicted = features @ self._coefficients(squares, block)
                offered, wanted = predicted.take(pool, axis=0), predicted.take(rows, axis=0)
                chosen[block] = pool[_match(offered, wanted, rng)]
                part[:, own] = features[chosen[block], own]
                for product in self.products:
                    if block in product:
                        self._multiply(part, product)
                features[rows] = part
                squares += gram(part, counts[rows])
        return chosen

    def _multiply(self, features: Array, product: tuple[int, ...]) -> None:
        factors = [features[:, self._spans[block,]].T for block in product]
        columns = features[:, self._spans[product]].T
        for column, choice in zip(columns, itertools.product(*factors), strict=True):
            column[:] = functools.reduce(np.multiply, choice)

    def _coefficients(self, squares: Array, block: int) -> Array:
        """What turns features into the block's predicted canonical variates."""
        from scipy import linalg

        own, used = self._spans[block,], np.ones(self.width, bool)
        for part, span in self._spans.items():
            used[span] = block not in part
        total = max(squares[0, 0], 1)
        moments = squares / total + _RIDGE * np.eye(self.width)
        moments -= np.outer(squares[0], squares[0]) / total**2
        used[0] = False
        beta = np.zeros((self.width, own.stop - own.start))
        beta[used] = np.linalg.solve(moments[np.ix_(used, used)], moments[used, own])
        _, directions = linalg.eigh(moments[own] @ beta, moments[own, own])
        if len(directions) <= 2:
            return beta @ directions
        # Neighbours are loose in many directions, and the outcome's, though weak, must not be lost.
        along = beta[1] @ directions
        outcome = directions @ along * _OUTCOME_WEIGHT / (np.linalg.norm(along) or 1)
        return beta @ np.column_stack([directions[:, -_DIRECTIONS:], outcome])


def _match(offered: Array, wanted: Array, rng: np.random.Generator) -> Array:
    """For each wanted prediction, one of the nearest offered, at random."""
    # Without a little noise, patients with equal predictions would all share the same few donors.
    offered, wanted = (x + 1e-7 * rng.random(x.shape) for x in (offered, wanted))
    count = min(DONORS, len(offered))
    pick = rng.integers(count, size=len(wanted))
    if offered.shape[1] > 1:
        from scipy.spatial import KDTree

        tree = KDTree(offered, balanced_tree=False, compact_nodes=False)
        return tree.query(wanted, range(1, count + 1))[1][np.arange(len(wanted)), pick]
    # On a line the nearest are a run, which moves up as the midpoint of its two ends is passed.
    order, asked = np.argsort(offered[:, 0]), np.argsort(wanted[:, 0])
    line = offered[:, 0].take(order)
    # Values that come in order are found several times faster.
    pick[asked] += np.searchsorted((line[:-count] + line[count:]) / 2, wanted[asked, 0])
    return order[pick]
