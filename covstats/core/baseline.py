"""The response of a proportional-hazards model: each stratum's cumulative baseline hazard."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from covstats.core.predictor import (
    Case,
    Derivatives,
    LinearPredictor,
    Link,
    Response,
    Target,
    WrittenRule,
)
from covstats.engine.blocks import Array
from covstats.engine.cox import Baseline
from covstats.errors import DataError, OptionError, examples
from covstats.formula import DesignRows, ModelData

CUMULATIVE_HAZARD = Link(lambda h: -np.expm1(-h), lambda h: np.exp(-h), "1 - exp(-{})")


@dataclass(frozen=True, eq=False)
class BaselineHazard(Response):
    """Step functions, one stratum after another. The last step is a spare zero."""

    strata: tuple[tuple[str, ...], ...]
    starts: Array  # where each stratum's steps begin, and the last one's end
    follow_up: Array  # each stratum's last time
    time: Array
    hazard: Array
    variance: Array  # of the hazard, were the coefficients known
    shift: float  # the linear predictor that has this hazard
    link: Link = field(default=CUMULATIVE_HAZARD, kw_only=True)

    @classmethod
    def of(cls, baseline: Baseline, data: ModelData) -> BaselineHazard:
        strata = data.strata
        follow_up = np.zeros(len(strata.levels))
        np.maximum.at(follow_up, strata.codes, data.outcome.times)
        starts = np.searchsorted(baseline.stratum, np.arange(len(follow_up) + 1))
        hazard, variance = np.append(baseline.hazard, 0), np.append(baseline.variance, 0)
        return cls(
            strata.levels, starts, follow_up, baseline.time, hazard, variance, baseline.shift
        )

    def target(self, rows: DesignRows, times: Array) -> Target:
        self._check_followed(times)
        position = {levels: code for code, levels in enumerate(self.strata)}
        if unseen := [", ".join(levels) for levels in rows.strata.levels if levels not in position]:
            raise DataError(f"The model has no baseline hazard for the strata {examples(unseen)}.")
        codes = np.array([position[levels] for levels in rows.strata.levels], np.intp)
        return Target(times, codes[rows.strata.codes])

    def linked(self, eta: Array, target: Target) -> Array:
        """The cumulative hazard, which is missing after the follow-up of the row's stratum."""
        present, own = self.present(target)
        hazard = self.hazard[self.steps(present, target.times)]
        hazard[target.times > self.follow_up[present, None]] = np.nan
        return (hazard if len(present) == 1 else hazard[own]) * self.relative(eta)

    def derivatives(self, eta: Array, target: Target) -> Derivatives:
        return Derivatives([self.linked(eta, target)], [], self.relative(eta))

    def relative(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta - self.shift, 300))

    def present(self, target: Target) -> tuple[Array, Array]:
        """The strata that some rows have, and each row's position among them."""
        found = np.bincount(target.strata, minlength=len(self.strata)) > 0
        return np.flatnonzero(found), (np.cumsum(found) - 1)[target.strata]

    def steps(self, strata: Array, times: Array) -> Array:
        """The step in force, by stratum and time."""
        steps = np.full((len(strata), len(times)), -1)
        for found, stratum in zip(steps, strata, strict=True):
            first, end = self.starts[stratum : stratum + 2]
            passed = np.searchsorted(self.time[first:end], times, "right")
            found[passed > 0] = first + passed[passed > 0] - 1
        return steps

    def written(self, linear: LinearPredictor, times: Array) -> WrittenRule:
        cases = []
        for stratum, time, survival in self.survival(linear, times):
            label, risk = f"At time {time:g}", f"Risk by time {time:g}"
            if stratum:
                label, risk = f"{label}, in {stratum}", f"{risk}, {stratum}"
            cases.append(Case(label, risk, survival))
        return WrittenRule("1 - S0^exp(LP)", "S0", "Baseline survival, S0", tuple(cases))

    def survival(self, linear: LinearPredictor, times: Array) -> Iterator[tuple[str, float, float]]:
        """By stratum and time, survival where the linear predictor is 0."""
        self._check_followed(times)
        every = np.arange(len(self.strata))
        hazards = self.linked(np.zeros((len(every), 1)), Target(times, every))
        for levels, own in zip(self.strata, hazards, strict=True):
            named = zip(linear.design.strata, levels, strict=True)
            stratum = ", ".join(f"{variable.label} = {level}" for variable, level in named)
            for time, hazard in zip(times.tolist(), own, strict=True):
                if not np.isnan(hazard):
                    yield stratum, time, float(np.exp(-hazard))

    def _check_followed(self, times: Array) -> None:
        if times.max() > (end := self.follow_up.max()):
            raise OptionError(
                f"Follow-up ends at {end:g}, so the risk by {times.max():g} is unknown."
            )
