"""Ordinal regression with proportional odds."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.engine.matrix import Matrix
from covstats.engine.ordinal import ProportionalOdds
from covstats.errors import DataError, OptionError, examples
from covstats.formula import Design, Formula, ModelData
from covstats.formula.design import DesignColumn
from covstats.models.base.sampling import mass_of
from covstats.models.base.specification import check_outcome
from covstats.models.effects import inference
from covstats.models.effects.order import ordered_levels
from covstats.models.regressions.glm import refuse_strata
from covstats.models.regressions.regression import Intervals, Regression, without_intercept
from covstats.models.regressions.regression_fit import RegressionFit

MAX_CATEGORIES = 50
THRESHOLD = "(Threshold)"


def ordinal(
    formula: str,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> Ordinal:
    """Odds ratios for being in a higher category of an ordered outcome. R's `polr`.

    `weights`, `frequencies` and `cluster` are as in `logistic`.
    """
    check_outcome(formula, survival=False, call="ordinal")
    return Ordinal(
        formula,
        weights=weights,
        frequencies=frequencies,
        cluster=cluster,
        intervals=intervals,
        confidence=confidence,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OrdinalFit(RegressionFit):
    categories: tuple[str, ...] = ()  # from lowest to highest

    def probabilities(self, data: Any) -> pd.DataFrame:
        """Each row's probability of each category."""
        eta, thresholds = self.linear_predictor(data), self.estimates.beta[self.design.width :]
        up_to = special.expit(thresholds - eta.to_numpy()[:, None])
        return pd.DataFrame(np.diff(up_to, prepend=0, append=1), eta.index, self.categories)

    @functools.cached_property
    def _coefficients(self) -> pd.DataFrame:
        names = map("|".join, itertools.pairwise(self.categories))
        return inference.coefficients(self, [DesignColumn(n, THRESHOLD, n) for n in names])

    def _risk(self, cohort: Cohort, time: float | None) -> Array:
        raise OptionError("An ordinal outcome has no single risk. Use .probabilities(data).")


@dataclass(frozen=True, kw_only=True)
class Ordinal(Regression[OrdinalFit]):
    title = "Ordinal logistic regression"
    measure = "Odds ratio"
    abbreviation = "OR"
    coding = "category"
    has_events = False

    def prepare(self, formula: Formula, cohort: Cohort) -> tuple[ModelData, Cohort]:
        data, cohort = super().prepare(formula, cohort)
        outcome, node = data.outcome, formula.outcome
        assert node is not None
        if (order := ordered_levels(node, cohort)) is None:
            raise DataError(
                f"The levels of {node} have no stated order. Give it from lowest to highest, as "
                f"in factor({node}, levels = c({examples(outcome.levels)}))."
            )
        codes = outcome.value.astype(np.intp)
        present = {outcome.levels[code] for code in np.unique(codes)}
        levels = tuple(level for level in order if level in present)
        if not 2 <= len(levels) <= MAX_CATEGORIES:
            raise DataError(
                f"An ordinal outcome needs 2 to {MAX_CATEGORIES} categories, but {node} has "
                f"{len(levels):,}."
            )
        value = pd.Index(levels).get_indexer(outcome.levels)[codes]
        outcome = replace(outcome, value=value, levels=levels)
        return without_intercept(replace(data, outcome=outcome)), cohort

    def fit_rows(self, data: ModelData, cohort: Cohort) -> OrdinalFit:
        fit, levels = super().fit_rows(data, cohort), data.outcome.levels
        note = f"An odds ratio above 1 favours a higher category: {' < '.join(levels)}."
        return replace(fit, categories=levels, notes=(note, *fit.notes))

    def likelihood(self, data: ModelData, x: Matrix) -> ProportionalOdds:
        refuse_strata(data)
        mass, offset = mass_of(data), data.offset()
        offset = np.zeros(data.n) if offset is None else offset
        return ProportionalOdds(x, data.outcome.value, len(data.outcome.levels), mass, offset)

    def uncentring(self, centres: Array, design: Design, size: int) -> Array:
        matrix = np.eye(size)
        matrix[design.width :, : design.width] = centres
        return matrix

    def describe(self, data: ModelData) -> str:
        return (
            f"Odds ratios for a higher category ({' < '.join(data.outcome.levels)}) were estimated "
            "by ordinal logistic regression, assuming proportional odds."
        )

    def _fit_class(self) -> type[OrdinalFit]:
        return OrdinalFit
