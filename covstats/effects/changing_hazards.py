"""A hazard ratio that changes over follow-up: by period, or along a smooth curve."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from covstats.cohort.columns import keep
from covstats.cohort.episodes import Episodes, first_instant, in_episodes
from covstats.cohort.periods import checked_cuts, periods_between
from covstats.core.coefficient_table import column_labels
from covstats.core.measure import forest
from covstats.core.model import checked_times
from covstats.core.model_frame import model_frame, tally
from covstats.core.parameters import INTERVAL, Numbers, Significance, tidy_tests
from covstats.core.random_effects import with_sites
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.core.support import Support
from covstats.effects import scenarios
from covstats.effects.dose_response import histogram
from covstats.effects.subgroups import equality
from covstats.engine.blocks import Array
from covstats.engine.tally import Tally
from covstats.errors import DataError, OptionError, check_count
from covstats.formula import (
    DesignTerm,
    Formula,
    ModelData,
    Values,
    columns_in,
    level_name,
    parse,
    splines,
)
from covstats.prose import (
    Passage,
    Text,
    band_in_words,
    duration,
    in_sentence,
    listing,
    moment,
    percent,
)
from covstats.render import Cell, Column, Estimate, PValue, Row, Style, Table
from covstats.result import Method, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

MAX_PERIODS = 20
# A curve is fitted in steps, each of which copies those at risk. Large cohorts get fewer.
_MOST_STEPS, _FEWEST_STEPS, _CELLS = 60, 12, 50_000_000
_CLOCK, _SOURCE = "(clock)", "(source)"
_ABOUT = "ratios compare those who were still at risk"


@dataclass(frozen=True, eq=False, repr=False)
class ChangingRatio(Summary):
    """A hazard ratio in periods, or as a curve over follow-up.

    >>> periods = hazard.by_period("treated")
    """

    _constancy: Significance = field(kw_only=True)

    def tests(self) -> pd.DataFrame:
        """Wald's test that the hazard ratio is the same throughout follow-up.

        >>> periods.tests()
        """
        return tidy_tests(["change over time"], [self._constancy])


def by_period(model: RegressionModel, name: str, at: Sequence[float] | None) -> ChangingRatio:
    term, deaths = _term(model, name), _event_times(model)
    cuts = _thirds(deaths) if at is None else checked_cuts(at)
    periods = periods_between(cuts)
    if len(periods) > MAX_PERIODS:
        raise OptionError(f"The limit is {MAX_PERIODS} periods. For a curve, use over_time().")
    events = np.bincount(cuts.searchsorted(deaths.values), minlength=len(periods))
    if not events.all():
        raise DataError(
            f"No event falls in the period {periods[events.argmin()]}. Cut follow-up at fewer "
            "times, or leave out at=."
        )
    levels = pd.Categorical(periods, periods)
    refit = model.refitted(lambda one: _crossed(one, term, cuts, levels, f"`{_CLOCK}`"))
    crossed, (compared, contrasts) = refit.design.terms[-1], _comparisons(model, term)
    own, measure = refit.parameters.take(refit.positions(crossed.name)), model.family.measure
    found = own.combine(np.kron(np.eye(len(periods)), contrasts)).wald(model.confidence)
    if not any(variable.quartiles for variable in term.variables):  # with any profile limits
        found = refit.numbers_of(crossed.name)
    test = equality(own, (own.estimable | own.unbounded).reshape(len(periods), -1))
    (fewest, counts), clock = _counted(refit, crossed), _clock(model)
    spans = [f"up to {level_name(cuts[0])}", *map(band_in_words, periods[1:])]
    label = in_sentence(term.label)
    text = (
        f"We allowed the hazard ratio for {label} to differ between periods of follow-up, split "
        f"at {duration(listing(map(level_name, cuts)), clock)}, and compared the periods by a "
        f"Wald test.{_where(model, term)}"
    )
    cells, size = measure.cells(found, fewest), len(compared)
    columns = [Column(clock), Column("Events/n")]
    for pair in compared:
        columns += [Column(measure.header(model.confidence), pair), Column("P value", pair)]
    rows = [
        Row([span.capitalize(), count, *(x for pair in cells[k * size :][:size] for x in pair)])
        for k, (span, count) in enumerate(zip(spans, counts, strict=True))
    ]
    rows.append(Row(["Change over time", *[""] * 2 * size, PValue(test.p_value, fewest)]))
    notes = [model.sample_note, text, f"Each period's {_ABOUT} in it, whom n counts.", *model.notes]
    table = Table(
        f"{measure.name}s for {model.outcome} with {label}, by period", columns, rows, notes
    )

    def says(style: Style) -> str:
        ratios = (cell for cell, _ in cells if isinstance(cell, Estimate))
        told = [x.in_prose(style, model.confidence) for x in ratios]
        if size > 1 or len(told) < len(periods):
            return _constancy(label, test, style, fewest)
        limits = ["up to " + duration(level_name(cuts[0]), clock)]
        limits += [
            f"after {level_name(start)} and up to {duration(level_name(stop), clock)}"
            for start, stop in itertools.pairwise(cuts)
        ]
        parts = listing(map(" ".join, zip(told, [*limits, "thereafter"], strict=True)))
        change = f"{style.p_text(test.p_value)} for a difference between periods"
        clause = f"by period, the {measure.name.lower()} for {label} was {parts} ({change})"
        return Text(Passage(clause, fewest, ""))

    numbers = {"period": np.repeat(periods, size), "comparison": compared * len(periods)}
    return ChangingRatio(
        pd.DataFrame(numbers | measure.shown(found)),
        table,
        model.telling(Method("sensitivity", text)),
        ("adjusted_estimates", "sensitivity_analysis"),
        lambda: forest(replace(table, rows=rows[:-1]), [measure]),
        says,
        _constancy=test,
    )


def over_time(
    model: RegressionModel, name: str, times: Sequence[float] | None, knots: int
) -> ChangingRatio:
    check_count("knots", knots, 3, 7)
    term, deaths, rows = _term(model, name), _event_times(model), model.each[0].rows
    if len(deaths.values) <= knots + 2:
        raise DataError(
            f"Events fall at only {len(deaths.values)} times, too few for a curve with {knots} "
            "knots. Use by_period()."
        )
    points = _rounded(deaths.quantile([0.1, 0.25, 0.5, 0.75, 0.9]))
    points = points if times is None else checked_times(times)
    if not 0 < points.min() <= points.max() <= rows.outcome.times.max() and times is not None:
        raise OptionError("times must be above 0, and within follow-up.")
    logs = np.log(deaths.values)
    placed = splines.place_knots(logs.repeat(deaths.counts), knots, "The time of events")
    steps = np.clip(_CELLS // (rows.n * (model.design.width + 10)), _FEWEST_STEPS, _MOST_STEPS)
    cuts = deaths.values[:-1]
    if len(cuts) >= steps:
        passed = np.cumsum(deaths.counts).searchsorted(np.arange(1, steps) * len(deaths) / steps)
        cuts = np.intersect1d(deaths.values[passed], cuts)
    step = cuts.searchsorted(deaths.values)
    middles = np.bincount(step, deaths.counts * logs) / np.bincount(step, deaths.counts)
    curve = f"rcs(`{_CLOCK}`, c({', '.join(map(repr, placed.tolist()))}))"
    refit = model.refitted(lambda one: _crossed(one, term, cuts, middles, curve))
    crossed, (compared, contrasts) = refit.design.terms[-1], _comparisons(model, term)
    positions = np.append(refit.positions(term.name), refit.positions(crossed.name))
    own, measure = refit.parameters.take(positions), model.family.measure

    def effects(at: Array) -> Numbers:
        basis = np.c_[np.ones(len(at)), splines.basis(np.log(at), placed)]
        return own.combine(np.kron(basis, contrasts)).wald(model.confidence)

    test, found = own.take(slice(term.width, None)).test(), effects(points)
    fewest, clock = model.support.of_terms(model.design)[term.name], _clock(model)
    label, size = in_sentence(term.label), len(compared)
    text = (
        f"The log hazard ratio for {label} was allowed to change over follow-up as a restricted "
        f"cubic spline of log time with {len(placed)} knots"
    )
    if len(middles) < len(logs):
        text += f", in {len(middles)} steps with about equal numbers of events"
    text += f". Its constancy was assessed by a Wald test.{_where(model, term)}"
    cells = [cell for cell, _ in measure.cells(found, fewest)]
    lines = [Row([f"{time:g}", *cells[k * size :][:size], ""]) for k, time in enumerate(points)]
    lines.append(Row(["Change over time", *[""] * size, PValue(test.p_value, fewest)]))
    columns = [Column(measure.header(model.confidence), pair) for pair in compared]
    title = f"{measure.name} for {model.outcome} with {label}, over follow-up"
    notes = [model.sample_note, text, f"At each time, {_ABOUT}.", *model.notes]

    def plot() -> Figure:
        from covstats.render.figure import in_style

        return in_style(draw, None).resting_on(fewest)

    def draw(style: Style) -> Figure:
        from covstats.render.effect_plots import effect_curve

        tail = min(max(0.02, style.suppress_below / len(deaths)), 0.49)
        first, last = deaths.quantile([tail, 1 - tail])
        grid = np.linspace(first, last, 200)
        shown = measure.shown(effects(grid))
        band = (
            f"Bands are pointwise {percent(model.confidence)} confidence intervals, short of the "
            "earliest and latest events. Bars show the distribution of the events."
        )
        return effect_curve(
            grid,
            np.array([shown[part].reshape(-1, size).T for part in INTERVAL]),
            histogram(deaths.values.repeat(deaths.counts), grid[0], grid[-1]),
            reference=np.nan,
            log=True,
            p_values={"Change over time": test.p_value},
            caption=title,
            x_label=clock,
            y_label=f"{measure.name} ({percent(model.confidence)} CI)",
            labels=compared,
            notes=[*notes, band],
            style=style,
        )

    def says(style: Style) -> str:
        if size > 1 or not isinstance(cells[0], Estimate):
            return _constancy(label, test, style, fewest)
        ends = {moment(points[k], clock): cells[k] for k in (0, -1)}
        parts = listing(
            f"{cell.in_prose(style, model.confidence)} at {when}"
            for when, cell in ends.items()
            if isinstance(cell, Estimate)
        )
        change = f"{style.p_text(test.p_value)} for a change over time"
        clause = f"the {measure.name.lower()} for {label} was {parts} ({change})"
        return Text(Passage(clause, fewest, ""))

    numbers = {"time": points.repeat(size), "comparison": compared * len(points)}
    return ChangingRatio(
        pd.DataFrame(numbers | measure.shown(found)),
        Table(title, [Column(clock), *columns, Column("P value")], lines, notes),
        model.telling(Method("sensitivity", text)),
        ("adjusted_estimates", "sensitivity_analysis"),
        plot,
        says,
        _constancy=test,
    )


def _term(model: RegressionModel, name: str) -> DesignTerm:
    """By the name that `proportional_hazards` gives it, or by its column's."""
    if model.family.scale != "hazard" or not (model.kind == "survival" or model.family.has_rivals):
        raise OptionError(f"Hazard ratios over time are for Cox models, not {model.title}.")
    scenarios.check_describes_cohort(model)
    terms = {term.name: term for term in model.design.terms}
    return terms[name if name in terms else scenarios.variable_named(model, name).name]


