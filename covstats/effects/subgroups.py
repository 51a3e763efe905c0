"""An exposure's effect within subgroups, with tests of interaction."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covstats.cohort.patients import check_grouping
from covstats.core.comparison_words import comparisons, one_comparison, patients_having
from covstats.core.measure import forest
from covstats.core.model_frame import ModelFrame, tally
from covstats.core.parameters import Numbers, Parameters, Significance
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.core.support import levels_of, patients_behind
from covstats.effects import scenarios
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError
from covstats.formula import (
    Columns,
    Name,
    Variable,
    columns_in,
    evaluate,
    label_of,
    learn,
    parse,
    term_name,
)
from covstats.prose import in_sentence, listing, name_and_unit
from covstats.render import Cell, Column, Estimate, PValue, Row, Style, Table
from covstats.result import Method, Summary

MAX_SUBGROUPS = 50
_MOST_TOLD = 6
_CUT = re.compile(r"([\w -]+) ([<>≤≥])([\d.,]+)(?: ([^\s<>≤≥]+))?")  # as in "Age ≥60 years"
_OPPOSITE = {"≥": "<", "<": "≥", "≤": ">", ">": "≤"}


class _Subgroups(NamedTuple):
    name: str
    label: str
    levels: Sequence[str]
    counts: Sequence[Cell]  # by subgroup, then by level of the exposure
    effects: Numbers  # by subgroup, then by coefficient of the exposure
    p_value: float
    n: int
    fewest: Array  # by subgroup, then by level of the exposure


def subgroups(model: RegressionModel, name: str, by: str | Sequence[str]) -> Summary:
    scenarios.check_describes_cohort(model)
    model.coefficients("An effect in subgroups")
    measure, exposure = model.family.measure, scenarios.variable_named(model, name)
    factors = [by] if isinstance(by, str) else list(by)
    if exposure.quartiles:
        raise OptionError(f"A spline has no one effect. Use dose_response({name!r}, given=...).")
    if not factors or not all(isinstance(factor, str) for factor in factors):
        raise OptionError('by must name subgroups, as in by=["sex", "age >= 65"].')
    arms = list(exposure.levels or (("No", "Yes") if exposure.binary else ("",)))
    compared = [f"{arm} vs {arms[0]}" for arm in arms[1:]] or ["Per unit"]
    tallies, behind = tallies_by(model, exposure)
    everyone = model.count_cells(tallies, behind[0].tolist())
    overall = model.numbers_of(exposure.name)
    if len(overall["estimate"]) != len(compared):
        raise OptionError(f"{name} has no reference level. Keep the model's intercept.")
    groups = [
        _Subgroups("", "Overall", [""], everyone, overall, np.nan, model.n, behind.min(axis=0))
    ]
    groups += [_within(model, exposure, factor) for factor in factors]
    parts = [
        pd.DataFrame(
            {
                "variable": group.name or group.label,
                "level": np.repeat(group.levels, len(compared)),
                "comparison": compared * len(group.levels),
                **measure.shown(group.effects),
                "p_interaction": group.p_value,
            }
        )
        for group in groups
    ]
    groups = [*map(_as_bands, groups)]
    counted = "Events/n" if model.family.has_events else "n"
    columns = [
        Column("Subgroup"),
        *(
            Column(arm, f"{exposure.label} ({counted.lower()})") if arm else Column(counted)
            for arm in arms
        ),
        *(
            Column(measure.header(model.confidence), pair if compared[1:] else "")
            for pair in compared
        ),
        Column("P for interaction"),
    ]
    label = in_sentence(exposure.label)
    adding = "each grouping" if groups[2:] else "the grouping"
    text = (
        f"We examined whether the association between {label} and {model.outcome} differed by "
        f"{listing(map(_with_bands, groups[1:]), 'or')} by adding {adding} and its interaction "
        f"with {label} to the model{' in turn' if groups[2:] else ''}. "
        "Interaction was assessed by Wald tests, without adjustment for multiplicity."
    )
    notes = [model.sample_note, text, *model.notes]
    if any(group.n < model.n for group in groups):
        notes.append("Patients whose subgroup is unknown are left out of that comparison only.")
    if len(compared) == 1:
        label += f" ({compared[0] if arms[1:] else 'per unit'})"
    rows = [row for group in groups for row in _rows(model, group, len(columns))]
    table = Table(
        f"{measure.name}s for {model.outcome} with {label}, by subgroup", columns, rows, notes
    )

    return Summary(
        pd.concat(parts, ignore_index=True),
        table,
        model.telling(Method("subgroups", text)),
        ("subgroup_estimates",),
        lambda: forest(table, [measure]),
        lambda style: _finding(model, exposure, groups[1:], style),
    )


def _as_bands(group: _Subgroups) -> _Subgroups:
    """The No and Yes of "Age ≥60 years" read better as <60 and ≥60."""
    cut = _CUT.fullmatch(group.label)
    if (
        not cut
        or [*group.levels] != ["No", "Yes"]
        or {"and", "or", "not"} & {*cut[1].lower().split()}
    ):
        return group
    name, sign, limit, unit = cut.groups()
    label = f"{name}, {unit}" if unit else name
    return group._replace(label=label, levels=[_OPPOSITE[sign] + limit, sign + limit])


def _with_bands(group: _Subgroups) -> str:
    """Such as "sex", or "age (<60 or ≥60 years)"."""
    if not all(level[:1] in _OPPOSITE for level in group.levels):
        return in_sentence(group.label)
    name, unit = name_and_unit(group.label)
    bands = f"{listing(group.levels, 'or')} {unit}".strip()
    return f"{in_sentence(name)} ({bands})"


def _finding(
    model: RegressionModel, exposure: Variable, groups: Sequence[_Subgroups], style: Style
) -> str:
    """Each subgroup's estimate if there are few, and otherwise the tests alone."""
    tested = [group for group in groups if not np.isnan(group.p_value)]
    if not tested:
        return ""
    measure, (compared, *others) = model.family.measure, comparisons(exposure)
    cells = [[cell for cell, _ in measure.cells(group.effects, np.inf)] for group in tested]
    estimates = [[cell for cell in own if isinstance(cell, Estimate)] for own in cells]
    if others or estimates != cells or sum(map(len, cells)) > _MOST_TOLD:
        told = (f"{style.p_text(group.p_value)} for {in_sentence(group.label)}" for group in tested)
        tests = "tests" if tested[1:] else "the test"
        return f"{tests} of interaction with {in_sentence(exposure.label)} gave {listing(told)}"
    clauses = []
    for group, own in zip(tested, estimates, strict=True):
        parts = (
            f"{estimate.in_prose(style, model.confidence)} in {patients_having(group.label, level)}"
            for level, estimate in zip(_in_words(group.levels), own, strict=True)
        )
        clauses.append(f"{listing(parts)} ({style.p_text(group.p_value)} for interaction)")
    subject = f"the {measure.name.lower()} for {model.outcome}{one_comparison(exposure, compared)}"
    if exposure.yes_no and exposure.name in model.exposure:  # the main result has said the rest
        subject = f"the {measure.name.lower()} for {in_sentence(exposure.label)}"
    return f"in subgroup analyses, {subject} was {'. It was '.join(clauses)}"


