"""The methods section, written from the record of each result."""

import platform
from collections.abc import Iterable
from dataclasses import replace
from importlib import metadata
from itertools import groupby

import covstats
from covstats.prose import joined, listing
from covstats.render import Style
from covstats.render.document_content import Heading, Paragraph
from covstats.result import Method, MethodTopic, Record

# Each subsection's paragraphs, and the topics that each paragraph tells, in order.
_OUTLINE: dict[str, list[list[MethodTopic]]] = {
    "Data and participants": [["source", "eligibility", "preparation", "sample_size"]],
    "Variables": [["outcome", "predictors", "predictor_forms"]],
    "Missing data": [["missing_data"]],
    "Statistical analysis": [
        ["description"],
        ["partition", "selection", "imbalance", "model", "clusters", "tuning"],
        ["threshold", "prediction", "inference"],
        ["subgroups", "sensitivity", "diagnostics"],
    ],
    "Model evaluation": [["validation", "performance", "updating", "explanation"]],
}
SUBSECTION = {
    topic: heading
    for heading, paragraphs in _OUTLINE.items()
    for topics in paragraphs
    for topic in topics
}
_MODELS = "The models"
NO_IMBALANCE_METHOD = Method("imbalance", "No method was used to correct for class imbalance.")


def for_prediction(record: Record) -> Record:
    """Readers of a prediction study are also told what was not done."""
    topics = {method.topic for method in record.methods}
    if "model" in topics and "imbalance" not in topics:
        return record + Record((NO_IMBALANCE_METHOD,))
    return record


def sentences(record: Record, topics: Iterable[str], style: Style) -> str:
    """All that was said on these topics, with the numbers of the models that differ."""
    passages = ((names, _prose(own, topics, style)) for names, own in _by_models(record).items())
    return " ".join(f"{names}: {text}" if names else text for names, text in passages if text)


def subsections(record: Record) -> dict[str, list[str]]:
    """Where each topic is told."""
    found: dict[str, list[str]] = {}
    for models, methods in _by_models(record).items():
        for method in methods:
            heading = _MODELS if models else SUBSECTION[method.topic]
            found.setdefault(method.topic, []).append(f"Methods ({heading.lower()})")
    return found


def methods_section(record: Record, style: Style) -> list[Heading | Paragraph]:
    blocks: list[Heading | Paragraph] = []
    particular = _by_models(record)
    shared = particular.pop("", [])
    if any(method.topic == "missing_data" for own in particular.values() for method in own):
        shared.append(Method("missing_data", "Each model's missing values are described below."))
    for heading, paragraphs in _OUTLINE.items():
        if texts := [text for topics in paragraphs if (text := _prose(shared, topics, style))]:
            blocks += [Heading(heading, 2), *map(Paragraph, texts)]
    if particular:
        models = "; ".join(f"({number}) {name}" for name, number in _numbers(record).items())
        blocks += [Heading(_MODELS, 2), Paragraph(f"The models were: {models}.")]
        blocks += [
            Paragraph(_prose(own, SUBSECTION, style), f"{k}.") for k, own in particular.items()
        ]
    return [*blocks, Heading("Software", 2), Paragraph(_software(record))] if blocks else []


def _prose(methods: list[Method], topics: Iterable[str], style: Style) -> str:
    found = [method.text for topic in topics for method in methods if method.topic == topic]
    return style.prose(joined(" ", dict.fromkeys(found)))


def _by_models(record: Record) -> dict[str, list[Method]]:
    """Each sentence once, under the models that share it, or under "" if it holds for all."""
    numbers = _numbers(record)
    owners: dict[Method, set[int]] = {}
    for method in record.methods:
        own = owners.setdefault(replace(method, model=""), set())
        own.update([numbers[method.model]] if method.model else [])
    groups: dict[str, list[Method]] = {
        "": [m for m in owners if len(owners[m]) in (0, len(numbers))]
    }
    for method, own in sorted(owners.items(), key=lambda item: (-len(item[1]), sorted(item[1]))):
        if 0 < len(own) < len(numbers):
            lead = f"{'Models' if len(own) > 1 else 'Model'} {_spans(sorted(own))}"
            groups.setdefault(lead, []).append(method)
    return groups


def _spans(numbers: list[int]) -> str:
    """Such as 1 to 4, 6 and 7."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    spans = ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else map(str, run) for run in runs)
    return listing(word for span in spans for word in span)


def _numbers(record: Record) -> dict[str, int]:
    names = dict.fromkeys(method.model for method in record.methods if method.model)
    return {name: number for number, name in enumerate(names, 1)}


def _software(record: Record) -> str:
    names = {name.lower(): name for name in ("numpy", "pandas", "scipy", *record.libraries)}
    libraries = listing(f"{name} {_version(name)}".strip() for name in names.values())
    return (
        f"Analyses used covstats {covstats.__version__} on Python {platform.python_version()}, "
        f"with {libraries}."
    )


def _version(name: str) -> str:
    """XGBoost, for one, is installed under another name on Linux."""
    for distribution in (name, f"{name}-cpu"):
        try:
            return metadata.version(distribution)
        except metadata.PackageNotFoundError:
            continue
    return ""
