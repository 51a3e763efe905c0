"""What Kaplan-Meier curves and curves of cumulative incidence share."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from covstats.cohort import as_cohort
from covstats.cohort.study import StudyDesign
from covstats.core.model import checked_times
from covstats.core.model_frame import facts_of, model_frame, sample_of
from covstats.core.parameters import correction_note
from covstats.curves.counted_rows import counted_rows
from covstats.curves.curve_groups import CurveGroups
from covstats.curves.follow_up import follow_up
from covstats.engine.blocks import Array
from covstats.engine.kaplan_meier import ProductLimit, survival_band
from covstats.errors import check_choice, check_share
from covstats.facts import CurveTests
from covstats.formula import ModelData, PartitionedData, parse_formula, read_outcome
from covstats.formula.model_data import OutcomeReader
from covstats.prose import percent
from covstats.render import Estimate, Style
from covstats.result import Method, Record, Result, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure
    from covstats.render.view import View

Band = Literal["log", "log-log", "plain"]
Beneath = str | Sequence[str]

_HEADINGS = {
    "at_risk": "Number at risk",
    "events": "Cumulative events",
    "censored": "Cumulative censored",
}


@dataclass(frozen=True)
class CurveSpecification:
    formula: str
    band: Band
    confidence: float
    study: StudyDesign

    def __post_init__(self) -> None:
        check_choice("band", self.band, get_args(Band))
        check_share("confidence", self.confidence)

    @property
    def interval(self) -> str:
        return f"({percent(self.confidence)} CI)"

    def rows(self, data: Any, read: OutcomeReader = read_outcome) -> ModelData:
        """Of a partitioned cohort, a row for each distinct follow-up in each group."""
        cohort = as_cohort(data).sampled(self.study)
        formula = parse_formula(self.formula, cohort, cohort.study.columns(cohort))
        rows = model_frame(formula, cohort, read, categorical=True)
        return counted_rows(rows) if isinstance(rows, PartitionedData) else rows

    def line(
        self, curve: ProductLimit, value: Array, log_error: Array, critical: float, start: float
    ) -> BandedCurve:
        band = survival_band(value, log_error, critical, self.band)
        low, high = (np.where(value == start, start, limit) for limit in band)
        return BandedCurve(curve, (value, low, high), start)


@dataclass(frozen=True, eq=False)
class BandedCurve:
    """An estimate and its two limits at the times of `curve`, and their value before those."""

    curve: ProductLimit
    steps: tuple[Array, Array, Array]
    start: float

    def at(self, times: Array) -> list[Array]:
        return [self.curve.at(part, times, self.start) for part in self.steps]

    def complement(self) -> BandedCurve:
        value, low, high = self.steps
        return BandedCurve(self.curve, (1 - value, 1 - high, 1 - low), 1 - self.start)

    def cells(self, times: Array, fewest: Sequence[float]) -> list[Estimate]:
        parts = zip(*self.at(times), fewest, strict=True)
        return [Estimate(value, low, high, percent=True, fewest=n) for value, low, high, n in parts]


@dataclass(frozen=True, eq=False, repr=False)
class GroupCurves(Result):
    """What Kaplan-Meier curves and those of competing risks share.

    >>> overall = cs.kaplan_meier("Surv(days, death) ~ 1").fit(cohort)
    """

    specification: CurveSpecification
    groups: CurveGroups
    curves: tuple[ProductLimit, ...]  # for each group, the share who have had no event

    @property
    def n(self) -> int:
        return int(self.groups.patients.sum())

    @property
    def events(self) -> int:
        return int(self.groups.count(self.groups.data.outcome.value != 0).sum())

    def follow_up(self) -> Summary:
        """Median follow-up and its quartiles by reverse Kaplan-Meier, and person-time.

        >>> overall.follow_up()
        """
        return follow_up(self.groups.data, self.record())

    @functools.cached_property
    def _unweighted(self) -> Sequence[ProductLimit]:
        """Numbers at risk are of patients, whatever their weights."""
        if self.groups.sampling.weights is None:
            return self.curves
        return [members.curve(weighted=False) for members in self.groups.members()]

    def _tidy(self, lines: Sequence[BandedCurve], name: str, times: Any) -> pd.DataFrame:
        parts = []
        for group, line, curve in zip(self.groups.names, lines, self._unweighted, strict=True):
            exits = curve.events + curve.censored > 0
            at = curve.time[exits] if times is None else checked_times(times)
            numbers = dict(zip([name, "conf_low", "conf_high"], line.at(at), strict=True))
            counts = {"group": group, "time": at, "at_risk": curve.at_risk_at(at)}
            parts.append(pd.DataFrame(counts | numbers))
        return pd.concat(parts, ignore_index=True)

    def _fewest_at(self, times: Array, events: Array) -> Array:
        """By group and time: the patients with one of the `events` so far, or those left."""
        exits, found = self.groups.data.outcome.times, np.empty((len(self.curves), len(times)))
        for k, time in enumerate(times):
            sides = events & (exits <= time), exits >= time
            found[:, k] = np.minimum(*map(self.groups.fewest, sides))
        return found

    def _plot(
        self,
        labels: Sequence[str],
        lines: Sequence[BandedCurve],
        counted: Sequence[tuple[int, Array]],
        style: Style,
        view: View | None,
        beneath: Beneath,
        **text: Any,
    ) -> Figure:
        """`counted` gives each line's group, and the rows whose events are its steps."""
        from covstats.render.step_plot import StepCurve, curve_plot

        curves, groups = [], self.groups
        members = groups.members() if style.suppress_below else []
        for label, line, (group, events) in zip(labels, lines, counted, strict=True):
            time = line.curve.time
            value, low, high = (np.append(line.start, part) for part in line.steps)
            marks = time[line.curve.censored > 1e-9]
            curve = StepCurve(label, np.append(0, time), value, low, high, marks)
            if style.suppress_below:
                own = members[group].curve(events[members[group].rows], weighted=False)
                fewest = groups.fewest(events)[group]
                curve = replace(curve, fewest=fewest, events=np.append(0, own.events))
            curves.append(curve)
        bands = f"Bands are {percent(self.specification.confidence)} pointwise confidence intervals"
        notes = [f"{bands}; marks show censoring.", *groups.notes()]
        if view and view.xlim is not None and text["annotation"]:
            notes.insert(1, "The test uses all of follow-up.")
        counts = functools.partial(self._counts, counted, style)
        return curve_plot(
            curves,
            x_label=self.groups.data.outcome.time_label,
            beneath={_HEADINGS[x]: functools.partial(counts, x) for x in _count_names(beneath)},
            view=view,
            notes=notes,
            style=style,
            **text,
        )

    def _counts(
        self, counted: Sequence[tuple[int, Array]], style: Style, name: str, times: Array
    ) -> Array:
        """Those at risk at each of the `times`, or the events or censorings up to and at it."""
        groups, everyone = self.groups, self.groups.everyone
        if name == "at_risk":
            return np.array([curve.at_risk_at(times) for curve in self._unweighted])
        if name == "censored":
            censored = everyone.last & ~everyone.event
            counted = [(group, censored) for group in range(len(groups.names))]
        exits, found = everyone.outcome.times, np.empty((len(counted), len(times)))
        for k, (group, chosen) in enumerate(counted):
            for j, time in enumerate(times):
                rows = chosen & (exits <= time)
                # Enough rows may still belong to too few patients.
                hidden = style.suppress_below and style.hides(groups.fewest(rows)[group])
                found[k, j] = 0 if hidden else groups.count(rows)[group]
        return found

    def _record(self, title: str, estimator: str, variance: str, test: str | None) -> Record:
        spec, data = self.specification, self.groups.data
        scale = "untransformed" if spec.band == "plain" else spec.band
        text = (
            f"{estimator}, with {percent(spec.confidence)} confidence intervals from {variance} "
            f"on the {scale} scale."
        )
        facts = [*facts_of(title, data), Method("model", text), data.weighting]
        if correction := correction_note(self.groups.leverage):
            facts.append(Method("inference", correction))
        if test:
            facts.append(CurveTests((test,)))
        sample = sample_of(title[0].upper() + title[1:], data)
        return data.cohort.record(sample) + Record(tuple(facts))


def _count_names(beneath: Beneath) -> list[str]:
    names: list[Any] = [*beneath] if isinstance(beneath, list | tuple) else [beneath]
    for name in names:
        check_choice("beneath", name, _HEADINGS)
    return names


def table_times(times: Sequence[float]) -> Array:
    return checked_times(times) if np.size(times) else np.array([])
