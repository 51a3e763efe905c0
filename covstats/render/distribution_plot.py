"""Panels of violins, or of boxes with jittered points: one panel a variable, one shape a group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covstats.extras import library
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

_MOST_POINTS = 400
_WIDTH = 6.5


@dataclass(frozen=True, eq=False)
class DistributionPanel:
    label: str
    samples: Sequence[np.ndarray]  # sorted, for each group
    p_value: float


@restylable
def distribution_plot(
    panels: Sequence[DistributionPanel],
    groups: Sequence[str],
    *,
    group_label: str,
    violins: bool,
    caption: str,
    notes: Sequence[str] = (),
    style: Style | None = None,
) -> Figure:
    style = Style.of(style)
    across = min(len(panels), max(1, int(_WIDTH // (0.7 + 0.42 * max(len(groups), 2)))))
    down = -(-len(panels) // across)
    across = -(-len(panels) // down)
    width = min(_WIDTH, across * (1.6 + 0.6 * len(groups)))
    names = [wrap(group, 14) for group in groups]
    slanted = max(text_width(name, 8.5) for name in names) > (width / across - 0.6) / len(groups)

    key = ["Boxes show the median and quartiles; whiskers reach values within 1.5 IQR of them."]
    if style.suppress_below:
        key = [
            "Boxes show the median and quartiles. Shapes leave out the most extreme values, and a "
            "group with too few patients has none."
        ]
    if not violins and any(len(x) > _MOST_POINTS for panel in panels for x in panel.samples):
        key.append(f"Larger groups are drawn as {_MOST_POINTS} points, evenly spaced in rank.")
    figure = new_figure(caption, width, (2.1 + 0.5 * slanted) * down + 0.3, [*key, *notes])
    figure.fewest = max(len(x) for panel in panels for x in panel.samples) if violins else 1
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, place)
        draw_shapes(axes, panel.samples, style, violins)
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks(range(len(groups)), names, **slant)
        axes.set(xlim=(-0.55, len(groups) - 0.45), ylabel=wrap(panel.label, 28))
        if not (np.isnan(panel.p_value) or any(style.hides(len(x)) for x in panel.samples)):
            axes.set_title(style.p_text(panel.p_value), size=8.5, weight="normal")
    figure.supxlabel(wrap(group_label, round(14 * width)), size=9)
    return figure


def draw_shapes(axes: Axes, samples: Sequence[np.ndarray], style: Style, violins: bool) -> None:
    """A shape for each sorted sample that is large enough to be shown."""
    for position, x in enumerate(samples):
        if len(x) and not style.hides(len(x)):
            _draw_shape(axes, x, position, violins, style.suppress_below)


def evenly_spaced(x: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the sorted values, evenly spaced in rank."""
    return x[np.linspace(0, len(x) - 1, min(len(x), most)).astype(int)]


def _draw_shape(axes: Axes, x: np.ndarray, position: int, violin: bool, trim: int) -> None:
    """With `trim`, nothing reaches beyond that many values from either end, or the quartiles."""
    if trim:
        low, high = np.quantile(x, [0.25, 0.75])
        shape = x.clip(min(x[trim - 1], low), max(x[-trim], high))
    else:
        shape = x
    colour = series_style(position)["color"]
    if violin and shape[0] < shape[-1]:
        library("seaborn").violinplot(
            x=np.full(len(shape), position), y=shape, native_scale=True, width=0.85, cut=0,
            inner=None, color=colour, saturation=1, alpha=0.55, linewidth=0, ax=axes,
        )  # fmt: skip
    elif not violin:
        points = evenly_spaced(x, _MOST_POINTS)
        jitter = np.random.default_rng(position).uniform(-0.24, 0.24, len(points))
        look = {"color": colour, "markersize": 2.4, "markeredgewidth": 0, "alpha": 0.5}
        axes.plot(position + jitter, points, "o", zorder=1, **look)
    line = {"color": "black", "linewidth": 0.7}
    axes.boxplot(
        [x],
        positions=[position],
        widths=0.12 if violin else 0.6,
        patch_artist=True,
        whis=0 if trim else 1.5,
        showfliers=False,
        showcaps=False,
        manage_ticks=False,
        boxprops={"facecolor": "white" if violin else "none", "linewidth": 0.7},
        whiskerprops=line,
        medianprops=line | {"linewidth": 1.4, "solid_capstyle": "butt"},
    )
