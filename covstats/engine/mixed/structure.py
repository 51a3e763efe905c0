"""The random effects' design Z, and the algebra of their precision.

The effects are Λu, where u is standard normal and Λ is lower triangular within each term, as in
Bates et al. (2015). A variance of zero, or a correlation of 1, is then an ordinary value of Λ.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse

from covstats.engine.blocks import Array, group_totals
from covstats.engine.matrix import DesignMatrix, indicators
from covstats.engine.ranks import dense_rank
from covstats.errors import DataError

MAX_CROSSED, MAX_CROSSED_CELLS = 3_000, 50_000_000


class Structure:
    """Each term is its groups' codes, numbered from 0, with the columns that vary between them.

    Effects lie one column after another. A *cell* is the rows that share every group.
    """

    def __init__(self, terms: Sequence[tuple[Array, Array]]) -> None:
        # Orthonormal columns make the search blind to a slope's unit and origin.
        roots: list[Any] = [np.linalg.qr(z / np.sqrt(len(z)), "r") for _, z in terms]
        self.basis = linalg.block_diag(*(np.linalg.inv(r) * np.sign(r.diagonal()) for r in roots))
        self.z = self.basis.T @ np.vstack([z.T for _, z in terms])
        self.codes = [codes for codes, z in terms for _ in z.T]
        self.sizes = [int(codes.max()) + 1 for codes in self.codes]
        edges = itertools.accumulate(self.sizes, initial=0)
        self.spans = [slice(*pair) for pair in itertools.pairwise(edges)]
        self.term = np.repeat(np.arange(len(terms)), [z.shape[1] for _, z in terms])
        self.free = np.nonzero(np.tril(self.term[:, None] == self.term))  # the entries of Λ
        self.cells = terms[0][0]
        for codes, _ in terms[1:]:
            self.cells = dense_rank(self.cells * (int(codes.max()) + 1) + codes)[0]
        self.cell_codes = [_by_code(self.cells, codes) for codes in self.codes]
        self._find_nesting()
        self._columns = self._transposed()

    def _find_nesting(self) -> None:
        """A chain of columns whose groups each lie within the next one's. The rest are crossed."""
        self.chain: list[int] = []
        self.crossed: dict[int, Array] = {}  # by column, each cell's place among their effects
        self.parents: dict[tuple[int, int], Array] = {}
        self.width = 0  # of the crossed effects
        for b in np.argsort(np.negative(self.sizes), kind="stable").tolist():
            own = self.cell_codes[b]
            parents = {(a, b): _by_code(self.cell_codes[a], own) for a in self.chain}
            if all((up[self.cell_codes[a]] == own).all() for (a, _), up in parents.items()):
                self.chain.append(b)
                self.parents |= parents
            else:
                self.crossed[b] = self.width + own
                self.width += self.sizes[b]
        if self.width > MAX_CROSSED or self.width * sum(self.sizes) > MAX_CROSSED_CELLS:
            raise DataError(
                f"{self.width:,} random effects are crossed with {sum(self.sizes) - self.width:,} "
                f"others. The limits are {MAX_CROSSED:,}, and {MAX_CROSSED_CELLS:,} when "
                "multiplied by all the effects. Pool groups, or nest them, as in (1 | a/b)."
            )
        self.up = {
            (a, b): indicators(up, self.sizes[b]).T.tocsr() for (a, b), up in self.parents.items()
        }

    @property
    def is_one_intercept(self) -> bool:
        return len(self.z) == 1 and np.ptp(self.z) == 0

    def start(self, deviation: float) -> Array:
        return deviation * np.equal(*self.free)

    def principal_axes(self, covariance: Array) -> tuple[Array, Array]:
        """The variances along each term's axes, largest first, and those axes."""
        variances, axes = np.empty(len(self.z)), np.zeros_like(covariance)
        for own in (np.flatnonzero(self.term == k) for k in np.unique(self.term)):
            among = np.ix_(own, own[::-1])
            variances[own[::-1]], axes[among] = np.linalg.eigh(covariance[np.ix_(own, own)])
        return variances.clip(0), axes

    def turned(self, axes: Array) -> Structure:
        """The same model, with each term's columns along other orthogonal axes."""
        turned = copy.copy(self)
        turned.basis, turned.z = self.basis @ axes, axes.T @ self.z
        turned._columns = turned._transposed()
        return turned

    def factor(self, theta: Array) -> Array:
        """Λ, from its free entries."""
        factor = np.zeros((len(self.z), len(self.z)))
        factor[self.free] = theta
        return factor

    def components(self, theta: Array) -> Array:
        """The variances and covariances of the user's own columns, in the places of `theta`."""
        root = self.basis @ self.factor(theta)
        return (root @ root.T)[self.free]

    def times(self, factor: Array, effects: Array) -> Array:
        """A small matrix such as Λ, applied to each group's effects."""
        product = np.empty(effects.shape)
        for a, span in enumerate(self.spans):
            np.multiply(factor[a, a], effects[span], out=product[span])
        for a, b in zip(*np.nonzero(factor), strict=True):
            if a != b:
                product[self.spans[a]] += factor[a, b] * effects[self.spans[b]]
        return product

    def spread(self, effects: Array) -> Array:
        """Z times the effects: what they add to each row."""
        return self._columns.T @ effects

    def added(self, effects: Array) -> Array:
        """The same for effects on the user's own columns."""
        return self.spread(self.times(np.linalg.inv(self.basis), effects))

    def absorbed(self, grams: Array, products: Array, components: Array) -> Array:
        """From Z'WZ and Z'WX: the effects that each column would be given as an outcome."""
        lower, inverse = self.factor(components[: len(self.free[0])]), np.linalg.inv(self.basis)
        covariance = inverse @ (lower + np.tril(lower, -1).T) @ inverse.T
        variances, axes = self.principal_axes(covariance)
        factor = axes * np.sqrt(variances)
        precision = Precision(self, grams, factor)
        shrunk = precision.solve(self.times(factor.T, products))
        return self.times(self.basis @ factor, shrunk)

    def totals(self, values: Array) -> Array:
        """Z' times a value for each row."""
        return self._columns @ values

    def products(self, x: DesignMatrix, weights: Array) -> Array:
        """Z'WX."""
        found = np.zeros((sum(self.sizes), x.shape[1]))
        for span, codes, z in zip(self.spans, self.codes, self.z, strict=True):
            found[span] = group_totals(x, codes, weights * z).dense()
        return found

    def grams(self, weights: Array) -> Array:
        """Z'WZ within each cell: columns by columns by cells."""
        grams = np.empty((len(self.z), len(self.z), len(self.cell_codes[0])))
        for a, b in itertools.combinations_with_replacement(range(len(self.z)), 2):
            grams[a, b] = grams[b, a] = np.bincount(self.cells, weights * self.z[a] * self.z[b])
        return grams

    def _transposed(self) -> Any:
        """Z', which is sparse."""
        places = np.column_stack([c + s.start for c, s in zip(self.codes, self.spans, strict=True)])
        starts = np.arange(0, places.size + 1, len(self.z))
        found = self.z.T.ravel(), places.ravel(), starts
        return sparse.csc_array(found, (sum(self.sizes), len(places)))