def _where(model: RegressionModel, term: DesignTerm) -> str:
    """A term that is part of an interaction has its own ratio in only some patients."""
    own = {variable.name for variable in term.variables}
    wider = (t.variables for t in model.design.terms if own < {v.name for v in t.variables})
    others = {
        f"{in_sentence(v.label)} is {v.levels[0] if v.levels else 'no' if v.binary else 0}": None
        for variables in wider
        for v in variables
        if v.name not in own
    }
    return f" Because of an interaction, the ratios hold where {listing(others)}." if others else ""


def _clock(model: RegressionModel) -> str:
    return model.each[0].rows.outcome.time_label


def _stops(data: ModelData) -> Array:
    times = data.outcome.times
    return np.where(times > 0, times, first_instant(times))


def _event_times(model: RegressionModel) -> Tally:
    data = model.each[0].rows
    events = data.outcome.value * data.sampling.copies(data.n)
    deaths = Tally.of(_stops(data).repeat(events.astype(np.intp)))
    if len(deaths.values) < 2:
        raise DataError("All events fall at one time, so no effect can be seen to change.")
    return deaths


def _rounded(times: Array) -> Array:
    """To two figures, which are also no patient's own time."""
    return np.unique([float(f"{time:.2g}") for time in times])


def _thirds(deaths: Tally) -> Array:
    """Round times that part the events about equally, and leave no period without one."""
    cuts = _rounded(deaths.quantile([1 / 3, 2 / 3]))
    passed = deaths.values.searchsorted(cuts, "right")
    cuts = cuts[(np.diff(passed, prepend=0) > 0) & (passed < len(deaths.values))]
    return cuts if len(cuts) else deaths.values[:1]


