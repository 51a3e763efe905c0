"""SMOTE on a cohort's own columns, so that categories stay whole and formulas stay consistent."""

import numpy as np

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.formula import Formula
from covstats.steps.predictor_column import PredictorColumn, matrix_of, predictor_columns

_NEIGHBOURS = 5
_BLOCK = 5_000  # neighbours are sought within random blocks, which keeps the cost linear
_PARENT = "the patient from whom each row came"


def with_synthetic_rows(
    formula: Formula, cohort: Cohort, rare: Array, count: int, random: np.random.Generator
) -> Cohort:
    """The cohort and `count` new rows, each on the way from one of the `rare` to a neighbour.

    A new row takes its categories, and its id, from the nearer of the two, so that inner folds
    keep it with that patient and a regression's errors do not count it as another.
    """
    columns = predictor_columns(formula, cohort)
    values = matrix_of(columns, cohort.take(rare))
    neighbours = _neighbours(_coordinates(columns, values), random)
    starts = np.resize(random.permutation(len(rare)), count)
    ends = neighbours[starts, random.integers(neighbours.shape[1], size=count)]
    along = random.random(count)
    nearer = np.where(along < 0.5, starts, ends)

    parents = np.append(np.arange(len(cohort)), rare[nearer])
    grown, new = cohort.take(parents), np.arange(len(cohort), len(parents))
    changed = {_PARENT: cohort.patients()[parents]}
    for column, own in zip(columns, values.T, strict=True):
        if not column.categorical:
            between = own[starts] + along * (own[ends] - own[starts])
            between = np.where(np.isnan(between), own[nearer], between)
            changed[column.name] = column.written(grown, new, between)
    return grown.with_columns(changed).with_study(id=_PARENT)


def _coordinates(columns: tuple[PredictorColumn, ...], values: Array) -> Array:
    """Numbers in standard deviations; a difference in category counts as one."""
    parts = [np.zeros(len(values))]
    for column, own in zip(columns, np.nan_to_num(values).T, strict=True):
        if column.categorical:
            parts += [(own == code) * 0.5**0.5 for code in np.unique(own)]
        else:
            parts.append((own - own.mean()) / (own.std() or 1))
    return np.column_stack(parts)


def _neighbours(points: Array, random: np.random.Generator) -> Array:
    count = min(_NEIGHBOURS, len(points) - 1)
    found = np.empty((len(points), max(count, 1)), np.intp)
    for block in np.array_split(random.permutation(len(points)), -(-len(points) // _BLOCK)):
        x = points[block]
        # Rounding, so that exact ties are broken alike whichever way BLAS sums.
        distance = ((x * x).sum(axis=1) - 2 * x @ x.T).astype(np.float32)
        np.fill_diagonal(distance, np.inf)
        found[block] = block[np.argpartition(distance, count, axis=1)[:, : found.shape[1]]]
    return found
