"""Flags for results below or above their reference ranges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from covstats.cohort.base import BaseCohort, C
from covstats.cohort.operations import Definition, Described, Operation
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError, examples
from covstats.formula.syntax import Call, Constant
from covstats.formula.values import Values, level_name
from covstats.prose import in_sentence
from covstats.result import Method

_MOST_LISTED = 40
_SIDES = {"low": (np.less, "below", "<"), "high": (np.greater, "above", ">")}


def range_table(ranges: Any) -> Any:
    """A table from the short form, {"crp": (None, 5)}."""
    if not isinstance(ranges, Mapping):
        return ranges
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in ranges.values()):
        raise OptionError("Give each range as (low, high), with None where there is no limit.")
    return pd.DataFrame([(k, *pair) for k, pair in ranges.items()], columns=["test", *_SIDES])


def flag(cohort: C, ranges: BaseCohort) -> C:
    tests = ranges.values("test").as_text()
    limits = {side: ranges.values(side).numbers() for side in _SIDES if side in ranges.columns}
    if not limits or np.any(limits.get("low", -np.inf) > limits.get("high", np.inf)):
        raise DataError("Reference ranges need a column low or high, and no low above its high.")
    conditions = [c for c in ranges.columns if c in cohort.columns and c not in ("test", *_SIDES)]
    flags, labels, described = {}, {}, []
    steps: list[Operation] = []
    for test in tests.without_empty_levels().levels:
        rows = np.flatnonzero(tests.data == tests.levels.index(test))
        results = cohort.values(test).numbers()
        chosen = _range_of_each(cohort, ranges, test, rows, conditions, ~np.isnan(results))
        label, sides = cohort.labels.get(test, test), []
        for side, limit in limits.items():
            if np.isnan(limit[rows]).all():
                continue
            beyond, word, sign = _SIDES[side]
            flagged = Values("logical", beyond(results, limit[chosen]))
            flags[f"{test}_{side}"] = flagged.only((chosen >= 0) & ~np.isnan(results)).to_pandas()
            labels[f"{test}_{side}"] = f"{label.partition(', ')[0]} {word} range"
            shown = " or ".join(map(level_name, pd.unique(limit[rows][~np.isnan(limit[rows])])))
            sides.append(f"{word} {shown}")
            name, replaces = f"{test}_{side}", cohort.had_in_file(f"{test}_{side}")
            if len(rows) == 1 and not conditions:
                rule = Call(sign, (cohort.learnt(test), Constant(float(limit[rows[0]]))))
                steps.append(Definition(name, str(rule), replaces=replaces))
            else:
                text = f"{name} flagged {test} {word} {shown}."
                steps.append(Described(name, text, (test, *conditions), replaces=replaces))
        described.append(f"{in_sentence(label)} {', or '.join(sides)}")
    by = f", by {' and '.join(conditions)} where these differ" if conditions else ""
    which = f": {'; '.join(described)}" if len(described) <= _MOST_LISTED else ""
    sentence = f"Results were flagged against reference ranges{by}{which}."
    cohort = cohort.with_columns(flags).labelled(labels).having(*steps)
    return cohort.noting(Method("measurement", sentence))


def _range_of_each(
    cohort: BaseCohort,
    ranges: BaseCohort,
    test: str,
    rows: Array,
    conditions: Sequence[str],
    tested: Array,
) -> Array:
    """The row of `ranges` that applies to each patient, or -1 if their sex, say, is missing."""
    chosen, known = np.full(len(cohort), -1), np.ones(len(cohort), bool)
    groups = {c: (cohort.values(c).as_text(), ranges.values(c).as_text()) for c in conditions}
    for row in rows:
        applies = np.ones(len(cohort), bool)
        for own, wanted in groups.values():
            if not wanted.missing[row]:  # an empty cell means everyone
                level = wanted.levels[wanted.data[row]].casefold()
                applies &= own.per_level([lv.casefold() == level for lv in own.levels], False)
                known &= ~own.missing
        if (chosen[applies] >= 0).any():
            raise DataError(
                f"More than one range for {test} applies to the same patients. A column that "
                "tells ranges apart, such as sex, must have the same name as in the cohort."
            )
        chosen[applies] = row
    if (uncovered := (chosen < 0) & known & tested).any():
        found = [f"{c} is {examples(cohort.column(c)[uncovered].unique())}" for c in conditions]
        raise DataError(f"{test} has no range where {' and '.join(found)}. Add a row, or recode.")
    return chosen
