"""A formula met with a partitioned cohort: one design, learnt from all partitions."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.tally import Combinations, Numbers
from covstats.errors import DataError
from covstats.formula.bases import is_curve
from covstats.formula.expression import Source
from covstats.formula.learning import learn
from covstats.formula.model_data import ModelData, design_of, outcome_of, refuse_incomplete
from covstats.formula.outcome import Coding, Outcome, read_outcome
from covstats.formula.rows import complete_rows, lacking
from covstats.formula.specimen import MOST_LEVELS, merged, specimen
from covstats.formula.syntax import Node, columns_in, is_call
from covstats.formula.terms import Formula
from covstats.formula.values import Values
from covstats.formula.variable import (
    Rows,
    Variable,
    describe,
    is_categorical,
    label_of,
    label_of_gap,
    raw_values,
    typed,
)
from covstats.partitions import Partitions, Unheld, add

_UNHELD: Any = Unheld()


@dataclass(frozen=True, eq=False)
class PartitionedData(ModelData):
    """The design and the counts. Whatever would hold a value for each row refuses to be read."""

    cohort: Any
    coding: Coding
    learnt_outcome: Node
    incomplete: tuple[Variable, ...]  # these decide which rows are used, even in a smaller model
    used: int
    outcome_total: float

    @property
    def n(self) -> int:
        return self.used

    @property
    def events(self) -> float:
        return self.outcome_total

    @property
    def parts(self) -> Partitions[ModelData]:
        """The ordinary data of each partition that has a complete row."""
        design, formula, outcome, coding = (
            self.design,
            self.formula,
            self.learnt_outcome,
            self.coding,
        )
        needed = dict.fromkeys([*design.variables, *design.strata, *design.offsets])
        needed |= dict.fromkeys(self.incomplete)

        def data_of(part: Source) -> ModelData | None:
            values = {variable.name: variable.coded(part) for variable in needed}
            found = read_outcome(outcome, part, coding)
            rows = _complete(values, found)
            data = ModelData(design, values, rows, len(part), formula, found.take(rows), {}, {})
            return data if data.n else None

        return self.cohort.parts(columns_in(outcome, *(v.expression for v in needed))).map(data_of)

    def matrix(self) -> Array:
        return _UNHELD[:]

    def centre(self) -> tuple[Any, Array]:
        each = np.sort(self.parts.each(lambda data: data.centre()[1]), axis=0)
        return self.centred(each[(len(each) - 1) // 2]), each[(len(each) - 1) // 2]

    def centred(self, centres: Array) -> Any:
        """A stand-in, whose parts are each partition's data with its matrix."""
        parts = self.parts.map(lambda data: (data, data.centred(centres)))
        return Unheld((self.n, self.design.width), parts)

    @functools.cached_property
    def counts_by_level(self) -> Mapping[str, Array]:
        """For each factor and yes/no variable: the patients, and their outcomes' sum, by level."""
        sizes = {v.name: len(v.levels) or 2 for v in self.design.variables if v.levels or v.binary}

        def count(data: ModelData) -> dict[str, Array]:
            codes = ((name, data.values[name].data[data.rows].astype(np.intp)) for name in sizes)
            return {
                name: np.array(
                    [np.bincount(own, w, sizes[name]) for w in (None, data.outcome.value)]
                )
                for name, own in codes
            }

        return self.parts.total(count)

    @functools.cached_property
    def follow_up(self) -> tuple[ModelData, Combinations]:
        return self.tallied(self.design.strata)

    def tallied(self, factors: Sequence[Variable]) -> tuple[ModelData, Combinations]:
        """A row for each distinct follow-up within the factors, and the count of each."""
        table = self.parts.total(lambda data: Combinations.of(follow_up_keys(data, factors)))
        *codes, entry, time, event = table.columns
        values = {
            factor.name: Values("text", own.astype(np.intp), factor.name, factor.levels)
            for factor, own in zip(factors, codes, strict=True)
        }
        entry = None if self.outcome.entry is None else entry
        outcome = replace(self.outcome, value=event, time=time, entry=entry)
        rows, total = np.arange(len(time)), len(time) + self.total - self.n
        data = ModelData(self.design, values, rows, total, self.formula, outcome, self.missing, {})
        return data, table


