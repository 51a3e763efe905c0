"""A doubly robust estimate as a table, with its sentences for a report."""

from __future__ import annotations

from covstats.core.parameters import INTERVAL
from covstats.effects.e_values import TESTS_DIFFERENCE, ComparedMeans, ratios_in
from covstats.effects.standardisation import (
    compared_means,
    comparison_cell,
    comparison_headers,
    means_in_words,
    tidy_comparison,
)
from covstats.facts import OutcomeDefinition
from covstats.procedures.propensity.doubly_robust import Augmented
from covstats.procedures.propensity.estimands import Estimand
from covstats.prose import in_sentence, moment, phrase
from covstats.render import REFERENCE, Column, Estimate, PValue, Row, Style, Table
from covstats.result import Finding, Method, Record


def summary_of(
    found: Augmented, estimand: Estimand, time: float | None, level: float
) -> ComparedMeans:
    """As a result, with intervals at this `level` of confidence."""
    scores, outcome, quantity = found.scores, found.outcome, found.quantity
    numbers = compared_means(found.means, quantity, level)
    contrasts = [*numbers][1:]
    when = "" if time is None else f" at {moment(time, outcome.time_label)}{found.net}"
    what = f"{'risk of' if quantity == 'risk' else 'mean'} {in_sentence(outcome.label)}{when}"
    text = (
        f"Doubly robust estimates of the {what} under each treatment came from augmented "
        f"inverse-probability weighting. Their estimand was {estimand.words}, and their outcome "
        f"model was {found.model}. {found.follow_up}"
    )
    clusters = f", and for clustering by {found.cluster}" if found.cluster else ""
    errors = f"Their standard errors allow for the estimation of each regression{clusters}."

    def estimate(measure: str, row: int) -> Estimate:
        limits = [float(numbers[measure][name][0, row]) for name in INTERVAL]
        return comparison_cell(quantity, measure, limits, found.fewest.min())

    def says(style: Style) -> str:
        if style.hides(found.fewest.min()):
            return ""
        told = means_in_words(table, scores.treatment.label, [control, treated], level, style)
        return f"the doubly robust estimate of the {what} was {told}"

    headers = comparison_headers(numbers, level)
    control, treated = scores.treatment.levels
    p_value = PValue(numbers["difference"]["p_value"][0, 0])
    rows = [
        Row([control, estimate(quantity, 0), *[REFERENCE] * len(contrasts)]),
        Row([treated, estimate(quantity, 1), *(estimate(m, 0) for m in contrasts), p_value]),
    ]
    notes = [phrase("n = {}.", found.sample.n), f"{text.strip()} {TESTS_DIFFERENCE}"]
    if found.cluster:
        notes.append(errors)
    if survey := scores.cohort.study.scheme:
        notes.append(survey.note)
    table = Table(
        f"Doubly robust {what}, by {in_sentence(scores.treatment.label)}",
        [*map(Column, (scores.treatment.label, *headers, "P value"))],
        rows,
        notes,
        fewest=found.fewest.min(),
    )
    event = outcome.definition if quantity == "risk" else ""
    defined = OutcomeDefinition(outcome.label, event, outcome.time_label, False)
    facts = *scores.facts, defined, Method("confounding", f"{text.strip()} {errors}"), *found.facts
    record = scores.cohort.record(found.sample) + Record(facts)
    tidy = tidy_comparison(numbers, [control, treated], ())
    ratios = None
    if "ratio" in numbers:
        event = in_sentence(outcome.label) + when
        ratios = ratios_in(table, [control, treated], event, "doubly robust risk")
    shows: tuple[Finding, ...] = ("absolute_risk", "adjusted_estimates")
    return ComparedMeans(tidy, table, record, shows, says=says, ratios=ratios)
