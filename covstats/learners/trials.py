"""One trial of a search: proposing parameters, and scoring them on held-out rows."""

from __future__ import annotations

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covstats.engine.blocks import Array
from covstats.evaluation.inner_score import discrimination
from covstats.learners.learner import Learner
from covstats.learners.library_calls import quietly
from covstats.learners.rounds import stop_early
from covstats.learners.training import Fold, train
from covstats.parallel import run_jobs
from covstats.quiet import silenced

with silenced():  # of a notebook without ipywidgets
    import optuna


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
    if learner.rounds:
        score, rounds = stop_early(learner, fold, seed)
    else:
        score, rounds = train(learner, fold.training, seed).score(fold.testing.x), 0
    return discrimination(fold.testing.outcome, score, weights=fold.testing.weights), rounds
