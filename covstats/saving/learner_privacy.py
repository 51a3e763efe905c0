"""A learner as a model file holds it: in its plain form, which must tell of no one patient."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covstats.cohort import Cohort
from covstats.cohort.identifiers import GROUP
from covstats.core.model import Model
from covstats.engine.blocks import Array
from covstats.engine.coarsening import (
    FEWEST,
    Steps,
    check_followed,
    check_kept,
    coarse_curve,
    coarse_end,
)
from covstats.errors import OptionError
from covstats.families.machine_learning import LearnerModel
from covstats.formula import Outcome, replay
from covstats.learners import extraction
from covstats.learners.forms import SurvivalForest, TimeCurves, TreeSum
from covstats.learners.survival import Curves
from covstats.learners.training import Trained
from covstats.saving.estimators import parts_of

_ROW_HOLDERS = ("support_vectors_", "_fit_X", "unique_times_")
_COMPARED_ROWS = 500


class TrainingPatients(NamedTuple):
    """The real patients behind a learner: not the copies or blends that balancing made."""

    x: Array
    ids: Array
    outcome: Outcome

    @classmethod
    def of(cls, model: LearnerModel, prepared: Cohort) -> TrainingPatients:
        prepared = prepared.repeated()
        prepared = prepared.take(~model.read_outcome(prepared).missing)
        rows = replay(model.design, prepared)
        outcome = model.read_outcome(prepared).take(rows.rows)
        return cls(rows.matrix(), prepared.patients()[rows.rows], outcome)


def learners_in(model: Model, rows: Cohort | None = None) -> Iterator[tuple[LearnerModel, Cohort]]:
    """Each learner whose training rows are known, with those rows as its steps prepared them."""
    rows = rows if model.cohort is None else model.cohort
    fields = (getattr(model, field.name) for field in dataclasses.fields(model))
    parts = (part for value in fields for part in (value if isinstance(value, tuple) else [value]))
    inner = [part for part in parts if isinstance(part, Model)]
    if isinstance(model, LearnerModel) and rows is not None:
        yield model, model.prepare(rows)
    elif model.votes and rows is not None and any(voter.cohort is None for voter in inner):
        rows = model.prepare(rows)  # for its bags, which keep none
    else:
        rows = None
    for part in inner:
        yield from learners_in(part, rows)


def shared(
    model: LearnerModel, rows: Cohort | None, times: Sequence[float] | None
) -> tuple[LearnerModel, str]:
    """The model to write, and why it is patient data, if it is. With no `times` it is exact."""
    patients = None if rows is None else TrainingPatients.of(model, rows)

    def without_library(trained: Trained, *, gives_risks: bool) -> Trained:
        if not trained.form:
            return trained
        curves = trained.curves if gives_risks else None
        if curves and times is not None:
            curves = _coarsened(trained, patients.outcome if patients else None, times)
        learner = replace(
            trained.learner, estimator=extraction.recipe_of(trained.learner.estimator)
        )
        return replace(trained, learner=learner, curves=curves)

    trained, link = _plain(model.trained, patients), model.curves.link if model.curves else None
    if danger := _danger(trained, patients):  # which a loaded model could not find out again
        trained = replace(trained, learner=replace(trained.learner, keeps_rows=True))
    curves = Curves(without_library(link, gives_risks=True)) if link else model.curves
    trained = without_library(trained, gives_risks=not link)
    return replace(model, trained=trained, curves=curves), danger


def _plain(trained: Trained, patients: TrainingPatients | None) -> Trained:
    """Its form is used only if it gives the library's own scores."""
    if patients is None or trained.form:
        return trained
    x = patients.x[:_COMPARED_ROWS]
    agrees = np.allclose(trained.plain.score(x), trained.score(x), 1e-5, 1e-6)
    return trained.plain if agrees else trained


