"""What a cohort holds, and what the verbs and analyses that are built on it ask of it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from covstats.cohort import counting, study
from covstats.cohort.copying import short_numbers
from covstats.cohort.files.options import Options
from covstats.cohort.history import Criterion, Verb, facts_of
from covstats.cohort.identifiers import without_ids
from covstats.cohort.marks import PreparedColumn
from covstats.cohort.operations import (
    Banding,
    Change,
    Definition,
    MissingCodes,
    Operation,
    Preparation,
    Renaming,
    under_later_names,
)
from covstats.cohort.study import StudyDesign
from covstats.engine.blocks import Array
from covstats.engine.matrix import BYTES
from covstats.engine.ranks import dense_rank, first_of_each
from covstats.engine.sandwich import Sampling
from covstats.engine.whole_sample import WholeSample
from covstats.errors import DataError, FormulaError, suggestion
from covstats.formula import Node, Values, evaluate, learn
from covstats.formula.syntax import Name
from covstats.formula.values import from_pandas
from covstats.formula.variable import Rows
from covstats.partitions import Partitions, Whole
from covstats.result import Exclusion, Fact, Method, Record, Sample

C = TypeVar("C", bound="BaseCohort")

_MANY_COLUMNS = 25  # once so many have been read, the rest are likely to be wanted


@dataclass(frozen=True, eq=False, repr=False)
class BaseCohort:
    """A cohort without its verbs, which `Cohort` adds."""

    _rows: Any  # a pandas frame, unless the cohort is partitioned
    name: str = ""
    loaded: int = 0
    exclusions: tuple[Exclusion, ...] = ()
    study: StudyDesign = field(default_factory=StudyDesign)
    history: tuple[Fact, ...] = ()  # what the methods tell
    preparation: Preparation = ()  # what new rows need repeated
    prepared: Mapping[str, PreparedColumn] = field(default_factory=dict)  # columns changed in place
    retired: frozenset[str] = frozenset()  # the names of columns that were dropped or renamed
    labels: Mapping[str, str] = field(default_factory=dict)
    references: Mapping[str, str] = field(default_factory=dict)
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    # By column: why it cannot be used. Raised only when it is used.
    faults: Mapping[str, str] = field(default_factory=dict)
    # By column that summarises a window: the hour at which that closed.
    known_at: Mapping[str, float] = field(default_factory=dict)
    # In a resample: the whole development set's.
    fixed_levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # In a training set, by column: the rows that an imputer filled in.
    filled: Mapping[str, Array] = field(default_factory=dict)
    # Once frequencies are written out: the design of the table that its rows came from.
    tabulated: StudyDesign = field(default_factory=StudyDesign)
    # How its file wrote numbers and dates, for text that is mended later.
    conventions: Options = field(default_factory=Options)
    # The same in all cohorts that come from one file or frame.
    origin: object = field(default_factory=object)
    narrowed: bool = False  # its columns of bytes were 64-bit integers, and are given out as such

    partitioned: ClassVar[bool] = False

    @property
    def _frame(self) -> pd.DataFrame:
        return self._rows

    @property
    def id(self) -> str | None:
        """The column that identifies patients."""
        return self.study.id

    @property
    def columns(self) -> list[str]:
        return list(self._rows.columns)

    @property
    def index(self) -> pd.Index:
        return self._frame.index

    @property
    def methods(self) -> tuple[Method, ...]:
        return Record(self.facts).methods

    @property
    def facts(self) -> tuple[Fact, ...]:
        design = self.study.scheme.facts if self.study.scheme else ()
        return (*facts_of(self.history, self.preparation, self.labels), *design)

    def __len__(self) -> int:
        return len(self._frame)

    def __repr__(self) -> str:
        return f"<{self.name or 'Cohort'}: {len(self):,} rows, {len(self.columns):,} columns>"

    # Columns

    def require(self, *names: str) -> None:
        for name in names:
            if not isinstance(name, str) or name not in self._rows.columns:
                hint = suggestion(name, self.columns)
                raise FormulaError(f"There is no column {name!r}. {hint}")

    def unchecked(self, name: str) -> pd.Series:
        """A column, even if it has a fault."""
        self.require(name)
        column = self._frame[name]
        return column.astype(np.int64) if self.narrowed and column.dtype == BYTES else column

    def column(self, name: str) -> pd.Series:
        if name in self.faults:
            raise DataError(self.faults[name].strip())
        return self.unchecked(name)

    def column_values(self, name: str) -> Values:
        """A column as formulas see it. It is kept, since coding text is much of a fit's time."""
        if name not in self._values:
            if name in self.faults or name not in self._rows.columns:
                self.column(name)  # raises
            numbers = self._numbers.get(name) if len(self._values) >= _MANY_COLUMNS else None
            if numbers is None:
                self._values[name] = from_pandas(self._frame[name], str(Name(name)))
            else:
                self._values[name] = Values("number", numbers, str(Name(name)))
            self._values[name].data.flags.writeable = False
        return self._values[name]

    @functools.cached_property
    def _numbers(self) -> dict[str, Array]:
        return short_numbers(self._frame)

    @functools.cached_property
    def _values(self) -> dict[str, Values]:
        return {}

    def values(self, expression: str) -> Values:
        """An expression, or a column's plain name, in every row."""
        return evaluate(self.learnt(expression), self)

    def learnt(self, expression: str) -> Node:
        """An expression, or a column's plain name, with its means and quantiles written in."""
        return learn(study.node_of(expression, self._rows.columns), self)

    def specimen(self, node: Node, categorical: bool = True) -> Values:
        """Enough values of a learnt expression to show its kind and levels: in memory, all."""
        return evaluate(node, self)

    def parts(self, columns: Collection[str]) -> Partitions[Self]:
        """The cohorts that hold these columns' rows: in memory, just this one."""
        return Whole([self])

    def patient_parts(self, columns: Collection[str]) -> Partitions[Self]:
        """The `parts`, each with all the rows of its patients, whom it can tell apart."""
        return Whole([self])

    def counted_parts(self, columns: Collection[str]) -> Partitions[Self]:
        """The `patient_parts`, which also know any frequencies."""
        return Whole([self])

    # The study design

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
        return counting.sampling_of(self, rows)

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
        return counting.written_out(self)

    def observations(self, columns: Collection[str], among: Rows = slice(None)) -> Rows:
        """The rows, `among` these, from which to learn a median or a knot of some columns.

        Imputed values are no observations, and what never changes within a patient is one.
        """
        return counting.observed_rows(self, columns, among)

    def refuse_design(self, analysis: str) -> None:
        """For an analysis that can follow no study design by partition. In memory it can."""

    # The preparation

    @property
    def definitions(self) -> list[tuple[str, Node]]:
        """Each column that was worked out from an expression, with that, in their order."""
        steps = under_later_names(self.preparation)
        return [
            (step.column, step.node) for step in steps if isinstance(step, Definition | Banding)
        ]

    @property
    def steps_taken(self) -> Preparation:
        """Its preparation under today's names, after any that its frame had been through."""
        before = (
            step.renamed({step.column: name})
            for name, column in self.prepared.items()
            for step in column.steps
        )
        return (*before, *under_later_names(self.preparation))

    def had_in_file(self, name: str) -> bool:
        if first := next((step for step in self.preparation if step.column == name), None):
            return first.in_place or isinstance(first, Renaming)
        return name in self.retired or name in self._rows.columns

    def having(self, *steps: Operation) -> Self:
        """With these steps, which have just been taken, added to its preparation."""
        prepared = dict(self.prepared)
        for step in steps:
            if self.study.scheme and step.in_place:
                self.study.scheme.check_change(step.column, self.study.sampling.values())
            is_there = step.column in self._rows.columns and not self.partitioned
            if is_there and step.in_place and not isinstance(step, MissingCodes):
                earlier = prepared[step.column].steps if step.column in prepared else ()
                prepared[step.column] = PreparedColumn(self.unchecked(step.column), earlier)
        return self.evolve(preparation=self.preparation + steps, prepared=prepared)

    # The record

    def sample(self, analysis: str = "", *lost: Exclusion, events: int | None = None) -> Sample:
        """The rows of one analysis of this cohort, which may have lost some of its own."""
        own = tuple(step for step in lost if step.rows)
        patients = self.headcount if self.has_repeats and not self.study.resampled else None
        return Sample(analysis, self.loaded, self.exclusions, own, events, self.name, patients)

    def losing(self, rows: Mapping[str, Array]) -> list[Exclusion]:
        """Lines of the flow, from each reason and a mask of its rows, in the order of leaving."""
        codes, gone, steps = self.repeating_patients, np.zeros(len(self), bool), []
        for reason, mask in rows.items():
            step = Exclusion(reason, int((mask & ~gone).sum()))
            if codes is not None:
                before, after = (len(first_of_each(codes[~out])) for out in (gone, gone | mask))
                step = replace(step, patients=before - after)
            steps.append(step)
            gone = gone | mask
        return steps

    def concerning(self, reason: str, rows: Array) -> Exclusion:
        """A line of the flow for rows that stay."""
        return replace(self.losing({reason: rows})[0], left=False)

    def record(self, *samples: Sample) -> Record:
        return Record(self.facts, samples or (self.sample(),))

    def noting(self, *facts: Fact) -> Self:
        own = (
            replace(f, cohort=f.cohort or self.name) if isinstance(f, Change) else f for f in facts
        )
        return self.evolve(history=(*self.history, *own))

    # New cohorts

    def take(self, rows: Array, *steps: Exclusion) -> Self:
        """The rows at these positions, or under this mask.

        `steps` account for those that go. Without any, the flow starts afresh, as in a resample.
        """
        filled = {name: mask[rows] for name, mask in self.filled.items()}
        taken = self.evolve(
            _rows=self._frame.iloc[rows], filled=filled, study=self.study.take(rows)
        )
        if steps:
            return taken.evolve(exclusions=self.exclusions + steps)
        return taken.evolve(origin=object(), loaded=len(taken), exclusions=())

    def leaving(self, rows: Mapping[str, Array]) -> Self:
        """Without the rows under each reason's mask, which get a line in the flow."""
        steps = [step for step in self.losing(rows) if step.rows]
        return self.take(~np.any([*rows.values()], axis=0), *steps) if steps else self

    def without(self, reason: str, reads: Collection[str], goes: Callable[[Any], Array]) -> Self:
        """`leaving`, for the rows that `goes` marks in each part, by the columns `reads`."""
        return self.leaving({reason: goes(self)})

    def with_columns(self, columns: Mapping[str, Any]) -> Self:
        """Add or replace `columns`, by name, from arrays that have one value for each row.

        >>> cohort.with_columns({"risk": fit.predict(cohort)})
        """
        frame = self._frame.copy(deep=False)
        added = {name: values for name, values in columns.items() if name not in frame.columns}
        for name in columns.keys() - added.keys():
            frame[name] = columns[name]
        if added:
            frame = pd.concat([frame, pd.DataFrame(added, index=frame.index)], axis=1)
        faults = {name: fault for name, fault in self.faults.items() if name not in columns}
        return self.evolve(_rows=frame, faults=faults)

    def computing(self, name: str, reads: Collection[str], add: Callable[[Any], Any]) -> Self:
        """With the column that `add` gives to a cohort in memory that has the columns `reads`."""
        return add(self)

    def divided(
        self, reads: Collection[str], picks: Callable[[Any], Array], rule: Any
    ) -> tuple[Self, Self, int]:
        """The other rows, those that `picks` marks by the columns `reads`, and their number."""
        picked = picks(self)
        return self.marked(~picked), self.marked(picked), int(picked.sum())

    def marked(self, chosen: Array, rule: Any = None) -> Self:
        """The rows under a mask, which a `rule` chose. The caller puts the others in the flow."""
        return self.evolve(_rows=self._frame.iloc[chosen], study=self.study.take(chosen))

    def eligible(self, verb: Verb, condition: str, label: str | None) -> Self:
        met = self.values(condition).logicals()
        shown = without_ids(condition, self)
        rule = Criterion(verb, shown, label, *Criterion.counts(verb, met), among=self.name)
        return self.take(rule.keeps(met), *self.failing(rule, met)).noting(rule)

    def failing(self, rule: Criterion, met: Array) -> list[Exclusion]:
        """A rule's lines of the flow, from whether each row meets its condition."""
        failed, *unknown = (step.reason for step in rule.exclusions)
        fails, undecided = met == (rule.verb == "excluded"), np.isnan(met)
        if rule.verb == "included":
            return self.losing({failed: fails} | dict.fromkeys(unknown, undecided))
        return self.losing({failed: fails}) + [self.concerning(r, undecided) for r in unknown]

    def selecting(self, names: Mapping[str, str]) -> Self:
        """Only these columns, under their new names, with all that is known of them."""

        def moved(facts: Mapping[str, Any]) -> dict[str, Any]:
            return {names[name]: fact for name, fact in facts.items() if name in names}

        self.require(*names)
        return self.evolve(
            _rows=self._selected(names),
            study=self.study.renamed(names),
            retired=self.retired.union(set(self.columns) - set(names.values())),
            prepared=moved(self.prepared),
            labels=moved(self.labels),
            references=moved(self.references),
            faults=moved(self.faults),
            known_at=moved(self.known_at),
        )

    def _selected(self, names: Mapping[str, str]) -> Any:
        return self._frame[list(names)].set_axis(list(names.values()), axis=1)

    def labelled(self, labels: Mapping[str, str]) -> Self:
        return self.evolve(labels={**self.labels, **labels})

    def evolve(self, **changes: Any) -> Self:
        return self.recast(type(self), **changes)

    def recast(self, kind: type[C], **changes: Any) -> C:
        """A cohort of this kind. It is built from its fields, not from a user's frame."""
        cohort = object.__new__(kind)
        BaseCohort.__init__(cohort, **{name: getattr(self, name) for name in _FIELDS} | changes)
        return cohort


_FIELDS = [one.name for one in fields(BaseCohort)]
