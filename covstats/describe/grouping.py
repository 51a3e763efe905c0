"""The groups that a description compares, and the weights of their rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covstats.cohort.cohort import Cohort
from covstats.cohort.patients import check_grouping
from covstats.describe.per_patient import Patients, RowDesign
from covstats.describe.variables import MOST_LEVELS, Gap, Observed, node_of, observe, rows_with
from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError
from covstats.formula import Node, columns_in, sides
from covstats.prose import in_sentence, phrase
from covstats.render import Column
from covstats.result import Exclusion

OVERALL = "Overall"


@dataclass(frozen=True, eq=False)
class Grouping:
    """Without a variable to group by, everyone is in one group and `label` is empty.

    Its members are patients. One whose rows are in several groups is a member of each.
    """

    name: str
    label: str
    levels: tuple[str, ...]
    rows: Array | slice  # those that have a group and a weight
    members: Patients  # of those rows
    codes: Array  # each member's group
    design: RowDesign  # of the members
    columns: list[str]  # what the groups are made of, which `.` leaves out
    lost: list[Exclusion]
    everyone: Grouping | None = None  # the patients without their groups, if any is in several
    notes: tuple[str, ...] = ()

    @property
    def groups(self) -> tuple[str, ...]:
        return self.levels if self.label else ()

    @property
    def sizes(self) -> list[int]:
        """The number of everyone, and then of each group."""
        overall = len((self.everyone or self).codes)
        each = np.bincount(self.codes, minlength=len(self.levels))
        return [overall, *each.tolist()[: len(self.groups)]]

    def of_members(self, variable: Observed) -> Observed:
        return self.members.value(variable.take(self.rows))


def read_grouping(formula: str, cohort: Cohort, by: str | None, *gaps: Gap) -> Grouping:
    """`gaps` marks further rows to leave out."""
    node = group_node(formula, cohort, by)
    group = None if node is None else observe(node, cohort, categorical=True)
    rows, lost = rows_with(cohort, *gaps, *([group.gap] if group else []))
    design = RowDesign.of(cohort, rows)
    patients = design.patients
    everyone = Grouping(
        "", "", (OVERALL,), rows, patients, np.zeros(patients.count, np.intp),
        design.per_patient(), [], lost, notes=tuple(patients.note),
    )  # fmt: skip
    if node is None or group is None:
        return everyone
    check_grouping(cohort, group.name, group.data)
    group = group.take(rows)
    grouping = replace(everyone, name=group.name, label=group.label, columns=columns_in(node))
    if patients.codes is not None and patients.varies(group.data):
        note = f"Patients with {in_sentence(group.label)} in any row count as having it."
        if not _is_event(group, patients):
            note = "Patients count in each group in which they have rows."
            pairs = patients.codes * len(group.levels) + group.data
            members = Patients.of(pairs, len(pairs))
            design = replace(design, patients=members).per_patient()
            grouping = replace(grouping, members=members, design=design, everyone=everyone)
        grouping = replace(grouping, notes=(*grouping.notes, note))
    values = grouping.members.value(group).values.without_empty_levels()
    check_groups(group.name, values.levels)
    return replace(grouping, levels=values.levels, codes=values.data.astype(np.intp))


def _is_event(group: Observed, patients: Patients) -> bool:
    """An event ends one episode of some patients. Every second visit, say, is not one."""
    if not (group.yes_no and patients.at_most_once(group.data)) or patients.codes is None:
        return False
    return bool(((np.bincount(patients.codes) > 1) & (patients.highest(group.data) == 0)).any())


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
        Column(phrase("{} (n = {})", group, n), label)
        for group, n in zip(groups, sizes[1:], strict=True)
    ]
    return [Column(phrase("{} (n = {})", OVERALL, sizes[0])), *each]
