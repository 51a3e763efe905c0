"""Predictions beside the outcomes that they foretold: what every metric is computed from.

Follow-up to a horizon becomes a yes/no outcome in which rows are weighted for censoring, and
categories become one yes/no outcome each, or for each cut, so the same metrics serve them all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from scipy import special

from covstats.engine.blocks import Array
from covstats.engine.censoring import Censoring
from covstats.engine.leverage import Leverage, StandIn, leverage_of, leverage_of_mean
from covstats.engine.newton import Likelihood
from covstats.engine.roc import Confusion, Ranking, Roc
from covstats.engine.sandwich import Sampling
from covstats.engine.whole_sample import WholeSample
from covstats.errors import OptionError
from covstats.formula import Outcome
from covstats.formula.outcome import OutcomeKind
from covstats.formula.variable import Rows
from covstats.partitions import Whole

NEAREST_CERTAINTY = 0.001
EVENT_KINDS = ("binary", "survival", "competing")
OUTCOME_ARRAYS = ("value", "time", "entry", "competing")
_UNWEIGHTED = {"observed", "expected", "ranking", "flagged", "certain", "linear"}

Value = TypeVar("Value")
Fitted = tuple[Likelihood, Array]  # a regression whose first coefficient is the statistic


def check_has_events(kind: OutcomeKind, outcome: Outcome, subject: str) -> None:
    if kind not in EVENT_KINDS:
        nature = "has categories" if kind == "category" else f"is a {kind}"
        raise OptionError(
            f"{subject} needs patients with and without an event, but {outcome.label} {nature}. "
            "To predict whether it reaches some value, fit a logistic model of that."
        )


class _cached(Generic[Value]):
    """`functools.cached_property`, without the lock that Python 3.11 shares among all instances."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, instance: Predictions, owner: type) -> Value:
        if (name := self.compute.__name__) not in instance._cache:
            instance._cache[name] = self.compute(instance)
        return instance._cache[name]


class Refits(NamedTuple):
    """The same training rows, as the folds' models predict them and as the final model does."""

    by_folds: Predictions
    by_final: Predictions
    folds: int


