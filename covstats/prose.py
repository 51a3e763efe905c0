"""Turns of phrase that methods sections, titles and footnotes share."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Passage:
    """Words that rest on so many patients or events, and what is said if those are too few."""

    text: str
    fewest: float
    instead: str = "withheld"


class Text(str):
    """A string that knows its counts of patients, so that `Style.prose` can round or hide them.

    A part that is a number is such a count. A plain string is never changed, so write other
    numbers as strings. A `Passage` marks words that would give a small group away:

        phrase("We left out {} (n = {}).", counted(12, "row"), 9)
        Text("Their median age was ", Passage("61 years", fewest=9), ".")

    `phrase`, `joined`, `listing`, `counted` and `+` keep the parts. An f-string, `str.join` and
    the other methods of `str` give a plain string, whose counts would be published as they are.
    """

    parts: tuple[str | float | Passage, ...]

    def __new__(cls, *parts: str | float | Passage) -> Text:
        flat = [x for part in parts for x in (part.parts if isinstance(part, Text) else [part])]
        text = super().__new__(cls, "".join(map(_in_full, flat)))
        text.parts = tuple(part for part in flat if part != "")
        return text

    def __add__(self, other: str) -> Text:
        return Text(self, other)

    def __radd__(self, other: str) -> Text:
        return Text(other, self)


def _in_full(part: str | float | Passage) -> str:
    if isinstance(part, Passage):
        return part.text
    return part if isinstance(part, str) else f"{part:,.0f}"


def phrase(template: str, *values: str | float | Passage) -> str:
    """The template with a value at each `{}`. Users' words are values, never in the template."""
    first, *rest = template.split("{}")
    return _text(first, *(part for pair in zip(values, rest, strict=True) for part in pair))


def joined(separator: str, items: Iterable[str]) -> str:
    """As `separator.join(items)`, keeping their counts."""
    return _text(*[part for item in items for part in (separator, item)][1:])


def _text(*parts: str | float | Passage) -> str:
    text = Text(*parts)
    return str(text) if all(isinstance(part, str) for part in text.parts) else text


def listing(items: Iterable[str], conjunction: str = "and") -> str:
    """The items in prose: a, b and c. Semicolons part items that have commas of their own."""
    *most, last = [*items] or [""]
    if not most:
        return last
    if any(", " in re.sub(r"\([^()]*\)", "", item) for item in (*most, last)):
        return joined("; ", [*most, f"{conjunction} " + last])
    return joined(", ", most) + f" {conjunction} " + last


def unit_in_brackets(label: str) -> str:
    """The label "Age, years" gives "Age (years)"."""
    name, comma, unit = label.partition(", ")
    return f"{name} ({unit})" if comma and not {",", "(", ")"} & set(name + unit) else label


def in_sentence(label: str) -> str:
    """A label as it reads mid-sentence: "Age, years" gives "age (years)", and "CRP" stays."""
    if found := _TRANSFORMED.fullmatch(label):
        return f"{name_and_unit(label)[0]} ({found['unit']})"
    label = unit_in_brackets(label)
    first = label.partition(" ")[0]
    return label[0].lower() + label[1:] if len(first) > 2 and _is_ordinary(first) else label


def _is_ordinary(word: str) -> bool:
    """Whether its capital is only for opening a text: "In-hospital", but not "C-reactive"."""
    stem, hyphen, _ = word.partition("-")
    is_word = word.replace("-", "").isalpha() and word == word.capitalize()
    return is_word and stem not in _NAMES and not (hyphen and len(stem) == 1)


def event_in_words(definition: str) -> str:
    """The definition "Death = Yes" gives "death". One that holds a code stays as it is."""
    label = definition.removesuffix(" = Yes")
    return definition if label == definition else in_sentence(label)


def the_set(name: str) -> str:
    """A cohort's name mid-sentence: the training set, or the Milan cohort."""
    return f"the {in_sentence(name)} set" if name.startswith(_ROLES) else f"the {name} cohort"


def in_set(name: str) -> str:
    """Such as " in the training set", or nothing for a cohort that has no name."""
    return name and f" in {the_set(name)}"


def counted(count: float, noun: str) -> str:
    """So many patients, rows or events: 1 row, or 1,234 rows. For other things, see `several`."""
    # A singular would give a hidden count away.
    return Text(count, f" {noun}", Passage("", 1, "s") if count == 1 else "s")


def several(count: float, noun: str) -> str:
    """So many of what is no patient, and so is never hidden: 1 predictor, or 3 folds."""
    return str(counted(count, noun))


