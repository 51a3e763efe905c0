"""Figures of SHAP values: all variables, one variable, and one patient."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap

from covstats.render.bars import labelled_rows
from covstats.render.figure import GREY, PALETTE, Figure, new_figure, series_style, wrap

_LOW_TO_HIGH = LinearSegmentedColormap.from_list(
    "low to high", [PALETTE[0], "#9A7FB8", PALETTE[1]]
).with_extremes(bad="#A0A0A0")
_ACROSS = 3  # panels in a row


def summary_plot(
    labels: Sequence[str],
    values: np.ndarray,
    shades: np.ndarray,
    groups: Mapping[str, np.ndarray],
    *,
    caption: str,
    axis_label: str,
    notes: Sequence[str],
) -> Figure:
    """A swarm for each column of `values`, shaded from 0 to 1, and a panel for each group."""
    panels = groups or {"": np.ones(len(values), bool)}
    wrapped = [wrap(label, 26 if groups else 40) for label in labels]
    row = max(0.3, 0.06 + 0.13 * max(label.count("\n") + 1 for label in wrapped))
    tiers = -(-len(panels) // _ACROSS)
    if np.isnan(shades).any():
        notes = [*notes, "Grey marks levels that have no order, and imputed values."]
    height = 0.6 + tiers * (0.3 + row * max(len(labels), 4))
    figure = new_figure(caption, 6.5, height, notes)
    figure.fewest = 1
    grid = figure.subplots(tiers, -(-len(panels) // tiers), sharex=True, sharey=True, squeeze=False)
    for axes, (name, rows) in zip(grid.flat, panels.items(), strict=False):
        heights = np.column_stack([_swarm(own) for own in values[rows].T]) + np.arange(len(labels))
        axes.axvline(0, color=GREY, linewidth=0.6)
        colours = _LOW_TO_HIGH(shades[rows].ravel())
        axes.scatter(values[rows], heights, 6, colours, linewidths=0, rasterized=True, zorder=2)
        axes.set_title(wrap(name, 22))
        axes.tick_params(axis="y", length=0)
        axes.tick_params(axis="x", labelbottom=True)
        axes.spines["left"].set_visible(False)
    for axes in grid.flat[len(panels) :]:
        axes.set_visible(False)
    grid[0, 0].set_yticks(range(len(labels)), wrapped)
    grid[0, 0].set_ylim(len(labels) - 0.4, -0.6)
    for axes in grid.flat[len(panels) - grid.shape[1] : len(panels)]:
        axes.set_xlabel(wrap(axis_label, 22 if groups else 60))
    key = figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=grid, shrink=min(1, 2.2 / height))
    key.set_ticks([0, 1], labels=["Low, or no", "High, or yes"], size=8)
    key.outline.set_visible(False)
    key.ax.tick_params(length=0)
    return figure


def dependence_plot(
    x: np.ndarray,
    values: np.ndarray,
    levels: Sequence[str],
    groups: Mapping[str, np.ndarray],
    *,
    caption: str,
    labels: tuple[str, str],
    notes: Sequence[str],
) -> Figure:
    """SHAP values against numbers, or against the codes of `levels`."""
    figure = new_figure(caption, notes=notes)
    figure.fewest = 1
    axes = figure.subplots()
    axes.axhline(0, color=GREY, linewidth=0.6)
    if levels:
        x = x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
        upright = len(levels) > 6
        names = [wrap(level, 30 if upright else 14) for level in levels]
        axes.set_xticks(range(len(levels)), names, rotation=90 * upright)
    for index, (name, rows) in enumerate((groups or {"": np.ones(len(x), bool)}).items()):
        look = series_style(index, marker=True)
        look.update(linestyle="", rasterized=True, marker=look["marker"] if groups else "o")
        axes.plot(x[rows], values[rows], label=wrap(name), ms=3, mew=0, alpha=0.65, **look)
    if groups:
        figure.legend(loc="outside upper center", ncols=3, markerscale=2)
    axes.set(xlabel=wrap(labels[0], 80), ylabel=wrap(labels[1], 50))
    return figure


def waterfall_plot(
    steps: Sequence[tuple[str, float]],
    base: float,
    *,
    caption: str,
    axis_label: str,
    notes: Sequence[str],
) -> Figure:
    """Bars end to end, from `base` at the bottom to the prediction at the top."""
    figure, axes = labelled_rows([label for label, _ in steps], caption, notes, extra=1.0)
    figure.fewest = 1
    sizes = np.array([size for _, size in steps])
    ends = base + np.cumsum(sizes[::-1])[::-1]
    axes.use_sticky_edges = False
    colours = [PALETTE[int(size > 0)] for size in sizes]
    axes.barh(range(len(steps)), sizes, 0.65, left=ends - sizes, color=colours, zorder=2)
    decimals = max(0, 2 - int(np.log10(np.abs(sizes).max() or 1) // 1))
    for place, size in enumerate(sizes):
        text = f"{size:+z.{decimals}f}".replace("-", "−")
        axes.text(1.1, place, text, va="center", ha="right", transform=axes.get_yaxis_transform())
    axes.axvline(base, color=GREY, linestyle=":", linewidth=0.9)
    axes.axvline(ends[0], color="black", linestyle="--", linewidth=0.9)
    axes.set_xlabel(axis_label)
    return figure


def _swarm(values: np.ndarray) -> np.ndarray:
    """Offsets that pile dots up on both sides of a line, as high as their values are common."""
    bins = ((values - values.min()) / (np.ptp(values) or 1) * 60).astype(int)
    order = np.argsort(bins, kind="stable")
    places = np.empty(len(values))
    places[order] = np.arange(len(values)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(places / 2) * (-1) ** places
    return 0.38 * offsets / max(np.abs(offsets).max(), 4)
