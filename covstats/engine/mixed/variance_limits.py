"""Profile-likelihood limits for any function of a mixed model's variances."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from covstats.engine.blocks import Array
from covstats.engine.mixed.criterion import MixedLikelihood, inverse_root, jacobian
from covstats.engine.newton import NoConvergence

_ASIDE = 0.1  # a start off the maximum, where a variance of zero has no slope


def variance_limits(
    criterion: MixedLikelihood, functions: Sequence[Callable[[Array], float]], confidence: float
) -> Array:
    """Two for each function of the criterion's `components`. None may be negative."""
    try:
        adjusted = criterion.for_limits()
        (at, sums), criterion = adjusted.search(), adjusted
    except NoConvergence:  # with very few events, the adjustment outgrows the likelihood's fall
        at, sums = criterion.search()
    root = inverse_root(sums.information)
    # Where a variance is near zero its curvature says little, so steps are bounded.
    root /= np.maximum(np.abs(root[-len(criterion.theta(at)) :]).max(axis=0), 1)
    radius = special.ndtri((1 + confidence) / 2)
    profiles = (_VarianceProfile(criterion, own, at, sums.loglik, root) for own in functions)
    return np.array([[one.limit(sign, radius) ** 2 for sign in (-1, 1)] for one in profiles])


@dataclass(frozen=True, eq=False)
class _VarianceProfile:
    """A spring pulls the function's root towards a goal, and wherever it rests is on the profile.

    Places are measured from the maximum, in about standard errors.
    """

    criterion: MixedLikelihood
    function: Callable[[Array], float]
    at: Array
    loglik: float
    root: Array

    def value(self, place: Array) -> float:
        return np.sqrt(self.function(self.criterion.components(self.at + self.root @ place)))

    def limit(self, sign: int, radius: float) -> float:
        """Newton's method for the value at which the deviance's root is the `radius`."""
        estimate = self.value(np.zeros(len(self.at)))
        if sign < 0 and not estimate:
            return 0.0
        entries = len(self.criterion.theta(self.at))
        aside = _ASIDE * np.sign(self.root[-entries:][self.at[-entries:] == 0].sum(axis=0))
        slope = self._slope(aside)
        unit = float(np.linalg.norm(slope))
        inner, outer = estimate, np.inf if sign > 0 else 0.0
        wanted, force = max(estimate + sign * radius * unit, estimate / 4), radius / unit
        place = aside + slope * (wanted - estimate) / unit**2
        for _ in range(40):
            reach = min(gap := abs(wanted - estimate), wanted) / 10  # the spring's usual stretch
            stiffness = radius**2 / gap / reach
            goal = wanted + sign * min(force / stiffness, 3 * reach)
            place, drop = self._rest(place, goal, stiffness)
            value, distance = self.value(place), np.sqrt(2 * max(drop, 1e-9))
            force = max(stiffness * abs(goal - value), 1e-9 / unit)
            wanted = value + sign * (radius - distance) * distance / force
            inner, outer = (value, outer) if distance < radius else (inner, value)
            if abs(distance - radius) < 0.02 and abs(wanted - value) < 0.02 * value:
                return wanted
            if inner < 0.01 * estimate:
                return 0.0
            if not min(inner, outer) < wanted < max(inner, outer):
                wanted = (inner + outer) / 2 if outer else inner / 10
            wanted = min(wanted, 4 * (value + unit))
        return np.nan

    def _rest(self, start: Array, goal: float, stiffness: float) -> tuple[Array, float]:
        """The place, and how far the log-likelihood has dropped there."""
        from scipy.optimize import minimize

        def spring(place: Array) -> float:
            return stiffness * (self.value(place) - goal) ** 2 / 2

        def energy(place: Array) -> tuple[float, Array]:
            sums = self.criterion.sums(self.at + self.root @ place, False)
            pull = self._slope(place) * stiffness * (self.value(place) - goal)
            return self.loglik - sums.loglik + spring(place), pull - sums.gradient @ self.root

        slope = self._slope(start)
        guess = np.eye(len(start)) - np.outer(slope, slope) / (1 / stiffness + slope @ slope)
        pull = stiffness * goal / 10 * np.linalg.norm(slope)
        options = {
            "gtol": 2e-3 * min(pull, 2),
            "hess_inv0": guess + 1e-9 * np.eye(len(start)),
        }
        found = minimize(energy, start, jac=True, method="BFGS", options=options)
        return found.x, found.fun - spring(found.x)

    def _slope(self, place: Array) -> Array:
        """Of the value, which only a few parameters move."""
        at = self.at + self.root @ place
        fixed = len(at) - len(self.criterion.components(at))

        def of_last(last: Array) -> float:
            return np.sqrt(self.function(self.criterion.components(np.append(at[:fixed], last))))

        return jacobian(of_last, at[fixed:]) @ self.root[fixed:]