def percent(share: float) -> str:
    return f"{100 * share:g}%"


# Such as "log(Age, years)". A base, as in "log(age, 2)", is no unit.
_TRANSFORMED = re.compile(
    r"(?P<function>log\d*|sqrt)\((?P<name>[^(),]+), (?![\d.]+\))(?P<unit>[^(),=]+)\)"
)
_ROLES = ("Training", "Test", "Development", "Validation", "Internal", "External", "Recalibration")

# Eponyms that often open a label or a model's name, and keep their capital.
_NAMES = frozenset(
    "Alzheimer Apgar Barthel Charlson Cox Crohn Elixhauser Firth Framingham Glasgow Gleason "  # noqa: SIM905
    "Karnofsky Kendall Killip Parkinson Pearson Poisson Rankin Schoenfeld Spearman Weibull".split()
)


def unit_of_time(label: str) -> str:
    """The label "Days from admission" gives "day". Empty if the label names no unit."""
    found = re.search(r"\b(hour|day|week|month|year)s\b", label.lower().replace("_", " "))
    return found[1] if found else ""


def duration(time: str, label: str) -> str:
    """Such as "180 days", or the number alone if the label of the time names no unit."""
    unit = unit_of_time(label)
    return f"{time} {unit}{'' if time == '1' else 's'}" if unit else time


def moment(time: float, label: str) -> str:
    """After "at" or "by": 180 days, or time 180 if the label of the time names no unit."""
    return duration(f"{time:g}", label) if unit_of_time(label) else f"time {time:g}"


def band_in_words(level: str) -> str:
    """A level from R's cut: "(17,60]" gives ">17 to 60", and "[60,Inf)" gives "≥60"."""
    number = r"(-?(?:[\d.]+(?:e[-+]\d+)?|Inf))"
    if not (found := re.fullmatch(rf"([(\[]){number}, ?{number}([)\]])", level)):
        return level
    low, high = (f"{float(limit):.15g}".replace("-", "−") for limit in found.group(2, 3))
    open_below, open_above = found[1] == "(", found[4] == ")"
    if low == "−inf":
        return f"{'<' if open_above else '≤'}{high}"
    if high == "inf":
        return f"{'>' if open_below else '≥'}{low}"
    return f"{'>' if open_below else ''}{low} to {'<' if open_above else ''}{high}"


def capitalised(text: str) -> str:
    """To open a sentence. A word with capitals of its own, such as eGFR, stays as it is."""
    first = text.partition(" ")[0]
    return text[:1].upper() + text[1:] if first.islower() else text


def uncapitalised(sentence: str) -> str:
    """A sentence or title, to follow other words."""
    first = sentence.partition(" ")[0].rstrip(",:")
    return sentence[0].lower() + sentence[1:] if _is_ordinary(first) else sentence


def name_and_unit(label: str) -> tuple[str, str]:
    """The label "Age, years" gives both. "log(Age, years)" is "log age", which has no unit."""
    if found := _TRANSFORMED.fullmatch(label):
        function = found["function"].replace("sqrt", "square-root")
        return f"{function} {in_sentence(found['name'])}", ""
    name, _, unit = label.partition(", ")
    return (name, unit) if name.count("(") == name.count(")") else (label, "")


def the_model(name: str) -> str:
    """A model's name mid-sentence: the LASSO model, the adjusted model, or the “Age only” model."""
    if re.fullmatch(r"Model \d+", name):
        return in_sentence(name)
    if name.lower() in ("multiple imputation", "complete cases"):
        return f"the analysis with {name.lower()}"
    if re.search(r"(?i)\bmodel\b", name):
        return f"“{name}”"
    return f"the {model_name(name)} model"


def the_score(name: str) -> str:
    """A column's name mid-sentence, where it is judged as a score: SOFA, or the Wells score."""
    if re.search(r"(?i) (score|index|scale)$", name):
        return f"the {name}"
    return name if re.fullmatch(r"\w*[A-Z]{2}[\w-]*", name) else f"“{name}”"


def model_name(name: str) -> str:
    """Only an abbreviation or an adjective can stand before "model" without quotation marks."""
    if re.fullmatch(r"[A-Z]{2,}\w*|Model \d+", name):
        return name
    if re.fullmatch(r"(?i)main|full|crude|final|basic|minimal|spline|(\w+ly |\w+-)?\w{4,}ed", name):
        return uncapitalised(name)
    return f"“{name}”"


def spelt(count: int) -> str:
    """A count of things in a sentence: in words if it is under ten."""
    words = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
    return words[count] if count < len(words) else f"{count:,}"
