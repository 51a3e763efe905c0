"""The curves of an evaluation: ROC, precision-recall, calibration and net benefit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError, check_choice, check_count
from covstats.evaluation import calibration as risks
from covstats.evaluation import captions, performance_tables
from covstats.evaluation.metrics import METRICS
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.scored_cohort import Part, variables_in
from covstats.formula import read_variable
from covstats.render import Cell, Column, Estimate, Events, Number, Row, Table
from covstats.render.traces import CurvePanel, Trace, Violins
from covstats.result import Method, Record, Summary

if TYPE_CHECKING:
    from covstats.evaluation.performance import Performance
    from covstats.render.figure import Figure

_MOST_CURVES, _MOST_VIOLINS = 120, 12
_ROC_NOTE = "AUC, area under the curve, with its 95% confidence interval."


def overview(performance: Performance) -> Figure:
    if not all(part.predictions.is_risk for part in performance.drawn):
        return roc(performance, None).plot()
    pairs = zip(
        _roc_panels(performance), _calibration_panels(performance, 10, "count"), strict=True
    )
    panels = [panel for pair in pairs for panel in pair]
    notes = [_ROC_NOTE, _calibration_note(10, "count", panels[1::2])]
    return _figure(performance, "Discrimination and calibration", panels, notes)


def roc(performance: Performance, beside: str | Sequence[str] | None) -> Summary:
    shown = _drawn(performance)
    violins = _violins(shown.parts[0], beside) if beside else None
    if violins and shown.varies("cohort"):
        raise OptionError("Violins are drawn for one cohort. Evaluate it alone.")

    def draw() -> Figure:
        return _figure(shown, "ROC curves", _roc_panels(shown), [_ROC_NOTE], violins)

    frames = [_sweep(part.predictions, "sensitivity", "specificity") for part in shown.parts]
    return _summary(shown, frames, performance_tables.by_part(shown, ["auc"]), draw)


def precision_recall(performance: Performance) -> Summary:
    shown = _drawn(performance)
    frames = {part: _sweep(part.predictions, "sensitivity", "ppv") for part in shown.parts}

    def trace(part: Part) -> Trace:
        curve = frames[part].ffill()
        return Trace(curve["sensitivity"], curve["ppv"], *_key(shown, part, "average_precision"))

    def draw() -> Figure:
        panels = _panels(shown, "precision", trace, lambda p: _prevalence(p) * np.ones(2))
        note = "The dashed line is the share of patients with the event."
        return _figure(shown, "Precision-recall curves", panels, [note])

    return _summary(
        shown, [*frames.values()], performance_tables.by_part(shown, ["average_precision"]), draw
    )


def calibration(performance: Performance, bins: int, equal: str) -> Summary:
    check_count("bins", bins, 1, 100)
    check_choice("equal", equal, ("count", "width"))
    shown, frames, rows = _drawn(performance, "Calibration"), [], []
    for part in shown.parts:
        bin_of = risks.bin_numbers(part.predictions, bins, equal)
        frames.append(risks.binned(part.predictions, bin_of))
        several = len(shown.parts) > 1
        rows += [Row([captions.name(shown, part)], heading=True)] * several
        for number, n, events, predicted, observed, low, high in frames[-1].to_numpy().tolist():
            cells = Number(predicted, percent=True), Estimate(observed, low, high, percent=True)
            rows.append(Row([f"Bin {number:.0f}", Events(events, n), *cells], several))
        error = Number(risks.expected_error(part.predictions, bin_of), 3)
        rows.append(Row([METRICS["ece"].label, "", "", error], several))
    text = f"Observed and predicted risks were compared in {bins} bins of equal {equal}."
    headers = ("Risk", "Events/n", "Predicted", "Observed (95% CI)")
    notes = [text, *captions.rows_notes(shown)]
    table = Table(captions.title(shown, "Calibration"), [*map(Column, headers)], rows, notes)

    def draw() -> Figure:
        panels = _calibration_panels(shown, bins, equal)
        return _figure(shown, "Calibration", panels, [_calibration_note(bins, equal, panels)])

    return _summary(shown, frames, table, draw, text)


def decision(performance: Performance, thresholds: Sequence[float] | None) -> Summary:
    shown = _drawn(performance, "Net benefit")
    grid = _thresholds(shown, thresholds)

    def treat_all(p: Predictions) -> Array:
        return p.roc.sweep(np.zeros(len(grid))).net_benefit(grid)

    benefit = {part: part.predictions.roc.sweep(grid).net_benefit(grid) for part in shown.parts}
    frames = [
        pd.DataFrame(
            {"threshold": grid, "net_benefit": own, "treat_all": treat_all(part.predictions)}
        )
        for part, own in benefit.items()
    ]
    at = np.arange(len(grid)) if len(grid) <= 6 else np.array([1, 2, 4, 6, 10]) * len(grid) // 20

    def benefit_cells(p: Predictions, treated_from: Array) -> list[Cell]:
        counts = p.roc.sweep(treated_from)
        fewest = np.minimum(counts.tp, counts.fp)  # the two counts that a net benefit is made of
        pairs = zip(counts.net_benefit(grid[at]), fewest, strict=True)
        return [Number(value, 3, fewest=count) for value, count in pairs]

    rows = []
    for title, parts in _grouped(shown, apart=True).items():
        lines = {label: benefit_cells(part.predictions, grid[at]) for label, part in parts.items()}
        everyone = next(iter(parts.values())).predictions
        lines["Treat all"] = benefit_cells(everyone, np.zeros(len(at)))
        if title:
            rows.append(Row([title], heading=True))
        rows += [Row([label, *cells], bool(title)) for label, cells in lines.items()]
    columns = [Column("Strategy"), *(Column(f"{100 * x:.4g}%", "Threshold") for x in grid[at])]
    note = "Net benefit is in true positives for each patient; treating nobody has none."
    notes = [note, *captions.rows_notes(shown)]
    table = Table(captions.title(shown, "Net benefit"), columns, rows, notes)

    def draw() -> Figure:
        panels = _panels(shown, "benefit", lambda part: Trace(grid, benefit[part]), treat_all)
        return _figure(shown, "Decision curves", panels, [note])

    return _summary(shown, frames, table, draw, "Net benefit was shown by decision curves.")


def _drawn(performance: Performance, needing_risks: str = "") -> Performance:
    if not performance.has_curves:
        raise OptionError("Curves for a survival outcome need a horizon. Evaluate with time=.")
    if needing_risks and (
        odd := [t.model for t in performance.scored_cohorts if not t.predictions.is_risk]
    ):
        raise DataError(f"{needing_risks} needs risks from 0 to 1, which {odd[0]} does not give.")
    return performance.of_parts(performance.drawn)


def _summary(
    shown: Performance, frames: list[pd.DataFrame], table: Table, draw: Any, *told: str
) -> Summary:
    record = shown.record() + Record(tuple(Method("performance", text) for text in told))
    return Summary(shown.stacked(shown.parts, frames), table, record, ("performance",), draw)


def _figure(
    shown: Performance,
    subject: str,
    panels: list[CurvePanel],
    notes: list[str],
    violins: Violins | None = None,
) -> Figure:
    from covstats.render.performance_plots import performance_plot

    notes = [*notes, *captions.rows_notes(shown)]
    return performance_plot(panels, captions.title(shown, subject), notes, violins)


def _grouped(performance: Performance, apart: bool) -> dict[str, dict[str, Part]]:
    """Parts by the title of their panel, then by their label in it.

    With `apart`, different patients never share a panel, since each has its own reference line.
    """
    parts = performance.drawn
    if len(parts) > _MOST_CURVES:
        raise OptionError(
            f"{len(parts):,} curves are over the limit of {_MOST_CURVES}. Use .forest()."
        )
    panels: dict[str, dict[str, Part]] = {}
    for part in parts:
        words = [part.scored.cohort.name] * performance.varies("cohort")
        words += [f"{part.label}: {part.level}"] * bool(part.variable)
        if performance.varies("model") or apart or not words:
            words.append(part.scored.model)
        panels.setdefault(", ".join(words[:-1]), {})[part.scored.marked(words[-1])] = part
    return panels


def _panels(
    performance: Performance,
    kind: Any,
    trace: Callable[[Part], Trace],
    reference: Callable[[Predictions], Array] | None = None,
) -> list[CurvePanel]:
    return [
        CurvePanel(
            kind,
            title,
            [replace(trace(part), label=label) for label, part in parts.items()],
            reference(next(iter(parts.values())).predictions) if reference else None,
        )
        for title, parts in _grouped(performance, apart=bool(reference)).items()
    ]


def _key(performance: Performance, part: Part, name: str) -> tuple[str, Cell]:
    """The metric that a curve's legend gives."""
    label = "Slope" if name == "calibration_slope" else METRICS[name].label
    return label, METRICS[name].cell(part.predictions, *performance.findings(part, [name])[name])


