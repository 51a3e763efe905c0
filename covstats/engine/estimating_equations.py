"""Generalised estimating equations: a GLM whose rows have a working correlation within clusters.

A structure whitens rows, by the inverse of its Cholesky factor or of its symmetric root, in time
that is linear in their number. What is left is a least-squares problem of independent rows.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from covstats.engine.blocks import (
    BLOCK_ROWS,
    Array,
    gram,
    group_totals,
    linear_predictor,
    quadratic_form,
    sum_rows,
)
from covstats.engine.conditioning import Inverse
from covstats.engine.glm_likelihood import GLM
from covstats.engine.leverage import Leverage
from covstats.engine.matrix import DesignMatrix
from covstats.engine.maximum import Maximum
from covstats.engine.newton import NoConvergence, well_conditioned
from covstats.engine.sandwich import Sampling
from covstats.parallel import single_threaded_blas

_HIGHEST = 0.99
_LEAST_VARIANCE = 0.1  # of a cluster's total, as a share of what independent rows would give
_MAX_STEPS, _TOLERANCE = 200, 1e-14  # the squared length of a step, in standard errors


class Whitened(NamedTuple):
    """Each row of `x` less a row of `others`, both scaled. Only a block is made at a time."""

    x: DesignMatrix
    scales: Array
    others: DesignMatrix
    places: Array
    shares: Array

    def block(self, rows: slice) -> DesignMatrix:
        own = self.x[rows].scaled(self.scales[rows])
        other = self.others[self.places[rows]].scaled(self.shares[rows])
        coded = None if own.coded is None else own.coded - other.coded
        return DesignMatrix(own.numbers - other.numbers, coded, own.is_coded)

    def whole(self, factors: Array) -> DesignMatrix:
        """With each row times its factor."""
        x = self.x
        scaled = self._replace(scales=self.scales * factors, shares=self.shares * factors)
        numbers, coded = np.empty((len(x), len(x.dense_columns)), order="F"), []
        for first in range(0, len(x), BLOCK_ROWS):
            block = scaled.block(rows := slice(first, first + BLOCK_ROWS))
            numbers[rows] = block.numbers
            coded.append(block.coded)
        return DesignMatrix(numbers, sparse.vstack(coded) if x.coded_width else None, x.is_coded)


class WorkingCorrelation(ABC):
    """Which rows are correlated, and how."""

    gap: float = 0  # between two visits that have the correlation, where that matters

    @abstractmethod
    def estimate(self, residuals: Array, weights: Array) -> float:
        """By least squares on the products of all pairs, as in geepack, from residuals of SD 1.

        A pair counts as the product of its rows' weights.
        """

    @abstractmethod
    def whitened(self, x: DesignMatrix, roots: Array, correlation: float) -> Whitened:
        """The rows, each first multiplied by its root."""

    @abstractmethod
    def most_precision(self, correlation: float) -> Array | float:
        """The diagonal of a matrix that is no less than the correlation matrix's inverse."""

    @abstractmethod
    def solve(self, values: Array, correlation: float) -> Array:
        """The inverse of the correlation matrix times a vector."""


class Exchangeable(WorkingCorrelation):
    def __init__(self, clusters: Array) -> None:
        self.clusters, self.sizes = clusters, np.bincount(clusters)

    def estimate(self, residuals: Array, weights: Array) -> float:
        def over_pairs(values: Array) -> float:
            return float(np.square(np.bincount(self.clusters, values)).sum() - values @ values)

        if not (pairs := over_pairs(weights)):
            return 0.0
        lowest = (_LEAST_VARIANCE - 1) / (self.sizes.max() - 1)
        return float(np.clip(over_pairs(residuals * weights) / pairs, lowest, _HIGHEST))

    def whitened(self, x: DesignMatrix, roots: Array, correlation: float) -> Whitened:
        scale, totals = 1 / np.sqrt(1 - correlation), group_totals(x, self.clusters, roots)
        shares = (scale - 1 / np.sqrt(1 + (self.sizes - 1) * correlation)) / self.sizes
        return Whitened(x, scale * roots, totals, self.clusters, shares[self.clusters])

    def most_precision(self, correlation: float) -> float:
        return 1 / min(1 - correlation, 1 + (self.sizes.max() - 1) * correlation)

    def solve(self, values: Array, correlation: float) -> Array:
        shares = correlation / (1 + (self.sizes - 1) * correlation)
        totals = np.bincount(self.clusters, values)
        return (values - (shares * totals)[self.clusters]) / (1 - correlation)


