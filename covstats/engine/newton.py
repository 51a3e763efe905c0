"""The one solver: Newton's method over a likelihood's sums, for every regression."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from covstats.engine.blocks import Array
from covstats.engine.matrix import DesignMatrix, Matrix
from covstats.engine.sandwich import Sampling
from covstats.errors import FitError
from covstats.parallel import single_threaded_blas
from covstats.partitions import Partitions, Whole

_MAX_STEPS = 100
_TOLERANCE = 1e-13  # on the Newton decrement: the squared distance left, in standard errors
_ALIASED = 1e-11  # the share of a column's information that earlier columns must leave to it


class Sums(NamedTuple):
    loglik: float
    gradient: Array
    information: Array  # empty unless the curvature was asked for
    magnitude: Array  # the information's diagonal before any cancellation, to judge rounding by

    def penalised(self, precision: Array, distance: Array) -> Sums:
        """With a Gaussian prior on each coefficient, which lies at `distance` from its mean."""
        pull, (loglik, gradient, information, magnitude) = precision * distance, self
        if information.size:
            information, magnitude = information + np.diag(precision), magnitude + precision
        return Sums(loglik - pull @ distance / 2, gradient - pull, information, magnitude)


Objective = Callable[[Array, bool], Sums]


class Likelihood(ABC):
    """A log-likelihood over the rows of a design matrix `x`."""

    x: Matrix

    @property
    def matrix(self) -> DesignMatrix:
        return DesignMatrix.of(self.x)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of the design matrix."""
        return self.matrix.shape

    @abstractmethod
    def sums(self, beta: Array, curvature: bool = True) -> Sums: ...

    def take(self, rows: Array) -> Self:
        """The likelihood of some of the rows. Every vector among its fields has a value a row."""
        own: Any = self  # a dataclass, unless it takes rows in a way of its own
        values = {f.name: getattr(own, f.name) for f in fields(own) if f.name != "x"}
        vectors = {name: value[rows] for name, value in values.items() if np.ndim(value) == 1}
        return replace(own, x=self.matrix[rows], **vectors)

    @property
    def parts(self) -> Partitions[Any]:
        """The likelihoods that hold the rows: in memory, just this one."""
        return Whole([self])

    def changed(self, change: Callable[[Any], Any]) -> Self:
        """The likelihood with each of its parts changed."""
        return change(self)

    def among(self, columns: Array) -> Self:
        """The likelihood with only the columns under this mask."""
        own: Any = self
        return replace(own, x=self.matrix.among(columns))

    def reweighted(self, weights: Array) -> Self:
        own: Any = self
        return replace(own, weights=weights)

    def null_start(self) -> Array:
        return np.zeros(self.shape[1])

    def residuals(self, beta: Array) -> Array:
        """Observed less expected, times the weight: the slope in each row's linear predictor."""
        raise NotImplementedError

    def scores(self, beta: Array) -> Array:
        """Each row's part of the gradient."""
        return self.matrix.scaled(self.residuals(beta)).dense()

    def robust_covariance(self, beta: Array, bread: Array, sampling: Sampling) -> Array:
        """The sandwich: the spread of the scores times the `bread`, or inverse information.

        To save memory it may overwrite `x`, so that the likelihood is of no further use.
        """
        return sampling.spread(self.x, bread, self.residuals(beta))

    def firth_terms(
        self, beta: Array, inverse: Array, curvature: bool
    ) -> tuple[Array, Array | float]:
        """What Firth's penalty adds to the gradient and the information, given its `inverse`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Maximum:
    """Aliased coefficients are 0 with no variance. Unbounded ones are where the search stopped."""

    beta: Array
    covariance: Array
    loglik: float
    aliased: Array
    growth: Array  # the part of the covariance that was still growing; zero for a finite maximum
    naive: Array | None = None  # the inverse information, where `covariance` is something else
    robust: bool = False

    @property
    def inverse_information(self) -> Array:
        return self.covariance if self.naive is None else self.naive

    @property
    def unbounded(self) -> Array:
        """The coefficients that run to infinity, as they do under separation."""
        return np.diag(self.growth) > 0.02 * np.diag(self.inverse_information)

    @property
    def estimable(self) -> Array:
        return ~(self.aliased | self.unbounded)

    def transformed(self, matrix: Array) -> Maximum:
        """The same maximum in terms of `matrix @ beta`."""
        covariance, growth = (matrix @ v @ matrix.T for v in (self.covariance, self.growth))
        naive = None if self.naive is None else matrix @ self.naive @ matrix.T
        beta = matrix @ self.beta
        return replace(self, beta=beta, covariance=covariance, growth=growth, naive=naive)

    def sandwiched(self, covariance: Array) -> Maximum:
        """The same maximum with a robust covariance."""
        return replace(self, covariance=covariance, naive=self.inverse_information, robust=True)

    def dispersed(self, variance: float) -> Maximum:
        """The same maximum for an outcome with this variance, where the likelihood assumed 1."""
        return replace(self, covariance=variance * self.covariance, naive=self.covariance)


class NoConvergence(FitError):
    def __init__(self, suspects: Sequence[int] = ()) -> None:
        super().__init__(
            "The fit did not converge. This happens when predictors foretell the outcome "
            "perfectly, or when there are too few events for so many of them."
        )
        self.suspects = suspects  # the columns whose variance had grown most


def maximise(likelihood: Likelihood, start: Array | None = None) -> Maximum:
    """Fit by maximum likelihood. A column that earlier ones determine is left out, as in R."""
    with single_threaded_blas(), np.errstate(all="ignore"):
        if start is None:
            start = _subsample_start(likelihood)
        if start is not None:
            sums = likelihood.sums(start)
            # Aliasing is only believed at the null start, where no row has an extreme weight.
            if _is_finite(sums) and independent(sums).all():
                return newton_raphson(likelihood.sums, start, np.ones(len(start), bool), sums)[0]
        start = likelihood.null_start()
        sums = likelihood.sums(start)
        if not _is_finite(sums):
            raise FitError(
                "The likelihood overflows. Rescale the largest predictors or the offset."
            )
        return newton_raphson(likelihood.sums, start, independent(sums), sums)[0]


def newton_raphson(
    objective: Objective, beta: Array, free: Array, sums: Sums, reuse: bool = False
) -> tuple[Maximum, Sums]:
    """Newton steps in the `free` coefficients from `beta`, where the objective has `sums`.

    With `reuse`, the information is kept for as long as it serves, which makes passes several
    times cheaper. Only the log-likelihood and the coefficients are then accurate.
    """
    magnitude = sums.magnitude
    first = covariance = _inverse(sums.information, free, magnitude)
    before = information = sums.information
    last_decrement = np.inf
    for _ in range(_MAX_STEPS):
        step = covariance @ sums.gradient
        decrement = float(step @ sums.gradient)
        slow = decrement > 0.1 * last_decrement
        # Towards an infinite estimate the gains shrink steadily, not quadratically. Going further
        # would cost the finite estimates more in rounding than it gained them.
        flat = slow and not reuse and decrement < 1e-9 * (1 + abs(sums.loglik))
        if flat or decrement < (1e-9 if reuse else _TOLERANCE):
            growth = np.zeros_like(covariance)
            # A variance that has outgrown the arithmetic has stopped, but is no less infinite.
            # It shows by shrinking when a trace of information is added.
            trace = _ALIASED * magnitude * (np.diag(covariance) > 100 * np.diag(first)).any()
            if flat or trace.any():
                earlier = (before if flat else information) + np.diag(trace)
                growth = covariance - _inverse(earlier, free, magnitude)
            loglik = sums.loglik + decrement / 2
            return Maximum(beta + step, covariance, loglik, ~free, growth), sums
        reuse = reuse and not slow
        moved = _line_search(objective, beta, step, sums.loglik, decrement, not reuse)
        if moved is None:
            break
        (beta, sums), last_decrement = moved, decrement
        if not reuse:
            before, information = information, sums.information
            covariance = _inverse(information, free, magnitude)
    raise NoConvergence(np.flatnonzero(np.diag(covariance) > 100 * np.diag(first)).tolist())


def middle_values(x: Matrix) -> Array:
    """A middle value of each column, and one that it holds.

    Centring on these keeps X'WX well conditioned, and makes a constant column exactly zero.
    """
    sample = np.sort(DesignMatrix.of(x)[:: max(len(x) // 100, 1)].dense(), axis=0)
    return sample[(len(sample) - 1) // 2].copy()


def _line_search(
    objective: Objective, beta: Array, step: Array, loglik: float, gain: float, curvature: bool
) -> tuple[Array, Sums] | None:
    """Halve the step until it earns a fair part of the gain that it promised."""
    rounding = 1e-11 * (1 + abs(loglik))
    for length in 0.5 ** np.arange(60):
        trial = beta + length * step
        sums = objective(trial, curvature and length == 1)
        if np.isfinite(sums.loglik) and sums.loglik >= loglik + length * gain / 4 - rounding:
            sums = objective(trial, True) if curvature and length < 1 else sums
            if _is_finite(sums):
                return trial, sums
    return None


def _is_finite(sums: Sums) -> bool:
    return all(np.isfinite(part).all() for part in sums)


def _scaled(information: Array, magnitude: Array) -> tuple[Array, Array]:
    scale = 1 / np.sqrt(np.where(magnitude > 0, magnitude, 1))
    return information * scale * scale[:, None], scale


def independent(sums: Sums) -> Array:
    """Cholesky's factorisation in column order, skipping columns that have nothing left."""
    scaled, _ = _scaled(sums.information, sums.magnitude)
    factor, failed = lapack.dpotrf(scaled, lower=True)
    if not failed and (factor.diagonal() ** 2 > _ALIASED).all():
        return np.ones(len(scaled), bool)
    factor[:] = 0
    for j in range(len(scaled)):
        left = scaled[j:, j] - factor[j:, :j] @ factor[j, :j]
        if left[0] > _ALIASED:
            factor[j:, j] = left / np.sqrt(left[0])
    return np.diag(factor) > 0


