"""Values to JSON and back. A JSON list is a tuple, and a JSON object names its `type`."""

from __future__ import annotations

import dataclasses
import functools
import math
import sys
import types
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.core.family import FAMILIES, Family
from covstats.errors import FileError
from covstats.prose import Text
from covstats.saving import estimators, tags, version1_learners
from covstats.saving.envelope import packed, unpacked
from covstats.steps.calibrators import Calibration

_DTYPES = {"bool": "?", "integer": "<i8", "number": "<f8"}
_MOST_LISTED = 10_000  # nobody reads a longer array, so it is packed


def encode(value: Any, censor: Callable[[Any], Any]) -> Any:
    """`censor` sees every value first, and returns what may be written of it."""
    value = censor(value.item() if isinstance(value, np.generic) else value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "number", "value": str(value)}
    if isinstance(value, Text):
        return {"type": "text", "parts": encode(value.parts, censor)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple):
        return [encode(item, censor) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return _encoded_array(value)
    if isinstance(value, pd.DataFrame):
        rows = [{k: _cell(v) for k, v in row.items()} for row in value.to_dict("records")]
        numeric = list(value.select_dtypes("number"))
        return {"type": "table", "columns": list(value), "numeric": numeric, "rows": rows}
    parts: dict[str, Any]
    if isinstance(value, list | range | np.ndarray):
        tag, parts = "list", {"items": tuple(value)}
    elif isinstance(value, Mapping):
        tag, parts = "mapping", {"items": tuple(value.items())}
    elif isinstance(value, Family):
        tag, parts = "family", {"name": value.name, **dataclasses.asdict(value)}
    elif tag := tags.TAGS.get(type(value), ""):
        parts = {"coefficients": value.tidy()} if type(value) in tags.WITH_COEFFICIENTS else {}
        fields = tags.fields_of(tags.KINDS[tag][0])
        parts |= {name: getattr(value, attribute) for name, attribute in fields.items()}
    else:
        tag, parts = estimators.TAG, estimators.taken_apart(value)
    return {"type": tag} | {name: encode(part, censor) for name, part in parts.items()}


def decode(data: Any, trust: Collection[str]) -> Any:
    if isinstance(data, list):
        return tuple([decode(item, trust) for item in data])
    if not isinstance(data, dict):
        return data
    tag = data["type"]
    if tag == "table":
        table = pd.DataFrame(data["rows"], columns=data["columns"])
        return table.astype(dict.fromkeys(data["numeric"], float))
    if tag == "array":
        dtype = _DTYPES[data["of"]]
        values = np.frombuffer(unpacked(data), dtype) if "zlib" in data else data["values"]
        return np.array(values, dtype).reshape(data["shape"])
    parts = {name: decode(part, trust) for name, part in data.items() if name != "type"}
    if tag == "number":
        return float(parts["value"])
    if tag == "text":
        return Text(*parts["parts"])
    if tag in ("list", "mapping"):
        return (list if tag == "list" else dict)(parts["items"])
    if tag == "family":
        if (name := parts.pop("name")) not in FAMILIES:
            raise FileError(
                f"Its family {str(name)[:40]!r} is unknown here. Import the module that defines "
                "it, or upgrade covstats."
            )
        return FAMILIES[name](**parts)
    if tag == estimators.TAG:
        return estimators.put_together(parts, trust)
    if tag in version1_learners.TAGS:
        return version1_learners.put_together(tag, parts, trust)
    if tag not in tags.KINDS:
        raise FileError(f"It holds a {str(tag)[:40]!r}, which is unknown here. Upgrade covstats.")
    return _built(tag, parts)


def _built(tag: str, parts: dict[str, Any]) -> Any:
    kind = tags.KINDS[tag][0]
    fields, hints = tags.fields_of(kind), _hints(kind)
    given: dict[str, Any] = {}
    if kind in tags.WITH_COEFFICIENTS:
        parts.pop("coefficients", None)
    for name, part in parts.items():
        if name not in fields:
            raise FileError(f"Its {tag} has a {name[:40]!r}, unknown here. Upgrade covstats.")
        if not _conforms(part, hints[fields[name]]):
            raise ValueError(f"the {name} of its {tag} cannot be a {type(part).__name__}")
        given[fields[name]] = part
    value = kind(**given)
    tags.check(value)
    return value


@functools.cache
def _hints(kind: type) -> dict[str, Any]:
    """The types of a dataclass's fields, some of whose names are imported only for type checks."""
    known: dict[str, Any] = {"Calibration": Calibration, "Cohort": Cohort}
    known |= {base.__name__: base for one in tags.TAGS for base in one.__mro__}
    own = vars(sys.modules[kind.__module__])
    hints = typing.get_type_hints(kind, localns={k: own.get(k, v) for k, v in known.items()})
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _conforms(value: Any, hint: Any) -> bool:
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_conforms(value, option) for option in args)
    if origin is typing.Literal:
        return isinstance(value, str) and value in args
    if origin is tuple and args[1:] == (...,):
        return isinstance(value, tuple | list) and all(_conforms(x, args[0]) for x in value)
    if origin in (int, float, bool):
        return isinstance(value, int | float) and (origin is not bool or value in (0, 1))
    return origin is Any or not isinstance(origin, type) or isinstance(value, origin)


def _encoded_array(array: np.ndarray) -> dict[str, Any]:
    of = {"b": "bool", "f": "number"}.get(array.dtype.kind, "integer")
    head = {"type": "array", "of": of, "shape": list(array.shape)}
    if array.size > _MOST_LISTED:
        return head | packed(array.astype(_DTYPES[of]).tobytes())
    return head | {"values": [_cell(value) for value in array.ravel().tolist()]}


def _cell(value: Any) -> Any:
    """JSON has no NaN or infinity, so among numbers they are the texts "nan", "inf" and "-inf"."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
