"""Measures from 2 x 2 tables, pooled over strata. With one stratum they are the crude measures.

`tables` has the shape (strata, 2, 2): unexposed then exposed, without then with the event.
statsmodels has no interval for the pooled risk ratio or difference, and its Breslow-Day test
divides by zero at an odds ratio of 1.
"""

from typing import Any

import numpy as np
from scipy import special

from covstats.engine.blocks import Array
from covstats.engine.contingency import SPARSE_BELOW
from covstats.engine.intervals import critical_value
from covstats.extras import library

Interval = tuple[float, float, float]


def risk_ratio(tables: Array, confidence: float = 0.95) -> Interval:
    """With Greenland and Robins's variance."""
    a, b, c, d, n = _cells(tables)
    above, below = (a * (c + d) / n).sum(), (c * (a + b) / n).sum()
    spread = (((a + b) * (c + d) * (a + c) - a * c * n) / n**2).sum()
    if not (above and below):
        return np.nan, np.nan, np.nan
    margin = np.exp(critical_value(confidence) * np.sqrt(spread / (above * below) or np.nan))
    return above / below, above / below / margin, above / below * margin


def odds_ratio(tables: Array, confidence: float = 0.95) -> Interval:
    """With Robins, Breslow and Greenland's variance, as `mantelhaen.test`."""
    a, b, c, d, _ = _cells(tables)
    if not (a @ d and b @ c):
        return np.nan, np.nan, np.nan
    pooled = _stratified(tables)
    return pooled.oddsratio_pooled, *pooled.oddsratio_pooled_confint(1 - confidence)


def risk_difference(tables: Array, confidence: float = 0.95) -> Interval:
    """With Newcombe's interval for one table, and Sato's variance for several."""
    a, b, c, d, n = _cells(tables)
    exposed, others = a + b, c + d
    weight = (exposed * others / n).sum()
    difference = ((a * others - c * exposed) / n).sum() / weight
    if len(a) == 1:
        limits = library("statsmodels.stats.proportion").confint_proportions_2indep
        counts = (*a, *exposed, *c, *others)
        return difference, *limits(*counts, method="newcomb", alpha=1 - confidence)
    p = (exposed**2 * c - others**2 * a + exposed * others * (others - exposed) / 2) / n**2
    q = (a * d + c * b) / (2 * n)
    margin = (
        critical_value(confidence)
        * np.sqrt(max(difference * p.sum() + q.sum(), 0) or np.nan)
        / weight
    )
    return difference, max(difference - margin, -1), min(difference + margin, 1)


def association_p(tables: Array) -> float:
    """The Cochran-Mantel-Haenszel test, with R's continuity correction."""
    a, b, c, d, n = _cells(tables)
    if not (a + c) @ (b + d):
        return np.nan
    corrects = abs((a - (a + b) * (a + c) / n).sum()) >= 0.5  # R never corrects past zero
    return special.chdtrc(1, _stratified(tables).test_null_odds(corrects).statistic)


def homogeneity_p(tables: Array) -> float:
    """The Breslow-Day test of one odds ratio in every stratum, with Tarone's correction.

    It needs large strata, so there is none if over a fifth of their expected counts are under 5.
    """
    tables = tables[compare_both(tables) & compare_both(tables.mT)]
    ratio = odds_ratio(tables)[0]
    if len(tables) < 2 or np.isnan(ratio):
        return np.nan
    a, b, c, d, _ = _cells(tables)
    # The first cell that the pooled ratio predicts, as the root that also holds at a ratio of 1.
    linear, constant = ratio * (2 * a + b + c) + d - a, ratio * (a + b) * (a + c)
    gap = a - 2 * constant / (linear + np.sqrt(linear**2 - 4 * (ratio - 1) * constant))
    expected = np.array([a - gap, b + gap, c + gap, d - gap])
    if (expected < SPARSE_BELOW).mean() > 0.2:
        return np.nan
    variance = 1 / (1 / expected).sum(axis=0)
    statistic = (gap**2 / variance).sum() - gap.sum() ** 2 / variance.sum()
    return special.chdtrc(len(tables) - 1, max(statistic, 0))


def compare_both(tables: Array) -> Array:
    """Which strata have both exposed and unexposed patients."""
    return tables.sum(axis=2).min(axis=1) > 0


def _cells(tables: Array) -> tuple[Array, ...]:
    """Exposed with and without the event, unexposed likewise, and all; where both are present."""
    d, c, b, a = tables[compare_both(tables)].reshape(-1, 4).T.astype(float)
    return a, b, c, d, a + b + c + d


def _stratified(tables: Array) -> Any:
    stratified = library("statsmodels.stats.contingency_tables").StratifiedTable
    return stratified(tables[compare_both(tables)].transpose(1, 2, 0))
