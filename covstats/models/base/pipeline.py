"""Fitting a specification's steps around its model, so that no inner fold sees its own answers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from covstats.cohort import Cohort
from covstats.cohort.study import read_weights
from covstats.engine.blocks import Array
from covstats.errors import FitError, OptionError
from covstats.evaluation.resampling import out_of_fold, stratified_folds, with_fixed_levels
from covstats.formula import Formula
from covstats.formula.rows import check_interactions
from covstats.models.base.methods import NONE_MISSING
from covstats.models.base.sampling import FEW_CLUSTERS
from covstats.parallel import run_jobs
from covstats.result import Method, Record
from covstats.steps.balance import Balance, Classes
from covstats.steps.calibration import Calibrate
from covstats.steps.discrimination import outcome_of
from covstats.steps.imputation import Imputer
from covstats.steps.plan import Plan
from covstats.steps.step import Learnt, prepare

if TYPE_CHECKING:
    from covstats.models.base.fit import Fit
    from covstats.models.base.specification import Specification

Spec = TypeVar("Spec", bound="Specification[Any]")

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
    source: str  # in words


def fit_with_steps(spec: Specification[Any], formula: Formula, cohort: Cohort) -> Any:
    """Steps that never see the outcome are learnt once. Every inner fold repeats the others."""
    plan = spec.steps
    if spec.frequencies:
        raise OptionError(
            "Steps need one row for each patient, so they cannot follow frequencies=. Write the "
            "rows out, as in frame.loc[frame.index.repeat(frame['count'])]."
        )
    check_interactions(formula, cohort)
    rows = spec.with_clusters_as_patients(cohort, FEW_CLUSTERS)  # a few sites cannot fill the folds
    formula, rows, shared = prepare(plan.blind, formula, rows)
    inner, tuning = replace(spec, steps=plan.without_blind())._tune(formula, rows)
    fit = _fit_once(inner, formula, rows)
    if tuning:
        fit = replace(fit, tuning=tuning, made=fit.made + tuning.record())
    fit = _scaled_and_cut(fit, inner._settled(fit), formula, rows)
    return replace(after(shared, fit), specification=spec, cohort=cohort)


def after(learnt: tuple[Learnt, ...], fit: Fit) -> Fit:
    """The fit, with steps that came before it."""
    methods = fit.made.methods
    if any(isinstance(step, Imputer) for step in learnt) and not fit.sample.lost:
        methods = tuple(m for m in methods if not m.text.startswith(NONE_MISSING))
    made = replace(fit.made, methods=()) + Record((*(step.method for step in learnt), *methods))
    notes = dict.fromkeys([*(step.note for step in learnt if step.note), *fit.notes])
    return replace(fit, learnt=learnt + fit.learnt, made=made, notes=tuple(notes))


def held_out(
    predict: Callable[[Cohort, Cohort], Array],
    formula: Formula,
    cohort: Cohort,
    weights: str | None,
    folds: int = 5,
    seed: int = 1,
) -> HeldOut:
    """`predict(training, testing)` over stratified folds, for the rows that have an answer."""
    event = outcome_of(formula, cohort).value
    rarer = int(min((event == 0).sum(), (event == 1).sum()))
    if rarer < folds:
        raise FitError(
            f"Out-of-fold predictions need at least {folds} rows with each outcome, but one has "
            f"{rarer:,}."
        )
    cohort, needed = with_fixed_levels(cohort, formula), -(-ENOUGH_EVENTS * folds // rarer)
    resamples = stratified_folds(cohort, formula, folds, seed=seed)[:needed]
    score = out_of_fold(predict, cohort, resamples)
    rows = np.flatnonzero(~np.isnan(score.reshape(len(event), -1).sum(axis=1) + event))
    if len(set(event[rows])) < 2:
        raise FitError("The complete rows of the inner folds do not have both outcomes.")
    done = sum(not np.isnan(score[fold.test]).all() for fold in resamples)
    used = f"{done} of {folds} folds" if done < folds else f"{folds} folds"
    source = f"out-of-fold predictions for the training rows ({used})"
    mass = np.nan_to_num(read_weights(cohort, weights)[rows]) if weights else None
    return HeldOut(score[rows], event[rows], mass, source)


def _fit_once(spec: Specification[Any], formula: Formula, cohort: Cohort) -> Fit:
    """Prepare, balance and estimate: all that gives the raw score."""
    formula, cohort, learnt = prepare(spec.steps.preparation, formula, cohort)
    if spec.steps.balance:
        return after(learnt, _fit_balanced(spec, spec.steps.balance, formula, cohort))
    return after(learnt, replace(spec, steps=Plan())._estimate(formula, cohort))


def balanced(
    spec: Spec, balance: Balance, formula: Formula, cohort: Cohort, classes: Classes, bag: int = 0
) -> tuple[Spec, Cohort]:
    """The model alone, and the balanced rows to which it is fitted."""
    cohort, weights = balance.training_set(formula, cohort, classes, spec.weights, bag)
    return replace(spec, steps=Plan(), weights=weights), cohort


def _fit_balanced(
    spec: Specification[Any], balance: Balance, formula: Formula, cohort: Cohort
) -> Fit:
    from covstats.models.risk.ensemble import bagged

    classes = Classes.of(formula, cohort)

    def fit_bag(bag: int) -> Fit:
        model, rows = balanced(spec, balance, formula, cohort, classes, bag)
        return replace(model._estimate(formula, rows), cohort=None)

    bags = range(balance.count)
    fit = fit_bag(0) if len(bags) == 1 else bagged(run_jobs(fit_bag, bags, "Bags"), cohort)
    # The flow of patients is the cohort's: no row was excluded, and no synthetic row is a patient.
    sample = cohort.sample(fit.sample.analysis, *fit.sample.lost, events=classes.events)
    made = replace(fit.made, samples=(sample,)) + Record((balance.description,))
    return replace(fit, sample=sample, made=made, notes=(*fit.notes, _BALANCED))


def _scaled_and_cut(fit: Fit, spec: Specification[Any], formula: Formula, cohort: Cohort) -> Fit:
    """The fit with its calibration and its threshold, from the same out-of-fold predictions."""
    plan, methods = spec.steps, []
    calibrate = plan.calibrate or (Calibrate() if plan.balance or spec._needs_calibration else None)
    threshold = plan.threshold
    if threshold and fit.events is None:  # a LASSO's kind of outcome is known only from the data
        raise OptionError(f"threshold needs a risk model, but {fit.outcome} is a measurement.")

    def score(training: Cohort, testing: Cohort) -> Array:
        return _fit_once(spec, formula, training).score(testing).to_numpy()

    if calibrate or (threshold and threshold.is_learnt):
        split = calibrate or Calibrate()
        held = held_out(score, formula, cohort, spec.weights, split.folds, split.seed)
    if calibrate:
        calibration = calibrate.learn(held.score, held.event, held.weights)
        fit = replace(fit, calibration=calibration, notes=(*fit.notes, _CALIBRATED))
        aim = "brought back to the cohort's prevalence" if plan.balance else "calibrated"
        text = f"Predicted risks were {aim} by {calibrate.method} regression on {held.source}."
        methods.append(Method("imbalance" if plan.balance else "prediction", text))
    if threshold:
        cut, source = threshold.given(fit.calibrated), ""
        if threshold.is_learnt:
            cut = threshold.learn(fit.calibrated(held.score), held.event, held.weights)
            source = held.source
        fit = replace(fit, threshold=cut)
        methods.append(threshold.description(cut, source))
    return replace(fit, made=fit.made + Record(tuple(methods)))
