"""Linear regression."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from covstats.engine.glm import GAUSSIAN
from covstats.engine.matrix import Matrix
from covstats.engine.newton import Likelihood, Maximum
from covstats.errors import FitError
from covstats.formula import ModelData
from covstats.models.base.sampling import sampling_of
from covstats.models.base.specification import check_outcome
from covstats.models.regressions.glm import Generalised, GeneralisedFit


def linear(
    formula: str,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    confidence: float = 0.95,
) -> Linear:
    """Mean differences for a numeric outcome, by least squares. R's `lm`.

    `weights`, `frequencies` and `cluster` are as in `logistic`.
    """
    check_outcome(formula, survival=False, call="linear")
    return Linear(
        formula, weights=weights, frequencies=frequencies, cluster=cluster, confidence=confidence
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearFit(GeneralisedFit):
    @property
    def aic(self) -> float:
        return super().aic + 2  # for the residual variance


@dataclass(frozen=True, kw_only=True)
class Linear(Generalised[LinearFit]):
    title = "Linear regression"
    measure = "Mean difference"
    abbreviation = "MD"
    family = GAUSSIAN
    predicts = "mean"
    coding = "number"
    has_events = False
    ratios = False

    def maximise(self, likelihood: Likelihood) -> Maximum:
        """With the squares summed afresh, so that an exact fit shows."""
        maximum = super().maximise(likelihood)
        return replace(maximum, loglik=likelihood.sums(maximum.beta, False).loglik)

    def solve(self, data: ModelData, x: Matrix) -> Maximum:
        maximum = super().solve(data, x)
        n, squares = _patients(data), -2 * maximum.loglik
        largest = data.parts.total(lambda part: np.abs(part.outcome.value).max(), max)
        if n <= _rank(maximum) or squares <= 1e-26 * n * largest**2:
            raise FitError(
                f"The model fits {data.outcome.label} exactly in all {n:,.0f} rows, which leaves "
                "no variation to estimate errors from."
            )
        maximum = replace(maximum, loglik=-n / 2 * (np.log(2 * np.pi * squares / n) + 1))
        return maximum if maximum.robust else maximum.dispersed(squares / (n - _rank(maximum)))

    def small_sample_factor(self, data: ModelData, maximum: Maximum) -> float:
        """HC1, as in `vcovCL` for `lm` and in Stata."""
        n, clustered = _patients(data), sampling_of(data).clusters is not None
        factor = (n - clustered) / max(n - _rank(maximum), 1)
        return factor * super().small_sample_factor(data, maximum)

    def residual_df(self, data: ModelData, maximum: Maximum) -> float:
        clusters = sampling_of(data).cluster_count
        return clusters - 1 if clusters else _patients(data) - _rank(maximum)

    def describe(self, data: ModelData) -> str:
        return "Mean differences were estimated by linear regression with least squares."

    def _fit_class(self) -> type[LinearFit]:
        return LinearFit


def _patients(data: ModelData) -> float:
    frequencies = sampling_of(data).frequencies
    return data.n if frequencies is None else float(frequencies.sum())


def _rank(maximum: Maximum) -> int:
    return int((~maximum.aliased).sum())
