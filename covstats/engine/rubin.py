"""Degrees of freedom after multiple imputation."""

from __future__ import annotations

import numpy as np

from covstats.engine.blocks import Array


def barnard_rubin(share: Array, imputations: int, complete_df: float) -> tuple[Array, Array]:
    """Degrees of freedom and the fraction of missing information (Barnard and Rubin, 1999).

    `share` is the part of each variance that missing values add.
    """
    with np.errstate(divide="ignore"):
        df = 1 / (share**2 / (imputations - 1) + 1 / (_shrunk(complete_df) * (1 - share)))
    return df, share + (1 - share) * 2 / (df + 3)


def few_clusters(share: Array, imputations: int, effective_df: Array) -> Array:
    """Satterthwaite's df for the two parts of a variance, but no more than complete data have.

    Barnard and Rubin's take the missing share from the complete data's df, as if it were of the
    sample. But missing values take no cluster away.
    """
    with np.errstate(divide="ignore"):
        df = 1 / (share**2 / (imputations - 1) + (1 - share) ** 2 / effective_df)
    return np.minimum(df, effective_df)


def d1(
    values: Array, within: Array, between: Array, imputations: int, complete_df: float
) -> tuple[float, float]:
    """The chi-squared of Li, Raghunathan and Rubin (1991), with Reiter's (2007) denominator df."""
    count, df = len(values), _shrunk(complete_df)
    precision = np.linalg.pinv(within, hermitian=True)
    increase = float(np.sum(precision * between)) / count
    statistic = float(values @ precision @ values) / (1 + increase)
    t = count * (imputations - 1)
    a = increase * t / max(t - 2, 1)
    c1, c2 = (df - times * (1 + a) for times in (2, 4))
    if t <= 4 or c2 <= 0:  # the formula falls to 4 as the data give out
        return statistic, min(4.0, df)
    terms = c1 / (1 + a) ** 2 + (8 * c1 / c2 + 4) / (1 + a) + 4 / c1 + 16 * c1 / c2**2 + 8 / c2
    return statistic, 4 + c2 / (1 + a**2 * terms / (t - 4))


def _shrunk(complete_df: float) -> float:
    return complete_df * (complete_df + 1) / (complete_df + 3)
