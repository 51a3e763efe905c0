"""Dates in expressions. The difference of two dates is in days."""

from dataclasses import replace

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError
from covstats.formula.values import DAY, Values, from_pandas

_UNITS = {"sec": 1, "min": 60, "hour": DAY / 24, "day": DAY, "week": 7 * DAY}
_MAX_SHIFT = 100_000
_LAST_SERIAL = 80_000  # a day in 2119


def date(x: Values, format: Values | None = None) -> Values:
    """Dates from text: year first, unless a format such as "%d/%m/%Y" is given."""
    if x.kind == "date":
        return x
    if x.kind == "number" and not format and ((x.data > 0) & (x.data < _LAST_SERIAL)).any():
        raise DataError(
            f"{x.name} holds numbers, not dates. If they are a spreadsheet's serial numbers, write "
            f'date("1899-12-30") + {x.name}; if they are years, date({x.name}, "%Y").'
        )
    text = x.as_text()
    if format and (format.kind != "text" or format.data.ndim):
        raise FormulaError(f'A format is quoted text, such as "%d/%m/%Y", unlike {format.name}.')
    pattern = format.levels[0] if format else "ISO8601"
    try:
        parsed = pd.to_datetime(
            pd.Series(text.levels, dtype=object), format=pattern, errors="coerce"
        )
    except ValueError as error:
        raise DataError(f"Cannot read {x.name} as dates: {error}") from error
    text.refuse_levels(
        parsed.isna().to_numpy(),
        f'is not a date. Give the format, as in date({x.name}, "%d/%m/%Y"), or declare the '
        "value missing when the file is read",
    )
    dates = from_pandas(parsed, x.name)
    return replace(dates, data=text.per_level(dates.data))


def day(x: Values, format: Values | None = None, *, origin: Values | None = None) -> Values:
    """R's as.Date: the day on the local calendar, without its time. Numbers count from `origin`."""
    dates = shifted(date(origin), x.numbers()) if origin and x.kind == "number" else date(x, format)
    local = replace(dates, data=dates.data.ravel()).to_pandas().tz_localize(None).normalize()
    midnights = from_pandas(pd.Series(local), x.name)
    return replace(midnights, data=midnights.data.reshape(dates.data.shape))


def difftime(time1: Values, time2: Values, *, units: Values | None = None) -> Values:
    unit = units.levels[0].removesuffix("s") if units and units.levels else None
    if unit not in _UNITS:
        raise FormulaError(
            'difftime needs its units, as in units = "days": secs, mins, hours, days or weeks.'
        )
    return elapsed(time2, time1, _UNITS[unit])


def on_one_clock(*operands: Values) -> list[Values]:
    """Dates that can be compared. A date typed as text takes the time zone of the others."""
    dates = [date(operand) for operand in operands]
    zone = next((d.zone for d in dates if d.zone), None)
    for i, d in enumerate(dates):
        if zone and not d.zone and not d.missing.all():
            if d.data.ndim:
                names = " and ".join(operand.name for operand in operands)
                raise DataError(f"Of {names}, only some have a time zone. Give one to all or none.")
            local = pd.Timestamp(float(d.data), unit="s").tz_localize(zone, True, "shift_forward")
            dates[i] = replace(d, data=np.array(local.timestamp()))
    return [replace(d, zone=zone) for d in dates]


def shifted(start: Values, days: Array) -> Values:
    if (np.abs(days) > _MAX_SHIFT).any():
        raise DataError(f"{start.name} cannot move by more than {_MAX_SHIFT:,} days.")
    return replace(start, data=start.data + days * DAY)


def elapsed(start: Values, end: Values, unit: float) -> Values:
    start, end = on_one_clock(start, end)
    return Values("number", (end.data - start.data) / unit)


def calendar(x: Values, part: str) -> Values:
    dates = date(x)
    parts = getattr(replace(dates, data=dates.data.ravel()).to_pandas(), part)
    return Values("number", parts.to_numpy(float).reshape(dates.data.shape))
