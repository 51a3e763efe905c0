"""Confidence limits that many statistics share."""

import numpy as np
from scipy import special

from covstats.engine.blocks import Array
from covstats.extras import library


def critical_value(confidence: float = 0.95, df: float = np.inf) -> float:
    """Of the normal distribution, or of Student's t on a finite `df`."""
    share = (1 + confidence) / 2
    return float(special.ndtri(share) if np.isinf(df) else special.stdtrit(df, share))


def exact_interval(
    hits: Array | float, total: Array | float, confidence: float = 0.95
) -> tuple[Array, Array]:
    """Clopper and Pearson's limits for a share. The counts need not be whole."""
    with np.errstate(divide="ignore", invalid="ignore"):
        limits = library("statsmodels.stats.proportion").proportion_confint
        low, high = limits(hits, total, 1 - confidence, method="beta")
    return np.where(total > 0, low, np.nan), np.where(total > 0, high, np.nan)
