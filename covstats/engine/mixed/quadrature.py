"""One random intercept, integrated out by adaptive Gauss-Hermite quadrature."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse, special

from covstats.engine.blocks import Array, share_out
from covstats.engine.mixed.integrated import BLOCK_ROWS, STEP, Integrated, Observations
from covstats.engine.newton import Sums

_FEWEST_NODES, _MOST_NODES = 5, 61


@functools.cache
def normal_nodes(count: int) -> tuple[Array, Array]:
    """Points and weights for a mean over the standard normal."""
    points, weights = special.roots_hermitenorm(count)
    return points, weights / weights.sum()


class Quadrature(Integrated):
    method = "maximum likelihood with adaptive Gauss-Hermite quadrature"

    @functools.cached_property
    def blocks(self) -> list[GroupBlock]:
        codes = self.structure.codes[0]
        return [*blocks_of(self.rows, codes, block_groups(np.bincount(codes))).values()]

    def sums(self, at: Array, curvature: bool = True) -> Sums:
        loglik, gradient, information = self.block_sums(at, curvature)
        return Sums(loglik, gradient, information, information.diagonal())

    def block_sums(self, at: Array, curvature: bool) -> tuple[Any, ...]:
        return sums_over(self.blocks, at, self.u, curvature)


def block_groups(sizes: Array) -> list[Array]:
    """Groups of like size share a block of rows, since the small need more nodes."""
    groups = np.argsort(sizes, kind="stable")
    starts = sizes[groups].cumsum() - sizes[groups]
    return np.split(groups, np.unique(starts // BLOCK_ROWS, return_index=True)[1][1:])


def blocks_of(rows: Observations, codes: Array, plan: Sequence[Array]) -> dict[int, GroupBlock]:
    """By their places in the `plan`, the blocks that these rows make up."""
    ranks = np.argsort(np.concatenate(plan))
    sizes, found, start = np.bincount(codes, minlength=len(ranks)), {}, 0
    rows = rows.take(np.argsort(ranks.astype(np.min_scalar_type(len(ranks)))[codes], kind="stable"))
    for place, groups in enumerate(plan):
        if count := int(sizes[groups].sum()):
            found[place] = GroupBlock(
                rows.take(slice(start, start := start + count)), groups, sizes[groups]
            )
    return found


def sums_over(
    blocks: Sequence[GroupBlock], at: Array, modes: Array, curvature: bool
) -> tuple[Any, ...]:
    """The log-likelihood, gradient and information. The blocks' `modes` are brought up to date."""

    def of_block(block: GroupBlock) -> tuple[Any, ...]:
        with np.errstate(all="ignore"):  # the search rejects a step that overflows
            return block.sums(at, modes, curvature)

    each = share_out(of_block, blocks, sum(len(block.rows.y) for block in blocks))
    return tuple(np.sum(parts, axis=0) for parts in zip(*each, strict=True))