def _inverse(information: Array, free: Array, magnitude: Array) -> Array:
    """The inverse among the free coefficients, and zero elsewhere."""
    if not free.any():
        return np.zeros_like(information)
    if not free.all():
        inverse, among = np.zeros_like(information), np.ix_(free, free)
        inverse[among] = _inverse(information[among], free[free], magnitude[free])
        return inverse
    scaled, scale = _scaled(information, magnitude)
    # Under separation the information in some direction sinks below the rounding error.
    for ridge in (0, 1e-12, 1e-9, 1e-6):
        factor, failed = lapack.dpotrf(scaled + ridge * np.eye(len(scale)) if ridge else scaled)
        if not failed and factor.diagonal().min() > 1e-7:
            root = lapack.dtrtri(factor)[0] * scale[:, None]
            return root @ root.T
    raise NoConvergence


def _subsample_start(likelihood: Likelihood) -> Array | None:
    """A fit to a few percent of a large cohort, which saves passes over all of it."""
    rows, width = likelihood.shape
    size = max(10_000, 400 * width)
    if rows < 4 * size or not isinstance(likelihood.parts, Whole):
        return None
    sample = likelihood.take(np.unique(np.random.default_rng(0).integers(rows, size=size)))
    origin = sample.null_start()
    # A weak prior keeps the start finite where the subsample alone is separated or aliased.
    low, high = sample.matrix.extremes()
    prior = np.pad((high - low) ** 2 / 4, (0, len(origin) - width))
    prior[prior == 0] = 1

    def penalised(beta: Array, curvature: bool) -> Sums:
        return sample.sums(beta, curvature).penalised(prior, beta - origin)

    try:
        free = np.ones(len(origin), bool)
        return newton_raphson(penalised, origin, free, penalised(origin, True), True)[0].beta
    except NoConvergence:
        return None
