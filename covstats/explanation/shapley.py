"""Shapley values of any function of a cohort's columns, by walking from other rows to each row."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.parallel import run_jobs

Predict = Callable[[Cohort], Array]

EXACT_UP_TO = 3  # columns, all of whose orders are walked
_BATCH_CELLS = 4_000_000


def shapley(
    predict: Predict, rows: Cohort, background: Cohort, columns: Sequence[str], seed: int
) -> tuple[float, Array]:
    """The mean prediction in `background`, and each column's share of each row's distance from it.

    A walk turns a background row into the row, one column at a time, and credits each column with
    the change in the prediction. So the shares add up however few the walks. Walking each order
    backwards too makes them exact, for this background, unless three columns act together.
    """
    count, width = len(rows), len(columns)
    start, end = predict(background), predict(rows)
    if width == 1:
        return float(start.mean()), (end - start.mean())[:, None]
    origins, turns = _walks(len(background), width, seed)
    both = {
        name: pd.concat([rows.column(name), background.column(name)], ignore_index=True)
        for name in columns
    }
    pools = {name: _quick_to_read(column) for name, column in both.items()}

    def shares(some: Array) -> Array:
        stage = np.arange(1, width)
        mixed = {}
        for name, turn in zip(columns, turns.T, strict=True):
            taken = np.where(turn[:, None] < stage, some[:, None, None], count + origins[:, None])
            mixed[name] = pools[name].take(taken.ravel())
        seen = np.empty((len(some), len(origins), width + 1))
        seen[..., 0], seen[..., -1] = start[origins], end[some, None]
        seen[..., 1:-1] = predict(with_only(rows, mixed)).reshape(len(some), len(origins), -1)
        return np.take_along_axis(np.diff(seen), turns[None], axis=2).mean(axis=1)

    batches = min(count, -(-count * len(origins) * width * max(width, 20) // _BATCH_CELLS))
    found = run_jobs(shares, np.array_split(np.arange(count), batches), "Shapley values")
    return float(start.mean()), np.vstack(found)


def with_only(cohort: Cohort, columns: dict[str, object]) -> Cohort:
    """Made-up rows that are read as the cohort's are."""
    return Cohort(pd.DataFrame(columns, copy=False)).evolve(functions=cohort.functions)


def _walks(origins: int, width: int, seed: int) -> tuple[Array, Array]:
    """For each walk, the background row that it starts from, and each column's turn in it."""
    if width <= EXACT_UP_TO:
        orders = list(itertools.permutations(range(width)))
        return np.arange(origins).repeat(len(orders)), np.tile(orders, (origins, 1))
    turns = np.random.default_rng(seed).random((origins, width)).argsort(axis=1)
    return np.tile(np.arange(origins), 2), np.vstack([turns, width - 1 - turns])


def _quick_to_read(column: pd.Series) -> pd.api.extensions.ExtensionArray:
    return (column.astype("category") if pd.api.types.is_string_dtype(column) else column).array
