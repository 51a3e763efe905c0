"""Table 1: the patients' characteristics, overall and by group."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from covstats.cohort.cohort import Cohort
from covstats.cohort.episodes import by_patient
from covstats.cohort.stacking import combining
from covstats.cohort.study import StudyDesign
from covstats.describe.choices import Choices, Names, Percent, Tests
from covstats.describe.grouping import OVERALL, Grouping, group_columns
from covstats.describe.strata import By, Strata, read_strata
from covstats.describe.summaries import (
    CategorySummary,
    NumberSummary,
    VariableSummary,
    side_by_side,
    summarise,
)
from covstats.describe.tallied import CountedGroups, read_specimen
from covstats.describe.variables import (
    Observed,
    Variables,
    described,
    read_variables,
)
from covstats.describe.wording import loss_notes, tests_used, unstacked
from covstats.engine.blocks import share_out
from covstats.errors import OptionError
from covstats.formula import read_variable
from covstats.prose import band_in_words, in_sentence, listing, name_and_unit
from covstats.render import Cell, Column, Count, Number, PValue, Row, Table
from covstats.result import Exhibit, Finding, Method, Record, Result

_TIDY = [
    "variable", "label", "level", "stratum", "group", "n", "missing", "count", "percent", "mean",
    "sd", "median", "q1", "q3", "min", "max", "test", "p_value", "smd",
]  # fmt: skip
_IF_ASKED_FOR = ("stratum", "min", "max")


def table_one(
    formula: str,
    data: Any,
    by: By = None,
    *,
    mean: Names = False,
    ranges: Names = False,
    percent: Percent = "column",
    test: Tests = (),
    smd: bool = False,
    missing: bool = True,
    weights: str | None = None,
    seed: int = 1,
) -> TableOne:
    """Describe the patients, overall and in each group.

    Args:
        formula: the variables.
        data: the patients.
        by: the groups. Of two variables, the second's are compared within each level of the first.
        mean: the numbers to give as means, with Welch's tests, or True for all. The others are
            medians, with rank tests.
        ranges: the numbers that also get their minimum and maximum, or True for all.
        percent: "column", or "row" for each group's share of a level.
        test: as in `screen`, or by variable: `{"bmi": "t"}`.
        smd: compare the groups by standardised mean differences, in place of tests.
        missing: whether rows count the missing values.
        weights: sampling or inverse-probability weights, which bring design-based tests.
        seed: for sparse tables that are too large for an exact test.

    >>> cs.table_one("age + sex + bmi", cohort, by="death", mean="bmi")
    """
    choices = Choices(mean, ranges, percent, test, seed)
    cohort = by_patient(described(data)).sampled(StudyDesign(weights=weights))
    cohort.refuse_design("Table 1")
    strata = read_strata(formula, cohort, by)
    read = read_specimen if cohort.partitioned else read_variable
    chosen = read_variables(formula, cohort, strata.whole.columns, read)
    return replace(tabulated(cohort, chosen, strata, choices, smd), _missing=missing)


def tabulated(
    cohort: Cohort, chosen: Variables, strata: Strata, choices: Choices, smd: bool = False
) -> TableOne:
    grouping, asked = strata.whole, choices.each(chosen.variables)
    compared, by_row = strata.each or {"": grouping}, choices.percent == "row"
    if by_row and not all(own.groups and own.everyone is None for own in compared.values()):
        raise OptionError(
            "Row percentages need groups, with each patient in only one. Give such a by=, or "
            "leave percent= out."
        )

    def summarised(own: Grouping) -> list[VariableSummary]:
        def summary_of(variable: Observed) -> VariableSummary:
            if isinstance(own, CountedGroups):
                node = next(node for node in chosen.formula.variables if str(node) == variable.name)
                return own.summarise(node, variable, asked[variable.name])
            return summarise(variable, own, asked[variable.name])

        found = share_out(summary_of, chosen.variables, 0 if cohort.partitioned else len(cohort))
        return [x.by_row() if by_row and isinstance(x, CategorySummary) else x for x in found]

    panels = [_Panel(level, own.sizes, summarised(own)) for level, own in compared.items()]
    summaries = panels[0].summaries
    if strata.each:
        summaries = [
            side_by_side(overall, [panel.summaries[k] for panel in panels], overall)
            for k, overall in enumerate(summarised(grouping))
        ]
    forms = listing(sorted({summary.shown_as for summary in summaries}), "or")
    ranged = ", with ranges" if any(choice.ranged for choice in asked.values()) else ""
    text = f"Characteristics were summarised as {forms}{ranged}, from observed values."
    within = strata.label and f" within each level of {in_sentence(strata.label)}"
    notes = []
    if by_row:
        text += f" Percentages were taken across the groups{within}."
        notes.append(f"Percentages are of the row's patients{within}.")
    if grouping.design.weights is not None:
        text += " Summaries were weighted, but counts were not."
        notes.append("Percentages, means, medians and quartiles are weighted; counts are not.")
        if cohort.study.scheme:
            notes[-1] = cohort.study.scheme.note
    notes += grouping.notes
    if varying := _varying(chosen.variables, grouping):
        notes.append(f"{varying}.")
        text += f" {varying}."
    of_cohorts = grouping.name == "cohort" or combining(grouping.groups) in cohort.history
    by_what = f" {'The cohorts' if of_cohorts else 'Groups'} were compared{within} by"
    # Balanced groups are alike by design, so a test would judge only the design.
    if by_smd := bool(grouping.groups) and (smd or grouping.name == cohort.study.balanced):
        text += f"{by_what} standardised mean differences."
    elif tests := _tests_by_kind([summary for panel in panels for summary in panel.summaries]):
        text += f"{by_what} {tests}."
    sample = cohort.sample("Characteristics", *grouping.lost)
    return TableOne(
        tuple(summaries),
        grouping.label,
        grouping.groups,
        strata.label,
        tuple(panels),
        (grouping.sizes[0], *(size for panel in panels for size in panel.sizes[1:])),
        (*notes, *loss_notes(grouping.lost), *chosen.notes),
        of_cohorts,
        cohort.record(sample) + Record((Method("description", text),)),
        by_smd,
    )


def _tests_by_kind(summaries: Sequence[VariableSummary]) -> str:
    kinds = {"continuous": NumberSummary, "categorical": CategorySummary}
    used = {
        name: tests_used(one.test.name for one in summaries if isinstance(one, kind))
        for name, kind in kinds.items()
    }
    if not all(used.values()):
        return "".join(used.values())
    return " and ".join(f"{tests} for {name} variables" for name, tests in used.items())


def _varying(variables: list[Observed], grouping: Grouping) -> str:
    patients = (grouping.everyone or grouping).members
    if patients.codes is None:
        return ""
    taken = (variable.take(grouping.rows) for variable in variables)
    labels = [in_sentence(v.label) for v in taken if patients.varies(v.data, v.values.missing)]
    rule = "the first value was used, or yes if any row said so"
    return f"Where a patient's rows differed in {listing(labels, 'or')}, {rule}" if labels else ""


class _Panel(NamedTuple):
    """Groups that are compared with each other: all, or those in one stratum."""

    stratum: str
    sizes: list[int]
    summaries: list[VariableSummary]


@dataclass(frozen=True, eq=False, repr=False)
class TableOne(Result):
    """Characteristics overall and by group, with tests and standardised differences.

    >>> baseline = cs.table_one("age + sex + bmi", cohort, by="treated")
    """

    summaries: tuple[VariableSummary, ...]  # everyone, then the groups of each panel
    by: str  # the label of the grouping variable
    groups: tuple[str, ...]
    _within: str  # the label of the strata, if there are two grouping variables
    _panels: tuple[_Panel, ...]
    sizes: tuple[int, ...]  # in the order of the summaries
    _notes: tuple[str, ...]
    of_cohorts: bool
    _record: Record
    _by_smd: bool = False
    _missing: bool = True

    def tidy(self) -> pd.DataFrame:
        """One row for each variable, group and level. `n` counts the observed values.

        >>> baseline.tidy()
        """
        columns = [(OVERALL, None if self._within else self._panels[0])]
        columns += [(group, panel) for panel in self._panels for group in self.groups]
        rows = []
        for index, summary in enumerate(self.summaries):
            for column, (group, panel) in enumerate(columns):
                n = summary.observed[column]
                row = {"variable": summary.name, "label": summary.label, "group": group}
                row |= {"n": n, "missing": self.sizes[column] - n, "test": ""}
                if self._within:
                    row["stratum"] = panel.stratum if panel else OVERALL
                if panel:
                    own = panel.summaries[index]
                    found = {"p_value": own.test.p_value, "smd": own.difference}
                    row |= {"test": own.test.name, **found}  # type: ignore[dict-item]
                rows += [row | numbers for numbers in summary.numbers(column)]
        given = {name for row in rows for name in row}
        return pd.DataFrame(
            rows, columns=[x for x in _TIDY if x in given or x not in _IF_ASKED_FOR]
        )

    def table(
        self, *, overall: bool = True, p_values: bool | None = None, smd: bool | None = None
    ) -> Table:
        """The table for a paper.

        Args:
            overall: whether it has a column for all the patients.
            p_values, smd: whether it has P values, and standardised mean differences. By default
                those replace the P values between groups that a propensity score has balanced.

        >>> baseline.table(smd=True, p_values=False)
        """
        p_values = not self._by_smd if p_values is None else p_values
        smd = self._by_smd if smd is None else smd
        p_values = p_values and any(summary.test.name for summary in self._compared)
        smd = smd and len(self.groups) > 1
        first, count = 0 if overall or not self.groups else 1, len(self.groups)

        def laid_out(cells: Sequence[Any], endings: Sequence[Sequence[Any]]) -> list[Any]:
            """Everyone's cell, and then each panel's with its ending."""
            found = [*cells[first:1]]
            for k, ending in enumerate(endings):
                found += [*cells[1 + k * count :][:count], *ending]
            return found

        def ending(differences: Any, tests: Any) -> list[Any]:
            return [x for x, wanted in ((differences, smd), (tests, p_values)) if wanted]

        heads = [self._within and f"{self._within}: {panel.stratum}" for panel in self._panels]
        names = [f"{self.by}: {group}" if self._within else group for group in self.groups]
        headers = group_columns("", (), self.sizes[:1])
        for head, panel in zip(heads, self._panels, strict=True):
            headers += group_columns(head or self.by, names, panel.sizes)[1:]
        last = [ending(Column("SMD", head), Column("P value", head)) for head in heads]
        columns = [Column("Characteristic"), *laid_out(headers, last)]
        rows: list[Row] = []
        for index, summary in enumerate(self.summaries):
            endings = [
                ending(Number(x.difference, fewest=x.fewest), PValue(x.test.p_value, x.fewest))
                for x in (panel.summaries[index] for panel in self._panels)
            ]
            (label, cells), *beneath = self._lines(summary)
            rows.append(Row([label, *laid_out(cells, endings)]))
            blank = [*[ending("", "")] * (len(heads) - 1), []]
            rows += [Row([level, *laid_out(cells, blank)], indent=1) for level, cells in beneath]
        by = listing(in_sentence(label) for label in (self._within, self.by) if label)
        notes = ["Percentages use observed values."]
        if p_values:
            notes = ["Percentages and tests use observed values.", *self._test_notes()]
        if self._within and (p_values or smd):
            notes.append(f"Groups are compared within each level of {in_sentence(self._within)}.")
        if smd:
            largest = ", the largest between any two groups" if len(self.groups) > 2 else ""
            notes.append(f"SMD: absolute standardised mean difference{largest}.")
        title = f"Characteristics of the patients{by and ', by ' + by}"
        return Table(title, columns, rows, (*notes, *self._notes), fewest=self._record.fewest)

    def record(self) -> Record:
        return self._record

    def records(self) -> list[Record]:
        return [unstacked(self._record, self.groups)]

    def exhibits(self) -> list[Exhibit]:
        shows: tuple[Finding, ...] = ("characteristics",)
        shows += ("missingness",) if self._missing else ()
        words = {name_and_unit(one.label)[0].lower().partition(" ")[0] for one in self.summaries}
        shows += ("age",) if "age" in words else ()
        shows += ("sex",) if words & {"sex", "gender", "male", "female"} else ()
        if self.of_cohorts:
            shows += ("characteristics_by_cohort",)
        return [Exhibit(self.table(), shows)]

    @property
    def _compared(self) -> list[VariableSummary]:
        return [summary for panel in self._panels for summary in panel.summaries]

    def _lines(self, summary: VariableSummary) -> Iterator[tuple[str, Sequence[Cell]]]:
        """A variable's own line, and then those beneath it."""
        lines = dict(summary.lines())
        alone = isinstance(summary, NumberSummary) or summary.yes_no
        yield (
            f"{summary.label}, {summary.shown_as}",
            lines.pop("") if alone else [""] * len(self.sizes),
        )
        yield from ((band_in_words(level), cells) for level, cells in lines.items())
        if self._missing and (missing := self.sizes - summary.observed[: len(self.sizes)]).any():
            yield "Missing", [*map(Count, missing)]

    def _test_notes(self) -> list[str]:
        """Each test with its variables; the commonest stands for all others of its kind."""
        labels: dict[bool, dict[str, list[str]]] = {True: {}, False: {}}
        for k, summary in enumerate(self.summaries):
            tests = labels[isinstance(summary, NumberSummary)]
            used = {panel.stratum: panel.summaries[k].test.name for panel in self._panels}
            used = {stratum: name for stratum, name in used.items() if name}
            for stratum, name in used.items():
                where = f" ({self._within}: {stratum})" if len({*used.values()}) > 1 else ""
                tests.setdefault(name, []).append(summary.label + where)
        notes = []
        for kind, tests in zip(("Numbers", "Categories"), labels.values(), strict=True):
            if ranked := sorted(tests, key=lambda name: -len(tests[name])):
                others = [
                    f"; {name} for {listing(map(in_sentence, dict.fromkeys(tests[name])))}"
                    for name in ranked[1:]
                ]
                notes.append(f"{kind}: {ranked[0]}{''.join(others)}.")
        return notes