def _crossed(
    model: SingleRegression, term: DesignTerm, cuts: Array, readings: Any, clock: str
) -> ModelData:
    """The rows cut into periods, with the `term` multiplied by a `clock` of their `readings`.

    Each period has the term to itself if they are categories. A curve is added to the term.
    """
    data, outcome = model.rows, model.rows.outcome
    start = np.zeros(data.n) if outcome.entry is None else outcome.entry
    episodes, rows = Episodes.cut(start, _stops(data), 1j * cuts), np.arange(data.total)[data.rows]
    columns = {
        "(start)": episodes.start,
        "(stop)": episodes.stop,
        "(event)": outcome.value[episodes.source] * episodes.last,
        _CLOCK: readings[episodes.passed],
        _SOURCE: rows[episodes.source],
    }
    groups = columns_in(*(node for random in data.formula.random for node in random.groups))
    cohort = keep(data.cohort, [*dict.fromkeys(groups)])
    cohort = in_episodes(cohort.take(rows), episodes.source, columns)
    formula = Formula(parse("Surv(`(start)`, `(stop)`, `(event)`)"), ((parse(clock),),))
    formula = replace(formula, random=data.formula.random)
    timed = model_frame(formula, cohort, repeat=not model.family.takes_frequencies).in_memory()
    if formula.random:
        timed = with_sites(timed, one_row_each=True)
    (time,), design = timed.design.variables, data.design
    kept = [other for other in design.terms if other != term or not time.levels]
    product = DesignTerm((*term.variables, time), (*term.every_level, True))
    values = _Repeated(timed.values, data.values, timed.cohort.column(_SOURCE).to_numpy())
    return replace(timed, design=replace(design, terms=(*kept, product)), values=values)


