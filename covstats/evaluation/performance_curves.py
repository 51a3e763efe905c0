"""The curves of an evaluation: ROC, precision-recall, calibration and net benefit."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.engine.tally import Tally
from covstats.errors import DataError, OptionError, check_choice, check_count
from covstats.evaluation import calibration, captions, performance_tables
from covstats.evaluation.metrics import METRICS
from covstats.evaluation.performance_content import PerformanceContent
from covstats.evaluation.predictions import Predictions, check_has_events
from covstats.evaluation.scored_cohort import UNNAMED, Part, variables_in
from covstats.formula import read_variable
from covstats.formula.variable import labels_apart
from covstats.prose import in_sentence
from covstats.render import Cell, Column, Count, Estimate, Events, Number, Row, Table
from covstats.render.traces import CurvePanel, Trace, Violins
from covstats.render.withholding import resting
from covstats.result import Method, Record, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_CURVES, _MOST_VIOLINS = 120, 12
_ROC_NOTE = "AUC, area under the curve, with its 95% confidence interval."
_ERROR_NOTE = (
    f"The expected calibration error is over {calibration.ERROR_BINS} bins of equal width."
)


def overview(performance: PerformanceContent) -> Figure:
    if not performance.parts[0].predictions.has_events:
        return _calibration_figure(performance, 10, "count")
    if not all(part.predictions.is_risk for part in performance.drawn):
        return roc(performance, None).plot()
    pairs = zip(
        _roc_panels(performance), _calibration_panels(performance, 10, "count"), strict=True
    )
    panels = [panel for pair in pairs for panel in pair]
    notes = [_ROC_NOTE, _calibration_note(performance, 10, "count", panels[1::2])]
    return _figure(performance, "Discrimination and calibration", panels, notes)


def roc(performance: PerformanceContent, beside: str | Sequence[str] | None) -> Summary:
    shown = _of_events(performance, "An ROC curve")
    violins = _violins(shown.parts[0], beside) if beside else None
    if violins and shown.apart(shown.parts[0], "cohort", "when"):
        raise OptionError("Violins are drawn for one cohort at one time. Evaluate it alone.")

    def draw() -> Figure:
        return _figure(shown, "ROC curves", _roc_panels(shown), [_ROC_NOTE], violins)

    frames = [_sweep(part.predictions, "sensitivity", "specificity") for part in shown.parts]
    return _summary(shown, frames, performance_tables.by_part(shown, ["auc"]), draw)


def precision_recall(performance: PerformanceContent) -> Summary:
    shown = _of_events(performance, "A precision-recall curve")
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


def calibration_bins(performance: PerformanceContent, bins: int, equal: str) -> Summary:
    check_count("bins", bins, 1, 100)
    check_choice("equal", equal, ("count", "width"))
    shown, first = _drawn(performance, "Calibration"), performance.parts[0].predictions
    of_risks, parts, frames, rows = first.kind not in ("number", "count"), [], [], []
    for part in shown.parts:
        p, depth = part.predictions, int(len(shown.parts) > 1)
        if depth:
            rows.append(Row([captions.name(shown, part)], heading=True))
        if p.kind == "category":
            for level, cut in zip(p.outcome.levels[-len(p.cuts) :], p.cuts, strict=True):
                parts.append(part)
                frames.append(calibration.binned(cut, bins, equal))
                rows.append(Row([cut.outcome.label], depth, heading=True))
                rows += _bin_rows(
                    frames[-1], calibration.fewest_in_bins(cut, bins, equal), depth + 1
                )
                frames[-1].insert(0, "category" if p.outcome.unordered else "at_least", level)
            continue
        parts.append(part)
        frames.append(calibration.binned(p, bins, equal))
        rows += _bin_rows(frames[-1], calibration.fewest_in_bins(p, bins, equal), depth)
        if p.is_risk:
            error = Number(METRICS["ece"].value(p), 3, fewest=p.fewest)
            rows.append(Row([METRICS["ece"].label, "", "", error], depth))
    compared = "risks" if of_risks else "means"
    text = f"Observed and predicted {compared} were compared in {bins} bins of equal {equal}."
    notes = [text, _ERROR_NOTE] if first.has_events else [text]
    headers = ["Risk", "Events/n"] if of_risks else ["Prediction", "n"]
    columns = [*map(Column, [*headers, "Predicted", "Observed (95% CI)"])]
    notes += captions.rows_notes(shown)
    table = Table(captions.title(shown, "Calibration"), columns, rows, notes)
    draw = functools.partial(_calibration_figure, shown, bins, equal)
    return _summary(shown, frames, table, draw, text, parts)


def decision(performance: PerformanceContent, thresholds: Sequence[float] | None) -> Summary:
    shown = _of_events(performance, "Net benefit")
    shown = shown.of_parts(tuple(map(_as_risks, shown.parts)))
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
        fewest = (p.fewest_in(p.score >= cut) for cut in treated_from)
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


def _as_risks(part: Part) -> Part:
    if part.predictions.is_risk:
        return part
    note = (
        f"{part.scored.model} was turned into risks by a logistic regression in the same patients, "
        "which favours it slightly."
    )
    scored = replace(part.scored, notes=(*part.scored.notes, note))
    return replace(part, scored=scored, predictions=calibration.from_score(part.predictions))


def _of_events(performance: PerformanceContent, subject: str) -> PerformanceContent:
    p = performance.parts[0].predictions
    check_has_events(p.kind, p.outcome, subject)
    return _drawn(performance)


def _drawn(performance: PerformanceContent, needing_risks: str = "") -> PerformanceContent:
    if not performance.has_curves:
        raise OptionError("Curves for a survival outcome need a horizon. Evaluate with time=.")
    odd = [own.model for own in performance.scored_cohorts if not own.predictions.is_absolute]
    if needing_risks and odd:
        raise DataError(f"{needing_risks} needs risks from 0 to 1, which {odd[0]} does not give.")
    return performance.of_parts(performance.drawn)


def _summary(
    shown: PerformanceContent,
    frames: list[pd.DataFrame],
    table: Table,
    draw: Callable[[], Figure],
    method: str = "",
    parts: Sequence[Part] = (),
) -> Summary:
    """`parts` says whose each frame is, unless there is one for each part."""
    record = captions.record(shown)
    if method:
        record += Record((Method("performance", method),))
    numbers = shown.stacked(parts or shown.parts, frames)
    return Summary(numbers, table, record, ("performance",), draw)


def _figure(
    shown: PerformanceContent,
    subject: str,
    panels: list[CurvePanel],
    notes: list[str],
    violins: Violins | None = None,
) -> Figure:
    from covstats.render.performance_plots import performance_plot

    notes = [*notes, *captions.rows_notes(shown)]
    return performance_plot(panels, captions.title(shown, subject), notes, violins)


def _grouped(performance: PerformanceContent, apart: bool) -> dict[str, dict[str, Part]]:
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
        words = performance.apart(part, "cohort", "when")
        if part.variable:
            words.append(f"{part.label}: {part.level}")
        if performance.varies("model") or apart or not words:
            words.append(_legend(part))
        panels.setdefault(", ".join(words[:-1]), {})[part.scored.marked(words[-1])] = part
    return panels


def _legend(part: Part) -> str:
    """A model without a name is known by what it predicts."""
    if part.scored.model != UNNAMED:
        return part.scored.model
    return f"Predicted {in_sentence(part.predictions.outcome.label)}"


def _panels(
    performance: PerformanceContent,
    kind: Any,
    trace: Callable[[Part], Trace],
    reference: Callable[[Predictions], Array] | None = None,
) -> list[CurvePanel]:
    return [
        CurvePanel(
            kind,
            title,
            [
                replace(trace(part), label=label, fewest=part.predictions.fewest)
                for label, part in parts.items()
            ],
            reference(next(iter(parts.values())).predictions) if reference else None,
        )
        for title, parts in _grouped(performance, apart=bool(reference)).items()
    ]


def _key(performance: PerformanceContent, part: Part, name: str) -> tuple[str, Cell]:
    """The metric that a curve's legend gives."""
    label = "Slope" if name == "calibration_slope" else METRICS[name].label
    return label, METRICS[name].cell(part.predictions, *performance.findings(part, [name])[name])


