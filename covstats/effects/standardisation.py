"""Absolute effects: standardised risks, rates or means, with their differences and ratios."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from covstats.cohort import preparation
from covstats.core.comparison_words import MOST_GROUPS, having
from covstats.core.model import PREDICTS, times_of
from covstats.core.parameters import INTERVAL, Numbers, Parameters
from covstats.core.regression_model import RegressionModel
from covstats.effects import averaging
from covstats.effects.e_values import TESTS_DIFFERENCE, ComparedMeans, ratios_in
from covstats.effects.scenarios import Exposure
from covstats.engine.blocks import Array
from covstats.formula import ModelData, columns_in
from covstats.formula.causes import MAX_CAUSES
from covstats.formula.outcome import is_interval
from covstats.formula.syntax import Call
from covstats.prose import band_in_words, in_sentence, listing, moment, percent
from covstats.render import REFERENCE, Cell, Column, Estimate, PValue, Row, Style, Table
from covstats.result import Method

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_OF_CELLS = "Their confidence intervals, by the delta method, took the table's cells as given."
_SHARES = ("risk", "probability")


def standardise(
    model: RegressionModel, column: str, at: Sequence[Any] | None, time: float | None
) -> ComparedMeans:
    averaging.check_predicts(model.each[0])
    model.check_time(time)
    exposure, first = Exposure.of(model, column, at), model.each[0]
    means = model.pooled(lambda one: averaging.averages(one, exposure, times_of(time)))
    quantity = "rate" if averaging.is_rate(first) else PREDICTS[model.kind]
    found = compared_means(means, quantity, model.confidence)
    horizon = "" if time is None else f" at {moment(time, first.frame.outcome.time_label)}"
    horizon += net_of_other_causes(model)
    label, plural = in_sentence(exposure.label), quantity.replace("ity", "itie") + "s"
    worlds = f"as if all had each value of {label} in turn"
    if exposure.levels == ["No", "Yes"]:
        worlds = f"first as if all had {label} and then as if none did"
    text = (
        f"Standardised {plural}{horizon} were obtained by averaging the model's predictions over "
        f"the analysed patients, {worlds}. "
        + (_OF_CELLS if averaging.are_cells(first) else uncertainty(model))
    )
    title = f"Standardised {quantity} of {model.outcome}{horizon}, by {label}"
    notes = [model.sample_note, text, TESTS_DIFFERENCE, *model.notes]
    table = _table(model, exposure, found, title, notes)

    def draw() -> Figure:
        from covstats.render.forest import forest_plot

        rows = [Row(row.cells[:2], row.indent, row.heading) for row in table.rows]
        alone = replace(table, columns=table.columns[:2], rows=rows)
        return forest_plot(alone, axis_label=f"Standardised {quantity}", log=False, null=None)

    numbers = tidy_comparison(found, exposure.levels, model.categories)

    def says(style: Style) -> str:
        if model.categories or len(table.rows) > MOST_GROUPS:
            return ""
        subject = f"the standardised {quantity} of {model.outcome}{horizon}"
        told = means_in_words(table, exposure.label, exposure.levels, model.confidence, style)
        return f"{subject} was {told}"

    record = model.telling(Method("inference", text))
    ratios = None
    if "ratio" in found and not model.categories:
        outcome = model.outcome + horizon
        ratios = ratios_in(table, exposure.levels, outcome, f"standardised {quantity}")
    return ComparedMeans(numbers, table, record, ("absolute_risk",), draw, says, ratios=ratios)


def uncertainty(model: RegressionModel) -> str:
    baseline = ", the baseline hazard" if model.family.scale == "hazard" else ""
    return (
        "Their confidence intervals, by the delta method, allowed for uncertainty in the "
        f"coefficients{baseline} and the distribution of the covariates."
    )


def comparison_cell(
    quantity: str, measure: str, limits: Sequence[float], fewest: float = np.inf
) -> Estimate:
    """A mean, a difference or a ratio. A difference of risks is in percentage points."""
    value, low, high = limits
    if quantity in _SHARES and measure == "difference":
        return Estimate(100 * value, 100 * low, 100 * high, 1, fewest=fewest)
    return Estimate(
        value, low, high, percent=quantity in _SHARES and measure != "ratio", fewest=fewest
    )


def comparison_headers(found: dict[str, Numbers], confidence: float) -> list[str]:
    quantity, *measures = found
    unit = {"difference": ", percentage points"} if quantity in _SHARES else {}
    names = [quantity, *(f"{quantity} {name}{unit.get(name, '')}" for name in measures)]
    return [f"{name.capitalize()} ({percent(confidence)} CI)" for name in names]


def means_in_words(
    table: Table, label: str, levels: Sequence[str], confidence: float, style: Style
) -> str:
    """The table's means, and of two their difference and any ratio."""
    parts = (
        f"{mean.in_prose(style, confidence)} {having(label, level)}"
        for level, row in zip(levels, table.rows, strict=True)
        if isinstance(mean := row.cells[1], Estimate)
    )
    difference = table.rows[1].cells[2]
    if table.rows[2:] or not isinstance(difference, Estimate):
        return listing(parts)
    unit = (
        " percentage points"
        if any(isinstance(x, Estimate) and x.percent for x in table.rows[1].cells)
        else ""
    )
    size = f"{difference.parts(style)[0]}{unit} ({difference.interval(style, confidence)})"
    ratio = table.rows[1].cells[3]
    if isinstance(ratio, Estimate):
        size += f" and a ratio of {ratio.in_prose(style, confidence)}"
    return f"{listing(parts)}, a difference of {size}"


