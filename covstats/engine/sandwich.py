"""Robust variances: the spread of the rows' scores or influences, added up within clusters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from covstats.engine.blocks import Array, gram, group_totals, sum_blocks, sum_rows
from covstats.engine.matrix import DesignMatrix, Matrix
from covstats.engine.whole_sample import WholeSample

_FEW_ROWS = 4  # for each column: so few cost no more than the bread itself


@dataclass(frozen=True, eq=False)
class Sampling:
    """How the rows stand for patients. Nothing given means one independent patient a row."""

    weights: Array | None = None  # sampling or inverse-probability weights
    frequencies: Array | None = None  # each row stands for this many identical rows
    clusters: Array | None = None  # numbered from 0
    patients: Array | None = None  # given only if some have several rows
    whole: WholeSample | None = None  # of a survey or estimated weights; it settles the variance
    shares_clusters: bool = False  # with other partitions, which number them alike

    def take(self, rows: Array) -> Sampling:
        parts = self.weights, self.frequencies, self.clusters, self.patients
        weights, frequencies, clusters, patients = (None if x is None else x[rows] for x in parts)
        whole = self.whole and self.whole.take(rows)
        return Sampling(weights, frequencies, clusters, patients, whole, self.shares_clusters)

    def copies(self, rows: int) -> Array:
        """How many identical rows each row is."""
        return np.ones(rows) if self.frequencies is None else self.frequencies

    @property
    def mass(self) -> Array | None:
        """What each row's log-likelihood is multiplied by."""
        return self.frequencies if self.weights is None else self.weights

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    @property
    def has_frequencies(self) -> bool:
        return self.frequencies is not None

    @property
    def has_repeats(self) -> bool:
        return self.patients is not None

    @property
    def has_scheme(self) -> bool:
        return self.whole is not None

    @property
    def robust(self) -> bool:
        """Whether the likelihood's own curvature misstates the uncertainty."""
        return self.weights is not None or self.clusters is not None or self.whole is not None

    @property
    def is_survey(self) -> bool:
        """If so, `spread` needs no correction for small samples beyond the `df`."""
        return self.whole is not None and self.whole.is_survey

    @property
    def df(self) -> float:
        """A survey's degrees of freedom, which are infinite for any other rows."""
        return max(self.whole.df, 1) if self.whole and self.is_survey else np.inf

    @property
    def cluster_count(self) -> int | None:
        return None if self.clusters is None else int(self.clusters.max()) + 1

    def totals(self, parts: Array) -> Array:
        """The rows of `parts` made independent: added up within clusters, or by `whole`."""
        if self.whole:
            return self.whole.contributions(parts)
        return parts if self.clusters is None else group_totals(parts, self.clusters).dense()

    def spread(
        self, parts: Matrix, bread: Array | None = None, factors: Array | None = None
    ) -> Array:
        """The covariance of the column sums of `parts`, or of `parts @ bread`.

        The rows already carry their mass, once each is multiplied by any of the `factors`.
        """
        return self.spread_sums(parts, bread, factors).covariance

    def spread_sums(
        self, parts: Matrix, bread: Array | None = None, factors: Array | None = None
    ) -> SpreadSums:
        """The `spread`, in a form that can be added to that of other partitions."""
        x = DesignMatrix.of(parts)
        if self.whole:
            return self._of_whole(self.whole, x, bread, factors)
        if self.clusters is not None:
            return self.of_clusters(group_totals(x, self.clusters, factors), bread)
        return SpreadSums(_squares(x, bread, factors, self.frequencies))

    def of_clusters(
        self, totals: Matrix, bread: Array | None, scales: Array | None = None
    ) -> SpreadSums:
        """From a row for each cluster."""
        if self.shares_clusters:
            return SpreadSums(clusters=_times(DesignMatrix.of(totals), bread, scales))
        return SpreadSums(_squares(DesignMatrix.of(totals), bread, scales))

    def _of_whole(
        self, whole: WholeSample, x: DesignMatrix, bread: Array | None, factors: Array | None
    ) -> SpreadSums:
        """The squares of `whole.contributions`, without making coded columns dense."""
        if whole.models and not x.coded_width:  # the models' own columns then stay coded too
            parts = x if factors is None else x.scaled(factors)
            return Sampling().spread_sums(whole.contributions(parts.numbers), bread)
        totals = group_totals(x, whole.units, factors)
        (_, _, scales), *by_stratum = whole.squares()
        count = len(totals)
        spread = self.of_clusters(totals, bread, scales[:count])
        for _, groups, scales in by_stratum:
            strata = group_totals(totals, groups[:count], scales[:count])
            spread += (
                SpreadSums(strata=_times(strata, bread))
                if whole.is_part
                else SpreadSums(-_squares(strata, bread))
            )
        if crossed := whole.corrected(x, factors):
            first, second = (own if bread is None else own @ bread for own in crossed)
            spread += SpreadSums(first=first, second=second)
        return spread


@dataclass(frozen=True)
class SamplingTotals:
    """What is known of the `Sampling` of rows that lie in partitions, each of which has its own."""

    is_weighted: bool = False
    has_frequencies: bool = False
    has_repeats: bool = False
    has_scheme: bool = False
    is_survey: bool = False
    df: float = np.inf
    cluster_count: int | None = None
    shares_clusters: bool = False

    @property
    def robust(self) -> bool:
        return self.is_weighted or self.cluster_count is not None or self.has_scheme


@dataclass(frozen=True, eq=False)
class SpreadSums:
    """A robust covariance as sums over partitions. What several add to is not yet multiplied."""

    squares: Array | float = 0.0
    clusters: Array | None = None  # their totals, whose squares count for the covariance
    strata: Array | None = None  # and theirs, whose squares count against it
    first: Array | None = None  # with the `second`, what estimated weights add
    second: Array | None = None

    def __add__(self, other: SpreadSums) -> SpreadSums:
        mine, theirs = ((s.clusters, s.strata, s.first, s.second) for s in (self, other))
        return SpreadSums(self.squares + other.squares, *map(added_by_row, mine, theirs))

    @property
    def covariance(self) -> Array:
        found = np.asarray(self.squares)
        for sign, totals in ((1, self.clusters), (-1, self.strata)):
            if totals is not None:
                found = found + sign * totals.T @ totals
        if self.first is not None:
            crossed = self.first.T @ self.second
            found = found + crossed + crossed.T
        return found


def added_by_row(first: Any, second: Any) -> Any:
    """Totals by group, either of which may be None or lack the last groups."""
    if first is None or second is None:
        return second if first is None else first
    shorter, longer = sorted((first, second), key=len)
    return np.concatenate([shorter + longer[: len(shorter)], longer[len(shorter) :]])


def _times(x: DesignMatrix, bread: Array | None, factors: Array | None = None) -> Array:
    x = x if factors is None else x.scaled(factors)
    return x.dense() if bread is None else x @ bread


def _squares(
    x: DesignMatrix, bread: Array | None, factors: Array | None = None, copies: Array | None = None
) -> Array:
    """Of independent rows, each of which is the sum of so many `copies`."""
    scale = np.ones(len(x)) if factors is None else factors**2
    if copies is not None:
        scale /= copies
    if bread is None:
        return sum_rows(lambda rows: (gram(x[rows], scale[rows]),), x)[0]
    if x.coded_width and len(x) > _FEW_ROWS * len(bread):
        return bread.T @ _squares(x, None, factors, copies) @ bread
    # Before squaring: under separation, the bread would magnify the squares' rounding.
    return sum_blocks(lambda rows: (gram(x[rows] @ bread, scale[rows]),), len(x))[0]
