"""P-values adjusted for the number of tests, as R's `p.adjust` gives them."""

import numpy as np

from covstats.engine.blocks import Array
from covstats.extras import library

ADJUSTMENTS = {
    "holm": "Holm's method",
    "bonferroni": "Bonferroni's method",
    "fdr": "Benjamini and Hochberg's false discovery rate",
}
_IN_STATSMODELS = {"bonferroni": "bonferroni", "fdr": "fdr_bh"}


def adjusted(p_values: Array, method: str) -> Array:
    """Missing p-values stay missing, and do not count as tests."""
    order = np.argsort(p_values, kind="stable")[: np.count_nonzero(~np.isnan(p_values))]
    rising, result = p_values[order], np.full(len(p_values), np.nan)
    if method == "holm":  # statsmodels collects garbage here, which takes longer than a screen
        rising = np.maximum.accumulate(rising * np.arange(len(rising), 0, -1)).clip(max=1)
    elif method in _IN_STATSMODELS and len(rising):
        multipletests = library("statsmodels.stats.multitest").multipletests
        rising = multipletests(rising, method=_IN_STATSMODELS[method])[1]
    result[order] = rising
    return result
