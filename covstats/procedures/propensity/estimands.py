"""Whom an effect is about, and the weights that make each treatment group resemble them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from covstats.engine.blocks import Array
from covstats.errors import check_choice
from covstats.procedures.propensity.score_estimation import Scores
from covstats.procedures.propensity.scored_rows import Scored


@dataclass(frozen=True)
class Estimand:
    """Each patient is part of it in proportion to score^treated × (1 - score)^untreated."""

    name: str
    treated: int
    untreated: int
    words: str
    weights_in_words: str

    @staticmethod
    def named(name: str) -> Estimand:
        check_choice("estimand", name, _ESTIMANDS)
        return _ESTIMANDS[name]

    def weights(self, score: Array, treated: Array) -> tuple[Array, Array]:
        """With the slope of each one's logarithm in the log odds of treatment."""
        return _powers(score, self.treated - treated, self.untreated - ~treated)

    def target(self, score: Array, treated: Array) -> tuple[Array, Array]:
        """The same for each patient's part in the target. The treated need no score for theirs."""
        if self.name == "ATT":
            return treated.astype(float), np.zeros(len(score))
        return _powers(score, self.treated, self.untreated)

    def check(self, scores: Scores) -> None:
        if not self.untreated:  # the overlap population has no patient without a counterpart
            scores.check_overlap(only_treated=bool(self.treated))


@dataclass(frozen=True, eq=False)
class WeightRule:
    """From patients' scores to their weights."""

    estimand: Estimand
    retention: Array | float = 1  # each one's weight for having stayed in follow-up
    shares: Array | None = None  # that stabilise the controls' weights, and the treated patients'
    limits: tuple[float, float] = (0, np.inf)

    def of(self, own: Scored) -> tuple[Array, Array, Array]:
        """The weights, their slopes as in `Estimand.weights`, and which were not truncated."""
        weights, slopes = self.estimand.weights(own.probability, own.treated)
        weights = (
            weights * self.retention * (1 if self.shares is None else self.shares[1 * own.treated])
        )
        limited = weights.clip(*self.limits)
        return limited, slopes, np.abs(limited - weights) <= 1e-12 * limited


def _powers(score: Array, first: Array | int, second: Array | int) -> tuple[Array, Array]:
    return score**first * (1 - score) ** second, first * (1 - score) - second * score


_ESTIMANDS = {
    one.name: one
    for one in (
        Estimand(
            "ATE",
            0,
            0,
            "the average treatment effect in treated and untreated patients together (ATE)",
            "Each patient was weighted by the inverse probability of the treatment that they had",
        ),
        Estimand(
            "ATT",
            1,
            0,
            "the average treatment effect in the treated (ATT)",
            "Treated patients had a weight of 1, and controls were weighted by their odds of "
            "treatment",
        ),
        Estimand(
            "overlap",
            1,
            1,
            "the average treatment effect in the overlap population, of patients who could well "
            "have had either treatment",
            "We used overlap weights: each patient's probability of the treatment that they did "
            "not have",
        ),
    )
}
