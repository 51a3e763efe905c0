"""Rows that count cases and non-cases, as in `cbind(cases, total - cases) ~ dose`."""

from __future__ import annotations

import numpy as np

from covstats.cohort.base import C
from covstats.errors import DataError, FormulaError, OptionError
from covstats.formula import label_of
from covstats.formula.syntax import Call
from covstats.partitions import refuse

COUNT = "patients in the row"


def by_outcome(cohort: C, counts: Call) -> C:
    """A row for the cases and one for the others, with frequencies.

    Whether a row is of cases goes in a column that is named as `counts` is written.
    """
    if str(counts) in cohort.columns:
        return cohort
    if len(counts.children) != 2:
        raise FormulaError(f"Cannot use {counts}. Write cbind(cases, total - cases).")
    if cohort.partitioned:
        refuse("An outcome of cbind()")
    if cohort.study.weights or cohort.study.frequencies:
        raise OptionError(f"{counts} counts the patients, so it takes no weights or frequencies.")
    table = np.column_stack([cohort.values(str(side)).numbers() for side in counts.children])
    if bad := (~((table >= 0) & (table % 1 == 0))).any(axis=1).sum():
        raise DataError(
            f"{counts} must hold counts, but in {bad:,} rows one is missing, negative or not "
            "whole. Correct or exclude those rows."
        )
    if cohort.repeating_patients is None:  # an id that does not repeat names a row, not a patient
        cohort = cohort.with_study(id=None)
    labels = {**cohort.labels, str(counts): label_of(counts.children[0], cohort)}
    rows = cohort.take(np.arange(len(cohort)).repeat(2))
    added = {str(counts): np.tile([1, 0], len(cohort)), COUNT: table.ravel()}
    return rows.with_columns(added).evolve(labels=labels).with_study(frequencies=COUNT)
