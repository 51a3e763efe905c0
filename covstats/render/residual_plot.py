"""Panels of residuals, each with its trend and a reference line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from covstats.render.figure import GREY, PALETTE, Figure, new_figure, panel_grid, wrap

_MAX_POINTS = 1_000


@dataclass(frozen=True)
class ResidualPanel:
    title: str
    residuals: np.ndarray
    trend: np.ndarray
    margin: np.ndarray
    reference: float


def residual_plot(
    x: np.ndarray,
    grid: np.ndarray,
    panels: Sequence[ResidualPanel],
    *,
    ticks: Mapping[float, str],
    caption: str,
    x_label: str,
    y_label: str,
    notes: Sequence[str] = (),
) -> Figure:
    """Residuals against `x`, and their trends over `grid`."""
    down, across = panel_grid(len(panels))
    drawn = np.random.default_rng(0).permutation(len(x))[:_MAX_POINTS]
    if len(drawn) < len(x):
        notes = [*notes, f"A random {_MAX_POINTS:,} points are drawn; the trend uses all."]
    figure = new_figure(caption, height=0.5 + (1.8 if down > 1 else 2.6) * down, notes=notes)
    figure.fewest = 1
    for position, panel in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, position)
        low, high = panel.trend - panel.margin, panel.trend + panel.margin
        axes.plot(x[drawn], panel.residuals[drawn], ".", color=GREY, alpha=0.35, ms=3, mew=0)
        axes.fill_between(grid, low, high, color=PALETTE[0], alpha=0.25, lw=0, zorder=3)
        axes.plot(grid, panel.trend, color=PALETTE[0], zorder=4)
        axes.axhline(panel.reference, color=PALETTE[1], ls="--", lw=1, zorder=5)
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.set_title(wrap(panel.title, 80 // across), fontsize=9)
    figure.supxlabel(x_label, fontsize=9)
    figure.supylabel(y_label, fontsize=9)
    return figure
