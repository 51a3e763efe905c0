"""A Gaussian intercept for each site, by penalised likelihood (Ripatti and Palmgren, 2000).

Cox's information is [X Z]'W[X Z] - M'M, where M holds the risk sets' means. That is a linear mixed
model's, with a further fixed effect for each row of M, so no matrix of sites by sites is needed.
"""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from covstats.engine.blocks import Array
from covstats.engine.many_fits import cox_logliks
from covstats.engine.matrix import DesignMatrix, check_cells
from covstats.engine.maximum import Maximum, RandomEffects
from covstats.engine.mixed.criterion import (
    MixedLikelihood,
    climb,
    differenced,
    inverse_root,
    jacobian,
)
from covstats.engine.mixed.restricted import NormalEquations
from covstats.engine.mixed.structure import Structure
from covstats.engine.newton import NoConvergence, Sums
from covstats.engine.partial_likelihood import PartialLikelihood
from covstats.engine.risk_sets import Compensator
from covstats.engine.satterthwaite import MANY, Satterthwaite

_EXACT_CELLS, _EXACT_SITES = 500_000, 300  # of slots by sites: up to these, M is exact
_MOST_DEVIATION = 10.0  # reached only where sites foretell the order of events
_PERIODS = 50  # beyond them, the means are held still within so many periods of each stratum


