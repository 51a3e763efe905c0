"""Each patient's probability of treatment, from logistic regression or a cross-fitted learner."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from covstats.cohort import Cohort
from covstats.cohort.preparation import origins
from covstats.cohort.resampling import stratified_folds, with_fixed_levels
from covstats.core.analysis import Analysis
from covstats.core.family import likelihood_of
from covstats.core.model_frame import Predictors
from covstats.core.regression import SingleRegression, fit_regression
from covstats.describe.tallied import column_reader, read_specimen
from covstats.describe.variables import Observed, observe
from covstats.engine.blocks import Array
from covstats.engine.matrix import DesignMatrix
from covstats.engine.nuisance import FittedLogits
from covstats.engine.tally import extremes_by, widest
from covstats.errors import (
    DataError,
    FitError,
    FormulaError,
    OptionError,
    check_count,
    examples,
    warn,
)
from covstats.families.glm import Logistic
from covstats.formula import (
    Design,
    Formula,
    ModelData,
    Name,
    Node,
    columns_in,
    parse_formula,
    read_variable,
)
from covstats.formula.model_data import outcome_of
from covstats.formula.syntax import Call
from covstats.parallel import run_jobs
from covstats.partitions import Partitions, Whole, refuse
from covstats.procedures import pipeline
from covstats.procedures.propensity.scored_rows import LOGIT, TREATED, Scored, with_scores
from covstats.prose import counted, in_sentence, listing, percent, phrase
from covstats.result import Fact, Sentence
from covstats.steps.calibrators import LogisticCalibration

_EVENT = "(event)"
_REMOTE = np.log(1000)  # log odds this far from the cohort's leave a patient without a counterpart
_MOST_REMOTE = 0.05


@dataclass(frozen=True)
class ScoreModel(Fact):
    treatment: str
    levels: tuple[str, ...]  # the controls' and the treated patients', unless they are no and yes
    terms: tuple[str, ...]
    learner: str  # empty for logistic regression
    folds: int
    incomplete: int  # the patients who had no score
    trim: float | None
    curves: tuple[str, ...] = ()  # the labels of those that entered as splines or polynomials

    def sentences(self) -> Iterator[Sentence]:
        treatment, terms = in_sentence(self.treatment), _terms_in_words(self.terms)
        text = f"The treatment was {treatment}"
        if self.levels:
            text += f", with “{self.levels[1]}” as treated and “{self.levels[0]}” as the control"
        text += (
            ". The propensity score, each patient's probability of treatment, was estimated by "
            f"{self.learner or 'logistic regression'} from {terms}"
        )
        curves = listing(map(in_sentence, self.curves))
        text += f", with non-linear terms for {curves}." if curves else "."
        if self.learner:
            text += (
                f" Scores were cross-fitted in {self.folds} folds, and calibrated by logistic "
                "regression."
            )
        if self.incomplete:
            lacking = counted(self.incomplete, "patient")
            text += phrase(" We left out {} with no score because of missing values.", lacking)
        if self.trim:
            text += (
                f" Patients with a score below {self.trim:g} or above {1 - self.trim:g} were "
                "trimmed, and the score was estimated again in the others."
            )
        yield "confounding", text


@dataclass(frozen=True)
class ScoreEstimation:
    """How to estimate a score. It holds no data, so that each imputation can repeat it."""

    formula: str
    analysis: Analysis  # logistic regression, unless there is a `learner`
    learner: str = ""  # its title
    folds: int = 5
    seed: int = 1
    trim: float | None = None

    def __post_init__(self) -> None:
        check_count("folds", self.folds, 2)

    def fit(self, cohort: Cohort) -> Scores:
        if cohort.partitioned and self.learner:
            refuse("A propensity score from a learner")
        cohort = _one_row_each(cohort)
        formula = parse_formula(self.formula, cohort, cohort.study.columns(cohort))
        if formula.outcome is None or set(columns_in(formula.outcome)) & set(formula.columns):
            raise FormulaError(
                "Write the treatment on the left, and what was known before it on the right, as "
                "in 'treated ~ age + sex'."
            )
        everyone = self._scored(formula, cohort, cohort)
        if not self.trim:
            return everyone
        limit, reason = (
            special.logit(1 - self.trim),
            f"Propensity score below {self.trim:g} or above {1 - self.trim:g}",
        )
        if not everyone.each().total(lambda own: own.by_group(np.abs(own.logit) <= limit)).all():
            raise DataError(f"Trimming at {self.trim:g} leaves no patients to compare. Trim less.")
        kept = np.abs(everyone.logit) <= limit
        if cohort.partitioned:
            rest = everyone.cohort.without(
                reason, [LOGIT], lambda part: part.column(LOGIT).abs().to_numpy() > limit
            )
        else:
            rest = everyone.cohort.leaving({reason: ~kept})
        return replace(self._scored(formula, rest, cohort), untrimmed=everyone, kept=kept)

    def _scored(self, formula: Formula, cohort: Any, source: Cohort) -> Scores:
        node, read = outcome_of(formula), read_specimen if cohort.partitioned else read_variable
        treatment = observe(node, cohort, True, read)
        if len(treatment.levels) != 2:
            raise DataError(
                f"A treatment needs two values, but {treatment.name} has "
                f"{examples(treatment.levels) or 'none'}. Compare two groups at a time, with "
                "include(), or derive() a yes/no column."
            )
        treated = column_reader(cohort.learnt(str(node)), treatment.levels, treatment.yes_no)
        rows = cohort.computing(
            _EVENT, columns_in(node), lambda p: p.with_columns({_EVENT: treated(p)})
        )
        data = _event_rows(formula, rows, treatment.label)
        if not 0 < data.events < data.n:
            raise DataError(f"{treatment.name} is the same in all {data.n:,} complete rows.")
        model = None if self.learner else fit_regression(self.analysis, Logistic(), data)
        reason = "Missing the treatment or a predictor of it"
        if model and cohort.partitioned:
            scored = with_scores(cohort, model.linear).hiding(TREATED, columns_in(node), treated)
            scored = scored.without(
                reason,
                [LOGIT, TREATED],
                lambda part: part.frame[[LOGIT, TREATED]].isna().to_numpy().any(axis=1),
            )
            scores = Scores(self, source, scored, formula, data, treatment, np.empty(0), model)
        else:
            logit = model.fitted_predictor() if model else self._cross_fitted(data)
            scored, treatment = (
                cohort.leaving({reason: np.isnan(data.spread(logit))}),
                treatment.take(data.rows),
            )
            scores = Scores(self, source, scored, formula, data, treatment, logit, model)
        if scores.reach[1, 0] < scores.reach[0, 1]:
            raise FitError(
                f"There is no overlap: the predictors tell exactly who had {treatment.label}, so "
                f"no patient has a counterpart in the other group. {scores.suspects}Leave out "
                "what defines the treatment or was measured after it."
            )
        return scores

    def _cross_fitted(self, data: ModelData) -> Array:
        """Calibration keeps a learner's overconfidence, such as a 0 or 1, out of the weights."""
        rows, event = data.cohort.take(data.rows), data.outcome.value
        rows, score = with_fixed_levels(rows, data.formula), np.empty(data.n)
        folds = stratified_folds(rows, event, self.folds, seed=self.seed)
        found = run_jobs(
            lambda fold: pipeline.fit(self.analysis, fold.training(rows), data.formula).predict(
                fold.testing(rows)
            ),
            folds,
            "Cross-fitting",
        )
        for fold, predicted in zip(folds, found, strict=True):
            score[fold.test] = predicted
        calibration = LogisticCalibration.learn(score, event, data.sampling.weights)
        return calibration.intercept + calibration.slope * calibration.logit(score)


