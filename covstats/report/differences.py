"""How one model differs from the main one, as facts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from covstats.core.model_frame import Predictors
from covstats.facts import MissingValues, OutcomeDefinition
from covstats.procedures.imputed import ChainedImputation
from covstats.prose import counted, in_sentence, listing, phrase
from covstats.report.models import ReportedModel
from covstats.result import Fact, Method


def against(model: ReportedModel, main: ReportedModel) -> Iterator[Fact]:
    """Its facts, with its terms, outcome and losses told as changes to those of the main model."""
    ours, theirs = model.predictors, main.predictors
    if not (ours and theirs):
        yield from model.facts
        return
    losses = [replace(f, analysis="") for f in main.facts if isinstance(f, MissingValues)]
    of_complete_cases = any(loss.lacking and not loss.imputed for loss in losses)
    terms = list(_terms(ours, theirs))
    among = _among(model, losses) if of_complete_cases and len(terms) == 1 else ""
    yield from (
        [Method("predictors", phrase("{}, {}.", terms[0].text[:-1], among))] if among else terms
    )
    new = [variable for variable in ours.of_note if variable not in theirs.variables]
    yield from (Method("predictor_forms", text) for text in ours.forms(new))
    timed = {f.label for f in main.facts if isinstance(f, OutcomeDefinition) and f.clock}
    for fact in model.facts:
        if isinstance(fact, MissingValues) and fact.lacking:
            is_news = not (of_complete_cases or fact.imputed or "complete" in model.name.lower())
            verb = "used complete cases, leaving out" if is_news else "left out"
            if not among and replace(fact, analysis="") not in losses:
                yield Method("missing_data", phrase("The model {} {}.", verb, fact.loss))
        elif isinstance(fact, ChainedImputation) and any(
            {*loss.lacking} == {*fact.values} for loss in losses if loss.lacking
        ):
            yield from (Method(*said) for said in fact.sentences(itemised=False))
        elif isinstance(fact, OutcomeDefinition) and fact.label in timed and not fact.clock:
            text = f"The outcome was {in_sentence(fact.label)}, regardless of when it occurred."
            yield Method("outcome", text)
        elif fact != ours:
            yield fact


def _among(model: ReportedModel, told: Sequence[MissingValues]) -> str:
    """Its complete cases, where they are not the main model's, to follow its terms."""
    loss = next((fact for fact in model.facts if isinstance(fact, MissingValues)), None)
    if not (loss and model.sample) or loss.imputed or replace(loss, analysis="") in told:
        return ""
    if not loss.lacking or loss.rows != sum(step.rows for step in model.sample.lost):
        return ""
    known = listing(in_sentence(label) for label, _ in loss.lacking)
    return phrase("in the {} with data on {}", counted(model.sample.n, loss.noun), known)


def _terms(ours: Predictors, theirs: Predictors) -> Iterator[Method]:
    if ours.exposure and ours.exposure != theirs.exposure:
        yield from (Method(*said) for said in ours.sentences() if said[0] != "predictor_forms")
        return
    has_exposure = theirs.exposure and {*theirs.exposure} <= {v.name for v in ours.variables}
    ours = replace(ours, exposure=theirs.exposure if has_exposure else ())
    added = [term for term in ours.adjustments if term not in theirs.adjustments]
    dropped = [term for term in theirs.adjustments if term not in ours.adjustments]
    verb = "adjusted for" if has_exposure else "included"
    if (theirs.exposure and not has_exposure) or (added and dropped) or not ours.adjustments:
        if {*ours.terms} != {*theirs.terms}:
            yield from (Method(*said) for said in ours.sentences() if said[0] == "predictors")
    elif added:
        yield Method("predictors", f"The model also {verb} {listing(added)}.")
    elif dropped and len(dropped) < len(ours.adjustments):
        yield Method("predictors", f"The model left out {listing(dropped)}.")
    elif dropped:
        yield Method("predictors", f"The model {verb} {listing(ours.adjustments)} only.")
    elif ours.analysis != theirs.analysis:
        yield Method("predictors", f"The covariates were {listing(ours.adjustments)}.")
