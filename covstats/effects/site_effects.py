"""The sites' own effects in a mixed model, and their outcomes in a funnel plot."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from covstats.cohort.identifiers import look_like_patients
from covstats.cohort.patients import check_group_sizes
from covstats.core.measure import forest
from covstats.core.model_frame import tally
from covstats.core.parameters import INTERVAL, Parameters
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.core.support import patients_behind
from covstats.core.variations import Variation, variations
from covstats.effects.variances import check_random
from covstats.engine.blocks import Array
from covstats.errors import OptionError, examples
from covstats.formula import ModelData, columns_in
from covstats.formula.values import Values
from covstats.prose import in_sentence
from covstats.render import Cell, Column, Number, Row, Style, Table
from covstats.result import Method, Summary

if TYPE_CHECKING:
    from covstats.render.figure import Figure

_MOST_IN_FOREST = 40
_LIMITS = {"95%": special.ndtri(0.975), "99.8%": special.ndtri(0.999)}


@dataclass(frozen=True, eq=False)
class _Chosen:
    """One random effect, with its groups."""

    effect: Variation
    groups: Values
    span: slice  # among all the effects
    counts: list[Cell]
    fewest: Array

    @classmethod
    def of(cls, model: RegressionModel, group: str | None, term: str | None) -> _Chosen:
        check_random(model)
        data, spans, first = model.each[0].frame, {}, 0
        for one in variations(model.design, model.family):
            if one.term and one.besides is None:
                spans[one] = slice(first, first := first + len(data.sites[one.group].levels))
        group = group or min(data.sites, key=lambda name: len(data.sites[name].levels))
        matching = [one for one in spans if one.group == group and term in (None, one.term)]
        if not matching:
            known = examples(f"{one.group}, {one.term}" for one in spans)
            raise OptionError(f"The model's random effects, by group and term, are {known}.")
        groups, cohort = data.sites[group], data.cohort
        read = columns_in(*next(own.groups for own in model.design.random if own.name == group))
        if cohort.id in read:
            raise OptionError(
                f"The effects of {group} are patients' own, and no table lists patients."
            )
        size, kind = len(groups.levels), model.kind

        def counted(part: ModelData) -> tuple[Array, Array]:
            codes = part.sites[group].data
            return tally(part, codes, size), patients_behind(part, codes, size, kind)

        tallies, (behind, *_) = zip(
            *(one.frame.parts_with([]).total(counted) for one in model.each), strict=True
        )
        if cohort.id is None and look_like_patients(behind[0]):
            raise OptionError(
                f"The groups of {group} are so small that their effects may be patients' own, and "
                "no table lists patients. If they are not, declare the cohort's id."
            )
        check_group_sizes(cohort, groups.name, behind[0])
        counts = model.count_cells(tallies, behind[0].tolist())
        return cls(matching[0], groups, spans[matching[0]], counts, behind.min(axis=0))

    def values(self, model: SingleRegression) -> Array:
        assert model.maximum.random is not None
        return model.maximum.random.effects[self.span]

    def effects(self, model: SingleRegression) -> Parameters:
        """A typical site is itself estimated, which a frailty's errors allow for already."""
        assert model.maximum.random is not None
        variances = model.maximum.random.errors[self.span] ** 2
        if not model.is_timed:
            moves, own = model.absorbed(model.likelihood())[self.span], slice(model.design.width)
            variances += (moves @ model.maximum.covariance[own, own] * moves).sum(axis=1)
        return Parameters(self.values(model)[:, None], variances[:, None, None])


def sites(model: RegressionModel, group: str | None, term: str | None) -> Summary:
    chosen, measure = _Chosen.of(model, group, term), model.family.measure
    groups, wald = chosen.groups, model.pooled(chosen.effects).wald(model.confidence)
    found = {name: column[:, 0] for name, column in wald.items()}
    cells, order = measure.cells(found, chosen.fewest), np.argsort(found["estimate"], kind="stable")
    # Not in order of size, in which a withheld effect could be read from its neighbours'.
    rows = [Row([name, chosen.counts[k], cells[k][0]]) for k, name in enumerate(groups.levels)]
    header = "Events/n" if model.family.has_events else "n"
    headers = groups.name, header, measure.header(model.confidence)
    slope = chosen.effect.label and f" for {in_sentence(chosen.effect.label)}"
    title = f"{measure.name}s{slope} by {in_sentence(groups.name)}, against a typical one"
    table = Table(title, [*map(Column, headers)], rows, [*model.estimate_notes(), *model.notes])
    numbers = pd.DataFrame({"site": groups.levels, **found}).drop(columns=["statistic", "p_value"])

    def draw() -> Figure:
        from covstats.render.site_plots import caterpillar_plot

        if len(rows) <= _MOST_IN_FOREST:
            return forest(table, [measure])
        shown = measure.shown(found)
        return caterpillar_plot(
            np.array([shown[name][order] for name in INTERVAL]),
            chosen.fewest[order],
            log=measure.is_ratio,
            caption=title,
            x_label=f"Rank of {in_sentence(groups.name)}",
            y_label=measure.header(model.confidence).replace(measure.abbreviation, measure.name),
            notes=table.notes,
        )

    return Summary(numbers, table, model.record(), draw=draw)


