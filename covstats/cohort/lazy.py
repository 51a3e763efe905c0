"""A cohort that is too large for memory: a lazy list of ordinary cohorts, and their counts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from covstats.cohort import regrouping
from covstats.cohort.base import BaseCohort
from covstats.cohort.history import Criterion, Verb
from covstats.cohort.identifiers import without_ids
from covstats.cohort.regrouping import GROUP, Buckets, Loader
from covstats.cohort.study import StudyDesign, check_identified
from covstats.engine.blocks import Array
from covstats.errors import DataError
from covstats.formula import Name, Node, Values, columns_in, evaluate, from_pandas
from covstats.formula.specimen import end_to_end, merged, specimen
from covstats.partitions import Partitions, load_dask, refuse
from covstats.result import Exclusion, Sample

MOST_REPEATS = 2_000_000  # the rows of a partition, once its frequencies are written out


@dataclass(frozen=True, eq=False)
class LazyRows:
    load: Loader
    columns: tuple[str, ...]
    count: Callable[[], int]  # of the rows at their source
    origin: object
    divisions: tuple[Any, ...] | None = None
    rules: tuple[Any, ...] = ()  # what has narrowed them: each rule, and which side if a split
    hidden: frozenset[str] = frozenset()  # columns of a study design, which no verb can reach

    @functools.cached_property
    def groupings(self) -> dict[tuple[Node, ...], Gathered]:
        return {}

    @functools.cached_property
    def sizes(self) -> list[int]:
        """The rows of each partition."""
        return self.load(set()).sizes(len)

    def adding(self, name: str, reads: Collection[str], add: Callable[[Any], Any]) -> LazyRows:
        load = self.load

        def step(part: BaseCohort) -> BaseCohort:
            return add(part) if len(part) else part.with_columns({name: np.empty(0)})

        def added(wanted: set[str]) -> Partitions[Any]:
            return load({*(wanted - {name}), *reads}).map(step) if name in wanted else load(wanted)

        return replace(self, load=added)


class Gathered(NamedTuple):
    """Rows whose partitions hold whole groups, which the column `GROUP` numbers."""

    rows: LazyRows
    groups: int
    ungrouped: int  # the rows whose group is missing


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
    to_cohort: ClassVar[Any]  # makes a cohort in memory of a frame

    @property
    def _frame(self) -> pd.DataFrame:
        refuse()

    def __len__(self) -> int:
        return Sample("", self._rows.count(), self.exclusions).n

    def __repr__(self) -> str:
        return super().__repr__().removesuffix(">") + ", in partitions>"

    def sample(self, analysis: str = "", *lost: Exclusion, events: int | None = None) -> Sample:
        """The rows are counted only now, because that may take a pass over them."""
        return replace(super().sample(analysis, *lost, events=events), loaded=self._rows.count())

    def gathered(self) -> pd.DataFrame:
        names = [*self.columns, *sorted(self._rows.hidden)]
        frames = self._rows.load(set(names)).each(lambda part: part.frame[names])
        return end_to_end([frame for frame in frames if len(frame)] or frames[:1])

    def parts(self, columns: Collection[str]) -> Partitions[Any]:
        """The partitions that have rows, with at least these columns."""
        for name in columns:
            if name in self.faults:
                self.column(name)
        self.require(*(name for name in columns if name not in self._rows.hidden))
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

    def hiding(self, name: str, reads: Collection[str], read: Callable[[Any], Any]) -> Self:
        """With a hidden column, which `read` gives from the columns as they now are."""
        self.parts(reads)
        rows = self._rows.adding(name, reads, lambda part: part.with_columns({name: read(part)}))
        return self.evolve(_rows=replace(rows, hidden=rows.hidden | {name}))

    def by_group(self, nodes: Sequence[Node]) -> Self:
        """With the rows that share the values of these learnt expressions in one partition."""
        return self.evolve(_rows=self._gathered(tuple(nodes)).rows)

    def in_buckets(self, nodes: Sequence[Node], bucket_of: Callable[[Any], Array]) -> Self:
        """The same, in the partitions that `bucket_of` chooses by those columns."""
        rows = self._rows
        load = Buckets(rows.load, nodes, bucket_of, type(self).to_cohort).load
        return self.evolve(
            _rows=replace(rows, load=load, divisions=None, hidden=rows.hidden | {GROUP})
        )

    def _gathered(self, nodes: tuple[Node, ...]) -> Gathered:
        """Rows move only if some group lies in several partitions."""
        if nodes not in self._rows.groupings:
            buckets = -(-max(len(self), 1) // regrouping.BUCKET_ROWS)
            here = self.hiding(
                GROUP, columns_in(*nodes), functools.partial(regrouping.groups_in, nodes)
            )
            moved = self.in_buckets(nodes, functools.partial(regrouping.by_hash, nodes, buckets))
            before, after = (
                own.parts([GROUP]).total(regrouping.census) or (0, 0) for own in (here, moved)
            )
            self._rows.groupings[nodes] = Gathered(
                (here if before == after else moved)._rows, *after
            )
        return self._rows.groupings[nodes]

    # The study design

    @property
    def patient_groups(self) -> Gathered:
        return self._gathered((Name(str(self.id)),))

    @property
    def headcount(self) -> int:
        if self.id is None or self.id in self.faults or not len(self):
            return len(self)
        return self.patient_groups.groups + self.patient_groups.ungrouped

    @property
    def has_repeats(self) -> bool:
        return self.id is not None and self.headcount < len(self)

    @property
    def repeating_patients(self) -> None:
        if self.has_repeats:
            refuse("With several rows for a patient, this analysis")

    def observations(self, columns: Collection[str], among: Any = slice(None)) -> Any:
        """Of a specimen, which was made of the observations alone."""
        return among

    def whole_sample(self, rows: Any = slice(None)) -> None:
        if self.study.scheme:
            refuse("With a survey's design or estimated weights, this analysis")

    def refuse_design(self, analysis: str) -> None:
        if self.study.balanced:
            refuse(f"With estimated weights, {analysis}", "and fit the score after collect()")
        if self.study.scheme:
            refuse(f"With a survey's design, {analysis}")
        for option in self.study.sampling:
            refuse(f"With {option}=, {analysis}")
        if self.has_repeats:
            refuse(f"With several rows for a patient, {analysis}")

    def patient_parts(self, columns: Collection[str]) -> Partitions[Any]:
        if not self.has_repeats:
            return self.parts(columns)
        parts = self.evolve(_rows=self.patient_groups.rows).parts([*columns, GROUP])
        return parts.map(_identified)

    def counted_parts(self, columns: Collection[str]) -> Partitions[Any]:
        if not self.study.frequencies:
            return self.patient_parts(columns)
        node = self.learnt(self.study.frequencies)
        parts = self.patient_parts([*columns, *columns_in(node)])
        return parts.map(lambda part: part.with_study(frequencies=str(node)))

    def repeated(self) -> Self:
        if not self.study.frequencies:
            return self
        if self.has_repeats:
            refuse("With several rows for a patient, an analysis with frequencies=")
        node, load, facts = self.learnt(self.study.frequencies), self._rows.load, self._facts()
        totals = self.counted_parts(()).each(lambda part: int(part.frequencies().sum()))
        if max(totals, default=0) > MOST_REPEATS:
            raise DataError(
                f"The frequencies of one partition add up to {max(totals):,}. This analysis has to "
                f"count them one by one, which is limited to {MOST_REPEATS:,} in each."
            )

        def copies(part: BaseCohort) -> BaseCohort:
            counted = part.evolve(**facts, study=StudyDesign(frequencies=str(node)))
            return counted.repeated() if len(part) else part

        def repeats(wanted: set[str]) -> Partitions[Any]:
            return load({*wanted, *columns_in(node)}).map(copies)

        rows = replace(self._rows, load=repeats, count=lambda: sum(totals), divisions=None)
        study = replace(self.study, id=None, frequencies=None)
        return self.evolve(_rows=rows, exclusions=(), study=study, tabulated=self.study)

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
        names = tuple(dict.fromkeys([*self.columns, name]))
        faults = {column: fault for column, fault in self.faults.items() if column != name}
        rows = replace(self._rows.adding(name, reads, add), columns=names)
        return self.evolve(_rows=rows, faults=faults)

    def divided(
        self, reads: Collection[str], picks: Callable[[Any], Array], rule: Any
    ) -> tuple[Self, Self, int]:
        whole, picked = self, picks
        if self.has_repeats:  # no patient may be on both sides
            check_identified(self, self.patient_groups.ungrouped)
            whole, reads = self.evolve(_rows=self.patient_groups.rows), [*reads, GROUP]
            picked = lambda part: picks(_identified(part))  # noqa: E731
        count = int(whole.parts(reads).total(lambda part: picked(part).sum()) or 0)
        rest = whole._where(reads, lambda part: ~picked(part), (rule, False))
        return rest, whole._where(reads, picked, (rule, True)), count

    def marked(self, chosen: Array, rule: Any = None) -> Self:
        rows = self._rows
        load, masks = rows.load, np.split(chosen, np.cumsum(rows.sizes)[:-1])

        def kept(wanted: set[str]) -> Partitions[Any]:
            return load(wanted).beside(masks).map(lambda pair: pair[0].take(pair[1]))

        rules = (*rows.rules, rule or (object(), None))
        return self.evolve(_rows=replace(rows, load=kept, rules=rules))

    def without(self, reason: str, reads: Collection[str], goes: Callable[[Any], Array]) -> Self:
        steps = self._losses(reads, lambda part: part.losing({reason: goes(part)}))
        if not any(step.rows for step in steps):
            return self
        kept = self._where(reads, lambda part: ~goes(part), (object(), None))
        return kept.evolve(exclusions=(*self.exclusions, *steps))

    def _losses(self, reads: Collection[str], lines: Callable[[Any], Any]) -> list[Exclusion]:
        """Lines of the flow, from those of each partition."""
        repeats = self.has_repeats

        def added(*own: Exclusion) -> Exclusion:
            patients = sum(one.rows if one.patients is None else one.patients for one in own)
            rows = sum(one.rows for one in own)
            return replace(own[0], rows=rows, patients=patients if repeats else None)

        return [added(*own) for own in zip(*self.patient_parts(reads).each(lines), strict=True)]

    def eligible(self, verb: Verb, condition: str, label: str | None) -> Self:
        node = self.learnt(condition)

        def met(part: BaseCohort) -> Array:
            return evaluate(node, part).logicals()

        counts = self.parts(columns_in(node)).total(lambda part: Criterion.counts(verb, met(part)))
        failed, unknown = counts or (0, 0)
        rule = Criterion(verb, condition, label, failed, unknown, self.name)
        kept = self._where(columns_in(node), lambda p: rule.keeps(met(p)), (rule, None))
        told = replace(rule, condition=without_ids(condition, self))
        steps = told.exclusions
        if self.has_repeats:
            steps = self._losses(columns_in(node), lambda part: part.failing(told, met(part)))
        return kept.evolve(exclusions=(*self.exclusions, *steps)).noting(told)

    def _where(self, reads: Collection[str], keeps: Callable[[Any], Array], rule: Any) -> Self:
        load = self._rows.load

        def kept(wanted: set[str]) -> Partitions[Any]:
            return load({*wanted, *reads}).map(lambda p: p.take(keeps(p)) if len(p) else p)

        return self.evolve(_rows=replace(self._rows, load=kept, rules=(*self._rows.rules, rule)))

    def _selected(self, names: Mapping[str, str]) -> LazyRows:
        load, old = self._rows.load, {new: name for name, new in names.items()}

        hidden = self._rows.hidden

        def renamed(wanted: set[str]) -> Partitions[Any]:
            new = {old[name]: name for name in wanted & old.keys()}
            new |= {name: name for name in wanted & hidden}
            return load(set(new)).map(lambda part: part.selecting(new))

        same = all(name == new for name, new in names.items())
        return replace(self._rows, load=load if same else renamed, columns=tuple(old))


def _identified(part: BaseCohort) -> BaseCohort:
    return part.with_study(id=GROUP)
