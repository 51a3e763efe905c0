"""Table 1 of a partitioned cohort, from counts by distinct value and merged moments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort
from covstats.describe.choices import Choice
from covstats.describe.grouping import OVERALL, Grouping, check_groups
from covstats.describe.per_patient import Patients, RowDesign
from covstats.describe.summaries import (
    NumberSummary,
    VariableSummary,
    category_summary,
    number_summary,
)
from covstats.describe.variables import Observed, observe
from covstats.engine import contingency, group_tests, tally
from covstats.engine.blocks import Array
from covstats.engine.tally import Tally, cell_of, grid_of
from covstats.errors import DataError
from covstats.formula import Node, Values, Variable, columns_in, learn
from covstats.formula.variable import describe, is_categorical, raw_values, typed
from covstats.partitions import Partitions
from covstats.prose import in_sentence
from covstats.result import Exclusion

_NO_ROWS = np.empty(0, np.intp)  # they lie in the partitions
_ROWS = (_NO_ROWS, Patients(None, 0), _NO_ROWS, RowDesign(Patients(None, 0)))


def read_specimen(node: Node, cohort: Cohort, categorical: bool) -> tuple[Variable, Values]:
    """`read_variable`, with a few values that stand for all."""
    expression, categorical = learn(node, cohort), is_categorical(node, cohort, categorical)
    values = typed(node, cohort.specimen(expression, categorical), categorical)
    return describe(node, expression, values, cohort)


@dataclass(frozen=True, eq=False, kw_only=True)
class CountedGroups(Grouping):
    cohort: Cohort
    counts: Array
    read: Callable[[Cohort], Array]  # each row's group; NaN if it has none

    @classmethod
    def of(cls, node: Node | None, cohort: Cohort) -> CountedGroups:
        if node is None:
            counts, read = np.array([len(cohort)]), lambda part: np.zeros(len(part))
            return cls("", "", (OVERALL,), *_ROWS, [], [], cohort=cohort, counts=counts, read=read)
        group = observe(node, cohort, True, read_specimen)
        levels = group.values.without_empty_levels().levels
        check_groups(group.name, levels)
        read = column_reader(learn(node, cohort), levels, group.yes_no)
        counts = cohort.parts(columns_in(node)).total(
            lambda part: np.bincount(_known(read(part)).astype(np.intp), minlength=len(levels))
        )
        if not counts.any():
            raise DataError(f"Every row lacks {in_sentence(group.label)}.")
        lost = Exclusion(f"Missing {in_sentence(group.label)}", len(cohort) - int(counts.sum()))
        return cls(
            group.name, group.label, levels, *_ROWS, columns_in(node),
            [lost] if lost.rows else [], cohort=cohort, counts=counts, read=read,
        )  # fmt: skip

    @property
    def sizes(self) -> list[int]:
        return [int(self.counts.sum()), *self.counts.tolist()[: len(self.groups)]]

    def summarise(self, node: Node, variable: Observed, choice: Choice) -> VariableSummary:
        read = column_reader(learn(node, self.cohort), variable.levels, variable.yes_no)
        group_of, count, levels = self.read, len(self.levels), len(variable.levels)

        def observed(part: Cohort) -> tuple[Array, Array]:
            x, groups = read(part), group_of(part)
            seen = ~np.isnan(x + groups)
            return x[seen], groups[seen].astype(np.intp)

        parts = self.cohort.parts([*columns_in(node), *self.columns]).map(observed)
        if variable.numeric:
            return _of_number(variable, parts, count, choice)
        counts = parts.total(lambda part: _table(part[0].astype(np.intp), levels, part[1], count))
        return category_summary(
            variable,
            counts,
            counts,
            contingency.independence_test(counts, choice.exact, choice.seed),
        )


def _of_number(
    variable: Observed, parts: Partitions[Any], count: int, choice: Choice
) -> NumberSummary:
    grid = grid_of(parts.map(lambda part: part[0]))

    def sums(part: tuple[Array, Array]) -> tuple[Any, ...]:
        x, groups = part
        everyone = group_tests.moments(x, np.zeros_like(groups), 1)
        cells = _table(cell_of(x, grid), len(grid), groups, count)
        return cells, everyone, group_tests.moments(x, groups, count), (x % 1).any()

    cells, everyone, each, fractions = parts.total(sums)
    coarse = len(grid) > tally.MOST_VALUES

    def five_numbers(counts: Array, groups: range) -> Array:
        if not counts.any():
            return np.full(5, np.nan)
        own = parts.map(lambda part: part[0][np.isin(part[1], groups)])
        return Tally(grid, counts, own if coarse else None).quantile(group_tests.QUARTERS)

    overall = five_numbers(cells.sum(axis=1), range(count))
    within = [
        five_numbers(own, range(k, k + 1)) if count > 1 else overall
        for k, own in enumerate(cells.T)
    ]
    if count < 2:
        test = group_tests.Comparison()
    elif not choice.ranks:
        test = group_tests.welch_test(each)
    else:
        places, groups = np.nonzero(cells)
        test = group_tests.rank_test(grid[places], groups, count, cells[places, groups])[0]
        if coarse and test.name:
            test = replace(test, name=f"{test.name} on {len(grid):,} narrow bands (approximate)")
    shown = np.transpose([overall, *within])
    return number_summary(variable, everyone, each, test, shown, choice, fractions)


def column_reader(
    expression: Node, levels: tuple[str, ...], yes_no: bool
) -> Callable[[Cohort], Array]:
    """A partition's numbers, or its codes into `levels`; NaN where missing."""

    def read(part: Cohort) -> Array:
        values = raw_values(expression, part)
        if not levels:
            return typed(expression, Values("number", values.numbers(), values.name), False).data
        text = Values("logical", values.logicals()) if yes_no else values
        return text.as_text().recoded(levels).per_level(np.arange(len(levels), dtype=float))

    return read


def _table(codes: Array, size: int, groups: Array, count: int) -> Array:
    return np.bincount(codes * count + groups, minlength=size * count).reshape(size, count)


def _known(numbers: Array) -> Array:
    return numbers[~np.isnan(numbers)]
