"""Cox's proportional-hazards regression."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from covstats.cohort import Cohort
from covstats.engine.blocks import Array, linear_predictor
from covstats.engine.cox import PartialLikelihood
from covstats.engine.intervals import critical_value
from covstats.engine.kaplan_meier import survival_band
from covstats.engine.matrix import Matrix
from covstats.errors import check_choice
from covstats.formula import ModelData, PartitionedData, replay
from covstats.models.base import partitioned
from covstats.models.base.sampling import check_repeats, sampling_of
from covstats.models.base.specification import check_outcome
from covstats.models.regressions.regression import Intervals, Regression
from covstats.models.regressions.regression_fit import RegressionFit
from covstats.models.survival import adjusted_survival, cox_checks
from covstats.models.survival.baseline import BaselineHazard, HazardShifts, predicted_curves
from covstats.prose import in_sentence, listing
from covstats.result import Summary

Ties = Literal["efron", "breslow"]


def cox(
    formula: str,
    *,
    ties: Ties = "efron",
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    frailty: str | None = None,
    firth: bool = False,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> Cox:
    """Hazard ratios for `Surv(time, event)` or `Surv(start, stop, event)`. R's `coxph`.

    `weights`, `frequencies`, `cluster` and `firth` are as in `logistic`. `frailty` names a
    column, such as the site, each of whose values gets a Gaussian random effect.
    """
    check_outcome(formula, survival=True, call="cox")
    check_choice("ties", ties, ("efron", "breslow"))
    model: Callable[..., Cox] = Cox
    if frailty is not None:
        from covstats.models.survival.frailty import FrailtyCox

        model = functools.partial(FrailtyCox, frailty=frailty)
    return model(
        formula,
        ties=ties,
        weights=weights,
        frequencies=frequencies,
        cluster=cluster,
        firth=firth,
        intervals=intervals,
        confidence=confidence,
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CoxFit(RegressionFit):
    specification: Cox

    def likelihood(self) -> PartialLikelihood:
        return self.specification.likelihood(self.rows, self.matrix(self.rows))

    def concordance(self) -> Summary:
        """Harrell's C on the rows that were fitted, within strata, with its standard error."""
        return cox_checks.concordance(self)

    def proportional_hazards(self, transform: cox_checks.Transform = "km") -> Summary:
        """R's `cox.zph`: a score test for each term, and Schoenfeld residuals from `.plot()`."""
        return cox_checks.proportional_hazards(self, transform)

    def survival(self, data: Any, times: Sequence[float] | None = None) -> Summary:
        """The predicted survival curve of each row, with its band. R's `survfit`."""
        return predicted_curves(self, self.prepare(data), times)

    def standardise(
        self, exposure: str, at: Sequence[Any] | None = None, *, time: float
    ) -> Summary:
        """Average risks by `time` with everyone at each level, and their differences and ratios.

        `at` gives the values to compare, the reference first; a numeric exposure needs it.
        """
        self._check_time(time)
        return adjusted_survival.standardise(self, exposure, at, time)

    def adjusted_survival(
        self,
        exposure: str,
        at: Sequence[Any] | None = None,
        *,
        times: Sequence[float] | None = None,
    ) -> Summary:
        """Survival curves with everyone at each level in turn, averaged over the patients."""
        return adjusted_survival.curves(self, exposure, at, times)

    @functools.cached_property
    def baseline(self) -> BaselineHazard:
        return BaselineHazard.of(self.likelihood().baseline(self.maximum.beta), self.rows)

    @functools.cached_property
    def baseline_slopes(self) -> Array:
        """Sums over small risk sets would give patients away, so no model file holds them."""
        slopes = self.likelihood().baseline_slopes(self.maximum.beta)
        return np.vstack([slopes, np.zeros(self.design.width)])

    def _risk(self, cohort: Cohort, time: float | None) -> Array:
        rows = replay(self.design, cohort)
        return rows.spread(self.baseline.risk(rows, self.centred_predictor(rows), time))

    def _risk_interval(self, cohort: Cohort, time: float | None) -> Array:
        return 1 - self.survival_limits(cohort, np.array([time]))[:, 0, [0, 2, 1]]

    def survival_limits(self, cohort: Cohort, times: Array) -> Array:
        """Survival and its two limits: an array of rows by times by three."""
        rows, baseline = replay(self.design, cohort), self.baseline
        x = self.matrix(rows)
        relative = baseline.relative(linear_predictor(x, self.maximum.beta, rows.offset()))[:, None]
        steps, followed = baseline.locate(rows, times)
        hazard = baseline.hazard[steps] * followed
        gradient = x.dense()[:, None] * hazard[..., None] - self.baseline_slopes[steps]
        variance = ((gradient @ self.maximum.covariance) * gradient).sum(-1)
        if self.robust:
            variance += HazardShifts(self).variance(baseline.strata_of(rows), times, gradient)
        else:
            variance += baseline.variance[steps]
        survival = np.exp(-hazard * relative)
        z = critical_value(self.specification.confidence)
        band = survival_band(survival, relative * np.sqrt(variance.clip(0)), z)
        return rows.spread(np.stack([survival, *band], axis=-1))


@dataclass(frozen=True, kw_only=True)
class Cox(Regression[CoxFit]):
    ties: Ties = "efron"

    title = "Cox regression"
    measure = "Hazard ratio"
    abbreviation = "HR"
    scales_sandwich = False  # as in coxph

    def likelihood(self, data: ModelData, x: Matrix) -> PartialLikelihood:
        outcome, efron = data.outcome, self.ties == "efron"
        if isinstance(data, PartitionedData):
            return partitioned.cox(data, x, efron)
        strata = data.strata.codes if data.design.strata else None
        sampling = sampling_of(data)
        if sampling.frequencies is not None and efron:
            check_repeats(sampling.frequencies * outcome.value)
        rows = outcome.times, outcome.value, outcome.entry, strata, sampling.mass, data.offset()
        return PartialLikelihood(x, *rows, efron, repeats=sampling.frequencies is not None)

    def describe(self, data: ModelData) -> str:
        strata = listing(in_sentence(variable.label) for variable in data.design.strata)
        return (
            f"Hazard ratios were estimated by Cox regression, with {self.ties.title()}'s method "
            f"for tied times{f' and stratification by {strata}' if strata else ''}."
        )

    def _fit_class(self) -> type[CoxFit]:
        return CoxFit
