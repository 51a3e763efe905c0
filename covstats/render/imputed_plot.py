"""Observed beside imputed values, one panel a variable."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.patches import Patch

from covstats.render.figure import PALETTE, Axes, Figure, new_figure, restylable, wrap
from covstats.render.style import Style

_SIDES = {"Observed": PALETTE[0], "Imputed": PALETTE[1]}
_MOST_LEVELS = 4


class ImputedPanel(NamedTuple):
    label: str
    levels: Sequence[str]  # none for a number
    summaries: np.ndarray  # a row for each side: counts by level, or five quantiles
    patients: tuple[int, int]  # on each side


@restylable
def imputed_plot(
    panels: Sequence[ImputedPanel], notes: Sequence[str] = (), *, style: Style | None = None
) -> Figure:
    style = Style.of(style)
    if style.suppress_below:
        notes = [*notes, "Boxes and whiskers that rest on too few patients are not drawn."]
    columns = min(len(panels), 4 if len(panels) > 9 else 3)
    rows = -(-len(panels) // columns)
    notes = [
        *dict.fromkeys(
            f"Bars show the shares of up to {_MOST_LEVELS} categories."
            if panel.levels
            else "Boxes show medians and quartiles, with whiskers to the 5th and 95th centiles."
            for panel in panels
        ),
        *notes,
    ]
    width = min(6.5, 1 + 2 * columns)
    figure = new_figure("Observed and imputed values", width, 0.5 + 1.55 * rows, notes)
    figure.fewest = max(max(panel.patients) for panel in panels)
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        label = panel.label[:56] + "…" if len(panel.label) > 56 else panel.label
        title = wrap(label, 88 // max(columns, 3))
        axes.set_title(title, fontsize=8, fontweight="normal")
        (_bars if panel.levels else _boxes)(axes, panel, style)
    keys = [Patch(color=colour, label=side) for side, colour in _SIDES.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=2)
    return figure


def _boxes(axes: Axes, panel: ImputedPanel, style: Style) -> None:
    for place, colour in enumerate(_SIDES.values()):
        if style.hides(panel.patients[place]):
            continue
        low, first, median, third, high = panel.summaries[place]
        if not style.hides(0.05 * panel.patients[place]):
            axes.vlines(place, low, high, colour, linewidth=1)
        axes.bar(place, third - first, 0.55, first, facecolor="white", edgecolor=colour, zorder=2)
        axes.hlines(median, place - 0.275, place + 0.275, colour, linewidth=2, zorder=3)
    axes.use_sticky_edges = False
    axes.set(xticks=[], xlim=(-0.7, 1.7))


def _bars(axes: Axes, panel: ImputedPanel, style: Style) -> None:
    counts = np.vectorize(style.rounded)(panel.summaries)
    counts[[*map(style.hides, panel.patients)]] = 0
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shown = np.sort(np.argsort(-shares.sum(axis=0), kind="stable")[:_MOST_LEVELS])
    places = np.arange(len(shown))
    for side, colour in enumerate(_SIDES.values()):
        axes.barh(places + 0.4 * side - 0.2, shares[side, shown], 0.4, color=colour)
    axes.set_yticks(places, [wrap(panel.levels[level], 12) for level in shown], fontsize=7.5)
    axes.set(xlim=(0, 1), xticks=[0, 0.5, 1], ylim=(len(shown) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
