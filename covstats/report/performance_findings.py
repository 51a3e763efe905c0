"""The performance of prediction models, in sentences."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeVar

from covstats.engine.blocks import Array
from covstats.evaluation import captions
from covstats.evaluation.metrics import METRICS
from covstats.evaluation.performance import Performance
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.scored_cohort import UNNAMED, Part, ScoredCohort
from covstats.evaluation.validation import Validation
from covstats.procedures.comparison import Contest
from covstats.procedures.over_time import OverTime
from covstats.procedures.risk_groups import RiskGroups
from covstats.prose import capitalised, in_sentence, in_set, listing, the_model, the_set
from covstats.render import Cell, Count, Estimate, Number
from covstats.report.voice import Voice

_TOLD = {
    "auc": "an AUC",
    "c_index": "a concordance index",
    "r_squared": "an R²",
    "brier": "a Brier score",
    "calibration_intercept": "a calibration intercept",
    "calibration_slope": "a calibration slope",
    "sensitivity": "a sensitivity",
    "specificity": "a specificity",
}
_MOST_MODELS, _MOST_TIMES = 3, 3
Item = TypeVar("Item")


def performance(result: Performance, voice: Voice) -> str:
    shown = result.reported
    by_cohort: dict[tuple[str, str], list[Part]] = {}
    times = _few([*dict.fromkeys(part.scored.when for part in shown.parts)])
    for part in shown.parts:
        if not part.variable and part.scored.when in times:
            by_cohort.setdefault((part.scored.cohort.name, part.scored.when), []).append(part)
    names = captions.shown(shown.metrics, [part.predictions for part in shown.parts])
    sentences = []
    for (cohort, _), parts in by_cohort.items():
        p = parts[0].predictions
        cells = {
            _called(part, voice): _cells(
                part.predictions, shown.findings(part, _telling(part.scored, names)), voice
            )
            for part in parts
        }
        if len(cells) <= _MOST_MODELS:  # a comparison need not repeat a model's own evaluation
            cells = {m: own for m, own in cells.items() if voice.is_new((cohort, m, *own.items()))}
        if not (told := list(_of_models(cells, voice))):
            continue
        size = voice.size(p.count(), p.patients_in())
        events = p.count(p.observed) if parts[0].scored.moment else p.events
        size += "" if events is None else f", {voice.style.count(events)} events"
        place = f"In {the_set(cohort) if cohort else 'the evaluation'} ({size})"
        sentences += [f"{place}{_horizon(parts[0].scored)}, {told[0]}", *map(capitalised, told[1:])]
        if len(cells) <= _MOST_MODELS:
            each = {_called(part, voice): part.predictions for part in parts}
            sentences += _miscalibration(cells, each, voice)
        if mark := listing(dict.fromkeys(part.scored.mark for part in parts if part.scored.mark)):
            sentences.append(f"This performance is {mark}, and so is likely to be optimistic")
    if not sentences:
        return ""
    return " ".join([voice.cited(sentences[0]), *(f"{text}." for text in sentences[1:])])


def _miscalibration(
    cells: Mapping[str, Mapping[str, Estimate]], each: Mapping[str, Predictions], voice: Voice
) -> Iterator[str]:
    """What an intercept or a slope means, where its interval excludes the ideal."""

    def departing(name: str, sign: int) -> list[str]:
        found = {model: own[name] for model, own in cells.items() if name in own}
        ideal = METRICS[name].ideal
        return [m for m, x in found.items() if (x.low > ideal if sign > 0 else x.high < ideal)]

    def whose(models: list[str]) -> str:
        everyone = "both" if len(cells) == 2 else "all three"
        everyone += " models" if all(one.endswith(" model") for one in models) else ""
        return everyone if 1 < len(models) == len(cells) else listing(models)

    for sign, verb in ((1, "underestimated"), (-1, "overestimated")):
        if models := departing("calibration_intercept", sign):
            what = "risk" if each[models[0]].has_events else "the outcome"
            means = _mean_risks({model: each[model] for model in models}, voice)
            yield f"{capitalised(whose(models))} {verb} {what}{means or ' on average'}"
    for sign, side, fault in ((1, "above", "not extreme enough"), (-1, "below", "too extreme")):
        if models := departing("calibration_slope", sign):
            slopes = f"slopes {side} 1 indicate" if models[1:] else f"slope {side} 1 indicates"
            yield f"The {slopes} that the predictions of {whose(models)} were {fault}"


def _mean_risks(each: Mapping[str, Predictions], voice: Voice) -> str:
    first = next(iter(each.values()))
    if first.kind != "binary" or not first.independent or voice.style.suppress_below:
        return ""

    def mean(risks: Array, p: Predictions) -> str:
        return Number(p.frequency @ risks / p.frequency.sum(), 1, percent=True).text(voice.style)

    means = (mean(p.expected, p) + (f" for {m}" if len(each) > 1 else "") for m, p in each.items())
    observed = mean(first.observed, first)
    return f": the mean predicted risk was {listing(means)}, against an observed risk of {observed}"


def validation(result: Validation, voice: Voice) -> str:
    found = {name: result.findings[name] for name in _telling(result.final, result.reported)}
    cells = {voice.model: _cells(result.judged, found, voice)}
    told = next(_of_models(cells, voice), "")
    return told and voice.cited(f"{_scheme(result)}, {told}")


def risk_groups(result: RiskGroups, voice: Voice) -> str:
    if voice.withholds(result.table()):
        return ""
    low, *middle, high = result.tidy().itertuples()
    style, where = voice.style, in_set(result.hazard.training.name)
    counts = (
        f"{Count(group.events, of=group.n).text(style)} of the {style.count(group.n)} {who}"
        for group, who in (
            (high, "patients at high predicted risk"),
            *((own, "at middle risk") for own in middle),
            (low, "at low risk"),
        )
    )
    text = f"{result.hazard.outcome} occurred in {listing(counts)}"
    text = f"{where.strip()}, {text}" if where else text
    tests = [f"log-rank {style.p_text(high.p_value)}"]
    if high.hazard_ratio > 0:
        ratio = Estimate(high.hazard_ratio, high.conf_low, high.conf_high)
        pair = " for high against low risk" if middle else ""
        tests.insert(0, f"hazard ratio{pair} {ratio.parts(style)[0]}, {ratio.interval(style)}")
    return voice.cited(f"{capitalised(text)} ({'; '.join(tests)})")


def contest(result: Contest, voice: Voice) -> str:
    first = next(iter(result.validations.values()))
    names = [result.metric, *(_telling(first.final, result.shown) if result.asked else [])]
    names = names if len(result.validations) <= _MOST_MODELS else names[:1]
    cells = {
        the_model(name): _cells(own.judged, {n: own.findings[n] for n in names}, voice)
        for name, own in result.validations.items()
    }
    if not (told := list(_of_models(cells, voice))):
        return ""
    if len({*names}) == 1:
        told = [", and ".join(told)]
    others = (f"{capitalised(text)}." for text in told[1:])
    return " ".join([voice.cited(f"{_scheme(first)}, {told[0]}"), *others])


def over_time(result: OverTime, voice: Voice) -> str:
    each = (
        contest(own, voice) if isinstance(own, Contest) else validation(own, voice)
        for own in _few([*result.results.values()])
    )
    return " ".join(filter(None, each))


def _few(times: list[Item]) -> list[Item]:
    """Of many, the first and the last. The table has the rest."""
    return times if len(times) <= _MOST_TIMES else [times[0], times[-1]]


def _telling(scored: ScoredCohort, names: list[str]) -> list[str]:
    """Of several times, Harrell's C would say the same of each."""
    return [name for name in names if not (name == "c_index" and scored.moment and "auc" in names)]


