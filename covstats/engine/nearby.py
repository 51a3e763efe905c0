"""Maxima close to a known point, by steps that all use the information there.

Such a step needs only a gradient, which is several times cheaper than the information, and many
searches can share one pass over the rows. Where the steps do not shrink fast, the likelihood is
far from quadratic, and the search is left to `newton`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.conditioning import Inverse, independent
from covstats.engine.newton import Likelihood, Sums
from covstats.parallel import single_threaded_blas

_SLOW = 0.25  # a squared step that is more than this share of the last
_EXACT = 1e-17  # of a row's log-likelihood, which leaves its predictor right to about 1e-9


class Moves(NamedTuple):
    """A row for each search."""

    steps: Array
    sizes: Array  # their squared lengths, in standard errors
    logliks: Array  # after them


@single_threaded_blas()
def converged(
    moves: Callable[[Array, Array], Moves], starts: Array, travelled: Array, tolerance: float
) -> tuple[Array, Array]:
    """The coefficients and log-likelihood at the end of each search; NaN if it was slow.

    `moves` takes the numbers of the searches that go on, and their coefficients. The `starts` lie
    at the squared distances `travelled` from the known point.
    """
    betas, logliks = starts.copy(), np.full(len(starts), np.nan)
    active, last = np.arange(len(starts)), np.maximum(travelled, tolerance)
    with np.errstate(all="ignore"):
        while len(active):
            steps, sizes, reached = moves(active, betas[active])
            betas[active] += steps
            # Steps shrink by the information's relative error, which is also that of a gain.
            done = abs(sizes) ** 1.5 <= tolerance * np.sqrt(last)
            logliks[active[done]] = reached[done]
            going = ~done & (abs(sizes) < _SLOW * last)
            active, last = active[going], abs(sizes[going])
    betas[np.isnan(logliks)] = np.nan
    return betas, logliks


def maximum_near(likelihood: Likelihood, beta: Array, sums: Sums) -> Array | None:
    """The coefficients of a finite maximum near `beta`, where the likelihood has these `sums`."""
    free = independent(sums.information, sums.magnitude)
    if not (free.all() and np.isfinite(sums.information).all()):
        return None
    inverse = Inverse(sums.information, free, sums.magnitude)

    def moves(_: Array, betas: Array) -> Moves:
        loglik, gradient, *_unused = likelihood.sums(betas[0], False)
        step = inverse @ gradient
        return Moves(step[None], np.array([step @ gradient]), np.array([loglik]))

    first, tolerance = inverse @ sums.gradient, _EXACT * likelihood.shape[0]
    travelled = np.array([first @ sums.gradient])
    (found,), _ = converged(moves, (beta + first)[None], travelled, tolerance)
    return found if np.isfinite(found).all() else None
