"""A cohort that is too large for memory: a lazy list of ordinary cohorts, and their counts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from covstats.cohort.base import BaseCohort
from covstats.cohort.history import Criterion, Verb
from covstats.cohort.identifiers import without_ids
from covstats.engine.blocks import Array
from covstats.errors import DataError
from covstats.formula import Node, Values, columns_in, evaluate, from_pandas
from covstats.formula.specimen import end_to_end, merged, specimen
from covstats.partitions import Partitions, load_dask, refuse
from covstats.result import Exclusion, Sample

# From the names of the columns that are wanted, to cohorts in memory that hold at least those.
Loader = Callable[[set[str]], Partitions[Any]]


@dataclass(frozen=True, eq=False)
class LazyRows:
    load: Loader
    columns: tuple[str, ...]
    count: Callable[[], int]  # of the rows at their source
    origin: object
    divisions: tuple[Any, ...] | None = None
    rules: tuple[Any, ...] = ()  # what has narrowed them: each rule, and which side if a split


def rows_of_dask(frame: Any, to_cohort: Callable[[pd.DataFrame], BaseCohort]) -> LazyRows:
    names = list(frame.columns)
    if len(set(names)) < len(names) or not all(isinstance(n, str) for n in names):
        raise DataError("The columns of a Dask DataFrame need different names, as text.")

    @functools.cache
    def delayed(*columns: str) -> list[Any]:
        # Optimising would join partitions, and more of them the fewer columns are read.
        return frame[list(columns) or names[:1]].simplify().to_delayed(optimize_graph=False)

    def load(wanted: set[str]) -> Partitions[BaseCohort]:
        return Partitions(delayed(*(n for n in names if n in wanted))).map(to_cohort)

    divisions = frame.divisions if frame.known_divisions else None
    origin = load_dask().base.tokenize(frame)
    return LazyRows(load, tuple(names), functools.cache(frame.__len__), origin, divisions)


class LazyCohort(BaseCohort):
    """Whatever needs the rows in one place refuses."""

    partitioned = True
    _rows: LazyRows

    @property
    def _frame(self) -> pd.DataFrame:
        refuse()

    def __len__(self) -> int:
        return self.sample().n

    def __repr__(self) -> str:
        return super().__repr__().removesuffix(">") + ", in partitions>"

    def sample(self, analysis: str = "", *lost: Exclusion, events: int | None = None) -> Sample:
        """The rows are counted only now, because that may take a pass over them."""
        return replace(super().sample(analysis, *lost, events=events), loaded=self._rows.count())

    def gathered(self) -> pd.DataFrame:
        names = self.columns
        frames = self._rows.load(set(names)).each(lambda part: part.frame[names])
        return end_to_end([frame for frame in frames if len(frame)] or frames[:1])

    def parts(self, columns: Collection[str]) -> Partitions[Any]:
        """The partitions that have rows, with at least these columns."""
        for name in columns:
            if name in self.faults:
                self.column(name)
        self.require(*columns)
        facts = self._facts()
        return self._rows.load(set(columns)).map(lambda p: p.evolve(**facts) if len(p) else None)

    def lazily(self, columns: Collection[str], answer: Callable[[Any], Any], meta: Any) -> Any:
        """A pandas answer like `meta` for each partition, as a lazy Dask one."""
        facts = self._facts()
        parts = self._rows.load(set(columns)).map(
            lambda part: answer(part.evolve(**facts)) if len(part) else meta
        )
        return parts.lazily(meta, self._rows.divisions)

    def _facts(self) -> dict[str, Any]:
        """What each partition is told, so that it is read alike and is not prepared again."""
        return {"labels": self.labels, "functions": self.functions, "preparation": self.preparation}

    def specimen(self, node: Node, categorical: bool = True) -> Values:
        found = self.parts(columns_in(node)).total(
            lambda part: {0: specimen(evaluate(node, part), categorical)}, merged
        )
        return found[0] if found else from_pandas(pd.Series([], dtype=float), str(node))

    def share_in(self, training: BaseCohort) -> float | None:
        """1 if these rows are all among those, 0 if none is, and None if that is not known."""
        if not isinstance(training, LazyCohort) or training.origin != self.origin:
            return None
        for own, other in itertools.zip_longest(self._rows.rules, training._rows.rules):
            if own != other and other is not None:
                return 0 if own is not None and own[0] == other[0] else None
        return 1

    def computing(self, name: str, reads: Collection[str], add: Callable[[Any], Any]) -> Self:
        self.parts(reads)  # refuses a column that is absent or has a fault
        load = self._rows.load

        def step(part: BaseCohort) -> BaseCohort:
            return add(part) if len(part) else part.with_columns({name: np.empty(0)})

        def added(wanted: set[str]) -> Partitions[Any]:
            return load({*(wanted - {name}), *reads}).map(step) if name in wanted else load(wanted)

        names = tuple(dict.fromkeys([*self.columns, name]))
        faults = {column: fault for column, fault in self.faults.items() if column != name}
        return self.evolve(_rows=replace(self._rows, load=added, columns=names), faults=faults)

    def divided(
        self, reads: Collection[str], picks: Callable[[Any], Array], rule: Any
    ) -> tuple[Self, Self, int]:
        count = int(self.parts(reads).total(lambda part: picks(part).sum()) or 0)
        rest = self._where(reads, lambda part: ~picks(part), (rule, False))
        return rest, self._where(reads, picks, (rule, True)), count

    def eligible(self, verb: Verb, condition: str, label: str | None) -> Self:
        node = self.learnt(condition)

        def met(part: BaseCohort) -> Array:
            return evaluate(node, part).logicals()

        counts = self.parts(columns_in(node)).total(lambda part: Criterion.counts(verb, met(part)))
        failed, unknown = counts or (0, 0)
        rule = Criterion(verb, condition, label, failed, unknown, self.name)
        kept = self._where(columns_in(node), lambda p: rule.keeps(met(p)), (rule, None))
        told = replace(rule, condition=without_ids(condition, self))
        return kept.evolve(exclusions=(*self.exclusions, *told.exclusions)).noting(told)

    def _where(self, reads: Collection[str], keeps: Callable[[Any], Array], rule: Any) -> Self:
        load = self._rows.load

        def kept(wanted: set[str]) -> Partitions[Any]:
            return load({*wanted, *reads}).map(lambda p: p.take(keeps(p)) if len(p) else p)

        return self.evolve(_rows=replace(self._rows, load=kept, rules=(*self._rows.rules, rule)))

    def _selected(self, names: Mapping[str, str]) -> LazyRows:
        load, old = self._rows.load, {new: name for name, new in names.items()}

        def renamed(wanted: set[str]) -> Partitions[Any]:
            new = {old[name]: name for name in wanted & old.keys()}
            return load(set(new)).map(lambda part: part.selecting(new))

        same = all(name == new for name, new in names.items())
        return replace(self._rows, load=load if same else renamed, columns=tuple(old))
