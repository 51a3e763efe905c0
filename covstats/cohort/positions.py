"""Rows by their positions, in memory or in partitions: what random splits and folds are dealt by.

A partitioned cohort gives the calling process a number or two for each row. Its patients are then
dealt just as they would be in memory, and each partition is told which of its rows were chosen.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from covstats.cohort.base import BaseCohort, C
from covstats.engine.blocks import Array
from covstats.errors import DataError
from covstats.result import Exclusion

MOST_DEALT = 100_000_000  # rows, which take about 60 bytes each while they are dealt


def per_row(cohort: BaseCohort, columns: Collection[str], read: Callable[[Any], Array]) -> Array:
    """What `read` gives for each row, from a cohort in memory that has these columns."""
    check_size(cohort)
    return np.concatenate(cohort.parts(columns).each(read) or [np.empty(0)])


def design_of(cohort: Any) -> BaseCohort:
    """In memory, enough of the cohort to tell each row's patient and cluster."""
    if not (cohort.partitioned and (cohort.id or cohort.study.cluster)):
        return cohort
    check_size(cohort)
    if cohort.study.balanced:  # estimated weights join no rows, and cannot be collected
        cohort = cohort.with_study(weights=None, scheme=None)
    return cohort.keep().collect()


def taken(cohort: C, chosen: Array) -> C:
    """The rows under a mask, for a resample."""
    gone = Exclusion("Left out of the resample", int(np.count_nonzero(~chosen)))
    return cohort.marked(chosen).evolve(exclusions=(*cohort.exclusions, gone))


def check_size(cohort: BaseCohort) -> None:
    if cohort.partitioned and len(cohort) > MOST_DEALT:
        raise DataError(
            f"Patients are dealt at random among at most {MOST_DEALT:,} rows, and the cohort has "
            f"{len(cohort):,}. Split it by a condition, such as a site or a year."
        )
