"""Judging the folds of a partitioned cohort: from counts, and from a few rows one by one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covstats.cohort import Cohort, positions
from covstats.cohort.resampling import Resample
from covstats.core.model import Model
from covstats.engine import tally
from covstats.engine.blocks import Array
from covstats.evaluation.aims import Aim
from covstats.evaluation.by_partition import Rounding
from covstats.evaluation.cross_validation import CrossValidation, FoldPredictions
from covstats.evaluation.scored_cohort import ScoredCohort
from covstats.evaluation.validation import Attempt, tracked
from covstats.formula import Formula, columns_in
from covstats.formula.model_data import outcome_of
from covstats.procedures import scoring

MOST_HELD = 3_000_000  # combinations of a prediction and an outcome, over all the folds


@dataclass(frozen=True, eq=False)
class TalliedJudge:
    """What each refit is judged by, for one aim."""

    aim: Aim
    cohort: Cohort
    rounding: Rounding
    few: Cohort  # in memory: the rows that are watched, or that some fold recalls
    rows: Array  # their positions
    watched: Array
    recalled: dict[Resample, Array]

    @classmethod
    def of(
        cls,
        name: str,
        fit: Model,
        formula: Formula,
        cohort: Cohort,
        aim: Aim,
        folds: Sequence[Resample],
    ) -> tuple[ScoredCohort, TalliedJudge]:
        """With the fit to everyone, on its own rows. A fold may select any term of `formula`."""
        is_large = len(cohort) * (folds[-1].repeat + 1) > MOST_HELD
        rounding = Rounding(most=MOST_HELD // len(folds) if is_large else tally.MOST_COMBINATIONS)
        final = scoring.tallied(name, fit, cohort, aim, None, rounding).checked()
        watched, patients = _watched(fit, cohort, aim), np.arange(len(cohort))
        recalled = {fold: CrossValidation.recalled(patients, fold) for fold in folds}
        chosen = np.zeros(len(cohort), bool)
        chosen[np.concatenate([watched, *recalled.values()])] = True
        columns = dict.fromkeys([*fit.columns, *formula.columns, *columns_in(outcome_of(formula))])
        few, rows = positions.taken(cohort, chosen).keep(columns).collect(), np.flatnonzero(chosen)
        p = scoring.predictions(fit, few, aim)
        singled = ScoredCohort(name, cohort, rows[p.complete], p.take(p.complete))
        final = replace(final, singled=singled)
        rounding = Rounding(min(final.rounded_to or rounding.values, rounding.values))
        return final, cls(aim, cohort, rounding, few, rows, watched, recalled)

    def attempt(self, fit: Model, fold: Resample) -> Attempt:
        test = positions.taken(self.cohort, ~fold.counts())
        held_out = scoring.tallied("", fit, test, self.aim, None, self.rounding)
        rows = self.recalled[fold]
        recalled, watched = (
            scoring.predictions(fit, self.few.take(self.rows.searchsorted(own)), self.aim)
            for own in (rows, self.watched)
        )
        found = [
            FoldPredictions(held_out.rows, held_out.predictions),
            FoldPredictions(rows[recalled.complete], recalled.take(recalled.complete)),
        ]
        return Attempt(fit.selected, watched.expected, found)


def _watched(fit: Model, cohort: Cohort, aim: Aim) -> Array:
    parts = scoring.predictions_by_part(fit, cohort, aim.time)
    expected = np.concatenate(parts.each(lambda p: np.where(p.complete, p.expected, np.nan)))
    rows = np.flatnonzero(~np.isnan(expected))
    return rows[tracked(expected[rows])]
