"""A survival learner's risk of the event by a given time."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from covstats.cohort.resampling import Resample
from covstats.engine.blocks import Array
from covstats.engine.coarsening import check_followed
from covstats.errors import FitError
from covstats.learners.learner import Learner
from covstats.learners.training import Rows, Trained, train
from covstats.parallel import run_jobs
from covstats.quiet import silenced


@dataclass(frozen=True, eq=False)
class Curves:
    """Survival curves from the learner itself or, if it only ranks, from `link`."""

    link: Trained | None  # a Cox model of the learner's out-of-fold scores

    @classmethod
    def learn(cls, trained: Trained, rows: Rows, seed: int) -> Curves:
        if trained.learner.gives_risks and _has_curves(trained, rows.x[:1]):
            return cls(None)
        if not (folds := rows.folds(seed)):
            raise FitError("Out-of-fold scores need the rows of at least two patients.")

        def held_out(fold: Resample) -> Array:
            # A survival score has no fixed zero, so each is measured from its training rows' mean.
            score = train(trained.learner, rows.take(fold.train), seed).score(rows.x)
            return score[fold.test] - score[fold.train].mean()

        scores = np.full(len(rows.x), trained.score(rows.x).mean())
        for fold, score in zip(folds, run_jobs(held_out, folds, "Folds"), strict=True):
            scores[fold.test] += score
        return cls(_link(rows._replace(x=scores[:, None]), seed))

    def risk(self, trained: Trained, x: Array, time: float) -> Array:
        if self.link:
            trained, x = self.link, trained.score(x)[:, None]
        if (form := trained.form) and trained.curves:
            at = trained.curves.at(time)
            return 1 - trained.in_blocks(lambda block: form.survival(block, at), x)
        estimator = trained.learner.estimator
        check_followed(time, estimator.unique_times_[-1], coarse=False)
        step = np.searchsorted(estimator.unique_times_, time, "right") - 1
        if step < 0:
            return np.zeros(len(x))

        def survival(block: Array) -> Array:
            return estimator.predict_survival_function(block, return_array=True)[:, step]

        return 1 - trained.in_blocks(survival, x)


def _has_curves(trained: Trained, x: Array) -> bool:
    """Some estimators have the method, but refuse it under some of their settings."""
    try:
        with silenced():
            trained.learner.estimator.predict_survival_function(trained.inputs(x))
    except (AttributeError, NotImplementedError, ValueError):
        return False
    return True


def _link(rows: Rows, seed: int) -> Trained:
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    # A penalty worth one event keeps the slope finite.
    cox = Learner("a Cox model of the scores", CoxPHSurvivalAnalysis(alpha=1), scaled=True)
    link = train(cox, rows, seed)
    if link.learner.estimator.coef_[0] >= 0:
        return link
    # Noise must flatten a model's risks, never turn their order round.
    flat = train(cox.having({"alpha": 10 * len(rows.x)}), rows, seed)
    assert flat.scales is not None
    return replace(flat, scales=-flat.scales)
