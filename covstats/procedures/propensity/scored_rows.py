"""Patients with their scores, in memory or in the hidden columns of a partitioned cohort."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from covstats.core.predictor import LinearPredictor
from covstats.engine.blocks import Array
from covstats.formula import Design, DesignRows, columns_in
from covstats.formula.rows import complete_rows, lacking
from covstats.partitions import Partitions

LOGIT, TREATED = "(logit)", "(treated)"
_BANDS = 40


class Scored(NamedTuple):
    """Some patients who have a score."""

    logit: Array
    treated: Array
    weights: Array
    part: Any = None  # the partition that holds them

    @classmethod
    def in_partition(cls, part: Any) -> Scored:
        logit, treated = (part.column(name).to_numpy() for name in (LOGIT, TREATED))
        return cls(logit, treated == 1, np.ones(len(part)), part)

    @property
    def probability(self) -> Array:
        return special.expit(self.logit)

    def take(self, rows: Array) -> Scored:
        return Scored(self.logit[rows], self.treated[rows], self.weights[rows])

    def by_group(self, values: Array | None) -> Array:
        """Sums for the controls and the treated."""
        return np.bincount(self.treated, values, 2)


class Phase(NamedTuple):
    """The patients before adjustment, or after it, as sums for the controls and the treated."""

    sizes: Array
    squares: Array  # of the weights
    counts: Array  # in equal bands of the score
    mass: Array

    @classmethod
    def of(cls, parts: Partitions[Scored]) -> Phase:
        def sums(own: Scored) -> tuple[Array, ...]:
            cells = (own.probability * _BANDS).astype(np.intp).clip(max=_BANDS - 1)
            cells += _BANDS * own.treated
            counts, mass = (
                np.bincount(cells, w, 2 * _BANDS).reshape(2, -1) for w in (None, own.weights)
            )
            return own.by_group(own.weights > 0), own.by_group(own.weights**2), counts, mass

        return cls(*parts.total(sums) or np.zeros((4, 2)))

    @property
    def effective(self) -> Array:
        """Kish's: how many patients of equal weight would give as precise a mean."""
        return self.mass.sum(axis=1) ** 2 / self.squares


def with_scores(cohort: Any, linear: LinearPredictor) -> Any:
    """With hidden columns for the log odds, and for its predictors as they now are."""
    names = [*hidden_predictors(linear.design).values()]

    def logit(part: Any) -> Array:
        rows = _design_rows(linear.design, part)
        return rows.spread(linear.at(rows)[:, 0] if rows.n else np.empty(0))

    for name in names:
        cohort = cohort.hiding(_hidden(name), [name], functools.partial(_copy, name))
    return cohort.hiding(LOGIT, names, logit)


def hidden_predictors(design: Design) -> dict[str, str]:
    """The names of the score's columns, by those of their hidden copies."""
    names = columns_in(*(v.expression for v in (*design.variables, *design.offsets)))
    return {_hidden(name): name for name in names}


def predictors_in(design: Design, part: Any) -> DesignRows:
    """From a partition that has the `hidden_predictors`."""
    return _design_rows(design, part.selecting(hidden_predictors(design)))


def _design_rows(design: Design, part: Any) -> DesignRows:
    values = {v.name: v.coded(part) for v in (*design.variables, *design.offsets)}
    return DesignRows(design, values, complete_rows(lacking(values)), len(part))


def _hidden(name: str) -> str:
    return f"(score's {name})"


def _copy(name: str, part: Any) -> Any:
    return part.unchecked(name).array
