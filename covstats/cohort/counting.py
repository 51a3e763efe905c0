"""How a cohort's rows count under its study design: as a sample, as patients, as observations."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from covstats.cohort import study
from covstats.engine.ranks import dense_rank, first_of_each
from covstats.engine.sandwich import Sampling
from covstats.formula.variable import Rows


def sampling_of(cohort: Any, rows: Any) -> Sampling:
    weights, counts, clusters = (
        None if x is None else x[rows]
        for x in (cohort.weights(), cohort.frequencies(), cohort.clusters())
    )
    if weights is not None:
        weights = weights / weights.mean()  # their scale means nothing
    patients = None
    if cohort.repeating_patients is not None and not cohort.study.resampled:
        patients = cohort.patients()[rows]
        patients = patients if np.bincount(patients).max() > 1 else None
    if (clusters := patients if clusters is None else clusters) is not None:
        alone = clusters.max() + 1 + np.arange(len(clusters))
        clusters = dense_rank(np.where(clusters < 0, alone, clusters))[0]
    return Sampling(weights, counts, clusters, patients, cohort.whole_sample(rows))


def written_out(cohort: Any) -> Any:
    if (counts := cohort.frequencies()) is None:
        return cohort
    study.check_repeats(counts)
    source = np.repeat(np.arange(len(cohort)), counts.astype(np.intp))
    rows = cohort.take(source).with_study(frequencies=None).evolve(tabulated=cohort.study)
    if (patients := cohort.repeating_patients) is None:
        return rows.with_study(id=None)  # the copies of a row are different patients
    if pd.Series(counts).groupby(patients).nunique().max() > 1:
        return rows
    # So are those of an id whose rows, such as episodes, all have one frequency.
    copy, name = np.arange(len(source)) - source.searchsorted(source), f"{cohort.id} and copy"
    numbers = patients[source] * int(counts.max()) + copy
    return rows.with_columns({name: numbers}).with_study(id=name)


def observed_rows(cohort: Any, columns: Collection[str], among: Rows) -> Rows:
    filled = [cohort.filled[name] for name in columns if name in cohort.filled]
    patients = None if cohort.study.resampled else cohort.repeating_patients
    if not columns or (not filled and patients is None):
        return among
    values, rows = cohort._frame[list(columns)], np.arange(len(cohort))[among]
    rows = rows[~np.any([values.isna().any(axis=1), *filled], axis=0)[rows]]
    if patients is None:
        return rows
    first, own = np.zeros(len(cohort), np.intp), rows[np.sort(first_of_each(patients[rows]))]
    first[patients[own]] = own
    alike = first[patients[rows]]
    arrays = (column.array for _, column in values.items())
    return own if all((x.take(rows) == x.take(alike)).all() for x in arrays) else rows