@dataclass(frozen=True, eq=False)
class Scores:
    scoring: ScoreEstimation
    source: Cohort  # as it was given
    cohort: Cohort  # the patients who have a score
    formula: Formula
    data: Any  # the rows of the score's model, which may lie in partitions
    treatment: Observed
    logit: Array  # empty if they do
    model: SingleRegression | None  # a learner's scores are taken as known
    untrimmed: Scores | None = None
    kept: Array | None = None  # of its patients, those who were not trimmed

    @property
    def treated(self) -> Array:
        if self.cohort.partitioned:
            refuse()
        return self.treatment.data == 1

    @property
    def probability(self) -> Array:
        return special.expit(self.logit)

    def each(self) -> Partitions[Scored]:
        if self.cohort.partitioned:
            return self.cohort.parts([LOGIT, TREATED]).map(Scored.in_partition)
        return Whole([Scored(self.logit, self.treated, self.data.mass)])

    @functools.cached_property
    def reach(self) -> Array:
        """The least log odds of the controls and of the treated, above their greatest."""
        return self.each().total(lambda own: extremes_by(1 * own.treated, own.logit, 2), widest)

    @property
    def before(self) -> Scores:
        """Those of everyone, before any trimming."""
        return self.untrimmed or self

    @property
    def design(self) -> Design:
        return self.data.design

    @functools.cached_property
    def fitted(self) -> FittedLogits | None:
        return fitted_logits(self.model) if self.model else None

    @property
    def facts(self) -> tuple[Fact, ...]:
        """Those of any survey, and its own."""
        survey = self.cohort.study.scheme
        own = ScoreModel(
            self.treatment.label,
            () if self.treatment.yes_no else self.treatment.levels,
            tuple(term.label for term in self.design.terms),
            self.scoring.learner,
            self.scoring.folds,
            len(self.source) - len(self.before.cohort),
            self.scoring.trim,
            tuple(variable.label for variable in self.design.variables if variable.quartiles),
        )
        return (*survey.facts, own) if survey else (own,)

    @property
    def groups(self) -> list[str]:
        """What tables and legends call the controls, and the treated."""
        return [f"{self.treatment.label}: {level}" for level in self.treatment.levels]

    @property
    def suspects(self) -> str:
        """A sentence that names the terms with infinite coefficients, if there are any."""
        terms = self.model.linear.unbounded if self.model else ()
        return f"Look at {examples(terms)}. " if terms else ""

    @property
    def with_known_treatment(self) -> Cohort:
        """Those who would have a score, were their predictors imputed."""
        unknown = observe(outcome_of(self.formula), self.source, categorical=True).values.missing
        return self.source.leaving({"Missing the treatment": unknown})

    def in_words(self, terms: Iterable[str]) -> str:
        """Another model's terms, by their labels, without listing the score's again."""
        labels, own = dict.fromkeys(terms), {term.label for term in self.design.terms}
        if len(own) < 3 or not own <= labels.keys():
            return _terms_in_words(labels)
        return _terms_in_words([*(x for x in labels if x not in own), "the score's predictors"])

    def check_outcome(self, outcome: Node, cohort: Cohort) -> None:
        """A change from baseline, or a time from entry, may share a column with the score."""
        used = origins(self.source.preparation, self.formula.columns)
        is_timed = isinstance(outcome, Call) and outcome.function == "Surv"
        for part in outcome.args[-2:] if isinstance(outcome, Call) and is_timed else [outcome]:
            if (own := origins(cohort.preparation, columns_in(part))) and own <= used:
                raise FormulaError(
                    f"The outcome {part} is among the predictors of the propensity score, which "
                    "would balance its effect away. Fit the score again with only what was known "
                    "before treatment."
                )

    def check_overlap(self, only_treated: bool) -> None:
        """Those whom an effect is about need others like them, who had the other treatment."""
        centre = special.logit(self.data.events / self.data.n)
        highest, lowest = (
            max(self.reach[1, 0], centre + _REMOTE),
            min(self.reach[0, 1], centre - _REMOTE),
        )

        def without_counterpart(own: Scored) -> Array:
            return own.by_group(np.where(own.treated, own.logit > highest, own.logit < lowest))

        if not (alone := int(self.each().total(without_counterpart)[only_treated:].sum())):
            return
        share = alone / (size := int(self.data.events) if only_treated else self.data.n)
        text = (
            f"{alone:,} of the {size:,} patients whom the effect is about "
            f"({percent(round(share, 3))}) had almost no chance of the other treatment, and have "
            f"no counterpart who had it. {self.suspects}Leave them out with .trimmed(), or use "
            '.weighted("overlap") or .matched().'
        )
        if share > _MOST_REMOTE:
            raise FitError(f"There is too little overlap: {text}")
        warn(text)


