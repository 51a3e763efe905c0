"""Linear mixed models by restricted maximum likelihood, from sums that are made once."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from covstats.engine.blocks import Array, sum_rows
from covstats.engine.matrix import DesignMatrix
from covstats.engine.maximum import Maximum, RandomEffects
from covstats.engine.mixed.criterion import (
    MixedLikelihood,
    climb,
    differenced,
    inverse_root,
    jacobian,
)
from covstats.engine.mixed.structure import Precision, Structure
from covstats.engine.newton import Sums
from covstats.engine.satterthwaite import Satterthwaite


@dataclass(frozen=True, eq=False)
class Solution:
    precision: Precision
    products: Array  # Z'W[X y]
    squares: Array  # [X y]'W[X y], less what the random effects explain

    @functools.cached_property
    def shrunk(self) -> Array:
        """The effects u that each column of X, and then y, would be given."""
        precision = self.precision
        return precision.solve(precision.structure.times(precision.factor.T, self.products))

    @functools.cached_property
    def covariance(self) -> Array:
        root = inverse_root(self.squares[:-1, :-1])
        return root @ root.T

    @property
    def beta(self) -> Array:
        return self.covariance @ self.squares[:-1, -1]

    @property
    def u(self) -> Array:
        return self.shrunk @ np.append(-self.beta, 1)


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """Weighted sums of a linear model, or of a linear stand-in for another."""

    structure: Structure
    grams: Array  # Z'WZ by cell
    products: Array  # Z'W[X y]
    squares: Array  # [X y]'W[X y]

    @classmethod
    def of(cls, structure: Structure, x: DesignMatrix, weights: Array, y: Array) -> NormalEquations:
        def block(rows: slice) -> tuple[Array, Array]:
            return x[rows].gram(weights[rows]), weighted[rows] @ x[rows]

        weighted = weights * y
        gram, pull = sum_rows(block, x)
        squares = np.block([[gram, pull[:, None]], [pull, weighted @ y]])
        products = np.column_stack([structure.products(x, weights), structure.totals(weighted)])
        return cls(structure, structure.grams(weights), products, squares)

    def solve(self, theta: Array) -> Solution:
        factor = self.structure.factor(theta)
        precision = Precision(self.structure, self.grams, factor)
        explained = precision.explained(self.structure.times(factor.T, self.products))
        return Solution(precision, self.products, self.squares - explained)

    def deviance_parts(self, theta: Array) -> tuple[float, float]:
        """The log determinants, and the penalised sum of squares."""
        try:
            found = self.solve(theta)
            root = np.linalg.cholesky(found.squares[:-1, :-1])
        except np.linalg.LinAlgError:  # a step so long that rounding has taken over
            return np.inf, 1.0
        explained = linalg.solve_triangular(
            root, found.squares[:-1, -1], lower=True, check_finite=False
        )
        determinants = found.precision.log_determinant + 2 * np.log(root.diagonal()).sum()
        return determinants, found.squares[-1, -1] - explained @ explained


class LinearMixed(MixedLikelihood):
    """Its parameters are the log of the residual deviation, and Λ in units of that deviation."""

    method = "restricted maximum likelihood, with Satterthwaite's degrees of freedom"

    def __init__(self, equations: NormalEquations, beta: Array, patients: float) -> None:
        """The equations' outcome is the residual from the coefficients `beta`."""
        self.equations, self.structure = equations, equations.structure
        self.beta, self.df = beta, patients - len(beta)
        self._parts = functools.lru_cache(64)(lambda key: equations.deviance_parts(np.array(key)))

    def sums(self, at: Array, curvature: bool = True) -> Sums:
        return differenced(self._loglik, at, curvature)

    def _loglik(self, at: Array) -> float:
        determinants, squares = self._parts(tuple(at[1:]))
        fit = squares * np.exp(-2 * at[0]) + self.df * (np.log(2 * np.pi) + 2 * at[0])
        return -(determinants + fit) / 2

    def _with_deviation(self, theta: Array) -> Array:
        return np.append(np.log(self._parts(tuple(theta))[1] / self.df) / 2, theta)

    def search(self) -> tuple[Array, Sums]:
        def profiled(theta: Array) -> float:
            return self._loglik(self._with_deviation(theta))

        start = max(map(self.structure.start, (0.1, 0.3, 1, 3, 10)), key=profiled)
        theta, _ = climb(functools.partial(differenced, profiled), start, len(start))
        at = self._with_deviation(theta)
        return at, self.sums(at)

    def components(self, at: Array) -> Array:
        return np.append(super().components(at), 1) * np.exp(2 * at[0])

    def maximum(self) -> Maximum:
        def covariance(at: Array) -> Array:
            return self.equations.solve(at[1:]).covariance * np.exp(2 * at[0])

        at, sums = self.search()
        found, root = self.equations.solve(at[1:]), inverse_root(sums.information)
        effects, errors = found.precision.effects(found.u)
        components = self.components(at)
        return Maximum(
            self.beta + found.beta,
            found.covariance * components[-1],
            sums.loglik,
            np.zeros(len(self.beta), bool),
            np.zeros_like(found.covariance),
            naive=found.covariance,
            random=RandomEffects(components[0], effects, errors * np.exp(at[0]), components),
            satterthwaite=Satterthwaite.of(jacobian(covariance, at), root),
        )
