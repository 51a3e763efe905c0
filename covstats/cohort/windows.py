"""From time-stamped results, long or wide, to one row for each patient."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covstats.cohort import linking
from covstats.cohort.base import BaseCohort, C
from covstats.cohort.columns import drop
from covstats.cohort.files.kinds import mark_in, reread
from covstats.cohort.files.options import Options
from covstats.cohort.linking import MAX_CELLS
from covstats.cohort.patients import first_rows
from covstats.cohort.result_summaries import Summaries, summarise
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError, examples, suggestion
from covstats.formula import date_functions
from covstats.formula.values import Values, from_pandas, level_name, settled
from covstats.prose import counted, in_sentence, in_set, phrase
from covstats.result import Exclusion, Method

_HOUR = 3600.0


@dataclass(frozen=True)
class Window:
    """The keywords of `Cohort.window`, which describes them."""

    time: str
    start: str | None
    hours: Sequence[float]
    summaries: Summaries
    tests: Sequence[str]
    test: str | None
    value: str | None
    ends: Sequence[str]
    exclude_ended: bool
    zone: str | None
    suffix: str

    def __post_init__(self) -> None:
        real = all(isinstance(edge, numbers.Real) for edge in self.hours)
        if not (real and len(self.hours) == 2 and self.hours[0] < self.hours[1]):
            raise OptionError("hours must be a length, such as 48, or edges, such as (-6, 48).")
        if (self.test is None) != (self.value is None):
            raise OptionError("For long results give both test= and value=; for wide, neither.")
        if self.exclude_ended and not self.ends:
            raise OptionError("exclude_ended needs end=, the time of the outcome or of leaving.")


def window(cohort: C, results: BaseCohort | None, spec: Window) -> C:
    if results is None:
        results = cohort
        cohort, tests = _patients_of(cohort, spec)
    else:
        tests = tests_in(results, cohort, spec.time)
    rows, origin = owners(cohort, results), origin_of(cohort, spec)
    elapsed = hours_to(results, spec.time, origin, rows, spec)
    within = (elapsed >= spec.hours[0]) & (elapsed < spec.hours[1])
    late = within & _after_end(cohort, origin, rows, elapsed, spec)
    inside = np.flatnonzero(within & ~late)
    columns, labels, faults = {}, {}, {}
    for test, chosen, values, fault in by_test(results, spec, tests, inside, len(cohort)):
        for column, summary in spec.summaries.columns(test).items():
            name, own = column + spec.suffix, (rows[chosen], elapsed[chosen], values)
            summarised = summarise(summary, *own, len(cohort), spec.hours[1])
            columns[name] = np.where(origin.missing, np.nan, summarised)
            if fault:
                faults[name] = fault
            if test in results.labels:
                labels[name] = spec.summaries.label(test, summary, results.labels[test], "hour")
    if not columns:
        raise DataError("There are no results to summarise. Name their columns with tests=.")
    linking.refuse_clashes(cohort, columns, "Tell the new ones apart, as with suffix='_48h'")
    known_at = {**cohort.known_at, **dict.fromkeys(columns, spec.hours[1])}
    cohort = cohort.with_columns(columns).labelled(labels)
    cohort = cohort.evolve(faults={**cohort.faults, **faults}, known_at=known_at)
    untimed = int((np.isnan(elapsed) & (rows >= 0)).sum())
    method = _method(cohort, spec, results.labels, untimed, int(late.sum()))
    return _count_ended(cohort.noting(*linking.sources(results), method), origin, spec)


def _after_end(
    cohort: BaseCohort, origin: Values, rows: Array, elapsed: Array, spec: Window
) -> Array:
    """The results that followed the patient's outcome, and so cannot predict it."""
    late = np.zeros(len(rows), bool)
    for end in spec.ends:
        hours = np.append(hours_to(cohort, end, origin, np.arange(len(cohort)), spec), np.nan)[rows]
        late |= elapsed >= hours + 24 if _are_bare_dates(cohort, end) else elapsed > hours
    return late


def check_one_row_each(cohort: BaseCohort) -> None:
    if (patients := cohort.repeating_patients) is not None:
        raise DataError(
            f"The cohort has {len(cohort):,} rows for {patients.max() + 1:,} patients. Choose one "
            "admission for each with one_per_patient(), or identify() the column that numbers "
            "admissions."
        )


