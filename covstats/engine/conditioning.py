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
    """An information matrix's inverse among the `free` coefficients, and zero elsewhere."""

    def __init__(self, information: Array, free: Array, magnitude: Array) -> None:
        self.free = free
        if not free.all():
            information, magnitude = information[np.ix_(free, free)], magnitude[free]
        scaled, self.scale = _scaled(information, magnitude)
        # Under separation the information in some direction sinks below the rounding error.
        for ridge in (0, 1e-12, 1e-9, 1e-6):
            ridged = scaled + ridge * np.eye(len(scaled)) if ridge else scaled
            self.factor, failed = lapack.dpotrf(ridged.T)
            if not failed and self.factor.diagonal().min(initial=1) > 1e-7:
                return
        raise np.linalg.LinAlgError

    def __matmul__(self, vector: Array) -> Array:
        product = np.zeros(len(vector))
        if len(self.scale):
            solution = lapack.dpotrs(self.factor, vector[self.free] * self.scale)[0]
            product[self.free] = solution * self.scale
        return product

    @functools.cached_property
    def matrix(self) -> Array:
        root = self._root
        if self.free.all():
            return root @ root.T
        inverse = np.zeros((len(self.free), len(self.free)))
        inverse[np.ix_(self.free, self.free)] = root @ root.T
        return inverse

    def grown_since(self, earlier: Inverse) -> Array:
        """The coefficients whose variance is over a hundred times what it was."""
        now, before = (np.einsum("ij,ij->i", i._root, i._root) for i in (self, earlier))
        return np.flatnonzero(self.free)[now > 100 * before]

    @functools.cached_property
    def _root(self) -> Array:
        if not len(self.scale):
            return self.factor
        return lapack.dtrtri(self.factor)[0] * self.scale[:, None]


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
    varying = (values for column in columns if (values := x.entries(column)[1]).any())
    return any(np.abs(values).max() > _FAR_OUT * _size(values, 0.5) for values in varying)


def _size(values: Array, quantile: float) -> float:
    return float(np.quantile(np.abs(values[values != 0]), quantile, method="lower"))


def _scaled(information: Array, magnitude: Array) -> tuple[Array, Array]:
    scale = 1 / np.sqrt(np.where(magnitude > 0, magnitude, 1))
    scaled = information * scale
    scaled *= scale[:, None]
    return scaled, scale
