"""Fine and Gray's regression for the cumulative incidence of one of several competing causes."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.engine.fine_gray import SubdistributionLikelihood
from covstats.engine.matrix import Matrix
from covstats.errors import FormulaError
from covstats.formula import Formula, ModelData, Values, level_name, replay
from covstats.models.base.sampling import COMPETING, sampling_of
from covstats.models.base.specification import check_outcome
from covstats.models.regressions.regression import Regression
from covstats.models.regressions.regression_fit import RegressionFit
from covstats.models.survival.baseline import BaselineHazard
from covstats.models.survival.causes import (
    Cause,
    Censored,
    cause_code,
    censored_levels,
    with_causes,
)
from covstats.prose import listing


def fine_gray(
    formula: str,
    cause: Cause = 1,
    *,
    censored: Censored = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    confidence: float = 0.95,
) -> FineGray:
    """Subdistribution hazard ratios for one `cause` in `Surv(time, cause)`. R's `cmprsk::crr`.

    Among numbers, 0 is censored. For text, name the `censored` level or levels. `predict` gives
    the cause's cumulative incidence. The other options are as in `logistic`.
    """
    check_outcome(formula, survival=True, call="fine_gray")
    return FineGray(
        formula,
        cause=level_name(cause),
        censored=censored_levels(censored),
        weights=weights,
        frequencies=frequencies,
        cluster=cluster,
        confidence=confidence,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FineGrayFit(RegressionFit):
    specification: FineGray

    @functools.cached_property
    def baseline(self) -> BaselineHazard:
        model = self.specification.likelihood(self.rows, self.matrix(self.rows))
        return BaselineHazard.of(model.baseline(self.maximum.beta), self.rows)

    def _risk(self, cohort: Cohort, time: float | None) -> Array:
        rows = replay(self.design, cohort)
        return rows.spread(self.baseline.risk(rows, self.centred_predictor(rows), time))


@dataclass(frozen=True, kw_only=True)
class FineGray(Regression[FineGrayFit]):
    cause: str
    censored: tuple[str, ...] | None = None

    title = "Fine-Gray regression"
    measure = "Subdistribution hazard ratio"
    abbreviation = "sHR"
    scales_sandwich = False  # as in crr
    true_likelihood = False

    @property
    def predicts_risk(self) -> bool:
        return False

    def prepare(self, formula: Formula, cohort: Cohort) -> tuple[ModelData, Cohort]:
        """The outcome becomes the one cause, and the others are set beside it."""
        data, cohort = self.sampled_rows(formula, cohort, "category")
        if formula.strata or data.outcome.entry is not None:
            raise FormulaError(
                "cs.fine_gray needs Surv(time, cause) and no strata(). For delayed entry or "
                "strata, use cs.cox with Surv(start, stop, cause == 1)."
            )
        causes = with_causes(data, self.censored).outcome
        code = cause_code(causes, self.cause)
        event, definition = causes.value == code, f"{causes.label} = {self.cause}"
        others = [level for level in causes.levels[1:] if level != self.cause]
        named = f"{causes.label} = {listing(others, 'or')}" if others else ""
        outcome = replace(
            causes,
            label=definition,
            definition=definition,
            value=event.astype(float),
            levels=(),
        )
        competing = Values("logical", (causes.value != 0) & ~event, named)
        return replace(data, outcome=outcome, extras={**data.extras, COMPETING: competing}), cohort

    def likelihood(self, data: ModelData, x: Matrix) -> SubdistributionLikelihood:
        return SubdistributionLikelihood(
            x,
            data.outcome.times,
            data.outcome.value,
            weights=sampling_of(data).mass,
            offset=data.offset(),
            efron=False,
            competing=data.extras[COMPETING].data,
        )

    def describe(self, data: ModelData) -> str:
        others = data.extras[COMPETING].name
        return (
            "Subdistribution hazard ratios were estimated by Fine and Gray's method, "
            f"{f'with {others} as the competing event, ' if others else ''}"
            "assuming that censoring did not depend on the predictors."
        )

    def _fit_class(self) -> type[FineGrayFit]:
        return FineGrayFit
