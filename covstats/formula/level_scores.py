"""Numbers for the levels of a factor, as tests for trend need them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError, examples
from covstats.formula.expression import Source
from covstats.formula.values import level_name
from covstats.formula.variable import Variable, ordered_levels

Scores = Mapping[Any, float] | Sequence[Any]  # each level's number, or the levels in rising order


def level_scores(variable: Variable, source: Source, scores: Scores | None) -> Array:
    """By default 1, 2, 3, ... in the levels' own order, if they have one."""
    order = ordered_levels(variable.expression, source) if scores is None else scores
    if order is None:
        raise DataError(
            f"The levels of {variable.name} have no stated order. Give it from lowest to highest, "
            f"as in scores=[{examples(variable.levels)}]."
        )
    if isinstance(order, str) or not isinstance(order, Collection):
        raise OptionError(f"scores takes a list of the levels, or a dictionary, not {order!r}.")
    given = order if isinstance(order, Mapping) else {k: i for i, k in enumerate(order, 1)}
    by_level = {level_name(level): score for level, score in given.items()}
    numbers = pd.to_numeric([by_level.get(level) for level in variable.levels], errors="coerce")
    if not np.isfinite(numbers).all():
        raise OptionError(f"scores needs a number for each of {examples(variable.levels, 20)}.")
    return numbers


def scores_in_words(variable: Variable, numbers: Array) -> str:
    used = sorted(zip(numbers.tolist(), variable.levels, strict=True))
    return ", ".join(f"{level}: {score:g}" for score, level in used)
