"""Evaluation on a partitioned cohort, from counts of each distinct prediction and outcome."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort
from covstats.engine import tally
from covstats.engine.blocks import Array
from covstats.engine.tally import Combinations, TooVaried, grid_of
from covstats.errors import DataError
from covstats.evaluation.predictions import OUTCOME_ARRAYS, Predictions
from covstats.evaluation.scored_cohort import ScoredCohort
from covstats.formula import Formula, Node, columns_in, evaluate, learn, read_outcome
from covstats.formula.model_data import outcome_of
from covstats.formula.partitioned import as_written
from covstats.partitions import Partitions, Whole, refuse
from covstats.result import Exclusion

_FEWEST_VALUES = 1_000
OVERLAP_UNKNOWN = (
    "Whether the model had been fitted to any of these rows was not checked; if it had, "
    "performance is optimistic."
)


@dataclass(frozen=True)
class Rounding:
    """Scores keep a tenth as many of their values, and so on, until their counts are few enough."""

    values: int = field(default_factory=lambda: tally.MOST_VALUES)
    most: int = tally.MOST_COMBINATIONS


def columns(formula: Formula, cohort: Cohort) -> Iterator[Partitions[Predictions]]:
    """For each column of scores in the formula, its predictions where no column is missing."""
    outcome, *scores = (learn(node, cohort) for node in (outcome_of(formula), *formula.variables))

    def predictions(chosen: int, part: Cohort) -> Predictions:
        own = np.array([evaluate(node, part).numbers() for node in scores])
        shared = np.where(np.isnan(own).any(axis=0), np.nan, own[chosen])
        found = read_outcome(outcome, part)
        return Predictions("binary" if found.time is None else "survival", found, shared, False)

    parts = cohort.parts(columns_in(outcome, *scores))
    return (parts.map(functools.partial(predictions, k)) for k in range(len(scores)))


def scored_cohort(
    name: str,
    cohort: Any,
    outcome: Node | None,
    everyone: Partitions[Predictions],
    beside: Callable[..., Predictions],
    threshold: float | None,
    fitted_to: Sequence[Cohort] = (),
    rounding: Rounding | None = None,
) -> ScoredCohort:
    """`beside` makes predictions of an outcome and scores, as `beside_outcome` does."""
    found: list[Any] = everyone.each(
        lambda p: (p.complete.sum(), p.outcome.missing.sum(), p.take(np.arange(0)))
    )
    used, unknown = (int(sum(own[k] for own in found)) for k in (0, 1))
    if not used:
        raise DataError(f"None of the {len(cohort):,} rows has both an outcome and a prediction.")
    empty = max(found, key=lambda own: own[0])[2]
    if empty.kind in ("number", "category"):  # their rows are too varied to be counted
        refuse("The evaluation of a number, or of ordered categories,")
    named = empty.outcome
    fields = [name for name in OUTCOME_ARRAYS if getattr(named, name) is not None]
    scored = ["score"] if empty.log_hazard is None else ["score", "log_hazard"]
    complete = everyone.map(lambda p: p.take(p.complete))
    table, kept = _counted(complete, scored, fields, threshold, rounding or Rounding())

    arrays: dict[str, Any] = dict(zip(scored + fields, table.columns, strict=True))
    named = replace(as_written(named, outcome, cohort), **{k: arrays.pop(k) for k in fields})
    p = beside(
        named, arrays.pop("score"), kind=empty.kind, counts=table.counts, tallied=True, **arrays
    )
    lost = (
        Exclusion("Missing outcome", unknown),
        Exclusion("No prediction", len(cohort) - used - unknown),
    )
    shares = [cohort.share_in(old) for old in fitted_to]
    notes = []
    if kept:
        notes.append(
            f"Metrics are approximate: predictions were rounded to {kept:,} different values."
        )
    if None in shares and 1 not in shares:
        notes.append(OVERLAP_UNKNOWN)
        fitted_to = ()
    return ScoredCohort(
        name,
        cohort,
        np.arange(len(p)),
        p,
        lost,
        tuple(fitted_to),
        notes=tuple(notes),
        rounded_to=kept,
    )


def _counted(
    parts: Partitions[Predictions],
    scored: list[str],
    fields: list[str],
    threshold: float | None,
    rounding: Rounding,
) -> tuple[Combinations, int]:
    """The counts, and how many values the scores were rounded to, if they had to be."""
    threshold, size = 0.5 if threshold is None else threshold, rounding.values

    def count(grids: dict[str, Array], p: Predictions) -> Combinations | None:
        scores = [_nearest(getattr(p, name), grid) for name, grid in grids.items()]
        # Rounding takes nobody across the threshold.
        below = np.minimum(scores[0], np.nextafter(threshold, -np.inf))
        scores[0] = np.where(p.score >= threshold, np.maximum(scores[0], threshold), below)
        return Combinations.of([*scores, *(getattr(p.outcome, name) for name in fields)])

    grids = {name: grid_of(parts.map(operator.attrgetter(name)), size) for name in scored}
    while True:
        kept = max(map(len, grids.values()))
        with contextlib.suppress(TooVaried):
            table = parts.total(functools.partial(count, grids))
            if len(table.counts) <= rounding.most:
                return table, kept if kept > size else 0
        if (size := size // 10) < _FEWEST_VALUES:
            raise TooVaried(
                f"The predictions and times make over {rounding.most:,} combinations, which is "
                "the limit here for a partitioned cohort. Round the times, as in "
                "ceiling(days / 7), or use fewer folds."
            )
        grids = {name: grid_of(Whole([grid]), size) for name, grid in grids.items()}


def _nearest(numbers: Array, grid: Array) -> Array:
    above = grid.searchsorted(numbers).clip(max=len(grid) - 1)
    low, high = grid[(above - 1).clip(0)], grid[above]
    return np.where(numbers - low < high - numbers, low, high)
