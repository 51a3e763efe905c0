"""A regression as a nomogram: points for each variable, and the risk for their total."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from covstats.cohort import Cohort
from covstats.core.model import Model
from covstats.core.predictor import Case
from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.explanation.cut_offs import Band
from covstats.explanation.equation import horizons, written_predictor, written_rule
from covstats.explanation.profiles import ColumnValues, Profiles
from covstats.render import Column, Number, Row, Table
from covstats.render.nomogram_plot import Ruler, nomogram_plot
from covstats.render.withholding import resting
from covstats.result import Method, Summary

MAX_RULERS = 45
_RISKS = np.array([0.1, 0.5, 1, 2, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99]) / 100


def nomogram(model: Model, data: Cohort, times: Sequence[float] | float | None) -> Summary:
    linear = written_predictor(model)
    written = written_rule(model, horizons(model, times))
    if linear.direction < 0:  # more points always mean more risk
        if linear.design.offsets:
            raise OptionError("A nomogram of a model of log time takes no offset. Use .equation().")
        linear = replace(linear, beta=-linear.beta)
    cases = written.cases or (Case("", "Risk" if model.kind == "binary" else "Predicted value", 0),)
    profiles = Profiles.of(model, linear, data)
    typical = profiles.predictor({})[0]
    groups = [list(_rulers(profiles, group)) for group in profiles.joined()]
    lows = [min(min(ruler.places) for ruler in group) for group in groups]
    spans = [
        max(max(r.places) for r in group) - low for group, low in zip(groups, lows, strict=True)
    ]
    unit = max(spans, default=0) / 100
    if not unit > 1e-12:
        raise OptionError("No variable has an effect, so there is no nomogram to draw.")
    variables = [
        ruler._replace(places=(ruler.places - low) / unit)
        for group, low, span in zip(groups, lows, spans, strict=True)
        if span > 1e-9 * unit  # a LASSO leaves some variables without any effect
        for ruler in group
    ]
    if len(variables) + len(written.cases) > MAX_RULERS:
        raise OptionError(
            f"The nomogram would need {len(variables) + len(written.cases):,} lines, and a "
            f"page holds {MAX_RULERS}. Use .equation(), or fewer variables, strata or times."
        )

    # Totals that no patient comes near would squeeze the risks together.
    floor = typical + sum(low - typical for low in lows)
    reached = (profiles.highest - floor) / unit
    totals = _round_numbers(0, min(sum(spans) / unit, max(1.1 * reached, 100)), beyond=True)
    points = np.linspace(0, totals[-1], 4001)
    eta = linear.direction * (floor + unit * points)
    is_risk = model.kind not in ("count", "number")
    readings = []
    for case in cases:
        given = Cohort(pd.DataFrame({"LP": eta + written.shift, written.symbol or "_": case.value}))
        predictions = model.calibrated(given.values(written.rule).numbers())
        readings.append(_reading(case.predicts, predictions, points, is_risk))
    parts = {"Points": variables, "Total points": readings}
    lines = [
        (heading, ruler.label, tick, place)
        for heading, rulers in parts.items()
        for ruler in rulers
        for place, tick in zip(ruler.places, ruler.ticks, strict=True)
        if tick
    ]
    numbers = pd.DataFrame(lines, columns=["scale", "label", "value", "points"])
    title = f"Nomogram for {model.outcome}"
    rows = []
    for (heading, label), own in itertools.groupby(lines, lambda line: line[:2]):
        rows.append(
            Row([label if heading == "Points" else f"{label}, by total points"], heading=True)
        )
        rows += [Row([tick, Number(place, 0)], indent=1) for *_, tick, place in own]
    notes = ["Add up the points of each variable, and read the prediction beneath their total."]
    if not all(own.levels for own in profiles.ranges.values()):
        notes.append("Numbers run from their 1st to their 99th percentile.")
    if any(len(group) > 1 for group in groups):
        notes.append("Where a variable has several lines, use the one that fits the patient.")
    # Every line is on one scale, so none can be shown without the others.
    ends = (own.fewest(*_span(own)) for own in profiles.ranges.values() if not own.levels)
    fewest = min(model.support.of_baseline(linear.design), *profiles.fewest.values(), *ends)
    rows = [
        row if row.heading else Row([resting(row.cells[0], fewest), row.cells[1]], 1)
        for row in rows
    ]
    return Summary(
        numbers,
        Table(title, [Column("Value"), Column("Points")], rows, notes, fewest=fewest),
        model.telling(Method("prediction", "The model was drawn as a nomogram.")),
        draw=lambda: nomogram_plot(
            variables, totals, readings, caption=title, notes=notes
        ).resting_on(fewest),
    )


def _rulers(profiles: Profiles, group: list[ColumnValues]) -> Iterator[Ruler]:
    """Columns that act together get a ruler for one of them at each setting of the others."""
    own, *others = sorted(group, key=lambda column: (bool(column.levels), -len(column.levels)))
    settings = [
        [(name, other.values[k : k + 1]) for k, name in enumerate(other.levels)]
        or [(f"{value:,.10g}", np.array([value])) for value in np.unique(other.at(0.25, 0.5, 0.75))]
        for other in others
    ]
    lines = itertools.product(_stretches(own), *settings)
    for (band, values, ticks), *setting in itertools.islice(lines, MAX_RULERS + 1):
        pairs = list(zip(others, setting, strict=True))
        columns = {other.name: value.repeat(len(values)) for other, (_, value) in pairs}
        conditions = [band, *(f"{other.label} = {name}" for other, (name, _) in pairs)]
        given = "; ".join(filter(None, conditions))
        eta = profiles.predictor({own.name: values, **columns})
        yield Ruler(
            f"{own.label} ({given})" if given else own.label, eta, ticks, continuous=not own.levels
        )


def _span(own: ColumnValues) -> tuple[float, float]:
    """The quantiles between which a number's line runs."""
    return (0.01, 0.99) if np.ptp(own.at(0.01, 0.99)) else (0, 1)


def _stretches(own: ColumnValues) -> Iterator[tuple[str, Array, list[str]]]:
    """A column's values and their ticks. One whose effect jumps has a stretch for each band."""
    if own.levels:
        yield "", own.values, list(own.levels)
        return
    ends = own.at(*_span(own))
    marked = _round_numbers(ends[0], ends[1], whole=not (own.values % 1).any())
    for band in own.bands or [Band("", *ends)]:
        low, high = np.clip(ends, band.low, band.high)
        shown = [*marked[(marked > low) & (marked < high)], low, high]
        values = np.union1d(np.linspace(low, high, 41), shown)
        yield band.name, values, [f"{value:z,.10g}" if value in shown else "" for value in values]


def _reading(label: str, predictions: Array, points: Array, is_risk: bool) -> Ruler:
    marks = _RISKS if is_risk else _round_numbers(predictions[0], predictions[-1])
    marks = marks[(marks >= predictions[0]) & (marks <= predictions[-1])]
    marks = marks if len(marks) > 1 else _round_numbers(predictions[0], predictions[-1])
    ticks = [f"{100 * mark:.6g}%" if is_risk else f"{mark:z,.10g}" for mark in marks]
    return Ruler(label, np.interp(marks, predictions, points), ticks, continuous=True)


def _round_numbers(low: float, high: float, whole: bool = False, beyond: bool = False) -> Array:
    ticks = MaxNLocator(10, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high)
    found = np.array([float(f"{value:.10g}") for value in ticks])
    return found[(found >= low) & (beyond | (found <= high))]
