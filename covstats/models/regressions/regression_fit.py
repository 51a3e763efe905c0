"""A fitted regression: its coefficients, tables, tests and predictions."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.engine.blocks import Array, linear_predictor
from covstats.engine.matrix import DesignMatrix
from covstats.engine.newton import Likelihood, Maximum
from covstats.errors import OptionError
from covstats.formula import Design, DesignRows, ModelData, PartitionedData, Variable, replay
from covstats.models.base.fit import NO_ROWS, Fit
from covstats.models.effects import (
    contrasts,
    diagnostics,
    dose_response,
    inference,
    regression_table,
    subgroups,
    term_tests,
)
from covstats.models.effects.crude import crude_fits
from covstats.render import Cell, Style, Table
from covstats.result import Exhibit, Finding, Summary

if TYPE_CHECKING:
    from covstats.models.effects.dose_response import DoseResponse
    from covstats.models.regressions.regression import Regression
    from covstats.render.figure import Figure


@dataclass(frozen=True, eq=False)
class FittedRows(ModelData):
    cohort: Cohort  # what `rows` index: the training cohort after any steps

    @classmethod
    def of(cls, data: ModelData, cohort: Cohort) -> FittedRows:
        if isinstance(data, PartitionedData):  # which knows its cohort already
            return data  # type: ignore[return-value]
        parts = {field.name: getattr(data, field.name) for field in fields(ModelData)}
        return cls(**parts, cohort=cohort)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RegressionFit(Fit):
    specification: Regression[Any]
    design: Design
    definition: str  # what counts as the event
    missing: dict[str, int]  # by label, the rows that lacked it
    centres: Array  # subtracted from the design's columns, for accuracy
    maximum: Maximum  # in terms of the centred columns
    df: float = np.inf  # of Student's t, for tests and intervals; infinite for the normal
    data: FittedRows | None = None

    @functools.cached_property
    def estimates(self) -> Maximum:
        """The maximum in terms of the design's own columns."""
        return self.maximum.transformed(self.uncentring)

    @property
    def uncentring(self) -> Array:
        return self.specification.uncentring(self.centres, self.design, len(self.maximum.beta))

    @property
    def robust(self) -> bool:
        """Whether standard errors are sandwich estimates."""
        return self.maximum.robust

    @property
    def true_likelihood(self) -> bool:
        """Whether likelihood ratios mean anything: not with sampling weights or clusters."""
        return self.specification.true_likelihood and not self.robust

    @property
    def loglik(self) -> float:
        return self.maximum.loglik

    @property
    def aic(self) -> float:
        term_tests.check_likelihood(self, "AIC")
        return -2 * self.loglik + 2 * int((~self.maximum.aliased).sum())

    @property
    def rows(self) -> FittedRows:
        if self.data is None:
            raise OptionError(NO_ROWS)
        return self.data

    @property
    def example_rows(self) -> FittedRows:
        """The rows, for what takes only typical values from them and estimates nothing."""
        return self.rows

    def likelihood(self) -> Likelihood:
        """The likelihood, rebuilt on request so that a fit does not keep its design matrix."""
        return self.specification.likelihood(self.rows, self.matrix(self.rows))

    def matrix(self, rows: DesignRows) -> DesignMatrix:
        """The centred design matrix of any rows."""
        return rows.centred(self.centres)

    def centred_predictor(self, rows: DesignRows) -> Array:
        """The linear predictor of the centred columns, to which a baseline hazard belongs."""
        return linear_predictor(self.matrix(rows), self.maximum.beta, rows.offset())

    def tidy(self, exponentiate: bool = False) -> pd.DataFrame:
        """One row for each coefficient. One that cannot be estimated has missing values.

        With `exponentiate`, estimates and limits are ratios; errors stay on the log scale.
        """
        table = self._coefficients.copy()
        if exponentiate and not self.specification.ratios:
            raise OptionError("A linear model's coefficients are differences, not logs of ratios.")
        if exponentiate:
            with np.errstate(over="ignore"):
                table[inference.INTERVAL] = np.exp(table[inference.INTERVAL])
        return table

    @functools.cached_property
    def _coefficients(self) -> pd.DataFrame:
        return inference.coefficients(self)

    def wald(self, weights: Array) -> dict[str, Array]:
        """The numeric columns of `tidy` for each row of `weights` times the coefficients."""
        return inference.contrasts(self, weights)

    def joint_p_value(self, columns: slice | Array) -> float:
        """Wald's test that several coefficients are all zero."""
        return inference.p_value(*inference.joint_test(self, columns), self.df)

    def term_tests(self) -> Summary:
        """Test each term, given all terms that do not contain it.

        By likelihood ratio; by Wald's test with robust errors, and by F in a linear model.
        """
        return term_tests.term_tests(self)

    def counts(self, variable: Variable) -> dict[int | None, Cell]:
        """The patients, and any events, that the table shows for each level of a variable."""
        return regression_table.counts_of(self, variable)

    def contrast(
        self, values: Mapping[str, Any], versus: Mapping[str, Any] | None = None
    ) -> Summary:
        """One patient against another, as in `contrast({"age": 70}, versus={"age": 50})`.

        Without `versus`, a weighted sum of coefficients: `contrast({"stageC": 1, "stageB": -1})`.
        """
        return contrasts.contrast(self, values, versus)

    def trend(self, factor: str, scores: contrasts.Scores | None = None) -> Summary:
        """Test for trend, with a factor's levels scored 1, 2, 3, ... in their order.

        `scores` lists the levels from lowest to highest, or gives each its number.
        """
        return contrasts.trend(self, factor, scores)

    def dose_response(
        self,
        column: str,
        reference: float | None = None,
        *,
        at: Sequence[float] | None = None,
        given: Mapping[str, Any] | None = None,
    ) -> DoseResponse:
        """The effect along a spline against `reference` (the median), with a test of linearity.

        `at` chooses the table's values. `given` fixes the variables that `column` interacts with.
        """
        return dose_response.dose_response(self, column, reference, at, given)

    def subgroups(self, exposure: str, by: str | Sequence[str]) -> Summary:
        """An exposure's effect in subgroups like "sex" or "age >= 65", with interaction tests."""
        return subgroups.subgroups(self, exposure, by)

    def vif(self) -> Summary:
        """Each term's generalised variance inflation factor, as in R's car."""
        return diagnostics.vif(self)

    def influence(self) -> Summary:
        """Each row's Cook's distance, and how far it moves each coefficient."""
        return diagnostics.influence(self)

    def residuals(self, against: str | None = None) -> Summary:
        """Observed less expected, smoothed against the linear predictor or any numeric column."""
        return diagnostics.residuals(self, against)

    def coefficient_shifts(self) -> Array:
        """To first order, how far each row moves each coefficient of the centred columns."""
        scores = self.likelihood().scores(self.maximum.beta)
        return (self.maximum.inverse_information @ scores.T).T  # column-major, like the design

    def footnotes(self) -> list[str]:
        """The footnotes of the table."""
        return regression_table.notes_of(self)

    def table(self, crude: bool = False) -> Table:
        """Estimates by variable and level. `crude` adds each variable alone, on the same rows."""
        return regression_table.of_fit(self, crude)

    @functools.cached_property
    def crude_fits(self) -> list[RegressionFit]:
        return crude_fits(self)

    def forest(self, crude: bool = False) -> Figure:
        """The table as a forest plot."""
        return regression_table.forest(self.table(crude), [self.specification])

    def plot(self) -> Figure:
        return self.forest()

    def inline(self, term: str, style: Style | str | None = None) -> str:
        """One estimate for running text, such as "OR 1.32 (95% CI 1.23 to 1.42)"."""
        spec = self.specification
        estimate = regression_table.estimate_of(self, term)
        return Style.of(style).inline(spec.abbreviation, estimate, spec.confidence)

    def exhibits(self) -> list[Exhibit]:
        adjusted = len(self.design.terms) > 1
        crude = adjusted and self.data is not None
        shows: tuple[Finding, ...] = ("adjusted_estimates",) if adjusted else ("crude_estimates",)
        counts: tuple[Finding, ...] = ("events", "crude_estimates") if self.data else ()
        figures = [Exhibit(self.forest(), shows)] if self.design.terms else []
        return [Exhibit(self.table(crude), shows + counts), *figures]

    def linear_predictor(self, data: Any) -> pd.Series:
        """Each row's sum of coefficients times predictors, with any intercept and offset."""
        cohort = self.prepare(data)
        rows = replay(self.design, cohort, strata=False)
        beta = self.estimates.beta[: self.design.width]
        eta = linear_predictor(rows.matrix(), beta, rows.offset())
        return pd.Series(rows.spread(eta), cohort.index, name="linear_predictor")

    def predict(self, data: Any, time: float | None = None) -> pd.Series:
        """The risk of the event, by `time` for survival; or the expected mean or count."""
        return super().predict(data, time).rename(self.specification.predicts)

    def predict_interval(self, data: Any, time: float | None = None) -> pd.DataFrame:
        """`predict` with its confidence interval: the columns conf_low and conf_high follow it."""
        cohort = self.prepare(data)
        self._check_time(time)
        columns = [self.specification.predicts, "conf_low", "conf_high"]
        scores = self._risk_interval(cohort, time)
        risks = np.column_stack([self.calibrated(score) for score in scores.T])
        return pd.DataFrame(risks, cohort.index, columns)

    def _risk_interval(self, cohort: Cohort, time: float | None) -> Array:
        raise OptionError(f"{self.specification.title} gives no intervals for predictions.")
