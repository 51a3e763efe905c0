"""Maximising a likelihood under the elastic-net penalty, by Newton's method, at many penalties.

One pass over the rows gives the gradients at all of them. Those are exact, and alone decide where
the search ends, so a rough curvature will do.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from covstats.engine import many_fits
from covstats.engine.blocks import Array
from covstats.engine.glm_likelihood import GLM
from covstats.engine.many_fits import Penalisable
from covstats.engine.quadratic import MAX_ACTIVE, Curvature, Points
from covstats.errors import FitError

_MAX_STEPS = 100
_MEMORY = 3  # earlier steps that Anderson's method draws on


class Unconverged(FitError):
    penalty: float

    @classmethod
    def at(cls, penalty: float) -> Unconverged:
        error = cls(
            f"The fit did not converge at a penalty of {penalty:.3g}. This happens when predictors "
            "foretell the outcome almost perfectly. Use a larger penalty."
        )
        error.penalty = penalty
        return error


@dataclass(frozen=True, eq=False)
class Penalised:
    """The log-likelihood, less `penalty * sum(lasso * |beta| + ridge * beta**2 / 2)`."""

    likelihood: Penalisable
    lasso: Array
    ridge: Array
    scales: Array  # of the columns
    tolerance: float  # a step that promises less than this ends the search
    by_rows: Curvature | None  # the columns themselves, where no information is to be formed
    rough: bool = False  # the tolerance lets gradients by rows be in single precision

    def solve(
        self, penalties: Array, starts: Array, curvatures: list[Curvature | None]
    ) -> tuple[Array, Points]:
        """The maximum at each penalty, and the point from which its last small step was taken.

        A curvature that is missing, or does not serve, is replaced in its list.
        """
        todo, betas = np.arange(len(penalties)), np.empty(starts.shape)
        # A new curvature costs as much as many steps, unless each step is a pass of its own.
        expected, fall = np.full(len(todo), np.inf), 4 if len(todo) > 1 else 50
        found = at = self.points(starts.copy())
        past = np.empty((2, len(starts), 0, starts.shape[1]))  # the latest goals, and steps to them
        for _ in range(_MAX_STEPS):
            own = [curvatures[k] for k in todo]
            goals, sizes = self.step(penalties[todo], at, own, expected)
            if not np.isfinite(sizes).all():
                break
            if not self.by_rows:
                latest = np.stack([goals, (goals - at.betas) * self.scales])
                past = np.concatenate([latest[:, :, None], past[:, :, :_MEMORY]], axis=2)
                for row, k in enumerate(todo.tolist()):
                    if curvatures[k] is not own[row]:
                        curvatures[k], past[:, row] = own[row], latest[:, row, None]
                goals = _anderson(*past)
            if (done := sizes < self.tolerance).any():
                betas[todo[done]] = goals[done]
                found.put(todo[done], at.take(done))
                if done.all():
                    return betas, found
                todo, at, past = todo[~done], at.take(~done), past[:, ~done]
                goals, sizes = goals[~done], sizes[~done]
            at, shortened = self._towards(at, goals, sizes)
            expected = np.where(shortened, 0, sizes / fall)
        raise Unconverged.at(penalties[todo[sizes.argmax()]])

    def step(
        self,
        penalties: Array,
        at: Points,
        curvatures: list[Curvature | None],
        expected: Array | float = np.inf,
    ) -> tuple[Array, Array]:
        """Newton's goals, and the sizes of the steps. One above `expected` renews its curvature."""
        if self.by_rows:
            return self.maxima(self.by_rows, at, at.betas, penalties)
        goals, sizes, first = np.empty(at.betas.shape), np.full(len(penalties), np.nan), 0
        for curvature, sharing in itertools.groupby(curvatures):
            own = slice(first, first := first + len(list(sharing)))
            if curvature:
                near = at.take(own)
                goals[own], sizes[own] = self.maxima(curvature, near, near.betas, penalties[own])
                if not isinstance(curvature.columns, slice):
                    wanted = np.abs(near.gradients) > np.outer(penalties[own], self.lasso)
                    lacking = np.delete(wanted | (near.betas != 0), curvature.columns, axis=1)
                    sizes[own][lacking.any(axis=1)] = np.nan
        for k in np.flatnonzero(~(sizes < np.maximum(expected, self.tolerance))).tolist():
            own = slice(k, k + 1)
            near = at.take(own)
            curvatures[k] = curvature = self.curvature(penalties[k], near)
            goals[own], sizes[own] = self.maxima(curvature, near, near.betas, penalties[own])
        return goals, sizes

    def maxima(
        self, curvature: Curvature, at: Points, starts: Array, penalties: Array
    ) -> tuple[Array, Array]:
        enough = self._precision, self.tolerance
        return curvature.maxima(at, starts, penalties, self.lasso, self.ridge, *enough)

    def curvature(self, penalty: float, at: Points) -> Curvature:
        """The curvature at one point, among the columns in the model or nearest to entering it."""
        if self.by_rows:
            return self.by_rows
        (beta,), (gradient,), _ = at
        working = (beta != 0) | (penalty * self.lasso == 0)
        pull = np.abs(gradient) / np.where(working, np.inf, self.lasso)
        room, near = MAX_ACTIVE - working.sum(), np.count_nonzero(pull > 0.8 * penalty)
        if room < (pull > penalty).any():
            raise FitError(
                f"At a penalty of {penalty:.3g}, over {MAX_ACTIVE:,} columns enter the model, "
                "which is the limit. Raise alpha or the penalty."
            )
        working[np.argsort(-pull)[: min(room, near + 10, max(100, working.sum()))]] = True
        with np.errstate(all="ignore"):  # an overflow ends the search as a failure to converge
            information = self.likelihood.among(working).sums(beta[working]).information
        return Curvature.of(information, np.flatnonzero(working), beta[working] != 0)

    def points(self, betas: Array) -> Points:
        """The gradient at each row of `betas`."""
        model, by_rows = self.likelihood, self.by_rows
        if not by_rows:
            return Points(betas, many_fits.gradients(model, betas), np.empty((len(betas), 0)))
        assert isinstance(model, GLM)
        variances = np.empty((len(betas), len(model.y)), np.float32)
        residuals = many_fits.glm_residuals(model, slice(None), betas, variances)
        if self.rough:
            gradients = residuals.astype(np.float32) @ by_rows.matrix.T * by_rows.units
        else:
            gradients = residuals @ model.matrix
        return Points(betas, gradients, variances)

    @functools.cached_property
    def _precision(self) -> float:
        """The dearer a pass over the rows is beside a sweep, the more closely a step is found."""
        rows, columns = self.likelihood.shape
        return min(columns / rows, 0.1) / 10

    def _towards(self, at: Points, goals: Array, sizes: Array) -> tuple[Points, Array]:
        """The goals, but for halving steps over which the slope falls far more than foreseen."""
        steps, reached, shortened = goals - at.betas, self.points(goals), np.zeros(len(sizes), bool)
        allowed = np.einsum("kj,kj->k", at.gradients, steps) - 1.6 * sizes
        for length in 0.5 ** np.arange(1, 50):
            if not (over := ~(np.einsum("kj,kj->k", reached.gradients, steps) >= allowed)).any():
                break
            reached.put(over, self.points(at.betas[over] + length * steps[over]))
            shortened |= over
        return reached, shortened


def _anderson(goals: Array, steps: Array) -> Array:
    """Make up for a rough curvature: blend the goals as their steps would best cancel.

    Each penalty's latest comes first. Earlier ones count only if they have its signs.
    """
    goal, signs = goals[:, 0], np.sign(goals[:, 0])
    if goals.shape[1] == 1:
        return goal
    alike = (np.sign(goals[:, 1:]) == signs[:, None]).all(axis=2, keepdims=True)
    changes = (steps[:, 1:] - steps[:, :1]) * alike
    products = changes @ changes.mT
    products += np.eye(products.shape[1]) * (1e-8 * products + 1e-300)
    shares = np.linalg.solve(products, changes @ steps[:, 0, :, None])
    blend = goal - (shares.mT @ (goals[:, 1:] - goal[:, None]))[:, 0]
    return np.where((np.sign(blend) == signs).all(axis=1, keepdims=True), blend, goal)
