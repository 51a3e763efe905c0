"""Prevalences and means, overall and by group, with intervals that follow the study design."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covstats.describe.grouping import Grouping, read_grouping
from covstats.describe.per_patient import RowDesign
from covstats.describe.summaries import decimals_for
from covstats.describe.variables import described, listed
from covstats.describe.wording import loss_notes
from covstats.engine.blocks import Array
from covstats.engine.intervals import critical_value, exact_interval
from covstats.engine.ranks import dense_rank
from covstats.engine.whole_sample import WholeSample
from covstats.errors import FormulaError, check_share
from covstats.formula import Outcome, is_call, read_outcome
from covstats.prose import in_sentence, name_and_unit, percent
from covstats.render import Cell, Column, Count, Estimate, Events, Row, Style, Table
from covstats.render.withholding import complemented
from covstats.result import Method, Record, Summary


def prevalence(formula: str, data: Any, *, confidence: float = 0.95) -> Summary:
    """The share of patients with a condition.

    Args:
        formula: the condition, and the variables that are each tabulated on their own. `~ 1` gives
            only the overall share.
        data: the patients, whose weights and design are followed.
        confidence: the level of the intervals.

    >>> cs.prevalence("diabetes ~ sex + smoking", cohort)
    """
    return _by_group(formula, data, confidence, is_share=True)


def means(formula: str, data: Any, *, confidence: float = 0.95) -> Summary:
    """The mean of a number.

    Args:
        formula, data, confidence: as in `prevalence`.

    >>> cs.means("bmi ~ sex", cohort)
    """
    return _by_group(formula, data, confidence, is_share=False)


class _Mean(NamedTuple):
    n: int
    events: int  # the values that are not zero
    estimate: float
    std_error: float
    conf_low: float
    conf_high: float
    design_effect: float  # the variance, over that of a simple random sample as large
    df: float

    @classmethod
    def of(cls, x: Array, design: RowDesign, rows: Array, level: float, is_share: bool) -> _Mean:
        x, n = x[rows], len(rows)
        weights = np.ones(n) if design.weights is None else design.weights[rows]
        weights = weights / weights.sum()
        mean = x[0] + weights @ (x - x[0])  # so that a constant has no variance from rounding
        if design.whole:
            whole = design.whole.take(rows)
        else:
            whole = WholeSample.stratified(dense_rank(design.units[rows])[0])
        parts, df = whole.contributions(weights * (x - mean)), whole.usable_df
        variance = parts @ parts if df > 0 else np.nan
        if not is_share:
            low, high = mean + np.array([-1, 1]) * critical_value(level, df) * np.sqrt(variance)
        elif design.is_simple:
            low, high = exact_interval(x.sum(), n, level)
        else:  # Korn and Graubard's effective size, or Kish's where nothing varies
            size = mean * (1 - mean) / variance if variance > 0 else 1 / (weights @ weights)
            size *= (critical_value(level, n - 1) / critical_value(level, df)) ** 2
            low, high = exact_interval(mean * size, size, level)
        if whole.is_census:
            low = high = mean
        simple = weights @ (x - mean) ** 2 / max(n - 1, 1)
        numbers = mean, np.sqrt(variance), low, high, variance / (simple or np.nan), df
        return cls(n, int(np.count_nonzero(x)), *map(float, numbers))


def _by_group(formula: str, data: Any, confidence: float, is_share: bool) -> Summary:
    check_share("confidence", confidence)
    cohort = described(data)
    parsed = listed(formula, cohort)
    if parsed.outcome is None or is_call(parsed.outcome, "Surv"):
        example = "diabetes" if is_share else "bmi"
        raise FormulaError(
            f"Put one variable before '~', as in '{example} ~ sex' or '{example} ~ 1'. For "
            "follow-up, use cs.rates or cs.kaplan_meier."
        )
    outcome = read_outcome(parsed.outcome, cohort, "event" if is_share else "number")
    gap = outcome.label, outcome.missing
    everyone = read_grouping("1", cohort, None, gap)
    groupings = [read_grouping("1", cohort, str(node), gap) for node in parsed.variables]
    overall = _estimates(outcome, everyone, confidence, is_share)
    parts = [overall, *(_estimates(outcome, own, confidence, is_share) for own in groupings)]
    decimals = decimals_for(float(np.std(outcome.value[everyone.rows])) / 5)  # errors are smaller
    rows = [row for part in parts for row in _rows(part, overall, is_share, decimals)]

    what, level = in_sentence(outcome.label), percent(confidence)
    title = f"Prevalence of {what}" if is_share else f"Mean {what}"
    method = _method(everyone.design, level, is_share)
    notes = [f"The condition is {outcome.definition}."] if is_share else []
    notes += [method, *([cohort.study.scheme.note] if cohort.study.scheme else [])]
    notes += dict.fromkeys(note for own in (everyone, *groupings) for note in own.notes)
    if everyone.members.varies(outcome.value[everyone.rows]):
        rule = "any row counted" if is_share else "the first value was used"
        notes.append(f"Where a patient's rows differed in {what}, {rule}.")
    measure = f"{'Prevalence' if is_share else 'Mean'} ({level} CI)"
    columns = [*map(Column, ["Group", "Cases/n" if is_share else "Patients", measure])]

    def says(style: Style) -> str:
        cell = rows[0].cells[-1]
        if not isinstance(cell, Estimate) or style.hides(cell.fewest) or np.isnan(cell.low):
            return ""
        (value, *limits), (quantity, unit) = cell.parts(style), name_and_unit(outcome.label)
        subject = f"prevalence of {what}" if is_share else f"mean {in_sentence(quantity)}"
        value = value if is_share else f"{value} {unit}".strip()
        return f"the {subject} was {value} ({level} CI {style.limits(*limits)})"

    numbers = pd.concat(parts, ignore_index=True)
    sample = cohort.sample(title, *everyone.lost, events=numbers["events"][0] if is_share else None)
    return Summary(
        numbers if is_share else numbers.drop(columns="events"),
        Table(title, columns, rows, [*notes, *loss_notes(everyone.lost)]),
        cohort.record(sample) + Record((Method("description", method),)),
        ("events", "absolute_risk") if is_share else (),
        says=says,
    )


def _estimates(outcome: Outcome, groups: Grouping, level: float, is_share: bool) -> pd.DataFrame:
    of_patient = groups.members.highest if is_share else groups.members.first
    x, design = of_patient(outcome.value[groups.rows]), groups.design
    found = pd.DataFrame(
        _Mean.of(x, design, np.flatnonzero(groups.codes == code), level, is_share)
        for code in range(len(groups.levels))
    )
    names = pd.DataFrame({"variable": groups.name, "label": groups.label, "level": groups.levels})
    return names.join(found)


def _rows(
    part: pd.DataFrame, overall: pd.DataFrame, is_share: bool, decimals: int
) -> Iterator[Row]:
    def fewest(counts: pd.Series, total: int) -> Array:
        """Those who have no group are what the groups lack of everyone."""
        return complemented([*counts, max(total - counts.sum(), 0) or np.inf])[:-1]

    n, events = overall["n"][0], overall["events"][0]
    behind = fewest(part["n"], n)
    if is_share:
        sides = fewest(part["events"], events), fewest(part["n"] - part["events"], n - events)
        behind = np.min([behind, *sides], axis=0)
    if label := part["label"][0]:
        yield Row([label], heading=True)
    for row, count in zip(part.to_dict("records"), behind, strict=True):
        size: Cell = Events(row["events"], row["n"]) if is_share else Count(row["n"])
        cell = Estimate(row["estimate"], row["conf_low"], row["conf_high"], fewest=count)
        cell = replace(cell, percent=True) if is_share else replace(cell, decimals=decimals)
        yield Row([row["level"], size, cell], indent=int(bool(label)))


def _method(design: RowDesign, level: str, is_share: bool) -> str:
    weighted = "" if design.weights is None else "were weighted, and "
    if not is_share:
        return f"Means {weighted}had {level} intervals from Student's t."
    kind = "exact (Clopper-Pearson)" if design.is_simple else "Korn and Graubard's"
    return f"Prevalences {weighted}had {kind} {level} intervals."
