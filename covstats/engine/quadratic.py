"""The maximum of a quadratic, less `penalty * sum(lasso * |b| + ridge * b**2 / 2)`.

Coordinate descent finds it. Where columns are so nearly collinear that descent crawls, linear
systems finish the work: once the signs at the maximum are known, it solves one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from covstats.engine.blocks import Array
from covstats.engine.coordinate_descent import descend

MAX_ACTIVE = 3_000  # columns in a linear system
_JITTER = 1e-10  # keeps collinear columns solvable. It shortens a step, but moves no fixed point.


class Points(NamedTuple):
    """Sets of coefficients, one a row, and what the likelihood is like at each."""

    betas: Array
    gradients: Array
    variances: Array  # each patient's, times the weight; no columns unless the curvature is by rows

    def take(self, which: Array | slice) -> Points:
        return Points(self.betas[which], self.gradients[which], self.variances[which])

    def put(self, which: Array, others: Points) -> None:
        for own, other in zip(self, others, strict=True):
            own[which] = other


@dataclass(frozen=True, eq=False)
class Curvature:
    """The information among some columns, each in its `units`.

    With about as many columns as rows it is cheaper never to form it. The `matrix` then holds the
    columns themselves, and each point's variances complete it.
    """

    matrix: Array
    units: Array
    columns: Array | slice
    ease: float  # about the least share of what is left to gain that a sweep will gain

    @staticmethod
    def of(
        information: Array, columns: Array | slice = slice(None), used: Array | slice = slice(None)
    ) -> Curvature:
        """The ease is the least share of a `used` column that those before it do not explain."""
        among = information[used][:, used]
        root, failed = lapack.dpotrf(among.T, lower=True, clean=False)
        ease = 0 if failed else np.nanmin(root.diagonal() ** 2 / among.diagonal(), initial=1)
        return Curvature(information, np.ones(len(information)), columns, max(ease, 1e-6))

    @staticmethod
    def by_rows(x: Array, scales: Array) -> Curvature:
        """Single precision halves what a sweep reads. The ease is unknown, so the search is the
        more wary the less that costs."""
        matrix = np.divide(x.T, scales[:, None], out=np.empty(x.T.shape, np.float32))
        return Curvature(matrix, scales, slice(None), min(0.1, max((x.size / 1e7) ** 2, 1e-6)))

    def maxima(
        self,
        at: Points,
        starts: Array,
        penalties: Array,
        lasso: Array,
        ridge: Array,
        precision: float,
        tolerance: float,
    ) -> tuple[Array, Array]:
        """The maximum of the quadratic about each point, and the step's size: d'Hd, or NaN.

        The search ends when what is left is `precision` of its gain, or well below `tolerance`.
        """
        own = self.columns
        anchors, gradients = (np.ascontiguousarray(part[:, own]) for part in at[:2])
        found, lasso, ridge = starts[:, own].copy(), lasso[own], ridge[own]
        quadratics = self.matrix, self.units, at.variances, anchors, gradients
        enough = self.ease * precision, self.ease * tolerance / (10 if at.variances.size else 1000)
        sizes, crawled = descend(*quadratics, found, penalties, lasso, ridge, *enough)
        for k in crawled.nonzero()[0]:
            among = np.flatnonzero((found[k] != 0) | (anchors[k] != 0) | (not at.variances.size))
            if len(among) <= MAX_ACTIVE:
                information = self._among(among, at.variances[k])
                anchor, beta = anchors[k, among], found[k, among]
                slope = gradients[k, among] - information @ (beta - anchor)
                bounds = penalties[k] * lasso[among], penalties[k] * ridge[among]
                found[k, among] = beta = _by_signs(information, slope, beta, *bounds)
                sizes[k] = (beta - anchor) @ information @ (beta - anchor)
        if isinstance(own, slice):
            return found, sizes
        goals = np.zeros(starts.shape)
        goals[:, own] = found
        return goals, sizes

    def _among(self, columns: Array, variances: Array) -> Array:
        units = self.units[columns, None]
        if not len(variances):
            return self.matrix.take(columns, 0).take(columns, 1) * units * units.T
        root = self.matrix[columns] * units * np.sqrt(variances, dtype=float)
        return root @ root.T


def _by_signs(
    information: Array, gradient: Array, beta: Array, bound: Array, ridge: Array
) -> Array:
    """Go towards the solution for the present signs, drop a coefficient that reaches zero on the
    way, and on arrival admit those that the penalty cannot hold. Every move is uphill."""
    jitter = np.where(information.diagonal() > 0, _JITTER * information.diagonal(), 1)
    target, extra = gradient + information @ beta + jitter * beta, jitter + ridge
    free = bound == 0
    signs = np.sign(np.where(beta == 0, gradient * (np.abs(gradient) > bound), beta))
    for _ in range(10 * len(beta) + 10):
        active = free | (signs != 0)
        goal = _solve(information, extra, target - bound * signs, active)
        crossing = (goal * signs * bound < 0).nonzero()[0]
        if len(crossing):
            reach = beta[crossing] / (beta[crossing] - goal[crossing])
            beta = beta + (nearest := reach.min()) * (goal - beta)
            stopped = crossing[reach <= nearest]
            beta[stopped] = signs[stopped] = 0
            continue
        beta, pull = goal, target - information @ goal
        entering = (~active & (np.abs(pull) > bound * (1 + 1e-9))).nonzero()[0]
        if not len(entering):
            return beta
        signs[entering] = np.sign(pull[entering])
    return np.full(len(beta), np.nan)


def _solve(matrix: Array, extra: Array, right: Array, active: Array) -> Array:
    """The solution among the active coefficients, with `extra` added to the diagonal."""
    solution, among = np.zeros(len(right)), active.nonzero()[0]
    if len(among):
        matrix = matrix.take(among, 0).take(among, 1)
        matrix.ravel()[:: len(among) + 1] += extra[among]
        _, found, failed = lapack.dposv(matrix.T, right[among], lower=True, overwrite_a=True)
        solution[among] = np.nan if failed else found
    return solution
