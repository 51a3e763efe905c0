"""Figures with a point for each patient: pairs of variables, and differences against means."""

from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.lines import Line2D

from covstats.extras import library
from covstats.quiet import silenced
from covstats.render.cells import Estimate
from covstats.render.figure import GREY, PALETTE, Axes, Figure, new_figure, restylable, wrap
from covstats.render.style import Style

_MOST_POINTS, _BINS = 2_000, 20


def scatter_matrix(
    x: np.ndarray,
    labels: Sequence[str],
    codes: np.ndarray,
    groups: Sequence[str],
    group_label: str,
    notes: Sequence[str],
) -> Figure:
    """The lower triangle, with histograms on its diagonal. `x` is rows by variables."""
    count, side = len(labels), min(6.5, 0.6 + 1.7 * len(labels))
    drawn, thinning = _some(len(x), "the curves follow those, and the histograms show all")
    key = "Curves are lowess smoothers. Histograms show each group's own distribution."
    figure = new_figure("Scatter plots of each pair", side, side, [key, *thinning, *notes])
    figure.fewest = 1
    panels = figure.subplots(count, count, sharex="col", squeeze=False)
    palette = dict(enumerate(PALETTE[: max(len(groups), 1)]))
    for (row, column), axes in np.ndenumerate(panels):
        if column > row:
            axes.remove()
            continue
        if column == row:
            _draw_histograms(axes, x[:, row], codes, palette)
        else:
            _draw_points(axes, x[drawn, column], x[drawn, row], codes[drawn], palette)
            axes.sharey(panels[row, 0])
            axes.locator_params("y", nbins=4)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(3))
        axes.tick_params(labelsize=7.5, labelleft=not column, labelbottom=row == count - 1)
        letters = round(14 * side / count)
        axes.set_xlabel(wrap(labels[column], letters) if row == count - 1 else "", size=8)
        axes.set_ylabel("" if column else wrap(labels[row], letters), size=8)
    if groups:
        keys = [
            Line2D([], [], color=palette[k], marker="o", markersize=4, label=wrap(group, 24))
            for k, group in enumerate(groups)
        ]
        figure.legend(handles=keys, title=wrap(group_label, 24), loc="upper right")
    return figure


def _draw_histograms(axes: Axes, x: np.ndarray, codes: np.ndarray, palette: dict[int, str]) -> None:
    if not len(seen := x[~np.isnan(x)]):
        return
    edges = np.histogram_bin_edges(seen, _BINS)
    if not (seen % 1).any():  # each bar must hold as many whole numbers as the next
        width = np.ptp(seen) // _BINS + 1
        edges = np.arange(seen.min() - 0.5, seen.max() + width, width)
    library("seaborn").histplot(
        x=x, hue=codes, palette=palette, bins=edges, stat="probability", common_norm=False,
        element="step", linewidth=0.8, alpha=0.25, legend=False, ax=axes,
    )  # fmt: skip
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def _draw_points(
    axes: Axes, x: np.ndarray, y: np.ndarray, codes: np.ndarray, palette: dict[int, str]
) -> None:
    if not (seen := ~np.isnan(x + y)).any():
        return
    x, y, codes = x[seen], y[seen], codes[seen]
    library("seaborn").scatterplot(
        x=x, y=y, hue=codes, palette=palette, s=6, alpha=0.35, linewidth=0, legend=False,
        rasterized=True, ax=axes,
    )  # fmt: skip
    lowess = library("statsmodels.nonparametric.smoothers_lowess").lowess
    for code, colour in palette.items():
        if len(np.unique(own := x[codes == code])) > 3:
            with silenced():  # where ties fill a whole window
                curve = lowess(y[codes == code], own, delta=0.01 * np.ptp(own))  # as R's lowess
            axes.plot(*curve.T, color=colour, linewidth=1.3)


@restylable
def difference_plot(
    means: np.ndarray,
    differences: np.ndarray,
    lines: Sequence[Estimate],
    names: tuple[str, str],
    caption: str,
    notes: Sequence[str],
    *,
    style: Style | None = None,
) -> Figure:
    """Bland and Altman's plot. The `lines` are the bias, and the lower and upper limit."""
    style, (drawn, thinning) = Style.of(style), _some(len(means), "the lines rest on all")
    figure = new_figure(caption, 6, 4, ["Bands are confidence intervals.", *thinning, *notes])
    figure.fewest = 1
    axes = figure.subplots()
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.plot(means[drawn], differences[drawn], "o", color=GREY, alpha=0.5, ms=3.5, mew=0)
    looks = [("Mean", "-", PALETTE[0]), *((f"{s}1.96 SD", "--", PALETTE[1]) for s in "−+")]
    for line, (name, dashes, colour) in zip(lines, looks, strict=True):
        axes.axhline(line.value, color=colour, linestyle=dashes, linewidth=1.1)
        axes.axhspan(line.low, line.high, color=colour, alpha=0.15, linewidth=0)
        text = f"{name.replace('.', style.decimal_mark)}\n{line.parts(style)[0]}"
        axes.text(1.01, line.value, text, transform=axes.get_yaxis_transform(), va="center")
    axes.use_sticky_edges = False
    axes.set_xlabel(wrap("Mean of {} and {}".format(*names), 70))
    axes.set_ylabel(wrap("Difference: {} less {}".format(*names), 50))
    return figure


def _some(rows: int, rest: str) -> tuple[np.ndarray, list[str]]:
    """The rows to draw, and a note if they are not all."""
    drawn = np.random.default_rng(0).permutation(rows)[:_MOST_POINTS]
    note = f"A random {_MOST_POINTS:,} points are drawn; {rest}."
    return drawn, [note] if len(drawn) < rows else []
