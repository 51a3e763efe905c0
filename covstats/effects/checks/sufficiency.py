"""Whether the data can bear the model: events, sparse cells, gaps, collinearity and influence."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from covstats.cohort.preparation import origins
from covstats.core.model_frame import clustered, tally, totals
from covstats.core.regression import SingleRegression
from covstats.core.regression_model import RegressionModel
from covstats.core.support import patients_behind
from covstats.effects import diagnostics
from covstats.effects.checks.verdicts import Evidence
from covstats.engine.blocks import Array
from covstats.formula import DesignTerm, ModelData, Name, columns_in
from covstats.prose import Passage, Text
from covstats.render import Count, Number

EVENTS_PER_PARAMETER, FEWEST_IN_CELL, MOST_LEFT_OUT = 10, 5, 0.05
MOST_INFLATION, LARGEST_SHIFT, FEWEST_GROUPS = 10, 1, 5
_TWO_SIDED = ("binary", "matched")  # the rarer of their two outcomes is what limits a model


def events_per_parameter(model: RegressionModel) -> Iterator[Evidence]:
    aliased = np.broadcast_to(model.parameters.aliased, len(model.parameters))
    count = sum(int((~aliased[model.positions(term)]).sum()) for term in model.design.spans)
    if not count:
        return
    size = model.n if model.events is None else min(model.events, model.n)
    size = min(size, model.n - size) if model.kind in _TWO_SIDED else size
    if model.equations[1:]:  # the rarest category limits its own equation
        rows = model.each[0].rows
        size = int(
            totals(rows.outcome.value, rows.sampling.frequencies, len(model.categories)).min()
        )
        count = math.ceil(count / len(model.equations))
    yield Evidence(
        "pass" if size >= EVENTS_PER_PARAMETER * count or model.family.firth else "fail",
        value=size / count,
        limit=EVENTS_PER_PARAMETER,
        remedy=_or_firth(model, "Leave out terms, chosen without looking at their P values"),
        cell=Text(Passage(f"{size / count:,.1f} (", 0, ""), size, f"/{count}", Passage(")", 0, "")),
        measure="" if _counted(model) == "events" else f"counting {_counted(model)}",
    )


def sparse_cells(model: RegressionModel) -> Iterator[Evidence]:
    infinite = np.broadcast_to(model.parameters.unbounded, len(model.parameters))
    for term in model.design.terms:
        separated = infinite[model.positions(term.name)].any()
        if all(variable.levels or variable.binary for variable in term.variables):
            fewest = _fewest(model, term)
            enough = fewest >= FEWEST_IN_CELL or model.family.firth
            yield Evidence(
                "pass" if enough and not separated else "fail",
                term.name,
                fewest,
                FEWEST_IN_CELL,
                remedy=_or_firth(model, _merging(term)),
                cell=Count(fewest),
                measure=f"fewest {_counted(model)} at any level of a variable",
            )
        elif separated:
            remedy = _or_firth(model, f"Leave out {term.name}, which separates the outcomes")
            yield Evidence("fail", term.name, remedy=remedy)


def groups(model: RegressionModel) -> Iterator[Evidence]:
    if model.design.varying:
        name, own = min(model.each[0].rows.sites.items(), key=lambda pair: len(pair[1].levels))
        yield Evidence(
            "pass" if len(own.levels) >= FEWEST_GROUPS else "fail",
            value=len(own.levels),
            limit=FEWEST_GROUPS,
            remedy=f"Write factor({name}) in place of its random effects.",
            cell=Number(len(own.levels), 0),
        )


def missing_data(model: RegressionModel) -> Iterator[Evidence]:
    by_patient = model.takes_episodes and model.sample.patients
    lost = (by_patient or replace(model.sample, lost=()).n) - model.n
    if model.has_rows and (weights := (cohort := model.each[0].training).weights()) is not None:
        (weightless,) = cohort.losing({"A weight of zero is no gap": weights == 0})
        lost -= (weightless.patients or 0) if by_patient else weightless.rows
    share = lost / (lost + model.n)
    remedy = "See what is missing with cs.missingness()."
    if not model.each[1:]:
        remedy += " For gaps in predictors, add .impute_multiple() before .fit()."
    yield Evidence(
        "pass" if share <= MOST_LEFT_OUT else "fail",
        value=share,
        limit=MOST_LEFT_OUT,
        remedy=remedy,
        cell=Count(lost, lost + model.n),
    )


def collinearity(model: RegressionModel) -> Iterator[Evidence]:
    terms = model.design.terms
    # Without a constant, the factors would measure the columns' distance from zero.
    if len(terms) < 2 or not (model.formula.intercept or model.is_timed):
        return
    factors = diagnostics.vif(model).tidy().set_index("term")["error_ratio"] ** 2
    aliased = np.broadcast_to(model.parameters.aliased, len(model.parameters))
    sources = [origins(model.preparation, _columns(term)) for term in terms]
    for term, own in zip(terms, sources, strict=True):
        # Powers and products resemble their own columns by design, which harms no estimate.
        if any(other is not own and own & other for other in sources):
            continue
        repeats = aliased[model.positions(term.name)].any()
        if repeats or term.name in factors:
            factor = math.inf if repeats else factors[term.name]
            yield Evidence(
                "pass" if factor <= MOST_INFLATION else "fail",
                term.name,
                factor,
                MOST_INFLATION,
                remedy=f"Leave out {term.name}, or a term that measures the same thing.",
            )


def influence(model: RegressionModel) -> Iterator[Evidence]:
    """The row that seems to matter most is left out, because first-order changes understate it."""
    if not model.design.terms:
        return
    numbers, whose = (
        diagnostics.influence(model.each[0]).numbers,
        _whose_episodes(model.each[0].rows),
    )
    shifts = (own.to_numpy() for name, own in numbers.items() if "dfbetas_" in str(name))
    sizes = (np.abs(own if whose is None else np.bincount(whose, own)) for own in shifts)
    row = int(np.nanargmax(functools.reduce(np.fmax, sizes)))
    before, after = model.parameters, model.refitted(lambda one: _without(one, row)).parameters
    moved = np.abs(before.values - after.values) / after.wald(model.confidence)["std_error"]
    moved = np.where(before.estimable & after.estimable, moved, 0)
    largest = {term: float(moved[model.positions(term)].max()) for term in model.design.spans}
    term = max(largest, key=largest.__getitem__)
    fit = "fit.fits[0]" if model.each[1:] else "fit"
    yield Evidence(
        "pass" if largest[term] <= LARGEST_SHIFT else "fail",
        term,
        largest[term],
        LARGEST_SHIFT,
        remedy=f"Find the row with {fit}.influence().tidy(). Correct it if it is wrong; otherwise "
        "report the model with and without it.",
        cell=Number(largest[term], fewest=1),
    )


def _counted(model: RegressionModel) -> str:
    if model.equations[1:]:
        return "patients in the rarest category"
    if model.kind in _TWO_SIDED:
        return "events (or non-events, if fewer)"
    return "patients" if model.events is None else "events"


def _fewest(model: RegressionModel, term: DesignTerm) -> float:
    """The smallest count behind a term's estimates, on average over any imputations."""
    shape = [len(variable.levels) or 2 for variable in term.variables]

    def tallied(part: ModelData) -> Array:
        codes = [part.values[v.name].data[part.rows].astype(np.intp) for v in term.variables]
        cells, size = np.asarray(np.ravel_multi_index(codes, shape)), math.prod(shape)
        if part.outcome.unordered:
            return patients_behind(part, cells, size, model.kind)[:2]
        return tally(part, cells, size)

    patients, events = np.mean([one.frame.parts.total(tallied) for one in model.each], axis=0)
    counts = events if model.family.has_events or any(model.equations) else patients
    counts = np.minimum(counts, patients - counts) if model.kind in _TWO_SIDED else counts
    return float(counts[patients > 0].min().round())