class Precision:
    """Λ'Z'WZΛ + I, factorised. A nested column's block is diagonal when its turn comes."""

    def __init__(self, structure: Structure, grams: Array, factor: Array) -> None:
        self.structure, self.factor = structure, factor
        chain, crossed, width = structure.chain, structure.crossed, structure.width
        cells, codes = _sandwiched(factor.T, grams), structure.cell_codes

        def with_crossed(a: int, own: Array, size: int) -> Array:
            found = np.zeros(size * width)
            for c, places in crossed.items():
                found += np.bincount(own * width + places, cells[a, c], len(found))
            return found.reshape(size, width)

        pairs = itertools.combinations_with_replacement(chain, 2)
        links = {(a, b): np.bincount(codes[a], cells[a, b]) + (a == b) for a, b in pairs}
        tails = {a: with_crossed(a, codes[a], structure.sizes[a]) for a in chain}
        rest = sum((with_crossed(c, own, width) for c, own in crossed.items()), np.eye(width))
        self.pivots, self.links, self.tails = {}, {}, {}
        for turn, a in enumerate(chain):
            self.pivots[a], later = links[a, a], chain[turn + 1 :]
            self.links[a] = {b: links[a, b] / links[a, a] for b in later}
            self.tails[a] = tails[a] / links[a, a][:, None]
            rest -= tails[a].T @ self.tails[a]
            for b, c in itertools.combinations_with_replacement(later, 2):
                links[b, c] -= structure.up[a, b] @ (links[a, b] * self.links[a][c])
            for b in later if width else ():
                tails[b] -= structure.up[a, b] @ (links[a, b][:, None] * self.tails[a])
        self.root = np.linalg.cholesky(rest) if width else rest
        pivots = *self.pivots.values(), self.root.diagonal() ** 2
        self.log_determinant = float(sum(np.log(own).sum() for own in pivots))

    def _eliminated(self, found: Array) -> tuple[list[Array], Array]:
        """Forward substitution, in place: the parts of each column, and the crossed ones'."""
        structure = self.structure
        parts = [found[span] for span in structure.spans]
        rest = np.concatenate([found[:0], *(parts[c] for c in structure.crossed)])
        for a in structure.chain:
            for b, link in self.links[a].items():
                parts[b] -= structure.up[a, b] @ (link[:, None] * parts[a])
            if structure.width:
                rest -= self.tails[a].T @ parts[a]
        return parts, rest

    def explained(self, right: Array) -> Array:
        """`right.T @ solve(right)` in half the work. It overwrites `right`."""
        parts, rest = self._eliminated(right)
        for a, pivots in self.pivots.items():
            parts[a] /= np.sqrt(pivots)[:, None]
        parts = [parts[a] for a in self.pivots]
        if self.structure.width:
            parts.append(linalg.solve_triangular(self.root, rest, lower=True, check_finite=False))
        return np.add.reduce([part.T @ part for part in parts])

    def solve(self, right: Array) -> Array:
        structure, found = self.structure, right.reshape(len(right), -1).copy()
        parts, rest = self._eliminated(found)
        if structure.width:
            rest = linalg.cho_solve((self.root, True), rest, check_finite=False)
        for c, places in structure.crossed.items():
            parts[c][:] = rest[places.min() : places.max() + 1]
        for a in reversed(structure.chain):
            parts[a] /= self.pivots[a][:, None]
            if structure.width:
                parts[a] -= self.tails[a] @ rest
            for b, link in self.links[a].items():
                parts[a] -= link[:, None] * parts[b][structure.parents[a, b]]
        return found.reshape(right.shape)

    def covariances(self) -> Array:
        """The inverse among each cell's own effects, by Takahashi's recurrence."""
        structure = self.structure
        crossed, codes = structure.crossed, structure.cell_codes
        inverse: dict[tuple[int, int], Array] = {}
        tails: dict[int, Array] = {}
        rest = np.linalg.inv(self.root)
        rest = rest.T @ rest
        found = np.empty((len(codes), len(codes), len(codes[0])))
        for c, d in itertools.product(crossed, repeat=2):
            found[c, d] = rest[crossed[c], crossed[d]]
        for a in reversed(structure.chain):
            links, own = self.links[a], self.tails[a]
            up = {b: structure.parents[a, b] for b in links}
            tails[a] = -own @ rest - sum(links[b][:, None] * tails[b][up[b]] for b in links)
            for b in links:
                inverse[a, b] = -np.einsum("ij,ij->i", own, tails[b][up[b]])
                for c, link in links.items():
                    pair = (b, c) if (b, c) in inverse else (c, b)
                    inverse[a, b] -= link * inverse[pair][up[pair[0]]]
            inverse[a, a] = 1 / self.pivots[a] - np.einsum("ij,ij->i", own, tails[a])
            inverse[a, a] -= sum(link * inverse[a, b] for b, link in links.items())
            for b in (a, *links):
                found[a, b] = found[b, a] = inverse[a, b][codes[a]]
            for c, places in crossed.items():
                found[a, c] = found[c, a] = tails[a][codes[a], places]
        return found

    def row_variances(self, covariances: Array) -> Array:
        """That of what the effects add to each row."""
        z, cells = self.structure.z, self.structure.cells
        return np.einsum("ai,abi,bi->i", z, _sandwiched(self.factor, covariances)[..., cells], z)

    def effects(self, u: Array) -> tuple[Array, Array]:
        """The effects on the user's own columns, with their standard deviations given the data."""
        structure, root = self.structure, self.structure.basis @ self.factor
        cells = _sandwiched(root, self.covariances())
        variances = [_by_code(codes, cells[a, a]) for a, codes in enumerate(structure.cell_codes)]
        return structure.times(root, u), np.sqrt(np.concatenate(variances).clip(0))


def _sandwiched(bread: Array, cells: Array) -> Array:
    """BAB' for each cell's A."""
    pairs = (bread[:, None, :, None] * bread[:, None]).reshape(bread.size, -1)
    return np.dot(pairs, cells.reshape(bread.size, -1)).reshape(cells.shape)


def _by_code(codes: Array, values: Array) -> Array:
    """One of the values under each code."""
    found = np.empty(int(codes.max()) + 1, values.dtype)
    found[codes] = values
    return found
