"""Table 1 in sentences."""

from __future__ import annotations

import functools

from covstats.core.comparison_words import MOST_GROUPS
from covstats.describe.characteristics import TableOne
from covstats.describe.summaries import CategorySummary, NumberSummary, VariableSummary
from covstats.prose import capitalised, in_sentence, listing, name_and_unit, the_set
from covstats.render import Count, Number
from covstats.report.voice import Voice

_IMBALANCE, _MOST_CONTRASTS = 0.2, 3  # a standardised difference worth telling, and how many


def characteristics(result: TableOne, voice: Voice) -> str:
    """The first measurement, which is usually age; sex; and the exposure."""
    if result.of_cohorts:
        return _cohorts(result, voice)
    style, clauses = voice.style, []
    numbers = [one for one in result.summaries if isinstance(one, NumberSummary)]
    if numbers and numbers[0].observed[0] and not voice.hides(numbers[0].observed[0]):
        clauses.append(_typical(numbers[0], voice))
    for one in (one for one in result.summaries if isinstance(one, CategorySummary)):
        if len(one.levels) != 2 or voice.hides(*one.counts[:, 0]):
            continue
        share = one.cell(1, 0).text(style)
        if sorted(map(str.lower, one.levels)) == ["female", "male"]:
            clauses.append(f"{share} were {one.levels[1].lower()}")
        elif one.yes_no and one.label in voice.exposure and voice.design != "case-control":
            clauses.append(f"{in_sentence(one.label)} was recorded in {share}")
    exposed = Count(result.sizes[-1], of=result.sizes[0])
    is_by_exposure = (
        result.by in voice.exposure and result.groups == ("No", "Yes") and len(result.sizes) == 3
    )
    if (
        is_by_exposure
        and not voice.hides(*result.sizes)
        and sum(result.sizes) == 2 * result.sizes[0]
    ):
        clauses.append(f"{in_sentence(result.by)} was recorded in {exposed.text(style)}")
    if not clauses:
        return ""
    *first, last = dict.fromkeys(clauses)
    text = f"{', '.join(first)}, and {last}" if first else last
    if result.by and (sample := result.record().samples[0]).lost and sample.patients is None:
        by = in_sentence(result.by)
        known = f"whose {by} status was known" if is_by_exposure else f"with data on {by}"
        text = f"among the {style.count(sample.n)} patients {known}, {text}"
    text = voice.cited(f"Of the patients, {text}" if not text[0].isalpha() else capitalised(text))
    who = f"Patients with and without {in_sentence(result.by)}"
    return (
        f"{text} {apart}." if is_by_exposure and (apart := _contrasts(result, who, voice)) else text
    )


def _cohorts(result: TableOne, voice: Voice) -> str:
    """How common the outcome was in each, which a validation turns on."""
    shares = (one for one in result.summaries if isinstance(one, CategorySummary) and one.yes_no)
    outcome = next((one for one in shares if one.label == voice.outcome), None)
    if not outcome or not len(result.sizes) == len(result.groups) + 1 <= MOST_GROUPS:
        apart = _contrasts(result, capitalised(listing(map(the_set, result.groups))), voice)
        return (
            voice.cited(apart)
            if apart
            else f"{voice.where} compares the characteristics of the cohorts."
        )
    parts = (
        f"{outcome.cell(1, k).text(voice.style)} patients in {the_set(name)}"
        for k, name in enumerate(result.groups, 1)
    )
    text = f"{capitalised(in_sentence(outcome.label))} {voice.occurred} in {listing(parts)}"
    apart = _contrasts(result, "Apart from the outcome, the two cohorts", voice)
    return f"{voice.cited(text)} {apart}." if apart else voice.cited(text)


def _typical(summary: NumberSummary, voice: Voice) -> str:
    quantity, unit = name_and_unit(summary.label)
    number = functools.partial(voice.style.number, decimals=summary.decimals)
    if summary.by_mean:
        kind, value, spread = "mean", summary.mean[0], f"SD {number(summary.sd[0])}"
    else:
        low, value, high = summary.five_numbers[1:4, 0]
        kind, spread = "median", f"IQR {voice.style.limits(number(low), number(high))}"
    return f"the {kind} {in_sentence(quantity)} was {_with_unit(number(value), unit)} ({spread})"


def _with_unit(value: str, unit: str) -> str:
    return value + (unit if unit in ("", "%") else f" {unit}")


def _contrasts(result: TableOne, who: str, voice: Voice) -> str:
    """The characteristics in which two groups differ most, by standardised difference."""
    if len(result.sizes) != 3 or voice.style.suppress_below:
        return ""
    apart = [x for x in result.summaries if x.difference >= _IMBALANCE and x.label != voice.outcome]
    apart.sort(key=lambda one: -one.difference)
    order = (1, 2) if result.of_cohorts else (2, 1)
    told = listing(_contrast(one, order, voice) for one in apart[:_MOST_CONTRASTS])
    return told and f"{who} differed most in {told}"


def _contrast(one: VariableSummary, order: tuple[int, int], voice: Voice) -> str:
    name, unit = name_and_unit(one.label)
    if isinstance(one, NumberSummary):
        kind, values = ("mean", one.mean) if one.by_mean else ("median", one.five_numbers[2])
        pair = " vs ".join(voice.style.number(values[k], one.decimals) for k in order)
        return f"{in_sentence(name)} ({kind} {_with_unit(pair, unit)})"
    if not one.yes_no:
        return in_sentence(name)
    shares = (Number(one.shares[1, k], 1, percent=True).text(voice.style) for k in order)
    return f"{in_sentence(name)} ({' vs '.join(shares)})"
