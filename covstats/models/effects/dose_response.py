"""The effect along a continuous predictor against a reference value, and whether it is linear."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.formula import Variable, label_of
from covstats.formula.syntax import Name
from covstats.models.base import methods
from covstats.models.effects import inference, regression_table, scenarios
from covstats.models.effects.contrasts import described, effect_columns
from covstats.prose import in_sentence, percent
from covstats.render import REFERENCE, Column, PValue, Row, Table
from covstats.result import Method, Record, Summary

if TYPE_CHECKING:
    from covstats.models.regressions.regression_fit import RegressionFit
    from covstats.render.figure import Figure

_TESTS = {"overall": "Overall association", "non-linearity": "Non-linearity"}


@dataclass(frozen=True, eq=False, repr=False)
class DoseResponse(Summary):
    _tests: pd.DataFrame = field(kw_only=True)

    def tests(self) -> pd.DataFrame:
        """Wald's tests of any association and of non-linearity, as in rms's `anova`."""
        return self._tests.copy()


def dose_response(
    fit: RegressionFit,
    column: str,
    reference: float | None,
    at: Sequence[float] | None,
    given: Mapping[str, Any] | None,
) -> DoseResponse:
    spec, given = fit.specification, given or {}
    variables, label = scenarios.variables_of(fit, column), label_of(Name(column), fit.training)
    if all(variable.levels or variable.binary for variable in variables):
        raise OptionError(f"{column} enters the model as categories. Use rcs({column}, 4).")
    observed = _observed(fit, column)
    usual = _rounded(np.quantile(observed, [0.05, 0.25, 0.5, 0.75, 0.95]), observed)
    base = _numbers("reference", usual[2] if reference is None else reference)[0]
    points = np.union1d(usual, base) if at is None else _numbers("at", at)

    def effects(values: Array) -> dict[str, Array]:
        others = {name: [value] * (len(values) + 1) for name, value in given.items()}
        remedy = "Give its value, as in given={'name': value}."
        changes: dict[str, Any] = {**others, column: np.append(base, values)}
        return fit.wald(scenarios.differences(fit, changes, remedy))

    found, tests = effects(points), _tests(fit, column, variables)
    rows = [
        Row([f"{value:,.15g}", *([REFERENCE] if value == base else cells)])
        for value, cells in zip(points, regression_table.cells_of(fit, found), strict=True)
    ]
    p_values = {_TESTS[test.term]: test.p_value for test in tests.itertuples()}
    rows += [Row([name, "", PValue(p_value)]) for name, p_value in p_values.items()]
    along = in_sentence(label)
    text = f"{spec.measure}s along {along} were estimated against a reference of {base:,.15g}"
    text += f", at {described(fit, given)}." if given else "."
    text += " Non-linearity was assessed by a Wald test of the non-linear terms." * (len(tests) > 1)
    title = f"{spec.measure} for {fit.outcome} along {along}"
    knots = [methods.spline_note(variable) for variable in variables if variable.quartiles]
    notes = [regression_table.sample_note(fit), text, *knots, *fit.notes]
    columns = [
        Column(header) for header in (label, regression_table.estimate_header(spec), "P value")
    ]

    def draw() -> Figure:
        from covstats.render.effect_plots import effect_curve

        low, high = np.quantile(observed, [0.01, 0.99])
        grid = np.union1d(np.linspace(min(low, base), max(high, base), 200), base)
        curve = effect_columns(fit, effects(grid))
        band = (
            f"The band is the pointwise {percent(spec.confidence)} confidence interval, between "
            "the 1st and 99th centiles. Bars show the distribution of the patients."
        )
        return effect_curve(
            grid,
            np.array([curve[name] for name in inference.INTERVAL]),
            _histogram(observed, grid[0], grid[-1]),
            reference=base,
            log=spec.ratios,
            p_values=p_values,
            caption=title,
            x_label=label,
            y_label=f"{spec.measure} ({percent(spec.confidence)} CI)",
            notes=[*notes, band],
        )

    return DoseResponse(
        pd.DataFrame({"value": points, **effect_columns(fit, found)}),
        Table(title, columns, rows, notes),
        fit.record() + Record((Method("inference", text),)),
        ("adjusted_estimates",),
        draw,
        _tests=tests,
    )


def _observed(fit: RegressionFit, column: str) -> Array:
    """The column on the analyst's own scale."""
    data = fit.example_rows
    cohort, rows = (fit.training, slice(None)) if fit.learnt else (data.cohort, data.rows)
    values = cohort.values(column).numbers()[rows]
    return values[~np.isnan(values)]


def _histogram(observed: Array, low: float, high: float) -> tuple[Array, Array]:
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


def _tests(fit: RegressionFit, column: str, variables: list[Variable]) -> pd.DataFrame:
    """A coefficient is non-linear if it has a spline's bend, or a transformation of the column."""
    any_part, bent = np.zeros((2, len(fit.maximum.beta)), bool)
    for term in fit.design.terms:
        for index, levels in enumerate(term.levels(), fit.design.spans[term.name].start):
            for variable, level in zip(term.variables, levels, strict=True):
                if variable in variables:
                    plain = variable.expression == Name(column)
                    any_part[index] = True
                    bent[index] |= level.endswith("'") if variable.quartiles else not plain
    # Without a straight line in the model, there is none to test against.
    tested = [any_part, bent] if 0 < bent.sum() < any_part.sum() else [any_part]
    statistics, dfs = zip(*(inference.joint_test(fit, own) for own in tested), strict=True)
    tests = inference.chi_squared([*_TESTS][: len(tested)], statistics, dfs, fit.df)
    return tests.assign(p_value=[fit.joint_p_value(own) for own in tested])  # a pooled fit's own
