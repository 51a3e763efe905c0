"""Panels of ROC, precision-recall, calibration and decision curves, and of unstable risks."""

import string
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import ticker

from covstats.render.distribution_plot import draw_shapes, evenly_spaced
from covstats.render.figure import (
    GREY,
    PALETTE,
    Axes,
    Figure,
    new_figure,
    restylable,
    series_style,
    wrap,
)
from covstats.render.style import Style
from covstats.render.traces import CurvePanel, Trace, Violins
from covstats.render.withholding import published

_AXES = {
    "roc": ("1 − specificity", "Sensitivity"),
    "precision": ("Sensitivity (recall)", "PPV (precision)"),
    "calibration": ("Predicted risk", "Observed risk"),
    "means": ("Predicted {}", "Observed {}"),
    "benefit": ("Threshold", "Net benefit"),
}
_GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 2))}
_SIDE, _LINE = 3.25, 0.155  # inches for a panel, and for a line of its legend
_POINTS = 2000
_STRIP = 0.1  # the share of the axis that each half of the histogram takes


@restylable
def performance_plot(
    panels: Sequence[CurvePanel],
    caption: str,
    notes: Sequence[str],
    violins: Violins | None = None,
    *,
    style: Style | None = None,
) -> Figure:
    """Two panels to a row, each above its legend, with any violins on the right."""
    style = Style.of(style)
    largest = max(trace.fewest for panel in panels for trace in panel.traces)
    if (shown := _published(panels, style)) and _curves(shown) < _curves(panels):
        panels, notes = shown, [*notes, "A curve that rests on a hidden count is not drawn."]
    across = 1 if violins else min(len(panels), 2)
    keys = [[_key(trace, style) for trace in panel.traces] for panel in panels]
    lines = [
        sum(key.count("\n") + 1.2 for key in own) + (2.4 if panel.kind == "benefit" else 0)
        for panel, own in zip(panels, keys, strict=True)
    ]
    heights = [
        h for k in range(0, len(panels), across) for h in (2.7, _LINE * max(lines[k : k + across]))
    ]
    width = 2 * _SIDE if violins or across == 2 else _SIDE + 0.25
    figure = new_figure(caption, width, sum(heights) + 0.33 * len(heights), notes)
    figure.fewest = largest
    figure.set_layout_engine("constrained", w_pad=0.08, h_pad=0.05)
    if len(panels) > 4:
        parts = [panels[k : k + 4] for k in range(0, len(panels), 4)]
        figure.split = lambda: [performance_plot(p, caption, notes, style=style) for p in parts]
    halves = figure.add_gridspec(1, 2 if violins else 1)
    grid = halves[0].subgridspec(len(heights), across, height_ratios=heights)
    for place, panel in enumerate(panels):
        row, column = divmod(place, across)
        axes, below = (figure.add_subplot(grid[2 * row + k, column]) for k in (0, 1))
        handles = _draw(axes, panel, style)
        if 1 < len(panels) <= len(string.ascii_uppercase):
            letter = string.ascii_uppercase[place]
            axes.text(-0.17, 1.03, letter, transform=axes.transAxes, weight="bold", size=11)
        below.set_axis_off()
        labels = [*keys[place], "Treat all", "Treat none"][: len(handles)]
        legend = below.legend(handles, labels, loc="upper left", borderaxespad=0, fontsize=8)
        legend.set_in_layout(False)
    if violins:
        _draw_violins(figure, halves[1], violins, style)
    return figure


def instability_plot(
    final: np.ndarray, limits: np.ndarray, caption: str, notes: Sequence[str], *, of_risks: bool
) -> Figure:
    """The range of each patient's predictions over resamples, against the final model's."""
    figure = new_figure(caption, _SIDE + 0.5, _SIDE + 0.3, notes)
    figure.fewest = 1
    axes, ends = figure.subplots(), _range([final, *limits], of_risks)
    axes.vlines(final, *limits, color=PALETTE[0], linewidth=0.7, alpha=min(0.6, 200 / len(final)))
    axes.plot(ends, ends, **_GUIDE)
    noun = "Risk" if of_risks else "Prediction"
    axes.set(xlim=ends, ylim=ends)
    axes.set(xlabel=f"{noun} from the final model", ylabel=f"{noun} from resampled models")
    return figure


def _range(values: Any, of_risks: bool) -> tuple[float, float]:
    """The ends of both axes of a plot whose guide is the diagonal."""
    known = np.asarray(values)[np.isfinite(values)]
    if of_risks:
        return 0, min(1, 1.05 * known.max(initial=0.01))
    low, high = (known.min(), known.max()) if len(known) else (0, 1)
    margin = 0.05 * (high - low or abs(high) or 1)
    return max(0, low - margin) if low >= 0 else low - margin, high + margin


def _published(panels: Sequence[CurvePanel], style: Style) -> list[CurvePanel]:
    kept = ([t for t in panel.traces if not style.hides(t.fewest)] for panel in panels)
    return [replace(panel, traces=own) for panel, own in zip(panels, kept, strict=True) if own]


def _curves(panels: Sequence[CurvePanel]) -> int:
    return sum(len(panel.traces) for panel in panels)


def _key(trace: Trace, style: Style) -> str:
    label, estimate = trace.label, published(trace.estimate, style)
    if isinstance(estimate, str):
        return wrap(label, 42)
    value = f"{trace.measure} {estimate.text(style)}"
    return f"{label}: {value}" if len(label + value) < 43 else f"{wrap(label, 42)}\n{value}"


