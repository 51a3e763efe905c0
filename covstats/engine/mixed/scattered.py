"""One random intercept for rows that lie in partitions, as the sums that are made in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from covstats.engine.blocks import Array
from covstats.engine.matrix import DesignMatrix
from covstats.engine.maximum import Maximum
from covstats.engine.mixed.integrated import Density, GroupSums, Observations
from covstats.engine.mixed.quadrature import Quadrature, block_groups, blocks_of, sums_over
from covstats.engine.mixed.restricted import NormalEquations
from covstats.engine.mixed.structure import Structure
from covstats.engine.sandwich import added_by_row
from covstats.partitions import Partitions


def intercepts(codes: Array) -> Structure:
    return Structure([(codes, np.ones((len(codes), 1)))])


def summed_equations(
    structure: Structure, parts: Partitions[tuple[Array, DesignMatrix, Array, Array]]
) -> NormalEquations:
    """From each partition's groups, columns, weights and outcome."""

    def sums(part: tuple[Array, DesignMatrix, Array, Array]) -> tuple[Array, ...]:
        own = NormalEquations.of(intercepts(part[0]), *part[1:])
        return own.grams[0, 0], own.products, own.squares

    grams, products, squares = parts.total(sums, _by_group)
    return NormalEquations(structure, grams[None, None], products, squares)


@dataclass(frozen=True, eq=False)
class ScatteredRows:
    """Each partition's observations, with their groups' numbers."""

    parts: Partitions[tuple[Observations, Array]]
    width: int

    @classmethod
    def of(cls, likelihood: Any, density: Density) -> ScatteredRows:
        """From a GLM whose parts have the groups as their clusters."""

        def own(part: Any) -> tuple[Observations, Array]:
            rows = Observations(density, part.matrix, part.y, part.weights, part.offset)
            return rows, part.sampling.clusters

        return cls(likelihood.parts.map(own), likelihood.shape[1])


class ScatteredQuadrature(Quadrature):
    """Each partition holds whole blocks. Their modes and numbers of nodes are kept here."""

    def __init__(
        self, structure: Structure, rows: ScatteredRows, plain: Maximum, sizes: Array
    ) -> None:
        super().__init__(structure, rows, plain)
        self.plan, self.nodes = block_groups(sizes), dict[int, int]()

    def group_sums(self, at: Array, ancillary: Array) -> Callable[[Array], GroupSums]:
        def sums_at(effects: Array) -> GroupSums:
            def own(part: tuple[Observations, Array]) -> tuple[Array, ...]:
                rows, codes = part
                with np.errstate(all="ignore"):
                    eta = rows.fixed(at) + effects[codes]
                    found = GroupSums.of(intercepts(codes), rows, eta, ancillary)
                return np.array([found.loglik]), found.scores, found.grams[0, 0]

            (loglik,), scores, grams = self.rows.parts.total(own, _by_group)
            return GroupSums(loglik, scores, grams[None, None])

        return sums_at

    def stand_in(self, at: Array, found: GroupSums) -> NormalEquations:
        effects, ancillary = at[-1] * self.u, at[self.ancillary]

        def weighted(part: tuple[Observations, Array]) -> tuple[Any, ...]:
            rows, codes = part
            weights = rows.terms(rows.fixed(at) + effects[codes], ancillary)[2]
            return codes, rows.x, weights, 0 * weights

        return summed_equations(self.structure, self.rows.parts.map(weighted))

    def block_sums(self, at: Array, curvature: bool) -> tuple[Any, ...]:
        plan, nodes, modes = self.plan, self.nodes, self.u

        def own(part: tuple[Observations, Array]) -> tuple[Any, ...]:
            blocks, moved = blocks_of(*part, plan), modes.copy()
            for place, block in blocks.items():
                block.nodes = nodes.get(place, block.nodes)
            sums = sums_over([*blocks.values()], at, moved, curvature)
            return sums, [(k, block.nodes, moved[block.groups]) for k, block in blocks.items()]

        sums, states = self.rows.parts.total(own)
        for place, count, found in states:
            self.nodes[place], self.u[plan[place]] = count, found
        return tuple(sums)


def _by_group(first: tuple[Array, ...], second: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(map(added_by_row, first, second))
