"""Pairs of variables: their correlations given others, and their scatter plots."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.describe.correlation import Correlations, correlations
from covstats.describe.grouping import read_grouping
from covstats.describe.simple_sample import SimpleSample, from_pingouin
from covstats.describe.variables import Observed, described, read_variables
from covstats.describe.wording import loss_notes
from covstats.engine.blocks import Array
from covstats.engine.conditioning import independent
from covstats.engine.group_tests import midranks
from covstats.errors import DataError, FormulaError, check_choice, examples
from covstats.formula import columns_in, sides
from covstats.prose import capitalised, in_sentence, listing
from covstats.render import Column, Count, Estimate, PValue, Row, Style, Table
from covstats.result import Exhibit, Method, Record, Result, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_PAIRS, _MOST_TOLD = 200, 3
_MOST_PANELS, _MOST_GROUPS = 8, 7
_NUMBERS = ["n", "estimate", "conf_low", "conf_high", "p_value"]


def partial_correlations(
    formula: str, data: Any, adjusted_for: str, *, method: str = "spearman"
) -> Summary:
    """Correlations with other variables held constant, and 95% intervals. R's `ppcor::pcor.test`.

    Args:
        formula: variables for every pair, or as in `"crp ~ urea + spo2"` for one against others.
        data: the patients. Each pair uses those who have both values and all the adjustments.
        adjusted_for: the variables to hold constant.
        method: "spearman" or "pearson".

    >>> cs.partial_correlations("crp + urea + spo2", cohort, adjusted_for="age + sex")
    """
    check_choice("method", method, ("spearman", "pearson"))
    if not isinstance(adjusted_for, str) or "~" in adjusted_for:
        raise FormulaError(
            f"adjusted_for lists variables, as in 'age + sex', not {adjusted_for!r}."
        )
    cohort = described(data)
    given = read_variables(adjusted_for, cohort, columns_in(*filter(None, sides(formula))))
    chosen = read_variables(formula, cohort, columns_in(*given.formula.variables))
    left = chosen.formula.outcome
    outcomes = [] if left is None else read_variables(str(left), cohort).variables
    remedy = "For such designs, use cs.linear with the same adjustments."
    own = [*outcomes, *chosen.variables]
    sample = SimpleSample.of(cohort, given.variables, "Partial correlations", remedy, own)
    held, own = sample.variables[: -len(own)], [*map(_with_level, sample.variables[-len(own) :])]
    pairs = list(itertools.combinations(own, 2))
    if outcomes:
        pairs = list(itertools.product(own[: len(outcomes)], own[len(outcomes) :]))
    if not 1 <= len(pairs) <= _MOST_PAIRS:
        raise DataError(f"Name from 1 to {_MOST_PAIRS} pairs of variables, not {len(pairs):,}.")
    if unordered := [one.name for one in own if len(_columns(one)) > 1]:
        raise DataError(
            f"{examples(unordered)} has categories without an order, so no one correlation. Name "
            "a level, as in I(smoking == 'Current')."
        )
    controls = np.array([column for one in held for column in _columns(one)])
    found = pd.DataFrame([_partial(*pair, controls, method) for pair in pairs], columns=_NUMBERS)
    found.insert(0, "variable", [first.name for first, _ in pairs])
    found.insert(1, "other", [second.name for _, second in pairs])

    rows, cells = [], []
    for pair, (n, r, low, high, p) in zip(pairs, found[_NUMBERS].to_numpy().tolist(), strict=True):
        both = ~(pair[0].values.missing | pair[1].values.missing)
        fewest = min(_fewest(one.take(both)) for one in pair)
        cells.append(Estimate(r, low, high, fewest=fewest))
        rows.append(Row([capitalised(_named(pair)), Count(n), cells[-1], PValue(p, fewest)]))
    name, others = f"partial {method.title()} correlation", _named(held)
    title = f"Partial {method.title()} correlations, adjusted for {others}"
    text = (
        f"Partial {method.title()} correlations were adjusted for {others}, in the patients with "
        "both values observed, with 95% intervals by Fisher's transformation."
    )
    notes = [text, *sample.notes, *chosen.notes]
    if found["estimate"].isna().any():
        notes.append("A pair has none if its patients are too few, or one variable is determined.")
    columns = [*map(Column, ["Variables", "Patients", "Correlation (95% CI)", "P value"])]
    table = Table(title, columns, rows, notes)

    def draw() -> Figure:
        from covstats.render.forest import forest_plot

        return forest_plot(table, axis_label="Partial correlation", log=False, null=0)

    def says(style: Style) -> str:
        shown = [
            (cell, pair)
            for cell, pair in zip(cells, pairs, strict=True)
            if not (np.isnan(cell.value) or style.hides(cell.fewest))
        ]
        if len(shown) > _MOST_TOLD:
            values = [cell.value for cell, _ in shown]
            low, high = style.number(min(values)), style.number(max(values))
            return f"adjusted for {others}, the {name}s ranged from {low} to {high}"
        told = listing(f"{cell.in_prose(style)} between {_named(pair)}" for cell, pair in shown)
        return told and f"adjusted for {others}, the {name} was {told}"

    record = sample.record(title, Method("description", text), "pingouin")
    return Summary(found, table, record, (), draw, says)


def _with_level(variable: Observed) -> Observed:
    """Of two categories, the sign is that of the second, which is named as in `correlations`."""
    levels = () if variable.numeric else variable.values.without_empty_levels().levels
    if len(levels) != 2 or variable.yes_no:
        return variable
    label = f"{variable.label} ({levels[1]} versus {levels[0]})"
    return replace(variable, name=variable.name + levels[1], label=label)


def _columns(variable: Observed) -> list[Array]:
    """Its numbers or ranks; for unordered categories, a yes/no column for each but the first."""
    values = variable.values
    if not variable.numeric:
        values = values.without_empty_levels()
    x = np.where(values.missing, np.nan, values.data)
    if values.ordered or len(values.levels) <= 2:
        return [x]
    return [(x == code).astype(float) for code in range(1, len(values.levels))]


def _partial(first: Observed, second: Observed, controls: Array, method: str) -> list[float]:
    """pingouin counts every control, and misreads dependent columns, so those are found first."""
    x = np.vstack([controls, *_columns(first), *_columns(second)])
    x = x[:, ~np.isnan(x).any(axis=0)]
    if (n := x.shape[1]) < 4:
        return [n, *[np.nan] * 4]
    x = np.array([midranks(row)[0] for row in x]) if method == "spearman" else x - x[:, :1]
    x -= x.mean(axis=1, keepdims=True)
    kept = independent(x @ x.T, (x**2).sum(axis=1))
    if not kept[-2:].all() or n < kept.sum() + 2:
        return [n, *[np.nan] * 4]
    frame = pd.DataFrame((x[kept] / x[kept].std(axis=1, keepdims=True)).T).add_prefix("x")
    *held, a, b = frame.columns
    found = from_pingouin("partial_corr", frame, a, b, held).iloc[0]
    return [n, found["r"], *found["CI95"], found["p_val"]]


def _fewest(variable: Observed) -> float:
    if variable.numeric:
        return len(variable.data)
    return min(np.unique(variable.data, return_counts=True)[1], default=0)


def _named(variables: Sequence[Observed]) -> str:
    return listing(in_sentence(one.label) for one in variables)


def pair_plot(
    formula: str, data: Any, by: str | None = None, *, method: str = "spearman"
) -> PairPlot:
    """A scatter plot with a lowess curve for each pair of numbers, and a histogram of each.

    Args:
        formula: from 2 to 8 numbers.
        data: the patients.
        by: groups to colour, which may instead stand before `~`.
        method: for the table, which is of everyone's `correlations`.

    >>> cs.pair_plot("age + log(crp) + urea", cohort, by="death")
    """
    cohort = described(data)
    grouping = read_grouping(formula, cohort, by)
    chosen = read_variables(formula, cohort, grouping.columns)
    numbers = [one for one in chosen.variables if one.numeric]
    if not 2 <= len(numbers) <= _MOST_PANELS or len(numbers) < len(chosen.variables):
        raise DataError(
            f"A pair plot takes from 2 to {_MOST_PANELS} variables, all numbers. Name those, and "
            "give a category as by=."
        )
    if len(grouping.levels) > _MOST_GROUPS:
        raise DataError(f"A pair plot has {_MOST_GROUPS} colours. Pool the rare groups.")
    if cohort.weights() is not None:
        raise DataError("A pair plot takes no weights. For the sample itself, pass cohort.frame.")
    names = " + ".join(map(str, chosen.formula.variables))
    x = np.column_stack([one.data[grouping.rows] for one in numbers])
    members = grouping.members.codes
    codes = grouping.codes if members is None else grouping.codes[members]
    notes = [*grouping.notes, *loss_notes(grouping.lost)]
    found = correlations(names, cohort, method=method)
    labels = [one.label for one in numbers]
    return PairPlot(found, x, labels, codes, grouping.groups, grouping.label, notes)


@dataclass(frozen=True, eq=False, repr=False)
class PairPlot(Result):
    """Scatter plots, with the correlations as their table."""

    _correlations: Correlations
    _values: Array  # rows by variables
    _labels: list[str]
    _codes: Array
    _groups: tuple[str, ...]
    _by: str
    _notes: list[str]

    def tidy(self) -> pd.DataFrame:
        return self._correlations.tidy()

    def table(self) -> Table:
        return self._correlations.table()

    def plot(self) -> Figure:
        from covstats.render.scatter_plots import scatter_matrix

        return scatter_matrix(
            self._values, self._labels, self._codes, self._groups, self._by, self._notes
        )

    def record(self) -> Record:
        text = (
            f"Scatter plots of {listing(map(in_sentence, self._labels))} were smoothed by lowess."
        )
        own = Record((Method("description", text),), libraries=("statsmodels",))
        return self._correlations.record() + own

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.plot()), Exhibit(self.table())]

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.plot()._repr_mimebundle_(**options)
