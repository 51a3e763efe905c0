"""A model's predictions averaged over its patients, with everyone at each value of an exposure."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from covstats.cohort.count_tables import is_grid
from covstats.core.parameters import Parameters
from covstats.core.predictor import LinearPredictor, Response, Target
from covstats.core.regression import SingleRegression
from covstats.effects import cause_errors
from covstats.effects.scenarios import Exposure, Scenarios
from covstats.engine.blocks import Array, quadratic_form, sum_blocks
from covstats.engine.matrix import indicators
from covstats.engine.sandwich import SpreadSums
from covstats.engine.tally import MOST_COMBINATIONS
from covstats.errors import OptionError
from covstats.formula import DesignRows, ModelData, columns_in
from covstats.parallel import on_threads
from covstats.partitions import Partitions


def averages(model: SingleRegression, exposure: Exposure, times: Array) -> Parameters:
    """By time or category, the means at each level."""
    return averages_of(model, exposure.scenarios(model), times)


def check_predicts(model: SingleRegression) -> None:
    """A model that predicts nothing says so, before any other fault is found."""
    if not model.has_rivals:
        model.response  # noqa: B018


def log_ratios(means: Parameters) -> Parameters:
    """Of each mean to the first."""
    against = np.eye(len(means))[1:] - np.eye(len(means))[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        return means.transformed(np.log(means.values), 1 / means.values).combine(against)


def averages_of(
    model: SingleRegression, scenarios: Partitions[Scenarios], times: Array
) -> Parameters:
    """Each scenario's means. Errors are by the delta method."""
    maximum, is_hazard = model.maximum, model.family.scale == "hazard"
    if is_hazard and times.max() > (end := model.baseline.follow_up.min()):
        where = " in one of the strata" if model.design.strata else ""
        raise OptionError(
            f"Follow-up ends at {end:g}{where}, so the average risk by {times.max():g} is unknown."
        )
    if model.has_rivals:
        return scenarios.total(functools.partial(_among_rivals, model, times))
    leverage = maximum.leverage
    averager = _Averager.of(model, times)
    parts = scenarios.map(functools.partial(averager.part, bool(leverage))).kept()
    size, *totals = parts.total(lambda part: part.totals)
    # By column and then scenario. With `leverage`, the last is the patients as they were.
    means, gradients, by_baseline = (total / size for total in totals)
    compared = slice(-1 if leverage else None)
    if is_hazard:
        steps = model.baseline.steps(np.arange(len(model.baseline.strata)), times).T
        gradients -= by_baseline @ model.baseline_slopes[steps]
        in_baseline = by_baseline * model.baseline.variance[steps][:, None] @ _turned(by_baseline)
    slopes = gradients[:, compared]
    found = means[:, compared], slopes, by_baseline[:, compared]
    covariances = _sampled(model, parts, size, times, *found)
    if not model.robust:
        covariances += slopes @ maximum.joint_covariance @ _turned(slopes)
        covariances += in_baseline[:, compared, compared] if is_hazard else 0
    if not leverage:
        few = maximum.satterthwaite and maximum.satterthwaite.combine(slopes)
        return Parameters(means, covariances, model.df, satterthwaite=few)
    # Each average is that of the patients as they were, which is a plain mean, and a shift from it.
    if is_hazard:
        variance = in_baseline[:, -1, -1]
    else:
        variance = quadratic_form(gradients[:, -1], maximum.inverse_information)
    shared = np.multiply.outer(variance, np.ones(covariances.shape[1:]))
    leverage = leverage.combine(slopes - gradients[:, -1:]).plus_mean(shared)
    return Parameters(means[:, compared], covariances, model.df, leverage=leverage)


def _sampled(
    model: SingleRegression,
    parts: Partitions[_Part],
    size: float,
    times: Array,
    means: Array,
    gradients: Array,
    by_baseline: Array,
) -> Array:
    """The covariances due to which patients were sampled. Robust ones include the estimates'."""
    response, fixed = model.response, are_cells(model)
    beta, likelihood = model.maximum.beta, model.likelihood() if model.robust else None
    scores_of = hazard_of = None
    if likelihood:
        scores_of, pulls = likelihood.scores_of(beta), gradients @ model.maximum.inverse_information
    if likelihood and model.family.scale == "hazard":
        hazard_of = likelihood.baseline_influence_of(beta)

    def spreads(part: _Part) -> tuple[SpreadSums, ...]:
        data, levels = part.data, part.levels[: means.shape[1]]
        scores, hazard = (of and of(data) for of in (scores_of, hazard_of))
        strata = response.target(data, times).strata if hazard else None

        def spread(column: int) -> SpreadSums:
            own = np.array([level.predictions(response, column) for level in levels]).T
            own -= np.outer(part.person_time, means[column])
            own *= (part.mass / size)[:, None] * (not fixed)
            if hazard:
                own += hazard(times[column])[:, None] * by_baseline[column].T[strata]
            if scores is not None:
                own += scores @ pulls[column].T
            return data.sampling.spread_sums(own)

        return tuple(on_threads(spread, range(len(means))))

    factor = model.family.sandwich_factor(model.frame, model.maximum) if model.robust else 1
    return np.array([own.covariance for own in parts.total(spreads)]) * factor


def _turned(matrices: Array) -> Array:
    return matrices.swapaxes(1, 2)


