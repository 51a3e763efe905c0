"""Validation on the rows that each fold left out."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from covstats.cohort.resampling import Resample
from covstats.engine.blocks import Array
from covstats.errors import DataError
from covstats.evaluation.metrics import METRICS, Finding
from covstats.evaluation.performance import Performance
from covstats.evaluation.predictions import Predictions, Refits
from covstats.evaluation.scored_cohort import study_arrays
from covstats.evaluation.validation import Attempt, Refit, Validation
from covstats.result import Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_RECALLED = 1_000  # training patients whom a fold's model predicts too
_STUDY = ("patients", "clusters", "sampling")


class FoldPredictions(NamedTuple):
    rows: Array
    predictions: Predictions


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Validation):
    """A validation in folds.

    >>> folded = spec.validate(cohort, folds=3)
    """

    is_random: ClassVar[bool] = True  # if not, a small cohort's result rests on no random draw

    @classmethod
    def attempt(
        cls, refit: Refit, names: tuple[str, ...], watched: Array, patients: Array, fold: Resample
    ) -> Attempt:
        test, recalled = fold.test, cls.recalled(patients, fold)
        rows = np.concatenate([test, recalled, watched])
        p, selected = refit(fold, rows)
        *places, rest = np.split(np.arange(len(rows)), [len(test), len(test) + len(recalled)])
        kept = (own[p.complete[own]] for own in places)
        found = [FoldPredictions(rows[own], p.take(own)) for own in kept]
        return Attempt(selected, p.expected[rest], found)

    @classmethod
    def recalled(cls, patients: Array, fold: Resample) -> Array:
        """The training rows that a fold's model predicts too."""
        test, train = fold.test, fold.train
        tested, trained = (np.flatnonzero(np.bincount(patients[own])) for own in (test, train))
        drawn = np.random.default_rng(tested[:1]).permutation(trained)
        count = min(len(tested), _MOST_RECALLED) if cls.is_random else _MOST_RECALLED
        return train[np.isin(patients[train], drawn[:count])]

    def plot(self) -> Figure:
        held_out = self.held_out()
        return held_out.plot() if held_out.has_curves else self._forest()

    def held_out(self) -> Performance:
        """The out-of-fold predictions (of the first repeat), pooled, for their curves.

        >>> folded.held_out().decision_curve()
        """
        rows = np.concatenate([fold.rows for fold in self._repeats[0]])
        order = np.argsort(rows)
        p = self._pooled[0].take(order)
        scored = replace(self.final, rows=rows[order], predictions=p, fitted_to=(), held_out=True)
        return Performance.of([scored], self.record())

    def calibration(self) -> Summary:
        """The calibration of the out-of-fold predictions.

        >>> folded.calibration()
        """
        return self.held_out().calibration()

    def by_fold(self) -> pd.DataFrame:
        """Every metric in every fold: `fold, metric, estimate`.

        >>> folded.by_fold()
        """
        rows = [
            (fold.label, name, METRICS[name].value(own.predictions))
            for fold, own in self._folds.items()
            for name in self.metrics
        ]
        return pd.DataFrame(rows, columns=["fold", "metric", "estimate"])

    @functools.cached_property
    def findings(self) -> dict[str, Finding]:
        return {name: self._finding(name) for name in self.metrics}

    @property
    def method(self) -> str:
        pooling = "Measures were calculated from the pooled out-of-fold predictions."
        areas = [METRICS[name].form == "area" for name in self.metrics]
        if any(areas) and self.judged.clusters is not None:
            pooling += (
                " For discrimination, each fold's model was first shifted to the mean of the final "
                "model in its training patients."
            )
        elif all(areas):
            pooling = "Estimates of discrimination were averaged over the folds."
        elif any(areas):
            pooling = (
                "Estimates of discrimination were averaged over the folds, and other measures were "
                "calculated from the pooled out-of-fold predictions."
            )
        return (
            f"{pooling} Confidence intervals for cross-validated measures were based on influence "
            "functions. To allow for refitting, each measure's variance was increased by k − 1 "
            "times the variance of its difference between the k fold models and the final model."
        )

    @property
    def cautions(self) -> list[str]:
        name = self.metrics[0]
        if METRICS[name].form != "area" or not np.isnan(self.findings[name].estimate):
            return self.failure_notes
        text = f"{METRICS[name].label} is undefined: too few folds or sites hold both outcomes."
        return [*self.failure_notes, text]

    @property
    def judged(self) -> Predictions:
        return self._pooled[0]

    @property
    def rows(self) -> Array:
        rows = np.concatenate([fold.rows for fold in self._folds.values()])
        return np.flatnonzero(np.bincount(rows))

    @functools.cached_property
    def _folds(self) -> dict[Resample, FoldPredictions]:
        """Patients, clusters and weights are the whole cohort's, so that folds can be joined."""
        study = {} if self.final.predictions.tallied else study_arrays(self.final.cohort)
        folds = {}
        study.pop("whole", None)  # a fold is too small a part of it, and is judged by its clusters
        for fold, attempt in zip(self.runs.resamples, self.runs.answers, strict=True):
            rows, p = attempt.found[0]
            p = replace(p, whole=None, **{name: values[rows] for name, values in study.items()})
            folds[fold] = FoldPredictions(rows[p.complete], p.take(p.complete))
        return folds

    @functools.cached_property
    def _repeats(self) -> list[list[FoldPredictions]]:
        repeats = itertools.groupby(self._folds, lambda fold: fold.repeat)
        return [[self._folds[fold] for fold in folds] for _, folds in repeats]

    @functools.cached_property
    def _pooled(self) -> list[Predictions]:
        return self._joined([own.predictions for own in self._folds.values()], self._recalled)

    @functools.cached_property
    def _ranked(self) -> list[Predictions]:
        """For ranks alone, with each model moved to the final one's level.

        A fold that is rich in events leaves a model whose risks are all low, and that would bias
        a pooled AUC down.
        """
        held_out, recalled = [], []
        for fold, (own, final) in zip(self._folds.values(), self._recalled, strict=True):
            held_out.append(_levelled(fold.predictions, own, final))
            recalled.append((_levelled(own, own, final), _levelled(final, final, final)))
        return self._joined(held_out, recalled)

    @functools.cached_property
    def _recalled(self) -> list[tuple[Predictions, Predictions]]:
        """Some of each fold's training rows, as its model predicts them and as the final does."""
        found = []
        for fold, attempt in enumerate(self.runs.answers):
            rows, p = attempt.found[1]
            singled = self.final.singled or self.final
            _, own, places = np.intersect1d(rows, singled.rows, True, return_indices=True)
            final = singled.predictions.take(places)
            if final.patients is not None:  # whom several folds may recall, each time anew
                final = replace(final, patients=final.patients + fold * len(self.final.cohort))
            found.append((replace(p.take(own), **{k: getattr(final, k) for k in _STUDY}), final))
        return found

    def _joined(
        self, held_out: list[Predictions], recalled: list[tuple[Predictions, Predictions]]
    ) -> list[Predictions]:
        """The folds of each repeat as one."""
        if not len(self.rows):
            raise DataError("No row that was left out could be given a prediction.")
        count, folds = len(self._repeats[0]), iter(held_out)
        by_folds, by_final = map(Predictions.joined, zip(*recalled[:count], strict=True))
        refits, whole = Refits(by_folds, by_final, count), self.final.predictions.whole
        joined = (Predictions.joined([next(folds) for _ in own]) for own in self._repeats)
        written = self.final.predictions.outcome  # a fold's has any median spelt out
        names = {name: getattr(written, name) for name in ("label", "definition", "time_label")}
        return [
            replace(p, outcome=replace(p.outcome, **names), whole=whole, refits=refits)
            for p in joined
        ]

    def _finding(self, name: str) -> Finding:
        metric, is_clustered = METRICS[name], self.judged.clusters is not None
        repeats = self._ranked if metric.form == "area" else self._pooled
        pooled = Finding(*pd.DataFrame(map(metric.finding, repeats)).mean())
        if name == "calibration_slope" and is_clustered:
            # A cluster's absence moves the model against it, which flattens the slope by more
            # than its error shows.
            return Finding(pooled.estimate)
        if metric.form != "area" or is_clustered:  # a fold would not show how clusters differ
            return pooled
        # A fold may hold too few events to show their spread, so the width is pooled.
        mean = pd.Series([metric.value(fold.predictions) for fold in self._folds.values()]).mean()
        low, high = np.clip(np.array(pooled[1:3]) - pooled.estimate + mean, *metric.bounds)
        return Finding(mean, low, high, pooled.std_error)


def _levelled(p: Predictions, own: Predictions, final: Predictions) -> Predictions:
    """The scores of `p`, less the mean by which a model's `own` exceed the `final` model's."""
    weights = np.ones(len(final))
    if final.patients is not None:
        _, codes, rows = np.unique(final.patients, return_inverse=True, return_counts=True)
        weights /= rows[codes]
    weights /= weights.sum()
    are_risks = p.has_events and p.is_risk and own.is_risk and final.is_risk
    score, first, second = (x.linear if are_risks else x.score for x in (p, own, final))
    log_hazard = p.log_hazard
    if log_hazard is not None and own.log_hazard is not None:
        log_hazard = log_hazard - weights @ (own.log_hazard - final.log_hazard)
    score = score - weights @ (first - second)
    return replace(p, score=score, is_risk=False, log_hazard=log_hazard, levelled=True)
