"""What every fitted model can do."""

from __future__ import annotations

import contextlib
import functools
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from covstats.cohort import Cohort, as_cohort
from covstats.engine.blocks import Array
from covstats.errors import (
    CovstatsError,
    FileError,
    FitError,
    OptionError,
    check_choice,
    check_count,
    check_seed,
)
from covstats.formula import Formula, is_call, term_name
from covstats.models.base.provenance import Preparation, steps_behind, with_reminder
from covstats.result import Record, Result, Sample, Summary
from covstats.steps.step import Learnt, replay_steps

if TYPE_CHECKING:
    from covstats.evaluation.explanation import Explanation
    from covstats.evaluation.importance import Importance
    from covstats.evaluation.performance import Performance
    from covstats.learners.tuning import Tuning
    from covstats.models.assessment.recalibration import RecalibratedFit
    from covstats.models.assessment.risk_groups import RiskGroups
    from covstats.models.base.specification import Specification
    from covstats.models.explanation.equation import Equation
    from covstats.steps.calibration import Calibration

MOST_EXPLAINED = 1_000_000
NO_ROWS = "This needs the patients' rows, which a model file does not hold."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
    specification: Specification[Any]
    formula: Formula  # with `.` spelt out
    sample: Sample
    made: Record  # the cohort's history, and what fitting added to it
    outcome: str = "the outcome"  # its label, as it reads within a sentence
    cautions: tuple[str, ...] = ()
    cohort: Cohort | None = None  # the training rows; a model file does not hold them
    notes: tuple[str, ...] = ()  # for the foot of a table; unlike cautions, they are not warnings
    learnt: tuple[Learnt, ...] = ()  # by the steps, in order
    tuning: Tuning | None = None
    calibration: Calibration | None = None
    threshold: float | None = None  # a patient is flagged from this predicted risk
    # From a model file: the values of the cached properties that would need the rows.
    kept: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        vars(self).update(self.kept)

    @property
    def n(self) -> int:
        """The rows used."""
        return self.sample.n

    @property
    def events(self) -> int | None:
        """The events among the rows used."""
        return self.sample.events

    @property
    def is_survival(self) -> bool:
        return is_call(self.formula.outcome, "Surv")

    @property
    def training(self) -> Cohort:
        if self.cohort is None:
            raise OptionError(NO_ROWS)
        return self.cohort

    @property
    def fitted_to(self) -> tuple[Cohort, ...]:
        """The cohorts on which this fit's performance is only apparent."""
        return () if self.cohort is None else (self.cohort,)

    @property
    def selected(self) -> tuple[str, ...]:
        """The terms that are in the model."""
        return tuple(map(term_name, self.formula.terms))

    @property
    def columns(self) -> list[str]:
        """The columns that a prediction needs: the model's, and those of a forest imputer."""
        read = [name for step in self.learnt for name in step.needs]
        return list(dict.fromkeys([*self.formula.columns, *read]))

    @functools.cached_property
    def preparation(self) -> Preparation:
        """How `columns` were derived or recoded before the model was fitted."""
        return steps_behind(self.fitted_to[-1], self.columns) if self.fitted_to else ()

    @property
    def tuned(self) -> Specification[Fit]:
        """The specification with the parameters that tuning found, to refit without a search."""
        return self.specification._settled(self)

    def record(self) -> Record:
        return self.made

    def predict(self, data: Any, time: float | None = None) -> pd.Series:
        """The risk of the event, by `time` for survival. It is missing where a predictor is.

        For a partitioned cohort, this is a lazy Dask Series.
        """
        if (cohort := as_cohort(data)).partitioned:
            return self._lazily("predict", cohort, time, "risk")
        score = self.score(cohort, time)
        with self._explaining():
            return pd.Series(self.calibrated(score.to_numpy()), score.index, name="risk", copy=True)

    def score(self, data: Any, time: float | None = None) -> pd.Series:
        """The model's own output, before any calibration. After balancing it is not a risk."""
        if (cohort := as_cohort(data)).partitioned:
            return self._lazily("score", cohort, time, "score")
        self._check_time(time)
        with self._explaining():
            cohort = self.prepare(cohort)
            return pd.Series(self._risk(cohort, time), cohort.index, name="score")

    def evaluate(
        self,
        data: Any,
        *,
        threshold: float | None = None,
        time: float | None = None,
        by: str | Sequence[str] | None = None,
        metrics: str | Sequence[str] | None = None,
        bootstrap: int | None = None,
        seed: int = 1,
    ) -> Performance:
        """Performance in a cohort, or in a dictionary of them by name, and `by` subgroup.

        `threshold` is by default the fit's own, or else 0.5. A survival model needs a `time` for
        all but concordance and slope. Only the `metrics` named are computed. With `bootstrap`
        resamples, intervals are their percentiles.
        """
        from covstats.evaluation.performance import Performance
        from covstats.evaluation.scored_cohort import named_cohorts
        from covstats.models.assessment.scoring import trial

        trials = [trial("Model", self, cohort, time, threshold) for cohort in named_cohorts(data)]
        return Performance.of(trials, self.record(), by, metrics, bootstrap, seed)

    def risk_groups(
        self,
        data: Any,
        outcome: str | None = None,
        *,
        threshold: float | None = None,
        time: float | None = None,
    ) -> RiskGroups:
        """Kaplan-Meier curves of high against low risk, with log-rank test and hazard ratio.

        A model of a yes/no outcome needs `outcome`, as in "Surv(days, death)".
        """
        from covstats.models.assessment.risk_groups import of_fit

        return of_fit(self, data, outcome, threshold, time)

    def recalibrate(self, data: Any, method: str = "intercept") -> RecalibratedFit:
        """The fit adjusted to a new cohort: its "intercept", or its intercept and "slope".

        For a Cox model, the baseline hazard takes the intercept's place.
        """
        from covstats.models.assessment.recalibration import recalibrate

        return recalibrate(self, data, method)

    # Without `data`, the verbs that explain a fit take the training rows.

    def explain(
        self,
        data: Any = None,
        *,
        by: str | None = None,
        time: float | None = None,
        rows: int | None = None,
        seed: int = 1,
    ) -> Explanation:
        """SHAP values for each variable, in at most `rows` rows, and `by` subgroup.

        They are exact for regressions and trees, and sampled for other models and for a risk by
        `time`. See `.plot()`, `.dependence(variable)` and `.patient(row)`.
        """
        from covstats.models.explanation.shap_values import explain

        fit = self._explainable(rows, seed)
        return explain(fit, self._or_training(data), by, time, rows, seed)

    def importance(
        self,
        data: Any = None,
        *,
        method: str | None = None,
        time: float | None = None,
        rows: int | None = None,
        seed: int = 1,
    ) -> Importance:
        """The variables ranked by "ratio", "gain", "permutation", "auc" or "shap".

        The default is the first of those that the model has.
        """
        from covstats.models.explanation import importance

        fit, most = self._explainable(rows, seed), rows or importance.ROWS
        if time is not None:
            self._check_time(time)
            if method in ("ratio", "gain", "auc"):
                raise OptionError(f"method={method!r} is the same at every time. Leave time= out.")
        method = importance.default_method(fit) if method is None else method
        check_choice("method", method, ("ratio", "gain", "permutation", "auc", "shap"))
        if method == "gain":
            return importance.by_gain(fit, None if data is None else as_cohort(data))
        if method == "shap":
            return self.explain(data, time=time, rows=rows, seed=seed)
        cohort = self._or_training(data)
        if method == "ratio":
            return importance.by_ratio(fit, cohort)
        if method == "auc":
            return importance.by_auc(fit, cohort, most, seed)
        return importance.by_permutation(fit, cohort, time, most, seed)

    def equation(self, times: Sequence[float] | float | None = None) -> Equation:
        """A regression in full, with splines written out and baseline survival at `times`."""
        from covstats.models.explanation.equation import equation

        return equation(self._explainable(), times)

    def nomogram(
        self, data: Any = None, *, times: Sequence[float] | float | None = None
    ) -> Summary:
        """A regression's points, over the values in `data`. Its `.plot()` is the nomogram."""
        from covstats.models.explanation.nomogram import nomogram

        return nomogram(self._explainable(), self._or_training(data), times)

    def save(
        self, path: str | Path, *, keep_rows: bool = False, trust: Collection[str] = ()
    ) -> Path:
        """Write a model file, for `cs.load`. It holds no patient rows.

        A learner that needs its rows, such as "knn", is saved only with `keep_rows`. `trust`
        names the types of a plug-in's estimator, as in `cs.load`.
        """
        from covstats.models.saving import save

        return save(self, path, keep_rows, trust)

    def prepare(self, data: Any) -> Cohort:
        """The rows as the model sees them, imputed and transformed as the training rows were."""
        return replay_steps(self.learnt, as_cohort(data))

    def calibrated(self, score: Array) -> Array:
        """The risks that scores stand for."""
        return self.calibration.risk(score) if self.calibration else score

    def imputation(self, data: Any = None) -> Summary:
        """Observed against imputed values, in the training rows or in others."""
        from covstats.steps.imputation_check import compare_imputed

        return compare_imputed(self.learnt, self._or_training(data))

    @abstractmethod
    def _risk(self, cohort: Cohort, time: float | None) -> Array:
        """One score for each row of a prepared cohort."""

    def _or_training(self, data: Any) -> Cohort:
        return self.training if data is None else as_cohort(data)

    def _explainable(self, rows: int | None = None, seed: int = 1) -> Fit:
        from covstats.models.explanation.linear_part import in_one_piece

        if rows is not None:
            check_count("rows", rows, 1, MOST_EXPLAINED)
        check_seed(seed)
        if not self.formula.terms:
            raise FitError("The model has no predictors, so there is nothing to explain.")
        return in_one_piece(self)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        """Name the likely cause of a failed prediction: unprepared rows, or an unsound file."""
        try:
            yield
        except CovstatsError as error:
            error.args = (with_reminder(str(error), self.preparation),)
            raise
        except Exception as error:
            if not self.kept:
                raise
            raise FileError(f"The model's file seems to be damaged: {error!r:.200}") from error

    def _lazily(self, verb: str, cohort: Cohort, time: float | None, name: str) -> Any:
        from covstats.models.base.partitioned import lazy_series

        self._check_time(time)
        with self._explaining():
            return lazy_series(self, verb, cohort, time, name)

    def _check_time(self, time: Any) -> None:
        if not self.is_survival and time is not None:
            raise OptionError("Only a survival model takes a time.")
        if self.is_survival and not (pd.api.types.is_number(time) and time >= 0):
            raise OptionError(
                f"A survival model gives the risk by one time, as in time=30, not time={time!r}."
            )