def funnel(model: RegressionModel, group: str | None) -> Summary:
    chosen = _Chosen.of(model, group, None)
    if chosen.effect.label:
        raise OptionError(f"A funnel plot needs a random intercept for {chosen.effect.group}.")
    groups, is_ratio = chosen.groups, model.kind != "number"
    name, each = in_sentence(groups.name), [_totals(one, chosen) for one in model.each]
    observed, expected, variance, size = np.mean(each, axis=0)
    size = expected if is_ratio else size
    unit = variance.sum() / size.sum()  # of the variance, so that the limits are smooth curves
    with np.errstate(invalid="ignore"):  # a site may have had no one at risk
        value = observed / expected if is_ratio else (observed - expected) / size
        z = _poisson_z(observed / unit, size / unit) if is_ratio else value * np.sqrt(size / unit)
    measure = "Observed / expected" if is_ratio else "Mean of observed less expected"
    numbers = pd.DataFrame({"site": groups.levels, "observed": observed, "expected": expected})
    numbers = numbers.assign(**{"ratio" if is_ratio else "difference": value, "z": z})
    beyond = {label: np.abs(z) > critical for label, critical in _LIMITS.items()}
    text = (
        f"In a funnel plot, the outcomes of each {name} were compared with those expected of its "
        "patients where the random intercept is zero, with 95% and 99.8% control limits."
    )
    rows = [
        Row([groups.levels[k], chosen.counts[k], *(Number(x[k], fewest=n) for x in (value, z))])
        for k, n in enumerate(chosen.fewest.tolist())
    ]
    headers = groups.name, "Events/n" if is_ratio else "n", measure, "z"
    title = f"Funnel plot of {model.outcome} by {name}"
    notes = [
        model.sample_note,
        text,
        "The limits allow for chance alone, not for real differences.",
    ]
    table = Table(f"{measure} {model.outcome} by {name}", [*map(Column, headers)], rows, notes)

    def limits(sizes: Array, critical: float) -> Array:
        if not is_ratio:
            return np.multiply.outer([-critical, critical], np.sqrt(unit / sizes))
        low, high = (
            special.gdtrib(1, special.ndtr(z), sizes / unit) for z in (critical, -critical)
        )
        return np.array([(low - 1).clip(0), high]) * unit / sizes

    def draw() -> Figure:
        from covstats.render.site_plots import funnel_plot

        return funnel_plot(
            np.array([size, value]),
            chosen.fewest,
            {label: functools.partial(limits, critical=own) for label, own in _LIMITS.items()},
            beyond["99.8%"],
            null=float(is_ratio),
            caption=title,
            x_label="Expected events" if is_ratio else "Observations",
            y_label=measure,
            notes=notes,
        )

    def says(style: Style) -> str:
        high, low = (int((beyond["99.8%"] & side).sum()) for side in (z > 0, z < 0))
        return (
            f"in the funnel plot of {model.outcome} by {name}, {high or 'none'} of {len(z):,} lay "
            f"above the 99.8% control limits and {low or 'none'} below"
        )

    return Summary(numbers, table, model.telling(Method("diagnostics", text)), draw=draw, says=says)


def _poisson_z(count: Array, mean: Array) -> Array:
    """The normal deviate of the exact chance of a count at least so far out."""
    tails = special.gammaincc(count + 1, mean), special.gammainc(count, mean)
    below, above = (special.ndtri(tail.clip(1e-300, 0.5)) for tail in tails)
    return below - above


def _totals(model: SingleRegression, chosen: _Chosen) -> Array:
    """By group: the outcomes, those expected without its effect, their variance, and the rows."""
    name, effects, beta = chosen.effect.group, chosen.values(model), model.maximum.beta
    family, linear, width = model.family, model.linear, model.design.width
    link = None if model.is_timed else model.response.conditional.link
    dispersion = model.components[-1] if model.kind == "number" else 1
    # In partitions there is no other random effect.
    fitted = None if model.frame.cohort.partitioned or not link else model.fitted_predictor()
    events = None if link else model.likelihood().row_information(beta)

    def totals(data: ModelData) -> Array:
        codes, mass = data.sites[name].data, data.mass
        if not link:
            expected = variance = events * np.exp(-effects[codes])
        else:
            eta = linear.at(data)[:, 0] if fitted is None else fitted - effects[codes]
            information = family.density(eta, link.mean(eta), beta[width:])[2].clip(1e-300)
            expected, variance = mass * link.mean(eta), mass * link.slope(eta) ** 2
            variance *= dispersion / information
        each = mass * data.outcome.value, expected, variance, mass
        return np.array([np.bincount(codes, x, len(effects)) for x in each])

    return model.frame.parts.total(totals)
