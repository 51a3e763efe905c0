"""A survival learner's risk of the event by a given time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covstats.cohort.resampling import Resample
from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.learners.learner import Learner
from covstats.learners.training import Rows, Trained, train


@dataclass(frozen=True, eq=False)
class Curves:
    """Survival curves from the learner itself or, if it only ranks, from `link`."""

    link: Trained | None  # a Cox model of the learner's out-of-fold scores

    @classmethod
    def learn(cls, learner: Learner, rows: Rows, folds: Sequence[Resample], seed: int) -> Curves:
        from sksurv.linear_model import CoxPHSurvivalAnalysis

        if hasattr(learner.estimator, "predict_survival_function"):
            return cls(None)
        scores = np.empty((len(rows.x), 1))
        for fold in folds:
            scores[fold.test, 0] = train(learner, rows.take(fold.train), seed).score(
                rows.x[fold.test]
            )
        cox = Learner("a Cox model of the scores", CoxPHSurvivalAnalysis(), scaled=True)
        return cls(train(cox, rows._replace(x=scores), seed))

    def risk(self, trained: Trained, x: Array, time: float) -> Array:
        if self.link:
            trained, x = self.link, trained.score(x)[:, None]
        estimator = trained.learner.estimator
        if time > (end := estimator.unique_times_[-1]):
            raise OptionError(f"Follow-up ends at {end:g}, so the risk by {time:g} is unknown.")
        step = np.searchsorted(estimator.unique_times_, time, "right") - 1
        if step < 0:
            return np.zeros(len(x))

        def survival(block: Array) -> Array:
            return estimator.predict_survival_function(block, return_array=True)[:, step]

        return 1 - trained.in_blocks(survival, x)
