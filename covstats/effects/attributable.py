"""Attributable fractions: the share of events that would go if nobody were exposed."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from covstats.core.model import times_of
from covstats.core.parameters import INTERVAL, Parameters
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.effects import averaging, scenarios
from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.formula import DesignRows
from covstats.partitions import Whole
from covstats.prose import band_in_words, in_sentence, moment, percent
from covstats.render import Column, Estimate, Row, Style, Table
from covstats.result import Method, Summary

_GROUPS = {"population": "All patients", "exposed": "The exposed"}


def attributable_fraction(
    model: RegressionModel, column: str, at: Any, time: float | None, case_control: bool
) -> Summary:
    from_cases = _check(model, at, time, case_control)
    variables = scenarios.variables_of(model, scenarios.column_named(model, column), strata=True)
    is_grouped = any(variable.levels or variable.binary for variable in variables)
    if at is None and not is_grouped:
        raise OptionError(f"Say which value of {column} everyone is given, as in at=25.")
    exposure = scenarios.Exposure.of(model, column, None if at is None else [at, at])
    lowest = replace(exposure, values=exposure.values[:1])

    def remaining(one: SingleRegression, group: str) -> Parameters:
        data = one.rows
        unexposed = lowest.scenarios(one).total(lambda own: own.changed[0])
        among: Any = True
        if group == "exposed":
            changed = [data.values[v.name].data != unexposed.values[v.name].data for v in variables]
            among = np.column_stack(changed)[data.rows].any(axis=1)
        if from_cases:
            return _among_cases(one, unexposed, among)
        both = scenarios.Scenarios(data, [data, unexposed], among)
        means = averaging.averages_of(one, Whole([both]), times_of(time))
        return averaging.log_ratios(means).first_set()

    # Nearly everyone differs from one value of a number, so that nobody is "the exposed".
    groups = [*_GROUPS][: 2 if is_grouped else 1]
    logs = [model.pooled(partial(remaining, group=group)) for group in groups]
    fractions = [
        [-float(np.expm1(found[name][0])) for name in ("estimate", "conf_high", "conf_low")]
        for found in (own.wald(model.confidence) for own in logs)
    ]
    fewest = model.support.of_columns(scenarios.made_from(model, exposure.column), model.design)
    estimates = [Estimate(a, b, c, percent=True, fewest=fewest) for a, b, c in fractions]
    label, level = in_sentence(exposure.label), band_in_words(exposure.levels[0])
    without = f"without {label}" if level == "No" else f"with {label} at {level}"
    horizon = "" if time is None else f" by {moment(time, model.each[0].rows.outcome.time_label)}"
    text = f"The fraction of {model.outcome}{horizon} attributable to {label} was estimated " + (
        f"from each case's odds ratio against being {without}."
        if from_cases
        else f"by comparing the model's mean prediction with that for the same patients {without}."
    )
    caution = (
        "It is the share that would be prevented only if the association is causal. Intervals are "
        "by the delta method, on the scale of log(1 − fraction)."
    )
    table = Table(
        f"Fraction of {model.outcome}{horizon} attributable to {label}",
        [Column("Among"), Column(f"Attributable fraction ({percent(model.confidence)} CI)")],
        [Row([_GROUPS[group], cell]) for group, cell in zip(groups, estimates, strict=True)],
        [model.sample_note, f"{text} {caution}", *model.notes],
    )

    def says(style: Style) -> str:
        if style.hides(fewest):
            return ""
        share = style.inline("", estimates[0], model.confidence)
        return f"the population attributable fraction for {label}{horizon} was {share}"

    numbers = pd.DataFrame(fractions, pd.Index(groups, name="among"), INTERVAL).reset_index()
    record = model.telling(Method("inference", text))
    return Summary(numbers, table, record, ("absolute_risk",), says=says)


def _check(model: RegressionModel, at: Any, time: float | None, case_control: bool) -> bool:
    """Whether the fraction must come from the cases alone, since risks are unknown."""
    if model.kind in ("number", "category"):
        raise OptionError("An attributable fraction needs an outcome of events.")
    if model.balanced_by:
        raise OptionError(
            "Propensity weights and matched sets change how many patients seem to be exposed, on "
            "which the fraction depends. Adjust for the confounders in the cohort itself."
        )
    if pd.api.types.is_list_like(at):
        raise OptionError(f"at is the one value that everyone is given, as in at=25, not {at!r}.")
    if case_control and model.kind != "matched" and model.family.scale != "logit":
        raise OptionError("A case-control study is analysed by logistic regression.")
    if case_control and model.design.varying:
        raise OptionError(
            "The fraction among cases takes its error from independent rows or clusters. Fit "
            "with cluster= in place of the random effects."
        )
    model.check_time(time)
    return case_control or model.kind == "matched"


def _among_cases(model: SingleRegression, unexposed: DesignRows, among: Array) -> Parameters:
    """The log of the cases' mean inverse odds ratio, which is Bruzzi's one less the fraction."""
    data, maximum = model.rows, model.maximum
    actual, x = data.centred(model.centres), unexposed.centred(model.centres)
    shares = data.mass * data.outcome.value * among
    shares = shares / shares.sum()
    inverse = np.exp(model.linear.of(x, None) - model.linear.of(actual, None))[:, 0]
    mean, own = shares @ inverse, shares * inverse
    gradient = np.zeros(len(maximum.beta))
    gradient[: model.design.width] = (own @ x - own @ actual) / mean
    # The cases' exposures give both the coefficients and the mean, so the two errors correlate.
    parts, sampling = own / mean - shares + model.influence() @ gradient, data.sampling
    if model.kind == "matched" and sampling.clusters is None:
        sampling = replace(sampling, clusters=data.strata.codes)
    variance = sampling.spread(parts[:, None]) * model.family.small_sample_factor(data, maximum)
    leverage = maximum.leverage and maximum.leverage.combine(gradient[None])
    return Parameters(np.log([mean]), variance, model.df, leverage=leverage)
