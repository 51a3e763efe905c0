"""The likelihood of any family with random effects, by quadrature or by Laplace's method."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from covstats.engine.blocks import Array, linear_predictor, sum_blocks
from covstats.engine.matrix import DesignMatrix
from covstats.engine.maximum import Maximum, RandomEffects
from covstats.engine.mixed.criterion import (
    MixedLikelihood,
    climb,
    differenced,
    inverse_root,
    jacobian,
    steps,
)
from covstats.engine.mixed.restricted import NormalEquations
from covstats.engine.mixed.structure import Precision, Structure
from covstats.engine.newton import NoConvergence, Sums
from covstats.engine.satterthwaite import MANY, Satterthwaite

Terms = tuple[Array, Array, Array]  # each row's log-likelihood, its slope, and minus its curvature
Density = Callable[[Array, Array, Array], Terms]  # from linear predictors, outcomes and ancillaries
STEP = 1e-4
BLOCK_ROWS = 16_384
_MOST_START = 2  # of a variance
_ROUGH_PASSES = 12  # after which a search is slow enough to repay the exact information


@dataclass(frozen=True, eq=False)
class Observations:
    density: Density
    x: DesignMatrix
    y: Array
    frequencies: Array | None
    offset: Array | None

    @property
    def width(self) -> int:
        return self.x.shape[1]

    def take(self, rows: slice | Array) -> Observations:
        frequencies, offset = (v if v is None else v[rows] for v in (self.frequencies, self.offset))
        return Observations(self.density, self.x[rows], self.y[rows], frequencies, offset)

    def fixed(self, at: Array) -> Array:
        return linear_predictor(self.x, at[: self.x.shape[1]], self.offset)

    def terms(self, eta: Array, ancillary: Array) -> Terms:
        """The search is over the `ancillary` parameters' roots, so that it can stop at zero."""
        if len(eta) > 2 * BLOCK_ROWS:
            return self._by_blocks(eta, ancillary)
        found = self.density(eta, self.y, ancillary**2)
        if (counts := self.frequencies) is None:
            return found
        return found[0] * counts, found[1] * counts, found[2] * counts

    def _by_blocks(self, eta: Array, ancillary: Array) -> Terms:
        found = np.empty((3, len(eta)))

        def block(rows: slice) -> tuple[()]:
            with np.errstate(all="ignore"):  # the search rejects a step that overflows
                found[:, rows] = self.take(rows).terms(eta[rows], ancillary)
            return ()

        sum_blocks(block, len(eta), BLOCK_ROWS)
        return found[0], found[1], found[2]

    def ancillary_slopes(self, eta: Array, ancillary: Array) -> Array:
        """Those of the `terms`, for each ancillary parameter."""
        if not len(ancillary):
            return np.empty((0, 3, len(eta)))
        moves = STEP * np.eye(len(ancillary))
        both = [
            np.subtract(self.terms(eta, ancillary + h), self.terms(eta, ancillary - h))
            for h in moves
        ]
        return np.array(both) / (2 * STEP)


class GroupSums(NamedTuple):
    """With the random effects held at some values."""

    loglik: Any
    scores: Array  # Z' times the rows' slopes
    grams: Array  # Z'WZ
    eta: Any = None  # and the rows' own values, where those are in memory
    terms: Any = None

    @classmethod
    def of(
        cls, structure: Structure, rows: Observations, eta: Array, ancillary: Array
    ) -> GroupSums:
        terms = rows.terms(eta, ancillary)
        return cls(
            terms[0].sum(), structure.totals(terms[1]), structure.grams(terms[2]), eta, terms
        )


