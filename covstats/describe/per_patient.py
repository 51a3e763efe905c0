"""The study design as descriptions see it: whose each row is, and which rows are independent."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.study import independent_units
from covstats.describe.variables import Observed
from covstats.engine import clustered, contingency, group_tests
from covstats.engine.blocks import Array
from covstats.engine.group_tests import Comparison
from covstats.engine.whole_sample import WholeSample
from covstats.errors import DataError
from covstats.prose import phrase

FEW_CLUSTERS = 30
MOST_CELLS = 1_500
_MOST_NUMBERS = 200_000_000  # rows times cells, in a test that allows for the design


@dataclass(frozen=True, eq=False)
class Patients:
    """Some rows' patients, numbered from 0. If nobody has several rows, there are no `codes`."""

    codes: Array | None
    count: int

    @classmethod
    def of(cls, codes: Array | None, rows: int) -> Patients:
        if codes is None:
            return cls(None, rows)
        codes, distinct = pd.factorize(codes)
        return cls(codes if len(distinct) < rows else None, len(distinct))

    @property
    def note(self) -> list[str]:
        if self.codes is None:
            return []
        return [phrase("The {} rows are from {} patients.", len(self.codes), self.count)]

    def among(self, rows: Array) -> int:
        """The patients who have any of the rows under this mask."""
        return int(np.count_nonzero(self.highest(rows)))

    def in_groups(self, groups: Array, size: int, events: Array | None) -> Array:
        """The patients with a row, or with `events`, in each group. Without ids, the events."""
        if self.codes is None:
            return np.bincount(groups, events, size)
        pairs = self.codes * size + groups
        pairs = pd.unique(pairs if events is None else pairs[events > 0])
        return np.bincount(pairs % size, minlength=size)

    def first(self, data: Array, missing: Array | None = None) -> Array:
        """Each patient's first value that is not missing, if there is one."""
        if self.codes is None:
            return data
        rows = len(data)
        places = np.full(self.count, 2 * rows)
        np.minimum.at(
            places, self.codes, np.arange(rows) + (0 if missing is None else rows * missing)
        )
        return data[places % rows]

    def highest(self, data: Array) -> Array:
        """For yes and no, whether any of each patient's rows says yes."""
        if self.codes is None:
            return data
        highest = self.first(data)
        np.maximum.at(highest, self.codes, data)
        return highest

    def value(self, variable: Observed) -> Observed:
        """One value for each patient: the first observed, or yes if any row says so."""
        if self.codes is None:
            return variable
        values = variable.values
        data = (
            self.highest(values.data)
            if variable.yes_no
            else self.first(values.data, values.missing)
        )
        return replace(variable, values=replace(values, data=data))

    def varies(self, data: Array, missing: Array | None = None) -> bool:
        """Whether any patient has two different values."""
        if self.codes is None:
            return False
        differs = data != self.first(data, missing)[self.codes]
        return bool((differs if missing is None else differs & ~missing).any())

    def at_most_once(self, event: Array) -> bool:
        return self.codes is None or np.bincount(self.codes, event == 1).max() <= 1

    def has_one_outcome(self, event: Array) -> bool:
        """Whether it is the same in each patient's rows, or ends one of their episodes."""
        return self.at_most_once(event) or not self.varies(event, event < 0)


