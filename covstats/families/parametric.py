"""Weibull and log-normal regression of survival times."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from covstats.cohort import Cohort
from covstats.core.family import Family
from covstats.core.measure import Measure
from covstats.core.model_frame import ModelFrame
from covstats.core.parameters import Label
from covstats.core.predictor import (
    DIGITS,
    Case,
    LinearPredictor,
    Link,
    Response,
    Target,
    WrittenRule,
)
from covstats.engine.accelerated import ERRORS, Accelerated
from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError
from covstats.formula import Formula, ModelData

_NEVER = -1e4  # the logarithm that stands for that of time 0


class Parametric(Family):
    link: ClassVar[Link]  # the distribution of the standardised error
    distribution: ClassVar[str]  # its name in a sentence

    kind, measure = "survival", Measure("Time ratio", "TR")
    direction = -1
    takes_strata = True  # so that `rows` can give its own reason
    scales_sandwich = False  # as in survreg

    def rows(self, formula: Formula, cohort: Cohort) -> ModelData:
        data = super().rows(formula, cohort).in_memory("This model")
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
        return data

    def likelihood(self, data: ModelData, x: Any) -> Accelerated:
        outcome, offset = data.outcome, data.offset()
        offset = np.zeros(data.n) if offset is None else offset
        error = ERRORS[self.name]
        return Accelerated(x, np.log(outcome.times), outcome.value, data.mass, offset, error)

    def ancillary(self, categories: tuple[str, ...]) -> list[Label]:
        return [Label("Log(scale)", "Log(scale)")]

    def response(self, ancillary: Array, categories: tuple[str, ...]) -> Acceleration:
        return Acceleration(link=self.link, ancillary=ancillary)

    def describe(self, data: ModelFrame) -> str:
        return (
            f"Time ratios were estimated with a {self.distribution} accelerated failure time model."
        )


def _hazard(z: Array) -> Array:
    return np.exp(np.minimum(z, 300))


class Weibull(Parametric):
    name, title, distribution = "weibull", "Weibull regression", "Weibull"
    link = Link(
        lambda z: -np.expm1(-_hazard(z)), lambda z: np.exp(z - _hazard(z)), "1 - exp(-exp({}))"
    )


class LogNormal(Parametric):
    name, title, distribution = "lognormal", "Lognormal regression", "lognormal"
    link = Link(special.ndtr, lambda z: np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), "pnorm({})")


@dataclass(frozen=True, eq=False)
class Acceleration(Response):
    """The one ancillary parameter is the logarithm of the scale."""

    def linked(self, eta: Array, target: Target) -> Array:
        started = target.times > 0
        log_time = np.log(np.where(started, target.times, 1))
        return np.where(started, (log_time - eta) / np.exp(self.ancillary[0]), _NEVER)

    def written(self, linear: LinearPredictor, times: Array) -> WrittenRule:
        z = f"(log(time) - LP) / {np.exp(self.ancillary[0]):.{DIGITS}g}"
        cases = tuple(Case("", f"Risk by time {time:g}", time) for time in times.tolist())
        return WrittenRule(self.link.rule.format(z), "time", cases=cases)
