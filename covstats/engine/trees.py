"""Decision trees as plain arrays, which many rows walk down together."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covstats.engine.blocks import Array

_WALKERS = 16_384  # pairs of a row and a tree that step together, few enough to stay in the cache
_LATER_STEPS = 3


class _Paths(NamedTuple):
    """Node n is at 2n, so that a comparison need only be added to find the way on."""

    column: Array
    cut: Array
    onward: Array
    is_branch: Array
    usual_depth: int


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees laid end to end. A node's left child follows it, and a leaf is its own right child."""

    roots: Array
    column: Array
    right: Array
    number: Array  # a leaf's answer, or a branch's cut: a value above it goes right

    @functools.cached_property
    def is_leaf(self) -> Array:
        return self.right == np.arange(len(self.right))

    def leaves(self, x: Array) -> Iterator[Array]:
        """For each tree in turn, the leaf that each row reaches."""
        paths, cells, rows = self._paths, x.ravel(), len(x)
        together = max(min(_WALKERS // max(rows, 1), len(self.roots)), 1)
        row_starts = np.tile(np.arange(rows) * x.shape[1], together)
        for first in range(0, len(self.roots), together):
            roots = self.roots[first : first + together]
            starts = row_starts[: len(roots) * rows]
            nodes = _walked(paths, cells, starts, (2 * roots).repeat(rows), paths.usual_depth)
            going = np.flatnonzero(paths.is_branch.take(nodes))
            while len(going):
                nodes[going] = at = _walked(paths, cells, starts[going], nodes[going], _LATER_STEPS)
                going = going[paths.is_branch.take(at)]
            yield from (nodes >> 1).reshape(len(roots), rows)

    def check_trees(self) -> None:
        """Refuse arrays that are not trees, in which a walk might never end."""
        branches = np.flatnonzero(~self.is_leaf)
        reached = np.concatenate([self.roots, branches + 1, self.right[branches]])
        if (self.right[branches] < branches).any():
            raise ValueError("a tree has a loop")
        if not (
            np.array_equal(np.sort(reached), np.arange(len(self.right)))
            and self.column.shape == self.number.shape == self.right.shape
            and (self.column >= 0).all()
            and (np.diff(self.roots) > 0).all()
            and (np.maximum.accumulate(self.right)[self.roots[1:] - 1] < self.roots[1:]).all()
        ):
            raise ValueError("its trees do not fit together")

    @functools.cached_property
    def _paths(self) -> _Paths:
        left = np.arange(len(self.right)) + ~self.is_leaf
        level, branches = self.roots, []
        while len(level := level[~self.is_leaf[level]]):
            branches.append(len(level))
            level = np.concatenate([level + 1, self.right[level]])
        return _Paths(
            self.column.astype(np.intp).repeat(2),
            self.number.repeat(2),
            2 * np.column_stack([left, self.right]).ravel(),
            (~self.is_leaf).repeat(2),
            int(np.argmax(branches or [0])) + 1,
        )


def _walked(paths: _Paths, cells: Array, starts: Array, nodes: Array, steps: int) -> Array:
    for _ in range(steps):
        values = cells.take(paths.column.take(nodes) + starts)
        nodes = paths.onward.take(nodes + (values > paths.cut.take(nodes)))
    return nodes
