"""The verbs of a fit that rest on its predictions."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from covstats.cohort import Cohort, preparation
from covstats.cohort.plausible import warn_of_far_values
from covstats.core.measure import exponentiated
from covstats.core.model import PREDICTS, Model
from covstats.errors import CovstatsError, FileError, OptionError
from covstats.evaluation.aims import Times, aims
from covstats.formula import Formula
from covstats.formula.causes import Cause, Censored
from covstats.result import Exhibit, Record, Result, Summary

if TYPE_CHECKING:
    from covstats.evaluation.performance import Performance
    from covstats.evaluation.thresholds import Thresholds
    from covstats.learners.tuning import Tuning
    from covstats.procedures.risk_groups import RiskGroups
    from covstats.render import Table
    from covstats.render.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class PredictionVerbs(Result):
    model: Model

    @property
    def n(self) -> int:
        """The patients used."""
        return self.model.n

    @property
    def events(self) -> int | None:
        """The events among the patients used."""
        return self.model.events

    @property
    def formula(self) -> Formula:
        """With `.` spelt out, after any selection."""
        return self.model.formula

    @property
    def is_survival(self) -> bool:
        """Whether predictions need a time."""
        return self.model.is_timed

    @property
    def cautions(self) -> tuple[str, ...]:
        """The warnings that fitting gave."""
        return self.model.cautions

    @property
    def threshold(self) -> float | None:
        """The predicted risk from which a patient is flagged."""
        return self.model.threshold

    @property
    def tuning(self) -> Tuning | None:
        """The search for the learner's parameters, if there was one."""
        return self.model.tuning

    @property
    def selected(self) -> tuple[str, ...]:
        """The terms that are in the model."""
        return self.model.selected

    @property
    def columns(self) -> list[str]:
        """The columns that a prediction needs: the model's, and those that its imputer reads."""
        return self.model.columns

    @property
    def preparation(self) -> preparation.Preparation:
        """How `columns` were derived or recoded before the model was fitted."""
        return preparation.behind(self.model.preparation, self.columns)

    def tidy(self, exponentiate: bool = False) -> pd.DataFrame:
        """A row for each coefficient; or for each column of a learner, or member of an ensemble.

        A coefficient that cannot be estimated has missing values.

        Args:
            exponentiate: give estimates and limits as ratios. Errors stay on the log scale.

        >>> fit.tidy(exponentiate=True)
        """
        return (
            exponentiated(self.model.tidy(), self.model.ratio)
            if exponentiate
            else self.model.tidy()
        )

    def table(self) -> Table:
        return self.model.table()

    def plot(self) -> Figure:
        """A regression's forest plot, or a LASSO's coefficients per standard deviation.

        >>> fit.plot()
        """
        return self.model.plot()

    def record(self) -> Record:
        return self.model.record()

    def exhibits(self) -> list[Exhibit]:
        return self.model.exhibits()

    def prepare(self, data: Any) -> Cohort:
        """The rows as the model sees them: derived, imputed and transformed as in training.

        Args:
            data: any patients who have the model's `columns`.

        >>> fit.prepare(test).frame
        """
        return self.model.prepare(data)

    def predict(self, data: Any, time: float | None = None) -> pd.Series:
        """The risk of the event, or the expected mean or count.

        It is missing where a predictor is, unless the model fills gaps. A value far outside those
        that the model was fitted to brings a warning.

        Args:
            data: any patients who have the model's `columns`. A partitioned cohort gives a lazy
                Dask Series.
            time: for a survival model, the horizon.

        >>> hazard.predict(test, time=28)
        """
        return self._series(data, time, PREDICTS[self.model.kind], calibrated=True)

    def score(self, data: Any, time: float | None = None) -> pd.Series:
        """The model's own output, before any calibration. After balancing it is not a risk."""
        return self._series(data, time, "score", calibrated=False)

    def probabilities(self, data: Any) -> pd.DataFrame:
        """Each row's probability of each category of the outcome.

        Args:
            data: as in `predict`.

        >>> cs.multinomial("smoking ~ age + sex").fit(train).probabilities(test)
        """
        if self.model.kind != "category":
            raise OptionError("The outcome has no categories to predict. Use .predict(data).")
        cohort = self.prepare(self._new_rows(data))
        return pd.DataFrame(self.model.output(cohort, None), cohort.index, self.model.categories)

    def linear_predictor(self, data: Any) -> pd.Series:
        """Each row's sum of coefficients times predictors, with any intercept and offset.

        Args:
            data: as in `predict`.

        >>> fit.linear_predictor(test)
        """
        cohort = self.prepare(self._new_rows(data))
        return pd.Series(self.model.linear_predictor(cohort), cohort.index, name="linear_predictor")

    def evaluate(
        self,
        data: Any,
        *,
        threshold: Thresholds = None,
        time: Times = None,
        cause: Cause | None = None,
        censored: Censored = None,
        by: str | Sequence[str] | None = None,
        metrics: str | Sequence[str] | None = None,
        bootstrap: int | None = None,
        seed: int = 1,
    ) -> Performance:
        """Discrimination, calibration and classification, with their intervals.

        Args:
            data: a cohort, or a dictionary of them by name.
            threshold: the risk from which a patient is positive, or a list of them. By default the
                fit's own, or else 0.5.
            time: the horizon, or a list of them. A survival model needs one for all but concordance
                and slope.
            cause, censored: the event, where the status' other values compete with it, and the
                values that mean no event.
            by: the variables whose subgroups are also evaluated.
            metrics: those to compute, or "all".
            bootstrap, seed: the resamples for percentile intervals, and their seed.

        >>> spec.fit(train).evaluate(test, threshold=0.3, by="sex")
        """
        from covstats.evaluation.performance import Performance
        from covstats.evaluation.scored_cohort import UNNAMED, named_cohorts
        from covstats.evaluation.thresholds import at_each
        from covstats.procedures.scoring import scored_cohort

        name = self.model.analysis.name or UNNAMED

        def at(cut: float | None) -> Performance:
            scored = [
                scored_cohort(name, self.model, cohort, aim, cut)
                for cohort in named_cohorts(data)
                for aim in aims(time, cause, censored)
            ]
            return Performance.of(scored, self.model.predicting(), by, metrics, bootstrap, seed)

        return at_each(threshold, at)

    def risk_groups(
        self,
        data: Any,
        outcome: str | None = None,
        *,
        threshold: Thresholds = None,
        time: float | None = None,
    ) -> RiskGroups | Summary:
        """Kaplan-Meier curves of high against low risk, with log-rank test and hazard ratio.

        Args:
            data: the patients to group.
            outcome: for a model of a yes/no outcome, the follow-up. Without it, each group's
                observed risk is given.
            threshold: the risk from which it is high. Two, as in [0.1, 0.3], add a middle group.
            time: for a survival model, the horizon of the risks.

        >>> fit.risk_groups(test, "Surv(days, death)", threshold=0.3)
        """
        from covstats.procedures.risk_groups import of_model

        return of_model(self.model, data, outcome, threshold, time)

    def save(
        self,
        path: str | Path,
        *,
        times: Sequence[float] | float | None = None,
        keep_rows: bool = False,
        trust: Collection[str] = (),
    ) -> Path:
        """Write a model file, for `cs.load`. No patient can be recovered from it.

        Args:
            path: the file to write.
            times: where a survival model's risks must be exact. At others they are close.
            keep_rows: keep the exact curve, and save a model that describes single patients, such
                as "knn". The file is then patient data.
            trust: the types of a plug-in's estimator, as in `cs.load`.

        >>> hazard.save("survival.covstats", times=[7, 28])
        """
        from covstats.saving.model_file import save

        return save(self.model, path, times, keep_rows, trust)

    def _series(self, data: Any, time: float | None, name: str, calibrated: bool) -> Any:
        model = self.model
        if model.kind == "category":
            raise OptionError(
                "An outcome in categories has no single risk. Use .probabilities(data)."
            )
        model.check_time(time)
        ranges = model.ranges

        def series(model: Model, cohort: Cohort) -> pd.Series:
            warn_of_far_values(ranges, cohort)
            score = model.output(model.prepare(cohort), time)
            return pd.Series(
                model.calibrated(score) if calibrated else score, cohort.index, name=name
            )

        cohort: Any = model.as_trained(data)
        if not cohort.partitioned:
            with self._naming_damage():
                return series(model, cohort)
        lean, empty = model.for_partitions(), pd.Series([], dtype=float, name=name)
        cohort.parts(
            model.columns
        )  # a column that is lacking is named now, not when it is computed
        return cohort.lazily(model.columns, lambda part: series(lean, part), empty)

    def _new_rows(self, data: Any) -> Cohort:
        cohort = self.model.as_trained(data)
        if not cohort.partitioned:
            warn_of_far_values(self.model.ranges, cohort)
        return cohort

    def _or_training(self, data: Any) -> Cohort:
        return self.model.training if data is None else self.model.as_trained(data, outcome=True)

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, CovstatsError) or self.model.cohort is not None:
                raise
            raise FileError(f"The model's file seems to be damaged: {error!r:.200}") from error