def _roc_panels(performance: PerformanceContent) -> list[CurvePanel]:
    def trace(part: Part) -> Trace:
        curve = _sweep(part.predictions, "sensitivity", "specificity")
        return Trace(
            1 - curve["specificity"], curve["sensitivity"], *_key(performance, part, "auc")
        )

    return _panels(performance, "roc", trace)


def _bin_rows(bins: pd.DataFrame, fewest: Sequence[int], depth: int) -> Iterator[Row]:
    of_risks = "events" in bins
    for own, n in zip(bins.to_dict("records"), fewest, strict=True):
        size = Events(own["events"], own["n"]) if of_risks else Count(own["n"])
        observed = Estimate(own["observed"], own["conf_low"], own["conf_high"], percent=of_risks)
        predicted = Estimate(own["predicted"], np.nan, np.nan, percent=of_risks)
        yield Row([f"Bin {own['bin']}", size, resting(predicted, n), resting(observed, n)], depth)


def _calibration_figure(shown: PerformanceContent, bins: int, equal: str) -> Figure:
    panels = _calibration_panels(shown, bins, equal)
    return _figure(shown, "Calibration", panels, [_calibration_note(shown, bins, equal, panels)])


def _calibration_panels(performance: PerformanceContent, bins: int, equal: str) -> list[CurvePanel]:
    def curve(p: Predictions, **more: Any) -> Trace:
        x, y, *band = calibration.smooth(p).to_numpy().T
        table = calibration.binned(p, bins, equal)
        fewest = calibration.fewest_in_bins(p, bins, equal)
        return Trace(x, y, band=band, bins=np.column_stack([fewest, table.iloc[:, -4:]]), **more)

    def trace(part: Part) -> Trace:
        p, (measure, slope) = part.predictions, _key(performance, part, "calibration_slope")
        copies = np.ones(len(p)) if p.repeats is None else p.repeats
        sides = [p.observed > 0, p.observed == 0] if p.is_risk else [copies > 0]
        spread = [(p.score[side], copies[side]) for side in sides]
        return curve(p, measure=measure, estimate=slope, spread=spread)

    first = performance.parts[0].predictions
    if first.has_events:
        return _panels(performance, "calibration", trace)
    if first.kind != "category":
        panels = _panels(performance, "means", trace)
        return [replace(panel, outcome=in_sentence(first.outcome.label)) for panel in panels]
    panels = []
    for title, parts in _grouped(performance, apart=False).items():
        for label, part in parts.items():
            traces = [
                curve(cut, label=cut.outcome.label, fewest=cut.fewest)
                for cut in part.predictions.cuts
            ]
            heading = ", ".join(filter(None, [title, label])) if len(performance.drawn) > 1 else ""
            panels.append(CurvePanel("calibration", heading, traces))
    return panels


