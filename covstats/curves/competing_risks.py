"""Cumulative incidence of causes that compete, by the Aalen-Johansen estimator."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.cohort import as_cohort
from covstats.cohort.study import study_of
from covstats.core.analysis import check_outcome
from covstats.curves import gray
from covstats.curves.curve_groups import CurveGroups, Members
from covstats.curves.group_curves import (
    Band,
    BandedCurve,
    Beneath,
    CurveSpecification,
    GroupCurves,
    table_times,
)
from covstats.facts import OutcomeDefinition
from covstats.formula.causes import (
    Cause,
    Censored,
    cause_code,
    cause_label,
    censored_levels,
    read_causes,
)
from covstats.partitions import refuse
from covstats.prose import Passage, Text, duration, in_sentence, listing
from covstats.render import Cell, Column, Events, PValue, Row, Style, Table
from covstats.result import Exhibit, Record, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure
    from covstats.render.view import Breaks, Limits, View


def competing_risks(
    formula: str,
    *,
    censored: Censored = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    band: Band = "log",
    confidence: float = 0.95,
) -> CompetingRisks:
    """Each cause's cumulative incidence in each group, for `Surv(time, cause) ~ group`.

    R's multi-state `survfit`, and `cuminc` for Gray's test.

    Args:
        formula: its status names what ended follow-up.
        censored: the value or values that mean no event. Among numbers it is 0 by default.
        weights, frequencies, cluster, band, confidence: as in `kaplan_meier`.

    >>> cs.competing_risks("Surv(days, status) ~ sex", censored="In hospital").fit(cohort)
    """
    check_outcome(formula, survival=True, call="competing_risks")
    formula, study = study_of(formula, weights, frequencies, cluster)
    return CompetingRisks(formula, band, confidence, study, censored_levels(censored))


@dataclass(frozen=True)
class CompetingRisks(CurveSpecification):
    """Which cumulative incidences to estimate. It holds no data.

    >>> by_sex = cs.competing_risks("Surv(days, status) ~ sex", censored="In hospital")
    """

    censored: tuple[str, ...] | None

    def fit(self, data: Any) -> IncidenceCurves:
        """Estimate the curves.

        Args:
            data: a cohort, or a pandas or polars frame.

        >>> by_sex.fit(cohort)
        """
        if as_cohort(data).partitioned:
            refuse("cs.competing_risks")
        groups = CurveGroups.of(
            self.rows(data, functools.partial(read_causes, censored=self.censored))
        )
        by_group = list(map(self._lines, groups.members(), groups.critical_values(self.confidence)))
        curves = tuple(lines[0].curve for lines in by_group)
        return IncidenceCurves(self, groups, curves, tuple(zip(*by_group, strict=True)))

    def _lines(self, members: Members, critical: float) -> list[BandedCurve]:
        rows, lines = members.jackknife(), []
        for code, incidence in enumerate(members.incidences(), 1):
            own = members.outcome.value == code
            value, error = incidence.value, np.sqrt(incidence.variance(rows, own, members.event))
            log_error = np.divide(error, value, out=np.zeros_like(value), where=value > 0)
            lines.append(self.line(incidence.any_cause, value, log_error, critical, start=0))
        return lines


@dataclass(frozen=True, eq=False, repr=False)
class IncidenceCurves(GroupCurves):
    """Aalen-Johansen curves of each cause.

    >>> stay = cs.competing_risks("Surv(days, status) ~ sex", censored="In hospital").fit(cohort)
    """

    lines: tuple[tuple[BandedCurve, ...], ...]  # by cause, then by group

    @property
    def causes(self) -> tuple[str, ...]:
        return self.groups.data.outcome.levels[1:]

    @property
    def cause_labels(self) -> list[str]:
        return [cause_label(self.groups.data.outcome, k + 1) for k in range(len(self.causes))]

    def tidy(self, times: Sequence[float] | None = None) -> pd.DataFrame:
        """Each cause's incidence. Those `at_risk` have had no event yet.

        Args:
            times: by default, every step.

        >>> stay.tidy([7, 28])
        """
        parts = [self._tidy(lines, "incidence", times) for lines in self.lines]
        table = pd.concat(parts, keys=self.causes, names=["cause"])
        return table.reset_index("cause").reset_index(drop=True)

    def gray(self) -> Summary:
        """Gray's test between the groups for each cause, within any `strata()`.

        >>> stay.gray()
        """
        return gray.gray(self.groups, self.record())

    def table(self, times: Sequence[float] = ()) -> Table:
        """Events and incidence by group.

        Args:
            times: by default, the last round time that all groups reach.

        >>> stay.table([7, 28])
        """
        groups, outcome = self.groups, self.groups.data.outcome
        at = table_times(times) if np.size(times) else np.array([self.round_time])
        columns = [Column("Cause" if len(groups.names) == 1 else groups.title), Column("Events/n")]
        heading = f"Cumulative incidence {self.specification.interval}"
        horizons = (duration(f"{time:g}", self.groups.data.outcome.time_label) for time in at)
        columns += [Column(f"At {horizon}", heading) for horizon in horizons]
        columns += [Column("P value")] if self._p_values else []
        rows, sizes = [], groups.patients
        for code, lines in enumerate(self.lines, 1):
            cause, events = cause_label(outcome, code), groups.count(outcome.value == code)
            own = outcome.value == code
            parts = zip(events, sizes, groups.whose, lines, self._fewest_at(at, own), strict=True)
            cells: list[list[Cell]] = [
                [Events(k, n, whose), *line.cells(at, fewest)]
                for k, n, whose, line, fewest in parts
            ]
            if len(cells) == 1:
                rows.append(Row([cause, *cells[0]]))
                continue
            test = [PValue(p, groups.fewest(own).min()) for p in self._p_values[code - 1 : code]]
            rows.append(Row([cause, *[""] * (1 + len(at)), *test], heading=True))
            rows += [Row([g, *c], indent=1) for g, c in zip(groups.labels, cells, strict=True)]
        censored = f"{outcome.label} = {outcome.levels[0]}" if outcome.levels[0] else "nobody"
        note = f"Aalen-Johansen estimates. Time: {outcome.time_label}. Censored: {censored}."
        if self._p_values:
            note += f" P values are from {gray.name(groups)}."
        title = f"Cumulative incidence of competing events{groups.by}"
        return Table(title, columns, rows, [note, *groups.notes()])

    def plot(
        self,
        cause: Cause | None = None,
        style: Style | None = None,
        *,
        xlim: Limits = None,
        ylim: Limits = None,
        breaks: Breaks = None,
        beneath: Beneath = "at_risk",
    ) -> Figure:
        """One cause in every group. Without groups, all causes together.

        Args:
            cause: by default, the first.
            style, xlim, ylim, breaks, beneath: as in `SurvivalCurves.plot`. "events" are those of
                the cause shown.

        >>> stay.plot("Died")
        """
        from covstats.render.figure import in_style
        from covstats.render.view import View

        view = View(xlim, ylim, breaks)
        return in_style(functools.partial(self._drawn, cause, view, beneath), style)

    def _drawn(self, cause: Cause | None, view: View, beneath: Beneath, style: Style) -> Figure:
        groups, outcome = self.groups, self.groups.data.outcome
        code = 1 if cause is None else cause_code(outcome, cause)
        labels, lines, shown = groups.labels, self.lines[code - 1], cause_label(outcome, code)
        counted = [(group, outcome.value == code) for group in range(len(labels))]
        if cause is None and len(labels) == 1:
            counted = [(0, outcome.value == k + 1) for k in range(len(self.causes))]
            labels = tuple(self.cause_labels)
            lines, shown = tuple(line for (line,) in self.lines), "each cause"
        tests = (f"Gray's test {style.p_text(p)}" for p in self._p_values[code - 1 : code])
        fewest = groups.fewest(outcome.value == code).min()
        return self._plot(
            labels,
            lines,
            counted,
            style,
            view,
            beneath,
            caption=f"Cumulative incidence{groups.by}: {in_sentence(shown)}",
            y_label=f"Cumulative incidence: {in_sentence(shown)}",
            annotation=Text(Passage("".join(tests), fewest, "")),
        )

    def record(self) -> Record:
        record = self._record(
            "competing-risks analysis",
            "The cumulative incidence of each cause was estimated by the Aalen-Johansen method, "
            "which treats the other causes as competing events",
            "the infinitesimal jackknife",
            None if gray.obstacle(self.groups) else gray.name(self.groups),
        )
        # The status' label and its values would read as code.
        events = "the first of " + listing(f"“{cause}”" for cause in self.cause_labels)
        facts = (
            replace(fact, label=events, event="")
            if isinstance(fact, OutcomeDefinition) and self.causes[1:]
            else fact
            for fact in record.facts
        )
        return replace(record, facts=tuple(facts))

    def exhibits(self) -> list[Exhibit]:
        causes = self.causes if len(self.curves) > 1 else [None]
        figures = [Exhibit(self.plot(cause), ("absolute_risk",)) for cause in causes]
        return [*figures, Exhibit(self.table(), ("events", "absolute_risk"))]

    @functools.cached_property
    def _p_values(self) -> list[float]:
        return [] if gray.obstacle(self.groups) else self.gray().tidy()["p_value"].tolist()

    @property
    def round_time(self) -> float:
        """The last round time of follow-up, since the very last is one patient's own."""
        end = min(curve.time[-1] for curve in self.curves)
        unit = 10.0 ** np.floor(np.log10(end or 1))
        return float(end // unit * unit)
