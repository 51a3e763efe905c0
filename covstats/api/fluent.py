"""A specification says what to fit and holds no data. Fitting it gives a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar, overload

import pandas as pd

from covstats.api.bedside_verbs import BedsideVerbs
from covstats.api.step_verbs import StepVerbs
from covstats.cohort import Cohort, as_cohort
from covstats.core.analysis import Analysis
from covstats.errors import OptionError, warn
from covstats.evaluation.aims import Times, aims
from covstats.families.lasso.penalised import Lasso, LassoModel
from covstats.formula import level_name
from covstats.formula.causes import Cause, Censored
from covstats.learners.recipe import Recipe
from covstats.procedures import pipeline
from covstats.procedures.imputed import compare_imputed
from covstats.procedures.pooling import PooledRegression
from covstats.procedures.recalibration import recalibrate
from covstats.procedures.vote import Vote
from covstats.result import Result, Summary
from covstats.steps import imputation_check

if TYPE_CHECKING:
    from covstats.evaluation.cross_validation import CrossValidation
    from covstats.evaluation.site_validation import SiteValidation
    from covstats.evaluation.validation import Validation
    from covstats.procedures.over_time import OverTime

Part = TypeVar("Part")
Metrics = str | Sequence[str] | None
_NOT_PENALISED = "Only a model from cs.lasso has a penalty."


@dataclass(frozen=True)
class Specification(StepVerbs):
    """A model and its steps. Each verb returns a new specification.

    However the verbs are chained, they run as drop_missing, the screen, impute, then transform and
    select as written, then balance, tune, calibrate and threshold.

    >>> cs.model("death ~ age + crp + urea", "lda").impute().threshold(0.3)
    """

    @property
    def formula(self) -> str:
        """The formula, as it was written."""
        return self.analysis.formula

    def named(self, name: str) -> Specification:
        """The specification under a name, which reports, titles and legends call it by.

        Args:
            name: such as "LASSO" or "Age only".

        >>> spec.named("Fully adjusted")
        """
        return Specification(_named(self.analysis, name))

    def fit(self, data: Any) -> Fit:
        """Learn every step, and fit the model.

        Args:
            data: a cohort, or a pandas or polars frame.

        >>> spec.fit(cohort)
        """
        cohort = as_cohort(data)
        self.analysis.forewarn(len(cohort))
        model = pipeline.fit(self.analysis, cohort)
        for caution in model.cautions:
            warn(caution)
        return Fit(model)

    @overload
    def validate(self, data: Any, *, time: Sequence[float], **options: Any) -> OverTime: ...
    @overload
    def validate(
        self, data: Any, *, folds: int | None = None, repeats: int = 1, **options: Any
    ) -> CrossValidation: ...
    @overload
    def validate(self, data: Any, *, bootstrap: int, **options: Any) -> Validation: ...
    @overload
    def validate(self, data: Any, *, site: str, **options: Any) -> SiteValidation: ...
    def validate(  # type: ignore[misc]
        self,
        data: Any,
        *,
        folds: int | None = None,
        repeats: int = 1,
        bootstrap: int | None = None,
        site: str | None = None,
        time: Times = None,
        cause: Cause | None = None,
        censored: Censored = None,
        metrics: Metrics = None,
        seed: int = 1,
    ) -> Result:
        """Honest performance, from refitting every step in each resample.

        Choose one of `folds`, `bootstrap` and `site`.

        Args:
            data: the development cohort.
            folds, repeats: cross-validation, stratified by outcome; by default 10 folds, once.
            bootstrap: the resamples for Harrell's correction for optimism.
            site: a column whose values are left out in turn, and then pooled.
            time, cause, censored, metrics: as in `Fit.evaluate`.
            seed: of the resamples.

        >>> spec.validate(cohort, folds=5)
        """
        from covstats.procedures.over_time import gathered
        from covstats.procedures.validating import ResamplePlan, validate

        scheme = ResamplePlan(folds, repeats, bootstrap, site, seed)
        found = validate(self.analysis, data, scheme, aims(time, cause, censored), metrics)
        return gathered(found, metrics is not None)

    def path(self, data: Any) -> Summary:
        """A LASSO's coefficients at every penalty, without choosing one. `.plot()` is the trace.

        Args:
            data: the rows to fit.

        >>> cs.lasso("death ~ age + sex + urea").path(cohort)
        """
        return _only(Lasso, self.analysis, _NOT_PENALISED).path(as_cohort(data))


class Fit(BedsideVerbs):
    """Any fitted model. Each verb either works, or says why it has no meaning for the model.

    >>> cs.logistic("death ~ age + sex").fit(cohort)
    """

    def named(self, name: str) -> Fit:
        """The fit under a name, which reports, titles and legends call it by.

        Args:
            name: such as "LASSO" or "Age only".

        >>> fit.named("Fully adjusted")
        """
        return type(self)(replace(self.model, analysis=_named(self.model.analysis, name)))

    @property
    def specification(self) -> Specification:
        """What was fitted, to fit again."""
        return Specification(self.model.analysis)

    @property
    def tuned(self) -> Specification:
        """The specification with the parameters that tuning found, to refit without a search."""
        return Specification(self.model.settled())

    @property
    def training(self) -> Cohort:
        """The rows that it was fitted to, before any imputation or transformation."""
        return self.model.training

    @property
    def estimator(self) -> Any:
        """A learner's fitted scikit-learn or scikit-survival object."""
        if not self.model.estimator:
            raise OptionError("Only a model from cs.model has a library's estimator.")
        if isinstance(estimator := self.model.estimator[0].learner.estimator, Recipe):
            raise OptionError(
                "A model file holds a learner's numbers, not its library's estimator. To get one, "
                "fit again: model.specification.fit(cohort).estimator."
            )
        return estimator

    @property
    def penalty(self) -> float:
        """A LASSO's, as glmnet's lambda."""
        return _only(LassoModel, self.model, _NOT_PENALISED).penalty

    @property
    def members(self) -> tuple[Fit, ...]:
        """Each member of an ensemble as a fit of its own, with the steps that they share."""
        return tuple(map(Fit, self._vote.members()))

    @property
    def weights(self) -> tuple[float, ...]:
        """Each member's share of an ensemble's vote."""
        return self._vote.weights

    @property
    def fits(self) -> tuple[Fit, ...]:
        """After multiple imputation, the fit to each completed cohort."""
        reason = "Only a regression after impute_multiple() has imputations."
        return tuple(map(Fit, _only(PooledRegression, self.model, reason).fits))

    def completed(self) -> list[pd.DataFrame]:
        """After multiple imputation, the imputed versions of the cohort.

        >>> cs.logistic("death ~ age + bmi").impute_multiple(2).fit(cohort).completed()
        """
        return [fit.model.training.frame for fit in self.fits]

    def imputation(self, data: Any = None) -> Summary:
        """Observed against imputed values.

        Args:
            data: by default, the training rows.

        >>> cs.logistic("death ~ age + bmi").impute().fit(train).imputation(test)
        """
        if isinstance(self.model, PooledRegression) and data is None:
            return compare_imputed(self.model)
        return imputation_check.compare_imputed(self.model.learnt, self._or_training(data))

    def for_cause(self, cause: Cause) -> Fit:
        """The same cause-specific models, with the hazard ratios and risks of another cause.

        Args:
            cause: a value of the status.

        >>> rate.for_cause("Discharged")
        """
        if not self.model.has_rivals:
            raise OptionError("Only a fit from cs.cause_specific has a model for each cause.")
        return type(self)(self.model.for_cause(level_name(cause)))

    def recalibrate(self, data: Any, method: str = "intercept") -> Fit:
        """The fit adjusted to a new cohort.

        The new fit's `tidy` gives what is applied to the original's log odds or log hazard.

        Args:
            data: the new patients, with their outcomes.
            method: "intercept", or "slope" for an intercept and a slope. For a Cox model, the
                baseline hazard takes the intercept's place.

        >>> spec.fit(train).recalibrate(test, "slope")
        """
        return type(self)(recalibrate(self.model, data, method))

    def shrink(self, factor: float | None = None, *, bootstrap: int = 200, seed: int = 1) -> Fit:
        """The fit with its coefficients shrunk, and a new intercept or baseline hazard.

        Args:
            factor: what multiplies every coefficient. By default, the calibration slope after a
                bootstrap of every step.
            bootstrap, seed: that bootstrap's resamples, and their seed.

        >>> fit.shrink(0.9).equation()
        """
        from covstats.procedures.shrinkage import shrink

        return type(self)(shrink(self.model, factor, bootstrap, seed))

    def path(self) -> Summary:
        """A LASSO's coefficients at every penalty. Its `.plot()` is the trace.

        >>> cs.lasso("death ~ age + sex + urea", folds=3).fit(cohort).path()
        """
        return _only(LassoModel, self.model, _NOT_PENALISED).path()

    def cross_validation(self) -> Summary:
        """A LASSO's held-out error at every penalty. Its `.plot()` marks both rules' choices.

        >>> cs.lasso("death ~ age + sex + urea", folds=3).fit(cohort).cross_validation()
        """
        return _only(LassoModel, self.model, _NOT_PENALISED).cross_validation()

    @property
    def _vote(self) -> Vote:
        return _only(Vote, self.model, "Only an ensemble has members.")


def _named(analysis: Analysis, name: str) -> Analysis:
    if not isinstance(name, str) or not name.strip():
        raise OptionError(f"A model's name must be some text, not {name!r}.")
    return replace(analysis, name=name.strip())


def _only(kind: type[Part], value: object, reason: str) -> Part:
    """For the parts that just one kind of model has."""
    if not isinstance(value, kind):
        raise OptionError(reason)
    return value
