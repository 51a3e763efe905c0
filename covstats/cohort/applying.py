"""Taking one step of preparation, and finding whether it could safely be taken twice."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from covstats.cohort import recoding
from covstats.cohort.base import BaseCohort, C
from covstats.cohort.extremes import holds_outlier
from covstats.cohort.identifiers import identifies, without_ids
from covstats.cohort.operations import (
    Banding,
    Definition,
    Described,
    MissingCodes,
    Operation,
    Pooling,
    Recoding,
    Renaming,
    behind,
    under_later_names,
)
from covstats.cohort.study import node_of
from covstats.errors import CovstatsError
from covstats.formula import Node, evaluate, from_pandas, learn
from covstats.formula.syntax import Call, Constant, Name, walk
from covstats.formula.values import parse_numbers

Op = TypeVar("Op", bound=Operation)
_RECORD_NUMBER = 1e7  # longer than a code for a missing measurement


def apply(step: Operation, cohort: C) -> C:
    """The cohort with the step's column, but with no record of the step."""
    add: Any
    match step:
        case Definition():
            add = functools.partial(_defined, step.column, learn(step.node, cohort))
        case MissingCodes():
            add = functools.partial(recoding.without_missing_codes, step)
        case Recoding():
            add = functools.partial(recoding.recoded, step)
        case Pooling():
            add = functools.partial(recoding.pooled, step)
        case Banding():
            add = functools.partial(recoding.banded, step)
        case Renaming():
            add = functools.partial(_copied, step)
        case _:
            raise TypeError(f"{step} cannot be applied.")
    return cohort.computing(step.column, step.sources, add)


def _defined(name: str, node: Node, cohort: C) -> C:
    return cohort.with_columns({name: evaluate(node, cohort).to_pandas()})


def _copied(step: Renaming, cohort: C) -> C:
    copied = cohort.with_columns({step.column: cohort.unchecked(step.source).array})
    fault = cohort.faults.get(step.source)
    return copied.evolve(faults={**copied.faults, step.column: fault}) if fault else copied


def derive(cohort: C, name: str, expression: str) -> C:
    written = node_of(expression, cohort.columns)
    node, shown = learn(written, cohort), without_ids(expression, cohort)
    own = (part.function for part in walk(node) if isinstance(part, Call) and part.own)
    text = str(_by_value(node))
    learnt = "" if text == str(Definition(name, expression).node) else text
    step = Definition(name, expression, learnt, tuple(dict.fromkeys(own)))
    step = replace(step, outlying=bool(learnt) and holds_outlier(written, cohort))
    changed = cohort.computing(name, step.sources, functools.partial(_defined, name, node))
    step = judged(step, cohort, changed)
    if shown != expression:
        step = replace(step, expression=shown, learnt="", withheld=True)
    changed = changed.having(step)
    return changed if step.is_declaration else changed.noting(step.method)


def _by_value(node: Node) -> Node:
    """T and pi as their values, since other rows could have columns of those names."""
    if isinstance(node, Call):
        keywords = tuple((key, _by_value(value)) for key, value in node.keywords)
        return replace(node, args=tuple(map(_by_value, node.args)), keywords=keywords)
    return Constant(node.value) if isinstance(node, Constant) else node


def prepare(cohort: C, step: Operation) -> C:
    """Take a step, keep it, and tell of it in the methods."""
    changed = apply(step, cohort)
    step = judged(step, cohort, changed)
    if step.column == cohort.id or _lists_patients(step, cohort, changed):
        text = f"{step.column} was recoded: the identifiers are not shown."
        step = Described(step.column, text, step.sources, harmless=step.harmless)
    return changed.having(step).noting(step.method)


def _lists_patients(step: Operation, before: BaseCohort, after: BaseCohort) -> bool:
    """Whether it recodes names. Measurements that were text, for one "<5", are as varied."""
    name = step.column
    if not isinstance(step, Recoding) or name in after.faults or name in before.faults:
        return False
    olds = parse_numbers([old for old, _ in step.values])
    is_text = {cohort.specimen(Name(name)).kind for cohort in (before, after)} == {"text"}
    return (is_text or any(olds >= _RECORD_NUMBER)) and identifies(before, name)


def judged(step: Op, before: BaseCohort, after: BaseCohort) -> Op:
    """A step that has just been taken, with what replaying it will need to know."""
    after.parts([step.column]).total(len)  # so that a partition's fault shows now, not in a fit
    step = replace(step, replaces=step.replaces or before.had_in_file(step.column))
    return replace(step, harmless=step.in_place and _is_harmless(step, after))


def _is_harmless(step: Operation, after: BaseCohort) -> bool:
    """Whether the steps that lead from the column back to itself leave their result as it is."""
    if isinstance(step, Recoding) and not step.is_disjoint:
        return False
    name, reached, loop = step.column, {step.column}, []
    for one in behind(under_later_names((*after.preparation, step)), [name]):
        if reached.intersection(one.sources):
            reached.add(one.column)
            loop.append(one)
    if not loop or (len(loop) == 1 and isinstance(step, Recoding | Pooling)):
        return True
    if any(not (one.harmless or one.repeatable(after.functions)) for one in loop):
        return False
    loop = [one for one in loop if one.repeatable(after.functions)]

    def differs(part: BaseCohort) -> bool:
        again = part
        for one in loop:
            again = apply(one, again)
        return not alike(part, again, name)

    try:
        reads = {source for one in loop for source in one.sources} - reached
        return not after.parts({name, *reads}).total(differs)
    except CovstatsError:
        return False


def alike(first: BaseCohort, second: BaseCohort, name: str) -> bool:
    one, other = (from_pandas(cohort.unchecked(name), name) for cohort in (first, second))
    if "text" in (one.kind, other.kind):
        one, other = one.as_text(), other.as_text()
        levels = list(dict.fromkeys([*one.levels, *other.levels]))
        one, other = one.recoded(levels), other.recoded(levels)
    return np.array_equal(one.data, other.data, equal_nan=True)
