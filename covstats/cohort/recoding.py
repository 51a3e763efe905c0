"""New values for old: recoding, pooling rare levels, and bands."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.cohort.base import BaseCohort, C
from covstats.cohort.files.kinds import mark_in, reread
from covstats.cohort.files.missing_marks import without_codes
from covstats.cohort.files.options import Options
from covstats.cohort.operations import Banding, MissingCodes, Pooling, Recoding
from covstats.errors import DataError, OptionError, check_count, examples, suggestion
from covstats.formula.values import LOGICAL_LEVELS, YES_NO, Values, from_pandas, level_name


def missing_codes(names: Sequence[str], options: Options) -> tuple[MissingCodes, ...]:
    """What `read` did to these columns."""
    codes = {name: sorted(set(map(level_name, options.codes(name)))) for name in names}
    return tuple(MissingCodes(name, tuple(own)) for name, own in codes.items() if own)


def without_missing_codes(step: MissingCodes, cohort: C) -> C:
    name = step.column
    if name in cohort.faults:  # a code such as "X" among numbers may be all that was wrong
        return recoded(Recoding(name, tuple((code, None) for code in step.codes)), cohort)
    column = cohort.unchecked(name)
    known = without_codes(column, step.codes)
    return cohort if known.count() == column.count() else cohort.with_columns({name: known.array})


def recoding(cohort: BaseCohort, name: str, mapping: Mapping[Any, Any]) -> Recoding:
    if not isinstance(mapping, Mapping):
        raise OptionError(f"recode takes old and new values, as in {name}={{1: 'Male'}}.")
    values = from_pandas(cohort.unchecked(name), name)
    text = values.as_text().without_empty_levels()
    new = {
        _key(old, values, text.levels): _plain(value)
        for olds, value in mapping.items()
        for old in (olds if isinstance(olds, tuple) else [olds])
    }
    if text.levels and new.keys().isdisjoint(text.levels):
        hint = suggestion(next(iter(new), ""), text.levels)
        raise DataError(f"{name} holds none of {examples(new)}. {hint}")
    return Recoding(name, tuple(new.items()))


def _plain(value: Any) -> float | bool | str | None:
    if pd.isna(value):
        return None
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, int | float) else level_name(value)


def recoded(step: Recoding, cohort: C) -> C:
    name, new = step.column, dict(step.values)
    values = from_pandas(cohort.unchecked(name), name)
    text = values.as_text().without_empty_levels()
    unlisted = [level for level in text.levels if level not in new]
    if unlisted and len(unlisted) == len(text.levels):  # new rows that need no recoding
        return cohort
    mark = mark_in(cohort.unchecked(name)) if name in cohort.faults else "."
    targets = [value for value in new.values() if not pd.isna(value)]
    if values.kind == "date" and not targets:
        kept = text.per_level([level not in new for level in text.levels], False)
        column = values.only(kept).to_pandas()
    elif values.kind == "number" and all(map(_is_number, targets)):
        listed = text.per_level([level in new for level in text.levels], False)
        answers = pd.to_numeric(pd.Series([new.get(level) for level in text.levels], dtype=object))
        column = np.where(listed, text.per_level(answers.to_numpy(float)), values.data)
    elif unlisted and values.kind in ("number", "date"):
        raise DataError(
            f"{name} also holds {', '.join(unlisted[:5])}. List every code, with None for those "
            "that mean missing."
        )
    else:
        column = _relabelled(text, new, unlisted, mark or ".")
    fault = ""
    words = {level_name(target).lower() for target in targets}
    plain = not unlisted and (all(map(_is_number, targets)) or words <= YES_NO.keys())
    if isinstance(column, pd.Categorical) and (plain or name in cohort.faults):
        column, fault = reread(name, column, cohort.conventions, mark)
    references = dict(cohort.references)
    if (level := references.get(name)) in new:
        references[name] = level_name(new[level])
    cohort = cohort.with_columns({name: column})
    faults = {**cohort.faults, name: fault} if fault else cohort.faults
    return cohort.evolve(faults=faults, references=references)


def _key(old: Any, values: Values, levels: Sequence[str]) -> str:
    """The level that a key of the mapping means."""
    key = level_name(old)
    if values.kind == "logical" and key.lower() in YES_NO:
        return LOGICAL_LEVELS[int(YES_NO[key.lower()])]
    if key not in levels and _is_number(old):  # 9 finds "09"
        return next((level for level in levels if level.lstrip("0") == key.lstrip("0")), key)
    if key not in levels and len(key) > 2 and key.lower() in map(str.lower, levels):
        raise DataError(f"{values.name} has no value {key!r}. {suggestion(key, levels)}")
    return key


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _relabelled(text: Values, new: Mapping[str, Any], unlisted: Sequence[str], mark: str) -> Any:
    """Levels keep their places, unless all are listed: then they follow the list."""
    names = {old: None if pd.isna(value) else level_name(value) for old, value in new.items()}
    names |= {
        old: level_name(v).replace(".", mark)
        for old, v in new.items()
        if names[old] and _is_number(v)
    }
    renamed: Any = tuple(names.get(level, level) for level in text.levels)
    order = dict.fromkeys(renamed if unlisted else names.values())
    kept = [level for level in order if level is not None]
    return replace(text, levels=renamed).recoded(kept).without_empty_levels().to_pandas()


def pooling(cohort: BaseCohort, name: str, below: int, into: str) -> Pooling:
    check_count("below", below, 1, 10**9)
    text = cohort.values(name).as_text()
    pairs = pd.DataFrame({"patient": cohort.patients(), "level": text.data}).drop_duplicates()
    counts = np.bincount(pairs["level"] + 1, minlength=len(text.levels) + 1)[1:]
    common = [lv for lv, n in zip(text.levels, counts, strict=True) if n >= below and lv != into]
    any_pooled = len(common) < np.count_nonzero(counts)
    return Pooling(name, int(below), into, (*common, into) if any_pooled else tuple(common))


def pooled(step: Pooling, cohort: C) -> C:
    """A level that was never seen is rare too, if there is a pool for it to join."""
    text = cohort.values(step.column).as_text().without_empty_levels()
    levels = dict.fromkeys(step.levels)
    if step.into in levels:
        text = replace(text, levels=tuple(lv if lv in levels else step.into for lv in text.levels))
    text = text.recoded(list(levels | dict.fromkeys(text.levels))).without_empty_levels()
    return cohort.with_columns({step.column: replace(text, ordered=False).to_pandas()})


def banding(cohort: BaseCohort, name: str, edges: Sequence[float], into: str | None) -> Banding:
    numeric = isinstance(edges, Sequence | np.ndarray) and all(map(_is_number, edges))
    if not (numeric and len(edges) and np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
        raise OptionError(f"band takes rising inner edges, such as [40, 60, 80], not {edges!r}.")
    source, label = str(cohort.learnt(name)), cohort.labels.get(name, name)
    return Banding(into or f"{name}_band", source, tuple(map(float, edges)), label)


def banded(step: Banding, cohort: C) -> C:
    values = cohort.values(step.source)
    codes = np.where(values.missing, -1, np.searchsorted(step.edges, values.numbers(), "right"))
    bands = Values("text", codes, step.column, step.levels, ordered=True)
    return cohort.with_columns({step.column: bands.to_pandas()})
