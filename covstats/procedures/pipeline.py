"""Fitting an analysis's steps around its model, so that no inner fold sees its own answers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covstats.cohort import Cohort
from covstats.cohort.resampling import out_of_fold, stratified_folds, with_fixed_levels
from covstats.core.analysis import Analysis
from covstats.core.model import Model
from covstats.engine.blocks import Array
from covstats.errors import FitError, OptionError
from covstats.evaluation.inner_score import outcome_in
from covstats.formula import Formula
from covstats.formula.learning import learn, learns
from covstats.formula.rows import check_interactions
from covstats.parallel import run_jobs
from covstats.procedures.vote import vote
from covstats.result import Method, Record
from covstats.steps.balance import Balance
from covstats.steps.calibrators import Calibrate
from covstats.steps.step import prepare

ENOUGH_EVENTS = 2_000  # once the held-out folds have this many, the others are not run
_BALANCED = (
    "The model was fitted to balanced outcomes, so its coefficients, intervals and counts by level "
    "do not describe the cohort."
)
_CALIBRATED = "Predicted risks are calibrated, so the coefficients alone do not give them."


class HeldOut(NamedTuple):
    """Predictions for rows that the model had not seen."""

    score: Array
    event: Array
    weights: Array | None
    patients: Array | None  # if any has several rows
    source: str  # in words


def fit(analysis: Analysis, cohort: Cohort, formula: Formula | None = None) -> Model:
    """Fit without warnings, as resampling does. They stay in the model's `cautions`."""
    cohort = analysis.sampled(cohort)
    formula, arranged = formula or analysis.parse(cohort), analysis.arranged(cohort)
    if formula.outcome and learns(formula.outcome, cohort):
        # Inner folds and new patients have the same event, even `days > median(days)`.
        formula = replace(formula, outcome=learn(formula.outcome, cohort.repeated()))
    for step in analysis.plan.preparation:
        formula, cohort = step.adding_columns(formula, cohort)
    if arranged.plan or arranged.needs_calibration:
        cohort = cohort.repeated()
        model = replace(_fit_with_steps(arranged, formula, cohort), cohort=cohort)
    else:
        model = arranged.estimate(formula, cohort)
    if model.analysis is analysis and not cohort.preparation:
        return model
    return replace(model, analysis=analysis, preparation=model.preparation or cohort.preparation)


def held_out(
    predict: Callable[[Cohort, Cohort], Array],
    formula: Formula,
    cohort: Cohort,
    folds: int = 5,
    seed: int = 1,
) -> HeldOut:
    """`predict(training, testing)` over stratified folds, for the rows that have an answer."""
    event = outcome_in(formula, cohort).value
    rarer = int(min((event == 0).sum(), (event == 1).sum()))
    if rarer < 2:  # so that each fold trains on both
        raise FitError(
            f"Out-of-fold predictions need at least 2 rows with each outcome, but one has {rarer}."
        )
    cohort, needed = with_fixed_levels(cohort, formula), -(-ENOUGH_EVENTS * folds // rarer)
    resamples = stratified_folds(cohort, event, folds, seed=seed)[:needed]
    score = out_of_fold(predict, cohort, resamples)
    rows = np.flatnonzero(~np.isnan(score.reshape(len(event), -1).sum(axis=1) + event))
    if len(set(event[rows])) < 2:
        raise FitError("The complete rows of the inner folds do not have both outcomes.")
    done = sum(not np.isnan(score[fold.test]).all() for fold in resamples)
    used = f"{done} of {folds} folds" if done < folds else f"{folds} folds"
    source, weights = f"out-of-fold predictions for the training data ({used})", cohort.weights()
    mass = None if weights is None else np.nan_to_num(weights[rows])
    whose = None if (patients := cohort.repeating_patients) is None else patients[rows]
    return HeldOut(score[rows], event[rows], mass, whose, source)


def _fit_with_steps(analysis: Analysis, formula: Formula, cohort: Cohort) -> Model:
    """Steps that never see the outcome are learnt once. Every inner fold repeats the others."""
    check_interactions(formula, cohort)
    formula, rows, shared = prepare(analysis.plan.blind, formula, cohort)
    inner, tuning = replace(analysis, plan=analysis.plan.without_blind()).tuned(formula, rows)
    model = _fit_once(inner, formula, rows)
    if tuning:
        model = replace(model, tuning=tuning, history=model.history + tuning.record())
    return _scaled_and_cut(model, inner.settled(model), formula, rows).after(shared)


def _fit_once(analysis: Analysis, formula: Formula, cohort: Cohort) -> Model:
    """Prepare, balance and estimate: all that gives the raw score."""
    formula, cohort, learnt = prepare(analysis.plan.preparation, formula, cohort)
    if analysis.plan.balance:
        return _fit_balanced(analysis, analysis.plan.balance, formula, cohort).after(learnt)
    return analysis.estimate(formula, cohort).after(learnt)


def _fit_balanced(analysis: Analysis, balance: Balance, formula: Formula, cohort: Cohort) -> Model:
    classes, alone = balance.classes(formula, cohort, analysis.takes_gaps), analysis.without_plan()

    def fit_bag(bag: int) -> Model:
        rows = balance.training_set(formula, cohort, classes, bag)
        return replace(alone.estimate(formula, rows), cohort=None)

    bags = range(balance.count)
    model = fit_bag(0) if len(bags) == 1 else vote(run_jobs(fit_bag, bags, "Bags"), cohort)
    # The flow of patients is the cohort's: no row was excluded, and no synthetic row is a patient.
    sample = cohort.sample(model.sample.analysis, *model.sample.lost, events=classes.events)
    history = replace(model.history, samples=(sample,)) + Record((balance.description,))
    return replace(model, sample=sample, history=history, notes=(*model.notes, _BALANCED))


def _scaled_and_cut(model: Model, analysis: Analysis, formula: Formula, cohort: Cohort) -> Model:
    """The model with its calibration and its threshold, from the same out-of-fold predictions."""
    plan, methods = analysis.plan, []
    calibrate, threshold = plan.calibrate, plan.threshold
    if not calibrate and (plan.balance or analysis.needs_calibration):
        calibrate = Calibrate()
    if threshold and model.kind == "number":  # a LASSO's kind is known only from the data
        raise OptionError(f"threshold needs a risk model, but {model.outcome} is a measurement.")

    def score(training: Cohort, testing: Cohort) -> Array:
        fold = _fit_once(analysis, formula, training)
        return fold.output(fold.prepare(testing), None)

    if calibrate or (threshold and threshold.is_learnt):
        split = calibrate or Calibrate()
        held = held_out(score, formula, cohort, split.folds, split.seed)
    if calibrate:
        calibration = calibrate.learn(held.score, held.event, held.weights, held.patients)
        model = replace(model, calibration=calibration, notes=(*model.notes, _CALIBRATED))
        aim = "brought back to the cohort's prevalence" if plan.balance else "calibrated"
        text = f"Predicted risks were {aim} by {calibrate.method} regression on {held.source}."
        methods.append(Method("imbalance" if plan.balance else "prediction", text))
    if threshold:
        cut, source = threshold.given(model.calibrated), ""
        if threshold.is_learnt:
            cut = threshold.learn(model.calibrated(held.score), held.event, held.weights)
            source = held.source
        model = replace(model, threshold=cut)
        methods.append(threshold.description(cut, source))
    return replace(model, history=model.history + Record(tuple(methods)))
