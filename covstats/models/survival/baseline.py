"""From a Cox model's baseline hazard to patients' predicted survival."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.engine.cox import Baseline
from covstats.engine.risk_sets import Compensator
from covstats.errors import DataError, OptionError, examples
from covstats.formula import DesignRows, ModelData, PartitionedData
from covstats.models.base.sampling import sampling_of
from covstats.prose import percent
from covstats.render import Column, Estimate, Row, Table
from covstats.result import Method, Record, Summary

if TYPE_CHECKING:
    from covstats.models.survival.cox import CoxFit
    from covstats.render.figure import Figure

_MAX_CURVES = 50


@dataclass(frozen=True, eq=False)
class BaselineHazard:
    """Each stratum's cumulative hazard, as a step function. The last step is a spare zero."""

    strata: tuple[tuple[str, ...], ...]
    starts: Array  # where each stratum's steps begin, and the last one's end
    follow_up: Array  # each stratum's last time
    time: Array
    hazard: Array
    variance: Array
    shift: float  # the linear predictor that has this hazard

    @classmethod
    def of(cls, baseline: Baseline, data: ModelData) -> BaselineHazard:
        data = data.follow_up[0] if isinstance(data, PartitionedData) else data
        strata = data.strata
        follow_up = np.zeros(len(strata.levels))
        np.maximum.at(follow_up, strata.codes, data.outcome.times)
        starts = np.searchsorted(baseline.stratum, np.arange(len(follow_up) + 1))
        hazard, variance = np.append(baseline.hazard, 0), np.append(baseline.variance, 0)
        return cls(
            strata.levels, starts, follow_up, baseline.time, hazard, variance, baseline.shift
        )

    def relative(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta - self.shift, 300))

    def risk(self, rows: DesignRows, eta: Array, time: float | None) -> Array:
        """The risk by `time` of rows whose linear predictors are `eta`."""
        steps, followed = self.locate(rows, np.array([time]))
        return -np.expm1(-(self.hazard[steps] * followed)[:, 0] * self.relative(eta))

    def locate(self, rows: DesignRows, times: Array) -> tuple[Array, Array]:
        """By row and time: the step in force, and 1, or NaN after the stratum's follow-up."""
        if times.max() > self.follow_up.max():
            raise OptionError(
                f"Follow-up ends at {self.follow_up.max():g}, so the risk by {times.max():g} "
                "is unknown."
            )
        codes, strata = self._codes(rows), rows.strata.codes
        followed = np.where(times > self.follow_up[codes, None], np.nan, 1)
        return self.steps(codes, times)[strata], followed[strata]

    def steps(self, strata: Array, times: Array) -> Array:
        """The step in force, by stratum and time."""
        steps = np.full((len(strata), len(times)), -1)
        for found, stratum in zip(steps, strata, strict=True):
            first, end = self.starts[stratum : stratum + 2]
            passed = np.searchsorted(self.time[first:end], times, "right")
            found[passed > 0] = first + passed[passed > 0] - 1
        return steps

    def strata_of(self, rows: DesignRows) -> Array:
        return self._codes(rows)[rows.strata.codes]

    def _codes(self, rows: DesignRows) -> Array:
        position = {levels: code for code, levels in enumerate(self.strata)}
        if unseen := [", ".join(levels) for levels in rows.strata.levels if levels not in position]:
            raise DataError(f"The model has no baseline hazard for the strata {examples(unseen)}.")
        return np.array([position[levels] for levels in rows.strata.levels], np.intp)


class HazardShifts:
    """How far each row moves the coefficients and its stratum's baseline, for robust variances.

    Clusters can share their whole hazard, so a robust covariance of the coefficients is not enough.
    """

    def __init__(self, fit: CoxFit) -> None:
        self.data, self.coefficients = fit.rows, fit.coefficient_shifts()
        model = fit.likelihood()
        self.fitted = Compensator(model.sets, model.risks(fit.maximum.beta)[1])

    def hazard(self, time: float) -> Array:
        sets = self.fitted.sets
        return self.fitted.martingale((sets.time[sets.step_slot] <= time) / self.fitted.totals)

    def variance(self, strata: Array, times: Array, gradient: Array) -> Array:
        """By row and time: the baseline's variance, plus twice its covariance with the rest."""
        from scipy import sparse

        sampling = sampling_of(self.data)
        clusters = np.arange(self.data.n) if sampling.clusters is None else sampling.clusters
        totals, variance = sampling.totals(self.coefficients), np.empty(gradient.shape[:2])
        for at, time in enumerate(times):
            shifts = sparse.csr_array((self.hazard(time), (self.data.strata.codes, clusters)))
            shared = ((shifts @ totals)[strata] * gradient[:, at]).sum(axis=1)
            variance[:, at] = (shifts**2).sum(axis=1)[strata] + 2 * shared
        return variance


