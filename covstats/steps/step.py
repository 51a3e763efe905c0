"""A step is learnt from the training rows once, and what it learnt is replayed on any others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, NamedTuple

from covstats.cohort import Cohort
from covstats.formula import Formula
from covstats.result import Method


class Stage(IntEnum):
    """Steps run in this order however they were chained; within a stage, as they were written."""

    DROP = 1
    SCREEN = 2  # before imputation, which would hide missing shares and distort the tests
    IMPUTE = 3
    RESHAPE = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Learnt:
    """What a step took from the training rows, as plain data.

    Override `replay` to change columns, and `narrow` to choose terms.

    Args:
        method: the step's sentence in a report.
        note: what the reader of a table of coefficients must know.

    >>> class Logged(cs.Learnt):
    ...     def replay(self, cohort):
    ...         return cohort.with_columns({"urea": np.log(cohort.column("urea"))})
    """

    method: Method
    note: str = ""

    fills_gaps: ClassVar[bool] = False

    @property
    def needs_whole_cohort(self) -> bool:
        """Whether `replay` learns from the new rows, and so cannot take them in parts."""
        return False

    def needs(self, inputs: Sequence[str]) -> list[str]:
        """The columns that `replay` cannot do without, for a model that reads `inputs`."""
        return []

    def imputes(self, column: str) -> bool:
        return False

    def replay(self, cohort: Cohort) -> Cohort:
        return cohort

    def narrow(self, formula: Formula) -> Formula:
        return formula


class Step(ABC):
    """What is learnt from the training rows, and again in every resample. Write its `learn`.

    Set `sees_outcome` if it uses the outcome, so that inner folds repeat it too.

    >>> class LogUrea(cs.Step):  # `Logged` is the example of `cs.Learnt`
    ...     def learn(self, formula, cohort):
    ...         learnt = Logged(method=cs.Method("predictor_forms", "Urea was on the log scale."))
    ...         return learnt, learnt.replay(cohort)
    >>> spec.step(LogUrea()).fit(cohort)
    """

    stage: ClassVar[Stage] = Stage.RESHAPE
    sees_outcome: ClassVar[bool] = False

    def adding_columns(self, formula: Formula, cohort: Cohort) -> tuple[Formula, Cohort]:
        """With any predictors that it derives from the rows as they came, before every step."""
        return formula, cohort

    @abstractmethod
    def learn(self, formula: Formula, cohort: Cohort) -> tuple[Learnt, Cohort]:
        """What was learnt, and the training rows after the step."""


class Prepared(NamedTuple):
    formula: Formula
    cohort: Cohort
    learnt: tuple[Learnt, ...]


def prepare(steps: Sequence[Step], formula: Formula, cohort: Cohort) -> Prepared:
    """Learn each step from what the one before it left."""
    learnt = []
    for step in steps:
        lesson, cohort = step.learn(formula, cohort)
        formula = lesson.narrow(formula)
        learnt.append(lesson)
    return Prepared(formula, cohort, tuple(learnt))


def replay_steps(learnt: Sequence[Learnt], cohort: Cohort) -> Cohort:
    for lesson in learnt:
        cohort = lesson.replay(cohort)
    return cohort
