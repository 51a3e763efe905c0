"""The methods section: one paragraph for the main model, and the others by how they differ."""

from __future__ import annotations

import itertools
import platform
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

import covstats
from covstats.cohort.history import Criterion
from covstats.cohort.operations import Change
from covstats.core.model_frame import Predictors
from covstats.evaluation.captions import MetricsUsed
from covstats.facts import CurveTests, MissingValues, OutcomeDefinition
from covstats.procedures.propensity.score_estimation import ScoreModel
from covstats.prose import (
    capitalised,
    in_sentence,
    listing,
    model_name,
    spelt,
    the_set,
    uncapitalised,
)
from covstats.render import Style
from covstats.render.document_content import Heading, Paragraph
from covstats.report.differences import against
from covstats.report.models import Models, ReportedModel
from covstats.report.participants import Design, Participants, is_provenance
from covstats.result import Fact, Method, MethodTopic, Sentence
from covstats.steps.imputation import ELSEWHERE

Outline = Mapping[str, Sequence[Sequence[MethodTopic]]]

# Each subsection's paragraphs, and the topics that each paragraph tells, in order.
_WHO: list[MethodTopic] = ["source", "setting", "eligibility", "measurement"]
_FORMS: list[MethodTopic] = ["predictor_forms", "selection", "imbalance"]
_FITTING: list[MethodTopic] = [
    "weights",
    "clusters",
    "tuning",
    "threshold",
    "prediction",
    "refinement",
]
_FURTHER: list[MethodTopic] = ["subgroups", "diagnostics", "sensitivity"]
_VALIDATION: list[MethodTopic] = ["validation", "external_validation"]
_EVALUATION: list[MethodTopic] = ["performance", "updating", "explanation"]
_ASSOCIATION: Outline = {
    "Participants and variables": [[*_WHO, "exposure", "outcome", "missing_codes", "preparation"]],
    "Statistical analysis": [
        ["sample_size", "sampling", "partition", "description"],
        ["confounding"],
        ["model", "predictors", *_FORMS, *_FITTING, "missing_data", "inference"],
        _FURTHER,
        [*_VALIDATION, *_EVALUATION],
    ],
}
_PREDICTION: Outline = {
    "Participants": [[*_WHO, "sampling", "partition", "sample_size"]],
    "Outcome and predictors": [
        ["outcome", "exposure", "predictors", "missing_codes", "preparation"]
    ],
    "Descriptive statistics": [["description"]],
    "Missing data": [["missing_data"]],
    "Model development": [["confounding", "model", *_FORMS, *_FITTING, "inference"]],
    "Model evaluation": [["validation"], ["external_validation"], _EVALUATION, _FURTHER],
}
# What another model did without, if only the main one has anything on the topic.
_LACKS: dict[MethodTopic, str] = {
    "confounding": "propensity score",
    "weights": "weights",
    "clusters": "allowance for clusters",
    "selection": "selection of variables",
    "imbalance": "correction for imbalance",
    "tuning": "tuning",
    "threshold": "threshold",
}
# What a result without a model says on these topics is kept out of the main model's paragraph.
_OF_A_MODEL: set[MethodTopic] = {"model", "weights", "clusters", "inference"}
_PREVALENCE = "As the study was cross-sectional, the risk ratios are prevalence ratios."
# A model's own measure is named only if one of these findings gives it.
_COEFFICIENTS = {"crude_estimates", "adjusted_estimates", "subgroup_estimates", "full_model"}
_ESTIMATED = re.compile(r"^[\w -]+ (ratios|differences) were estimated")
_LONGEST_PARAGRAPH = 900
NO_IMBALANCE_METHOD = Method("imbalance", "No method was used to correct for class imbalance.")


class MethodsLine(NamedTuple):
    topic: MethodTopic
    text: str
    of: tuple[ReportedModel, ...] = ()  # the models that it is about, unless it is about them all


