"""Harrell's bootstrap: apparent performance, less the optimism seen in resamples."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from covstats.cohort.resampling import Resample
from covstats.engine.blocks import Array
from covstats.evaluation import metrics
from covstats.evaluation.corrected_curve import corrected_curve
from covstats.evaluation.metrics import METRICS, Finding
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
        original = metrics.values(names, p)
        optimism = metrics.values(names, p.resampled(counts)) - original
        is_area = METRICS[names[0]].form == "area"
        unseen = METRICS[names[0]].value(p.resampled(counts == 0)) if is_area else np.nan
        return Attempt(selected, everyone.expected[watched], np.append(optimism, unseen))

    def calibration(self) -> Summary:
        """The smooth calibration curve, corrected for optimism: `predicted, apparent, corrected`.

        Every resample is fitted again. R's `rms::calibrate`.

        >>> corrected.calibration()
        """
        return corrected_curve(self)

    @functools.cached_property
    def findings(self) -> dict[str, Finding]:
        found = {}
        for name, optimism in zip(self.metrics, self._means[:-1], strict=True):
            apparent, low, high, _ = METRICS[name].finding(self.final.predictions)
            # The correction is itself unsure, and falls short as it grows.
            margins = np.hypot([apparent - low, high - apparent], optimism) * [-1, 1]
            if name == "calibration_slope" or self._memorises:
                margins *= np.nan  # no width makes up for the bias that is left
            values = apparent - optimism + np.append(0, margins)
            found[name] = Finding(*np.clip(values, *METRICS[name].bounds))
        return found

    @property
    def method(self) -> str:
        return (
            "Apparent values were corrected for the mean optimism, and their confidence intervals "
            "were shifted and widened by it."
        )

    @property
    def cautions(self) -> list[str]:
        if not self._memorises:
            return self.failure_notes
        name, unseen = self.metrics[0], self._means[-1]
        text = (
            f"{METRICS[name].label} was only {unseen:.3f} in the patients whom each resample left "
            "out. The bootstrap corrects too little for a model that can memorise its rows, so "
            "no interval is given, and cross-validation is to be preferred."
        )
        return [*self.failure_notes, text]

    @property
    def _memorises(self) -> bool:
        return bool(self.apparent[0] - self._means[0] > self._means[-1] + _MEMORISED)

    @functools.cached_property
    def _means(self) -> Array:
        """Each metric's optimism, over the resamples that define it; then the out-of-bag value."""
        return pd.DataFrame([attempt.found for attempt in self.runs.answers]).mean().to_numpy()
