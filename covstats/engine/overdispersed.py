"""The negative binomial likelihood: a count with mean m has variance m + dispersion * m^2."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy import linalg, special

from covstats.engine.blocks import Array, gram, linear_predictor, sum_blocks, sum_rows
from covstats.engine.conditioning import Inverse, independent
from covstats.engine.glm_likelihood import GAUSSIAN, GLM, POISSON
from covstats.engine.matrix import DesignMatrix, Matrix
from covstats.engine.maximum import Maximum
from covstats.engine.newton import AncillaryLikelihood, Sums, well_conditioned

_NEGLIGIBLE = 1e-30


def in_predictor(eta: Array, y: Array, dispersion: float) -> tuple[Array, Array, Array]:
    """Each row's log-likelihood, its slope in `eta`, and minus its second derivative.

    The log-likelihood is measured from a perfect fit. `perfect_fit` measures that from Poisson's.
    """
    mean = np.exp(eta)
    gap, own, spread = mean - y, 1 + dispersion * y, 1 + dispersion * mean
    loss = own * np.log1p(dispersion * gap / own) / dispersion if dispersion else gap
    return y * (eta - np.log(np.maximum(y, 1))) - loss, -gap / spread, mean * own / spread**2


def perfect_fit(y: Array, dispersion: float) -> Array:
    """The log-likelihood of each count at its own mean less Poisson's, and its two derivatives."""
    shrink = 1 / (1 + dispersion * y)
    error, slope, bend = _stirling_error(dispersion * shrink)
    share = y * shrink
    value = error - np.log1p(dispersion * y) / 2
    first = slope * shrink**2 - share / 2
    second = (bend * shrink**2 - 2 * slope * share) * shrink**2 + share**2 / 2
    return np.array([value, first, second]) - _stirling_error(np.array([dispersion]))


def in_dispersion(mean: Array, y: Array, dispersion: float) -> tuple[Array, Array]:
    """Two derivatives of the log-likelihood of `in_predictor`, in the dispersion."""
    shrink = 1 / (1 + dispersion * y)
    gap = (mean - y) * shrink
    u = dispersion * gap
    with np.errstate(all="ignore"):  # the derivatives of log(1 + u) / u
        inverse = 1 / (1 + u)
        slope = (inverse - np.log1p(u) / u) / u
        bend = -(inverse**2 + 2 * slope) / u
    if (small := np.abs(u) < 1e-3).any():  # where those cancel
        u = u[small]
        slope[small] = -1 / 2 + u * (2 / 3 + u * (-3 / 4 + u * 4 / 5))
        bend[small] = 2 / 3 + u * (-3 / 2 + u * 12 / 5)
    square = gap**2
    return -square * slope, square * shrink * (2 * y * slope - gap * bend)


