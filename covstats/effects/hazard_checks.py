"""Checks of a survival model: its concordance, and whether its hazards are proportional."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from covstats.core.coefficient_table import column_labels
from covstats.core.measure import table_of_tests
from covstats.core.model_frame import ModelFrame
from covstats.core.parameters import Parameters, tidy_tests
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.effects.diagnostics import estimable_columns, smoother
from covstats.engine import concordance as pairs
from covstats.engine.blocks import Array, quadratic_form
from covstats.engine.intervals import critical_value
from covstats.engine.kaplan_meier import product_limit
from covstats.engine.matrix import indicators
from covstats.engine.ranks import dense_rank
from covstats.engine.risk_sets import RiskSets
from covstats.errors import DataError, OptionError, check_choice
from covstats.formula import ModelData
from covstats.prose import Passage, Text, in_sentence, listing, name_and_unit, percent
from covstats.render import Column, Estimate, Row, Style, Table
from covstats.result import Method, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

TimeScale = Literal["km", "rank", "log", "identity"]
_SCALES = {
    "km": "Kaplan-Meier-transformed time",
    "rank": "the rank of time",
    "log": "the logarithm of time",
    "identity": "time",
}
_MAX_PANELS = 12
_MOST_POINTS = 100_000  # of residuals that are gathered for a figure
_EVIDENCE = "evidence of non-proportional hazards"


def concordance(model: RegressionModel) -> Summary:
    if model.kind != "survival":
        raise OptionError(
            "concordance() is Harrell's C for survival with one kind of event. For this outcome, "
            "use .evaluate(data)."
        )
    found = pd.DataFrame(model.pooled(_concordance).wald(model.confidence))
    numbers = found.drop(columns=["statistic", "p_value"])
    numbers[["conf_low", "conf_high"]] = numbers[["conf_low", "conf_high"]].clip(0, 1)
    estimate, _, low, high = numbers.iloc[0]
    numbers.insert(0, "metric", "c_index")
    text = "Discrimination was measured by Harrell's concordance index"
    text += ", over pairs within strata." if model.design.strata else "."
    table = Table(
        f"Apparent concordance of the {model.short_title} model for {model.outcome}",
        [Column("Measure"), Column(f"Estimate ({percent(model.confidence)} CI)")],
        [Row(["Concordance index", Estimate(estimate, low, high, 3)])],
        [text, "Apparent performance: measured on the rows that the model was fitted to."],
    )
    return Summary(numbers, table, model.telling(Method("diagnostics", text)), ("diagnostics",))


def proportional_hazards(model: RegressionModel, transform: TimeScale) -> Summary:
    if model.family.scale != "hazard":
        raise OptionError(
            f"The test of proportional hazards is for Cox and Fine-Gray models, not {model.title}."
        )
    check_choice("transform", transform, get_args(TimeScale))
    groups, labels = estimable_columns(model), {t.name: t.label for t in model.design.terms}
    drifts = model.pooled(lambda one: _drifts(one, transform))
    tested = [*groups.values(), np.concatenate([*groups.values()])]
    tests = [drifts.take(columns).test() for columns in tested]
    text = how_tested(model, transform)
    terms = model.support.of_terms(model.design)
    behind = [terms[name] for name in groups]
    table = table_of_tests(
        f"Tests of proportional hazards for {model.outcome}",
        [*(labels[name] for name in groups), "All terms"],
        tests,
        [*behind, min(behind)],
        [text, "A small P value suggests that the hazard ratio changes over follow-up."],
        drifts.uses_f,
    )
    p_values = {j: test.p_value for own, test in zip(tested[:-1], tests, strict=False) for j in own}

    def says(style: Style) -> str:
        each = dict(zip(groups, (test.p_value for test in tests), strict=False))
        departing = [name for name, p in each.items() if p < 1 - model.confidence]
        named = listing(
            f"{in_sentence(name_and_unit(labels[name])[0])} ({style.p_text(each[name])})"
            for name in departing
        )
        overall, text = f"overall ({style.p_text(tests[-1].p_value)})", f"there was {_EVIDENCE}"
        if len(groups) == 1 and named:
            text += f" for {named}"
        elif tests[-1].p_value < 1 - model.confidence:
            text += f" {overall} and for {named}" if named else f" {overall}"
        elif named:
            text += f" for {named}, but not {overall}"
        else:
            text = f"there was no clear {_EVIDENCE} {overall}"
        if len(own := [name for name in departing if name in model.exposure]) == 1:
            text += f". {_drift_in_words(model, own[0], groups)}"
        return Text(Passage(text, model.events or 0, ""))

    return Summary(
        tidy_tests([*groups, "GLOBAL"], tests),
        table,
        model.telling(Method("diagnostics", text)),
        ("diagnostics",),
        lambda: _schoenfeld_plot(model, transform, p_values),
        says,
    )


def how_tested(model: RegressionModel, transform: TimeScale) -> str:
    kind = "robust score" if model.robust else "score"
    return (
        f"The proportional hazards assumption was assessed by {kind} tests of the scaled "
        f"Schoenfeld residuals against {_SCALES[transform]}"
        f"{', pooled over the imputations' if model.each[1:] else ''}."
    )


def _drift_in_words(model: RegressionModel, name: str, groups: dict[str, Array]) -> str:
    (term,) = (term for term in model.design.terms if term.name == name)
    ratio = model.family.measure.name.lower()
    course = "changed over time"
    if term.width == 1:
        change = np.mean([changes(one, groups)[groups[name]] for one in model.each])
        course = f"tended to {'rise' if change > 0 else 'fall'} over time"
    label = in_sentence(term.label)
    return f"The {ratio} for {label} {course}, so the overall estimate is an average over follow-up"


def changes(model: SingleRegression, groups: dict[str, Array]) -> Array:
    """How far each coefficient drifts from the tenth to the ninetieth centile of the events.

    It is one Newton step from no drift, for each group of columns in turn.
    """
    drifts = _drifts(replace(model, maximum=replace(model.maximum, robust=False)), "km")
    early, late = _early_and_late(model.frame)
    slopes = np.zeros(len(drifts))
    for own in groups.values():
        slopes[own] = np.linalg.pinv(drifts.take(own).covariance) @ drifts.values[own]
    return slopes * (late - early)


def _early_and_late(frame: ModelFrame) -> Array:
    """The clock at the tenth and ninetieth centiles of the events."""
    data = frame.follow_up
    died = np.flatnonzero(data.outcome.value > 0)
    died = died[np.argsort(data.outcome.times[died])]
    times, weights = data.outcome.times[died], data.mass[died]
    clock = _clock(frame, times, "km")
    at = np.searchsorted(np.cumsum(weights) / weights.sum(), [0.1, 0.9])
    return clock[at]


def _concordance(model: SingleRegression) -> Parameters:
    data, sampling = model.rows, model.rows.sampling
    outcome, strata = data.outcome, data.strata.codes if model.design.strata else None
    outcome.check_exact("A C-index")
    sets = RiskSets(outcome.times, outcome.value, outcome.entry, strata, sampling.mass)
    found = pairs.concordance(
        model.family.direction * model.fitted_predictor(), sets, sampling.mass
    )
    if sampling.clusters is None:  # episodes of follow-up are independent only in the likelihood
        sampling = replace(sampling, clusters=sampling.patients)
    variance, leverage = sampling.spread(found.influence[:, None]), model.maximum.leverage
    leverage = leverage and leverage.as_mean()
    return Parameters(np.array([found.estimate]), variance, model.df, leverage=leverage)


def _drifts(model: SingleRegression, transform: TimeScale) -> Parameters:
    """Each coefficient's score for a linear change with time."""
    data, likelihood = model.frame, model.likelihood()
    at, clock = likelihood.sets.event_slots, np.zeros(likelihood.sets.size)
    clock[at] = _clock(data, likelihood.sets.time[at], transform)
    scores, variance = likelihood.trend_scores(model.maximum, clock, data.sampling)
    leverage = model.maximum.leverage and model.maximum.leverage.as_scores(len(scores))
    return Parameters(scores, variance, model.df, leverage=leverage, surveyed=model.surveyed)


