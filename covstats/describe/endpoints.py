"""How endpoints overlap: the patients with each combination of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.describe.per_patient import RowDesign
from covstats.describe.variables import described, listed, rows_with
from covstats.describe.wording import loss_notes
from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError
from covstats.formula import read_outcome
from covstats.prose import in_sentence, listing, phrase
from covstats.render import Column, Count, Row, Table
from covstats.result import Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_ENDPOINTS, _MOST_COMBINATIONS = 30, 25


def overlap(formula: str, data: Any) -> Summary:
    """Count each combination of yes/no endpoints.

    `plot` draws a Venn diagram of up to three, and an UpSet plot of more.

    Args:
        formula: the endpoints.
        data: the patients.

    >>> cs.overlap("death + treated + I(spo2 < 90)", cohort)
    """
    cohort = described(data)
    parsed = listed(formula, cohort)
    if parsed.outcome is not None or not 1 <= len(parsed.variables) <= _MOST_ENDPOINTS:
        raise FormulaError(
            f"List from 1 to {_MOST_ENDPOINTS} endpoints without '~', as in 'death + icu'."
        )
    endpoints = [read_outcome(node, cohort) for node in parsed.variables]
    rows, lost = rows_with(cohort, *((one.label, one.missing) for one in endpoints))
    bits = np.arange(len(endpoints))
    design = RowDesign.of(cohort, rows)
    if design.weights is not None:
        raise DataError(
            "An overlap counts patients, and takes no weights. For weighted shares, use "
            'cs.prevalence("I(death & icu) ~ 1", cohort), or count cohort.frame.'
        )
    patients = design.patients
    had = (patients.highest(endpoint.value[rows].astype(np.int32)) for endpoint in endpoints)
    keys = sum(event << bit for bit, event in enumerate(had))
    found, counts = np.unique(keys, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    members, counts = (found[order, None] >> bits & 1).astype(bool), counts[order]

    each = pd.DataFrame(members, columns=list(map(str, parsed.variables)))
    tally = pd.DataFrame({"patients": counts, "share": counts / counts.sum()})
    labels = [endpoint.label for endpoint in endpoints]
    table = Table(
        phrase("Overlap of the endpoints (n = {})", counts.sum()),
        [Column("Endpoints"), Column("Patients")],
        _rows(labels, members, counts),
        [*patients.note, *loss_notes(lost)],
    )
    return Summary(
        pd.concat([each, tally], axis=1),
        table,
        cohort.record(cohort.sample("Overlap of endpoints", *lost)),
        ("events",),
        partial(_plot, labels, members, counts, table),
    )


def _rows(labels: Sequence[str], members: Array, counts: Array) -> list[Row]:
    n = counts.sum()
    rows = [Row(["Each endpoint"], heading=True)]
    rows += [
        Row([label, Count(k, n)], 1) for label, k in zip(labels, counts @ members, strict=True)
    ]
    rows.append(Row(["Each combination"], heading=True))
    for inside, count in zip(members[:_MOST_COMBINATIONS], counts, strict=False):
        first, *others = list(compress(labels, inside)) or ["None"]
        name = listing([first, *map(in_sentence, others)])
        if 0 < inside.mean() < 1:
            name += " only"
        rows.append(Row([name, Count(count, n)], 1))
    if rest := counts[_MOST_COMBINATIONS:].sum():
        rows.append(Row(["Any other", Count(rest, n)], 1))
    return rows


def _plot(labels: Sequence[str], members: Array, counts: Array, table: Table) -> Figure:
    from covstats.render.sets import set_plot

    return set_plot(labels, members, counts, table.title, table.notes)
