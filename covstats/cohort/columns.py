"""Naming, choosing and filling the columns of a cohort."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from covstats.cohort.applying import judged
from covstats.cohort.base import BaseCohort, C
from covstats.cohort.operations import Described, Operation, Preparation, Renaming
from covstats.errors import DataError, OptionError, examples
from covstats.partitions import refuse

PATIENT_NUMBER = "patient_number"
_REPEATED = (
    "Several columns were named {0!r}; the second is now called {0}_2. Say which you mean: "
    "use that one, or give the first a name with rename({{{0!r}: ...}}), or drop({0!r}). "
)


def by_column(given: Mapping[str, Any] | None, named: Mapping[str, Any]) -> dict[str, Any]:
    """A verb's values for columns, from its dictionary and its keywords."""
    if not isinstance(given, Mapping | None):
        raise OptionError(
            f"Give a value for each column, as in age=... or {{'age': ...}}, not a "
            f"{type(given).__name__}."
        )
    return {**(given or {}), **named}


def distinct_names(names: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Names with their repeats numbered, and a fault for each name that was repeated."""
    taken, seen, distinct = set(names), Counter[str](), []
    for name in names:
        seen[name] += 1
        own = name if seen[name] == 1 else f"{name}_{seen[name]}"
        while own != name and own in taken:
            own += "_"
        distinct.append(own)
    return distinct, {name: _REPEATED.format(name) for name in seen if seen[name] > 1}


def rename(cohort: C, names: Mapping[str, str]) -> C:
    chosen = {name: str(names.get(name, name)) for name in [*cohort.columns, *names]}
    if clashes := [name for name, count in Counter(chosen.values()).items() if count > 1]:
        raise DataError(f"More than one column would be named {examples(clashes)}.")
    faults = {
        name: fault.removeprefix(_REPEATED.format(name)) if name in names else fault
        for name, fault in cohort.faults.items()
    }
    renamed = cohort.evolve(faults={k: v for k, v in faults.items() if v}).selecting(chosen)
    used = {*cohort.columns, *cohort.retired}
    steps: list[Operation] = []
    for old, new in chosen.items():
        if new == old:
            continue
        if new in names:  # names that change places cannot be changed one by one
            steps.append(Described(new, Renaming(new, old).sentence, (old, new)))
        elif new in used:
            steps.append(judged(Renaming(new, old, replaces=True), cohort, renamed))
        else:
            steps.append(Renaming(new, old))
    return renamed.having(*steps)


def keep(cohort: C, names: Sequence[str]) -> C:
    ids = [cohort.id] if cohort.id and cohort.id not in names else []
    kept = [*ids, *names, *cohort.study.columns(cohort)]
    return cohort.selecting({name: name for name in kept})


def drop(cohort: C, names: Sequence[str]) -> C:
    cohort.require(*names)
    if needed := [name for name in cohort.study.columns(cohort) if name in names]:
        raise DataError(
            f"The weights, frequencies, clusters or survey need {examples(needed)}. Keep it."
        )
    kept = {name: name for name in cohort.columns if name not in names}
    if cohort.partitioned and cohort.id in names and cohort.has_repeats:
        refuse("Putting anonymous numbers in the place of an id that repeats")
    if (id := cohort.id) is not None and id in names and not cohort.partitioned:
        ids = cohort.unchecked(id)
        if ids.dropna().duplicated().any():  # or else a patient's rows would pass for independent
            numbers = pd.arrays.IntegerArray(pd.factorize(ids)[0] + 1, ids.isna().to_numpy())
            cohort = cohort.with_columns({id: numbers}).evolve(faults=cohort.faults)
            kept[id] = distinct_names([*kept, PATIENT_NUMBER])[0][-1]
    return cohort.selecting(kept)


def with_steps_of(cohort: C, table: BaseCohort, names: Collection[str]) -> C:
    """A cohort that has these columns from another table, with the steps that prepared them."""
    earlier = {step.column for step in cohort.preparation}.intersection(names)
    cuts = [Described(name, f"{name} came from a linked table.") for name in sorted(earlier)]
    own = set(names)
    steps = [step for step in table.steps_taken if own.issuperset([step.column, *step.sources])]
    return cohort.having(*cuts, *steps)


def shared_steps(cohorts: Sequence[BaseCohort]) -> Preparation:
    """The steps that all have. One that only some needed made their columns like the others'."""
    each = [set(cohort.steps_taken) for cohort in cohorts]
    return tuple(step for step in cohorts[0].steps_taken if all(step in own for own in each))


def fill_down(cohort: C, names: Sequence[str]) -> C:
    for name in sorted(names, key=lambda name: name != cohort.id):
        column = cohort.column(name)
        within = cohort.id not in (None, name)
        rows = column.groupby(cohort.patients()) if within else column
        cohort = cohort.with_columns({name: rows.ffill().array})
    return cohort
