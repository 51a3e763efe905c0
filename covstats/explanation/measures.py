"""Measures of how much each of a fit's variables matters, in several ways."""

from __future__ import annotations

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.core.model import Model
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError, check_choice
from covstats.evaluation.inner_score import discrimination
from covstats.evaluation.overlap import seen_rows
from covstats.explanation import tree_explainer
from covstats.explanation.explained_rows import (
    ExplainedRows,
    OwnVariables,
    columns_of,
    fewest_behind,
    labels_of,
    one_line,
    one_output,
    predicts_number,
)
from covstats.explanation.importance import Importance, ranked
from covstats.explanation.profiles import ColumnValues, Profiles
from covstats.explanation.shap_values import explain
from covstats.explanation.shapley import Predict, with_only
from covstats.formula import Outcome
from covstats.formula.values import settled
from covstats.parallel import run_jobs
from covstats.prose import phrase
from covstats.result import Method
from covstats.steps.calibrators import LogisticCalibration

ROWS = 20_000
_MOST_SHUFFLES = 20


def importance(
    model: Model,
    data: Cohort | None,
    method: str | None,
    time: float | None,
    rows: int | None,
    seed: int,
) -> Importance:
    """Without `data`, a measure that needs rows takes the training rows."""
    if time is not None:
        model.check_time(time)
        if method in ("ratio", "gain", "auc"):
            raise OptionError(f"method={method!r} is the same at every time. Leave time= out.")
    if method is None and (linear := one_line(model)) and linear.ratio:
        method = "ratio"
    elif method is None:
        method = "permutation" if tree_explainer.gain(model) is None else "gain"
    check_choice("method", method, ("ratio", "gain", "permutation", "auc", "shap"))
    if method == "gain":
        return by_gain(model, data)
    cohort = model.training if data is None else data
    if method == "shap":
        return explain(model, cohort, None, time, rows, seed)
    if method == "ratio":
        return by_ratio(model, cohort)
    if method == "auc":
        return by_auc(model, cohort, rows or ROWS, seed)
    return by_permutation(model, cohort, time, rows or ROWS, seed)


def by_gain(model: Model, data: Cohort | None) -> Importance:
    if (shares := tree_explainer.gain(model)) is None:
        raise OptionError(
            'Only boosted trees and forests for yes/no have a gain. Use "permutation".'
        )
    shares = OwnVariables(model).summed(shares.to_frame().T).iloc[0]
    numbers = ranked(labels_of(model, data, shares.index), shares.to_numpy())
    text = "Importance was each variable's share of the gain from all splits in the trees."
    return _result(model, numbers, fewest_behind(model, shares.index), "Share of gain", text)


def by_ratio(model: Model, data: Cohort) -> Importance:
    linear = one_line(model)
    if not (linear and linear.ratio):
        raise OptionError('Only a regression has odds or hazard ratios. Use "permutation".')
    profiles = Profiles.of(model, linear, data)
    contrasts, found, ends = zip(
        *(_contrast(profiles, r) for r in profiles.ranges.values()), strict=True
    )
    labels = {name: own.label for name, own in profiles.ranges.items()}
    infinite = columns_of(
        linear.only([t for t in linear.design.terms if t.name in linear.unbounded]).design
    )
    logs = np.where([name in infinite for name in labels], np.nan, found)
    if isinstance(model.calibration, LogisticCalibration) and linear.scale == "logit":
        logs *= model.calibration.slope
    text = (
        f"Variables were ranked by the size of the log {linear.ratio.lower()}: between the "
        "quartiles of a number, or between a factor's reference and the level furthest from it."
    )
    numbers = ranked(labels, np.exp(logs), np.abs(logs), list(contrasts))
    fewest = {k: min(profiles.fewest[k], n) for k, n in zip(labels, ends, strict=True)}
    return _result(model, numbers, fewest, linear.ratio, text, origin=1)


