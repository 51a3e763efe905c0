"""Rates that are comparable between groups: directly standardised, or against reference rates."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from covstats.describe import incidence
from covstats.describe.experience import Experience, Names, Numbers
from covstats.engine.blocks import Array
from covstats.engine.intervals import critical_value
from covstats.errors import DataError, warn
from covstats.prose import percent, unit_of_time
from covstats.result import Summary

_RATIOS = ("ratio", "ratio_low", "ratio_high", "p_value")


def standardised_rates(
    formula: str,
    data: Any,
    standard: Any,
    *,
    time: str | None = None,
    per: float = 1000,
    confidence: float = 0.95,
) -> Summary:
    """Each group's rate as it would be in a standard population, with rate ratios.

    Args:
        formula, data, per, confidence: as in `rates`. For a table of counts, put the count on the
            left.
        standard: a table with a `population` for each stratum. Its strata are the columns that the
            data also have.
        time: for a table of counts, the column of person-time or population.

    >>> standard = pd.DataFrame({"sex": ["Female", "Male"], "population": [51, 49]})
    >>> cs.standardised_rates("Surv(days, death) ~ site", cohort, standard)
    """
    incidence.check_per(per)
    seen = Experience.of(formula, data, time, confidence, standard, "standard", "population")
    shares, strata = seen.standard.numbers / seen.standard.numbers.sum(), seen.strata
    if (empty := (shares > 0) & (np.bincount(strata, seen.time, len(shares)) == 0)).any():
        raise DataError(
            f"Nobody was followed in {seen.standard.name(int(empty.argmax()))}, so it has no rate. "
            "Leave it out of the standard, or merge it with a neighbour in both."
        )

    def estimate(groups: Array, compared: Array) -> Numbers:
        cells, shape = groups * len(shares) + strata, (len(compared), len(shares))
        events, spent = (
            np.bincount(cells, seen.mass * own, np.prod(shape)).reshape(shape)
            for own in (seen.events, seen.time / per)
        )
        worth = shares / np.where(spent > 0, spent, np.inf)  # what one event adds to the rate
        rate, variance = (worth * events).sum(axis=1), (worth**2 * events).sum(axis=1)
        if seen.is_poisson:
            found = _gamma_limits(rate, variance, worth.max(axis=1), confidence)
            found |= _ratios(rate, variance, compared, confidence)
        else:
            # The rate is that of rows whose events count for their worth, and whose time is
            # the share of it that they are expected to give.
            parts = worth * events / np.where(spent > 0, spent, np.inf)
            parts /= np.where(rate > 0, rate, 1)[:, None]
            found = seen.robust(worth.flat[cells], parts.flat[cells] / per, groups, compared)
            found["rate"] = rate
        is_known = ((spent > 0) | (shares == 0)).all(axis=1)
        found = {name: np.where(is_known, column, np.nan) for name, column in found.items()}
        for name in _RATIOS if not is_known[compared.argmax()] else ():
            found[name][:] = np.nan
        crude = events.sum(axis=1) / np.where(spent.any(axis=1), spent.sum(axis=1), np.nan)
        return {"crude_rate": crude} | found

    found, level = seen.tabulate(estimate), percent(confidence)
    unit = unit_of_time(seen.clock)
    scale = f"per {per:,.10g}{unit and f' person-{unit}s'}"
    method = f"Rates were directly standardised for {seen.standard.label(seen.cohort)}. " + (
        seen.robust_method
        or f"Their {level} intervals were by Fay and Feuer's gamma method, and those of their "
        "ratios by the normal approximation on the log scale."
    )
    notes = []
    if found["rate"].isna().any():
        notes.append(
            "A group with no person-time in some stratum of the standard has no standardised "
            "rate. Use wider strata, or cs.smr."
        )
        warn(notes[0])
    shown = {"person_time": "Person-time", "crude_rate": "Crude rate"}
    names = Names("Standardised rate", "rate", "Rate ratio", scale)
    return seen.summary(found, names, shown, method, notes)


def smr(
    formula: str,
    data: Any,
    reference: Any,
    *,
    time: str | None = None,
    per: float = 1,
    confidence: float = 0.95,
) -> Summary:
    """Standardised mortality or incidence ratios: events over those that reference rates predict.

    Args:
        reference: a table with a `rate` for each stratum.
        per: how many units of the data's own time those rates are for.
        formula, data, time, confidence: as in `standardised_rates`.

    >>> national = pd.DataFrame({"sex": ["Female", "Male"], "rate": [12, 18]})
    >>> cs.smr("Surv(days, death) ~ site", cohort, national, per=1000)
    """
    incidence.check_per(per)
    seen = Experience.of(formula, data, time, confidence, reference, "reference", "rate")
    rates = seen.standard.numbers[seen.strata] / per

    def estimate(groups: Array, compared: Array) -> Numbers:
        events, expected = (
            np.bincount(groups, own, len(compared)) for own in (seen.events, seen.time * rates)
        )
        if not seen.is_poisson:
            return {"expected": expected} | seen.robust(1, rates, groups, compared)
        found = {"expected": expected} | incidence.exact_rates(events, expected, confidence)
        return found | incidence.exact_ratios(events, expected, compared, confidence)

    found = seen.tabulate(estimate).rename(columns={"rate": "smr"})
    if (overall := found["smr"][0]) > 100 or 0 < overall < 0.01:
        warn(
            f"There were {overall:.3g} times the expected events. Check per=, and that the "
            "reference rates are in the same unit of time as the data."
        )
    method = (
        "Expected events were person-time multiplied by reference rates for "
        f"{seen.standard.label(seen.cohort)}, which were taken as known. The standardised ratio "
        "was observed over expected events. "
    ) + (
        seen.robust_method
        or f"It had an exact Poisson {percent(confidence)} interval; comparisons between groups "
        "had exact conditional intervals and tests."
    )
    notes = []
    if seen.variables:
        notes.append("A ratio of two SMRs assumes that each is the same in all strata.")
    shown = {"person_time": "Person-time", "expected": "Expected"}
    key = "SMR, standardised mortality or morbidity ratio."
    names = Names("SMR", "smr", "Ratio of SMRs", "")
    return seen.summary(found, names, shown, method, [*notes, key])


def _gamma_limits(rate: Array, variance: Array, largest: Array, confidence: float) -> Numbers:
    """Fay and Feuer's: the upper limit allows for one more event of the `largest` worth."""

    def quantile(share: float, mean: Array, variance: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return special.gammaincinv(mean**2 / variance, share) * variance / mean

    tail = (1 - confidence) / 2
    return {
        "rate": rate,
        "conf_low": np.where(rate > 0, quantile(tail, rate, variance), 0),
        "conf_high": quantile(1 - tail, rate + largest, variance + largest**2),
    }


def _ratios(rate: Array, variance: Array, compared: Array, confidence: float) -> Numbers:
    """Against the first that is compared. Both need an event."""
    first, rate = compared.argmax(), np.where(compared & (rate > 0), rate, np.nan)
    ratio, relative = rate / rate[first], variance / rate**2
    ratio[first], error = np.nan, np.sqrt(relative + relative[first])
    margin = np.exp(critical_value(confidence) * error)
    p_value = 2 * special.ndtr(-np.abs(np.log(ratio)) / error)
    return dict(zip(_RATIOS, (ratio, ratio / margin, ratio * margin, p_value), strict=True))