@dataclass(frozen=True, eq=False)
class _Repeated(Mapping[str, Values]):
    """The episodes' `own` values, and their rows', which are copied only while they are read."""

    own: Mapping[str, Values]
    of_rows: Mapping[str, Values]
    source: Array

    def __getitem__(self, name: str) -> Values:
        if name in self.own:
            return self.own[name]
        return replace(self.of_rows[name], data=self.of_rows[name].data[self.source])

    def __iter__(self) -> Iterator[str]:
        return iter({**self.of_rows, **self.own})

    def __len__(self) -> int:
        return len([*iter(self)])


def _counted(refit: RegressionModel, crossed: DesignTerm) -> tuple[float, list[Cell]]:
    """The fewest patients behind the term, and each period's events and patients."""
    design, clock = replace(refit.design, terms=(crossed,)), crossed.variables[-1]
    frames = [replace(one.rows, design=design) for one in refit.each]
    support, size = Support.of(frames, refit.kind), len(clock.levels)
    tallies = [tally(own, own.values[clock.name].data[own.rows], size) for own in frames]
    return support.of_terms(design)[crossed.name], refit.count_cells(
        tallies, support.patients(clock)
    )


def _comparisons(model: RegressionModel, term: DesignTerm) -> tuple[list[str], Array]:
    """What a term's ratios compare, with their weights. A spline's is between its quartiles."""
    variable, *others = term.variables
    if variable.quartiles and not others:
        low, high = variable.basis(np.array(variable.quartiles)[[0, -1]])
        first, *_, last = map(level_name, variable.shown_at)
        return [f"{last} vs {first}"], (high - low)[None]
    if others or variable.polynomial:
        return column_labels(model.design)[model.design.spans[term.name]], np.eye(term.width)
    levels = [*map(band_in_words, variable.levels)] or (["No", "Yes"] if variable.binary else [])
    return [f"{x} vs {levels[0]}" for x in levels[1:]] or ["Per unit"], np.eye(term.width)


def _constancy(label: str, test: Significance, style: Style, fewest: float) -> str:
    text = f"the test of a change over time in the effect of {label} gave "
    return Text(Passage(text + style.p_text(test.p_value), fewest, ""))
