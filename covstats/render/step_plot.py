"""Step curves over time, with bands, censoring marks and numbers at risk."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import ticker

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


@restylable
def curve_plot(
    curves: Sequence[StepCurve],
    *,
    caption: str,
    x_label: str,
    y_label: str,
    at_risk: Callable[[np.ndarray], np.ndarray] | None = None,
    annotation: str = "",
    notes: Sequence[str] = (),
    style: Style | None = None,
) -> Figure:
    """Draw survival, cumulative incidence or adjusted curves.

    `at_risk` takes the times of the ticks and gives a row of counts for each curve, or one for all.
    """
    style = Style.of(style)
    largest = max(curve.fewest for curve in curves)
    falling = any(curve.value[-1] < curve.value[0] or curve.value[0] == 1 for curve in curves)
    if style.suppress_below:
        curves = [_coarsened(curve, style) for curve in curves]
    end = max(np.max(np.append(curve.time, _censored(curve))) for curve in curves) or 1.0
    ticks = np.asarray(ticker.MaxNLocator(7, steps=[1, 2, 3, 5, 10]).tick_values(0, end))
    ticks = ticks[ticks <= end]
    labels = [wrap(curve.label, 28) for curve in curves]
    lines = [label.count("\n") + 1 for label in labels]
    counts = [[*map(style.count, row)] for row in np.atleast_2d(at_risk(ticks))] if at_risk else []
    counted = labels if len(counts) == len(labels) else ["All"]
    depths = [label.count("\n") + 1 for label in counted]

    widest = max(text_width(label, 8.5) for label in labels) + 0.65
    across = max(1, min(len(curves), int(6.3 // widest)))
    legend_height = _LINE * max(lines) * -(-len(curves) // across) if len(curves) > 1 else 0
    heights = [3.2, _LINE * (sum(depths) + 1.3)] if at_risk else [3.2]
    figure = new_figure(caption, 6.5, sum(heights) + legend_height + 0.6, notes)
    figure.fewest = largest
    if len(curves) > _MOST_BANDS and any(curve.low is not None for curve in curves):
        figure.notes = [*notes, f"Bands are left out with more than {_MOST_BANDS} curves."]
    if style.suppress_below:
        figure.notes = [
            *figure.notes,
            f"To hide small counts, each step joins at least {style.suppress_below} events, curves "
            "end at their last such step, censoring marks are left out, and numbers at risk are "
            "rounded down. A group with too few patients or events has no curve.",
        ]
    axes, *below = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for index, curve in enumerate(curves):
        _draw(axes, curve, index, end, band=len(curves) <= _MOST_BANDS)
        _mark_censoring(axes, curve, index, end)

    axes.set(xlim=(-0.01 * end, 1.02 * end), xticks=ticks)
    axes.set(xlabel=wrap(x_label, 80), ylabel=wrap(y_label, 50))
    axes.set_ylim(0, 1.02 if falling else None)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(style.tick)
    if annotation:
        # Above the axes, no curve can run through it.
        axes.set_title(style.prose(annotation), loc="right", size=8.5, weight="normal")
    if len(curves) > 1:
        keys = [line for line in axes.lines if line.get_drawstyle() == "steps-post"]
        figure.legend(keys, labels, loc="outside upper center", ncols=across)
    if at_risk:
        below[0].set_xlim(axes.get_xlim())
        _list_at_risk(below[0], ticks, counts, counted, depths)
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


def _last_in_each_slice(times: np.ndarray, end: float, slices: int) -> np.ndarray:
    """Where sorted times are thinned to what the eye can tell apart."""
    return np.flatnonzero(np.diff(np.ceil(times * (slices / end)), append=np.inf))


def _draw(axes: Axes, curve: StepCurve, index: int, end: float, band: bool) -> None:
    kept = np.union1d([0], _last_in_each_slice(np.asarray(curve.time), end, _STEPS))
    # The last step runs on to the end of the group's follow-up.
    time = np.append(np.take(curve.time, kept), _censored(curve).max(initial=curve.time[-1]))
    kept = np.append(kept, kept[-1])
    look = series_style(index)
    axes.plot(time, np.take(curve.value, kept), drawstyle="steps-post", linewidth=1.4, **look)
    if band and curve.low is not None and curve.high is not None:
        # Each step is spelt out, so that a NaN limit blanks its own step and not the one before.
        low, high = (np.repeat(np.take(limit, kept[:-1]), 2) for limit in (curve.low, curve.high))
        corners = np.repeat(time, 2)[1:-1]
        axes.fill_between(corners, low, high, color=look["color"], alpha=0.15, linewidth=0)


def _mark_censoring(axes: Axes, curve: StepCurve, index: int, end: float) -> None:
    times = np.sort(_censored(curve))
    times = times[_last_in_each_slice(times, end, _MARKS)]
    heights = np.take(curve.value, np.searchsorted(curve.time, times, side="right") - 1)
    colour = series_style(index)["color"]
    axes.plot(times, heights, "|", color=colour, markersize=5, markeredgewidth=0.8)


def _list_at_risk(
    axes: Axes, ticks: np.ndarray, counts: list[list[str]], labels: list[str], lines: list[int]
) -> None:
    middles = np.cumsum(lines) - np.divide(lines, 2)
    for middle, row in zip(middles, counts, strict=True):
        for tick, count in zip(ticks, row, strict=True):
            axes.text(tick, middle, count, size=8.5, ha="center", va="center", in_layout=False)
    clearance = 36 * max(text_width(row[0], 8.5) for row in counts) + 6
    axes.set(ylim=(sum(lines), -1.3), xticks=[], frame_on=False)
    axes.set_yticks([-0.65, *middles], ["Number at risk", *labels])
    axes.tick_params(axis="y", length=0, pad=clearance)
    title, *names = axes.get_yticklabels()
    title.set_fontweight("bold")
    for index, name in enumerate(names if len(names) > 1 else []):
        name.set_color(series_style(index)["color"])
