"""Two exposures together: their joint effects, and interaction on the additive scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from covstats.core.comparison_words import having
from covstats.core.measure import HAZARD_RATIO, RISK_RATIO, Measure, forest
from covstats.core.model import times_of
from covstats.core.model_frame import ModelFrame
from covstats.core.parameters import INTERVAL, Numbers, Parameters
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.core.support import levels_of
from covstats.effects import averaging, scenarios, subgroups
from covstats.effects.rarity import is_rare
from covstats.effects.scenarios import Scenarios
from covstats.engine.blocks import Array
from covstats.engine.intervals import critical_value
from covstats.errors import DataError, FitError, OptionError, examples
from covstats.formula import DesignRows, Values, Variable
from covstats.partitions import Whole
from covstats.prose import band_in_words, in_sentence, moment, percent
from covstats.render import REFERENCE, Cell, Column, Estimate, Row, Style, Table
from covstats.result import Method, Summary

MAX_COMBINATIONS = 25
_SCALES = {
    "reri": "Relative excess risk due to interaction",
    "attributable_proportion": "Proportion attributable to interaction",
    "multiplicative": "Ratio of ratios",
}


def interaction(
    model: RegressionModel, names: Sequence[str], time: float | None, rare: bool | None
) -> Summary:
    first, second = pair = _exposures(model, names)
    cells = [
        (band_in_words(a), band_in_words(b)) for b in levels_of(second) for a in levels_of(first)
    ]
    tallies, behind = subgroups.tallies_by(model, first, second)
    if empty := [_both(pair, *cell) for cell, n in zip(cells, behind[0], strict=True) if not n]:
        raise DataError(f"Joint effects need every combination, and nobody has {examples(empty)}.")
    refit = model.refitted(lambda one: _with_product(one, pair))
    (logs, measure), confidence = _log_ratios(refit, pair, time, rare), model.confidence
    counts, fewest = model.count_cells(tallies, behind[0].tolist()), behind.min(axis=0)
    width = len(levels_of(first))
    ratios = logs.wald(confidence)
    parts = [_tidy("joint", cells[1:], measure.shown(ratios))]
    rows = [Row(["Joint effects"], heading=True)]
    estimates = [REFERENCE, *(c for c, _ in measure.cells(ratios, fewest[1:].clip(max=fewest[0])))]
    for cell, count, estimate in zip(cells, counts, estimates, strict=True):
        rows.append(Row([_both(pair, *cell), count, estimate], indent=1))
    crossed = [k for k in range(width, len(cells)) if k % width]
    for k in crossed:
        corners = [k, k % width, k - k % width]  # both exposures, the first alone, the second alone
        found = _measures(logs.take(np.array(corners) - 1), confidence)
        parts += [_tidy(name, [cells[k]], numbers) for name, numbers in found.items()]
        whose = f" ({_both(pair, *cells[k])})" if crossed[1:] else ""
        rows.append(Row([f"Interaction{whose}"], heading=True))
        rows += _rows(found, pair, cells[k], cells[0], fewest[[0, *corners]].min())
    labels = " and ".join(in_sentence(variable.label) for variable in pair)
    horizon = "" if time is None else f" at {moment(time, model.each[0].rows.outcome.time_label)}"
    text = (
        f"Interaction between {labels} was assessed on the additive scale by the relative excess "
        f"risk due to interaction, from {measure.name.lower()}s{horizon}, with intervals by "
        "variance estimates recovery."
    )
    guide = (
        "A relative excess above 0 means that the joint association exceeds the sum of the two "
        "alone; a ratio of ratios above 1, their product. The attributable proportion is given "
        "only if neither exposure alone goes with a lower risk than the reference."
    )
    counted = "Events/n" if model.family.has_events else "n"
    table = Table(
        f"Joint association of {labels} with {model.outcome}{horizon}",
        [Column("Exposure"), Column(counted), Column(f"Estimate ({percent(confidence)} CI)")],
        rows,
        [model.sample_note, f"Joint effects are {measure.name.lower()}s.", guide, *model.notes],
    )
    numbers = pd.concat(parts, ignore_index=True)

    def says(style: Style) -> str:
        if crossed[1:] or style.hides(fewest.min()):
            return ""
        found = numbers.set_index("measure")[INTERVAL]
        both, excess = found.loc["joint"].iloc[-1], found.loc["reri"]
        together, excess = (style.inline("", Estimate(*x), confidence) for x in (both, excess))
        who = f"for {labels} together, against neither"
        if cells[0] != ("No", "No"):
            exposed, reference = (
                " and ".join(having(v.label, level) for v, level in zip(pair, cell, strict=True))
                for cell in (cells[-1], cells[0])
            )
            who = f"for patients {exposed}, against those {reference}"
        return (
            f"the {measure.name.lower()} {who}, was {together}, "
            f"and the relative excess risk due to interaction was {excess}"
        )

    columns = [*table.columns[:2], Column(measure.header(confidence))]
    alone = replace(table, columns=columns, rows=[Row(r.cells) for r in rows[1 : len(cells) + 1]])
    record = model.telling(Method("subgroups", text))
    return Summary(
        numbers, table, record, ("subgroup_estimates",), lambda: forest(alone, [measure]), says
    )


def _exposures(model: RegressionModel, names: Sequence[str]) -> tuple[Variable, Variable]:
    scenarios.check_describes_cohort(model)
    if model.kind in ("number", "category"):
        raise OptionError(
            "The relative excess risk needs an outcome of events. In a linear model, a product "
            "term is itself the interaction on the additive scale."
        )
    first, second = scenarios.variables_alone(model, *names)
    if first == second:
        raise OptionError(f"Name two exposures, not {first.name} twice.")
    for variable in (variable for variable in (first, second) if not levels_of(variable)):
        raise OptionError(
            f"Joint effects compare groups, and {variable.name} is a number. Enter it as a "
            "condition or in bands, as in I(age >= 65)."
        )
    if (size := len(levels_of(first)) * len(levels_of(second))) > MAX_COMBINATIONS:
        raise DataError(f"The exposures have {size:,} combinations, over {MAX_COMBINATIONS}.")
    return first, second


def _with_product(model: SingleRegression, pair: Sequence[Variable]) -> ModelFrame:
    formula, terms = model.formula, [set(term.variables) for term in model.design.terms]
    if set(pair) in terms:
        return model.frame
    product = tuple(formula.terms[terms.index({variable})][0] for variable in pair)
    return model.family.rows(replace(formula, terms=(*formula.terms, product)), model.rows.cohort)


def _scenarios(model: SingleRegression, pair: Sequence[Variable]) -> list[DesignRows]:
    """Everyone in each combination. The first exposure changes faster."""
    data = model.rows

    def at(variable: Variable, code: int) -> dict[str, Values]:
        own = data.values[variable.name]
        return {variable.name: replace(own, data=np.full_like(own.data, code))}

    first, second = ([at(v, k) for k in range(len(levels_of(v)))] for v in pair)
    return [replace(data, values={**data.values, **a, **b}) for b in second for a in first]


def _log_ratios(
    model: RegressionModel, pair: Sequence[Variable], time: float | None, rare: bool | None
) -> tuple[Parameters, Measure]:
    """Of each combination against the first. Odds of a common outcome do not add as risks do."""
    one = model.each[0]
    patient = np.arange(one.rows.total)[one.rows.rows][:1]
    x = np.vstack([replace(rows, rows=patient).matrix() for rows in _scenarios(one, pair)])
    coefficients = model.coefficients("Additive interaction", "Fit cs.logistic for one category.")
    logs, family = coefficients.combine(x[1:] - x[0]), model.family
    if not logs.estimable.all():
        raise FitError(
            "The ratio of a combination of the exposures could not be estimated, as when nobody "
            "in it has the event. Pool levels, or use firth=True."
        )
    is_odds = family.scale == "logit" or model.kind == "matched"
    is_rate = family.scale in ("log", "hazard") or family.measure == HAZARD_RATIO
    if time is None and (is_rate or (is_odds and is_rare(model, rare))):
        return logs, family.measure
    averaging.check_predicts(one)
    model.check_time(time)

    def standardised(one: SingleRegression) -> Parameters:
        every = Scenarios(one.rows, _scenarios(one, pair))
        risks = averaging.averages_of(one, Whole([every]), times_of(time))
        return averaging.log_ratios(risks).first_set()

    return model.pooled(standardised), replace(RISK_RATIO, name="Standardised risk ratio")


def _measures(logs: Parameters, confidence: float) -> dict[str, Numbers]:
    """From the log ratios of both exposures, of the first alone and of the second alone."""
    within = logs.combine(np.array([[1, 0, -1], [1, -1, 0], [1, -1, -1.0]]))
    ratios = [RISK_RATIO.shown(within.take(slice(k, k + 1)).wald(confidence)) for k in range(3)]
    found = {
        "first_within_second": ratios[0],
        "second_within_first": ratios[1],
        "reri": _sum_of_ratios(logs, np.array([1, -1, -1]), confidence),
    }
    if (logs.values[1:] >= 0).all():  # otherwise it is no proportion
        shares = logs.combine(np.array([[-1, 0, 0], [-1, 1, 0], [-1, 0, 1.0]]))
        found["attributable_proportion"] = _sum_of_ratios(shares, np.array([1, -1, -1]), confidence)
    return found | {"multiplicative": ratios[2]}


def _sum_of_ratios(logs: Parameters, signs: Array, confidence: float) -> Numbers:
    """One plus a signed sum of ratios, by Zou's method, which keeps each ratio's skewness."""
    value, errors = signs * np.exp(logs.values), np.sqrt(logs.covariance.diagonal())
    total = 1 + value.sum(keepdims=True)
    critical = critical_value(confidence)
    low, high = (value * np.exp(side * critical * errors) for side in (-1, 1))
    correlation = logs.covariance / np.outer(errors * signs, errors * signs)
    below, above = value - np.minimum(low, high), np.maximum(low, high) - value
    # Few clusters or imputations widen the margins as they do that of the ratio of ratios. Wider
    # limits for each ratio would bend them apart, and the error that they share would not cancel.
    product = logs.combine(signs[None]).wald(confidence)
    widening = (product["conf_high"] - product["estimate"]) / product["std_error"] / critical
    return {
        "estimate": total,
        "conf_low": total - widening * np.sqrt(below @ correlation @ below),
        "conf_high": total + widening * np.sqrt(above @ correlation @ above),
    }


def _tidy(measure: str, cells: Sequence[tuple[str, str]], numbers: Numbers) -> pd.DataFrame:
    first, second = zip(*cells, strict=True)
    kept = {name: numbers[name] for name in (*INTERVAL, "p_value") if name in numbers}
    return pd.DataFrame({"measure": measure, "first": first, "second": second} | kept)


def _both(pair: Sequence[Variable], a: str, b: str) -> str:
    return f"{pair[0].label}: {a}; {in_sentence(pair[1].label)}: {b}"


def _rows(
    found: dict[str, Numbers],
    pair: Sequence[Variable],
    cell: tuple[str, str],
    reference: tuple[str, str],
    fewest: float,
) -> list[Row]:
    (first, second), (a, b), (a0, b0) = pair, cell, reference
    one, other = in_sentence(first.label), in_sentence(second.label)
    labels = _SCALES | {
        "first_within_second": f"{first.label}: {a} vs {a0}, where {other} is {b}",
        "second_within_first": f"{second.label}: {b} vs {b0}, where {one} is {a}",
    }
    rows = []
    for name, numbers in found.items():
        value, low, high = (float(numbers[column][0]) for column in INTERVAL)
        estimate: Cell = Estimate(value, low, high, fewest=fewest)
        rows.append(Row([labels[name], "", estimate], indent=1))
    return rows
