"""The groups and comparisons that an estimate stands for, as they read within a sentence."""

from __future__ import annotations

import re

from covstats.core.support import levels_of
from covstats.formula import Variable, is_call
from covstats.formula.syntax import Call
from covstats.prose import band_in_words, in_sentence, name_and_unit

MOST_GROUPS = 5  # more are left to the table
# What one unit of a logarithm is.
_FOLDS = {"log": "2.72-fold increase in", "log2": "doubling of", "log10": "tenfold increase in"}


def level_in_words(label: str, level: str) -> str:
    """Such as "female sex", or "age 60-74 years"."""
    quantity, unit = name_and_unit(label)
    level = band_in_words(level)
    if level.lower() in ("female", "male"):
        return f"{level.lower()} {in_sentence(quantity)}"
    is_band = any(map(str.isdigit, level))
    return f"{in_sentence(quantity)} {f'{level} {unit}'.strip() if is_band else f'“{level}”'}"


def having(label: str, level: str) -> str:
    """Such as "without diabetes", or "with age 60-74 years"."""
    if level in ("No", "Yes"):
        return f"{'with' if level == 'Yes' else 'without'} {in_sentence(label)}"
    return f"with {level_in_words(label, level)}"


def patients_having(label: str, level: str) -> str:
    """Such as "female patients", or "patients without diabetes"."""
    if level.lower() in ("female", "male"):
        return f"{level.lower()} patients"
    words = having(label, level)
    if level == "No":
        for sign, opposite in {" ≥": " <", " <": " ≥", " ≤": " >", " >": " ≤"}.items():
            if label.count(sign) == 1 and not {"and", "or", "&", "|"} & {*label.split()}:
                words = having(label.replace(sign, opposite), "Yes")
    return "patients " + re.sub(r"^with age (?=[<>≤≥\d])", "aged ", words)


def shown_levels(variable: Variable) -> tuple[str, ...]:
    """A yes/no variable's levels are "No" and "Yes", however they were written."""
    return ("No", "Yes") if variable.yes_no else levels_of(variable)


def comparisons(variable: Variable) -> list[str]:
    """What each of its estimates is for: "with diabetes", or "per 10 years of age"."""
    quantity, unit = name_and_unit(variable.label)
    name = in_sentence(quantity)
    if variable.yes_no or variable.levels:
        return [having(variable.label, level) for level in shown_levels(variable)[1:]]
    if variable.quartiles:
        return [f"at {name} {value:,.15g} {unit}".strip() for value in variable.shown_at[1:]]
    call = variable.expression
    if isinstance(call, Call) and is_call(call, *_FOLDS) and not call.children[1:]:
        inner = name_and_unit(variable.label.partition("(")[2].removesuffix(")"))[0]
        return [f"per {_FOLDS[call.function]} {in_sentence(inner)}"]
    _, is_rescaled, step = variable.label.rpartition(", per ")
    if not is_rescaled:
        step = {"": "unit", "years": "year", "days": "day"}.get(unit, f"1 {unit}")
    return [f"per {step} of {name}"]


def versus(variable: Variable) -> str:
    """Such as ", compared with female sex". Empty where the reference goes without saying."""
    if variable.quartiles:
        unit = name_and_unit(variable.label)[1]
        return f", compared with {variable.shown_at[0]:,.15g} {unit}".rstrip()
    if variable.levels and not variable.yes_no:
        return f", compared with {level_in_words(variable.label, variable.levels[0])}"
    return ""


def one_comparison(variable: Variable, words: str) -> str:
    """Between an outcome and "was": " with male sex, compared with female sex,"."""
    if variable.yes_no and [words] == comparisons(variable):  # "death with diabetes" is ambiguous
        return f", comparing patients with and without {in_sentence(variable.label)},"
    reference = versus(variable)
    return f" {words}{reference}," if reference else f" {words}"
