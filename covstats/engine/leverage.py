"""What a sandwich variance is worth when an estimate rests on few clusters or patients.

A fit follows its heaviest clusters, so their residuals show too little of their variation, and a
variance from few of them is itself uncertain. Both follow from the design (Bell and McCaffrey,
2002). Here the variance is divided by the share of it that the residuals can be expected to show,
and Student's t has that share of the effective number of clusters (Carter, Schnepel and
Steigerwald, 2017) as its degrees of freedom. In a balanced design these are CR2 and its df.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from covstats.engine.blocks import (
    Array,
    gram,
    group_totals,
    linear_predictor,
    quadratic_form,
    sum_rows,
)
from covstats.engine.conditioning import Inverse, independent
from covstats.engine.matrix import DesignMatrix
from covstats.engine.sandwich import Sampling, SamplingTotals, added_by_row
from covstats.partitions import Partitions, Whole

# From so many degrees of freedom, the plain sandwich stands. The correction is whole at half of it.
MANY = 50
MANY_PATIENTS = 15  # unweighted and independent, whose variance the model all but fixes
MANY_SURVEYED = 4  # the design's own df serve, unless an estimate rests on a few of its units
_LEAST_SHOWN = 0.3  # two equal clusters show half of their variance, and one shows none
_MAX_DENSE = 10_000_000  # cells
_MAX_BLOCKS = 2_000  # in clusters with less leverage than so many others, rows count singly


class StandIn(NamedTuple):
    """The linear model that stands in for a fit. Its columns span a constant."""

    x: DesignMatrix
    information: Array  # each row's weight in it
    sampling: Sampling
    strata: Array | None = None


@dataclass(frozen=True, eq=False)
class Leverage:
    """Sums over all clusters, which follow any linear function of the parameters.

    The last axis but two of `forms` has three matrices: the covariance if the model is true, the
    part of it that the sandwich shows, and each parameter's variance over its degrees of freedom.
    """

    forms: Array
    of_mean: Array  # the same three numbers for a plain mean whose variance is 1
    units: float  # clusters, or else patients
    many: float
    factor: float = 1  # what the sandwich has already been multiplied by
    floored: bool = False  # the model's own covariance is on the scale of the estimates
    about_zero: bool = False  # the sandwich is a score test's, so it holds the scores' own size

    def combine(self, weights: Array) -> Leverage:
        weights = weights[..., None, :, :]
        return replace(self, forms=weights @ self.forms @ np.swapaxes(weights, -1, -2))

    def plus_mean(self, covariance: Array) -> Leverage:
        """With a further source of error, to which each cluster adds as it would to a mean."""
        added = self.of_mean[:, None, None] * covariance[..., None, :, :]
        return replace(self, forms=self.forms + added)

    def as_mean(self) -> Leverage:
        """For another statistic of the same clusters."""
        return Leverage(self.of_mean[:, None, None], self.of_mean, self.units, self.many)

    def as_scores(self, count: int) -> Leverage:
        """For sums that nothing was fitted to. Unequal clusters only make their test safer."""
        equal = np.array([1, 1 - 1 / self.units, 1 / (self.units - 1)])
        forms = np.multiply.outer(equal, np.eye(count))
        return Leverage(forms, equal, self.units, self.many, about_zero=True)

    def as_levels(self) -> Leverage:
        """A prediction, unlike a difference, may rest on one arm alone: it has the least df."""
        return replace(self, forms=self.forms[..., [0, 1, 0], :, :])

    def corrected(self, variances: Array, df: float) -> tuple[Array, Array]:
        """Each parameter's variance, missing if nothing can show it, and its degrees of freedom."""
        modelled, shown, own = self._each()
        strength = self._strength(shown, own)
        floor = modelled / (own + 1) if self.floored else 0
        target = np.maximum(variances / (self.factor * shown), floor)
        variances = np.where(self.withholds, np.nan, _towards(variances, target, strength))
        with np.errstate(divide="ignore"):
            return variances, 1 / _towards(1 / df, 1 / own, strength)

    def jointly(self, values: Array, covariance: Array, df: float) -> tuple[Array, float, float]:
        """For a test of all: the covariance, the denominator's df, and Hotelling's factor for F."""
        count, own = len(covariance), self._each()[2]
        sizes, axes = linalg.eigh(self.forms[0])
        if sizes[0] <= 1e-12 * sizes[-1]:
            return covariance, df, 1
        root, whiten = axes * np.sqrt(sizes), axes / np.sqrt(sizes)
        shown, typical = linalg.eigvalsh(whiten.T @ self.forms[1] @ whiten), 1 / np.mean(1 / own)
        strength = float(self._strength(shown.mean(), min(typical / count, own.min())))
        left = typical - count + 1
        if shown[0] < _LEAST_SHOWN or (count > 1 and left < 1):
            return covariance, np.nan, np.nan
        if not strength:
            return covariance, df, 1
        spread = (
            covariance - np.outer(values, values) / self.units if self.about_zero else covariance
        )
        sizes, axes = linalg.eigh(whiten.T @ spread @ whiten / (self.factor * shown.mean()))
        sizes, axes = sizes.clip(1 / (own.min() + 1) if self.floored else 0), root @ axes
        return (
            _towards(covariance, (axes * sizes) @ axes.T, strength),
            float(1 / _towards(1 / df, 1 / left, strength)),
            float(_towards(1, left / typical, strength)),
        )

    @property
    def corrects(self) -> Array:
        return self._strength(*self._each()[1:]) > 0

    @property
    def withholds(self) -> Array:
        return self._each()[1] < _LEAST_SHOWN

    def _strength(self, shown: Array, df: Array | float) -> Array:
        """From 1 to 0, so that no result jumps as clusters are added."""
        by_leverage = np.interp((1 - shown) * self.many, (2.5, 5), (0, 1))
        return np.maximum(np.interp(df, (self.many / 2, self.many), (1, 0)), by_leverage)

    def _each(self) -> tuple[Array, Array, Array]:
        """Each parameter's modelled variance, the share that is shown, and the df.

        A combination has the df that its terms would give if their errors added up, within the
        least and the most that its leverage allows.
        """
        modelled, shown, noise = np.moveaxis(np.diagonal(self.forms, axis1=-2, axis2=-1), -2, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            shown = np.where(modelled > 0, shown / modelled, 1).clip(1e-9, 1)
            df = np.fmax(modelled / noise, shown / (1 - shown))
        return modelled, shown, np.where(modelled > 0, df.clip(1, max(self.units - 1, 1)), np.inf)


def leverage_of(
    parts: Partitions[StandIn], sampling: Sampling | SamplingTotals, intercept: bool = False
) -> Leverage | None:
    """Of the coefficients. There is none if every cluster has too little to matter."""
    many, parts = MANY if sampling.robust else MANY_PATIENTS, parts.kept()
    many = min(many, MANY_SURVEYED) if sampling.is_survey else many
    information = parts.total(lambda rows: _gram(rows, rows.information))
    size = information.diagonal()
    inverse = Inverse(information, independent(information, size), size).matrix
    found = parts.map(lambda rows: (rows, _hat_values(rows, inverse))).kept()
    of_units = found.map(lambda own: _by_unit(*own))
    most = _MAX_BLOCKS + 1 if sampling.cluster_count else 1
    shared = of_units.total(np.asarray, added_by_row) if sampling.shares_clusters else None
    of_units = of_units if shared is None else Whole([shared])
    largest = of_units.total(functools.partial(_largest, most), functools.partial(_largest, most))
    if largest.max() * many < 1:
        return None
    # Clusters that tie for the last place are all left out, so that their order is of no account.
    least = largest.min() * (1 + 1e-9) if len(largest) > _MAX_BLOCKS else -1
    hidden, blocks, totals, copies = found.total(lambda own: _hidden(*own, inverse, least, shared))
    for columns, block in () if shared is None else _unpacked(blocks, len(inverse)):
        _take(hidden, columns, block, inverse)
    shown = inverse - inverse @ hidden @ inverse

    variances, seen = inverse.diagonal(), shown.diagonal()
    noise = (variances - seen).clip(0)  # the most that it can be, which serves at either extreme
    at = np.flatnonzero((noise > variances / (4 * many)) & (seen > _LEAST_SHOWN * variances))
    *each, squares = _squared_shares(parts, [*inverse[at], inverse @ totals], shared is not None)
    noise[at] = variances[at] / np.maximum(seen[at] * variances[at] / each, 1)
    noise, variance = np.diag(noise), totals @ inverse @ totals
    share = totals @ shown @ totals / variance
    if share < _LEAST_SHOWN:  # each cluster has its own coefficient, and those show their spread
        share = max(1 - squares / variance**2, 1e-9)
    own = max(share * variance**2 / squares, 1)
    if intercept:
        # Wherever the columns were centred, it is the mean less the slopes' part. One arm's mean
        # has twice the variance of everyone's, on half of the df.
        noise[0, 0], basis = 4 / (own * totals[0]), np.eye(len(noise))
        basis[0, 1:] = -totals[1:] / totals[0]
        noise = basis @ noise @ basis.T
    of_mean, units = np.array([1, share, 1 / own]), float(sampling.cluster_count or copies)
    return Leverage(np.array([inverse, shown, noise]), of_mean, units, many)


def leverage_of_mean(parts: Array, factor: float) -> Leverage:
    """Of one statistic, from each cluster's part of its variance.

    Among hundreds, a few parts stand out by chance alone, so the correction waits for fewer df.
    """
    squares = min(float(parts @ parts) / parts.sum() ** 2, 1 - 1e-9)
    of_mean = np.array([1, 1 - squares, squares / (1 - squares)])
    many = MANY * min(MANY / len(parts), 1)
    return Leverage(of_mean[:, None, None], of_mean, len(parts), many, factor)


def within_strata(parts: Partitions[StandIn], cells: int) -> Partitions[StandIn]:
    """The columns less their means in each stratum, but for the levels of a very large factor."""
    if cells <= _MAX_DENSE:
        parts = parts.map(lambda rows: rows._replace(x=DesignMatrix(rows.x.dense()))).kept()

    def sums(rows: Any) -> Array:
        totals = group_totals(DesignMatrix(rows.x.panels), rows.strata, rows.information).dense()
        return np.column_stack([np.bincount(rows.strata, rows.information), totals])

    totals = parts.total(sums, added_by_row)
    means = totals[:, 1:] / totals[:, :1].clip(1e-300)

    def centred(rows: StandIn) -> StandIn:
        numbers = np.asfortranarray(rows.x.numbers - means[rows.strata])
        return rows._replace(x=replace(rows.x, panels=numbers))

    return parts.map(centred)


def _towards(start: Array | float, end: Array | float, share: Array | float) -> Array:
    return np.asarray(start + share * (end - start))


def _gram(rows: StandIn, weights: Array) -> Array:
    return sum_rows(lambda own: (gram(rows.x[own], weights[own]),), rows.x)[0]


def _hat_values(rows: StandIn, inverse: Array) -> Array:
    return np.nan_to_num(rows.information * quadratic_form(rows.x, inverse)).clip(0, 1)


def _by_unit(rows: StandIn, values: Array) -> Array:
    """The rows' values for each cluster, or else for one copy of each row."""
    if rows.sampling.clusters is None:
        return values / rows.sampling.copies(len(values))
    return np.bincount(rows.sampling.clusters, values)


def _largest(count: int, *values: Array) -> Array:
    joined = values[0] if len(values) == 1 else np.concatenate(values)
    if count == 1:
        return joined.max(keepdims=True)
    return joined if len(joined) <= count else np.partition(joined, -count)[-count:]


def _hidden(
    rows: StandIn, hat: Array, inverse: Array, least: float, shared: Array | None
) -> tuple[Any, ...]:
    """What the fit takes from the spread of the scores: the sum over clusters of I B I.

    Clusters that other partitions add to, whose hat values are `shared`, give their I instead, as
    one row each of a sparse matrix. Then come the columns' weighted totals, and the rows' number.
    """
    clusters, size = rows.sampling.clusters, len(inverse)
    totals = rows.information @ rows.x, rows.sampling.copies(len(hat)).sum()
    if clusters is None:
        return _gram(rows, rows.information * _by_unit(rows, hat)), 0, *totals
    chosen = ((_by_unit(rows, hat) if shared is None else shared) > least)[clusters]
    hidden = _gram(rows, rows.information * hat * ~chosen)
    members = np.flatnonzero(chosen)[np.argsort(clusters[chosen], kind="stable")]
    entries = [(np.empty(0), np.empty(0, int), np.empty(0, int))]
    for own in (
        np.split(members, np.flatnonzero(np.diff(clusters[members])) + 1) if len(members) else ()
    ):
        columns, x = rows.x.compact(own)  # a cluster has few of a large factor's levels
        block = gram(x, rows.information[own])
        if shared is None:
            _take(hidden, columns if rows.x.coded_width else None, block, inverse)
        else:
            i, j = np.nonzero(block)
            places = columns[i] * size + columns[j]
            entries.append((block[i, j], np.full(len(i), clusters[own[0]]), places))
    if shared is None:
        return hidden, 0, *totals
    values, *places = map(np.concatenate, zip(*entries, strict=True))
    return hidden, sparse.csr_array((values, places), (len(shared), size**2)), *totals


def _unpacked(blocks: Any, size: int) -> Iterator[tuple[Array, Array]]:
    """For each shared cluster, the columns that it uses and its information among them."""
    for own in map(slice, blocks.indptr[:-1], blocks.indptr[1:]):
        columns, places = np.unique(np.divmod(blocks.indices[own], size), return_inverse=True)
        block = np.zeros((len(columns), len(columns)))
        block[tuple(places.reshape(2, -1))] = blocks.data[own]
        yield columns, block


def _take(hidden: Array, columns: Array | None, information: Array, inverse: Array) -> None:
    among: Any = ... if columns is None else np.ix_(columns, columns)
    hidden[among] += information @ inverse[among] @ information


def _squared_shares(parts: Partitions[StandIn], directions: Sequence[Array], shared: bool) -> Array:
    """For each direction, the sum of the squares of the units' parts of its variance."""

    def of(rows: StandIn, direction: Array) -> Array | float:
        own = rows.information * linear_predictor(rows.x, direction) ** 2
        each = _by_unit(rows, own)
        return each if shared else each @ (own if rows.sampling.clusters is None else each)

    found = parts.total(lambda rows: np.array([of(rows, d) for d in directions]).T, added_by_row)
    return np.square(found).sum(axis=0) if shared else found
