"""The Love plot of standardised differences, and the mirrored histogram of propensity scores."""

from collections.abc import Sequence

import numpy as np
from matplotlib import ticker

from covstats.render.figure import GREY, PALETTE, Figure, new_figure, restylable, wrap
from covstats.render.style import Style


@restylable
def love_plot(
    labels: Sequence[str],
    differences: np.ndarray,
    fewest: np.ndarray,
    *,
    limit: float,
    method: str,
    notes: Sequence[str] = (),
    style: Style | None = None,
) -> Figure:
    """`differences` has a row for each label: before the `method`, and after it."""
    shown = [k for k in range(len(labels)) if not Style.of(style).hides(fewest[k])]
    shown.sort(key=lambda k: np.nan_to_num(abs(differences[k, 0])))
    names, sizes = [wrap(labels[k], 40) for k in shown], np.abs(differences[shown])
    lines = sum(name.count("\n") for name in names)
    height = min(1.3 + 0.22 * (len(names) + lines), 40)
    notes = [
        f"The dashed line is at {limit:g}, below which a difference is usually ignored.",
        *notes,
    ]
    figure = new_figure(f"Covariate balance before and after {method}", 6, height, notes)
    axes, places = figure.add_subplot(), np.arange(len(names))
    axes.hlines(places, sizes[:, 0], sizes[:, 1], "#CCCCCC", linewidth=0.8, zorder=1)
    axes.axvline(limit, color=GREY, linestyle="--", linewidth=0.8)
    look = {"markersize": 5, "clip_on": False}
    axes.plot(sizes[:, 0], places, "o", color=PALETTE[1], mfc="white", label="Before", **look)
    axes.plot(sizes[:, 1], places, "o", color=PALETTE[0], label="After", **look)
    axes.set_yticks(places, names)
    axes.set_xlim(left=0)
    axes.set(xlabel="Absolute standardised mean difference", ylim=(-0.7, len(names) - 0.3))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@restylable
def overlap_plot(
    panels: dict[str, tuple[np.ndarray, np.ndarray]],
    groups: Sequence[str],
    *,
    caption: str,
    style: Style | None = None,
) -> Figure:
    """By title, the patients in equal bands of the score and their weights, by treatment group."""
    style = Style.of(style)
    notes = ["Treated patients are above the line, and controls below it."]
    if style.suppress_below:
        notes.append("Bars that rest on too few patients are not drawn.")
    figure = new_figure(caption, 4.5 if len(panels) == 1 else 6.5, 3.3, notes)
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, sums) in zip(row, panels.items(), strict=True):
        for arm, sign in ((1, 1), (0, -1)):
            counts, mass = (own[arm] for own in sums)
            # Bars follow the rounded counts, so that the hidden ones are not left by subtraction.
            mass = mass * [0 if style.hides(n) else style.rounded(n) / max(n, 1) for n in counts]
            look = {"color": PALETTE[1 - arm], "label": wrap(groups[arm], 40), "fill": True}
            axes.stairs(sign * mass / (mass.sum() or 1), np.linspace(0, 1, len(mass) + 1), **look)
        axes.axhline(0, color="white", linewidth=0.8)
        axes.set(xlabel="Propensity score", xlim=(0, 1))
        axes.set_title(title)
    row[0].set_ylabel("Share of the group")
    row[0].yaxis.set_major_formatter(ticker.FuncFormatter(lambda y, _: f"{abs(100 * y):.3g}%"))
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
