"""The four kinds of value that expressions work on, whatever dtype pandas held them in."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.engine.matrix import BYTES
from covstats.errors import DataError, examples
from covstats.formula import collation

DAY = 86_400.0
YES_NO = {
    **dict.fromkeys(("no", "n", "false", "0", "unchecked"), 0.0),  # REDCap's boxes are checked
    **dict.fromkeys(("yes", "y", "true", "1", "checked"), 1.0),
}
LOGICAL_LEVELS = ("No", "Yes")
_MOST_BANDS = 200
_FEW_LEVELS = 8
_BLOCK = 8192  # values that stay in the processor's cache
# By binary exponent, the power of ten that gives the decimals of which float32 is sure.
_SCALES = 10.0 ** np.clip((150 - np.arange(256)) * np.log10(2), 0, 22).astype(int)


@dataclass(frozen=True)
class Values:
    """A column or a constant.

    Numbers, logicals (0 or 1) and dates (seconds from 1970) are NaN where missing. Text is held
    as codes into `levels`, and is -1 where missing.
    """

    kind: Literal["number", "logical", "date", "text"]
    data: Array
    name: str = ""  # how messages refer to it
    levels: tuple[str, ...] = ()
    declared: bool = False  # text that is known to be categories, and so never taken for numbers
    ordered: bool = False
    zone: Any = None

    @property
    def missing(self) -> Array:
        return self.data < 0 if self.kind == "text" else np.isnan(self.data)

    def only(self, rows: Array) -> Values:
        """The same values, missing outside `rows`."""
        return replace(self, data=np.where(rows, self.data, -1 if self.kind == "text" else np.nan))

    def per_level(self, answers: Sequence[Any] | Array, missing: Any = np.nan) -> Array:
        """Spread one answer for each level over the rows."""
        return np.append(answers, missing)[self.data]

    def present_levels(self) -> Array:
        if len(self.levels) <= _FEW_LEVELS:  # where bincount is at its slowest
            return np.array([(self.data == code).any() for code in range(len(self.levels))], bool)
        return np.bincount(self.data.ravel() + 1, minlength=len(self.levels) + 1)[1:] > 0

    def numbers(self) -> Array:
        if self.kind == "date":
            raise DataError(
                f"{self.name} is a date, not a number. Subtract another date from it to get days, "
                f"or use year({self.name})."
            )
        if self.kind != "text":
            return as_typed(self.data)
        parsed = parse_numbers(self.levels)
        if self.declared and self.levels and np.isnan(parsed).all():  # number() would leave nobody
            self.refuse_levels(
                np.isnan(parsed),
                f"is not a number. Name a level, as in {self.name} == {self.levels[-1]!r}, or "
                f"write date({self.name}) for dates. For the codes behind a file's labels, read "
                f"with numbers=[{self.name.strip('`')!r}]",
            )
        self.refuse_levels(
            np.isnan(parsed),
            f"is not a number. Write number({self.name}) to treat such values as missing, "
            f"factor({self.name}) for categories, or date({self.name}) for dates",
        )
        return self.per_level(parsed)

    def logicals(self) -> Array:
        if self.kind == "logical":
            return self.data.astype(float, copy=False)
        if self.kind == "text":
            answers = np.array([YES_NO.get(level.strip().lower(), np.nan) for level in self.levels])
            if not (np.isnan(answers) & self.present_levels()).any():
                return self.per_level(answers)
        elif ((self.data == 0) | (self.data == 1) | self.missing).all():
            return self.numbers()
        found = self.as_text().without_empty_levels().levels
        shown = [repr(level) if self.kind == "text" else level for level in found[:5]]
        raise DataError(
            f"{self.name} must be 0/1, true/false or yes/no, but holds "
            f"{', '.join(shown)}{', ...' if found[5:] else ''}. Say which value counts as yes, "
            f"as in {self.name} == {'2' if '2' in shown else shown[-1]}."
        )

    def as_text(self) -> Values:
        """The values as categories, in their natural order."""
        if self.kind == "text":
            return self
        if self.kind == "logical":
            codes = np.where(self.missing, np.int8(-1), self.data).astype(np.int8)
            return Values("text", codes, self.name, LOGICAL_LEVELS, declared=True)
        codes, distinct = pd.factorize(self.data.ravel(), sort=True)
        labels = replace(self, data=distinct).to_pandas() if self.kind == "date" else distinct
        levels = tuple(map(level_name, labels))
        return with_levels(codes.reshape(self.data.shape), levels, self.name, declared=True)

    def spelling(self, level: str) -> str:
        """The level as it is here, where R's "FALSE" and "TRUE" are No and Yes."""
        if level in ("FALSE", "TRUE") and {*self.levels} <= {*LOGICAL_LEVELS}:
            return LOGICAL_LEVELS[level == "TRUE"]
        return level

    def recoded(self, levels: Sequence[str]) -> Values:
        """Text under another list of levels. A value that is not among them becomes missing."""
        position = {level: code for code, level in enumerate(levels)}
        codes = np.array([position.get(level, -1) for level in self.levels] + [-1], np.int32)
        return replace(self, data=codes[self.data], levels=tuple(levels))

    def without_empty_levels(self) -> Values:
        present = self.present_levels()
        kept = [level for level, found in zip(self.levels, present, strict=True) if found]
        return self if present.all() else self.recoded(kept)

    def refuse_levels(self, bad: Array, complaint: str) -> None:
        """Raise if a row holds one of the levels marked `bad`."""
        if bad.any() and len(found := np.flatnonzero(bad & self.present_levels())):
            shown = examples(self.levels[code] for code in found)
            raise DataError(f"{self.name} holds {shown}, which {complaint}.")

    def to_pandas(self) -> Any:
        if self.kind == "text":
            return pd.Categorical.from_codes(self.data, pd.Index(self.levels), self.ordered)
        if self.kind == "date":
            dates = pd.DatetimeIndex(np.round(self.data * 1e6).astype("datetime64[us]"))
            return dates.tz_localize("UTC").tz_convert(self.zone) if self.zone else dates
        if self.kind == "logical":
            missing = self.missing
            return (
                pd.arrays.BooleanArray(self.data == 1, missing) if missing.any() else self.data == 1
            )
        return self.data.astype(np.int64) if self.data.dtype == BYTES else self.data


