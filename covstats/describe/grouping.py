"""The groups that a description compares, and the weights of their rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covstats.cohort.cohort import Cohort
from covstats.cohort.study import read_weights
from covstats.describe.variables import MOST_LEVELS, node_of, observe, rows_with
from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError
from covstats.formula import Node, columns_in, sides
from covstats.render import Column
from covstats.result import Exclusion

OVERALL = "Overall"


@dataclass(frozen=True, eq=False)
class Grouping:
    """Without a variable to group by, everyone is in one group and `label` is empty."""

    name: str
    label: str
    levels: tuple[str, ...]
    rows: Array | slice  # those that have a group and a weight
    codes: Array  # for those rows
    weights: Array | None
    columns: list[str]  # what the groups and weights are made of, which `.` leaves out
    lost: list[Exclusion]

    @property
    def groups(self) -> tuple[str, ...]:
        return self.levels if self.label else ()

    @property
    def sizes(self) -> list[int]:
        """The rows of everyone, and then of each group."""
        return [len(self.codes), *np.bincount(self.codes).tolist()[: len(self.groups)]]


def read_grouping(
    formula: str, cohort: Cohort, by: str | None, weights: str | None = None
) -> Grouping:
    node = group_node(formula, cohort, by)
    group = None if node is None else observe(node, cohort, categorical=True)
    missing = {group.label: group.values.missing} if group else {}
    nodes = [] if node is None else [node]
    w = None
    if weights is not None:
        w = read_weights(cohort, weights)
        missing["weight (or weight of zero)"] = ~(w > 0)
        nodes.append(node_of(weights, cohort))
    rows, lost = rows_with(missing)
    w = None if w is None else w[rows]
    if group is None:
        codes = np.zeros(len(cohort), np.intp)[rows]
        return Grouping("", "", (OVERALL,), rows, codes, w, columns_in(*nodes), lost)
    values = group.take(rows).values.without_empty_levels()
    check_groups(group.name, values.levels)
    codes = values.data.astype(np.intp)
    return Grouping(
        group.name, group.label, values.levels, rows, codes, w, columns_in(*nodes), lost
    )


def group_node(formula: str, cohort: Cohort, by: str | None) -> Node | None:
    """Groups come from `by`, or from the left of the formula."""
    left = sides(formula)[0]
    if left is not None and by is not None:
        raise FormulaError(f"Give the groups once: either {left} before '~', or by={by!r}.")
    return left if by is None else node_of(by, cohort)


def check_groups(name: str, levels: Sequence[str]) -> None:
    if len(levels) > MOST_LEVELS:
        raise DataError(
            f"{name} makes {len(levels):,} groups, and the limit is {MOST_LEVELS}. "
            "Pool the rare ones."
        )


def group_columns(label: str, groups: Sequence[str], sizes: Sequence[int]) -> list[Column]:
    """Headers for everyone and then for each group, from their sizes in that order."""
    each = [
        Column(f"{group} (n = {n:,})", label) for group, n in zip(groups, sizes[1:], strict=True)
    ]
    return [Column(f"{OVERALL} (n = {sizes[0]:,})"), *each]
