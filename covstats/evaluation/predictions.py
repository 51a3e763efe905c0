"""Predictions beside the outcomes that they foretold: what every metric is computed from.

Survival to a horizon becomes a yes/no outcome in which rows are weighted for censoring, so the same
metrics serve both.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Generic, TypeVar

import numpy as np
from scipy import special

from covstats.engine.blocks import Array
from covstats.engine.censoring import Censoring
from covstats.engine.roc import Confusion, Ranking, Roc
from covstats.formula import Outcome
from covstats.formula.outcome import OutcomeKind
from covstats.formula.variable import Rows

NEAREST_CERTAINTY = 0.001


Value = TypeVar("Value")


class _once(Generic[Value]):
    """`functools.cached_property`, without the lock that Python 3.11 shares among all instances."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, owner: type) -> Value:
        value = vars(instance)[self.compute.__name__] = self.compute(instance)
        return value


@dataclass(frozen=True, eq=False)
class Predictions:
    kind: OutcomeKind
    outcome: Outcome
    score: Array  # higher means that the event is likelier
    is_risk: bool  # the scores are probabilities of the event, by the horizon for survival
    horizon: float | None = None
    threshold: float | Array | None = None  # by row where each fold has its own
    log_hazard: Array | None = None  # a Cox model's linear predictor,
    strata: Array | None = None  # which is comparable only within these
    patients: Array | None = None  # given only if some have several rows
    sampling: Array | None = None  # sampling weights, with a mean of 1
    counts: Array | None = None  # in a resample, how often each row was drawn; or see `tallied`
    tallied: bool = False  # each row stands for `counts` patients of a partitioned cohort

    def __len__(self) -> int:
        return len(self.score)

    def take(self, rows: Rows) -> Predictions:
        arrays = {name: values[rows] for name, values in self._arrays().items()}
        return replace(self, outcome=self.outcome.take(rows), **arrays)

    def resampled(self, counts: Array) -> Predictions:
        """The same rows, each counted so many times. They are not sorted again."""
        drawn = replace(self, counts=counts)
        kept = vars(self).keys() & {"event", "ranking", "flagged", "certain", "linear"}
        vars(drawn).update({name: vars(self)[name] for name in kept})
        return drawn

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        """The predictions of several models, such as those of folds, for different rows."""
        first, sizes = parts[0], [len(part) for part in parts]

        def join(holders: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
            present = (name for name in names if getattr(holders[0], name) is not None)
            return {name: np.concatenate([getattr(h, name) for h in holders]) for name in present}

        arrays = join(parts, ["score", "log_hazard", "strata", "patients", "sampling"])
        if any(part.threshold != first.threshold for part in parts):
            arrays["threshold"] = np.repeat([part.threshold for part in parts], sizes)
        if first.log_hazard is not None:  # each model has a baseline hazard of its own
            model = np.repeat(np.arange(len(parts)), sizes)
            arrays["strata"] = arrays.get("strata", 0) * len(parts) + model
        outcomes = join([part.outcome for part in parts], ["value", "time", "entry"])
        is_risk = all(part.is_risk for part in parts)
        return replace(first, outcome=replace(first.outcome, **outcomes), is_risk=is_risk, **arrays)

    @property
    def is_survival(self) -> bool:
        return self.outcome.time is not None

    @property
    def independent(self) -> bool:
        """Whether the rows are a simple sample of patients."""
        return self.patients is None and self.sampling is None

    @property
    def complete(self) -> Array:
        return ~(self.outcome.missing | np.isnan(self.score))

    @property
    def events(self) -> int:
        """The events in the whole of follow-up."""
        return self.count(self.outcome.value != 0)

    @property
    def repeats(self) -> Array | None:
        """How many of the cohort's rows each row is, unless that is always one."""
        return self.counts if self.tallied else None

    def count(self, chosen: Array | None = None) -> int:
        """The cohort's rows, in all or where `chosen` is not zero."""
        if self.repeats is None:
            return len(self) if chosen is None else int(np.count_nonzero(chosen))
        return int(self.repeats.sum() if chosen is None else self.repeats @ (chosen != 0))

    @_once
    def event(self) -> Array:
        """Whether each row had the event, by the horizon for survival."""
        if self.horizon is None:
            return self.outcome.value
        return self.outcome.value * (self.outcome.times <= self.horizon)

    @_once
    def mass(self) -> Array | None:
        """How many patients each row stands for, unless that is always one."""
        if self.counts is None:
            return self.sampling
        return self.counts * (1.0 if self.sampling is None else self.sampling)

    @_once
    def frequency(self) -> Array:
        return np.ones(len(self)) if self.mass is None else self.mass

    @_once
    def censoring(self) -> Censoring:
        horizon = np.inf if self.horizon is None else self.horizon
        return Censoring(self.outcome.times, self.outcome.value, horizon, self.frequency)

    @_once
    def weights(self) -> Array:
        """Each row's weight in a metric of `event`. All are 0 if nobody reached the horizon."""
        if not self.is_survival:
            return self.frequency
        return self.frequency * self.censoring.inverse * self.censoring.reaches_horizon

    @_once
    def ranking(self) -> Ranking:
        return Ranking(self.event, self.score)

    @_once
    def roc(self) -> Roc:
        return self.ranking.roc(self.weights)

    @_once
    def flagged(self) -> Array:
        return self.score >= self.threshold

    @_once
    def confusion(self) -> Confusion:
        return Confusion.of(self.event, self.flagged, self.weights)

    @_once
    def certain(self) -> Array:
        """The rows whose risk is exactly 0 or 1."""
        return (self.score == 0) | (self.score == 1)

    @_once
    def linear(self) -> Array:
        """The log odds of the risks, or their log cumulative hazard for survival.

        Certain risks are moved just inside: leaving them out would hide the worst mistakes.
        """
        risk, certain = self.score, self.certain
        if certain.any():
            others = np.append(risk[~certain], [NEAREST_CERTAINTY, 1 - NEAREST_CERTAINTY])
            risk = risk.clip(others.min(), others.max())
        return np.log(-np.log1p(-risk)) if self.is_survival else special.logit(risk)

    def influence(self, per_unit: Array) -> Array:
        """The rows' influence on a metric of `event`, from that of a unit of their weight."""
        influence = self.weights * per_unit
        return self.censoring.adjusted(influence) if self.is_survival else influence

    def std_error(self, influence: Array) -> float:
        if self.repeats is not None:
            influence = influence / np.sqrt(self.repeats)
        by_patient = influence if self.patients is None else np.bincount(self.patients, influence)
        return float(np.sqrt(by_patient @ by_patient))

    def _arrays(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
