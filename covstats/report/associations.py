"""An exposure's association with the outcome, in sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from covstats.core.comparison_words import (
    MOST_GROUPS,
    comparisons,
    having,
    one_comparison,
    patients_having,
    shown_levels,
    versus,
)
from covstats.core.equations import of_category
from covstats.core.exposure import Focus, Group
from covstats.core.model_frame import totals
from covstats.core.support import levels_of
from covstats.effects.side_by_side import SideBySide
from covstats.formula import Variable
from covstats.prose import (
    capitalised,
    in_sentence,
    listing,
    the_model,
    unit_of_time,
)
from covstats.render import Count, Estimate
from covstats.report.voice import Voice

# What is higher or lower, by the measure. Any other measure is given without a direction.
_QUANTITIES = {
    "odds ratio": "{} odds of",
    "hazard ratio": "a {} rate of",
    "rate ratio": "a {} rate of",
    "risk ratio": "a {} risk of",
    "prevalence ratio": "a {} prevalence of",
    "subdistribution hazard ratio": "a {} cumulative incidence of",
    "mean difference": "a {} mean",
}


def exposure(focus: Focus, voice: Voice) -> str:
    if not _can_be_told(focus, voice):
        return ""
    model, (variable,) = focus.model, focus.variables
    voice.is_new(id(model))  # so that a table of several models does not give it again
    if not voice.is_new((model.outcome, variable.label)):
        return _again(focus, voice)
    sentences = [_counts(focus, voice)] if model.has_rows else []
    if estimates := _estimates(focus, voice):
        lead = "After adjustment, " if focus.others else ""
        lead = lead if voice.is_main else f"In {voice.model}, "
        sentences.append(voice.cited(capitalised(lead + (_direction(focus, voice) or estimates))))
        if focus.others and model.has_rows and len(crude := _contrasts(focus.crude)) == 1:
            name, value = model.headings[0].lower(), voice.estimate(crude[0][1], model.confidence)
            strata = listing(in_sentence(one.label) for one in model.design.strata)
            within = strata and f", stratified by {strata},"
            sentences.append(f"The {name} {_measure(focus, voice)}{within} was {value}.")
        return " ".join(filter(None, sentences))
    return ""


def by_category(focus: Focus, voice: Voice) -> str:
    """For a multinomial model: how the patients fell out, and then each category's odds ratio."""
    model, style = focus.model, voice.style
    foci = [Focus(of_category(model, name), focus.names) for name in model.equations]
    if foci[MOST_GROUPS:] or voice.hides(model.support.least) or not _can_be_told(foci[0], voice):
        return ""
    if not all(estimates := [_estimates(own, voice) for own in foci]):
        return ""
    voice.is_new(id(model))
    lead = "After adjustment, " if focus.others else ""
    lead = lead if voice.is_main else f"In {voice.model}, "
    first, *others = estimates
    sentences = [voice.cited(capitalised(lead + first)), *(f"{capitalised(x)}." for x in others)]
    if model.has_rows and voice.is_new((model.outcome, model.categories)):
        rows = model.each[0].rows
        counts = totals(rows.outcome.value, rows.sampling.frequencies, len(model.categories))
        shares = (Count(n, of=counts.sum()).text(style) for n in counts)
        parts = (f"“{name}” in {n}" for name, n in zip(model.categories, shares, strict=True))
        units = "patients" if rows.sampling.patients is None else "observations"
        total = style.count(counts.sum())
        sentences.insert(0, f"Of the {total} {units}, {model.outcome} was {listing(parts)}.")
    return " ".join(sentences)


def side_by_side(result: SideBySide, voice: Voice) -> str:
    """The models that the text has not yet given, by their estimates alone."""
    foci, parts = result.foci(), []
    if not all(_can_be_told(focus, voice) for focus in foci.values()):
        return ""
    for name, focus in foci.items():
        if len(found := _contrasts(focus)) != 1:
            return ""
        if voice.is_new(id(focus.model)):
            value = voice.estimate(found[0][1], focus.model.confidence)
            parts.append(f"{value} in {the_model(name)}")
    subjects = {_comparison(focus, voice) for focus in foci.values()}
    if len(subjects) != 1 or not parts:
        return ""
    return voice.cited(f"{capitalised(subjects.pop())} was {listing(parts)}")