class Integrated(MixedLikelihood):
    """Its parameters are the coefficients, any ancillary ones, and Λ's."""

    def __init__(self, structure: Structure, rows: Any, plain: Maximum) -> None:
        """`rows` are `Observations`, and `plain` is their fit without random effects."""
        self.structure, self.rows, self.plain = structure, rows, plain
        self.ancillary = slice(rows.width, len(plain.beta))
        self.u = np.zeros(sum(structure.sizes))  # the latest modes, from which the next are sought
        roots = np.sqrt(plain.beta[self.ancillary])
        loglik, scores, information, *_ = self.group_sums(plain.beta, roots)(self.u)
        self.constant = plain.loglik - loglik  # which the density may leave out
        # By moments: a group's squared score exceeds its information by the variance times that².
        each = [np.bincount(c, information[a, a]) for a, c in enumerate(structure.cell_codes)]
        sizes = np.concatenate(each).clip(1e-9)
        weights = 1 / (1 + sizes / 10) ** 2
        variance = weights @ (scores**2 - sizes) / (weights @ sizes**2)
        least = min(0.01, 0.1 / sizes.mean())  # off zero, where the likelihood has no slope
        theta = self.first_factor(scores, information, np.clip(variance, least, _MOST_START), least)
        self.start = np.concatenate([plain.beta[: self.ancillary.start], roots.clip(0.1), theta])

    def first_factor(self, scores: Array, grams: Array, variance: float, least: float) -> Array:
        """Where Λ starts, from Z' times the plain fit's slopes, its Z'WZ, and a guess."""
        return self.structure.start(np.sqrt(variance))

    def group_sums(self, at: Array, ancillary: Array) -> Callable[[Array], GroupSums]:
        """As a function of the effects."""
        structure, rows, fixed = self.structure, self.rows, self.rows.fixed(at)
        return lambda b: GroupSums.of(structure, rows, fixed + structure.spread(b), ancillary)

    def stand_in(self, at: Array, found: GroupSums) -> NormalEquations:
        """The linear model that is like this one at the modes that were last `found`."""
        return NormalEquations.of(self.structure, self.rows.x, found.terms[2], 0 * found.eta)

    def information(self, at: Array, rough: Array) -> Array:
        """The exact information, from what the search had."""
        return rough

    def search(self) -> tuple[Array, Sums]:
        return climb(self.sums, self.start, len(self.start) - self.ancillary.start)

    def for_limits(self) -> MixedLikelihood:
        return _Adjusted(self) if min(self.structure.sizes) < MANY else self

    def modes(self, at: Array, tolerance: float = 1e-9) -> tuple[GroupSums, Precision]:
        """Move `u` to its mode, and give the sums there."""
        structure, sums_at, u = self.structure, self.group_sums(at, at[self.ancillary]), self.u
        factor, best, step = structure.factor(self.theta(at)), -np.inf, u
        for _ in range(200):
            found = sums_at(structure.times(factor, u))
            if not (value := found.loglik - u @ u / 2) > best - 1e-10 * (1 + abs(best)):
                step = step / 2
                u = u - step
                continue
            precision = Precision(structure, found.grams, factor)
            step = precision.solve(structure.times(factor.T, found.scores) - u)
            if np.abs(step).max() < tolerance:
                self.u = u
                return found, precision
            best, u = value, u + step
        raise NoConvergence

    def maximum(self) -> Maximum:
        at, sums = self.search()
        root, size = inverse_root(self.information(at, sums.information)), len(self.plain.beta)
        modes, precision = self.modes(at, 1e-6)
        components, theta = self.components(at), self.theta(at)
        moves = jacobian(self.structure.components, theta).T @ root[size:]
        beta, roots = at[:size].copy(), at[self.ancillary]
        beta[self.ancillary], of_beta = roots**2, root[:size].copy()
        of_beta[self.ancillary] *= 2 * roots[:, None]
        covariance, uncertainty = of_beta @ of_beta.T, moves @ np.vstack([of_beta, moves]).T
        for j in np.flatnonzero(roots == 0):  # at zero there is no peak, so scores must tell
            near = self.rows.terms(modes.eta, roots + 10 * STEP * (np.arange(len(roots)) == j))[0]
            squares = ((near - modes.terms[0]) / (10 * STEP) ** 2) ** 2
            copies = 1 if self.rows.frequencies is None else self.rows.frequencies
            covariance[j - len(roots), j - len(roots)] = 1 / (squares / copies).sum()
        random = RandomEffects(components[0], *precision.effects(self.u), components, uncertainty)
        loglik = sums.loglik + self.constant
        found = Maximum(beta, covariance, loglik, np.zeros(size, bool), 0 * covariance)
        if min(self.structure.sizes) > 2 * MANY:
            return replace(found, random=random)
        equations = self.stand_in(at, modes)
        slopes = jacobian(lambda near: equations.solve(near).covariance, theta)
        few = Satterthwaite.of(slopes, root[size:], equations.solve(theta).squares[:-1, :-1], MANY)
        return replace(
            found, random=random, satterthwaite=few.combine(np.eye(size, len(slopes[0])))
        )


class _Adjusted(MixedLikelihood):
    """Allows for the coefficients' being estimated, as REML does (Cox and Reid, 1987).

    With few groups, maximum likelihood puts a variance and its whole interval too low.
    """

    def __init__(self, whole: Integrated) -> None:
        self.whole, self.structure, self.start = whole, whole.structure, whole.search()[0]
        self.equations = whole.stand_in(self.start, whole.modes(self.start, 1e-6)[0])

    def sums(self, at: Array, curvature: bool = True) -> Sums:
        def adjustment(theta: Array) -> float:
            return -np.linalg.slogdet(self.equations.solve(theta).squares[:-1, :-1])[1] / 2

        loglik, gradient, information, _ = self.whole.sums(at, curvature)
        own = differenced(adjustment, self.theta(at), curvature)
        before = len(at) - len(self.theta(at))
        if information.size:
            information = information + np.pad(own.information, (before, 0))
        gradient = gradient + np.pad(own.gradient, (before, 0))
        return Sums(loglik + own.loglik, gradient, information, np.empty(0))

    def search(self) -> tuple[Array, Sums]:
        start, size = self.start.copy(), len(self.whole.plain.beta)
        start[size:] = np.where(start[size:] == 0, self.structure.start(0.1), start[size:])
        return climb(self.sums, start, len(start) - self.whole.ancillary.start)

    def maximum(self) -> Maximum:
        return self.whole.maximum()


