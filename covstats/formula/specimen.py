"""The few values of a variable from which its kind and its levels follow, over all partitions."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.errors import DataError
from covstats.formula.values import Values, alphabetical, level_name, parse_numbers
from covstats.formula.variable import Rows

MOST_LEVELS = 10_000


def specimen(values: Values, categorical: bool, rows: Rows = slice(None)) -> Values:
    """Each level in `rows`, twice if it repeats. Of a measurement, enough to tell it from 0/1."""
    if values.kind == "text":
        counts = np.bincount(values.data[rows].astype(np.intp) + 1)[1:]
        text = replace(values, data=np.repeat(np.arange(len(counts)), counts.clip(max=2)))
        if len(text.levels) <= MOST_LEVELS:
            return text
        text = replace(text, data=text.data[: 2 * MOST_LEVELS])
        return text.without_empty_levels()
    numbers = values.data[rows] if categorical or values.kind == "logical" else values.data
    if numbers.dtype.kind == "f":
        numbers = numbers[~np.isnan(numbers)]
    if categorical:
        distinct, counts = np.unique(numbers, return_counts=True)
        return replace(values, data=np.repeat(distinct, counts.clip(max=2))[: 2 * MOST_LEVELS])
    ends = [numbers.min(), numbers.max()] if len(numbers) else []
    between = numbers[(numbers > 0) & (numbers < 1)][:1]
    return replace(values, data=np.array([*ends, *between], float))


def merged(first: Mapping[Any, Values], second: Mapping[Any, Values]) -> dict[Any, Values]:
    """The specimens of two sets of rows as those of all of them."""
    return {key: _joined(values, second[key]) for key, values in first.items()}


def merged_levels(first: Sequence[str], second: Sequence[str]) -> list[str]:
    """Levels that were in a natural order stay in it. Otherwise new ones follow the old."""
    levels = list(dict.fromkeys([*first, *second]))
    if len(levels) == len(first):
        return levels
    if len(levels) == len(second):
        return list(second)
    for order in (_by_number, alphabetical, sorted):
        if order(first) == list(first) and order(second) == list(second):
            return order(levels)
    return levels


def merged_categories(each: Iterable[Sequence[Any]]) -> list[Any]:
    """The same for several lists of categories, which need not be text."""
    named = [{level_name(value): value for value in own} for own in each]
    values = {name: value for own in named for name, value in own.items()}
    return [values[name] for name in functools.reduce(merged_levels, map(list, named))]


def end_to_end(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The rows of some partitions as one frame, whose categories have the levels of them all."""
    for name in frames[0].columns[[isinstance(t, pd.CategoricalDtype) for t in frames[0].dtypes]]:
        if all(isinstance(frame[name].dtype, pd.CategoricalDtype) for frame in frames):
            levels = merged_categories(frame[name].cat.categories for frame in frames)
            frames = [f.assign(**{name: f[name].cat.set_categories(levels)}) for f in frames]
    return pd.concat(frames)


def _by_number(levels: Sequence[str]) -> list[str]:
    numbers = parse_numbers(levels)
    return [] if np.isnan(numbers).any() else [levels[k] for k in np.argsort(numbers)]


def _joined(a: Values, b: Values) -> Values:
    if not len(a.data) or not len(b.data):  # a column with no values has no kind of its own
        return a if len(a.data) else b
    if a.kind != b.kind and {a.kind, b.kind} != {"logical", "number"}:
        raise DataError(
            f"{a.name} holds {a.kind} values in one partition and {b.kind} values in another. "
            "Give the column one type."
        )
    if a.kind == "text":
        levels = merged_levels(a.levels, b.levels)
        a, b = (v.recoded(levels if a.declared else alphabetical(levels)) for v in (a, b))
    kind = a.kind if a.kind == b.kind else "number"
    return specimen(replace(a, kind=kind, data=np.append(a.data, b.data)), categorical=True)
