"""Generalised estimating equations for logistic, Poisson and linear regression, and risk ratios."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.study import in_words
from covstats.core.family import Family
from covstats.core.model_frame import ModelFrame, clustered
from covstats.describe.per_patient import RowDesign
from covstats.engine.blocks import Array
from covstats.engine.estimating_equations import (
    Autoregressive,
    EstimatingEquations,
    Exchangeable,
    WorkingCorrelation,
)
from covstats.engine.leverage import MANY, Leverage
from covstats.engine.maximum import Maximum
from covstats.engine.newton import NoConvergence
from covstats.errors import DataError, FitError, OptionError, check_choice
from covstats.families.glm import Generalised, Linear, Logistic, Poisson, RiskRatio, with_offset
from covstats.formula import Columns, Formula, ModelData
from covstats.formula.values import settled
from covstats.formula.variable import ordered_levels
from covstats.prose import in_sentence

Correlation = Literal["exchangeable", "ar1"]
_INDEPENDENCE = "Leave out correlation=, and the errors will still allow for the clusters."


@dataclass(frozen=True, kw_only=True)
class GEE(Generalised):
    correlation: Correlation
    order: str | None = None  # each row's visit or time, for "ar1"

    takes_frequencies = refits_by_weights = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("correlation", self.correlation, ("exchangeable", "ar1"))
        if isinstance(self.order, str) != (self.correlation == "ar1"):
            raise OptionError(
                'correlation="ar1" and order= go together. The order is a column with each '
                'row\'s visit number, time or date, as in order="visit".'
            )

    @property
    def true_likelihood(self) -> bool:
        return False

    def rows(self, formula: Formula, cohort: Cohort) -> ModelData:
        data = super().rows(formula, cohort).in_memory("A model with correlation=")
        data = _with_copies_apart(data) if cohort.study.resampled else data
        clusters, weights = data.sampling.clusters, data.sampling.weights
        if data.sampling.is_survey:
            raise OptionError("A survey's design settles its errors. Leave out correlation=.")
        if clusters is None:
            raise OptionError('correlation= is within clusters. Name them, as in cluster="id".')
        if weights is not None:
            means = np.bincount(clusters, weights) / np.bincount(clusters)
            if not np.allclose(weights, means[clusters], 1e-9, 0):
                raise DataError(
                    "The weights differ within a cluster, and a working correlation would then "
                    f"bias the estimates. {_INDEPENDENCE}"
                )
        return data

    def likelihood(self, data: ModelData, x: Any) -> EstimatingEquations:
        own = vars(super().likelihood(data, x))
        return EstimatingEquations(**own, structure=self._structure(data))

    def maximise(self, likelihood: Any) -> Maximum:
        start = super().maximise(likelihood)
        try:
            return likelihood.solved(start)
        except NoConvergence:
            raise FitError(f"The estimating equations did not converge. {_INDEPENDENCE}") from None

    def _leverage(
        self, data: ModelFrame, likelihood: Any, maximum: Maximum, factor: float
    ) -> Leverage | None:
        """A bound spares the whitened design, where no cluster can have enough to matter."""
        bounds = likelihood.most_leverage(maximum.beta, maximum.inverse_information)
        if data.in_memory().sampling.totals(bounds[:, None]).max() * MANY < 1:
            return None
        found = super()._leverage(data, likelihood, maximum, factor)
        return found and likelihood.steadied(found, maximum, data.in_memory().sampling.clusters)

    def small_sample_factor(self, data: ModelFrame, maximum: Maximum) -> float:
        """None, as in geepack."""
        return 1

    def describe(self, data: ModelFrame) -> str:
        structure = "an exchangeable working correlation"
        if self.order:
            along = in_words(self.order, data.cohort.labels)
            structure = f"a first-order autoregressive working correlation along {along}"
        return (
            f"{self.measure.name}s were estimated by {in_sentence(self.title)}{with_offset(data)}, "
            f"using generalised estimating equations with {structure}."
        )

    def estimate_notes(self, table: pd.DataFrame, maxima: Sequence[Maximum]) -> list[str]:
        value, gap = np.mean([(one.correlation or 0, one.gap) for one in maxima], axis=0)
        between = "any two rows of a cluster (exchangeable)"
        if self.order:
            between = f"rows {gap:.3g} apart in {in_sentence(self.order)} (autoregressive)"
        return [
            f"Generalised estimating equations; the working correlation was {value:z.2f} between "
            f"{between}."
        ]

    def _structure(self, data: ModelData) -> WorkingCorrelation:
        clusters = data.sampling.clusters
        assert clusters is not None  # `rows` has seen to it
        if self.order is None:
            return Exchangeable(clusters)
        structure = Autoregressive(clusters, _times(self.order, data))
        if 0 in structure.distinct:
            raise DataError(
                f"Two rows of a cluster have the same {self.order}, so they have no order. Give "
                'each its own, or use correlation="exchangeable".'
            )
        return structure


class LogisticGEE(GEE, Logistic):
    name = "logistic gee"


class RiskRatioGEE(GEE, RiskRatio):
    name = "risk ratio gee"


@dataclass(frozen=True, kw_only=True)
class PoissonGEE(GEE, Poisson):
    name = "poisson gee"


class LinearGEE(GEE, Linear):
    name = "linear gee"


def correlated(family: Family, correlation: Correlation | None, order: str | None) -> Family:
    """The family with a working correlation, if one is asked for."""
    if correlation is None and order is None:
        return family
    (kind,) = (kind for kind in GEE.__subclasses__() if issubclass(kind, type(family)))
    options: dict[str, Any] = {field.name: getattr(family, field.name) for field in fields(family)}
    return kind(correlation=correlation or "exchangeable", order=order, **options)


def _with_copies_apart(data: ModelData) -> ModelData:
    """A bootstrap's copies of a cluster are clusters of their own."""
    return clustered(data, RowDesign.of(data.cohort, data.rows).units, data.weighting.cluster)


def _times(order: str, data: ModelData) -> Array:
    """Numbers as they are, dates in days, and ordered categories one apart."""
    values = settled(data.cohort.values(order))
    if lacking := int(values.missing[data.rows].sum()):
        raise DataError(
            f'{order} is missing in {lacking:,} rows. Fill it in, or exclude("is.na({order})").'
        )
    if values.kind != "text":
        return values.data[data.rows].astype(float) / (86_400 if values.kind == "date" else 1)
    if (levels := ordered_levels(Columns(data.cohort.columns).parse(order), data.cohort)) is None:
        raise DataError(
            f"The levels of {order} have no stated order. Give visit numbers, times or dates, or "
            f'write order="factor({order}, levels = c(...))".'
        )
    return values.recoded(levels).data[data.rows].astype(float)
