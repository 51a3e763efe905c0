"""Weights from a propensity score, and from a model of loss to follow-up."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort
from covstats.engine.blocks import Array
from covstats.engine.tally import Numbers
from covstats.engine.whole_sample import WholeSample
from covstats.errors import DataError, FormulaError, OptionError
from covstats.formula import Formula, Node, parse_formula, read_outcome
from covstats.formula.model_data import outcome_of
from covstats.partitions import refuse
from covstats.procedures.propensity.adjustment import (
    WEIGHT,
    Adjuster,
    Adjustment,
    with_design_column,
    with_design_columns,
)
from covstats.procedures.propensity.estimands import Estimand, WeightRule
from covstats.procedures.propensity.follow_up_weights import Retention
from covstats.procedures.propensity.scattered_weights import ScatteredWeights
from covstats.procedures.propensity.score_estimation import Scores, rows_for
from covstats.procedures.propensity.scored_rows import LOGIT, TREATED, Scored
from covstats.prose import percent
from covstats.result import Fact, Sentence


@dataclass(frozen=True)
class ScoreWeights(Fact):
    estimand: str
    stabilised: bool
    truncate: float | None
    loss: str  # the terms of a model of loss to follow-up, in words
    estimated: bool  # the errors allow for the estimation of the score

    @property
    def errors(self) -> str:
        text = "Standard errors were robust (sandwich) estimates"
        if self.estimated:
            return f"{text} that allow for the estimation of the weights."
        return f"{text} that take the score as known."

    def sentences(self) -> Iterator[Sentence]:
        estimand = Estimand.named(self.estimand)
        text = f"The estimand was {estimand.words}. {estimand.weights_in_words}."
        if self.loss:
            text += (
                " To allow for loss to follow-up, those who remained were also weighted by the "
                f"inverse of their probability of that, from logistic regression on {self.loss}."
            )
        if self.stabilised:
            text += " The weights were stabilised."
        if self.truncate:
            text += f" The lowest and highest {percent(self.truncate)} of them were truncated."
        yield "confounding", f"{text} {self.errors}"


@dataclass(frozen=True)
class Weigher(Adjuster):
    estimand: Estimand
    stabilise: bool
    truncate: float | None
    lost: str | None

    noun, heading = "weighting", "Weighted"

    def __post_init__(self) -> None:
        if not isinstance(self.stabilise, bool):
            raise OptionError(f"stabilise must be True or False, not {self.stabilise!r}.")
        if self.truncate is not None:
            check_tail("truncate", self.truncate, 0.01)

    def terms(self, scores: Scores) -> tuple[tuple[Node, ...], ...]:
        return self._loss(scores).terms if self.lost else ()

    def apply(self, scores: Scores) -> Cohort:
        self.estimand.check(scores)
        cohort, each = scores.cohort, scores.each()
        stabilised = self.stabilise and self.estimand.name == "ATE"
        rule = WeightRule(self.estimand)
        if self.lost and cohort.partitioned:
            refuse("Weighting for loss to follow-up")
        retention = self._retention(scores) if self.lost else None
        lost = retention.lost if retention else np.False_
        if retention:
            rule = replace(rule, retention=retention.weights)
        if stabilised:
            stayed, everyone = each.total(
                lambda own: (own.by_group(own.weights * ~lost), own.weights.sum())
            )
            rule = replace(rule, shares=stayed / everyone)
        if self.truncate:
            found = each.map(functools.partial(_of_those_who_stayed, rule, lost))
            limits = Numbers(found, WEIGHT).tally().quantile([self.truncate, 1 - self.truncate])
            rule = replace(rule, limits=(limits[0], limits[1]))

        estimated, loss = scores.model is not None, retention.terms if retention else ""
        account = ScoreWeights(self.estimand.name, stabilised, self.truncate, loss, estimated)
        note = (
            f"Patients were weighted by the propensity score, for {self.estimand.words}; counts "
            f"are unweighted. {account.errors}"
        )
        columns, size = tuple(cohort.study.columns(cohort)), len(cohort) - int(lost.sum())
        if cohort.partitioned:
            whole: Any = ScatteredWeights.of(scores, rule)
            cohort = with_design_column(
                cohort, WEIGHT, [LOGIT, TREATED], lambda part: rule.of(Scored.in_partition(part))[0]
            )
        else:
            weights, slopes, free = each.total(rule.of)
            whole = _whole_sample(scores, retention, slopes, free)
            cohort = with_design_columns(cohort, {WEIGHT: weights * scores.data.mass})
        scheme = Adjustment(whole, columns, scores, self, account, note, size)
        cohort = cohort.with_study(weights=WEIGHT, scheme=scheme)
        return cohort.leaving({"Lost to follow-up": retention.lost}) if retention else cohort

    def _loss(self, scores: Scores) -> Formula:
        cohort = scores.cohort
        formula = parse_formula(str(self.lost), cohort, cohort.study.columns(cohort))
        if formula.outcome is None:
            raise FormulaError(
                "lost= takes a formula with who was lost on its left, as in "
                f"'is.na(death) ~ {scores.treatment.name} + age'."
            )
        return formula

    def _retention(self, scores: Scores) -> Retention | None:
        formula = self._loss(scores)
        lost = read_outcome(outcome_of(formula), scores.cohort)
        if lost.time is not None:
            raise FormulaError(
                "lost= takes a yes/no column or condition. For risks under censoring that depends "
                "on the predictors, use .doubly_robust()."
            )
        if not np.bincount(scores.treated, lost.value == 0, 2).all():
            raise DataError(f"{formula.outcome} says that a whole treatment group was lost.")
        if not lost.value.any():
            return None
        return Retention.of(scores, rows_for(formula, scores.cohort, lost.value, lost.label))


def _of_those_who_stayed(rule: WeightRule, lost: Any, own: Scored) -> Array:
    return rule.of(own)[0][np.broadcast_to(~lost, len(own.logit))]


def _whole_sample(
    scores: Scores, retention: Retention | None, slopes: Array, free: Array
) -> WholeSample:
    earlier = scores.cohort.study.scheme
    whole = earlier.whole if earlier else WholeSample.independent(np.arange(len(free)))
    models = [(scores.fitted, slopes)] if scores.fitted else []
    for model, own in [*models, *([(retention.fitted, retention.risk)] if retention else [])]:
        parts, inverse = model.x.scaled(model.residuals), model.inverse_information
        whole = whole.estimated(parts, inverse, model.x.scaled(own * free))
    return whole


def check_tail(option: str, share: object, example: float) -> None:
    if not (isinstance(share, float) and 0 < share < 0.5):
        raise OptionError(
            f"{option} applies at both ends, so must be between 0 and 0.5, as in {example}, not "
            f"{share!r}."
        )
