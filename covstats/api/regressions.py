"""The calls that specify a regression."""

from __future__ import annotations

from covstats.api.fluent import Specification
from covstats.cohort.study import study_of
from covstats.core.analysis import check_outcome
from covstats.core.family import Family, Intervals
from covstats.core.model import TIMED
from covstats.core.regression import Regression
from covstats.errors import OptionError
from covstats.families.conditional_logistic import ConditionalLogistic
from covstats.families.gee import Correlation, correlated
from covstats.families.glm import Linear, Logistic, Poisson, RiskRatio
from covstats.families.multinomial import Multinomial
from covstats.families.negative_binomial import NegativeBinomial
from covstats.families.ordinal import Ordinal


def regression(
    formula: str,
    family: Family,
    *,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
) -> Specification:
    """A regression of a family of your own.

    Args:
        formula: the outcome and the terms.
        family: an instance of `covstats.extending.Family`.
        exposure, weights, frequencies, cluster: as in `logistic`.

    >>> from covstats.families.glm import Logistic  # a built-in one, in place of yours
    >>> cs.regression("death ~ age + sex", Logistic()).fit(cohort)
    """
    if not isinstance(family, Family):
        raise OptionError(f"family takes an instance of covstats.extending.Family, not {family!r}.")
    return specify("regression", formula, family, exposure, weights, frequencies, cluster)


def logistic(
    formula: str,
    *,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    correlation: Correlation | None = None,
    order: str | None = None,
    firth: bool = False,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Odds ratios for an outcome that is 0/1, true/false, yes/no or a condition. R's `glm`.

    Args:
        formula: the outcome and the terms, in R's syntax. `(1 | site)` adds a random intercept.
        exposure: the term that the study is about. Tables then call the others adjustments.
        weights: a column or expression of sampling or inverse-probability weights. Errors are then
            robust.
        frequencies: a column that says how many identical rows each row stands for.
        cluster: a column whose rows may be correlated within each value. Errors are then robust.
        correlation: "exchangeable" or "ar1", for generalised estimating equations, as in `geeglm`.
        order: for "ar1", the column of visit numbers, times or dates.
        firth: add Firth's penalty, for sparse data, as in `logistf`.
        intervals: "wald" or "profile". By default Wald's, unless `firth` is set.
        confidence: the level of the intervals.

    >>> cs.logistic("death ~ diabetes + rcs(age, 4) + sex", exposure="diabetes").fit(cohort)
    >>> cs.logistic("death ~ age + treated", cluster="site", correlation="exchangeable").fit(cohort)
    """
    family = correlated(
        Logistic(firth=firth, intervals=intervals, confidence=confidence), correlation, order
    )
    return specify("logistic", formula, family, exposure, weights, frequencies, cluster)


def risk_ratio(
    formula: str,
    *,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    correlation: Correlation | None = None,
    order: str | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Risk ratios for a yes/no outcome, by Poisson regression with robust errors (Zou, 2004).

    Args:
        formula, exposure, weights, frequencies, cluster, correlation, order, confidence: as in
            `logistic`.

    >>> cs.risk_ratio("death ~ treated + age").fit(cohort)
    """
    family = correlated(RiskRatio(confidence=confidence), correlation, order)
    return specify("risk_ratio", formula, family, exposure, weights, frequencies, cluster)


def conditional_logistic(
    formula: str,
    *,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Odds ratios within matched sets. R's `clogit`.

    The likelihood is exact for any number of cases in a set.

    Args:
        formula: with the column of sets in `strata()`.
        weights, cluster: as in `logistic`, but for whole sets.
        exposure, frequencies, intervals, confidence: as in `logistic`.

    >>> cs.conditional_logistic("death ~ treated + age + strata(site)").fit(cohort)
    """
    family = ConditionalLogistic(intervals=intervals, confidence=confidence)
    return specify("conditional_logistic", formula, family, exposure, weights, frequencies, cluster)


def poisson(
    formula: str,
    *,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    correlation: Correlation | None = None,
    order: str | None = None,
    robust: bool = False,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Rate ratios for a count. R's `glm`.

    Args:
        formula: with any person-time as `offset(log(years))`.
        robust: let the errors allow for counts that vary more than Poisson's law says.
        exposure, weights, frequencies, cluster, correlation, order, intervals, confidence: as in
            `logistic`.

    >>> cs.poisson("death ~ treated + offset(log(days))").fit(cohort.exclude("days == 0"))
    """
    family = correlated(
        Poisson(robust=bool(robust), intervals=intervals, confidence=confidence), correlation, order
    )
    return specify("poisson", formula, family, exposure, weights, frequencies, cluster)


def negative_binomial(
    formula: str,
    *,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    robust: bool = False,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Rate ratios for a count that varies more than Poisson's law says. R's `MASS::glm.nb`.

    `tidy()` ends with the dispersion, which is 1 / theta, and 0 if the counts show no extra
    variation.

    Args:
        formula, exposure, weights, frequencies, cluster, robust, intervals, confidence: as in
            `poisson`.

    >>> cs.negative_binomial("ceiling(days) ~ treated + age").fit(cohort)
    """
    family = NegativeBinomial(robust=bool(robust), intervals=intervals, confidence=confidence)
    return specify("negative_binomial", formula, family, exposure, weights, frequencies, cluster)


def linear(
    formula: str,
    *,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    correlation: Correlation | None = None,
    order: str | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Mean differences for a numeric outcome, by least squares. R's `lm`.

    Args:
        formula, exposure, weights, frequencies, cluster, correlation, order, confidence: as in
            `logistic`.

    >>> cs.linear("log(crp) ~ age + sex").fit(cohort)
    """
    family = correlated(Linear(confidence=confidence), correlation, order)
    return specify("linear", formula, family, exposure, weights, frequencies, cluster)


def ordinal(
    formula: str,
    *,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Odds ratios for being in a higher category of an ordered outcome. R's `polr`.

    Args:
        formula: its outcome is ordered by its numbers, by `cut()`, or by the `levels` of
            `factor()`.
        exposure, weights, frequencies, cluster, intervals, confidence: as in `logistic`.

    >>> cs.ordinal("cut(spo2, c(0, 88, 93, 100)) ~ age + diabetes").fit(cohort)
    """
    family = Ordinal(intervals=intervals, confidence=confidence)
    return specify("ordinal", formula, family, exposure, weights, frequencies, cluster)


def multinomial(
    formula: str,
    *,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Odds ratios for each category of an outcome against its reference. R's `nnet::multinom`.

    Args:
        formula: its outcome's reference is the first level, or the one that `cohort.reference`
            names.
        exposure, weights, frequencies, cluster, intervals, confidence: as in `logistic`.

    >>> cs.multinomial("smoking ~ age + sex").fit(cohort.reference(smoking="Never"))
    """
    family = Multinomial(intervals=intervals, confidence=confidence)
    return specify("multinomial", formula, family, exposure, weights, frequencies, cluster)


def specify(
    call: str,
    formula: str,
    family: Family,
    exposure: str | None,
    weights: str | None,
    frequencies: str | None,
    cluster: str | None,
) -> Specification:
    check_outcome(formula, survival=family.kind in TIMED, call=call)
    formula, study = study_of(formula, weights, frequencies, cluster)
    return Specification(Regression(formula, family, study=study, exposure=exposure))
