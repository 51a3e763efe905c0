"""What rounding does to an information matrix: aliased columns, and those that only seem so."""

from __future__ import annotations

import functools

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from covstats.engine.blocks import Array, linear_predictor
from covstats.engine.matrix import DesignMatrix

ALIASED = 1e-11  # the share of a column's information that earlier columns must leave to it
_FAINTEST = 1e-14  # the same, as in R's lm: with less, a covariance matrix keeps no useful digit
_MANY_COLUMNS = 100  # from which it pays to look for a diagonal block
_FAR_OUT = 100  # times a column's typical distance from its centre


def independent(information: Array, magnitude: Array) -> Array:
    """Cholesky's factorisation in column order, skipping columns that have nothing left."""
    scaled, _ = _scaled(information, magnitude)
    factor, failed = lapack.dpotrf(scaled, lower=True)
    if not failed and (factor.diagonal() ** 2 > ALIASED).all():
        return np.ones(len(scaled), bool)
    factor[:] = 0
    for j in range(len(scaled)):
        left = scaled[j:, j] - factor[j:, :j] @ factor[j, :j]
        if left[0] > ALIASED:
            factor[j:, j] = left / np.sqrt(left[0])
    return np.diag(factor) > 0


class Inverse:
    """An information matrix's inverse among the `free` coefficients, and zero elsewhere.

    The levels of a large factor share no rows, so their block is diagonal. It is eliminated
    first, which leaves only its small Schur complement to factorise.
    """

    def __init__(self, information: Array, free: Array, magnitude: Array) -> None:
        self.free, self.scale = free, _scales(magnitude)
        is_level = _levels(information) & free
        self.levels, self.others = np.flatnonzero(is_level), np.flatnonzero(free & ~is_level)
        columns = information.take(self.others, 0).T * self.scale[self.others] * self.scale[:, None]
        crossed, diagonal = columns[self.levels], information.diagonal() * self.scale**2
        # Under separation the information in some direction sinks below the rounding error.
        for ridge in (0, 1e-12, 1e-9, 1e-6):
            self.pivots, left = diagonal[self.levels] + ridge, columns[self.others]
            if not self.pivots.min(initial=1) > 1e-14:
                continue
            self.slopes = crossed / self.pivots[:, None]
            if ridge or len(crossed):
                left += ridge * np.eye(len(left)) - crossed.T @ self.slopes
            self.factor, failed = lapack.dpotrf(left.T)
            if not failed and self.factor.diagonal().min(initial=1) > 1e-7:
                return
        raise np.linalg.LinAlgError

    def __matmul__(self, vector: Array) -> Array:
        product, scaled = np.zeros(len(vector)), vector * self.scale
        own = scaled[self.levels]
        if len(self.others):
            left = scaled[self.others] - own @ self.slopes
            product[self.others] = lapack.dpotrs(self.factor, left)[0]
        product[self.levels] = own / self.pivots - self.slopes @ product[self.others]
        return product * self.scale

    @functools.cached_property
    def matrix(self) -> Array:
        root, own = self._parts
        inverse = root @ root.T
        inverse[self.levels, self.levels] += own[self.levels]
        return inverse

    def grown_since(self, earlier: Inverse) -> Array:
        """The coefficients whose variance is over a hundred times what it was."""
        parts = self._parts, earlier._parts
        now, before = (np.einsum("ij,ij->i", root, root) + own for root, own in parts)
        return np.flatnonzero(now > 100 * before)

    @functools.cached_property
    def _parts(self) -> tuple[Array, Array]:
        """R and d, where the inverse is RR' with d added to its diagonal."""
        root, own = np.zeros((len(self.free), len(self.others))), np.zeros(len(self.free))
        if len(self.others):
            root[self.others] = inverse = lapack.dtrtri(self.factor)[0]
            root[self.levels] = -self.slopes @ inverse
        own[self.levels] = 1 / self.pivots
        return root * self.scale[:, None], own * self.scale**2


def _levels(information: Array) -> Array:
    """Columns that meet few others, and none of their own kind."""
    if len(information) < _MANY_COLUMNS:
        return np.zeros(len(information), bool)
    meets = information != 0
    np.fill_diagonal(meets, False)
    few = np.count_nonzero(meets, axis=1) < len(meets) / 2
    return few & ~meets[few].any(axis=0)


def remainders(information: Array, free: Array, columns: Array) -> Array:
    """For each of the `columns`, the combination that is it less its fit by earlier free ones."""
    scaled, scale = _scaled(information, information.diagonal())
    combinations = np.zeros((len(free), len(columns)))
    factor = linalg.cholesky(scaled[np.ix_(free, free)])
    for combination, column in zip(combinations.T, columns, strict=True):
        earlier = np.flatnonzero(free[:column])
        own = factor[: len(earlier), : len(earlier)]
        if len(earlier):
            fit = linalg.cho_solve((own, False), information[earlier, column] * scale[earlier])
            combination[earlier] = -fit * scale[earlier]
        combination[column] = 1
    return combinations


def distinct(x: DesignMatrix, columns: Array, combinations: Array) -> Array:
    """Whether each column's remainder, worked out from the rows, is more than rounding.

    Squaring hides it behind a far-out value, or where two knots of a spline nearly coincide.
    """

    def is_real(column: int, combination: Array) -> bool:
        if np.isin(x.entries(column)[1], (-1, 0, 1)).all():  # an indicator hides nothing
            return False
        values, remainder = x.column(column), linear_predictor(x, combination)
        share = remainder.var() / _size(values, 0.75) ** 2
        if not _FAINTEST < share <= ALIASED:
            return share > ALIASED
        # A total that was stored in single precision leaves as much, but not as a smooth curve.
        curve = remainder[np.unique(values, return_index=True)[1]]
        return bool(np.mean(np.diff(curve) ** 2) < curve.var() / 2)

    return np.array(list(map(is_real, columns, combinations.T)), bool)


def rebased(x: DesignMatrix, columns: Array, combinations: Array) -> DesignMatrix:
    """A copy, with some columns replaced by combinations of all."""
    x = x.densified(np.isin(np.arange(x.shape[1]), columns))
    x.numbers[:, np.searchsorted(x.dense_columns, columns)] = x @ combinations
    return x


def has_far_values(x: DesignMatrix, columns: list[int]) -> bool:
    """Whether any of these centred columns holds a value far beyond its others."""
    entries = (x.entries(column)[1] for column in columns)
    varying = (values for values in entries if values.any() and (values != 1).any())
    return any(np.abs(values).max() > _FAR_OUT * _size(values, 0.5) for values in varying)


def _size(values: Array, quantile: float) -> float:
    return float(np.quantile(np.abs(values[values != 0]), quantile, method="lower"))


def _scales(magnitude: Array) -> Array:
    return 1 / np.sqrt(np.where(magnitude > 0, magnitude, 1))


def _scaled(information: Array, magnitude: Array) -> tuple[Array, Array]:
    scale = _scales(magnitude)
    scaled = information * scale
    scaled *= scale[:, None]
    return scaled, scale
