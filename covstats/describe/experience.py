"""Events and person-time by stratum and group, and the layout of what is standardised from them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.count_tables import is_grid
from covstats.cohort.patients import check_grouping
from covstats.describe import incidence
from covstats.describe.grouping import OVERALL
from covstats.describe.per_patient import RowDesign
from covstats.describe.standards import Standard
from covstats.describe.variables import Observed, described, listed, node_of, observe, rows_with
from covstats.describe.wording import loss_notes
from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError, check_share
from covstats.formula import Node, Outcome, Values, columns_in, is_call, label_of, read_outcome
from covstats.formula.outcome import read_counts
from covstats.prose import band_in_words, in_sentence, listing, percent
from covstats.render import REFERENCE, Cell, Column, Count, Estimate, Number, PValue, Row, Table
from covstats.render.style import Style
from covstats.render.withholding import complemented
from covstats.result import Exclusion, Method, Record, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_TOLD = 5
Numbers = dict[str, Array]
# From each row's group, and which of the groups are compared.
Estimator = Callable[[Array, Array], Numbers]


@dataclass(frozen=True)
class Names:
    measure: str
    column: str
    ratio: str
    scale: str  # such as "per 1,000 person-years"; empty for a ratio


@dataclass(frozen=True, eq=False)
class Experience:
    """The events and person-time of each row, with its stratum and its groups."""

    cohort: Cohort
    outcome: Outcome
    time: Array
    clock: str
    standard: Standard
    strata: Array
    variables: list[Observed]
    design: RowDesign
    is_poisson: bool
    lost: list[Exclusion]
    confidence: float

    @classmethod
    def of(
        cls,
        formula: str,
        data: Any,
        time: str | None,
        confidence: float,
        table: Any,
        option: str,
        column: str,
    ) -> Experience:
        check_share("confidence", confidence)
        cohort = described(data)
        standard, clock = Standard.of(table, cohort, option, column), time and node_of(time, cohort)
        timing = columns_in(clock) if clock else []
        parsed = listed(formula, cohort, [*standard.strata, *timing])
        if parsed.outcome is None or is_call(parsed.outcome, "Surv") == bool(clock):
            raise FormulaError(
                "Give follow-up once: as in 'Surv(years, death) ~ sex', or for counts as in "
                "'deaths ~ sex' with time=\"person_years\"."
            )
        outcome, own = _followed(parsed.outcome, clock or None, cohort), standard.read(cohort)
        gaps = [(cohort.labels.get(name, name), values.missing) for name, values in own.items()]
        rows, lost = rows_with(cohort, (f"{outcome.label} or follow-up", outcome.missing), *gaps)
        outcome, design = outcome.take(rows), RowDesign.of(cohort, rows)
        spent = outcome.times - (0 if outcome.entry is None else outcome.entry)
        if not spent.any():
            raise DataError(f"{outcome.time_label} is zero in every row: there is no person-time.")
        variables = [observe(node, cohort, categorical=True) for node in parsed.variables]
        strata = standard.places(own, rows, option)
        # Cells of a table are Poisson counts. One patient's several events are not.
        are_cells = False
        if clock and not cohort.id:
            keys = pd.MultiIndex.from_arrays([strata, *(one.data[rows] for one in variables)])
            measured = {*timing, *columns_in(parsed.outcome)}
            others = (name for name in [*own, *cohort.columns] if name not in measured)
            columns = (cohort.unchecked(name).iloc[rows] for name in others)
            are_cells = keys.is_unique or is_grid(len(cohort.index[rows]), columns)
        for variable in () if are_cells else variables:
            check_grouping(cohort, variable.name, variable.data)
        once = outcome.value.max() <= 1 and design.patients.at_most_once(outcome.value)
        is_poisson = design.per_patient().is_simple and (are_cells or once)
        variables = [variable.take(rows) for variable in variables]
        return cls(
            cohort, outcome, spent, outcome.time_label, standard, strata, variables, design,
            is_poisson, lost, confidence,
        )  # fmt: skip

    @property
    def events(self) -> Array:
        return self.outcome.value

    @property
    def mass(self) -> Array | float:
        return 1 if self.design.weights is None else self.design.weights

    @property
    def robust_method(self) -> str:
        if self.is_poisson:
            return ""
        if scheme := self.cohort.study.scheme:
            return f"Intervals were on the log scale. {scheme.note}"
        unit = "patient" if self.design.clusters is None else "cluster"
        weighted = "" if self.design.weights is None else "Rows were weighted; counts are not. "
        return (
            f"{weighted}The {percent(self.confidence)} intervals used robust (sandwich) variances "
            f"by {unit}, and Student's t."
        )

    def robust(self, worth: Any, pace: Array, groups: Array, compared: Array) -> Numbers:
        """For the rates of events that each count for their `worth`, in time at some `pace`."""
        worth, spreads = self.mass * worth, []
        events, time = worth * self.events, self.mass * pace * self.time
        for rows in (groups == code for code in range(len(compared))):
            spread = incidence.Spread.of(events, time, self.design, rows)
            if spread.floor > 0:  # a row may have several events
                poisson = (worth * events)[rows].sum() / events[rows].sum() ** 2
                spread = spread._replace(floor=poisson / spread.units)
            spreads.append(spread)
        return incidence.robust_rates(spreads, compared, self.confidence, self.design.whole)

    def tabulate(self, estimate: Estimator) -> pd.DataFrame:
        everyone = Values("text", np.zeros(len(self.time), np.intp), levels=(OVERALL,))
        each = (
            self._by(one, estimate) for one in [Observed("", OVERALL, everyone), *self.variables]
        )
        return pd.concat(each, ignore_index=True)

    def summary(
        self,
        found: pd.DataFrame,
        names: Names,
        shown: dict[str, str],
        method: str,
        notes: Sequence[str],
    ) -> Summary:
        event, level = in_sentence(self.outcome.label), percent(self.confidence)
        measure = " ".join(filter(None, [names.measure, names.scale]))
        headers = ["Group", "Events", *shown.values(), f"{measure} ({level} CI)"]
        headers += [f"{names.ratio} ({level} CI)", "P value"] if self.variables else []
        parts = [part for _, part in found.groupby("variable", sort=False)]
        rows = [row for part in parts for row in _rows(part, names.column, list(shown))]
        spent = f"Person-time is from {in_sentence(self.clock)}."
        notes = [spent, method, *notes, *self.design.patients.note, *loss_notes(self.lost)]
        table = Table(f"{names.measure}s for {event}", [*map(Column, headers)], rows, notes)

        def draw() -> Figure:
            from covstats.render.forest import forest_plot

            own = [replace(row, cells=[*row.cells[:2], *row.cells[4:5]]) for row in rows]
            alone = replace(table, columns=[*table.columns[:2], table.columns[4]], rows=own)
            is_ratio = not names.scale
            return forest_plot(
                alone, axis_label=measure, log=is_ratio, null=1 if is_ratio else None
            )

        def says(style: Style) -> str:
            told = parts[1] if parts[1:] and len(parts[1]) <= _MOST_TOLD else found[:0]
            told = pd.concat([parts[0], told]).dropna(subset=[names.column, "conf_low"])
            if not len(told) or any(map(style.hides, told["fewest"])):
                return ""
            values = (_told(row, names.column, level, style) for row in told.to_dict("records"))
            subject = f"the {in_sentence(names.measure)} for {event}"
            return f"{subject}{names.scale and f', {names.scale},'} was {listing(values)}"

        title = f"{names.measure}s for {event}"
        sample = self.cohort.sample(title, *self.lost, events=int(self.events.sum()))
        record = self.cohort.record(sample) + Record((Method("inference", method),))
        shows: Any = "events", "follow_up", "adjusted_estimates"
        return Summary(found.drop(columns="fewest"), table, record, shows, draw, says)

    def _by(self, variable: Observed, estimate: Estimator) -> pd.DataFrame:
        """Rows whose level is missing come last, and are not compared."""
        levels = [*variable.levels, "Missing"]
        groups = np.where(variable.data < 0, len(levels) - 1, variable.data.astype(np.intp))
        rows, events, time = (
            np.bincount(groups, own, len(levels)) for own in (None, self.events, self.time)
        )
        had = self.design.patients.in_groups(groups, len(levels), self.events)
        compared = (rows > 0) & (np.arange(len(levels)) < len(levels) - 1) & bool(variable.name)
        found = {"variable": variable.name, "label": variable.label, "level": levels}
        counts = {"events": events.astype(int), "person_time": time}
        fewest = {"fewest": complemented(np.where(rows > 0, had, np.inf))}
        return pd.DataFrame(found | counts | estimate(groups, compared) | fewest)[rows > 0]


def _followed(node: Node, clock: Node | None, cohort: Cohort) -> Outcome:
    if clock is None:
        return read_outcome(node, cohort)
    outcome, time = read_counts(node, cohort), read_outcome(clock, cohort, "number").value
    if (bad := (time < 0) | ((time == 0) & (outcome.value > 1))).any():
        raise DataError(f"{clock} is negative, or is 0 despite events, in {bad.sum():,} rows.")
    return replace(outcome, time=time, time_label=label_of(clock, cohort))


def _rows(found: pd.DataFrame, measure: str, shown: Sequence[str]) -> Iterator[Row]:
    grouped = bool(found["variable"].iloc[0])
    if grouped:
        yield Row([found["label"].iloc[0]], heading=True)
    for place, row in enumerate(found.to_dict("records")):
        own = row["fewest"]
        cells: list[Cell] = [band_in_words(row["level"]), Count(row["events"])]
        cells += [Number(row[name], _decimals(row[name]), fewest=own) for name in shown]
        cells.append(Estimate(row[measure], row["conf_low"], row["conf_high"], fewest=own))
        if grouped:
            fewest = min(own, found["fewest"].iloc[0])
            ratio = Estimate(row["ratio"], row["ratio_low"], row["ratio_high"], fewest=fewest)
            cells += [ratio, PValue(row["p_value"], fewest)] if place else [REFERENCE]
        yield Row(cells, indent=int(grouped))


def _decimals(value: float) -> int:
    return 0 if value >= 1000 else 1 if value >= 100 else 2


def _told(row: Any, measure: str, level: str, style: Style) -> str:
    value, low, high = Estimate(row[measure], row["conf_low"], row["conf_high"]).parts(style)
    who = f"for {in_sentence(row['label'])} “{band_in_words(row['level'])}”"
    return f"{value} ({level} CI {style.limits(low, high)}) {who if row['variable'] else 'overall'}"