def rows_for(formula: Formula, cohort: Cohort, event: Array, label: str) -> ModelData:
    """The rows of a logistic regression of `event`, which is no column of the cohort."""
    return _event_rows(formula, cohort.with_columns({_EVENT: event}), label)


def _event_rows(formula: Formula, rows: Cohort, label: str) -> Any:
    return Logistic().rows(replace(formula, outcome=Name(_EVENT)), rows.labelled({_EVENT: label}))


def fitted_logits(model: SingleRegression) -> FittedLogits:
    likelihood, _ = likelihood_of(model.family, model.rows, model.centres)
    residuals = likelihood.residuals(model.maximum.beta)
    return FittedLogits(DesignMatrix.of(likelihood.x), residuals, model.maximum.inverse_information)


def _terms_in_words(labels: Iterable[str]) -> str:
    return listing(Predictors("", tuple(labels), ()).adjustments) or "no predictor"


def _one_row_each(cohort: Cohort) -> Cohort:
    if cohort.study.balanced:
        raise OptionError(
            "The cohort is weighted or matched already. Give the one that it came from."
        )
    if cohort.partitioned and cohort.study.scheme:
        refuse("In a survey, a propensity score")
    cohort = cohort.repeated()
    if cohort.has_repeats:
        raise DataError(
            f"A propensity score needs one row for each patient, but {cohort.id} repeats, so "
            "patients with many rows would count for more. Use one_per_patient(), and split "
            "follow-up after weighting or matching."
        )
    return cohort
