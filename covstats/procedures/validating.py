"""Refitting a whole specification in each resample."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort, as_cohort, positions, resampling
from covstats.cohort.resampling import Resample, Runs
from covstats.core.analysis import Analysis
from covstats.core.model import Model
from covstats.engine.blocks import Array
from covstats.errors import OptionError, warn
from covstats.evaluation import metric_choice
from covstats.evaluation.aims import Aim
from covstats.evaluation.cross_validation import CrossValidation
from covstats.evaluation.optimism import Optimism
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.scored_cohort import UNNAMED, ScoredCohort, with_patients
from covstats.evaluation.site_validation import SiteValidation
from covstats.evaluation.validation import Attempt, Validation, tracked
from covstats.formula import Columns, Formula, Outcome, columns_in, label_of, learn, term_name
from covstats.formula.model_data import outcome_of
from covstats.formula.variable import Rows
from covstats.partitions import refuse
from covstats.procedures import pipeline, scoring
from covstats.procedures.reweighting import Reweighting
from covstats.procedures.tallied_folds import TalliedJudge
from covstats.prose import in_sentence

USUAL_FOLDS = 10


@dataclass(frozen=True)
class ResamplePlan:
    """Which resamples to draw."""

    folds: int | None = None
    repeats: int = 1
    bootstrap: int | None = None
    site: str | None = None
    seed: int = 1

    def __post_init__(self) -> None:
        in_folds = self.folds is not None or self.repeats != 1
        if in_folds + (self.bootstrap is not None) + (self.site is not None) > 1:
            raise OptionError("Choose one of folds= (with any repeats=), bootstrap= and site=.")

    def draw(self, cohort: Cohort, analysis: Analysis) -> Drawn:
        if cohort.partitioned:
            _check_tallied(self, cohort, analysis)
        if self.bootstrap is not None:
            draws = resampling.bootstraps(
                cohort.units(fewest=USUAL_FOLDS), self.bootstrap, self.seed
            )
            return Drawn(Optimism, draws, f"{len(draws):,} bootstrap resamples (seed {self.seed})")
        if self.site is not None:
            label = in_sentence(cohort.labels.get(self.site, self.site))
            sites = resampling.sites(cohort, self.site)
            return Drawn(SiteValidation, sites, f"leaving out each {label} in turn", self.site)
        count = USUAL_FOLDS if self.folds is None else self.folds
        outcome = learn(outcome_of(analysis.parse(cohort)), cohort)
        strata = positions.per_row(
            cohort, columns_in(outcome), lambda part: _strata(analysis.read_outcome(outcome, part))
        )
        folds = resampling.stratified_folds(cohort, strata, count, self.repeats, self.seed)
        words = f"stratified {count}-fold cross-validation (seed {self.seed})"
        if self.repeats > 1:
            words = f"{self.repeats} repeats of {words}"
        return Drawn(CrossValidation, folds, words)


@dataclass(frozen=True, eq=False)
class Drawn:
    kind: type[CrossValidation] | type[Optimism]
    resamples: list[Resample]
    words: str
    site: str | None = None


def validate(
    analysis: Analysis, data: Any, scheme: ResamplePlan, aims: Sequence[Aim], names: Any
) -> list[Validation]:
    scoring.check_predicts(analysis, "Validation")
    cohort = analysis.sampled(as_cohort(data)).repeated()
    name = analysis.name or UNNAMED
    drawn = scheme.draw(scoring.in_groups(analysis.parse(cohort), cohort), analysis)
    found, _ = run(name, analysis, cohort, drawn, aims, names)
    for caution in dict.fromkeys(caution for own in found for caution in own.cautions):
        warn(caution)
    return found


def run(
    name: str,
    analysis: Analysis,
    cohort: Cohort,
    drawn: Drawn,
    aims: Sequence[Aim],
    names: str | Sequence[str] | None,
) -> tuple[list[Validation], Model]:
    """A validation for each aim, from the same refits, and the fit to all the rows."""
    cohort = analysis.sampled(cohort)
    formula = analysis.parse(cohort)
    if drawn.site:
        _refuse_site_terms(drawn.site, formula, cohort, aims[0].time)
    analysis.forewarn(len(cohort))
    fit = pipeline.fit(analysis, cohort, formula)
    formula = replace(formula, outcome=fit.formula.outcome)  # every refit predicts the same event
    cut = analysis.plan.threshold
    fixed = not (cut and (cut.is_learnt or cut.rule == "score"))
    settled = resampling.with_fixed_levels(cohort, formula)
    finals, judges = [], []
    for aim in aims:
        judge: _Judge | TalliedJudge
        if cohort.partitioned:
            final, judge = TalliedJudge.of(name, fit, formula, settled, aim, drawn.resamples)
        else:
            own = scoring.in_groups(formula, cohort if aim.rows is None else cohort.take(aim.rows))
            everyone = with_patients(scoring.predictions(fit, own, aim), own)
            final = ScoredCohort.of(name, own, everyone, fitted_to=(own,), moment=aim.moment)
            own = own.evolve(fixed_levels=settled.fixed_levels)
            patients = np.arange(len(own)) if everyone.patients is None else everyone.patients
            judge = _Judge(aim, own, final.rows[tracked(final.predictions.expected)], patients)
        final = replace(final, own_threshold=bool(cut) and fixed)
        finals.append(replace(final, chosen_threshold=bool(cut) or metric_choice.are_named(names)))
        judges.append(judge)
    chosen = metric_choice.chosen(names, [final.predictions for final in finals])
    refits, cells = _Refits(analysis, formula, settled, drawn.kind, chosen, judges), np.inf
    if len(aims) == 1 and aim.is_plain and not cohort.partitioned:
        refits = replace(refits, quick=Reweighting.of(fit, everyone, refits.predictions))
        cells = math.prod(refits.quick.likelihood.shape) if refits.quick else cells
    runs = resampling.run(refits.attempts, drawn.resamples, "Validating", cells, cohort.partitioned)
    terms = {term_name(t): " × ".join(label_of(v, cohort) for v in t) for t in formula.terms}
    each = (Runs(runs.resamples, [*own], runs.failures) for own in zip(*runs.answers, strict=True))
    if drawn.kind is not Optimism:  # which alone fits again, and so needs the matrix kept
        refits = replace(refits, quick=None)
    repeats = (functools.partial(refits.again, judge) for judge in judges)
    return [
        drawn.kind(
            final, chosen, own, drawn.words, fit.predicting(), terms, fixed, again, judge.watched
        )
        for final, own, again, judge in zip(finals, each, repeats, judges, strict=True)
    ], fit


@dataclass(frozen=True, eq=False)
class _Judge:
    """The rows on which each refit is judged for one aim."""

    aim: Aim
    cohort: Cohort
    watched: Array
    patients: Array

    def share_of(self, resample: Resample) -> Resample:
        rows = self.aim.rows
        return (
            resample if rows is None else replace(resample, counts=lambda: resample.counts()[rows])
        )

    def predictions(
        self, fit: Model, _: Resample, rows: Rows
    ) -> tuple[Predictions, tuple[str, ...]]:
        if isinstance(rows, slice):
            found = with_patients(scoring.predictions(fit, self.cohort, self.aim), self.cohort)
        else:
            found = scoring.predictions(fit, self.cohort.take(rows), self.aim)
        return found, fit.selected


@dataclass(frozen=True, eq=False)
class _Refits:
    analysis: Analysis
    formula: Formula
    cohort: Cohort
    kind: type[CrossValidation] | type[Optimism]
    names: tuple[str, ...]
    judges: Sequence[Any]  # each is a `_Judge`, or by partition a `TalliedJudge`
    quick: Reweighting | None = None

    def fit(self, resample: Resample) -> Model:
        return pipeline.fit(self.analysis, resample.training(self.cohort), self.formula)

    def predictions(self, resample: Resample, rows: Rows) -> tuple[Predictions, tuple[str, ...]]:
        return self.judges[0].predictions(self.fit(resample), resample, rows)

    def again(self, judge: Any, resample: Resample) -> tuple[Predictions, Array]:
        refit = self.quick or functools.partial(judge.predictions, self.fit(resample))
        return refit(resample, slice(None))[0], judge.share_of(resample).counts()

    def attempts(self, resample: Resample) -> list[Attempt]:
        """One for each aim."""
        if self.quick:
            own = self.judges[0]
            return [self.kind.attempt(self.quick, self.names, own.watched, own.patients, resample)]
        fit = self.fit(resample)
        if self.cohort.partitioned:
            return [own.attempt(fit, resample) for own in self.judges]
        return [
            self.kind.attempt(
                functools.partial(own.predictions, fit),
                self.names,
                own.watched,
                own.patients,
                own.share_of(resample),
            )
            for own in self.judges
        ]


def _check_tallied(plan: ResamplePlan, cohort: Cohort, analysis: Analysis) -> None:
    """Before any fit: partitions are judged from counts of events among independent patients."""
    if plan.bootstrap is not None or plan.site is not None:
        refuse("Validation by bootstrap= or site=")
    if analysis.kind not in ("binary", "survival", "count"):
        refuse("The validation of this model")
    cohort.refuse_design("cross-validation")


def _strata(outcome: Outcome) -> Array:
    """Folds share out events of each cause. Any other outcome is shared out in order of size."""
    return outcome.value if outcome.competing is None else outcome.value + outcome.competing / 2


def _refuse_site_terms(site: str, formula: Formula, cohort: Cohort, time: float | None) -> None:
    """A site that was left out has no coefficient, and no baseline hazard."""
    needed = (*formula.variables, *(formula.strata if time is not None else ()))
    own = set(columns_in(Columns(cohort.columns).parse(site)))
    if len(own) == 1 and own <= set(columns_in(*needed)):
        raise OptionError(
            f"A model that uses {site} cannot predict for a site that was left out. Take it out "
            f"of the formula, as in '. - {site}'."
        )
