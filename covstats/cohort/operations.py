"""The steps that prepare a cohort's columns, as plain data that a model file can hold."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from covstats.errors import FormulaError
from covstats.formula import Name, Node, columns_in, is_call, level_name, parse
from covstats.formula.syntax import Call, renamed
from covstats.prose import in_sentence, listing
from covstats.result import Method, MethodTopic


@dataclass(frozen=True, kw_only=True)
class Change(Method):
    """A sentence of the methods on how one column was made from another, or from itself."""

    column: str
    source: str = ""
    cohort: str = ""  # its name at the time
    label: str = field(default="", compare=False)  # the column's
    words: str = field(default="", compare=False)  # a definition, if it can be told without code

    @property
    def step(self) -> Described:
        """As a step. A version 1 model file holds no more than this of a recoding."""
        return Described(self.column, self.text, (self.source,) if self.source else (), self.topic)


@dataclass(frozen=True)
class Operation(ABC):
    """One step, which gives `column` its values. Two are equal if they do the same thing."""

    column: str
    # Whether the file had a column of this name.
    replaces: bool = field(default=False, kw_only=True, compare=False)
    # Whether the column's steps, up to this one, leave prepared rows as they are.
    harmless: bool = field(default=False, kw_only=True, compare=False)

    @property
    def sources(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return (self.column,)

    @property
    def in_place(self) -> bool:
        """Whether raw and prepared data both have the column, so that they look alike."""
        return self.replaces or self.column in self.sources

    @property
    @abstractmethod
    def sentence(self) -> str:
        """What the methods say of it."""

    @property
    def method(self) -> Change:
        source = self.sources[0] if self.sources else ""
        return Change("preparation", self.sentence, column=self.column, source=source)

    @property
    def key(self) -> Hashable:
        """What to look for among the `known_as` of a cohort's steps, to see whether it has this."""
        return self

    @property
    def known_as(self) -> set[Hashable]:
        return {self.key, (self.column, self.sentence)}

    @property
    def is_declaration(self) -> bool:
        """derive(urea="urea") changes nothing, and says that urea is prepared already."""
        return False

    @property
    def is_limit(self) -> bool:
        """pmin(age, 90) is harmless on its face, which is all that a version 1 file shows."""
        return False

    def repeatable(self, functions: Collection[str] = ()) -> bool:
        """Whether it can be taken on other rows, given these of the analyst's functions."""
        return True

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(self, column=names.get(self.column, self.column))


@dataclass(frozen=True)
class MissingCodes(Operation):
    codes: tuple[str, ...]
    harmless: bool = field(default=True, kw_only=True, compare=False)

    @property
    def sentence(self) -> str:
        return f"In {self.column}, {listing(self.codes)} stood for a missing value."

    @property
    def method(self) -> Change:
        return replace(super().method, topic="missing_codes", detail=listing(self.codes))


@dataclass(frozen=True)
class Definition(Operation):
    """`derive`. With only its first two fields it is what a version 1 model file holds."""

    expression: str  # as written, but without identifiers
    learnt: str = ""  # with its means and quantiles written in, if it has any
    functions: tuple[str, ...] = ()  # the analyst's own, which it calls
    withheld: bool = False  # it names patients, so it cannot be repeated
    outlying: bool = field(default=False, compare=False)  # it learnt one patient's extreme value

    @property
    def node(self) -> Node:
        try:
            return parse(self.learnt or self.expression)
        except FormulaError:  # a column's plain name
            return Name(self.expression)

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(columns_in(self.node))

    @property
    def is_declaration(self) -> bool:
        return self.node == Name(self.column)

    @property
    def is_limit(self) -> bool:
        if self.replaces:  # then it was judged on the rows, with the steps before it
            return False
        node = self.node
        while isinstance(node, Call) and is_call(node, "pmin", "pmax"):
            varying = [arg for arg in node.args if columns_in(arg)]
            if len(varying) != 1:
                return False
            node = varying[0]
        return node == Name(self.column)

    @property
    def sentence(self) -> str:
        return f"We defined {self.column} as {self.expression}."

    @property
    def method(self) -> Change:
        return replace(super().method, detail=f"{self.column} <- {self.expression}")

    @property
    def key(self) -> Hashable:
        return self.column, str(self.node)

    @property
    def known_as(self) -> set[Hashable]:
        return {self.key, replace(self, learnt="").key}

    def repeatable(self, functions: Collection[str] = ()) -> bool:
        return not self.withheld and all(name in functions for name in self.functions)

    def renamed(self, names: Mapping[str, str]) -> Self:
        def text(node: Node) -> str:
            return str(renamed(node, lambda name: names.get(name, name)))

        written, learnt = text(replace(self, learnt="").node), self.learnt and text(self.node)
        return replace(super().renamed(names), expression=written, learnt=learnt)


@dataclass(frozen=True)
class Recoding(Operation):
    values: tuple[tuple[str, Any], ...]  # each old level, and a number, text, truth or None

    @property
    def is_disjoint(self) -> bool:
        """Whether no new value would be recoded again."""
        new = {old: None if value is None else level_name(value) for old, value in self.values}
        return all(new.get(value, value) == value for value in new.values() if value is not None)

    @property
    def sentence(self) -> str:
        changes = (
            f"{old} as {'missing' if new is None else level_name(new)}" for old, new in self.values
        )
        return f"{self.column} was recoded: {'; '.join(changes)}."


