"""Comparisons of groups whose rows are weighted, or are alike within units such as patients."""

import numpy as np
from scipy import sparse, special

from covstats.engine.blocks import Array
from covstats.engine.group_tests import Comparison

_RANK_TOLERANCE = 1e-9
_AMPLE = 20  # rows in a cell


def score_test(
    x: Array,
    groups: Array,
    units: Array,
    weights: Array | None = None,
    strata: Array | None = None,
) -> Comparison:
    """Whether the columns of `x` are unrelated to the groups, within any strata.

    The score is the covariance of `x` with the groups. It has two variances: the sandwich, which
    fails for a rare level, and one in which a unit's rows are equally alike in their groups. The
    larger P value is used. Among few units the two differ by chance, so the second is given that
    much slack, unless a level is rare.
    """
    w = np.ones(len(x)) if weights is None else weights
    are_counts = weights is None and np.isin(x, (0, 1)).all()
    strata = np.zeros(len(x), np.intp) if strata is None else strata
    y = (groups[:, None] == np.unique(groups)[1:]).astype(float)
    x, y = w[:, None] * _centred(x, strata, w), _centred(y, strata, w)
    if not (x.any() and y.any()):
        return Comparison()
    sparsest = 1 / (len(x) * _greatest_leverage(x) * _greatest_leverage(y))  # a cell's count
    # Centring within a stratum costs one of its rows.
    sizes = np.bincount(strata)[strata, None]
    room = np.sqrt(sizes / np.maximum(sizes - 1, 1))
    add_up = _adder(units)
    scores = np.hstack([add_up @ (x * column[:, None]) for column in y.T])
    x_totals, y_totals, rows = add_up @ x, add_up @ y, np.bincount(units)
    pairs = max((rows * (rows - 1.0)).sum(), 1)
    values, vectors = np.linalg.eigh((y_totals.T @ y_totals - y.T @ y) / pairs)
    between = (vectors * values.clip(0)) @ vectors.T
    total = (room * y).T @ (room * y) / len(y)
    independent = np.kron(total, x.T @ x)
    exchangeable = independent + np.kron(between, x_totals.T @ x_totals - x.T @ x)
    score = scores.sum(axis=0)
    by_model, df = _wald(score, exchangeable)
    count = max(int(np.count_nonzero(rows)), df + 1)
    by_model /= 1 - np.sqrt(2 / max(count, 4)) * min(sparsest / _AMPLE, 1)
    robust = _wald(score, scores.T @ scores)[0]
    if are_counts:
        # The sandwich takes a cell's variance from its count, so it cannot see an excess in a
        # sparse one. A third of that variance, and two thirds of the null's, undo the skewness.
        counted = np.block([[(x.T * (a * b)) @ x for b in y.T] for a in y.T])
        if plain := _wald(score, counted)[0]:
            robust *= max(_wald(score, (counted + 2 * independent) / 3)[0] / plain, 1)
    # The sandwich holds the score's own size, so it cannot pass the count: Hotelling's test.
    share = min(robust / count, 1)
    by_sandwich = special.betainc((count - df) / 2, df / 2, 1 - share)
    p_value = max(special.chdtrc(df, by_model), by_sandwich)
    return Comparison("robust score test", p_value, min(by_model, share * count))


def _greatest_leverage(x: Array) -> float:
    """For the indicators of a factor, about 1 over the count of its rarest level."""
    return float(((x @ np.linalg.pinv(x.T @ x, hermitian=True)) * x).sum(axis=1).max())


def _adder(codes: Array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def _centred(x: Array, strata: Array, weights: Array) -> Array:
    add_up = _adder(strata)
    totals = add_up @ weights
    means = add_up @ (weights[:, None] * x) / np.where(totals > 0, totals, 1)[:, None]
    centred = x - means[strata]
    # What is the same throughout each stratum must leave no trace of rounding.
    return centred * (abs(centred).max(axis=0) > 1e-12 * abs(x).max(axis=0))


def _wald(score: Array, covariance: Array) -> tuple[float, int]:
    values, vectors = np.linalg.eigh(covariance)
    kept = values > _RANK_TOLERANCE * values.max()
    return float(((score @ vectors[:, kept]) ** 2 / values[kept]).sum()), int(kept.sum())


def log_rate_influence(events: Array, time: Array, units: Array, count: int) -> Array:
    """What each of `count` units adds to the log of a rate. The squares sum to its variance."""
    each, spent = (np.bincount(units, column, count) for column in (events, time))
    return each / each.sum() - spent / spent.sum()
