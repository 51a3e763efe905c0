"""Sums over blocks of rows: each block stays in cache, and blocks share the cores."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from covstats.engine.matrix import BLOCK_ROWS as BLOCK_ROWS
from covstats.engine.matrix import Array as Array
from covstats.engine.matrix import DesignMatrix, Matrix, check_cells, indicators
from covstats.parallel import Answer, on_threads

_TASK_ROWS = 8 * BLOCK_ROWS


def sum_blocks(
    block_sums: Callable[[slice], tuple[Any, ...]], rows: int, size: int = BLOCK_ROWS
) -> tuple[Any, ...]:
    """Add up `block_sums` over all rows, in an order that the number of cores cannot change."""
    task_rows = max(_TASK_ROWS // size, 1) * size

    def run(first: int) -> tuple[Any, ...]:
        starts = range(first, max(min(first + task_rows, rows), 1), size)
        return _total(block_sums(slice(start, start + size)) for start in starts)

    return _total(on_threads(run, range(0, max(rows, 1), task_rows)))


def sum_rows(block_sums: Callable[[slice], tuple[Any, ...]], x: Matrix) -> tuple[Any, ...]:
    """`sum_blocks` over a matrix. Coded columns need long blocks, to repay each Gram matrix."""
    levels = DesignMatrix.of(x).coded_width
    if not levels:
        return sum_blocks(block_sums, len(x), 2 * BLOCK_ROWS)
    # Of one size and even in number, so that no core waits for another.
    pairs = max(round(len(x) / max(_TASK_ROWS, 100 * levels) / 2), len(x) > _TASK_ROWS)
    return sum_blocks(block_sums, len(x), -(-len(x) // (2 * pairs)) if pairs else _TASK_ROWS)


def gram(x: Matrix, weights: Array) -> Array:
    """X'WX, for weights that are not negative."""
    return DesignMatrix.of(x).gram(weights)


def linear_predictor(x: Matrix, beta: Array, offset: Array | None = None) -> Array:
    x, eta = DesignMatrix.of(x), np.empty(len(x))

    def block(rows: slice) -> tuple[()]:
        eta[rows] = x[rows].linear_predictor(beta) + (0 if offset is None else offset[rows])
        return ()

    sum_rows(block, x)
    return eta


def quadratic_form(x: Matrix, matrix: Array) -> Array:
    """x'Ax for each row x; NaN where its terms cancel so far that only rounding is left."""
    x, forms = DesignMatrix.of(x), np.empty(len(x))

    def block(rows: slice) -> tuple[()]:
        form, terms = x[rows].quadratic_form(matrix), x[rows].squared() @ matrix.diagonal()
        forms[rows] = np.where(form < 1e-14 * terms, np.nan, form)
        return ()

    sum_blocks(block, len(x))
    return forms


def by_column(
    task: Callable[[int], Array], shape: tuple[int, int], rows: int, out: Array | None = None
) -> Array:
    """A column-major matrix of each column's answer, where each is a pass over `rows`."""
    check_cells(*shape)
    answers = np.empty(shape, order="F") if out is None else out

    def fill(column: int) -> None:
        answers[:, column] = task(column)

    share_out(fill, range(shape[1]), rows)
    return answers


def group_totals(x: Matrix, groups: Array, weights: Array | None = None) -> DesignMatrix:
    """The rows, each times its weight, added up within groups that are numbered from 0."""
    x, count = DesignMatrix.of(x), int(groups.max()) + 1
    dense = DesignMatrix(x.panels)

    def total(column: int) -> Array:
        rows, values = dense.entries(column)
        values = values if weights is None else values * weights[rows]
        return np.bincount(groups[rows], values, count)

    numbers = by_column(total, (count, dense.shape[1]), len(x))
    if x.coded is None:
        return DesignMatrix(numbers)
    coded = indicators(groups, count, weights).T @ x.coded
    return DesignMatrix(numbers, coded.tocsr(), x.is_coded)


def share_out(task: Callable[[Any], Answer], columns: Sequence[Any], rows: int) -> list[Answer]:
    """Each column's answer, on threads if the columns are long enough to repay it."""
    if rows > _TASK_ROWS:
        return list(on_threads(task, columns))
    return [task(column) for column in columns]


def _total(parts: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    total: tuple[Any, ...] = ()
    for part in parts:
        total = tuple(a + b for a, b in zip(total, part, strict=True)) if total else part
    return total
