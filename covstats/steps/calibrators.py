"""Turning a model's scores into risks, from predictions for rows that it had not seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from covstats.cohort.extremes import outermost
from covstats.engine.blocks import Array
from covstats.engine.coarsening import FEWEST, to_digits
from covstats.engine.glm_likelihood import GLM
from covstats.engine.newton import maximise
from covstats.errors import check_choice, check_count, check_seed


@dataclass(frozen=True)
class Calibrate:
    method: str = "logistic"
    folds: int = 5
    seed: int = 1

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("logistic", "isotonic"))
        check_count("folds", self.folds, 2)
        check_seed(self.seed)

    def learn(
        self, score: Array, event: Array, weights: Array | None, patients: Array | None = None
    ) -> Calibration:
        if self.method == "logistic":
            return LogisticCalibration.learn(score, event, weights)
        from sklearn.isotonic import IsotonicRegression

        # An end step of one patient would tell their outcome, and a knot would be their score.
        score = score.clip(*outermost(score, patients, FEWEST)[:, -1])
        curve = IsotonicRegression().fit(score, event, sample_weight=weights)
        knots = [
            to_digits(s, 3) if s < 0.5 else 1 - to_digits(1 - s, 3) for s in curve.X_thresholds_
        ]
        # The flat ends would promise some patients a risk of exactly 0 or 1.
        least = 0.5 / (len(event) + 1)
        return IsotonicCalibration(np.array(knots), curve.y_thresholds_.clip(least, 1 - least))


@dataclass(frozen=True)
class LogisticCalibration:
    margin: float  # keeps scores of exactly 0 or 1, as forests give, off the ends of the logit
    intercept: float = 0.0
    slope: float = 1.0

    @classmethod
    def learn(cls, score: Array, event: Array, weights: Array | None) -> LogisticCalibration:
        margin = 1e-3 if score.min() < 1e-9 or score.max() > 1 - 1e-9 else 1e-12
        x = np.column_stack([np.ones(len(score)), cls(margin).logit(score)])
        # One average patient, spread over all the rows, keeps a perfect split finite.
        target = (event * len(event) + event.mean()) / (len(event) + 1)
        weights = None if weights is None else weights / weights.mean()
        best = maximise(GLM(x, target, weights=weights))
        slope = _positive(best.beta[1], np.sqrt(best.covariance[1, 1]))
        intercept = maximise(GLM(x[:, :1], target, weights=weights, offset=slope * x[:, 1])).beta[0]
        return cls(margin, float(intercept), float(slope))

    def logit(self, score: Array) -> Array:
        return special.logit(self.margin + (1 - 2 * self.margin) * score.clip(0, 1))

    def risk(self, score: Array) -> Array:
        return special.expit(self.intercept + self.slope * self.logit(score))


@dataclass(frozen=True, eq=False)
class IsotonicCalibration:
    scores: Array
    risks: Array

    def risk(self, score: Array) -> Array:
        return np.where(np.isnan(score), np.nan, np.interp(score, self.scores, self.risks))


Calibration = LogisticCalibration | IsotonicCalibration


def _positive(slope: float, error: float) -> float:
    """The slope's posterior mean, given that it is positive: the mean of a truncated normal.

    A clear slope is unchanged. Noise flattens the risks, but cannot turn their order round.
    """
    if not error > 0:  # every score is the same
        return 1.0
    return slope + error * np.sqrt(2 / np.pi) / special.erfcx(-slope / error / np.sqrt(2))
