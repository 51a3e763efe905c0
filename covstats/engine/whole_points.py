"""Round cut-offs for a number, and whole points for its bands, that lose least of a predictor."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from covstats.engine.blocks import Array, gram, sum_blocks
from covstats.engine.coarsening import FEWEST, roundest

MOST_BANDS = 5
_SMALLEST_BAND = 0.04  # of the rows
_CANDIDATES = np.arange(1, 20) / 20  # quantiles
_LEEWAY = 0.06  # in quantiles, within which a cut-off moves to a round number
_NEGLIGIBLE = 0.002  # a share of the variance that is not worth another band, or more points


def cut_offs(x: Array, effect: Array, weights: Array) -> list[float]:
    """The lower limits of the bands after the first, within which `effect` varies least."""
    order = np.argsort(x, kind="stable")
    x, effect, weights = x[order], effect[order], weights[order]
    near = (np.clip(_CANDIDATES + side, 0, 1) for side in (-_LEEWAY, _LEEWAY))
    lows, highs = (np.quantile(x, shares, method="lower") for shares in near)
    cuts = np.unique([0 - roundest(-high, -low) for low, high in zip(lows, highs, strict=True)])
    places = np.array([0, *x.searchsorted(cuts), len(x)])
    effect = effect - np.average(effect, weights=weights)
    mass, sums = (np.append(0, np.cumsum(own))[places] for own in (weights, weights * effect))
    best, explained, negligible = [], 0.0, _NEGLIGIBLE * weights @ effect**2
    for count in range(1, min(MOST_BANDS, len(cuts) + 1)):
        inner = np.array([*itertools.combinations(range(1, len(cuts) + 1), count)])
        edges = np.pad(inner, [(0, 0), (1, 1)], constant_values=(0, len(cuts) + 1))
        edges = edges[np.diff(places[edges]).min(axis=1) >= max(FEWEST, _SMALLEST_BAND * len(x))]
        between = (np.diff(sums[edges]) ** 2 / np.diff(mass[edges])).sum(axis=1)
        if between.max(initial=0) > explained + negligible:
            best, explained = cuts[edges[between.argmax(), 1:-1] - 1].tolist(), between.max()
    return best


def whole_points(
    codes: Sequence[Array], sizes: Sequence[int], predictor: Array, weights: Array, most: int
) -> list[Array]:
    """For each item's bands, points from 0 whose totals follow `predictor`, up to `most`.

    The bands' effects come from least squares. Of the units by which they can be divided before
    rounding, the largest is taken that does about as well as any.
    """
    pairs = [*zip(codes, sizes, strict=True)]
    means = np.concatenate([np.bincount(own.astype(np.intp), weights, n) for own, n in pairs])
    means, y = means / weights.sum(), predictor - np.average(predictor, weights=weights)

    def block(rows: slice) -> tuple[Array, Array]:
        x = np.vstack([np.arange(n)[:, None] == own[rows] for own, n in pairs]).T - means
        return gram(x, weights[rows]), (weights[rows] * y[rows]) @ x

    squares, products = sum_blocks(block, len(y))
    starts = np.cumsum(sizes)[:-1]
    effects = [
        own - own.min() for own in np.split(np.linalg.lstsq(squares, products, 1e-10)[0], starts)
    ]
    spans = np.array([own.max() for own in effects])
    if not spans.max() > 1e-12:
        return [np.zeros(n, int) for n in sizes]
    units = spans.max() / np.arange(1, most + 0.5, 0.05)
    units = units[np.rint(spans / units[:, None]).sum(axis=1) <= max(most, 1)]
    units = np.append(spans.max() / 0.51, units)  # at which only the strongest has a point
    points = np.rint(np.concatenate(effects) / units[:, None])
    kept = (points @ products) ** 2 / ((points @ squares) * points).sum(axis=1) / (weights @ y**2)
    return np.split(points[np.argmax(kept >= kept.max() - _NEGLIGIBLE)].astype(int), starts)
