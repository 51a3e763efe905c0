"""Discrimination of a yes/no outcome. A higher score means the event; nothing is ever flipped."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from covstats.engine.blocks import Array


@dataclass(frozen=True, eq=False)
class Confusion:
    """The four counts at one threshold, or at many. What is undefined is NaN."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @classmethod
    def of(cls, event: Array, flagged: Array, weights: Array | None = None) -> Confusion:
        tn, fp, fn, tp = np.bincount(2 * (event > 0) + flagged, weights, 4).astype(float)
        return cls(tp, fp, fn, tn)

    @property
    def n(self) -> Array:
        return self.tp + self.fp + self.fn + self.tn

    def fraction(self, metric: str) -> tuple[Array, Array]:
        """The numerator and denominator of a metric that is a share of patients."""
        hits, misses = {
            "accuracy": (self.tp + self.tn, self.fp + self.fn),
            "sensitivity": (self.tp, self.fn),
            "specificity": (self.tn, self.fp),
            "ppv": (self.tp, self.fp),
            "npv": (self.tn, self.fn),
        }[metric]
        return hits, hits + misses

    def share(self, metric: str) -> Array:
        return ratio(*self.fraction(metric))

    @property
    def balanced_accuracy(self) -> Array:
        return (self.share("sensitivity") + self.share("specificity")) / 2

    @property
    def f1(self) -> Array:
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def weighted_f1(self) -> Array:
        """The F1 of each class, weighted by its size."""
        other = Confusion(self.tn, self.fn, self.fp, self.tp).f1
        return ratio((self.tp + self.fn) * self.f1 + (self.tn + self.fp) * other, self.n)

    @property
    def kappa(self) -> Array:
        tp, fp, fn, tn = self.tp, self.fp, self.fn, self.tn
        return ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))

    def net_benefit(self, threshold: Array) -> Array:
        return ratio(self.tp - self.fp * threshold / (1 - threshold), self.n)


@dataclass(frozen=True, eq=False)
class Roc:
    """The weight of cases and of controls at each distinct score, in rising order."""

    scores: Array
    cases: Array
    controls: Array

    @property
    def auc(self) -> float:
        pairs = self.cases.sum() * self.controls.sum()
        return float(ratio(self.cases @ _below(self.controls), pairs))

    @property
    def average_precision(self) -> float:
        """The area under the precision-recall curve, taken as steps."""
        cases = self.cases[::-1]
        precision = ratio(np.cumsum(cases), np.cumsum(cases + self.controls[::-1]))
        return float(ratio(cases @ np.where(cases > 0, precision, 0), cases.sum()))

    def sweep(self, thresholds: Array | None = None) -> Confusion:
        """The counts when scores at or above each threshold are flagged; by default each score."""
        at = slice(-1) if thresholds is None else np.searchsorted(self.scores, thresholds)
        tp, fp = (np.append(np.cumsum(w[::-1])[::-1], 0) for w in (self.cases, self.controls))
        return Confusion(tp[at], fp[at], tp[0] - tp[at], fp[0] - fp[at])

    def placements(self) -> tuple[Array, Array]:
        """At each score: the share of controls that rank lower, and of cases that rank higher."""
        beaten = ratio(_below(self.controls), self.controls.sum())
        return beaten, 1 - ratio(_below(self.cases), self.cases.sum())


class Ranking:
    """Scores sorted once, so that any weighting of the rows, such as a resample, needs no sort."""

    def __init__(self, event: Array, score: Array) -> None:
        self.scores, rank = np.unique(score, return_inverse=True)
        self._cell = rank + len(self.scores) * (event > 0)

    def roc(self, weights: Array | None = None) -> Roc:
        cells = np.bincount(self._cell, weights, 2 * len(self.scores)).astype(float, copy=False)
        controls, cases = cells.reshape(2, -1)
        return Roc(self.scores, cases, controls)

    def influence(self, roc: Roc) -> Array:
        """Each row's part in the error of its curve's AUC: the squares sum to DeLong's variance."""
        area, sizes = roc.auc, (roc.cases.sum(), roc.controls.sum())
        of_case, of_control = (
            ratio(placement - area, np.sqrt(size * max(size - 1, 0)))
            for placement, size in zip(roc.placements(), sizes, strict=True)
        )
        return np.append(of_control, of_case)[self._cell]


def roc(event: Array, score: Array, weights: Array | None = None) -> Roc:
    """The ROC curve of rows that have no missing value."""
    return Ranking(event, score).roc(weights)


def auc(event: Array, score: Array, weights: Array | None = None) -> float:
    """The area under the ROC curve, with ties counting half. NaN without both outcomes."""
    return roc(event, score, weights).auc


def ratio(numerator: Array | float, denominator: Array | float) -> Array:
    """A quotient that is NaN, without a warning, where the denominator is zero."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


def _below(weights: Array) -> Array:
    """The weight at lower scores, and half of that at the same score."""
    return np.cumsum(weights) - weights / 2
