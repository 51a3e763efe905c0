"""Each variable of a regression alone, on the same rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from covstats.cohort import Cohort
from covstats.cohort.study import StudyDesign
from covstats.core.model_frame import ModelFrame
from covstats.engine.blocks import Array
from covstats.engine.ranks import dense_rank
from covstats.engine.sandwich import Sampling
from covstats.formula import DesignTerm, ModelData
from covstats.parallel import Answer, on_threads

_MANY_ROWS = 10_000


def crude_fits(
    fit: Callable[[ModelFrame], Answer], data: ModelFrame, takes_frequencies: bool
) -> list[Answer]:
    """In a large cohort, rows that a factor's model cannot tell apart are fitted as one."""
    terms = [term for term in data.design.terms if len(term.variables) == 1]
    if not isinstance(data, ModelData) or data.n < _MANY_ROWS:
        return [fit(data.with_terms([term.name])) for term in terms]
    outcomes = _outcome_patterns(data) if takes_frequencies else None

    def alone(term: DesignTerm) -> Answer:
        own, (variable,) = data.with_terms([term.name]), term.variables
        if outcomes is None or not (variable.levels or variable.binary):
            return fit(own)
        codes = data.values[variable.name].data[data.rows].astype(np.intp, copy=False)
        return fit(_tabulated(own, outcomes * (len(variable.levels) or 2) + codes))

    return list(on_threads(alone, terms))


def _outcome_patterns(data: ModelData) -> Array | None:
    """A number for each distinct outcome, stratum and site, if rows differ in nothing else."""
    if data.sampling.mass is not None or data.sampling.robust or data.design.offsets:
        return None
    outcome, patterns = data.outcome, data.strata.codes
    sites = (own.data for own in data.sites.values())
    times = outcome.time, outcome.entry, outcome.earliest
    for part in (outcome.value, *times, outcome.competing, *sites):
        if part is not None:
            ranks, distinct = dense_rank(part.astype(float, copy=False))
            patterns = dense_rank(patterns * len(distinct) + ranks)[0]
    return patterns if patterns.max() < data.n / 20 else None


def _tabulated(data: ModelData, patterns: Array) -> ModelData:
    """One row for each pattern, with its frequency."""
    counts = np.bincount(patterns)
    example = np.empty(len(counts), np.intp)
    example[patterns] = np.arange(data.n)
    example, counts = example[counts > 0], counts[counts > 0]
    rows = example if isinstance(data.rows, slice) else data.rows[example]
    return replace(
        data,
        values={name: replace(own, data=own.data[rows]) for name, own in data.values.items()},
        rows=slice(None),
        total=len(rows),
        outcome=data.outcome.take(example),
        sites={name: replace(own, data=own.data[example]) for name, own in data.sites.items()},
        missing={},
        cohort=Cohort(pd.DataFrame({"count": counts})).sampled(StudyDesign(frequencies="count")),
        sampling=Sampling(frequencies=counts),
    )
