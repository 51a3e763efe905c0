"""A nomogram: rulers beneath a scale of points, and rulers beneath a scale of their total."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from covstats.render.figure import Figure, blank_page, new_figure, text_width, wrap

_WIDTH, _LEFT, _RIGHT = 7.0, 2.15, 6.7  # inches
_SIZE, _LINE = 7.5, 0.125  # of a tick's label, in points and in inches


class Ruler(NamedTuple):
    label: str
    places: np.ndarray  # in points, in the order of the values
    ticks: Sequence[str]  # a place without one only shapes the line
    continuous: bool  # if so, a crowded tick may go without its label


class _Mark(NamedTuple):
    x: float
    text: str
    tier: int | None  # 0 is above the line, 1 below, 2 above that and so on; None has no label


def nomogram_plot(
    variables: Sequence[Ruler],
    totals: np.ndarray,
    readings: Sequence[Ruler],
    *,
    caption: str,
    notes: Sequence[str],
) -> Figure:
    """`variables` are on a scale to 100, and `readings` on one to the last of `totals`."""

    def scale(label: str, places: np.ndarray) -> Ruler:
        return Ruler(label, places, [f"{place:g}" for place in places], True)

    top, bottom = scale("Points", np.arange(0, 101, 10)), scale("Total points", totals)
    figure = new_figure(caption, _WIDTH, 1, notes)
    page, y = blank_page(figure), 0.05
    for ruler, end in [
        *((r, 100) for r in (top, *variables)),
        *((r, totals[-1]) for r in (bottom, *readings)),
    ]:
        is_scale, label = ruler is top or ruler is bottom, wrap(ruler.label, 27)
        y += (0.15 if ruler is bottom else 0) + _LINE / 2 * max(label.count("\n") - 1, 0)
        xs = _LEFT + (_RIGHT - _LEFT) * ruler.places / end
        parts = [run for run in _runs(xs) if any(ruler.ticks[run])] if ruler.continuous else []
        for index, part in enumerate(parts or [slice(None)]):
            marks = _marks(xs[part], ruler.ticks[part], ruler.continuous)
            tiers = max((mark.tier or 0 for mark in marks), default=0)
            y += 0.1 + _LINE * (1 + tiers // 2)
            if not index:
                page.text(
                    0.05, y, label, va="center", size=8.5, weight="bold" if is_scale else "normal"
                )
            page.plot([xs[part].min(), xs[part].max()], [y, y], color="black", linewidth=0.7)
            for x, text, tier in marks:
                side, rise = 1 if (tier or 0) % 2 else -1, _LINE * ((tier or 0) // 2)
                page.plot([x, x], [y, y + side * 0.045], color="black", linewidth=0.6)
                if tier is not None:
                    page.text(
                        x, y + side * (0.105 + rise), text, ha="center", va="center", size=_SIZE
                    )
            if is_scale:
                minor = np.linspace(xs[0], xs[-1], 5 * len(xs) - 4)
                page.vlines(minor, y - 0.025, y, color="black", linewidth=0.4)
            y += _LINE * ((tiers + 1) // 2)
        y += 0.08 + _LINE / 2 * label.count("\n")
    figure.set_size_inches(_WIDTH, y + 0.1)
    page.set(xlim=(0, _WIDTH), ylim=(y + 0.1, 0))
    return figure


def _runs(xs: np.ndarray) -> Iterator[slice]:
    """A curve that turns back gets a line for each direction, so that no place has two values."""
    moves = np.flatnonzero(np.abs(np.diff(xs)) > 1e-9)
    turns = moves[1:][np.diff(np.sign(np.diff(xs)[moves])) != 0]
    for first, last in zip([0, *turns], [*turns, len(xs) - 1], strict=True):
        yield slice(first, last + 1)


def _marks(xs: np.ndarray, ticks: Sequence[str], continuous: bool) -> list[_Mark]:
    """Each label in the nearest tier that has room for it."""
    marks: list[_Mark] = []
    order = [k for k in range(len(xs)) if ticks[k]]
    for k in [*order[:1], *order[:0:-1][:1], *order[1:-1]]:  # the ends first
        crowded = {
            mark.tier
            for mark in marks
            if abs(mark.x - xs[k])
            < (text_width(mark.text, _SIZE) + text_width(ticks[k], _SIZE)) / 2 + 0.04
        }
        free = (tier for tier in range(2 if continuous else len(xs)) if tier not in crowded)
        marks.append(_Mark(xs[k], ticks[k], next(free, None)))
    return marks
