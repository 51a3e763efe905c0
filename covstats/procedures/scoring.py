"""A model's predictions for a cohort, beside that cohort's outcomes."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort
from covstats.core.analysis import Analysis
from covstats.core.model import Model
from covstats.engine.blocks import Array
from covstats.errors import OptionError
from covstats.evaluation import by_partition
from covstats.evaluation.aims import Aim
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.scored_cohort import ScoredCohort
from covstats.evaluation.scores import beside_outcome
from covstats.formula import Formula, Name, Outcome, columns_in, learn, read_variable
from covstats.formula.causes import OneCause
from covstats.formula.model_data import outcome_of
from covstats.formula.outcome import spelt_out
from covstats.formula.syntax import Call
from covstats.partitions import Partitions, refuse

_ENOUGH_GROUPS = 10  # to fill the usual folds


def scored_cohort(
    name: str, model: Model, data: Any, aim: Aim, threshold: float | None
) -> ScoredCohort:
    check_predicts(model.analysis, "Evaluation")
    cohort = model.as_trained(data, outcome=True)
    score = tallied if cohort.partitioned else _row_by_row
    scored = score(name, model, cohort, aim, threshold).checked()
    return replace(
        scored,
        chosen_threshold=(threshold, model.threshold) != (None, None),
        own_threshold=model.threshold is not None
        and scored.predictions.threshold == model.threshold,
    )


def _row_by_row(
    name: str, model: Model, cohort: Cohort, aim: Aim, threshold: float | None
) -> ScoredCohort:
    cohort, seen = in_groups(model.formula, cohort.repeated()), model.fitted_to
    found = predictions(model, cohort, aim, threshold)
    if any(old.partitioned for old in seen):
        notes = (by_partition.OVERLAP_UNKNOWN,)
        return ScoredCohort.of(name, cohort, found, notes=notes, moment=aim.moment)
    return ScoredCohort.of(
        name,
        cohort,
        found,
        fitted_to=tuple(old.repeated() for old in seen),
        columns=(*model.formula.columns, *columns_in(outcome_of(model.formula))),
        moment=aim.moment,
    )


def in_groups(formula: Formula, cohort: Cohort) -> Cohort:
    """The rows on which a model is judged, with the groups of any random effects as clusters.

    Of several groupings it takes the coarsest, unless that has too few groups.
    """
    if cohort.study.cluster or cohort.study.scheme:
        return cohort
    outermost = (term.groups[-1] for term in formula.random)
    known = (node for node in outermost if set(columns_in(node)) <= set(cohort.columns))

    def preference(grouped: Cohort) -> tuple[bool, int]:
        if grouped.partitioned:
            refuse("The evaluation of a model with random effects")
        count = len(np.unique(grouped.units()))
        return count < _ENOUGH_GROUPS, count

    options = (cohort.with_study(cluster=str(node)) for node in known)
    return min(options, key=preference, default=cohort)


def check_predicts(analysis: Analysis, purpose: str) -> None:
    if analysis.kind == "matched":
        raise OptionError(f"{purpose} needs predictions, and matched sets give no absolute risks.")


def predictions(
    model: Model, cohort: Cohort, aim: Aim, threshold: float | None = None
) -> Predictions:
    """For every row of the cohort; NaN where there is none."""
    if aim.cause:
        model = model.for_cause(aim.cause.name)
    outcome = _among_causes(model, cohort, aim.cause) if aim.cause else model.read_outcome(cohort)
    time, linear, more = aim.time, None if model.has_rivals else model.linear, {}
    ranked_only, stratified = model.is_timed and time is None, bool(model.formula.strata)
    if linear and linear.scale == "hazard" and (ranked_only or not stratified):
        more["log_hazard"] = linear(model.prepare(cohort))
    if not ranked_only:
        score = model.predict(cohort, time)
        threshold = model.threshold if threshold is None else threshold
    else:
        score = more["log_hazard"] if more else model.predict(cohort, _typical_time(model, outcome))
    if more and stratified:
        more["strata"] = _strata(model, model.prepare(cohort))
        score = np.where(more["strata"] < 0, np.nan, score)
    found = beside_outcome(outcome, score, time, threshold, model.kind, **more)
    return replace(found, after_landmark=True) if aim.after_landmark else found


def _among_causes(model: Model, cohort: Cohort, cause: OneCause) -> Outcome:
    """The model's own event, beside those that compete with it in the same status column."""
    node = outcome_of(model.formula)
    if not (model.is_timed and isinstance(node, Call)):
        raise OptionError("Only a survival model takes a cause.")
    *times, status = spelt_out(node).args
    if len(columns := columns_in(status)) != 1:
        raise OptionError(
            "cause= needs a model whose event is read from one column of causes, as in "
            "Surv(days, status == 1)."
        )
    causes = Call("Surv", (*times, Name(columns[0])))
    if model.kind == "competing":  # `for_cause` has made sure that it is the model's
        if cause.censored is not None:
            return cause.read(causes, cohort)
        return (model.votes[0][0] if model.votes else model).read_outcome(cohort)
    own, named = model.read_outcome(cohort), replace(cause, censored=()).read(causes, cohort)
    if not np.array_equal(own.value, named.value, equal_nan=True):
        raise OptionError(f"The model predicts {own.definition}, not {named.definition}.")
    return cause.read(causes, cohort)


def tallied(
    name: str,
    model: Model,
    cohort: Cohort,
    aim: Aim,
    threshold: float | None,
    rounding: by_partition.Rounding | None = None,
) -> ScoredCohort:
    """For a partitioned cohort that is `as_trained`."""
    if aim.cause:
        refuse("An evaluation with cause=")
    time = aim.time
    cohort = in_groups(model.formula, cohort.repeated())
    cohort.refuse_design("an evaluation")
    ranked_only = model.is_timed and time is None
    if model.kind in ("category", "competing"):
        refuse("The evaluation of this model")
    if ranked_only and (
        model.formula.strata or not (model.linear and model.linear.scale == "hazard")
    ):
        refuse("Without time=, the evaluation of this model")
    if threshold is None and not ranked_only:
        threshold = model.threshold
    outcome, each = outcome_of(model.formula), predictions_by_part(model, cohort, time)
    beside = functools.partial(beside_outcome, time=time, threshold=threshold, kind=model.kind)
    found = by_partition.scored_cohort(
        name, cohort, outcome, each, beside, threshold, model.fitted_to, rounding
    )
    return replace(found, moment=aim.moment)


def predictions_by_part(
    model: Model, cohort: Cohort, time: float | None
) -> Partitions[Predictions]:
    outcome = outcome_of(model.formula)
    lean = replace(
        model.for_partitions(), formula=replace(model.formula, outcome=learn(outcome, cohort))
    )
    parts = cohort.parts([*model.columns, *columns_in(outcome)])
    return parts.map(lambda part: predictions(lean, part, Aim(time)))


def _strata(model: Model, cohort: Cohort) -> Array:
    """Each row's stratum, which may be a new one; -1 where it is missing."""
    factors = [
        read_variable(node, cohort, categorical=True)[1].data for node in model.formula.strata
    ]
    codes = np.ravel_multi_index(np.maximum(factors, 0), np.max(factors, axis=1).clip(0) + 1)
    return np.where(np.min(factors, axis=0) < 0, -1, codes)


def _typical_time(model: Model, outcome: Outcome) -> float:
    """A time at which risks put patients in order: that of the middle event in training."""
    if model.cohort is not None:
        outcome = model.read_outcome(model.cohort)
    times = outcome.times[(outcome.value > 0) & ~outcome.missing]
    return float(np.median(times)) if len(times) else 0
