"""A fit's predictions for a cohort, beside that cohort's outcomes."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from covstats.cohort import Cohort
from covstats.cohort.study import read_weights
from covstats.engine.blocks import Array
from covstats.errors import FormulaError
from covstats.evaluation import by_partition
from covstats.evaluation.predictions import Predictions
from covstats.evaluation.scored_cohort import ScoredCohort
from covstats.evaluation.scores import beside_outcome
from covstats.formula import Outcome, columns_in, learn, read_outcome, read_variable
from covstats.models.base import sampling
from covstats.models.base.fit import Fit
from covstats.models.base.partitioned import without_rows
from covstats.models.base.specification import Specification
from covstats.models.risk.lasso import Lasso
from covstats.models.survival.cox import Cox
from covstats.partitions import refuse


def trial(
    name: str, fit: Fit, cohort: Cohort, time: float | None, threshold: float | None
) -> ScoredCohort:
    fit.specification.check_predicts_risk("Evaluation")
    if cohort.partitioned:
        return _by_partition(name, fit, cohort, time, threshold)
    given, cohort = cohort, one_row_each(fit.specification, cohort)
    seen = fit.fitted_to
    if cohort is not given:
        seen = tuple(one_row_each(fit.specification, old) for old in seen)
    p = predictions(fit, cohort, time, threshold)
    columns = (*fit.formula.columns, *columns_in(*filter(None, [fit.formula.outcome])))
    if any(old.partitioned for old in seen):
        return ScoredCohort.of(name, cohort, p, notes=(by_partition.OVERLAP_UNKNOWN,))
    told = fit.threshold is not None and p.threshold == fit.threshold
    return ScoredCohort.of(name, cohort, p, fitted_to=seen, columns=columns, own_threshold=told)


def _by_partition(
    name: str, fit: Any, cohort: Cohort, time: float | None, threshold: float | None
) -> ScoredCohort:
    for option in ("weights", "frequencies", "cluster"):
        if getattr(fit.specification, option, None):
            refuse(f"The evaluation of a model with {option}=")
    ranked_only = fit.is_survival and time is None
    if ranked_only and (fit.formula.strata or not has_log_hazard(fit)):
        refuse("Without time=, the evaluation of this model")
    if threshold is None and not ranked_only:
        threshold = fit.threshold
    outcome, model = fit.formula.outcome, without_rows(fit)
    vars(model)["formula"] = replace(fit.formula, outcome=learn(outcome, cohort))
    parts = cohort.parts([*fit.columns, *columns_in(outcome)])
    each = parts.map(lambda part: predictions(model, part, time))
    beside = functools.partial(beside_outcome, time=time, threshold=threshold)
    return by_partition.scored_cohort(name, cohort, outcome, each, beside, threshold, fit.fitted_to)


def predictions(
    fit: Any, cohort: Cohort, time: float | None, threshold: float | None = None
) -> Predictions:
    """For every row of the cohort; NaN where there is none."""
    outcome, more = read_outcome(fit.formula.outcome, cohort), {}
    ranked_only = fit.is_survival and time is None
    if has_log_hazard(fit) and (ranked_only or not fit.formula.strata):
        more["log_hazard"] = fit.linear_predictor(cohort).to_numpy()
    if not ranked_only:
        score = fit.predict(cohort, time).to_numpy()
        threshold = fit.threshold if threshold is None else threshold
    elif more:
        score = more["log_hazard"]
    else:
        score = fit.predict(cohort, _typical_time(fit, outcome)).to_numpy()
    if more and fit.formula.strata:
        more["strata"] = _strata(fit, cohort)
        score = np.where(more["strata"] < 0, np.nan, score)
    if (weights := _sampling_weights(fit.specification, cohort)) is not None:
        more["sampling"] = weights
        outcome = replace(outcome, value=np.where(weights > 0, outcome.value, np.nan))
    return beside_outcome(outcome, score, time, threshold, **more)


def has_log_hazard(fit: Fit) -> bool:
    return fit.is_survival and isinstance(fit.specification, Cox | Lasso)


def one_row_each(spec: Specification[Any], cohort: Cohort) -> Cohort:
    """The cohort with a row for each patient, and with the model's clusters as its patients."""
    if spec.frequencies and spec.frequencies in cohort.columns:
        cohort = sampling.counted_rows(cohort, spec.frequencies, repeat=True)
    return spec.with_clusters_as_patients(cohort)


def _sampling_weights(spec: Specification[Any], cohort: Cohort) -> Array | None:
    """The model's own weights, where the cohort has them too."""
    if not spec.weights:
        return None
    try:
        weights = read_weights(cohort, spec.weights)
    except FormulaError:
        return None
    return weights / np.nanmean(weights) if (weights > 0).any() else None


def _strata(fit: Fit, cohort: Cohort) -> Array:
    """Each row's stratum, which may be a new one; -1 where it is missing."""
    factors = [read_variable(node, cohort, categorical=True)[1].data for node in fit.formula.strata]
    codes = np.ravel_multi_index(np.maximum(factors, 0), np.max(factors, axis=1).clip(0) + 1)
    return np.where(np.min(factors, axis=0) < 0, -1, codes)


def _typical_time(fit: Any, outcome: Outcome) -> float:
    """A time at which risks put patients in order: that of the middle event in training."""
    if fit.cohort is not None:
        outcome = read_outcome(fit.formula.outcome, fit.cohort)
    times = outcome.times[(outcome.value > 0) & ~outcome.missing]
    return float(np.median(times)) if len(times) else 0
