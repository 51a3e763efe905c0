"""A formula met with a partitioned cohort: one design, learnt from all partitions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.sandwich import Sampling, SamplingTotals
from covstats.engine.tally import Combinations
from covstats.errors import DataError
from covstats.facts import Weighting
from covstats.formula.bases import is_curve
from covstats.formula.design import Design
from covstats.formula.expression import Source, observations_of
from covstats.formula.learning import learn
from covstats.formula.model_data import (
    ModelData,
    OutcomeReader,
    RowCounts,
    design_of,
    narrowed,
    outcome_of,
    refuse_incomplete,
)
from covstats.formula.outcome import Outcome
from covstats.formula.rows import complete_rows, lacking
from covstats.formula.specimen import MOST_LEVELS, end_to_end, merged, specimen
from covstats.formula.syntax import Node, columns_in, is_call
from covstats.formula.terms import Formula
from covstats.formula.values import Values
from covstats.formula.variable import (
    Rows,
    Variable,
    describe,
    is_categorical,
    label_of,
    labels_of_gaps,
    raw_values,
    typed,
)
from covstats.partitions import NEEDS_ALL_ROWS, Partitions, add, refuse

_FEWEST_DRAWN, _MOST_CELLS_DRAWN = 100_000, 12_000_000


class Reading(NamedTuple):
    """Something that is worked out in each partition, and the further columns that it needs."""

    columns: Sequence[str]
    of: Callable[[Any], Any]


class Units(NamedTuple):
    """Partitions whose data also say which rows are independent."""

    cohort: Any
    marked: Reading  # from a partition's `ModelData`, the same with that said


@dataclass(frozen=True, eq=False)
class PartitionedData:
    """The design and the counts of rows that lie in partitions, each of which is a `ModelData`."""

    design: Design
    formula: Formula
    outcome: Outcome  # its names, with no rows
    missing: Mapping[str, int]
    cohort: Any
    read: Callable[[Any], Outcome]  # a partition's outcome
    outcome_columns: Sequence[str]
    incomplete: tuple[Variable, ...]  # these decide which rows are used, even in a smaller model
    n: int
    total: int
    events: float
    drawn: Any  # a cohort in memory, of a few complete rows from every partition
    counts: RowCounts
    gaps: Sequence[Reading] = ()  # masks of further rows that are left out
    sampling: SamplingTotals = field(default_factory=SamplingTotals)
    weighting: Weighting = field(default_factory=Weighting)
    mass: Reading | None = None  # from the rows' data, the same with weights or frequencies
    units: Units | None = None
    sites: Mapping[str, Values] = field(default_factory=dict)  # their levels, with no rows
    site_sizes: Array = field(default_factory=lambda: np.empty(0, int))  # the rows of each
    with_sites: Reading | None = None  # from the rows' data, the same with their `sites`
    by_patient: bool = True  # the `parts` hold whole patients, and not the `units`

    @property
    def parts(self) -> Partitions[ModelData]:
        """The data of each partition that has a complete row."""
        return self.parts_with([*self.design.variables, *self.design.offsets])

    @property
    def in_units(self) -> PartitionedData:
        """For a fit, whose parts need to know their clusters and not their patients."""
        return replace(self, by_patient=False)

    @property
    def sample(self) -> Partitions[ModelData]:
        """The data of the rows that were drawn, which give a fit its centres and its start."""
        return replace(self, cohort=self.drawn, gaps=(), with_sites=None, by_patient=True).parts

    def parts_with(
        self, variables: Sequence[Variable], columns: Sequence[str] = ()
    ) -> Partitions[ModelData]:
        """The `parts`, for a pass that needs just these variables, the strata and `columns`."""
        design, formula, read, gaps, n = self.design, self.formula, self.read, self.gaps, self.n
        needed = dict.fromkeys([*variables, *design.strata])
        needed |= dict.fromkeys(self.incomplete)
        load, steps = self.cohort.patient_parts, [*filter(None, [self.mass, self.with_sites])]
        if not self.by_patient:
            load = (self.units or self).cohort.parts
            steps += [self.units.marked] if self.units else []

        def data_of(part: Any) -> ModelData | None:
            values, found = {v.name: v.coded(part) for v in needed}, read(part)
            rows = _complete(values, found, [gap.of(part) for gap in gaps])
            data = ModelData(
                design, values, rows, len(part), formula, found.take(rows), {}, part, among=n
            )
            if not data.n:
                return None
            if (patients := part.repeating_patients) is not None:
                data = replace(data, sampling=Sampling(patients=patients[rows]))
            for step in steps:
                data = step.of(data)
            return data

        columns = [*columns, *self.outcome_columns, *columns_in(*(v.expression for v in needed))]
        return load([*columns, *_columns_of(*gaps, *steps)]).map(data_of)

    def in_memory(self, purpose: str = NEEDS_ALL_ROWS) -> NoReturn:
        refuse(purpose)

    def with_terms(self, names: Sequence[str]) -> PartitionedData:
        return narrowed(self, names)

    def centres(self) -> Array:
        return self.sample.total(lambda data: data.centre()[1])

    @property
    def follow_up(self) -> ModelData:
        """Rows that have every time, event and stratum."""
        return self.distinct_follow_ups[0]

    @functools.cached_property
    def distinct_follow_ups(self) -> tuple[ModelData, Combinations]:
        """A row for each, with its frequency and the sum of any weights; and their table."""
        strata = self.design.strata

        def tallies(data: ModelData) -> tuple[Any, ...]:
            keys, own = follow_up_keys(data, strata), data.sampling
            counts = [own.frequencies, own.weights] if own.is_weighted else [own.frequencies]
            return tuple(Combinations.of(keys, each) for each in counts)

        counts, *weighted = replace(self.in_units, units=None).parts_with(()).total(tallies)
        sampling = Sampling(weighted[0].counts if weighted else None, counts.counts)
        return self.tallied(strata, counts.columns, sampling), counts

    def tallied(
        self, factors: Sequence[Variable], keys: Sequence[Array], sampling: Sampling
    ) -> ModelData:
        """Rows in memory that stand for all, from their `follow_up_keys`."""
        *codes, start, time, event = keys
        values = {
            factor.name: Values("text", own.astype(np.intp), factor.name, factor.levels)
            for factor, own in zip(factors, codes, strict=True)
        }
        entry = None if self.outcome.entry is None else start
        outcome = replace(self.outcome, value=event, time=time, entry=entry)
        rows, total = np.arange(len(time)), len(time) + self.total - self.n
        data = ModelData(
            self.design, values, rows, total, self.formula, outcome, self.missing, self.cohort
        )
        return replace(data, sampling=sampling, weighting=self.weighting)


def follow_up_keys(data: ModelData, factors: Sequence[Variable]) -> list[Array]:
    outcome, codes = data.outcome, [data.values[f.name].data[data.rows] for f in factors]
    entry = np.zeros(data.n) if outcome.entry is None else outcome.entry
    return [*codes, entry, outcome.times, outcome.value]


def partitioned_data(
    formula: Formula,
    source: Source,
    read_outcome: OutcomeReader,
    categorical: bool,
    gaps: Mapping[str, Reading],
    weights: Sequence[str],
) -> PartitionedData:
    """`model_data`, from one pass for the levels and counts, and a few for each spline.

    The rows that are drawn keep the columns of the `weights` or frequencies.
    """
    outcome = learn(outcome_of(formula), source)
    nodes = dict.fromkeys([*formula.variables, *formula.strata, *formula.offsets])
    learnt = {node: learn(node, source) for node in nodes}
    grouped = {
        node: node in formula.strata or is_categorical(node, source, categorical) for node in nodes
    }

    def read(part: Source) -> tuple[dict[Any, Values], Outcome, Rows, Source]:
        values = {node: raw_values(expression, part) for node, expression in learnt.items()}
        found = read_outcome(outcome, part)
        return (
            values,
            found,
            _complete(values, found, [gap.of(part) for gap in gaps.values()]),
            part,
        )

    def survey(item: tuple[dict[Any, Values], Outcome, Rows, Source]) -> tuple[Any, ...]:
        values, found, rows, part = item
        masks = [found.missing, *(own.missing for own in values.values())]
        lacks = np.array([*map(np.count_nonzero, masks + [g.of(part) for g in gaps.values()])])
        value = found.value[rows]
        specimens = {node: specimen(own, grouped[node], rows) for node, own in values.items()}
        spelling = value.any(), found.take(np.arange(0))
        return specimens, (
            len(value),
            value.sum(),
            lacks,
            [spelling],
            _draw(part, rows, share, [*columns, *weights]),
        )

    columns = columns_in(outcome, *learnt.values())
    needs = [*columns, *weights, *_columns_of(*gaps.values())]
    parts = source.parts(needs).map(read)
    if not len(source):
        refuse_incomplete({}, 0)
    # With one row in 100, a fit to many rows takes about three steps.
    size = min(max(len(source) / 100, _FEWEST_DRAWN), _MOST_CELLS_DRAWN / len(columns))
    share = min(size / len(source), 0.05)
    specimens, counts = parts.total(survey, lambda a, b: (merged(a[0], b[0]), add(a[1], b[1])))
    used, events, lacks, outcomes, drawn = counts
    labels = ["the outcome", *labels_of_gaps(nodes, source).values(), *gaps]
    missing = {label: int(count) for label, count in zip(labels, lacks, strict=True) if count}
    if not used:
        refuse_incomplete(missing, len(source))

    variables = {}
    for node in nodes:
        values = typed(node, specimens[node], grouped[node])
        if node in formula.offsets:
            values = Values("number", values.numbers())
        elif is_curve(node):  # five numbers that have the quartiles of all
            values = replace(values, data=_quartiles(source, needs, read, node)[[0, 0, 1, 2, 2]])
        variables[node] = describe(node, learnt[node], values, source)[0]
        if len(variables[node].levels) >= MOST_LEVELS:
            raise DataError(f"{node} has too many levels. The limit is {MOST_LEVELS - 1:,}.")
    named = max(outcomes, key=lambda pair: pair[0])[1]  # as a partition with events spells it
    return PartitionedData(
        design=design_of(formula, variables, source, used, categorical),
        total=len(source),
        formula=formula,
        outcome=as_written(named, formula.outcome, source),
        missing=missing,
        cohort=source,
        read=functools.partial(read_outcome, outcome),
        outcome_columns=columns_in(outcome),
        incomplete=tuple(variables[n] for n, count in zip(nodes, lacks[1:], strict=False) if count),
        n=used,
        events=float(events),
        drawn=drawn[0].evolve(_rows=end_to_end([part.frame for part in drawn])),
        counts=RowCounts(used, float(events), used, used),
        gaps=[gap for label, gap in gaps.items() if label in missing],
    )


def as_written(outcome: Outcome, node: Any, source: Source) -> Outcome:
    """Named as the formula has it, not by the constants that were learnt for it."""
    status = dict(node.keywords).get("event", node.args[-1]) if is_call(node, "Surv") else node
    label = label_of(status, source)
    definition = outcome.definition.replace(outcome.label, label)
    return replace(outcome, label=label, definition=definition)


def _draw(part: Any, rows: Rows, share: float, columns: Sequence[str]) -> list[Any]:
    complete = np.arange(len(part))[rows]
    drawn = np.random.default_rng(0).choice(complete, math.ceil(share * len(complete)), False)
    return [part.take(np.sort(drawn)).selecting({x: x for x in columns})] if len(drawn) else []


def _columns_of(*readings: Reading) -> list[str]:
    return [name for reading in readings for name in reading.columns]


def _quartiles(
    source: Source, needs: Sequence[str], read: Callable[[Any], Any], node: Node
) -> Array:
    def complete(part: Source) -> tuple[Array, Rows]:
        values, _, rows, _ = read(part)
        return values[node].numbers(), rows

    return observations_of(source, needs, complete, node).tally().quantile([0.25, 0.5, 0.75])


def _complete(values: Mapping[Any, Values], outcome: Outcome, gaps: Sequence[Array]) -> Rows:
    masks = {f"~{k}": mask for k, mask in enumerate([outcome.missing, *gaps]) if mask.any()}
    return complete_rows(lacking(values) | masks)