class GroupBlock:
    """Whole groups, each with its rows together."""

    def __init__(self, rows: Observations, groups: Array, sizes: Array) -> None:
        self.rows, self.groups, self.sizes = rows, groups, sizes
        self.starts, self.nodes = sizes.cumsum() - sizes, _FEWEST_NODES
        distinct, firsts = np.unique(sizes, return_index=True)
        spans = itertools.pairwise([*self.starts[firsts].tolist(), len(rows.y)])
        self.runs = [(slice(*span), size) for span, size in zip(spans, distinct, strict=True)]

    def totals(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts, axis=-1)

    def adapt(self, fixed: Array, ancillary: Array, sd: float, u: Array) -> tuple[Array, Array]:
        """Near enough, each group's mode and the deviation about it."""
        for _ in range(100):
            _, slope, weights = self.rows.terms(fixed + (sd * u).repeat(self.sizes), ancillary)
            precision = 1 + sd**2 * self.totals(weights)
            step = (sd * self.totals(slope) - u) / precision
            # A weight changes by at most e for each unit, so steps of this length cannot cycle.
            length = np.abs(sd * step).clip(1e-300)
            u = u + step * np.log1p(length) / length
            if not (step**2 * precision).max() > 1e-3:
                break
        return u, precision**-0.5

    def sums(self, at: Array, modes: Array, curvature: bool) -> tuple[Any, ...]:
        rows, sd, ancillary = self.rows, at[-1], at[self.rows.x.shape[1] : -1]
        fixed = rows.x @ at[: rows.x.shape[1]] + (0 if rows.offset is None else rows.offset)
        mode, deviation = self.adapt(fixed, ancillary, sd, modes[self.groups])
        if not np.isfinite(mode).all():
            return -np.inf, 0 * at, np.zeros((len(at), len(at)))
        modes[self.groups] = mode
        # The wider a group's posterior, the less normal it is. Nodes are only ever added.
        needed = 3 + 2 * int(12 * abs(sd) * deviation.max())
        self.nodes = min(max(self.nodes, needed), _MOST_NODES)
        points, shares = normal_nodes(self.nodes)
        u = mode + deviation * points[:, None]  # nodes by groups
        logs = np.log(shares[:, None] * deviation) + (points[:, None] ** 2 - u**2) / 2
        slopes, weights = np.empty((2, len(u), len(fixed)))
        etas = fixed + (sd * u).repeat(self.sizes, axis=1)
        for k, eta in enumerate(etas):
            loglik, slopes[k], weights[k] = rows.terms(eta, ancillary)
            logs[k] += self.totals(loglik)
        posterior = np.exp(logs - (top := logs.max(axis=0)))
        loglik = (top + np.log(total := posterior.sum(axis=0))).sum()
        posterior /= total
        # The gradient is the posterior mean of the gradient with the effects known.
        of_rows = posterior.repeat(self.sizes, axis=1)
        others = np.stack([rows.ancillary_slopes(eta, ancillary) for eta in etas], axis=2)
        scores = np.vstack([self.totals(others[:, 0]), [u * self.totals(slopes)]])
        by_beta = np.einsum("ki,ki->i", of_rows, slopes) @ rows.x
        gradient = np.append(by_beta, np.einsum("akg,kg->a", scores, posterior))
        if not curvature:
            return loglik, gradient, np.empty((0, 0))
        # Louis's formula: the information with the effects known, less the gradient's variance.
        weights *= of_rows
        mixed = np.vstack(
            [
                -np.einsum("aki,ki->ai", others[:, 1], of_rows),
                np.einsum("ki,ki->i", weights, u.repeat(self.sizes, axis=1)),
            ]
        )
        own = np.zeros((len(scores), len(scores)))
        own[-1, -1] = (self.totals(weights) * u**2).sum()
        own[-1, :-1] = own[:-1, -1] = -np.einsum("akg,kg", self.totals(others[:, 1]), posterior * u)
        for a, move in enumerate(10 * STEP * np.eye(len(ancillary))):
            for eta, share in zip(etas, of_rows, strict=True):
                up, down = (rows.ancillary_slopes(eta, ancillary + h)[:, 0] for h in (move, -move))
                own[a, :-1] -= (up - down) @ share / (20 * STEP)
        shared = np.array([values @ rows.x for values in mixed])
        known = np.block([[rows.x.gram(weights.sum(axis=0)), shared.T], [shared, own]])
        each = np.dstack([self._scores(slopes), np.moveaxis(scores, 0, -1)])
        each -= np.einsum("kg,kgp->gp", posterior, each)
        each = (each * np.sqrt(posterior)[..., None]).reshape(-1, len(at))
        return loglik, gradient, known - each.T @ each

    def _scores(self, slopes: Array) -> Array:
        """Nodes by groups by coefficients."""
        x, (nodes, rows) = self.rows.x, slopes.shape
        if x.coded_width:
            starts = np.append(np.add.outer(rows * np.arange(nodes), self.starts), slopes.size)
            summing = sparse.csr_array((slopes.ravel(), np.tile(np.arange(rows), nodes), starts))
            return x.combined(summing).reshape(nodes, len(self.starts), x.shape[1])
        columns, found = x.dense().T, []
        for own, size in self.runs:  # groups of one size are a stack of matrices
            left = slopes[:, own].reshape(nodes, -1, size).swapaxes(0, 1)
            right = columns[:, own].reshape(len(columns), len(left), size).transpose(1, 2, 0)
            found.append(left @ right)
        return np.concatenate(found).swapaxes(0, 1)