def checked_times(times: Sequence[float] | float) -> Array:
    given = pd.to_numeric(np.atleast_1d(times).ravel(), errors="coerce").astype(float)
    if not len(given) or not (given >= 0).all():
        raise OptionError(f"times must be numbers that are not negative, unlike {times!r}.")
    return given


def predicted_curves(fit: CoxFit, cohort: Cohort, times: Sequence[float] | None) -> Summary:
    if not 0 < len(cohort) <= _MAX_CURVES:
        raise OptionError(
            f"Curves are for 1 to {_MAX_CURVES} rows, not {len(cohort):,}. For many patients, use "
            "predict_interval(data, time=...)."
        )
    # A text index names the profiles. Any other might be patients' numbers, which stay out.
    named = cohort.index.inferred_type == "string"
    labels = list(cohort.index) if named else [f"Profile {i + 1}" for i in range(len(cohort))]
    text = "Survival was predicted from the Cox model and its estimated baseline hazard."
    return curve_table(
        functools.partial(fit.survival_limits, cohort),
        pd.Series(labels, cohort.index.to_flat_index(), name="row"),
        steps_to_draw(fit, fit.baseline.follow_up.max(), costly=fit.robust),
        None if times is None else checked_times(times),
        heading="Profile",
        title=f"Predicted survival ({fit.outcome})",
        clock=fit.rows.outcome.time_label,
        notes=[
            f"With {percent(fit.specification.confidence)} confidence intervals on the log scale."
        ],
        record=fit.record() + Record((Method("prediction", text),)),
    )


def steps_to_draw(fit: CoxFit, end: float, costly: bool) -> Array:
    """Every event time, unless a page cannot show so many or each takes a pass over many rows."""
    times = np.union1d([0, end], fit.baseline.time[fit.baseline.time < end])
    most = int(np.clip(20_000_000 // fit.rows.n, 60, 500)) if costly else 2_000
    if len(times) <= most:
        return times
    return np.unique(times[times.searchsorted(np.linspace(0, end, most), "right") - 1])


def curve_table(
    survival: Callable[[Array], Array],
    labels: pd.Series,
    every_step: Array,
    times: Array | None,
    *,
    heading: str,
    title: str,
    clock: str,
    notes: Sequence[str],
    record: Record,
) -> Summary:
    """`survival` gives curves by times by three. The index of `labels` names them in `tidy`."""
    whole = functools.cache(lambda: survival(every_step))
    grid, limits = (every_step, whole()) if times is None else (times, survival(times))
    numbers = pd.DataFrame(limits.reshape(-1, 3), columns=["survival", "conf_low", "conf_high"])
    numbers.insert(0, labels.name, labels.index.repeat(len(grid)))
    numbers.insert(1, "time", np.tile(grid, len(labels)))

    shown = np.arange(len(grid))
    if times is None:
        shown = np.unique(grid.searchsorted(np.linspace(0, grid[-1], 5)[1:]))
    rows = [
        Row([label, *(Estimate(s, low, high, percent=True) for s, low, high in curve[shown])])
        for label, curve in zip(labels, limits, strict=True)
    ]
    columns = [Column(heading), *(Column(f"{time:g}", clock) for time in grid[shown])]

    def draw() -> Figure:
        from covstats.render.step_plot import StepCurve, curve_plot

        curves = [
            StepCurve(label, every_step, curve[:, 0], curve[:, 1], curve[:, 2], np.array([]))
            for label, curve in zip(labels, whole(), strict=True)
        ]
        return curve_plot(curves, caption=title, x_label=clock, y_label="Survival", notes=notes)

    return Summary(numbers, Table(title, columns, rows, notes), record, ("absolute_risk",), draw)
