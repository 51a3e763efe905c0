"""Poisson regression for rates, and its modified form for risk ratios."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from covstats.cohort import Cohort
from covstats.engine.glm import POISSON
from covstats.engine.matrix import Matrix
from covstats.engine.newton import Maximum
from covstats.errors import DataError, examples
from covstats.formula import Formula, ModelData
from covstats.formula.values import YES_NO
from covstats.models.base.sampling import sampling_of
from covstats.models.base.specification import check_outcome
from covstats.models.regressions.glm import Generalised, GeneralisedFit
from covstats.models.regressions.regression import Intervals


def poisson(
    formula: str,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    robust: bool = False,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> Poisson:
    """Rate ratios for a count, with person-time as `offset(log(years))`. R's `glm`.

    `robust` errors allow for counts that vary more than Poisson's law says. `weights`,
    `frequencies` and `cluster` are as in `logistic`.
    """
    check_outcome(formula, survival=False, call="poisson")
    return (RobustPoisson if robust else Poisson)(
        formula,
        weights=weights,
        frequencies=frequencies,
        cluster=cluster,
        intervals=intervals,
        confidence=confidence,
    )


def risk_ratio(
    formula: str,
    *,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    confidence: float = 0.95,
) -> RiskRatio:
    """Risk ratios for a yes/no outcome, by Poisson regression with robust errors (Zou, 2004)."""
    check_outcome(formula, survival=False, call="risk_ratio")
    return RiskRatio(
        formula, weights=weights, frequencies=frequencies, cluster=cluster, confidence=confidence
    )


@dataclass(frozen=True, kw_only=True)
class Poisson(Generalised[GeneralisedFit]):
    title = "Poisson regression"
    measure = "Rate ratio"
    abbreviation = "IRR"
    family = POISSON
    predicts = "count"
    coding = "number"

    def prepare(self, formula: Formula, cohort: Cohort) -> tuple[ModelData, Cohort]:
        levels = cohort.specimen(cohort.learnt(str(formula.outcome)), categorical=False).levels
        yes_no = levels and all(level.strip().lower() in YES_NO for level in levels)
        data, cohort = self.sampled_rows(formula, cohort, "event" if yes_no else "number")
        data.parts.total(_check_counts)
        return data, cohort

    def solve(self, data: ModelData, x: Matrix) -> Maximum:
        maximum = super().solve(data, x)
        return replace(maximum, loglik=maximum.loglik + data.parts.total(_perfect_fit))

    def describe(self, data: ModelData) -> str:
        offsets = " + ".join(variable.label for variable in data.design.offsets)
        with_offset = f", with {offsets} as the offset" if offsets else ""
        return f"Rate ratios were estimated by Poisson regression{with_offset}."

    def _fit_class(self) -> type[GeneralisedFit]:
        return GeneralisedFit


@dataclass(frozen=True, kw_only=True)
class RobustPoisson(Poisson):
    true_likelihood = False


@dataclass(frozen=True, kw_only=True)
class RiskRatio(Generalised[GeneralisedFit]):
    title = "Modified Poisson regression"
    measure = "Risk ratio"
    abbreviation = "RR"
    family = POISSON
    true_likelihood = False

    def describe(self, data: ModelData) -> str:
        return "Risk ratios were estimated by modified Poisson regression."

    def _fit_class(self) -> type[GeneralisedFit]:
        return GeneralisedFit


def _check_counts(data: ModelData) -> None:
    counts = data.outcome.value
    if (bad := (counts < 0) | (counts != counts.round())).any():
        raise DataError(
            f"{data.formula.outcome} must be a count, but holds "
            f"{examples(np.unique(counts[bad]))}. For a rate, give the count of events, with "
            "offset(log(person_time))."
        )


def _perfect_fit(data: ModelData) -> float:
    """The log-likelihood that is the solver's zero."""
    y, mass = data.outcome.value, sampling_of(data).mass
    perfect = special.xlogy(y, y) - y - special.gammaln(y + 1)
    return perfect.sum() if mass is None else perfect @ mass
