"""What a mixed model maximises, and the search for its maximum."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.conditioning import independent
from covstats.engine.maximum import Maximum
from covstats.engine.mixed.structure import Structure
from covstats.engine.newton import Likelihood, NoConvergence, Objective, Sums, well_conditioned

_TOLERANCE, _ROUGH = 1e-8, 0.1  # on the Newton decrement, before a last step
_NEAR = 1e-2  # from here steps are whole, since quadrature blurs gains that are smaller still
_ZERO = 1e-7  # the log-likelihood that may be given up to call an entry of Λ zero
_STEP = 2e-4


class MixedLikelihood(ABC):
    """A log-likelihood with the random effects integrated out. Its last parameters are Λ's."""

    structure: Structure
    method: ClassVar[str]  # completes "The model was fitted by"

    @abstractmethod
    def sums(self, at: Array, curvature: bool = True) -> Sums: ...

    @abstractmethod
    def search(self) -> tuple[Array, Sums]:
        """The parameters at the maximum, and the sums there."""

    @abstractmethod
    def maximum(self) -> Maximum:
        """The coefficients and any ancillary parameters, with the random effects."""

    def for_limits(self) -> MixedLikelihood:
        """What the variances' intervals are profiles of."""
        return self

    def theta(self, at: Array) -> Array:
        return at[len(at) - len(self.structure.free[0]) :]

    def components(self, at: Array) -> Array:
        """The variances and covariances, and then any residual variance."""
        return self.structure.components(self.theta(at))


def regular(likelihood: Likelihood, plain: Maximum) -> tuple[Likelihood, Maximum, Array]:
    """Both without aliased or nearly alike columns, and the matrix that leads back."""
    kept, basis = ~plain.aliased, np.eye(len(plain.beta))
    covariance = plain.inverse_information[np.ix_(plain.estimable, plain.estimable)]
    if not independent(covariance, 100 * covariance.diagonal()).all():
        likelihood, found, *_ = well_conditioned(
            likelihood, plain.beta, likelihood.sums(plain.beta)
        )
        basis = basis if found is None else found
    if not kept.all():
        likelihood = likelihood.among(kept[: likelihood.shape[1]])
    inner = plain.transformed(np.linalg.inv(basis)[kept])
    return likelihood, replace(inner, aliased=inner.aliased[kept]), basis[:, kept]


def climb(objective: Objective, at: Array, entries: int, rough: bool = False) -> tuple[Array, Sums]:
    """Newton's method where the objective need not be concave, with Λ's `entries` last."""
    sums = objective(at, True)
    for _ in range(200):
        root = inverse_root(sums.information)
        step = root @ (sums.gradient @ root)
        decrement = float(step @ sums.gradient)
        if decrement < (_ROUGH if rough else _TOLERANCE):
            at = at + step
            zero = at**2 * np.abs(sums.information.diagonal()) < _ZERO
            zero[: len(at) - entries] = False
            return np.where(zero, 0, at), sums._replace(loglik=sums.loglik + decrement / 2)
        for length in 0.5 ** np.arange(40):
            trial = objective(at + length * step, length == 1)
            gain = trial.loglik - sums.loglik
            if gain > (-_NEAR if decrement < _NEAR else length * decrement / 10):
                break
        else:
            break
        at = at + length * step
        sums = trial if length == 1 else objective(at, True)
    raise NoConvergence


def inverse_root(information: Array) -> Array:
    """R such that RR' is the inverse. Curvature of the wrong sign is turned, and doubled."""
    if not np.isfinite(information).all():
        raise NoConvergence
    scale = 1 / np.sqrt(np.abs(information.diagonal()).clip(1e-300))
    sizes, directions = np.linalg.eigh(information * scale * scale[:, None])
    return directions * scale[:, None] / np.sqrt(np.maximum(sizes, -2 * sizes).clip(1e-14))


def steps(at: Array) -> Array:
    """For differences: a row for each parameter."""
    return np.diag(_STEP * np.maximum(np.abs(at), 0.1))


def jacobian(function: Callable[[Array], Array | float], at: Array) -> Array:
    """By central differences. The first axis is the parameters'."""
    return np.array([(function(at + h) - function(at - h)) / (2 * h.sum()) for h in steps(at)])


def differenced(loglik: Callable[[Array], float], at: Array, curvature: bool) -> Sums:
    """The sums of a cheap function of a few parameters."""
    middle, moves = loglik(at), steps(at)
    sizes = moves.diagonal()
    up, down = (np.array([loglik(at + sign * h) - middle for h in moves]) for sign in (1, -1))
    bends = np.diag(up + down)
    for a, b in itertools.combinations(range(len(at) if curvature else 0), 2):
        both = loglik(at + moves[a] + moves[b]) + loglik(at - moves[a] - moves[b]) - 2 * middle
        bends[a, b] = bends[b, a] = (both - bends[a, a] - bends[b, b]) / 2
    information = -bends / sizes / sizes[:, None]
    return Sums(middle, (up - down) / (2 * sizes), information, information.diagonal())
