"""The risk from which a patient is flagged."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.roc import roc
from covstats.errors import OptionError, check_choice, check_share
from covstats.result import Method

_REASONS = {
    "fixed": "was fixed in advance",
    "cost": "counts one missed event as {value:g} false alarms",
    "score": "corresponds to {value:g} in the model's own output, before calibration",
    "f1": "gave the best F1 score in {source}",
    "youden": "gave the best Youden index in {source}",
    "sensitivity": "was the highest with a sensitivity of {percent:g}% or more in {source}",
}


@dataclass(frozen=True)
class Threshold:
    rule: str
    value: float = 0.0

    @classmethod
    def of(
        cls,
        rule: float | str | None,
        sensitivity: float | None,
        cost: float | None,
        score: float | None,
    ) -> Threshold:
        if [rule, sensitivity, cost, score].count(None) != 3:
            raise OptionError(
                "threshold takes one rule: a risk such as 0.3, 'f1', 'youden', sensitivity=0.9, "
                "cost=5 or score=0.5."
            )
        if sensitivity is not None:
            check_share("sensitivity", sensitivity)
            return cls("sensitivity", sensitivity)
        if score is not None:
            check_share("score", score)
            return cls("score", score)
        if cost is not None:
            if not (isinstance(cost, int | float | np.integer) and 0 < cost < math.inf):
                raise OptionError(f"cost must be a number above 0, not {cost!r}.")
            return cls("cost", cost)
        if isinstance(rule, float | int):
            check_share("threshold", rule)
            return cls("fixed", rule)
        check_choice("threshold", rule, ("f1", "youden"))
        return cls(str(rule))

    @property
    def is_learnt(self) -> bool:
        return self.rule not in ("fixed", "cost", "score")

    def given(self, calibrated: Callable[[Array], Array]) -> float:
        """A threshold that needs no data. Above that of a cost, flagging costs less on average."""
        if self.rule == "score":
            return float(calibrated(np.array([self.value]))[0])
        return self.value if self.rule == "fixed" else 1 / (1 + self.value)

    def learn(self, risk: Array, event: Array, weights: Array | None) -> float:
        curve = roc(event, risk, weights)
        counts = curve.sweep()
        if self.rule == "sensitivity":
            best = np.flatnonzero(counts.share("sensitivity") >= self.value)[-1]
        else:
            best = np.nanargmax(counts.f1 if self.rule == "f1" else counts.balanced_accuracy)
        # Midway to the next lower risk flags the same rows, and does not sit on a patient's value.
        return float(curve.scores[max(best - 1, 0) : best + 1].mean())

    def description(self, threshold: float, source: str) -> Method:
        reason = _REASONS[self.rule].format(
            value=self.value, percent=100 * self.value, source=source
        )
        text = f"Patients were flagged from a predicted risk of {threshold:.3g}, which {reason}."
        return Method("threshold", text)
