"""Who was studied: the criteria in words, the flow of patients, and the exact definitions."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from covstats.cohort.flow import Flow, as_patients
from covstats.cohort.history import Criterion
from covstats.cohort.operations import Change
from covstats.prose import (
    capitalised,
    counted,
    in_sentence,
    listing,
    phrase,
    the_set,
    uncapitalised,
)
from covstats.render import Column, Row, Table
from covstats.result import Exclusion, Fact, Method, Record, Sample

Design = Literal["cohort", "case-control", "cross-sectional", "prediction"]
DEFINITIONS = "Table S1"  # the first of the supplement
_KINDS = {"included": "inclusion", "excluded": "exclusion"}
# A label such as "Died within a day" cannot follow "was", as "Confirmed infection" can.
_PARTICIPLE = re.compile(r"\w+ed($| (\d|(to|in|on|at|by|for|from|with|within|before|after)\b))")

# "No" can stand before "confirmed infection" or "admission to hospital", but not before "adults".
_ABSTRACT = re.compile(r"(\w+ed )?\w+(ion|sis|ment|ance|ence)\b")


class Participants:
    def __init__(self, records: Sequence[Record]) -> None:
        whole = sum(records, Record())
        self._records, self._facts = records, whole.facts
        self.samples = whole.samples
        self.criteria = [fact for fact in whole.facts if isinstance(fact, Criterion)]
        self.changes = [fact for fact in whole.facts if isinstance(fact, Change)]

    def eligibility(self) -> Iterator[str]:
        """Each criterion once, told of just those analyses that it applied to."""
        groups: dict[str, list[Criterion]] = {}
        for criterion in self.criteria:
            groups.setdefault(self._scope(criterion), []).append(criterion)
        for scope in sorted(groups, key=bool):
            kinds = {verb: [c for c in groups[scope] if c.verb == verb] for verb in _KINDS}
            kinds = {verb: criteria for verb, criteria in kinds.items() if criteria}
            text = "; ".join(self._clause(verb, criteria) for verb, criteria in kinds.items())
            yield f"{scope}, {text}." if scope else f"{capitalised(text)}."
            for verb, criteria in kinds.items():
                if unknown := listing((f"“{self._words(c)}”" for c in criteria if c.unknown), "or"):
                    fate = "left out" if verb == "included" else "kept"
                    yield f"Patients for whom {unknown} could not be determined were {fate}."

    def _clause(self, verb: str, criteria: Sequence[Criterion]) -> str:
        told = list(dict.fromkeys(map(self._words, criteria)))
        subject = f"the {_KINDS[verb]} {'criteria were' if told[1:] else 'criterion was'}"
        return f"{subject}{':' if any(map(_PARTICIPLE.match, told)) else ''} {listing(told)}"

    def meaning(self, label: str) -> str:
        """How the variable with this label was defined, if words can say, in every cohort."""
        found = {change.words for change in self.changes if change.label == label}
        words = found.pop() if len(found) == 1 else ""
        return "" if words.startswith(in_sentence(label)) else words

    def flow(self, design: Design, fitted_to: Collection[str]) -> Flow:
        """Boxes of patients rather than of analyses, with reasons in words and cohorts' roles."""
        reasons: dict[str, str] = {}
        for criterion in self.criteria:
            words = self._words(criterion)
            failed = words
            if criterion.verb == "included":
                is_noun = criterion.label and _ABSTRACT.match(words)
                failed = f"No {words}" if is_noun else f"Criterion not met: {words}"
            told = capitalised(failed), f"Not known: {words}"
            reasons |= {
                step.reason: new for step, new in zip(criterion.exclusions, told, strict=False)
            }

        def in_words(steps: tuple[Exclusion, ...]) -> tuple[Exclusion, ...]:
            return tuple(
                replace(s, reason=reasons.get(s.reason, s.reason)) for s in steps if s.rows
            )

        names = {sample.cohort for sample in self.samples}
        lack_roles = all(name and the_set(name).endswith(" cohort") for name in names)

        def with_role(name: str) -> str:
            if design != "prediction" or not (lack_roles and len(fitted_to) == 1 < len(names)):
                return name
            return f"{name} ({'development' if name in fitted_to else 'validation'})"

        unnamed = "" if design in ("cohort", "prediction") else "Study sample"
        analysed, main = self._analysed(), next(iter(self._chosen().values()), None)

        def boxed(sample: Sample) -> Sample:
            name = with_role(sample.cohort) or unnamed
            if not sample.cohort and any(_is_part(sample, other) for other in analysed):
                own = capitalised(sample.analysis.removeprefix("The "))
                name = "Main analysis" if sample == main else own
            elif sample.events is None and main and _is_part(main, sample):
                sample = replace(sample, lost=())  # a description's losses are told in its table
            exclusions, analysis = in_words(sample.exclusions), "Analysed" if sample.lost else ""
            return replace(sample, analysis=analysis, exclusions=exclusions, cohort=name)

        return Flow(tuple(map(boxed, analysed)))

    def _analysed(self) -> list[Sample]:
        """Each population, down to its first model's patients. The methods tell of other losses."""
        chosen = self._chosen()
        populations = dict.fromkeys(map(_population, self.samples))
        return [chosen[population] for population in populations]

    def _chosen(self) -> dict[object, Sample]:
        """By population, the sample that stands for it. The main model's is first."""
        modelled = [
            sample
            for record in self._records
            if any(fact.model or "predictors" in fact.topics for fact in record.facts)
            for sample in record.samples
        ]
        with_events = (sample for sample in self.samples if sample.events is not None)
        chosen: dict[object, Sample] = {}
        for sample in (*modelled, *with_events, *self.samples):
            chosen.setdefault(_population(sample), _from_patients(sample))
        return chosen

    def sizes(self, where: str) -> str:
        """The sentence that opens the results."""
        cohorts = {_population(s): replace(s, lost=()) for s in self.samples}.values()
        # A cohort that was then divided is counted only if it was analysed, and then not again.
        judged = {_population(s) for s in self.samples if s.events is not None}
        ends = [
            one
            for one in cohorts
            if _population(one) in judged or not any(_leads_to(one, other) for other in cohorts)
        ]
        ends = [one for one in ends if not any(_leads_to(other, one) for other in ends)]
        first, *others = ends if all(one.cohort for one in ends) else cohorts
        if others and all(one.cohort for one in ends):
            parts = (phrase("{} in {}", one.people, the_set(one.cohort)) for one in others)
            opening = phrase("{} in {}", counted(first.people, "patient"), the_set(first.cohort))
            return phrase("There were {} ({}).", listing([opening, *parts]), where)
        # Weighting, matching and sensitivity analyses take parts of the cohort.
        first = min(cohorts, key=lambda one: len(one.exclusions))
        if not all(one is first or _is_part(one, first) for one in cohorts):
            return f"{where} shows the flow of patients."
        analysed = next(iter(self._chosen().values()))
        included = counted(first.people, "patient")
        text = phrase("The study included {}", included)
        if first.patients is None and first.n < analysed.loaded:
            text = phrase("From {}, we included {}", counted(analysed.loaded, "record"), included)
        if analysed.people < first.people and analysed.events is not None:
            reasons = {step.reason for step in analysed.lost if step.rows}
            fate = "had complete data for" if reasons == {"Missing values"} else "were in"
            text += phrase(", of whom {} {} the main analysis", analysed.people, fate)
        return text + f" ({where})."

    def definitions(self) -> Table | None:
        """The criteria and the preparation of each variable, exactly as they were written."""
        several = (
            len({c.among for c in self.criteria} | {c.cohort for c in self.changes} - {""}) > 1
        )
        rows: list[Row] = []
        for verb, kind in _KINDS.items():
            own = [
                (capitalised(self._words(c)), c.among, c.condition)
                for c in self.criteria
                if c.verb == verb
            ]
            rows += _under(f"{kind.capitalize()} criteria", own, several)
        splits = (f.detail for f in self._facts if isinstance(f, Method) and f.topic == "partition")
        parts = (text.partition(": ") for text in splits if text)
        rows += _under("Divisions", [(name, "", rule) for name, _, rule in parts], several)
        variables: dict[tuple[str, str], list[str]] = {}
        codes: dict[tuple[str, str], list[str]] = {}
        for change in self.changes:
            if change.topic == "missing_codes":
                codes.setdefault((change.detail, change.cohort), []).append(change.column)
            else:
                key = change.label or change.column, change.cohort
                variables.setdefault(key, []).append(change.detail or change.text.rstrip("."))
        steps = [(*key, "; ".join(texts)) for key, texts in variables.items()]
        rows += _under("Variables", steps, several)
        unknown = [(code, cohort, f"In {listing(own)}") for (code, cohort), own in codes.items()]
        rows += _under("Codes for a missing value", unknown, several)
        if not rows:
            return None
        headers = ["Item", *(["Cohort"] if several else []), "Exact definition"]
        note = "Expressions are in the syntax of R, with the names of the columns in the data."
        return Table(
            "Definitions of the criteria and variables", [*map(Column, headers)], rows, [note]
        )

    def provenance(self) -> list[str]:
        """The files, and what was done to them that concerns no one variable."""
        own = (fact for fact in self._facts if is_provenance(fact))
        return [*dict.fromkeys(text for fact in own for _, text in fact.sentences())]

    def _words(self, criterion: Criterion) -> str:
        if words := uncapitalised(criterion.label) if criterion.label else criterion.words:
            return words
        unworded = [*dict.fromkeys(c.condition for c in self.criteria if not (c.label or c.words))]
        return f"condition {unworded.index(criterion.condition) + 1} in {DEFINITIONS}"

    def _scope(self, criterion: Criterion) -> str:
        """Such as "In the Milan set". Empty if the criterion applied to every analysis."""
        reason = criterion.exclusions[0].reason
        own = {
            sample
            for record in self._records
            for sample in record.samples
            if criterion in record.facts
            and (
                len(record.samples) == 1
                or any(step.reason.endswith(reason) for step in sample.exclusions)
            )
        }
        owners = [sample for sample in self.samples if sample in own]
        others = [sample for sample in self.samples if sample not in own]
        if not others:
            return ""
        cohorts = dict.fromkeys(sample.cohort for sample in owners)
        if not owners or (all(cohorts) and not any(s.cohort in cohorts for s in others)):
            names = [criterion.among] if criterion.among else cohorts
            return f"In {listing(map(the_set, names))}" if names else ""
        analyses = dict.fromkeys(sample.analysis for sample in owners if sample.analysis)
        if not analyses or any(sample.analysis in analyses for sample in others):
            return "For some of the analyses, as the flow of patients shows"
        return f"For {listing(map(in_sentence, analyses))}"


