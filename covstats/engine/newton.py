"""The one solver: Newton's method over a likelihood's sums, for every regression."""

from __future__ import annotations

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import linalg

from covstats.engine import conditioning
from covstats.engine.ascent import MAX_STEPS, is_finite, line_search, quasi_newton
from covstats.engine.ascent import Objective as Objective
from covstats.engine.ascent import Sums as Sums
from covstats.engine.blocks import Array
from covstats.engine.conditioning import ALIASED, Inverse, independent
from covstats.engine.matrix import DesignMatrix, Matrix
from covstats.engine.maximum import Maximum
from covstats.engine.sandwich import Sampling, SpreadSums
from covstats.errors import FitError
from covstats.parallel import single_threaded_blas
from covstats.partitions import Partitions, Whole

_TOLERANCE = 1e-13  # on the Newton decrement: the squared distance left, in standard errors
_NEAR = 0.01  # the same, for a subsample, whose own error is far greater
_MANY_PARAMETERS = 30
_FLAT = 1e-9  # the same, on the way to an infinite estimate, as a share of the log-likelihood


class Likelihood(ABC):
    """A log-likelihood over the rows of a design matrix `x`."""

    x: Matrix
    sampling: Sampling | None = None  # that of a partition's rows
    rebases: ClassVar[bool] = True  # the solver may replace columns by combinations of them
    profiled: ClassVar[int] = 0  # the last parameters, if `sums` itself maximises over them

    @property
    def matrix(self) -> DesignMatrix:
        return DesignMatrix.of(self.x)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of the design matrix."""
        return self.matrix.shape

    @abstractmethod
    def sums(self, beta: Array, curvature: bool = True) -> Sums: ...

    def tangents(self, betas: Array) -> tuple[Array, Array]:
        """The log-likelihood and the gradient at each row of `betas`."""
        logliks, gradients, *_ = zip(*(self.sums(beta, False) for beta in betas), strict=True)
        return np.array(logliks), np.array(gradients)

    def take(self, rows: Array) -> Self:
        """The likelihood of some of the rows. Arrays as long as the rows are cut with them."""
        own: Any = self  # a dataclass, unless it takes rows in a way of its own
        values = {f.name: getattr(own, f.name) for f in fields(own) if f.name != "x"}
        cut = {name: v[rows] for name, v in values.items() if np.shape(v)[:1] == (len(self.x),)}
        return replace(own, x=self.matrix[rows], **cut)

    def drawn(self, size: int) -> Likelihood:
        """The likelihood of about so many random rows."""
        chosen = np.zeros(self.shape[0], bool)
        chosen[np.random.default_rng(0).integers(len(chosen), size=size)] = True
        return self.take(np.flatnonzero(chosen))

    def bent(self, beta: Array, step: Array, inverse: Inverse) -> Array:
        """Newton's step from `beta`, or a better one."""
        return step

    @property
    def parts(self) -> Partitions[Any]:
        """The likelihoods that hold the rows: in memory, just this one."""
        return Whole([self])

    def changed(self, change: Callable[[Any], Any]) -> Self:
        """The likelihood with each of its parts changed."""
        return change(self)

    def among(self, columns: Array) -> Self:
        """The likelihood with only the columns under this mask."""
        return self.with_matrix(self.matrix.among(columns))

    def with_matrix(self, x: Matrix) -> Self:
        """The likelihood of the same rows, with other columns."""
        own: Any = self
        return replace(own, x=x)

    def reweighted(self, weights: Array) -> Self:
        own: Any = self
        return replace(own, weights=weights)

    def null_start(self) -> Array:
        return np.zeros(self.shape[1])

    def eventless(self) -> Array:
        """By column, levels that are known to have no event. Their estimates are minus infinity."""
        return np.zeros(self.shape[1], bool)

    def residuals(self, beta: Array) -> Array:
        """Observed less expected, times the weight: the slope in each row's linear predictor."""
        raise NotImplementedError

    def scores(self, beta: Array) -> Array:
        """Each row's part of the gradient."""
        return self.matrix.scaled(self.residuals(beta)).dense()

    def scores_of(self, beta: Array) -> Callable[[Any], Array]:
        """What gives the `scores` from a part of the model's data: in memory, all of them."""
        return lambda _: self.scores(beta)

    def leverage(self, beta: Array, inverse: Array) -> Array | None:
        """Each row's hat value, where the rows' terms are independent and share one predictor."""
        return None

    def row_information(self, beta: Array) -> Array | None:
        """What each row tells of its linear predictor, if that is not just as its weight."""
        return None

    def linearised(self, beta: Array) -> tuple[DesignMatrix, Array | None]:
        """The columns and weights of a linear model of independent rows that is like this one."""
        return self.matrix, self.row_information(beta)

    def at(self, maximum: Maximum) -> Self:
        """With anything that was estimated besides its parameters."""
        return self

    def robust_covariance(self, beta: Array, bread: Array, sampling: Sampling) -> Array:
        """The sandwich: the spread of the scores times the `bread`, or inverse information.

        To save memory it may overwrite `x`, so that the likelihood is of no further use.
        """
        return self.score_spread(beta, bread, sampling).covariance

    def score_spread(self, beta: Array, bread: Array, sampling: Sampling) -> SpreadSums:
        """The same, as sums that partitions can add up."""
        return sampling.spread_sums(self.x, bread, self.residuals(beta))

    def held_at(self, beta: Array) -> Self:
        """With parts that can each give their own rows' residuals at these parameters."""
        return self

    def firth_terms(
        self, beta: Array, inverse: Array, curvature: bool
    ) -> tuple[Array, Array | float]:
        """What Firth's penalty adds to the gradient and the information, given its `inverse`."""
        raise NotImplementedError


