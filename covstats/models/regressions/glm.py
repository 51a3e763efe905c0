"""What logistic, Poisson and linear regression share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np

from covstats.cohort import Cohort
from covstats.engine.blocks import Array, linear_predictor, quadratic_form
from covstats.engine.glm import GLM, Family
from covstats.engine.intervals import critical_value
from covstats.engine.matrix import Matrix
from covstats.errors import FitError, FormulaError
from covstats.formula import ModelData, PartitionedData, replay
from covstats.models.base import partitioned
from covstats.models.base.sampling import sampling_of
from covstats.models.effects import standardisation
from covstats.models.regressions.regression import Regression
from covstats.models.regressions.regression_fit import RegressionFit
from covstats.result import Summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GeneralisedFit(RegressionFit):
    specification: Generalised[Any]

    def likelihood(self) -> GLM:
        return self.specification.likelihood(self.rows, self.matrix(self.rows))

    def standardise(self, exposure: str, at: Sequence[Any] | None = None) -> Summary:
        """Average risks, rates or means with everyone at each level, and their contrasts.

        `at` gives the values to compare, the reference first; a numeric exposure needs it.
        """
        return standardisation.standardise(self, exposure, at)

    def _risk(self, cohort: Cohort, time: float | None) -> Array:
        rows = replay(self.design, cohort)
        return rows.spread(self._mean(self.centred_predictor(rows)))

    def _risk_interval(self, cohort: Cohort, time: float | None) -> Array:
        rows = replay(self.design, cohort)
        x = self.matrix(rows)
        eta = linear_predictor(x, self.maximum.beta, rows.offset())
        error = np.sqrt(quadratic_form(x, self.maximum.covariance).clip(0))
        margin = critical_value(self.specification.confidence, self.df) * error
        return rows.spread(self._mean(np.column_stack([eta, eta - margin, eta + margin])))

    def _mean(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):
            mean = self.specification.family.mean(eta)
        # A log link does not keep a risk below 1 by itself.
        return np.minimum(mean, 1) if self.specification.predicts == "risk" else mean


AnyGeneralisedFit = TypeVar("AnyGeneralisedFit", bound=GeneralisedFit, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Generalised(Regression[AnyGeneralisedFit]):
    family: ClassVar[Family]

    def likelihood(self, data: ModelData, x: Matrix) -> GLM:
        refuse_strata(data)
        if self.coding == "event" and data.events == data.n:
            raise FitError(f"All {data.n:,} rows have the event ({data.outcome.definition}).")
        return glm_of(data, x, self.family)


def glm_of(data: ModelData, x: Matrix, family: Family) -> GLM:
    if isinstance(data, PartitionedData):
        return partitioned.glm(x, family)
    return GLM(x, data.outcome.value, family, sampling_of(data).mass, data.offset())


def refuse_strata(data: ModelData) -> None:
    if data.design.strata:
        raise FormulaError("strata() needs cs.cox or cs.conditional_logistic. Use factor().")
