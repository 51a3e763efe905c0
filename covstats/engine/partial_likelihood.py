"""Cox's partial likelihood, and the baseline hazard and residuals that follow from it."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from covstats.engine.blocks import (
    Array,
    by_column,
    gram,
    linear_predictor,
    quadratic_form,
    sum_blocks,
    sum_rows,
)
from covstats.engine.matrix import BLOCK_ROWS, MAX_CELLS, Matrix
from covstats.engine.maximum import Maximum
from covstats.engine.newton import Likelihood, Sums
from covstats.engine.risk_sets import Compensator, RiskSets
from covstats.engine.sandwich import Sampling, SpreadSums
from covstats.engine.score_residuals import ScoreResiduals
from covstats.errors import DataError, FitError
from covstats.partitions import Partitions

Scorer = Callable[[Array, Array], Array]  # from a column and its means at each step, its scores
Residuals = Callable[[Any], ScoreResiduals]  # from a part of a likelihood


@dataclass(frozen=True, eq=False)
class Baseline:
    """Running sums at each event time, by stratum, for a linear predictor equal to `shift`."""

    stratum: Array
    time: Array
    hazard: Array
    variance: Array  # of the hazard, were the coefficients known
    shift: float


class RiskSums(NamedTuple):
    """What the first pass over the rows gives. Linear predictors are measured from `shift`."""

    shift: float
    events: float
    observed: float  # the sum of the events' linear predictors
    at_risk: Array  # for each slot, the sum of risk over its risk set
    moments: Array  # the same of risk times covariates; empty unless asked for


class CoxLikelihood(Likelihood):
    """What follows from two passes over the rows, wherever those lie."""

    @property
    @abstractmethod
    def sets(self) -> RiskSets: ...

    @abstractmethod
    def risk_sums(self, beta: Array, moments: bool) -> tuple[RiskSums, Callable[..., Any]]:
        """The first pass, and the second, to be made once the hazard is known."""

    @abstractmethod
    def residuals_of(self, beta: Array, emphasis: Array | float = 1) -> Residuals:
        """What gives each part's score residuals, with an `emphasis` for each step."""

    def sums(self, beta: Array, curvature: bool = True) -> Sums:
        return self._sums(beta, curvature, [np.ones(1)])[0]

    def _sums(self, beta: Array, curvature: bool, emphases: list[Array]) -> list[Sums]:
        """The sums once for each emphasis: a weight for each slot, or one for all."""
        sets = self.sets
        found, second_pass = self.risk_sums(beta, curvature)
        totals = sets.to_steps(found.at_risk)
        loglik = float(found.observed - sets.step_weight @ np.log(totals))

        def emphasised(emphasis: Array) -> Sums:
            hazard = sets.step_weight / totals * emphasis.take(sets.step_slot, mode="clip")
            gradient, squares = second_pass(sets.to_slots(hazard), emphasis, curvature)
            means = self._squared_means(found.moments, hazard / totals) if curvature else 0
            return Sums(loglik, gradient, squares - means, np.diag(squares))

        return [emphasised(emphasis) for emphasis in emphases]

    def _squared_means(self, moments: Array, scale: Array) -> Array:
        """The sum over steps of `scale` times the outer product of the step's moments."""
        sets, share = self.sets, self.sets.step_share
        own = sets.by_time(scale * (1 - share) ** 2)
        own += np.bincount(sets.step_second, scale * share**2, sets.size)
        between = sets.by_time(scale * share * (1 - share))

        def squares(slots: slice) -> tuple[Array]:
            return (gram(moments[slots], own[slots]),)

        def products(part: slice) -> tuple[Array]:
            tied = sets.tied_slots[part]
            return ((moments[tied].T * between[tied]) @ moments[tied + 1],)

        (crossed,) = sum_blocks(products, len(sets.tied_slots))
        return sum_blocks(squares, sets.size)[0] + crossed + crossed.T

    def baseline(self, beta: Array) -> Baseline:
        sets, at = self.sets, self.sets.event_slots
        found, _ = self.risk_sums(beta, False)
        totals = sets.to_steps(found.at_risk)
        hazard, variance = (
            sets.segments.cumsum(sets.by_time(sets.step_weight / totals**power))[at]
            for power in (1, 2)
        )
        return Baseline(sets.stratum[at], sets.time[at], hazard, variance, found.shift)

    def baseline_slopes(self, beta: Array) -> Array:
        """At each event time, how fast the baseline hazard falls as each coefficient rises."""
        sets = self.sets
        (*_, at_risk, moments), _ = self.risk_sums(beta, True)
        scale = sets.to_slots(sets.step_weight / sets.to_steps(at_risk) ** 2)
        moments *= scale[:, None]
        last_of_time = sets.event_slots + np.isin(sets.event_slots, sets.tied_slots)
        return sets.segments.cumsum(moments)[last_of_time]

    def schoenfeld(self, beta: Array, combinations: Array) -> Partitions[tuple[Array, ...]]:
        """Each event's slot, weight, and `combinations` of its columns less its risk set's mean."""
        sets = self.sets
        (*_, at_risk, moments), _ = self.risk_sums(beta, True)
        moments, totals, share = moments @ combinations, sets.to_steps(at_risk), sets.step_share
        means = sets.by_time((1 - share) / totals)[:, None] * moments
        means[:-1] += sets.by_time(share / totals)[:-1, None] * moments[1:]
        means /= sets.by_time(np.ones(len(totals))).clip(1)[:, None]

        def residuals(part: PartialLikelihood) -> tuple[Array, ...]:
            died = np.flatnonzero(part.sets.events)
            slots, own = part.sets.exit[died], part.matrix[died] @ combinations
            return slots, part.sets.events[died], own - means[slots]

        return self.parts.map(residuals)

    def trend_scores(
        self, maximum: Maximum, clock: Array, sampling: Sampling
    ) -> tuple[Array, Array]:
        """The score for each coefficient's drift with `clock`, a value a slot, and the variance."""
        clock = clock - clock[self.sets.event_slots].min()
        if not clock[self.sets.event_slots].any():
            raise FitError("All events fall at one time, so no effect can be seen to change.")
        plain, once, twice = self._sums(maximum.beta, True, [np.ones(1), clock, clock**2])
        free = np.flatnonzero(~maximum.aliased)
        scale = 1 / np.sqrt(np.diag(plain.information)[free])
        fitted = plain.information[np.ix_(free, free)] * scale * scale[:, None]
        shared = once.information[free] * scale[:, None]
        explained = np.linalg.solve(fitted, shared)
        variance = twice.information - shared.T @ explained
        if maximum.robust:
            drifting = self.residuals_of(maximum.beta, clock[self.sets.step_slot])
            steady = self.residuals_of(maximum.beta)

            def spread(part: PartialLikelihood) -> SpreadSums:
                drifts = drifting(part).dense(part.matrix)
                drifts -= steady(part).dense(part.matrix)[:, free] @ (explained * scale[:, None])
                return (part.sampling or sampling).spread_sums(drifts)

            variance = self.parts.total(spread).covariance
        return once.gradient, variance


