"""Table 1: the patients' characteristics, overall and by group."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from covstats.cohort.cohort import Cohort
from covstats.cohort.study import StudyDesign
from covstats.describe.grouping import OVERALL, Grouping, group_columns, group_node, read_grouping
from covstats.describe.summaries import (
    CategorySummary,
    NumberSummary,
    summarise,
)
from covstats.describe.tallied import CountedGroups, read_specimen
from covstats.describe.variables import (
    Observed,
    Variables,
    described,
    read_variables,
)
from covstats.describe.wording import loss_notes, tests_used
from covstats.engine.blocks import share_out
from covstats.errors import OptionError, check_seed, suggestion
from covstats.partitions import refuse
from covstats.prose import in_sentence, listing
from covstats.render import Cell, Column, Count, Number, PValue, Row, Table
from covstats.result import Exhibit, Finding, Method, Record, Result

_TIDY = [
    "variable", "label", "level", "group", "n", "missing", "count", "percent", "mean", "sd",
    "median", "q1", "q3", "test", "p_value", "smd",
]  # fmt: skip


def table_one(
    formula: str,
    data: Any,
    by: str | None = None,
    *,
    mean: bool | str | Sequence[str] = False,
    weights: str | None = None,
    seed: int = 1,
) -> TableOne:
    """Describe the variables of `"age + sex + crp"`, overall and in each group of `by`.

    Numbers are medians with rank tests; those named in `mean` (or all, with True) are means with
    Welch's tests. `weights` are sampling or inverse-probability weights, and bring design-based
    tests. `seed` serves sparse tables that are too large for an exact test.
    """
    check_seed(seed)
    cohort = described(data).sampled(StudyDesign(weights=weights))
    grouping: Grouping
    if not cohort.partitioned:
        grouping = read_grouping(formula, cohort, by)
        chosen = read_variables(formula, cohort, grouping.columns)
    elif not cohort.study.sampling:
        grouping = CountedGroups.of(group_node(formula, cohort, by), cohort)
        chosen = read_variables(formula, cohort, grouping.columns, read_specimen)
    else:
        refuse("A table with weights=")
    return tabulated(cohort, chosen, grouping, mean, seed)


def tabulated(
    cohort: Cohort,
    chosen: Variables,
    grouping: Grouping,
    mean: bool | str | Sequence[str],
    seed: int,
) -> TableOne:
    by_mean = _chosen(mean, [variable for variable in chosen.variables if variable.numeric])

    def summary_of(variable: Observed) -> NumberSummary | CategorySummary:
        if isinstance(grouping, CountedGroups):
            node = next(node for node in chosen.formula.variables if str(node) == variable.name)
            return grouping.summarise(node, variable, variable.name in by_mean, seed)
        return summarise(variable, grouping, variable.name in by_mean, seed)

    summaries = share_out(summary_of, chosen.variables, 0 if cohort.partitioned else len(cohort))
    forms = listing(sorted({summary.shown_as for summary in summaries}), "or")
    text = f"Characteristics were summarised as {forms}, from observed values."
    notes = []
    if grouping.design.weights is not None:
        text += " Summaries were weighted, but counts were not."
        notes.append("Percentages, means, medians and quartiles are weighted; counts are not.")
    notes += grouping.notes
    if varying := _varying(chosen.variables, grouping):
        notes.append(f"{varying}.")
        text += f" {varying}."
    if tests := tests_used(summary.test.name for summary in summaries):
        text += f" Groups were compared by {tests}."
    sample = cohort.sample("Characteristics", *grouping.lost)
    return TableOne(
        tuple(summaries),
        grouping.label,
        grouping.groups,
        tuple(grouping.sizes),
        (*notes, *loss_notes(grouping.lost), *chosen.notes),
        grouping.name == "cohort",
        cohort.record(sample) + Record((Method("description", text),)),
    )


def _varying(variables: list[Observed], grouping: Grouping) -> str:
    patients = (grouping.everyone or grouping).members
    if patients.codes is None:
        return ""
    taken = (variable.take(grouping.rows) for variable in variables)
    labels = [in_sentence(v.label) for v in taken if patients.varies(v.data, v.values.missing)]
    rule = "the first value was used, or yes if any row said so"
    return f"Where a patient's rows differed in {listing(labels, 'or')}, {rule}" if labels else ""


def _chosen(mean: bool | str | Sequence[str], numbers: list[Observed]) -> set[str]:
    known = {name: v.name for v in numbers for name in (v.name, v.name.strip("`"))}
    if isinstance(mean, bool | None):
        return set(known.values()) if mean else set()
    names = [mean] if isinstance(mean, str) else list(mean)
    if unknown := [name for name in names if name not in known]:
        raise OptionError(
            f"mean names {unknown[0]!r}, which is not a numeric variable of the formula. "
            f"{suggestion(unknown[0], known)}"
        )
    return {known[name] for name in names}


@dataclass(frozen=True, eq=False, repr=False)
class TableOne(Result):
    """Characteristics overall and by group, with tests and standardised differences."""

    _summaries: tuple[NumberSummary | CategorySummary, ...]
    by: str  # the label of the grouping variable
    groups: tuple[str, ...]
    _sizes: tuple[int, ...]  # everyone, then each group
    _notes: tuple[str, ...]
    _of_cohorts: bool
    _record: Record

    def tidy(self) -> pd.DataFrame:
        """One row for each variable, group and level. `n` counts the observed values."""
        rows = [
            {
                "variable": summary.name,
                "label": summary.label,
                "group": group,
                "n": summary.observed[column],
                "missing": self._sizes[column] - summary.observed[column],
                "test": summary.test.name,
                "p_value": summary.test.p_value,
                "smd": summary.difference,
                **numbers,
            }
            for summary in self._summaries
            for column, group in enumerate([OVERALL, *self.groups])
            for numbers in summary.numbers(column)
        ]
        return pd.DataFrame(rows, columns=_TIDY)

    def table(self, *, overall: bool = True, p_values: bool = True, smd: bool = False) -> Table:
        """The table for a paper. `smd` adds standardised mean differences."""
        p_values = p_values and any(summary.test.name for summary in self._summaries)
        smd = smd and len(self.groups) > 1
        shown = slice(0 if overall or not self.groups else 1, len(self.groups) + 1)
        columns = [
            Column("Characteristic"),
            *group_columns(self.by, self.groups, self._sizes)[shown],
        ]
        if smd:
            columns.append(Column("SMD"))
        if p_values:
            columns.append(Column("P value"))
        rows: list[Row] = []
        for summary in self._summaries:
            ending: list[Cell] = []
            if smd:
                ending.append(Number(summary.difference, fewest=summary.fewest))
            if p_values:
                ending.append(PValue(summary.test.p_value, fewest=summary.fewest))
            rows += self._rows(summary, shown, ending)
        notes = ["Percentages use observed values."]
        if p_values:
            notes = ["Percentages and tests use observed values.", *self._test_notes()]
        if smd:
            largest = ", the largest between any two groups" if len(self.groups) > 2 else ""
            notes.append(f"SMD: absolute standardised mean difference{largest}.")
        title = f"Characteristics of the patients{self.by and ', by ' + in_sentence(self.by)}"
        return Table(title, columns, rows, (*notes, *self._notes))

    def record(self) -> Record:
        return self._record

    def exhibits(self) -> list[Exhibit]:
        shows: tuple[Finding, ...] = ("characteristics", "missingness")
        if self._of_cohorts:
            shows += ("characteristics_by_cohort",)
        return [Exhibit(self.table(), shows)]

    def _rows(
        self, summary: NumberSummary | CategorySummary, shown: slice, ending: Sequence[Cell]
    ) -> Iterator[Row]:
        lines = dict(summary.lines())
        alone = isinstance(summary, NumberSummary) or summary.yes_no
        own = lines.pop("")[shown] if alone else [""] * len(summary.observed[shown])
        yield Row([f"{summary.label}, {summary.shown_as}", *own, *ending])
        for level, cells in lines.items():
            yield Row([level, *cells[shown]], indent=1)
        if (missing := self._sizes - summary.observed[: len(self._sizes)]).any():
            yield Row(["Missing", *map(Count, missing[shown])], indent=1)

    def _test_notes(self) -> list[str]:
        """Each test with its variables; the commonest stands for all others of its kind."""
        labels: dict[bool, dict[str, list[str]]] = {True: {}, False: {}}
        for summary in self._summaries:
            if summary.test.name:
                tests = labels[isinstance(summary, NumberSummary)]
                tests.setdefault(summary.test.name, []).append(summary.label)
        notes = []
        for kind, tests in zip(("Numbers", "Categories"), labels.values(), strict=True):
            if ranked := sorted(tests, key=lambda name: -len(tests[name])):
                others = [
                    f"; {name} for {listing(map(in_sentence, tests[name]))}" for name in ranked[1:]
                ]
                notes.append(f"{kind}: {ranked[0]}{''.join(others)}.")
        return notes