def limits(means: Parameters, quantity: str, confidence: float) -> Numbers:
    """Intervals on a scale that keeps risks between 0 and 1, and counts and rates above 0."""
    means = replace(means, leverage=means.leverage and means.leverage.as_levels())
    values, found = means.values, means.wald(confidence)
    with np.errstate(divide="ignore", invalid="ignore"):
        if quantity in _SHARES and (values <= 1).all():
            slopes = np.where(found["std_error"] != 0, 1 / (values * (1 - values)), 0)
            scaled, back = means.transformed(special.logit(values), slopes), special.expit
        elif quantity != "mean":
            scaled, back = means.transformed(np.log(values), 1 / values), np.exp
        else:
            scaled, back = means, np.asarray
        bounds = scaled.wald(confidence)
    kept = {name: found[name] for name in ("estimate", "std_error")}
    return kept | {name: back(bounds[name]) for name in ("conf_low", "conf_high")}


def net_of_other_causes(model: RegressionModel) -> str:
    """Words for a risk that censors what looks like a competing event, as `status == 1` may."""
    outcome = model.formula.outcome
    if model.kind != "survival" or not isinstance(outcome, Call) or is_interval(outcome):
        return ""
    status, data = outcome.args[-1], model.each[0].frame
    steps = preparation.behind(model.preparation, columns_in(status))
    for name in {*columns_in(status), *(source for step in steps for source in step.sources)}:
        if name in data.cohort.columns:
            # A status has few values, and those of the events occur in no censored row.
            parts = data.parts_with([], [name])
            own, others = map(set, parts.total(functools.partial(_statuses, name)))
            if 1 < len(others) <= MAX_CAUSES and len(own) <= MAX_CAUSES and not own & others:
                return " in the absence of any competing event"
    return ""


def _statuses(column: str, data: ModelData) -> tuple[list[Any], ...]:
    """Some of a column's values in rows with the event, and some in the others."""
    values, events = data.cohort.unchecked(column).iloc[data.rows], data.outcome.value == 1
    return tuple([*values[own].dropna().unique()[: MAX_CAUSES + 1]] for own in (events, ~events))


def compared_means(means: Parameters, quantity: str, confidence: float) -> dict[str, Numbers]:
    """The means, and each one's difference from the first and ratio to it."""
    against = np.eye(len(means))[1:] - np.eye(len(means))[0]
    found = {
        quantity: limits(means, quantity, confidence),
        "difference": means.combine(against).wald(confidence),
    }
    if quantity != "mean":
        ratio = averaging.log_ratios(means).wald(confidence)
        found["ratio"] = ratio | {name: np.exp(ratio[name]) for name in INTERVAL}
    return found


def tidy_comparison(
    found: dict[str, Numbers], levels: list[str], categories: Sequence[str]
) -> pd.DataFrame:
    parts = [
        pd.DataFrame(
            ({"category": category} if categories else {})
            | {"measure": measure, "level": levels[-numbers["estimate"].shape[1] :]}
            | {name: column[k] for name, column in numbers.items() if name != "statistic"}
        )
        for k, category in enumerate(categories or [""])
        for measure, numbers in found.items()
    ]
    return pd.concat(parts, ignore_index=True)


def _table(
    model: RegressionModel,
    exposure: Exposure,
    found: dict[str, Numbers],
    title: str,
    notes: list[str],
) -> Table:
    quantity, own = next(iter(found)), exposure.fewest(model)
    compared = np.minimum(own[1:], own[0])

    def cells(measure: str, k: int) -> list[Cell]:
        triples: Array = np.array([found[measure][name][k] for name in INTERVAL]).T
        estimates = [
            comparison_cell(quantity, measure, triple, n)
            for triple, n in zip(
                triples.tolist(), own if measure == quantity else compared, strict=True
            )
        ]
        return [*estimates] if measure == quantity else [REFERENCE, *estimates]

    rows = []
    for k, category in enumerate(model.categories or [""]):
        p_values: list[Cell] = ["", *map(PValue, found["difference"]["p_value"][k], compared)]
        body = zip(
            map(band_in_words, exposure.levels),
            *(cells(measure, k) for measure in found),
            p_values,
            strict=True,
        )
        rows += [Row([band_in_words(category)], heading=True)] if category else []
        rows += [Row(row, indent=bool(category)) for row in body]
    headers = comparison_headers(found, model.confidence)
    return Table(title, [*map(Column, (exposure.label, *headers, "P value"))], rows, notes)
