"""Refits with some coefficients held: likelihood-ratio tests and profile-likelihood intervals."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from scipy import special

from covstats.engine.blocks import Array
from covstats.engine.intervals import critical_value
from covstats.engine.maximum import Maximum
from covstats.engine.nearby import Moves, converged
from covstats.engine.newton import Likelihood, NoConvergence, Sums, newton_raphson
from covstats.parallel import progress, single_threaded_blas

_TOGETHER = 32  # refits that share each pass over the rows
_MANY_ROWS = 500_000  # from which fewer do, so that the progress bar moves
_TOLERANCE = 1e-8  # of a log-likelihood, or of a limit in standard errors


class Profile:
    """The likelihood around its maximum.

    Refits go side by side, on the information at the maximum. Any that this does not serve, as
    in sparse data, is then searched for alone.
    """

    @single_threaded_blas()
    def __init__(self, likelihood: Likelihood, maximum: Maximum) -> None:
        self.likelihood, self.maximum = likelihood, maximum
        self.at_maximum = likelihood.sums(maximum.beta)

    def logliks_without(self, dropped: Array, title: str) -> Array:
        """For each row of masks, the highest log-likelihood with those coefficients at zero."""

        def batch(masks: Array) -> Array:
            found = self._logliks_together(masks)
            for k in np.flatnonzero(np.isnan(found)):
                found[k] = self._loglik_alone(masks[k])
            return found

        held = dropped & ~self.maximum.aliased
        logliks, refitted = np.full(len(held), self.at_maximum.loglik), held.any(axis=1)
        logliks[refitted] = self._in_batches(batch, held[refitted], title)
        return logliks

    def limits(self, columns: Array, z: float) -> Array:
        """For each column, where the signed root of the likelihood ratio is `-z` and `z`."""

        def batch(own: Array) -> Array:
            found = self._limits_together(own, z)
            for k, upper in np.argwhere(np.isnan(found)):
                found[k, upper] = self._limit_alone(own[k], z if upper else -z)
            return found

        return self._in_batches(batch, columns, "Profiling").reshape(-1, 2)

    @single_threaded_blas()
    def _in_batches(self, task: Callable[[Array], Array], items: Array, title: str) -> Array:
        size = _TOGETHER if self.likelihood.shape[0] < _MANY_ROWS else _TOGETHER // 4
        starts = range(0, len(items), size)
        found = [task(items[first : first + size]) for first in progress(starts, title)]
        return np.concatenate(found) if found else np.empty(0)

    def _logliks_together(self, masks: Array) -> Array:
        beta, covariance = self.maximum.beta, self.maximum.inverse_information
        if self.maximum.unbounded.any():
            return np.full(len(masks), np.nan)
        precisions = [np.linalg.inv(covariance[np.ix_(held, held)]) for held in masks]

        def pulls(which: Array, vectors: Array) -> Array:
            """The gradients that would move the held coefficients by as much as `vectors`."""
            found = np.zeros_like(vectors)
            for pull, vector, k in zip(found, vectors, which, strict=True):
                pull[masks[k]] = precisions[k] @ vector[masks[k]]
            return found

        def moves(which: Array, betas: Array) -> Moves:
            logliks, gradients = self.likelihood.tangents(betas)
            gradients[masks[which]] = 0
            steps = gradients @ covariance
            steps -= pulls(which, steps) @ covariance
            steps[masks[which]] = 0
            sizes = np.vecdot(steps, gradients)
            return Moves(steps, sizes, logliks + sizes / 2)

        first = pulls(np.arange(len(masks)), np.tile(beta, (len(masks), 1)))
        starts = np.where(masks, 0, beta - first @ covariance)
        return converged(moves, starts, first @ beta, _TOLERANCE)[1]

    def _limits_together(self, columns: Array, z: float) -> Array:
        """Each step moves the limit and refits the rest at once, after Venzon and Moolgavkar."""
        beta, covariance = self.maximum.beta, self.maximum.inverse_information
        if self.maximum.unbounded.any():
            return np.full((len(columns), 2), np.nan)
        # One standard error along each profile.
        paths = covariance[columns] / np.sqrt(covariance.diagonal()[columns, None])

        def moves(sign: int, which: Array, betas: Array) -> Moves:
            logliks, gradients = self.likelihood.tangents(betas)
            outward = sign * paths[which]
            slopes = np.vecdot(gradients, outward)
            refits = gradients @ covariance - slopes[:, None] * outward
            gains = np.vecdot(refits, gradients)
            roots = np.sqrt(2 * (self.at_maximum.loglik - logliks) - gains)
            lengths = np.where(slopes < 0, (roots - z) * roots / slopes, np.nan)
            return Moves(refits + lengths[:, None] * outward, gains + lengths**2, logliks)

        travelled, starts = np.full(len(paths), z**2), beta - z * paths
        lows, _ = converged(functools.partial(moves, -1), starts, travelled, _TOLERANCE)
        # A skewed likelihood moves both limits the same way.
        starts = np.where(np.isnan(lows), starts, lows) + 2 * z * paths
        highs, _ = converged(functools.partial(moves, 1), starts, travelled, _TOLERANCE)
        return np.array([lows, highs])[:, np.arange(len(columns)), columns].T

    def _loglik_alone(self, held: Array) -> float:
        if self.maximum.unbounded.any():
            start = self.likelihood.null_start()
        else:
            start = self._guess(held, -self.maximum.beta[held])
        return self._refit(np.where(held, 0, start), held)[0].loglik

    def _limit_alone(self, column: int, z: float) -> float:
        """NaN if it is out of reach."""
        estimates, held = self.maximum.beta, np.arange(len(self.maximum.beta)) == column
        error = np.sqrt(self.maximum.covariance[column, column]) * np.sign(z)
        # Distances are in standard errors. `inside` and `outside` bracket the limit.
        distance, inside, outside = abs(z), 0.0, np.inf
        path = self._guess(held, np.array([error])) - estimates
        for _ in range(60):
            try:
                refit, sums = self._refit(estimates + distance * path, held)
            except NoConvergence:  # so far out that the likelihood overflows
                distance = (inside + distance) / 2
                continue
            root = np.sqrt(2 * max(self.at_maximum.loglik - refit.loglik, 1e-300))
            slope = sums.gradient[column] * error
            move = (root - abs(z)) * root / slope if slope < 0 else np.inf
            inside, outside = (distance, outside) if root < abs(z) else (inside, distance)
            if abs(move) < 3e-4:  # Newton's method leaves about the square of this
                return float(estimates[column] + (distance + move) * error)
            if outside - inside < 1e-7:
                return float(estimates[column] + distance * error)
            path, distance = (refit.beta - estimates) / distance, min(distance + move, 2 * distance)
            if not inside < distance < outside:
                distance = (inside + min(outside, 3 * inside + 4)) / 2
        return np.nan

    def _guess(self, held: Array, change: Array) -> Array:
        """Where a quadratic likelihood would put the others once the held ones have moved."""
        covariance = self.maximum.covariance[:, held]
        return self.maximum.beta + covariance @ np.linalg.solve(covariance[held], change)

    def _refit(self, start: Array, held: Array) -> tuple[Maximum, Sums]:
        # Under separation the information at the maximum says little about anywhere else.
        reuse = not self.maximum.unbounded.any()
        with np.errstate(all="ignore"):
            sums = self.likelihood.sums(start, not reuse)
            if reuse:
                sums = sums._replace(
                    information=self.at_maximum.information, magnitude=self.at_maximum.magnitude
                )
            return newton_raphson(
                self.likelihood.sums, start, ~(held | self.maximum.aliased), sums, reuse
            )


class _Reparameterised(Likelihood):
    """A likelihood in terms of coefficients that `change` turns into its own."""

    def __init__(self, inner: Likelihood, change: Array) -> None:
        self.inner, self.change = inner, change

    @property
    def shape(self) -> tuple[int, int]:
        return self.inner.shape

    def sums(self, beta: Array, curvature: bool = True) -> Sums:
        loglik, gradient, information, magnitude = self.inner.sums(self.change @ beta, curvature)
        if curvature:
            information = self.change.T @ information @ self.change
            magnitude = np.diag(information)
        return Sums(loglik, gradient @ self.change, information, magnitude)

    def null_start(self) -> Array:
        return self.inner.null_start()


def profile_limits(
    likelihood: Likelihood, maximum: Maximum, uncentring: Array, confidence: float, tests: bool
) -> dict[str, Array]:
    """The limits of `uncentring` times the coefficients, with any likelihood-ratio `tests`."""
    z, units = critical_value(confidence), np.eye(len(uncentring), dtype=bool)
    estimates, count = maximum.transformed(uncentring), len(units) - likelihood.profiled
    low, high, ratio = np.full((3, count), np.nan)

    def fill(chosen: Array, objective: Likelihood, around: Maximum) -> None:
        if not len(columns := np.flatnonzero((chosen & estimates.estimable)[:count])):
            return
        profile = Profile(objective, around)
        low[columns], high[columns] = profile.limits(columns, z).T
        if tests:
            without = profile.logliks_without(units[columns], "Testing")
            ratio[columns] = 2 * (maximum.loglik - without).clip(0)

    moved = (uncentring != units).any(axis=1)  # centring changes only intercepts and thresholds
    fill(~moved, likelihood, maximum)
    fill(moved, _Reparameterised(likelihood, np.linalg.inv(uncentring)), estimates)
    found = {"conf_low": low, "conf_high": high}
    if tests:
        found["statistic"] = np.sign(estimates.beta[:count]) * np.sqrt(ratio)
        found["p_value"] = special.chdtrc(1, ratio)
    return found
