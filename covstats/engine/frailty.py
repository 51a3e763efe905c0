"""A Gaussian intercept for each site, by penalised likelihood (Ripatti and Palmgren, 2000)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.newton import (
    Likelihood,
    Maximum,
    NoConvergence,
    RandomEffects,
    Sums,
    newton_raphson,
    well_conditioned,
)
from covstats.parallel import single_threaded_blas

_MAX_VARIANCE = 1e3


def with_frailties(likelihood: Likelihood, plain: Maximum) -> Maximum:
    """Move on from `plain`, the fit without sites, whose indicators are the last columns."""
    width, variance = len(plain.beta), 0.0
    sites = np.arange(likelihood.shape[1]) >= width
    beta, fixed = (np.pad(v, (0, sites.sum())) for v in (plain.beta, ~plain.aliased))
    with single_threaded_blas(), np.errstate(all="ignore"):
        likelihood, basis, beta, _, sums = well_conditioned(likelihood, beta, likelihood.sums(beta))
        for _ in range(100):
            before, variance = variance, _variance(sums, beta, fixed, sites)
            if not variance:
                return replace(plain, random=RandomEffects(0.0, *np.zeros((2, sites.sum()))))
            found = _newton_raphson(likelihood, beta, sums, fixed | sites, sites / variance)
            beta = found.beta
            if abs(variance - before) < 1e-8 * variance:
                break
            sums = likelihood.sums(beta)
        else:
            raise NoConvergence
    found = found if basis is None else found.transformed(basis)
    beta, covariance = found.beta, found.covariance[:width, :width]
    growth = covariance * np.outer(plain.unbounded, plain.unbounded)
    random = RandomEffects(variance, beta[sites], np.sqrt(np.diag(found.covariance)[sites]))
    return Maximum(beta[:width], covariance, found.loglik, plain.aliased, growth, random=random)


def _newton_raphson(
    likelihood: Likelihood, start: Array, sums: Sums, free: Array, precision: Array
) -> Maximum:
    def objective(beta: Array, curvature: bool) -> Sums:
        return likelihood.sums(beta, curvature).penalised(precision, beta)

    # The caller renews the information with each variance, so the last one is at the maximum.
    return newton_raphson(objective, start, free, sums.penalised(precision, start), reuse=True)[0]


def _variance(sums: Sums, beta: Array, fixed: Array, sites: Array) -> float:
    """The restricted-likelihood variance, were the likelihood as quadratic as it is at `beta`."""
    from scipy.optimize import brentq

    information, pull = sums.information, sums.gradient + sums.information @ beta
    unit = 1 / np.sqrt(sums.magnitude[fixed])
    shared = information[np.ix_(sites, fixed)] * unit
    among = information[np.ix_(fixed, fixed)] * np.outer(unit, unit)
    explained = shared @ np.linalg.pinv(among, hermitian=True)
    sizes, directions = np.linalg.eigh(information[np.ix_(sites, sites)] - explained @ shared.T)
    scores = (pull[sites] - explained @ (pull[fixed] * unit)) @ directions
    kept = sizes > 1e-9 * sums.magnitude[sites].max()
    sizes, scores = sizes[kept], scores[kept]

    def slope(variance: float) -> float:
        shrinkage = 1 / (1 + sizes * variance)
        return float(np.sum((scores * shrinkage) ** 2 - sizes * shrinkage))

    if slope(0) <= 0:
        return 0.0
    return _MAX_VARIANCE if slope(_MAX_VARIANCE) >= 0 else brentq(slope, 0, _MAX_VARIANCE)
