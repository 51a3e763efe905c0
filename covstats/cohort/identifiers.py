"""Keeping patients' identifiers out of the expressions that reports and model files show."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import pandas as pd

from covstats.engine.blocks import Array
from covstats.errors import CovstatsError
from covstats.formula import Columns, Source, from_pandas
from covstats.formula.syntax import Call, Constant, Name, Node, columns_in, is_call

GROUP = 3  # the fewest patients who make one: of two, each could work out the other

_MATCHING = ("==", "!=", "%in%", "not in")
_JOINING = ("&", "|", "!", "(", "ifelse", "if_else", "case_when", "~")
_LONG_NUMBER = 10_000  # no measurement that is matched exactly is a whole number this large
_FEWEST_VALUES = 10
_VISITS, _LARGEST_SHARE = 10, 0.05


def without_ids(expression: str, cohort: Source) -> str:
    """An expression as a report may show it: `patient == "P07"` loses the identifier."""
    is_personal = functools.cache(functools.partial(identifies, cohort))

    def searches(call: Call, name: str) -> bool:
        """Text can be searched for a name, but an inequality names no record number or birthday."""
        if is_call(call, *_MATCHING):
            return is_personal(name)
        is_text = any(map(_is_text, call.children)) and cohort.specimen(Name(name)).kind != "date"
        return is_text and is_personal(name)

    def masked(node: Node, hidden: bool = False) -> Node:
        if not columns_in(node):
            return Constant("not shown") if hidden else node
        if not isinstance(node, Call):
            return node
        if not is_call(node, *_JOINING):
            read = columns_in(node)
            hidden = hidden or cohort.id in read or any(searches(node, name) for name in read)
        keywords = tuple((key, masked(value, hidden)) for key, value in node.keywords)
        return replace(node, args=tuple(masked(a, hidden) for a in node.args), keywords=keywords)

    written = Columns(cohort.columns).parse(expression)
    shown = masked(written)
    # Compared as text, because NA does not equal itself.
    return expression if str(shown) == str(written) else str(shown)


def _is_text(node: Node) -> bool:
    return isinstance(node, Constant) and isinstance(node.value, str)


def identifies(cohort: Source, name: str) -> bool:
    """Whether a column holds names, record numbers or dates that are mostly one patient's alone."""
    try:
        return any(cohort.parts([name]).each(functools.partial(_identifies, name)))
    except CovstatsError:  # whatever reads the column will say what is wrong with it
        return False


def look_like_patients(rows: Array) -> bool:
    """From the rows of each value, where no id tells who is who: many values, all of few rows."""
    return bool(len(rows) and rows.mean() <= _VISITS and rows.max() < _LARGEST_SHARE * rows.sum())


def _identifies(name: str, cohort: Any) -> bool:
    values = from_pandas(cohort.column(name), name)
    known = values.data[~values.missing]
    if values.kind in ("text", "logical") and len(values.levels) < _FEWEST_VALUES:
        return False
    if values.kind == "number" and (known.max(initial=0) < _LONG_NUMBER or (known % 1).any()):
        return False
    pairs = pd.DataFrame({"value": known})
    if cohort.id is not None:
        pairs = pairs.assign(id=cohort.column(cohort.id).array[~values.missing]).drop_duplicates()
    patients = pairs["value"].value_counts().to_numpy()
    if cohort.id is None and values.kind != "date" and look_like_patients(patients):
        others = (cohort.unchecked(other) for other in cohort.columns if other != name)
        if any(_follows(column[~values.missing], known) for column in others):
            return True
    return len(patients) >= _FEWEST_VALUES and (patients == 1).sum() > 0.7 * patients.sum()


def _follows(column: pd.Series, groups: Array) -> bool:
    """Whether it varies widely between the groups and never within them, as age would."""
    return column.nunique() >= _FEWEST_VALUES and column.groupby(groups).nunique().max() == 1