def _draw(axes: Axes, panel: CurvePanel, style: Style) -> list[Any]:
    if style.suppress_below and panel.kind in ("calibration", "means"):
        panel = replace(panel, traces=[_between_bins(trace, style) for trace in panel.traces])
    steps = "steps-post" if panel.kind == "precision" else "default"
    handles = [
        axes.plot(*_thinned(trace), linewidth=1.4, drawstyle=steps, **series_style(index))[0]
        for index, trace in enumerate(panel.traces)
    ]
    across, up = (wrap(label.format(panel.outcome), 40) for label in _AXES[panel.kind])
    axes.set(xlabel=across, ylabel=up)
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), title=wrap(panel.title, 40))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda x, _: style.tick(round(x, 9)))
    if panel.kind in ("calibration", "means"):
        _draw_calibration(axes, panel.traces, panel.kind == "calibration", style)
    elif panel.reference is None:
        axes.plot([0, 1], [0, 1], **_GUIDE)
    elif panel.kind == "precision":
        axes.plot([0, 1], panel.reference, **_GUIDE)
    else:
        x = np.asarray(panel.traces[0].x)
        handles += axes.plot(x, panel.reference, **_GUIDE)
        handles.append(axes.axhline(0, color="black", linewidth=0.8))
        top = np.fmax.reduce([0.001, *panel.reference, *(np.max(t.y) for t in panel.traces)])
        axes.set(xlim=(0, 1.02 * x.max() or 1), ylim=(-0.15 * top, 1.08 * top))
    return handles


def _between_bins(trace: Trace, style: Style) -> Trace:
    """A smooth curve's ends follow single patients, so it stops at the outermost bins shown."""
    assert trace.bins is not None
    x, shown = np.asarray(trace.x), [at for n, at in trace.bins[:, :2] if not style.hides(n)]
    inside = (x >= min(shown, default=np.inf)) & (x <= max(shown, default=0))
    band = [limit[inside] for limit in trace.band]
    return replace(trace, x=x[inside], y=np.asarray(trace.y)[inside], band=band)


def _draw_calibration(axes: Axes, traces: Sequence[Trace], of_risks: bool, style: Style) -> None:
    alone, reach = len(traces) == 1, []
    for index, trace in enumerate(traces):
        assert trace.bins is not None
        look = series_style(index, marker=True)
        look.update(linestyle="", markersize=3.5)
        shown = [not style.hides(fewest) for fewest in trace.bins[:, 0]]
        x, y, low, high = trace.bins[shown, 1:].T
        axes.plot(x, y, **look)
        if not traces[2:]:  # more would hide each other
            axes.vlines(x, low, high, color=look["color"], linewidth=0.8)
            reach += [*low, *high]
        if alone:
            low_band, high_band = trace.band
            axes.fill_between(
                trace.x, low_band, high_band, color=look["color"], alpha=0.15, linewidth=0
            )
        reach += [*x, *y, *np.asarray(trace.x), *np.asarray(trace.y)]
    ends = bottom, top = _range(reach, of_risks)
    span, halves = top - bottom, len(traces[0].spread)
    base = bottom - 1.4 * _STRIP * span if halves else bottom
    for index, trace in enumerate(traces):
        for sign, (predictions, patients) in zip((1, -1), trace.spread, strict=False):
            counts, edges = np.histogram(predictions, 40, ends, weights=patients)
            counts = np.vectorize(style.rounded)(counts)
            heights = base + sign * _STRIP * span * counts / max(counts.max(), 1)
            look = {"color": series_style(index)["color"], "alpha": 0.7 if sign > 0 else 0.4}
            axes.stairs(
                heights, edges, baseline=base, fill=alone, linewidth=0 if alone else 0.7, **look
            )
    axes.plot(ends, ends, **_GUIDE)
    if halves == 2:
        axes.axhline(base, color="black", linewidth=0.4)
    ticks = np.asarray(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*ends))
    ticks = ticks[ticks >= bottom]
    axes.set(xticks=ticks, yticks=ticks, xlim=(bottom - 0.01 * span, top + 0.01 * span))
    axes.set(ylim=(base - span * (1.1 * _STRIP if halves == 2 else 0.01), top + 0.01 * span))
    axes.spines["left"].set_bounds(*ends)


def _draw_violins(figure: Figure, area: Any, violins: Violins, style: Style) -> None:
    across = 1 if len(violins.samples) == 1 else 2 if len(violins.samples) <= 6 else 3
    grid = area.subgridspec(-(-len(violins.samples) // across), across)
    for place, (label, samples) in enumerate(violins.samples.items()):
        axes = figure.add_subplot(grid[place])
        draw_shapes(axes, [evenly_spaced(x, _POINTS) for x in samples], style, violins=True)
        axes.set_xticks([0, 1], ["No", "Yes"])
        axes.set_xlim(-0.55, 1.55)
        axes.set_title(wrap(label, 44 // across), size=8, weight="normal")
        if place >= len(violins.samples) - across:
            axes.set_xlabel(wrap(violins.outcome, 40 // across))


def _thinned(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """Only as many points as the eye can tell apart."""
    x, y = np.asarray(trace.x), np.asarray(trace.y)
    if len(x) <= _POINTS:
        return x, y
    travelled = np.cumsum(np.nan_to_num(np.abs(np.diff(x)) + np.abs(np.diff(y))))
    turns = np.flatnonzero(np.diff(np.floor(travelled * _POINTS), prepend=-1))
    kept = np.unique(np.concatenate([turns, turns + 1, [len(x) - 1]]))
    return x[kept], y[kept]
