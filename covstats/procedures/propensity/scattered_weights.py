"""What the estimation of a score adds to errors, where its patients lie in partitions."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from covstats.cohort.regrouping import keys_of, listed
from covstats.cohort.scheme import ScatteredSample
from covstats.core.partitioned_frame import MOST_LISTED, MOST_LISTED_CELLS
from covstats.core.predictor import LinearPredictor
from covstats.engine.blocks import Array, gram, group_totals
from covstats.engine.matrix import DesignMatrix
from covstats.engine.sandwich import added_by_row
from covstats.engine.whole_sample import SamplePart
from covstats.errors import OptionError
from covstats.formula import Node, columns_in
from covstats.partitions import refuse
from covstats.procedures.propensity.estimands import WeightRule
from covstats.procedures.propensity.score_estimation import Scores
from covstats.procedures.propensity.scored_rows import (
    LOGIT,
    TREATED,
    Scored,
    hidden_predictors,
    predictors_in,
)


@dataclass(frozen=True, eq=False)
class ScatteredWeights(ScatteredSample):
    """A unit's *shift* is how far it moves the score's coefficients."""

    linear: LinearPredictor
    inverse_information: Array
    rule: WeightRule
    squares: Array  # of the shifts of all units
    units: tuple[Node, ...] = ()
    names: Any = None  # of any clusters,
    shifts: Array | None = None  # and the shift of each

    is_survey = False

    @classmethod
    def of(cls, scores: Scores, rule: WeightRule) -> ScatteredWeights:
        assert scores.model is not None
        inverse = scores.model.maximum.inverse_information
        found = cls(scores.model.linear, inverse, rule, 0 * inverse)

        def squares(part: Any) -> Array:
            x, residuals, _ = found._fitted(part)
            return gram(x, residuals**2)

        return replace(
            found, squares=inverse @ scores.cohort.parts(found.columns).total(squares) @ inverse
        )

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return (LOGIT, TREATED, *hidden_predictors(self.linear.design), *columns_in(*self.units))

    def clustered(self, cohort: Any, node: Node) -> ScatteredWeights:
        """For the `cohort` of all who have a score."""
        keys, most = (
            functools.partial(keys_of, [node]),
            min(MOST_LISTED, MOST_LISTED_CELLS // len(self.squares)),
        )
        if (names := listed(cohort.parts(columns_in(node)).map(keys), most)) is None:
            refuse(f"With estimated weights, an analysis of over {most:,} clusters")

        def scores(part: Any) -> Array:
            x, residuals, _ = self._fitted(part)
            return group_totals(x, names.get_indexer(keys(part)), residuals).dense()

        parts = cohort.parts([*self.columns, *columns_in(node)])
        shifts = parts.total(scores, added_by_row) @ self.inverse_information
        return replace(self, squares=shifts.T @ shifts, units=(node,), names=names, shifts=shifts)

    def of_part(self, part: Any, rows: Array | slice, units: Array) -> SamplePart:
        def corrections(u: DesignMatrix) -> tuple[Array, Array]:
            x, residuals, slopes = (own[rows] for own in self._fitted(part))
            second = _crossed(x.scaled(slopes), u)
            if self.shifts is None:
                first = self.inverse_information @ _crossed(x.scaled(residuals), u)
            else:
                totals = group_totals(u, self.names.get_indexer(keys_of(self.units, part)[rows]))
                first = self.shifts[: len(totals)].T @ totals
            return first + self.squares @ second / 2, second

        return SamplePart(
            np.arange(len(units)), units, np.ones(units.max() + 1), corrections=corrections
        )

    def collected(self, frame: Any) -> NoReturn:
        raise OptionError(
            "The weights' errors rest on every patient who has a score, so the weighted cohort "
            "cannot be collected. Collect the cohort that it came from, and fit the score there."
        )

    def _fitted(self, part: Any) -> tuple[Any, Any, Any]:
        """The score's columns and residuals, and the slope of each log weight in the log odds."""
        own, x = Scored.in_partition(part), predictors_in(self.linear.design, part)
        _, slopes, free = self.rule.of(own)
        return x.centred(self.linear.centres), own.treated - own.probability, slopes * free


def _crossed(x: DesignMatrix, u: DesignMatrix) -> Array:
    """X'U. Only the narrower is made dense."""
    return x.dense().T @ u if x.shape[1] < u.shape[1] else (u.dense().T @ x).T
