"""Keeping patients' identifiers out of the expressions that reports and model files show."""

from __future__ import annotations

import functools
from dataclasses import replace

import pandas as pd

from covstats.errors import CovstatsError
from covstats.formula import Columns, Source, from_pandas
from covstats.formula.syntax import Call, Constant, Node, columns_in, is_call

_MATCHING = ("==", "!=", "%in%", "not in")
_JOINING = ("&", "|", "!", "(", "ifelse", "if_else", "case_when", "~")
_LONG_NUMBER = 10_000  # no measurement that is matched exactly is a whole number this large
_FEWEST_VALUES = 10


def without_ids(expression: str, cohort: Source) -> str:
    """An expression as a report may show it: `patient == "P07"` loses the identifier."""
    identifies = functools.cache(functools.partial(_identifies, cohort))

    def masked(node: Node, hidden: bool = False) -> Node:
        if not columns_in(node):
            return Constant("not shown") if hidden else node
        if not isinstance(node, Call):
            return node
        if not is_call(node, *_JOINING):
            read = columns_in(node)
            # Text can be searched for a name, but an inequality names no record number.
            searches = is_call(node, *_MATCHING) or any(map(_is_text, node.children))
            hidden = hidden or cohort.id in read or (searches and any(map(identifies, read)))
        keywords = tuple((key, masked(value, hidden)) for key, value in node.keywords)
        return replace(node, args=tuple(masked(a, hidden) for a in node.args), keywords=keywords)

    written = Columns(cohort.columns).parse(expression)
    shown = masked(written)
    # Compared as text, because NA does not equal itself.
    return expression if str(shown) == str(written) else str(shown)


def _is_text(node: Node) -> bool:
    return isinstance(node, Constant) and isinstance(node.value, str)


def _identifies(cohort: Source, name: str) -> bool:
    """Whether a column holds names or record numbers: most values are one patient's alone."""
    try:
        values = from_pandas(cohort.column(name), name)
        ids = None if cohort.id is None else cohort.column(cohort.id)
    except CovstatsError:  # a partitioned cohort has neither an id nor whole columns
        return False
    known = values.data[~values.missing]
    if values.kind == "number":
        if known.max(initial=0) < _LONG_NUMBER or (known % 1).any():
            return False
    elif len(values.levels) < _FEWEST_VALUES:
        return False
    rows = {"value": known} if ids is None else {"value": known, "id": ids.array[~values.missing]}
    pairs = pd.DataFrame(rows)
    patients = (pairs if ids is None else pairs.drop_duplicates())["value"].value_counts()
    return len(patients) >= _FEWEST_VALUES and (patients == 1).sum() > 0.7 * patients.sum()
