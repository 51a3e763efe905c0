"""Logistic regression on our own solver, in the shape of a scikit-learn classifier."""

from __future__ import annotations

from typing import Self

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin

from covstats.engine.blocks import Array, linear_predictor
from covstats.engine.glm_likelihood import GLM
from covstats.engine.newton import NoConvergence, maximise

_INTERCEPT_SCALE = 10.0
_MAX_STEPS = 1000


class LogisticClassifier(ClassifierMixin, BaseEstimator):
    """Unpenalised; or with `prior_scale`, with the Cauchy priors of R's `arm::bayesglm`."""

    def __init__(self, prior_scale: float | None = None) -> None:
        self.prior_scale = prior_scale

    def fit(self, x: Array, y: Array, sample_weight: Array | None = None) -> Self:
        means = x.mean(axis=0, dtype=float)
        design = np.ones((len(x), 1 + len(means)), order="F")
        np.subtract(x, means, out=design[:, 1:])
        design[:, 1:][:, np.ptp(x, axis=0) == 0] = 0  # a constant must not be left as rounding
        likelihood = GLM(design, y.astype(float), weights=sample_weight)
        if self.prior_scale is None:
            beta = maximise(likelihood).beta
        else:
            beta = _posterior_mode(likelihood, self.prior_scale)
        self.classes_ = np.array([0, 1])
        self.coef_, self.intercept_ = beta[None, 1:], beta[:1] - means @ beta[1:]
        return self

    def decision_function(self, x: Array) -> Array:
        return linear_predictor(x, self.coef_[0]) + self.intercept_

    def predict_proba(self, x: Array) -> Array:
        return special.expit(np.outer(self.decision_function(x), [-1, 1]))

    def predict(self, x: Array) -> Array:
        return (self.decision_function(x) > 0).astype(int)


def _posterior_mode(likelihood: GLM, prior_scale: float) -> Array:
    """Gelman and others' (2008) approximate EM: a Cauchy prior is a normal of unknown variance."""
    scales = np.array([prior_scale / _spread(column) for column in likelihood.matrix.dense().T])
    scales[0] = _INTERCEPT_SCALE
    beta, variance = likelihood.null_start(), scales**2
    for _ in range(_MAX_STEPS):
        sums = likelihood.sums(beta)
        covariance = np.linalg.inv(sums.information + np.diag(1 / variance))
        step = covariance @ (sums.gradient - beta / variance)
        # No row's log-odds moves by more than 5 at once, so a step cannot overshoot far.
        beta = beta + step / max(np.abs(likelihood.x @ step).max() / 5, 1)
        variance = (beta**2 + np.diag(covariance) + scales**2) / 2
        if (step**2 < 1e-12 * np.diag(covariance)).all():
            return beta
    raise NoConvergence


def _spread(column: Array) -> float:
    """The range of a column with two values, and twice the SD of any other."""
    low, high = column.min(), column.max()
    if ((column == low) | (column == high)).all():
        return high - low or 1.0
    return 2 * column.std(ddof=1)
