"""What stands for a missing value: the usual marks, and the codes that the analyst declares."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from covstats.formula.values import level_name

# Not "Na", which is sodium, nor "None", which is a level.
MARKS = (
    *("", ".", "?", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN"),
    *("NaT", "NULL", "null", "Null", "\\N", "missing", "Missing", "MISSING"),
)
DASHES = ("-", "--", "---", "–", "—")
# Missing among numbers and dates, but levels among categories.
NO_VALUE = r"(?i)na|unknown|unk|not (?:known|available|recorded|done)|0000-00-00.*|9999-99-99"

# A spreadsheet's errors. The first kind hides a value that a working formula would have given.
UNSAVED = "#UNSAVED!"
BROKEN = ("#NAME?", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", "#GETTING_DATA", "#ERROR!", UNSAVED)
ERRORS = (*BROKEN, "#N/A", "#NULL!", "#DIV/0!", "#NUM!")


def without_codes(column: pd.Series, codes: Sequence[Any]) -> pd.Series:
    """A column of any kind, missing where it holds one of the codes.

    Codes match by value, so that 99 finds 99.0, and "1900-01-01" finds that date.
    """
    texts = list(map(level_name, codes))
    if not texts or column.dtype.kind in "bm":
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        return column.cat.remove_categories([c for c in levels if level_name(c) in texts])
    if column.dtype.kind in "iuf":
        return column.mask(column.isin(pd.to_numeric(pd.Series(texts), errors="coerce")))
    if column.dtype.kind == "M":
        clock = column.dt.tz_localize(None).to_numpy("datetime64[us]")
        return column.mask(np.isin(clock, _moments(texts)))
    return column.mask(column.map(level_name).isin(texts))


def _moments(texts: Sequence[str]) -> Any:
    moments = []
    for text in texts:
        if text[4:5] == "-":
            with contextlib.suppress(ValueError):
                moments.append(pd.Timestamp(text).tz_localize(None).to_datetime64())
    return np.array(moments, "datetime64[us]")
