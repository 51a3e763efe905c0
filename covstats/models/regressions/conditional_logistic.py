"""Conditional logistic regression, for matched sets."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.engine.conditional import ConditionalLikelihood
from covstats.engine.matrix import Matrix
from covstats.errors import DataError, FitError, FormulaError, OptionError
from covstats.formula import Formula, ModelData
from covstats.models.base.sampling import (
    CLUSTER,
    clustered,
    mass_of,
    patients_with_several_rows,
    sampling_of,
)
from covstats.models.base.specification import check_outcome
from covstats.models.regressions.regression import Intervals, Regression, without_intercept
from covstats.models.regressions.regression_fit import RegressionFit
from covstats.prose import in_sentence, listing

MAX_CHOICES = 20_000_000  # rows times cases, added over the sets

_REUSED = (
    "Some patients have several rows, which were taken as independent. That is right for controls "
    "drawn from risk sets; otherwise the intervals are too narrow."
)


def conditional_logistic(
    formula: str,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> ConditionalLogistic:
    """Odds ratios within matched sets, as in `case ~ smoking + strata(pair)`. R's `clogit`.

    The likelihood is exact for any number of cases in a set. `weights` and `cluster` apply to
    whole sets; otherwise the options are as in `logistic`.
    """
    check_outcome(formula, survival=False, call="conditional_logistic")
    return ConditionalLogistic(
        formula,
        weights=weights,
        frequencies=frequencies,
        cluster=cluster,
        intervals=intervals,
        confidence=confidence,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ConditionalFit(RegressionFit):
    def _risk(self, cohort: Cohort, time: float | None) -> Array:
        raise OptionError("Matched sets give no absolute risks. Use .linear_predictor(data).")


@dataclass(frozen=True, kw_only=True)
class ConditionalLogistic(Regression[ConditionalFit]):
    title = "Conditional logistic regression"
    measure = "Odds ratio"
    abbreviation = "OR"
    scales_sandwich = False  # as in clogit
    takes_frequencies = False

    @property
    def predicts_risk(self) -> bool:
        return False

    def prepare(self, formula: Formula, cohort: Cohort) -> tuple[ModelData, Cohort]:
        if not formula.strata:
            raise FormulaError(f"Name the matched sets, as in '{formula} + strata(pair)'.")
        data, cohort = super().prepare(formula, cohort)
        sets, sampling = data.strata.codes, sampling_of(data)
        for option, values in (("weights", sampling.weights), ("cluster", sampling.clusters)):
            if values is not None and getattr(self, option) and _varies(values, sets):
                raise DataError(
                    f"{getattr(self, option)} differs within matched sets, but {option}= applies "
                    "to whole sets."
                )
        if sampling.clusters is not None and _varies(sampling.clusters, sets):
            # The declared id repeats across sets, which no clustering of whole sets can follow.
            data = replace(data, extras={k: v for k, v in data.extras.items() if k != CLUSTER})
        if sampling.weights is not None and CLUSTER not in data.extras:
            data = clustered(data, sets, "matched set")
        return without_intercept(data), cohort

    def fit_rows(self, data: ModelData, cohort: Cohort) -> ConditionalFit:
        sets = data.strata.codes
        sizes, cases = np.bincount(sets), np.bincount(sets, data.outcome.value)
        useful = (cases > 0) & (cases < sizes)
        if not useful.any():
            raise FitError(f"None of the {len(sizes):,} sets has both a case and a control.")
        if (sizes * cases)[useful].sum() > MAX_CHOICES:
            raise DataError(
                f"Rows times cases, added over the sets, are over the limit of {MAX_CHOICES:,} for "
                "the exact likelihood. With sets this large, use cs.logistic and factor()."
            )
        fit = super().fit_rows(data, cohort)
        note = f"Of {len(sizes):,} sets, {useful.sum():,} had both cases and controls."
        reused = CLUSTER not in data.extras and patients_with_several_rows(data, cohort) is not None
        cautions = (*fit.cautions, *[_REUSED] * reused)
        return replace(fit, notes=(note, *fit.notes), cautions=cautions)

    def likelihood(self, data: ModelData, x: Matrix) -> ConditionalLikelihood:
        y, sets = data.outcome.value, data.strata.codes
        return ConditionalLikelihood(x, y, sets, mass_of(data), data.offset())

    def describe(self, data: ModelData) -> str:
        sets = listing(in_sentence(variable.label) for variable in data.design.strata)
        return (
            f"Odds ratios were estimated within sets matched by {sets}, by conditional logistic "
            "regression with the exact likelihood."
        )

    def _fit_class(self) -> type[ConditionalFit]:
        return ConditionalFit


def _varies(values: Array, sets: Array) -> bool:
    of_set = np.empty(sets.max() + 1)
    of_set[sets] = values
    return bool((of_set[sets] != values).any())
