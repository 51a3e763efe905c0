"""The study design of a model's rows, where those lie in partitions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from covstats.cohort import regrouping
from covstats.cohort.regrouping import GROUP, keys_of, listed
from covstats.cohort.study import check_identified, read_frequencies, weights_in
from covstats.engine.blocks import Array
from covstats.engine.mixed.quadrature import block_groups
from covstats.engine.ranks import dense_rank
from covstats.engine.sandwich import SamplingTotals, added_by_row
from covstats.errors import DataError
from covstats.formula import (
    Formula,
    ModelData,
    Name,
    Node,
    PartitionedData,
    RandomTerm,
    Values,
    columns_in,
    evaluate,
    partitioned_data,
)
from covstats.formula.model_data import OutcomeReader, RowCounts
from covstats.formula.partitioned import Reading, Units
from covstats.formula.specimen import MOST_LEVELS, merged, specimen
from covstats.partitions import refuse

# A partition may send back a matrix for each listed cluster. More clusters are brought together.
MOST_LISTED, MOST_LISTED_CELLS = 10_000, 4_000_000


def partitioned_frame(
    formula: Formula,
    cohort: Any,
    read: OutcomeReader,
    categorical: bool,
    gaps: Mapping[str, Reading],
) -> PartitionedData:
    """With the weights or frequencies, and the counts of patients, but as yet no clusters."""
    study, scheme = cohort.study, cohort.study.scheme
    node = cohort.learnt(study.weights or study.frequencies or "1")
    data = partitioned_data(formula, cohort, read, categorical, gaps, columns_in(node))
    if cohort.has_repeats:
        check_identified(cohort, cohort.patient_groups.ungrouped)
    if study.weights:
        parts = data.in_units.parts_with((), columns_in(node))
        mean = parts.total(lambda rows: weights_in(rows.cohort, node)[rows.rows].sum()) / data.n
        data = _with_mass(data, node, "weights", lambda part: weights_in(part, node) / mean)
    elif study.frequencies:
        data = _with_mass(data, node, "frequencies", lambda part: read_frequencies(part, str(node)))
    if study.frequencies or cohort.has_repeats:
        data = replace(data, counts=RowCounts(*data.parts_with(()).total(lambda rows: rows.counts)))
    sampling = SamplingTotals(
        is_weighted=bool(study.weights),
        has_frequencies=bool(study.frequencies),
        has_repeats=data.counts.patients < data.n,
        has_scheme=scheme is not None,
        is_survey=scheme is not None and scheme.whole.is_survey,
    )
    return replace(data, sampling=sampling)


def in_units(data: PartitionedData) -> PartitionedData:
    """With a survey's units, or else the declared clusters, or else the patients, as clusters."""
    cohort, study = data.cohort, data.cohort.study
    if data.sampling.is_survey:
        nodes = study.scheme.whole.units
    else:
        nodes = (cohort.learnt(study.cluster) if study.cluster else Name(cohort.id),)
    numbers, names = Reading((), lambda rows: np.arange(rows.n)), None
    if nodes and not (cohort.has_repeats and nodes == (Name(cohort.id),)):
        keys = functools.partial(_keys, nodes)
        parts = data.in_units.parts_with((), columns_in(*nodes))
        names = listed(parts.map(keys), _most_listed(data))
    if names is not None:
        numbers = Reading(columns_in(*nodes), lambda rows: names.get_indexer(keys(rows)))
    elif nodes:
        cohort, numbers = cohort.by_group(nodes), Reading([GROUP], _groups)
    shared = names is not None
    data = replace(data, units=Units(cohort, _marking(numbers, study.scheme, shared=shared)))
    if names is not None and not data.sampling.is_survey:
        count, strata = len(names), np.empty(0)
    else:
        count, strata = data.in_units.parts_with(()).total(
            _census, lambda a, b: (a[0] + b[0], added_by_row(a[1], b[1]))
        )
        count = count if names is None else len(names)
    df = max(count - int(np.count_nonzero(strata)), 1) if data.sampling.is_survey else np.inf
    return replace(
        data, sampling=replace(data.sampling, cluster_count=count, shares_clusters=shared, df=df)
    )


def without_clusters(data: PartitionedData) -> PartitionedData:
    """Estimated weights still need each row's place in their sample."""
    scheme, each = data.cohort.study.scheme, Reading((), lambda rows: np.arange(rows.n))
    units = Units(data.cohort, _marking(each, scheme, are_clusters=False)) if scheme else None
    sampling = replace(data.sampling, cluster_count=None, shares_clusters=False)
    return replace(data, units=units, sampling=sampling)


