"""Refitting a whole specification in each resample."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort, as_cohort, resampling
from covstats.cohort.resampling import Resample
from covstats.core.model import Analysis, Model
from covstats.engine.blocks import Array
from covstats.errors import OptionError, warn
from covstats.evaluation import metrics
from covstats.evaluation.cross_validation import CrossValidation
from covstats.evaluation.optimism import Optimism
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.scored_cohort import UNNAMED, ScoredCohort, with_patients
from covstats.evaluation.site_validation import SiteValidation
from covstats.evaluation.validation import Refit, Validation, tracked
from covstats.formula import Columns, Formula, Outcome, columns_in, label_of, term_name
from covstats.formula.model_data import outcome_of
from covstats.formula.variable import Rows
from covstats.procedures import pipeline, scoring
from covstats.procedures.reweighting import Reweighting
from covstats.prose import in_sentence

USUAL_FOLDS = 10


@dataclass(frozen=True)
class Scheme:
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
        strata = _strata(analysis.read_outcome(outcome_of(analysis.parse(cohort)), cohort))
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
    analysis: Analysis, data: Any, scheme: Scheme, time: float | None, names: Any
) -> Validation:
    scoring.check_predicts(analysis, "Validation")
    cohort = analysis.sampled(as_cohort(data)).repeated()
    name = analysis.name or UNNAMED
    validation, _ = run(name, analysis, cohort, scheme.draw(cohort, analysis), time, names)
    for caution in validation.cautions:
        warn(caution)
    return validation


def run(
    name: str,
    analysis: Analysis,
    cohort: Cohort,
    drawn: Drawn,
    time: float | None,
    names: str | Sequence[str] | None,
) -> tuple[Validation, Model]:
    """The validation, and the specification's fit to all the rows."""
    cohort = analysis.sampled(cohort)
    formula = analysis.parse(cohort)
    if drawn.site:
        _refuse_site_terms(drawn.site, formula, cohort, time)
    analysis.forewarn(len(cohort))
    fit = pipeline.fit(analysis, cohort, formula)
    everyone = with_patients(scoring.predictions(fit, cohort, time), cohort)
    cut = analysis.plan.threshold
    fixed = not (cut and (cut.is_learnt or cut.rule == "score"))
    final = ScoredCohort.of(
        name, cohort, everyone, fitted_to=(cohort,), own_threshold=bool(cut) and fixed
    )
    final = replace(final, chosen_threshold=bool(cut) or names is not None)
    chosen = metrics.chosen(names, [final.predictions])
    refit: Refit = functools.partial(
        _refit, analysis, formula, resampling.with_fixed_levels(cohort, formula), time
    )
    cells = np.inf
    if drawn.kind is Optimism and time is None and (quick := Reweighting.of(fit, everyone, refit)):
        refit, cells = quick, quick.likelihood.matrix.numbers.size
    attempt = functools.partial(drawn.kind.attempt, refit, chosen, final.rows[tracked(final)])
    runs = resampling.run(attempt, drawn.resamples, "Validating", cells)
    terms = {term_name(t): " × ".join(label_of(v, cohort) for v in t) for t in formula.terms}
    return drawn.kind(final, chosen, runs, drawn.words, fit.record(), terms, fixed), fit


def _refit(
    analysis: Analysis,
    formula: Formula,
    cohort: Cohort,
    time: float | None,
    resample: Resample,
    rows: Rows,
) -> tuple[Predictions, tuple[str, ...]]:
    fit = pipeline.fit(analysis, resample.training(cohort), formula)
    if isinstance(rows, slice):
        return with_patients(scoring.predictions(fit, cohort, time), cohort), fit.selected
    return scoring.predictions(fit, cohort.take(rows), time), fit.selected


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
