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
    total: Sums | None  # of all rows at the `start`, if each row's part is its own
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
        likelihood, start = model.likelihood(), model.maximum.beta
        total = None if everyone.is_survival else likelihood.sums(start)
        return cls(data, likelihood, start, total, everyone, model.selected, refit)

    def __call__(self, draw: Resample, rows: Rows) -> tuple[Predictions, tuple[str, ...]]:
        counts, full = draw.counts()[self.data.rows], self.likelihood
        if not self.data.outcome.value @ counts or (beta := self._estimates(counts)) is None:
            return self.refit(draw, rows)
        eta = self.data.spread(linear_predictor(full.x, beta, full.offset))[rows]
        everyone = self.everyone.take(rows)
        if everyone.is_survival:
            return replace(everyone, score=eta, log_hazard=eta), self.selected
        return replace(everyone, score=special.expit(eta)), self.selected

    def _estimates(self, counts: Array) -> Array | None:
        """Steps use the resample's own information, so a column that it lacks is noticed."""
        full, start = self.likelihood, self.start
        if self.total and counts.max() == 1:  # a fold, which has all but a few of the rows
            sample, total = full.reweighted(counts * 1.0), self.total
            loglik, gradient, information, _ = full.take(np.flatnonzero(counts == 0)).sums(start)
            information = total.information - information
            sums = Sums(
                total.loglik - loglik, total.gradient - gradient, information, total.magnitude
            )
        else:
            drawn, repeats = np.flatnonzero(counts), {} if self.total else {"repeats": True}
            sample = replace(full.take(drawn), weights=counts[drawn].astype(float), **repeats)
            sums = sample.sums(start)
        if (beta := maximum_near(sample, start, sums)) is not None:
            return beta
        maximum = fitted(sample, start)
        return maximum.beta if maximum else None