def follow_up_keys(data: ModelData, factors: Sequence[Variable]) -> list[Array]:
    outcome, codes = data.outcome, [data.values[f.name].data[data.rows] for f in factors]
    entry = np.zeros(data.n) if outcome.entry is None else outcome.entry
    return [*codes, entry, outcome.times, outcome.value]


def partitioned_data(
    formula: Formula, source: Source, coding: Coding, categorical: bool
) -> PartitionedData:
    """`model_data`, from one pass for the levels and counts, and a few for each spline."""
    outcome = learn(outcome_of(formula), source)
    nodes = (*formula.variables, *formula.strata, *formula.offsets)
    learnt = {node: learn(node, source) for node in nodes}
    grouped = {
        node: node in formula.strata or is_categorical(node, source, categorical) for node in nodes
    }

    def read(part: Source) -> tuple[dict[Any, Values], Outcome, Rows]:
        values = {node: raw_values(expression, part) for node, expression in learnt.items()}
        found = read_outcome(outcome, part, coding)
        return values, found, _complete(values, found)

    def survey(item: tuple[dict[Any, Values], Outcome, Rows]) -> tuple[Any, ...]:
        values, found, rows = item
        gaps = np.array(
            [found.missing.sum(), *(np.count_nonzero(v.missing) for v in values.values())]
        )
        value = found.value[rows]
        specimens = {node: specimen(own, grouped[node], rows) for node, own in values.items()}
        return specimens, (len(value), value.sum(), gaps, [(value.any(), unheld(found))])

    parts = source.parts(columns_in(outcome, *learnt.values())).map(read)
    if not len(source):
        refuse_incomplete({}, 0)
    specimens, counts = parts.total(survey, lambda a, b: (merged(a[0], b[0]), add(a[1], b[1])))
    used, events, gaps, outcomes = counts
    labels = ["the outcome", *(label_of_gap(node, source) for node in nodes)]
    missing = {label: int(count) for label, count in zip(labels, gaps, strict=True) if count}
    if not used:
        refuse_incomplete(missing, len(source))

    variables = {}
    for node in nodes:
        values = typed(node, specimens[node], grouped[node])
        if node in formula.offsets:
            values = Values("number", values.numbers())
        elif is_curve(node):  # five numbers that have the quartiles of all
            values = replace(values, data=_quartiles(parts, node)[[0, 0, 1, 2, 2]])
        variables[node] = describe(node, learnt[node], values, source)[0]
        if len(variables[node].levels) >= MOST_LEVELS:
            raise DataError(f"{node} has too many levels. The limit is {MOST_LEVELS - 1:,}.")
    named = max(outcomes, key=lambda pair: pair[0])[1]  # as a partition with events spells it
    return PartitionedData(
        design=design_of(formula, variables, source, used, categorical),
        values=_UNHELD,
        rows=_UNHELD,
        total=len(source),
        formula=formula,
        outcome=as_written(named, formula.outcome, source),
        missing=missing,
        extras={},
        cohort=source,
        coding=coding,
        learnt_outcome=outcome,
        incomplete=tuple(variables[n] for n, count in zip(nodes, gaps[1:], strict=True) if count),
        used=used,
        outcome_total=float(events),
    )


def unheld(outcome: Outcome) -> Outcome:
    """An outcome's names, without its rows."""
    rows = (name for name in ("value", "time", "entry") if getattr(outcome, name) is not None)
    return replace(outcome, **dict.fromkeys(rows, _UNHELD))


def as_written(outcome: Outcome, node: Any, source: Source) -> Outcome:
    """Named as the formula has it, not by the constants that were learnt for it."""
    status = dict(node.keywords).get("event", node.args[-1]) if is_call(node, "Surv") else node
    label = label_of(status, source)
    definition = outcome.definition.replace(outcome.label, label)
    return replace(outcome, label=label, definition=definition)


def _quartiles(parts: Partitions[Any], node: Node) -> Array:
    complete = parts.map(lambda item: item[0][node].numbers()[item[2]])
    return Numbers(complete, str(node)).tally().quantile([0.25, 0.5, 0.75])


def _complete(values: Mapping[Any, Values], outcome: Outcome) -> Rows:
    unknown = outcome.missing
    return complete_rows(lacking(values) | ({"~": unknown} if unknown.any() else {}))
