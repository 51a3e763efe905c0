"""Evaluating risks or scores that were made elsewhere and stand in a column."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.errors import FormulaError, OptionError
from covstats.evaluation import by_partition
from covstats.evaluation.aims import Aim, Times, aims
from covstats.evaluation.performance import Performance
from covstats.evaluation.predictions import Predictions, check_has_events
from covstats.evaluation.scored_cohort import ScoredCohort, named_cohorts
from covstats.evaluation.thresholds import (
    Thresholds,
    are_risks,
    at_each,
    check_threshold,
    is_finite_number,
)
from covstats.formula import Node, Outcome, parse_formula, read_outcome, read_variable
from covstats.formula.causes import Cause, Censored
from covstats.formula.outcome import OutcomeKind
from covstats.formula.variable import labels_apart
from covstats.partitions import refuse
from covstats.result import Record

USUAL_THRESHOLD = 0.5
_AT_EACH_TIME = "The same predictions were judged at each time."


def evaluate(
    formula: str,
    data: Any,
    *,
    threshold: Thresholds = None,
    time: Times = None,
    cause: Cause | None = None,
    censored: Censored = None,
    by: str | Sequence[str] | None = None,
    metrics: str | Sequence[str] | None = None,
    bootstrap: int | None = None,
    seed: int = 1,
) -> Performance:
    """The performance of a column of risks that were made elsewhere.

    Any other score, such as age, gets the metrics that need only an order: higher means riskier.

    Args:
        formula: the outcome and the column, or several joined by `+`.
        data, threshold, time, cause, censored, by, metrics, bootstrap, seed: as in `Fit.evaluate`.

    >>> cs.evaluate("death ~ risk", test.frame.assign(risk=fit.predict(test)))
    """
    wanted = aims(time, cause, censored)
    notes = (_AT_EACH_TIME,) if len(wanted) > 1 else ()

    def at(cut: float | None) -> Performance:
        scored_cohorts = [
            replace(
                scored,
                moment=aim.moment,
                notes=scored.notes + notes,
                chosen_threshold=cut is not None,
                is_column=True,
            )
            for cohort in named_cohorts(data)
            for aim in wanted
            for scored in _scored_cohorts(formula, cohort, cut, aim)
        ]
        return Performance.of(scored_cohorts, Record(), by, metrics, bootstrap, seed)

    return at_each(threshold, at)


def beside_outcome(
    outcome: Outcome,
    score: Array,
    time: float | None,
    threshold: float | None,
    kind: OutcomeKind | None = None,
    **more: Any,
) -> Predictions:
    """Scores as predictions, once the options have been checked against them.

    Without a `kind`, the outcome is an event, with or without follow-up times.
    """
    is_survival = outcome.time is not None
    kind = kind or ("survival" if is_survival else "binary")
    if outcome.competing is not None:
        kind = "competing"
        if not is_survival or outcome.entry is not None:
            raise OptionError(
                "Competing events are judged in Surv(time, status), with no late entry."
            )
    if kind == "matched":
        raise OptionError(
            "A model of matched sets compares patients only within a set, so it predicts no risk "
            "that could be evaluated."
        )
    if time is not None:
        if not is_survival:
            raise OptionError("Only a survival outcome, as in Surv(days, death), takes a time.")
        if not (is_finite_number(time) and time >= 0):
            raise OptionError(f"time must be a number that is not negative, not {time!r}.")
        if outcome.entry is not None:
            raise OptionError(
                "With late entry or split follow-up there are no outcomes by a time. Leave time= "
                "out, or for predictors that change, use cs.landmark."
            )
    is_risk = (time is not None or kind == "binary") and are_risks(score)
    if threshold is not None:
        check_has_events(kind, outcome, "A threshold")
        check_threshold(threshold, score)
    if threshold is not None and is_survival and time is None:
        raise OptionError("A threshold for a survival outcome needs a time, as in time=30.")
    if threshold is None and is_risk and not is_survival:
        threshold = USUAL_THRESHOLD
    return Predictions(kind, outcome, score, is_risk, time, threshold, **more)


def read_score(node: Node, cohort: Cohort) -> Array:
    variable, values = read_variable(node, cohort)
    if values.kind != "text":
        return values.numbers()
    if values.ordered:
        return values.per_level(np.arange(1.0, len(values.levels) + 1))
    return values.logicals() if variable.yes_no or len(variable.levels) < 3 else values.numbers()


def _scored_cohorts(
    text: str, cohort: Cohort, threshold: float | None, aim: Aim
) -> Iterator[ScoredCohort]:
    formula = parse_formula(text, cohort)
    special = formula.strata or formula.offsets or formula.cluster or formula.frailty
    plain = all(len(term) == 1 for term in formula.terms) and not special
    if formula.outcome is None or not formula.terms or not plain:
        raise FormulaError(
            f"cs.evaluate needs an outcome and columns of risks, as in 'death ~ risk', not "
            f"{text!r}. For a score in which lower is worse, write I(-score)."
        )
    names = labels_apart(formula.variables, cohort).values()
    beside = functools.partial(beside_outcome, time=aim.time, threshold=threshold)
    cohort = cohort.repeated()
    if cohort.partitioned:
        if aim.cause:
            refuse("An evaluation with cause=")
        cohort.refuse_design("an evaluation")
        for name, parts in zip(names, by_partition.columns(formula, cohort), strict=True):
            yield by_partition.scored_cohort(
                name, cohort, formula.outcome, parts, beside, threshold
            ).checked()
        return
    outcome = (aim.cause.read if aim.cause else read_outcome)(formula.outcome, cohort)
    scores = [read_score(node, cohort) for node in formula.variables]
    lacking = np.logical_or.reduce([np.isnan(score) for score in scores])
    for name, score in zip(names, scores, strict=True):
        shared = np.where(lacking, np.nan, score) if lacking.any() else score
        yield ScoredCohort.of(name, cohort, beside(outcome, shared))