def _clock(data: ModelFrame, times: Array, transform: TimeScale) -> Array:
    def passed(part: ModelData) -> Array:
        """The follow-ups that end before each time, plus those that end by it."""
        position, distinct = dense_rank(part.outcome.times)
        ended = np.append(0, np.cumsum(np.bincount(position, part.mass * part.last_episodes)))
        return ended[distinct.searchsorted(times)] + ended[distinct.searchsorted(times, "right")]

    if transform == "km":
        outcome, mass = data.follow_up.outcome, data.follow_up.sampling.mass
        curve = product_limit(outcome.times, outcome.value, outcome.entry, mass)
        return 1 - curve.just_before(times)
    if transform == "rank":
        return (data.parts_with([]).total(passed) + 1) / 2
    if transform == "log" and not times.all():
        raise DataError('An event at time 0 has no logarithm. Use transform="km".')
    return np.log(times) if transform == "log" else times


def _scaled_residuals(model: SingleRegression, shown: list[int]) -> tuple[Array, ...]:
    """The event times, with their events and mean residuals; then single events' times and own.

    A single event's time is given as a position among the event times.
    """
    likelihood, beta = model.likelihood(), model.maximum.beta
    sets, size = likelihood.sets, likelihood.sets.size
    events, at = sets.by_time(sets.step_weight), sets.event_slots
    share = _MOST_POINTS / model.frame.events

    def summarise(found: tuple[Array, ...]) -> tuple[Any, ...]:
        slots, weights, residuals = found
        drawn = np.random.default_rng(0).random(len(slots)) < share
        return indicators(slots, size, weights).T @ residuals, [slots[drawn]], [residuals[drawn]]

    scale = events.sum() * model.maximum.inverse_information[:, shown]
    totals, slots, residuals = likelihood.schoenfeld(beta, scale).total(summarise)
    means, places = totals[at] / events[at, None], at.searchsorted(np.concatenate(slots))
    return (
        sets.time[at],
        events[at],
        beta[shown] + means,
        places,
        beta[shown] + np.vstack(residuals),
    )


