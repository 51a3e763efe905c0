"""Refitting a whole specification in each resample."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort, as_cohort
from covstats.errors import OptionError, warn
from covstats.evaluation import metrics, resampling
from covstats.evaluation.cross_validation import CrossValidation
from covstats.evaluation.optimism import Optimism
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.resampling import Resample
from covstats.evaluation.scored_cohort import ScoredCohort, with_patients
from covstats.evaluation.site_validation import SiteValidation
from covstats.evaluation.validation import Refit, Validation, tracked
from covstats.formula import Formula, columns_in, label_of, parse, term_name
from covstats.formula.variable import Rows
from covstats.models.assessment import scoring
from covstats.models.assessment.reweighting import Reweighting
from covstats.models.base.fit import Fit
from covstats.models.base.specification import Specification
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

    def draw(self, cohort: Cohort, formula: Formula) -> Drawn:
        if self.bootstrap is not None:
            draws = resampling.bootstraps(cohort.patients(), self.bootstrap, self.seed)
            return Drawn(Optimism, draws, f"{len(draws):,} bootstrap resamples (seed {self.seed})")
        if self.site is not None:
            label = in_sentence(cohort.labels.get(self.site, self.site))
            sites = resampling.sites(cohort, self.site)
            return Drawn(SiteValidation, sites, f"leaving out each {label} in turn", self.site)
        count = USUAL_FOLDS if self.folds is None else self.folds
        folds = resampling.stratified_folds(cohort, formula, count, self.repeats, self.seed)
        words = f"stratified {count}-fold cross-validation (seed {self.seed})"
        return Drawn(
            CrossValidation, folds, f"{self.repeats} repeats of " * (self.repeats > 1) + words
        )


@dataclass(frozen=True, eq=False)
class Drawn:
    kind: type[CrossValidation] | type[Optimism]
    resamples: list[Resample]
    words: str
    site: str | None = None


def validate(
    spec: Specification[Any], data: Any, scheme: Scheme, time: float | None, names: Any
) -> Validation:
    spec.check_predicts_risk("Validation")
    cohort = scoring.one_row_each(spec, as_cohort(data))
    validation, _ = run("Model", spec, cohort, scheme.draw(cohort, spec.parse(cohort)), time, names)
    for caution in validation.cautions:
        warn(caution)
    return validation


def run(
    name: str,
    spec: Specification[Any],
    cohort: Cohort,
    drawn: Drawn,
    time: float | None,
    names: str | Sequence[str] | None,
) -> tuple[Validation, Fit]:
    """The validation, and the specification's fit to all the rows."""
    formula = spec.parse(cohort)
    if drawn.site:
        _refuse_site_terms(drawn.site, formula, cohort, time)
    spec.forewarn(len(cohort))
    fit = spec.fit_quietly(cohort, formula)
    everyone = scoring.predictions(fit, cohort, time)
    cut = spec.steps.threshold
    fixed = not (cut and (cut.is_learnt or cut.rule == "score"))
    final = ScoredCohort.of(
        name, cohort, everyone, fitted_to=(cohort,), own_threshold=bool(cut) and fixed
    )
    chosen = metrics.chosen(names, [final.predictions])
    refit: Refit = functools.partial(
        _refit, spec, formula, resampling.with_fixed_levels(cohort, formula), time
    )
    if drawn.kind is Optimism and time is None and Reweighting.serves(fit, final):
        refit = Reweighting(
            fit.rows, fit.likelihood(), fit.maximum.beta, everyone, fit.selected, refit
        )
    attempt = functools.partial(drawn.kind.attempt, refit, chosen, final.rows[tracked(final)])
    cells = refit.likelihood.matrix.numbers.size if isinstance(refit, Reweighting) else np.inf
    runs = resampling.run(attempt, drawn.resamples, "Validating", cells)
    terms = {term_name(t): " × ".join(label_of(v, cohort) for v in t) for t in formula.terms}
    return drawn.kind(final, chosen, runs, drawn.words, fit.record(), terms, fixed), fit


def _refit(
    spec: Specification[Any],
    formula: Formula,
    cohort: Cohort,
    time: float | None,
    resample: Resample,
    rows: Rows,
) -> tuple[Predictions, tuple[str, ...]]:
    fit = spec.fit_quietly(resample.training(cohort), formula)
    if isinstance(rows, slice):
        return scoring.predictions(fit, cohort, time), fit.selected
    p = scoring.predictions(fit, cohort.take(rows), time)
    patients = with_patients(p, cohort).patients
    return replace(p, patients=None if patients is None else patients[rows]), fit.selected


def _refuse_site_terms(site: str, formula: Formula, cohort: Cohort, time: float | None) -> None:
    """A site that was left out has no coefficient, and no baseline hazard."""
    needed = (*formula.variables, *(formula.strata if time is not None else ()))
    own = {site} if site in cohort.columns else set(columns_in(parse(site)))
    if len(own) == 1 and own <= set(columns_in(*needed)):
        raise OptionError(
            f"A model that uses {site} cannot predict for a site that was left out. Take it out "
            f"of the formula, as in '. - {site}'."
        )
