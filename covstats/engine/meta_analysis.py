"""Pooling estimates from several sites, whose true values differ."""

from typing import NamedTuple

import numpy as np
from scipy import special

from covstats.engine.blocks import Array


class Pooled(NamedTuple):
    """An average with its 95% limits, and those for a new site."""

    estimate: float
    low: float
    high: float
    new_low: float
    new_high: float
    tau_squared: float
    i_squared: float


def pool(estimates: Array, errors: Array) -> Pooled:
    """REML with Hartung and Knapp's limits, never narrowed: metafor's `rma(test = "adhoc")`."""
    from scipy.optimize import brentq

    if len(estimates) < 2:
        return Pooled(*[np.nan] * 7)

    def weigh(spread: float) -> tuple[Array, float]:
        weights = 1 / (errors**2 + spread)
        return weights, weights @ estimates / weights.sum()

    def trace(weights: Array) -> float:
        return weights.sum() - weights @ weights / weights.sum()

    def score(spread: float) -> float:
        weights, mean = weigh(spread)
        return weights**2 @ (estimates - mean) ** 2 - trace(weights)

    widest = 4 * (np.ptp(estimates) + errors.max()) ** 2
    spread = brentq(score, 0, widest, xtol=1e-15) if score(0) > 0 else 0.0
    (weights, mean), df = weigh(spread), len(estimates) - 1
    variance = max(1, weights @ (estimates - mean) ** 2 / df) / weights.sum()
    margin, reach = special.stdtrit(df, 0.975) * np.sqrt([variance, variance + spread])
    share = spread / (spread + df / trace(weigh(0)[0]))
    return Pooled(mean, mean - margin, mean + margin, mean - reach, mean + reach, spread, share)
