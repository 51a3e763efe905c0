"""Finding where an expression has learnt the value of a patient who lies far from the others."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from covstats.cohort.base import BaseCohort
from covstats.cohort.identifiers import GROUP
from covstats.engine.blocks import Array
from covstats.formula import evaluate, learn
from covstats.formula.bases import inner_of
from covstats.formula.expression import observed
from covstats.formula.syntax import Call, Constant, Node, columns_in, is_call, walk

_BY_RANK = ("ns", "bs", "rcs", "cut", "quantile", "min", "max", "range")
_FAR = 0.25  # of the others' range


def holds_outlier(written: Node, cohort: BaseCohort) -> bool:
    """Whether a knot, edge or limit that it learns is far beyond all but one or two patients."""
    for call in walk(written):
        if not (isinstance(call, Call) and is_call(call, *_BY_RANK) and call.children):
            continue
        x = learn(dict(call.keywords).get("x") or inner_of(call.children[0]), cohort)
        learnt = {*_listed(learn(call, cohort))} - {*_listed(call), *_listed(x)}
        if not (learnt and columns_in(x)):
            continue
        each = cohort.counted_parts(columns_in(x)).each(functools.partial(_ends, x))
        lows, highs = np.sort(np.hstack(each))
        if len(lows) < GROUP:
            return True
        ends = np.array([lows[GROUP - 1], highs[-GROUP]])
        low, high = ends + _FAR * np.ptp(ends) * np.array([-1, 1])
        if ends[0] > 0 and _is_skewed(x, cohort):  # then a long upper tail sets nobody apart
            high = ends[1] * (ends[1] / ends[0]) ** _FAR
        if any(not low <= value <= high for value in learnt):
            return True
    return False


def _is_skewed(x: Node, cohort: BaseCohort) -> bool:
    """Whether the bulk of the values is more nearly symmetric on the log scale."""
    low, median, high = observed(x, cohort).tally().quantile([0.1, 0.5, 0.9])
    return low > 0 and abs(median - np.sqrt(low * high)) < abs(median - (low + high) / 2)


def _listed(node: Node) -> Iterator[float]:
    """The numbers that `learn` may have written in, which stand in c() or in brackets."""
    for part in walk(node):
        if isinstance(part, Call) and is_call(part, "c", "("):
            values = (arg.value for arg in part.args if isinstance(arg, Constant))
            yield from (v for v in values if isinstance(v, float) and np.isfinite(v))


def _ends(x: Node, cohort: BaseCohort) -> Array:
    values = evaluate(x, cohort).numbers()
    if (copies := cohort.frequencies()) is not None:
        return outermost(values.repeat(copies.clip(0, GROUP).astype(int)), None, GROUP)
    return outermost(values, cohort.repeating_patients, GROUP)


def outermost(values: Array, patients: Array | None, count: int) -> Array:
    """The least values of the lowest patients, above the greatest of the highest, inwards."""
    known = ~np.isnan(values)
    lows = highs = values[known]
    if patients is not None:
        own = pd.Series(lows).groupby(patients[known])
        lows, highs = own.min().to_numpy(), own.max().to_numpy()
    return np.array([np.sort(lows)[:count], np.sort(highs)[::-1][:count]])
