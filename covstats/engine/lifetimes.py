"""The likelihood of any distribution of survival times, which may be known only to an interval."""

from __future__ import annotations

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.matrix import DesignMatrix, Matrix
from covstats.engine.newton import AncillaryLikelihood, Sums

AtTimes = Callable[[Array, Array], Array]  # of the linear predictor and the own parameters

# Central differences of the fourth order, whose long steps keep rounding errors small.
_OFFSETS = (-2, -1, 1, 2)
_SLOPE, _BEND = np.array([1, -8, 8, -1]) / 12, np.array([-1, 16, 16, -1]) / 12


class Lifetime(ABC):
    """A distribution of survival times, given a linear predictor and its `own` parameters."""

    @abstractmethod
    def cumulative_hazard(self, times: Array) -> AtTimes: ...

    @abstractmethod
    def log_hazard(self, times: Array) -> AtTimes: ...

    @abstractmethod
    def exponential(self, mean: float) -> Array:
        """The intercept and own parameters that are nearest to a constant hazard of 1 / `mean`."""

    @abstractmethod
    def steps(self, own: Array) -> Array:
        """For the predictor and each parameter, a change that moves the hazard by 1% or less."""


@dataclass(frozen=True, eq=False)
class Lifetimes(AncillaryLikelihood):
    """The parameters are the coefficients, the intercept first, and then the distribution's own."""

    x: Matrix
    entry: Array
    earliest: Array  # the event came after this, or just then if it is also the `latest`
    latest: Array  # infinite where none was seen
    weights: Array
    offset: Array
    distribution: Lifetime

    def sums(self, beta: Array, curvature: bool = True) -> Sums:
        loglik, slopes, bends = self._terms(beta, curvature)
        slopes = slopes * self.weights
        gradient = np.append(slopes[0] @ self.matrix, slopes[1:].sum(axis=1))
        information = np.empty((0, 0))
        if curvature:
            information = self._information(bends * self.weights)
            if not _is_positive(information):  # far from the maximum, the scores' spread serves
                information = self._scores(beta).gram(1 / self.weights)
        return Sums(float(self.weights @ loglik), gradient, information, np.diag(information))

    def residuals(self, beta: Array) -> Array:
        return self.weights * self._terms(beta, False)[1][0]

    def row_information(self, beta: Array) -> Array:
        return self.weights * self._terms(beta, True)[2][0, 0].clip(0)

    def null_start(self) -> Array:
        seen = np.isfinite(self.latest)
        ends = np.where(seen, (self.earliest + self.latest) / 2, self.earliest)
        mean = self.weights @ (ends - self.entry) / (self.weights @ seen or 1)
        intercept, *own = self.distribution.exponential(mean)
        return np.r_[intercept - self.offset.mean(), np.zeros(self.shape[1] - 1), own]

    def _scores(self, beta: Array) -> DesignMatrix:
        slopes = self._terms(beta, False)[1] * self.weights
        return self.matrix.scaled(slopes[0]).with_columns(slopes[1:].T)

    def _information(self, bends: Array) -> Array:
        x = self.matrix
        across = np.array([row @ x for row in bends[0, 1:]])
        # Each distribution is log-concave in its predictor, so only rounding is clipped.
        corner = x.gram(bends[0, 0].clip(0))
        return np.block([[corner, across.T], [across, bends[1:, 1:].sum(axis=2)]])

    def _terms(self, beta: Array, curvature: bool) -> tuple[Array, Array, Array]:
        """By row: the log-likelihood, its slopes, and minus its second derivatives.

        They are in the linear predictor, and then in each of the distribution's own parameters.
        """
        eta, own = self.matrix @ beta[: self.shape[1]] + self.offset, beta[self.shape[1] :]
        steps = self.distribution.steps(own)
        moves = np.diag(steps)

        def along(move: Array) -> Array:
            moved = (self._loglik(eta + k * move[0], own + k * move[1:]) for k in _OFFSETS)
            return np.array(list(moved)) - loglik

        with np.errstate(all="ignore"):  # the solver rejects a step that overflows
            loglik = self._loglik(eta, own)
            changes = np.array([along(move) for move in moves])
            slopes, plain = _SLOPE @ changes / steps[:, None], _BEND @ changes
            if not curvature:
                return loglik, slopes, np.empty(0)
            bends = np.eye(len(steps))[..., None] * plain
            for i, j in itertools.combinations(range(len(steps)), 2):
                both = _BEND @ along(moves[i] + moves[j])
                bends[i, j] = bends[j, i] = (both - plain[i] - plain[j]) / 2
        return loglik, slopes, -bends / np.outer(steps, steps)[..., None]

    @functools.cached_property
    def _loglik(self) -> AtTimes:
        """Each row's, with all that depends only on its times worked out once."""
        late, lasted, exact = self.entry > 0, self.earliest > 0, self.earliest == self.latest
        between, hazard_by = np.isfinite(self.latest) & ~exact, self.distribution.cumulative_hazard
        by_entry, by_earliest = hazard_by(self.entry[late]), hazard_by(self.earliest[lasted])
        by_latest = hazard_by(self.latest[between])
        log_hazard = self.distribution.log_hazard(self.latest[exact])

        def loglik(eta: Array, own: Array) -> Array:
            found = np.zeros(len(eta))
            found[lasted] = -by_earliest(eta[lasted], own)
            found[between] += np.log(-np.expm1(-found[between] - by_latest(eta[between], own)))
            found[exact] += log_hazard(eta[exact], own)
            found[late] += by_entry(eta[late], own)
            return found

        return loglik


def _is_positive(information: Array) -> bool:
    """Whether no direction curves upwards. An aliased column does not curve at all."""
    if not np.isfinite(information).all():
        return False
    scale = np.sqrt(abs(information.diagonal())).clip(1e-150)
    return bool(np.linalg.eigvalsh(information / scale / scale[:, None])[0] > -1e-9)
