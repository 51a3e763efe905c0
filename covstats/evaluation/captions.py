"""What the titles, footnotes and methods say about an evaluation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covstats.evaluation.calibration import ERROR_BINS
from covstats.evaluation.metrics import METRICS
from covstats.evaluation.performance_content import PerformanceContent
from covstats.evaluation.predictions import NEAREST_CERTAINTY, Predictions
from covstats.evaluation.scored_cohort import UNNAMED, Part, ScoredCohort
from covstats.prose import (
    counted,
    duration,
    in_sentence,
    listing,
    moment,
    phrase,
    the_set,
    uncapitalised,
    unit_of_time,
)
from covstats.result import Fact, Method, Record, Sentence

_ABBREVIATIONS = {
    "auc": "AUC, area under the receiver operating characteristic curve",
    "rmse": "RMSE, root mean squared error",
    "e90": "E90, 90th centile of the distance between predicted and smoothed observed risk",
    "ppv": "PPV, positive predictive value",
    "npv": "NPV, negative predictive value",
}
_ASPECTS = {
    "order": "Discrimination",
    "value": "Overall accuracy",
    "index": "Calibration",
    "threshold": "Classification",
}
_OF_CALIBRATION = ("observed_expected", "ece", "ici", "e90")
_IN_METHODS = {
    "auc": "the area under the receiver operating characteristic curve (AUC)",
    "c_index": "Harrell's concordance index",
    "uno_c": "Uno's concordance index",
    "average_precision": "the area under the precision-recall curve (average precision)",
    "brier": "the Brier score",
    "rps": "the ranked probability score",
    "r_squared": "the share of variance explained (R²)",
    "rmse": "the root mean squared error (RMSE)",
    "mae": "the mean absolute error",
    "calibration_intercept": "the calibration intercept (with the slope fixed at 1)",
    "calibration_slope": "the calibration slope",
    "observed_expected": "the ratio of observed to expected events",
    "ece": f"the expected calibration error in {ERROR_BINS} bins of equal width",
    "scaled_brier": "the scaled Brier score (index of prediction accuracy)",
    "nagelkerke": "Nagelkerke's R²",
    "ici": "the integrated calibration index (the mean distance from a spline calibration curve)",
    "e90": "the 90th centile of the distance from the calibration curve (E90)",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
    "kappa": "Cohen's kappa",
}
_WITHOUT_LIMITS = ("average_precision", "ece", "nagelkerke", "ici", "e90")
_CALIBRATION = {
    "number": "The calibration intercept is the mean outcome less the mean prediction, and the "
    "slope is from linear regression.",
    "count": "The calibration intercept and slope are from Poisson regression on the logarithm "
    "of the predicted count, with robust errors.",
    "category": "The calibration intercept and slope are from ordinal logistic regression on "
    "the predicted log odds.",
    "competing": "The calibration slope is from Fine and Gray's regression.",
}


def target(p: Predictions, *others: Predictions) -> str:
    """What is predicted, such as "death by 30 days"."""
    event = in_sentence(p.outcome.label)
    if p.horizon is None:
        return event
    if p.after_landmark:
        return f"{event} within {duration(f'{p.horizon:g}', p.outcome.time_label)}"
    *first, last = dict.fromkeys(q.horizon for q in (p, *others) if q.horizon is not None)
    times = [*(f"{time:g}" for time in first), moment(last, p.outcome.time_label)]
    if not unit_of_time(p.outcome.time_label) and first:
        times[0], times[-1] = f"times {times[0]}", f"{last:g}"
    return f"{event} by {listing(times)}"


def horizon(p: Predictions, *others: Predictions) -> str:
    return "" if p.horizon is None else f"Predictions were evaluated for {target(p, *others)}."


def title(performance: PerformanceContent, subject: str) -> str:
    """A title that says so if all that it shows is apparent."""
    scored_cohorts = performance.scored_cohorts
    if all(scored.apparent for scored in scored_cohorts):
        subject = f"Apparent {in_sentence(subject)}"
    elif all(scored.seen for scored in scored_cohorts):
        subject = f"Partly apparent {in_sentence(subject)}"
    title = f"{subject} for {target(*(scored.predictions for scored in scored_cohorts))}"
    if (
        not performance.varies("model")
        and scored_cohorts[0].model != UNNAMED
        and scored_cohorts[0].fitted_to
    ):
        title += f" ({scored_cohorts[0].model})"
    if not performance.varies("cohort") and scored_cohorts[0].cohort.name:
        title += f": {scored_cohorts[0].cohort.name}"
    if all(scored.related and not scored.seen for scored in scored_cohorts):
        title += " (not independent)"
    return title


def name(performance: PerformanceContent, part: Part) -> str:
    """What tells a part from the others."""
    words = performance.apart(part, "model", "cohort", "when")
    if part.variable:
        words.append(f"{part.label}: {part.level}")
    return part.scored.marked(", ".join(words))


def size_header(p: Predictions) -> str:
    return "Events/n" if p.has_events else "n"


def shown(names: Sequence[str], predictions: Sequence[Predictions]) -> list[str]:
    """The metrics that say something. For a yes/no outcome, Harrell's C is the AUC again."""
    repeat = "c_index" if "auc" in names and not predictions[0].is_survival else ""
    kept = [n for n in names if n != repeat and any(map(METRICS[n].applies, predictions))]
    return kept or list(names)


