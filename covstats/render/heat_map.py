"""A heat map of coefficients from −1 to 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covstats.extras import library
from covstats.render.figure import Figure, new_figure, restylable, text_width
from covstats.render.style import Style

_LARGEST = 16.0  # inches
_LONGEST_LABEL = 45


@restylable
def heat_map(
    rows: Sequence[str],
    columns: Sequence[str],
    values: np.ndarray,
    fewest: np.ndarray,
    *,
    triangle: bool,
    caption: str,
    scale_label: str,
    notes: Sequence[str] = (),
    style: Style | None = None,
) -> Figure:
    """Cells carry their numbers where there is room. `triangle` draws only the lower one."""
    style = Style.of(style)
    if (withheld := fewest < style.suppress_below).any():
        values = np.where(withheld, np.nan, values)
        notes = [*notes, "A coefficient that rests on a hidden count is withheld."]
    high = float(np.clip(4.2 / len(rows), min(0.125, _LARGEST / len(rows)), 0.45))
    wide = high if triangle else float(np.clip(4.2 / len(columns), high, 0.75))
    size = min(8.5, 72 * high * 0.78)
    names = [[_shortened(label) for label in side] for side in (rows, columns)]
    left, below = (text_width(max(side, key=len), size) for side in names)
    width, height = (
        wide * len(columns) + left + 1.1,
        max(high * len(rows), 1.6) + 0.75 * below + 0.4,
    )
    figure = new_figure(caption, width, height, notes)

    axes = figure.subplots()
    hidden = np.triu(np.ones(values.shape, bool), 1) & triangle
    numbers = np.vectorize(style.number)(values, 2) if wide >= 0.3 and size > 6 else None
    library("seaborn").heatmap(
        values, mask=hidden, cmap="vlag", vmin=-1, vmax=1, linewidths=2 * high, cbar=False,
        annot=numbers, fmt="", annot_kws={"size": min(size, 22 * wide), "in_layout": False},
        xticklabels=False, yticklabels=False, rasterized=values.size > 2500, ax=axes,
    )  # fmt: skip
    axes.set_yticks(np.arange(len(rows)) + 0.5, names[0], size=size)
    slant: dict[str, Any] = {
        "rotation": 45,
        "ha": "right",
        "va": "center",
        "rotation_mode": "anchor",
    }
    axes.set_xticks(np.arange(len(columns)) + 0.5, names[1], size=size, **slant)
    axes.tick_params(length=0, pad=5)
    ticks = np.linspace(-1, 1, 5)
    shrink = min(1, 2.5 / (high * len(rows)))
    bar = figure.colorbar(*axes.collections, label=scale_label, shrink=shrink, fraction=0.05)
    bar.set_ticks(list(ticks), labels=[style.number(tick, 1) for tick in ticks])
    bar.ax.set_frame_on(False)
    return figure


def _shortened(label: str) -> str:
    """Cut in the middle, since labels that start alike differ at their end."""
    half = _LONGEST_LABEL // 2
    label = " ".join(label.split())
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[-half:]}"