class AncillaryLikelihood(Likelihood):
    """One whose coefficients are followed by other parameters, such as a scale or thresholds."""

    @abstractmethod
    def _scores(self, beta: Array) -> DesignMatrix:
        """The `scores`, with large factors still coded."""

    def scores(self, beta: Array) -> Array:
        return self._scores(beta).dense()

    def robust_covariance(self, beta: Array, bread: Array, sampling: Sampling) -> Array:
        return sampling.spread(self._scores(beta), bread)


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
            if is_finite(sums) and (free := independent(sums.information, sums.magnitude)).all():
                return _search(likelihood, start, free, sums)
        start = likelihood.null_start()
        sums = likelihood.sums(start)
        if not is_finite(sums):
            raise FitError(
                "The likelihood overflows. Rescale the largest predictors or the offset."
            )
        likelihood, basis, start, free, sums = well_conditioned(likelihood, start, sums)
        start, sums = _head_start(likelihood, start, free, sums)
        found = _search(likelihood, start, free, sums)
        return found if basis is None else found.transformed(basis)


def newton_raphson(
    objective: Objective,
    beta: Array,
    free: Array,
    sums: Sums,
    reuse: bool = False,
    *,
    far_values: bool = False,
    bend: Callable[[Array, Array, Inverse], Array] | None = None,
) -> tuple[Maximum, Sums]:
    """Newton steps in the `free` coefficients from `beta`, where the objective has `sums`.

    With `reuse`, the information is kept for as long as it serves, which makes passes several
    times cheaper. Only the log-likelihood and the coefficients are then accurate.

    With `far_values`, a row may hold nearly all of a column's information until it is fitted
    almost perfectly, which looks like separation. So the search does not stop early.
    """
    magnitude = sums.magnitude
    before = information = sums.information
    first = inverse = _inverse(information, free, magnitude)
    last_decrement = np.inf
    for _ in range(MAX_STEPS):
        step = inverse @ sums.gradient
        decrement = float(step @ sums.gradient)
        slow = decrement > 0.1 * last_decrement
        # Towards an infinite estimate the gains shrink steadily, not quadratically. Going further
        # would cost the finite estimates more in rounding than it gained them.
        enough = _TOLERANCE if far_values else _FLAT * (1 + abs(sums.loglik))
        flat = slow and not reuse and decrement < enough
        if flat or decrement < (1e-9 if reuse else _TOLERANCE):
            covariance, growth = inverse.matrix, np.zeros_like(information)
            # A variance that has outgrown the arithmetic has stopped, but is no less infinite.
            # It shows by shrinking when a trace of information is added.
            trace = ALIASED * magnitude if len(inverse.grown_since(first)) else 0 * magnitude
            if flat or trace.any():
                earlier = (before if flat else information) + np.diag(trace)
                growth = covariance - _inverse(earlier, free, magnitude).matrix
            loglik = sums.loglik + decrement / 2
            return Maximum(beta + step, covariance, loglik, ~free, growth), sums
        reuse, step = reuse and not slow, bend(beta, step, inverse) if bend else step
        moved = line_search(objective, beta, step, sums.loglik, decrement, not reuse)
        if moved is None:
            break
        (beta, sums), last_decrement = moved, decrement
        if not reuse:
            before, information = information, sums.information
            magnitude = sums.magnitude if far_values else magnitude
            inverse = _inverse(information, free, magnitude)
    raise NoConvergence(inverse.grown_since(first).tolist())


class Rebased(NamedTuple):
    likelihood: Likelihood
    basis: Array | None  # turns its coefficients into the original ones, if they differ
    beta: Array
    free: Array
    sums: Sums


