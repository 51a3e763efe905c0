"""Step curves over time, with bands, censoring marks and counts beneath."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covstats.render.figure import (
    Axes,
    Figure,
    new_figure,
    restylable,
    series_style,
    text_width,
    wrap,
)
from covstats.render.style import Style
from covstats.render.view import View

# A curve keeps one step, and one censoring mark, in each of so many slices of the time axis.
_STEPS, _MARKS = 2000, 120
_MOST_BANDS = 6  # more would hide the curves
_LINE = 0.16  # inches for a line of small text


@dataclass(frozen=True, eq=False)
class StepCurve:
    """A step function that starts at time 0. Its limits may be absent, or NaN in places."""

    label: str
    time: np.ndarray
    value: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    censored_times: np.ndarray | None = None
    fewest: float = math.inf  # the smallest count that the whole curve rests on
    events: np.ndarray | None = None  # at each time; without them, a step counts as one


class _Line(NamedTuple):
    """One beneath the curves. A heading has no counts."""

    label: str
    counts: list[str]
    curve: int | None = None  # whose colour it has

    @property
    def depth(self) -> float:
        return self.label.count("\n") + 1 if self.counts else 1.3


@restylable
def curve_plot(
    curves: Sequence[StepCurve],
    *,
    caption: str,
    x_label: str,
    y_label: str,
    beneath: Mapping[str, Callable[[np.ndarray], np.ndarray]] = {},
    view: View | None = None,
    annotation: str = "",
    notes: Sequence[str] = (),
    style: Style | None = None,
) -> Figure:
    """Draw survival, cumulative incidence or adjusted curves.

    Under each heading of `beneath` is a function of the ticks' times. It gives a row of counts for
    each curve, or one for all.
    """
    style, view = Style.of(style), view or View()
    largest = max(curve.fewest for curve in curves)
    falling = any(curve.value[-1] < curve.value[0] or curve.value[0] == 1 for curve in curves)
    if style.suppress_below:
        curves = [_coarsened(curve, style) for curve in curves]
    last = max(np.max(np.append(curve.time, _censored(curve))) for curve in curves)
    start, end = view.times(last or 1.0)
    ticks = view.ticks(start, end)
    labels = [wrap(curve.label, 28) for curve in curves]
    lines = [label.count("\n") + 1 for label in labels]
    table: list[_Line] = []
    for heading, count in beneath.items():
        rows = [[*map(style.count, row)] for row in np.atleast_2d(count(ticks))]
        table.append(_Line(heading, []))
        if len(rows) == len(labels) > 1:
            table += map(_Line, labels, rows, range(len(rows)))
        else:
            table.append(_Line(labels[0] if len(labels) == 1 else "All", rows[0]))

    widest = max(text_width(label, 8.5) for label in labels) + 0.65
    across = max(1, min(len(curves), int(6.3 // widest)))
    legend_height = _LINE * max(lines) * -(-len(curves) // across) if len(curves) > 1 else 0
    heights = [3.2, _LINE * sum(line.depth for line in table)] if table else [3.2]
    figure = new_figure(caption, 6.5, sum(heights) + legend_height + 0.6, notes)
    figure.fewest = largest
    if len(curves) > _MOST_BANDS and any(curve.low is not None for curve in curves):
        figure.notes = [*notes, f"Bands are left out with more than {_MOST_BANDS} curves."]
    if style.suppress_below:
        figure.notes = [
            *figure.notes,
            f"To hide small counts, each step joins at least {style.suppress_below} events, curves "
            "end at their last such step, censoring marks are left out, and counts are "
            "rounded down. A group with too few patients or events has no curve.",
        ]
    axes, *below = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for index, curve in enumerate(curves):
        _draw(axes, curve, index, start, end, band=len(curves) <= _MOST_BANDS)
        _mark_censoring(axes, curve, index, start, end)

    axes.set(xlim=(start - 0.01 * (end - start), end + 0.02 * (end - start)), xticks=ticks)
    axes.set(xlabel=wrap(x_label, 80), ylabel=wrap(y_label, 50))
    low, high = (0, 1) if view.ylim is None else view.ylim
    axes.set_ylim(low, high + 0.02 * (high - low) if falling or view.ylim is not None else None)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(style.tick)
    if annotation:
        # Above the axes, no curve can run through it.
        axes.set_title(style.prose(annotation), loc="right", size=8.5, weight="normal")
    if len(curves) > 1:
        keys = [line for line in axes.lines if line.get_drawstyle() == "steps-post"]
        figure.legend(keys, labels, loc="outside upper center", ncols=across)
    if table:
        below[0].set_xlim(axes.get_xlim())
        _list_counts(below[0], ticks, table)
    return figure


def _censored(curve: StepCurve) -> np.ndarray:
    return np.asarray([] if curve.censored_times is None else curve.censored_times, dtype=float)


def _coarsened(curve: StepCurve, style: Style) -> StepCurve:
    """Steps of enough events each, since single steps could be counted."""
    if style.hides(curve.fewest):
        return StepCurve(curve.label, np.zeros(1), np.full(1, np.nan))
    events = np.diff(curve.value, prepend=curve.value[0]) != 0
    kept, gathered = [0], 0.0
    for index, count in enumerate((events if curve.events is None else curve.events).tolist()):
        gathered += count
        if not style.hides(gathered):
            kept.append(index)
            gathered = 0
    lines = (curve.time, curve.value, curve.low, curve.high)
    time, value, low, high = (np.take(np.nan if x is None else x, kept, mode="clip") for x in lines)
    return StepCurve(curve.label, time, value, low, high)


def _last_in_each_slice(times: np.ndarray, span: float, slices: int) -> np.ndarray:
    """Where sorted times are thinned to what the eye can tell apart."""
    return np.flatnonzero(np.diff(np.ceil(times * (slices / span)), append=np.inf))


def _draw(axes: Axes, curve: StepCurve, index: int, start: float, end: float, band: bool) -> None:
    shown = np.extract(np.less_equal(curve.time, end), curve.time)
    kept = np.union1d([0], _last_in_each_slice(shown, end - start, _STEPS))
    # The last step runs on to the end of the group's follow-up.
    time = np.append(
        np.take(curve.time, kept), min(_censored(curve).max(initial=curve.time[-1]), end)
    )
    kept = np.append(kept, kept[-1])
    look = series_style(index)
    axes.plot(time, np.take(curve.value, kept), drawstyle="steps-post", linewidth=1.4, **look)
    if band and curve.low is not None and curve.high is not None:
        # Each step is spelt out, so that a NaN limit blanks its own step and not the one before.
        low, high = (np.repeat(np.take(limit, kept[:-1]), 2) for limit in (curve.low, curve.high))
        corners = np.repeat(time, 2)[1:-1]
        axes.fill_between(corners, low, high, color=look["color"], alpha=0.15, linewidth=0)


def _mark_censoring(axes: Axes, curve: StepCurve, index: int, start: float, end: float) -> None:
    times = np.sort(_censored(curve))
    times = times[(times >= start) & (times <= end)]
    times = times[_last_in_each_slice(times, end - start, _MARKS)]
    heights = np.take(curve.value, np.searchsorted(curve.time, times, side="right") - 1)
    colour = series_style(index)["color"]
    axes.plot(times, heights, "|", color=colour, markersize=5, markeredgewidth=0.8)


def _list_counts(axes: Axes, ticks: np.ndarray, table: Sequence[_Line]) -> None:
    depths = [line.depth for line in table]
    middles = np.cumsum(depths) - np.divide(depths, 2)
    for middle, line in zip(middles, table, strict=True):
        for tick, count in zip(ticks, line.counts, strict=False):
            text = axes.text(tick, middle, count, size=8.5, ha="center", va="center")
            text.set_in_layout(tick == ticks[-1])  # only the last can run off the page
    clearance = 36 * max(text_width(line.counts[0], 8.5) for line in table if line.counts) + 6
    axes.set(ylim=(sum(depths), 0), xticks=[], frame_on=False)
    axes.set_yticks(middles, [line.label for line in table])
    axes.tick_params(axis="y", length=0, pad=clearance)
    for name, line in zip(axes.get_yticklabels(), table, strict=True):
        if not line.counts:
            name.set_fontweight("bold")
        elif line.curve is not None:
            name.set_color(series_style(line.curve)["color"])
