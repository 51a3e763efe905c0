"""A fit's SHAP values: exact for linear predictors and trees, and sampled for the rest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from covstats.cohort import Cohort
from covstats.cohort.patients import check_grouping
from covstats.core.model import Model
from covstats.core.predictor import LinearPredictor
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError
from covstats.explanation.explained_rows import (
    ExplainedRows,
    OwnVariables,
    columns_of,
    fewest_behind,
    is_unordered,
    labels_of,
    one_line,
    one_output,
    predicts_number,
    sample,
)
from covstats.explanation.importance import ranked
from covstats.explanation.shap_result import Explanation, mean_sizes
from covstats.explanation.shapley import EXACT_UP_TO, Predict, shapley
from covstats.explanation.tree_explainer import ExplainedTrees
from covstats.formula import Values
from covstats.formula.values import settled
from covstats.prose import phrase
from covstats.result import Method, Record

EXACT_ROWS, SAMPLED_ROWS = 2_000, 300
MAX_GROUPS = 12
_BACKGROUND, _JOINT_BACKGROUND, _SAMPLED_BACKGROUND = 5_000, 100, 32
_SCALES = {
    "logit": "log-odds",
    "hazard": "log relative hazard",
    "identity": "outcome units",
    "log": "the log mean",
}


class Shares(NamedTuple):
    base: float
    values: pd.DataFrame  # a column for each of the cohort's that the model reads
    scale: str

    @property
    def total(self) -> Array:
        return self.base + self.values.to_numpy().sum(axis=1)


def explain(
    model: Model, data: Cohort, by: str | None, time: float | None, most: int | None, seed: int
) -> Explanation:
    if is_unordered(model):
        raise OptionError(
            "SHAP values share out one prediction, and this model has one for each category. Use "
            ".importance(), or .standardise() for a variable's effect on each."
        )
    linear = one_line(model) if time is None else None
    forest = None if model.is_timed else ExplainedTrees.of(model)
    if not (linear and model.is_timed):
        model.check_time(time)
    if forest:
        most = most or forest.affordable(EXACT_ROWS)
    most = most or (EXACT_ROWS if linear else SAMPLED_ROWS)
    rows = ExplainedRows.of(model, data, most, seed, linear or one_output(model, time))
    shares, how, variables = None, "", OwnVariables(model)
    if linear:
        background = _background(model, data, _BACKGROUND, seed, linear)
        shares = _of_linear(linear, variables, variables.to_mix(rows), background, seed)
        how = phrase(
            "exactly from the linear predictor, against a background of {} rows", len(background)
        )
    elif forest:
        base, values, scale = forest.shap(rows.prepared)
        shares = Shares(base, variables.summed(values), scale)
        how = "exactly from the trees (TreeSHAP)"
    if shares and not model.is_timed and not _gives_the_score(shares, model, rows.prepared):
        shares = None  # as where a fit averages the risks of several linear predictors
    exact = shares is not None and (not linear or _all_orders_walked(linear, variables))
    if shares is None:
        shares = _sampled(model, rows, data, time, seed)
        how = f"by sampling orders of the variables from {_SAMPLED_BACKGROUND} background rows"
    if model.calibration and shares.scale in ("log-odds", _risk_scale(model, time)):
        shares = _calibrated(shares, model)
        how += ", and rescaled to the calibrated prediction"

    labels = labels_of(model, data, shares.values)
    index, outcome = rows.prepared.index, model.outcome
    text = phrase(
        "SHAP values for {} were computed {}. They are on the scale of {}, and with the base value "
        "they sum to each prediction.",
        rows.description,
        how,
        shares.scale,
    )
    groups = _groups(rows.given, by)
    odds, weights = shares.scale == "log-odds", rows.weights if data.study.weights else None
    return Explanation(
        numbers=ranked(labels, mean_sizes(shares.values, weights)),
        fewest=fewest_behind(model, shares.values, rows),
        patients=[rows.patients(own) for own in groups.values()],
        outcome=outcome,
        measure=f"Mean absolute SHAP value ({shares.scale})",
        notes=(text,),
        history=model.record()
        + Record((Method("explanation", text),), libraries=forest.libraries if forest else ()),
        values=shares.values.set_axis(index),
        base=shares.base,
        prediction=pd.Series(shares.total, index, name="prediction"),
        scale=shares.scale,
        exact=exact,
        risk=pd.Series(special.expit(shares.total), index, name="risk") if odds else None,
        features={name: _feature(rows.given, name) for name in labels},
        groups=groups,
        weights=weights,
    )


def _of_linear(
    linear: LinearPredictor, variables: OwnVariables, rows: Cohort, background: Cohort, seed: int
) -> Shares:
    """Shapley values add up over terms, so only terms that join columns need any walking."""
    base = linear.constant
    values = {name: np.zeros(len(rows)) for name in variables.behind(columns_of(linear.design))}
    few = background.take(sample(len(background), _JOINT_BACKGROUND, seed))
    for piece in _pieces(linear):
        read = columns_of(piece.design)
        predict, names = variables.reading(piece, read), variables.behind(read)
        own, found = shapley(predict, rows, background if len(names) == 1 else few, names, seed)
        base += own
        for name, column in zip(names, found.T, strict=True):
            values[name] += column
    return Shares(base, pd.DataFrame(values), _SCALES.get(linear.scale, "the linear predictor"))


def _pieces(linear: LinearPredictor) -> Iterator[LinearPredictor]:
    yield from (linear.only([term]) for term in linear.design.terms)
    yield from (linear.only([], (offset,)) for offset in linear.design.offsets)


def _all_orders_walked(linear: LinearPredictor, variables: OwnVariables) -> bool:
    joined = (variables.behind(columns_of(piece.design)) for piece in _pieces(linear))
    return all(len(names) <= EXACT_UP_TO for names in joined)


def _sampled(
    model: Model, rows: ExplainedRows, data: Cohort, time: float | None, seed: int
) -> Shares:
    """On the scale of the score. A vote's values are the same mean of its members' values."""
    variables = OwnVariables(model)
    if not model.votes:
        predict = one_output(model, time)
        background = _background(model, data, _SAMPLED_BACKGROUND, seed, predict)
        predict, names = variables.reading(predict, model.inputs), variables.behind(model.inputs)
        base, values = shapley(predict, variables.to_mix(rows), background, names, seed)
        return Shares(base, pd.DataFrame(values, columns=names), _risk_scale(model, time))
    base = 0.0
    total = pd.DataFrame(0.0, range(len(rows.given)), variables.behind(model.formula.columns))
    for voter, weight in model.votes:
        member = replace(
            voter.after(model.learnt), cohort=model.cohort, preparation=model.preparation
        )
        prepared = replace(rows, prepared=voter.prepare(rows.prepared))
        own = _calibrated(_sampled(member, prepared, data, time, seed), voter)
        base += weight * own.base
        total += weight * own.values.reindex(columns=total.columns, fill_value=0)
    return Shares(base, total, _risk_scale(model, time))


def _calibrated(shares: Shares, model: Model) -> Shares:
    """Each row's values, stretched alike to reach its calibrated prediction.

    This is exact where calibration is a straight line on their scale, as the logistic is.
    """
    raw = np.append(shares.total, shares.base)
    if shares.scale == "log-odds":
        new = special.logit(model.calibrated(special.expit(raw)))
    else:
        new = model.calibrated(raw)
    distance = raw[:-1] - raw[-1]
    stretch = np.divide(new[:-1] - new[-1], distance, np.ones(len(distance)), where=distance != 0)
    return Shares(float(new[-1]), shares.values.mul(stretch, axis=0), shares.scale)


def _gives_the_score(shares: Shares, model: Model, rows: Cohort) -> bool:
    if shares.scale not in ("log-odds", "probability"):
        return True
    total = special.expit(shares.total) if shares.scale == "log-odds" else shares.total
    return np.allclose(total, model.output(rows, None), atol=2e-5)


def _risk_scale(model: Model, time: float | None) -> str:
    if time is not None:
        return f"probability by time {time:g}"
    return "outcome units" if predicts_number(model) else "probability"


def _background(model: Model, data: Cohort, most: int, seed: int, predict: Predict) -> Cohort:
    """Training rows, or the given ones where a model file has none, spread over the predictions."""
    source = data if model.cohort is None else model.cohort
    if len(source) < 20 and model.cohort is None:
        raise DataError(
            f"A loaded model has no training rows to compare with, so it needs at least 20 rows to "
            f"explain, not {len(source)}. Explain a cohort, then ask for .patient(row)."
        )
    found = ExplainedRows.of(model, source, _BACKGROUND, seed, predict)
    rows = OwnVariables(model).to_mix(found)
    if source.study.weights:  # so that they stand for the population, each is taken by its weight
        order = np.argsort(predict(found.prepared), kind="stable")
        count = min(most, (found.weights > 0).sum())
        passed = np.cumsum(found.weights[order])
        return rows.take(order[passed.searchsorted((np.arange(count) + 0.5) * passed[-1] / count)])
    if len(rows) <= most:
        return rows
    places = (np.arange(most) + 0.5) * len(rows) // most
    return rows.take(np.argsort(predict(found.prepared), kind="stable")[places.astype(int)])


def _feature(cohort: Cohort, name: str) -> Values:
    if name not in cohort.columns:  # an imputer supplied the whole of it
        return Values("number", np.full(len(cohort), np.nan))
    values = settled(cohort.values(name))
    if values.kind == "number" and np.isin(values.data[~values.missing], (0, 1)).all():
        return Values("logical", values.data).as_text()
    is_factor = values.kind in ("logical", "text") or name in cohort.references
    return values.as_text() if is_factor else values


def _groups(cohort: Cohort, by: str | None) -> dict[str, Array]:
    if by is None:
        return {}
    groups = cohort.values(by).as_text().without_empty_levels()
    check_grouping(cohort, by, groups.data)
    if not 0 < len(groups.levels) <= MAX_GROUPS:
        raise DataError(
            f"{by} has {len(groups.levels):,} values, and subgroups are limited to {MAX_GROUPS}. "
            f'Band a number, as in by="cut({by}, [0, 60, 120])", or pool the levels.'
        )
    label = cohort.labels.get(by, by)
    found = {f"{label}: {level}": groups.data == k for k, level in enumerate(groups.levels)}
    return found | ({f"{label}: missing": groups.missing} if groups.missing.any() else {})
