"""Why a model has no safe file: what its predictions need would describe single patients.

The coefficient of a level with one patient gives their outcome, and its covariances give their
other values. Nothing can be blunted there, so the model is refused.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.extremes import holds_outlier
from covstats.cohort.identifiers import GROUP, look_like_patients, without_ids
from covstats.cohort.operations import Definition, behind
from covstats.core.model import Model
from covstats.core.model_frame import ModelFrame, model_frame
from covstats.core.regression_model import RegressionModel
from covstats.engine.blocks import Array
from covstats.engine.coarsening import FEWEST
from covstats.formula import ModelData, Variable, columns_in
from covstats.procedures.imputed import ChainedImputation
from covstats.procedures.points.score_model import ScoreCard
from covstats.procedures.recalibration import Recalibrated
from covstats.procedures.vote import Vote
from covstats.steps.imputation import Imputer
from covstats.steps.predictor_column import PredictorColumn
from covstats.steps.step import replay_steps

_POOL = "Pool its rare levels with cohort.pool(), or leave it out."
_OUTLIER = (
    "{} holds the value of a patient who is far from the others. Write your own limits in its "
    "place, such as Boundary.knots = c(18, 90) for a spline, or -Inf and Inf as the ends of a cut."
)


def disclosures(model: Model) -> tuple[str, ...]:
    """Each reason, with its remedy. A loaded model has those that were found in its rows."""
    if model.discloses is not None:
        return model.discloses
    if isinstance(model, Recalibrated):
        return disclosures(model.original) + disclosures(model.update)
    if isinstance(model, Vote):
        found = [reason for member in model.members() for reason in disclosures(member)]
    elif model.cohort is None:
        found = [*_without_rows(model)]
    else:
        found = [*_in_rows(model, model.cohort)]
    return tuple(dict.fromkeys([*found, *_in_record(model)]))


def _in_record(model: Model) -> Iterator[str]:
    for step in behind(model.preparation, model.columns):
        if isinstance(step, Definition) and step.outlying:
            yield _OUTLIER.format(step.expression)
    for fact in model.history.facts:
        if isinstance(fact, ChainedImputation) and 0 < fact.rows < FEWEST:
            yield (
                f"Fewer than {FEWEST} rows were imputed, and the imputations differ by those "
                "patients' values. So few can be left out: fit the model without impute_multiple."
            )


def _without_rows(model: Model) -> Iterator[str]:
    """A file of version 1 was not checked as it was written, and holds no counts by level."""
    designs = [model.linear.design] if model.linear else (model.estimator or ())[1:]
    for design in designs:
        for variable in (*design.variables, *(() if model.kind == "matched" else design.strata)):
            count = len(variable.levels)
            if count and look_like_patients(np.full(count, model.n / count)):
                yield f"The levels of {variable.name} single out patients. {_POOL}"


def _in_rows(model: Model, cohort: Cohort) -> Iterator[str]:
    formula, prepared = model.formula, replay_steps(model.learnt, cohort)
    nodes = [*formula.variables, *formula.offsets, *filter(None, [formula.outcome])]
    nodes += (node for term in formula.random for node in term.groups)
    nodes += () if model.kind == "matched" else formula.strata
    # A score's file also names the terms of the model that it came from.
    named = model.full.formula.variables if isinstance(model, ScoreCard) and model.full else ()
    for text in (*map(str, (*nodes, *named)), *model.analysis.study.sampling.values()):
        if (shown := without_ids(text, cohort)) != text:
            yield f"{shown} names patients. Make it a column first, with cohort.derive()."
    yield from (_OUTLIER.format(node) for node in nodes if holds_outlier(node, prepared))

    frames: list[ModelFrame] = []
    if isinstance(model, RegressionModel) and model.has_rows:
        frames += [own.each[0].frame for own in (model, *model.rivals)]
        yield from model.family.disclosures(frames[0])
    if model.analysis.plan.balance or not frames:  # balancing makes copies of a patient
        read = model.without_rows().read_outcome
        frames.append(model_frame(formula, model.counted(prepared), lambda _, rows: read(rows)))
    for frame in frames:
        yield from _in_design(frame, model.kind, cohort.id)
    for step in model.learnt:
        for column in step.columns if isinstance(step, Imputer) else ():
            if column.name in model.columns:
                each = cohort.counted_parts([column.name]).each(
                    functools.partial(_by_level, column)
                )
                yield from _judged(column.name, each, cohort.id, column.categorical)


def _in_design(frame: ModelFrame, kind: str, id: str | None) -> Iterator[str]:
    groups = [term.variables for term in frame.design.terms]
    if frame.design.strata and kind != "matched":
        groups.append(frame.design.strata)
    each = frame.parts.each(lambda data: [_by_outcome(data), *(_by_cell(data, g) for g in groups)])
    outcomes, *cells = zip(*each, strict=True)
    for variables, counts in zip(groups, cells, strict=True):
        name = ":".join(variable.name for variable in variables)
        if any(v.levels and id in columns_in(v.expression) for v in variables):
            yield f"The levels of {name} single out patients. Leave it out."
        yield from _judged(name, counts, id, any(v.levels for v in variables))
    for name in frame.sites if frame.design.varying else ():
        sizes = _total(frame.parts_with([]).each(functools.partial(_by_site, name)))
        if sizes.sum() - sizes.max() < GROUP:  # the variance is then their own effect's square
            yield f"Fewer than {GROUP} patients are outside one {name}. Leave out its effects."
    if kind not in ("number", "count") and _total(outcomes).min() < GROUP:
        yield f"Fewer than {GROUP} patients have one of the outcomes, so the model describes them."


def _judged(name: str, each: Sequence[Any], id: str | None, named: bool = True) -> Iterator[str]:
    counts = _total(each).to_numpy()
    if named and id is None and look_like_patients(counts) and counts.min() >= GROUP:
        yield (
            f"The levels of {name} single out patients, if a patient has several rows. Leave it "
            "out, or declare the cohort's id."
        )
    elif (counts < GROUP).any():
        yield f"The levels of {name} single out patients: one has fewer than {GROUP}. {_POOL}"


def _by_cell(data: ModelData, variables: Sequence[Variable]) -> pd.Series:
    """Patients by the factors' levels. A number rests on those who differ from its median."""
    codes, counted = np.zeros(data.n), np.ones(data.n, bool)
    for variable in variables:
        values = data.values[variable.name].data[data.rows]
        if variable.levels or variable.binary:
            codes = codes * (len(variable.levels) or 2) + values
        else:
            counted &= values != np.median(values)
    return _patients(np.where(counted, codes, np.nan), *_who(data))


