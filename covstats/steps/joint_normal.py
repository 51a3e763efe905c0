"""Predicting a patient's missing predictors from their others, by means and covariances alone."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covstats.cohort.extremes import outermost
from covstats.engine.blocks import Array, share_out
from covstats.engine.coarsening import FEWEST

_RIDGE = 1e-6  # added to the correlations' diagonal, since columns may be copies or constant


@dataclass(frozen=True, eq=False)
class JointNormal:
    """The features are each number or its logarithm, and each level of a category but the first."""

    levels: Array  # by column; 0 for a number
    limits: Array  # the lowest and the highest that each number is taken to be
    logged: Array
    means: Array  # by feature
    covariance: Array

    @classmethod
    def learn(
        cls, completed: Sequence[Array], levels: Array, patients: Array | None
    ) -> JointNormal:
        """From several imputations of the same rows."""
        whole = ~np.isnan(completed[0]).any(axis=1)
        first, whose = completed[0][whole], None if patients is None else patients[whole]
        # Means of the most extreme patients, so that no one's value is kept or dominates.
        limits = np.column_stack([outermost(x, whose, FEWEST).mean(axis=1) for x in first.T])
        limits.sort(axis=0)  # in a constant column, rounding could cross them
        first = first.clip(*limits)
        logs = np.log(np.where(first > 0, first, 1))
        logged = (limits[0] > 0) & (_skewness(logs) < _skewness(first))
        scales = cls(levels, limits, logged, np.empty(0), np.empty(0))

        def moments(values: Array) -> tuple[Array, Array]:
            gaps = np.isnan(values).any(axis=1)
            x = scales._features(values[~gaps] if gaps.any() else values)
            x -= (mean := x.mean(axis=0))
            return mean, x.T @ x / len(x)

        own, within = map(np.array, zip(*share_out(moments, completed, len(first)), strict=True))
        between = own - (means := own.mean(axis=0))
        covariance = within.mean(axis=0) + between.T @ between / len(own)
        return replace(scales, means=means, covariance=covariance)

    def fill(self, values: Array) -> Array:
        """Each gap takes its mean given the rest of its own row, or its likeliest level."""
        values = values.copy()
        rows = np.flatnonzero(np.isnan(values).any(axis=1))
        features = self._expected(self._features(values[rows]))
        for j, count in enumerate(self.levels):
            own = features[:, self._columns == j]
            if count:
                guess = np.column_stack([1 - own.sum(axis=1), own]).argmax(axis=1)
            else:
                guess = np.exp(own[:, 0]) if self.logged[j] else own[:, 0]
                guess = guess.clip(*self.limits[:, j])
            values[rows, j] = np.where(np.isnan(values[rows, j]), guess, values[rows, j])
        return values

    @property
    def spread(self) -> Array:
        deviations = np.sqrt(np.diag(self.covariance))
        return np.where(deviations == 0, 1, deviations)

    @property
    def precision(self) -> Array:
        """Of the standardised features."""
        correlations = self.covariance / np.outer(self.spread, self.spread)
        return np.linalg.inv(correlations + _RIDGE * np.eye(len(correlations)))

    def _expected(self, features: Array) -> Array:
        spread, precision = self.spread, self.precision
        gaps, scores = np.isnan(features), np.nan_to_num((features - self.means) / spread)
        pull = scores @ precision
        _, pattern = np.unique(np.packbits(gaps, axis=1), axis=0, return_inverse=True)
        order = np.argsort(pattern := pattern.ravel())
        for rows in np.split(order, np.flatnonzero(np.diff(pattern[order])) + 1):
            own = np.flatnonzero(gaps[rows].any(axis=0))
            cells = np.ix_(rows, own)
            scores[cells] = -np.linalg.solve(precision[np.ix_(own, own)], pull[cells].T).T
        return self.means + scores * spread

    def _features(self, values: Array) -> Array:
        parts = []
        for j, count in enumerate(self.levels):
            x = values[:, j]
            if count:
                parts += [np.where(np.isnan(x), np.nan, x == level) for level in range(1, count)]
            else:
                x = x.clip(*self.limits[:, j])
                parts.append(np.log(x) if self.logged[j] else x)
        return np.reshape(parts, (len(parts), len(values))).T

    @functools.cached_property
    def _columns(self) -> Array:
        """The column of each feature."""
        return np.repeat(np.arange(len(self.levels)), np.where(self.levels, self.levels - 1, 1))


def _skewness(values: Array) -> Array:
    centred = values - values.mean(axis=0)
    third = (centred**2 * centred).mean(axis=0)  # NumPy's cubes are slow
    return np.abs(third) / np.maximum(centred.std(axis=0) ** 3, 1e-300)
