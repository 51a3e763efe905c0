"""A likelihood at many sets of coefficients, one a row of `betas`, for two matrix products."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covstats.engine.blocks import Array, share_out, sum_blocks
from covstats.engine.glm_likelihood import BINOMIAL, GLM
from covstats.engine.partial_likelihood import CoxLikelihood, PartialLikelihood
from covstats.engine.partitioned_likelihood import PartitionedGLM
from covstats.engine.risk_sets import Compensator

Penalisable = GLM | PartitionedGLM | CoxLikelihood

_HELD = 16_000_000  # linear predictors that a Cox model holds at once


def gradients(model: Penalisable, betas: Array) -> Array:
    if isinstance(model, PartialLikelihood):
        return _in_batches(functools.partial(_cox_gradients, model), betas, len(model.x))
    if isinstance(model, CoxLikelihood):
        return np.array([model.sums(beta, False).gradient for beta in betas])
    return model.parts.total(functools.partial(_glm_gradients, betas))


def glm_residuals(model: GLM, rows: slice, betas: Array, variances: Array | None = None) -> Array:
    """Those of some rows, times their weights. It fills in the `variances` likewise."""
    mean = _predictors(model, rows, model.matrix[rows], betas)
    return _residuals(model, rows, mean, variances)


def glm_logliks(betas: Array, model: GLM, least: float = -np.inf) -> Array:
    """No binary outcome's log-probability, or its opposite's, is counted as below `least`."""

    def block(rows: slice) -> tuple[Array]:
        etas = _predictors(model, rows, model.matrix[rows], betas)
        loglik = model.family.moments(etas, model.y[rows])[0]
        if model.family == BINOMIAL:
            loglik = loglik.clip(least, np.log1p(-np.exp(least)))
        return (loglik.sum(axis=1) if model.weights is None else loglik @ model.weights[rows],)

    return sum_blocks(block, len(model.y))[0]


def cox_logliks(betas: Array, models: Sequence[PartialLikelihood]) -> Array:
    """A column for each of the `models`, which differ only in their weights."""

    def logliks(eta: Array) -> list[float]:
        eta -= eta.max()
        observed, found = [model.sets.events @ eta for model in models], []
        np.exp(eta, out=eta)
        for model, own in zip(models, observed, strict=True):
            risk = eta if model.weights is None else eta * model.weights
            totals = model.sets.to_steps(model.sets.suited_to(risk).at_risk(risk))
            found.append(own - model.sets.step_weight @ np.log(totals))
        return found

    def batch(own: Array) -> Any:
        return share_out(logliks, list(_all_predictors(models[0], own)), len(models[0].x))

    return _in_batches(batch, betas, len(models[0].x))


def _predictors(model: GLM | PartialLikelihood, rows: slice, x: Any, betas: Array) -> Array:
    used = betas.any(axis=0)
    if used.mean() < min(0.1 + len(betas) / 20, 0.7):  # it repays the copy
        x, betas = x.among(used), betas[:, used]
    etas = x.linear_predictors(betas)
    return etas if model.offset is None else etas + model.offset[rows]


def _residuals(model: GLM, rows: slice, mean: Array, variances: Array | None = None) -> Array:
    if model.family == BINOMIAL:  # in place, and several times faster than expit
        with np.errstate(over="ignore"):
            np.exp(np.negative(mean, out=mean), out=mean)
        np.reciprocal(np.add(mean, 1, out=mean), out=mean)
    weights = 1 if model.weights is None else model.weights[rows]
    if variances is not None:
        variances[:] = weights * (
            np.maximum(mean * (1 - mean), 1e-12) if model.family == BINOMIAL else 1
        )
    residuals = np.subtract(model.y[rows], mean, out=mean)
    return residuals if model.weights is None else np.multiply(residuals, weights, out=residuals)


def _glm_gradients(betas: Array, model: GLM) -> Array:
    def block(rows: slice) -> tuple[Array]:
        x = model.matrix[rows]
        return (_residuals(model, rows, _predictors(model, rows, x, betas)) @ x,)

    return sum_blocks(block, len(model.y))[0]


def _all_predictors(model: PartialLikelihood, betas: Array) -> Array:
    etas = np.empty((len(betas), len(model.x)))

    def block(rows: slice) -> tuple[()]:
        etas[:, rows] = _predictors(model, rows, model.matrix[rows], betas)
        return ()

    sum_blocks(block, len(model.x))
    return etas


def _cox_gradients(model: PartialLikelihood, betas: Array) -> Array:
    def to_residuals(eta: Array) -> None:
        eta -= eta.max()
        risk = np.exp(eta, out=eta)
        if model.weights is not None:
            risk *= model.weights
        with np.errstate(all="ignore"):  # the solver shortens a step that empties a risk set
            np.subtract(model.sets.events, Compensator(model.sets, risk).expected(1), out=eta)

    values = _all_predictors(model, betas)
    share_out(to_residuals, list(values), len(model.x))
    return sum_blocks(lambda rows: (values[:, rows] @ model.matrix[rows],), len(model.x))[0]


def _in_batches(task: Callable[[Array], Any], betas: Array, rows: int) -> Array:
    count = min(len(betas) * rows // _HELD + 1, len(betas) // 8 + 1)
    return np.concatenate([task(own) for own in np.array_split(betas, count)])