@dataclass(frozen=True, eq=False)
class RowDesign:
    """Some rows' patients, weights and clusters."""

    patients: Patients
    weights: Array | None = None
    clusters: Array | None = None  # joined with the patients, and numbered from 0
    whole: WholeSample | None = None  # of a survey, or of estimated weights

    @classmethod
    def of(cls, cohort: Cohort, rows: Array | slice = slice(None)) -> RowDesign:
        codes, clusters, weights = cohort.repeating_patients, cohort.clusters(), cohort.weights()
        every = np.arange(len(cohort))
        if cohort.study.resampled and codes is not None:
            # A bootstrap's copies stand for different patients. They share their row's label.
            copy = pd.Series(every).groupby([codes, pd.factorize(cohort.index)[0]]).cumcount()
            apart = copy.to_numpy() * len(cohort)
            codes = codes + apart
            clusters = None if clusters is None else np.where(clusters < 0, -1, clusters + apart)
        patients = Patients.of(None if codes is None else codes[rows], len(every[rows]))
        if clusters is not None:
            own = np.arange(patients.count) if patients.codes is None else patients.codes
            known = pd.factorize(np.where(clusters < 0, np.nan, clusters)[rows])[0]
            clusters = independent_units(own, known, 0)
        whole = cohort.whole_sample(rows)
        return cls(patients, None if weights is None else weights[rows], clusters, whole)

    @property
    def is_simple(self) -> bool:
        """Whether the rows are independent and count alike, as the usual tests assume."""
        return self.patients.codes is None and self.weights is None and self.clusters is None

    @property
    def units(self) -> Array:
        """Each row's independent unit."""
        if self.clusters is not None:
            return self.clusters
        return (
            np.arange(self.patients.count) if self.patients.codes is None else self.patients.codes
        )

    def per_patient(self) -> RowDesign:
        """The design once each patient has one row."""
        weights, clusters = (
            None if data is None else self.patients.first(data)
            for data in (self.weights, self.clusters)
        )
        whole = self.whole and replace(self.whole, places=self.patients.first(self.whole.places))
        return RowDesign(Patients(None, self.patients.count), weights, clusters, whole)

    def weighted_test(self, variable: Observed, groups: Array, ranks: bool) -> Comparison:
        """The tests of a survey. Weights alone make one whose units are the rows."""
        seen = np.flatnonzero(~variable.values.missing)
        if not len(seen):
            return Comparison()
        x, groups = variable.data[seen], groups[seen]
        weights = np.ones(len(x)) if self.weights is None else self.weights[seen]
        if whole := self.whole and self.whole.take(seen):
            home = np.empty(groups.max() + 1, np.intp)
            home[groups] = whole.units
            if not np.bincount(groups, whole.units != home[groups])[groups].all():
                return Comparison()  # a group that lies in one unit shows nothing of how it varies
        if variable.numeric:
            return group_tests.design_test(x, groups, weights, whole, ranks)
        if (cells := len(variable.levels) * (int(groups.max()) + 1)) > MOST_CELLS:
            raise DataError(
                f"{variable.name} makes {cells:,} cells with the groups, and the limit with "
                f"weights is {MOST_CELLS:,}. Pool rare levels."
            )
        return contingency.rao_scott_test(x, groups, weights, whole)

    def test(self, variable: Observed, groups: Array, ranks: bool) -> Comparison:
        """A test that allows for the design. With few clusters, it compares within each."""
        if self.whole:
            return self.weighted_test(variable, groups, ranks)
        seen = ~variable.values.missing
        x, groups = variable.data[seen], groups[seen]
        weights = None if self.weights is None else self.weights[seen]
        if not len(x):
            return Comparison()
        if variable.numeric:
            scores = (group_tests.midranks(x, weights)[0] if ranks else x - x[0])[:, None]
        else:
            levels = np.unique(x)
            cells = len(levels) * len(np.unique(groups))
            if cells > MOST_CELLS or cells * len(x) > _MOST_NUMBERS:
                raise DataError(
                    f"{variable.name} makes {cells:,} cells with the groups, too many for a test "
                    "that allows for weights, clusters or repeated rows. Pool rare levels."
                )
            scores = (x[:, None] == levels[1:]).astype(float)
        if self.clusters is None or self.clusters.max() + 1 >= FEW_CLUSTERS:
            return clustered.score_test(scores, groups, self.units[seen], weights)
        patients = replace(self, clusters=None).units[seen]
        test = clustered.score_test(scores, groups, patients, weights, self.clusters[seen])
        return replace(test, name=test.name and f"{test.name} within clusters")
