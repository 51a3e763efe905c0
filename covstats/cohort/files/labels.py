"""Codes with value labels, as Stata, SPSS and SAS keep them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from covstats.cohort.files.options import Options
from covstats.errors import examples
from covstats.formula.values import YES_NO, Values, level_name, with_levels

_FEW = 5


def labelled(
    name: str, column: pa.Array, labels: Mapping[Any, str], options: Options
) -> tuple[Any, str]:
    """Categories in the order of their codes, or the codes if they measure; and any fault."""
    values = column.to_pandas()
    absent = {"", *map(level_name, options.codes(name))}
    counts = values.value_counts()
    found = sorted(c for c in counts.index if not {level_name(c), labels.get(c)} & absent)
    named = [code for code in found if code in labels]
    plain = [code for code in found if code not in labels]
    may_measure = bool(plain) and not isinstance(plain[0], str) and name not in options.text
    if not named or name in options.numbers or (may_measure and _is_scale(found, labels)):
        return pa.array(values.where(values.isin(found)), from_pandas=True), ""
    levels = tuple(labels.get(code, "").strip() or level_name(code) for code in found)
    text = with_levels(pd.Index(found).get_indexer(values), levels, name)
    if may_measure:
        few = len(plain) <= _FEW and counts.loc[plain].sum() < counts.loc[named].sum()
        strays = plain if few and len(labels) > 1 else [c for c in named if c != 0] or named
        codes = ", ".join(map(level_name, strays))
        earlier = "".join(f"{code!r}, " for code in options.codes(name))
        return text.to_pandas(), (
            f"{name} has labels for {examples(f'{level_name(c)} = {labels[c]}' for c in named)} "
            f"but not for {', '.join(map(level_name, plain[:_FEW]))}. To treat {codes} as "
            f"missing, read with missing={{{name!r}: [{earlier}{codes}]}}; otherwise with "
            f"numbers=[{name!r}] for a measurement, or text=[{name!r}] for categories."
        )
    answers = [YES_NO.get(level.lower()) for level in levels]
    if name in options.text or None in answers:
        return text.to_pandas(), ""
    if answers == [YES_NO.get(level_name(code).lower()) for code in found]:
        return Values("logical", text.logicals()).to_pandas(), ""
    # As booleans, which equal 0 and 1, these would answer to the wrong codes.
    no_first = sorted(text.levels, key=lambda level: YES_NO[level.lower()])
    return text.recoded(no_first).to_pandas(), ""


def _is_scale(found: Sequence[float], labels: Mapping[float, str]) -> bool:
    """Whether the codes lie between two labelled ends, with no other label in between."""
    low = max((code for code in labels if code <= found[0]), default=None)
    high = min((code for code in labels if code >= found[-1]), default=None)
    if low is None or high is None or any(low < code < high for code in labels):
        return False
    # 7, 8 and 9 are also the usual codes for no answer, and then stand apart from the rest.
    reached = high not in (7, 8, 9) or high - 1 in found
    return low in (0, 1, -high) and high - low <= 10 and reached
