"""The effect along a continuous predictor against a reference value, and whether it is linear."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.core.model_frame import curve_note
from covstats.core.parameters import INTERVAL, Numbers, Significance, tidy_tests
from covstats.core.regression_model import RegressionModel
from covstats.effects import scenarios
from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.formula import DesignTerm, Name, Variable
from covstats.prose import in_sentence, listing, name_and_unit, percent
from covstats.render import REFERENCE, Column, Estimate, PValue, Row, Table
from covstats.render.style import Style
from covstats.render.withholding import resting
from covstats.result import Method, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_TESTS = {"overall": "Overall association", "non-linearity": "Non-linearity"}


@dataclass(frozen=True, eq=False, repr=False)
class DoseResponse(Summary):
    """An effect along a number's values. Its `.plot()` is the curve.

    >>> shape = cs.logistic("death ~ rcs(age, 4)").fit(cohort).dose_response("age")
    """

    _tests: pd.DataFrame = field(kw_only=True)

    def tests(self) -> pd.DataFrame:
        """Wald's tests of any association and of non-linearity, as in rms's `anova`.

        >>> shape.tests()
        """
        return self._tests.copy()


def dose_response(
    model: RegressionModel,
    column: str,
    reference: float | None,
    at: Sequence[float] | None,
    given: Mapping[str, Any] | None,
) -> DoseResponse:
    measure, confidence, given = model.family.measure, model.confidence, given or {}
    column = scenarios.column_named(model, column)
    variables = scenarios.variables_of(model, column)
    label = scenarios.label_of_column(model, column)
    if all(variable.levels or variable.binary for variable in variables):
        raise OptionError(f"{column} enters the model as categories. Use rcs({column}, 4).")
    observed = _observed(model, column)
    usual = _rounded(np.quantile(observed, [0.05, 0.25, 0.5, 0.75, 0.95]), observed)
    base = _numbers("reference", usual[2] if reference is None else reference)[0]
    points = np.union1d(usual, base) if at is None else _numbers("at", at)

    def effects(values: Array) -> Numbers:
        others = {name: [value] * (len(values) + 1) for name, value in given.items()}
        changes: dict[str, Any] = {**others, column: np.append(base, values)}
        remedy = "Give its value, as in given={'name': value}."
        weights = scenarios.differences(model, changes, remedy)
        return model.coefficients("This effect").combine(weights).wald(confidence)

    found, tests = effects(points), _tests(model, column, variables)
    fewest = model.support.of_columns(scenarios.made_from(model, column), model.design)
    whose = fewest if at is None else np.inf  # the usual values are the patients' centiles
    rows = [
        Row([resting(f"{value:,.15g}", whose), *([REFERENCE] if value == base else cells)])
        for value, cells in zip(points, measure.cells(found, fewest), strict=True)
    ]
    p_values = {name: test.p_value for name, test in zip(_TESTS.values(), tests, strict=False)}
    rows += [Row([name, "", PValue(p_value, fewest)]) for name, p_value in p_values.items()]
    along = in_sentence(label)
    quantity, unit = name_and_unit(label)
    name, origin = in_sentence(quantity), f"{base:,.15g} {unit}".strip()
    text = f"{measure.name}s across the range of {name} were estimated relative to {origin}"
    text += f", at {scenarios.described(model, given)}." if given else "."
    if len(tests) > 1:
        text += " Non-linearity was assessed by a Wald test of the non-linear terms."
    title = f"{measure.name} for {model.outcome} along {along}"
    notes = [
        model.sample_note,
        text,
        *(curve_note(v) for v in variables if v.quartiles),
        *model.notes,
    ]
    columns = [Column(header) for header in (label, measure.header(confidence), "P value")]

    def plot() -> Figure:
        from covstats.render.figure import in_style

        return in_style(draw, None).resting_on(fewest)

    def draw(style: Style) -> Figure:
        from covstats.render.effect_plots import effect_curve

        tail = min(max(0.01, style.suppress_below / len(observed)), 0.5)
        low, high = np.quantile(observed, [tail, 1 - tail])
        grid = np.union1d(np.linspace(min(low, base), max(high, base), 200), base)
        curve = measure.shown(effects(grid))
        span = "between the 1st and 99th centiles" if tail == 0.01 else "short of the extremes"
        band = (
            f"The band is the pointwise {percent(confidence)} confidence interval, {span}. "
            "Bars show the distribution of the patients."
        )
        return effect_curve(
            grid,
            np.array([curve[name] for name in INTERVAL]),
            histogram(observed, grid[0], grid[-1]),
            reference=base,
            log=measure.is_ratio,
            p_values=p_values,
            caption=title,
            x_label=label,
            y_label=f"{measure.name} ({percent(confidence)} CI)",
            notes=[*notes, band],
            style=style,
        )

    def says(style: Style) -> str:
        cells = {value: row.cells[1] for value, row in zip(points, rows, strict=False)}
        ends = {value: cells[value] for value in (points[0], points[-1])}
        parts = [
            f"{cell.in_prose(style, confidence)} at {value:,.15g} {unit}".strip()
            for value, cell in ends.items()
            if isinstance(cell, Estimate)
        ]
        if not parts:
            return ""
        versus = f"{name} {origin}"
        versus += f", at {scenarios.described(model, given)}" if given else ""
        bend = f" ({style.p_text(tests[1].p_value)} for non-linearity)" if tests[1:] else ""
        subject = f"the {measure.name.lower()} for {model.outcome}"
        return f"compared with {versus}, {subject} was {listing(parts)}{bend}"

    return DoseResponse(
        pd.DataFrame({"value": points, **measure.shown(found)}),
        Table(title, columns, rows, notes),
        model.telling(Method("inference", text)),
        ("adjusted_estimates",),
        plot,
        says,
        _tests=tidy_tests([*_TESTS][: len(tests)], tests),
    )


def _observed(model: RegressionModel, column: str) -> Array:
    """The column on the analyst's own scale, with a value for each patient."""
    data = model.each[0].rows
    if model.learnt:
        values = model.training.values(column).numbers()[model.training.observations([column])]
    else:
        copies = data.sampling.copies(data.n) * data.first_episodes
        values = data.cohort.values(column).numbers()[data.rows].repeat(copies.astype(np.intp))
    return values[~np.isnan(values)]