def rows_notes(performance: PerformanceContent) -> list[str]:
    """Which rows were left out, and which the models had seen."""
    scored_cohorts = performance.scored_cohorts
    notes = [*map(optimism, scored_cohorts), *map(ScoredCohort.loss, scored_cohorts)]
    notes += [note for scored in scored_cohorts for note in scored.notes]
    return list(dict.fromkeys(filter(None, notes)))


def table_notes(performance: PerformanceContent, names: Sequence[str]) -> list[str]:
    scored_cohorts = performance.scored_cohorts
    notes = [
        *rows_notes(performance),
        *(note for scored in scored_cohorts for note in score_notes(scored, names)),
        *(threshold_notes(performance) if at_threshold(names) else []),
        intervals(performance, names),
        *outcome_notes(scored_cohorts[0].predictions, names),
        abbreviations(names),
    ]
    return list(dict.fromkeys(filter(None, notes)))


def threshold_notes(performance: PerformanceContent) -> list[str]:
    cuts = {scored.model: scored.predictions.threshold for scored in performance.scored_cohorts}
    if any(isinstance(cut, np.ndarray) for cut in cuts.values()):
        return ["Each fold's own threshold was used."]
    models: dict[str, list[str]] = {}
    for model, cut in cuts.items():
        if cut is not None:
            models.setdefault(cut_text(cut), []).append(model)
    values = [*models] if len(models) == 1 else [f"{c} ({listing(m)})" for c, m in models.items()]
    return [f"Patients were classed as positive at or above {listing(values)}."] if models else []


def cut_text(threshold: Any) -> str:
    return f"{threshold:.3g}" if abs(threshold) < 1 else f"{threshold:g}"


def outcome_notes(p: Predictions, names: Sequence[str] = ()) -> list[str]:
    """How this kind of outcome was dealt with, in general and in these metrics."""
    notes = []
    if p.horizon is not None:
        notes.append(
            "Censoring was allowed for by inverse probability weights from the Kaplan-Meier method."
        )
    if p.kind == "competing" and not p.outcome.competing_label:
        notes.append("No patient had a competing event.")
    elif p.kind == "competing":
        causes = p.outcome.competing_label
        notes.append(
            f"Patients with a competing event ({causes}) counted as never having the event."
        )
        if {"c_index", "uno_c"} & set(names):
            notes.append("Concordance allowed for them by Wolbers's method.")
    if p.kind == "category" and "c_index" in names:
        notes.append("Concordance is over all pairs of patients in different categories.")
    if p.outcome.unordered:
        notes.append(
            "Each category was taken against all the others. The AUC and the Brier score are means "
            "over categories, and the calibration slope is common to their logistic regressions."
        )
    elif p.kind in _CALIBRATION and any(METRICS[name].needs == "index" for name in names):
        notes.append(_CALIBRATION[p.kind])
    return notes


def abbreviations(names: Sequence[str]) -> str:
    spelt = "; ".join(_ABBREVIATIONS[name] for name in names if name in _ABBREVIATIONS)
    return spelt and spelt + "."


def at_threshold(names: Sequence[str]) -> bool:
    return any(METRICS[name].needs == "threshold" for name in names)


@dataclass(frozen=True)
class MetricsUsed(Fact):
    """A report joins those of all of a model's evaluations, and names each metric once."""

    names: tuple[str, ...]

    def sentences(self) -> Iterator[Sentence]:
        aspects: dict[str, list[str]] = {aspect: [] for aspect in _ASPECTS.values()}
        for name in self.names:
            needs = "index" if name in _OF_CALIBRATION else METRICS[name].needs
            words = _IN_METHODS.get(name) or in_sentence(METRICS[name].label)
            aspects[_ASPECTS[needs]].append(words)
        for aspect, own in aspects.items():
            if own:
                yield "performance", f"{aspect} was measured by {listing(own)}."


def how_judged(names: Sequence[str], horizon: str, *notes: str) -> list[Fact]:
    """The facts that open the account of any evaluation."""
    first, then = ([Method("performance", x) for x in own if x] for own in ([horizon], notes))
    return [*first, MetricsUsed(tuple(names)), *then]


