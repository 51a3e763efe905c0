"""How `cohort.frame` shows that its columns are prepared, so that they are never prepared twice."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from covstats.cohort.operations import Preparation

_KEY = "covstats"


@dataclass(frozen=True, eq=False)
class PreparedColumn:
    """A column that was changed under its own name."""

    values: pd.Series  # as the change left them
    steps: Preparation = ()  # those that it went through before it came to this cohort

    def vouches_for(self, column: pd.Series) -> bool:
        """pandas keeps `attrs` when a column is overwritten, so the values have to bear it out."""
        if column.equals(self.values):
            return True
        given = column.dropna()
        own = self.values[self.values.isin(given)]  # a few rows need no table of all the values
        if not given.isin(own).all():
            return False
        # Codes that were swapped are the same values, but in other numbers.
        is_whole = column.index.equals(self.values.index)
        return not is_whole or given.value_counts().to_dict() == own.value_counts().to_dict()


class Mark(str):
    """To pandas, and in any file that the frame is written to, this is only the word "prepared"."""

    columns: Mapping[str, PreparedColumn]

    def __new__(cls, columns: Mapping[str, PreparedColumn]) -> Self:
        mark = super().__new__(cls, "prepared")
        mark.columns = columns
        return mark

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def marked(frame: pd.DataFrame, prepared: Mapping[str, PreparedColumn]) -> pd.DataFrame:
    if prepared:
        frame.attrs = {**frame.attrs, _KEY: Mark(prepared)}
    return frame


def take_mark(frame: pd.DataFrame) -> dict[str, PreparedColumn]:
    """Remove a frame's mark, and return as much of it as still holds."""
    mark = frame.attrs.get(_KEY)
    frame.attrs = {key: value for key, value in frame.attrs.items() if key != _KEY}
    if not isinstance(mark, Mark):
        return {}
    claims = mark.columns.items()
    return {name: one for name, one in claims if name in frame and one.vouches_for(frame[name])}