def _merging(term: DesignTerm) -> str:
    variable, *others = term.variables
    if others or len(variable.levels) < 3:
        return f"Leave out {term.name}"
    if isinstance(variable.expression, Name):
        return f"Merge levels of {term.name} with cohort.recode()"
    return f"Give {term.name} fewer levels"


def _or_firth(model: RegressionModel, remedy: str) -> str:
    offered = model.family.scale in ("logit", "hazard") and model.each[0].true_likelihood
    return f"{remedy}, or fit with firth=True." if offered else f"{remedy}."


def _columns(term: DesignTerm) -> set[str]:
    return set(columns_in(*(variable.expression for variable in term.variables)))


def _whose_episodes(data: ModelData) -> Array | None:
    return None if data.outcome.entry is None else data.sampling.patients


def _without(model: SingleRegression, row: int) -> ModelData:
    """The rows less one, less one of the patients whom it counts, or less a patient's episodes."""
    data, sampling, whose = model.rows, model.rows.sampling, _whose_episodes(model.rows)
    kept = (np.arange(data.n) if whose is None else whose) != row
    if sampling.frequencies is not None and sampling.frequencies[row] > 1:
        return replace(data, sampling=replace(sampling, frequencies=sampling.frequencies - ~kept))
    data = replace(
        data,
        rows=np.arange(data.total)[data.rows][kept],
        outcome=data.outcome.take(np.flatnonzero(kept)),
        sampling=sampling.take(kept),
        sites={
            name: replace(own, data=own.data[kept]).without_empty_levels()
            for name, own in data.sites.items()
        },
    )
    return clustered(data, data.sampling.clusters, data.weighting.cluster)
