"""Functions of text. Each works on the distinct values, and a missing value stays missing."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.errors import FormulaError
from covstats.formula.lists import FALSE, Constants, constant_texts, finite, is_set
from covstats.formula.values import Values, alphabetical, constant, with_levels

_SPACE, _NOTHING = constant(" "), constant("")


def as_character(x: Values) -> Values:
    """Plain text, with true and false spelt as in R. The levels keep their order."""
    text = replace(x.as_text(), declared=False, ordered=False)
    return replace(text, levels=("FALSE", "TRUE")) if x.kind == "logical" else text


def rewritten(change: Callable[[str], str], x: Values) -> Values:
    text = as_character(x)
    return _sorted(text.data, [change(level) for level in text.levels])


def substr(x: Values, start: Values, stop: Values) -> Values:
    first, last = max(int(finite(start)), 1), max(int(finite(stop)), 0)
    return rewritten(lambda level: level[first - 1 : last], x)


def paste(x: Values, *more: Values, sep: Values = _SPACE) -> Values:
    codes, found = combinations([as_character(each) for each in (x, *more)])
    (mark,) = constant_texts(sep)
    return _sorted(codes, [mark.join(parts) for parts in found])


def paste0(x: Values, *more: Values) -> Values:
    return paste(x, *more, sep=_NOTHING)


def nchar(x: Values) -> Values:
    text = as_character(x)
    return Values("number", text.per_level([len(level) for level in text.levels]))


def startswith(x: Values, prefix: Constants | Values) -> Values:
    text, prefixes = x.as_text(), tuple(constant_texts(prefix))
    return Values("logical", text.per_level([level.startswith(prefixes) for level in text.levels]))


def endswith(x: Values, suffix: Constants | Values) -> Values:
    text, suffixes = x.as_text(), tuple(constant_texts(suffix))
    return Values("logical", text.per_level([level.endswith(suffixes) for level in text.levels]))


def grepl(
    pattern: Values, x: Values, ignore_case: Values = FALSE, *, fixed: Values = FALSE
) -> Values:
    # Arrow's RE2 knows R's classes, such as [[:digit:]], and no pattern can make it hang.
    import pyarrow as pa
    import pyarrow.compute as pc

    text, (wanted,) = as_character(x), constant_texts(pattern)
    search = pc.match_substring if is_set(fixed) else pc.match_substring_regex
    try:
        found = search(pa.array(text.levels, pa.string()), wanted, ignore_case=is_set(ignore_case))
    except pa.ArrowInvalid as error:
        raise FormulaError(
            f"Cannot use the pattern {wanted!r}: {error}. For plain text, add fixed = TRUE."
        ) from None
    return Values("logical", text.per_level(found.to_pylist()))


def combinations(texts: Sequence[Values]) -> tuple[Array, list[tuple[str, ...]]]:
    """Each row's combination of levels, and those that occur. The last text changes fastest."""
    columns = np.broadcast_arrays(*(text.data for text in texts))
    known = np.logical_and.reduce([column >= 0 for column in columns])
    place = np.zeros(known.sum(), np.intp)
    found: list[tuple[str, ...]] = [()]
    for text, column in zip(texts, columns, strict=True):
        count = len(text.levels)
        place, keys = pd.factorize(place * count + column[known], sort=True)
        found = [(*found[key // count], text.levels[key % count]) for key in keys]
    codes = np.full(known.shape, -1)
    codes[known] = place
    return codes, found


def _sorted(codes: Array, levels: Sequence[str]) -> Values:
    text = with_levels(codes, tuple(levels), "")
    return text.recoded(alphabetical(text.levels))
