"""Dates and times from text, in the usual spellings, refusing any that could be misread."""

from __future__ import annotations

from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstats.cohort.files.options import Options
from covstats.cohort.files.text_column import Cells
from covstats.engine.blocks import Array

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_CLOCK = (
    r"(?:(?:[ T:]|, )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"(?: ?(?P<half>[ap])m)?(?: ?(?P<zone>z|utc|[-+]\d\d(?::?\d\d)?))?)?"
)
_DATE = rf"(?i)(?P<a>\d{{1,2}}|\d{{4}})[-/.](?P<b>\d\d?)[-/.](?P<c>\d{{1,2}}|\d{{4}}){_CLOCK}"
_DAY_FIRST = rf"(?i)^(\d\d?)(?:st|nd|rd|th|\.)?[- /]?({_MONTH})[-/., ]*(\d\d)"
_MONTH_FIRST = rf"(?i)^({_MONTH})[-/. ]+(\d\d?)(?:st|nd|rd|th)?[-/, ]+(\d\d)"
_ORDERS = {"dmy": "cba", "mdy": "cab", "ymd": "abc"}  # the parts that hold year, month and day
_EARLIEST, _LATE, _LATEST = np.array(["1800", "2200", "2900"], "datetime64[D]")
_LIFETIME = np.timedelta64(150 * 365, "D")
_DURATION = r"(?:-?\d+ days?,? \+?)?-?\d{1,5}:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"


def parse_dates(cells: Cells, options: Options) -> pd.DatetimeIndex | None:
    """The moment for each text, or None if the column is not one of dates."""
    if (iso := iso_dates(cells.texts)) is not None:
        return iso
    if 2 * cells.match(rf"(?i)\d+[-/.]\d+[-/.]\d.*|.*{_MONTH}.*\d\d.*").sum() < len(cells.texts):
        return None
    texts, named = _with_numbered_months(cells.texts)
    parts = pc.extract_regex(texts, f"^{_DATE}$")
    shaped = np.asarray(parts.is_valid())
    if 2 * shaped.sum() < len(shaped):
        return None
    days = _days(cells, parts, shaped, named, options)
    hour, minute, second = (_numbers(parts, part) for part in ("hour", "minute", "second"))
    half = np.asarray(pc.utf8_lower(parts.field("half")))
    impossible = (hour > np.where(half == "", 24, 12)) | (minute > 59) | (second > 60)
    _refuse(cells, ~shaped | np.isnat(days) | impossible)
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    clock = np.round(((hour * 60 + minute) * 60 + second) * 1e6).astype("timedelta64[us]")
    return _in_zone(cells, pd.DatetimeIndex(days + clock), parts.field("zone"))


def parse_durations(cells: Cells) -> pd.TimedeltaIndex | None:
    """Hours and minutes, as in 47:37, or None. A time of day is the time since midnight."""
    shaped = cells.match(_DURATION)
    if 2 * shaped.sum() <= len(shaped) or cells.match(r"1:(?:16|32|[1248]0|\d{3,})")[shaped].all():
        return None  # 1:20 and 1:40 are titres
    _refuse(cells, ~shaped)
    texts = pc.replace_substring_regex(cells.texts, r"^([^:]*:\d\d)$", r"\1:00")
    return pd.to_timedelta(texts.to_pylist())


