"""Augmented inverse-probability weighting: right if either the score or the outcome model is.

Under each treatment, the estimate is the mean prediction for the target patients, plus the
weighted mean residual of those who had that treatment.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from covstats.cohort import Cohort, preparation
from covstats.cohort.resampling import Resample, stratified_folds, with_fixed_levels
from covstats.cohort.study import in_words
from covstats.core.analysis import Analysis
from covstats.core.model import PREDICTS, times_of
from covstats.core.parameters import Parameters, pool
from covstats.core.regression import Regression, SingleRegression
from covstats.effects.averaging import influence_on_total
from covstats.effects.standardisation import net_of_other_causes
from covstats.engine.blocks import Array
from covstats.errors import DataError, FitError, OptionError, warn
from covstats.formula import Formula, Name, Outcome, columns_in, read_variable, replay
from covstats.formula.model_data import outcome_of
from covstats.formula.variable import label_of
from covstats.parallel import run_jobs
from covstats.procedures import pipeline
from covstats.procedures.imputed import ChainedImputation, Imputed
from covstats.procedures.pooling import PooledRegression
from covstats.procedures.propensity.estimands import Estimand
from covstats.procedures.propensity.follow_up_weights import known_outcomes
from covstats.procedures.propensity.score_estimation import Scores
from covstats.result import Fact, Sample
from covstats.steps.step import Stage

_KINDS = ("binary", "survival", "number")


@dataclass(frozen=True, eq=False)
class Augmented:
    """The mean outcome without treatment and with it, and how those were found."""

    means: Parameters
    quantity: str
    scores: Scores
    outcome: Outcome
    model: str  # the outcome model in words
    net: str  # words for a risk that censors competing events
    follow_up: str  # what was done about unknown outcomes, in words
    sample: Sample
    cluster: str  # the outcome model's own, in words
    fewest: Array  # by group, the smallest count of patients or events
    facts: tuple[Fact, ...] = ()


@dataclass(frozen=True, eq=False)
class _Predicted:
    """Each patient's prediction without treatment and with it."""

    values: Array
    title: str
    # From a treatment and a weight for each patient: the rows' influence on that weighted total.
    influence: Callable[[int, Array], Array | float] = lambda arm, weights: 0.0
    net: str = ""


def augmented(
    scores: Scores, analysis: Analysis, estimand: Estimand, time: float | None
) -> Augmented:
    if analysis.kind not in _KINDS or analysis.study.weights or analysis.study.frequencies:
        raise OptionError(
            "The outcome model must be of a yes/no outcome, a measurement, or survival with one "
            "kind of event. It takes no weights or frequencies: declare those with survey()."
        )
    if any(step.stage == Stage.IMPUTE for step in analysis.plan.preparation):
        raise OptionError(
            "One imputation would make the intervals too narrow. Give a regression with "
            ".impute_multiple(), or leave out .impute() to analyse the complete cases."
        )
    formula = _with_treatment(analysis.parse(scores.source), scores)
    scores.check_outcome(outcome_of(formula), scores.source)
    if not isinstance(analysis, Imputed):
        return _augmented(scores, analysis, formula, estimand, time)
    if analysis.plan.preparation:
        raise OptionError("With impute_multiple(), name the outcome model's terms: select none.")
    extra = [name for name in scores.formula.columns if name not in formula.columns]
    imputing = replace(analysis, auxiliary=tuple(dict.fromkeys([*analysis.auxiliary, *extra])))
    model = pipeline.fit(imputing, scores.with_known_treatment, formula)
    assert isinstance(model, PooledRegression)
    alone = Regression(analysis.formula, analysis.family, study=analysis.study)
    first, *_ = each = run_jobs(
        lambda one: _augmented(scores.scoring.fit(one.training), alone, formula, estimand, time),
        model.fits,
        "Imputations",
    )
    facts = tuple(fact for fact in model.history.facts if isinstance(fact, ChainedImputation))
    means = pool([one.means for one in each], first.means.df)
    return replace(first, means=means, facts=facts)


def _augmented(
    scores: Scores, analysis: Analysis, formula: Formula, estimand: Estimand, time: float | None
) -> Augmented:
    cohort = scores.cohort
    predictors = (*formula.variables, *formula.strata, *formula.offsets)
    lacking = np.any([read_variable(node, cohort)[1].missing for node in predictors], axis=0)
    if lacking.any():
        rest = cohort.leaving({"Missing a predictor of the outcome": lacking})
        again = replace(scores.scoring, trim=None).fit(rest)
        scores = replace(
            again, scoring=scores.scoring, source=scores.source, untrimmed=scores.before
        )
        cohort = scores.cohort
    estimand.check(scores)
    outcome = analysis.read_outcome(outcome_of(formula), cohort)
    _check_time(outcome, scores, time)
    predicted = _predicted(analysis, formula, scores, outcome, time)
    known = known_outcomes(scores, formula, outcome, time)

    mass, treated, score = scores.data.mass, scores.treated, scores.probability
    weights, weight_slopes = estimand.weights(score, treated)
    target, target_slopes = estimand.target(score, treated)
    shares = mass * target / (mass @ target)
    means, parts = np.zeros(2), np.zeros((len(cohort), 2))
    for arm, values in enumerate(predicted.values.T):
        own = mass * weights * known.weights * (treated == arm)
        own /= own.sum()
        residuals = known.value - values
        modelled, missed = shares @ values, own @ residuals
        by_target, by_weight = shares * (values - modelled), own * (residuals - missed)
        means[arm] = modelled + missed
        parts[:, arm] = by_target + by_weight + predicted.influence(arm, shares - own)
        parts[:, [arm]] += known.influence(by_weight[:, None])
        if scores.fitted:
            slopes = by_target * target_slopes + by_weight * weight_slopes
            parts[:, [arm]] += scores.fitted.influence(slopes[:, None])

    sampling, quantity = analysis.sampled(cohort).sampling(), PREDICTS[analysis.kind]
    covariance, df = sampling.spread(parts), sampling.df
    if not sampling.is_survey:
        df = (sampling.cluster_count or len(cohort)) - 1
        covariance *= (df + 1) / df
    fewest = seen = np.bincount(treated, known.weights > 0)
    if quantity == "risk":
        events = np.bincount(treated, known.value)
        fewest = np.minimum(events, seen - events)
        if not fewest.all():
            raise FitError(f"In one of the groups, {outcome.label} was the same for every patient.")
    total = int(known.value.sum()) if quantity == "risk" else None
    sample = cohort.sample(f"Doubly robust analysis of {outcome.label}", events=total)
    found = Parameters(means[None], covariance[None], df)
    cluster = in_words(analysis.study.cluster, cohort.labels)
    words = predicted.title, predicted.net, known.words
    return Augmented(found, quantity, scores, outcome, *words, sample, cluster, fewest)