def _horizon(scored: ScoredCohort) -> str:
    p, moment = scored.predictions, scored.moment
    landmark = f", {scored.when.lower()}" if moment and moment.column == "landmark" else ""
    return landmark + ("" if p.horizon is None else f", for {captions.target(p)}")


def _scheme(result: Validation) -> str:
    scheme = result.scheme.partition(" (")[0].replace("stratified ", "")
    scheme = scheme if "validation" in scheme else f"validation by {scheme}"
    return f"On {scheme}{in_set(result.final.cohort.name)}{_horizon(result.final)}"


def _called(part: Part, voice: Voice) -> str:
    if part.scored.model == UNNAMED:
        return voice.model
    return part.scored.called if voice.models else in_sentence(part.scored.model)


def _cells(
    p: Predictions, found: Mapping[str, tuple[float, ...]], voice: Voice
) -> dict[str, Estimate]:
    sizes = [p.count()] if p.events is None else [p.events, p.count() - p.events]
    cells: dict[str, Cell] = {n: METRICS[n].cell(p, *found[n]) for n in _TOLD if n in found}
    return {
        name: cell
        for name, cell in cells.items()
        if isinstance(cell, Estimate) and not voice.hides(cell.fewest, *sizes)
    }


def _of_models(cells: Mapping[str, Mapping[str, Estimate]], voice: Voice) -> Iterator[str]:
    """A clause for each model, or one for the range over many."""
    if not all(cells.values()):
        return
    if len(cells) <= _MOST_MODELS:
        for model, own in cells.items():
            parts = (f"{_TOLD[name]} of {voice.estimate(cell)}" for name, cell in own.items())
            yield f"{model} had {listing(parts)}"
        return
    name = next(iter(next(iter(cells.values()))))
    ranked = sorted((m for m in cells if name in cells[m]), key=lambda m: cells[m][name].value)
    low, high = (f"{voice.estimate(cells[m][name])} for {m}" for m in (ranked[0], ranked[-1]))
    yield f"the {_TOLD[name].removeprefix('a ').removeprefix('an ')} ranged from {low} to {high}"
