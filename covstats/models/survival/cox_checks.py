"""Checks of a Cox model: its concordance, and whether its hazards are proportional."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd

from covstats.engine import concordance as pairs
from covstats.engine.blocks import Array, linear_predictor, quadratic_form
from covstats.engine.intervals import critical_value
from covstats.engine.kaplan_meier import product_limit
from covstats.engine.risk_sets import RiskSets
from covstats.errors import DataError, check_choice
from covstats.formula import ModelData
from covstats.models.base.methods import column_labels
from covstats.models.base.sampling import patients_with_several_rows, sampling_of
from covstats.models.effects import inference
from covstats.models.effects.diagnostics import estimable_columns, smoother
from covstats.prose import percent
from covstats.render import Column, Estimate, Row, Table
from covstats.result import Method, Record, Summary

if TYPE_CHECKING:
    from covstats.models.survival.cox import CoxFit
    from covstats.render.figure import Figure

Transform = Literal["km", "rank", "log", "identity"]

_SCALES = {"km": "Kaplan-Meier", "rank": "rank", "log": "log", "identity": "untransformed"}
_MAX_PANELS = 12


def concordance(fit: CoxFit) -> Summary:
    model, confidence = fit.likelihood(), fit.specification.confidence
    sets = RiskSets(model.time, model.event, model.entry, model.strata, model.weights)
    risk = linear_predictor(model.x, fit.maximum.beta, model.offset)
    found = pairs.concordance(risk, sets, model.weights)
    sampling = sampling_of(fit.rows)
    if sampling.clusters is None:  # episodes of follow-up are independent only in the likelihood
        sampling = replace(sampling, clusters=patients_with_several_rows(fit.rows, fit.rows.cohort))
    error = float(np.sqrt(sampling.spread(found.influence[:, None])[0, 0]))
    margin = critical_value(confidence) * error
    low, high = np.clip([found.estimate - margin, found.estimate + margin], 0, 1).tolist()
    numbers = pd.DataFrame(
        [("c_index", found.estimate, error, low, high)],
        columns=["metric", "estimate", "std_error", "conf_low", "conf_high"],
    )
    text = "Discrimination was measured by Harrell's concordance index"
    text += ", over pairs within strata." if fit.design.strata else "."
    table = Table(
        f"Apparent concordance of the Cox model for {fit.outcome}",
        [Column("Measure"), Column(f"Estimate ({percent(confidence)} CI)")],
        [Row(["Concordance index", Estimate(found.estimate, low, high, 3)])],
        [text, "Apparent performance: measured on the rows that the model was fitted to."],
    )
    return Summary(
        numbers, table, fit.record() + Record((Method("diagnostics", text),)), ("diagnostics",)
    )


def proportional_hazards(fit: CoxFit, transform: Transform) -> Summary:
    check_choice("transform", transform, get_args(Transform))
    groups, labels = estimable_columns(fit), {term.name: term.label for term in fit.design.terms}
    model = fit.likelihood()
    at = model.sets.event_slots
    clock = np.zeros(model.sets.size)
    clock[at] = _clock(fit.rows, model.sets.time[at], transform)
    tested = [*groups.values(), np.concatenate([*groups.values()])]
    numbers = inference.chi_squared(
        [*groups, "GLOBAL"],
        model.trend_tests(fit.maximum, clock, tested, sampling_of(fit.rows)),
        [len(columns) for columns in tested],
    )
    text = (
        f"Proportional hazards were checked by {'robust ' * fit.robust}score tests for a linear "
        f"change of each effect with time, on the {_SCALES[transform]} scale."
    )
    table = inference.chi_squared_table(
        f"Tests of proportional hazards for {fit.outcome}",
        [*(labels[name] for name in groups), "All terms"],
        numbers,
        [text, "A small P value suggests that the hazard ratio changes over follow-up."],
    )
    p_values = numbers["p_value"].to_numpy()[:-1].repeat([len(own) for own in groups.values()])
    record = fit.record() + Record((Method("diagnostics", text),))

    def draw() -> Figure:
        return _schoenfeld_plot(fit, transform, dict(zip(tested[-1], p_values, strict=True)))

    return Summary(numbers, table, record, ("diagnostics",), draw)


def _clock(data: ModelData, times: Array, transform: Transform) -> Array:
    outcome, mass = data.outcome, sampling_of(data).mass
    if transform == "km":
        curve = product_limit(outcome.times, outcome.value, outcome.entry, mass)
        return 1 - curve.just_before(times)
    if transform == "rank":
        distinct, position = np.unique(outcome.times, return_inverse=True)
        passed = np.append(0, np.cumsum(np.bincount(position, mass)))
        before, through = (passed[distinct.searchsorted(times, side)] for side in ("left", "right"))
        return (before + through + 1) / 2
    if transform == "log" and not times.all():
        raise DataError('An event at time 0 has no logarithm. Use transform="km".')
    return np.log(times) if transform == "log" else times


def _schoenfeld_plot(fit: CoxFit, transform: Transform, p_values: dict[int, float]) -> Figure:
    from covstats.render.residual_plot import ResidualPanel, residual_plot

    shown = sorted(sorted(p_values, key=p_values.__getitem__)[:_MAX_PANELS])
    model, beta, inverse = fit.likelihood(), fit.maximum.beta, fit.maximum.inverse_information
    died = model.sets.events > 0
    times, events = model.sets.time[model.sets.exit[died]], model.sets.events[died]
    scaled = beta[shown] + events.sum() * model.schoenfeld(beta) @ inverse[:, shown]
    clock = _clock(fit.rows, times, transform)

    # Scaled residuals estimate the coefficient at their time, with about equal variance.
    grid, along, fitting = smoother(clock, events)
    smooth = along @ (fitting @ scaled)
    leverage = quadratic_form(along, fitting / events @ fitting.T)
    variance = np.outer(leverage, events.sum() * np.diag(fit.maximum.covariance)[shown])
    margin = critical_value(fit.specification.confidence) * np.sqrt(variance)
    labels = column_labels(fit.design)
    panels = [
        ResidualPanel(labels[column], scaled[:, i], smooth[:, i], margin[:, i], beta[column])
        for i, column in enumerate(shown)
    ]
    distinct, first = np.unique(clock, return_index=True)
    spaced = np.interp(grid[[12, 37, 62, 87]], distinct, times[first])
    ticks = {float(f"{time:.2g}") for time in spaced}
    notes = [
        "Points are scaled Schoenfeld residuals; the curve is their trend, with its "
        f"{percent(fit.specification.confidence)} band. Under proportional hazards it "
        "follows the dashed line, which is the fitted coefficient."
    ]
    if len(p_values) > len(shown):
        notes.append(f"The {len(shown)} coefficients with the smallest P values are shown.")
    return residual_plot(
        clock,
        grid,
        panels,
        ticks={float(np.interp(time, times[first], distinct)): f"{time:,g}" for time in ticks},
        caption=f"Log hazard ratios over follow-up for {fit.outcome}",
        x_label=f"{fit.rows.outcome.time_label} ({_SCALES[transform]} scale)",
        y_label="Log hazard ratio",
        notes=notes,
    )
