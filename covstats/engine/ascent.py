"""Steps up a log-likelihood: what they need of it, how long they may be, and cheap ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covstats.engine.blocks import Array

MAX_STEPS = 100


class Sums(NamedTuple):
    loglik: float
    gradient: Array
    information: Array  # empty unless the curvature was asked for
    magnitude: Array  # the information's diagonal before any cancellation, to judge rounding by

    def penalised(self, precision: Array, distance: Array) -> Sums:
        """With a Gaussian prior on each coefficient, which lies at `distance` from its mean."""
        pull, (loglik, gradient, information, magnitude) = precision * distance, self
        if information.size:
            information, magnitude = information + np.diag(precision), magnitude + precision
        return Sums(loglik - pull @ distance / 2, gradient - pull, information, magnitude)


Objective = Callable[[Array, bool], Sums]


def line_search(
    objective: Objective, beta: Array, step: Array, loglik: float, gain: float, curvature: bool
) -> tuple[Array, Sums] | None:
    """Halve the step until it earns a fair part of the gain that it promised."""
    rounding = 1e-11 * (1 + abs(loglik))
    for length in 0.5 ** np.arange(60):
        trial = beta + length * step
        sums = objective(trial, curvature and length == 1)
        if np.isfinite(sums.loglik) and sums.loglik >= loglik + length * gain / 4 - rounding:
            sums = objective(trial, True) if curvature and length < 1 else sums
            if is_finite(sums):
                return trial, sums
    return None


def is_finite(sums: Sums) -> bool:
    return all(np.isfinite(part).all() for part in sums)


def quasi_newton(
    objective: Objective, beta: Array, inverse: Array, tolerance: float, slowest: float = np.inf
) -> Array:
    """BFGS steps from a rough `inverse` of the information. They need only cheap gradients.

    They end within a `tolerance` on Newton's decrement, or when one leaves `slowest` of the last.
    """
    sums, last_decrement = objective(beta, False), np.inf
    for _ in range(MAX_STEPS):
        step = inverse @ sums.gradient
        decrement = float(step @ sums.gradient)
        rate = decrement / last_decrement
        if not (decrement > tolerance and rate < slowest):
            break
        if rate and decrement * rate < tolerance / 10:
            return beta + step
        moved = line_search(objective, beta, step, sums.loglik, decrement, False)
        if moved is None:
            break
        step, change = moved[0] - beta, sums.gradient - moved[1].gradient
        (beta, sums), last_decrement = moved, decrement
        if (curvature := step @ change) > 0:
            foreseen = inverse @ change
            half = np.outer(step * (1 + change @ foreseen / curvature) / 2 - foreseen, step)
            inverse = inverse + (half + half.T) / curvature
    return beta