def _schoenfeld_plot(
    model: RegressionModel, transform: TimeScale, p_values: dict[int, float]
) -> Figure:
    from covstats.render.residual_plot import ResidualPanel, residual_plot

    shown = sorted(sorted(p_values, key=p_values.__getitem__)[:_MAX_PANELS])
    data, each = model.each[0].frame, [_scaled_residuals(one, shown) for one in model.each]
    times, events, _, places, _ = each[0]
    means, scaled = (np.mean([own[k] for own in each], axis=0) for k in (2, 4))
    clock, coefficients = _clock(data, times, transform), model.parameters.take(np.array(shown))
    # Scaled residuals estimate the coefficient at their time, with about equal variance.
    grid, along, fitting = smoother(clock, events)
    smooth = along @ (fitting @ means)
    leverage = quadratic_form(along, fitting / events @ fitting.T)
    variance = np.outer(leverage, events.sum() * np.diag(coefficients.covariance))
    margin, labels = (
        critical_value(model.confidence) * np.sqrt(variance),
        column_labels(model.design),
    )
    panels = [
        ResidualPanel(labels[j], scaled[:, i], smooth[:, i], margin[:, i], coefficients.values[i])
        for i, j in enumerate(shown)
    ]
    distinct, first = np.unique(clock, return_index=True)
    spaced = np.interp(grid[[12, 37, 62, 87]], distinct, times[first])
    spaced = spaced if (times % 1).any() else spaced.round()
    ticks = np.unique([float(f"{time:.2g}") for time in spaced])
    notes = [
        "Points are scaled Schoenfeld residuals; the curve is their trend, with its "
        f"{percent(model.confidence)} band. Under proportional hazards it follows the dashed "
        "line, which is the fitted coefficient."
    ]
    if model.each[1:]:
        notes.append("Residuals are averaged over the imputations.")
    if len(p_values) > len(shown):
        notes.append(f"The {len(shown)} coefficients with the smallest P values are shown.")
    return residual_plot(
        clock[places],
        grid,
        panels,
        ticks=dict(zip(_clock(data, ticks, transform), map("{:,g}".format, ticks), strict=True)),
        caption=f"Log hazard ratios over follow-up for {model.outcome}",
        x_label=f"{data.outcome.time_label} ({_SCALES[transform]} scale)",
        y_label="Log hazard ratio",
        notes=notes,
    )