def _roc_panels(performance: Performance) -> list[CurvePanel]:
    def trace(part: Part) -> Trace:
        curve = _sweep(part.predictions, "sensitivity", "specificity")
        return Trace(
            1 - curve["specificity"], curve["sensitivity"], *_key(performance, part, "auc")
        )

    return _panels(performance, "roc", trace)


def _calibration_panels(performance: Performance, bins: int, equal: str) -> list[CurvePanel]:
    def trace(part: Part) -> Trace:
        p = part.predictions
        x, y, *band = risks.smooth(p).to_numpy().T
        points = risks.binned(p, risks.bin_numbers(p, bins, equal)).to_numpy()[:, 1:]
        spread = p.score[p.event > 0], p.score[p.event == 0]
        return Trace(x, y, *_key(performance, part, "calibration_slope"), band, points, spread)

    return _panels(performance, "calibration", trace)


def _calibration_note(bins: int, equal: str, panels: list[CurvePanel]) -> str:
    limits = ", with 95% confidence limits" * any(len(panel.traces) == 1 for panel in panels)
    return (
        f"Calibration is shown in {bins} bins of equal {equal} (points) and by a restricted cubic "
        f"spline (curve){limits}. Beneath are the predicted risks of patients with (upward) and "
        "without (downward) the event, each on its own scale."
    )


