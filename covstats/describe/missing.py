"""How much of each variable is missing, overall and by group."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.cohort.cohort import Cohort
from covstats.cohort.stacking import combining
from covstats.describe.grouping import OVERALL, group_columns, read_grouping
from covstats.describe.variables import described, gaps, listed
from covstats.describe.wording import loss_notes, unstacked
from covstats.engine.blocks import Array
from covstats.errors import FormulaError
from covstats.formula import Name, Node, evaluate, label_of, learn
from covstats.prose import in_sentence, in_set, listing, name_and_unit, phrase
from covstats.render import Column, Count, Row, Style, Table
from covstats.result import Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_BARS, _MOST_TOLD = 60, 3


def missingness(formula: str, data: Any, by: str | None = None) -> Summary:
    """Count the missing values of each variable.

    Args:
        formula, data, by: as in `table_one`.

    >>> cs.missingness(".", cohort, by="site")
    """
    cohort = described(data)
    grouping = read_grouping(formula, cohort, by)
    nodes = listed(formula, cohort, grouping.columns).variables
    if not nodes:
        raise FormulaError(f"{formula[:100]!r} names no variable.")
    masks = [_missing(node, cohort)[grouping.rows] for node in nodes]
    masks.append(np.logical_or.reduce(masks))
    everyone, count = grouping.everyone or grouping, len(grouping.levels)
    overall = [everyone.members.highest(mask).sum() for mask in masks]
    each = [
        np.bincount(grouping.codes[grouping.members.highest(m)], minlength=count) for m in masks
    ]
    groups = [OVERALL, *grouping.groups]
    counts = np.column_stack([overall, each])[:, : len(groups)]
    order = np.argsort(-counts[:-1, 0], kind="stable")
    nodes, counts, incomplete = tuple(nodes[i] for i in order), counts[order], counts[-1]
    labels, sizes = [label_of(node, cohort) for node in nodes], grouping.sizes

    numbers = [
        (str(node), label, group, n, missing, missing / n)
        for node, label, row in zip(nodes, labels, counts, strict=True)
        for group, n, missing in zip(groups, sizes, row, strict=True)
    ]
    lines = [*zip(labels, counts, strict=True), ("Any of these", incomplete)]
    notes = list(grouping.notes)
    if notes:
        notes.append("A value counts as missing if any of a patient's rows lacks it.")
    table = Table(
        "Missing values, n (%)",
        [Column("Variable"), *group_columns(grouping.label, grouping.groups, sizes)],
        [Row([label, *map(Count, row, sizes)]) for label, row in lines],
        [*notes, *loss_notes(grouping.lost)],
    )
    record = cohort.record(cohort.sample("Missing values", *grouping.lost))

    def says(style: Style) -> str:
        if style.suppress_below:  # exact shares would undo the rounding of counts
            return ""
        # Cohorts that stand side by side have no share in common.
        apart = combining(grouping.groups) in cohort.history and len(groups) <= 1 + _MOST_TOLD
        places = {k: in_set(groups[k]) for k in range(1, len(groups))} if apart else {0: ""}
        worst = []
        for label, own in zip(labels[:_MOST_TOLD], counts, strict=False):
            shares = (f"{style.percent(own[k] / sizes[k])}{place}" for k, place in places.items())
            if own[0]:
                worst.append(f"{in_sentence(name_and_unit(label)[0])} ({listing(shares)})")
            places = dict.fromkeys(places, "")  # their order has been given
        return f"values were most often missing for {listing(worst)}" if worst[1:] else ""

    return Summary(
        pd.DataFrame(numbers, columns=["variable", "label", "group", "n", "missing", "share"]),
        table,
        record,
        ("missingness",),
        partial(_plot, labels, counts, grouping.label, groups, sizes),
        says,
        unstacked(record, grouping.groups),
    )


def _missing(node: Node, cohort: Cohort) -> Array:
    if isinstance(node, Name):
        return gaps(node.name, cohort)
    return evaluate(learn(node, cohort), cohort).missing


def _plot(
    labels: Sequence[str], counts: Array, by: str, groups: Sequence[str], sizes: Sequence[int]
) -> Figure:
    from covstats.render.bars import share_plot

    lacking = int((counts[:, 0] > 0).sum())
    rows, columns = slice(min(lacking or _MOST_BARS, _MOST_BARS)), slice(bool(by), None)
    notes = []
    if rest := len(labels[rows.stop :]):
        others = "are complete" if lacking <= _MOST_BARS else "are missing less often"
        notes.append(f"Variables that {others} ({rest:,} of {len(labels):,}) are not shown.")
    return share_plot(
        labels[rows],
        counts[rows, columns],
        sizes[columns],
        groups[columns],
        caption=phrase("Missing values{} (n = {})", by and ", by " + in_sentence(by), sizes[0]),
        axis_label="Share of patients with the value missing",
        notes=notes,
    )
