"""The bands into which a model's conditions, such as `age > 70`, cut a column of numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.formula import Name, Node, columns_in, evaluate, is_call
from covstats.formula.syntax import Call

_TESTS = ("<", "<=", ">", ">=", "==", "!=", "%in%", "between", "cut", "findInterval")


class Band(NamedTuple):
    name: str
    low: float  # of the values in it
    high: float
    met: float = 0  # conditions that hold in it: the fewest make the reference


def tests_of(column: str, nodes: Sequence[Node]) -> tuple[list[Node], bool]:
    """The conditions on this column alone, and whether it enters in no other way."""
    tests, only = [], True
    for node in nodes:
        if is_call(node, *_TESTS) and columns_in(node) == [column]:
            tests.append(node)
        elif isinstance(node, Call):
            within, only_within = tests_of(column, node.children)
            tests, only = tests + within, only and only_within
        elif node == Name(column):
            only = False
    return tests, only


def bands(column: str, tests: Sequence[Node], values: Array) -> tuple[Band, ...]:
    """The runs of these values within which no test changes its answer."""

    def answers(x: Array) -> Array:
        rows = Cohort(pd.DataFrame({column: x}))
        return np.array([evaluate(test, rows).data for test in tests])

    values = np.unique(values)
    found = answers(values)
    lasts = np.flatnonzero((found[:, 1:] != found[:, :-1]).any(axis=0))
    # Bisection finds a cut-off in the column's own units, even that of log(urea) > 2.
    below, above, lower = values[lasts], values[lasts + 1], found[:, lasts]
    for _ in range(60):
        middle = (below + above) / 2
        same = (answers(middle) == lower).all(axis=0)
        below, above = np.where(same, middle, below), np.where(same, above, middle)
    cuts = below.round(9 - int(np.log10(np.abs(values).max() or 1)))
    in_lower = (answers(cuts) == lower).all(axis=0)
    pairs = list(zip(cuts, in_lower, strict=True))
    starts = ["", *(f"{'>' if closed else '≥'}{cut:z,.6g}" for cut, closed in pairs)]
    ends = [*(f"{'≤' if closed else '<'}{cut:z,.6g}" for cut, closed in pairs), ""]
    names = (
        start[1:] if start[1:] == end[1:] else " to ".join(filter(None, (start, end)))
        for start, end in zip(starts, ends, strict=True)
    )
    firsts, lasts = np.append(0, lasts + 1), np.append(lasts, -1)
    return tuple(map(Band, names, values[firsts], values[lasts], found[:, firsts].sum(axis=0)))
