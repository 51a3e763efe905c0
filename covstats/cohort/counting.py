"""How a cohort's rows count under its study design: as a sample, as patients, as observations."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from covstats.cohort import study
from covstats.cohort.store import Store
from covstats.cohort.study import StudyDesign
from covstats.engine.blocks import Array
from covstats.engine.ranks import dense_rank, first_of_each
from covstats.engine.sandwich import Sampling
from covstats.engine.whole_sample import WholeSample
from covstats.formula import Node, Values, evaluate, learn
from covstats.formula.variable import Rows
from covstats.partitions import Partitions, Whole


class Counting(Store):
    """From here a cohort can serve formulas, which learn from its observations."""

    def values(self, expression: str) -> Values:
        """An expression, or a column's plain name, in every row."""
        return evaluate(self.learnt(expression), self)

    def learnt(self, expression: str) -> Node:
        """An expression, or a column's plain name, with its means and quantiles written in."""
        return learn(study.node_of(expression, self._rows.columns), self)

    def specimen(self, node: Node, categorical: bool = True) -> Values:
        """Enough values of a learnt expression to show its kind and levels: in memory, all."""
        return evaluate(node, self)

    def patient_parts(self, columns: Collection[str]) -> Partitions[Self]:
        """The `parts`, each with all the rows of its patients, whom it can tell apart."""
        return Whole([self])

    def counted_parts(self, columns: Collection[str]) -> Partitions[Self]:
        """The `patient_parts`, which also know any frequencies."""
        return Whole([self])

    def patients(self) -> Array:
        """Each row's patient, numbered in the order of the ids. With no id, each row is one."""
        return study.patient_numbers(self)

    @functools.cached_property
    def repeating_patients(self) -> Array | None:
        """`patients`, if any has several rows. Here a row without an id is a patient apart."""
        if self.id is None or self.id in self.faults:
            return None
        column = self.column(self.id)
        if column.dtype == np.int64 and (np.diff(column.to_numpy()) > 0).all():
            return None  # rising numbers, which need no table
        codes, ids = pd.factorize(column)
        unknown = np.flatnonzero(codes < 0)
        codes[unknown] = len(ids) + np.arange(len(unknown))
        return codes if len(ids) + len(unknown) < len(codes) else None

    @property
    def has_repeats(self) -> bool:
        """Whether any patient has several rows."""
        return self.repeating_patients is not None

    @property
    def headcount(self) -> int:
        """The patients. A row without an id is one apart."""
        return len(self) if (codes := self.repeating_patients) is None else int(codes.max()) + 1

    def weights(self) -> Array | None:
        """Each row's sampling weight, which may be zero or missing."""
        return study.read_weights(self, self.study.weights) if self.study.weights else None

    def frequencies(self) -> Array | None:
        """How many patients each row stands for."""
        given = self.study.frequencies
        return study.read_frequencies(self, given) if given else None

    def clusters(self) -> Array | None:
        """Each row's declared cluster or survey unit, from 0, and -1 where it is missing."""
        if (whole := self.whole_sample()) and whole.is_survey:
            return dense_rank(whole.units)[0] if len(self) else whole.units
        return study.read_clusters(self, self.study.cluster) if self.study.cluster else None

    def sampling(self, rows: Any = slice(None)) -> Sampling:
        """What the study design says of these rows, which should all have a positive weight.

        Unless clusters were declared, they are the patients, if any has several rows. A row whose
        cluster is unknown is on its own.
        """
        weights, counts, clusters = (
            None if x is None else x[rows]
            for x in (self.weights(), self.frequencies(), self.clusters())
        )
        if weights is not None:
            weights = weights / weights.mean()  # their scale means nothing
        patients = None
        if self.repeating_patients is not None and not self.study.resampled:
            patients = self.patients()[rows]
            patients = patients if np.bincount(patients).max() > 1 else None
        if (clusters := patients if clusters is None else clusters) is not None:
            alone = clusters.max() + 1 + np.arange(len(clusters))
            clusters = dense_rank(np.where(clusters < 0, alone, clusters))[0]
        return Sampling(weights, counts, clusters, patients, self.whole_sample(rows))

    def whole_sample(self, rows: Any = slice(None)) -> WholeSample | None:
        """The place of these rows in a survey, or in the sample whose weights were estimated."""
        return self.study.scheme.whole.take(rows) if self.study.scheme else None

    def units(self, fewest: int = 0) -> Array:
        """Each row's independent unit, numbered from 0: its cluster, joined with its patient.

        If that leaves under `fewest` clusters, the units are just the patients.
        """
        return study.independent_units(self.patients(), self.clusters(), fewest)

    def sampled(self, options: StudyDesign, *, where_possible: bool = False) -> Self:
        """With the given options laid over its own study design.

        `where_possible` skips those whose columns it lacks, as new patients' rows may.
        """
        if options.frequencies and options.frequencies == self.tabulated.frequencies:
            options = replace(options, frequencies=None)
        design = self.study.under(options, self.columns if where_possible else None)
        return self if design == self.study else self.evolve(study=design)

    def with_study(self, **changes: Any) -> Self:
        """With these parts of its study design replaced. None removes one."""
        return self.evolve(study=replace(self.study, **changes))

    def repeated(self) -> Self:
        """With its frequencies written out: one row for each patient."""
        if (counts := self.frequencies()) is None:
            return self
        study.check_repeats(counts)
        source = np.repeat(np.arange(len(self)), counts.astype(np.intp))
        rows = self.take(source).with_study(frequencies=None).evolve(tabulated=self.study)
        if (patients := self.repeating_patients) is None:
            return rows.with_study(id=None)  # the copies of a row are different patients
        if pd.Series(counts).groupby(patients).nunique().max() > 1:
            return rows
        # So are those of an id whose rows, such as episodes, all have one frequency.
        copy, name = np.arange(len(source)) - source.searchsorted(source), f"{self.id} and copy"
        numbers = patients[source] * int(counts.max()) + copy
        return rows.with_columns({name: numbers}).with_study(id=name)

    def observations(self, columns: Collection[str], among: Rows = slice(None)) -> Rows:
        """The rows, `among` these, from which to learn a median or a knot of some columns.

        Imputed values are no observations, and what never changes within a patient is one.
        """
        filled = [self.filled[name] for name in columns if name in self.filled]
        patients = None if self.study.resampled else self.repeating_patients
        if not columns or (not filled and patients is None):
            return among
        values, rows = self._frame[list(columns)], np.arange(len(self))[among]
        rows = rows[~np.any([values.isna().any(axis=1), *filled], axis=0)[rows]]
        if patients is None:
            return rows
        first, own = np.zeros(len(self), np.intp), rows[np.sort(first_of_each(patients[rows]))]
        first[patients[own]] = own
        alike = first[patients[rows]]
        arrays = (column.array for _, column in values.items())
        return own if all((x.take(rows) == x.take(alike)).all() for x in arrays) else rows

    def refuse_design(self, analysis: str) -> None:
        """For an analysis that can follow no study design by partition. In memory it can."""
