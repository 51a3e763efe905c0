"""Events per person-time, overall and by group, with their intervals and rate ratios."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from covstats.cohort.episodes import refuse_copied
from covstats.cohort.patients import check_grouping
from covstats.describe.grouping import OVERALL
from covstats.describe.per_patient import RowDesign
from covstats.describe.variables import described, listed, observe, rows_with
from covstats.describe.wording import loss_notes
from covstats.engine.blocks import Array
from covstats.engine.clustered import log_rate_influence
from covstats.engine.intervals import critical_value, exact_interval
from covstats.engine.whole_sample import WholeSample
from covstats.errors import DataError, FormulaError, OptionError, check_share
from covstats.extras import library
from covstats.formula import is_call, label_of, read_outcome
from covstats.formula.syntax import Call
from covstats.prose import in_sentence, percent
from covstats.render import REFERENCE, Cell, Column, Count, Estimate, Number, PValue, Row, Table
from covstats.render.withholding import complemented
from covstats.result import Method, Record, Summary


def rates(formula: str, data: Any, *, per: float = 1000, confidence: float = 0.95) -> Summary:
    """Events for each unit of person-time, with rate ratios.

    Args:
        formula: the follow-up, and the variables that are each tabulated on their own. `~ 1` gives
            only the overall rate.
        data: the patients.
        per: how many units of follow-up a rate is for.
        confidence: the level of the intervals.

    >>> cs.rates("Surv(days / 365.25, death) ~ sex + site", cohort, per=100)
    """
    check_per(per)
    check_share("confidence", confidence)
    cohort = described(data)
    parsed = listed(formula, cohort)
    if not (isinstance(parsed.outcome, Call) and is_call(parsed.outcome, "Surv")):
        raise FormulaError("Rates need follow-up time, as in 'Surv(days, death) ~ sex'.")
    outcome = read_outcome(parsed.outcome, cohort)
    rows, lost = rows_with(cohort, (f"{outcome.label} or follow-up", outcome.missing))
    outcome = outcome.take(rows)
    refuse_copied(outcome, cohort, rows)
    time = np.asarray(outcome.time) - (0 if outcome.entry is None else outcome.entry)
    if not time.any():
        raise DataError(f"{outcome.time_label} is zero in every row, so there is no person-time.")

    design = RowDesign.of(cohort, rows)
    patients, weights = design.patients, design.weights
    # Episodes of which at most one ends in the event are one follow-up, however it was cut.
    is_poisson = design.per_patient().is_simple and patients.at_most_once(outcome.value)
    mass = 1 if weights is None else weights

    def tally(name: str, label: str, levels: tuple[str, ...], codes: Array) -> pd.DataFrame:
        """Rows whose level is missing come last, and are not compared."""
        codes = np.where(codes < 0, len(levels), codes.astype(np.intp))
        n, had = (patients.in_groups(codes, len(levels) + 1, x) for x in (None, outcome.value))
        events, exposure = (np.bincount(codes, x, len(n)) for x in (outcome.value, time))
        found = {"variable": name, "label": label, "level": [*levels, "Missing"], "n": n}
        found |= {"events": events.astype(int), "person_time": exposure}
        # Rates and person-time give exact events, which add up to everyone's.
        found["fewest"] = complemented(np.where(n > 0, had, np.inf))
        compared = (n > 0) & (np.arange(len(n)) < len(levels)) & bool(name)
        if is_poisson:
            found |= exact_rates(events, exposure / per, confidence)
            found |= exact_ratios(events, exposure, compared, confidence)
        else:
            spreads = [
                Spread.of(mass * outcome.value, mass * time / per, design, codes == code)
                for code in range(len(n))
            ]
            found |= robust_rates(spreads, compared, confidence, design.whole)
        return pd.DataFrame(found)[n > 0]

    parts = [tally("", OVERALL, (OVERALL,), np.zeros(len(time), np.intp))]
    for variable in (observe(node, cohort, categorical=True) for node in parsed.variables):
        check_grouping(cohort, variable.name, variable.data)
        parts.append(tally(variable.name, variable.label, variable.levels, variable.data[rows]))
    sample = cohort.sample(
        f"Rates of {in_sentence(outcome.label)}", *lost, events=int(outcome.value.sum())
    )
    note = f"The event is {outcome.definition}. "
    spent = in_sentence(outcome.time_label)
    if outcome.entry is not None:
        start = dict(parsed.outcome.keywords).get("time") or parsed.outcome.args[0]
        spent += f" less {in_sentence(label_of(start, cohort))}"
    note += f"Person-time is the sum of {spent}."
    level = percent(confidence)
    method = (
        f"Rates were events divided by person-time, with exact Poisson {level} intervals; rate "
        "ratios had exact conditional intervals and tests."
    )
    if not is_poisson:
        unit = "patient" if design.clusters is None else "cluster"
        method = (
            f"Rates were {'' if weights is None else 'weighted '}events divided by person-time. "
            f"Their {level} intervals, and those of their ratios, used robust (sandwich) variances "
            f"by {unit}, and Student's t."
        )
    if scheme := cohort.study.scheme:
        method = (
            f"Rates were weighted events divided by weighted person-time, with {level} intervals "
            "on the log scale."
        )
        note += f" {scheme.note}"
    headers = ["Group", "Patients", "Events", "Person-time", f"Rate per {per:,.10g} ({level} CI)"]
    if parsed.variables:
        headers += [f"Rate ratio ({level} CI)", "P value"]
    found = pd.concat(parts, ignore_index=True).drop(columns="fewest")
    decimals = 0 if found["person_time"].min() >= 100 else 1
    table = Table(
        f"Rates of {in_sentence(outcome.label)}",
        list(map(Column, headers)),
        [row for part in parts for row in _rows(part, decimals)],
        (note, method, *patients.note, *loss_notes(lost)),
    )
    record = cohort.record(sample) + Record(
        (Method("inference", method),), libraries=("statsmodels",)
    )
    return Summary(found, table, record, ("events", "follow_up"))


def check_per(per: float) -> None:
    if not isinstance(per, int | float) or not 0 < per < np.inf:
        raise OptionError(f"per must be a positive number, such as 1000, not {per!r}.")


def exact_rates(events: Array, time: Array, confidence: float) -> dict[str, Array]:
    time, limits = np.where(time > 0, time, np.nan), library("statsmodels.stats.rates")
    low, high = limits.confint_poisson(events, time, method="exact-c", alpha=1 - confidence)
    return {"rate": events / time, "conf_low": np.where(events, low, 0 * time), "conf_high": high}


def exact_ratios(
    events: Array, time: Array, compared: Array, confidence: float
) -> dict[str, Array]:
    """As `poisson.test`: given their sum, two groups' events are binomial."""
    found = np.full((len(events), 4), np.nan)
    reference, *others = np.flatnonzero(compared).tolist() or [0]
    for level in others:
        total = int(events[level] + events[reference])
        if total and time[level] and time[reference]:
            from scipy.stats import binomtest

            test = binomtest(
                int(events[level]), total, time[level] / (time[level] + time[reference])
            )
            shares = np.array([test.statistic, *exact_interval(test.k, total, confidence)])
            with np.errstate(divide="ignore"):
                found[level] = *shares / (1 - shares) * time[reference] / time[level], test.pvalue
    return dict(zip(["ratio", "ratio_low", "ratio_high", "p_value"], found.T, strict=True))