def _danger(trained: Trained, patients: TrainingPatients | None) -> str:
    learner = trained.learner
    if trained.form:
        holds_rows = trained.form.keeps_rows
    else:  # its parts may hold rows or exact survival curves, whatever its learner says
        names = (name for p in parts_of(learner.estimator) for name in getattr(p, "__dict__", ()))
        holds_rows = any(name in _ROW_HOLDERS for name in names)
    if learner.keeps_rows or holds_rows:
        return f"A model by {learner.title} may keep patients' rows"
    if patients and _has_small_leaf(trained, patients):
        return (
            f"A leaf of this model by {learner.title} has under {GROUP} patients (a "
            "larger min_samples_leaf, or XGBoost's min_child_weight, prevents that)"
        )
    return ""


def _has_small_leaf(trained: Trained, patients: TrainingPatients) -> bool:
    """Such a leaf gives its patients' outcome, and the cuts around it give their predictors."""
    if not isinstance(trained.form, TreeSum):
        return False
    span = patients.ids.max() + 1
    repeats = np.bincount(patients.ids).max() > 1
    for leaves in trained.form.reached(trained.inputs(patients.x)):
        leaves = np.unique(leaves * span + patients.ids) // span if repeats else leaves
        counts = np.bincount(leaves - leaves.min())
        if counts[counts > 0].min() < GROUP:
            return True
    return False


def _coarsened(trained: Trained, outcome: Outcome | None, times: Sequence[float]) -> TimeCurves:
    """Its curves for sharing, by the rule for a Cox model's baseline."""
    curves, horizons = trained.curves, np.unique(np.asarray(times, float))
    assert curves is not None
    check_followed(horizons.max(initial=0), curves.time[-1], coarse=curves.exact_at is not None)
    if curves.exact_at is not None:
        check_kept(horizons, curves.exact_at)
        return curves
    by_leaf = isinstance(trained.form, SurvivalForest)
    hazard = -np.log(curves.values.mean(axis=0).clip(1e-12)) if by_leaf else curves.values[0]
    steps, last = _steps(curves.time[1:], hazard[1:], outcome), curves.time[-1]
    sharing = 1 if outcome is None else (outcome.times >= last).sum()
    time, hazard = coarse_curve(steps, coarse_end(steps, last, sharing, horizons), horizons)
    values = _in_leaves(curves, steps, time, hazard, horizons) if by_leaf else hazard[None]
    return TimeCurves(time, values, tuple(horizons.tolist()))


def _steps(time: Array, hazard: Array, outcome: Outcome | None) -> Steps:
    """Patients who cannot be counted are taken at their fewest."""
    if outcome is None:
        events = (np.diff(hazard, prepend=0) > 0).astype(int)
        at_risk = events[::-1].cumsum()[::-1]
    else:
        step = np.searchsorted(time, outcome.times[outcome.value == 1])
        events = np.bincount(step, minlength=len(time))[: len(time)]
        at_risk = len(outcome.times) - np.searchsorted(np.sort(outcome.times), time)
    return Steps(*(part[events > 0] for part in (time, hazard, events.astype(float), at_risk)))


def _in_leaves(
    curves: TimeCurves, steps: Steps, time: Array, hazard: Array, horizons: Array
) -> Array:
    """Each leaf's survival at the corners of the cohort's coarse curve.

    The leaves in which a curve falls show roughly who had the events, so each fall needs several.
    """
    values, since = np.ones((len(curves.values), len(time))), -1.0
    for j in range(0, len(time), 2):  # the coarse curve is level between each pair of corners
        named = time[j + 1] in horizons
        until, before = time[j + 1 if named else j], max(j - 1, 0)
        events = steps.between(since, until).events.sum()
        if named and 0 < events < FEWEST:
            raise OptionError(
                f"Fewer than {FEWEST} events fall between {max(since, 0):g} and {until:g}, so a "
                f"forest's exact risks by {until:g} could single out a patient. Name other times, "
                "or none. With keep_rows=True every time is exact, and the file is patient data."
            )
        if named or (j and events >= FEWEST):
            level, since = curves.at(until), until
        else:
            level = values[:, before] * np.exp(hazard[before] - hazard[j])
        values[:, j : j + 2] = level[:, None]
    return values
