"""Proportional hazards with a spline for the baseline: Royston and Parmar's model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from covstats.cohort.identifiers import GROUP
from covstats.core.measure import HAZARD_RATIO
from covstats.core.model_frame import ModelFrame
from covstats.core.parameters import Label
from covstats.core.predictor import Case, LinearPredictor, Response, Target, WrittenRule
from covstats.engine.blocks import Array
from covstats.engine.maximum import Maximum
from covstats.engine.newton import Likelihood
from covstats.engine.survival_distributions import SplineHazard
from covstats.errors import FitError, OptionError, check_count
from covstats.families.parametric import CumulativeHazard, Distributed
from covstats.prose import several

_MOST_DF, _ROUNDING = 10, 1e-4
_FAR = 0.75  # of the others' range of log times, whose lower tail is long


@dataclass(frozen=True, kw_only=True)
class RoystonParmar(Distributed):
    df: int = 3
    knots: tuple[float, ...] = ()  # times; if none are given, `df` + 1 are `learnt`
    at_centiles: bool = False

    name, title = "royston-parmar", "Royston-Parmar regression"
    measure = HAZARD_RATIO

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("df", self.df, 1, _MOST_DF)
        numeric = all(isinstance(knot, int | float) and knot < np.inf for knot in self.knots)
        counted = len(self.knots) in (0, self.df + 1)
        if not (numeric and counted and (np.diff([0, *self.knots]) > 0).all()):
            raise OptionError(f"knots must be rising times above 0, not {self.knots!r}.")

    @property
    def lifetime(self) -> SplineHazard:
        return SplineHazard(self.knots)

    def learnt(self, data: ModelFrame) -> RoystonParmar:
        if self.knots:
            return self
        knots = np.quantile(_log_times(data), np.linspace(0, 1, self.df + 1))
        if not (np.diff(knots) > 0).all():
            raise FitError(
                f"The events have too few distinct times for df={self.df}. Use a smaller df, give "
                "knots=, or use cs.parametric."
            )
        return replace(self, knots=tuple(np.exp(knots).tolist()), at_centiles=True)

    def maximise(self, likelihood: Likelihood) -> Maximum:
        found = super().maximise(likelihood)
        hazard = self.lifetime.cumulative_hazard(np.geomspace(self.knots[0], self.knots[-1], 200))
        logs = np.log(hazard(found.beta[:1], found.beta[-self.df :]))
        if (np.maximum.accumulate(logs) - logs).max() > _ROUNDING:
            raise FitError(
                "The spline has a negative hazard where events are sparse, so survival would "
                "rise. Use a smaller df, or give knots= among the bulk of the events."
            )
        return found

    def disclosures(self, data: ModelFrame) -> list[str]:
        """The outer knots are the first and last events' own times."""
        times = np.sort(_log_times(data))
        if not self.at_centiles or len(times) < GROUP:  # so few events are refused anyway
            return []
        gap = max(times[GROUP - 1] - times[0], times[-1] - times[-GROUP])
        if gap <= _FAR * (times[-GROUP] - times[GROUP - 1]):
            return []
        return ["A knot is the time of a patient who is far from the others. Give your own knots=."]

    def ancillary(self, categories: tuple[str, ...]) -> list[Label]:
        return [Label(f"gamma{k}", f"gamma{k}") for k in range(1, self.df + 1)]

    def response(self, ancillary: Array, categories: tuple[str, ...]) -> Response:
        link = super().response(ancillary, categories).link
        return SmoothBaseline(self.lifetime, link=link, ancillary=ancillary)

    def describe(self, data: ModelFrame) -> str:
        places = f"at times {', '.join(f'{knot:g}' for knot in self.knots)}"
        if self.at_centiles:
            places = "at equally spaced centiles of the event times"
        return (
            f"Hazard ratios were estimated with a Royston-Parmar model{self.censoring(data)}. Its "
            "log cumulative hazard was a natural cubic spline in log time, with "
            f"{several(len(self.knots), 'knot')} {places}."
        )


def _log_times(data: ModelFrame) -> Array:
    """Of each patient's event."""
    rows = data.in_memory()
    events = rows.sampling.copies(rows.n) * rows.outcome.value
    return np.log(rows.outcome.times.repeat(events.astype(np.intp)))


@dataclass(frozen=True, eq=False)
class SmoothBaseline(CumulativeHazard):
    def written(self, linear: LinearPredictor, times: Array) -> WrittenRule:
        logs = self.linked(np.zeros((1, 1)), Target(times, np.zeros(1, np.intp)))[0]
        cases = (
            Case(f"At time {time:g}", f"Risk by time {time:g}", log)
            for time, log in zip(times.tolist(), logs.tolist(), strict=True)
        )
        meaning = "Spline in log time, s"
        return WrittenRule(self.link.rule.format("s + LP"), "s", meaning, tuple(cases))
