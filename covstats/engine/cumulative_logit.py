"""The proportional-odds likelihood: logit P(Y <= k) = threshold[k] - x'beta."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from covstats.engine.blocks import Array, gram, linear_predictor, sum_rows
from covstats.engine.matrix import DesignMatrix, Matrix
from covstats.engine.newton import AncillaryLikelihood, Sums


@dataclass(frozen=True, eq=False)
class ProportionalOdds(AncillaryLikelihood):
    """Its parameters are the coefficients, then the thresholds.

    A row's probability is F(above) * (1 - F(below)) * (1 - exp(below - above)): two logistic
    terms, and one for the gap between its thresholds. That form loses no digits in the tails.
    """

    x: Matrix
    y: Array  # codes from 0
    categories: int
    weights: Array
    offset: Array

    def sums(self, beta: Array, curvature: bool = True) -> Sums:
        def block(rows: slice) -> tuple[Any, ...]:
            x, weights = self.x[rows], self.weights[rows]
            upper, lower = self._thresholds_of(rows)
            with np.errstate(all="ignore"):  # the solver rejects thresholds that cross
                above, below = self._margins(beta, rows)
                loglik = special.log_expit(above) + special.log_expit(-below)
                loglik += np.log(-np.expm1(below - above))
                up, down, gap = _slopes(above, below)
                slopes = (weights * (up + gap)) @ upper - (weights * (down + gap)) @ lower
                gradient = np.append((weights * (down - up)) @ x, slopes)
                if not curvature:
                    return weights @ loglik, gradient, np.empty((0, 0))
                up, down = weights * up * (1 - up), weights * down * (1 - down)
                crossed = -(upper.T * up + lower.T * down) @ x
                own = np.diag(up @ upper + down @ lower)
                own += gram(upper - lower, weights * gap * (1 + gap))
                information = np.block([[gram(x, up + down), crossed.T], [crossed, own]])
                return weights @ loglik, gradient, information

        loglik, gradient, information = sum_rows(block, self.x)
        return Sums(float(loglik), gradient, information, np.diag(information))

    def residuals(self, beta: Array) -> Array:
        up, down, _ = _slopes(*self._margins(beta, slice(None)))
        return self.weights * (down - up)

    def _scores(self, beta: Array) -> DesignMatrix:
        up, down, gap = (self.weights * part for part in _slopes(*self._margins(beta, slice(None))))
        upper, lower = self._thresholds_of(slice(None))
        own = upper * (up + gap)[:, None] - lower * (down + gap)[:, None]
        return self.matrix.scaled(down - up).with_columns(own)

    def null_start(self) -> Array:
        running = np.cumsum(np.bincount(self.y, self.weights, self.categories) + 1e-3)
        thresholds = special.logit(running[:-1] / running[-1]) + self.offset.mean()
        return np.append(super().null_start(), thresholds)

    def _margins(self, beta: Array, rows: slice) -> tuple[Array, Array]:
        """The thresholds above and below each row's category, less its linear predictor."""
        width, y = self.shape[1], self.y[rows]
        eta = linear_predictor(self.x[rows], beta[:width], self.offset[rows])
        edges = np.concatenate([[-np.inf], beta[width:], [np.inf]])
        return edges[y + 1] - eta, edges[y] - eta

    def _thresholds_of(self, rows: slice) -> tuple[Array, Array]:
        """Indicators of the threshold above each row's category, and of the one below."""
        indicators = np.eye(self.categories)[self.y[rows]]
        return indicators[:, :-1], indicators[:, 1:]


def _slopes(above: Array, below: Array) -> tuple[Array, Array, Array]:
    """The size of the derivative of each of a row's three terms."""
    return special.expit(-above), special.expit(below), 1 / np.expm1(above - below)