class Autoregressive(WorkingCorrelation):
    """The correlation falls as a power of the time between two rows, however uneven that is."""

    def __init__(self, clusters: Array, times: Array) -> None:
        self.order = np.lexsort((times, clusters))
        self.linked = np.diff(clusters[self.order]) == 0  # with the next row
        self.previous = np.empty_like(self.order)
        self.previous[self.order] = np.roll(self.order, 1)
        gaps = np.diff(times[self.order])[self.linked]
        self.codes = np.full(len(self.linked), -1)  # the place of each row's gap among these
        self.distinct, self.codes[self.linked] = np.unique(gaps, return_inverse=True)
        # The shortest gap that is common: one visit, or the usual time between visits.
        self.gap = float(np.quantile(gaps, 0.1, method="lower")) if len(gaps) else 1.0

    def estimate(self, residuals: Array, weights: Array) -> float:
        from scipy import optimize

        residuals, weights = (residuals * weights)[self.order], weights[self.order]
        bands = np.ones((2, len(weights)), order="F")

        def over_pairs(values: Array, decay: Array) -> float:
            """The sum of the pairs' products times their correlations, by one recursion."""
            np.negative(decay, out=bands[1, :-1])
            running = lapack.dtbtrs(bands, values, uplo="L", diag="U")[0]
            return values @ (running - values)

        def loss(correlation: float) -> float:
            decay = self._decay(correlation)
            return over_pairs(weights, decay**2) - 2 * over_pairs(residuals, decay)

        if not self.linked.any():
            return 0.0
        bounds = -_HIGHEST if self._is_regular else 0, _HIGHEST
        return float(optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-9}).x)

    def whitened(self, x: DesignMatrix, roots: Array, correlation: float) -> Whitened:
        scales, shares = self._innovations(correlation)
        return Whitened(x, scales * roots, x, self.previous, shares * roots[self.previous])

    def most_precision(self, correlation: float) -> Array:
        """The sums of the inverse's absolute values, by Gershgorin's theorem."""
        return self._squared(np.ones(len(self.order)), *np.abs(self._innovations(correlation)))

    def solve(self, values: Array, correlation: float) -> Array:
        scales, shares = self._innovations(correlation)
        return self._squared(values, scales, -shares)

    def _squared(self, values: Array, own: Array, before: Array) -> Array:
        """L'L times the values, where a row of L has an entry of its `own` and one `before`."""
        once = own * values + before * values[self.previous]
        return own * once + np.bincount(self.previous, before * once)

    @functools.cached_property
    def _is_regular(self) -> bool:
        """Only then can a negative correlation be raised to each gap's power."""
        steps = self.distinct / self.gap
        return np.allclose(steps, steps.round(), 1e-9, 0)

    def _decay(self, correlation: float) -> Array:
        """Each row's correlation with the next, in order."""
        steps = self.distinct / self.gap
        powers = correlation ** (steps.round() if self._is_regular else steps)
        return np.append(powers, 0)[self.codes]

    def _innovations(self, correlation: float) -> tuple[Array, Array]:
        """What multiplies each row, and the one before it, to leave what that did not foretell."""
        decay = np.zeros(len(self.order))
        decay[self.order[1:]] = self._decay(correlation)
        scales = 1 / np.sqrt(1 - decay**2)
        return scales, decay * scales