def from_pandas(column: pd.Series, name: str) -> Values:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        return Values("logical" if dtype.kind == "b" else "number", column.to_numpy(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        levels = tuple(map(level_name, dtype.categories))
        text = with_levels(column.array.codes, levels, name, declared=True)
        return replace(text, ordered=bool(dtype.ordered))
    content = pd.api.types.infer_dtype(column, skipna=True)
    if dtype.kind == "M" or content in ("date", "datetime", "datetime64"):
        dates = pd.DatetimeIndex(column.astype(object) if content == "date" else column)
        seconds = np.where(dates.isna(), np.nan, dates.as_unit("us").asi8 / 1e6)
        return Values("date", seconds, name, zone=dates.tz)
    if dtype.kind == "m" or content in ("timedelta", "timedelta64"):
        return Values("number", pd.TimedeltaIndex(column).total_seconds().to_numpy() / DAY, name)
    if content in ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"):
        numbers = column.to_numpy(np.float32 if dtype == "Float32" else float, na_value=np.nan)
        return Values("logical" if content == "boolean" else "number", numbers, name)
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise DataError(f"{name} holds lists or other objects, not one value a row.") from error
    text = with_levels(codes, tuple(map(level_name, distinct)), name)
    return text.recoded(alphabetical(text.levels))


def as_typed(values: Array) -> Array:
    """Floats. Those of 4 bytes become the decimals that were typed, so that 5.7 is 5.7."""
    numbers = values.astype(float, copy=False)
    if values.dtype != np.float32 or values.ndim != 1:
        return numbers
    for block in np.split(numbers, range(_BLOCK, len(numbers), _BLOCK)):
        short = block.astype(np.float32)
        scale = _SCALES.take((short.view(np.uint32) >> 23) & 255)
        rounded = np.rint(block * scale) / scale
        typed = np.flatnonzero(rounded.astype(np.float32) == short)
        block[typed] = rounded[typed]
    return numbers


def with_levels(codes: Array, levels: tuple[str, ...], name: str, declared: bool = False) -> Values:
    """Text from codes. Levels that read alike, such as 1 and "1", become one."""
    text = Values("text", codes, name, levels, declared)
    return text if len(set(levels)) == len(levels) else text.recoded(list(dict.fromkeys(levels)))


def constant(value: float | bool | str, name: str = "") -> Values:
    if isinstance(value, str):
        return Values("text", np.array(0), name, (value,))
    return Values("logical" if isinstance(value, bool) else "number", np.array(float(value)), name)


def level_name(value: object) -> str:
    """One spelling for a level, so that 2, 2.0 and "2" are the same one."""
    if isinstance(value, bool | np.bool_):
        return LOGICAL_LEVELS[int(value)]
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.15g}"
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def alphabetical(levels: Sequence[str]) -> list[str]:
    """R's order in an English locale, except that bands such as <65 and 65-74 go by size."""
    banded = len(levels) <= _MOST_BANDS and any(map(collation.is_band, levels))
    return sorted(levels, key=collation.by_size if banded else collation.by_spelling)


def parse_numbers(levels: Sequence[str]) -> Array:
    return pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").to_numpy(float)


def settled(values: Values) -> Values:
    """Undeclared text as numbers, if that is what it holds: numbers must not become a factor."""
    if values.kind != "text" or values.declared or not re.search(r"\d", "".join(values.levels)):
        return values
    numeric = ~np.isnan(parse_numbers(values.levels))
    if 2 * numeric.sum() <= len(numeric) or any(re.match(r"0\d", x) for x in values.levels):
        return values
    return Values("number", values.numbers(), values.name)
