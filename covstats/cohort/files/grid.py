"""A table as its file holds it, before its columns are given a meaning. Rows count from 1."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from covstats.engine.blocks import Array


@dataclass(frozen=True)
class Grid:
    names: list[str]
    # Arrow arrays, or pandas categoricals where the file declares categories. The dictionary of a
    # text file's column may hold a text more than once.
    columns: list[Any]
    rows: Array  # each row's number in the file, for messages
    sources: pd.Categorical | None = None  # each row's file or sheet, if there are several
    separator: str = ""
    typed: Collection[str] = ()  # the columns whose type the file states
    labels: Mapping[str, str] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    faults: Mapping[str, str] = field(default_factory=dict)
    sheet: str = ""  # which of the file's tables this is, if it has several
    set_aside: int = 0  # rows of units, totals or notes
    skipped: int = 0

    def keeping(self, kept: Array) -> Grid:
        if kept.all():
            return self
        return replace(self, columns=[_kept(c, kept) for c in self.columns], rows=self.rows[kept])

    def renamed(self, names: list[str], faults: Mapping[str, str]) -> Grid:
        """Under new names, some of which have a fault of their own."""

        def moved(facts: Mapping[str, Any]) -> dict[str, Any]:
            pairs = zip(self.names, names, strict=True)
            return {new: facts[old] for old, new in pairs if old in facts}

        return replace(
            self,
            names=names,
            typed=set(names) if self.typed else (),
            labels=moved(self.labels),
            value_labels=moved(self.value_labels),
            faults={**moved(self.faults), **faults},
        )

    def place(self, position: int) -> str:
        source = "" if self.sources is None else f" of {self.sources[position]}"
        return f"row {self.rows[position]}{source}"


def _kept(column: Any, kept: Array) -> Any:
    if not isinstance(column, pa.Array):
        return column[kept]
    column = column.filter(kept)
    if not pa.types.is_dictionary(column.type):
        return column
    used = column.indices.dictionary_encode()  # the texts of the other rows must go with them
    return pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary))


def from_rows(names: list[str], body: Sequence[Sequence[Any]], above: int) -> Grid:
    """Columns from rows that are all as long as `names`."""
    columns = list(zip(*body, strict=True)) or [()] * len(names)
    return Grid(names, list(map(_column, columns)), np.arange(len(body)) + above + 1)


def _column(cells: Sequence[Any]) -> pa.Array:
    kinds = set(map(type, cells))
    if kinds <= {float, int, str} and not any(type(cell) is str for cell in filter(None, cells)):
        numbers = np.array([np.nan if cell == "" else cell for cell in cells], float)
        whole = not (numbers > np.floor(numbers)).any() and not (abs(numbers) >= 1e15).any()
        return pa.array(numbers, from_pandas=True).cast(pa.int64() if whole else pa.float64())
    texts = cells if kinds == {str} else list(map(cell_text, cells))
    return pa.array(texts, pa.string()).dictionary_encode()


def cell_text(cell: Any) -> str:
    """A stored value as it would be written in a text file."""
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    text = str(cell).removesuffix(".0")
    if text[-4:-3] == ".":  # 1.234 could be taken for a thousand and more
        return text + "0"
    return text