@dataclass(frozen=True, eq=False)
class EstimatingEquations(GLM):
    """`sums` is the likelihood under independence, from whose maximum `solved` goes on."""

    structure: WorkingCorrelation = field(kw_only=True)
    correlation: float = 0
    separated: Array | bool = False  # rows that an infinite estimate fits exactly

    def at(self, maximum: Maximum) -> Self:
        separated: Any = False
        if maximum.unbounded.any():
            growth, whole = (
                quadratic_form(self.x, v) for v in (maximum.growth, maximum.inverse_information)
            )
            # Rounding apart, only a row that is on its way to infinity has a variance that grows.
            separated = (growth > 0.02 * whole) & (whole > 1e3)
        return replace(self, correlation=maximum.correlation or 0.0, separated=separated)

    @single_threaded_blas()
    def solved(self, start: Maximum) -> Maximum:
        """Fisher scoring, in turn with the correlation. Its information is kept while it serves."""
        own: Any = self.at(start)
        beta, free, basis, last, ceiling = start.beta, ~start.aliased, None, np.inf, 0.0
        if start.is_ill_conditioned:
            own, basis, beta, _, _ = well_conditioned(own, beta, own.sums(beta))
        inverse, is_settled, weights = None, False, own._weights * ~np.asarray(own.separated)
        for _ in range(_MAX_STEPS):
            roots, residuals = own._pearson(beta)
            with np.errstate(all="ignore"):
                variance = weights @ residuals**2 / weights.sum()
            ceiling = ceiling or 1e3 * variance
            if not variance <= ceiling:  # the steps have run away
                break
            if variance and not is_settled:
                estimate = own.structure.estimate(residuals / np.sqrt(variance), weights)
                is_settled = abs(estimate - own.correlation) < 1e-7
                own = replace(own, correlation=estimate)
            inverse = inverse or own._inverse(beta, roots, free)
            gradient = own._slopes(roots, residuals) @ own.x
            step = inverse @ gradient
            if (length := step @ gradient) <= _TOLERANCE * variance:
                beta = beta + step
                covariance = own._inverse(beta, own._pearson(beta)[0], free).matrix
                if basis is not None:
                    beta, covariance = basis @ beta, basis @ covariance @ basis.T
                found = replace(
                    start, beta=beta, correlation=own.correlation, gap=self.structure.gap
                )
                return found.with_covariance(covariance)
            beta = beta + (step if length < last else step / 2)
            inverse, last = inverse if length < last / 10 else None, length
        raise NoConvergence

    def scores(self, beta: Array) -> Array:
        return self.matrix.scaled(self._slopes(*self._pearson(beta))).dense()

    def robust_covariance(self, beta: Array, bread: Array, sampling: Sampling) -> Array:
        return sampling.spread(self.x, bread, self._slopes(*self._pearson(beta)))

    def leverage(self, beta: Array, inverse: Array) -> Any:
        """No row has one of its own."""
        return None

    def linearised(self, beta: Array) -> tuple[DesignMatrix, Array]:
        """The whitened rows, each over the whitened constant so that they still span one."""
        roots, ones = self._pearson(beta)[0], DesignMatrix(np.ones((len(self.y), 1)))
        constant = self._whitened(ones, roots).block(slice(None)).column(0)
        constant = np.where(np.abs(constant) < 1e-9, 1e-9, constant)
        return self._whitened(self.matrix, roots).whole(1 / constant), self._weights * constant**2

    def most_leverage(self, beta: Array, inverse: Array) -> Array:
        """For each row, a value whose sum over a cluster is no less than the cluster's leverage."""
        return super().leverage(beta, inverse) * self.structure.most_precision(self.correlation)

    def steadied(self, leverage: Leverage, maximum: Maximum, clusters: Array) -> Leverage:
        """With Satterthwaite's df, as far as an estimate compares rows within clusters.

        The fit absorbs much of a dominant cluster's residual, so the sandwich is steadier than the
        effective number of clusters says. Between clusters that margin is needed, since a
        correlation too small to detect would make the largest more dominant still.
        """
        (x, weights), gains = self.linearised(maximum.beta), np.ones(len(maximum.beta))
        variances, seen, noise = np.diagonal(leverage.forms, axis1=1, axis2=2)
        for j in np.flatnonzero(leverage.corrects & ~leverage.withholds & maximum.estimable):
            along = linear_predictor(x, leverage.forms[0, j])
            sizes, totals, parts = (np.bincount(clusters, weights * along**k) for k in range(3))
            between = (totals**2 / sizes.clip(1e-300)).sum() / parts.sum()
            squares, cubes = (((parts / parts.sum()) ** k).sum() for k in (2, 3))
            hidden = 1 - seen[j] / variances[j]  # at worst, all of it in one direction
            df = (1 - hidden) ** 2 / (squares - 2 * hidden * cubes / squares + hidden**2)
            gains[j] += (1 - between) * max(df * noise[j] / variances[j] - 1, 0)
        forms = leverage.forms.copy()
        forms[2] /= np.sqrt(np.outer(gains, gains))
        return replace(leverage, forms=forms)

    @property
    def _weights(self) -> Array:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def _pearson(self, beta: Array) -> tuple[Array, Array]:
        """Each row's SD under the model, and its residual in those. Both are 0 if separated."""
        x, (roots, residuals) = self.matrix, np.empty((2, len(self.y)))

        def block(rows: slice) -> tuple[()]:
            eta = x[rows] @ beta + (0 if self.offset is None else self.offset[rows])
            with np.errstate(all="ignore"):  # steps that run away are caught
                _, mean, variance = self.family.moments(eta, self.y[rows])
                roots[rows] = np.sqrt(variance.clip(1e-300))
                residuals[rows] = (self.y[rows] - mean) / roots[rows]
            return ()

        sum_rows(block, x)
        roots[self.separated] = residuals[self.separated] = 0
        return roots, residuals

    def _slopes(self, roots: Array, residuals: Array) -> Array:
        """What each row's predictors are multiplied by in the equations."""
        return self._weights * roots * self.structure.solve(residuals, self.correlation)

    def _whitened(self, x: DesignMatrix, roots: Array) -> Whitened:
        return self.structure.whitened(x, roots, self.correlation)

    def _inverse(self, beta: Array, roots: Array, free: Array) -> Inverse:
        x, weights = self._whitened(self.matrix, roots), self._weights
        information = sum_rows(lambda rows: (gram(x.block(rows), weights[rows]),), self.x)[0]
        if np.any(self.separated):
            information += gram(self.x, self.row_information(beta) * self.separated)
        try:
            return Inverse(information, free, information.diagonal())
        except np.linalg.LinAlgError:
            raise NoConvergence from None