def record(performance: PerformanceContent, with_intervals: bool = True) -> Record:
    """How the models and the cohorts came about, and then how they were evaluated."""
    scored_cohorts = performance.scored_cohorts
    p = scored_cohorts[0].predictions
    names = shown(performance.metrics, [scored.predictions for scored in scored_cohorts])
    fresh = [s for s in scored_cohorts if s.fitted_to and not optimism(s)]
    external = [s for s in fresh if s.cohort.name and _is_from_elsewhere(s, performance.origin)]
    limits = intervals(performance, names) if with_intervals else ""
    if limits and len(external) == len(scored_cohorts):
        limits = f"In external validation, {uncapitalised(limits)}"
    when = horizon(*(scored.predictions for scored in scored_cohorts))
    methods = how_judged(names, when, limits, *outcome_notes(p, names))
    for scored in scored_cohorts:
        if text := optimism(scored):
            methods.append(Method("performance", text))
        methods += [Method("performance", note) for note in scored.notes]
        if text := scored.loss():
            methods.append(Method("missing_data", text))
    if where := listing(dict.fromkeys(the_set(s.cohort.name) for s in external)):
        text = f"The model was applied, unchanged, to {where} for external validation."
        methods.append(Method("external_validation", text))
    if unseen := [s.cohort.name for s in fresh if s not in external]:
        where = listing(the_set(name) for name in dict.fromkeys(unseen) if name)
        patients = f"{where}, whose patients" if where else "patients who"
        text = f"Performance was evaluated in {patients} were not used in model fitting."
        methods.append(Method("validation", text))
    if at_threshold(names) and not all(scored.own_threshold for scored in scored_cohorts):
        methods += [Method("threshold", text) for text in threshold_notes(performance)]
    if labels := dict.fromkeys(in_sentence(part.label) for part in performance.parts if part.label):
        methods.append(Method("subgroups", f"Performance was also measured by {listing(labels)}."))
    cohorts = (scored.cohort.record(scored.sample) for scored in scored_cohorts)
    return sum(cohorts, performance.origin) + Record(tuple(methods))


def _is_from_elsewhere(scored: ScoredCohort, origin: Record) -> bool:
    """Whether the cohort and the model are known to come from different sources."""
    theirs, ours = (
        {fact for fact in record.facts if fact.topics & {"source", "setting"}}
        for record in (scored.cohort.record(scored.sample), origin)
    )
    return bool(theirs and ours and not theirs & ours)


def optimism(scored: ScoredCohort) -> str:
    if scored.held_out:
        return "Each prediction is from a model that was fitted without that patient."
    where = f" in {scored.cohort.name}" if scored.cohort.name else ""
    if scored.apparent:
        return (
            f"Performance{where} is apparent: it was measured on the rows that the model was "
            "fitted to, and is optimistic."
        )
    others = "share a patient or cluster with the training rows"
    if scored.seen:
        more = phrase(", and {} more {}", counted(scored.related, "row"), others)
        return phrase(
            "Performance{} is partly apparent, and optimistic: the model was fitted to {} of the "
            "{} rows{}.",
            where,
            scored.seen,
            len(scored.rows),
            more if scored.related else "",
        )
    if scored.related:
        return phrase(
            "Performance{} is not independent, and may be optimistic: {} of the {} rows {}.",
            where,
            scored.related,
            len(scored.rows),
            others,
        )
    return ""


def score_notes(scored: ScoredCohort, names: Sequence[str]) -> Iterator[str]:
    p = scored.predictions
    if not p.is_absolute and (p.horizon is not None or not p.is_survival):
        yield f"{scored.model} is not a risk from 0 to 1, so its calibration is undefined."
    elif p.is_risk and "calibration_slope" in names and 0 < (n := p.count(p.certain)) < p.count():
        yield phrase(
            "For calibration in the large and its slope, risks of exactly 0 or 1 (n = {}) "
            "were moved to within {} of those values.",
            n,
            str(NEAREST_CERTAINTY),
        )
    if p.sampling is not None:
        yield f"Rows were weighted; {size_header(p)} is unweighted."
    if p.strata is not None and p.strata.any() and "c_index" in names:
        yield "Concordance is over pairs within strata."


def intervals(performance: PerformanceContent, names: Sequence[str]) -> str:
    predictions = [scored.predictions for scored in performance.scored_cohorts]
    clustered = any(p.clusters is not None and np.ptp(p.clusters) for p in predictions)
    if performance.bootstrap:
        return (
            f"The 95% confidence intervals were percentiles of {performance.bootstrap:,} bootstrap "
            f"resamples of {'clusters' if clustered else 'patients'} (seed {performance.seed})."
        )
    opening = "The 95% confidence intervals were"
    if any(p.whole and p.whole.is_survey for p in predictions):
        return f"{opening} asymptotic, and followed the survey's design."
    if any(p.units is not None for p in predictions):
        units = "clusters" if clustered else "patients with several rows"
        return f"{opening} asymptotic, and allowed for {units}."
    if not all(p.kind == "binary" and p.independent for p in predictions):
        return f"{opening} asymptotic."
    forms = {METRICS[name].form for name in names if name not in _WITHOUT_LIMITS}
    ways = {
        "area": "by DeLong's method for the AUC",
        "share": "by the exact method (Clopper-Pearson) for percentages",
        "other": "by the Wald method" + (" for the other measures" if len(forms) > 1 else ""),
    }
    used = listing(ways[form] for form in ways if form in forms)
    return used and f"{opening} calculated {used}."
