"""Kaplan-Meier curves, with their medians, restricted means and log-rank test."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.cohort.study import study_of
from covstats.core.analysis import check_outcome
from covstats.curves import logrank
from covstats.curves.curve_groups import CurveGroups, Members
from covstats.curves.emphasis import Emphasis, TimeWeights
from covstats.curves.follow_up import NOT_REACHED
from covstats.curves.group_curves import (
    Band,
    BandedCurve,
    Beneath,
    CurveSpecification,
    GroupCurves,
    table_times,
)
from covstats.curves.restricted_mean import restricted_mean
from covstats.engine.jackknife import HazardSum
from covstats.engine.kaplan_meier import ProductLimit
from covstats.formula.level_scores import Scores
from covstats.prose import Passage, Text, duration, event_in_words, in_sentence
from covstats.render import Column, Estimate, Events, Row, Style, Table
from covstats.result import Exhibit, Record, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure
    from covstats.render.view import Breaks, Limits, View


def kaplan_meier(
    formula: str,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    band: Band = "log",
    confidence: float = 0.95,
) -> KaplanMeier:
    """One curve for each group on the right, or for all with `~ 1`. R's `survfit`.

    Args:
        formula: `Surv(time, event)` and the groups. `strata()` leaves the curves alone, and
            stratifies the log-rank test.
        weights, frequencies, cluster: as in `logistic`. With weights or clusters, intervals and
            tests are robust.
        band: the scale of the intervals: "log", "log-log" or "plain".
        confidence: their level.

    >>> cs.kaplan_meier("Surv(days, death) ~ treated").fit(cohort)
    """
    check_outcome(formula, survival=True, call="kaplan_meier")
    formula, study = study_of(formula, weights, frequencies, cluster)
    return KaplanMeier(formula, band, confidence, study)


class KaplanMeier(CurveSpecification):
    """Which Kaplan-Meier curves to estimate. It holds no data.

    >>> by_smoking = cs.kaplan_meier("Surv(days, death) ~ smoking")
    """

    def fit(self, data: Any) -> SurvivalCurves:
        """Estimate the curves.

        Args:
            data: a cohort, or a pandas or polars frame.

        >>> by_smoking.fit(cohort)
        """
        groups = CurveGroups.of(self.rows(data))
        return SurvivalCurves(self, groups, tuple(map(_curve, groups.members())))


def _curve(members: Members) -> ProductLimit:
    curve = members.curve()
    if not members.sampling.robust:
        return curve
    rows = members.jackknife()
    log_survival = HazardSum.of(curve.per_survivor, curve.hazard, rows.exits, members.event)
    return replace(curve, variance=rows.variance([log_survival], [np.ones(1)]))


def _followed_until(curve: ProductLimit, share: float) -> float:
    at_risk = curve.at_risk_at(curve.time)
    return float(curve.time[at_risk >= share * at_risk.max()].max())


class SurvivalCurves(GroupCurves):
    """Kaplan-Meier curves, with their tests.

    >>> curves = cs.kaplan_meier("Surv(days, death) ~ smoking").fit(cohort)
    """

    def tidy(self, times: Sequence[float] | None = None) -> pd.DataFrame:
        """Survival, with its limits. It is missing after a group's follow-up ends.

        Args:
            times: by default, every step.

        >>> curves.tidy([7, 28])
        """
        return self._tidy(self._lines, "survival", times)

    def medians(self) -> Summary:
        """Median survival with its confidence interval; missing where it is not reached.

        >>> curves.medians()
        """
        groups = self.groups
        counts = {"n": groups.patients, "events": groups.count(groups.data.outcome.value)}
        numbers = pd.DataFrame({"group": groups.names, **counts})
        numbers[["median", "conf_low", "conf_high"]] = [
            [line.curve.crossing(part) for part in line.steps] for line in self._lines
        ]
        return Summary(numbers, self._table(numbers, ()), self.record(), ("events",))

    def restricted_mean(self, time: float) -> Summary:
        """Mean event-free time, with differences and ratios to the first group.

        Args:
            time: up to which it is counted.

        >>> curves.restricted_mean(28)
        """
        return restricted_mean(self, time)

    def logrank(self, weighting: TimeWeights = None) -> Summary:
        """The log-rank test between the groups, within any `strata()`. R's `survdiff`.

        Args:
            weighting: "gehan", "peto", or Fleming and Harrington's `(rho, gamma)`.

        >>> curves.logrank("peto")
        """
        return logrank.logrank(self.groups, Emphasis.of(weighting), self._compared_by)

    def pairwise(self, adjust: str = "holm", *, weighting: TimeWeights = None) -> Summary:
        """A log-rank test for each pair of groups.

        Args:
            adjust: "holm", "bonferroni", "fdr" or "none".
            weighting: as in `logrank`.

        >>> curves.pairwise()
        """
        return logrank.pairwise(self.groups, adjust, Emphasis.of(weighting), self._compared_by)

    def trend(self, scores: Scores | None = None, *, weighting: TimeWeights = None) -> Summary:
        """The log-rank test for trend, with the groups scored 1, 2, 3, ... in their order.

        Args:
            scores: the levels from lowest to highest, or a number for each.
            weighting: as in `logrank`.

        >>> curves.trend(["Never", "Former", "Current"])
        """
        return logrank.trend(self.groups, scores, Emphasis.of(weighting), self._compared_by)

    def table(self, times: Sequence[float] = ()) -> Table:
        """Events and median survival by group.

        Args:
            times: when survival is also given.

        >>> curves.table([7, 28])
        """
        return self._table(self.medians().numbers, times)

    def plot(
        self,
        style: Style | None = None,
        *,
        incidence: bool = False,
        xlim: Limits = None,
        ylim: Limits = None,
        breaks: Breaks = None,
        beneath: Beneath = "at_risk",
    ) -> Figure:
        """The curves, with their bands and censoring marks.

        Args:
            style: a `Style`, "lancet", "jama" or "nejm".
            incidence: draw 1 - survival.
            xlim, ylim: the first and last time shown, and the lowest and highest share.
            breaks: the distance between the ticks, or their times.
            beneath: the counts under the ticks: any of "at_risk", "events" and "censored".

        >>> curves.plot(incidence=True, xlim=(0, 28), breaks=7)
        """
        from covstats.render.figure import in_style
        from covstats.render.view import View

        view = View(xlim, ylim, breaks)
        return in_style(lambda own: self.drawn(own, None, incidence, view, beneath), style)

    def drawn(
        self,
        style: Style,
        annotation: str | None = None,
        incidence: bool = False,
        view: View | None = None,
        beneath: Beneath = "at_risk",
    ) -> Figure:
        """For `plot`, and for results that put their own `annotation` above the curves."""
        groups = self.groups
        if annotation is None and not logrank.obstacle(groups):
            kind = "robust " if groups.sampling.robust else ""
            kind += "stratified " if groups.within else ""
            p_value = style.p_text(self.logrank().tidy()["p_value"][0])
            annotation = f"{f'{kind}log-rank'.capitalize()} {p_value}"
        text = {
            "caption": f"Kaplan-Meier curves for {groups.event}{groups.by}",
            "y_label": "Survival",
            "annotation": Text(Passage(annotation or "", groups.fewest().min(), "")),
        }
        lines = self._lines
        if incidence:
            lines = [line.complement() for line in lines]
            text["y_label"] = f"Cumulative incidence of {groups.event}"
            text["caption"] = f"{text['y_label']} (one minus Kaplan-Meier survival){groups.by}"
        events = groups.data.outcome.value != 0
        counted = [(group, events) for group in range(len(groups.names))]
        return self._plot(groups.labels, lines, counted, style, view, beneath, **text)

    def record(self) -> Record:
        return self._compared_by(
            None if logrank.obstacle(self.groups) else logrank.name(self.groups)
        )

    def _compared_by(self, test: str | None) -> Record:
        return self._record(
            "Kaplan-Meier analysis",
            "Survival was estimated by the Kaplan-Meier method",
            "the robust variance" if self.groups.sampling.robust else "Greenwood's variance",
            test,
        )

    def exhibits(self) -> list[Exhibit]:
        times = [self.round_time] if self.round_time else []
        table = self.table(times)
        return [
            Exhibit(self._without_tail(), ("events", "absolute_risk")),
            Exhibit(
                replace(table, title=table.title + self.groups.by), ("events",), supplementary=True
            ),
        ]

    @property
    def round_time(self) -> float:
        """A round time up to which a tenth of every group is still followed, or 0."""
        end = min(_followed_until(curve, 0.1) for curve in self.curves)
        if end <= 0:
            return 0
        if all(curve.time[-1] == end for curve in self.curves) and end == round(end):
            return end  # follow-up was cut there for everyone, as at day 28 or 180
        power = 10 ** math.floor(math.log10(end))
        return max(step * power for step in (1, 2, 3, 5) if step * power <= end)

    def _without_tail(self) -> Figure:
        """The last few of a large cohort would take up much of the axis, and tell little."""
        end = max(_followed_until(curve, 0.01) for curve in self.curves)
        if not 0 < end < max(curve.time.max() for curve in self.curves):
            return self.plot()
        return self.plot(xlim=(0, end))

    @functools.cached_property
    def _lines(self) -> list[BandedCurve]:
        spec = self.specification
        each = zip(self.curves, self.groups.critical_values(spec.confidence), strict=True)
        return [spec.line(c, c.survival, np.sqrt(c.variance), z, start=1) for c, z in each]

    def _table(self, medians: pd.DataFrame, times: Sequence[float]) -> Table:
        groups, at, interval = self.groups, table_times(times), self.specification.interval
        columns = [Column(groups.title), Column("Events/n"), Column(f"Median {interval}")]
        horizons = (duration(f"{time:g}", groups.data.outcome.time_label) for time in at)
        columns += [Column(f"At {horizon}", f"Survival {interval}") for horizon in horizons]
        rows, fewest = [], groups.fewest()
        by_time = self._fewest_at(at, groups.data.outcome.value != 0)
        for k, (line, m) in enumerate(zip(self._lines, medians.itertuples(), strict=True)):
            limits = [np.nan] * 3 if np.isnan(m.median) else [m.median, m.conf_low, m.conf_high]
            value, low, high = limits
            median = Estimate(value, low, high, 1, missing=NOT_REACHED, fewest=fewest[k])
            size = Events(m.events, m.n, groups.whose[k])
            rows.append(Row([groups.labels[k], size, median, *line.cells(at, by_time[k])]))
        outcome = groups.data.outcome
        event, clock = event_in_words(outcome.definition), in_sentence(outcome.time_label)
        note = f"Kaplan-Meier estimates. Event: {event}. Time: {clock}."
        return Table(f"Time to {groups.event}", columns, rows, [note, *groups.notes()])