def _among_rivals(model: SingleRegression, times: Array, scenarios: Scenarios) -> Parameters:
    data, changed, among = scenarios
    _check_unchanging(data, model.cause_predictors(changed[0]))
    mass = data.mass * data.first_episodes * among
    return cause_errors.mean_risks(model, changed, mass / mass.sum(), times)


def influence_on_total(
    model: SingleRegression, rows: DesignRows, weights: Array, times: Array
) -> Array:
    """Each fitted row's influence, through the model, on a weighted sum of its predictions."""
    total = _Averager.of(model, times).total(model.rows, rows, weights)
    gradient, direct = total.gradient[0], np.zeros(model.rows.n)
    if model.family.scale == "hazard":
        steps = model.baseline.steps(np.arange(len(model.baseline.strata)), times)[:, 0]
        gradient = gradient - model.baseline_slopes[steps].T @ total.by_baseline[0]
        hazard = model.likelihood().baseline_influence(model.maximum.beta)(times[0])
        direct = hazard * total.by_baseline[0, model.rows.strata.codes]
    return direct + model.influence() @ gradient


def is_rate(model: SingleRegression) -> bool:
    return model.kind == "count" and bool(model.design.offsets)


def are_cells(model: SingleRegression) -> bool:
    """Whether the rows are a table of counts: one for each combination of some categories.

    Such rows were not sampled, so their spread is no part of an error.
    """
    data, cohort = model.frame, model.frame.cohort
    if model.kind != "count" or cohort.id or cohort.study.sampling:
        return False
    if cohort.partitioned and data.n > MOST_COMBINATIONS:
        return False
    if data.parts_with([]).total(lambda part: part.outcome.value.max(), max) < 2:
        return False

    def values(name: str) -> pd.Series:
        parts = data.parts_with([], [name])
        return pd.concat(parts.each(lambda part: part.cohort.unchecked(name).iloc[part.rows]))

    measured = columns_in(*model.formula.offsets, *filter(None, [model.formula.outcome]))
    names = dict.fromkeys([*model.formula.columns, *cohort.columns]).keys()
    usable = (name for name in names if not (cohort.partitioned and name in cohort.faults))
    return is_grid(data.n, (values(name) for name in usable if name not in measured))


@dataclass(frozen=True, eq=False)
class _Total:
    """One scenario's weighted sum of predictions in each column, and its derivatives."""

    eta: Array
    target: Target
    sums: Array
    gradient: Array  # columns by parameters
    by_baseline: Array  # columns by strata

    def predictions(self, response: Response, column: int) -> Array:
        times = self.target.times
        target = self.target._replace(times=times[column : column + 1])
        return response.predict(self.eta, target)[:, 0 if len(times) else column]


class _Part(NamedTuple):
    """Some rows, with their total in each scenario."""

    data: ModelData
    mass: Array
    person_time: Array
    levels: list[_Total]

    @property
    def totals(self) -> tuple[Any, ...]:
        each = zip(*((own.sums, own.gradient, own.by_baseline) for own in self.levels), strict=True)
        return self.mass @ self.person_time, *(np.stack(own, 1) for own in each)


@dataclass(frozen=True, eq=False)
class _Averager:
    """What a partition needs of a model."""

    linear: LinearPredictor
    response: Response
    strata: int
    is_rate: bool
    times: Array

    @classmethod
    def of(cls, model: SingleRegression, times: Array) -> _Averager:
        strata = len(model.baseline.strata) if model.family.scale == "hazard" else 0
        return cls(model.linear, model.response, strata, is_rate(model), times)

    def part(self, with_actual: bool, scenarios: Scenarios) -> _Part:
        data, changed, among = scenarios
        offset, mass = data.offset(), data.mass * data.first_episodes * among
        person_time = np.exp(offset) if self.is_rate and offset is not None else np.ones(data.n)
        every = [*changed, data] if with_actual else changed
        return _Part(data, mass, person_time, [self.total(data, rows, mass) for rows in every])

    def total(self, data: ModelData, rows: DesignRows, mass: Array) -> _Total:
        response, x = self.response, rows.centred(self.linear.centres)
        eta, target = self.linear.of(x, rows.offset()), response.target(rows, self.times)
        _check_unchanging(data, eta)

        def block(part: slice) -> tuple[Array, ...]:
            own = target.take(part)
            linked, slopes = response.linked(eta[part], own), response.derivatives(eta[part], own)
            weights = response.link.slope(linked) * mass[part, None]
            gradient = np.column_stack(
                [(weights * slope).T @ x[part] for slope in slopes.linear]
                + [(weights * slope).sum(axis=0) for slope in slopes.ancillary]
            )
            by_baseline = np.zeros((0, linked.shape[1]))
            if slopes.baseline is not None:
                by_baseline = indicators(own.strata, self.strata).T @ (weights * slopes.baseline)
            return mass[part] @ response.link.mean(linked), gradient, by_baseline.T

        return _Total(eta, target, *sum_blocks(block, rows.n))


def _check_unchanging(data: ModelData, eta: Array) -> None:
    patients = data.sampling.patients
    if patients is not None and data.outcome.entry is not None:
        of_patient = np.empty((patients.max() + 1, eta.shape[1]))
        of_patient[patients] = eta
        if not np.allclose(of_patient[patients], eta, 1e-9, 1e-12):
            raise OptionError(
                "Other predictors change between a patient's episodes of follow-up, so a patient "
                "has no one risk to average. Standardise a model of their values at the start."
            )