@dataclass(frozen=True)
class Pooling(Operation):
    below: int
    into: str
    levels: tuple[str, ...]  # those that remain. The rare ones are not named.

    @property
    def sentence(self) -> str:
        return (
            f"Levels of {self.column} with fewer patients than {self.below:,} were pooled as "
            f'"{self.into}".'
        )


@dataclass(frozen=True)
class Banding(Operation):
    source: str  # an expression
    edges: tuple[float, ...]
    label: str = field(default="", compare=False)  # what the methods call the source

    @property
    def node(self) -> Node:
        return Definition(self.column, self.source).node

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(columns_in(self.node))

    @property
    def levels(self) -> tuple[str, ...]:
        whole = all(edge >= 0 and edge == int(edge) for edge in self.edges)
        shown = [level_name(edge) for edge in self.edges]
        inner = [_band_name(low, high, whole) for low, high in itertools.pairwise(shown)]
        return (f"<{shown[0]}", *inner, f"{shown[-1]}+")

    @property
    def sentence(self) -> str:
        return f"We grouped {in_sentence(self.label or self.source)} as {listing(self.levels)}."

    def renamed(self, names: Mapping[str, str]) -> Self:
        source = Definition(self.column, self.source).renamed(names).expression
        return replace(super().renamed(names), source=source)


@dataclass(frozen=True)
class Renaming(Operation):
    source: str

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,)

    @property
    def sentence(self) -> str:
        return f"{self.source} was renamed {self.column}."

    def renamed(self, names: Mapping[str, str]) -> Self:
        return replace(super().renamed(names), source=names.get(self.source, self.source))


@dataclass(frozen=True)
class Described(Operation):
    """A step that is known only in words, such as a version 1 model file's "change".

    It cannot be repeated. One that is `harmless` lets its column be taken as it is.
    """

    text: str
    reads: tuple[str, ...] = ()
    topic: MethodTopic = "preparation"

    @property
    def sources(self) -> tuple[str, ...]:
        return self.reads

    @property
    def sentence(self) -> str:
        return self.text

    @property
    def method(self) -> Change:
        return replace(super().method, topic=self.topic)

    @property
    def key(self) -> Hashable:
        return self.column, self.text

    def repeatable(self, functions: Collection[str] = ()) -> bool:
        return False

    def renamed(self, names: Mapping[str, str]) -> Self:
        reads = tuple(names.get(name, name) for name in self.reads)
        return replace(super().renamed(names), reads=reads)


Preparation = tuple[Operation, ...]


def _band_name(low: str, high: str, whole: bool) -> str:
    if not whole:
        return f"{low} to <{high}"
    last = int(high) - 1
    return low if last == int(low) else f"{low}-{last}"


def behind(steps: Sequence[Operation], columns: Iterable[str]) -> Preparation:
    """The steps that lead to these columns, in their order."""
    needed, found = set(columns), []
    for step in reversed(steps):
        if step.column in needed:
            needed.discard(step.column)
            needed.update(step.sources)
            found.append(step)
    return tuple(reversed(found))


def origins(steps: Sequence[Operation], columns: Iterable[str]) -> set[str]:
    """The file's columns from which these were made."""
    found = set(columns)
    for step in reversed(behind(steps, found)):
        found = found - {step.column} | set(step.sources)
    return found


def dependents(steps: Sequence[Operation], column: str) -> set[str]:
    """The other columns that were derived from this one, directly or not."""
    return {step.column for _, step in derived_from(under_later_names(steps), [column])}


def derived_from(steps: Preparation, columns: Collection[str]) -> list[tuple[int, Operation]]:
    """The steps, with their places, by which other columns follow these.

    A column that is changed under its own name stays a variable in its own right.
    """
    made_at = {step.column: k for k, step in enumerate(steps) if step.column not in step.sources}
    reached, found = set[str](), []
    for k, step in enumerate(steps):
        name = step.column
        if name in columns:
            continue
        set_here = [c for c in step.sources if c in columns and made_at.get(c, -1) < k]
        follows = set_here or reached.intersection(step.sources)
        if name in reached if name in step.sources else follows:
            reached.add(name)
            found.append((k, step))
        else:
            reached.discard(name)
    return [
        (k, step)
        for k, step in found
        if k >= made_at.get(step.column, 0) and step.column in reached
    ]


def under_later_names(
    steps: Sequence[Operation], present: Collection[str] | None = None
) -> Preparation:
    """The steps as if each column had always had its new name, if that is `present`."""
    names: dict[str, str] = {}
    found = []
    for step in reversed(steps):
        new = names.get(step.column, step.column)
        if isinstance(step, Renaming) and not step.in_place and (present is None or new in present):
            names[step.source] = new
        elif names.keys() & {step.column, *step.sources}:
            found.append(step.renamed(names))
        else:
            found.append(step)
    return tuple(reversed(found))
