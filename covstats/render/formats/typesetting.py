"""Tables as finished text, and the widths that fit them and figures to a page."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from wcwidth import wcswidth

from covstats.render.style import printable
from covstats.render.table_content import Row, TableContent, spans

if TYPE_CHECKING:
    from covstats.render.figure import Figure

Spelling = Callable[[str], str]

UPRIGHT, SIDEWAYS = 6.5, 9.0  # inches within the margins, on both A4 and Letter paper
_TALLEST = 7.7  # inches for a figure, which leaves room for its caption
INDENT = 2  # letters
_LETTER, _PADDING = 0.062, 0.15  # inches, in 8.5-point type
_LONGEST_LINE, _SHORTEST_LINE = 64, 22  # letters, for words that may wrap


def printed_width(figure: Figure) -> float:
    width, height = figure.get_size_inches()
    return width * min(1, UPRIGHT / width, _TALLEST / height)


@dataclass(frozen=True)
class TypesetRow:
    cells: list[str]
    indent: int
    heading: bool


@dataclass(frozen=True)
class Layout:
    headers: list[str]
    groups: list[str]
    lines: list[TypesetRow]
    notes: list[str]
    wordy: list[bool]  # columns of words, which are set flush left; the others hold numbers

    @classmethod
    def of(cls, table: TableContent, spell: Spelling = printable) -> Layout:
        shown = table.shown()
        wordy = [
            index == 0
            or all(isinstance(x, str) for row in table.rows for x in row.cells[index:][:1])
            for index in range(len(shown.columns))
        ]

        def typeset(row: Row, texts: list[str]) -> TypesetRow:
            marks = ("" if words or row.heading else table.style.empty for words in wordy)
            cells = [spell(text or mark) for text, mark in zip(texts, marks, strict=True)]
            return TypesetRow(cells, int(row.indent), row.heading)

        return cls(
            [spell(column.header) for column in shown.columns],
            [spell(column.group) for column in shown.columns],
            [typeset(row, texts) for row, texts in zip(shown.rows, table.texts(), strict=True)],
            [spell(note) for note in shown.notes],
            wordy,
        )

    @property
    def spans(self) -> list[tuple[str, int, int]]:
        return spans(self.groups)

    @property
    def full_headers(self) -> list[str]:
        """For formats with a single row of headers."""
        pairs = zip(self.groups, self.headers, strict=True)
        return [": ".join(filter(None, pair)) for pair in pairs]

    @cached_property
    def letters(self) -> list[int]:
        """The length of each column's longest cell."""
        return [
            max(
                (wcswidth(x.cells[i]) + (0 if i else INDENT * x.indent) for x in self.lines),
                default=0,
            )
            for i in range(len(self.headers))
        ]

    @property
    def sideways(self) -> bool:
        return sum(self._needs(_SHORTEST_LINE)) > UPRIGHT

    @property
    def inches(self) -> list[float]:
        """Column widths that fill the page. Words wrap first, so that numbers stay on one line."""
        page = SIDEWAYS if self.sideways else UPRIGHT
        choices = [self._needs(longest) for longest in range(_LONGEST_LINE, _SHORTEST_LINE - 1, -2)]
        widths = next((needs for needs in choices if sum(needs) <= page), choices[-1])
        return [width * page / sum(widths) for width in widths]

    @property
    def printed_lines(self) -> int:
        """About how many lines its rows take, once their words have wrapped."""
        room = [(width - _PADDING) / _LETTER for width in self.inches]
        columns = [index for index, wordy in enumerate(self.wordy) if wordy]
        return sum(
            math.ceil(max(1, *(wcswidth(line.cells[i]) / room[i] for i in columns)))
            for line in self.lines
        )

    def panels(self, page: float = SIDEWAYS) -> list[Layout]:
        """A table too wide for the page, in parts that each repeat the labels.

        Columns under one header stay together, unless no page could hold them.
        """
        needs = self._needs(_SHORTEST_LINE)

        def fits(columns: list[int]) -> bool:
            return sum(needs[index] for index in columns) <= page

        parts = [[0]]
        for group, run in itertools.groupby(range(1, len(needs)), self.groups.__getitem__):
            shared = list(run)
            for unit in [shared] if group and fits([0, *shared]) else [[i] for i in shared]:
                if parts[-1][1:] and not fits(parts[-1] + unit):
                    parts.append([0])
                parts[-1] += unit
        return [self._part(part, self.notes if part is parts[-1] else []) for part in parts]

    def _part(self, columns: list[int], notes: list[str]) -> Layout:
        def pick(values: list[Any]) -> list[Any]:
            return [values[index] for index in columns]

        lines = [replace(line, cells=pick(line.cells)) for line in self.lines]
        return Layout(pick(self.headers), pick(self.groups), lines, notes, pick(self.wordy))

    def _needs(self, longest_line: int) -> list[float]:
        def cell(letters: int, wordy: bool) -> float:
            # Long numbers are intervals, whose points, spaces and brackets are narrow.
            return _LETTER * (min(letters, longest_line) if wordy else 1 + 0.84 * min(letters, 40))

        words = [max(map(wcswidth, header.split()), default=0) + 1 for header in self.headers]
        return [
            _PADDING + max(_LETTER * min(word, 20), cell(letters, wordy))
            for word, letters, wordy in zip(words, self.letters, self.wordy, strict=True)
        ]
