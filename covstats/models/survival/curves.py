"""What Kaplan-Meier curves and curves of cumulative incidence share."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from covstats.cohort import Cohort, as_cohort
from covstats.engine.blocks import Array
from covstats.engine.intervals import critical_value
from covstats.engine.kaplan_meier import ProductLimit, survival_band
from covstats.errors import check_choice, check_share
from covstats.formula import Coding, ModelData, PartitionedData, parse_formula
from covstats.models.base import methods, partitioned
from covstats.models.base.sampling import Sampled, sampling_note
from covstats.models.survival.baseline import checked_times
from covstats.models.survival.curve_groups import CurveGroups
from covstats.models.survival.follow_up import follow_up
from covstats.prose import percent
from covstats.render import Estimate, Style
from covstats.result import Method, Record, Result, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

Band = Literal["log", "log-log", "plain"]


@dataclass(frozen=True)
class CurveSpecification(Sampled):
    formula: str
    band: Band
    confidence: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("band", self.band, get_args(Band))
        check_share("confidence", self.confidence)

    @property
    def interval(self) -> str:
        return f"({percent(self.confidence)} CI)"

    def rows(self, data: Any, coding: Coding = "event") -> tuple[ModelData, Cohort]:
        cohort = as_cohort(data)
        formula = parse_formula(self.formula, cohort, self.apart(cohort))
        rows, cohort = self.sampled_rows(formula, cohort, coding, categorical=True)
        return partitioned.counted(rows) if isinstance(rows, PartitionedData) else rows, cohort

    def line(self, curve: ProductLimit, value: Array, log_error: Array, start: float) -> Line:
        band = survival_band(value, log_error, critical_value(self.confidence), self.band)
        low, high = (np.where(value == start, start, limit) for limit in band)
        return Line(curve, (value, low, high), start)


@dataclass(frozen=True, eq=False)
class Line:
    """An estimate and its two limits at the times of `curve`, and their value before those."""

    curve: ProductLimit
    steps: tuple[Array, Array, Array]
    start: float

    def at(self, times: Array) -> list[Array]:
        return [self.curve.at(part, times, self.start) for part in self.steps]

    def cells(self, times: Array) -> list[Estimate]:
        parts = zip(*self.at(times), strict=True)
        return [Estimate(value, low, high, percent=True) for value, low, high in parts]


@dataclass(frozen=True, eq=False, repr=False)
class GroupCurves(Result):
    specification: CurveSpecification
    cohort: Cohort
    groups: CurveGroups
    curves: tuple[ProductLimit, ...]  # for each group, the share who have had no event

    @property
    def n(self) -> int:
        return int(self.groups.count().sum())

    @property
    def events(self) -> int:
        return int(self.groups.count(self.groups.data.outcome.value != 0).sum())

    def follow_up(self) -> Summary:
        """Median follow-up and its quartiles by reverse Kaplan-Meier, and person-time."""
        return follow_up(self.groups.data, self.cohort, self.record())

    @functools.cached_property
    def _unweighted(self) -> Sequence[ProductLimit]:
        """Numbers at risk are of patients, whatever their weights."""
        if self.groups.sampling.weights is None:
            return self.curves
        return [members.curve(weighted=False) for members in self.groups.members()]

    def _tidy(self, lines: Sequence[Line], name: str, times: Any) -> pd.DataFrame:
        parts = []
        for group, line, curve in zip(self.groups.names, lines, self._unweighted, strict=True):
            exits = curve.events + curve.censored > 0
            at = curve.time[exits] if times is None else checked_times(times)
            numbers = dict(zip([name, "conf_low", "conf_high"], line.at(at), strict=True))
            counts = {"group": group, "time": at, "at_risk": curve.at_risk_at(at)}
            parts.append(pd.DataFrame(counts | numbers))
        return pd.concat(parts, ignore_index=True)

    def _plot(
        self, labels: Sequence[str], lines: Sequence[Line], style: Style | None, **text: Any
    ) -> Figure:
        from covstats.render.step_plot import StepCurve, curve_plot

        curves = []
        for label, line in zip(labels, lines, strict=True):
            time = line.curve.time
            value, low, high = (np.append(line.start, part) for part in line.steps)
            marks = time[line.curve.censored > 1e-9]
            curves.append(StepCurve(label, np.append(0, time), value, low, high, marks))
        bands = f"Bands are {percent(self.specification.confidence)} pointwise confidence intervals"
        return curve_plot(
            curves,
            x_label=self.groups.data.outcome.time_label,
            at_risk=lambda ticks: np.array([c.at_risk_at(ticks) for c in self._unweighted]),
            notes=[f"{bands}; marks show censoring.", *self.groups.notes()],
            style=style,
            **text,
        )

    def _record(self, title: str, estimator: str, variance: str, test: str | None) -> Record:
        spec, data = self.specification, self.groups.data
        scale = "untransformed" if spec.band == "plain" else spec.band
        text = (
            f"{estimator}, with {percent(spec.confidence)} confidence intervals from {variance} "
            f"on the {scale} scale."
        )
        told = [*methods.of_rows(title, data), Method("model", text)]
        if sampled := sampling_note(data, self.groups.sampling.robust):
            told.append(
                Method("clusters" if self.groups.sampling.cluster_count else "model", sampled)
            )
        if test:
            told.append(Method("inference", f"Curves were compared by {test}."))
        sample = methods.sample_of(title[0].upper() + title[1:], data, self.cohort)
        return self.cohort.record(sample) + Record(tuple(told))


def table_times(times: Sequence[float]) -> Array:
    return checked_times(times) if np.size(times) else np.array([])
