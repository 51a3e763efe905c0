"""What models do differently on a partitioned cohort: where their rows come from, nothing more."""

from __future__ import annotations

import copy
import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from covstats.engine.blocks import Array
from covstats.engine.cox import PartialLikelihood
from covstats.engine.glm import GAUSSIAN, GLM, Family
from covstats.engine.lasso_path import ElasticNet, Path
from covstats.engine.partitioned_likelihood import PartitionedCox, PartitionedGLM
from covstats.engine.risk_sets import RiskSets
from covstats.errors import DataError
from covstats.evaluation import resampling
from covstats.formula import ModelData, PartitionedData, Values
from covstats.formula.partitioned import follow_up_keys
from covstats.models.base.sampling import FREQUENCY
from covstats.parallel import progress
from covstats.partitions import refuse

MAX_SLOT_CELLS = 10_000_000  # what each partition sends back in a Cox fit: 80 MB


def glm(x: Any, family: Family) -> Any:
    def own(part: tuple[ModelData, Array]) -> GLM:
        data, matrix = part
        return GLM(matrix, data.outcome.value, family, None, data.offset())

    return PartitionedGLM(x.parts.map(own), x.shape, family)


def cox(data: PartitionedData, x: Any, efron: bool) -> Any:
    (distinct, table), factors = data.follow_up, data.design.strata
    outcome, strata = distinct.outcome, distinct.strata.codes if factors else None
    rows = outcome.times, outcome.value, outcome.entry, strata, table.counts
    sets = RiskSets(*rows, efron=efron, repeats=True)
    slots = sets.without_steps()
    if slots.size * data.design.width > MAX_SLOT_CELLS:
        raise DataError(
            f"{len(slots.event_slots):,} distinct event times and {data.design.width:,} columns "
            "are too many for a partitioned cohort. Round the times, as in ceiling(days)."
        )

    def own(part: tuple[ModelData, Array]) -> PartialLikelihood:
        data, matrix = part
        outcome, alike = data.outcome, table.find(follow_up_keys(data, factors))
        shared = slots.shared_with(alike, outcome.value)
        return PartialLikelihood(
            matrix, outcome.times, outcome.value, offset=data.offset(), shared=shared
        )

    return PartitionedCox(x.parts.map(own), x.shape, sets)


def counted(data: PartitionedData) -> ModelData:
    """For curves: a row for each distinct follow-up in each group, with its frequency."""
    distinct, table = data.tallied([*data.design.variables, *data.design.strata])
    return replace(distinct, extras={FREQUENCY: Values("number", table.counts)})


def covariances(x: Any) -> Array:
    """A small matrix whose columns are constant, or copies, just where those of `x` are."""

    def sums(part: tuple[ModelData, Array]) -> tuple[Array, Array]:
        ones = np.ones(len(part[1]))
        return GLM(part[1], ones, GAUSSIAN).sums(np.zeros(part[1].shape[1]))[1:3]

    totals, squares = x.parts.total(sums)
    return np.pad(squares - np.outer(totals, totals / x.shape[0]), [(0, 3), (0, 0)])


def held_out(
    net: ElasticNet, path: Path, count: int, binary: bool, seed: int
) -> tuple[list[Array], Array]:
    """Each fold's deviances and its size. Every partition deals out its own rows."""

    def training(fold: int, part: GLM) -> Array:
        rows = len(part.y)
        patients = np.arange(max(rows, count))
        events = np.resize(part.y, len(patients)) if binary else None
        return resampling.folds(patients, events, count, 1, seed)[fold].counts()[:rows]

    def tally(part: Any) -> Array:
        return np.array([(m.sum(), part.y @ m) for m in (mask(part) for mask in masks)])

    masks = [functools.partial(training, fold) for fold in range(count)]
    trained, events = net.likelihood.parts.total(tally).T
    sizes = net.likelihood.shape[0] - trained
    if not sizes.all() or (binary and not (events * (trained - events)).all()):
        raise DataError("The rows or events are too few for the folds. Give the penalty.")
    return [net.held_out_deviance(path, mask) for mask in progress(masks, "Folds")], sizes


def lazy_series(fit: Any, verb: str, cohort: Any, time: float | None, name: str) -> Any:
    cohort.parts(fit.columns)  # a column that is lacking is named now, not when it is computed
    answer = functools.partial(getattr(without_rows(fit), verb), time=time)
    return cohort.lazily(fit.columns, answer, pd.Series([], dtype=float, name=name))


def without_rows(fit: Any) -> Any:
    """All that predictions need of a fit, to be sent to the partitions."""
    if any(getattr(getattr(learnt, "step", None), "refit", False) for learnt in fit.learnt):
        refuse("Imputation with refit=True")
    needed = {name: getattr(fit, name, None) for name in ("baseline", "preparation")}
    model = copy.copy(fit)
    vars(model).update(needed, cohort=None, data=None, crude_fits=None)
    return model