def _can_be_told(focus: Focus, voice: Voice) -> bool:
    model = focus.model
    if len(focus.variables) != 1 or any(model.equations):
        return False
    if not voice.style.suppress_below:
        return True
    if not model.has_rows or focus.design.terms[1:]:  # the groups behind it are not known
        return False
    groups = focus.groups(focus.variables[0])
    counts = [group.patients for group in groups]
    if model.family.has_events or focus.is_rate:
        counts += [n for group in groups for n in (group.events, group.patients - group.events)]
    return not voice.hides(*counts)


def _again(focus: Focus, voice: Voice) -> str:
    text = _estimates(focus, voice)
    return text and voice.cited(f"In {voice.model}, {text}")


def _counts(focus: Focus, voice: Voice) -> str:
    model, (variable,), style = focus.model, focus.variables, voice.style
    groups = focus.groups(variable)
    if not (model.family.has_events or focus.is_rate) or len(groups) > MOST_GROUPS:
        return ""
    events = sum(group.events for group in groups)
    if voice.design == "case-control":
        return _among_cases(variable, groups, voice)
    if focus.clock:
        unit = unit_of_time(focus.clock)
        time = style.number(sum(group.time for group in groups), 0)
        span = f"during {time} {f'person-{unit}s' if unit else 'units of person-time'}"
        span += " of follow-up, " if unit else ", "
    else:
        span = ""
    analysed = f"the {voice.size(model.n, model.sample.people)}"
    analysed += " analysed" if model.sample.lost else ""
    # Events can outnumber patients if they are counted, or recur.
    frame = model.each[0].frame
    are_counted = frame.parts.total(lambda part: part.outcome.are_counts)
    are_patients = model.family.has_events and not frame.sampling.has_repeats and not are_counted
    if are_patients:
        text = f"{span}{model.outcome} {voice.occurred} in {style.count(events)} of {analysed}"
    else:
        text = f"{span}there were {style.count(events)} events among {analysed}"
    if groups[1:]:
        parts = []
        for k, group in _exposed_first(variable, groups):
            size = Count(group.events, of=group.patients if are_patients else None).text(style)
            link = "of" if are_patients else "among"
            who = having(variable.label, shown_levels(variable)[k])
            parts.append(f"{size} {link} the {style.count(group.patients)} {who}")
        text += f": {listing(parts)}"
    if len({(*Focus(one, focus.names).groups(variable),) for one in model.each}) > 1:
        text += ", on average over the imputations"
    is_weighted = model.each[0].frame.sampling.is_weighted
    unweighted = " These counts are unweighted." if is_weighted else ""
    return f"{capitalised(text)}.{unweighted}"


def _among_cases(variable: Variable, groups: Sequence[Group], voice: Voice) -> str:
    cases, style = sum(group.events for group in groups), voice.style
    controls = sum(group.patients for group in groups) - cases
    if not variable.yes_no:
        return f"There were {style.count(cases)} cases and {style.count(controls)} controls."
    exposed = groups[1]
    return (
        f"{capitalised(in_sentence(variable.label))} was recorded in "
        f"{Count(exposed.events, of=cases).text(style)} of the {style.count(cases)} cases and "
        f"{Count(exposed.patients - exposed.events, of=controls).text(style)} of the "
        f"{style.count(controls)} controls."
    )


def _exposed_first(variable: Variable, groups: Sequence[Group]) -> list[tuple[int, Group]]:
    numbered = list(enumerate(groups))
    return numbered[::-1] if variable.yes_no else numbered


def _outcome(focus: Focus) -> str:
    return "being a case" if focus.model.outcome in ("case", "cases") else focus.model.outcome