def _by_site(name: str, data: ModelData) -> pd.Series:
    return _patients(data.sites[name].data, *_who(data))


def _by_outcome(data: ModelData) -> pd.Series:
    """Nothing follows from there being few who were censored."""
    outcome = data.outcome
    codes = outcome.value if outcome.time is None else np.where(outcome.value, 1, np.nan)
    return _patients(codes, *_who(data))


def _by_level(column: PredictorColumn, cohort: Cohort) -> pd.Series:
    """A measurement has one level, which is to have been measured."""
    values = column.read(cohort)
    codes = values if column.categorical else values * 0
    return _patients(codes, cohort.repeating_patients, cohort.frequencies())


def _who(data: ModelData) -> tuple[Array | None, Array | None]:
    return data.sampling.patients, data.sampling.frequencies


def _patients(codes: Array, patients: Array | None, copies: Array | None) -> pd.Series:
    """How many have each code that is not missing."""
    rows = pd.DataFrame({"code": codes, "copies": 1 if copies is None else copies})
    if patients is not None:
        rows = rows.assign(patient=patients).drop_duplicates(["code", "patient"])
    return rows[rows["copies"] > 0].groupby("code")["copies"].sum()


def _total(each: Sequence[pd.Series]) -> pd.Series:
    return pd.concat(each).groupby(level=0).sum()
