"""The verbs of a fit that rest on a regression's coefficients and their covariance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.api.explanation_verbs import ExplanationVerbs
from covstats.core.equations import of_category
from covstats.core.exposure import Only
from covstats.core.model import PREDICTS, Model, times_of
from covstats.core.regression_model import RegressionModel
from covstats.effects import (
    contrasts,
    diagnostics,
    dose_response,
    site_effects,
    standardisation,
    subgroups,
    term_tests,
    variances,
)
from covstats.effects.checks import review
from covstats.effects.e_values import ComparedMeans
from covstats.effects.prediction_intervals import prediction_limits
from covstats.errors import OptionError
from covstats.formula.level_scores import Scores
from covstats.render import Style, Table
from covstats.result import Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure


def as_regression(model: Model, purpose: str) -> RegressionModel:
    if not isinstance(model, RegressionModel):
        raise OptionError(
            f"{purpose} needs a regression's coefficients and their covariance. "
            f"{model.without_covariance}"
        )
    return model


class RegressionVerbs(ExplanationVerbs):
    @property
    def missing(self) -> dict[str, int]:
        """For each variable of a regression, the rows that lacked it."""
        return as_regression(self.model, "missing").missing

    @property
    def robust(self) -> bool:
        """Whether standard errors are sandwich estimates."""
        return as_regression(self.model, "robust").robust

    @property
    def loglik(self) -> float:
        """The log-likelihood, which a pooled fit lacks."""
        one, *imputations = as_regression(self.model, "loglik").each
        return np.nan if imputations else one.maximum.loglik

    @property
    def aic(self) -> float:
        """Akaike's information criterion, as in R."""
        return term_tests.aic(as_regression(self.model, "AIC"))

    @property
    def scale(self) -> float:
        """The spread of log time in a parametric model. The Weibull shape is its inverse."""
        table = as_regression(self.model, "scale").tidy().set_index("term")
        if "Log(scale)" not in table.index:
            raise OptionError("Only a model from cs.parametric has a scale.")
        return float(np.exp(table["estimate"]["Log(scale)"]))

    @property
    def variance(self) -> float:
        """Of the sites' effects, in a model with one random intercept. See `variances`."""
        return variances.only(as_regression(self.model, "variance"))

    @property
    def correlation(self) -> float:
        """The working correlation of estimating equations; over imputations, its mean."""
        found = [one.maximum.correlation for one in as_regression(self.model, "correlation").each]
        if None in found:
            raise OptionError("Only a model that was fitted with correlation= has one.")
        return float(np.mean(found))

    def table(self, crude: bool | None = None, *, only: Only = None) -> Table:
        """The model for a paper.

        Args:
            crude: add the estimate of each variable alone, on the same rows.
            only: the columns or terms to show, crude and adjusted; the others are called
                adjustments. By default the `exposure`, if there is one. "." shows every term.

        >>> fit.table(crude=True)
        """
        if not crude and only is None and not isinstance(self.model, RegressionModel):
            return super().table()
        return as_regression(self.model, "crude=True" if crude else "only=").table(crude, only)

    def forest(self, crude: bool | None = None, *, only: Only = None) -> Figure:
        """A regression's table as a forest plot.

        Args:
            crude, only: as in `table`.

        >>> fit.forest(only=["sex", "smoking"])
        """
        return as_regression(self.model, "forest()").forest(crude, only)

    def inline(self, term: str, style: Style | str | None = None, *, category: Any = None) -> str:
        """One estimate for running text, such as "OR 1.32 (95% CI 1.23 to 1.42)".

        Args:
            term: a variable, or a `term` of `tidy()`.
            style: a `Style`, "lancet", "jama" or "nejm".
            category: for a multinomial model, the category of its outcome.

        >>> fit.inline("treated", "jama")
        """
        model = of_category(as_regression(self.model, "inline()"), category)
        return contrasts.inline(model, term, Style.of(style))

    def term_tests(self) -> Summary:
        """Test each term, given all terms that do not contain it.

        By likelihood ratio; by Wald's test with robust errors or imputations; by F if linear.

        >>> fit.term_tests()
        """
        return term_tests.term_tests(as_regression(self.model, "term_tests()"))

    def predict_interval(self, data: Any, time: float | None = None) -> pd.DataFrame:
        """`predict` with its confidence interval: the columns conf_low and conf_high follow it.

        An outcome in categories gives a row for each patient and `category`.

        Args:
            data, time: as in `predict`.

        >>> fit.predict_interval(test)
        """
        model = as_regression(self.model, "predict_interval()")
        model.check_time(time)
        cohort, columns = (
            model.prepare(self._new_rows(data)),
            [PREDICTS[model.kind], "conf_low", "conf_high"],
        )
        limits = prediction_limits(model, cohort, times_of(time))
        index = cohort.index.repeat(limits.shape[1])
        found = pd.DataFrame(model.calibrated(limits.reshape(-1, 3)), index, columns)
        if model.categories:
            found.insert(0, "category", np.tile(model.categories, len(cohort)))
        return found

    def standardise(
        self, exposure: str, at: Sequence[Any] | None = None, *, time: float | None = None
    ) -> ComparedMeans:
        """Average predictions with everyone at each level, and their differences and ratios.

        Args:
            exposure: the column that is set.
            at: the values to compare, the reference first. A number needs them.
            time: for a survival model, the horizon of the risks.

        >>> hazard.standardise("treated", time=28)
        """
        model = as_regression(self.model, "standardise()")
        return standardisation.standardise(model, exposure, at, time)

    def contrast(
        self,
        values: Mapping[str, Any],
        versus: Mapping[str, Any] | None = None,
        *,
        category: Any = None,
    ) -> Summary:
        """One patient against another, or a weighted sum of coefficients.

        Args:
            values: the first patient's values. Without `versus`, a weight for each `term` of
                `tidy()`.
            versus: the values in which the second patient differs.
            category: as in `inline`.

        >>> fit.contrast({"age": 70}, versus={"age": 50})
        """
        model = of_category(as_regression(self.model, "contrast()"), category)
        return contrasts.contrast(model, values, versus)

    def trend(self, factor: str, scores: Scores | None = None, *, category: Any = None) -> Summary:
        """Test for trend, with a score in a factor's place.

        Args:
            factor: a variable of the model.
            scores: its levels from lowest to highest, or a number for each. Ordered levels get 1,
                2, 3, ... by default.
            category: as in `inline`.

        >>> fit.trend("smoking", ["Never", "Former", "Current"])
        """
        model = of_category(as_regression(self.model, "trend()"), category)
        return contrasts.trend(model, factor, scores)

    def dose_response(
        self,
        column: str,
        reference: float | None = None,
        *,
        at: Sequence[float] | None = None,
        given: Mapping[str, Any] | None = None,
        category: Any = None,
    ) -> dose_response.DoseResponse:
        """The effect along a spline or polynomial, with a test of linearity.

        Args:
            column: the number.
            reference: the value that the others are compared with; by default, the median.
            at: the table's values.
            given: the values of the variables that `column` interacts with.
            category: as in `inline`.

        >>> cs.logistic("death ~ rcs(age, 4) + sex").fit(cohort).dose_response("age", 60)
        """
        model = of_category(as_regression(self.model, "dose_response()"), category)
        return dose_response.dose_response(model, column, reference, at, given)

    def subgroups(self, exposure: str, by: str | Sequence[str], *, category: Any = None) -> Summary:
        """An exposure's effect in each subgroup, with tests of interaction.

        Args:
            exposure: one term of the model.
            by: the columns or expressions that make subgroups, each in turn.
            category: as in `inline`.

        >>> fit.subgroups("treated", ["sex", "age >= 65"])
        """
        model = of_category(as_regression(self.model, "subgroups()"), category)
        return subgroups.subgroups(model, exposure, by)

    def variances(self) -> Summary:
        """The random effects' variances, with profile-likelihood intervals.

        Random intercepts also get the intraclass correlation, and the median odds, rate or hazard
        ratio, wherever the model has one.

        >>> mixed.variances()
        """
        return variances.variances(as_regression(self.model, "variances()"))

    def sites(self, group: str | None = None, term: str | None = None) -> Summary:
        """Each site's effect against a typical site, shrunk by how little it tells. R's `ranef`.

        Args:
            group: one of several groupings, as `variances().tidy()` names it.
            term: a random slope, in place of the intercept.

        >>> mixed.sites()
        """
        return site_effects.sites(as_regression(self.model, "sites()"), group, term)

    def funnel(self, group: str | None = None) -> Summary:
        """Each site's observed outcomes against those expected of its patients at a typical site.

        Its `.plot()` draws them, with the limits that chance alone would keep them in.

        Args:
            group: as in `sites`.

        >>> mixed.funnel()
        """
        return site_effects.funnel(as_regression(self.model, "funnel()"), group)

    def checks(self) -> review.Checks:
        """What a statistical reviewer would ask, each with its evidence, verdict and remedy.

        >>> hazard.checks()
        """
        return review.checks(as_regression(self.model, "checks()"))

    def vif(self) -> Summary:
        """Each term's generalised variance inflation factor, as in R's car.

        >>> fit.vif()
        """
        return diagnostics.vif(as_regression(self.model, "vif()"))

    def influence(self) -> Summary:
        """Each row's Cook's distance, and how far it moves each coefficient.

        >>> fit.influence()
        """
        return diagnostics.influence(as_regression(self.model, "influence()"))

    def residuals(self, against: str | None = None) -> Summary:
        """Observed less expected. Its `.plot()` smooths them.

        Args:
            against: any numeric column; by default, the linear predictor.

        >>> fit.residuals("age")
        """
        return diagnostics.residuals(as_regression(self.model, "residuals()"), against)