def _with_treatment(formula: Formula, scores: Scores) -> Formula:
    if (column := _column(scores)) in formula.columns:
        return formula
    return replace(formula, terms=((Name(column),), *formula.terms))


def _column(scores: Scores) -> str:
    name, *others = columns_in(outcome_of(scores.formula))
    if others or scores.cohort.column(name).nunique() != 2:
        raise OptionError(
            "Each patient is given each treatment in turn, so the treatment must be a column with "
            f'two values. Make one with derive(treated="{scores.formula.outcome}").'
        )
    return name


def _check_time(outcome: Outcome, scores: Scores, time: float | None) -> None:
    if outcome.time is None:
        if time is not None:
            raise OptionError("Only a survival outcome takes a time.")
        return
    outcome.check_exact("A doubly robust risk")
    if outcome.entry is not None:
        raise OptionError("A doubly robust risk needs follow-up from the time of treatment, 0.")
    end = min(np.nanmax(outcome.time[scores.treated == arm], initial=0) for arm in (0, 1))
    if not (isinstance(time, int | float | np.number) and 0 < time <= end):
        raise OptionError(
            f"Give the time of the risk, as in time={end / 2:g}, not time={time!r}. Both groups "
            f"are followed up to {end:g}."
        )


def _predicted(
    analysis: Analysis, formula: Formula, scores: Scores, outcome: Outcome, time: float | None
) -> _Predicted:
    cohort, column = scores.cohort, _column(scores)
    values = cohort.column(column).array
    worlds = [
        preparation.assign(cohort, {column: values.take(np.full(len(cohort), row))})
        for row in (scores.treated.argmin(), scores.treated.argmax())
    ]
    _check_follows(formula, scores, worlds)
    terms = _terms(formula, scores)
    if isinstance(analysis, Regression) and not analysis.plan:
        model = pipeline.fit(analysis, cohort, formula)
        assert isinstance(model, SingleRegression)
        if model.design.varying:
            raise OptionError(
                "A doubly robust estimate takes its errors from independent rows or clusters. "
                "Give an outcome model with cluster= in place of the random effects."
            )
        for caution in model.cautions:
            warn(f"In the outcome model: {caution}")
        rows = [replay(model.design, world) for world in worlds]
        predictions = np.column_stack([model.output(world, time) for world in worlds])
        if np.isnan(predictions).any():
            raise DataError("The outcome model has a stratum that is not followed for that long.")

        def influence(arm: int, weights: Array) -> Array:
            found = influence_on_total(model, rows[arm], weights, times_of(time))
            return np.nan_to_num(model.rows.spread(found))

        return _Predicted(
            predictions, f"{model.title} on {terms}", influence, net_of_other_causes(model)
        )

    fixed, count = with_fixed_levels(cohort, formula), scores.scoring.folds
    strata = 2 * (outcome.value > 0) + scores.treated
    folds = stratified_folds(fixed, strata, count, seed=scores.scoring.seed)

    def held_out(fold: Resample) -> tuple[str, Array]:
        model = pipeline.fit(analysis, fold.training(fixed), formula)
        own = [model.predict(fold.testing(world), time) for world in worlds]
        return model.title, np.column_stack(own)

    titles, answers = zip(*run_jobs(held_out, folds, "Cross-fitting"), strict=True)
    predictions = np.empty((len(cohort), 2))
    predictions[np.concatenate([fold.test for fold in folds])] = np.concatenate(answers)
    return _Predicted(predictions, f"{titles[0]} on {terms}, cross-fitted in {count} folds")


def _check_follows(formula: Formula, scores: Scores, worlds: Sequence[Cohort]) -> None:
    """A second record of the treatment, such as its dose, would stay as it was in both worlds."""
    for name in formula.columns:
        column, other = (world.column(name) for world in worlds)
        arms = [set(column[scores.treated == arm].unique()) for arm in (0, 1)]
        if min(map(len, arms)) == 1 and not arms[0] & arms[1] and column.equals(other):
            raise OptionError(
                f"{name} tells who was treated, so it cannot stay as it is while each patient is "
                f"given each treatment. In the outcome's model, write {_column(scores)} instead."
            )


def _terms(formula: Formula, scores: Scores) -> str:
    nodes = (*formula.terms, *((node,) for node in formula.strata))
    return scores.in_words(" × ".join(label_of(x, scores.cohort) for x in term) for term in nodes)
