"""The calls that lead from a propensity score to a weighted or matched cohort."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd
from scipy import special

from covstats.api import regressions, risk_models, survival_regressions
from covstats.api.fluent import Fit, Specification
from covstats.api.step_verbs import as_names
from covstats.cohort import Cohort, as_cohort
from covstats.effects.e_values import ComparedMeans
from covstats.engine.tally import Numbers, Tally
from covstats.errors import FormulaError, OptionError, check_seed, check_share, examples
from covstats.formula import is_call, read_variable, sides
from covstats.learners.catalogue import find_learner
from covstats.partitions import refuse
from covstats.procedures.propensity.covariate_balance import CovariateBalance, balance_of
from covstats.procedures.propensity.doubly_robust import augmented
from covstats.procedures.propensity.doubly_robust_summary import summary_of
from covstats.procedures.propensity.estimands import Estimand
from covstats.procedures.propensity.matching import Matcher
from covstats.procedures.propensity.score_estimation import ScoreEstimation, Scores
from covstats.procedures.propensity.scored_rows import LOGIT, Phase
from covstats.procedures.propensity.weighting import Weigher, check_tail
from covstats.render import Column, Count, Estimate, Row, Table
from covstats.result import Exhibit, Record, Result

if TYPE_CHECKING:
    from covstats.render.figure import Figure


def propensity(
    formula: str, learner: Any = None, *, folds: int = 5, seed: int = 1, **parameters: Any
) -> Propensity:
    """Each patient's probability of treatment, by which to weight or match a cohort.

    Args:
        formula: the treatment, and what was known before it. Of two categories, the one that is not
            the reference is the treatment.
        learner, parameters: by default logistic regression; or any learner of `cs.model`, with its
            parameters.
        folds, seed: in which a learner's scores are cross-fitted, before they are calibrated.

    >>> weighted = cs.propensity("treated ~ age + spo2").fit(cohort).weighted("ATE")
    >>> cs.logistic("death ~ treated").fit(weighted)
    """
    if sides(formula)[0] is None or is_call(sides(formula)[0], "Surv"):
        raise FormulaError("cs.propensity needs a formula such as 'treated ~ age + sex'.")
    check_seed(seed)
    if learner is None:
        if parameters:
            raise OptionError(f"{examples(parameters)} would be a learner's, but none was given.")
        return Propensity(
            ScoreEstimation(formula, regressions.logistic(formula).analysis, "", folds, seed)
        )
    analysis = risk_models.model(formula, learner, seed=seed, **parameters).analysis
    title = find_learner(learner, survival=False).title
    return Propensity(ScoreEstimation(formula, analysis, title, folds, seed))


def covariate_balance(data: Cohort | Fit, variables: str | None = None) -> CovariateBalance:
    """How alike the treatment groups were, before and after weighting or matching.

    Args:
        data: a cohort from `.weighted()` or `.matched()`, or a regression fitted to one. After
            `impute_multiple`, the differences are averaged over the imputations.
        variables: by default those of the score.

    >>> cs.covariate_balance(weighted, "~ age + I(age^2) + site")
    """
    if isinstance(data, Fit):
        fits = data.fits if data.model.is_averaged else [data]
        return balance_of([fit.model.training for fit in fits], variables)
    return balance_of([as_cohort(data)], variables)


@dataclass(frozen=True)
class Propensity:
    """How to estimate a propensity score. It holds no data.

    >>> plan = cs.propensity("treated ~ age + sex + spo2")
    """

    scoring: ScoreEstimation

    def fit(self, data: Any) -> PropensityFit:
        """Estimate the scores.

        Args:
            data: the patients, with a row each.

        >>> plan.fit(cohort)
        """
        return PropensityFit(self.scoring.fit(as_cohort(data)))


@dataclass(frozen=True, eq=False, repr=False)
class PropensityFit(Result):
    """A cohort's propensity scores. Its table and figure show how the groups overlap.

    >>> scores = cs.propensity("treated ~ age + sex + spo2").fit(cohort)
    """

    estimated: Scores

    @property
    def scores(self) -> Any:
        """The probability of treatment, for each patient who has one. It is lazy in partitions."""
        own: Any = self.estimated
        if own.cohort.partitioned:
            empty = pd.Series([], dtype=float, name="propensity")
            return own.cohort.lazily(
                [LOGIT], lambda part: special.expit(part.column(LOGIT)).rename(empty.name), empty
            )
        return pd.Series(own.probability, own.cohort.index, name="propensity")

    @property
    def regression(self) -> Fit:
        """The logistic regression of the treatment."""
        if self.estimated.model is None:
            raise OptionError("A learner's scores come from one model for each fold.")
        return Fit(self.estimated.model)

    def trimmed(self, below: float = 0.1) -> PropensityFit:
        """Without the patients whose score is extreme, and fitted again.

        Args:
            below: the least score that stays. Those as near to 1 leave too.

        >>> scores.trimmed(0.1)
        """
        check_tail("below", below, 0.1)
        own = self.estimated
        return PropensityFit(replace(own.scoring, trim=below).fit(own.source))

    def weighted(
        self,
        estimand: str = "ATE",
        *,
        stabilise: bool = True,
        truncate: float | None = None,
        lost: str | None = None,
    ) -> Cohort:
        """The cohort with the column `propensity_weight`, which its analyses then use.

        Args:
            estimand: whom the effect is about: everyone ("ATE"), the treated ("ATT"), or the
                patients who could well have had either treatment ("overlap").
            stabilise: scale the ATE's weights by each group's share, so that their mean is near 1.
            truncate: such as 0.01, to bring weights back to their 1st and 99th centiles.
            lost: a model of loss to follow-up, such as "is.na(death) ~ treated + age". The lost
                leave the cohort, and the others are weighted to stand for them.

        >>> scores.weighted("ATT")
        """
        return Weigher(Estimand.named(estimand), stabilise, truncate, lost).apply(self.estimated)

    def matched(
        self,
        caliper: float | None = 0.2,
        *,
        ratio: int = 1,
        exact: Sequence[str] | str = (),
        scale: str = "logit",
    ) -> Cohort:
        """The matched patients, with the column `matched_set`, which their analyses then use.

        Matching is to the nearest neighbour, without replacement, as in R's MatchIt.

        Args:
            caliper: the farthest that a control may be, in standard deviations of the score.
            ratio: the most controls for each treated patient.
            exact: columns on which a set's patients must agree.
            scale: match on the "logit" of the score, or on the "probability" itself.

        >>> scores.matched(caliper=0.1, exact=["sex"])
        """
        if self.estimated.cohort.partitioned:
            refuse("Matching")
        return Matcher(caliper, ratio, as_names(exact), scale).apply(self.estimated)

    def doubly_robust(
        self,
        outcome: str | Specification,
        estimand: str = "ATE",
        *,
        time: float | None = None,
        confidence: float = 0.95,
    ) -> ComparedMeans:
        """Risks or means under each treatment, which are right if either of two models is.

        Args:
            outcome: a formula, for logistic, linear or Cox regression as the outcome requires; or a
                specification, such as a learner's, which is cross-fitted. The treatment is added
                unless it is there.
            estimand: as for `weighted`.
            time: for a survival outcome, when the risks are compared.
            confidence: the level of the intervals.

        >>> scores.doubly_robust("Surv(days, death) ~ age + spo2", time=14)
        """
        check_share("confidence", confidence)
        if self.estimated.cohort.partitioned:
            refuse("A doubly robust estimate")
        if not isinstance(outcome, Specification):
            outcome = _regression_for(outcome, self.estimated.source)
        target = Estimand.named(estimand)
        found = augmented(self.estimated, outcome.analysis, target, time)
        return summary_of(found, target, time, confidence)

    def tidy(self) -> pd.DataFrame:
        """For each group, its `level` of the treatment, `n`, and the quartiles of its scores.

        >>> scores.tidy()
        """
        own = self.estimated

        def of_group(treated: bool) -> Tally:
            each = own.each().map(lambda some: some.probability[some.treated == treated])
            return Numbers(each, "The score").tally()

        scores = [of_group(False), of_group(True)]
        quartiles = [x.quantile([0, 0.25, 0.5, 0.75, 1]) for x in scores]
        found = pd.DataFrame({"level": own.treatment.levels, "n": [*map(len, scores)]})
        return found.join(pd.DataFrame(quartiles, columns=["min", "q1", "median", "q3", "max"]))

    def table(self) -> Table:
        rows = [
            Row([row["level"], Count(row["n"]), Estimate(row["median"], row["q1"], row["q3"])])
            for row in self.tidy().to_dict("records")
        ]
        headers = self.estimated.treatment.label, "Patients", "Score, median (IQR)"
        notes = [method.text for method in Record(self.estimated.facts[-1:]).methods]
        return Table("Propensity scores", [*map(Column, headers)], rows, notes, fewest=self._fewest)

    def plot(self) -> Figure:
        """The scores of both groups.

        >>> scores.plot()
        """
        from covstats.render.balance_plots import overlap_plot

        own = self.estimated
        panel = {"": Phase.of(own.each())[2:]}
        figure = overlap_plot(panel, own.groups, caption="Overlap of the propensity scores")
        return figure.resting_on(self._fewest)

    def record(self) -> Record:
        return self.estimated.cohort.record() + Record(self.estimated.facts)

    def exhibits(self) -> list[Exhibit]:
        return [Exhibit(self.plot(), ("diagnostics",))]

    @property
    def _fewest(self) -> int:
        data = self.estimated.data
        return int(min(data.events, data.n - data.events))


def _regression_for(formula: str, cohort: Cohort) -> Specification:
    if not isinstance(formula, str) or (outcome := sides(formula)[0]) is None:
        raise FormulaError("Give the outcome's model, as in 'death ~ age + sex'.")
    if is_call(outcome, "Surv"):
        return survival_regressions.cox(formula)
    logistic = regressions.logistic(formula)
    variable, _ = read_variable(logistic.analysis.parse(cohort).outcome or outcome, cohort)
    return logistic if variable.binary or variable.levels else regressions.linear(formula)