class PenalisedCox(MixedLikelihood):
    """Its parameter is the deviation, whose likelihood is the restricted one of the stand-in."""

    method = (
        "penalised partial likelihood, with the frailty's variance by restricted maximum likelihood"
    )

    def __init__(self, structure: Structure, likelihood: PartialLikelihood, plain: Maximum) -> None:
        self.structure, self.likelihood, self.sites = structure, likelihood, structure.codes[0]
        self.beta, self.effects = plain.beta, np.zeros(structure.sizes[0])
        self.x, self.width = likelihood.matrix, len(plain.beta)
        self.equations = self._linearised()

    def sums(self, at: Array, curvature: bool = True) -> Sums:
        return differenced(lambda sd: -sum(self.equations.deviance_parts(sd)) / 2, at, curvature)

    def search(self) -> tuple[Array, Sums]:
        """The stand-in holds only near the effects' mode, so the deviation waits for those."""
        sd, moved, gap, share = 0.3, 0.0, np.inf, 1.0
        for _ in range(200):
            if moved < 0.5:
                # Away from zero, one step near the peak will do, since the next turn takes another.
                best, sums = climb(self.sums, np.array([max(sd, 0.05)]), 1, rough=sd > 0.1)
                before, gap = gap, min(abs(best[0]), _MOST_DEVIATION) - sd
                if gap / before < -0.5:  # it is swinging to and fro
                    share /= 2
                sd += gap if sd + gap == 0 else np.clip(share * gap, -0.5 - sd / 3, 0.5 + sd / 3)
            moved = self._step(sd)
            if max(moved, abs(gap)) < 1e-7:
                return np.array([sd]), sums
            self.equations = self._linearised()
        raise NoConvergence

    def _step(self, sd: float) -> float:
        """One of Newton's, in coefficients and effects. Gives its length."""
        found = self.equations.solve(np.array([sd]))
        before = self._loglik(self.beta, self.effects, sd)
        step, moves = found.beta[: self.width], found.u * sd - self.effects
        for length in 0.5 ** np.arange(30):
            moved = self.beta + length * step, self.effects + length * moves
            if self._loglik(*moved, sd) >= before - 1e-10 * abs(before):
                break
        self.beta, self.effects = moved
        errors = np.sqrt(found.covariance.diagonal()[: self.width])
        return max(np.abs(step / errors).max(initial=0) / 100, np.abs(moves).max())

    def maximum(self) -> Maximum:
        sd, sums = self.search()
        found, width = self.equations.solve(sd), self.width
        root, shrunk = inverse_root(found.squares[:-1, :-1]), found.shrunk[:, :-1] * sd
        own = found.precision.effects(found.u)[1] ** 2
        errors = np.sqrt(own + np.square(shrunk @ root).sum(axis=1))
        # The baseline hazard falls as the effects' mean rises, weighted by expected events.
        shares = self.equations.grams[0, 0] / self.equations.grams.sum()
        moves, spread = shares @ shrunk @ root, inverse_root(sums.information)
        uncertainty = np.zeros((2, width + 2))
        uncertainty[0, width] = (2 * sd[0] * spread[0, 0]) ** 2
        uncertainty[1] = *root[:width] @ moves, 0, moves @ moves + shares**2 @ own
        # Each effect's mean lies below its mode, and the mean of its exponential above.
        events = self.equations.grams[0, 0]
        level = -(np.mean(events * own**2) + shares @ (own * (1 - events * own))) / 2
        slopes = jacobian(lambda near: self.equations.solve(near).covariance[:width, :width], sd)
        return Maximum(
            self.beta,
            root[:width] @ root[:width].T,
            self._loglik(self.beta, self.effects, sd[0]),
            np.zeros(width, bool),
            np.zeros((width, width)),
            random=RandomEffects(sd[0] ** 2, self.effects, errors, sd**2, uncertainty, level),
            satterthwaite=Satterthwaite.of(slopes, spread, many=MANY),
        )

    def _holding(self, effects: Array) -> PartialLikelihood:
        own = self.likelihood
        offset = effects[self.sites] + (0 if own.offset is None else own.offset)
        return replace(own, offset=offset, shared=own.sets)

    def _loglik(self, beta: Array, effects: Array, sd: float) -> float:
        penalty = effects @ effects / (2 * sd**2) if effects.any() else 0
        return cox_logliks(beta[None], [self._holding(effects)]).item() - penalty

    def _linearised(self) -> NormalEquations:
        """About the present estimates. Its coefficients are steps, and its effects are whole."""
        held, width = self._holding(self.effects), self.width
        fitted = Compensator(held.sets, held.risks(self.beta)[1])
        sets, risk, expected = fitted.sets, fitted.risk, fitted.expected(1).clip(0)
        own = NormalEquations.of(self.structure, self.x, expected, np.zeros(len(risk)))
        gram, products, events = own.squares[:-1, :-1], own.products[:, :-1], own.grams[0, 0]
        if len(events) <= _EXACT_SITES and sets.size * len(events) <= _EXACT_CELLS:
            beta = np.append(self.beta, np.zeros(len(events)))
            information = held.with_matrix(self._with_sites).sums(beta).information
            means = _root(np.block([[gram, products.T], [products, np.diag(events)]]) - information)
        else:
            means = self._period_means(risk, sets.to_slots(fitted.hazard))
        of_x, of_sites, residuals = means[:, :width], means[:, width:], sets.events - expected
        # The outcome is whatever gives the gradient at the present effects.
        level = of_sites @ self.effects
        pull = np.append(residuals @ self.x + self.effects @ products - level @ of_x, 0 * level)
        of_effects = self.structure.totals(residuals) + events * self.effects - level @ of_sites
        fixed = np.block([[gram, of_x.T], [of_x, np.eye(len(means))]])
        squares = np.block([[fixed, pull[:, None]], [pull, np.zeros(1)]])
        return replace(
            own, products=np.column_stack([products, of_sites.T, of_effects]), squares=squares
        )

    def _period_means(self, risk: Array, hazard: Array) -> Array:
        """M: each column's expected total in each period, over the root of the period's events."""
        sets, (periods, segments) = self.likelihood.sets, self._periods
        count, sites = int(periods[-1]) + 1, len(self.effects)
        check_cells(count, sites)
        whole = np.bincount(periods, hazard)
        # A row that leaves misses the rest of its period's hazard, and all of later periods'.
        missed = whole.cumsum()[periods] - hazard.cumsum()
        ends = [(sets.exit, risk)] + ([] if sets.entry is None else [(sets.entry, -risk)])
        parts = [(periods[slots], own, own * missed[slots]) for slots, own in ends]

        def expected(values: Array | float, codes: Array | None = None) -> Array:
            found = np.zeros((2, count, 1 if codes is None else sites))
            for period, *weights in parts:
                cells = period if codes is None else period * sites + codes
                for total, own in zip(found, weights, strict=True):
                    total += np.bincount(cells, own * values, total.size).reshape(total.shape)
            later = np.vstack([found[0][::-1].cumsum(axis=0)[::-1], 0 * found[0, :1]])
            return (later[:-1] - later[segments]) * whole[:, None] - found[1]

        columns = (expected(self.x.column(j)) for j in range(self.width))
        totals = np.hstack([*columns, expected(1.0, self.sites)])
        events = np.bincount(periods[sets.step_slot], sets.step_weight, count)
        means = totals[events > 0] / np.sqrt(events[events > 0, None])
        return _root(means.T @ means) if len(means) > means.shape[1] else means

    @functools.cached_property
    def _with_sites(self) -> DesignMatrix:
        return self.x.with_factor(self.sites, len(self.effects))

    @functools.cached_property
    def _periods(self) -> tuple[Array, Array]:
        """Each slot's period, and for each period the first of the next stratum."""
        sets = self.likelihood.sets
        events = sets.by_time(sets.step_weight)
        share = sets.segments.cumsum(events) / np.bincount(sets.stratum, events)[sets.stratum]
        keys = sets.stratum * (_PERIODS + 2) + np.ceil(np.nan_to_num(share) * _PERIODS)
        _, firsts, periods = np.unique(keys, return_index=True, return_inverse=True)
        strata = sets.stratum[firsts]
        return periods, np.searchsorted(strata, strata, "right")


def _root(squares: Array) -> Array:
    """M, with as few rows as will do, from M'M."""
    scale = np.sqrt(np.abs(squares.diagonal())).clip(1e-150)
    root, order, rank, _ = lapack.dpstrf(squares / scale / scale[:, None], 1e-13)
    return np.triu(root[:rank])[:, np.argsort(order)] * scale
