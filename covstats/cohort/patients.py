"""Which rows are the same patient's."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from covstats.cohort.base import BaseCohort, C
from covstats.engine.blocks import Array
from covstats.errors import DataError, examples
from covstats.formula.dates import date
from covstats.formula.values import settled
from covstats.result import Method


def identify(cohort: C, name: str) -> C:
    ids = cohort.column(name)
    if ids.dtype.kind == "f" and (rounded := ids.abs() >= 1e15).any():
        raise DataError(
            f"{name} holds {examples(ids[rounded], 3)}, too long for a number to keep every digit, "
            "so that patients may have merged. Export the ids again as text."
        )
    if name == cohort.id:
        return cohort
    exclusions = tuple(replace(step, patients=None) for step in cohort.exclusions)
    return cohort.with_study(id=name).evolve(exclusions=exclusions)


def id_column(cohort: BaseCohort) -> str:
    if cohort.id is None:
        raise DataError("Say which column identifies patients: read(path, id=...) or identify().")
    return cohort.id


def one_per_patient(cohort: C, earliest: str | None) -> C:
    id_column(cohort)
    order = np.arange(len(cohort))
    if earliest is not None:
        times = settled(cohort.values(earliest))
        order = np.argsort((date(times) if times.kind == "text" else times).data, kind="stable")
    first = np.zeros(len(cohort), bool)
    first[order[~pd.Index(cohort.patients()[order]).duplicated()]] = True
    which = f"row with the earliest {earliest}" if earliest else "first row"
    return first_rows(cohort, first).noting(
        Method("eligibility", f"Each patient's {which} was used.")
    )


def first_rows(cohort: C, first: Array) -> C:
    if first.all():
        return cohort
    return cohort.take(first, *cohort.losing({"Further rows of the same patients": ~first}))
