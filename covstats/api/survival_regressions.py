"""The calls that specify a regression of the time to an event."""

from __future__ import annotations

from typing import Any, Literal

from covstats.api.fluent import Specification
from covstats.api.regressions import specify
from covstats.core.family import Intervals
from covstats.errors import check_choice
from covstats.families.cause_specific import CauseSpecific
from covstats.families.cox import Cox, Frailty, Ties
from covstats.families.fine_gray import FineGray
from covstats.families.parametric import LogNormal, Weibull
from covstats.formula import level_name, take_option
from covstats.formula.causes import Cause, Censored, censored_levels


def cox(
    formula: str,
    *,
    exposure: str | None = None,
    ties: Ties = "efron",
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    frailty: str | None = None,
    firth: bool = False,
    intervals: Intervals | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Hazard ratios for `Surv(time, event)` or `Surv(start, stop, event)`. R's `coxph`.

    Args:
        formula: it may hold `strata()`, `offset()` and `(1 | site)`.
        ties: "efron" or "breslow".
        frailty: a column whose values each get a Gaussian random effect, as `(1 | site)` gives.
        exposure, weights, frequencies, cluster, firth, intervals, confidence: as in `logistic`.

    >>> cs.cox("Surv(days, death) ~ treated + age + strata(site)", exposure="treated").fit(cohort)
    """
    formula, frailty = take_option(formula, "frailty", frailty)
    options: dict[str, Any] = {"firth": firth, "intervals": intervals, "confidence": confidence}
    family = (
        Cox(ties=ties, **options)
        if frailty is None
        else Frailty(frailty=frailty, ties=ties, **options)
    )
    return specify("cox", formula, family, exposure, weights, frequencies, cluster)


def fine_gray(
    formula: str,
    cause: Cause = 1,
    *,
    exposure: str | None = None,
    censored: Censored = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Subdistribution hazard ratios for one of several competing causes. R's `cmprsk::crr`.

    `predict` gives the cause's cumulative incidence.

    Args:
        formula: its outcome is `Surv(time, status)`, whose status names what ended follow-up.
        cause: the value of the status that is the event.
        censored: the value or values that mean no event. Among numbers it is 0 by default.
        exposure, weights, frequencies, cluster, confidence: as in `logistic`.

    >>> cs.fine_gray("Surv(days, status) ~ age + sex", "Died", censored="In hospital").fit(cohort)
    """
    family = FineGray(
        cause=level_name(cause), censored=censored_levels(censored), confidence=confidence
    )
    return specify("fine_gray", formula, family, exposure, weights, frequencies, cluster)


def cause_specific(
    formula: str,
    cause: Cause = 1,
    *,
    exposure: str | None = None,
    censored: Censored = None,
    ties: Ties = "breslow",
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    confidence: float = 0.95,
) -> Specification:
    """A Cox model for each cause in `Surv(time, status)`. R's `riskRegression::CSC`.

    `predict` gives one cause's cumulative incidence, from all the models together.

    Args:
        cause: the one whose hazard ratios and risks are shown. `fit.for_cause` turns to another.
        formula, censored: as in `fine_gray`.
        ties: "breslow" or "efron".
        exposure, weights, frequencies, cluster, confidence: as in `logistic`.

    >>> cs.cause_specific("Surv(days, status) ~ age", "Died", censored="In hospital").fit(cohort)
    """
    family = CauseSpecific(
        cause=level_name(cause),
        censored=censored_levels(censored),
        ties=ties,
        confidence=confidence,
    )
    return specify("cause_specific", formula, family, exposure, weights, frequencies, cluster)


def parametric(
    formula: str,
    distribution: Literal["weibull", "lognormal"] = "weibull",
    *,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Time ratios from an accelerated failure time model of `Surv(time, event)`. R's `survreg`.

    A ratio above 1 means a later event.

    Args:
        formula: its times must be above zero.
        distribution: "weibull" or "lognormal".
        exposure, weights, frequencies, cluster, confidence: as in `logistic`.

    >>> cs.parametric("Surv(days, death) ~ age + sex", "lognormal").fit(cohort)
    """
    check_choice("distribution", distribution, ("weibull", "lognormal"))
    family = (Weibull if distribution == "weibull" else LogNormal)(confidence=confidence)
    return specify("parametric", formula, family, exposure, weights, frequencies, cluster)
