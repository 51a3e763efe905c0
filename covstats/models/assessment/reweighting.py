"""The bootstrap's short cut for a plain regression: counts as weights, from the full fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from covstats.engine.blocks import Array, linear_predictor
from covstats.evaluation.calibration import fitted
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.resampling import Resample
from covstats.evaluation.scored_cohort import ScoredCohort
from covstats.evaluation.validation import Refit
from covstats.formula import ModelData
from covstats.formula.variable import Rows
from covstats.models.regressions.logistic import Logistic
from covstats.models.survival.cox import Cox


@dataclass(frozen=True, eq=False)
class Reweighting:
    """A `Refit` that builds no design. A resample with no finite maximum gets the real one."""

    data: ModelData
    likelihood: Any
    start: Array
    everyone: Predictions
    selected: tuple[str, ...]
    refit: Refit

    @staticmethod
    def serves(fit: Any, final: ScoredCohort) -> bool:
        """Whether a refit would learn nothing but coefficients: no steps, knots or means."""
        spec, formula = fit.specification, fit.formula
        if type(spec) not in (Logistic, Cox) or spec.steps or spec.firth or spec.weights:
            return False
        variables = (*fit.design.variables, *fit.design.strata, *fit.design.offsets)
        written = {*formula.variables, *formula.strata, *formula.offsets}
        unlearnt = all(variable.expression in written for variable in variables)
        return unlearnt and fit.maximum.estimable.all() and fit.n == len(final.rows)

    def __call__(self, draw: Resample, rows: Rows) -> tuple[Predictions, tuple[str, ...]]:
        counts, full = draw.counts()[self.data.rows], self.likelihood
        drawn, is_survival = np.flatnonzero(counts), self.everyone.is_survival
        repeats = {"repeats": True} if is_survival else {}
        sample = replace(full.take(drawn), weights=counts[drawn].astype(float), **repeats)
        if not self.data.outcome.value @ counts or not (maximum := fitted(sample, self.start)):
            return self.refit(draw, rows)
        eta = self.data.spread(linear_predictor(full.x, maximum.beta, full.offset))
        if is_survival:
            return replace(self.everyone, score=eta, log_hazard=eta), self.selected
        return replace(self.everyone, score=special.expit(eta)), self.selected
