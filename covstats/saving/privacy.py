"""What stays out of a model file, besides the rows, which no kind lists among its fields."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort, preparation
from covstats.cohort.history import Criterion
from covstats.cohort.landmarks import Landmarks
from covstats.cohort.operations import Change
from covstats.cohort.study import node_of
from covstats.core.analysis import Analysis
from covstats.core.baseline import BaselineHazard
from covstats.core.model import Model
from covstats.core.regression import SingleRegression
from covstats.engine.coarsening import FEWEST, to_digits
from covstats.engine.maximum import RandomEffects
from covstats.errors import CovstatsError, FileError
from covstats.families.machine_learning import LearnerModel
from covstats.formula import Design, Name, columns_in, parse
from covstats.formula.syntax import Call
from covstats.learners import extraction
from covstats.learners.learner import Learner
from covstats.procedures.imputed import ChainedImputation
from covstats.procedures.pooling import PooledRegression
from covstats.result import Fact, Record
from covstats.saving import learner_privacy
from covstats.saving.disclosure import disclosures
from covstats.steps.imputation import Imputer
from covstats.steps.transformation import Transformation, Transformer


class Censor:
    """Given any part of one fit, returns what may be written of it, or refuses."""

    def __init__(self, model: Model, keep_rows: bool, times: Sequence[float] = ()) -> None:
        self.model, self.keep_rows, self.cohorts = model, keep_rows, model.fitted_to
        self.times = times  # at which a survival model stays exact
        self.discloses = disclosures(model)
        if self.discloses and not keep_rows:
            raise FileError(
                f"{self.discloses[0]} To save it all the same, as patient data, write "
                "fit.save(path, keep_rows=True)."
            )
        self.needed = set(model.columns)
        self.learners_rows = {one.trained: rows for one, rows in learner_privacy.learners_in(model)}
        self.used = self._used_columns()
        self.unused = {change for cohort in self.cohorts for change in self._unused(cohort)}

    def __call__(self, value: Any) -> Any:
        match value:
            case Call() if value.own:
                raise FileError(
                    f"The model calls your function {value.function}(), and a model file holds no "
                    f"code. Make it a column first, as in cohort.derive(name={str(value)!r}), and "
                    "fit the model to that."
                )
            case Learner() if not hasattr(value.estimator, "n_features_in_"):  # not yet fitted
                return replace(value, estimator=extraction.recipe_of(value.estimator))
            case BaselineHazard() if not self.keep_rows:
                return value.coarsened(self.times)
            case Design() if self.model.kind == "matched":  # its sets predict nothing
                return replace(value, strata=tuple(replace(v, levels=()) for v in value.strata))
            case RandomEffects():  # the "sites" may be patients, and predictions do not use them
                return replace(value, effects=np.empty(0), errors=np.empty(0))
            case Imputer(filler=None):
                kept = [j for j, column in enumerate(value.columns) if column.name in self.needed]
                columns = tuple(value.columns[j] for j in kept)
                return replace(
                    value, columns=columns, typical=tuple(value.typical[j] for j in kept)
                )
            case Transformer():
                curves = tuple(c for c in value.curves if c.column.name in self.needed)
                return replace(value, curves=curves)
            case Transformation():  # in a file of version 1, `least` is one patient's value
                least = to_digits(value.least, 1) if value.family == "box-cox" else 0.0
                return replace(value, least=least, column=replace(value.column, choices=()))
            case Analysis() if self.cohorts and "." in columns_in(parse(value.formula)):
                with contextlib.suppress(CovstatsError):  # `. - name` names a column to no purpose
                    formula = value.parse(self.cohorts[-1])
                    spelt = str(replace(formula, outcome=value.counts or formula.outcome))
                    parse(spelt)  # it may now be too long
                    return replace(value, formula=spelt)
            case Record():
                facts = itertools.filterfalse(self._is_unused, value.facts)
                return replace(value, facts=tuple(facts))
            case Model():
                if isinstance(value, LearnerModel):
                    value = self._learner(value)
                steps = preparation.behind(value.preparation, self.used)
                value = replace(value, preparation=steps, discloses=self.discloses)
                if isinstance(value, PooledRegression) and not self.keep_rows:
                    return replace(value, fits=_with_mean_covariance(value))
                if isinstance(value, SingleRegression) and value.kept_coefficients is None:
                    return replace(value, kept_coefficients=value.tidy())
        return value

    def _learner(self, model: LearnerModel) -> LearnerModel:
        rows, times = self.learners_rows.get(model.trained), None if self.keep_rows else self.times
        shared, danger = learner_privacy.shared(model, rows, times)
        if danger and not self.keep_rows:
            raise FileError(
                f"{danger}, so its file would be patient data. To save it all the same, write "
                "fit.save(path, keep_rows=True)."
            )
        return shared

    def _used_columns(self) -> set[str]:
        """Those of the predictors, the outcome and the study design."""
        analysis, used = self.model.analysis, {*self.needed}
        used.update(columns_in(analysis.counts or self.model.formula.outcome or Name("")))
        used.update(columns_in(*(g for term in self.model.formula.random for g in term.groups)))
        for fact in self.model.history.facts:
            used.update(fact.reads if isinstance(fact, Landmarks) else ())
        for cohort in self.cohorts:
            used.update(analysis.apart(cohort))
        return used if self.cohorts else {step.column for step in self.model.preparation}

    def _unused(self, cohort: Cohort) -> set[tuple[str, str]]:
        """The changes to columns that the analysis never met, by their columns and sentences."""
        criteria = [step.condition for step in cohort.history if isinstance(step, Criterion)]
        used = self.used | set(columns_in(*(node_of(text, cohort.columns) for text in criteria)))
        behind = preparation.behind(cohort.preparation, used)
        changes = {(fact.column, fact.text) for fact in cohort.history if isinstance(fact, Change)}
        return changes - {(step.column, step.sentence) for step in behind}

    def _is_unused(self, fact: Fact) -> bool:
        return isinstance(fact, Change) and (fact.column, fact.text) in self.unused


def _with_mean_covariance(model: PooledRegression) -> tuple[SingleRegression, ...]:
    """Where a column had few gaps, two imputations' covariances differ by those patients' rows.

    Rubin's rules need only the mean covariance.
    """
    facts = (fact for fact in model.history.facts if isinstance(fact, ChainedImputation))
    gaps = [count for fact in facts for _, count in fact.values]
    if min(gaps, default=np.inf) >= model.design.width + FEWEST:
        return model.fits
    each = [one.maximum.transformed(one.uncentring) for one in model.fits]
    names = ("covariance", "growth") + (() if each[0].naive is None else ("naive",))
    means = {name: np.mean([getattr(one, name) for one in each], axis=0) for name in names}

    def sharing(one: SingleRegression) -> SingleRegression:
        shared = replace(one.maximum, **means).transformed(np.linalg.inv(one.uncentring))
        maximum = replace(shared, beta=one.maximum.beta)
        return replace(one, maximum=maximum, kept_coefficients=None)

    return tuple(map(sharing, model.fits))
