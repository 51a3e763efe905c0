"""Regression by maximum likelihood: what logistic, Cox and their relatives share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, TypeVar

import numpy as np

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.engine.firth import Firth
from covstats.engine.matrix import Matrix
from covstats.engine.newton import Likelihood, Maximum, NoConvergence, maximise
from covstats.errors import (
    DataError,
    FitError,
    FormulaError,
    OptionError,
    check_choice,
    check_share,
    examples,
)
from covstats.formula import Design, Formula, ModelData
from covstats.models.base import methods
from covstats.models.base.sampling import sampling_note, sampling_of
from covstats.models.base.specification import Specification
from covstats.models.regressions.multiple_imputation import MultipleImputation
from covstats.models.regressions.regression_fit import FittedRows, RegressionFit
from covstats.prose import in_sentence
from covstats.result import Record

MAX_COLUMNS = 5_000

AnyRegressionFit = TypeVar("AnyRegressionFit", bound=RegressionFit, covariant=True)
Intervals = Literal["wald", "profile"]


@dataclass(frozen=True, kw_only=True)
class Regression(Specification[AnyRegressionFit]):
    firth: bool = False
    intervals: Intervals | None = None  # by default Wald's, and profile intervals with `firth`
    confidence: float = 0.95

    title: ClassVar[str]
    measure: ClassVar[str]  # what a table's estimates are called
    abbreviation: ClassVar[str]
    predicts: ClassVar[str] = "risk"
    has_events: ClassVar[bool] = True  # the outcome is an event, or a count of events
    ratios: ClassVar[bool] = True  # tables show the coefficients' exponentials
    takes_frequencies: ClassVar[bool] = True  # the likelihood itself can weight rows by them
    scales_sandwich: ClassVar[bool] = True  # for the number of clusters
    true_likelihood: ClassVar[bool] = True  # otherwise errors are robust, and tests are Wald's

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.firth, bool):
            raise OptionError(f"firth must be True or False, not {self.firth!r}.")
        if self.intervals is not None:
            check_choice("intervals", self.intervals, ("wald", "profile"))
        check_share("confidence", self.confidence)
        if self.weights or self.cluster or not self.true_likelihood:
            self._check_robust("This model or its weights or clusters need robust errors")

    def impute_multiple(
        self,
        imputations: int = 20,
        *,
        auxiliary: Sequence[str] = (),
        iterations: int = 10,
        seed: int = 1,
    ) -> MultipleImputation:
        """Impute missing predictors by chained equations, and pool by Rubin's rules. R's `mice`.

        `auxiliary` names further columns that help to impute but stay out of the model.
        """
        columns = (auxiliary,) if isinstance(auxiliary, str) else tuple(auxiliary or ())
        return MultipleImputation(self, imputations, columns, iterations, seed)

    @property
    def profiled(self) -> bool:
        return self.intervals == "profile" or (self.firth and self.intervals is None)

    @abstractmethod
    def likelihood(self, data: ModelData, x: Matrix) -> Likelihood:
        """The likelihood of `data`, whose design matrix is `x`."""

    @abstractmethod
    def describe(self, data: ModelData) -> str:
        """The model in a sentence or two, for the methods."""

    @abstractmethod
    def _fit_class(self) -> type[AnyRegressionFit]: ...

    def _estimate(self, formula: Formula, cohort: Cohort) -> AnyRegressionFit:
        return self.fit_rows(*self.prepare(formula, cohort))

    def prepare(self, formula: Formula, cohort: Cohort) -> tuple[ModelData, Cohort]:
        """The rows to fit, and the cohort that they index."""
        return self.sampled_rows(formula, cohort, self.coding, repeat=not self.takes_frequencies)

    def fit_rows(self, data: ModelData, cohort: Cohort) -> AnyRegressionFit:
        """Fit to rows that are already chosen and coded."""
        check_width(data)
        if self.has_events and not data.events:
            raise FitError(
                f"None of the {data.n:,} rows has the event ({data.outcome.definition})."
            )
        x, centres = data.centre()
        try:
            maximum = self.solve(data, x)
        except NoConvergence as error:
            columns = data.design.columns
            names = examples(columns[j].name for j in error.suspects if j < len(columns))
            raise FitError(f"{error} Look at {names}." if names else str(error)) from None
        estimates = maximum.transformed(self.uncentring(centres, data.design, len(maximum.beta)))
        sample = methods.sample_of(self.title, data, cohort, self.has_events)
        sampled = sampling_note(data, maximum.robust)
        return self._fit_class()(
            specification=self,
            formula=data.formula,
            sample=sample,
            made=cohort.record(sample) + Record(methods.of_regression(self, data, sampled)),
            cautions=methods.cautions(data.design, estimates),
            cohort=cohort,
            design=data.design,
            outcome=in_sentence(data.outcome.label),
            definition=data.outcome.definition,
            missing=dict(data.missing),
            centres=centres,
            maximum=maximum,
            notes=tuple(note for note in (methods.missing_note(data), sampled) if note),
            df=self.residual_df(data, maximum),
            data=FittedRows.of(data, cohort),
        )

    def solve(self, data: ModelData, x: Matrix) -> Maximum:
        """The estimates for the centred matrix `x`, with the covariance that the sampling needs.

        Parameters that belong to no column, such as thresholds, come after the others. To save
        memory, `x` may be overwritten.
        """
        likelihood, sampling = self.likelihood(data, x), sampling_of(data)
        if self.true_likelihood and not sampling.robust:
            return Firth(likelihood).maximum() if self.firth else self.maximise(likelihood)
        self._check_robust("Patients have several rows, which needs robust errors")
        maximum = self.maximise(likelihood)
        beta, bread = maximum.beta, maximum.inverse_information
        spread = likelihood.parts.total(lambda part: part.robust_covariance(beta, bread, sampling))
        return maximum.sandwiched(spread * self.small_sample_factor(data, maximum))

    def maximise(self, likelihood: Likelihood) -> Maximum:
        return maximise(likelihood)

    def small_sample_factor(self, data: ModelData, maximum: Maximum) -> float:
        """What a robust variance is multiplied by: G / (G - 1) for G clusters, as in `vcovCL`."""
        count = sampling_of(data).cluster_count
        return count / (count - 1) if count and self.scales_sandwich else 1

    def residual_df(self, data: ModelData, maximum: Maximum) -> float:
        return np.inf

    def uncentring(self, centres: Array, design: Design, size: int) -> Array:
        """The matrix that turns the `size` parameters for centred columns into the design's."""
        matrix = np.eye(size)
        if design.intercept:
            matrix[0, : design.width] -= centres
        return matrix

    def _check_robust(self, reason: str) -> None:
        if self.firth:
            raise OptionError(
                f"{reason}, and those are far too small in the sparse data that firth=True is "
                "for. Pool rare levels instead, or fit one row for each patient."
            )
        if self.profiled:
            raise OptionError(f'{reason}, which give no profile intervals. Use intervals="wald".')


def check_width(data: ModelData) -> None:
    if data.design.width > MAX_COLUMNS:
        raise DataError(
            f"The design has {data.design.width:,} columns, over the limit of "
            f"{MAX_COLUMNS:,} for a regression. Pool rare levels, or use cs.lasso."
        )


def without_intercept(data: ModelData) -> ModelData:
    """For a model in which thresholds or matched sets take the intercept's place."""
    if not data.formula.intercept:
        raise FormulaError("This model has no intercept to remove. Leave out the 0 or the - 1.")
    return replace(data, design=replace(data.design, intercept=False))
