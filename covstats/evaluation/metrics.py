"""The metrics of performance: each one's name, estimate and 95% interval."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from covstats.engine.blocks import Array
from covstats.engine.concordance import concordance
from covstats.engine.intervals import critical_value, exact_interval
from covstats.engine.newton import Likelihood
from covstats.engine.ranks import rank_times
from covstats.engine.risk_sets import RiskSets
from covstats.engine.roc import Confusion, ratio
from covstats.evaluation import calibration
from covstats.evaluation.predictions import Fitted, Predictions, Refits
from covstats.render import Cell, Estimate
from covstats.render.withholding import resting

_MOST_NOISE = 2  # as a share of the variance. It is 1 for pure noise, and can be estimated higher


class Scale(NamedTuple):
    """Where an estimate is near enough to normal."""

    forth: Callable[[Any], Any]
    back: Callable[[Any], Any]
    gradient: Callable[[Any], Any]


PLAIN = Scale(np.asarray, np.asarray, np.ones_like)
LOG = Scale(np.log, np.exp, np.reciprocal)
LOGIT = Scale(special.logit, special.expit, lambda x: 1 / (x * (1 - x)))
LOG_UNEXPLAINED = Scale(lambda x: -np.log1p(-x), lambda x: -np.expm1(-x), lambda x: 1 / (1 - x))


class Measured(NamedTuple):
    """An estimate, and what its interval would be made from. That is computed only on request."""

    estimate: Any
    influence: Callable[[], Array] | None = None
    std_error: float = np.nan  # a model's own, where that is better than the influence's
    total: Any = np.nan  # the denominator of a share
    fitted: Fitted | None = None


class Finding(NamedTuple):
    estimate: float
    conf_low: float = np.nan
    conf_high: float = np.nan
    std_error: float = np.nan


@dataclass(frozen=True)
class Metric:
    label: str
    measure: Callable[[Predictions], Measured]
    needs: Literal["order", "value", "index", "threshold"]
    form: Literal["area", "share", "other"] = "other"
    bounds: tuple[float, float] = (0, 1)
    ideal: float = 1
    scale: Scale = PLAIN
    heavy_tails: bool = False  # as squared errors have, if the outcome is skewed

    def applies(self, p: Predictions) -> bool:
        if self.needs == "index" and p.has_events:
            return p.log_hazard is not None or (p.is_risk and not p.certain.all())
        if self.needs == "threshold":
            return p.threshold is not None
        return self.needs == "order" or p.is_absolute

    def measured(self, p: Predictions) -> Measured:
        return self.measure(p) if len(p) and self.applies(p) else Measured(np.nan)

    def value(self, p: Predictions) -> float:
        return float(self.measured(p).estimate)

    def finding(self, p: Predictions) -> Finding:
        estimate, influence, error, total, fitted = self.measured(p)
        if np.isnan(estimate):
            return Finding(np.nan)
        df = p.df
        if influence and np.isnan(error):
            error, df = p.uncertainty(influence(), self.heavy_tails, fitted)
        error *= self.widening(p.refits)
        if self.form != "share":
            return self.around(float(estimate), error, df)
        if influence and np.isnan(error) and p.units is not None:
            return Finding(float(estimate))
        if 0 < estimate < 1 and error > 0:  # fewer than the rows under censoring or clustering
            total = estimate * (1 - estimate) / error**2
        else:  # nothing shows how alike a patient's rows are, so they count as one
            total /= p.rows_per_patient
        total *= (critical_value() / critical_value(df=df)) ** 2  # as Korn and Graubard do
        low, high = exact_interval(estimate * total, total)
        return Finding(float(estimate), float(low), float(high), error)

    def widening(self, own: Refits | None, other: Refits | None = None) -> float:
        """What cross-validation multiplies the error by, alone or less an `other` model's.

        Each row both trains and tests, so the part of the variance that is due to the model's own
        noise counts twice. A fold's model strays from the final one by 1 / (folds - 1) of that
        noise. Both are asked about rows that they were fitted to, so memorising is not mistaken
        for it. Classes jump at a threshold, so they take the AUC's share of noise, times their
        correlation with it. On average its square is right, but that leaves too long a tail.
        """
        if own is None:
            return 1

        def influences(metric: Metric) -> Array:
            return metric._influences(own) - (0 if other is None else metric._influences(other))

        at_threshold = self.needs == "threshold"
        by_folds, by_final = influences(METRICS["auc"] if at_threshold else self)
        strayed, variance = ((by_folds - by_final) ** 2).sum(), by_folds @ by_folds
        share = (own.folds - 1) * strayed / variance if strayed >= 0 and variance > 0 else 1
        # A cluster's absence also shifts the model against it, so clusters keep the whole share.
        if at_threshold and own.by_final.clusters is None:
            classes = influences(self)[0]
            share *= np.fmin(
                ratio(abs(classes @ by_folds), np.sqrt(classes @ classes * variance)), 1
            )
        return float(np.sqrt(1 + min(share, _MOST_NOISE)))

    def _influences(self, refits: Refits) -> Array:
        found = (self.measured(p) for p in (refits.by_folds, refits.by_final))
        unknown = np.full(len(refits.by_final), np.nan)
        rows = [
            m.influence() if m.influence and np.isfinite(m.estimate) else unknown for m in found
        ]
        if (patients := refits.by_final.patients) is None:
            return np.array(rows)
        codes = np.unique(patients, return_inverse=True)[1]
        return np.array([np.bincount(codes, own) for own in rows])

    def around(self, estimate: float, error: float, df: float) -> Finding:
        forth, back, gradient = self.scale
        margins = critical_value(df=df) * error * np.array([-1, 1])
        with np.errstate(all="ignore"):  # at the end of its scale, an estimate has no limits
            limits = back(forth(estimate) + margins * gradient(np.float64(estimate)))
        low, high = np.clip(limits, *self.bounds)
        return Finding(estimate, low, high, error)

    def decimals(self, p: Predictions) -> int:
        in_units = self.ideal == 0 and (p.kind == "number" or self.scale is LOG)
        if in_units and len(p) and (spread := p.observed.std()):  # three digits of the outcome's SD
            return int(np.clip(2 - np.floor(np.log10(spread)), 0, 12))
        return 3 if self.bounds[1] == 1 else 2

    def cell(self, p: Predictions, value: float, *limits: float) -> Cell:
        """A value that was found in `p`, with any limits, for a table."""
        if np.isnan(value):
            return resting("Undefined", self.fewest(p))
        low, high = limits[:2] or (np.nan, np.nan)
        if self.form == "share":
            return Estimate(value, low, high, percent=True, fewest=self.fewest(p))
        return Estimate(value, low, high, self.decimals(p), fewest=self.fewest(p))

    def fewest(self, p: Predictions) -> float:
        """The smallest count of patients that the metric could give away."""
        if p.has_events and self.needs == "threshold" and self.applies(p):
            return min(p.fewest_in(p.flagged), p.fewest_in(~p.flagged))
        return p.fewest


def _auc(p: Predictions) -> Measured:
    if p.outcome.unordered:
        areas, influences, *_ = zip(*map(_auc, p.cuts), strict=True)
        return Measured(np.mean(areas), lambda: np.mean([own() for own in influences], axis=0))
    return Measured(p.roc.auc, lambda: p.influence(p.ranking.influence(p.roc)))


def _concordance(p: Predictions, uno: bool = False) -> Measured:
    if p.kind == "binary":
        return _auc(p)
    outcome, score = p.outcome, p.expected if p.log_hazard is None else p.log_hazard
    if outcome.competing is not None:
        return _wolbers(p, score, outcome.competing, uno)
    if p.kind == "category":  # a higher category is like an earlier event
        sets = RiskSets(len(outcome.levels) - outcome.value, np.ones(len(p)), weights=p.mass)
    else:
        sets = RiskSets(outcome.times, outcome.value, outcome.entry, p.strata, p.mass)
    found = concordance(score, sets, p.mass, p.observed * p.censoring.inverse**2 if uno else None)
    return Measured(found.estimate, lambda: found.influence)


def _wolbers(p: Predictions, score: Array, competing: Array, uno: bool) -> Measured:
    """A case is also compared with those whom another cause had taken before it.

    Those pairs come from a second copy of the rows, in which time runs backward.
    """
    inverse = p.censoring.inverse if uno else np.ones(len(p))
    cases = p.observed if uno else p.outcome.value
    rank = 2.0 * rank_times(p.outcome.times, None)[0]
    time = np.append(rank, rank.max() + 1 - rank - competing)  # a tie is a pair of the first copy
    strata = 2 * (np.zeros(len(p), int) if p.strata is None else p.strata)
    sets = RiskSets(
        time, np.tile(cases, 2), None, np.append(strata, strata + 1), np.tile(p.frequency, 2)
    )
    controls = np.append(p.frequency, p.frequency * inverse * competing)
    found = concordance(np.tile(score, 2), sets, controls, np.append(inverse**2, inverse))
    return Measured(found.estimate, lambda: found.influence.reshape(2, -1).sum(axis=0))


def _mean(p: Predictions, values: Array) -> tuple[Array, Callable[[], Array]]:
    total = p.weights.sum()
    mean = ratio(p.weights @ values, total)
    return mean, lambda: p.influence((values - mean) / total)


def _squared_error(p: Predictions) -> tuple[Array, Callable[[], Array]]:
    events = p.cuts if p.kind == "category" else [p]
    return _mean(p, ratio(sum((own.observed - own.score) ** 2 for own in events), len(events)))


def _rmse(p: Predictions) -> Measured:
    mean, influence = _squared_error(p)
    return Measured(np.sqrt(mean), lambda: ratio(influence(), 2 * np.sqrt(mean)))


def _r_squared(p: Predictions) -> Measured:
    """The share of the outcome's variance, about its mean in these rows, that is explained."""
    if len(np.unique(p.observed[p.weights > 0])) < 2:
        return Measured(np.nan)
    error, of_error = _squared_error(p)
    spread, of_spread = _mean(p, (p.observed - _mean(p, p.observed)[0]) ** 2)
    left = error / spread
    return Measured(1 - left, lambda: (left * of_spread() - of_error()) / spread)