def _measure(focus: Focus, voice: Voice) -> str:
    name = focus.model.family.measure.name.lower()
    is_prevalence = name == "risk ratio" and voice.design == "cross-sectional"
    return "prevalence ratio" if is_prevalence else name


def _subject(focus: Focus, voice: Voice) -> str:
    return f"the {_measure(focus, voice)} for {_outcome(focus)}"


def _comparison(focus: Focus, voice: Voice) -> str:
    """Of an exposure that has one estimate."""
    ((words, _),) = _contrasts(focus)
    return f"{_subject(focus, voice)}{one_comparison(focus.variables[0], words)}"


def _estimates(focus: Focus, voice: Voice) -> str:
    """Such as "the odds ratio for death per year of age was 1.04 (95% CI 1.02 to 1.06)"."""
    found = [(words, voice.estimate(e, focus.model.confidence)) for words, e in _contrasts(focus)]
    if len(found) == 1:
        return f"{_comparison(focus, voice)} was {found[0][1]}"
    if not found or len(found) > MOST_GROUPS:
        return ""
    parts = listing(f"{value} {words}" for words, value in found)
    return f"{_subject(focus, voice)} was {parts}{versus(focus.variables[0])}"


def _direction(focus: Focus, voice: Voice) -> str:
    """Only an interval that excludes the null is told as an association."""
    model, (variable,), found = focus.model, focus.variables, _contrasts(focus)
    if not variable.yes_no or len(found) != 1 or model.categories:
        return ""
    measure, estimate, null = _measure(focus, voice), found[0][1], model.family.measure.is_ratio
    if measure not in _QUANTITIES or not (estimate.low > null or estimate.high < null):
        return ""
    quantity = _QUANTITIES[measure].format("higher" if estimate.value > null else "lower")
    value, limits = estimate.parts(voice.style)[0], estimate.interval(voice.style, model.confidence)
    return (
        f"{in_sentence(variable.label)} was associated with {quantity} {_outcome(focus)} "
        f"({measure} {value}, {limits})"
    )


def _contrasts(focus: Focus) -> list[tuple[str, Estimate]]:
    """Each comparison in words, with its estimate. Empty unless all can be put so."""
    (variable,) = focus.variables
    if focus.design.terms[1:]:
        found = list(_by_modifier(focus))
    else:
        lines = [line for line in focus.blocks(counted=False)[0].lines if line.estimate != ""]
        estimated = (line.estimate for line in (lines[1:] or lines))  # less the reference
        found = list(zip(comparisons(variable), estimated, strict=False))
        lacks_reference = focus.design.terms[0].every_level[0] and variable.levels
        if lacks_reference or focus.design.variables[1:]:
            return []
    estimates = [(words, cell) for words, cell in found if isinstance(cell, Estimate)]
    return estimates if len(estimates) == len(found) else []


def _by_modifier(focus: Focus) -> Iterator[tuple[str, object]]:
    """The exposure's one effect at each level of the one factor that modifies it."""
    model, (variable,), (own, *joint) = focus.model, focus.variables, focus.design.terms
    modifier, *more = [v for v in focus.design.variables if v != variable] or [variable]
    levels = levels_of(modifier)
    if more or joint[1:] or own.variables != (variable,) or own.width != 1 or modifier.polynomial:
        return
    if joint[0].width != len(levels) - 1 or variable.quartiles:
        return
    weights = np.zeros((len(levels), model.design.width))
    weights[:, model.design.spans[own.name]] = 1
    weights[1:, model.design.spans[joint[0].name]] = np.eye(len(levels) - 1)
    effects = model.coefficients("An effect").combine(weights).wald(model.confidence)
    compared = comparisons(variable)[0]
    for k, (estimate, _) in enumerate(model.family.measure.cells(effects, np.inf)):
        who = patients_having(modifier.label, shown_levels(modifier)[k])
        yield f"{compared} in {who}", estimate