def by_permutation(
    model: Model, data: Cohort, time: float | None, most: int, seed: int
) -> Importance:
    predict = _score(model, time)
    rows, outcome, measure = _labelled(model, data, most, seed, predict)
    count, variables, weights = len(rows.prepared), OwnVariables(model), rows.weights
    names, own = variables.behind(model.formula.columns), variables.to_mix(rows)
    # Donors are drawn without regard to the outcome, as the sample itself may not have been.
    donors = variables.to_mix(ExplainedRows.of(model, data, most, seed, predict))
    repeats = int(np.clip(ROWS // count, 1, _MOST_SHUFFLES))
    random, stacked = np.random.default_rng(seed), np.tile(np.arange(count), repeats)
    shuffled = np.concatenate(
        [np.resize(random.permutation(len(donors)), count) for _ in range(repeats)]
    )
    needed = set(variables.behind(model.inputs))
    columns = {name: own.column(name).array.take(stacked) for name in own.columns if name in needed}

    def scores(cohort: Cohort) -> Array:
        return model.output(cohort, None) if outcome.unordered else predict(cohort)

    def quality(score: Array) -> float:
        if outcome.unordered:
            errors = np.eye(len(outcome.levels))[outcome.value.astype(np.intp)] - score
            return -float(np.average((errors**2).mean(axis=1), weights=weights))
        if predicts_number(model):
            return -float(np.average((outcome.value - score) ** 2, weights=weights))
        known = ~np.isnan(score)  # a shuffled stratum may have no follow-up to the time
        return discrimination(outcome.take(known), score[known], weights=weights[known])

    def after_shuffling(name: str) -> float:
        mixed = with_only(data, columns | {name: donors.column(name).array.take(shuffled)})
        found = variables.reading(scores, model.inputs)(mixed)
        return float(np.mean([quality(score) for score in np.split(found, repeats)]))

    loss = quality(scores(rows.prepared)) - np.array(run_jobs(after_shuffling, names, "Shuffling"))
    change = "rise in mean squared error" if predicts_number(model) else f"fall in {measure}"
    change = "rise in the Brier score" if outcome.unordered else change
    text = f"Importance was the {change} when a variable was shuffled, in " + rows.description
    text += f", averaged over {repeats} shuffles." if repeats > 1 else "."
    everyone = np.arange(len(rows.given))
    if any(seen_rows(old, rows.given, model.columns, everyone) for old in model.fitted_to):
        text += " They include training rows, so it is apparent importance."
    numbers = ranked(labels_of(model, data, names), loss)
    return _result(
        model, numbers, fewest_behind(model, names, rows), change[0].upper() + change[1:], text
    )


def by_auc(model: Model, data: Cohort, most: int, seed: int) -> Importance:
    if predicts_number(model):
        raise OptionError('An AUC needs a yes/no or survival outcome. Use "permutation".')
    rows, outcome, measure = _labelled(model, data, most, seed, lambda c: np.zeros(len(c)))

    def alone(name: str) -> float:
        values = settled(rows.given.values(name))
        own, score = outcome.take(~values.missing), values.data[~values.missing]
        weights = rows.weights[~values.missing]
        if not own.can_be_ranked:
            return np.nan
        if values.kind == "text" and len(values.levels) > 2 and not values.ordered:
            totals = np.bincount(score, weights).clip(1e-300)
            score = (np.bincount(score, own.value * weights) / totals)[score]
        return discrimination(own, score.astype(float), weights=weights)

    found = np.array([alone(name) for name in model.formula.columns])
    text = phrase(
        "Importance was the distance from 0.5 of each variable's own {}, in {}, with the levels "
        "of a factor in the order of their event rates.",
        measure,
        rows.description,
    )
    numbers = ranked(labels_of(model, data, model.formula.columns), found, np.abs(found - 0.5))
    return _result(
        model,
        numbers,
        fewest_behind(model, model.formula.columns, rows),
        f"{measure} alone",
        text,
        origin=0.5,
    )


def _result(
    model: Model,
    numbers: pd.DataFrame,
    fewest: dict[str, float],
    measure: str,
    text: str,
    origin: float = 0,
) -> Importance:
    history = model.telling(Method("explanation", text))
    return Importance(
        numbers=numbers,
        fewest=fewest,
        outcome=model.outcome,
        measure=measure,
        notes=(text,),
        history=history,
        origin=origin,
    )


def _score(model: Model, time: float | None) -> Predict:
    """A survival regression ranks patients alike at every time, so it needs none."""
    linear = one_line(model)
    if linear and (model.is_timed or model.kind == "matched") and time is None:
        return lambda cohort: linear.direction * linear(cohort)
    model.check_time(time)
    return one_output(model, time)


def _labelled(
    model: Model, data: Cohort, most: int, seed: int, predict: Predict
) -> tuple[ExplainedRows, Outcome, str]:
    if model.kind == "competing":
        raise OptionError('With competing events there is no C-index here. Use "ratio" or "shap".')
    rows = ExplainedRows.of(model, data, most, seed, predict, labelled=True)
    outcome = model.read_outcome(rows.given)
    if not predicts_number(model) and not outcome.can_be_ranked:
        raise DataError(f"This needs rows with and without the event ({outcome.definition}).")
    return rows, outcome, "C-index" if model.is_timed else "AUC"


def _contrast(profiles: Profiles, own: ColumnValues) -> tuple[str, float, float]:
    """In words, as a difference in the linear predictor, and with the count behind its values."""
    values, fewest = own.values, np.inf
    if not own.levels:
        shares = (0.25, 0.75) if np.ptp(own.at(0.25, 0.75)) else (0, 1)
        values, fewest = own.at(*shares), own.fewest(*shares)
    eta = profiles.predictor({own.name: values})
    far = int(np.abs(eta - eta[0]).argmax()) or len(eta) - 1
    names = own.levels or [f"{value:,.12g}" for value in values]
    plain = [name.lower() for name in names] == ["no", "yes"]
    return "" if plain else f"{names[far]} vs {names[0]}", eta[far] - eta[0], fewest