def _in_words(levels: Sequence[str]) -> Sequence[str]:
    """As elsewhere, a number that is always 0 or 1 says no or yes."""
    return ("No", "Yes") if [*levels] == ["0", "1"] else levels


def _nested(model: SingleRegression, exposure: Variable, factor: str) -> ModelFrame:
    """The rows with the exposure nested in the factor, so that a coefficient is one subgroup's."""
    cohort, formula = model.rows.cohort, model.formula
    source = model.training if model.learnt else cohort  # "age >= 65" means age before any step
    node = Columns(source.columns).parse(factor)
    fixed = columns_in(exposure.expression, formula.outcome or node)
    if set(columns_in(node)) & {name for own in fixed for name in scenarios.made_from(model, own)}:
        raise OptionError(f"Subgroups of {factor} depend on the exposure or on the outcome.")
    learnt = learn(node, source)
    if source.study.frequencies and str(learnt) != str(node):  # a median is the patients'
        learnt = learn(node, source.repeated())
    values, group = evaluate(learnt, source).as_text(), Name(f"Subgroup of {factor}")
    check_grouping(source, factor, values.data)
    if len(values.levels) > MAX_SUBGROUPS:
        raise DataError(
            f"{factor} has {len(values.levels):,} values, over the limit of {MAX_SUBGROUPS} "
            f"subgroups. Use a condition or bands, as in '{factor} >= 65'."
        )
    cohort = cohort.with_columns({group.name: values.to_pandas()})
    cohort = cohort.label({group.name: label_of(node, source)})
    (own,) = (term for term in formula.terms if term_name(term) == exposure.name)
    others, levels = [term for term in formula.terms if term != own], parse(f"factor({group})")
    return model.family.rows(replace(formula, terms=(*others, (levels,), (*own, levels))), cohort)


