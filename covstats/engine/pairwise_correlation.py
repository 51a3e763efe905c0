"""Pearson's and Spearman's correlations, each pair on the rows where both are observed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import special

from covstats.engine.blocks import Array, share_out, sum_blocks
from covstats.engine.group_tests import midranks
from covstats.engine.ranks import dense_rank


def correlate(
    columns: Sequence[Array], first: Sequence[int], second: Sequence[int], ranks: bool
) -> tuple[Array, Array]:
    """Correlations of the `first` columns with the `second`, and the rows behind each.

    Missing values are NaN. Columns may be of any numeric type.
    """
    seen = [~np.isnan(column) for column in columns]
    places = [_places(c, s) if ranks else None for c, s in zip(columns, seen, strict=True)]
    scores = [
        c if p is None else midranks(p, s)[0] for c, p, s in zip(columns, places, seen, strict=True)
    ]
    r, n = _pearson(scores, seen, first, second)

    # A column is ranked again where its partner lacks some of its rows.
    observed = [np.count_nonzero(mask) for mask in seen]
    cells = defaultdict(list)  # a square matrix holds each pair twice
    for a, b in np.argwhere(n > 2).tolist():
        pair = frozenset([first[a], second[b]])
        if any(places[k] is not None and observed[k] > n[a, b] for k in pair):
            cells[pair].append((a, b))

    def again(pair: frozenset[int]) -> None:
        rows = np.flatnonzero(np.logical_and(*(seen[k] for k in pair)))
        x, y = (
            columns[k][rows] if (p := places[k]) is None else midranks(p[rows])[0] for k in pair
        )
        x, y = x - x.mean(dtype=float), y - y.mean(dtype=float)
        for cell in cells[pair]:
            r[cell] = x @ y / (np.sqrt((x @ x) * (y @ y)) or np.nan)

    share_out(again, list(cells), len(seen[0]))
    return r.clip(-1, 1), n


def correlation_p(r: Array, n: Array) -> Array:
    """`cor.test`'s t approximation."""
    return special.betainc(np.where(n > 2, n / 2 - 1, np.nan), 0.5, 1 - r**2)


def _places(column: Array, seen: Array) -> Array | None:
    """Positions among the distinct values; None for two values or fewer, which need no ranking."""
    values = column[seen]
    if not len(values) or ((values == values.min()) | (values == values.max())).all():
        return None
    places = np.zeros(len(column), np.intp)
    places[seen] = dense_rank(values)[0]
    return places


def _pearson(
    columns: Sequence[Array], seen: Sequence[Array], first: Sequence[int], second: Sequence[int]
) -> tuple[Array, Array]:
    centres = np.array(
        [c.mean(dtype=float, where=s) if s.any() else 0 for c, s in zip(columns, seen, strict=True)]
    )

    def sums(rows: slice) -> tuple[Array, ...]:
        there = np.array([mask[rows] for mask in seen])
        z = np.where(there, np.array([c[rows] for c in columns]) - centres[:, None], 0)
        x, y, has_x, has_y = z[first], z[second].T, there[first] * 1.0, there[second].T * 1.0
        return has_x @ has_y, x @ has_y, has_x @ y, x**2 @ has_y, has_x @ y**2, x @ y

    n, x, y, xx, yy, xy = sum_blocks(sums, len(seen[0]))
    spread_x, spread_y = n * xx - x**2, n * yy - y**2
    varies = (n > 2) & (spread_x > 1e-10 * n * xx) & (spread_y > 1e-10 * n * yy)
    return (n * xy - x * y) / np.sqrt(np.where(varies, spread_x * spread_y, np.nan)), n.astype(int)
