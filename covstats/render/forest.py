"""A forest plot: a table's columns as aligned text, around a drawing of its estimates."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from covstats.render.cells import REFERENCE, Estimate
from covstats.render.figure import (
    GREY,
    Axes,
    Figure,
    blank_page,
    new_figure,
    series_style,
    text_width,
    wrap,
)
from covstats.render.forest_axis import axis_limits, draw_intervals, place_ticks
from covstats.render.table import Table
from covstats.render.table_content import spans

_SIZE = 8.5  # points; all other lengths are inches
_LINE, _PADDING, _GAP, _INDENT, _MARGIN, _OFFSET = 0.135, 0.05, 0.16, 0.13, 0.06, 0.085
_NARROWEST_PLOT, _PAGE_WIDTH, _PAGE_HEIGHT = 1.9, 6.5, 7.3


def forest_plot(
    table: Table, *, axis_label: str, log: bool = True, null: float | None = 1.0
) -> Figure:
    """Draw each column of estimates as a series, with a line at `null`."""
    forest = _Forest(table, axis_label, log, null)
    figure = forest.draw(np.arange(len(table.rows)))
    figure.caption = table.title  # with its counts
    figure.prints_table = True
    figure.redraw = lambda style: forest_plot(
        table.styled(style), axis_label=axis_label, log=log, null=null
    )
    if len(pages := forest.pages()) > 1:
        figure.split = lambda: [forest.draw(rows) for rows in pages]
    return figure


class _Forest:
    """The measurements that all rows share, so that every page has the same columns and axis."""

    def __init__(self, table: Table, axis_label: str, log: bool, null: float | None) -> None:
        self.table, self.log, self.null = table.shown(), log, null
        estimates = {
            (column, index): cell
            for index, row in enumerate(self.table.rows)
            for column, cell in enumerate(row.cells)
            if isinstance(cell, Estimate)
        }
        self.series = sorted({column for column, _ in estimates})
        self.percent = any(cell.percent for cell in estimates.values())
        self.numbers = np.full((len(table.columns), len(table.rows), 3), np.nan)
        for place, cell in estimates.items():
            if not math.isnan(cell.value):
                self.numbers[place] = cell.value, cell.low, cell.high

        self.body = [[wrap(text, 38) for text in line] for line in table.texts()]
        lowest = _OFFSET * len(self.series) + 0.03
        self.heights = np.array([max(_height(line), lowest) for line in self.body])
        self.variables = np.cumsum([row.indent == 0 for row in table.rows])
        self.headers, self.widths = zip(*map(self._column, range(len(table.columns))), strict=True)

        # The drawing stands just before the first column of estimates.
        split = min(self.series, default=len(self.widths))
        self.plot_width = max(_NARROWEST_PLOT, _PAGE_WIDTH - sum(self.widths) - _GAP - 2 * _MARGIN)
        parts = [*self.widths[:split], self.plot_width + _GAP, *self.widths[split:]]
        edges = np.cumsum([_MARGIN, *parts])
        self.lefts, self.plot_left = np.delete(edges[:-1], split), edges[split] + _GAP / 2
        self.width = edges[-1] + _MARGIN

        self.shared = [
            (wrap(group, round(15 * sum(self.widths[first : first + count]))), first, count)
            for group, first, count in spans([column.group for column in self.table.columns])
            if group
        ]
        groups = [group for group, *_ in self.shared]
        self.top = _MARGIN + (_height(groups) if groups else 0) + _height(self.headers)
        self.label = wrap(axis_label, round(17 * self.plot_width))
        self.foot = 0.3 + _height([self.label]) + (0.25 if len(self.series) > 1 else 0)

    def pages(self) -> list[np.ndarray]:
        """Rows in even parts that each fill a page at most, cut between variables if possible."""
        room = _PAGE_HEIGHT * self.width / _PAGE_WIDTH - self.top - self.foot
        bottoms, count = np.cumsum(self.heights), max(1, math.ceil(self.heights.sum() / room))
        cuts = np.searchsorted(bottoms, self.heights.sum() * np.arange(1, count) / count)
        starts = np.searchsorted(self.variables, self.variables[cuts])
        return np.split(np.arange(len(bottoms)), np.where(cuts - starts < 6, starts, cuts))

    def draw(self, rows: np.ndarray) -> Figure:
        bottom = self.top + max(self.heights[rows].sum(), _LINE)
        middles = self.top + np.cumsum(self.heights[rows]) - self.heights[rows] / 2
        width, height = self.width, bottom + self.foot
        figure = new_figure(self.table.title, width, height, self.table.notes)
        page = blank_page(figure)
        page.set(xlim=(0, width), ylim=(height, 0))
        self._write_headers(page)
        for index, y in zip(rows, middles, strict=True):
            self._write_row(page, index, y)

        box = (self.plot_left, self.foot, self.plot_width, bottom - self.top)
        axes = figure.add_subplot(xscale="log" if self.log else "linear", facecolor="none")
        axes.set_position(np.divide(box, (width, height, width, height)).tolist())
        axes.set(xlim=axis_limits(self.numbers, self.log, self.null), xlabel=self.label)
        axes.set(ylim=(bottom, self.top), yticks=[])
        axes.spines["left"].set_visible(False)
        place_ticks(axes, self.plot_width, self.percent, self.table.style)
        self._draw_series(axes, rows, middles)
        if len(self.series) > 1:
            self._add_legend(figure)
        return figure

    def _column(self, index: int) -> tuple[str, float]:
        """A header, wrapped to the text beneath it, and the inches that its column takes."""
        cells = {
            (line[index], row.heading and not index, 0 if index else row.indent)
            for row, line in zip(self.table.rows, self.body, strict=True)
        }
        inches = (text_width(text, _SIZE, bold) + _INDENT * indent for text, bold, indent in cells)
        width, header = max(inches, default=0), self.table.columns[index].header
        longest_word = max(map(len, header.split()), default=0)
        header = wrap(header, max(round(17 * width), min(longest_word, 20), 8))
        return header, max(width, text_width(header, _SIZE, bold=True)) + _GAP

    def _write(
        self, page: Axes, column: int, y: float, text: str, indent: int, **look: Any
    ) -> None:
        x = self.lefts[column] + (self.widths[column] / 2 if column else _INDENT * indent)
        page.text(x, y, text, size=_SIZE, ha="center" if column else "left", **look)

    def _write_headers(self, page: Axes) -> None:
        y = self.top - _height(self.headers)
        for group, first, count in self.shared:
            last = first + count - 1
            start, end = self.lefts[first], self.lefts[last] + self.widths[last]
            page.text((start + end) / 2, y - 0.04, group, size=_SIZE, weight="bold", ha="center")
            page.hlines(y, start + 0.05, end - 0.05, color=GREY, linewidth=0.5)
        for column, header in enumerate(self.headers):
            self._write(page, column, self.top - 0.03, header, 0, weight="bold", va="bottom")
        page.hlines(self.top, _MARGIN, self.width - _MARGIN, color="black", linewidth=0.7)

    def _write_row(self, page: Axes, index: int, y: float) -> None:
        row, half = self.table.rows[index], self.heights[index] / 2
        if self.variables[index] % 2 == 0:
            ends = (_MARGIN, self.width - _MARGIN)
            page.fill_between(ends, y - half, y + half, color="#F2F2F2", linewidth=0)
        for column, text in enumerate(self.body[index]):
            if text:
                weight = "bold" if row.heading and not column else "normal"
                self._write(page, column, y, text, row.indent, weight=weight, va="center")

    def _draw_series(self, axes: Axes, rows: np.ndarray, middles: np.ndarray) -> None:
        if self.null is not None:
            axes.axvline(self.null, color=GREY, linewidth=0.7, linestyle=(0, (4, 2)))
        for place, column in enumerate(self.series):
            look = series_style(place, marker=True)
            look.update(linestyle="none", markersize=4, clip_on=False)
            y = middles + _OFFSET * (place - (len(self.series) - 1) / 2)
            draw_intervals(axes, y, self.numbers[column, rows], look)
            if self.null is not None:
                y = y[[self.table.rows[index].cells[column] == REFERENCE for index in rows]]
                axes.plot([self.null] * len(y), y, markerfacecolor="white", **look)

    def _add_legend(self, figure: Figure) -> None:
        columns = [self.table.columns[index] for index in self.series]
        by_group = len({column.group for column in columns}) == len(columns)
        names = [c.group if by_group and c.group else f"{c.group} {c.header}" for c in columns]
        letters = round(15 * (self.width / len(names) - 0.7))
        keys = [
            Line2D([], [], markersize=4, label=wrap(name, letters), **series_style(place, True))
            for place, name in enumerate(names)
        ]
        figure.legend(handles=keys, loc="lower center", ncols=len(keys), borderaxespad=0.1)


def _height(texts: Sequence[str]) -> float:
    return _PADDING + _LINE * (1 + max(text.count("\n") for text in texts))