def _within(model: RegressionModel, exposure: Variable, factor: str) -> _Subgroups:
    refit = model.refitted(lambda one: _nested(one, exposure, factor))
    nested = refit.design.terms[-1]
    group, effects = nested.variables[1], refit.numbers_of(nested.name)
    (tallies, behind), size = tallies_by(refit, exposure, group), len(group.levels)
    parameters = refit.parameters.take(refit.positions(nested.name))
    known = parameters.estimable | parameters.unbounded
    if exposure.levels:  # with no patient at the reference, the other levels have no comparison
        compared = (
            np.min(tallies, axis=0)[0, :: len(exposure.levels)].repeat(len(known) // size) > 0
        )
        known &= compared
        effects = {name: np.where(compared, column, np.nan) for name, column in effects.items()}
    p_value = equality(parameters, known.reshape(size, -1)).p_value
    counts = refit.count_cells(tallies, behind[0].tolist())
    return _Subgroups(
        factor, group.label, group.levels, counts, effects, p_value, refit.n, behind.min(axis=0)
    )


def equality(effects: Parameters, known: Array) -> Significance:
    """Wald's test that the subgroups, which are the rows of `known`, share their effects."""
    units, columns = np.eye(known.size), np.arange(known.size).reshape(known.shape)
    alike = [own[found] for own, found in zip(columns.T, known.T, strict=True)]
    return effects.combine(np.vstack([units[own[1:]] - units[own[:1]] for own in alike])).test()


def tallies_by(
    model: RegressionModel, exposure: Variable, group: Variable | None = None
) -> tuple[list[Array], Array]:
    """By group and then exposure: the `tally` of each fit, and the least `patients_behind`."""
    arms, found, behind = len(exposure.levels) or 1 + exposure.binary, [], []
    size = arms * (len(levels_of(group)) if group else 1)
    for data in (one.rows for one in model.each):
        codes: Any = data.values[exposure.name].data[data.rows] if arms > 1 else np.zeros(data.n)
        if group:
            codes = codes + data.values[group.name].data[data.rows] * np.intp(arms)
        found.append(tally(data, codes, size))
        behind.append(patients_behind(data, codes, size, model.kind))
    return found, np.min(behind, axis=0)


def _rows(model: RegressionModel, group: _Subgroups, width: int) -> Iterator[Row]:
    arms = group.fewest.reshape(len(group.levels), -1)
    fewest = np.minimum(arms[:, 1:], arms[:, :1]) if arms.shape[1] > 1 else arms
    estimates = [cell for cell, _ in model.family.measure.cells(group.effects, fewest.ravel())]
    if group.name:
        p_value = "" if np.isnan(group.p_value) else PValue(group.p_value, arms.min())
        yield Row([group.label, *[""] * (width - 2), p_value], heading=True)
    counts, effects = (
        np.array(cells, object).reshape(len(group.levels), -1)
        for cells in (group.counts, estimates)
    )
    for level, own, effect in zip(group.levels, counts, effects, strict=True):
        yield Row([level if group.name else group.label, *own, *effect], indent=bool(group.name))
