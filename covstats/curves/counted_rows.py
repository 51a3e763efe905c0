"""A few rows in memory that give the same curves, and errors, as a partitioned cohort's."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.sandwich import Sampling
from covstats.engine.tally import Combinations
from covstats.formula import ModelData, PartitionedData
from covstats.formula.partitioned import follow_up_keys
from covstats.partitions import refuse


def counted_rows(data: PartitionedData) -> ModelData:
    """A row for each distinct follow-up in each group and cluster, with its frequency."""
    design, factors = data.sampling, [*data.design.variables, *data.design.strata]
    if design.has_repeats:
        refuse("With several rows for a patient, a curve")
    if design.has_scheme and not design.is_survey:
        data.cohort.refuse_design("a curve")
    if design.cluster_count and not design.shares_clusters:
        refuse(f"With {design.cluster_count:,} clusters or sampling units, a curve")

    def tallies(rows: ModelData) -> tuple[Any, ...]:
        own: Any = rows.sampling
        places = [] if own.clusters is None else [own.clusters]
        places += [own.whole.strata[own.clusters]] if own.whole else []
        counts = [own.frequencies, *([own.weights, own.weights**2] if own.is_weighted else [])]
        keys = [*places, *follow_up_keys(rows, factors)]
        return tuple(Combinations.of(keys, each) for each in counts)

    table, *weighted = data.in_units.parts_with(factors).total(tallies)
    keys, sampling = list(table.columns), Sampling(frequencies=table.counts)
    if weighted and not design.cluster_count:
        rows, sampling = _in_pairs(table.counts, *(own.counts for own in weighted))
        keys = [key[rows] for key in keys]
    elif design.cluster_count:
        weights = weighted[0].counts if weighted else None
        sampling = replace(sampling, weights=weights, clusters=(units := keys.pop(0)))
        if design.is_survey:
            whole = data.cohort.study.scheme.whole.in_hand(keys.pop(0), units)
            sampling = replace(sampling, whole=whole)
    return data.tallied(factors, keys, sampling)


def _in_pairs(counts: Array, sums: Array, squares: Array) -> tuple[Array, Sampling]:
    """Errors need the weights' squares too, which one heavy patient among equals can match."""
    means, others = sums / counts, counts - 1
    heavy = means + np.sqrt((squares / counts - means**2).clip(0) * others)
    rest = np.flatnonzero(others)
    weights = np.append(heavy, (sums - heavy)[rest])
    copies = np.append(np.ones(len(counts)), others[rest])
    return np.append(np.arange(len(counts)), rest), Sampling(weights, copies)
