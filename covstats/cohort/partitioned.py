"""A cohort that is too large for memory: a lazy list of ordinary cohorts, and their counts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from covstats.cohort import splitting
from covstats.cohort.cohort import Cohort
from covstats.cohort.columns import by_column
from covstats.cohort.history import Criterion, Definition
from covstats.engine.blocks import Array
from covstats.errors import DataError, OptionError
from covstats.formula import Node, Values, columns_in, evaluate, from_pandas
from covstats.formula.specimen import merged, merged_levels, specimen
from covstats.partitions import Partitions, load_dask, refuse

# From the names of the columns that are wanted, to partitions that hold at least those.
Loader = Callable[[set[str]], Partitions[Cohort]]

_FACTS = ("labels", "references", "functions", "faults", "history", "study")


class PartitionedCohort(Cohort):
    """What `cs.Cohort` makes of a Dask DataFrame, and `cs.read` of a folder of Parquet files.

    A verb that needs the rows in one place refuses. `collect` brings them there.
    """

    partitioned = True

    _load: Loader
    _names: tuple[str, ...]
    _count: Callable[[], int]
    _divisions: tuple[Any, ...] | None
    rules: tuple[Any, ...]  # what has narrowed it: each rule, and which side of it if a split

    def __init__(self, frame: Any, *, id: str | None = None, name: str = "") -> None:
        names = list(frame.columns)
        if len(set(names)) < len(names) or not all(isinstance(n, str) for n in names):
            raise DataError("The columns of a Dask DataFrame need different names, as text.")

        @functools.cache
        def delayed(*columns: str) -> list[Any]:
            return frame[list(columns) or names[:1]].to_delayed()

        def load(wanted: set[str]) -> Partitions[Cohort]:
            return Partitions(delayed(*(n for n in names if n in wanted))).map(Cohort)

        divisions = frame.divisions if frame.known_divisions else None
        self._begin(
            load,
            names,
            functools.cache(frame.__len__),
            load_dask().base.tokenize(frame),
            divisions,
            id,
            name,
        )

    def _begin(
        self,
        load: Loader,
        names: Sequence[str],
        count: Callable[[], int],
        origin: object,
        divisions: tuple[Any, ...] | None,
        id: str | None,
        name: str,
    ) -> None:
        facts = {k: v for k, v in vars(Cohort(pd.DataFrame(), name=name)).items() if k != "_frame"}
        vars(self).update(
            facts, _load=load, _names=tuple(names), _count=count, _divisions=divisions,
            origin=origin, rules=(),
        )  # fmt: skip
        if id is not None:
            self.identify(id)

    @property
    def _frame(self) -> pd.DataFrame:
        refuse()

    @property
    def loaded(self) -> int:
        return self._count()

    @property
    def frame(self) -> Any:
        """The rows as a lazy Dask DataFrame."""
        return self.lazily(self.columns, _frame_of(self.columns), self._shell().frame)

    @property
    def columns(self) -> list[str]:
        return list(self._names)

    def __len__(self) -> int:
        return self.sample().n

    def __repr__(self) -> str:
        return super().__repr__().removesuffix(">") + ", in partitions>"

    def collect(self) -> Cohort:
        frames = self._load(set(self._names)).each(_frame_of(self.columns))
        frames = [frame for frame in frames if len(frame)] or frames[:1]
        for name in self._names:
            if all(isinstance(frame[name].dtype, pd.CategoricalDtype) for frame in frames):
                each = (list(frame[name].cat.categories) for frame in frames)
                levels = functools.reduce(merged_levels, each)
                frames = [f.assign(**{name: f[name].cat.set_categories(levels)}) for f in frames]
        return self._shell().evolve(_frame=pd.concat(frames), loaded=self.loaded)

    def derive(self, columns: Mapping[str, str] | None = None, /, **named: str) -> Self:
        cohort = self
        for name, expression in by_column(columns, named).items():
            node = cohort.learnt(expression)
            reads, step = columns_in(node), functools.partial(_derived, name, node)
            cohort.parts(reads).map(step).total(len)  # so that a fault shows now, not in a fit
            cohort = cohort._adding(name, reads, step)
            faults = {column: fault for column, fault in cohort.faults.items() if column != name}
            cohort = cohort.evolve(faults=faults).noting(Definition(name, expression))
        return cohort

    def band(self, column: str, edges: Sequence[float], into: str | None = None) -> Self:
        told = self._by_shell(lambda shell: shell.band(column, edges, into))
        name = into or f"{column}_band"
        return told._adding(name, [column], lambda part: part.band(column, edges, into))

    def identify(self, column: str) -> Self:
        raise OptionError(
            "A partitioned cohort takes no id, because a patient's rows could lie anywhere. Give "
            f"it one row for each patient, and leave the id out with drop({column!r})."
        )

    def label(self, labels: Mapping[str, str] | None = None, /, **named: str) -> Self:
        return self._by_shell(lambda shell: shell.label(labels, **named))

    def keep(self, *columns: str | Iterable[str]) -> Self:
        return self._by_shell(lambda shell: shell.keep(*columns))

    def drop(self, *columns: str | Iterable[str]) -> Self:
        return self._by_shell(lambda shell: shell.drop(*columns))

    def rename(self, names: Mapping[str, str] | None = None, /, **named: str) -> Self:
        renamed, load = self._by_shell(lambda shell: shell.rename(names, **named)), self._load
        old = dict(zip(renamed.columns, self.columns, strict=True))

        def under_new_names(wanted: set[str]) -> Partitions[Cohort]:
            new = {old[name]: name for name in wanted & old.keys()}
            return load(set(new)).map(lambda part: part.keep(new).rename(new))

        return renamed.evolve(_load=under_new_names)

    # The rest is for the analyses that are built on a cohort.

    def parts(self, columns: Collection[str]) -> Partitions[Cohort]:
        """The partitions that have rows, with at least these columns."""
        shell = self._shell()
        for name in columns:
            shell.column(name)
        facts = {"labels": self.labels, "functions": self.functions}
        return self._load(set(columns)).map(lambda p: p.evolve(**facts) if len(p) else None)

    def lazily(self, columns: Collection[str], answer: Callable[[Cohort], Any], meta: Any) -> Any:
        """A pandas answer like `meta` for each partition, as a lazy Dask one."""
        functions = self.functions
        parts = self._load(set(columns)).map(
            lambda part: answer(part.evolve(functions=functions)) if len(part) else meta
        )
        return parts.lazily(meta, self._divisions)

    def unchecked(self, name: str) -> pd.Series:
        self._shell().unchecked(name)
        refuse()

    def specimen(self, node: Node, categorical: bool = True) -> Values:
        found = self.parts(columns_in(node)).total(
            lambda part: {0: specimen(evaluate(node, part), categorical)}, merged
        )
        return found[0] if found else from_pandas(pd.Series([], dtype=float), str(node))

    def sides(self, test: float | str, stratify: str | None, seed: int) -> tuple[Self, Self, int]:
        """A random split is drawn within each partition."""
        node = self.learnt(test) if isinstance(test, str) else None
        by = None if stratify is None else self.learnt(stratify)

        def in_test(part: Cohort) -> Array:
            if node is not None:
                return splitting.known(evaluate(node, part).logicals(), str(test))
            levels = None if by is None else evaluate(by, part).as_text().data
            return splitting.at_random(levels, float(test), seed, np.arange(len(part)))

        reads = columns_in(*filter(None, [node, by]))
        tested = int(self.parts(reads).total(lambda part: in_test(part).sum()) or 0)
        rule = (test, stratify, seed)
        train = self._where(reads, lambda part: ~in_test(part), (rule, False))
        return train, self._where(reads, in_test, (rule, True)), tested

    def share_in(self, training: Cohort) -> float | None:
        """1 if these rows are all among those, 0 if none is, and None if that is not known."""
        if not isinstance(training, PartitionedCohort) or training.origin != self.origin:
            return None
        for own, other in itertools.zip_longest(self.rules, training.rules):
            if own != other and other is not None:
                return 0 if own is not None and own[0] == other[0] else None
        return 1

    def _eligible(self, verb: Any, condition: str, label: str | None) -> Self:
        node = self.learnt(condition)

        def met(part: Cohort) -> Array:
            return evaluate(node, part).logicals()

        counts = self.parts(columns_in(node)).total(lambda part: Criterion.counts(verb, met(part)))
        rule = Criterion(verb, condition, label, *(counts or (0, 0)))
        kept = self._where(columns_in(node), lambda p: rule.keeps(met(p)), (rule, None))
        return kept.evolve(exclusions=(*self.exclusions, *rule.exclusions)).noting(rule)

    def _where(self, reads: Collection[str], keeps: Callable[[Cohort], Array], rule: Any) -> Self:
        load = self._load

        def kept(wanted: set[str]) -> Partitions[Cohort]:
            return load({*wanted, *reads}).map(lambda p: p.take(keeps(p)) if len(p) else p)

        return self.evolve(_load=kept, rules=(*self.rules, rule))

    def _adding(self, name: str, reads: Collection[str], step: Callable[[Cohort], Cohort]) -> Self:
        load = self._load

        def added(wanted: set[str]) -> Partitions[Cohort]:
            return load({*(wanted - {name}), *reads}).map(step) if name in wanted else load(wanted)

        return self.evolve(_load=added, _names=tuple(dict.fromkeys([*self._names, name])))

    def _shell(self) -> Cohort:
        """An ordinary cohort with no rows, but with all that is known of this one."""
        shell = Cohort(pd.DataFrame(np.empty((0, len(self._names))), columns=self.columns))
        return shell.evolve(**{k: v for k, v in vars(self).items() if k in vars(shell)})

    def _by_shell(self, verb: Callable[[Cohort], Cohort]) -> Self:
        shell = verb(self._shell())
        return self.evolve(_names=tuple(shell.columns), **{k: getattr(shell, k) for k in _FACTS})


def _derived(name: str, node: Node, part: Cohort) -> Cohort:
    return part.with_columns({name: evaluate(node, part).to_pandas() if len(part) else []})


def _frame_of(names: list[str]) -> Callable[[Cohort], pd.DataFrame]:
    return lambda part: part.frame[names]
