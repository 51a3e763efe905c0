"""A cohort: patients' rows, with their labels and the record of who was left out and why."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import FrozenInstanceError, fields, replace
from typing import Any, Protocol, Self, runtime_checkable

import pandas as pd

from covstats.cohort import (
    linking,
    marks,
    patients,
    splitting,
    time_varying,
    windows,
)
from covstats.cohort.base import BaseCohort
from covstats.cohort.column_verbs import ColumnVerbs
from covstats.cohort.columns import distinct_names
from covstats.cohort.copying import own_copy, users_copy
from covstats.cohort.episodes import FollowUp
from covstats.cohort.files.options import listed
from covstats.cohort.flow import Flow
from covstats.cohort.follow_up_verbs import FollowUpVerbs
from covstats.cohort.lazy import LazyCohort, LazyRows, rows_of_dask
from covstats.cohort.ranges import flag, range_table
from covstats.cohort.result_summaries import Asked, Summaries
from covstats.cohort.study import StudyDesign
from covstats.cohort.survey import survey
from covstats.errors import DataError
from covstats.formula.causes import Cause

_FOR_ANALYSTS = {
    "column",
    "columns",
    "id",
    "index",
    "labels",
    "methods",
    "name",
    "preparation",
    "references",
    "faults",
}


@runtime_checkable
class _Convertible(Protocol):
    """A polars frame, or an Arrow table."""

    def to_pandas(self) -> pd.DataFrame: ...


class Cohort(ColumnVerbs, FollowUpVerbs):
    """Rows of patients. Every verb returns a new cohort and leaves this one as it was.

    Args:
        frame: a pandas, polars or Dask frame.
        id: the column that identifies patients.
        name: what tables and the flow diagram call the cohort.

    >>> cs.Cohort(pd.DataFrame({"patient": [1, 2], "age": [45, 62]}), id="patient")
    """

    def __new__(cls, frame: Any = None, *, id: str | None = None, name: str = "") -> Self:
        dask = sys.modules.get("dask.dataframe")  # whoever has such a frame has imported it
        if dask is not None and isinstance(frame, dask.DataFrame):
            return object.__new__(PartitionedCohort)  # type: ignore[return-value]
        return object.__new__(cls)

    def __init__(self, frame: Any, *, id: str | None = None, name: str = "") -> None:
        if isinstance(frame, Cohort):
            raise DataError("This is a cohort already. To declare its id, use .identify().")
        if not isinstance(frame, pd.DataFrame):
            if not isinstance(frame, _Convertible):
                raise DataError(
                    "Data must be a cohort, or a pandas or polars frame, not "
                    f"{type(frame).__name__}. For a file, use cs.read(path)."
                )
            frame = frame.to_pandas()
        frame, narrowed = own_copy(frame)
        faults: dict[str, str] = {}
        if frame.columns.inferred_type != "string" or not frame.columns.is_unique:
            names, faults = distinct_names([str(column) for column in frame.columns])
            frame.columns = pd.Index(names)
        prepared = marks.take_mark(frame)
        super().__init__(
            frame,
            name,
            len(frame),
            study=StudyDesign(id),
            prepared=prepared,
            faults=faults,
            narrowed=narrowed,
        )
        if id is not None:
            self.identify(id)

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    @property
    def frame(self) -> pd.DataFrame:
        """The rows as a pandas frame. Changing it does not change the cohort."""
        steps = self.steps_taken if self.prepared else ()
        prepared = {
            name: replace(column, steps=tuple(step for step in steps if step.column == name))
            for name, column in self.prepared.items()
        }
        return marks.marked(users_copy(self._frame, self.narrowed), prepared)

    def __dir__(self) -> list[str]:
        """What a notebook offers as completions: the analyst's verbs and properties."""
        for_analyses = {*dir(BaseCohort), *(one.name for one in fields(self))} - _FOR_ANALYSTS
        return [name for name in super().__dir__() if name not in for_analyses]

    def include(self, condition: str, label: str | None = None) -> Self:
        """Keep the rows that meet the condition. Rows where it is unknown leave too.

        Args:
            condition: an expression.
            label: a noun phrase for the methods and the flow diagram. A simple condition needs
                none.

        >>> cohort.include("age >= 18", "Adults")
        """
        return self.eligible("included", condition, label)

    def exclude(self, condition: str, label: str | None = None) -> Self:
        """Drop the rows that meet the condition. Rows where it is unknown stay.

        Args:
            condition, label: as in `include`.

        >>> cohort.exclude("days < 1", "A stay of under a day")
        """
        return self.eligible("excluded", condition, label)

    def identify(self, column: str) -> Self:
        """Declare the column that identifies patients.

        Args:
            column: its name.

        >>> cs.read("patients.csv").identify("patient")
        """
        return patients.identify(self, column)

    def survey(
        self,
        *,
        weights: str | None = None,
        strata: str | None = None,
        psu: str | None = None,
        fpc: str | None = None,
    ) -> Self:
        """Declare the design of a sample survey, which every analysis then follows.

        Do so before `include` and `exclude`, which then choose a domain and keep the design.

        Args:
            weights: how many people each row stands for. Without them, they follow from `fpc`, or
                are equal.
            strata: the strata within which units were drawn.
            psu: the primary sampling units, which each stratum may number from 1. Without them, the
                units are the patients.
            fpc: how many units the stratum's population has, or the share of them that was drawn.

        >>> cohort.survey(weights="ifelse(age > 70, 800, 2000)", strata="site").include("age >= 40")
        """
        return survey(self, weights, strata, psu, fpc)

    def one_per_patient(self, earliest: str | None = None) -> Self:
        """Keep one row of each patient.

        Args:
            earliest: the column whose least value picks the row. Without it, the first stays.

        >>> cohort.one_per_patient("admitted")
        """
        return patients.one_per_patient(self, earliest)

    def flag(self, ranges: Any) -> Self:
        """Add `test_low` and `test_high` for results beyond their reference ranges.

        Args:
            ranges: `(low, high)` by test; or a table with the columns test, low and high, and any
                of the cohort's, such as sex, by which ranges differ.

        >>> cohort.flag({"crp": (None, 5), "urea": (2.5, 7.8)})
        """
        return flag(self, as_cohort(range_table(ranges)))

    def join(self, other: Any, on: str | Sequence[str] | Mapping[str, str] | None = None) -> Self:
        """Add the columns of another table. Every patient stays.

        Args:
            other: a table with at most one row for each key.
            on: the key's columns; by default, the id. Those that the two tables name differently
                are paired, as in `{"id": "patient_no"}`.

        >>> cohort.join(pd.DataFrame({"site": ["North", "West"], "beds": [800, 250]}), on="site")
        """
        return linking.join(self, as_cohort(other), on)

    def endpoints(self, table: Any, code: str, **prefixes: str | Iterable[str]) -> Self:
        """Add whether each patient has certain codes.

        Args:
            table: a row for each code of each patient, with the id.
            code: its column of codes.
            prefixes: for each new column, how its codes start. Without any, every code gets a
                column of its own.

        >>> codes = pd.DataFrame({"patient": cohort.frame["patient"][:2], "icd": "I26.9"})
        >>> cohort.endpoints(codes, "icd", embolism="I26")
        """
        return linking.endpoints(self, as_cohort(table), code, prefixes)

    def window(
        self,
        results: Any = None,
        *,
        time: str,
        start: str | None = None,
        hours: float | tuple[float, float],
        summary: Asked = "mean",
        tests: str | Sequence[str] = (),
        test: str | None = None,
        value: str | None = None,
        end: str | Sequence[str] = (),
        exclude_ended: bool = False,
        zone: str | None = None,
        suffix: str = "",
    ) -> Self:
        """Add a summary of each test's results from `start` up to, not including, `hours` later.

        Args:
            results: a table of time-stamped results. Without one, this cohort holds them itself,
                and becomes one row for each patient.
            time, start: when each result was taken, and when the patient was admitted. Without
                `start`, times are in hours from admission.
            hours: the window's length, or both its edges, as in (-6, 48).
            summary: "mean", "first", "last", "min", "max", "count", "sum", "median", "sd", "slope"
                (per hour) or "since" (hours from the last result to the window's end). Or a list of
                them, or a dictionary of them by test, as in {"crp": ["last", "slope"], "ldh":
                "max"}.
            tests: those wanted; by default all.
            test, value: in a long table, the columns of tests' names and of their results.
            end, exclude_ended: columns with the time of the outcome, or of leaving. Later results
                are not used. The flow counts the patients with one before the window closes, who
                leave if `exclude_ended` is set.
            zone: where times that have no time zone were recorded.
            suffix: added to the names of the new columns.

        >>> timed = results.assign(hour=24 * results["day"])
        >>> cohort.window(timed, time="hour", hours=48, tests="ldh")
        """
        edges = hours if isinstance(hours, tuple | list) else (0, hours)
        summaries = Summaries.of(summary, listed(tests))
        spec = windows.Window(
            time, start, edges, summaries, summaries.tests or listed(tests), test, value,
            listed(end), exclude_ended, zone, suffix,
        )  # fmt: skip
        return windows.window(self, None if results is None else as_cohort(results), spec)

    def carry_forward(
        self,
        outcome: str,
        results: Any,
        *,
        time: str,
        start: str | None = None,
        tests: str | Sequence[str] = (),
        test: str | None = None,
        value: str | None = None,
        unit: str | None = None,
        censored: Cause | None = None,
    ) -> Self:
        """Split follow-up at each result, and add each test's latest earlier value to the rows.

        Args:
            results: a table of time-stamped results, with the patients' ids.
            time, start: when each was taken; and, if those are dates, the date at time 0.
            tests, test, value: as in `window`.
            outcome, unit, censored: as in `split_time`.

        >>> cohort.carry_forward("Surv(days, death)", results, time="day")
        """
        spec = windows.Window(
            time, start, (-math.inf, math.inf), Summaries.of("last"), listed(tests), test, value,
            (), False, None, "",
        )  # fmt: skip
        follow_up = FollowUp.of(self, outcome, unit, censored)
        return time_varying.carry_forward(self, follow_up, as_cohort(results), spec)

    def split(
        self,
        test: float | str = 0.2,
        *,
        stratify: str | None = None,
        seed: int = 1,
        names: Sequence[str] = ("Training", "Test"),
    ) -> tuple[Self, Self]:
        """Training and test cohorts. A patient's rows stay together.

        Args:
            test: the share of patients to hold out at random, or a condition that picks them.
            stratify: a column, such as the outcome, to spread evenly over the two.
            seed: of a random split.
            names: what reports call the two.

        >>> home, away = cohort.split("site == 'West'", names=("Development", "Validation"))
        """
        return splitting.split(self, test, stratify, seed, names)

    def flow(self) -> Flow:
        """Who was left out, and why, from the loaded file onward.

        >>> cohort.include("age >= 40").flow()
        """
        return Flow((self.sample(),), self.facts)

    def collect(self) -> Cohort:
        """The cohort in memory. Only a partitioned one is not there already.

        >>> cohort.collect()
        """
        return self


