"""Generalised linear models: logistic, Poisson and linear regression, and risk ratios."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from covstats.cohort import Cohort
from covstats.core.family import Family
from covstats.core.measure import MEAN_DIFFERENCE, ODDS_RATIO, RISK_RATIO, Measure
from covstats.core.model_frame import ModelFrame
from covstats.core.predictor import IDENTITY, LOG, LOGIT, Link, MeanResponse
from covstats.engine.blocks import Array, linear_predictor
from covstats.engine.glm_likelihood import BINOMIAL, GAUSSIAN, GLM, POISSON, Distribution
from covstats.engine.maximum import Maximum
from covstats.engine.mixed.integrated import Terms
from covstats.engine.mixed.restricted import LinearMixed, NormalEquations
from covstats.engine.mixed.scattered import summed_equations
from covstats.engine.mixed.structure import Structure
from covstats.engine.newton import Likelihood
from covstats.engine.partitioned_likelihood import PartitionedGLM
from covstats.errors import DataError, FitError
from covstats.formula import (
    ModelData,
    Node,
    Outcome,
    PartitionedData,
    Variable,
    is_call,
)
from covstats.formula.outcome import read_counts
from covstats.prose import in_sentence


class Generalised(Family):
    distribution: ClassVar[Distribution]
    link: ClassVar[Link]

    def likelihood(self, data: ModelData, x: Any) -> GLM:
        return GLM(x, data.outcome.value, self.distribution, data.sampling.mass, data.offset())

    def density(self, eta: Array, y: Array, ancillary: Array) -> Terms:
        loglik, mean, variance = self.distribution.moments(eta, y)
        return loglik, y - mean, variance

    def partitioned(self, data: PartitionedData, centres: Array) -> PartitionedGLM:
        def own(part: ModelData) -> GLM:
            return replace(self.likelihood(part, part.centred(centres)), sampling=part.sampling)

        shape = data.n, data.design.width
        return PartitionedGLM(data.in_units.parts.map(own), shape, self.distribution, of=own)

    def response(self, ancillary: Array, categories: tuple[str, ...]) -> MeanResponse:
        return MeanResponse(link=self.link)


class Logistic(Generalised):
    name, title = "logistic", "Logistic regression"
    kind, measure = "binary", ODDS_RATIO
    distribution, link, scale = BINOMIAL, LOGIT, "logit"
    refits_by_weights = takes_random = True
    latent_variance = np.pi**2 / 3

    def describe(self, data: ModelFrame) -> str:
        if data.design.varying:
            return "Odds ratios were estimated by mixed-effects logistic regression."
        kind = "pseudo-likelihood" if data.sampling.is_survey else "likelihood"
        return f"Odds ratios were estimated by logistic regression with maximum {kind}."


class RiskRatio(Generalised):
    name, title = "risk ratio", "Modified Poisson regression"
    kind, measure = "binary", RISK_RATIO
    distribution, link, scale = POISSON, LOG, "log"

    @property
    def true_likelihood(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class Poisson(Generalised):
    robust: bool = False

    name, title = "poisson", "Poisson regression"
    kind, measure = "count", Measure("Rate ratio", "IRR")
    takes_random = True
    distribution, link, scale = POISSON, LOG, "log"

    @property
    def true_likelihood(self) -> bool:
        return not self.robust

    def read_outcome(self, node: Node, cohort: Cohort) -> Outcome:
        return read_counts(node, cohort)

    def solve(self, data: ModelFrame, likelihood: Likelihood) -> Maximum:
        maximum = super().solve(data, likelihood)
        return replace(maximum, loglik=maximum.loglik + data.parts.total(_saturated))

    def describe(self, data: ModelFrame) -> str:
        return f"Rate ratios were estimated by {in_sentence(self.title)}{with_offset(data)}."


class Linear(Generalised):
    name, title = "linear", "Linear regression"
    kind, measure = "number", MEAN_DIFFERENCE
    distribution, link, scale = GAUSSIAN, IDENTITY, "identity"
    profiled_parameters = 1  # the residual variance
    takes_random = True

    def mixed(
        self, data: ModelFrame, structure: Structure, likelihood: Any, plain: Maximum
    ) -> LinearMixed:
        terms = zip(data.design.varying, np.bincount(structure.term, structure.sizes), strict=True)
        for (term, _), effects in terms:
            if effects >= _patients(data):
                raise DataError(
                    f"{term} has as many effects as there are rows, so their variances cannot be "
                    "told from the residual one. Take out a slope."
                )

        def linear(part: Any) -> tuple[Any, ...]:
            mass = np.ones(len(part.y)) if part.weights is None else part.weights
            return (
                part.matrix,
                mass,
                part.y - linear_predictor(part.matrix, plain.beta, part.offset),
            )

        if isinstance(data, PartitionedData):
            parts = likelihood.parts.map(lambda part: (part.sampling.clusters, *linear(part)))
            equations = summed_equations(structure, parts)
        else:
            equations = NormalEquations.of(structure, *linear(likelihood))
        return LinearMixed(equations, plain.beta, _patients(data))

    def maximise(self, likelihood: Likelihood) -> Maximum:
        """With the squares summed afresh, so that an exact fit shows."""
        maximum = super().maximise(likelihood)
        return replace(maximum, loglik=likelihood.sums(maximum.beta, False).loglik)

    def solve(self, data: ModelFrame, likelihood: Likelihood) -> Maximum:
        maximum = super().solve(data, likelihood)
        n, squares, left = _patients(data), -2 * maximum.loglik, _rows_left(data, maximum)
        largest = data.parts.total(lambda part: np.abs(part.outcome.value).max(), max)
        if left <= 0 or squares <= 1e-26 * n * largest**2:
            raise FitError(
                f"The model fits {data.outcome.label} exactly in all {n:,.0f} rows, which leaves "
                "no variation to estimate errors from."
            )
        maximum = replace(maximum, loglik=-n / 2 * (np.log(2 * np.pi * squares / n) + 1))
        return maximum if maximum.robust else maximum.dispersed(squares / left)

    def small_sample_factor(self, data: ModelFrame, maximum: Maximum) -> float:
        """HC1, as in `vcovCL` for `lm` and in Stata."""
        n = _patients(data) - (data.sampling.cluster_count is not None)
        return n / max(_rows_left(data, maximum), 1) * super().small_sample_factor(data, maximum)

    def residual_df(self, data: ModelFrame, maximum: Maximum) -> float:
        clusters = data.sampling.cluster_count
        return clusters - 1 if clusters else _rows_left(data, maximum)

    def describe(self, data: ModelFrame) -> str:
        if data.design.varying:
            return "Mean differences were estimated by a linear mixed model."
        return "Mean differences were estimated by linear regression with least squares."


def _patients(data: ModelFrame) -> float:
    return data.counts.size


def _rows_left(data: ModelFrame, maximum: Maximum) -> float:
    return _patients(data) - int((~maximum.aliased).sum())


def with_offset(data: ModelFrame) -> str:
    offsets = " plus ".join(map(_offset_in_words, data.design.offsets))
    return f", with {offsets} as the offset" if offsets else ""


def _offset_in_words(offset: Variable) -> str:
    if is_call(offset.expression, "log") and offset.label.startswith("log("):
        return f"the logarithm of {in_sentence(offset.label[4:-1])}"
    return in_sentence(offset.label)


def _saturated(data: ModelData) -> float:
    """The log-likelihood of a perfect fit, which is the solver's zero."""
    y = data.outcome.value
    return float((special.xlogy(y, y) - y - special.gammaln(y + 1)) @ data.mass)
