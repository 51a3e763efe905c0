"""The path of penalised fits and its cross-validation, with glmnet's scaling and stopping rules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.engine.blocks import Array, sum_blocks
from covstats.engine.elastic_net import Penalisable, Penalised
from covstats.engine.glm_likelihood import BINOMIAL, GLM
from covstats.engine.matrix import Matrix
from covstats.engine.partial_likelihood import CoxLikelihood, PartialLikelihood

_STEPS = 100
_MAX_TOGETHER = 400  # columns; beyond it, an information matrix for each penalty is too much
_SUREST = np.log(1e-5)  # as in glmnet, no held-out patient counts as a greater surprise than this


@dataclass(frozen=True, eq=False)
class Path:
    penalties: Array  # falling
    betas: Array  # a row for each penalty
    informations: Array | None = None  # rough ones, from which the folds start


@dataclass(frozen=True, eq=False)
class ElasticNet:
    """The mean log-likelihood, less a penalty on the coefficients of standardised columns.

    The columns must be roughly centred. A GLM's first is its intercept, and no other is constant.
    """

    likelihood: Penalisable
    factors: Array  # each column's multiple of the penalty
    alpha: float
    start: Array  # the fit of the unpenalised columns alone
    tolerance: float = 1e-13
    shares: Array | None = None  # each episode's of its patient, who counts once in any mean

    @functools.cached_property
    def scales(self) -> Array:
        """The columns' standard deviations."""
        mean, square = (total / self._mass for total in self._patients.parts.total(_moments))
        variance = square - mean**2
        return np.sqrt(np.where(variance > 1e-12 * square, variance, 1))

    @functools.cached_property
    def problem(self) -> Penalised:
        total, spread = self._mass, self._spread
        strength = total * self.factors * self.scales
        ridge = strength * self.scales * (1 - self.alpha) / spread
        return Penalised(
            self.likelihood, strength * self.alpha, ridge, self.tolerance * total * spread**2
        )

    @functools.cached_property
    def largest(self) -> float:
        """The least penalty that leaves every penalised coefficient at zero."""
        held = self.factors > 0
        pull = np.abs(self.likelihood.sums(self.start, False).gradient[held])
        strength = self._mass * (self.factors * self.scales)[held] * max(self.alpha, 1e-3)
        return max(float((pull / strength).max()) * (1 + 1e-9), 1e-12 * self._spread)

    def at(self, penalty: float) -> Array:
        """The coefficients at one penalty."""
        beta, stage = self.start, self.largest
        while not self._tall and (stage := stage * 0.7) > max(penalty, 1e-4 * self.largest):
            beta, _ = self.problem.solve(stage, beta)  # so that few columns enter at a time
        return self.problem.solve(penalty, beta)[0]

    def path(self) -> Path:
        """Up to 100 penalties, evenly spaced in the log, until the fit stops improving."""
        rows, columns = self.likelihood.shape
        penalties = self.largest * np.geomspace(1, 1e-2 if rows < columns else 1e-4, _STEPS)
        null = self.likelihood.sums(self.likelihood.null_start(), False).loglik
        room, found = _saturated(self.likelihood) - null, []
        steps = self._sketch(penalties) if self._tall else self._walk(penalties)
        for beta, loglik, gain, information in steps:
            found.append((beta, information))
            if len(found) >= 5 and self._finished(gain / room, (loglik - null) / room):
                break
        betas, informations = map(np.array, zip(*found, strict=True))
        rough = Path(penalties[: len(found)], betas, informations if self._tall else None)
        return replace(rough, betas=self._refined(rough)) if self._tall else rough

    def held_out_deviance(self, path: Path, training: Callable[[Any], Array]) -> Array:
        """At each penalty, the deviance of the other rows under a fit to the training ones.

        `training` gives their mask in any part of the likelihood.
        """
        model, rows = self.likelihood, self.likelihood.shape[0]
        trained = model.changed(lambda part: part.reweighted(weights_of(part) * training(part)))
        # A small part of how far a fold moves the fit: closer would not change the error.
        tolerance = 2e-6 * min(len(self.start), 100) / rows
        fold = replace(self, likelihood=trained, tolerance=tolerance)
        betas = fold._refined(path, model.parts.total(lambda part: training(part).sum()) / rows)
        if isinstance(model, PartialLikelihood) and isinstance(trained, PartialLikelihood):
            # Few rows make poor risk sets, so take what they add to the training rows' deviance.
            added = model.logliks(betas) - trained.logliks(betas)
            return 2 * (_saturated(model) - _saturated(trained) - added)
        held = model.parts.map(lambda part: part.take(np.flatnonzero(~training(part))))
        return held.total(functools.partial(_deviances, betas))

    def _refined(self, near: Path, share: float = 1) -> Array:
        """The exact path, from a rough one or from that of similar rows."""
        if near.informations is None:
            return np.array([beta for beta, *_ in self._walk(near.penalties)])
        betas = near.betas.copy()
        for k in self.problem.correct(near.penalties, betas, share * near.informations):
            betas[k], _ = self.problem.solve(near.penalties[k], betas[k - 1] if k else self.start)
        return betas

    def _walk(self, penalties: Array) -> Iterator[tuple[Array, float, float, None]]:
        """Each exact fit in turn, with its log-likelihood and the gain in it."""
        before, beta, last = self.start, self.start, -np.inf
        for penalty in penalties:
            onward = 2 * beta - before  # the penalties are evenly spaced, and the path bends slowly
            onward[onward * beta <= 0] = 0
            before, (beta, loglik) = beta, self.problem.solve(penalty, onward)
            yield beta, loglik, loglik - last, None
            last = loglik

    def _sketch(self, penalties: Array) -> Iterator[tuple[Array, float, float, Array]]:
        """The same, roughly, from a quadratic that is renewed only once the fit has drifted."""
        model, anchor, beta = self.likelihood, self.start, self.start
        loglik, gradient, information, magnitude = model.sums(anchor)
        # A rare level can move its own few patients far while the average barely moves.
        extent = model.parts.total(lambda part: np.abs(part.matrix.extremes()).max(0), np.maximum)
        reach = np.where(extent > 8 * self.scales, extent, 0) / self._spread
        weight = model.sets.events.sum() if isinstance(model, CoxLikelihood) else magnitude[0]

        def drift(step: Array) -> float:
            typical = np.sqrt(abs(step @ information @ step) / weight) / self._spread
            return max(typical / 0.25, np.abs(step * reach).max())

        def value(at: Array) -> float:
            return loglik + (gradient - information @ (at - anchor) / 2) @ (at - anchor)

        last = -np.inf
        for penalty in penalties:
            for _ in range(10):
                slope = gradient - information @ (beta - anchor)
                goal = self.problem.quadratic_maximum(penalty, information, slope, beta)
                if drift(goal - anchor) <= 1:
                    break
                anchor = beta = beta + (goal - beta) / max(drift(goal - beta), 1)
                (loglik, gradient, information, _), last = model.sums(anchor), -np.inf
            beta, reached = goal, value(goal)
            yield beta, reached, reached - last, information
            last = reached

    def _finished(self, gain: float, explained: float) -> bool:
        """glmnet's rules, in shares of the null deviance."""
        model = self.likelihood
        if isinstance(model, CoxLikelihood):
            return explained > 0.99 or gain < 2e-4 * explained
        return explained > 0.999 or gain < 1e-5 * (1 if model.family is BINOMIAL else explained)

    @property
    def _tall(self) -> bool:
        rows, columns = self.likelihood.shape
        return columns <= min(rows / 2, _MAX_TOGETHER)

    @functools.cached_property
    def _patients(self) -> Penalisable:
        if self.shares is None:
            return self.likelihood
        return self.likelihood.changed(lambda part: part.reweighted(weights_of(part) * self.shares))

    @functools.cached_property
    def _mass(self) -> float:
        return self._patients.parts.total(lambda part: weights_of(part).sum())

    @functools.cached_property
    def _spread(self) -> float:
        """The standard deviation of a continuous outcome, which glmnet also standardises."""
        model = self.likelihood
        if isinstance(model, CoxLikelihood) or model.family is BINOMIAL:
            return 1.0
        parts = model.parts.map(
            lambda p: (weights_of(p), p.y if p.offset is None else p.y - p.offset)
        )
        mean = parts.total(lambda part: part[0] @ part[1]) / self._mass
        squares = parts.total(lambda part: part[0] @ (part[1] - mean) ** 2)
        return float(np.sqrt(squares / self._mass)) or 1.0


