"""Cox's loss for scikit-survival's boosting, whose own takes time in the square of the rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sksurv.ensemble import (
    ComponentwiseGradientBoostingSurvivalAnalysis,
    GradientBoostingSurvivalAnalysis,
)
from sksurv.ensemble.survival_loss import CoxPH

from covstats.engine.blocks import Array

# They accept weights, but leave them out of the risk sets and the baseline hazard.
BOOSTERS = (GradientBoostingSurvivalAnalysis, ComponentwiseGradientBoostingSurvivalAnalysis)


class _SortedCox(CoxPH):
    """The same values, with Breslow's ties, from running sums over the distinct times."""

    def __call__(self, y_true: Array, raw_prediction: Array, sample_weight: Any = None) -> float:
        event, score = y_true["event"], raw_prediction.ravel()
        slot, at_risk = _risk_sets(y_true["time"], score)
        return float((np.log(at_risk[slot[event]]) - score[event]).sum())

    def gradient(self, y_true: Array, raw_prediction: Array, **unused: Any) -> Array:
        """The martingale residuals."""
        event, score = y_true["event"], raw_prediction.ravel()
        slot, at_risk = _risk_sets(y_true["time"], score)
        return event - np.exp(score) * np.cumsum(np.bincount(slot, event) / at_risk)[slot]


def _risk_sets(time: Array, score: Array) -> tuple[Array, Array]:
    """Each row's place among the distinct times, and the summed risk of those who reach each."""
    slot = np.unique(time, return_inverse=True)[1]
    return slot, np.bincount(slot, np.exp(score))[::-1].cumsum()[::-1]


@contextmanager
def sorted_loss(estimator: Any) -> Iterator[None]:
    """Lend the loss to a booster while it is fitted. It is left as its library would leave it."""
    if type(estimator) is not GradientBoostingSurvivalAnalysis or estimator.loss != "coxph":
        yield
        return
    estimator._get_loss = lambda sample_weight: _SortedCox()
    try:
        yield
    finally:
        del estimator._get_loss
        estimator._loss = CoxPH()
