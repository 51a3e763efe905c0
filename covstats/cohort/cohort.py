"""A cohort: patients' rows, with their labels and the record of who was left out and why."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from covstats.cohort import linking, patients, recoding, splitting, study, windows
from covstats.cohort.columns import by_column, distinct_names, drop, fill_down, keep, rename
from covstats.cohort.files.options import Options, listed
from covstats.cohort.flow import Flow
from covstats.cohort.history import Criterion, Definition, Step, told, without_ids
from covstats.cohort.ranges import flag, range_table
from covstats.cohort.study import StudyDesign
from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError, suggestion
from covstats.formula import Name, Node, Values, evaluate, learn, level_name
from covstats.partitions import Partitions, Whole
from covstats.result import Exclusion, Method, Record, Sample

# From pandas 3 a shallow copy is independent of the original.
_DEEP = int(pd.__version__.split(".")[0]) < 3

_FOR_ANALYSES = {
    "conventions", "evolve", "exclusions", "fixed_levels", "functions", "history", "learnt",
    "loaded", "noting", "origin", "partitioned", "parts", "patients", "record", "repeated",
    "sample", "sides", "specimen", "take", "unchecked", "values", "with_columns",
    "clusters", "frequencies", "sampled", "study", "units", "weights", "with_study",
}  # fmt: skip


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Cohort:
    """Rows of patients. Every verb returns a new cohort and leaves this one as it was."""

    _frame: pd.DataFrame
    name: str
    study: StudyDesign
    labels: Mapping[str, str]
    references: Mapping[str, str]
    functions: Mapping[str, Callable[..., Any]]
    faults: Mapping[str, str]  # by column: why it cannot be used. Raised only when it is used.
    fixed_levels: Mapping[str, tuple[str, ...]]  # in a resample: the whole development set's
    conventions: Options  # how its file wrote numbers and dates, for text that is mended later
    origin: object  # the same in all cohorts that come from one file or frame
    loaded: int
    exclusions: tuple[Exclusion, ...]
    history: tuple[Step, ...]

    partitioned: ClassVar[bool] = False

    def __new__(cls, frame: Any = None, *_: Any, **__: Any) -> Self:
        if hasattr(frame, "npartitions") and hasattr(frame, "columns"):
            from covstats.cohort.partitioned import PartitionedCohort

            return object.__new__(PartitionedCohort)  # type: ignore[return-value]
        return object.__new__(cls)

    def __init__(self, frame: Any, *, id: str | None = None, name: str = "") -> None:
        """Take a pandas, polars or Dask frame. `id` names the column that identifies patients."""
        if not isinstance(frame, pd.DataFrame):
            if not hasattr(frame, "to_pandas"):
                raise DataError(
                    "Data must be a cohort, or a pandas or polars frame, not "
                    f"{type(frame).__name__}. For a file, use cs.read(path)."
                )
            frame = frame.to_pandas()
        frame = frame.copy(deep=_DEEP)
        faults: dict[str, str] = {}
        if frame.columns.inferred_type != "string" or not frame.columns.is_unique:
            names, faults = distinct_names([str(column) for column in frame.columns])
            frame.columns = pd.Index(names)
        vars(self).update(
            _frame=frame, name=name, labels={}, references={}, functions={}, faults=faults,
            fixed_levels={}, origin=object(), loaded=len(frame), exclusions=(), history=(),
            conventions=Options(), study=StudyDesign(id),
        )  # fmt: skip
        if id is not None:
            self.identify(id)

    @property
    def frame(self) -> pd.DataFrame:
        """The rows as a pandas frame. Changing it does not change the cohort."""
        return self._frame.copy(deep=_DEEP)

    @property
    def id(self) -> str | None:
        """The column that identifies patients."""
        return self.study.id

    @property
    def columns(self) -> list[str]:
        return list(self._frame.columns)

    @property
    def index(self) -> pd.Index:
        return self._frame.index

    @property
    def methods(self) -> tuple[Method, ...]:
        return told(self.history, self.labels)

    def __len__(self) -> int:
        return len(self._frame)

    def __repr__(self) -> str:
        return f"<{self.name or 'Cohort'}: {len(self):,} rows, {len(self.columns):,} columns>"

    def __dir__(self) -> list[str]:
        """What a notebook offers as completions: the analyst's verbs and properties."""
        return [name for name in super().__dir__() if name not in _FOR_ANALYSES]

    def column(self, name: str) -> pd.Series:
        if name in self.faults:
            raise DataError(self.faults[name].strip())
        return self.unchecked(name)

    def values(self, expression: str) -> Values:
        """An expression, or a column's plain name, in every row."""
        return evaluate(self.learnt(expression), self)

    def include(self, condition: str, label: str | None = None) -> Self:
        """Keep the rows that meet the condition. Rows where it is unknown leave too."""
        return self._eligible("included", condition, label)

    def exclude(self, condition: str, label: str | None = None) -> Self:
        """Drop the rows that meet the condition. Rows where it is unknown stay."""
        return self._eligible("excluded", condition, label)

    def derive(self, columns: Mapping[str, str] | None = None, /, **named: str) -> Self:
        """Add or replace columns, in order, so that each can use those before it."""
        cohort = self
        for name, expression in by_column(columns, named).items():
            cohort = cohort.with_columns({name: cohort.values(expression).to_pandas()})
            cohort = cohort.noting(Definition(name, without_ids(expression, self)))
        return cohort

    def label(self, labels: Mapping[str, str] | None = None, /, **named: str) -> Self:
        """Name columns as tables and figures should show them."""
        given = by_column(labels, named)
        for name in given:
            self.unchecked(name)
        return self.evolve(labels={**self.labels, **{k: str(v) for k, v in given.items()}})

    def reference(self, levels: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """Choose the level that the others are compared with. This makes the column a factor."""
        given = {name: level_name(level) for name, level in by_column(levels, named).items()}
        for name, level in given.items():
            known = self.specimen(Name(name)).as_text().levels
            if level not in known:
                raise DataError(f"{name} has no level {level!r}. {suggestion(level, known)}")
        return self.evolve(references={**self.references, **given})

    def define(self, **functions: Callable[..., Any]) -> Self:
        """Let expressions call your own functions, which take and return pandas Series."""
        return self.evolve(functions={**self.functions, **functions})

    def identify(self, column: str) -> Self:
        """Declare the column that identifies patients."""
        return patients.identify(self, column)

    def rename(self, names: Mapping[str, str] | None = None, /, **named: str) -> Self:
        """Rename columns, from old name to new."""
        return rename(self, by_column(names, named))

    def keep(self, *columns: str | Iterable[str]) -> Self:
        """Keep these columns and the id."""
        return keep(self, _names(columns))

    def drop(self, *columns: str | Iterable[str]) -> Self:
        """Drop these columns. An id that repeats gives way to anonymous patient numbers."""
        return drop(self, _names(columns))

    def fill_down(self, *columns: str | Iterable[str]) -> Self:
        """Fill each gap from the row above, but never from another patient's."""
        return fill_down(self, _names(columns))

    def one_per_patient(self, earliest: str | None = None) -> Self:
        """Keep each patient's first row, or the one with the earliest value of a column."""
        return patients.one_per_patient(self, earliest)

    def recode(
        self, columns: Mapping[str, Mapping[Any, Any]] | None = None, /, **named: Mapping[Any, Any]
    ) -> Self:
        """Replace values, as in `sex={1: "Female", 2: "Male", (8, 9): None}`."""
        cohort = self
        for name, mapping in by_column(columns, named).items():
            cohort = recoding.recode(cohort, name, mapping)
        return cohort

    def pool(self, column: str, below: int, into: str = "Other") -> Self:
        """Pool the levels that have fewer than `below` patients."""
        return recoding.pool(self, column, below, into)

    def band(self, column: str, edges: Sequence[float], into: str | None = None) -> Self:
        """Add `column_band`. Edges [40, 60] give <40, 40-59 and 60+."""
        return recoding.band(self, column, edges, into)

    def flag(self, ranges: Any) -> Self:
        """Add `test_low` and `test_high` for results beyond their reference ranges.

        `ranges` is `{"crp": (None, 5)}`, or a table with the columns test, low and high, and any
        of the cohort's, such as sex, by which ranges differ.
        """
        return flag(self, as_cohort(range_table(ranges)))

    def join(self, other: Any, on: str | Sequence[str] | None = None) -> Self:
        """Add the columns of a table that has at most one row for each id, or value of `on`."""
        return linking.join(self, as_cohort(other), on)

    def endpoints(self, table: Any, code: str, **prefixes: str | Iterable[str]) -> Self:
        """Add whether each patient has a code with one of the prefixes, in a long table.

        Without prefixes, every code gets a yes/no column of its own.
        """
        return linking.endpoints(self, as_cohort(table), code, prefixes)

    def window(
        self,
        results: Any = None,
        *,
        time: str,
        start: str | None = None,
        hours: float | tuple[float, float],
        summary: str | Sequence[str] = "mean",
        tests: str | Sequence[str] = (),
        test: str | None = None,
        value: str | None = None,
        end: str | Sequence[str] = (),
        exclude_ended: bool = False,
        zone: str | None = None,
        suffix: str = "",
    ) -> Self:
        """Add a summary of each test's results from `start` up to, not including, `hours` later.

        results: a table of time-stamped results. Without one, this cohort holds them itself, and
            becomes one row for each patient.
        time, start: when each result was taken, and when the patient was admitted. Without
            `start`, times are in hours from admission.
        hours: the window's length, or both its edges, as in (-6, 48).
        summary: "mean", "first", "last", "min", "max" or "count", or a list of them.
        tests: those wanted; by default all.
        test, value: in a long table, the columns of tests' names and of their results.
        end: columns with the time of the outcome, or of leaving. Patients with one before the
            window closes are counted in the flow, and leave under `exclude_ended`.
        zone: where times that have no time zone were recorded.
        suffix: added to the names of the new columns.
        """
        edges = hours if isinstance(hours, tuple | list) else (0, hours)
        spec = windows.Window(
            time, start, edges, listed(summary), listed(tests), test, value, listed(end),
            exclude_ended, zone, suffix,
        )  # fmt: skip
        return windows.window(self, None if results is None else as_cohort(results), spec)

    def split(
        self,
        test: float | str = 0.2,
        *,
        stratify: str | None = None,
        seed: int = 1,
        names: Sequence[str] = ("Training", "Test"),
    ) -> tuple[Self, Self]:
        """Training and test cohorts. `test` is a share of patients, or a condition on them."""
        return splitting.split(self, test, stratify, seed, names)

    def flow(self) -> Flow:
        """Who was left out, and why, from the loaded file onward."""
        return Flow((self.sample(),), self.methods)

    def collect(self) -> Cohort:
        """The cohort in memory. Only a partitioned one is not there already."""
        return self

    # The rest is for the analyses that are built on a cohort.

    def learnt(self, expression: str) -> Node:
        """An expression, or a column's plain name, with its means and quantiles written in."""
        return learn(study.node_of(expression, self.columns), self)

    def specimen(self, node: Node, categorical: bool = True) -> Values:
        """Enough values of a learnt expression to show its kind and levels: in memory, all."""
        return evaluate(node, self)

    def parts(self, columns: Collection[str]) -> Partitions[Cohort]:
        """The cohorts that hold these columns' rows: in memory, just this one."""
        return Whole([self])

    def sides(self, test: float | str, stratify: str | None, seed: int) -> tuple[Self, Self, int]:
        """The training and test rows, as yet unaccounted for in the flow, and the test's count."""
        held_out = splitting.held_out(self, test, stratify, seed)
        train, rest = (self.evolve(_frame=self._frame.iloc[rows]) for rows in (~held_out, held_out))
        return train, rest, len(rest)

    def _eligible(
        self, verb: Literal["included", "excluded"], condition: str, label: str | None
    ) -> Self:
        met = self.values(condition).logicals()
        shown = without_ids(condition, self)
        rule = Criterion(verb, shown, label, *Criterion.counts(verb, met), among=self.name)
        return self.take(rule.keeps(met), *rule.exclusions).noting(rule)

    def unchecked(self, name: str) -> pd.Series:
        """A column, even if it has a fault."""
        if not isinstance(name, str) or name not in self._frame.columns:
            raise FormulaError(f"There is no column {name!r}. {suggestion(name, self.columns)}")
        return self._frame[name]

    def patients(self) -> Array:
        """Each row's patient, numbered in the order of the ids. With no id, each row is one."""
        return study.patient_numbers(self)

    def weights(self) -> Array | None:
        """Each row's sampling weight, which may be zero or missing."""
        return study.read_weights(self, self.study.weights) if self.study.weights else None

    def frequencies(self) -> Array | None:
        """How many patients each row stands for."""
        given = self.study.frequencies
        return study.read_frequencies(self, given) if given else None

    def clusters(self) -> Array | None:
        """Each row's declared cluster, numbered from 0, and -1 where it is missing."""
        return study.read_clusters(self, self.study.cluster) if self.study.cluster else None

    def units(self, fewest: int = 0) -> Array:
        """Each row's independent unit, numbered from 0: its cluster, joined with its patient.

        If that leaves under `fewest` clusters, the units are just the patients.
        """
        return study.independent_units(self.patients(), self.clusters(), fewest)

    def sampled(self, options: StudyDesign, *, where_possible: bool = False) -> Self:
        """With the given options laid over its own study design.

        `where_possible` skips those whose columns it lacks, as new patients' rows may.
        """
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
        rows = self.take(np.repeat(np.arange(len(self)), counts.astype(np.intp)))
        if self.id is not None and self.column(self.id).is_unique:
            rows = rows.with_study(id=None)  # the copies of a row are different patients
        # A column of ones takes their name, so that the same option cannot repeat the rows again.
        ones = {str(self.study.frequencies): np.ones(len(rows))}
        return rows.with_columns(ones).with_study(frequencies=None)

    def sample(self, analysis: str = "", *lost: Exclusion, events: int | None = None) -> Sample:
        """The rows of one analysis of this cohort, which may have lost some of its own."""
        own = tuple(step for step in lost if step.rows)
        return Sample(analysis, self.loaded, self.exclusions, own, events, self.name)

    def record(self, *samples: Sample) -> Record:
        return Record(self.methods, samples or (self.sample(),))

    def take(self, rows: Array, *steps: Exclusion) -> Self:
        """The rows at these positions, or under this mask.

        `steps` account for those that go. Without any, the flow starts afresh, as in a resample.
        """
        frame = self._frame.iloc[rows]
        if steps:
            return self.evolve(_frame=frame, exclusions=self.exclusions + steps)
        return self.evolve(_frame=frame, origin=object(), loaded=len(frame), exclusions=())

    def with_columns(self, columns: Mapping[str, Any]) -> Self:
        """Add or replace columns from arrays that have one value for each row."""
        frame = self._frame.copy(deep=False)
        added = {name: values for name, values in columns.items() if name not in frame.columns}
        for name in columns.keys() - added.keys():
            frame[name] = columns[name]
        if added:
            frame = pd.concat([frame, pd.DataFrame(added, index=frame.index)], axis=1)
        faults = {name: fault for name, fault in self.faults.items() if name not in columns}
        return self.evolve(_frame=frame, faults=faults)

    def noting(self, *steps: Step) -> Self:
        return self.evolve(history=self.history + steps)

    def evolve(self, **changes: Any) -> Self:
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(f"A cohort has no field {min(unknown)!r}.")
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


def as_cohort(data: Any) -> Cohort:
    return data if isinstance(data, Cohort) else Cohort(data)


def _names(columns: Iterable[str | Iterable[str]]) -> list[str]:
    return [name for group in columns for name in listed(group)]