def weights_of(model: GLM | PartialLikelihood) -> Array:
    return np.ones(len(model.x)) if model.weights is None else model.weights


def _moments(model: GLM | PartialLikelihood) -> tuple[Array, ...]:
    x, weights = model.matrix, weights_of(model)

    def block(rows: slice) -> tuple[Array, Array]:
        return weights[rows] @ x[rows], weights[rows] @ x[rows].squared()

    return sum_blocks(block, len(x))


def _deviances(betas: Array, held: GLM) -> Array:
    def block(rows: slice) -> tuple[Array]:
        eta = held.matrix[rows].linear_predictors(betas)
        eta += 0 if held.offset is None else held.offset[rows]
        loglik = held.family.moments(eta, held.y[rows])[0]
        if held.family == BINOMIAL:
            loglik = loglik.clip(_SUREST, np.log1p(-1e-5))
        return (loglik.sum(axis=1) if held.weights is None else loglik @ held.weights[rows],)

    return -2 * sum_blocks(block, len(held.y))[0]


def redundant(x: Matrix, order: Array, copies: bool) -> Array:
    """The constant columns and, with `copies`, those that restate an earlier one in `order`."""
    probes = np.random.default_rng(0).standard_normal((3, len(x)))
    prints = (probes - probes.mean(axis=1, keepdims=True)) @ x
    lengths = np.linalg.norm(prints, axis=0)
    found = lengths == 0  # exactly so, as the columns are centred on values of their own
    if copies:
        # A shift or a change of units leaves the direction of these three products as it was.
        directions = np.abs(prints / np.where(found, 1, lengths)).round(9)
        _, first = np.unique(directions[:, order], axis=1, return_index=True)
        found[np.delete(order, first)] = True
    return found


def _saturated(model: Penalisable) -> float:
    """The log-likelihood of a perfect fit: zero, unless events are tied."""
    if not isinstance(model, CoxLikelihood):
        return 0.0
    sets = model.sets
    tied = sets.by_time(sets.step_weight)[sets.step_slot]
    return -float(sets.step_weight @ np.log(tied * (1 - sets.step_share)))
