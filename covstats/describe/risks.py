"""An exposure against an outcome: risk ratio, risk difference and odds ratio, crude and pooled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from covstats.describe.per_patient import RowDesign
from covstats.describe.variables import described, listed, observe
from covstats.describe.wording import loss_notes, tests_used
from covstats.engine import contingency, mantel_haenszel
from covstats.engine.blocks import Array
from covstats.errors import DataError, FormulaError, check_share, examples
from covstats.formula import is_call, model_data
from covstats.prose import Passage, Text, in_sentence, listing, percent, phrase
from covstats.render import Column, Count, Estimate, PValue, Row, Table
from covstats.result import Finding, Method, Record, Summary

_MEASURES = {
    "risk_ratio": mantel_haenszel.risk_ratio,
    "risk_difference": mantel_haenszel.risk_difference,
    "odds_ratio": mantel_haenszel.odds_ratio,
}
_CRUDE, _POOLED, _HOMOGENEITY = "Crude", "Mantel-Haenszel", "Breslow-Day"


def two_by_two(formula: str, data: Any, *, confidence: float = 0.95) -> Summary:
    """Compare the risk of an outcome between two groups.

    Args:
        formula: the outcome and the exposure. `strata()` adds Mantel-Haenszel estimates.
        data: the patients.
        confidence: the level of the intervals.

    >>> cs.two_by_two("death ~ treated + strata(site)", cohort)
    """
    check_share("confidence", confidence)
    cohort = described(data)
    parsed = listed(formula, cohort, strata=True)
    if parsed.outcome is None or is_call(parsed.outcome, "Surv") or len(parsed.variables) != 1:
        raise FormulaError(
            "Write one yes/no outcome and one exposure, and put what to adjust for in strata(), "
            "as in 'death ~ treated + strata(site, sex)'. For person-time, use cs.rates."
        )
    exposure = observe(parsed.variables[0], cohort, categorical=True)
    used = model_data(parsed, cohort, categorical=True)
    outcome, strata, rows = used.outcome, used.design.strata, used.rows
    lacking = np.ones(len(cohort), bool)
    lacking[rows] = False
    lost = cohort.losing({"Missing values": lacking})
    exposed = exposure.take(rows).values.without_empty_levels()
    if len(exposed.levels) == 1:
        raise DataError(f"{exposure.name} is the same in every row, so nothing can be compared.")
    if len(exposed.levels) > 2:
        raise DataError(
            f"The exposure needs two levels, but {exposure.name} has {examples(exposed.levels)}. "
            f"Write a condition, as in I({exposure.name} == {exposed.levels[-1]!r})."
        )
    event, groups = outcome.value.astype(np.intp), used.strata
    design = RowDesign.of(cohort, rows)
    patients, cell = design.patients, 2 * groups.codes.astype(np.intp) + exposed.data
    if patients.varies(cell) or not patients.has_one_outcome(event):
        raise DataError(
            f"{patients.note[0]} They differ within patients, so are not independent. Keep one row "
            "for each with one_per_patient(), or fit cs.risk_ratio, whose errors allow for this."
        )
    if not design.per_patient().is_simple:
        raise DataError("This table takes no weights or clusters. Use cs.risk_ratio, which does.")
    cell, event = patients.first(cell), patients.highest(event)
    tables = contingency.tabulate(cell, 2 * len(groups.levels), event, 2)
    tables = tables.reshape(-1, 2, 2)
    if not mantel_haenszel.compare_both(tables).any():
        raise DataError(f"No stratum has both levels of {exposure.name}. Use fewer strata.")

    crude = tables.sum(axis=0)
    test = contingency.independence_test(crude, None, seed=1)
    found = _estimates(_CRUDE, crude[None], test.p_value, confidence)
    what, by = in_sentence(outcome.label), in_sentence(exposure.label)
    text = (
        f"The risk of {what} was compared by {by} as a risk ratio and an odds ratio, with "
        f"{percent(confidence)} Wald intervals on the log scale, and as a risk difference, with "
        "Newcombe's interval."
    )
    if test.name:
        text += f" The association was tested by {tests_used([test.name])}."
    if strata:
        found += _estimates(_POOLED, tables, mantel_haenszel.association_p(tables), confidence)
        homogeneity = mantel_haenszel.homogeneity_p(tables)
        found.append({"analysis": _HOMOGENEITY, "measure": "odds_ratio", "p_value": homogeneity})
        text += (
            f" Mantel-Haenszel estimates and the Cochran-Mantel-Haenszel test were stratified by "
            f"{listing(in_sentence(v.label) for v in strata)}"
        )
        if np.isnan(homogeneity):
            text += ". The strata were too few or too sparse to compare their odds ratios."
        else:
            text += (
                ", and the strata's odds ratios were compared by the Breslow-Day test with "
                "Tarone's correction."
            )
    sample = cohort.sample(f"{outcome.label} by {by}", *lost, events=int(event.sum()))
    numbers = pd.DataFrame(found)
    notes = [f"The event is {outcome.definition}.", text, *patients.note, *loss_notes(lost)]
    if numbers["estimate"][numbers["analysis"] != _HOMOGENEITY].isna().any():
        empty = "A ratio that empty cells make zero or infinite is not shown."
        notes.append(Text(Passage(empty, 0, "")))
    title = f"{outcome.label}, by {by}"
    shows: tuple[Finding, ...] = ("events", "absolute_risk", "crude_estimates")
    return Summary(
        numbers,
        Table(
            title, _columns(exposed.levels, crude, confidence), list(_rows(numbers, crude)), notes
        ),
        cohort.record(sample) + Record((Method("inference", text),), libraries=("statsmodels",)),
        (*shows, "adjusted_estimates") if strata else shows,
    )


def _estimates(
    analysis: str, tables: Array, p_value: float, confidence: float
) -> list[dict[str, Any]]:
    return [
        {"analysis": analysis, "measure": measure}
        | dict(zip(["estimate", "conf_low", "conf_high"], compute(tables, confidence), strict=True))
        | {"p_value": p_value}
        for measure, compute in _MEASURES.items()
    ]


def _columns(levels: Sequence[str], crude: Array, confidence: float) -> list[Column]:
    contrast = f"{levels[1]} versus {levels[0]} ({percent(confidence)} CI)"
    return [
        Column("Analysis"),
        *(Column(phrase("{} (n = {})", levels[i], crude[i].sum()), "Events") for i in (1, 0)),
        *(Column(measure.replace("_", " ").capitalize(), contrast) for measure in _MEASURES),
        Column("P value"),
    ]


def _rows(numbers: pd.DataFrame, crude: Array) -> Iterator[Row]:
    risks = [Count(row[1], row.sum()) for row in crude[::-1]]
    for analysis, found in numbers.groupby("analysis", sort=False):
        p = PValue(found["p_value"].iloc[0], fewest=crude.min())
        if analysis == _HOMOGENEITY:
            if found["p_value"].notna().all():
                yield Row(["Equal odds ratios in all strata", *[""] * 5, p], indent=1)
            continue
        measures = found[["measure", "estimate", "conf_low", "conf_high"]].to_numpy()
        cells = [
            Estimate(x, a, b, percent=name == "risk_difference", fewest=crude.min())
            for name, x, a, b in measures
        ]
        yield Row([str(analysis), *risks, *cells, p])