def is_provenance(fact: Fact) -> bool:
    is_plain = isinstance(fact, Method) and not isinstance(fact, Change)
    return is_plain and fact.topics <= {"source", "preparation", "missing_codes"}


def _under(heading: str, lines: Sequence[tuple[str, str, str]], by_cohort: bool) -> list[Row]:
    rows = [
        Row([item, *([cohort or "All"] if by_cohort else []), text], indent=1)
        for item, cohort, text in dict.fromkeys(lines)
    ]
    return [Row([heading], heading=True), *rows] if rows else []


def _population(sample: Sample) -> tuple[object, ...]:
    sample = as_patients(sample) or sample  # whose follow-up may have been split
    return sample.cohort, sample.loaded, sample.exclusions


def _from_patients(sample: Sample) -> Sample:
    """A file of several rows for each patient, at once cut down to one, is counted from there."""
    first = next(iter(sample.exclusions), None)
    if sample.patients is not None or not first or first.patients != 0:
        return sample
    return replace(sample, loaded=sample.loaded - first.rows, exclusions=sample.exclusions[1:])


def _follows(one: Sample, other: Sample) -> bool:
    done = len(other.exclusions)
    is_later = one.exclusions[:done] == other.exclusions and done < len(one.exclusions)
    return one.loaded == other.loaded and is_later


def _leads_to(one: Sample, other: Sample) -> bool:
    return _follows(other, one) and one.cohort != other.cohort


def _is_part(one: Sample, other: Sample) -> bool:
    return _follows(one, other) and one.cohort == other.cohort