class PartitionedCohort(LazyCohort, Cohort):
    """What `cs.Cohort` makes of a Dask DataFrame, and `cs.read` of a folder of Parquet files.

    A verb that needs the rows in one place refuses. `collect` brings them there.
    """

    to_cohort = Cohort

    def __init__(self, frame: Any, *, id: str | None = None, name: str = "") -> None:
        """`frame` is a Dask DataFrame, or rows that were described by whoever found them."""
        rows = frame if isinstance(frame, LazyRows) else rows_of_dask(frame, Cohort)
        BaseCohort.__init__(self, rows, name, study=StudyDesign(id), origin=rows.origin)
        if id is not None:
            self.identify(id)

    @property
    def frame(self) -> Any:
        """The rows as a lazy Dask DataFrame."""
        names = self.columns
        meta = pd.DataFrame(columns=names, dtype=float)
        return self.lazily(names, lambda part: part.frame[names], meta)

    def collect(self) -> Cohort:
        frame, study = self.gathered(), self.study
        if study.scheme:
            study = replace(
                study, scheme=replace(study.scheme, whole=study.scheme.whole.collected(frame))
            )
        rows = frame[self.columns]
        return self.recast(Cohort, _rows=rows, loaded=self._rows.count(), study=study)


def as_cohort(data: Any) -> Cohort:
    return data if isinstance(data, Cohort) else Cohort(data)