def _calibration_note(
    shown: PerformanceContent, bins: int, equal: str, panels: list[CurvePanel]
) -> str:
    p = shown.parts[0].predictions
    fewest = min(len(own.traces) for own in panels)
    bars = ", with 95% confidence intervals" if fewest == 2 else ""
    limits = ", with 95% confidence limits" if fewest == 1 else ""
    if p.has_events:
        more = (
            "Beneath are the predicted risks of patients with (upward) and without (downward) the "
            "event, each on its own scale."
        )
    elif p.outcome.unordered:
        more = "Each risk is that of one category."
    elif p.kind == "category":
        more = "Each risk is that of a category or any higher one."
    else:
        more = "Beneath is the distribution of the predictions."
    return (
        f"Calibration is shown in {bins} bins of equal {equal} (points{bars}) and by a restricted "
        f"cubic spline (curve){limits}. {more}"
    )


def _sweep(p: Predictions, *shares: str) -> pd.DataFrame:
    thresholds = np.append(p.roc.scores, np.inf)
    counts = p.roc.sweep(thresholds)
    return pd.DataFrame({"threshold": thresholds, **{name: counts.share(name) for name in shares}})


def _prevalence(p: Predictions) -> Array:
    return p.roc.sweep(np.array([-np.inf])).share("ppv")


def _thresholds(shown: PerformanceContent, given: Sequence[float] | None) -> Array:
    if given is None:
        each = (part.predictions for part in shown.parts)
        highest = max(Tally.of(p.score, p.repeats).quantile([0.99])[0] for p in each)
        top = next(top for top in (0.02, 0.05, 0.1, 0.2, 0.5, 1) if top >= highest)
        return np.round(top * np.arange(1, 100) / 100, 6)
    grid = np.unique(pd.to_numeric(np.ravel(given), errors="coerce").astype(float))
    if not len(grid) or not ((grid >= 0) & (grid < 1)).all():
        raise OptionError(f"thresholds must be risks from 0 to under 1, unlike {given!r}.")
    return grid


def _violins(part: Part, names: str | Sequence[str]) -> Violins:
    scored, p = part.scored, part.scored.predictions
    groups = [(p.observed == value) & (p.weights > 0) for value in (0, 1)]
    samples = {}
    for node, label in labels_apart(variables_in(names, scored.cohort), scored.cohort).items():
        numbers = read_variable(node, scored.cohort)[1].numbers()[scored.rows]
        samples[label] = [np.sort(numbers[own & ~np.isnan(numbers)]) for own in groups]
    if len(samples) > _MOST_VIOLINS:
        raise OptionError(
            f"At most {_MOST_VIOLINS} violins fit beside a curve, not {len(samples)}."
        )
    return Violins(p.outcome.label, samples)