def _observed_to_expected(p: Predictions) -> Measured:
    (observed, influence), expected = (
        _mean(p, p.observed),
        p.frequency @ p.score / p.frequency.sum(),
    )
    found = ratio(observed, expected)
    return Measured(
        found,
        lambda: (
            (influence() - found * p.frequency * (p.score - expected) / p.frequency.sum())
            / expected
        ),
    )


def _intercept(p: Predictions) -> Measured:
    if p.kind == "number":
        return Measured(*_mean(p, p.observed - p.score))
    return _coefficient(p, *calibration.intercept(p))


def _slope(p: Predictions) -> Measured:
    if not p.has_events and len(np.unique(p.observed[p.frequency > 0])) < 2:
        return Measured(np.nan)
    return _coefficient(p, *calibration.slope(p))


def _coefficient(p: Predictions, likelihood: Likelihood, start: Array | None) -> Measured:
    """The first of a regression's coefficients."""
    no_events = p.has_events and not p.frequency @ p.observed
    if no_events or not (maximum := calibration.fitted(likelihood, start)):
        return Measured(np.nan)
    beta, covariance = maximum.beta, maximum.covariance
    # Other likelihoods assume a variance, or weights for censoring, that need not be true.
    trusted = p.kind in ("binary", "survival", "category") and not p.outcome.unordered
    return Measured(
        beta[0],
        lambda: (likelihood.scores(beta) @ covariance[0]).reshape(-1, len(p)).sum(axis=0),
        std_error=np.sqrt(covariance[0, 0]) if trusted and p.independent else np.nan,
        fitted=(likelihood, beta),
    )


