"""A data dictionary: what each column holds, without listing any patient."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from covstats.cohort.cohort import Cohort
from covstats.cohort.study import StudyDesign
from covstats.describe.per_patient import Patients
from covstats.describe.queries import queries
from covstats.describe.variables import MOST_LEVELS, Unlistable, described, gaps, listed, observe
from covstats.engine.group_tests import five_numbers
from covstats.errors import DataError
from covstats.formula import Name, Node, evaluate, label_of, learn
from covstats.prose import Passage, phrase
from covstats.render import Cell, Column, Count, Estimate, Row, Table
from covstats.render.withholding import resting
from covstats.result import Summary

_MOST_LISTED = 12
_TIDY = ["variable", "label", "type", "missing", "values", "median", "q1", "q3", "min", "max"]


def dictionary(formula: str, data: Any) -> Summary:
    """List each variable's label, type, missing values and levels or range.

    Likely codes, such as a spike at 0 or 999, and values far from the others are under `query`.

    Args:
        formula: the variables. "." covers every column, also those that no analysis could use.
        data: the patients.

    >>> cs.dictionary(".", cohort)
    """
    cohort = described(data)
    nodes = listed(formula, cohort.evolve(study=StudyDesign())).variables
    entries: list[dict[str, Any]] = [
        {
            "variable": node.name if isinstance(node, Name) else str(node),
            "label": label_of(node, cohort),
            "values": "",
            "query": "",
        }
        | _contents(node, cohort)
        for node in nodes
    ]
    plain = [e | {"values": str(e["values"]), "query": str(e["query"])} for e in entries]
    found = pd.DataFrame(plain, columns=[*_TIDY, "query"])
    rows = [
        Row([e["variable"], e["label"], e["type"], Count(e["missing"], len(cohort)), _values(e)])
        for e in entries
    ]
    columns = list(map(Column, ["Variable", "Label", "Type", "Missing", "Values"]))
    if any(e["query"] for e in entries):
        columns.append(Column("To check"))
        rows = [Row([*row.cells, e["query"]]) for row, e in zip(rows, entries, strict=True)]
    ranges = Passage("median (minimum to maximum), and dates by month", 1, "medians")
    notes = [phrase("Numbers are shown as {}.", ranges)]
    repeats = Patients.of(cohort.repeating_patients, len(cohort)).note
    size = phrase("n = {} rows" if repeats else "n = {}", len(cohort))
    table = Table(phrase("Data dictionary ({})", size), columns, rows, notes + repeats)
    return Summary(found, table, cohort.record())


def _contents(node: Node, cohort: Cohort) -> dict[str, Any]:
    try:
        variable = observe(node, cohort)
    except Unlistable:
        return _unlisted(node, cohort)
    except DataError:
        if not isinstance(node, Name):
            raise
        # The reason shows cells, which a report must not; using the column gives it.
        return {"type": "Unreadable", "missing": gaps(node.name, cohort).sum()}
    missing = variable.values.missing
    found: dict[str, Any] = {"missing": missing.sum()}
    if missing.all():
        return found | {"type": "Empty"}
    if variable.yes_no:
        return found | {"type": "Yes/no"}
    if not variable.numeric:
        levels, more = variable.levels[:_MOST_LISTED], len(variable.levels[_MOST_LISTED:])
        values = "; ".join([*levels, f"and {more} more"] if more else levels)
        return found | {"type": "Category", "values": values}
    x = variable.data[~missing]
    if (x % 1).any():
        found["type"] = "Number"
    elif len(np.unique(x)) == len(x) > MOST_LEVELS:  # record numbers, perhaps
        return found | {"type": "Whole number", "values": _not_listed(len(x))}
    else:
        found["type"] = "Whole number"
    q1, median, q3 = five_numbers(x)[1:4]
    patients = Patients.of(cohort.repeating_patients, len(cohort))
    found["patients"] = patients.among(~missing)
    found["query"] = queries(variable.data.astype(float), patients)
    return found | {"q1": q1, "median": median, "q3": q3, "min": x.min(), "max": x.max()}


def _unlisted(node: Node, cohort: Cohort) -> dict[str, Any]:
    values = evaluate(learn(node, cohort), cohort)
    found = {"missing": values.missing.sum()}
    if values.kind == "date" and node != Name(cohort.id or "") and not values.missing.all():
        dates = values.to_pandas()
        span = resting(f"{dates.min():%Y-%m} to {dates.max():%Y-%m}", 1)
        return found | {"type": "Date", "values": span}
    distinct = len(np.unique(values.data[~values.missing]))
    kind = "Identifier" if node == Name(cohort.id or "") else "Text"
    return found | {"type": kind, "values": _not_listed(distinct)}


def _not_listed(distinct: int) -> str:
    return phrase("Not listed ({} values)", distinct)


def _values(entry: dict[Any, Any]) -> Cell:
    if "median" not in entry:
        return entry["values"]
    whole = entry["type"] == "Whole number" and entry["median"] % 1 == 0
    return Estimate(
        entry["median"],
        entry["min"],
        entry["max"],
        0 if whole else None,
        fewest=entry["patients"],
        extremes=True,
    )
