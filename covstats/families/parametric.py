"""Regression of survival times that follow a distribution: a named one, or a spline."""

from __future__ import annotations

from abc import abstractmethod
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
from covstats.engine.lifetimes import Lifetime, Lifetimes
from covstats.engine.maximum import Maximum
from covstats.engine.newton import Likelihood
from covstats.engine.survival_distributions import GeneralisedGamma
from covstats.errors import DataError, FormulaError
from covstats.formula import Formula, ModelData, Node, Outcome
from covstats.formula.outcome import is_interval, read_interval
from covstats.partitions import refuse

_NEVER = -1e4  # the logarithm that stands for that of time 0


class Distributed(Family):
    """Its events may be known only to an interval."""

    kind = "survival"
    takes_strata = True  # so that `rows` can give its own reason
    scales_sandwich = False  # as in survreg

    @property
    @abstractmethod
    def lifetime(self) -> Lifetime: ...

    def read_outcome(self, node: Node, cohort: Cohort) -> Outcome:
        if is_interval(node):
            return read_interval(node, cohort)
        return super().read_outcome(node, cohort)

    def rows(self, formula: Formula, cohort: Cohort) -> ModelData:
        if cohort.partitioned:
            refuse("This model")
        data = super().rows(formula, cohort).in_memory()
        if formula.strata or not formula.intercept:
            raise FormulaError(
                "This model needs an intercept and no strata(). For strata, use cs.cox."
            )
        if data.outcome.earliest is None and (zeros := int((data.outcome.times == 0).sum())):
            raise DataError(
                f"This model is of log time, but {data.outcome.time_label} is 0 in {zeros:,} rows. "
                "Give them part of a day, as in Surv(pmax(days, 0.5), death), or use cs.cox."
            )
        return data

    def likelihood(self, data: ModelData, x: Any) -> Likelihood:
        outcome, zeros = data.outcome, np.zeros(data.n)
        ends: Any = outcome.earliest, outcome.latest
        if outcome.earliest is None:
            ends = outcome.times, np.where(outcome.value, outcome.times, np.inf)
        entry, offset = (zeros if own is None else own for own in (outcome.entry, data.offset()))
        return Lifetimes(x, entry, ends[0], ends[1], data.mass, offset, self.lifetime)

    def response(self, ancillary: Array, categories: tuple[str, ...]) -> Response:
        return CumulativeHazard(self.lifetime, link=_OF_LOG_HAZARD, ancillary=ancillary)

    def notes(self, data: ModelFrame, maximum: Maximum) -> list[str]:
        if data.outcome.earliest is None:
            return []
        return ["Times were interval-censored. Any person-time counts to each interval's middle."]

    def libraries(self, data: ModelFrame) -> tuple[str, ...]:
        return ("lifelines",)

    def censoring(self, data: ModelFrame) -> str:
        """To end the model's sentence in the methods."""
        return "" if data.outcome.earliest is None else ", for interval-censored times"


class Parametric(Distributed):
    distribution: ClassVar[str]  # its name in a sentence

    measure, direction = Measure("Time ratio", "TR"), -1

    def rows(self, formula: Formula, cohort: Cohort) -> ModelData:
        if (data := super().rows(formula, cohort)).outcome.entry is not None:
            raise FormulaError(
                "cs.parametric needs Surv(time, event). For delayed entry, use cs.cox or "
                "cs.royston_parmar."
            )
        return data

    def ancillary(self, categories: tuple[str, ...]) -> list[Label]:
        return [Label("Log(scale)", "Log(scale)")]

    def describe(self, data: ModelFrame) -> str:
        return (
            f"Time ratios were estimated with a {self.distribution} accelerated failure time "
            f"model{self.censoring(data)}."
        )


class FreeShape(Parametric):
    name, title = "generalised gamma", "Generalised gamma regression"
    distribution, lifetime = "generalised gamma", GeneralisedGamma()

    def ancillary(self, categories: tuple[str, ...]) -> list[Label]:
        return [*super().ancillary(categories), Label("Q", "Q")]


class FixedShape(Parametric):
    """With exact times it needs no lifelines, and nor do its predictions."""

    link: ClassVar[Link]  # the distribution of the standardised error

    def likelihood(self, data: ModelData, x: Any) -> Likelihood:
        outcome, offset = data.outcome, data.offset()
        if outcome.earliest is not None:
            return super().likelihood(data, x)
        offset = np.zeros(data.n) if offset is None else offset
        error = ERRORS[self.name]
        return Accelerated(x, np.log(outcome.times), outcome.value, data.mass, offset, error)

    def response(self, ancillary: Array, categories: tuple[str, ...]) -> Acceleration:
        return Acceleration(link=self.link, ancillary=ancillary)

    def libraries(self, data: ModelFrame) -> tuple[str, ...]:
        return () if data.outcome.earliest is None else super().libraries(data)


def _hazard(z: Array) -> Array:
    return np.exp(np.minimum(z, 300))


_OF_LOG_HAZARD = Link(
    lambda z: -np.expm1(-_hazard(z)), lambda z: np.exp(z - _hazard(z)), "1 - exp(-exp({}))"
)


class Weibull(FixedShape):
    name, title, distribution = "weibull", "Weibull regression", "Weibull"
    link, lifetime = _OF_LOG_HAZARD, GeneralisedGamma(fixed=1)


class LogNormal(FixedShape):
    name, title, distribution = "lognormal", "Lognormal regression", "lognormal"
    link = Link(special.ndtr, lambda z: np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), "pnorm({})")
    lifetime = GeneralisedGamma(fixed=0)


@dataclass(frozen=True, eq=False)
class CumulativeHazard(Response):
    """Predictions on the scale of the log cumulative hazard."""

    lifetime: Lifetime

    def linked(self, eta: Array, target: Target) -> Array:
        started = target.times > 0
        times = np.where(started, target.times, 1)
        with np.errstate(all="ignore"):
            hazard = self.lifetime.cumulative_hazard(times)(eta, self.ancillary)
            return np.where(started, np.log(hazard.clip(0)).clip(_NEVER), _NEVER)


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
