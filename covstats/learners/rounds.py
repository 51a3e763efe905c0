"""How many rounds to boost for: as many as raise the likelihood of held-out rows."""

from __future__ import annotations

import functools

import numpy as np
from scipy import sparse

from covstats.cohort.resampling import Resample
from covstats.engine.blocks import Array
from covstats.engine.partial_likelihood import PartialLikelihood
from covstats.evaluation.inner_score import discrimination
from covstats.formula import Outcome
from covstats.learners.learner import Learner
from covstats.learners.sparse_trees import leave_held_out_rows_unbinned
from covstats.learners.training import Fold, Rows, Trained, fit, ready
from covstats.parallel import run_jobs

MOST_ROUNDS = 500
PATIENCE = 20  # rounds without a gain, after which boosting stops
AMPLE_EVENTS = 2_000

_ENOUGH_EVENTS = 300  # once the held-out folds have this many, the others are not run
_FEW_ROUNDS = 10  # for rows too few to be divided
# Each stage is a call of `fit`, and the likelihood flattens as rounds are added.
_STAGES = (3, 6, 10, 15, 20, 30, 40, 55, 75, 100, 130, 170, 220, 290, 380, MOST_ROUNDS)


def with_rounds(learner: Learner, rows: Rows, seed: int) -> Learner:
    """The learner with its rounds chosen by folds, if they were left open."""
    if not learner.chooses_rounds:
        return learner
    resamples, events = rows.folds(seed), rows.outcome.value.sum()
    rarer = events if learner.is_survival else min(events, len(rows.x) - events)
    if rarer >= AMPLE_EVENTS:
        learner = learner.having(learner.when_ample)
    usable = [
        fold
        for fold in resamples
        if rows.outcome.take(fold.train).can_be_ranked
        and rows.outcome.take(fold.test).can_be_ranked
    ][: int(np.ceil(_ENOUGH_EVENTS * len(resamples) / rarer))]
    found = run_jobs(functools.partial(_best_rounds, learner, rows, seed), usable, "Rounds")
    return learner.having({learner.rounds: round(np.mean(found)) if found else _FEW_ROUNDS})


def rounds_in_words(learner: Learner) -> str:
    """For the methods, of a learner that `with_rounds` settled."""
    rounds = learner.estimator.get_params()[learner.rounds]
    how = "by early stopping in cross-validation"
    return f"The number of boosting rounds ({rounds:,}) was chosen {how}."


def stop_early(learner: Learner, fold: Fold, seed: int) -> tuple[Array, int]:
    """The held-out rows' scores at the best number of rounds, and that number."""
    trained = ready(learner, fold.training, seed)
    if "early_stopping_rounds" in learner.estimator.get_params():
        return _stopped_by_xgboost(trained, fold)
    return _stopped_in_stages(trained, fold)


def _best_rounds(learner: Learner, rows: Rows, seed: int, fold: Resample) -> int:
    return stop_early(learner, Fold(rows.take(fold.train), rows.take(fold.test)), seed)[1]


def _stopped_by_xgboost(trained: Trained, fold: Fold) -> tuple[Array, int]:
    estimator, testing = trained.learner.estimator, fold.testing
    estimator.set_params(n_estimators=MOST_ROUNDS, early_stopping_rounds=PATIENCE)
    if estimator.objective == "binary:logitraw":  # whose loss would take log-odds for risks
        estimator.set_params(objective="binary:logistic")
    if sparse.issparse(held_out := trained.inputs(testing.x)):
        leave_held_out_rows_unbinned(estimator)
    fit(
        trained,
        fold.training,
        eval_set=[(held_out, testing.target)],
        sample_weight_eval_set=[_weights(fold)],
        verbose=False,
    )
    return trained.score(testing.x), estimator.best_iteration + 1


def _stopped_in_stages(trained: Trained, fold: Fold) -> tuple[Array, int]:
    learner, outcome, weights = trained.learner, fold.testing.outcome, _weights(fold)
    highest, best = -np.inf, (np.empty(0), 0)
    for rounds in _STAGES:
        learner.estimator.set_params(warm_start=True, **{learner.rounds: rounds})
        trained = fit(trained, fold.training)
        score = trained.score(fold.testing.x)
        if trained.output == "time" or learner.needs_calibration:  # only its order is known
            merit = discrimination(outcome, score, weights=weights)
        else:
            merit = _log_likelihood(outcome, score, weights)
        if merit > highest or not best[1]:
            highest, best = merit, (score, rounds)
        elif rounds >= best[1] + PATIENCE:
            break
    return best


def _weights(fold: Fold) -> Array | None:
    """For the held-out rows, so that they have the balance of outcomes that was trained on."""
    training, testing = fold
    if testing.outcome.time is not None:
        return testing.weights
    share = np.average(training.target, weights=training.weights)
    seen = np.average(testing.target, weights=testing.weights)
    own = 1 if testing.weights is None else testing.weights
    return own * np.where(testing.target, share / seen, (1 - share) / (1 - seen))


def _log_likelihood(outcome: Outcome, score: Array, weights: Array | None) -> float:
    """Of risks, or for a survival outcome the partial likelihood of log hazard ratios."""
    if outcome.time is None:
        chance = np.where(outcome.value == 1, score, 1 - score)
        return float(np.average(np.log(chance.clip(1e-15)), weights=weights))
    cox = PartialLikelihood(score[:, None], outcome.time, outcome.value, weights=weights)
    return cox.sums(np.ones(1), curvature=False).loglik
