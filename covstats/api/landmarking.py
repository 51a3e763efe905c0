"""Risks that are updated over a stay: `cs.landmark`, its specification and its fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from covstats.api.fluent import Fit, Metrics, Specification
from covstats.cohort import Cohort, episodes
from covstats.cohort.files.options import listed
from covstats.cohort.landmarks import Landmarks
from covstats.cohort.result_summaries import Asked, Summaries
from covstats.core.model import TIMED
from covstats.errors import OptionError, check_choice, warn
from covstats.evaluation.aims import Times
from covstats.evaluation.performance import Performance
from covstats.formula import level_name, sides
from covstats.formula.syntax import Call
from covstats.procedures import dynamic
from covstats.procedures.over_time import OverTime
from covstats.procedures.validating import ResamplePlan
from covstats.result import Summary

MAX_LANDMARKS = 200


def landmark(
    model: Specification,
    at: Sequence[float],
    horizon: float | None = None,
    *,
    end: str | None = None,
    time: str | None = None,
    start: str | None = None,
    summary: Asked = "last",
    lookback: float | None = None,
    tests: str | Sequence[str] = (),
    test: str | None = None,
    value: str | None = None,
    unit: str | None = None,
    zone: str | None = None,
) -> LandmarkSpecification:
    """Update a model's risk at each landmark, from what is known by then of those still at risk.

    Args:
        model: any specification. Its formula may use the tests' summaries, and `landmark`.
        at, horizon: the landmarks, and how far each looks ahead, in the units of follow-up. Without
            a horizon, a model with no Surv() predicts its outcome over the rest of the stay.
        end: for a model with no Surv(), the column of the time or date of the event, or of leaving.
        time, start: when each result was taken, in the units of follow-up; or its date, with the
            column of the date of admission.
        summary, tests, test, value, zone: as in `Cohort.window`. A slope is per unit of follow-up.
        lookback: how old a result may be. By default there is no limit.
        unit: "hours", "days", "weeks", "months" or "years", unless the follow-up's label says so.

    >>> cs.landmark(cs.cox("Surv(days, death) ~ age + ldh"), range(8), horizon=7, time="day")
    """
    if not isinstance(model, Specification):
        raise OptionError("cs.landmark takes a specification, before .fit(), such as cs.cox(...).")
    analysis = model.analysis
    if analysis.kind == "matched" or analysis.counts:
        raise OptionError("A landmark follows single patients, not matched sets or cbind() counts.")
    status, is_timed = sides(analysis.formula)[0], analysis.kind in TIMED
    if is_timed and isinstance(status, Call):
        if len(status.args) > 2 or end is not None or horizon is None:
            raise OptionError(
                "A survival model needs a horizon and Surv(time, status), whose time is the end."
            )
        end, status = str(status.args[0]), status.args[1]
    elif not isinstance(end, str):
        raise OptionError('Say when each patient stopped being at risk, as in end="days".')
    elif horizon is not None and analysis.kind != "binary":
        raise OptionError("Only an event falls within a horizon. Leave the horizon out.")
    for name, length in {"horizon": horizon, "lookback": lookback}.items():
        if length is not None and not (pd.api.types.is_number(length) and 0 < length < np.inf):
            raise OptionError(f"{name} must be a number above 0, not {length!r}.")
    if unit is not None:
        check_choice("unit", unit, episodes.SECONDS)
    if (test is None) != (value is None):
        raise OptionError("For long results give both test= and value=; for wide, neither.")
    summaries = Summaries.of(summary, listed(tests))
    named = summaries.tests or tuple(map(level_name, listed(tests)))
    landmarks = Landmarks(
        _checked_landmarks(at), horizon, end, str(status), analysis.kind, unit or "", time, start,
        summaries, named, test, value, lookback, zone,
    )  # fmt: skip
    return LandmarkSpecification(model, landmarks)


def _checked_landmarks(at: Any) -> tuple[float, ...]:
    times = listed(at) if not isinstance(at, range) else list(at[: MAX_LANDMARKS + 1])
    are_times = all(pd.api.types.is_number(time) and 0 <= time < np.inf for time in times)
    if not (are_times and 0 < len(times) <= MAX_LANDMARKS):
        raise OptionError(
            f"at must list 1 to {MAX_LANDMARKS} times that are not negative, as in at=[0, 2, 4]."
        )
    return tuple(sorted(set(map(float, times))))


@dataclass(frozen=True)
class LandmarkSpecification:
    """A model and its landmarks. Each verb takes the patients, and then their results.

    >>> daily = cs.landmark(cs.cox("Surv(days, death) ~ age + ldh"), [1, 3], horizon=7, time="day")
    """

    model: Specification
    landmarks: Landmarks

    def rows(self, data: Any, results: Any = None) -> Cohort:
        """The stacked rows: one for each patient at each landmark that finds them at risk.

        Args:
            data, results: as in `fit`.

        >>> daily.rows(cohort, results)
        """
        return dynamic.training_rows(self.model.analysis, self.landmarks, data, results)[0]

    def fit(self, data: Any, results: Any = None) -> LandmarkFit:
        """Fit one model to the stacked rows. Its errors allow for a patient's several rows.

        Args:
            data: the patients, with a row each.
            results: their time-stamped results, with their ids.

        >>> daily.fit(cohort, results)
        """
        analysis = self.model.analysis
        model = dynamic.fit(
            analysis, *dynamic.training_rows(analysis, self.landmarks, data, results)
        )
        for caution in model.cautions:
            warn(caution)
        return LandmarkFit(model)

    def validate(
        self,
        data: Any,
        results: Any = None,
        *,
        folds: int | None = None,
        repeats: int = 1,
        bootstrap: int | None = None,
        site: str | None = None,
        metrics: Metrics = None,
        seed: int = 1,
    ) -> OverTime:
        """Honest performance at each landmark. Resamples keep all of a patient's rows together.

        Args:
            data, results: as in `fit`.
            folds, repeats, bootstrap, site, metrics, seed: as in `Specification.validate`.

        >>> daily.validate(cohort, results, folds=3)
        """
        scheme, analysis = ResamplePlan(folds, repeats, bootstrap, site, seed), self.model.analysis
        rows, spec = dynamic.training_rows(analysis, self.landmarks, data, results)
        found = dynamic.validate(analysis, rows, spec, scheme, metrics)
        return OverTime(
            {own.final.moment: own for own in found if own.final.moment}, metrics is not None
        )


class LandmarkFit(Fit):
    """A fit to stacked rows. Any verb of `Fit` that is not here takes those, from `rows`.

    >>> updated = daily.fit(train, results)
    """

    @property
    def landmarks(self) -> Landmarks:
        found = dynamic.landmarks_of(self.model)
        assert found is not None
        return found

    def rows(self, data: Any, results: Any = None) -> Cohort:
        """Other patients and their results, stacked as the model's own were.

        Args:
            data, results: as in `predict`.

        >>> updated.rows(test, results)
        """
        return dynamic.new_rows(self.model, self.landmarks, data, results, outcome=True)

    def predict(self, data: Any, results: Any = None) -> pd.DataFrame:
        """The id, `landmark` and `risk`, for each patient at each landmark before they left.

        Args:
            data: the patients. One whose time of leaving is not given gets every landmark.
            results: their time-stamped results.

        >>> updated.predict(test, results)
        """
        rows = dynamic.new_rows(self.model, self.landmarks, data, results, outcome=False)
        return dynamic.predictions(self.model, self.landmarks, self._new_rows(rows))

    def patient(self, id: Any, data: Any, results: Any = None) -> Summary:
        """One patient's risk over time. Its `.plot()` is the course.

        Args:
            id: the patient's.
            data, results: as in `predict`.

        >>> updated.patient(results["patient"][0], cohort, results)
        """
        own = dynamic.patient_among(data, self.landmarks, id)
        rows = dynamic.new_rows(self.model, self.landmarks, own, results, outcome=False)
        return dynamic.one_patient(self.model, self.landmarks, self._new_rows(rows))

    def evaluate(  # type: ignore[override]
        self,
        data: Any,
        results: Any = None,
        *,
        threshold: float | None = None,
        by: str | Sequence[str] | None = None,
        metrics: Metrics = None,
        bootstrap: int | None = None,
        seed: int = 1,
    ) -> Performance:
        """Performance at each landmark, among those then at risk.

        Args:
            data, results: as in `predict`.
            threshold, by, metrics, bootstrap, seed: as in `Fit.evaluate`.

        >>> updated.evaluate(test, results)
        """
        scored = dynamic.scored(self.model, self.landmarks, self.rows(data, results), threshold)
        return Performance.of(scored, self.record(), by, metrics, bootstrap, seed)

    def save(self, path: str | Path, *, times: Times = None, **options: Any) -> Path:
        """Write a model file, which also says how to stack new rows.

        Args:
            path, times, options: as in `Fit.save`.

        >>> updated.save("daily.covstats")
        """
        own = [] if (horizon := dynamic.horizon(self.landmarks)) is None else [horizon]
        return super().save(path, times=own + ([] if times is None else listed(times)), **options)
