"""One trial of a search: proposing parameters, and scoring them on held-out rows."""

from __future__ import annotations

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from covstats.engine.blocks import Array
from covstats.evaluation.inner_score import discrimination
from covstats.learners.learner import Learner
from covstats.learners.quiet import quietly
from covstats.learners.training import Rows, Trained, fit, ready
from covstats.parallel import run_jobs
from covstats.quiet import silenced

with silenced():  # of a notebook without ipywidgets
    import optuna

MOST_ROUNDS = 500
PATIENCE = 20  # rounds without a gain, after which boosting stops


class Fold(NamedTuple):
    training: Rows  # selected and balanced on their own
    testing: Rows  # real patients, at the cohort's prevalence


class Sampler:
    """Optuna's tree-structured Parzen estimator over a space of plain ranges and lists."""

    def __init__(self, space: Mapping[str, Any], seed: int, random_trials: int) -> None:
        self.space = space
        log, hush = logging.getLogger("optuna.storages._in_memory"), lambda record: False
        log.addFilter(hush)  # Optuna announces each study; its verbosity is the analyst's to set
        try:
            with quietly("Tuning"):
                sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=random_trials)
                self.study = optuna.create_study(sampler=sampler, direction="maximize")
        finally:
            log.removeFilter(hush)

    def ask(self) -> dict[str, Any]:
        with quietly("Tuning"):
            self.trial = self.study.ask()
            return {name: self._suggest(name, values) for name, values in self.space.items()}

    def tell(self, score: float) -> None:
        self.study.tell(self.trial, score)

    def _suggest(self, name: str, values: Any) -> Any:
        if isinstance(values, list):  # by position, so that a choice can be any object
            return values[self.trial.suggest_categorical(name, range(len(values)))]
        low, high = values
        whole = isinstance(low, int) and isinstance(high, int)
        suggest: Any = self.trial.suggest_int if whole else self.trial.suggest_float
        return suggest(name, low, high, log=low > 0 and high >= 10 * low)


def cross_validate(learner: Learner, folds: Sequence[Fold], seed: int) -> Array:
    """A row for each fold: its AUC or C-index, and the rounds at which boosting stopped."""
    return np.reshape(run_jobs(functools.partial(_try, learner, seed), folds, "Folds"), (-1, 2))


def _try(learner: Learner, seed: int, fold: Fold) -> tuple[float, int]:
    trained = ready(learner, fold.training, seed)
    if "early_stopping_rounds" in learner.estimator.get_params() and learner.rounds:
        return _stopped_by_xgboost(trained, fold)
    if learner.rounds:
        return _stopped_in_stages(trained, fold)
    fit(trained, fold.training)
    return _score(trained, fold), 0


def _score(trained: Trained, fold: Fold) -> float:
    return discrimination(fold.testing.outcome, trained.score(fold.testing.x))


def _stopped_by_xgboost(trained: Trained, fold: Fold) -> tuple[float, int]:
    estimator, testing = trained.learner.estimator, fold.testing
    estimator.set_params(n_estimators=MOST_ROUNDS, early_stopping_rounds=PATIENCE)
    # The loss is judged at the balance of outcomes that the trees are trained on.
    share = np.average(fold.training.target, weights=fold.training.weights)
    seen = testing.target.mean()
    weights = np.where(testing.target, share / seen, (1 - share) / (1 - seen))
    watched = [(trained.inputs(testing.x), testing.target)]
    fit(trained, fold.training, eval_set=watched, sample_weight_eval_set=[weights], verbose=False)
    return _score(trained, fold), estimator.best_iteration + 1


def _stopped_in_stages(trained: Trained, fold: Fold) -> tuple[float, int]:
    best = (-np.inf, 0)
    for rounds in range(PATIENCE, MOST_ROUNDS + 1, PATIENCE):
        trained.learner.estimator.set_params(warm_start=True, **{trained.learner.rounds: rounds})
        fit(trained, fold.training)
        if (score := _score(trained, fold)) <= best[0]:
            break
        best = score, rounds
    return best
