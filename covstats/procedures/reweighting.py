"""Resampling a plain regression: one design, with counts as weights, from the full fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from covstats.cohort.resampling import Resample
from covstats.core.model import Model
from covstats.core.regression import SingleRegression
from covstats.engine.blocks import Array, linear_predictor
from covstats.engine.nearby import maximum_near
from covstats.engine.newton import Sums
from covstats.evaluation.calibration import fitted
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.validation import Refit
from covstats.formula import ModelData
from covstats.formula.variable import Rows


@dataclass(frozen=True, eq=False)
class Reweighting:
    """A `Refit` that builds no design. A resample with no finite maximum gets the real one."""

    data: ModelData
    likelihood: Any
    start: Array
    total: Sums  # of all the rows, at the `start`
    covariance: Array
    everyone: Predictions
    selected: tuple[str, ...]
    refit: Refit

    @classmethod
    def of(cls, model: Model, everyone: Predictions, refit: Refit) -> Reweighting | None:
        """None unless a refit would learn nothing but coefficients: no steps, knots or means."""
        if not isinstance(model, SingleRegression) or model.analysis.plan:
            return None
        family, design, formula, data = model.family, model.design, model.formula, model.rows
        if not family.refits_by_weights or family.firth or data.sampling.weights is not None:
            return None
        if design.varying:
            return None
        written = {*formula.variables, *formula.strata, *formula.offsets}
        if any(
            v.expression not in written
            for v in (*design.variables, *design.strata, *design.offsets)
        ):
            return None
        if not model.maximum.estimable.all() or data.n != everyone.complete.sum():
            return None
        likelihood, maximum = model.likelihood(), model.maximum
        around = maximum.beta, likelihood.sums(maximum.beta), maximum.inverse_information
        return cls(data, likelihood, *around, everyone, model.selected, refit)

    def __call__(self, draw: Resample, rows: Rows) -> tuple[Predictions, tuple[str, ...]]:
        counts = draw.counts()[self.data.rows]
        if not self.data.outcome.value @ counts or (beta := self._estimates(counts)) is None:
            return self.refit(draw, rows)
        eta, everyone = self._predictor(beta, rows), self.everyone.take(rows)
        if everyone.is_survival:
            return replace(everyone, score=eta, log_hazard=eta), self.selected
        return replace(everyone, score=special.expit(eta)), self.selected

    @np.errstate(all="ignore")  # a step that overflows is left to the solver
    def _estimates(self, counts: Array) -> Array | None:
        """The last steps use the resample's own information, so a column that it lacks shows."""
        full, total, beta = self.likelihood, self.total, self.start
        if counts.max() == 1 and not self.everyone.is_survival:  # the total, less a few rows' part
            sample, out = full.reweighted(counts * 1.0), full.take(np.flatnonzero(counts == 0))
            loglik, gradient, information, _ = out.sums(beta)
            sums = Sums(
                total.loglik - loglik,
                total.gradient - gradient,
                total.information - information,
                total.magnitude,
            )
        else:
            drawn = np.flatnonzero(counts)
            repeats = {"repeats": True} if self.everyone.is_survival else {}
            sample = replace(full.take(drawn), weights=counts[drawn].astype(float), **repeats)
            beta = beta + self.covariance @ sample.sums(beta, False).gradient / counts.mean()
            sums = sample.sums(beta)
        if (found := maximum_near(sample, beta, sums)) is not None:
            return found
        maximum = fitted(sample, self.start)
        return maximum.beta if maximum else None

    def _predictor(self, beta: Array, rows: Rows) -> Array:
        """For some of the cohort's rows; NaN in those that are not complete."""
        x, offset = self.likelihood.matrix, self.likelihood.offset
        if isinstance(rows, slice):
            return self.data.spread(linear_predictor(x, beta, offset))[rows]
        places = self.data.spread(np.arange(self.data.n))[rows]
        own = np.nan_to_num(places).astype(np.intp)
        eta = linear_predictor(x[own], beta, None if offset is None else offset[own])
        return np.where(np.isnan(places), np.nan, eta)
