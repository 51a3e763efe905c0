"""Two grouping variables: the groups of the second, within each level of the first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort
from covstats.describe.grouping import OVERALL, Grouping, check_groups, group_node, read_grouping
from covstats.describe.per_patient import Patients, RowDesign
from covstats.describe.tallied import CountedGroups
from covstats.describe.variables import node_of, observe
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError
from covstats.prose import in_sentence
from covstats.result import Exclusion

By = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Strata:
    """With one grouping variable, there is only the `whole`."""

    whole: Grouping
    label: str = ""
    each: Mapping[str, Grouping] = field(default_factory=dict)  # all have the whole's levels


def read_strata(formula: str, cohort: Cohort, by: By) -> Strata:
    names: list[Any] = [*by] if isinstance(by, list | tuple) else [by]
    if len(names) == 1:
        return Strata(_grouping(formula, cohort, names[0]))
    if len(names) != 2 or not all(isinstance(x, str) for x in names):
        raise OptionError(
            f"by takes one variable, or a list of two, not {by!r}. For a group of "
            'each combination of more, write by="interaction(a, b, c)".'
        )
    return (_counted if cohort.partitioned else _in_memory)(formula, cohort, *names)


def _grouping(formula: str, cohort: Cohort, by: str | None) -> Grouping:
    if cohort.partitioned:
        return CountedGroups.of(group_node(formula, cohort, by), cohort)
    return read_grouping(formula, cohort, by)


def _check_pair(outer: Grouping, inner: Grouping) -> None:
    if outer.name == inner.name:
        raise OptionError(f"by needs two different variables, but names {outer.name} twice.")
    check_groups(f"{outer.name} with {inner.name}", outer.levels * len(inner.levels))


def _in_memory(formula: str, cohort: Cohort, *by: str) -> Strata:
    gaps = [observe(node_of(name, cohort), cohort, categorical=True).gap for name in by]
    outer, inner = (read_grouping(formula, cohort, name, *gaps) for name in by)
    _check_pair(outer, inner)
    rows, strata, codes = np.arange(len(cohort))[inner.rows], _by_row(outer), _by_row(inner)
    each = {
        level: _among(inner, cohort, rows[strata == k], codes[strata == k])
        for k, level in enumerate(outer.levels)
    }
    notes = tuple(dict.fromkeys(outer.notes + inner.notes))
    whole = replace(inner, columns=outer.columns + inner.columns, notes=notes)
    return Strata(whole, outer.label, each)


def _by_row(grouping: Grouping) -> Array:
    members = grouping.members.codes
    return grouping.codes if members is None else grouping.codes[members]


def _among(whole: Grouping, cohort: Cohort, rows: Array, codes: Array) -> Grouping:
    """The same groups in some of the rows, whose `codes` are given."""
    design = RowDesign.of(cohort, rows)
    patients = design.patients

    def grouped(members: Patients, codes: Array) -> Grouping:
        own, codes = replace(design, patients=members).per_patient(), members.first(codes)
        return replace(whole, rows=rows, members=members, codes=codes, design=own, everyone=None)

    if patients.codes is None or not patients.varies(codes):
        return grouped(patients, codes)
    everyone = replace(grouped(patients, 0 * codes), label="", levels=(OVERALL,))
    members = Patients.of(patients.codes * len(whole.levels) + codes, len(rows))
    return replace(grouped(members, codes), everyone=everyone)


def _counted(formula: str, cohort: Cohort, *by: str) -> Strata:
    outer, inner = (CountedGroups.of(group_node(formula, cohort, name), cohort) for name in by)
    _check_pair(outer, inner)
    stratum_of, group_of, columns = outer.read, inner.read, outer.columns + inner.columns
    shape = len(outer.levels), len(inner.levels)

    def table(part: Cohort) -> Array:
        cells = stratum_of(part) * shape[1] + group_of(part)
        return np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=shape[0] * shape[1])

    counts = cohort.parts(columns).total(table).reshape(shape)
    names = f"{in_sentence(outer.label)} or {in_sentence(inner.label)}"
    if not counts.any():
        raise DataError(f"Every row lacks {names}.")
    lost = Exclusion(f"Missing {names}", len(cohort) - int(counts.sum()))

    def among(*strata: int) -> Grouping:
        def read(part: Cohort) -> Array:
            return np.where(np.isin(stratum_of(part), strata), group_of(part), np.nan)

        own = counts[[*strata]].sum(axis=0)
        return replace(inner, columns=columns, counts=own, read=read)

    whole = replace(among(*range(shape[0])), lost=[lost] if lost.rows else [])
    each = {level: among(k) for k, level in enumerate(outer.levels) if counts[k].any()}
    return Strata(whole, outer.label, each)
