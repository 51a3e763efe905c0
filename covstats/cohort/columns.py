"""Naming, choosing and filling the columns of a cohort."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from covstats.errors import DataError, OptionError, examples

if TYPE_CHECKING:
    from covstats.cohort.cohort import Cohort

C = TypeVar("C", bound="Cohort")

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
    return _with_only(cohort.evolve(faults={k: v for k, v in faults.items() if v}), chosen)


def keep(cohort: C, names: Sequence[str]) -> C:
    ids = [cohort.id] if cohort.id and cohort.id not in names else []
    kept = [*ids, *names, *cohort.study.columns(cohort)]
    return _with_only(cohort, {name: name for name in kept})


def drop(cohort: C, names: Sequence[str]) -> C:
    for name in names:
        cohort.unchecked(name)
    if needed := [name for name in cohort.study.columns(cohort) if name in names]:
        raise DataError(f"The weights, frequencies or clusters need {examples(needed)}. Keep it.")
    kept = {name: name for name in cohort.columns if name not in names}
    if (id := cohort.id) is not None and id in names:
        ids = cohort.unchecked(id)
        if ids.dropna().duplicated().any():  # or else a patient's rows would pass for independent
            numbers = pd.arrays.IntegerArray(pd.factorize(ids)[0] + 1, ids.isna().to_numpy())
            cohort = cohort.with_columns({id: numbers}).evolve(faults=cohort.faults)
            kept[id] = distinct_names([*kept, PATIENT_NUMBER])[0][-1]
    return _with_only(cohort, kept)


def _with_only(cohort: C, names: Mapping[str, str]) -> C:
    """The columns that `names` lists, under their new names, with all that is known of them."""

    def moved(facts: Mapping[str, Any]) -> dict[str, Any]:
        return {names[name]: fact for name, fact in facts.items() if name in names}

    for name in names:
        cohort.unchecked(name)
    return cohort.evolve(
        _frame=cohort.frame[list(names)].set_axis(list(names.values()), axis=1),
        study=cohort.study.renamed(names),
        labels=moved(cohort.labels),
        references=moved(cohort.references),
        faults=moved(cohort.faults),
    )


def fill_down(cohort: C, names: Sequence[str]) -> C:
    for name in sorted(names, key=lambda name: name != cohort.id):
        column = cohort.column(name)
        within = cohort.id not in (None, name)
        rows = column.groupby(cohort.patients()) if within else column
        cohort = cohort.with_columns({name: rows.ffill().array})
    return cohort