def in_sites(data: PartitionedData, term: RandomTerm, label: str, whole: bool) -> PartitionedData:
    """With the groups of a random intercept, which a fit's parts have as their clusters."""
    node, cohort = data.cohort.learnt(str(term.groups[0])), data.cohort
    columns = columns_in(node)

    def some(rows: ModelData) -> dict[int, Values]:
        return {0: specimen(evaluate(node, rows.cohort), True, rows.rows)}

    plain = replace(data.in_units, units=None)
    groups = plain.parts_with((), columns).total(some, merged)[0].as_text().without_empty_levels()
    groups, count = replace(groups, name=label, data=np.empty(0, np.intp)), len(groups.levels)
    if count >= MOST_LEVELS:
        refuse(f"A random intercept for {MOST_LEVELS:,} groups or more")

    def codes(part: Any) -> Array:
        return evaluate(node, part).as_text().recoded(groups.levels).data.astype(np.intp)

    def with_sites(rows: ModelData) -> ModelData:
        return replace(rows, sites={term.name: replace(groups, data=codes(rows.cohort)[rows.rows])})

    parts = plain.parts_with((), columns)
    sizes = parts.total(lambda rows: np.bincount(codes(rows.cohort)[rows.rows], minlength=count))
    if whole:
        if sizes.max() > (most := regrouping.MOST_BUCKET_ROWS - regrouping.BUCKET_ROWS):
            raise DataError(
                f"One value of {term.name} has {sizes.max():,} rows, and in partitions the limit "
                f"for a random intercept is {most:,}. Groups so large are hardly shrunk, so use "
                f"factor({term.name})."
            )
        cohort = cohort.in_buckets([node], functools.partial(_bucket, codes, _homes(sizes)))
    numbers = Reading((), lambda rows: rows.sites[term.name].data)
    return replace(
        data,
        units=Units(cohort, _marking(numbers, None)),
        sites={term.name: groups},
        site_sizes=sizes,
        with_sites=Reading(columns, with_sites),
    )


def _homes(sizes: Array) -> Array:
    """Each group's bucket, such that no block of the quadrature is parted."""
    homes, rows = np.empty(len(sizes), np.intp), 0
    for groups in block_groups(sizes):
        homes[groups] = rows // regrouping.BUCKET_ROWS
        rows += sizes[groups].sum()
    return homes


def _bucket(codes: Callable[[Any], Array], homes: Array, part: Any) -> Array:
    """Rows that have no group are not used, and may go anywhere."""
    own = codes(part)
    return homes[np.where(own < 0, np.arange(len(own)) % len(homes), own)]


def without_weights(data: PartitionedData) -> PartitionedData:
    sampling = replace(data.sampling, is_weighted=False, has_scheme=False)
    cohort = data.cohort.with_study(weights=None, scheme=None)
    data = replace(data, cohort=cohort, mass=None, units=None, sampling=sampling)
    return in_units(data) if sampling.cluster_count else data


def _with_mass(
    data: PartitionedData, node: Node, kind: str, read: Callable[[Any], Array]
) -> PartitionedData:
    def with_mass(rows: ModelData) -> ModelData:
        own: Any = {kind: read(rows.cohort)[rows.rows]}
        return replace(rows, sampling=replace(rows.sampling, **own))

    return replace(data, mass=Reading(columns_in(node), with_mass))


def _marking(
    numbers: Reading, scheme: Any, *, shared: bool = False, are_clusters: bool = True
) -> Reading:
    whole = scheme and scheme.whole  # which, unlike the scheme, is small enough to send

    def marked(rows: ModelData) -> ModelData:
        units = numbers.of(rows)
        sampling = replace(
            rows.sampling,
            clusters=units if are_clusters else None,
            whole=whole and whole.of_part(rows.cohort, rows.rows, units),
            shares_clusters=shared,
        )
        return replace(rows, sampling=sampling)

    return Reading([*numbers.columns, *(whole.columns if whole else ())], marked)


def _most_listed(data: PartitionedData) -> int:
    """A cluster's information has few entries between two levels of a large factor."""
    width = data.design.width + 1
    dense = width - data.sample.total(lambda rows: rows.design_matrix().coded_width)
    return min(MOST_LISTED_CELLS // (width * dense), MOST_LISTED)


def _keys(nodes: Sequence[Node], rows: ModelData) -> Any:
    return keys_of(nodes, rows.cohort)[rows.rows]


def _groups(rows: ModelData) -> Array:
    return dense_rank(rows.cohort.column(GROUP).to_numpy()[rows.rows].astype(np.intp))[0]


def _census(rows: ModelData) -> tuple[int, Array]:
    """A partition's clusters, and its rows in each stratum of a survey."""
    whole = rows.sampling.whole
    strata = np.empty(0, int) if not whole or whole.strata is None else whole.strata[whole.units]
    return rows.sampling.cluster_count or 0, np.bincount(strata)
