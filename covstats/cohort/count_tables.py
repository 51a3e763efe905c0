"""Telling a table of counts from a list of patients."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd


def is_grid(count: int, columns: Iterable[pd.Series]) -> bool:
    """Whether `count` rows hold one for each combination of some categories among the `columns`."""
    patterns, found, grid = np.zeros(count, np.intp), 1, 1
    for column in columns:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        if len(distinct) <= count / 2:
            patterns, combinations = pd.factorize(patterns * len(distinct) + codes)
            grid *= len(distinct) if len(combinations) > found else 1
            found = len(combinations)
        if found == count or grid > 2 * count:
            break
    return found == count and grid <= 2 * count
