"""Conditional logistic regression, for matched sets."""

from __future__ import annotations

from typing import Any

import numpy as np

from covstats.cohort import Cohort
from covstats.core.family import Family
from covstats.core.measure import ODDS_RATIO
from covstats.core.model_frame import ModelFrame, clustered
from covstats.core.predictor import Response
from covstats.engine.blocks import Array
from covstats.engine.conditional import ConditionalLikelihood
from covstats.engine.maximum import Maximum
from covstats.errors import DataError, FitError, FormulaError, OptionError
from covstats.formula import Formula, ModelData
from covstats.prose import in_sentence, listing, phrase

MAX_CHOICES = 20_000_000  # rows times cases, added over the sets


class ConditionalLogistic(Family):
    name, title = "conditional logistic", "Conditional logistic regression"
    kind, measure = "matched", ODDS_RATIO
    has_intercept, takes_strata, takes_frequencies = False, True, False
    scales_sandwich = False  # as in clogit

    def rows(self, formula: Formula, cohort: Cohort) -> ModelData:
        if not formula.strata:
            raise FormulaError(f"Name the matched sets, as in '{formula} + strata(pair)'.")
        data, study = super().rows(formula, cohort).in_memory("This model"), cohort.study
        sets, sampling = data.strata.codes, data.sampling
        if sampling.is_survey and _varies(sampling.clusters, sets):
            raise DataError(
                "Some matched sets span several of the survey's sampling units. If sets were "
                "sampled, name them in survey(psu=). Otherwise use cs.logistic."
            )
        options = (
            ("weights", study.weights, sampling.weights),
            ("cluster", study.cluster, sampling.clusters),
        )
        for option, given, values in options:
            if given and _varies(values, sets):
                raise DataError(
                    f"{given} differs within matched sets, but {option}= applies to whole sets."
                )
        if _varies(sampling.clusters, sets):
            # The declared id repeats across sets, which no clustering of whole sets can follow.
            data = clustered(data, None)
        twice_in_a_set = sampling.patients is not None and (
            len(np.unique(sampling.patients * data.n + sets)) < data.n
        )
        if (sampling.weights is not None or twice_in_a_set) and data.sampling.clusters is None:
            data = clustered(data, sets, "matched set")
        sizes, cases = _informative(data)
        if not len(sizes):
            raise FitError(f"None of the {sets.max() + 1:,} sets has both a case and a control.")
        if sizes @ cases > MAX_CHOICES:
            raise DataError(
                f"Rows times cases, added over the sets, are over the limit of {MAX_CHOICES:,} for "
                "the exact likelihood. With sets this large, use cs.logistic and factor()."
            )
        return data

    def likelihood(self, data: ModelData, x: Any) -> ConditionalLikelihood:
        y, sets = data.outcome.value, data.strata.codes
        return ConditionalLikelihood(x, y, sets, data.mass, data.offset())

    def response(self, ancillary: Array, categories: tuple[str, ...]) -> Response:
        raise OptionError("Matched sets give no absolute risks. Use .linear_predictor(data).")

    def describe(self, data: ModelFrame) -> str:
        sets = listing(in_sentence(variable.label) for variable in data.design.strata)
        return (
            f"Odds ratios were estimated within sets matched by {sets}, by conditional logistic "
            "regression with the exact likelihood."
        )

    def notes(self, data: ModelFrame, maximum: Maximum) -> list[str]:
        rows = data.in_memory()
        useful = len(_informative(rows)[0])
        return [
            phrase("Of {} sets, {} had both cases and controls.", len(rows.strata.levels), useful)
        ]

    def cautions(self, data: ModelFrame) -> list[str]:
        patients, clusters = data.in_memory().sampling.patients, data.in_memory().sampling.clusters
        if patients is None or (clusters is not None and not _varies(clusters, patients)):
            return []
        return [
            "Some patients have several rows, which were taken as independent. That is right for "
            "controls drawn from risk sets; otherwise the intervals are too narrow."
        ]


def _informative(data: ModelData) -> tuple[Array, Array]:
    """The rows and the cases of each set that has both cases and controls."""
    sizes, cases = (
        np.bincount(data.strata.codes),
        np.bincount(data.strata.codes, data.outcome.value),
    )
    useful = (cases > 0) & (cases < sizes)
    return sizes[useful], cases[useful]


def _varies(values: Array | None, sets: Array) -> bool:
    if values is None:
        return False
    of_set = np.empty(sets.max() + 1)
    of_set[sets] = values
    return bool((of_set[sets] != values).any())
