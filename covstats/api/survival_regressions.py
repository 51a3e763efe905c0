"""The calls that specify a regression of the time to an event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from covstats.api.fluent import Specification
from covstats.api.regressions import specify
from covstats.core.family import Intervals
from covstats.errors import OptionError, check_choice
from covstats.families.cause_specific import CauseSpecific
from covstats.families.cox import Cox, Frailty, Ties
from covstats.families.fine_gray import FineGray
from covstats.families.parametric import FreeShape, LogNormal, Weibull
from covstats.families.royston_parmar import RoystonParmar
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
    distribution: Literal["weibull", "lognormal", "gengamma"] = "weibull",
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
        formula: its times must be above zero. Events that are known only to an interval are
            `Surv(left, right, type = "interval2")`, which needs the `lifelines` extra.
        distribution: "weibull", "lognormal", or with that extra "gengamma", the generalised gamma.
        exposure, weights, frequencies, cluster, confidence: as in `logistic`.

    >>> cs.parametric("Surv(days, death) ~ age + sex", "lognormal").fit(cohort)
    """
    families: dict[str, Any] = {"weibull": Weibull, "lognormal": LogNormal, "gengamma": FreeShape}
    check_choice("distribution", distribution, families)
    family = families[distribution](confidence=confidence)
    return specify("parametric", formula, family, exposure, weights, frequencies, cluster)


def royston_parmar(
    formula: str,
    df: int | None = None,
    *,
    knots: Sequence[float] | None = None,
    exposure: str | None = None,
    weights: str | None = None,
    frequencies: str | None = None,
    cluster: str | None = None,
    confidence: float = 0.95,
) -> Specification:
    """Hazard ratios over a smooth baseline hazard. R's `flexsurvspline`; Stata's `stpm2`.

    Fitting and predicting need the `lifelines` extra.

    Args:
        formula: as in `parametric`, or with delayed entry.
        df: of the spline in log time, from 1 (a Weibull model) to 10. The default is 3.
        knots: in place of `df`, the times of all its knots, the outer two included.
        exposure, weights, frequencies, cluster, confidence: as in `logistic`.

    >>> cs.royston_parmar("Surv(days, death) ~ age + sex", df=3)
    """
    times = () if knots is None else tuple(np.ravel(knots).tolist())
    if knots is not None and (df is not None or len(times) < 2):
        raise OptionError("Give df, or else knots: at least two times, such as [1, 7, 30].")
    df = len(times) - 1 if times else 3 if df is None else df
    family = RoystonParmar(df=df, knots=times, confidence=confidence)
    return specify("royston_parmar", formula, family, exposure, weights, frequencies, cluster)
