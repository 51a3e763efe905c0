"""What a table holds, and what of it is published: all that a file format needs to know."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from covstats.errors import OptionError
from covstats.render.cells import Cell, Count, Events
from covstats.render.style import Style
from covstats.render.withholding import WITHHELD, published


@dataclass(frozen=True)
class Column:
    header: str
    group: str = ""  # neighbours with the same group share a header above their own


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]  # the first is the row's label; a short row ends in empty cells
    indent: int = 0
    heading: bool = False


@dataclass(frozen=True, repr=False)
class TableContent:
    """Typed cells under a title."""

    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    style: Style = field(default_factory=Style)
    fewest: float = math.inf  # the smallest count that all its statistics rest on

    def __post_init__(self) -> None:
        for row in self.rows:
            if len(row.cells) > len(self.columns):
                raise OptionError(
                    f"The row {row.cells[0]!r} has {len(row.cells)} cells, "
                    f"but the table has {len(self.columns)} columns."
                )

    def shown(self) -> TableContent:
        """The table as it is published: rows filled out, and nothing that gives a hidden count."""
        style, width = self.style, len(self.columns)
        filled = ([*row.cells, *[""] * (width - len(row.cells))] for row in self.rows)
        body = [[published(cell, style, self.fewest) for cell in cells] for cells in filled]
        notes = [*filter(None, map(style.prose, self.notes))]
        changed = (isinstance(x, Count | Events) or x == WITHHELD for cells in body for x in cells)
        if style.suppress_below and any(changed):
            notes.append(style.suppression_note())
        return TableContent(
            style.prose(self.title),
            [Column(style.header(c.header), style.prose(c.group)) for c in self.columns],
            [replace(row, cells=cells) for row, cells in zip(self.rows, body, strict=True)],
            notes,
            style,
        )

    def texts(self) -> list[list[str]]:
        """The body, with every cell as text."""
        style = self.style
        return [
            [cell if isinstance(cell, str) else cell.text(style) for cell in row.cells]
            for row in self.shown().rows
        ]


def spans(groups: Sequence[str]) -> list[tuple[str, int, int]]:
    """Each shared header, with its first column and the number of columns beneath it."""
    runs = [list(run) for _, run in itertools.groupby(range(len(groups)), groups.__getitem__)]
    return [(groups[run[0]], run[0], len(run)) for run in runs] if any(groups) else []
