"""Data frames that R saved, in .rds and .RData files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from covstats.cohort.files.grid import Grid
from covstats.cohort.files.options import Options, chosen
from covstats.cohort.files.typed import times
from covstats.errors import FileError, examples

SIGNATURES = (b"X\n\0\0\0", b"RDX2\n", b"RDX3\n", b"RDA2\n", b"RDA3\n")
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


class Vector(NamedTuple):
    """One of R's objects. rdata's own conversion would drop its labels and its time zone."""

    values: Any
    attributes: Mapping[str, Vector]

    def get(self, attribute: str, default: Any = ()) -> Any:
        return self.attributes[attribute].values if attribute in self.attributes else default


def read_r(data: bytes, options: Options) -> list[Grid]:
    from rdata import conversion, parser

    session, kinds = data.startswith(b"RD"), parser.RObjectType
    parsed = parser.parse_data(data, extension=".rda" if session else ".rds")
    encoding = options.encoding or parsed.extra.encoding or "utf-8"
    text = conversion.SimpleConverter(default_encoding=encoding).convert

    def named(link: Any) -> dict[str, Vector]:
        """Attributes, and the objects of a session, are chains of names and values."""
        found = {}
        while link is not None and link.info.type == kinds.LIST:
            found[text(link.tag)], link = vector(link.value[0]), link.value[1]
        return found

    def vector(item: Any) -> Vector:
        each = {kinds.STR: text, kinds.VEC: vector}.get(item.info.type)
        return Vector(list(map(each, item.value)) if each else item.value, named(item.attributes))

    objects = named(parsed.object) if session else {"": vector(parsed.object)}
    frames = [name for name, item in objects.items() if "data.frame" in item.get("class")]
    if not frames:
        raise FileError("It holds no data frame.")
    if options.sheet is None and len(frames) > 1:
        raise FileError(f"It holds {examples(frames, 10)}. Choose one with sheet={frames[0]!r}.")
    return [_grid(objects[name], name) for name in chosen(options.sheet or "*", frames)]


def _grid(frame: Vector, sheet: str) -> Grid:
    names, columns, labels, value_labels = frame.get("names"), [], {}, {}
    for name, vector in zip(names, frame.values, strict=True):
        nested = isinstance(vector.values, list) and any(
            isinstance(v, Vector) for v in vector.values[:1]
        )
        if nested or np.prod(vector.get("dim")[1:]) > 1:
            raise FileError(
                f"Its column {name} is a list or a matrix. Drop it in R, and save again."
            )
        columns.append(_column(vector))
        if "label" in vector.attributes:
            labels[name] = str(vector.get("label")[0])
        if codes := vector.attributes.get("labels"):  # from haven, whose missing codes are NaN
            pairs = zip(
                pa.array(codes.values, from_pandas=True).to_pylist(),
                codes.get("names"),
                strict=False,
            )
            value_labels[name] = {code: label for code, label in pairs if code is not None}
    rows = np.arange(len(columns[0])) + 1
    return Grid(
        names,
        columns,
        rows,
        typed=set(names),
        labels=labels,
        value_labels=value_labels,
        sheet=sheet,
    )


def _column(vector: Vector) -> Any:
    values, classes = vector.values, set(vector.get("class"))
    if "factor" in classes:
        levels = vector.get("levels")  # of which addNA() makes one None
        texts = np.array([None, *levels], object)[np.ma.filled(values, 0)]
        return pd.Categorical(texts, pd.Index(levels).dropna(), "ordered" in classes)
    if "integer64" in classes:
        whole = np.ma.getdata(values).view(np.int64)
        return pa.array(whole, mask=whole == np.iinfo(np.int64).min)
    if isinstance(values, list):
        absent = vector.get("na_values")
        return pa.array([None if text in absent else text for text in values], pa.string())
    if not classes & {"Date", "POSIXct", "difftime", "haven_labelled_spss"}:
        return pa.array(values, from_pandas=True)
    counts = np.asarray(pa.array(values, from_pandas=True).cast(pa.float64()))
    if "Date" in classes:
        return times(np.floor(counts), "D", "1970")
    if "difftime" in classes:
        return times(counts * _SECONDS[vector.get("units")[0]], "s", None)
    if "POSIXct" in classes:  # by R's custom, UTC stands for no time zone
        zone = vector.get("tzone", [""])[0]
        moments = times(counts, "s", "1970")
        return moments if zone == "UTC" else moments.cast(pa.timestamp("us", zone or "UTC"))
    low, high = vector.get("na_range", (np.inf, np.inf))
    declared = np.isin(counts, vector.get("na_values")) | (counts >= low) & (counts <= high)
    return pa.array(np.where(declared, np.nan, counts), from_pandas=True)
