"""What a cohort holds, and how a new one is made from it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd

from covstats.cohort.copying import short_numbers
from covstats.cohort.files.options import Options
from covstats.cohort.marks import PreparedColumn
from covstats.cohort.operations import (
    Banding,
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
from covstats.errors import DataError, FormulaError, suggestion
from covstats.formula import Node, Values
from covstats.formula.syntax import Name
from covstats.formula.values import from_pandas
from covstats.partitions import Partitions, Whole
from covstats.result import Exclusion, Fact

Kind = TypeVar("Kind", bound="Store")

_MANY_COLUMNS = 25  # once so many have been read, the rest are likely to be wanted


@dataclass(frozen=True, eq=False, repr=False)
class Store:
    """The rows, and all that is known of them."""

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

    def parts(self, columns: Collection[str]) -> Partitions[Self]:
        """The cohorts that hold these columns' rows: in memory, just this one."""
        return Whole([self])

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

    def recast(self, kind: type[Kind], **changes: Any) -> Kind:
        """A cohort of this kind. It is built from its fields, not from a user's frame."""
        cohort = object.__new__(kind)
        Store.__init__(cohort, **{name: getattr(self, name) for name in _FIELDS} | changes)
        return cohort


_FIELDS = [one.name for one in fields(Store)]
