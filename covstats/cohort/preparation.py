"""A cohort's preparation: repeating it on new rows, and following it when a column is set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from covstats.cohort import remedies
from covstats.cohort.applying import alike, apply
from covstats.cohort.base import BaseCohort, C
from covstats.cohort.columns import rename
from covstats.cohort.operations import (
    Banding,
    Definition,
    Described,
    MissingCodes,
    Operation,
    Pooling,
    Preparation,
    Recoding,
    Renaming,
    behind,
    dependents,
    derived_from,
    origins,
    under_later_names,
)
from covstats.errors import CovstatsError, DataError
from covstats.formula import Columns, learn
from covstats.formula.values import parse_numbers

__all__ = [
    "Banding", "Definition", "Described", "MissingCodes", "Operation", "Pooling", "Preparation",
    "Recoding", "Renaming", "assign", "behind", "dependents", "origins", "replay",
]  # fmt: skip


def replay(steps: Sequence[Operation], cohort: C, columns: Iterable[str] | None = None) -> C:
    """New rows, prepared as a model's own were. `columns` are those wanted; by default all.

    A step that the cohort has is skipped. A new column is made if it is absent, and otherwise
    taken as it is. A column that changed under its own name looks the same raw and prepared, so
    its steps are taken only if taking them twice is harmless, and are otherwise refused.
    A step whose sources are absent is passed over: whatever needs its column will say so.
    """
    if not steps:
        return cohort
    names = {name for step in steps for name in (step.column, *step.sources)}
    made_new = {step.column for step in steps if not step.in_place}
    if respelt := Columns(cohort.columns).renaming(names - made_new - set(cohort.columns)):
        cohort = rename(cohort, {old: new for old, new in respelt.items() if old not in names})
    present = set(cohort.columns)
    steps = under_later_names(steps, present)
    wanted = {step.column for step in steps} if columns is None else set(columns)
    own = behind(cohort.steps_taken, {step.column for step in steps})
    declared = {step.column for step in own if step.is_declaration}
    planned = _plan(steps, own, declared, wanted, present)
    plan, done = tuple(step for step, _ in planned), [had for _, had in planned]
    done_in_place = [(k, step) for k, step in enumerate(plan) if done[k] and step.in_place]
    harmless: dict[str, bool] = {}  # a column's last step speaks for those before it
    for step in plan:
        harmless[step.column] = step.harmless or (step.is_limit and harmless.get(step.column, True))
    given, taken, made, changed, doubtful = cohort, [], set[str](), set[str](), []
    for k, step in enumerate(plan):
        name, reads = step.column, set(step.sources)
        is_there = name in present
        if is_there and (name in declared or (done[k] and not reads & changed)):
            continue
        # What the cohort has done already to columns that this step needs as they were.
        later = [one for at, one in done_in_place if at > k and one.column in reads - made]
        repeatable = step.repeatable(cohort.functions)
        take = reads <= present and repeatable and not later and not _learns(step, cohort)
        afresh = name not in reads and not _reads(behind(plan[:k], reads), name)
        if not is_there:
            safe = take or not reads <= present
        elif not step.in_place or (take and (afresh or name in made)):
            safe = True
        elif done[k]:
            safe, take = not any(_differs(given, cohort, one) for one in reads & changed), False
        elif later:
            safe = _never_held(step, later, cohort)
        else:  # a harmless step that cannot be repeated, such as one patient's correction, is left
            safe = harmless[name] and (take or not repeatable)
        if not safe:
            doubtful.append(name)
        elif take:
            cohort = apply(step, cohort)
            taken.append(step)
            present.add(name)
            changed.add(name)
            if afresh:
                made.add(name)
    if doubtful:
        raise DataError(remedies.refusal(plan, list(dict.fromkeys(doubtful)), given))
    return cohort.having(*taken) if taken else cohort


def _reads(steps: Preparation, column: str) -> bool:
    return any(column in step.sources for step in steps)


def _plan(
    steps: Preparation, own: Preparation, declared: set[str], wanted: set[str], present: set[str]
) -> list[tuple[Operation, bool]]:
    """The steps from the columns that are there to those wanted, and whether each is done."""
    # A new column that was made by hand in the same words is made again, since it may have learnt
    # other constants, or have been made without the missing codes.
    words = {(step.column, step.sentence) for step in steps}
    by_hand = {step.column for step in own}
    by_hand -= {step.column for step in own if (step.column, step.sentence) not in words}
    plan = []
    for step, had in reversed(list(zip(steps, _had(steps, own), strict=True))):
        name = step.column
        if name not in wanted or step.is_declaration:
            continue
        if name not in step.sources:
            wanted.discard(name)
        if step.in_place or name not in present or name in by_hand:
            done = had or name in declared
            plan.append((step, done))
            wanted.update(present & set(step.sources) if done and name in present else step.sources)
    return plan[::-1]


def _had(steps: Preparation, own: Preparation) -> list[bool]:
    """Whether the cohort has each step. A step that was taken twice must be had twice."""
    counts, had = Counter(key for step in own for key in step.known_as), []
    for step in steps:
        had.append(counts[step.key] > 0)
        counts[step.key] -= 1
    return had


def _learns(step: Operation, cohort: BaseCohort) -> bool:
    """A version 1 model file does not hold the constants that a definition learnt."""
    if not isinstance(step, Definition) or step.learnt:
        return False
    try:
        return str(learn(step.node, cohort)) != str(step.node)
    except CovstatsError:  # it will be raised again, when the step is taken
        return False


def _differs(before: BaseCohort, after: BaseCohort, name: str) -> bool:
    return before.partitioned or name not in before.columns or not alike(before, after, name)


def _never_held(step: Operation, later: Sequence[Operation], cohort: BaseCohort) -> bool:
    """Whether missing codes, left out before later steps, cannot have been in the column."""
    if not isinstance(step, MissingCodes) or cohort.partitioned:
        return False
    name = step.column
    try:
        now = cohort.values(name).as_text()
        for code, number in zip(step.codes, parse_numbers(step.codes), strict=True):
            rows = cohort.with_columns({name: [code if np.isnan(number) else number] * len(cohort)})
            try:
                for one in later:
                    rows = apply(one, rows)
            except DataError:  # so would the cohort's own step have failed
                continue
            image = rows.values(name).as_text().recoded(now.levels)
            if ((image.data == now.data) & ~now.missing).any():
                return False
    except CovstatsError:
        return False
    return True


def assign(cohort: C, values: Mapping[str, Any]) -> C:
    """Set columns, and work out again those that were derived from them.

    One that cannot be worked out gets a fault, which is raised only if it is used.
    """
    steps = under_later_names(cohort.preparation)
    cohort = cohort.with_columns(values)
    for k, step in derived_from(steps, values):
        # A source that was changed later is no longer what this step read.
        stale = [
            later.column
            for later in steps[k + 1 :]
            if later.column in step.sources and later.column != step.column
            if not (later.harmless and isinstance(later, Definition) and later.in_place)
        ]
        try:
            if stale:
                raise DataError(f"{stale[0]} was changed afterwards.")
            if not step.repeatable(cohort.functions):
                raise DataError("That step cannot be repeated.")
            for source in step.sources:
                cohort.column(source)  # raises its fault
            cohort = apply(step, cohort)
        except CovstatsError as error:
            fault = (
                f"{step.column} has to follow {' and '.join(values)}, but cannot be worked out "
                f"again. {step.sentence} {error} Write it as a term of the formula instead."
            )
            cohort = cohort.evolve(faults={**cohort.faults, step.column: fault})
    return cohort
