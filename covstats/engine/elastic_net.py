"""Maximising a likelihood under the elastic-net penalty, for one penalty or for many at once."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import blas

from covstats.engine import quadratic
from covstats.engine.blocks import Array, sum_blocks
from covstats.engine.glm_likelihood import BINOMIAL, GLM
from covstats.engine.partial_likelihood import CoxLikelihood
from covstats.engine.partitioned_likelihood import PartitionedGLM
from covstats.errors import FitError

MAX_ACTIVE = 3_000
_MAX_STEPS = 100
_MAX_PASSES = 25

Penalisable = GLM | PartitionedGLM | CoxLikelihood


@dataclass(frozen=True, eq=False)
class Penalised:
    """The log-likelihood, less `penalty * sum(lasso * |beta| + ridge * beta**2 / 2)`."""

    likelihood: Penalisable
    lasso: Array
    ridge: Array
    tolerance: float  # a step that promises less than this ends the search

    def cost(self, beta: Array) -> float:
        return self.lasso @ np.abs(beta) + self.ridge @ beta**2 / 2

    def among(self, columns: Array) -> Self:
        """The problem with the other coefficients held at zero."""
        if columns.all():
            return self
        likelihood = self.likelihood.among(columns)
        return replace(
            self, likelihood=likelihood, lasso=self.lasso[columns], ridge=self.ridge[columns]
        )

    def quadratic_maximum(
        self, penalty: float, information: Array, gradient: Array, beta: Array
    ) -> Array:
        """The maximum, were the log-likelihood the quadratic that it is near `beta`."""
        return quadratic.maximum(
            information, gradient, beta, penalty * self.lasso, penalty * self.ridge
        )

    def solve(self, penalty: float, beta: Array) -> tuple[Array, float]:
        """The maximum from `beta`, and its log-likelihood. Only columns that matter are used."""
        working, beta = (beta != 0) | (self.lasso == 0), beta.copy()
        for visit in range(len(beta) + 2):
            sums = self.likelihood.sums(beta, False)
            excess = np.where(working, 0, np.abs(sums.gradient) - penalty * self.lasso)
            if visit and not (excess > 0).any():
                break
            excess += 0.03 * penalty * self.lasso * ~working  # near misses, to spare a second visit
            strongest = np.argsort(-excess)[: max(100, working.sum())]
            working[strongest[excess[strongest] > 0]] = True
            if working.sum() > MAX_ACTIVE:
                raise FitError(
                    f"At a penalty of {penalty:.3g}, over {MAX_ACTIVE:,} columns enter the model, "
                    "which is the limit. Raise alpha or the penalty."
                )
            if working.any():
                beta[working] = self.among(working)._newton_raphson(penalty, beta[working])
        return beta, sums.loglik

    def _newton_raphson(self, penalty: float, beta: Array) -> Array:
        """Newton's method with step halving. The information is kept for as long as it serves."""
        sums, last = self.likelihood.sums(beta), np.inf
        information = sums.information
        for _ in range(_MAX_STEPS):
            goal = self.quadratic_maximum(penalty, information, sums.gradient, beta)
            if np.isnan(goal).any():
                break
            step = goal - beta
            size = step @ information @ step
            if size < self.tolerance:
                return goal
            floor = sums.loglik - penalty * self.cost(beta) - 1e-11 * abs(sums.loglik)
            slow, last = size > 0.02 * last, size
            for length in 0.5 ** np.arange(50):
                trial = beta + length * step
                sums = self.likelihood.sums(trial, slow or length < 1)
                if sums.loglik - penalty * self.cost(trial) >= floor + length * size / 10:
                    break
            beta, information = trial, sums.information if sums.information.size else information
        raise FitError(
            f"The fit did not converge at a penalty of {penalty:.3g}. This happens when predictors "
            "foretell the outcome almost perfectly. Use a larger penalty."
        )

    def correct(self, penalties: Array, betas: Array, informations: Array) -> Array:
        """Improve a rough path and its informations in place. Return the positions that failed.

        One pass over the rows gives the gradients at all penalties. Their change refines each
        penalty's information (BFGS), so rough ones will do.
        """
        todo, failed = np.arange(len(penalties)), []
        gradients, last = self._gradients(betas), np.full(len(todo), np.inf)
        for _ in range(_MAX_PASSES):
            before, own = betas[todo], [informations[k] for k in todo]
            bounds, ridges = (np.outer(penalties[todo], part) for part in (self.lasso, self.ridge))
            betas[todo] = quadratic.maxima(own, gradients, before, bounds, ridges)
            steps = betas[todo] - before
            expected = quadratic.products(own, steps)
            sizes = (steps * expected).sum(axis=1)
            sound = sizes < 4 * last
            failed += list(todo[~sound])
            going = sound & (sizes >= self.tolerance)
            todo, last, steps, expected = todo[going], sizes[going], steps[going], expected[going]
            if not len(todo):
                break
            seen = gradients[going] - (gradients := self._gradients(betas[todo]))
            curvature = np.maximum((steps * seen).sum(axis=1), 1e-3 * last)
            left = np.stack([seen / curvature[:, None], -expected / last[:, None]], axis=1)
            for k, a, b in zip(todo, left, np.stack([seen, expected], axis=1), strict=True):
                blas.dgemm(1, a.T, b.T, 1, informations[k].T, trans_b=True, overwrite_c=True)
        return np.sort(np.array([*failed, *todo], np.intp))

    def _gradients(self, betas: Array) -> Array:
        """The gradient at each row of `betas`, which is two matrix products."""
        model = self.likelihood
        if isinstance(model, CoxLikelihood):
            return model.gradients(betas)
        return model.parts.total(functools.partial(_glm_gradients, betas))


def _glm_gradients(betas: Array, model: GLM) -> Array:
    def block(rows: slice) -> tuple[Array]:
        x = model.matrix[rows]
        mean = x.linear_predictors(betas)
        if model.offset is not None:
            mean += model.offset[rows]
        if model.family == BINOMIAL:  # in place, and several times faster than expit
            with np.errstate(over="ignore"):
                np.exp(np.negative(mean, out=mean), out=mean)
            np.reciprocal(np.add(mean, 1, out=mean), out=mean)
        residuals = np.subtract(model.y[rows], mean, out=mean)
        if model.weights is not None:
            residuals *= model.weights[rows]
        return (residuals @ x,)

    return sum_blocks(block, len(model.y))[0]