def well_conditioned(likelihood: Likelihood, beta: Array, sums: Sums) -> Rebased:
    """Replace each column that only seems aliased by what earlier columns leave of it."""
    basis, floor = None, ALIASED * sums.magnitude
    free = independent(sums.information, sums.magnitude)
    for _ in range(3):  # the remainders can in turn be nearly alike
        columns = np.flatnonzero((~free & (floor > 0))[: likelihood.shape[1]])
        if not len(columns) or not likelihood.rebases:
            break
        change = conditioning.remainders(sums.information, free, columns)
        real = likelihood.parts.total(functools.partial(_distinct, columns, change))
        if not real.any():
            break
        columns, change = columns[real], change[:, real]
        likelihood = likelihood.changed(functools.partial(_rebased, columns, change))
        latest = np.eye(len(free))
        latest[:, columns] = change
        basis = latest if basis is None else basis @ latest
        beta = linalg.solve_triangular(latest, beta)
        sums = likelihood.sums(beta)
        free = independent(sums.information, np.maximum(sums.magnitude, floor))
    return Rebased(likelihood, basis, beta, free, sums)


def middle_values(x: Matrix) -> Array:
    """A middle value of each column, and one that it holds.

    Centring on these keeps X'WX well conditioned, and makes a constant column exactly zero.
    """
    sample = np.sort(DesignMatrix.of(x)[:: max(len(x) // 100, 1)].dense(), axis=0)
    return sample[(len(sample) - 1) // 2].copy()


def _inverse(information: Array, free: Array, magnitude: Array) -> Inverse:
    try:
        return Inverse(information, free, magnitude)
    except np.linalg.LinAlgError:
        raise NoConvergence from None


def _search(likelihood: Likelihood, start: Array, free: Array, sums: Sums) -> Maximum:
    """Newton's method, and once more if a far-out value may have passed for separation."""
    search = functools.partial(
        newton_raphson, likelihood.sums, start, free, sums, bend=likelihood.bent
    )

    def has_far_values(suspects: Sequence[int]) -> bool:
        columns = [column for column in suspects if column < likelihood.shape[1]]
        return bool(columns) and likelihood.parts.total(
            lambda part: conditioning.has_far_values(part.matrix, columns)
        )

    try:
        found = search()[0]
    except NoConvergence as failure:
        if not has_far_values(failure.suspects):
            raise
        return search(far_values=True)[0]
    if has_far_values(np.flatnonzero(found.unbounded).tolist()):
        with contextlib.suppress(NoConvergence):
            return search(far_values=True)[0]
    return found


def _distinct(columns: Array, change: Array, part: Likelihood) -> Array:
    return conditioning.distinct(part.matrix, columns, change[: part.shape[1]])


def _rebased(columns: Array, change: Array, part: Likelihood) -> Likelihood:
    return part.with_matrix(conditioning.rebased(part.matrix, columns, change[: part.shape[1]]))


def _head_start(likelihood: Likelihood, beta: Array, free: Array, sums: Sums) -> tuple[Array, Sums]:
    """Each step only takes 1 off a level that has no event, so skip all but its last five."""
    levels = np.flatnonzero(likelihood.eventless() & free[: likelihood.shape[1]])
    expected_events = -sums.gradient[levels].sum()
    steps = np.log(expected_events / (_FLAT * (1 + abs(sums.loglik)))) - 5
    if not steps > 1:
        return beta, sums
    beta = beta.copy()
    beta[levels] -= steps
    return beta, likelihood.sums(beta)


def _subsample_start(likelihood: Likelihood) -> Array | None:
    """A start from a fit to a few percent of a large cohort, which saves costly passes."""
    rows, width = likelihood.shape
    size = max(10_000, 400 * width)
    if rows < 4 * size:
        return None
    sample = likelihood.drawn(size)
    origin = sample.null_start()
    # A weak prior keeps the start finite where the subsample alone is separated or aliased.
    low, high = sample.matrix.extremes()
    prior = np.pad((high - low) ** 2 / 4, (0, len(origin) - width))
    prior[prior == 0] = 1

    def penalised(beta: Array, curvature: bool, rows: Likelihood = sample) -> Sums:
        return rows.sums(beta, curvature).penalised(prior, beta - origin)

    def covariance(beta: Array, rows: Likelihood) -> Array:
        _, _, information, magnitude = penalised(beta, True, rows)
        return _inverse(information, np.ones(len(beta), bool), magnitude).matrix

    try:
        beta = quasi_newton(penalised, origin, covariance(origin, sample), _NEAR)
        # Gradients alone save little with few columns, or where any pass has to read the rows.
        if len(beta) < _MANY_PARAMETERS or not isinstance(likelihood.parts, Whole):
            return beta
        larger = likelihood.drawn(max(size, rows // 8))
        inverse = covariance(beta, larger) * larger.shape[0] / rows
    except NoConvergence:
        return None
    return quasi_newton(likelihood.sums, beta, inverse, _TOLERANCE, slowest=0.1)
