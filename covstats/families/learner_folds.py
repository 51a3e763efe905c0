"""A learner's rows, and the folds on which it is tuned, each selected and balanced on its own."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from covstats.cohort import Cohort
from covstats.cohort.resampling import Resample, run, stratified_folds, with_fixed_levels
from covstats.core.model_frame import model_frame
from covstats.errors import DataError, FitError, FormulaError
from covstats.evaluation.inner_score import outcome_in
from covstats.formula import Formula, ModelData, replay
from covstats.learners.learner import Learner
from covstats.learners.training import FOLDS, Fold, Rows
from covstats.learners.tuning import Search, Tuning
from covstats.steps.plan import Plan
from covstats.steps.step import prepare, replay_steps

SEARCH_TREES = 50  # more trees only steady a forest, so fewer rank its settings alike


def learner_rows(formula: Formula, cohort: Cohort, keep_gaps: bool) -> tuple[ModelData, Rows]:
    """The rows that it can take, coded for a learner."""
    if formula.strata or formula.offsets:
        raise FormulaError("A learner takes no strata() or offset(). Add them as predictors.")
    if not formula.terms:
        raise FitError("No predictor is left for the learner. Loosen the selection, or use keep=.")
    data = model_frame(formula, cohort, repeat=True, keep_gaps=keep_gaps).in_memory("A learner")
    data, outcome = replace(data, design=replace(data.design, intercept=False)), data.outcome
    if outcome.entry is not None:
        raise DataError("A survival learner takes Surv(time, event). For entry times, use cs.cox.")
    if not outcome.value.any() or (outcome.time is None and outcome.value.all()):
        many = "All" if outcome.value.any() else "None of the"
        raise FitError(f"{many} {data.n:,} rows have the event ({outcome.definition}).")
    units = data.cohort.units(fewest=FOLDS)[data.rows]
    return data, Rows(data.matrix(), outcome, data.sampling.weights, units)


def tune(
    learner: Learner,
    given: Collection[str],
    plan: Plan,
    formula: Formula,
    cohort: Cohort,
    seed: int,
) -> Tuning:
    """Run the plan's search. The parameters that were `given` stay as they are."""
    search = plan.search
    assert search is not None
    cohort, scope = with_fixed_levels(cohort, formula), "the training data"
    if len(cohort) > search.rows:
        cohort = _sample(formula, cohort, search)
        scope = f"a random sample of the training data (n = {len(cohort):,})"
        if not learner.is_survival:
            scope += ", in which the rarer outcome had up to half the places"
    resamples = stratified_folds(
        cohort, outcome_in(formula, cohort).value, search.folds, seed=search.seed
    )
    folds = run(
        lambda fold: _ready(plan, formula, cohort, fold, learner.keeps_gaps), resamples, "Folds"
    ).answers
    if learner.rounds in {*given, *(search.space or ())}:
        learner = replace(learner, rounds="")  # the analyst has said how many
    if learner.subsample and learner.estimator.get_params().get("n_estimators", 0) > SEARCH_TREES:
        learner = learner.having({"n_estimators": SEARCH_TREES})
        if "n_estimators" not in (search.space or ()):
            scope += f", with forests of {SEARCH_TREES} trees"
    return search.run(learner, folds, seed, scope)


def _sample(formula: Formula, cohort: Cohort, search: Search) -> Cohort:
    """Whole patients at random, up to the cap on rows.

    The AUC does not depend on the prevalence, and its precision comes from the rarer outcome, so
    that outcome is given up to half of the places.
    """
    patients, outcome = cohort.units(fewest=search.rows // 10), outcome_in(formula, cohort)
    sizes = np.bincount(patients)
    order = np.random.default_rng(search.seed).permutation(len(sizes))
    if outcome.time is None:
        rare = np.bincount(patients, outcome.value == (np.nanmean(outcome.value) < 0.5))[order] > 0
        placed = np.cumsum(sizes[order] * rare) <= search.rows / 2
        order = np.concatenate([order[rare & placed], order[~rare], order[rare & ~placed]])
    return cohort.take(np.isin(patients, order[np.cumsum(sizes[order]) <= search.rows]))


def _ready(plan: Plan, formula: Formula, cohort: Cohort, fold: Resample, keep_gaps: bool) -> Fold:
    formula, training, learnt = prepare(plan.preparation, formula, fold.training(cohort))
    if balance := plan.balance:
        training = balance.training_set(
            formula, training, balance.classes(formula, training, keep_gaps)
        )
    data, rows = learner_rows(formula, training, keep_gaps)
    testing = fold.testing(cohort)
    outcome = outcome_in(formula, testing)
    known, weights = ~outcome.missing, testing.weights()
    held = replay(data.design, replay_steps(learnt, testing.take(known)))
    weights = None if weights is None else weights[known][held.rows]
    return Fold(rows, Rows(held.matrix(), outcome.take(known).take(held.rows), weights))
