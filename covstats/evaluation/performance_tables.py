"""The tables of an evaluation: its metrics, confusion matrices and differences between models."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import TYPE_CHECKING

import pandas as pd

from covstats.errors import OptionError
from covstats.evaluation import captions, metrics
from covstats.evaluation.metrics import LOG, METRICS
from covstats.evaluation.performance_content import PerformanceContent
from covstats.evaluation.predictions import Predictions, check_has_events
from covstats.evaluation.scored_cohort import Part
from covstats.partitions import refuse
from covstats.prose import in_sentence, in_set
from covstats.render import Cell, Column, Count, Estimate, Events, PValue, Row, Style, Table
from covstats.result import Method, Record, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

MAIN = frozenset(
    {"auc", "c_index", "brier", "rps", "r_squared", "rmse", "calibration_slope"}
    | {"sensitivity", "specificity"}
)
_MOST_COLUMNS = 4
_CELLS = ("True positives", "False positives", "False negatives", "True negatives")


def of_performance(performance: PerformanceContent) -> Table:
    parts = performance.parts
    names = captions.shown(performance.metrics, [part.predictions for part in parts])
    is_tall = performance.asked and len(names) > _MOST_COLUMNS
    by_model = performance.varies("model") and not is_tall
    if len(parts) > _MOST_COLUMNS or by_model or performance.varies("level"):
        return by_part(performance, names if performance.asked else [n for n in names if n in MAIN])
    headers = [captions.name(performance, part) for part in parts]
    columns = [Column("Estimate (95% CI)", header) for header in headers]
    found = [(part.predictions, performance.findings(part, names)) for part in parts]
    rows = [Row([captions.size_header(parts[0].predictions), *(size(p) for p, _ in found)])]
    rows += [
        Row([METRICS[n].label, *(METRICS[n].cell(p, *own[n]) for p, own in found)]) for n in names
    ]
    notes = captions.table_notes(performance, names)
    return Table(
        captions.title(performance, "Performance"), [Column("Measure"), *columns], rows, notes
    )


def by_part(performance: PerformanceContent, names: Sequence[str]) -> Table:
    """A row for each part, under its cohort, and a column for each metric."""

    def cells(part: Part) -> list[Cell]:
        found = performance.findings(part, names)
        return [
            size(part.predictions),
            *(METRICS[name].cell(part.predictions, *found[name]) for name in names),
        ]

    header = captions.size_header(performance.parts[0].predictions)
    columns = [Column(header), *(Column(f"{METRICS[n].label} (95% CI)") for n in names)]
    title = captions.title(performance, "Performance")
    notes = captions.table_notes(performance, names)
    return _outline(performance, title, columns, [cells(part) for part in performance.parts], notes)


def forest(table: Table, name: str) -> Figure:
    from covstats.render.forest import forest_plot

    metric = METRICS[name]
    is_ratio = metric.scale is LOG and metric.ideal == 1
    null = metric.ideal if is_ratio or metric.needs == "index" else None
    return forest_plot(table, axis_label=metric.label, log=is_ratio, null=null)


def confusion(performance: PerformanceContent) -> Summary:
    parts, p = performance.parts, performance.parts[0].predictions
    check_has_events(p.kind, p.outcome, "A confusion matrix")
    if any(part.predictions.threshold is None for part in parts):
        raise OptionError("A confusion matrix needs a threshold. Evaluate with threshold=.")
    counts = [astuple(part.predictions.confusion) for part in parts]
    kind = float if p.is_survival or p.sampling is not None else int
    frames = [pd.DataFrame([own], columns=["tp", "fp", "fn", "tn"], dtype=kind) for own in counts]
    notes = [*captions.threshold_notes(performance), *captions.rows_notes(performance)]
    notes += captions.outcome_notes(p)
    title = captions.title(performance, "Classification")
    cells = [_confusion_cells(part.predictions) for part in parts]
    if len(parts) == 1:
        (tp, fp, fn, tn), headers = cells[0], ("Predicted", "With the event", "Without the event")
        rows = [Row(["Positive", tp, fp]), Row(["Negative", fn, tn])]
        table = Table(title, [*map(Column, headers)], rows, notes)
    else:
        table = _outline(performance, title, [*map(Column, _CELLS)], cells, notes)
    return Summary(
        performance.stacked(parts, frames), table, captions.record(performance), ("performance",)
    )


def _confusion_cells(p: Predictions) -> list[Cell]:
    rows = (flag & side for flag in (p.flagged, ~p.flagged) for side in p.sides)
    counts = zip(astuple(p.confusion), rows, strict=True)
    return [Count(count, patients=p.patients_in(own)) for count, own in counts]


def differences(performance: PerformanceContent) -> Summary:
    if not performance.varies("model"):
        raise OptionError("Differences need several models, as cs.compare or 'y ~ a + b' gives.")
    if performance.parts[0].predictions.tallied:
        refuse("A paired comparison")
    name, label = performance.metrics[0], in_sentence(METRICS[performance.metrics[0]].label)
    alike: dict[tuple[str, ...], list[Part]] = {}
    for part in performance.parts:
        key = part.variable, part.level, *performance.apart(part, "cohort", "when")
        alike.setdefault(key, []).append(part)
    firsts, frames, rows = [], [], []
    for (_, level, *words), parts in alike.items():
        if len(alike) > 1:
            if level:
                words.append(f"{parts[0].label}: {level}")
            rows.append(Row([", ".join(words) or "Everyone"], heading=True))
        for one, other in itertools.combinations(parts, 2):
            found, p_value = metrics.difference(name, one.predictions, other.predictions)
            numbers = {"versus": other.scored.model, "metric": name, **found._asdict()}
            firsts.append(one)
            frames.append(pd.DataFrame([{**numbers, "p_value": p_value}]))
            pair = " − ".join(part.scored.marked(part.scored.model) for part in (one, other))
            fewest = min(METRICS[name].fewest(part.predictions) for part in (one, other))
            decimals = max(3, METRICS[name].decimals(one.predictions))
            cells = Estimate(*found[:3], decimals, fewest=fewest), PValue(p_value, fewest=fewest)
            rows.append(Row([pair, *cells], len(alike) > 1))
    delong = METRICS[name].form == "area" and performance.parts[0].predictions.kind == "binary"
    test = "DeLong's paired test" if delong else "a paired test"
    cohort, *others = {part.scored.cohort.name for part in performance.parts}
    where = "" if others else in_set(cohort)
    between = (
        "" if any(own.is_column for own in performance.scored_cohorts) else " between the models"
    )
    text = f"The {label} was compared{between}{where} by {test}."
    columns = [*map(Column, ("Models", "Difference (95% CI)", "P value"))]
    notes = [text, "P values are not adjusted.", *captions.rows_notes(performance)]
    table = Table(captions.title(performance, f"Differences in {label}"), columns, rows, notes)
    # The intervals here are those of the test, and not those of each model's estimate.
    record = captions.record(performance, with_intervals=False)
    record += Record((Method("performance", text),))

    def says(style: Style) -> str:
        """The first model against each of the others."""
        first, *others = (part.scored for part in performance.parts)
        if len(alike) > 1 or others[2:]:
            return ""
        place = in_set(first.cohort.name)
        told = (
            _compared(label, first.called, other.called, row, style)
            for other, row in zip(others, rows, strict=False)
        )
        return (place and f"{place.strip()}, ") + ", and ".join(told)

    return Summary(performance.stacked(firsts, frames), table, record, ("performance",), says=says)


def _compared(label: str, first: str, second: str, row: Row, style: Style) -> str:
    """One is called higher only if the interval excludes no difference."""
    _, difference, p_value = row.cells
    assert isinstance(difference, Estimate) and isinstance(p_value, PValue)
    test = style.p_text(p_value.value)
    if not (difference.low > 0 or difference.high < 0):
        return (
            f"the difference in {label}, {first} minus {second}, was "
            f"{difference.parts(style)[0]} ({difference.interval(style)}; {test})"
        )
    if difference.value < 0:
        first, second = second, first
        value, low, high = difference.value, difference.low, difference.high
        difference = replace(difference, value=-value, low=-high, high=-low)
    return (
        f"the {label} was higher for {first} than for {second} "
        f"(difference {difference.parts(style)[0]}, {difference.interval(style)}; {test})"
    )


def _outline(
    performance: PerformanceContent,
    title: str,
    columns: Sequence[Column],
    cells: Sequence[Sequence[Cell]],
    notes: Sequence[str],
) -> Table:
    """The parts' rows, nested by cohort, then time, then model, then subgroup."""
    models, cohorts = performance.varies("model"), performance.varies("cohort")
    rows: list[Row] = []
    before: list[str] = []
    for part, own in zip(performance.parts, cells, strict=True):
        scored = part.scored
        path = performance.apart(part, "cohort", "when", "model")
        if path:
            path[-1] = scored.marked(path[-1])
        if part.variable:
            path += [part.label, part.level]
        path = path or [scored.marked("Everyone")]
        rows += [
            Row([word], depth, heading=True)
            for depth, word in enumerate(path[:-1])
            if path[: depth + 1] != before[: depth + 1]
        ]
        rows.append(Row([path[-1], *own], len(path) - 1))
        before = path
    first = "Model" if models else "Cohort" if cohorts else "Patients"
    if not models and performance.varies("when") and (moment := performance.parts[0].scored.moment):
        first = moment.column.capitalize()
    return Table(title, [Column(first), *columns], rows, notes)


def size(p: Predictions) -> Cell:
    if p.has_events:
        return Events(p.count(p.observed), p.count(), p.patients_in())
    return Count(p.count(), patients=p.patients_in())
