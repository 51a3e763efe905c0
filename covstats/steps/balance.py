"""Training on outcomes that are more even than the cohort's. Calibration undoes the distortion."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covstats.cohort import Cohort
from covstats.cohort.resampling import with_fixed_levels
from covstats.engine.blocks import Array
from covstats.errors import FitError, OptionError, check_choice, check_count, check_seed
from covstats.formula import Formula, model_data
from covstats.result import Method
from covstats.steps.smote import with_synthetic_rows

_WEIGHT = "their outcome's class weight"

_METHODS = {
    "weights": "Class weights brought the commoner outcome to at most {} against the rarer.",
    "undersample": "The commoner outcome was undersampled to at most {} against the rarer.",
    "smote": (
        "Synthetic rows of the rarer outcome were added by SMOTE (5 neighbours; categories were "
        "copied, not interpolated) until the commoner stood at no more than {} to it."
    ),
    "easy_ensemble": (
        "The model was averaged over {1} bags (EasyEnsemble), in each of which the commoner "
        "outcome was randomly undersampled to at most {0} against the rarer."
    ),
}


class Classes(NamedTuple):
    """The positions of the usable rows with each outcome."""

    rare: Array
    common: Array
    events: int

    @classmethod
    def of(cls, formula: Formula, cohort: Cohort, keep_gaps: bool = False) -> Classes:
        data = model_data(formula, cohort, keep_gaps=keep_gaps)
        rows, event = np.arange(len(cohort))[data.rows], data.outcome.value == 1
        rare, common = sorted((rows[event], rows[~event]), key=len)
        if not len(rare):
            raise FitError(f"{data.outcome.label} is the same in all {data.n:,} complete rows.")
        return cls(rare, common, int(event.sum()))


@dataclass(frozen=True)
class Balance:
    method: str
    ratio: float
    bags: int | None
    seed: int

    def __post_init__(self) -> None:
        check_choice("method", self.method, _METHODS)
        check_seed(self.seed)
        if not (isinstance(self.ratio, int | float | np.integer) and 1 <= self.ratio < math.inf):
            raise OptionError(
                f"ratio must be 1 or more, as in ratio=4 for four of the commoner outcome to each "
                f"one of the rarer, not {self.ratio!r}."
            )
        if self.bags is not None:
            check_count("bags", self.bags, 2, 1000)
            if self.method != "easy_ensemble":
                raise OptionError("bags applies only to balance('easy_ensemble').")

    @property
    def count(self) -> int:
        """The number of training sets."""
        return self.bags or (10 if self.method == "easy_ensemble" else 1)

    @property
    def description(self) -> Method:
        return Method("imbalance", _METHODS[self.method].format(f"{self.ratio:g}:1", self.count))

    def classes(self, formula: Formula, cohort: Cohort, keep_gaps: bool) -> Classes:
        """SMOTE blends patients' values, so it needs them all."""
        return Classes.of(formula, cohort, keep_gaps and self.method != "smote")

    def training_set(
        self, formula: Formula, cohort: Cohort, classes: Classes, bag: int = 0
    ) -> Cohort:
        """The rows to train on. Incomplete ones stay, so that the model counts them as lost."""
        rare, common, _ = classes
        if self.method == "weights":
            weights = self._class_weights(cohort, classes)
            return cohort.with_columns({_WEIGHT: weights}).with_study(weights=_WEIGHT)
        excess = max(len(common) / (self.ratio * len(rare)), 1)
        cohort, random = with_fixed_levels(cohort, formula), np.random.default_rng([self.seed, bag])
        if self.method == "smote":
            count = round((excess - 1) * len(rare))
            return with_synthetic_rows(formula, cohort, rare, count, random)
        stays = np.ones(len(cohort), bool)
        stays[random.permutation(common)[round(len(common) / excess) :]] = False
        return cohort.take(stays)

    def _class_weights(self, cohort: Cohort, classes: Classes) -> Array:
        """Times any sampling weights, by which the outcome with more rows may be the rarer."""
        own = cohort.weights()
        weights = np.ones(len(cohort)) if own is None else own.astype(float)
        rare, common = sorted((classes.rare, classes.common), key=lambda rows: weights[rows].sum())
        few, many = weights[rare].sum(), weights[common].sum()
        excess = max(many / (self.ratio * few), 1)
        weights[rare] *= excess
        return weights * ((few + many) / (excess * few + many))
