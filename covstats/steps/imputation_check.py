"""Observed against imputed values: a check that an imputer gives plausible ones."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.describe.per_patient import Patients
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError
from covstats.formula import level_name
from covstats.render import Cell, Column, Count, Estimate, Row, Table
from covstats.result import Method, Record, Summary
from covstats.steps import predictor_column
from covstats.steps.imputation import Imputer
from covstats.steps.step import Learnt

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_PANELS = 20
_BOX = (0.05, 0.25, 0.5, 0.75, 0.95)


class Filled(NamedTuple):
    column: predictor_column.PredictorColumn
    sides: tuple[Array, Array]  # the observed values, and the imputed
    patients: tuple[int, int]  # on each side

    @classmethod
    def of(
        cls,
        column: predictor_column.PredictorColumn,
        values: Array,
        cohort: Cohort,
        seen: Array,
        gaps: Array,
    ) -> Filled:
        patients = Patients.of(cohort.repeating_patients, len(cohort))
        counts = patients.among(seen), patients.among(gaps)
        return cls(column, (values[seen], values[gaps]), counts)

    @property
    def levels(self) -> Sequence[str]:
        """A number has none."""
        column = self.column
        if column.kind == "logical":
            return [level_name(bool(choice)) for choice in column.choices]
        return column.levels or [level_name(c) for c in column.choices if column.categorical]

    @property
    def summaries(self) -> Array:
        """For each side, a category's counts or a number's quantiles."""
        if self.levels:
            return np.array(
                [np.bincount(x.astype(int), minlength=len(self.levels)) for x in self.sides]
            )
        return np.array([np.quantile(x if len(x) else [np.nan], _BOX) for x in self.sides])


def compare_imputed(learnt: Sequence[Learnt], cohort: Cohort) -> Summary:
    imputer = next((step for step in learnt if isinstance(step, Imputer)), None)
    if imputer is None:
        raise OptionError("This model imputes nothing. For an ensemble, ask one of its .members.")
    after, found = imputer.replay(cohort), []
    for column in imputer.columns:
        if column.name in cohort.columns and (gaps := column.missing(cohort)).any():
            values = column.read(after)
            found.append(Filled.of(column, values, cohort, ~gaps & ~np.isnan(values), gaps))
    return summarised(found, cohort, imputer.method, cohort.record())


def summarised(found: list[Filled], cohort: Cohort, method: Method, made: Record) -> Summary:
    if not found:
        raise DataError(f"No predictor is missing in these {len(cohort):,} rows.")
    found.sort(key=lambda filled: -len(filled.sides[1]))
    notes = ["Values are median (quartiles) or n (%).", method.text]
    headers = [Column(header) for header in ("Variable", "Missing", "Observed", "Imputed")]
    rows = [row for filled in found for row in _rows(filled, len(cohort))]
    table = Table("Observed and imputed values", headers, rows, notes)
    record = made + Record((method,))
    return Summary(
        _numbers(found), table, record, ("missingness",), functools.partial(_plot, found)
    )


def _numbers(found: Sequence[Filled]) -> pd.DataFrame:
    """A number's medians, or each level's shares."""
    rows = []
    for filled in found:
        sizes, summaries = [len(side) for side in filled.sides], filled.summaries
        values = summaries.T / np.maximum(sizes, 1) if filled.levels else [summaries[:, 2]]
        for level, pair in zip(filled.levels or [""], values, strict=True):
            rows.append((filled.column.name, level, *sizes, *pair))
    names = ["variable", "level", "n_observed", "n_imputed", "observed", "imputed"]
    return pd.DataFrame(rows, columns=names)


def _rows(filled: Filled, total: int) -> list[Row]:
    head: list[Cell] = [filled.column.label, Count(len(filled.sides[1]), total)]
    if not filled.levels:
        sides = zip(filled.summaries, filled.patients, strict=True)
        return [Row([*head, *(Estimate(q[2], q[1], q[3], fewest=n) for q, n in sides)])]
    sizes = [len(side) for side in filled.sides]
    levels = zip(filled.levels, filled.summaries.T, strict=True)
    return [Row(head), *(Row([name, "", *map(Count, counts, sizes)], 1) for name, counts in levels)]


def _plot(found: Sequence[Filled]) -> Figure:
    from covstats.render.imputed_plot import ImputedPanel, imputed_plot

    panels = [
        ImputedPanel(f.column.label, f.levels, f.summaries, f.patients)
        for f in found[:_MOST_PANELS]
    ]
    cut = f"The {_MOST_PANELS} most often missing of {len(found):,} variables are shown."
    return imputed_plot(panels, [cut] if len(found) > _MOST_PANELS else [])