def iso_dates(texts: pa.Array) -> pd.DatetimeIndex | None:
    try:
        texts[:10].cast(pa.timestamp("us"))  # fails sooner
        moments = np.asarray(texts.cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        return None
    return pd.DatetimeIndex(moments) if _plausible(moments).all() else None


def _plausible(moments: Array) -> Array:
    """Dates such as 9999-12-31 stand for "none", but all may have been shifted for anonymity."""
    days = moments.astype("datetime64[D]")
    possible = (days >= _EARLIEST) & (days < _LATEST)
    if not (possible & (days >= _LATE)).any():
        return possible
    middle = np.sort(days[possible])[(possible.sum() - 1) // 2]
    return possible & (days < max(_LATE, middle + _LIFETIME))


def _with_numbered_months(texts: pa.Array) -> tuple[pa.Array, Array]:
    """Mar 14, 2020 and 14MAR2020 as 14-3-2020, and which texts named their month."""
    named = pc.match_substring_regex(texts, f"(?i){_MONTH}")
    if pc.any(named).as_py():
        texts = pc.replace_substring_regex(texts, _DAY_FIRST, r"\1-\2-\3")
        texts = pc.replace_substring_regex(texts, _MONTH_FIRST, r"\2-\1-\3")
        for number, month in enumerate(_MONTHS, 1):
            texts = pc.replace_substring_regex(texts, f"(?i)-{month}[a-z]*-", f"-{number}-")
    return texts, np.asarray(named)


def _numbers(parts: pa.StructArray, part: str) -> Array:
    return np.asarray(pc.utf8_lpad(parts.field(part), 1, "0").cast(pa.float64()))


def _days(cells: Cells, parts: pa.Array, shaped: Array, named: Array, options: Options) -> Array:
    """Each text's day, under the one order of day, month and year that the column allows."""
    numbers = {part: _numbers(parts, part).astype(int) for part in "abc"}
    digits = {part: np.asarray(pc.binary_length(parts.field(part))) for part in "ac"}
    year_first, short = digits["a"] == 4, shaped & (digits["a"] < 4) & (digits["c"] < 4)
    unsure = shaped & ~year_first & ~named
    # A spreadsheet that expects the other order makes dates of only the days up to the 12th.
    stored, lower = year_first & shaped, np.maximum(numbers["b"], numbers["c"]) <= 12
    swappable = (
        unsure.any() and lower[stored].all() and (numbers["b"] != numbers["c"])[stored].any()
    )
    if swappable and options.swapped:
        b, c = numbers["b"], numbers["c"]
        numbers |= {"b": np.where(stored, c, b), "c": np.where(stored, b, c)}
    elif swappable and options.swapped is None and shaped.sum() > 2:
        raise cells.fault(
            stored,
            "all in the first 12 days of a month, among dates that were left as text. A "
            "spreadsheet has probably swapped their days and months. Read with swapped=True to "
            "swap them back, or with swapped=False if they are right",
        )
    order, readings = options.dates, {}
    for candidate in [order] if order else _ORDERS if short.any() else ["dmy", "mdy"]:
        rules = zip(_ORDERS["ymd"], _ORDERS["dmy"], _ORDERS[candidate], strict=True)
        year, month, day = (
            np.select([year_first, named], [numbers[a], numbers[b]], numbers[c])
            for a, b, c in rules
        )
        year = np.where(short, year + np.where(year < 70, 2000, 1900), year)
        readings[candidate] = _calendar(year, month, day)
    failures = {key: np.isnat(days[shaped]).sum() for key, days in readings.items()}
    days, *rivals = [readings[key] for key in readings if failures[key] == min(failures.values())]
    if np.isnat(days).any():
        return days
    # 14/03/20 could always be in 2014, but read in that way a column is usually more spread out.
    rivals = [r for r in rivals if r is not readings.get("ymd") or np.ptp(r) < np.ptp(days)]
    mixed = not order and options.swapped is None and unsure.any() and not unsure.all()
    if mixed or any((rival != days).any() for rival in rivals):
        raise cells.fault(
            unsure,
            f"{'among dates in another form, ' if mixed else ''}where the order of day, month and "
            "year is in doubt. Read with dates='dmy', dates='mdy' or dates='ymd'",
        )
    if (far := short & (days >= np.datetime64("2036"))).any():
        raise cells.fault(far, "whose century is in doubt. Save the years with four digits")
    return days


def _calendar(year: Array, month: Array, day: Array) -> Array:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    real = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(real & _plausible(days), days, np.datetime64("NaT", "D"))


def _refuse(cells: Cells, not_dates: Array) -> None:
    if not_dates.any():
        raise cells.fault(
            not_dates,
            f"which cannot be read like its other values. Read with {cells.as_missing(not_dates)} "
            f"if that means none, or with text=[{cells.name!r}]; or recode() it",
        )


def _in_zone(cells: Cells, local: pd.DatetimeIndex, zones: pa.Array) -> pd.DatetimeIndex:
    """Times with their one offset from UTC, or in UTC if the offset varies."""
    bare = np.asarray(pc.equal(zones, ""))
    if bare.all():
        return local
    if bare.any():
        raise cells.fault(bare, "without the time zone that its other times have. Correct them")
    offsets = pc.extract_regex(zones, r"(?P<sign>-?)\+?(?P<hour>\d\d|):?(?P<minute>\d*)")
    sign = np.where(pc.equal(offsets.field("sign"), "-"), -1, 1)
    minutes = (sign * (60 * _numbers(offsets, "hour") + _numbers(offsets, "minute"))).astype(int)
    _refuse(cells, abs(minutes) > 14 * 60)
    moments = (local - minutes.astype("timedelta64[m]")).tz_localize("UTC")
    if minutes[0] and not np.ptp(minutes):
        return moments.tz_convert(timezone(timedelta(minutes=int(minutes[0]))))
    return moments