def owners(cohort: BaseCohort, results: BaseCohort) -> Array:
    """Each result's row in the cohort, or -1."""
    ours, theirs, _ = linking.patient_keys(cohort, results)
    check_one_row_each(cohort)
    return np.append(np.argsort(ours), -1)[theirs]


def _patients_of(table: C, spec: Window) -> tuple[C, list[str]]:
    """A table's patients, with the columns that never change, and the measurements that do."""
    patients = table.patients()
    first = ~pd.Index(patients).duplicated()
    first_row = np.flatnonzero(first)[np.argsort(patients[first])][patients]
    apart = {spec.time, spec.test, spec.value, *(() if spec.test else spec.tests)}

    def varies(name: str) -> bool:
        codes = pd.factorize(table.unchecked(name))[0]
        return bool((codes != codes[first_row]).any() or (codes < 0).all())

    varying = [name for name in table.columns if name not in apart and varies(name)]
    if needed := set(varying) & {spec.start, *spec.ends}:
        if changing := [name for name in needed if table.column(name).notna().any()]:
            raise DataError(
                f"{examples(changing)} must be the same in all of a patient's rows. If only the "
                "first holds it, use fill_down(); otherwise identify() a column of admissions."
            )
        varying = [name for name in varying if name not in needed]
    constant = drop(table, [*varying, *(name for name in table.columns if name in apart)])
    return first_rows(constant, first), [name for name in varying if _measures(table, name)]


def tests_in(results: BaseCohort, cohort: BaseCohort, time: str) -> list[str]:
    """The columns of a wide table that hold results."""
    own = {*cohort.columns, results.id, time}
    return [name for name in results.columns if name not in own and _measures(results, name)]


def _measures(table: BaseCohort, name: str) -> bool:
    if name in table.faults:
        return True
    try:
        return settled(table.values(name)).kind in ("number", "logical")
    except DataError:  # numbers with stray words, which are reported if they are used
        return True


def origin_of(cohort: BaseCohort, spec: Window) -> Values:
    if spec.start is None:
        return Values("number", np.zeros(len(cohort)))
    return _moments(cohort.values(spec.start), spec.zone)


def _moments(values: Values, zone: str | None) -> Values:
    if values.missing.all():
        return Values("date", np.full(len(values.data), np.nan), values.name)
    if values.kind == "number":
        raise DataError(
            f"{values.name} holds numbers, not dates. If times are hours or durations from "
            "admission, leave out start=."
        )
    moments = date_functions.date(values)
    if zone is None or moments.zone:
        return moments
    # The hour that the clocks repeat is taken as the first of the two.
    summer = np.ones(len(moments.data), bool)
    try:
        local = moments.to_pandas().tz_localize(zone, summer, "shift_forward")
    except (KeyError, TypeError, ValueError) as error:
        raise OptionError(f"zone must be a name such as 'Europe/Berlin', not {zone!r}.") from error
    return from_pandas(pd.Series(local), values.name)


def hours_to(table: BaseCohort, time: str, origin: Values, rows: Array, spec: Window) -> Array:
    """The hours from the origin, in these rows of the cohort, to each time."""
    start, times = np.append(origin.data, np.nan)[rows], table.values(time)
    if spec.start is None:
        if time in table.columns and table.column(time).dtype.kind == "m":
            return (table.column(time) / pd.Timedelta(hours=1)).to_numpy(float, na_value=np.nan)
        if times.kind != "number":
            raise OptionError(f"{times.name} is not in hours. Name the admission time with start=.")
        return times.data - start
    times = _moments(times, spec.zone)
    if bool(times.zone) != bool(origin.zone) and not (times.missing.all() or origin.missing.all()):
        raise DataError(
            f"Only one of {origin.name} and {times.name} has a time zone. Say where the other "
            "was recorded, as in zone='Europe/Berlin'."
        )
    return (times.data - start) / _HOUR


def lacks_time_of_day(table: BaseCohort, time: str, cohort: BaseCohort, start: str | None) -> bool:
    """Whether times are bare dates while admissions are not. Each counts from its day's end."""
    return bool(start and _are_bare_dates(table, time) and not _are_bare_dates(cohort, start))


def _are_bare_dates(table: BaseCohort, column: str) -> bool:
    if (values := settled(table.values(column))).kind in ("number", "logical"):
        return False
    dates = date_functions.date(values)
    # The first few usually tell.
    tried = (replace(dates, data=dates.data[:rows]).to_pandas().dropna() for rows in (100, None))
    return all((moments == moments.normalize()).all() for moments in tried)