def _sweep(p: Predictions, *shares: str) -> pd.DataFrame:
    thresholds = np.append(p.roc.scores, np.inf)
    counts = p.roc.sweep(thresholds)
    return pd.DataFrame({"threshold": thresholds, **{name: counts.share(name) for name in shares}})


def _prevalence(p: Predictions) -> Array:
    return p.roc.sweep(np.array([-np.inf])).share("ppv")


def _thresholds(shown: Performance, given: Sequence[float] | None) -> Array:
    if given is None:
        highest = max(np.quantile(part.predictions.score, 0.99) for part in shown.parts)
        top = next(top for top in (0.02, 0.05, 0.1, 0.2, 0.5, 1) if top >= highest)
        return np.round(top * np.arange(1, 100) / 100, 6)
    grid = np.unique(pd.to_numeric(np.ravel(given), errors="coerce").astype(float))
    if not len(grid) or not ((grid >= 0) & (grid < 1)).all():
        raise OptionError(f"thresholds must be risks from 0 to under 1, unlike {given!r}.")
    return grid


def _violins(part: Part, names: str | Sequence[str]) -> Violins:
    scored, p = part.scored, part.scored.predictions
    groups = [(p.event == value) & (p.weights > 0) for value in (0, 1)]
    samples = {}
    for node in variables_in(names, scored.cohort):
        variable, values = read_variable(node, scored.cohort)
        numbers = values.numbers()[scored.rows]
        samples[variable.label] = [np.sort(numbers[own & ~np.isnan(numbers)]) for own in groups]
    if len(samples) > _MOST_VIOLINS:
        raise OptionError(
            f"At most {_MOST_VIOLINS} violins fit beside a curve, not {len(samples)}."
        )
    return Violins(p.outcome.label, samples)
