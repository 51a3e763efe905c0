"""The design matrix: dense columns, and the indicators of large factors as a sparse block."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from covstats.errors import DataError

Array = NDArray[Any]

BLOCK_ROWS = 4096  # so many stay in the processor's cache
BYTES = np.int8  # of yes/no columns, which are -1 and 0 once centred on yes
MAX_CELLS = 1_500_000_000  # 12 GB
_FEW_CELLS = 20_000


@dataclass(eq=False)
class DesignMatrix:
    """It multiplies as NumPy would multiply `dense()`, at the cost of its dense columns alone.

    A factor in the `coded` block costs one entry a row, however many levels it has. Yes/no columns
    can be bytes until they are multiplied, so a large matrix is multiplied by blocks of rows.
    """

    panels: Any  # the dense columns: a column-major array, or several side by side
    coded: Any = None  # the others, as compressed sparse rows
    is_coded: Any = None  # by column; each block keeps its columns in the design's order

    __array_ufunc__ = None  # so that NumPy leaves `v @ x` to this class

    def __post_init__(self) -> None:
        self.panels = self.panels if isinstance(self.panels, tuple) else (self.panels,)

    @property
    def numbers(self) -> Array:
        """The dense columns as one array. From then on they are held so, and not as bytes."""
        panels = self.panels
        if len(panels) > 1 or panels[0].dtype == BYTES:
            self.panels = panels = (np.concatenate([p.T for p in panels], dtype=float).T,)
        return panels[0]

    @staticmethod
    def of(x: Matrix) -> DesignMatrix:
        return x if isinstance(x, DesignMatrix) else DesignMatrix(x)

    @staticmethod
    def of_factor(codes: Array, levels: int) -> DesignMatrix:
        """An indicator for every level."""
        return DesignMatrix(np.empty((len(codes), 0))).with_factor(codes, levels)

    @property
    def shape(self) -> tuple[int, int]:
        if self.coded is None:
            return len(self), sum(panel.shape[1] for panel in self.panels)
        return len(self), len(self.is_coded)

    @property
    def coded_width(self) -> int:
        return 0 if self.coded is None else self.coded.shape[1]

    @property
    def dense_columns(self) -> Array:
        return np.arange(self.shape[1]) if self.coded is None else np.flatnonzero(~self.is_coded)

    def __len__(self) -> int:
        return len(self.panels[0])

    def __getitem__(self, rows: slice | Array) -> DesignMatrix:
        """Some rows, by a slice, their positions or a mask."""
        if isinstance(rows, slice):
            if rows.indices(len(self)) == (0, len(self), 1):
                return self
            panels = tuple(panel[rows] for panel in self.panels)
        else:
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            panels = tuple(panel.T.take(rows, axis=1).T for panel in self.panels)
        coded = None if self.coded is None else self.coded[rows]
        return DesignMatrix(panels, coded, self.is_coded)

    def __matmul__(self, beta: Array) -> Array:
        if self.coded is None:
            return self.numbers @ beta
        return self.numbers @ beta[~self.is_coded] + self.coded @ beta[self.is_coded]

    def __rmatmul__(self, values: Array) -> Array:
        if self.coded is None:
            return values @ self.numbers
        return self._joined(values @ self.numbers, values @ self.coded)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.dense(), dtype, copy=copy)

    def dense(self) -> Array:
        """A column-major array, which is the matrix's own if nothing is coded."""
        if self.coded is None:
            return self.numbers
        check_cells(*self.shape)
        return self._joined(self.numbers, self.coded.toarray("F"))

    def column(self, column: int) -> Array:
        rows, values = self._held(column)
        if isinstance(rows, slice):
            return values.astype(float, copy=False)
        return np.bincount(rows, values, len(self))

    def entries(self, column: int) -> tuple[slice | Array, Array]:
        """The rows in which a column may differ from zero, and its values there."""
        rows, values = self._held(column)
        if values.dtype != BYTES:
            return rows, values
        rows = np.flatnonzero(values != 0)
        return rows, values.take(rows).astype(float)

    def _held(self, column: int) -> tuple[slice | Array, Array]:
        coded_before = 0 if self.coded is None else np.count_nonzero(self.is_coded[:column])
        if self.coded is not None and self.is_coded[column]:
            columns = self._coded_columns
            own = slice(*columns.indptr[coded_before : coded_before + 2])
            return columns.indices[own], columns.data[own]
        place = column - coded_before
        for panel in self.panels:
            if place < panel.shape[1]:
                break
            place -= panel.shape[1]
        return slice(None), panel[:, place]

    def extremes(self) -> tuple[Array, Array]:
        """Each column's least and greatest value."""
        low = np.concatenate([panel.min(axis=0) for panel in self.panels], dtype=float)
        high = np.concatenate([panel.max(axis=0) for panel in self.panels], dtype=float)
        if self.coded is None:
            return low, high
        columns = self._coded_columns
        return (
            self._joined(low, columns.min(axis=0).toarray().ravel()),
            self._joined(high, columns.max(axis=0).toarray().ravel()),
        )

    def levels_without(self, counts: Array) -> Array:
        """By column: whether it is a coded indicator of rows whose `counts` are all zero."""
        found = np.zeros(self.shape[1], bool)
        if self.coded is not None:
            found[self.is_coded] = counts @ self.coded == 0
        for column in np.flatnonzero(found).tolist():
            found[column] = (self.entries(column)[1] == 1).all()
        return found

    def among(self, columns: Array) -> DesignMatrix:
        """The columns under a mask."""
        panels = tuple(panel.T[own].T for panel, own in self._by_panel(columns))
        if self.coded is None or not (kept := columns[self.is_coded]).any():
            return DesignMatrix(panels)
        return DesignMatrix(panels, self.coded[:, np.flatnonzero(kept)], self.is_coded[columns])

    def compact(self, rows: Array) -> tuple[Array, Matrix]:
        """The columns that some rows use, and those rows of them.

        A few rows come dense, since making a sparse matrix costs more than their products.
        """
        if self.coded is None:
            return self.dense_columns, self[rows]
        starts, sizes = self.coded.indptr[rows], self.coded.indptr[rows + 1]
        sizes = sizes - starts
        entries = np.arange(sizes.sum()) + np.repeat(starts - sizes.cumsum() + sizes, sizes)
        levels, places = np.unique(self.coded.indices[entries], return_inverse=True)
        columns = np.append(self.dense_columns, np.flatnonzero(self.is_coded)[levels])
        if len(rows) * len(levels) > _FEW_CELLS:
            columns.sort()
            return columns, self[rows].among(np.isin(np.arange(self.shape[1]), columns))
        coded = np.zeros((len(rows), len(levels)))
        coded[np.repeat(np.arange(len(rows)), sizes), places] = self.coded.data[entries]
        return columns, np.hstack([*(panel[rows] for panel in self.panels), coded])

    def with_factor(self, codes: Array, levels: int) -> DesignMatrix:
        """With an indicator column appended for each of the `levels` that `codes` number."""
        coded = indicators(codes, levels)
        if self.coded is not None:
            coded = sparse.hstack([self.coded, coded], format="csr")
        before = np.zeros(self.shape[1], bool) if self.coded is None else self.is_coded
        return DesignMatrix(self.panels, coded, np.append(before, np.ones(levels, bool)))

    def with_columns(self, columns: Array) -> DesignMatrix:
        """With dense columns appended."""
        panels = (*self.panels, np.asfortranarray(columns, float))
        if self.coded is None:
            return DesignMatrix(panels)
        return DesignMatrix(panels, self.coded, np.pad(self.is_coded, (0, columns.shape[1])))

    def scaled(self, factors: Array) -> DesignMatrix:
        """Each row times its factor."""
        numbers = self.numbers * factors[:, None]
        if self.coded is None:
            return DesignMatrix(numbers)
        return DesignMatrix(numbers, self._scaled_coded(factors), self.is_coded)

    def combined(self, weights: Any) -> Array:
        """`weights @ x` for sparse weights, of a matrix that has coded columns."""
        return self._joined(weights @ self.numbers, (weights @ self.coded).toarray())

    def squared(self) -> DesignMatrix:
        coded = None if self.coded is None else self.coded.power(2)
        return DesignMatrix(np.square(self.numbers), coded, self.is_coded)

    def centred(self, centres: Array) -> DesignMatrix:
        """Less a value for each column. It uses up this matrix, whose memory it takes over."""
        x = self
        if x.coded is not None and centres[x.is_coded].any():
            x = x.densified(centres != 0)  # a level that most rows have is not sparse once centred
        panels = []
        for panel, own in x._by_panel(centres):
            if panel.dtype == BYTES and own.any() and not ((own == 0) | (own == 1)).all():
                panel = panel.astype(float)
            for column in np.flatnonzero(own):
                panel[:, column] -= own[column].astype(panel.dtype)
            panels.append(panel)
        return DesignMatrix(tuple(panels), x.coded, x.is_coded)

    def densified(self, columns: Array) -> DesignMatrix:
        """A copy in which the columns under a mask are dense."""
        if self.coded is None:
            return DesignMatrix(self.numbers.copy("F"))
        is_coded = self.is_coded & ~columns
        coded = self.coded[:, np.flatnonzero(is_coded[self.is_coded])]
        return DesignMatrix(self.among(~is_coded).dense(), coded, is_coded)

    def gram(self, weights: Array) -> Array:
        """X'WX for weights that are not negative, as the symmetric product that BLAS does best."""
        if self.coded is None:
            scaled = self.numbers * np.sqrt(weights)[:, None]
            return scaled.T @ scaled
        weighted, numbers = self._scaled_coded(weights).T, DesignMatrix(self.numbers)
        dense, position = self.dense_columns, np.flatnonzero(self.is_coded)
        products = np.zeros((self.shape[1], self.shape[1]))
        if np.diff(self.coded.indptr).max(initial=0) <= 1:  # one factor, whose levels never meet
            squares = weighted.data * self.coded.data
            products[position, position] = np.bincount(self.coded.indices, squares, len(position))
        else:
            among = (weighted @ self.coded).tocoo()
            products[position[among.row], position[among.col]] = among.data
        blocks = (slice(start, start + BLOCK_ROWS) for start in range(0, len(self), BLOCK_ROWS))
        products[np.ix_(dense, dense)] = sum(numbers[rows].gram(weights[rows]) for rows in blocks)
        crossed = np.reshape([weighted @ column for column in self.numbers.T], (-1, len(position)))
        products[np.ix_(dense, position)], products[np.ix_(position, dense)] = crossed, crossed.T
        return products

    def quadratic_form(self, matrix: Array) -> Array:
        """x'Ax for each row x."""
        numbers = self.numbers.T  # row-major, like the product that it meets
        if self.coded is None:
            return np.einsum("ji,ji->i", matrix @ numbers, numbers)
        dense, coded = ~self.is_coded, self.is_coded
        crossed = matrix[np.ix_(coded, dense)] + matrix[np.ix_(dense, coded)].T
        products = matrix[np.ix_(dense, dense)] @ numbers + (self.coded @ crossed).T
        among = self.coded.multiply(self.coded @ matrix[np.ix_(coded, coded)]).sum(axis=1)
        return np.einsum("ji,ji->i", products, numbers) + among

    def linear_predictor(self, beta: Array) -> Array:
        """`x @ beta`, but equal rows stay tied: BLAS would round each by its position."""
        if self.coded is None:
            return np.einsum("ij,j->i", self.numbers, beta)
        dense = np.einsum("ij,j->i", self.numbers, beta[~self.is_coded])
        return dense + self.coded @ beta[self.is_coded]

    def linear_predictors(self, betas: Array) -> Array:
        """A row of linear predictors for each row of `betas`."""
        if self.coded is None:
            return betas @ self.numbers.T
        etas = betas[:, ~self.is_coded] @ self.numbers.T
        etas += betas[:, self.is_coded] @ self.coded.T
        return etas

    @functools.cached_property
    def _coded_columns(self) -> Any:
        return self.coded.tocsc()

    def _by_panel(self, values: Array) -> Iterator[tuple[Array, Array]]:
        """Each panel with its part of the `values`, of which every column has one."""
        values = values if self.coded is None else values[~self.is_coded]
        for panel in self.panels:
            yield panel, values[: panel.shape[1]]
            values = values[panel.shape[1] :]

    def _scaled_coded(self, factors: Array) -> Any:
        coded = self.coded
        values = coded.data * np.repeat(factors, np.diff(coded.indptr))
        return sparse.csr_array((values, coded.indices, coded.indptr), coded.shape)

    def _joined(self, dense: Array, coded: Array) -> Array:
        """Values for the columns of the two blocks, in the design's order."""
        joined = np.empty((*dense.shape[:-1], len(self.is_coded)), order="F")
        joined[..., ~self.is_coded], joined[..., self.is_coded] = dense, coded
        return joined


Matrix = Array | DesignMatrix


def check_cells(rows: int, columns: int) -> None:
    """Refuse a dense matrix that memory may not hold."""
    if rows * columns > MAX_CELLS:
        raise DataError(
            f"A design of {rows:,} rows and {columns:,} columns is over the limit of "
            f"{MAX_CELLS:,} cells. Pool rare levels, or drop interactions."
        )


def indicators(codes: Array, levels: int, values: Array | None = None) -> Any:
    """A sparse matrix with 1, or the row's value, in the column of its code, unless that is -1."""
    present = codes >= 0
    data = np.ones(np.count_nonzero(present)) if values is None else values[present]
    starts = np.append(0, np.cumsum(present))
    return sparse.csr_array((data, codes[present], starts), (len(codes), levels), float)
