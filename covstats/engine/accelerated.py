"""Accelerated failure times: log time is a linear predictor plus a scale times an error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from covstats.engine.blocks import Array, gram, sum_rows
from covstats.engine.matrix import DesignMatrix, Matrix
from covstats.engine.newton import AncillaryLikelihood, Sums

Terms = tuple[Array, Array, Array]


@dataclass(frozen=True)
class Error:
    """The distribution of the standardised error z."""

    risk: Callable[[Array], Array]
    # From z and the event: each row's log-likelihood, and minus its first two derivatives.
    terms: Callable[[Array, Array], Terms]


def _extreme_value(z: Array, event: Array) -> Terms:
    hazard = np.exp(z)
    return event * z - hazard, hazard - event, hazard


def _extreme_value_risk(z: Array) -> Array:
    return -np.expm1(-np.exp(np.minimum(z, 300)))


def _normal(z: Array, event: Array) -> Terms:
    density, survival = -(z**2 + np.log(2 * np.pi)) / 2, special.log_ndtr(-z)
    hazard = np.exp(density - survival)
    pairs = (density, survival), (z, hazard), (1, (hazard * (hazard - z)).clip(0))
    loglik, slope, bend = (np.where(event, died, censored) for died, censored in pairs)
    return loglik, slope, bend


ERRORS = {
    "weibull": Error(_extreme_value_risk, _extreme_value),
    "lognormal": Error(special.ndtr, _normal),
}


@dataclass(frozen=True, eq=False)
class Accelerated(AncillaryLikelihood):
    """The parameters are the coefficients, the intercept first, and then the log of the scale."""

    x: Matrix
    log_time: Array
    event: Array
    weights: Array
    offset: Array
    error: Error

    def sums(self, beta: Array, curvature: bool = True) -> Sums:
        def block(rows: slice) -> tuple[Any, ...]:
            x, event, weights = self.x[rows], self.event[rows], self.weights[rows]
            with np.errstate(all="ignore"):  # the solver rejects a step that overflows
                z, (loglik, slope, bend) = self._terms(x, beta, rows)
                loglik = weights @ (loglik - event * (beta[-1] + self.log_time[rows]))
                # As a coefficient rises z falls by x / scale, and as the log scale does, by z.
                precision, slope, bend = np.exp(-beta[-1]), weights * slope, weights * bend
                gradient = np.append(precision * (slope @ x), slope @ z)
                if not curvature:
                    return loglik, gradient, np.empty((0, 0))
                information = np.empty((len(beta), len(beta)))
                information[:-1, :-1] = precision**2 * gram(x, bend)
                last = np.append(precision * ((bend * z) @ x), bend @ z**2)
                information[-1] = information[:, -1] = last
                return loglik, gradient, information

        loglik, gradient, information = sum_rows(block, self.x)
        events = self.weights @ self.event
        gradient[-1] -= events
        # Leaving out terms that vanish at the maximum keeps the information positive elsewhere.
        information[-1:, -1:] += events
        return Sums(float(loglik), gradient, information, np.diag(information))

    def residuals(self, beta: Array) -> Array:
        _, (_, slope, _) = self._terms(self.x, beta, slice(None))
        return self.weights * slope * np.exp(-beta[-1])

    def null_start(self) -> Array:
        net = self.log_time - self.offset
        return np.r_[net.mean(), np.zeros(self.shape[1] - 1), np.log(np.ptp(net) / 4 or 1)]

    def _scores(self, beta: Array) -> DesignMatrix:
        z, (_, slope, _) = self._terms(self.x, beta, slice(None))
        of_scale = self.weights * (slope * z - self.event)
        return self.matrix.scaled(self.residuals(beta)).with_columns(of_scale[:, None])

    def _terms(self, x: Matrix, beta: Array, rows: slice) -> tuple[Array, Terms]:
        """The standardised errors z of these rows of the design, and the error's terms at z."""
        z = (self.log_time[rows] - self.offset[rows] - x @ beta[:-1]) * np.exp(-beta[-1])
        return z, self.error.terms(z, self.event[rows])
