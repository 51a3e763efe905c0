"""The results in sentences. Every number is one that a result holds, and none is read as causal."""

from __future__ import annotations

import functools
import re

from covstats.api.fluent import Fit
from covstats.core.model import Model
from covstats.core.regression_model import RegressionModel
from covstats.curves.competing_risks import IncidenceCurves
from covstats.curves.product_limit import SurvivalCurves
from covstats.describe.characteristics import TableOne
from covstats.describe.study_size import StudySize
from covstats.effects.checks.review import Checks
from covstats.effects.hazard_checks import how_tested
from covstats.effects.side_by_side import SideBySide
from covstats.evaluation.performance import Performance
from covstats.evaluation.riley import SampleSize
from covstats.evaluation.validation import Validation
from covstats.explanation.equation import Equation
from covstats.procedures.comparison import Contest
from covstats.procedures.dynamic import landmarks_of
from covstats.procedures.over_time import OverTime
from covstats.procedures.points.score_model import ScoreCard
from covstats.procedures.propensity.covariate_balance import CovariateBalance
from covstats.procedures.risk_groups import RiskGroups
from covstats.prose import capitalised, in_sentence, listing, name_and_unit, spelt
from covstats.report import (
    associations,
    balance_findings,
    curve_findings,
    performance_findings,
    state_findings,
)
from covstats.report.baseline_findings import characteristics
from covstats.report.voice import Voice
from covstats.result import Result, Summary
from covstats.states.state_curves import StateCurves

_MOST_LISTED = 12
_RISK = re.compile(r"(?<=the )risk(?= ratio for )|(?<=the standardised )risk")  # never a label's


@functools.singledispatch
def findings(result: Result, voice: Voice) -> str:
    """What the result shows, citing `voice.where`. Empty if its exhibits must speak for it."""
    return ""


findings.register(TableOne, characteristics)
findings.register(SurvivalCurves, curve_findings.survival)
findings.register(IncidenceCurves, curve_findings.incidence)
findings.register(StateCurves, state_findings.state_probabilities)
findings.register(SideBySide, associations.side_by_side)
findings.register(CovariateBalance, balance_findings.balance)
findings.register(Performance, performance_findings.performance)
findings.register(Validation, performance_findings.validation)
findings.register(Contest, performance_findings.contest)
findings.register(OverTime, performance_findings.over_time)
findings.register(RiskGroups, performance_findings.risk_groups)


@findings.register
def _summary(result: Summary, voice: Voice) -> str:
    if not result.says or voice.withholds(result.table()):
        return ""
    if not (text := voice.style.prose(result.says(voice.style))):
        return ""
    voice.told.update((voice.models, one.text) for one in result.history.methods)
    if voice.design == "cross-sectional":
        text = _RISK.sub("prevalence", text)
    if len(voice.models) == 1 and not voice.is_main:
        return voice.cited(f"In {voice.model}, {text}")
    return voice.cited(capitalised(text))


@findings.register
def _checks(result: Checks, voice: Voice) -> str:
    """The methods say that the model was checked, so the results must say what came of it."""
    model = "the main model" if voice.is_main and voice.everyone[1:] else voice.model
    if failed := listing(result.having("fail")):
        return voice.cited(f"Checks of {model} raised concerns about {failed}")
    if unsure := listing(result.having("inconclusive")):
        return voice.cited(f"No check of {model} failed, but {unsure} remained in doubt")
    is_tested = (voice.models, how_tested(result.model, "km")) in voice.told
    clear = listing(result.cleared(), "or")
    if not (small := result.small_departures(voice.style, of_hazards=not is_tested)):
        return clear and voice.cited(f"Checks of {model} raised no concern about {clear}")
    size = "the departures were" if small[1:] else "the departure was"
    text = voice.cited(f"Checks of {model} detected {listing(small)}, but {size} small")
    return f"{text} They raised no concern about {clear}." if clear else text


@findings.register
def _equation(result: Equation, voice: Voice) -> str:
    return f"The equation of {voice.model} is given in {voice.where}."


@findings.register
def _sample_size(result: SampleSize, voice: Voice) -> str:
    n, events = (voice.style.number(count, 0) for count in (result.n, result.events))
    return voice.cited(f"The minimum sample size was {n} patients, with {events} events expected")


@findings.register
def _study_size(result: StudySize, voice: Voice) -> str:
    groups = result.tidy().itertuples()
    parts = listing(f"{voice.style.number(one.n, 0)} {one.group}" for one in groups)
    return voice.cited(f"The required sample size was {voice.style.number(result.n, 0)}: {parts}")


@findings.register
def _fit(result: Fit, voice: Voice) -> str:
    model = result.model
    if isinstance(model, ScoreCard):
        return _scored(model, voice)
    if isinstance(model, RegressionModel) and (focus := model.focus()):
        if any(model.equations):
            return associations.by_category(focus, voice)
        return associations.exposure(focus, voice)
    return _developed(model, voice)


def _scored(card: ScoreCard, voice: Voice) -> str:
    if voice.withholds(card.table()):
        return ""
    items = listing(in_sentence(item.variable.label) for item in card.items)
    return voice.cited(
        f"The score ran from 0 to {card.highest} points, which were given for {items}"
    )


def _developed(model: Model, voice: Voice) -> str:
    updated = any("updating" in fact.topics for fact in model.history.facts)
    if updated or model.fitted_to[1:] or not model.n:  # recalibrated, shrunk or published
        return ""
    noun = "landmark rows" if landmarks_of(model) else "observations"
    size = voice.size(model.n, model.sample.people, noun)
    text = f"{capitalised(voice.model)} was fitted to {size}"
    if model.events is not None and not landmarks_of(model):  # one may follow several landmarks
        text += f", with {voice.style.count(model.events)} events"
    if not (kept := model.kept):
        return voice.cited(text)
    names = [name_and_unit(label)[0] for label in kept]
    names = names if len({*names}) == len(names) else [*kept]
    named = f": {listing(map(in_sentence, names))}" if len(kept) <= _MOST_LISTED else ""
    count = f"{spelt(len(kept))} predictor{'s' if kept[1:] else ''}"
    if voice.design == "prediction" and not model.sample.lost:  # the flow has given its size
        return voice.cited(f"{capitalised(voice.model)} retained {count}{named}")
    return f"{text}. {voice.cited(f'It retained {count}{named}')}"