class Spread(NamedTuple):
    """A group's rate, and how its logarithm varies with the independent units."""

    rate: float
    influence: Array  # of each unit, with the correction for estimating the rate from them
    floor: float  # one unit's share of the Poisson variance, since a few may agree by chance
    units: int

    @classmethod
    def of(cls, events: Array, time: Array, design: RowDesign, rows: Array) -> Spread:
        events, time, units, whole = events[rows], time[rows], design.units, design.whole
        count = len(whole.scales) if whole else int(units.max()) + 1
        own = int(np.count_nonzero(np.bincount(units[rows], time)))
        rate = events.sum() / (time.sum() or np.nan)
        if not rate > 0 or own < 2:
            return cls(rate, np.full(count, np.nan), np.nan, own)
        if whole:  # whose variance may rightly be less than Poisson's
            whole = whole.take(rows)
            influence = whole.contributions(events / events.sum() - time / time.sum())
            return cls(rate, influence, 0, max(whole.df, 1) + 1)
        influence = log_rate_influence(events, time, units[rows], count) * np.sqrt(own / (own - 1))
        return cls(rate, influence, (events**2).sum() / events.sum() ** 2 / own, own)

    @property
    def variance(self) -> float:
        return np.maximum(self.influence @ self.influence, self.floor)


def robust_rates(
    spreads: list[Spread], compared: Array, confidence: float, whole: WholeSample | None
) -> dict[str, Array]:
    """Limits on the log scale, with Welch's degrees of freedom. They need events and two units."""

    def limits(estimate: float, variance: float, df: float) -> tuple[float, float, float]:
        margin = np.exp(critical_value(confidence, df) * np.sqrt(variance))
        return estimate, estimate / margin, estimate * margin

    found = np.full((len(spreads), 7), np.nan)
    found[:, :3] = [limits(own.rate, own.variance, own.units - 1) for own in spreads]
    reference, *others = np.flatnonzero(compared).tolist() or [0]
    base = spreads[reference]
    for level in others:
        own = spreads[level]
        ratio = own.rate / (base.rate or np.nan)
        apart = own.variance + base.variance
        variance = np.maximum(apart - 2 * own.influence @ base.influence, own.floor + base.floor)
        df = apart**2 / sum(one.variance**2 / max(one.units - 1, 1) for one in (own, base))
        df = max(whole.df, 1) if whole and whole.is_survey else df
        z = np.log(ratio or np.nan) / np.sqrt(variance)
        found[level, 3:] = *limits(ratio, variance, df), 2 * special.stdtr(df, -abs(z))
    names = ["rate", "conf_low", "conf_high", "ratio", "ratio_low", "ratio_high", "p_value"]
    return dict(zip(names, found.T, strict=True))


def _rows(found: pd.DataFrame, decimals: int) -> Iterator[Row]:
    grouped = bool(found["variable"].iloc[0])
    if grouped:
        yield Row([found["label"].iloc[0]], heading=True)
    for place, row in enumerate(found.to_dict("records")):
        cells: list[Cell] = [
            row["level"],
            Count(row["n"]),
            Count(row["events"], patients=row["n"]),
            Number(row["person_time"], decimals, fewest=row["fewest"]),
            Estimate(row["rate"], row["conf_low"], row["conf_high"], fewest=row["fewest"]),
        ]
        if grouped:
            fewest = min(row["fewest"], found["fewest"].iloc[0])
            ratio = Estimate(row["ratio"], row["ratio_low"], row["ratio_high"], fewest=fewest)
            cells += [ratio, PValue(row["p_value"], fewest)] if place else [REFERENCE]
        yield Row(cells, indent=int(grouped))