@dataclass(frozen=True, eq=False)
class PartialLikelihood(CoxLikelihood):
    x: Matrix
    time: Array
    event: Array
    entry: Array | None = None
    strata: Array | None = None
    weights: Array | None = None
    offset: Array | None = None
    efron: bool = True
    repeats: bool = False  # whole-number weights stand for that many identical rows
    shared: RiskSets | None = field(default=None, kw_only=True)  # the rows' sets, if known already
    # Of a partition: the sampling of its rows, and its residuals under the hazard of all.
    sampling: Sampling | None = field(default=None, kw_only=True)
    held: Residuals | None = field(default=None, kw_only=True)

    @functools.cached_property
    def sets(self) -> RiskSets:
        return self.shared or self._risk_sets()

    def eventless(self) -> Array:
        return self.matrix.levels_without(self.sets.events)

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), shared=None)

    def with_matrix(self, x: Matrix) -> Self:
        return replace(self, x=x, shared=self.sets)

    def reweighted(self, weights: Array) -> Self:
        return replace(self, weights=weights, shared=None)

    def _risk_sets(self) -> RiskSets:
        rows = self.time, self.event, self.entry, self.strata, self.weights
        return RiskSets(*rows, efron=self.efron, repeats=self.repeats)

    def risks(self, beta: Array) -> tuple[Array, Array, float]:
        """The linear predictor less its maximum, each row's weighted risk, and that maximum."""
        eta = linear_predictor(self.x, beta, self.offset)
        shift, risk = float(eta.max()), np.empty(len(eta))

        def block(rows: slice) -> tuple[()]:
            eta[rows] -= shift
            np.exp(eta[rows], out=risk[rows])
            if self.weights is not None:
                risk[rows] *= self.weights[rows]
            return ()

        sum_blocks(block, len(eta), 32 * BLOCK_ROWS)
        return eta, risk, shift

    def risk_sums(self, beta: Array, moments: bool) -> tuple[RiskSums, Callable[..., Any]]:
        eta, risk, shift = self.risks(beta)
        x, sets = self.matrix, self.sets.suited_to(risk)
        if moments and sets.size * x.shape[1] > MAX_CELLS:
            raise DataError(
                f"{len(sets.event_slots):,} distinct event times and {x.shape[1]:,} columns or "
                "sites are too many. Round the times, as in ceiling(days)."
            )

        def moment(column: int) -> Array:
            rows, values = x.entries(column)
            return sets.at_risk(risk[rows] * values, rows)

        first = by_column(moment, (sets.size, x.shape[1]), len(x)) if moments else np.empty((0, 0))
        observed = float(sets.events @ eta)
        found = RiskSums(shift, sets.events.sum(), observed, sets.at_risk(risk), first)
        return found, functools.partial(self.row_sums, risk)

    def row_sums(self, risk: Array, hazard: Array, emphasis: Array, curvature: bool) -> Any:
        """The gradient, and X'WX with each row's expected events as its weight."""
        sets = self.sets.suited_to(risk)
        cumulative = sets.reader(hazard)

        def block(rows: slice) -> tuple[Any, ...]:
            x, expected = self.x[rows], risk[rows] * np.maximum(cumulative(rows), 0)
            own = emphasis[sets.exit[rows]] if len(emphasis) > 1 else emphasis
            gradient = (sets.events[rows] * own - expected) @ x
            return gradient, gram(x, expected) if curvature else np.empty((0, 0))

        return sum_rows(block, self.x)

    def residuals(self, beta: Array) -> Array:
        """Martingale residuals, times the weights."""
        return (self.held or self.residuals_of(beta))(self).martingale

    def row_information(self, beta: Array) -> Array:
        """The expected events."""
        return (self.sets.events - self.residuals(beta)).clip(0)

    def scores(self, beta: Array, emphasis: Array | float = 1) -> Array:
        """Score residuals, times the weights, with an `emphasis` for each step."""
        return self.residuals_of(beta, emphasis)(self).dense(self.matrix)

    def score_spread(self, beta: Array, bread: Array, sampling: Sampling) -> SpreadSums:
        return (self.held or self.residuals_of(beta))(self).spread(self.matrix, bread, sampling)

    def residuals_of(self, beta: Array, emphasis: Array | float = 1) -> Residuals:
        x, fitted = self.matrix, Compensator(self.sets, self.risks(beta)[1])
        sets, risk = fitted.sets, fitted.risk
        weights = np.broadcast_to(emphasis, len(fitted.hazard))

        def means(column: int) -> Array:
            rows, values = x.entries(column)
            moments = sets.to_steps(sets.at_risk(risk[rows] * values, rows))
            return sets.tabulated(fitted.hazard, weights * moments / fitted.totals)

        return lambda _: ScoreResiduals(sets, risk, sets.tabulated(fitted.hazard, weights), means)

    def baseline_influence(self, beta: Array) -> Callable[[float], Array]:
        """For a time, each row's influence on its own stratum's baseline hazard, with `beta` held.

        It is the derivative in the row's weight, times that weight.
        """
        influence, times = self.step_influence(beta), self.sets.time[self.sets.event_slots]
        return lambda time: influence(times <= time)

    def baseline_influence_of(self, beta: Array) -> Callable[[Any], Callable[[float], Array]]:
        """What gives that from a part of the model's data."""
        return lambda _: self.baseline_influence(beta)

    def step_influence(self, beta: Array) -> Callable[[Array], Array]:
        """The same for any weighted sum of the baseline hazard's rises, one at each event time."""
        sets, fitted = self.sets, Compensator(self.sets, self.risks(beta)[1])
        zeros, events = np.zeros(len(self.x)), sets.event_slots.searchsorted(sets.step_slot)

        def influence(weights: Array) -> Array:
            score = self._scorer(fitted, weights[events] / fitted.totals)
            return score(zeros, np.full(len(events), -1.0))

        return influence

    def _scorer(self, fitted: Compensator, emphasis: Array | float) -> Scorer:
        own = fitted.martingale(emphasis)
        return lambda x, means: x * own - fitted.martingale(emphasis * means)

    def firth_terms(self, beta: Array, inverse: Array, curvature: bool) -> tuple[Array, float]:
        """Half the trace of `inverse` times each risk set's third central moments."""
        fitted = Compensator(self.sets, self.risks(beta)[1])
        x, shape = self.matrix, (len(fitted.hazard), self.shape[1])
        means = by_column(lambda j: fitted.means(x.column(j)), shape, len(x))
        leverage = quadratic_form(self.x, inverse)
        per_row = leverage * fitted.expected(1)
        per_row += fitted.expected(2 * quadratic_form(means, inverse) - fitted.means(leverage))
        for column, pull in enumerate(inverse @ means.T):
            per_row -= 2 * x.column(column) * fitted.expected(pull)
        return per_row @ self.x / 2, 0
