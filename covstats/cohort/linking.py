"""Bringing in other tables of the same patients: joins, and endpoints from codes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from covstats.cohort.base import BaseCohort, C
from covstats.cohort.columns import with_steps_of
from covstats.cohort.files.numbers import in_full
from covstats.cohort.files.options import listed
from covstats.cohort.operations import Described
from covstats.cohort.patients import id_column
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError, examples, suggestion, warn
from covstats.formula.syntax import Name
from covstats.formula.values import Values, from_pandas, level_name
from covstats.result import Fact, Method

MAX_CELLS = 500_000_000  # patients x new columns: 4 GB of numbers


def join(cohort: C, other: BaseCohort, on: str | Sequence[str] | Mapping[str, str] | None) -> C:
    if other.study.scheme and not cohort.study.scheme:
        raise DataError(
            "The other table has a survey's design or estimated weights, which this join would "
            "lose. Join the other way round, or join its .frame if that is what you mean."
        )
    if on is None:
        pairs = [_id_columns(cohort, other)]
    else:
        pairs = list(on.items()) if isinstance(on, Mapping) else [(key, key) for key in listed(on)]
    if not pairs:
        raise OptionError("on is empty. Name the columns to match, or leave it out for the id.")
    for own, key in pairs:
        if own in cohort.columns and key not in other.columns:
            raise DataError(
                f"The other table has no column {key!r}. Say what it calls that key, as in "
                f"on={{{own!r}: 'NAME'}}. {suggestion(key, other.columns)}"
            )
    ours, theirs, count = shared_keys(cohort, other, pairs)
    keys, present = [key for _, key in pairs], np.flatnonzero(theirs >= 0)
    copies = np.bincount(theirs[present], minlength=count + 1)
    if (repeated := copies[theirs] > 1).any():
        raise DataError(
            f"The join would multiply patients: the other table has several rows where {keys[0]} "
            f"is {examples(other.column(keys[0])[repeated].unique())}. Reduce it first with "
            "one_per_patient(), or use window() for results and endpoints() for codes."
        )
    added = [name for name in other.columns if name not in keys]
    refuse_clashes(cohort, added, "Use rename() or drop() on one of the tables")
    row_of_key = np.full(count + 1, -1)
    row_of_key[theirs[present]] = present
    rows = row_of_key[ours]
    columns = {name: _rows_of(other.unchecked(name), rows) for name in added}
    joined = with_steps_of(cohort.with_columns(columns), other, added)
    for kind in ("labels", "references", "faults", "known_at"):
        facts = {name: fact for name, fact in getattr(other, kind).items() if name in columns}
        joined = joined.evolve(**{kind: {**getattr(cohort, kind), **facts}})
    if (rows < 0).any():
        step = cohort.concerning(f"No record in {other.name or 'the linked table'}", rows < 0)
        joined = joined.evolve(exclusions=(*joined.exclusions, step))
    sentence = f"Records were linked by {' and '.join(own for own, _ in pairs)}."
    return joined.noting(*sources(other), Method("preparation", sentence))


def _rows_of(column: pd.Series, rows: Array) -> Any:
    if (rows < 0).any() and column.dtype in (bool, np.int64):  # so that gaps change no value
        return pd.array(column.to_numpy()).take(rows, allow_fill=True)
    return column.array.take(rows, allow_fill=True)


def endpoints(cohort: C, table: BaseCohort, code: str, prefixes: Mapping[str, Any]) -> C:
    column = table.unchecked(code)  # a mixture of digits and letters is no fault in codes
    if column.dtype.kind == "f" and (column % 1 > 0).any():
        raise DataError(
            f"{code} holds numbers such as {examples(column[column % 1 > 0], 2)}, which have lost "
            f"any zeros at their ends. Read the file with text=[{code!r}]."
        )
    codes = from_pandas(column, code).as_text()
    spellings = [_bare(level) for level in codes.levels]
    ours, theirs, count = patient_keys(cohort, table)
    if not prefixes:
        return _each_code(cohort, codes.without_empty_levels(), ours, theirs).noting(
            *sources(table)
        )
    for name, starts in prefixes.items():
        starts = [level_name(start) for start in listed(starts)]
        wanted = tuple(map(_bare, starts))
        if not wanted or not all(wanted):
            raise OptionError(f"{name} has an empty prefix, which every code would match.")
        matches = codes.per_level([bare.startswith(wanted) for bare in spellings], False)
        found = np.zeros(count + 1, bool)
        found[theirs[(matches == 1) & (theirs >= 0)]] = True
        if not found.any():
            warn(f"No patient has a code that starts with {examples(starts)}, for {name}.")
        sentence = f"We defined {name} as any code starting with {' or '.join(starts)}."
        step = Described(name, sentence, topic="outcome", replaces=cohort.had_in_file(name))
        cohort = cohort.with_columns({name: found[ours]}).having(step).noting(step.method)
    return cohort.noting(*sources(table))


def _each_code(cohort: C, codes: Values, ours: Array, theirs: Array) -> C:
    if len(cohort) * len(codes.levels) > MAX_CELLS:
        raise DataError(
            f"{len(codes.levels):,} codes for {len(cohort):,} patients are over the limit of "
            f"{MAX_CELLS:,} cells. Name some by their prefixes, as in embolism='I26'."
        )
    refuse_clashes(cohort, codes.levels, "Use rename() or drop() first")
    found = np.zeros((len(codes.levels), len(cohort)), bool)
    known = (theirs >= 0) & ~codes.missing
    found[codes.data[known], theirs[known]] = True
    text = f"Each of {len(codes.levels):,} codes became a yes/no variable."
    columns = dict(zip(codes.levels, found[:, ours], strict=True))
    return cohort.with_columns(columns).noting(Method("preparation", text))


def _bare(code: str) -> str:
    """I26.0 and i260 are one code."""
    return re.sub(r"[.\s]", "", code).upper()


def patient_keys(cohort: BaseCohort, other: BaseCohort) -> tuple[Array, Array, int]:
    """`shared_keys` for the patient id, which every row of the cohort must have."""
    pair = _id_columns(cohort, other)
    if pair[1] not in other.columns:
        raise DataError(
            f"The other table has no column {pair[1]!r}. Say which of its columns identifies "
            f"patients, with identify(). {suggestion(pair[1], other.columns)}"
        )
    cohort.patients()  # refuses a missing id
    if absent := other.column(pair[1]).isna().sum():
        raise DataError(
            f"{pair[1]} is missing in {absent:,} rows of the other table. Exclude them, or use "
            f"fill_down({pair[1]!r}) if only a patient's first row holds the id."
        )
    return shared_keys(cohort, other, [pair])


def _id_columns(cohort: BaseCohort, other: BaseCohort) -> tuple[str, str]:
    own = id_column(cohort)
    return own, other.id or own


def shared_keys(
    cohort: BaseCohort, other: BaseCohort, pairs: Iterable[tuple[str, str]]
) -> tuple[Array, Array, int]:
    """A number for each row of either table, equal where their keys are, and how many there are.

    It is -1 where a key is missing, or is not in the cohort.
    """
    ours, theirs, count = np.zeros(len(cohort), int), np.zeros(len(other), int), 1
    for step, (own, foreign) in enumerate(pairs):
        left, right, size = _numbered(cohort.column(own), other.column(foreign))
        if step:
            both = (_combined(ours, left, size), _combined(theirs, right, size))
            left, right, size = _numbered(*both)
        ours, theirs, count = left, right, size
        if len(cohort) and len(other) and (theirs < 0).all():
            raise DataError(
                f"No rows match: {own} holds {examples(cohort.column(own).unique(), 3)} here, and "
                f"{examples(other.column(foreign).unique(), 3)} in the other table."
            )
    return ours, theirs, count


def _combined(first: Array, second: Array, size: int) -> pd.Series:
    return pd.Series(first * size + second).where((first >= 0) & (second >= 0))


def _numbered(ours: pd.Series, theirs: pd.Series) -> tuple[Array, Array, int]:
    (left, known), (right, found) = pd.factorize(ours), pd.factorize(theirs)
    kinds = {known.dtype.kind, found.dtype.kind}
    texts = known.inferred_type == found.inferred_type == "string"
    if texts:  # pandas would first make an object of each
        places = pc.index_in(*(pa.array(keys, pa.large_string()) for keys in (found, known)))
        return left, np.append(places.fill_null(-1), -1)[right], len(known)
    if not (kinds <= set("iuf") or kinds == {"M"}):
        known, found = (
            pd.Index([in_full(level_name(key)) for key in keys.tolist()], dtype=object)
            for keys in (known, found)
        )
        padded = [key for key in (*known, *found) if key[:1] == "0" and key[1:].isdecimal()]
        if padded and kinds & set("iuf"):
            text, number = (theirs, ours) if ours.dtype.kind in "iuf" else (ours, theirs)
            raise DataError(
                f"{text.name} has leading zeros in one table ({examples(padded, 3)}), but "
                f"{number.name} is a number in the other. If 01 and 1 are the same, first use "
                f"derive({{{text.name!r}: {f'number({Name(str(text.name))})'!r}}}) on the former."
            )
        merged, known = pd.factorize(known)  # 1 and "1"
        left = np.append(merged, -1)[left]
    return left, np.append(known.get_indexer(found), -1)[right], len(known)


def refuse_clashes(cohort: BaseCohort, names: Iterable[str], remedy: str) -> None:
    if clashes := sorted(set(names) & set(cohort.columns)):
        raise DataError(f"The cohort already has the columns {examples(clashes)}. {remedy}.")


def sources(table: BaseCohort) -> list[Fact]:
    """How a linked table was read and prepared. Its filters chose records, not patients."""
    return [fact for fact in table.facts if not fact.topics & {"eligibility", "partition"}]
