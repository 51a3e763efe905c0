"""The tables of several files or sheets as one, so that each column is judged as a whole."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from covstats.cohort.files.grid import Grid, cell_text
from covstats.errors import FileError, examples, warn
from covstats.formula.specimen import merged_levels
from covstats.formula.values import level_name

_SUFFIXES = re.compile(
    r"(?i)(?:\.(?:[cpt]sv|txt|dat|xls.?|ods|parquet|dta|z?sav|por|sas7bdat|xpt|rds|rda(?:ta)?"
    r"|gz|bz2|xz|zst|zip))+(?=/|$)"
)


def source_names(paths: Sequence[Sequence[str]]) -> list[str]:
    """Each table's path and sheet, without the suffixes and the start that all have in common."""
    steps = zip(*(path[:-1] for path in paths), strict=False)
    common = len(list(takewhile(lambda step: len(set(step)) == 1, steps)))
    full = ["/".join(path[common:]) for path in paths]
    for names in ([_SUFFIXES.sub("", name) for name in full], full):
        if len(set(names)) == len(names):
            return names
    raise FileError(
        f"{examples(name for name in full if full.count(name) > 1)} would be read twice."
    )


def combined(grids: Sequence[Grid], sources: Sequence[str]) -> Grid:
    """One grid, with the columns matched by name."""
    tables = [dict(zip(grid.names, grid.columns, strict=True)) for grid in grids]
    names = list(dict.fromkeys(name for table in tables for name in table))
    for source, table in zip(sources, tables, strict=True):
        if table.keys().isdisjoint(tables[0]):
            raise FileError(f"{sources[0]} and {source} have no column in common. Read them apart.")
    if partial := [name for name in names if not all(name in table for table in tables)]:
        lacking = next(
            s for s, table in zip(sources, tables, strict=True) if partial[0] not in table
        )
        warn(
            f"Only some of the tables have {examples(partial)}, which are missing in the rows of "
            f"the others, such as {lacking}."
        )
    sizes = [len(grid.rows) for grid in grids]
    faults = {name: fault for grid in grids for name, fault in grid.faults.items()}
    value_labels: dict[str, dict[Any, str]] = {}
    for grid in grids:
        for name, labels in grid.value_labels.items():
            if fault := _add_labels(name, value_labels.setdefault(name, {}), labels):
                faults[name] = fault
    untyped = {name for grid in grids for name in grid.names if name not in grid.typed}
    columns = []
    for name in names:
        pieces = [table.get(name) for table in tables]
        column, alike = _concatenated(pieces, sizes)
        columns.append(column)
        if not alike:
            untyped.add(name)
            if value_labels.pop(name, None):
                faults[name] = (
                    f"{name} has labelled codes of different types. Read the files apart."
                )
    return Grid(
        names,
        columns,
        np.concatenate([grid.rows for grid in grids]),
        pd.Categorical.from_codes(np.repeat(np.arange(len(grids)), sizes), pd.Index(sources)),
        separator=";" if any(grid.separator == ";" for grid in grids) else grids[0].separator,
        typed=set(names) - untyped,
        labels={name: label for grid in grids[::-1] for name, label in grid.labels.items()},
        value_labels=value_labels,
        faults=faults,
        set_aside=sum(grid.set_aside for grid in grids),
        skipped=sum(grid.skipped for grid in grids),
    )


def _add_labels(name: str, known: dict[Any, str], labels: Mapping[Any, str]) -> str:
    for code, label in labels.items():
        if known.setdefault(code, label).casefold() != label.casefold():
            return (
                f"In {name}, {level_name(code)} means {known[code]!r} in one file and {label!r} "
                "in another. Read the files apart, and combine them with cs.stack()."
            )
    return ""


def _concatenated(pieces: list[Any], sizes: list[int]) -> tuple[Any, bool]:
    """A column through all the tables, and whether it has one type. If not, it becomes text."""
    factors = [piece for piece in pieces if isinstance(piece, pd.Categorical)]
    kinds = {p.type for p in pieces if isinstance(p, pa.Array) and p.null_count < len(p)}
    if factors and not kinds:
        levels: list[str] = []
        for factor in factors:
            levels = merged_levels(levels, list(map(level_name, factor.categories)))
        texts = pa.concat_arrays(list(map(_as_text, pieces, sizes))).to_pandas()
        ordered = all(factor.ordered for factor in factors)
        return pd.Categorical(texts.where(texts.isin(levels)), levels, ordered), True
    if kinds == {pa.int64(), pa.float64()}:
        kinds = {pa.float64()}
    if factors or len(kinds) > 1:
        texts = pa.concat_arrays(list(map(_as_text, pieces, sizes)))
        return texts.dictionary_encode(), kinds <= {pa.string(), pa.large_string()}
    kind = kinds.pop() if kinds else pa.null()
    whole = [
        pa.nulls(size, kind) if p is None or p.null_count == size else p.cast(kind, safe=False)
        for p, size in zip(pieces, sizes, strict=True)
    ]
    return pa.chunked_array(whole, kind).combine_chunks(), True


def _as_text(piece: Any, size: int) -> pa.Array:
    if piece is None:
        return pa.nulls(size, pa.string())
    if isinstance(piece, pd.Categorical):
        return pa.array(piece.rename_categories(level_name)).cast(pa.string())
    return pa.array(map(cell_text, piece.to_pylist()), pa.string())
