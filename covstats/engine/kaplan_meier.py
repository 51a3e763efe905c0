"""The product-limit estimator and the log-rank test."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from covstats.engine.blocks import Array, sum_blocks
from covstats.engine.ranks import rank_times
from covstats.engine.risk_sets import RiskSets


@dataclass(frozen=True, eq=False)
class ProductLimit:
    """A survival curve at each distinct time of entry or exit."""

    time: Array
    at_risk: Array
    events: Array
    censored: Array
    survival: Array
    variance: Array  # of the logarithm of survival, by Greenwood's formula

    @property
    def hazard(self) -> Array:
        return np.minimum(self.events * self.per_patient, 1)

    @property
    def per_patient(self) -> Array:
        """What one event adds to the hazard, at the times that have events."""
        return np.divide(1, self.at_risk, out=np.zeros(len(self.time)), where=self.events > 0)

    @property
    def per_survivor(self) -> Array:
        """What one event takes from log survival. It is zero once the curve is."""
        left = 1 - self.hazard
        return np.divide(self.per_patient, left, out=np.zeros(len(left)), where=left > 1e-12)

    def area_after(self, times: Array, horizon: float) -> Array:
        """The area under the curve from each of `times`, or from the horizon if sooner, to it."""
        edges = np.concatenate([[0], self.time.clip(max=horizon), [horizon]])
        areas = np.append(0, np.cumsum(np.diff(edges) * np.append(1, self.survival)))
        return areas[-1] - np.interp(times, edges, areas)

    def band(self, z: float, transform: str = "log") -> tuple[Array, Array]:
        return survival_band(self.survival, np.sqrt(self.variance), z, transform)

    def at(self, curve: Array, times: Array, before: float = 1.0) -> Array:
        """A step function of this curve's times, read at `times`; missing after follow-up ends."""
        values = np.append(before, curve)[np.searchsorted(self.time, times, "right")]
        return np.where(times > self.time[-1], np.nan, values)

    def just_before(self, times: Array) -> Array:
        return np.append(1, self.survival)[np.searchsorted(self.time, times, "left")]

    def at_risk_at(self, times: Array) -> Array:
        """Those who enter at 0 are at risk at 0, as they would be without times of entry."""
        at_risk, places = np.append(self.at_risk, 0), np.searchsorted(self.time, times, "left")
        return at_risk[places + ((times == 0) & (self.time[0] == 0) & (at_risk[0] < 1e-9))]

    def crossing(self, curve: Array, level: float = 0.5) -> float:
        """When a curve first reaches `level`; the middle of the step if it rests there, as in R."""
        reached = np.flatnonzero(curve < level + 1e-8)
        if not len(reached):
            return np.nan
        below = reached[curve[reached] < curve[reached[0]]]
        rests = curve[reached[0]] > level - 1e-8 and len(below)
        return float((self.time[reached[0]] + self.time[below[0] if rests else reached[0]]) / 2)


def product_limit(
    time: Array, event: Array, entry: Array | None = None, weights: Array | None = None
) -> ProductLimit:
    exits, entries, times = rank_times(time, entry)
    leaving = np.bincount(exits, weights, len(times)).astype(float)
    events = np.bincount(exits, event if weights is None else event * weights, len(times))
    joining = 0 if entry is None else np.bincount(entries, weights, len(times))
    at_risk = np.cumsum((leaving - joining)[::-1])[::-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        hazard = np.where(events > 0, np.minimum(events / at_risk, 1), 0)
        variance = np.cumsum(np.where(events > 0, hazard / (at_risk * (1 - hazard)), 0))
    return ProductLimit(times, at_risk, events, leaving - events, np.cumprod(1 - hazard), variance)


def survival_band(
    survival: Array, error: Array, z: float, transform: str = "log"
) -> tuple[Array, Array]:
    """Limits from the standard error of log survival. They are missing once survival is zero."""
    with np.errstate(all="ignore"):
        if transform == "log-log":
            power = np.exp(z * error / np.log(survival))
            low, high = survival ** (1 / power), survival**power
        elif transform == "plain":
            low, high = survival * (1 - z * error), survival * (1 + z * error)
        else:
            low, high = survival * np.exp(-z * error), survival * np.exp(z * error)
    defined = np.where(survival > 0, 1, np.nan)
    return np.clip(low, 0, 1) * defined, np.clip(high, 0, 1) * defined


def pooled_survival(sets: RiskSets, at_risk: Array) -> Array:
    """The product-limit estimate just before each slot's time, within its stratum."""
    left = 1 - sets.step_weight / at_risk[sets.step_slot]
    logs = np.log(left, out=np.full(len(left), -np.inf), where=left > 1e-12)
    return np.exp(np.append(0, sets.segments.cumsum(sets.by_time(logs))[:-1]))


@dataclass(frozen=True, eq=False)
class LogRank:
    observed: Array
    expected: Array
    variance: Array  # of the scores

    @property
    def scores(self) -> Array:
        return self.observed - self.expected


def log_rank(
    sets: RiskSets, groups: Array, count: int, weights: Array | None, emphasis: Array | None
) -> LogRank:
    """Compare `count` groups within the strata of `sets`, with any `emphasis` for each slot.

    Weights stand for repeated rows.
    """
    changes = np.bincount(sets.exit * count + groups, weights, sets.size * count)
    if sets.entry is not None:
        changes -= np.bincount(sets.entry * count + groups, weights, sets.size * count)
    at_risk = sets.segments.cumsum(changes.reshape(-1, count), reverse=True)

    def block(steps: slice) -> tuple[Array, Array]:
        here, events = at_risk[sets.step_slot[steps]], sets.step_weight[steps]
        total = here.sum(axis=1)
        shares = here / total[:, None]
        spread = events * (total - events) / np.maximum(total - 1, 1)
        if emphasis is not None:
            own = emphasis[sets.step_slot[steps]]
            events, spread = own * events, own**2 * spread
        return events @ shares, np.diag(spread @ shares) - (shares.T * spread) @ shares

    expected, variance = sum_blocks(block, len(sets.step_slot))
    events = sets.events if emphasis is None else sets.events * emphasis[sets.exit]
    return LogRank(np.bincount(groups, events, count), expected, variance)


def score_test(scores: Array, variance: Array) -> tuple[float, int]:
    """Chi-squared and its degrees of freedom, over the directions in which the scores can vary."""
    sizes, directions = np.linalg.eigh(variance)
    informative = sizes > 1e-11 * max(sizes.max(), 1e-3)
    scores = scores @ directions[:, informative]
    return float(scores**2 @ (1 / sizes[informative])), len(scores)