def _classification(name: str, p: Predictions) -> Measured:
    is_share = METRICS[name].form == "share"

    def of(counts: Confusion) -> Array:
        return counts.share(name) if is_share else getattr(counts, name)

    def influence() -> Array:
        # A complex step gives the derivative in each count, exact to rounding.
        cells = np.array(astuple(p.confusion))[:, None] + 1e-20j * np.eye(4)
        tp, fp, fn, tn = of(Confusion(*cells)).imag / 1e-20
        return p.influence(np.array([tn, fp, fn, tp])[2 * (p.observed > 0) + p.flagged])

    total = p.confusion.fraction(name)[1] if is_share else np.nan
    return Measured(of(p.confusion), influence, total=total)


def _at_threshold(name: str, label: str, **options: Any) -> dict[str, Metric]:
    return {name: Metric(label, functools.partial(_classification, name), "threshold", **options)}


def _error(label: str, measure: Callable[[Predictions], Measured], **options: Any) -> Metric:
    return Metric(label, measure, "value", bounds=_POSITIVE, ideal=0, scale=LOG, **options)


_ANY, _POSITIVE = (-np.inf, np.inf), (0, np.inf)

METRICS = {
    "auc": Metric("AUC", _auc, "order", "area"),
    "c_index": Metric("Harrell's C", _concordance, "order", "area"),
    "uno_c": Metric("Uno's C", functools.partial(_concordance, uno=True), "order", "area"),
    "average_precision": Metric(
        "Average precision", lambda p: Measured(p.roc.average_precision), "order"
    ),
    "brier": Metric("Brier score", lambda p: Measured(*_squared_error(p)), "value", ideal=0),
    "rps": Metric(
        "Ranked probability score", lambda p: Measured(*_squared_error(p)), "value", ideal=0
    ),
    "r_squared": Metric(
        "R²", _r_squared, "value", bounds=(-np.inf, 1), scale=LOG_UNEXPLAINED, heavy_tails=True
    ),
    "rmse": _error("RMSE", _rmse, heavy_tails=True),
    "mae": _error("Mean absolute error", lambda p: Measured(*_mean(p, abs(p.observed - p.score)))),
    "calibration_intercept": Metric(
        "Calibration intercept", _intercept, "index", bounds=_ANY, ideal=0
    ),
    "calibration_slope": Metric("Calibration slope", _slope, "index", bounds=_ANY),
    "observed_expected": Metric(
        "Observed / expected", _observed_to_expected, "value", bounds=_POSITIVE, scale=LOG
    ),
    "ece": Metric(
        "Expected calibration error",
        lambda p: Measured(calibration.expected_error(p)),
        "value",
        ideal=0,
    ),
    "scaled_brier": Metric(
        "Scaled Brier score", _r_squared, "value", bounds=(-np.inf, 1), scale=LOG_UNEXPLAINED
    ),
    "nagelkerke": Metric(
        "Nagelkerke's R²",
        lambda p: Measured(calibration.nagelkerke(p)),
        "index",
        bounds=(-np.inf, 1),
    ),
    "ici": Metric(
        "Integrated calibration index",
        lambda p: Measured(calibration.mean_distance(p)),
        "value",
        ideal=0,
    ),
    "e90": Metric("E90", lambda p: Measured(calibration.distance_at(p, 0.9)), "value", ideal=0),
    **_at_threshold("accuracy", "Accuracy", form="share"),
    **_at_threshold("sensitivity", "Sensitivity", form="share"),
    **_at_threshold("specificity", "Specificity", form="share"),
    **_at_threshold("ppv", "PPV", form="share"),
    **_at_threshold("npv", "NPV", form="share"),
    **_at_threshold("balanced_accuracy", "Balanced accuracy"),
    **_at_threshold("f1", "F1"),
    **_at_threshold("weighted_f1", "Weighted F1"),
    **_at_threshold("kappa", "Kappa", bounds=(-1, 1)),
}


def values(names: Sequence[str], p: Predictions) -> Array:
    """The estimates alone, as a resample needs them."""
    return np.array([METRICS[name].value(p) for name in names])


def difference(name: str, first: Predictions, second: Predictions) -> tuple[Finding, float]:
    """The first less the second on the same rows, with its p-value: DeLong's test for the AUC."""
    one, other = (METRICS[name].measured(p) for p in (first, second))
    estimate = float(one.estimate - other.estimate)
    if not (one.influence and other.influence) or np.isnan(estimate):
        return Finding(estimate), np.nan
    design = second if first.clusters is None and second.clusters is not None else first
    error, df = design.uncertainty(one.influence() - other.influence())
    error *= METRICS[name].widening(first.refits, second.refits)
    margin = critical_value(df=df) * error
    p_value = 2 * special.stdtr(df, -abs(ratio(estimate, error))) if estimate else 1
    return Finding(estimate, estimate - margin, estimate + margin, error), float(p_value)