def histogram(observed: Array, low: float, high: float) -> tuple[Array, Array]:
    width = (high - low) / 30 or 1
    if (observed % 1 == 0).all():  # or some bars would hold more whole numbers than others
        low, width = np.floor(low) - 0.5, np.ceil(width)
    return np.histogram(observed, np.arange(low, high + width, width))


def _rounded(values: Array, observed: Array) -> Array:
    return values.round(min(2 - int(np.log10(np.ptp(values) or np.ptp(observed) or 1) // 1), 15))


def _numbers(option: str, given: Any) -> Array:
    numbers = pd.to_numeric(np.ravel(given), errors="coerce").astype(float)
    if not len(numbers) or not np.isfinite(numbers).all():
        raise OptionError(f"{option} takes numbers, not {given!r}.")
    return numbers


def _tests(model: RegressionModel, column: str, variables: list[Variable]) -> list[Significance]:
    """Of every coefficient that follows the column, and of all but a straight line in it."""
    coefficients, design = model.coefficients("A dose-response curve"), model.design
    every, bends = [], []
    for term in design.terms:
        if set(term.variables) & set(variables):
            units = np.eye(design.width)[design.spans[term.name]]
            every.append(units)
            bends.append(_bends(model, term, column, variables) @ units)
    any_part, bent = np.vstack(every), np.vstack(bends)
    # Without a straight line in the model, there is none to test against.
    tested = [any_part, bent] if 0 < len(bent) < len(any_part) else [any_part]
    return [coefficients.combine(weights).test() for weights in tested]


def _bends(
    model: RegressionModel, term: DesignTerm, column: str, variables: list[Variable]
) -> Array:
    """The combinations of a term's coefficients that are all zero if it is linear in the column."""
    straight: Array = np.ones((1, 1))
    for variable, levels in zip(term.variables, term.parts, strict=True):
        own = np.eye(len(levels))
        if variable in variables and variable.quartiles:
            own = _line_in(variable, model.each[0].rows.values[variable.name].data)
        elif variable in variables and variable.expression != Name(column):
            own = own[:, :0]
        straight = np.kron(own, straight)  # as in the design, the first variable changes fastest
    axes = np.linalg.svd(straight)[0] if straight.size else np.eye(term.width)
    return axes[:, straight.shape[1] :].T.round(9)


def _line_in(variable: Variable, x: Array) -> Array:
    """The coefficients with which a curve's basis is a straight line, as one column."""
    grid = np.linspace(np.nanmin(x), np.nanmax(x), 200)
    basis = variable.basis(grid)
    return np.linalg.lstsq(basis - basis.mean(axis=0), grid - grid.mean())[0][:, None]
