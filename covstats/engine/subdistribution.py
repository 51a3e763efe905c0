"""Fine and Gray's likelihood: Cox's, on risk sets that keep those whom another cause has taken."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.kaplan_meier import product_limit
from covstats.engine.partial_likelihood import PartialLikelihood, Residuals, Scorer
from covstats.engine.ranks import rank_times
from covstats.engine.risk_sets import Compensator, RiskSets


class SubdistributionSets(RiskSets):
    """After a competing event at s, a row counts at t by G(t) / G(s), its chance of no censoring.

    That weight is a factor of the row times a factor of the slot, so one more running sum serves.
    """

    ordinary = False

    def __init__(self, time: Array, event: Array, competing: Array, weights: Array | None) -> None:
        super().__init__(time, event, weights=weights)
        self.rank = rank_times(time, None)[0]
        self.censored = (event == 0) & (competing == 0)
        self.censoring = product_limit(time, self.censored, weights=weights)
        # As in cmprsk, those censored at time 0 were never there to be followed.
        followed = self.censoring.just_before(np.maximum(self.censoring.time, 1e-300))
        self.slot_rank = np.searchsorted(self.censoring.time, self.time)
        self.followed = followed[self.slot_rank]
        self.staying = np.flatnonzero(competing)
        self.inverse = np.zeros(len(time))  # the row's factor, 1 / G(s)
        self.inverse[self.staying] = 1 / followed[self.rank[self.staying]]

    def at_risk(self, values: Array, rows: slice | Array = slice(None)) -> Array:
        stayed = np.bincount(self.exit[rows], values * self.inverse[rows], self.size)
        before = np.append(0, np.cumsum(stayed[:-1]))
        return super().at_risk(values, rows) + self.followed * before

    def reader(self, per_slot: Array) -> Callable[[slice], Array]:
        followed, later = super().reader(per_slot), _from_each(self.followed * per_slot)[1:]
        return lambda rows: followed(rows) + self.inverse[rows] * later.take(self.exit[rows])


@dataclass(frozen=True, eq=False)
class SubdistributionLikelihood(PartialLikelihood):
    competing: Array = field(kw_only=True)

    def _risk_sets(self) -> SubdistributionSets:
        return SubdistributionSets(self.time, self.event, self.competing, self.weights)

    def residuals_of(self, beta: Array, emphasis: Array | float = 1) -> Residuals:
        plain = super().residuals_of(beta, emphasis)(self)
        fitted = Compensator(self.sets, plain.risk)
        score = self._scorer(fitted, emphasis)
        return lambda _: replace(plain, scorer=lambda x: score(x, fitted.means(x)))

    def _scorer(self, fitted: Compensator, emphasis: Array | float) -> Scorer:
        """The score residuals, and each row's effect on the others' weights through G."""
        sets, residuals = self.sets, super()._scorer(fitted, emphasis)
        assert isinstance(sets, SubdistributionSets)
        mass, size = 1 if self.weights is None else self.weights, len(sets.censoring.time)

        def taken_before(values: Array | float) -> Array:
            risks = (fitted.risk * values)[sets.staying] * sets.inverse[sets.staying]
            return np.cumsum(np.bincount(sets.rank[sets.staying] + 1, risks, size + 1))[:-1]

        def hazard_from(per_step: Array | float) -> Array:
            hazard = sets.followed * sets.by_time(fitted.hazard * emphasis * per_step)
            return _from_each(np.bincount(sets.slot_rank, hazard, size))[:-1]

        taken, hazard = taken_before(1), hazard_from(1)
        per_patient, censoring = sets.censoring.per_patient, sets.censoring.hazard

        def score(x: Array, means: Array) -> Array:
            gain = (taken_before(x) * hazard - taken * hazard_from(means)) * per_patient
            expected = np.cumsum(gain * censoring)
            through = sets.censored * gain[sets.rank] - expected[sets.rank]
            return residuals(x, means) + mass * through

        return score


def _from_each(values: Array) -> Array:
    """The sum from each position onward, and a last zero."""
    return np.append(np.cumsum(values[::-1])[::-1], 0)