class Methods:
    """`exhibits` gives the labels of the "flow", "definitions" and "settings", where they exist.

    `shown` are the findings of the report's tables and figures.
    """

    def __init__(
        self,
        participants: Participants,
        models: Models,
        design: Design,
        style: Style,
        exhibits: Mapping[str, str],
        shown: Collection[str],
    ) -> None:
        self._participants, self._models, self._design = participants, models, design
        self._style, self._exhibits = style, exhibits
        self._only_absolute = "absolute_risk" in shown and _COEFFICIENTS.isdisjoint(shown)
        evaluated = (s.cohort for s in participants.samples if s.cohort and s.events is not None)
        unseen = [*dict.fromkeys(c for c in evaluated if all(c != m.cohort for m in models.all))]
        self._unseen = listing(map(the_set, unseen)) or ELSEWHERE
        self._variants = [] if design == "prediction" else models.variants
        self._outline = _complete(_PREDICTION if design == "prediction" else _ASSOCIATION)
        lines = list(self._by_group() if design == "prediction" else self._by_difference())
        own = {line.text for line in lines if line.of}
        general = [line for line in self._general() if line.text not in own]
        if models.outcomes:  # theirs come first
            further = [line for line in general if line.topic == "outcome"]
            general = [line for line in general if line not in further]
            lines += (
                line._replace(text=re.sub("^The outcome was", "A further outcome was", line.text))
                for line in further
            )
        self._lines = list(dict.fromkeys([*general, *lines]))

    def blocks(self) -> list[Heading | Paragraph]:
        blocks: list[Heading | Paragraph] = []
        for heading, paragraphs in self._outline.items():
            if own := [block for topics in paragraphs for block in self._paragraphs(topics)]:
                blocks += [Heading(heading, 2), *own]
        if blocks:
            python = platform.python_version()
            blocks.append(
                Paragraph(f"Analyses used covstats {covstats.__version__} on Python {python}.")
            )
        return blocks

    def places(self) -> dict[str, list[str]]:
        """Where each topic is told."""
        told = {line.topic for line in self._lines}
        found: dict[str, list[str]] = {
            topic: [f"Methods ({heading.lower()})"]
            for heading, paragraphs in self._outline.items()
            for topics in paragraphs
            for topic in topics
            if topic in told
        }
        if self._variants:
            found.setdefault("sensitivity", found["predictors"])
        if self._participants.provenance():
            found.setdefault("source", []).append("Supplement (data and software)")
        return (
            found
            | {"source": [*found.get("setting", []), *found.get("source", [])]}
            | {"preparation": [*found.get("measurement", []), *found.get("preparation", [])]}
        )

    def sentences(self, topics: Sequence[str]) -> str:
        """All that was said on these topics."""
        paragraphs = self._paragraphs([*topics, *(["setting"] if "source" in topics else [])])
        return " ".join(f"{one.lead} {one.text}".strip() for one in paragraphs)

    def _paragraphs(self, topics: Sequence[str]) -> list[Paragraph]:
        groups: dict[tuple[ReportedModel, ...], list[str]] = {(): []}
        for line in (line for topic in topics for line in self._lines if line.topic == topic):
            groups.setdefault(line.of, []).append(line.text)
        shared = groups.pop(())
        place = {model: k for k, model in enumerate(self._models.all)}
        ranked = sorted(groups, key=lambda models: (-len(models), place[models[0]]))
        own = [_about(models, groups[models], self._models.all) for models in ranked]
        further = self._models.all[1:]
        if own and "model" in topics and further[1:] and further == self._variants:
            opening = f"We fitted {spelt(len(further))} further models as sensitivity analyses."
            own[0] = f"{opening} {own[0]}"
        # Short accounts of the other models share a paragraph.
        texts = [" ".join(shared), *own[:1]]
        for text in own[1:]:
            if len(texts[-1]) + len(text) <= _LONGEST_PARAGRAPH:
                texts[-1] += f" {text}"
            else:
                texts.append(text)
        return [Paragraph(text) for text in texts if text]

    def _general(self) -> Iterator[MethodsLine]:
        """The cohort, and the analyses that are no model."""
        rules = list(self._participants.eligibility())
        if rules and (flow := self._exhibits.get("flow")):
            rules[0] = f"{rules[0].removesuffix('.')} ({flow})."
        yield from (MethodsLine("eligibility", text) for text in rules)
        facts, outcomes = self._models.general, self._models.outcomes
        tests = [test for fact in facts if isinstance(fact, CurveTests) for test in fact.tests]
        for fact in facts:
            if isinstance(fact, CurveTests):
                fact = CurveTests(tuple(dict.fromkeys(tests)))
            elif isinstance(fact, Criterion | Change | MissingValues) or is_provenance(fact):
                continue  # these are told elsewhere
            elif isinstance(fact, OutcomeDefinition) and fact.label in outcomes:
                continue
            for topic, text in self._said([fact]):
                yield MethodsLine(
                    "description" if topic in _OF_A_MODEL and outcomes else topic, text
                )
        for fact in facts:  # an analysis is named before its losses are
            if isinstance(fact, MissingValues) and fact.lacking:
                loss, analysis = self._style.prose(fact.loss), self._models.short(fact.analysis)
                yield MethodsLine("description", f"We excluded {loss} from the {analysis}.")
        if any(change.topic == "missing_codes" for change in self._participants.changes):
            yield MethodsLine("missing_codes", "Values coded as unknown were treated as missing.")
        if table := self._exhibits.get("definitions"):
            what = "the derived variables"
            if self._participants.criteria:
                what = (
                    f"the eligibility criteria and {what}"
                    if self._participants.changes
                    else "the eligibility criteria"
                )
            text = f"{table} defines {what}."
            yield MethodsLine("preparation", text)

    def _by_difference(self) -> Iterator[MethodsLine]:
        if not self._models.all:
            return
        main, *others = self._models.all
        told = self._said(main.facts)
        name = f"({model_name(main.name)}) " if main.name.lower() not in ("", "main") else ""
        subject = f"The {'main ' if others else ''}model {name}"
        for topic, text in told:
            if others and topic in _FURTHER:  # by now, several have been described
                text = re.sub(r"\bthe model\b", "the main model", text)
            yield MethodsLine(
                topic, _with_subject(subject, text) if topic == "predictors" else text
            )
        if self._design == "cross-sectional" and any(
            "risk ratio" in text.lower() for _, text in told
        ):
            yield MethodsLine("model", _PREVALENCE)
        yield from self._settings()
        for model in others:
            own = self._said(against(model, main))
            has = {topic for topic, _ in self._said(model.facts)}
            lacks = [noun for topic, noun in _LACKS.items() if topic in dict(told).keys() - has]
            new = [(topic, text) for topic, text in own if (topic, text) not in told]
            if lacks:
                new.append(("model", f"The model had no {listing(lacks, 'or')}."))
            for topic, text in new:
                # A model's other outcome or exposure belongs with the rest of its differences.
                yield MethodsLine(
                    "predictors" if topic in ("outcome", "exposure") else topic, text, (model,)
                )

    def _by_group(self) -> Iterator[MethodsLine]:
        """Of models that compete, none is the main one: each fact is told of all that share it."""
        models = self._models.all
        if models[1:]:
            names = listing(model_name(m.name) if m.has_own_name else m.called for m in models)
            cohort, *others = {model.cohort for model in models}
            where = f" in {the_set(cohort)}" if cohort and not others else ""
            yield MethodsLine("model", f"We developed {spelt(len(models))} models{where}: {names}.")
        owners: dict[Sentence, list[ReportedModel]] = {}
        for model in models:
            for sentence in self._said(model.facts):
                owners.setdefault(sentence, []).append(model)
        for (topic, text), own in owners.items():
            if len(own) < len(models) and topic != "performance":  # tables say whose that is
                yield MethodsLine(topic, text, tuple(own))
            else:
                yield MethodsLine(topic, _with_subject("Each model ", text) if models[1:] else text)
        if models and all(topic != "imbalance" for topic, _ in owners):
            yield MethodsLine("imbalance", NO_IMBALANCE_METHOD.text)
        yield from self._settings()

    def _settings(self) -> Iterator[MethodsLine]:
        if table := self._exhibits.get("settings"):
            yield MethodsLine("model", f"{table} gives the hyperparameters.")

    def _said(self, given: Iterable[Fact]) -> list[Sentence]:
        found: list[Sentence] = []
        facts = list(given)
        metrics = [name for fact in facts if isinstance(fact, MetricsUsed) for name in fact.names]
        scores = [fact for fact in facts if isinstance(fact, ScoreModel)]
        for fact in facts:
            said = list(fact.sentences())
            if isinstance(fact, MetricsUsed):
                said = list(MetricsUsed(tuple(dict.fromkeys(metrics))).sentences())
            elif isinstance(fact, MissingValues) and not fact.lacking:
                said = [] if any(score.incomplete for score in scores) else said
            elif self._only_absolute and isinstance(fact, Method) and fact.topic == "model":
                said = [("model", _ESTIMATED.sub("The model was fitted", fact.text))]
            elif isinstance(fact, OutcomeDefinition):
                said = [("outcome", text) for text in self._outcome(fact)]
            elif isinstance(fact, Predictors):
                said += [("exposure", text) for text in self._meanings(fact.exposure_labels)]
                if scores:
                    said = [
                        (t, x.replace("no adjustments", "no further adjustments")) for t, x in said
                    ]
            found += said
        told = ((topic, self._style.prose(text)) for topic, text in found)
        return list(dict.fromkeys((t, text.replace(ELSEWHERE, self._unseen)) for t, text in told))

    def _outcome(self, outcome: OutcomeDefinition) -> Iterator[str]:
        label = in_sentence(outcome.label)
        if self._design != "case-control":
            yield from (text for _, text in outcome.sentences())
        elif label not in ("case", "cases"):
            yield f"Cases were the patients with {label}, and controls those without."
        yield from self._meanings([outcome.label])
        if outcome.clock and (span := self._participants.meaning(outcome.clock)).startswith("from"):
            yield f"Follow-up ran {span}."

    def _meanings(self, labels: Iterable[str]) -> Iterator[str]:
        for label in labels:
            meaning = self._participants.meaning(label)
            if meaning and meaning != f"a recorded date of {in_sentence(label)}":  # no news
                verb = "identified by" if meaning.startswith("a recorded") else "defined as"
                yield f"{capitalised(in_sentence(label))} was {verb} {meaning}."


