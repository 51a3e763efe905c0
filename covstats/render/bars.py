"""Horizontal bars, one for each variable: signed log p-values, and shares that are missing."""

from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.patches import Patch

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

_SMALLEST_P = 1e-300
_LOOKS = {
    1: (PALETTE[1], "Higher with the outcome"),
    -1: (PALETTE[0], "Lower with the outcome"),
    0: (GREY, "No single direction"),
}


@restylable
def signed_p_plot(
    labels: Sequence[str],
    p_values: np.ndarray,
    directions: np.ndarray,
    fewest: np.ndarray,
    *,
    caption: str,
    quantity: str,
    notes: Sequence[str] = (),
    style: Style | None = None,
) -> Figure:
    """Bars of −log10 p, to the left where the direction is −1, with lines at p = 0.05.

    `fewest` is the smallest count that each test rests on.
    """
    notes = [*notes, f"Dashed lines mark {quantity} = 0.05."]
    if (withheld := np.array([Style.of(style).hides(count) for count in fewest], bool)).any():
        p_values = np.where(withheld, np.nan, p_values)
        directions = np.where(withheld, 0, directions)
        notes.append("A test that rests on a hidden count has no bar.")
    if (p_values < _SMALLEST_P).any():
        notes.append("Bars are cut off at 300.")
    figure, axes = labelled_rows(labels, caption, notes, extra=1.0)
    lengths = -np.log10(np.maximum(p_values, _SMALLEST_P)) * np.where(directions < 0, -1, 1)
    axes.barh(range(len(labels)), lengths, 0.7, color=[_LOOKS[d][0] for d in directions])
    axes.axvline(0, color="black", linewidth=0.7)
    for side in (-1, 1):
        axes.axvline(side * np.log10(0.05), color=GREY, linestyle="--", linewidth=0.7)
    axes.set_xlabel(f"Signed −log10 {quantity}")
    keys = [Patch(color=c, label=text) for d, (c, text) in _LOOKS.items() if d in directions]
    figure.legend(handles=keys, loc="outside upper center", ncols=3)
    return figure


@restylable
def share_plot(
    labels: Sequence[str],
    counts: np.ndarray,
    totals: Sequence[int],
    groups: Sequence[str],
    *,
    caption: str,
    axis_label: str,
    notes: Sequence[str] = (),
    style: Style | None = None,
) -> Figure:
    """The share of each group (columns of `counts`) under each label: a bar, or a mark a group."""
    style = Style.of(style)
    figure, axes = labelled_rows(labels, caption, notes, extra=0.7 + 0.2 * -(-len(groups) // 3))
    published = np.vectorize(style.rounded, otypes=[float])
    shares, places = published(counts) / np.maximum(published(totals), 1), range(len(labels))
    if len(groups) == 1:
        bars = axes.barh(places, shares[:, 0], 0.7, color=PALETTE[0])
        axes.bar_label(bars, [style.count(count) for count in counts[:, 0]], padding=3, size=8)
    else:
        axes.grid(axis="y", color="#E5E5E5")
        for index, group in enumerate(groups):
            look = series_style(index, marker=True)
            look.update(linestyle="", clip_on=False)
            axes.plot(shares[:, index], places, label=wrap(group), markersize=4.5, **look)
        figure.legend(loc="outside upper center", ncols=min(3, len(groups)))
    axes.set(xlabel=axis_label, xlim=(0, max(0.01, 1.12 * shares.max(initial=0))))
    axes.xaxis.set_major_formatter(
        ticker.FuncFormatter(lambda x, _: f"{100 * x:g}%" if x <= 1 else "")
    )
    return figure


def labelled_rows(
    labels: Sequence[str], caption: str, notes: Sequence[str], extra: float
) -> tuple[Figure, Axes]:
    """Axes with a row for each label, the first at the top."""
    wrapped = [wrap(label, 48) for label in labels]
    row = 0.06 + 0.13 * max((label.count("\n") + 1 for label in wrapped), default=1)
    figure = new_figure(caption, 6.5, extra + row * max(len(labels), 3), notes)
    axes = figure.add_subplot()
    axes.set_yticks(range(len(labels)), wrapped)
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, pad=6)
    return figure, axes
