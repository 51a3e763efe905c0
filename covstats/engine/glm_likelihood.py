"""Generalised linear models with canonical links, as sums over blocks of rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from covstats.engine.blocks import (
    Array,
    gram,
    linear_predictor,
    quadratic_form,
    sum_rows,
)
from covstats.engine.matrix import Matrix
from covstats.engine.newton import Likelihood, Sums
from covstats.engine.sandwich import Sampling


@dataclass(frozen=True)
class Distribution:
    link: Callable[[Array], Array]
    mean: Callable[[Array], Array]
    # From the linear predictor and the outcome: each row's log-likelihood, mean and variance.
    moments: Callable[[Array, Array], tuple[Array, Array, Array]]


def _binomial(eta: Array, y: Array) -> tuple[Array, Array, Array]:
    odds = np.exp(-np.abs(eta))  # of the less likely outcome, so it cannot overflow
    likelier, positive = 1 / (1 + odds), (eta > 0).astype(float)
    loglik = (y - positive) * eta + np.log(likelier)
    return loglik, np.maximum(positive, odds) * likelier, odds * likelier**2


def _poisson(eta: Array, y: Array) -> tuple[Array, Array, Array]:
    mean = np.exp(eta)
    # Measured from a perfect fit, so that large counts do not drown the differences in rounding.
    return y * (eta - np.log(np.maximum(y, 1))) - (mean - y), mean, mean


def _gaussian(eta: Array, y: Array) -> tuple[Array, Array, Array]:
    return -((y - eta) ** 2) / 2, eta, np.ones(len(eta))


BINOMIAL = Distribution(special.logit, special.expit, _binomial)
POISSON = Distribution(np.log, np.exp, _poisson)
GAUSSIAN = Distribution(np.asarray, np.asarray, _gaussian)  # with a variance of 1


@dataclass(frozen=True, eq=False)
class GLM(Likelihood):
    x: Matrix
    y: Array
    family: Distribution = BINOMIAL
    weights: Array | None = None
    offset: Array | None = None
    sampling: Sampling | None = field(default=None, kw_only=True)
    marks: Array | None = field(default=None, kw_only=True)  # a partition's rows that a fold trains

    def sums(self, beta: Array, curvature: bool = True) -> Sums:
        def block(rows: slice) -> tuple[Any, ...]:
            x = self.x[rows]
            loglik, residual, variance = self._terms(x @ beta, rows)
            with np.errstate(all="ignore"):
                information = gram(x, variance) if curvature else np.empty((0, 0))
                return loglik.sum(), residual @ x, information

        loglik, gradient, information = sum_rows(block, self.x)
        return Sums(float(loglik), gradient, information, np.diag(information))

    def tangents(self, betas: Array) -> tuple[Array, Array]:
        """In one pass, which reads each block of rows once for them all."""

        def block(rows: slice) -> tuple[Array, Array]:
            x, logliks = self.matrix[rows], np.empty(len(betas))
            residuals = x.linear_predictors(betas)
            for k, eta in enumerate(residuals):
                loglik, residuals[k], _ = self._terms(eta, rows)
                logliks[k] = loglik.sum()
            with np.errstate(all="ignore"):
                return logliks, residuals @ x

        return sum_rows(block, self.x)

    def _terms(self, eta: Array, rows: slice) -> Any:
        """Each row's log-likelihood, residual and variance, times its weight."""
        y, eta = self.y[rows], eta if self.offset is None else eta + self.offset[rows]
        with np.errstate(all="ignore"):  # the solver rejects a step that overflows
            loglik, mean, variance = self.family.moments(eta, y)
            terms = loglik, y - mean, variance
            return terms if self.weights is None else [own * self.weights[rows] for own in terms]

    def fitted(self, beta: Array) -> tuple[Array, Array]:
        """Each row's residual and variance, both times its weight."""
        eta = linear_predictor(self.x, beta, self.offset)
        _, mean, variance = self.family.moments(eta, self.y)
        weights = 1 if self.weights is None else self.weights
        return (self.y - mean) * weights, variance * weights

    def residuals(self, beta: Array) -> Array:
        return self.fitted(beta)[0]

    def row_information(self, beta: Array) -> Array:
        return self.fitted(beta)[1]

    def leverage(self, beta: Array, inverse: Array) -> Array:
        return self.fitted(beta)[1] * quadratic_form(self.x, inverse).clip(0)

    def firth_terms(self, beta: Array, inverse: Array, curvature: bool) -> tuple[Array, Array]:
        """For the binomial family: each row gains its leverage, half as an event and half not."""

        def block(rows: slice) -> tuple[Array, Array]:
            x = self.matrix[rows]
            eta = x @ beta if self.offset is None else x @ beta + self.offset[rows]
            _, mean, variance = self.family.moments(eta, self.y[rows])
            leverage = variance * x.quadratic_form(inverse).clip(0)
            if self.weights is not None:
                leverage *= self.weights[rows]
            information = x.gram(leverage * variance) if curvature else np.empty((0, 0))
            return (leverage * (0.5 - mean)) @ x, information

        return sum_rows(block, self.x)

    def eventless(self) -> Array:
        return (
            super().eventless() if self.family == GAUSSIAN else self.matrix.levels_without(self.y)
        )

    def null_start(self) -> Array:
        return intercept_start(self, self.family)


def intercept_start(likelihood: Likelihood, family: Distribution) -> Array:
    """Zeros, but for an intercept that fits the mean. The likelihood's parts are GLMs."""
    beta = np.zeros(likelihood.shape[1])
    if len(beta):
        others, mass, y, offset = likelihood.parts.total(_totals)
        level = np.nan if others else family.link(y / mass)
        beta[0] = level - offset / mass if np.isfinite(level) else 0
    return beta


def _totals(model: GLM) -> tuple[Any, ...]:
    """Whether the first column is other than an intercept, and three weighted sums."""
    weights = np.ones(len(model.y)) if model.weights is None else model.weights
    offset = 0 if model.offset is None else weights @ model.offset
    return (model.matrix.column(0) != 1).any(), weights.sum(), weights @ model.y, offset
