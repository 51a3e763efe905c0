"""Copies between a cohort and its user, so that neither can change the other's frame."""

import numpy as np
import pandas as pd

from covstats.engine.matrix import BYTES, Array
from covstats.formula.variable import is_binary

# From pandas 3 a shallow copy is independent of the original.
_DEEP = int(pd.__version__.split(".")[0]) < 3
_MANY_ROWS = 10_000


def own_copy(frame: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """And whether 0/1 columns were narrowed to bytes, which spares most of a deep copy."""
    narrows = _DEEP and len(frame) > _MANY_ROWS and frame.columns.is_unique
    if not narrows or (frame.dtypes == BYTES).any():
        return frame.copy(deep=_DEEP), False
    integers = frame.columns[frame.dtypes == np.int64]
    flags = [name for name in integers if is_binary(frame[name].to_numpy())]
    return frame.astype(dict.fromkeys(flags, BYTES)), True


def short_numbers(frame: pd.DataFrame) -> dict[str, Array]:
    """A short frame's columns of numbers all at once, since pandas is slow to hand out each."""
    found: dict[str, Array] = {}
    for kind in map(np.dtype, (np.float64, np.int64)) if len(frame) <= _MANY_ROWS else ():
        own = frame.iloc[:, [k for k, dtype in enumerate(frame.dtypes.tolist()) if dtype == kind]]
        found |= zip(own.columns.tolist(), np.ascontiguousarray(own.to_numpy().T), strict=True)
    return found


def users_copy(frame: pd.DataFrame, narrowed: bool) -> pd.DataFrame:
    if narrowed:
        return frame.astype(dict.fromkeys(frame.columns[frame.dtypes == BYTES], np.int64))
    return frame.copy(deep=_DEEP)