def _complete(outline: Outline) -> Outline:
    """A topic that the outline does not name follows the one before it in `MethodTopic`."""
    whole = {heading: [[*topics] for topics in own] for heading, own in outline.items()}
    paragraphs = [topics for own in whole.values() for topics in own]
    for before, topic in itertools.pairwise(get_args(MethodTopic)):
        if not any(topic in topics for topics in paragraphs):
            topics = next(topics for topics in paragraphs if before in topics)
            topics.insert(topics.index(before) + 1, topic)
    return whole


def _with_subject(subject: str, text: str) -> str:
    return subject + text.removeprefix("The model ") if text.startswith("The model ") else text


def _names(models: Sequence[ReportedModel]) -> str:
    if models[1:] and all(one.has_own_name and one.called.endswith(" model") for one in models):
        return f"the {listing(model_name(model.name) for model in models)} models"
    return listing(model.called for model in models)


def _about(
    models: Sequence[ReportedModel], texts: Sequence[str], everyone: Sequence[ReportedModel]
) -> str:
    """Sentences that hold for only these models, which the first of them names."""
    others = [model for model in everyone if model not in models]
    is_most = len(models) > max(3, len(others))
    names = f"the models other than {_names(others)}" if is_most else _names(models)
    first = texts[0].replace(f" ({models[0].name})", "")  # the opening names it
    opening = _with_subject(f"{'each of ' if models[1:] else ''}{names} ", first)
    if (
        opening == first
        and not models[1:]
        and names.removeprefix("the ").partition(" of ")[0] in first
    ):
        names = "a further analysis"  # whose sentence names it
    opening = f"In {names}, {uncapitalised(first)}" if opening == first else capitalised(opening)
    told = [opening]
    for before, text in itertools.pairwise(texts):
        # "It" would be read as whatever the sentence before was about.
        subject = "It " if before.startswith("The model ") else "The model "
        told.append(_with_subject("Each model " if models[1:] else subject, text))
    return " ".join(told)
