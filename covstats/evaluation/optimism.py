"""Harrell's bootstrap: apparent performance, less the optimism seen in resamples."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from covstats.cohort.resampling import Resample
from covstats.engine.blocks import Array
from covstats.engine.intervals import critical_value
from covstats.evaluation import metrics
from covstats.evaluation.corrected_curve import corrected_curve
from covstats.evaluation.metrics import METRICS, Finding
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.validation import Attempt, Refit, Validation
from covstats.result import Summary

_MEMORISED = 0.05  # so far above its out-of-bag value, a corrected AUC is not to be trusted


@dataclass(frozen=True, eq=False, repr=False)
class Optimism(Validation):
    """A validation by Harrell's bootstrap.

    >>> corrected = spec.validate(cohort, bootstrap=20)
    """

    @staticmethod
    def attempt(
        refit: Refit, names: tuple[str, ...], watched: Array, patients: Array, draw: Resample
    ) -> Attempt:
        everyone, selected = refit(draw, slice(None))
        p, counts, complete = everyone, draw.counts(), everyone.complete
        if not complete.all():
            p, counts = p.take(complete), counts[complete]
        names = _with_area(names, p)
        original = metrics.values(names, p)
        optimism = metrics.values(names, p.resampled(counts)) - original
        area = _area(names)
        unseen = METRICS[area].value(p.resampled(counts == 0)) if area else np.nan
        return Attempt(selected, everyone.expected[watched], np.append(optimism, unseen))

    def calibration(self) -> Summary:
        """The smooth calibration curve, corrected for optimism: `predicted, apparent, corrected`.

        Every resample is fitted again. R's `rms::calibrate`.

        >>> corrected.calibration()
        """
        return corrected_curve(self)

    @functools.cached_property
    def findings(self) -> dict[str, Finding]:
        return {name: self._finding(name) for name in self.metrics}

    @property
    def method(self) -> str:
        return (
            "Apparent values were corrected for the mean optimism, and their confidence intervals "
            "were shifted by it and widened for its uncertainty."
        )

    @property
    def cautions(self) -> list[str]:
        if not self._memorises:
            return self.failure_notes
        name, unseen = _area(self._drawn), self._drawn["unseen"].mean()
        text = (
            f"{METRICS[name].label} was only {unseen:.3f} in the patients whom each resample left "
            "out. The bootstrap corrects too little for a model that can memorise its rows, so "
            "no interval is given, and cross-validation is to be preferred."
        )
        return [*self.failure_notes, text]

    def _finding(self, name: str) -> Finding:
        metric, drawn = METRICS[name], self._drawn[name]
        apparent, low, high, error = metric.finding(self.final.predictions)
        optimism = drawn.mean()
        if metric.needs in ("order", "threshold"):
            further = optimism  # for ranks and classes the correction falls short, more as it grows
        else:
            # The optimism varies between resamples as the apparent value does about the truth.
            # Its mean is unsure too.
            spread = drawn.var()
            further = critical_value() * np.sqrt(max(spread - error**2, 0) + spread / len(drawn))
        margins = np.hypot([apparent - low, high - apparent], further) * [-1, 1]
        if name == "calibration_slope" or self._memorises:
            margins *= np.nan  # no width makes up for the bias that is left
        return Finding(*np.clip(apparent - optimism + np.append(0, margins), *metric.bounds))

    @functools.cached_property
    def _memorises(self) -> bool:
        if not (area := _area(self._drawn)):
            return False
        corrected = METRICS[area].value(self.final.predictions) - self._drawn[area].mean()
        return bool(corrected > self._drawn["unseen"].mean() + _MEMORISED)

    @functools.cached_property
    def _drawn(self) -> pd.DataFrame:
        """Each metric's optimism in each resample, and the discrimination in rows left out."""
        names = [*_with_area(self.metrics, self.final.predictions), "unseen"]
        return pd.DataFrame([attempt.found for attempt in self.runs.answers], columns=names)


def _area(names: Iterable[str]) -> str:
    """The first measure of discrimination, if there is one."""
    return next((name for name in names if name in METRICS and METRICS[name].form == "area"), "")


def _with_area(names: tuple[str, ...], p: Predictions) -> tuple[str, ...]:
    """Discrimination shows memorising, so it is followed even if it was not asked for."""
    if _area(names) or not p.has_events:
        return names
    return (*names, "c_index" if p.is_survival else "auc")
