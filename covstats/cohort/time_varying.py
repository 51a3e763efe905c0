"""Predictors that change over follow-up. A value applies only after it was measured."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from covstats.cohort import linking, windows
from covstats.cohort.base import BaseCohort, C
from covstats.cohort.episodes import Episodes, FollowUp, check_size
from covstats.engine.blocks import Array, share_out
from covstats.engine.ranks import TIED_TIMES
from covstats.errors import DataError, OptionError
from covstats.formula import date_functions
from covstats.formula.values import DAY, settled
from covstats.prose import counted, in_sentence, in_set, listing, phrase
from covstats.result import Method

_MOST_LISTED = 12
_BY_DATE = "A date without a time of day counted from the end of that day."

Series = tuple[Array, Array]  # some of the records, and their values


def onsets(cohort: C, follow_up: FollowUp, times: Mapping[str, str], start: str | None) -> C:
    if not times:
        raise OptionError('Name each predictor and its time, as in treated="treatment_day".')
    rows, origins = np.arange(len(cohort)), _origins(cohort, follow_up, start)
    when = np.array([_times(cohort, column, cohort, follow_up, start) for column in times.values()])
    series = [(k * len(rows) + rows, np.ones(len(rows))) for k in range(len(when))]
    records = np.tile(rows, len(when)) + 1j * when.ravel()
    episodes, found = _carried(follow_up, rows + 1j * origins, records, series)
    unknown = np.isnan(origins)[episodes.source]
    columns = {
        name: np.where(unknown, np.nan, own == 1) for name, own in zip(times, found, strict=True)
    }
    sentences = (
        f"We treated {name} as time-varying{in_set(cohort.name)}: patients counted "
        f"as unexposed up to the time given by {in_sentence(cohort.labels.get(column, column))}, "
        "and as exposed after it."
        for name, column in times.items()
    )
    remarks = []
    if any(windows.lacks_time_of_day(cohort, x, cohort, start) for x in times.values()):
        remarks.append(_BY_DATE)
    is_last = (
        pd.Series(follow_up.stop).groupby(cohort.patients()).transform("max") == follow_up.stop
    )
    at_end = np.isclose(when - origins, follow_up.stop, TIED_TIMES) & (follow_up.stop > 0)
    if tied := int((at_end.any(axis=0) & is_last).sum()):
        text = "An exposure that began just as follow-up ended ({}) did not count."
        remarks.append(phrase(text, counted(tied, "patient")))
    split = follow_up.split(cohort, episodes, columns)
    return split.noting(*(Method("measurement", text) for text in (*sentences, *remarks)))


def carry_forward(cohort: C, follow_up: FollowUp, results: BaseCohort, spec: windows.Window) -> C:
    time, start = spec.time, spec.start
    ours, theirs, _ = linking.patient_keys(cohort, results)
    when = np.where(theirs < 0, np.nan, _times(results, time, cohort, follow_up, start))
    timed = np.flatnonzero(~np.isnan(when))
    tests = windows.tests_in(results, cohort, time)
    read = [*windows.by_test(results, spec, tests, timed, len(cohort))]
    names, series = [x[0] for x in read], [x[1:3] for x in read]
    faults = {name: fault for name, *_, fault in read if fault}
    if not names:
        raise DataError("There are no results to carry forward. Name their columns with tests=.")
    origins = ours + 1j * _origins(cohort, follow_up, start)
    episodes, found = _carried(follow_up, origins, theirs + 1j * when, series)
    split = follow_up.split(cohort, episodes, dict(zip(names, found, strict=True)))
    labels = {name: results.labels[name] for name in names if name in results.labels}
    told = listing(in_sentence(labels.get(name, name)) for name in names)
    text = (
        f"Results of {told if len(names) <= _MOST_LISTED else f'{len(names):,} tests'} were "
        f"time-varying predictors{in_set(cohort.name)}. Each applied from just after it was "
        "measured until the next, and was missing before the first."
    )
    if windows.lacks_time_of_day(results, time, cohort, start):
        text += f" {_BY_DATE}"
    if untimed := int((theirs >= 0).sum()) - len(timed):
        text += phrase(" Results that could not be timed (n = {}) were not used.", untimed)
    split = split.labelled(labels).evolve(faults={**split.faults, **faults})
    return split.noting(*linking.sources(results), Method("measurement", text))


def _carried(
    follow_up: FollowUp, origins: Array, records: Array, series: Sequence[Series]
) -> tuple[Episodes, list[Array]]:
    """Follow-up cut at every record that has a value, and each series' latest in each episode.

    `origins` and `records` say whose and when, as for `Episodes.cut`.
    """
    used = np.zeros(len(records), bool)
    for chosen, _ in series:
        used[chosen] = True
    moments, place_of = _in_order(records, used & ~np.isnan(records))
    episodes = Episodes.cut(follow_up.start, follow_up.stop, moments, origins)
    check_size(len(episodes.source), len(series))
    whose, own = np.append(np.nan, moments.real), origins.real.copy()
    own[np.isnan(follow_up.start + origins)] = np.nan
    own = own[episodes.source]

    def carried(one: Series) -> Array:
        places, measured = place_of[one[0]], np.zeros(len(whose), bool)
        measured[places] = measured[0] = True
        ranks = np.cumsum(measured, dtype=place_of.dtype) - 1
        # Values of one moment are averaged, so that the order of the records never matters.
        counts, sums = (np.bincount(ranks[places], x, 1) for x in (None, one[1]))
        latest = ranks[episodes.passed]
        found = (sums / counts.clip(1))[latest]
        found[whose[measured][latest] != own] = np.nan
        return found

    return episodes, share_out(carried, series, len(records))


def _in_order(records: Array, used: Array) -> tuple[Array, Array]:
    """The distinct moments of those `used`, and each record's place among them, from 1."""
    # Floats sort several times faster than complex numbers, and leave the exact sort little to do.
    order = np.flatnonzero(used)
    order = order[np.argsort(records.real[used] + np.arctan(records.imag[used]) / 4)]
    moments = records[order]
    exact = np.argsort(moments, kind="stable")
    moments, new = moments[exact], np.ones(len(order), bool)
    new[1:] = moments[1:] != moments[:-1]
    places = np.zeros(len(records), np.min_scalar_type(-len(records) - 2))
    places[order[exact]] = np.cumsum(new)
    return moments[new], places


def _origins(cohort: BaseCohort, follow_up: FollowUp, start: str | None) -> Array:
    """Each row's time 0, on the clock of `_times`."""
    if start is None:
        return np.zeros(len(cohort))
    return _times(cohort, start, cohort, follow_up, start)


def _times(
    table: BaseCohort, column: str, cohort: BaseCohort, follow_up: FollowUp, start: str | None
) -> Array:
    """In units of follow-up: from its time 0, or for dates from the earliest `start`."""
    values = settled(table.values(column))
    if values.missing.all():
        return np.full(len(table), np.nan)
    if (values.kind == "number") != (start is None) or values.kind == "logical":
        raise DataError(
            f"{column} must hold times on the clock of {follow_up.label}, without start=, or "
            "dates, with start= naming the date at which follow-up began."
        )
    if start is not None:
        dates = date_functions.date(cohort.values(start))
        first = np.full(len(table), np.fmin.reduce(dates.data))
        times = date_functions.elapsed(replace(dates, data=first), values, follow_up.seconds).data
        is_bare = windows.lacks_time_of_day(table, column, cohort, start)
        return times + DAY / follow_up.seconds if is_bare else times
    if column in table.columns and table.column(column).dtype.kind == "m":  # read as days
        return values.numbers() * DAY / follow_up.seconds
    return values.numbers()
