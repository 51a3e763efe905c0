"""Which column a name means. The name `age` finds AGE, if no other column could be meant."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace

from covstats.formula.syntax import Call, Constant, Name, Node, parse

# R's T and F never find a column t or f: `flag == T` must not be compared with the time.
_CONSTANTS = {"T": Constant(True, "T"), "F": Constant(False, "F"), "pi": Constant(math.pi, "pi")}


class Columns:
    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)

    def alike(self, name: str) -> list[str]:
        return [column for column in self.names if column.casefold() == name.casefold()]

    def find(self, name: str) -> str:
        """The column of this name, or else the only one in another letter case, or the name."""
        if name in self.names or name in ("T", "F"):
            return name
        alike = self.alike(name)
        return alike[0] if len(alike) == 1 else name

    def renaming(self, wanted: Collection[str]) -> dict[str, str]:
        """The new names under which these columns would be spelt as they are `wanted`."""
        found = {self.find(name): name for name in sorted(wanted)}
        return {column: name for column, name in found.items() if column not in wanted}

    def resolve(self, node: Node) -> Node:
        """The expression with its columns as the data spell them, and R's T, F and pi."""
        if isinstance(node, Call):
            keywords = tuple((key, self.resolve(value)) for key, value in node.keywords)
            return replace(node, args=tuple(map(self.resolve, node.args)), keywords=keywords)
        if not isinstance(node, Name):
            return node
        if node.name in _CONSTANTS and not self.alike(node.name):
            return _CONSTANTS[node.name]
        return Name(self.find(node.name))

    def parse(self, text: str) -> Node:
        """An expression, or a column's plain name, which needs no backticks."""
        if isinstance(text, str) and (name := self.find(text)) in self.names:
            return Name(name)
        return self.resolve(parse(text))