@dataclass(frozen=True, eq=False)
class Overdispersed(AncillaryLikelihood):
    """Its parameters are the coefficients, then the dispersion.

    `sums` is the profile over the dispersion, which is how that can stop at 0 in every refit.
    The dispersion that it is given only starts the search, and the next step brings it up to date.
    """

    x: Matrix
    y: Array
    weights: Array
    offset: Array

    profiled = 1

    def sums(self, beta: Array, curvature: bool = True) -> Sums:
        eta = self._predictor(beta)
        mean = np.exp(eta)
        dispersion, precision = self._best_dispersion(mean, beta[-1])

        def block(rows: slice) -> tuple[Any, ...]:
            x, weights = self.x[rows], self.weights[rows]
            with np.errstate(all="ignore"):  # the solver rejects a step that overflows
                loglik, slope, bend = in_predictor(eta[rows], self.y[rows], dispersion)
                slope *= weights
                crossed = slope * mean[rows] / (1 + dispersion * mean[rows])
                information = gram(x, weights * bend) if curvature else np.empty((0, 0))
                return weights @ loglik, slope @ x, crossed @ x, information

        loglik, gradient, crossed, information = sum_rows(block, self.x)
        counts, mass = self._distinct
        loglik += perfect_fit(counts, dispersion)[0] @ mass
        gradient = np.append(gradient, _NEGLIGIBLE * (dispersion - beta[-1]))
        if curvature:
            if dispersion and precision > 0:
                information = _net_of(information, crossed / np.sqrt(precision))
            information = np.pad(information, (0, 1))
            information[-1, -1] = _NEGLIGIBLE
        return Sums(float(loglik), gradient, information, np.diag(information))

    def completed(self, found: Maximum) -> Maximum:
        """With the dispersion, and errors from Fisher's information as in `glm.nb`."""
        mean, free = np.exp(self._predictor(found.beta)), ~found.aliased[:-1]
        dispersion = self._best_dispersion(mean, found.beta[-1])[0]
        beta = np.append(found.beta[:-1], dispersion)
        # At 0 the likelihood has no peak to measure.
        own = -self._derivatives(mean, dispersion)[1] if dispersion else self.weights @ mean**2 / 2
        linear: Any = GLM(self.x, self.y, GAUSSIAN, self.row_information(beta))
        basis, sums = None, linear.sums(beta[:-1])
        if found.is_ill_conditioned:
            _, basis, _, _, sums = well_conditioned(linear, beta[:-1], sums)
        inverse = Inverse(sums.information, free, sums.magnitude).matrix
        covariance = linalg.block_diag(
            inverse if basis is None else basis @ inverse @ basis.T, 1 / own
        )
        growth = np.pad(found.growth[:-1, :-1], (0, 1))
        return replace(found, beta=beta, growth=growth).with_covariance(covariance)

    def residuals(self, beta: Array) -> Array:
        return self.weights * (self.y - np.exp(self._predictor(beta)))

    def row_information(self, beta: Array) -> Array:
        mean = np.exp(self._predictor(beta))
        return self.weights * mean / (1 + beta[-1] * mean)

    def leverage(self, beta: Array, inverse: Array) -> Array:
        return self.row_information(beta) * self.matrix.quadratic_form(inverse[:-1, :-1]).clip(0)

    def eventless(self) -> Array:
        return self.matrix.levels_without(self.y)

    def null_start(self) -> Array:
        return np.append(GLM(self.x, self.y, POISSON, self.weights, self.offset).null_start(), 1)

    def _predictor(self, beta: Array) -> Array:
        return linear_predictor(self.x, beta[:-1], self.offset)

    def _scores(self, beta: Array) -> DesignMatrix:
        mean, (counts, _) = np.exp(self._predictor(beta)), self._distinct
        own = in_dispersion(mean, self.y, beta[-1])[0]
        own += perfect_fit(counts, beta[-1])[1, np.searchsorted(counts, self.y)]
        own -= np.average(own, weights=self.weights)  # at 0, these do not add up to nothing
        slopes = self.weights * (self.y - mean) / (1 + beta[-1] * mean)
        return self.matrix.scaled(slopes).with_columns((self.weights * own)[:, None])

    @functools.cached_property
    def _distinct(self) -> tuple[Array, Array]:
        """The counts that occur, and the weight of each."""
        counts = np.unique(self.y)
        return counts, np.bincount(np.searchsorted(counts, self.y), self.weights)

    def _derivatives(self, mean: Array, dispersion: float) -> Array:
        def block(rows: slice) -> tuple[Any, ...]:
            with np.errstate(all="ignore"):
                parts = in_dispersion(mean[rows], self.y[rows], dispersion)
                return tuple(self.weights[rows] @ part for part in parts)

        counts, mass = self._distinct
        return perfect_fit(counts, dispersion)[1:] @ mass + sum_blocks(block, len(mean), 16_384)

    def _best_dispersion(self, mean: Array, start: float) -> tuple[float, float]:
        """Newton's method within a bracket, which may close on 0. It also gives the curvature."""
        low, high, at = -1.0, np.inf, max(start, 0)
        for _ in range(100):
            slope, bend = self._derivatives(mean, at)
            if not np.isfinite(slope + bend) or (at == 0 and slope <= 0):
                break
            low, high = (at, high) if slope > 0 else (low, at)
            trial = at - slope / bend if bend < 0 else np.nan
            if slope**2 < -1e-8 * bend:  # the step leaves about the square of this
                return max(trial, 0), -bend
            # A likelihood may have a lower peak at 0, so that is approached by degrees.
            if max(low, 0) < trial < high:
                at = trial
            elif low < 0 and -slope * at < 0.5:
                at = 0.0
            else:
                at = max(3 * at, 1e-3) if high == np.inf else (2 * max(low, 0) + high) / 3
        return at, -bend


def _net_of(information: Array, shared: Array) -> Array:
    """Less the part that is lost to another parameter, unless the likelihood has no peak here."""
    if not np.isfinite(information).all():
        return information
    net, size = information - np.outer(shared, shared), information.diagonal()
    return net if (independent(net, size) >= independent(information, size)).all() else information


_SERIES = Polynomial([0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680, 0, 1 / 1188])
_STIRLING = np.array([np.pad(_SERIES.deriv(k).coef, (0, k)) for k in range(3)])


def _stirling_error(v: Array) -> Array:
    """Log gamma of 1 / v less Stirling's formula, and two derivatives in v. It is smooth at 0."""
    found = _STIRLING @ np.vander(v, _STIRLING.shape[1], increasing=True).T
    if (large := v > 0.05).any():
        z = 1 / v[large]
        value = special.gammaln(z) - (z - 0.5) * np.log(z) + z - np.log(2 * np.pi) / 2
        slope = special.digamma(z) - np.log(z) + 0.5 / z
        bend = special.zeta(2, z) - 1 / z - 0.5 / z**2
        found[:, large] = value, -slope * z**2, z**3 * (2 * slope + z * bend)
    return found