@dataclass(frozen=True, eq=False)
class Predictions:
    kind: OutcomeKind
    outcome: Outcome
    score: Array  # higher for a likelier event; a mean; or each category's probability, by column
    is_risk: bool  # the scores are probabilities of the event, by the horizon for survival
    horizon: float | None = None
    threshold: float | Array | None = None  # by row where each fold has its own
    log_hazard: Array | None = None  # a Cox or Fine-Gray model's linear predictor,
    strata: Array | None = None  # which is comparable only within these
    patients: Array | None = None  # given only if some have several rows
    clusters: Array | None = None  # each of which holds all the rows of its patients
    sampling: Array | None = None  # sampling weights, with a mean of 1
    places: Array | None = None  # in the `whole` sample of a survey or of estimated weights
    whole: WholeSample | None = None
    counts: Array | None = None  # in a resample, how often each row was drawn; or see `tallied`
    after_landmark: bool = False  # from which the horizon counts
    tallied: bool = False  # each row stands for `counts` patients of a partitioned cohort
    refits: Refits | None = None  # given if the rows were held out, and so trained each other
    levelled: bool = False  # the scores of several models were made comparable
    _cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.outcome.check_exact("Scoring predictions")

    def __len__(self) -> int:
        return len(self.score)

    def take(self, rows: Rows) -> Predictions:
        values = {own.name: getattr(self, own.name) for own in fields(self)}
        arrays: Any = {k: own[rows] for k, own in values.items() if isinstance(own, np.ndarray)}
        return replace(self, outcome=self.outcome.take(rows), **arrays)

    def resampled(self, counts: Array) -> Predictions:
        """The same rows, each counted so many times. They are not sorted again."""
        drawn = replace(self, counts=counts)
        drawn._cache.update({name: self._cache[name] for name in _UNWEIGHTED & self._cache.keys()})
        return drawn

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        """The predictions of several models, such as those of folds, for different rows."""
        first, sizes = parts[0], [len(part) for part in parts]

        def join(holders: Sequence[Any], names: Sequence[str]) -> dict[str, Any]:
            present = (name for name in names if getattr(holders[0], name) is not None)
            return {name: np.concatenate([getattr(h, name) for h in holders]) for name in present}

        arrays = join(
            parts, ["score", "log_hazard", "strata", "patients", "clusters", "sampling", "places"]
        )
        arrays |= join(parts, ["counts"] if first.tallied else [])
        if any(part.threshold != first.threshold for part in parts):
            arrays["threshold"] = np.repeat([part.threshold for part in parts], sizes)
        if first.log_hazard is not None and not first.levelled:  # each has its own baseline hazard
            model = np.repeat(np.arange(len(parts)), sizes)
            arrays["strata"] = arrays.get("strata", 0) * len(parts) + model
        outcome = replace(first.outcome, **join([part.outcome for part in parts], OUTCOME_ARRAYS))
        is_risk = all(part.is_risk for part in parts)
        return replace(first, outcome=outcome, is_risk=is_risk, **arrays)

    @property
    def is_survival(self) -> bool:
        return self.outcome.time is not None

    @property
    def has_events(self) -> bool:
        return self.kind in EVENT_KINDS

    @property
    def is_absolute(self) -> bool:
        """Whether the scores predict the outcome itself, and not just the patients' order."""
        return self.is_risk or not self.has_events

    @property
    def independent(self) -> bool:
        """Whether the rows are a simple sample of patients."""
        return self.df == np.inf and self.sampling is None

    @property
    def unknown(self) -> Array:
        """The rows with no outcome that counts."""
        missing = self.outcome.missing
        return missing if self.sampling is None else missing | ~(self.sampling > 0)

    @property
    def complete(self) -> Array:
        return ~(self.unknown | np.isnan(self.expected))

    @property
    def events(self) -> int | None:
        """The events in the whole of follow-up."""
        return self.count(self.outcome.value) if self.has_events else None

    @property
    def repeats(self) -> Array | None:
        """How many of the cohort's rows each row is, unless that is always one."""
        return self.counts if self.tallied else None

    def count(self, chosen: Array | None = None) -> int:
        """The cohort's rows, in all or where `chosen` is not zero. Episodes count once in all."""
        if chosen is None and self.patients is not None and self.outcome.entry is not None:
            return round(len(self) / self.rows_per_patient)
        if self.repeats is None:
            return len(self) if chosen is None else int(np.count_nonzero(chosen))
        return int(self.repeats.sum() if chosen is None else self.repeats @ (chosen != 0))

    def patients_in(self, chosen: Array | None = None) -> int:
        """As `count`, but with each patient once."""
        if self.patients is None:
            return self.count(chosen)
        return len(np.unique(self.patients if chosen is None else self.patients[chosen != 0]))

    def fewest_in(self, chosen: Array) -> int:
        """Of the `chosen` rows' patients: those with the event or those without, if fewer."""
        if not self.has_events:
            return self.patients_in(chosen)
        return min(self.patients_in(chosen & side) for side in self.sides)

    @property
    def sides(self) -> list[Array]:
        """The rows with the event, and those known to be without it by any horizon."""
        if self.is_survival and self.horizon is None:
            return [self.observed != 0]
        return [self.observed != 0, (self.observed == 0) & (self.weights > 0)]

    @_cached
    def fewest(self) -> int:
        """The smallest count that every metric rests on."""
        return self.fewest_in(np.ones(len(self), bool))

    @_cached
    def rows_per_patient(self) -> float:
        return 1 if self.patients is None else len(self) / len(np.unique(self.patients))

    @_cached
    def observed(self) -> Array:
        """Each row's outcome. For survival, it is whether the event came by the horizon."""
        if self.horizon is None:
            return self.outcome.value
        return self.outcome.value * (self.outcome.times <= self.horizon)

    @_cached
    def expected(self) -> Array:
        """One number for each row: its score, or the mean of its categories' codes."""
        if self.kind != "category":
            return self.score
        return self.score @ np.arange(self.score.shape[1])

    @_cached
    def cuts(self) -> list[Predictions]:
        """For each category but the lowest, the risks of it or a higher one.

        Categories that have no order each stand against all the others.
        """
        if self.outcome.unordered:
            levels = enumerate(self.outcome.levels)
            return [
                self._as_event(f"= {level}", self.observed == k, self.score[:, k])
                for k, level in levels
            ]
        tails = np.cumsum(self.score[:, ::-1], axis=1)[:, ::-1].clip(max=1)
        levels = enumerate(self.outcome.levels[1:], 1)
        return [
            self._as_event(f"≥ {level}", self.observed >= k, tails[:, k]) for k, level in levels
        ]

    def _as_event(self, condition: str, event: Array, risk: Array) -> Predictions:
        label = f"{self.outcome.label} {condition}"
        outcome = Outcome(label, label, event.astype(float))
        return replace(self, kind="binary", outcome=outcome, score=risk, is_risk=True)

    @_cached
    def mass(self) -> Array | None:
        """How many patients each row stands for, unless that is always one."""
        if self.counts is None:
            return self.sampling
        return self.counts * (1.0 if self.sampling is None else self.sampling)

    @_cached
    def frequency(self) -> Array:
        return np.ones(len(self)) if self.mass is None else self.mass

    @_cached
    def censoring(self) -> Censoring:
        outcome, horizon = self.outcome, np.inf if self.horizon is None else self.horizon
        # After a competing event the outcome is known, so it is no censoring.
        ended = outcome.value if outcome.competing is None else outcome.value + outcome.competing
        return Censoring(outcome.times, ended, horizon, self.frequency)

    @_cached
    def weights(self) -> Array:
        """Each row's weight in a metric of `observed`. All are 0 if nobody reached the horizon."""
        if not self.is_survival:
            return self.frequency
        return self.frequency * self.censoring.inverse * self.censoring.reaches_horizon

    @_cached
    def ranking(self) -> Ranking:
        return Ranking(self.observed, self.score)

    @_cached
    def roc(self) -> Roc:
        return self.ranking.roc(self.weights)

    @_cached
    def flagged(self) -> Array:
        return self.score >= self.threshold

    @_cached
    def confusion(self) -> Confusion:
        return Confusion.of(self.observed, self.flagged, self.weights)

    @_cached
    def certain(self) -> Array:
        """The rows whose risk is exactly 0 or 1."""
        return (self.score == 0) | (self.score == 1)

    @_cached
    def linear(self) -> Array:
        """The log odds of the risks, or their log cumulative hazard for survival.

        Certain risks are moved just inside: leaving them out would hide the worst mistakes.
        """
        risk, certain = self.score, self.certain
        if certain.any():
            others = np.append(risk[~certain], [NEAREST_CERTAINTY, 1 - NEAREST_CERTAINTY])
            risk = risk.clip(others.min(), others.max())
        return np.log(-np.log1p(-risk)) if self.is_survival else special.logit(risk)

    @_cached
    def units(self) -> Array | None:
        """Each row's independent unit, from 0, unless that is the row itself.

        One cluster has no spread, so what is found in it is about that cluster's own patients.
        """
        several = self.clusters is not None and (self.clusters != self.clusters[:1]).any()
        units = self.clusters if several else self.patients
        return None if units is None else np.unique(units, return_inverse=True)[1]

    @_cached
    def in_whole(self) -> WholeSample | None:
        return (
            None
            if self.whole is None or self.places is None
            else replace(self.whole, places=self.places)
        )

    @_cached
    def df(self) -> float:
        """The degrees of freedom of a standard error. Episodes are as good as whole follow-ups."""
        if (whole := self.in_whole) and whole.is_survey:
            return whole.usable_df
        if self.units is None or (self.clusters is None and self.outcome.is_cut_up(self.units)):
            return np.inf
        return float(self.units.max(initial=0))

    def influence(self, per_unit: Array) -> Array:
        """The rows' influence on a metric of `observed`, from that of a unit of their weight."""
        influence = self.weights * per_unit
        return self.censoring.adjusted(influence) if self.is_survival else influence

    def variance(self, influence: Array) -> Array:
        """The variance of each statistic whose influence is a column, or of the only one."""
        if self.repeats is not None:
            influence = (influence.T / np.sqrt(self.repeats)).T
        if whole := self.in_whole:
            totals = whole.contributions(influence)
            factor = 1 if whole.is_survey else 1 + 1 / (self.df or 1)
            return totals.T @ totals * (factor if self.df > 0 else np.nan)
        if (units := self.units) is None:
            return influence.T @ influence
        totals = np.apply_along_axis(lambda own: np.bincount(units, own), 0, influence)
        return totals.T @ totals * (1 + 1 / self.df if self.df else np.nan)

    def uncertainty(
        self, influence: Array, heavy_tails: bool = False, fitted: Fitted | None = None
    ) -> tuple[float, float]:
        """A statistic's standard error, and the degrees of freedom of that.

        With `heavy_tails`, these are the effective number of the patients who make up its variance.
        """
        variance, df = self.variance(influence), self.df
        if not variance > 0:
            return float(variance), df
        copies = 1 if self.repeats is None else self.repeats
        parts = influence**2 / copies / variance
        if self.units is not None and not (self.whole and self.whole.is_survey):
            # One far value would pass for a heavy cluster, and so be allowed for twice over.
            sizes = np.sqrt(parts) * self.frequency if heavy_tails else parts
            if self.patients is not None and self.outcome.is_cut_up(self.patients):
                # Episodes add up to their patient.
                own_total = np.bincount(self.patients, influence)[self.patients]
                sizes = influence * own_total / copies / variance
            leverage = leverage_of_mean(np.bincount(self.units, sizes), 1 + 1 / df)
            if fitted and (own := _leverage_of_first(*fitted, self.units)):
                leverage = replace(leverage, forms=own.forms[:, :1, :1])
            (variance,), (df,) = leverage.corrected(np.array([variance]), df)
        if heavy_tails:
            # As far as a patient's rows are alike, their parts fall short of the whole variance.
            distinct = 1 if self.patients is None else min(parts.sum(), 1)
            df = min(df, max(distinct * parts.sum() ** 2 / (parts**2 / copies).sum(), 1))
        return float(np.sqrt(variance)), df


def _leverage_of_first(likelihood: Likelihood, beta: Array, units: Array) -> Leverage | None:
    x, information = likelihood.matrix, likelihood.row_information(beta)
    sampling, ones = Sampling(clusters=np.resize(units, len(x))), np.ones(len(x))
    rows = StandIn(
        x.with_columns(ones[:, None]), ones if information is None else information, sampling
    )
    return leverage_of(Whole([rows]), sampling)
