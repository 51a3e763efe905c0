"""The columns behind a formula's predictors, as numbers that steps can work on and write back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.errors import DataError
from covstats.formula import Formula, Name, Values, columns_in, from_pandas, is_call
from covstats.formula.factors import MAKERS
from covstats.formula.model_data import refuse_identifier
from covstats.formula.syntax import walk
from covstats.formula.values import YES_NO, settled

_FEW_VALUES = 10  # whole numbers with no more values than this are a score or a code

_OF_CODES = set(MAKERS) - {"cut"}  # these take a column's numbers for categories


@dataclass(frozen=True)
class PredictorColumn:
    """A category is read as its position among `levels`, or among `choices` if it is a number."""

    name: str
    label: str
    kind: Literal["number", "logical", "date", "text"]
    categorical: bool
    levels: tuple[str, ...] = ()
    choices: tuple[float, ...] = ()  # the only values that a discrete number can take

    @classmethod
    def learn(cls, name: str, cohort: Cohort, is_factor: bool) -> PredictorColumn:
        values = settled(_values(name, cohort))
        label = cohort.labels.get(name, name)
        if values.kind == "text":
            return cls(name, label, "text", True, values.without_empty_levels().levels)
        distinct = _distinct(values)
        if np.isinf(distinct).any():
            raise DataError(f"{name} holds infinite values. Exclude them, or declare them missing.")
        categorical = is_factor or len(distinct) <= 2
        discrete = categorical or (len(distinct) <= _FEW_VALUES and not (distinct % 1).any())
        choices = tuple(distinct.tolist()) if discrete else ()
        return cls(name, label, values.kind, categorical, choices=choices)

    def read(self, cohort: Cohort) -> Array:
        """NaN where the value is missing, or is a category that the training rows did not have."""
        values = self._typed(cohort)
        if self.kind == "text":
            codes = values.recoded(self.levels).data
            return np.where(codes < 0, np.nan, codes)
        if not self.categorical:
            return values.data.astype(float)
        if self.choices == (0, 1):  # which are their own positions
            return np.where((values.data == 0) | (values.data == 1), values.data, np.float64("nan"))
        codes = np.searchsorted(self.choices, values.data).clip(max=len(self.choices) - 1)
        return np.where(np.take(self.choices, codes) == values.data, codes, np.nan)

    def observed(self, cohort: Cohort) -> Array:
        """The values from which to learn its median or its spread."""
        values = self.read(cohort)[cohort.observations([self.name])]
        return values[~gaps] if (gaps := np.isnan(values)).any() else values

    def missing(self, cohort: Cohort) -> Array:
        return _values(self.name, cohort).missing

    def written(self, cohort: Cohort, rows: Array, numbers: Array) -> Any:
        """The column with `numbers`, coded as `read` codes them, in `rows`."""
        values = self._typed(cohort)
        if self.kind == "text":
            values = values.recoded(list(dict.fromkeys(self._all_levels(values))))
            numbers = np.array([values.levels.index(x) for x in self.levels])[numbers.astype(int)]
        elif self.categorical:
            numbers = np.take(self.choices, numbers.astype(int))
        elif self.choices:
            choices = np.array(self.choices)
            numbers = choices[np.searchsorted((choices[1:] + choices[:-1]) / 2, numbers)]
        data = values.data.astype(np.int32 if self.kind == "text" else float)
        data[rows] = numbers
        return replace(values, data=data).to_pandas()

    def _all_levels(self, values: Values) -> tuple[str, ...]:
        """A column that has every level keeps its own order, which may be a ranking."""
        whole = set(values.levels) >= set(self.levels)
        return values.levels if whole else self.levels + values.levels

    def _typed(self, cohort: Cohort) -> Values:
        """The column as the kind that it was in training, whatever pandas made of it here."""
        values = _values(self.name, cohort)
        if self.kind == "text":
            values = values.as_text()
            own = {YES_NO.get(level.lower()): level for level in self.levels}
            found = [YES_NO.get(level.lower()) for level in values.levels]
            if None not in own and None not in found and len(own) == len(self.levels):
                spelt = [own.get(v, level) for v, level in zip(found, values.levels, strict=True)]
                return replace(values, levels=tuple(spelt))
            return values
        if values.missing.all():
            return replace(values, kind=self.kind, data=np.full(len(cohort), np.nan))
        if values.kind == self.kind or self.kind == "date":
            return values
        if self.kind == "logical" or self.choices == (0, 1):
            return replace(values, kind="logical", data=values.logicals())
        return replace(values, kind="number", data=values.numbers())


def untouched(formula: Formula, cohort: Cohort) -> list[str]:
    """What the outcome, offsets, weights and clusters read. No step may fill or change it."""
    nodes = filter(None, [formula.outcome, *formula.offsets])
    return [*columns_in(*nodes), *cohort.study.columns(cohort)]


def predictor_columns(
    formula: Formula, cohort: Cohort, without: Sequence[str] = ()
) -> tuple[PredictorColumn, ...]:
    """The columns that the predictors read, but for those `without` and the `untouched`."""
    nodes = [part for variable in formula.variables for part in walk(variable)]
    factors = {*columns_in(*(n for n in nodes if is_call(n, *_OF_CODES)))}
    factors |= set(cohort.references)
    apart = {*without, *untouched(formula, cohort)}
    names = [name for name in columns_in(*formula.variables) if name not in apart]
    columns = tuple(PredictorColumn.learn(name, cohort, name in factors) for name in names)
    for column in columns:  # the model would refuse it too, but only after the step's work
        if column.name in factors or Name(column.name) in formula.variables:
            refuse_identifier(column.name, len(column.levels or column.choices), len(cohort))
    return columns


def matrix_of(columns: Sequence[PredictorColumn], cohort: Cohort) -> Array:
    matrix = np.empty((len(cohort), len(columns)), order="F")
    for position, column in enumerate(columns):
        matrix[:, position] = column.read(cohort)
    return matrix


def _distinct(values: Values) -> Array:
    """Most columns are yes/no, and need no sort."""
    zeros, ones = values.data == 0, values.data == 1
    if (zeros | ones | values.missing).all():
        return np.flatnonzero([zeros.any(), ones.any()]).astype(float)
    return np.unique(values.data[~values.missing]).astype(float)


def _values(name: str, cohort: Cohort) -> Values:
    return from_pandas(cohort.column(name), str(Name(name)))
