"""Survival and cumulative incidence in sentences."""

from __future__ import annotations

import math

import pandas as pd

from covstats.curves.competing_risks import IncidenceCurves
from covstats.curves.group_curves import GroupCurves
from covstats.curves.product_limit import SurvivalCurves
from covstats.facts import CurveTests
from covstats.prose import listing, moment
from covstats.render import Estimate
from covstats.report.voice import Voice

_MOST_GROUPS, _MOST_CAUSES = 3, 3


def survival(result: SurvivalCurves, voice: Voice) -> str:
    medians, time = result.medians().tidy(), result.round_time
    events, spared = medians["events"], medians["n"] - medians["events"]
    if len(medians) > _MOST_GROUPS or voice.hides(*events, *spared):
        return ""
    if not time or voice.withholds(result.table([time])):
        return ""
    at = moment(time, result.groups.data.outcome.time_label)
    shares = _by_group(result, result.tidy([time]), "survival", voice)
    p_value = result.logrank().tidy()["p_value"].iloc[0] if _is_tested(result) else math.nan
    test = _test("log-rank", p_value, voice)
    return voice.cited(f"The Kaplan-Meier estimate of survival at {at} was {shares}{test}")


def incidence(result: IncidenceCurves, voice: Voice) -> str:
    """At the time that its table shows."""
    time = result.round_time
    if len(result.curves) > _MOST_GROUPS or len(result.causes) > _MOST_CAUSES:
        return ""
    if not time or voice.withholds(result.table()):
        return ""
    tests = result.gray().tidy()["p_value"] if _is_tested(result) else None
    causes = result.tidy([time]).groupby("cause", sort=False)
    first, *others = (
        f"of “{label}” was {_by_group(result, own, 'incidence', voice)}"
        + ("" if tests is None else _test("Gray's test", tests.iloc[k], voice))
        for k, (label, (_, own)) in enumerate(zip(result.cause_labels, causes, strict=True))
    )
    at = moment(time, result.groups.data.outcome.time_label)
    opening = voice.cited(f"At {at}, the cumulative incidence {first}")
    return " ".join([opening, *(f"That {text}." for text in others)])


def _by_group(result: GroupCurves, found: pd.DataFrame, column: str, voice: Voice) -> str:
    parts = [
        voice.estimate(Estimate(value, low, high, percent=True), result.specification.confidence)
        for value, low, high in found[[column, "conf_low", "conf_high"]].to_numpy()
    ]
    if parts[1:]:
        parts = [f"{part} {who}" for part, who in zip(parts, result.groups.in_words, strict=True)]
    return listing(parts)


def _is_tested(result: GroupCurves) -> bool:
    return any(isinstance(fact, CurveTests) for fact in result.record().facts)


def _test(name: str, p_value: float, voice: Voice) -> str:
    return "" if math.isnan(p_value) else f" ({name} {voice.style.p_text(p_value)})"
