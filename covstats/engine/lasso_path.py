"""The path of penalised fits and its cross-validation, with glmnet's scaling and stopping rules."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from covstats.engine.blocks import Array, sum_blocks
from covstats.engine.elastic_net import Penalised, Unconverged
from covstats.engine.glm_likelihood import BINOMIAL, GLM
from covstats.engine.many_fits import Penalisable, cox_logliks, glm_logliks
from covstats.engine.matrix import Matrix
from covstats.engine.partial_likelihood import CoxLikelihood, PartialLikelihood
from covstats.engine.quadratic import MAX_ACTIVE, Curvature, Points
from covstats.parallel import on_threads, progress

_SHORTEST, _STEPS = 5, 100
# A fold is fitted at every 16th penalty, then at every 4th, and so on. With many rows, each round
# costs passes over them, so there are fewer.
_STRIDES, _TALL_STRIDES = (16, 4, 2, 1), (8, 1)
_DRIFT = 0.25  # the typical change in a linear predictor over which a quadratic serves
_SUREST = np.log(1e-5)  # as in glmnet, no held-out patient counts as a greater surprise than this


@dataclass(frozen=True, eq=False)
class Path:
    penalties: Array  # falling
    betas: Array  # a row for each penalty
    gradients: Array
    curvatures: list[Curvature]  # rough ones, from which the folds start

    def first(self, count: int) -> Path:
        own = slice(count)
        return Path(self.penalties[own], self.betas[own], self.gradients[own], self.curvatures[own])


class _Anchor(NamedTuple):
    """A point about which the log-likelihood is taken for a quadratic."""

    loglik: float
    at: Points
    curvature: Curvature
    weight: float  # the information on a shift of every linear predictor, or the events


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
    whole: ElasticNet | None = None  # of which this is a fold

    @functools.cached_property
    def scales(self) -> Array:
        """The columns' standard deviations."""
        mean, square = (total / self._mass for total in self._moments)
        variance = square - mean**2
        return np.sqrt(np.where(variance > 1e-12 * square, variance, 1))

    @functools.cached_property
    def problem(self) -> Penalised:
        total, spread = self._mass, self._spread
        strength = total * self.factors * self.scales
        ridge = strength * self.scales * (1 - self.alpha) / spread
        tolerance = self.tolerance * total * spread**2
        penalty = strength * self.alpha, ridge, self.scales
        return Penalised(self.likelihood, *penalty, tolerance, self._by_rows, self.tolerance > 5e-9)

    @functools.cached_property
    def largest(self) -> float:
        """The least penalty that leaves every penalised coefficient at zero."""
        held = self.factors > 0
        pull = np.abs(self.likelihood.sums(self.start, False).gradient[held])
        strength = self._mass * (self.factors * self.scales)[held] * max(self.alpha, 1e-3)
        return max(float((pull / strength).max()) * (1 + 1e-9), 1e-12 * self._spread)

    def at(self, penalty: float) -> Array:
        """The coefficients at one penalty."""
        beta, stage = self.start[None], self.largest
        while not self._tall and (stage := stage * 0.7) > max(penalty, 1e-4 * self.largest):
            # By stages, so that few columns enter at once.
            beta, _ = self._rough.solve(np.array([stage]), beta, [None])
        close = replace(self.problem, tolerance=self.problem.tolerance / 100)
        return close.solve(np.array([penalty]), beta, [None])[0][0]

    def path(self) -> Path:
        """Up to 100 penalties, evenly spaced in the log, until the fit stops improving."""
        model, (rows, columns) = self.likelihood, self.likelihood.shape
        predictors = columns - (not isinstance(model, CoxLikelihood))
        penalties = self.largest * np.geomspace(1, 1e-2 if rows < predictors else 1e-4, _STEPS)
        null = model.sums(model.null_start(), False).loglik
        room = _saturated(model) - null

        def finished(gain: Any, loglik: Any) -> Any:
            return self._finished(gain / room, (loglik - null) / room)

        shortest = _SHORTEST
        while True:
            rough, curvatures, last = self._sketch(penalties, finished, shortest)
            betas, gradients = self._exact(penalties[: len(rough)], rough, curvatures)
            # The trapezium rule, from the last fit back, spares a pass over the rows for each.
            slopes = (gradients[1:] + gradients[:-1]) / 2
            gains = np.einsum("kj,kj->k", slopes, np.diff(betas, axis=0))
            last += gradients[-1] @ (betas[-1] - rough[-1])
            ends = 2 + np.flatnonzero(finished(gains, last - gains.sum() + gains.cumsum()))
            if len(ends := ends[ends >= _SHORTEST]) or len(rough) == _STEPS:
                path = Path(penalties[: len(rough)], betas, gradients, curvatures)
                return path.first(min(ends.tolist(), default=_STEPS))
            shortest = len(rough) * 3 // 2  # the rough fits stopped too soon

    def held_out_deviance(self, path: Path, training: Callable[[Any], Array]) -> Array:
        """At each penalty, the deviance of the other rows under a fit to the training ones.

        `training` gives their mask in any part of the likelihood.
        """
        model, rows = self.likelihood, self.likelihood.shape[0]
        trained = model.changed(lambda part: part.reweighted(weights_of(part) * training(part)))
        # A small part of how far a fold moves the fit: closer would not change the error. With
        # few rows each matters more, and the more so if the curvature is not the fold's own.
        few = min(rows / (1_500 if self._tall else 400), 1)
        tolerance = 2e-6 * min(len(self.start), 100) * few**2 / rows
        try:
            betas = replace(self, likelihood=trained, tolerance=tolerance, whole=self)._beside(path)
        except Unconverged as error:
            # As in glmnet, the last fit stands for the rest, though here only if it is overfitted.
            if (count := int(sum(path.penalties > error.penalty))) < 2:
                raise
            deviances = self.held_out_deviance(path.first(count), training)
            if deviances[-1] == deviances.min():
                raise
            return np.pad(deviances, (0, len(path.penalties) - count), "edge")
        if isinstance(model, PartialLikelihood) and isinstance(trained, PartialLikelihood):
            # Few rows make poor risk sets, so take what they add to the training rows' deviance.
            added = np.subtract(*cox_logliks(betas, [model, trained]).T)
            return 2 * (_saturated(model) - _saturated(trained) - added)
        held = model.parts.map(lambda part: part.take(np.flatnonzero(~training(part))))
        return -2 * held.total(functools.partial(glm_logliks, betas, least=_SUREST))

    def _exact(
        self, penalties: Array, rough: Array, curvatures: list[Curvature]
    ) -> tuple[Array, ...]:
        """The fits and their gradients. Few rows leave cores for runs of penalties to share."""

        def solve(own: slice) -> tuple[Array, Array]:
            betas, points = self.problem.solve(penalties[own], rough[own], [*curvatures[own]])
            return betas, points.gradients

        run = _STEPS if self._tall else _STEPS // 6 + 1
        runs = [slice(first, first + run) for first in range(0, len(rough), run)]
        solved = progress(on_threads(solve, runs), "Penalties", len(runs))
        return tuple(map(np.concatenate, zip(*solved, strict=True)))

    def _beside(self, near: Path) -> Array:
        """A fold's fits: a few from those of the whole, and the rest from their own neighbours."""
        whole, problem, places = self.whole or self, self.problem, np.arange(len(near.penalties))
        curvatures: Array = np.array(near.curvatures, object)
        if not self._by_rows:
            units = np.sqrt(self._moments[1] / np.maximum(whole._moments[1], 1e-300))
            own = {c: replace(c, units=c.units * units[c.columns]) for c in {*near.curvatures}}
            curvatures[:] = [own[curvature] for curvature in near.curvatures]
        # With many rows, a fold's path runs parallel to the whole's, and bends where that does.
        guides = (near.betas, self._mass / whole._mass * near.gradients) if self._tall else ()
        betas, known = near.betas.copy(), None
        strides = _TALL_STRIDES if self._tall else _STRIDES
        rounds = np.argmax([places % stride == 0 for stride in strides], axis=0)
        rounds[-1] = 0
        for now in np.unique(rounds):
            todo, solved = places[rounds == now], places[rounds < now]
            penalties, starts, serving = near.penalties[todo], betas[todo], [*curvatures[todo]]
            if known:
                after = solved.searchsorted(todo)
                between = functools.partial(_between, solved[after - 1], solved[after], todo)
                guess = Points(*map(between, known))
                for part, guide in zip(guess, guides, strict=False):
                    part += guide[todo] - between(guide)
                serving = serving if self._tall else [*curvatures[solved[after]]]
                starts, _ = problem.step(penalties, guess, serving)  # with no pass over the rows
            betas[todo], points = problem.solve(penalties, starts, serving)
            known = known or Points(*(np.empty((len(betas), p.shape[1]), p.dtype) for p in points))
            known.put(todo, points)
            curvatures[todo] = serving
        return betas

    def _sketch(
        self, penalties: Array, finished: Callable[[float, float], bool], shortest: int
    ) -> tuple[Array, list[Curvature], float]:
        """Rough fits until three have `finished`, their curvatures, and the last log-likelihood.

        They come from a quadratic that is renewed only once the fit has drifted from its anchor.
        """
        model, problem, beta = self.likelihood, self._rough, self.start
        # A rare level can move its own few patients far while the average barely moves.
        extent = model.parts.total(lambda part: np.abs(part.matrix.extremes()).max(0), np.maximum)
        reach = np.where(extent > 8 * self.scales, extent, 0) / self._spread
        betas, drifts = np.empty((len(penalties), len(beta))), np.empty(len(penalties))
        anchor, first, in_a_row, last = self._anchor(penalties[0], beta), 0, 0, -np.inf
        curvatures: list[Curvature] = []

        def fit(anchor: _Anchor, k: int, start: Array) -> tuple[Array, float, float]:
            at, own = anchor.at, penalties[k : k + 1]
            (goal,), (size,) = problem.maxima(anchor.curvature, at, start[None], own)
            if not np.isfinite(size):
                raise Unconverged.at(penalties[k])
            step = goal - at.betas[0]
            typical = (abs(size) / anchor.weight) ** 0.5 / self._spread
            drift = max(typical / _DRIFT, np.abs(step * reach).max())
            return goal, drift, anchor.loglik + at.gradients[0] @ step - size / 2

        for k in progress(range(len(penalties)), "Path"):
            goal, drift, loglik = fit(anchor, k, beta)
            in_a_row = in_a_row + 1 if finished(loglik - last, loglik) else 0
            end = k == len(penalties) - 1 or (in_a_row >= 3 and k >= shortest)
            # With many columns, only a new gradient shows which are about to enter.
            if drift > 1 or end or (k - first >= 4 and not self._tall):
                foreseen, far = goal, drift
                for _ in range(10):
                    beta = beta + (goal - beta) / max(drift - 1, 1)
                    anchor = self._anchor(penalties[k], beta)
                    goal, drift, loglik = fit(anchor, k, beta)
                    if drift <= 1:
                        break
                # A quadratic's error grows as the square of the distance, and is now known here.
                shares = np.minimum(drifts[first:k, None] / max(far, 1e-9), 1)
                betas[first:k] += shares**2 * (goal - foreseen) * (betas[first:k] != 0)
                for nearer in first + np.flatnonzero(shares > 0.5):
                    curvatures[nearer] = anchor.curvature
                first = k
            betas[k], drifts[k], beta, last = goal, drift, goal, loglik
            curvatures.append(anchor.curvature)
            if end:
                break
        return betas[: len(curvatures)], curvatures, last

    def _anchor(self, penalty: float, beta: Array) -> _Anchor:
        model = self.likelihood
        if self._tall:
            loglik, gradient, information, _ = model.sums(beta)
            at = Points(beta[None], gradient[None], np.empty((1, 0)))
            curvature = Curvature.of(information)
        else:
            at = self._rough.points(beta[None])
            curvature = self._rough.curvature(penalty, at)
            if isinstance(model, GLM):
                loglik = glm_logliks(at.betas, model)[0]
            else:
                loglik = model.sums(beta, False).loglik
        if isinstance(model, CoxLikelihood):
            return _Anchor(loglik, at, curvature, model.sets.events.sum())
        weight = at.variances.sum() if self._by_rows else curvature.matrix[0, 0]
        return _Anchor(loglik, at, curvature, weight)

    @functools.cached_property
    def _rough(self) -> Penalised:
        return replace(self.problem, tolerance=1e7 * self.problem.tolerance, rough=True)

    def _finished(self, gain: Any, explained: Any) -> Any:
        """glmnet's rules, in shares of the null deviance."""
        model = self.likelihood
        if isinstance(model, CoxLikelihood):
            return (explained > 0.99) | (gain < 2e-4 * explained)
        return (explained > 0.999) | (gain < 1e-5 * (1 if model.family is BINOMIAL else explained))

    @property
    def _tall(self) -> bool:
        """Whether the information among all the columns repays its making."""
        rows, columns = self.likelihood.shape
        return columns <= min(rows / 4, MAX_ACTIVE)

    @functools.cached_property
    def _by_rows(self) -> Curvature | None:
        """Only a GLM's information is a weighted sum over rows, and those must be at hand."""
        model, (rows, columns) = self.likelihood, self.likelihood.shape
        if self.whole:
            return self.whole._by_rows
        if columns <= rows / 4 or not isinstance(model, GLM):
            return None
        return Curvature.by_rows(model.matrix.dense(), self.scales)

    @functools.cached_property
    def _moments(self) -> tuple[Array, Array]:
        return self._patients.parts.total(_moments)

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
        own = x[rows]
        return weights[rows] @ own, weights[rows] @ own.squared()

    return sum_blocks(block, len(x))


def _between(before: Array, after: Array, places: Array, values: Array) -> Array:
    """Rows for `places`, on straight lines from the rows `before` them to those `after`."""
    share = ((places - before) / (after - before)).astype(values.dtype)[:, None]
    return (1 - share) * values[before] + share * values[after]


def redundant(x: Matrix, order: Array, copies: bool) -> Array:
    """The constant columns and, with `copies`, those that restate an earlier one in `order`."""
    probes = np.random.default_rng(0).standard_normal((3, len(x)))
    probes -= probes.mean(axis=1, keepdims=True)
    (prints,) = sum_blocks(lambda rows: (probes[:, rows] @ x[rows],), len(x))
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
