"""Which rows are the same patient's."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from covstats.cohort.base import BaseCohort, C
from covstats.cohort.study import check_within_units
from covstats.engine.blocks import Array
from covstats.errors import DataError, examples
from covstats.formula.date_functions import date
from covstats.formula.values import settled
from covstats.formula.variable import Rows
from covstats.prose import in_sentence, in_set
from covstats.result import Method

_FEWEST_ALONE, _MOST_ALONE = 10, 0.7  # patients who have a group to themselves, and their share


def identify(cohort: C, name: str) -> C:
    def check(part: BaseCohort) -> None:
        ids = part.column(name)
        if ids.dtype.kind == "f" and (rounded := ids.abs() >= 1e15).any():
            raise DataError(
                f"{name} holds {examples(ids[rounded], 3)}, too long for a number to keep every "
                "digit, so that patients may have merged. Export the ids again as text."
            )

    cohort.parts([name]).total(check)
    if name == cohort.id:
        return cohort
    exclusions = tuple(replace(step, patients=None) for step in cohort.exclusions)
    identified = cohort.with_study(id=name).evolve(exclusions=exclusions)
    if (scheme := cohort.study.scheme) and identified.has_repeats:
        if cohort.partitioned:
            raise DataError(f"{name} repeats. Declare it before survey() or cs.propensity.")
        check_within_units(identified, (), lambda _: scheme.whole.units)
    return identified


def id_column(cohort: BaseCohort) -> str:
    if cohort.id is None:
        raise DataError("Say which column identifies patients: read(path, id=...) or identify().")
    return cohort.id


def check_grouping(cohort: BaseCohort, name: str, codes: Array, rows: Rows = slice(None)) -> None:
    """Refuse groups that are single patients, since a result would list them.

    `codes` give the group of each of the `rows`, and are negative where it is unknown.
    """
    known, patients = codes >= 0, cohort.repeating_patients
    groups, copies = codes[known].astype(np.intp), cohort.frequencies()
    if copies is not None:
        copies = copies[rows][known]
    elif patients is not None:
        groups = pd.unique(groups * len(cohort) + patients[rows][known]) // len(cohort)
    check_group_sizes(cohort, name, np.bincount(groups, copies))


def check_group_sizes(cohort: BaseCohort, name: str, sizes: Array) -> None:
    """The same, from the patients in each group."""
    alone = (sizes == 1).sum()
    is_id = name.strip("`") == cohort.id
    if is_id or (alone >= _FEWEST_ALONE and alone > _MOST_ALONE * sizes.sum()):
        raise DataError(
            f"{name} identifies patients, and no result lists patients. Group by something that "
            "they share, such as a site, or by bands from cut()."
        )


def one_per_patient(cohort: C, earliest: str | None) -> C:
    id_column(cohort)
    order = np.arange(len(cohort))
    if earliest is not None:
        times = settled(cohort.values(earliest))
        order = np.argsort((date(times) if times.kind == "text" else times).data, kind="stable")
    first = np.zeros(len(cohort), bool)
    first[order[~pd.Index(cohort.patients()[order]).duplicated()]] = True
    if not earliest and (first.all() or _are_copies(cohort)):  # then no choice was made
        return first_rows(cohort, first)
    which = "first record"
    if earliest:
        which = f"record with the earliest {in_sentence(cohort.labels.get(earliest, earliest))}"
    text = f"Each patient{in_set(cohort.name)} was included once, by their {which}."
    return first_rows(cohort, first).noting(Method("eligibility", text))


def _are_copies(cohort: BaseCohort) -> bool:
    """Whether all of a patient's rows are alike."""
    patients = cohort.patients()
    columns = (cohort.unchecked(name).groupby(patients) for name in cohort.columns)
    return all(column.nunique(dropna=False).max() == 1 for column in columns)


def first_rows(cohort: C, first: Array) -> C:
    if first.all():
        return cohort
    return cohort.take(first, *cohort.losing({"Further rows of the same patients": ~first}))
