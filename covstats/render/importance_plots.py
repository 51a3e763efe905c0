"""How much each variable matters: bars for one model, and bubbles across several."""

from collections.abc import Sequence

import numpy as np
from matplotlib.lines import Line2D

from covstats.render.bars import labelled_rows
from covstats.render.figure import GREY, PALETTE, Figure, restylable, wrap
from covstats.render.style import Style

_FULL_BUBBLE = 150  # square points


@restylable
def bar_plot(
    labels: Sequence[str],
    values: np.ndarray,
    fewest: np.ndarray,
    *,
    caption: str,
    axis_label: str,
    origin: float = 0,
    notes: Sequence[str] = (),
    style: Style | None = None,
) -> Figure:
    """A bar from `origin` for each label. Ratios, whose origin is 1, get a log axis."""
    style = Style.of(style)
    values, notes = _published(values, fewest, notes, style)
    figure, axes = labelled_rows([*map(style.prose, labels)], caption, notes, extra=0.7)
    figure.fewest = max(fewest, default=np.inf)
    rising = PALETTE[1] if (values < origin).any() else PALETTE[0]
    colours = [PALETTE[0] if value < origin else rising for value in values]
    axes.use_sticky_edges = not (values < origin).any()
    axes.barh(range(len(labels)), values - origin, 0.7, left=origin, color=colours)
    axes.axvline(origin, color="black", linewidth=0.7)
    axes.set(xlabel=wrap(axis_label, 55), xscale="log" if origin == 1 else "linear")
    return figure


@restylable
def bubble_plot(
    labels: Sequence[str],
    models: Sequence[str],
    shares: np.ndarray,
    fewest: np.ndarray,
    *,
    caption: str,
    notes: Sequence[str] = (),
    style: Style | None = None,
) -> Figure:
    """A bubble for each label and model, with an area in proportion to a share; NaN is a dash."""
    lacking = np.isnan(shares)
    shares, notes = _published(shares, fewest, notes, Style.of(style))
    figure, axes = labelled_rows(labels, caption, notes, extra=1.4)
    figure.fewest = np.nanmax(fewest)
    for column, own in enumerate(shares.T):
        places, absent = np.full(len(own), column), np.flatnonzero(lacking[:, column])
        colour = PALETTE[column % len(PALETTE)]
        axes.scatter(places, range(len(own)), _FULL_BUBBLE * own, colour, linewidths=0, zorder=2)
        axes.plot(places[absent], absent, "_", color=GREY)
    names = [wrap(name, 20) for name in models]
    axes.set_xticks(range(len(models)), names, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.6, len(models) - 0.4)
    axes.grid(color="#EBEBEB")
    keys = [
        Line2D([], [], ls="", marker="o", ms=(_FULL_BUBBLE * size / 100) ** 0.5, mew=0, color=GREY)
        for size in (10, 50, 100)
    ]
    figure.legend(keys, ["10", "50", "100"], title="Scaled\nimportance", loc="outside right center",
                  labelspacing=1)  # fmt: skip
    return figure


def _published(
    values: np.ndarray, fewest: np.ndarray, notes: Sequence[str], style: Style
) -> tuple[np.ndarray, Sequence[str]]:
    withheld = fewest < style.suppress_below
    if withheld.any():
        notes = [*notes, "What rests on a hidden count is not drawn."]
    return np.where(withheld, np.nan, values), notes