class Laplace(Integrated):
    method = "maximum likelihood with Laplace's approximation"
    passes = 0

    def first_factor(self, scores: Array, grams: Array, variance: float, least: float) -> Array:
        """Near the maximum of a linear stand-in, which needs no pass over the rows.

        The columns are turned so that the largest variances come first. After a variance near
        zero, Λ's other entries could trade places along a curved ridge, on which a search crawls.
        """
        structure, theta = self.structure, super().first_factor(scores, grams, variance, least)

        def loglik(theta: Array) -> float:
            precision = Precision(structure, grams, factor := structure.factor(theta))
            explained = precision.explained(structure.times(factor.T, scores[:, None]))
            return (explained.item() - precision.log_determinant) / 2

        with contextlib.suppress(NoConvergence, np.linalg.LinAlgError):
            theta = climb(functools.partial(differenced, loglik), theta, 0, rough=True)[0]
        factor = structure.factor(theta)
        variances, axes = structure.principal_axes(factor @ factor.T)
        self.structure = structure.turned(axes)
        return np.diag(np.sqrt(variances.clip(least, _MOST_START)))[structure.free]

    def sums(self, at: Array, curvature: bool = True) -> Sums:
        """The gradient is exact. The information, at first, lacks the log determinant's part."""
        try:
            loglik, gradient, weights = self._value(at)
        except (NoConvergence, np.linalg.LinAlgError):  # a step too long, which will be halved
            return Sums(-np.inf, 0 * at, *np.empty((2, 0)))
        if not curvature:
            return Sums(loglik, gradient, *np.empty((2, 0)))
        width, information = self.ancillary.start, np.empty((len(at), len(at)))
        equations = NormalEquations.of(self.structure, self.rows.x, weights, 0 * weights)
        information[:width, :width] = equations.solve(self.theta(at)).squares[:-1, :-1]
        for j, move in enumerate(steps(at)[width:], width):
            information[j] = information[:, j] = (gradient - self._value(at + move)[1]) / move[j]
        self.passes += 1
        if self.passes > _ROUGH_PASSES:
            information = self.information(at, information)
        return Sums(loglik, gradient, information, information.diagonal())

    def information(self, at: Array, rough: Array) -> Array:
        """By differences, a small part of a standard error each way, unless some are infinite."""
        if self.plain.unbounded.any() or not self.theta(at).any():
            return rough
        root = inverse_root(rough)
        moves = root * np.minimum(
            STEP, 10 * STEP / np.abs(root[self.ancillary.start :]).max(axis=0)
        )
        gradient = self._value(at)[1]
        changes = np.array([gradient - self._value(at + move)[1] for move in moves.T])
        information = linalg.solve(moves.T, changes, check_finite=False)
        return (information + information.T) / 2

    def _value(self, at: Array) -> tuple[float, Array, Array]:
        structure, rows, ancillary = self.structure, self.rows, at[self.ancillary]
        (_, slopes, grams, eta, (loglik, slope, weights)), precision = self.modes(at)
        factor, covariances = precision.factor, precision.covariances()
        variances = precision.row_variances(covariances)
        # The log determinant follows the weights, which follow the modes.
        change = rows.terms(eta + STEP, ancillary)[2] - rows.terms(eta - STEP, ancillary)[2]
        pull = -variances * change / (4 * STEP)
        adjoint = precision.solve(structure.times(factor.T, structure.totals(pull)))
        moved = structure.spread(structure.times(factor, adjoint))
        total = slope + pull - weights * moved
        by_ancillary = [
            own[0].sum() + own[1] @ moved - own[2] @ variances / 2
            for own in rows.ancillary_slopes(eta, ancillary)
        ]
        totals, spans = structure.totals(total), structure.spans
        direct = np.einsum("abi,bc,cdi->ad", grams, factor, covariances, optimize=True)
        by_factor = [
            totals[spans[a]] @ self.u[spans[b]]
            + slopes[spans[a]] @ adjoint[spans[b]]
            - direct[a, b]
            for a, b in zip(*structure.free, strict=True)
        ]
        value = loglik.sum() - (self.u @ self.u + precision.log_determinant) / 2
        return value, np.concatenate([total @ rows.x, by_ancillary, by_factor]), weights
