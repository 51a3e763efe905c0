"""How sets overlap: a Venn diagram of up to three, and an UpSet plot of more."""

from collections.abc import Sequence

import numpy as np
from matplotlib.patches import Circle

from covstats.prose import phrase
from covstats.render.figure import GREY, PALETTE, Figure, new_figure, restylable, wrap
from covstats.render.style import Style

_MOST_BARS = 20
# Circles have radius 1. Their centres, and where a count stands, by the number of sets it is in,
# as a multiple of the mean of those sets' centres.
_CENTRES = {
    1: [(0, 0)],
    2: [(-0.55, 0), (0.55, 0)],
    3: [(-0.55, 0.32), (0.55, 0.32), (0, -0.635)],
}
_REACH = {1: 1.75, 2: 2.0, 3: 0.0}


@restylable
def set_plot(
    labels: Sequence[str],
    members: np.ndarray,
    counts: np.ndarray,
    caption: str,
    notes: Sequence[str] = (),
    *,
    style: Style | None = None,
) -> Figure:
    """`members` has a row for each combination of sets, the commonest first."""
    style = Style.of(style)
    draw = _venn if len(labels) in _CENTRES else _upset
    figure = draw(labels, members, counts, caption, style)
    figure.notes = [*figure.notes, *notes]
    return figure


def _venn(
    labels: Sequence[str], members: np.ndarray, counts: np.ndarray, caption: str, style: Style
) -> Figure:
    centres = np.array(_CENTRES[len(labels)])
    room = 1.25 + 0.14 * max(wrap(label, 24).count("\n") + 1 for label in labels)
    bottom, top = centres[-1, 1] - (room if len(labels) == 3 else 1.1), centres[0, 1] + room
    figure = new_figure(caption, 4.8, 4.8 * (top - bottom) / 4.2, ["Areas are not to scale."])
    axes = figure.subplots()
    totals = counts @ members
    for (x, y), label, total, colour in zip(centres, labels, totals, PALETTE, strict=False):
        axes.add_patch(Circle((x, y), 1, facecolor=(colour, 0.2), edgecolor=colour))
        name, above = f"{wrap(label, 24)}\n(n = {style.count(total)})", y >= 0
        place = (1.7 * x, y + (1.06 if above else -1.06))
        axes.text(*place, name, ha="center", va="bottom" if above else "top", weight="bold")
    for inside in map(np.array, np.ndindex(*[2] * len(labels))):
        count = style.count(counts[(members == inside).all(axis=1)].sum())
        if inside.any():
            x, y = centres[inside == 1].mean(axis=0) * _REACH[inside.sum()]
            axes.text(x, y, count, ha="center", va="center", size=10)
        else:
            axes.text(2, centres[:, 1].min() - 0.95, f"None: {count}", ha="right", color=GREY)
    axes.set(xlim=(-2.1, 2.1), ylim=(bottom, top), aspect=1)
    axes.set_axis_off()
    return figure


def _upset(
    labels: Sequence[str], members: np.ndarray, counts: np.ndarray, caption: str, style: Style
) -> Figure:
    totals, some = counts @ members, members.any(axis=1)
    notes = [phrase("None of them: n = {}.", counts[~some].sum())]
    if rest := counts[some][_MOST_BARS:].sum():
        notes.append(phrase("In rarer combinations than those shown: n = {}.", rest))
    order = np.argsort(-totals, kind="stable")
    members, counts = members[some][:_MOST_BARS, order], counts[some][:_MOST_BARS]
    names = [wrap(f"{labels[i]} ({style.count(totals[i])})", 34) for i in order]
    matrix_height = len(names) * (0.1 + 0.13 * max(name.count("\n") + 1 for name in names))

    figure = new_figure(caption, 6.5, 2.4 + matrix_height, notes)
    above, matrix = figure.subplots(2, sharex=True, height_ratios=[2.2, matrix_height])
    bars = above.bar(range(len(counts)), list(map(style.rounded, counts)), 0.7, color=PALETTE[0])
    upright = 90 if len(counts) * len(style.count(counts.max(initial=0))) > 60 else 0
    above.bar_label(bars, list(map(style.count, counts)), padding=2, size=7.5, rotation=upright)
    above.set(ylabel="Patients with just\nthis combination", xticks=[])
    above.yaxis.set_major_formatter(lambda y, _: style.number(y, 0) if y % 1 == 0 else "")
    for column, inside in enumerate(members):
        rows = np.flatnonzero(inside)
        matrix.plot([column] * len(names), range(len(names)), "o", color="#DDDDDD", markersize=6)
        matrix.plot([column] * len(rows), rows, "o-", color="black", markersize=6)
    matrix.set(ylim=(len(names) - 0.5, -0.5), frame_on=False)
    matrix.set_yticks(range(len(names)), names)
    matrix.tick_params(length=0)
    return figure