Results = Iterator[tuple[str, Array, Array, str]]  # a test, its rows and values, and any fault


def by_test(
    results: BaseCohort, spec: Window, tests: Sequence[str], inside: Array, patients: int
) -> Results:
    """The results in the rows `inside`. `tests` are a wide table's, unless the spec names some."""
    if spec.test is None:
        return _wide(results, spec.tests or tests, inside, required=bool(spec.tests))
    return _long(results, spec, inside, patients)


def _wide(results: BaseCohort, tests: Sequence[str], inside: Array, required: bool) -> Results:
    for test in tests:
        try:
            values = from_pandas(results.column(test), test).numbers()[inside]
        except DataError as fault:
            if required:
                raise
            yield test, inside[:0], np.empty(0), str(fault)
        else:
            present = ~np.isnan(values)
            yield test, inside[present], values[present], ""


def _long(results: BaseCohort, spec: Window, inside: Array, patients: int) -> Results:
    assert spec.test and spec.value
    tests = from_pandas(results.unchecked(spec.test), spec.test).as_text().without_empty_levels()
    wanted = [level_name(test) for test in spec.tests]
    if absent := [test for test in wanted if test not in tests.levels]:
        raise DataError(
            f"{spec.test} holds no {absent[0]!r}. {suggestion(absent[0], tests.levels)}"
        )
    tests = tests.recoded(wanted or tests.levels)
    if patients * sum(len(spec.summaries.columns(test)) for test in tests.levels) > MAX_CELLS:
        raise DataError(
            f"{len(tests.levels):,} tests for {patients:,} patients are over the limit of "
            f"{MAX_CELLS:,} cells. Choose some with tests=."
        )
    column = results.unchecked(spec.value)
    values = from_pandas(column, spec.value)
    mark = mark_in(column) if values.kind == "text" else None
    groups = pd.Series(inside).groupby(tests.data[inside]).indices
    for code, test in enumerate(tests.levels):
        chosen = inside[groups.get(code, [])]
        try:
            own = replace(values, data=values.data[chosen], name=f"{spec.value} (for {test})")
            found = _numbers(own, spec.value, results.conventions, mark)
        except DataError as fault:
            yield test, chosen[:0], np.empty(0), str(fault)
        else:
            yield test, chosen[~np.isnan(found)], found[~np.isnan(found)], ""


def _numbers(values: Values, column: str, conventions: Options, mark: str | None) -> Array:
    """One test's results, read apart, so that a test with words for results holds up no other."""
    if values.kind != "text":
        return values.numbers()
    typed, fault = reread(column, values.without_empty_levels().to_pandas(), conventions, mark)
    if fault:
        raise DataError(fault)
    return from_pandas(pd.Series(typed), values.name).numbers()


def _method(
    cohort: BaseCohort, spec: Window, labels: Mapping[str, str], untimed: int, late: int
) -> Method:
    low, high = spec.hours
    summaries = spec.summaries.words(labels)
    start = in_sentence(cohort.labels.get(spec.start, spec.start)) if spec.start else "admission"
    span = f"from {low:g} h to under {high:g} h" if low else f"in the first {high:g} h"
    text = (
        f"For each patient{in_set(cohort.name)}, we used the {summaries} of each test's results "
        f"{span} after {start}."
    )
    if untimed:
        text += phrase(" We discarded {} with no recorded time.", counted(untimed, "sample"))
    if late:
        text += phrase(
            " We did not use {} taken after the outcome or discharge.", counted(late, "sample")
        )
    return Method("measurement", text)


def _count_ended(cohort: C, origin: Values, spec: Window) -> C:
    if not spec.ends:
        return cohort
    rows, high = np.arange(len(cohort)), spec.hours[1]
    ends = [hours_to(cohort, end, origin, rows, spec) < high for end in spec.ends]
    ended = np.logical_or.reduce(ends)
    step = Exclusion(f"Had the outcome or left within {high:g} h", int(ended.sum()))
    fate = "were excluded" if spec.exclude_ended else "were kept"
    who = f"Patients{in_set(cohort.name)} who had the outcome or left within {high:g} h"
    text = phrase("{} (n = {}) {}.", who, step.rows, fate)
    kept = ~(ended & spec.exclude_ended)
    cohort = cohort.take(kept, replace(step, left=spec.exclude_ended))
    return cohort.noting(Method("eligibility", text))
