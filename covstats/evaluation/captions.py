"""What the titles, footnotes and methods say about an evaluation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from covstats.evaluation.metrics import ERROR_BINS, METRICS
from covstats.evaluation.predictions import NEAREST_CERTAINTY, Predictions
from covstats.evaluation.scored_cohort import Part, ScoredCohort
from covstats.prose import in_sentence, in_set, listing
from covstats.result import Method, Record

if TYPE_CHECKING:
    from covstats.evaluation.performance import Performance

_ABBREVIATIONS = {
    "auc": "AUC, area under the receiver operating characteristic curve",
    "ppv": "PPV, positive predictive value",
    "npv": "NPV, negative predictive value",
}
_IN_METHODS = {
    "auc": "the area under the receiver operating characteristic curve (AUC)",
    "c_index": "Harrell's concordance index",
    "uno_c": "Uno's concordance index",
    "average_precision": "the area under the precision-recall curve (average precision)",
    "brier": "the Brier score",
    "calibration_slope": "the calibration slope",
    "observed_expected": "the ratio of observed to expected events",
    "ece": f"the expected calibration error in {ERROR_BINS} bins of equal width",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
    "kappa": "Cohen's kappa",
}


def target(p: Predictions) -> str:
    """What is predicted, such as "death by 30 days"."""
    event = in_sentence(p.outcome.label)
    if p.horizon is None:
        return event
    unit = re.search(r"(hour|day|week|month|year)s", p.outcome.time_label.lower())
    return f"{event} by {p.horizon:g} {unit[0]}" if unit else f"{event} by time {p.horizon:g}"


def title(performance: Performance, subject: str) -> str:
    """A title that says so if all that it shows is apparent."""
    scored_cohorts = performance.scored_cohorts
    if all(scored.apparent for scored in scored_cohorts):
        subject = f"Apparent {in_sentence(subject)}"
    elif all(scored.seen for scored in scored_cohorts):
        subject = f"Partly apparent {in_sentence(subject)}"
    cohort = "" if performance.varies("cohort") else scored_cohorts[0].cohort.name
    return f"{subject} for {target(scored_cohorts[0].predictions)}{cohort and ': ' + cohort}"


def name(performance: Performance, part: Part) -> str:
    """What tells a part from the others."""
    keys = [key for key in ("model", "cohort") if performance.varies(key)]
    words = [part.keys[key] for key in keys] + [f"{part.label}: {part.level}"] * bool(part.variable)
    return part.scored.marked(", ".join(words))


def shown(names: Sequence[str], predictions: Sequence[Predictions]) -> list[str]:
    """The metrics that say something. For a yes/no outcome, Harrell's C is the AUC again."""
    repeat = "c_index" if "auc" in names and not predictions[0].is_survival else ""
    kept = [n for n in names if n != repeat and any(map(METRICS[n].applies, predictions))]
    return kept or list(names)


def rows_notes(performance: Performance) -> list[str]:
    """Which rows were left out, and which the models had seen."""
    scored_cohorts = performance.scored_cohorts
    notes = [*map(optimism, scored_cohorts), *map(ScoredCohort.loss, scored_cohorts)]
    notes += [note for scored in scored_cohorts for note in scored.notes]
    return list(dict.fromkeys(filter(None, notes)))


def table_notes(performance: Performance, names: Sequence[str]) -> list[str]:
    scored_cohorts = performance.scored_cohorts
    notes = [
        *rows_notes(performance),
        *(note for scored in scored_cohorts for note in score_notes(scored, names)),
        *(threshold_notes(performance) if at_threshold(names) else []),
        _intervals(performance, names),
        *censoring_notes(scored_cohorts[0].predictions),
        abbreviations(names),
    ]
    return list(dict.fromkeys(filter(None, notes)))


def threshold_notes(performance: Performance) -> list[str]:
    cuts = {scored.model: scored.predictions.threshold for scored in performance.scored_cohorts}
    if any(isinstance(cut, np.ndarray) for cut in cuts.values()):
        return ["Each fold's own threshold was used."]
    told = {model: cut_text(cut) for model, cut in cuts.items() if cut is not None}
    models = {cut: [model for model in told if told[model] == cut] for cut in told.values()}
    values = [*models] if len(models) == 1 else [f"{c} ({listing(m)})" for c, m in models.items()]
    return [f"Patients were classed as positive at or above {listing(values)}."] * bool(told)


def cut_text(threshold: Any) -> str:
    return f"{threshold:.3g}" if abs(threshold) < 1 else f"{threshold:g}"


