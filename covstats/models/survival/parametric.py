"""Weibull and log-normal regression of survival times."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.engine.accelerated import ERRORS, Accelerated
from covstats.engine.blocks import Array, quadratic_form
from covstats.engine.intervals import critical_value
from covstats.engine.matrix import Matrix
from covstats.errors import DataError, FormulaError, check_choice
from covstats.formula import Formula, ModelData, replay
from covstats.formula.design import DesignColumn
from covstats.models.base.sampling import mass_of
from covstats.models.base.specification import check_outcome
from covstats.models.effects import inference
from covstats.models.regressions.regression import Regression
from covstats.models.regressions.regression_fit import RegressionFit


def parametric(
    formula: str,
    distribution: Literal["weibull", "lognormal"] = "weibull",
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    confidence: float = 0.95,
) -> Parametric:
    """Time ratios from an accelerated failure time model of `Surv(time, event)`. R's `survreg`.

    A ratio above 1 means a later event. The other options are as in `logistic`.
    """
    check_outcome(formula, survival=True, call="parametric")
    check_choice("distribution", distribution, ERRORS)
    model = Weibull if distribution == "weibull" else LogNormal
    return model(
        formula, weights=weights, frequencies=frequencies, cluster=cluster, confidence=confidence
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParametricFit(RegressionFit):
    specification: Parametric

    @property
    def scale(self) -> float:
        """The spread of log time. The Weibull shape is its inverse."""
        return float(np.exp(self.maximum.beta[-1]))

    @functools.cached_property
    def _coefficients(self) -> pd.DataFrame:
        return inference.coefficients(self, [DesignColumn("Log(scale)", "Log(scale)", "")])

    def _risk(self, cohort: Cohort, time: float | None) -> Array:
        return self._risk_interval(cohort, time)[:, 0]

    def _risk_interval(self, cohort: Cohort, time: float | None) -> Array:
        rows = replay(self.design, cohort)
        x, offset = self.matrix(rows).dense() / self.scale, rows.offset()
        if not time:
            return rows.spread(np.zeros((rows.n, 3)))
        log_time = np.log(time) - (0 if offset is None else offset)
        z = log_time / self.scale - x @ self.maximum.beta[:-1]
        variance = quadratic_form(np.column_stack([x, z]), self.maximum.covariance)
        margin = critical_value(self.specification.confidence) * np.sqrt(variance.clip(0))
        risk = ERRORS[self.specification.distribution].risk
        return rows.spread(risk(np.column_stack([z, z - margin, z + margin])))


@dataclass(frozen=True, kw_only=True)
class Parametric(Regression[ParametricFit]):
    distribution: ClassVar[str]
    measure = "Time ratio"
    abbreviation = "TR"
    scales_sandwich = False  # as in survreg

    def prepare(self, formula: Formula, cohort: Cohort) -> tuple[ModelData, Cohort]:
        data, cohort = super().prepare(formula, cohort)
        if formula.strata or not formula.intercept or data.outcome.entry is not None:
            raise FormulaError(
                "cs.parametric needs Surv(time, event), an intercept and no strata(). For delayed "
                "entry or strata, use cs.cox."
            )
        if zeros := int((data.outcome.times == 0).sum()):
            raise DataError(
                f"This model is of log time, but {data.outcome.time_label} is 0 in {zeros:,} rows. "
                "Give them part of a day, as in Surv(pmax(days, 0.5), death), or use cs.cox."
            )
        return replace(data, design=replace(data.design, intercept=True)), cohort

    def likelihood(self, data: ModelData, x: Matrix) -> Accelerated:
        offset = data.offset()
        return Accelerated(
            x,
            np.log(data.outcome.times),
            data.outcome.value,
            mass_of(data),
            np.zeros(data.n) if offset is None else offset,
            ERRORS[self.distribution],
        )

    def describe(self, data: ModelData) -> str:
        kind = "Weibull" if self.distribution == "weibull" else "lognormal"
        return f"Time ratios were estimated with a {kind} accelerated failure time model."

    def _fit_class(self) -> type[ParametricFit]:
        return ParametricFit


class Weibull(Parametric):
    distribution = "weibull"
    title = "Weibull regression"


class LogNormal(Parametric):
    distribution = "lognormal"
    title = "Lognormal regression"
