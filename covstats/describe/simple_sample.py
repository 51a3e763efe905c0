"""One complete row for each patient, for the methods that take no weights or clusters."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from covstats.cohort import Cohort
from covstats.describe.per_patient import RowDesign
from covstats.describe.variables import Observed, rows_with
from covstats.describe.wording import loss_notes
from covstats.errors import DataError
from covstats.extras import library
from covstats.quiet import silenced
from covstats.result import Exclusion, Method, Record

_FEWEST = 3
_pingouin_options = threading.Lock()


@dataclass(frozen=True, eq=False)
class SimpleSample:
    cohort: Cohort
    variables: list[Observed]
    lost: list[Exclusion]
    notes: list[str]

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        needed: Sequence[Observed],
        what: str,
        remedy: str,
        optional: Sequence[Observed] = (),
    ) -> SimpleSample:
        """The `needed` variables and then the `optional` ones, which may keep their gaps."""
        rows, lost = rows_with(cohort, *(one.gap for one in needed))
        design = RowDesign.of(cohort, rows)
        if not design.per_patient().is_simple:
            raise DataError(f"{what} take no weights, clusters or matched sets. {remedy}")
        patients, variables = design.patients, [one.take(rows) for one in (*needed, *optional)]
        if any(patients.varies(one.data, one.values.missing) for one in variables):
            raise DataError(
                f"{patients.note[0]} They differ within patients, so are not independent. Keep "
                f"one row for each with one_per_patient(). {remedy}"
            )
        if patients.count < _FEWEST:
            raise DataError(f"{what} need at least {_FEWEST} patients with complete data.")
        notes = [*patients.note, *loss_notes(lost)]
        return cls(cohort, [*map(patients.value, variables)], lost, notes)

    @property
    def n(self) -> int:
        return len(self.variables[0].data)

    def record(self, title: str, method: Method, *libraries: str) -> Record:
        sample = self.cohort.sample(title, *self.lost)
        return self.cohort.record(sample) + Record((method,), libraries=libraries)


def from_pingouin(function: str, *args: Any, **options: Any) -> pd.DataFrame:
    """Its answer in full. It rounds by global options, which are put back afterwards."""
    pingouin = library("pingouin")
    with _pingouin_options, silenced():
        saved = dict(pingouin.options)
        pingouin.options.update(dict.fromkeys(saved))
        try:
            return getattr(pingouin, function)(*args, **options)
        finally:
            pingouin.options.update(saved)