def censoring_notes(p: Predictions) -> list[str]:
    text = "Censoring was allowed for by inverse probability weights from the Kaplan-Meier method."
    return [text] * (p.horizon is not None)


def abbreviations(names: Sequence[str]) -> str:
    spelt = "; ".join(_ABBREVIATIONS[name] for name in names if name in _ABBREVIATIONS)
    return spelt and spelt + "."


def at_threshold(names: Sequence[str]) -> bool:
    return any(METRICS[name].needs == "threshold" for name in names)


def measures(names: Sequence[str]) -> list[str]:
    """The sentences that name the metrics."""
    aspects = {
        "Discrimination was": ("order",),
        "The accuracy and calibration of risks were": ("risk", "index"),
        "Classification was": ("threshold",),
    }
    sentences = []
    for aspect, needs in aspects.items():
        own = [name for name in names if METRICS[name].needs in needs]
        if spelt := [_IN_METHODS.get(name) or in_sentence(METRICS[name].label) for name in own]:
            sentences.append(f"{aspect} measured by {listing(spelt)}.")
    return sentences


def methods(performance: Performance) -> Record:
    scored_cohorts = performance.scored_cohorts
    p = scored_cohorts[0].predictions
    names = shown(performance.metrics, [scored.predictions for scored in scored_cohorts])
    texts = [*measures(names), _intervals(performance, names), *censoring_notes(p)]
    told = [Method("performance", text) for text in texts if text]
    for scored in scored_cohorts:
        where = in_set(scored.cohort.name)
        if text := optimism(scored):
            told.append(Method("performance", text))
        elif scored.fitted_to:
            text = f"Performance{where} was measured on rows that played no part in the fit."
            told.append(Method("validation", text))
        told += [Method("performance", note) for note in scored.notes]
        if text := scored.loss():
            told.append(Method("missing_data", text))
    if at_threshold(names) and not all(scored.own_threshold for scored in scored_cohorts):
        told += [Method("threshold", text) for text in threshold_notes(performance)]
    if labels := dict.fromkeys(in_sentence(part.label) for part in performance.parts if part.label):
        told.append(Method("subgroups", f"Performance was also measured by {listing(labels)}."))
    return Record(tuple(told))


def optimism(scored: ScoredCohort) -> str:
    if scored.held_out:
        return "Each prediction is from a model that was fitted without that patient."
    where = f" in {scored.cohort.name}" if scored.cohort.name else ""
    if scored.apparent:
        return (
            f"Performance{where} is apparent: it was measured on the rows that the model was "
            "fitted to, and is optimistic."
        )
    return (
        f"Performance{where} is partly apparent, and optimistic: the model was fitted to "
        f"{scored.seen:,} of the {len(scored.rows):,} rows."
    ) * bool(scored.seen)


def score_notes(scored: ScoredCohort, names: Sequence[str]) -> Iterator[str]:
    p = scored.predictions
    if not p.is_risk and (p.horizon is not None or not p.is_survival):
        yield f"{scored.model} is not a risk from 0 to 1, so its calibration is undefined."
    elif p.is_risk and "calibration_slope" in names and 0 < (n := p.count(p.certain)) < p.count():
        yield (
            f"For calibration in the large and its slope, risks of exactly 0 or 1 (n = {n:,}) "
            f"were moved to within {NEAREST_CERTAINTY} of those values."
        )
    if p.sampling is not None:
        yield "Rows were weighted as in the fit; Events/n is unweighted."
    if p.strata is not None and p.strata.any() and "c_index" in names:
        yield "Concordance is over pairs within strata."


def _intervals(performance: Performance, names: Sequence[str]) -> str:
    predictions = [scored.predictions for scored in performance.scored_cohorts]
    if performance.bootstrap:
        return (
            f"The 95% confidence intervals are percentiles of {performance.bootstrap:,} bootstrap "
            f"resamples of patients (seed {performance.seed})."
        )
    kinds = {METRICS[name].kind for name in names if name not in ("average_precision", "ece")}
    if predictions[0].is_survival or not all(p.independent for p in predictions):
        repeats = any(p.patients is not None for p in predictions)
        return "The 95% confidence intervals are asymptotic" + (
            ", and allow for patients with several rows." if repeats else "."
        )
    ways = ["by DeLong's method for the AUC"] * ("area" in kinds)
    ways += ["exact (Clopper-Pearson) for percentages"] * ("share" in kinds)
    ways += ["asymptotic otherwise" if ways else "asymptotic"] * bool(kinds - {"area", "share"})
    return f"The 95% confidence intervals are {listing(ways)}." * bool(ways)
