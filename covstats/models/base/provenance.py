"""How a model's columns were made from the raw file, which new rows may need repeated."""

from __future__ import annotations

from collections.abc import Iterable

from covstats.cohort import Cohort
from covstats.cohort.operations import Change, Definition
from covstats.errors import FormulaError
from covstats.formula import columns_in, parse

Making = Definition | Change
Preparation = tuple[Making, ...]

_OPENING = "Before the model was fitted:"


def steps_behind(cohort: Cohort, columns: Iterable[str]) -> Preparation:
    """The definitions and recodings that led to these columns, in their order."""
    needed, steps = set(columns), []
    for step in reversed(cohort.history):
        if isinstance(step, Making) and step.column in needed:
            needed.update(sources(step))
            steps.append(step)
    return tuple(reversed(steps))


def sources(step: Making) -> list[str]:
    return inputs(step.expression) if isinstance(step, Definition) else [step.source]


def inputs(expression: str) -> list[str]:
    """The columns that an expression reads. It may be a plain name, which need not parse."""
    try:
        return [expression, *columns_in(parse(expression))]
    except FormulaError:
        return [expression]


def reminder(steps: Iterable[Making]) -> str:
    told = (
        f"{step.column} was derived as {step.expression}."
        if isinstance(step, Definition)
        else step.text
        for step in steps
    )
    return (
        f"{_OPENING} {' '.join(told)} New rows need the same, from "
        "cohort.derive() or recode(); on the command line, --derive NAME=EXPRESSION or --recode."
    )


def with_reminder(message: str, steps: Preparation) -> str:
    """An error's message, followed by the preparation if it names a prepared column."""
    bears = any(step.column in message for step in steps) and _OPENING not in message
    return f"{message} {reminder(steps)}" if bears else message
